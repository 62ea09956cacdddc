//! One workload's Action, with its hours in one period. It has no sentences.

use std::{collections::BTreeMap, sync::Arc};

use super::{By, Hours, Spans, UnderPolicy, spans::DeviceHolder};
use crate::{
    decision::{Action, SizedWorkload},
    model::{
        Period, Site,
        action::{ActionKind, ListedAction, ShownAction},
        hours::HoursHeld,
        prices::Prices,
        rounding::tidy,
    },
    tuning::{
        Advice,
        advice::{OpenQuestion, Surplus},
    },
};

const UNKNOWN: &str = "(unknown)";

/// One workload on one GPU model: what is known of it, what to do about it, and its hours. Every output shows these.
#[derive(Clone)]
pub(crate) struct DecidedWorkload {
    pub sized: Arc<SizedWorkload>,
    pub action: Action,
    pub spans: Arc<Spans>,
    /// What the Action was decided against.
    pub site: Arc<Site>,
    pub prices: Arc<Prices>,
    /// The time within which hours count. Nothing above depends on it.
    pub period: Period,
    pub hours: HoursHeld,
}

impl DecidedWorkload {
    /// Counts the workload's hours over another period. The Action stays as it is.
    pub fn within(&self, period: Period) -> Self {
        let hours = if period == self.period {
            self.hours
        } else {
            self.spans.total(period)
        };
        Self {
            period,
            hours,
            ..self.clone()
        }
    }

    pub fn advice(&self) -> &Advice {
        &self.sized.advice
    }

    pub fn is_of(&self, workload: &str, gpu: &str) -> bool {
        self.advice().workload == workload && self.advice().gpu == gpu
    }

    /// The missing reading or name that the Action is about. None for any Action but such a `measure`.
    pub fn open_question(&self) -> Option<OpenQuestion> {
        if self.action.kind != ActionKind::Measure
            || self.action.why.is_some()
            || self.action.ask.is_some()
        {
            return None;
        }
        self.advice().facts.open_question
    }

    /// The GPUs or replicas that the Action is to give up. None for any Action but `fewer-gpus`.
    pub fn surplus(&self) -> Option<Surplus> {
        if self.action.kind != ActionKind::FewerGpus {
            return None;
        }
        self.advice().facts.surplus
    }

    /// The GPU-hours that the Action would have freed. None if they are not known, or the Action is not for saving.
    pub fn freed(&self) -> Option<f64> {
        self.action.frees?.of(self.hours).map(tidy)
    }

    /// The GPU-hours that the Action would have freed, or 0 if there are none or they are not known.
    pub fn savable(&self) -> f64 {
        self.freed().unwrap_or(0.0)
    }

    /// The price of one of the workload's GPU-hours. None if its GPU model has no price.
    pub fn price(&self) -> Option<f64> {
        self.prices.of(&self.advice().gpu)
    }

    /// Whether a period was asked for, and nothing of the workload is in that period.
    pub fn is_outside(&self) -> bool {
        let has_hours = self.hours.all.is_some_and(|hours| hours > 0.0);
        self.period.has_limits() && !has_hours && self.spans.uncounted(self.period) == 0
    }

    /// The group that some hours fall under. Runs that name no owner belong to the start of the workload's name.
    fn name_of<'a>(&'a self, holder: &'a DeviceHolder, by: By) -> &'a str {
        let advice = self.advice();
        let name = match by {
            By::Owner => holder
                .owner
                .as_deref()
                .or_else(|| Some(advice.workload.split_once('/')?.0)),
            By::Team => holder.team.as_deref(),
            By::Workload => Some(advice.workload.as_str()),
            By::Kind => Some(advice.kind.name()),
            By::Gpu => Some(advice.gpu.as_str()),
            By::Node => holder.node.as_deref(),
        };
        name.unwrap_or(UNKNOWN)
    }

    /// Whether any of the workload's runs, in any period, is this owner's.
    pub fn has_owner(&self, owner: &str) -> bool {
        let mut holders = self.spans.holders.iter();
        holders.any(|holder| self.name_of(holder, By::Owner) == owner)
    }

    /// The workload's hours under each name. A name may come several times.
    pub fn hours_by(&self, by: By) -> impl Iterator<Item = (&str, Hours)> {
        let each = self.spans.by_holder(self.period);
        each.map(move |(holder, hours)| (self.name_of(holder, by), hours.under(&self.action)))
    }

