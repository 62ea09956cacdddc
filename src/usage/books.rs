//! One workload's hours, kept so that any number of workloads can be added up.

use std::collections::BTreeMap;

use arcstr::ArcStr;

use super::{Account, By, Hours, Moved};
use crate::{
    hardware::Gpu,
    model::{Period, Run, action::ActionKind, period::DAY_MS, policy},
    tuning::{Advice, Ledger},
};

/// The days of a longer run are counted back from its end.
const MOST_DAYS: i64 = 1000;
const UNKNOWN: &str = "(unknown)";

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Holder {
    owner: Option<ArcStr>,
    team: Option<ArcStr>,
    node: Option<ArcStr>,
}

/// They are kept before the Action is known, so `savable` has all the hours that the advice is about.
#[derive(Default)]
pub(crate) struct Books {
    rows: Vec<(Holder, Hours)>,
    days: Vec<(i64, Hours)>,
    pub(super) moved: Option<Box<Moved>>,
    pub(super) uncounted: usize,
    /// From the first to the last moment of its runs, even those dated ahead. None if one lacks a start or a length.
    pub span: Option<Period>,
    /// Whether a period was asked for, and nothing of the workload is in it.
    pub is_outside: bool,
    /// What a policy did within the period.
    pub(super) runs_applied: usize,
    pub(super) runs_tried: usize,
}

/// What each hour that a run held counts for.
fn per_hour(run: &Run, ledger: &Ledger) -> Hours {
    let activity = run.mean_activity();
    Hours {
        held: 1.0,
        idle: run.idle_part(),
        savable: f64::from(ledger.is_advised(run)),
        saved: ledger.past.saved_part(run).unwrap_or(0.0),
        read: f64::from(activity.is_some()),
        busy: activity.unwrap_or(0.0),
        in_gaps: run.gap_part(),
    }
}

/// The UTC days that a run touches within a period, each as a period.
fn days_of(run: &Run, period: Period) -> impl Iterator<Item = (i64, Period)> {
    let (start, end) = period.span_of(run).unwrap_or((0, 0));
    let last = (end - 1).div_euclid(DAY_MS);
    let days = (start < end).then(|| start.div_euclid(DAY_MS).max(last - MOST_DAYS)..=last);
    let within = move |day: i64| Period {
        since: Some(start.max(day * DAY_MS)),
        until: Some(end.min((day + 1) * DAY_MS)),
    };
    days.into_iter()
        .flatten()
        .map(move |day| (day, within(day)))
}

impl Books {
    /// There can be as many nodes as runs, so they are kept apart only to group `by` them.
    pub fn new(gpu: &Gpu, advice: &Advice, runs: &[&Run], period: Period, by: By) -> Self {
        let (ledger, by_node) = (Ledger::new(gpu, advice, runs), by == By::Node);
        let (mut rows, mut days, mut uncounted) =
            (BTreeMap::<_, Hours>::new(), BTreeMap::<_, Hours>::new(), 0);
        for run in runs {
            let has_a_place = run.started_at.is_some() || period == Period::default();
            let Some(held) = period.gpu_hours(gpu, run).filter(|_| has_a_place) else {
                uncounted += 1;
                continue;
            };
            let each = per_hour(run, &ledger);
            let holder = Holder {
                owner: run.owner.clone(),
                team: run.team.clone(),
                node: run.node.clone().filter(|_| by_node),
            };
            if held > 0.0 {
                rows.entry(holder).or_default().add(each.times(held));
            }
            for (day, within) in days_of(run, period) {
                days.entry(day)
                    .or_default()
                    .add(each.times(within.gpu_hours(gpu, run).unwrap_or(0.0)));
            }
        }
        let within = || runs.iter().filter(|run| period.includes(run));
        let marked = |mark| {
            within()
                .filter(|run| run.policy.as_deref() == Some(mark))
                .count()
        };
        let is_all_dated = uncounted == 0 && runs.iter().all(|run| run.started_at.is_some());
        Self {
            runs_applied: marked(policy::APPLIED),
            runs_tried: marked(policy::TRIED),
            is_outside: period != Period::default() && rows.is_empty() && uncounted == 0,
            rows: rows.into_iter().collect(),
            days: days.into_iter().collect(),
            moved: Moved::of(advice, runs, &ledger, period).map(Box::new),
            uncounted,
            span: is_all_dated.then(|| Period::around(runs.iter().copied(), i64::MAX)),
        }
    }
}

impl Account {
    pub fn advice(&self) -> &Advice {
        &self.case.advice
    }

    fn name_of<'a>(&'a self, holder: &'a Holder, by: By) -> &'a str {
        let advice = self.advice();
        let name = match by {
            By::Owner => holder
                .owner
                .as_deref()
                .or(advice.workload.split_once('/').map(|(prefix, _)| prefix)),
            By::Team => holder.team.as_deref(),
            By::Workload => Some(advice.workload.as_str()),
            By::Kind => Some(advice.kind.name()),
            By::Gpu => Some(advice.gpu.as_str()),
            By::Node => holder.node.as_deref(),
        };
        name.unwrap_or(UNKNOWN)
    }

    fn under_action(&self, hours: Hours) -> Hours {
        let part = self.action.part_savable.unwrap_or(0.0);
        let savable = match self.action.kind {
            ActionKind::Release => hours.in_gaps,
            ActionKind::DropGpu | ActionKind::FewerGpus => hours.held * part,
            _ => hours.savable * part,
        };
        Hours { savable, ..hours }
    }

    /// Its hours under each name.
    pub fn hours(&self, by: By) -> impl Iterator<Item = (&str, Hours)> {
        self.books
            .rows
            .iter()
            .map(move |(holder, hours)| (self.name_of(holder, by), self.under_action(*hours)))
    }

    /// Its hours on each UTC day, counted from 1970.
    pub(super) fn days(&self) -> impl Iterator<Item = (i64, Hours)> {
        self.books
            .days
            .iter()
            .map(|(day, hours)| (*day, self.under_action(*hours)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decision::testing::*;

    #[test]
    fn a_run_over_midnight_is_split_between_its_days() {
        let account = &accounts(
            &[Job {
                hours: 30.0,
                ..LIGHT
            }
            .on([1])],
            "",
        )[0];
        assert_eq!(
            account
                .days()
                .map(|(_, hours)| hours.held)
                .collect::<Vec<_>>(),
            [24.0, 6.0]
        );
    }

    #[test]
    fn only_the_runs_that_the_action_is_about_are_savable() {
        let on_3g = Job {
            profile: "3g.20gb",
            busy: 0.01,
            ..LIGHT
        };
        let account = &accounts(&[LIGHT.on(1..=3), on_3g.on(4..=5)], "")[0];
        let (name, hours) = account.hours(By::Owner).next().unwrap();
        assert_eq!((name, hours.held), ("u", 4.0));
        assert!(
            (hours.savable - account.savable()).abs() < 1e-6 && hours.savable < 1.0,
            "{hours:?}"
        );
    }
}