    /// Whether any of the workload's hours in the period has a reading of its activity, on whichever profile.
    pub fn has_activity(&self) -> bool {
        self.spans
            .by_holder(self.period)
            .any(|(_, hours)| hours.read > 0.0)
    }

    /// The owner or the team that held most of the workload's hours. None if that one has no name.
    pub fn largest_holder(&self, by: By) -> Option<&str> {
        let mut held_by_name = BTreeMap::<&str, f64>::new();
        for (name, hours) in self.hours_by(by) {
            *held_by_name.entry(name).or_default() += hours.held;
        }
        let (name, _) = held_by_name
            .into_iter()
            .max_by(|(_, a), (_, b)| a.total_cmp(b))?;
        (name != UNKNOWN).then_some(name)
    }

    /// The money that the Action would have freed. None without its hours or a price.
    pub fn cost_freed(&self) -> Option<f64> {
        Some(tidy(self.freed()? * self.price()?))
    }

    /// The Action as JSON gives it, without the words on what to do.
    pub fn shown_action(&self) -> ShownAction {
        ShownAction {
            action: self.action.kind,
            gpu_hours: self.freed(),
            cost: self.cost_freed(),
            ask_for: self
                .action
                .ask
                .map(|ask| self.sized.gpu[ask].name.to_string()),
            moved_by: self.action.mover,
            gpus_needed: match self.surplus() {
                Some(Surplus::Gpus(unused)) => Some(unused.needed),
                Some(Surplus::Replicas(_)) | None => None,
            },
            replicas_needed: match self.surplus() {
                Some(Surplus::Replicas(spare)) => Some(spare.needed),
                Some(Surplus::Gpus(_)) | None => None,
            },
            how: None,
        }
    }

    pub fn listed(&self) -> ListedAction {
        ListedAction {
            workload: self.advice().workload.to_string(),
            gpu: self.advice().gpu.to_string(),
            action: self.shown_action(),
        }
    }

    /// None if no policy has touched the workload within the period.
    pub(super) fn under_policy(&self) -> Option<UnderPolicy> {
        let runs_applied = self.spans.runs_applied(self.period);
        let runs_tried = self.spans.runs_tried(self.period);
        let withdrawn = self.sized.standing.withdrawn();
        let has_failed_in_period = withdrawn
            .is_some_and(|failure| failure.is_marked && self.period.includes(failure.lasted));
        if runs_applied + runs_tried == 0 && !has_failed_in_period {
            return None;
        }
        Some(UnderPolicy {
            workload: self.advice().workload.to_string(),
            gpu: self.advice().gpu.to_string(),
            runs_applied,
            runs_tried,
            withdrawn: withdrawn.cloned(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{decision::testing::*, model::period::DAY_MS, usage::Usage};

    #[test]
    fn a_run_over_midnight_is_split_between_its_days() {
        let usage = Usage::of(
            &decided_workloads(
                &[Job {
                    hours: 30.0,
                    ..LIGHT
                }
                .on([1])],
                "",
            ),
            By::Owner,
        );
        let held = usage.days.iter().map(|day| day.figures.held_gpu_hours);
        assert_eq!(held.collect::<Vec<_>>(), [24.0, 6.0]);
    }

    #[test]
    fn only_the_runs_that_the_action_is_about_are_savable() {
        let on_3g = Job {
            profile: "3g.20gb",
            busy: 0.01,
            ..LIGHT
        };
        let decided = &decided_workloads(&[LIGHT.on(1..=3), on_3g.on(4..=5)], "")[0];
        let (name, hours) = decided.hours_by(By::Owner).next().unwrap();
        assert_eq!((name, hours.held), ("u", 4.0));
        assert!(
            (hours.savable - decided.savable()).abs() < 1e-6 && hours.savable < 1.0,
            "{hours:?}"
        );
    }

    #[test]
    fn a_period_counts_only_its_own_part_of_a_gap() {
        let left_open = Job {
            kind: "session",
            hours: 48.0,
            idle_hours: Some(48.0),
            ..LIGHT
        };
        let decided = &decided_workloads(&[left_open.on([1])], "")[0];
        let since = decided.spans.extent.since.map(|start| start + DAY_MS);
        let last_day = decided.within(Period { since, until: None });
        assert_eq!(
            [decided.freed(), last_day.freed()],
            [Some(48.0), Some(24.0)]
        );
    }
}
