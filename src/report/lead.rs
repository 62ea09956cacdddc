//! What to do first: the list of Actions that heads every report.

use itertools::Itertools;

use crate::{
    hardware::UNKNOWN,
    model::{
        Site,
        action::{ActionKind, ListedAction, ShownAction},
        display::{show_count, show_gpu_time, show_percent},
        prices::show_money,
    },
    usage::{self, By, DecidedWorkload, Usage},
};

pub(crate) struct Lead<'a> {
    pub headline: String,
    /// The largest first.
    pub top: Vec<&'a DecidedWorkload>,
    /// What the Actions that are not in `top` come to.
    pub rest: Option<String>,
    /// Who may miss a target, and what nothing is known of.
    pub remarks: Vec<String>,
}

impl DecidedWorkload {
    /// Some of its GPU-hours, with their money.
    pub fn worth(&self, hours: f64) -> String {
        let money = self.price().map(|price| {
            format!(
                " ({})",
                show_money(hours * price, self.prices.currency.as_deref())
            )
        });
        show_gpu_time(hours) + &money.unwrap_or_default()
    }

    /// `frees 95 GPU-hours ($190)`, for `hours` of those that its Action frees.
    pub fn gain(&self, hours: f64) -> Option<String> {
        let verb = match self.action.kind {
            _ if hours < 0.0 => "takes another",
            ActionKind::Measure | ActionKind::FewerGpus => "may free",
            ActionKind::MoveAfterRecut => "would free",
            _ => "frees",
        };
        (hours != 0.0).then(|| format!("{verb} {}", self.worth(hours.abs())))
    }

    pub fn worded_action(&self) -> ShownAction {
        ShownAction {
            how: Some(self.how()).filter(|how| !how.is_empty()),
            ..self.shown_action()
        }
    }
}

/// With money, if each has a price.
fn savable(decided_workloads: &[&DecidedWorkload]) -> String {
    let hours = show_gpu_time(
        decided_workloads
            .iter()
            .map(|decided| decided.savable())
            .sum(),
    );
    let cost: Option<f64> = decided_workloads
        .iter()
        .map(|decided| Some(decided.savable() * decided.price()?))
        .sum();
    let money = cost
        .zip(decided_workloads.first())
        .map(|(cost, any)| show_money(cost, any.prices.currency.as_deref()));
    money.map_or_else(|| hours.clone(), |money| format!("{hours} ({money})"))
}

fn headline(all: &[DecidedWorkload], to_do: &[&DecidedWorkload]) -> String {
    let held: f64 = all.iter().filter_map(|decided| decided.hours.all).sum();
    let idle: f64 = all.iter().filter_map(|decided| decided.hours.idle).sum();
    let gains = to_do
        .iter()
        .copied()
        .filter(|decided| decided.savable() > 0.0)
        .collect_vec();
    let unsure = gains
        .iter()
        .copied()
        .filter(|decided| decided.action.kind == ActionKind::Measure)
        .collect_vec();
    let growth: f64 = to_do.iter().map(|decided| decided.savable().min(0.0)).sum();
    let period = usage::period_of(all).named().phrase();
    let idle = if idle > 0.0 {
        format!(", and were idle for {} of that", show_percent(idle / held))
    } else {
        String::new()
    };
    let sentences = [
        (held > 0.0).then(|| format!("Jobs held {}{period}{idle}.", show_gpu_time(held))),
        to_do
            .is_empty()
            .then(|| "There is no change to suggest.".into()),
        (!gains.is_empty()).then(|| {
            format!(
                "{} would free {}.",
                show_count(gains.len(), "action"),
                savable(&gains)
            )
        }),
        (growth < 0.0)
            .then(|| {
                format!(
                    "Giving other jobs more takes {} of that.",
                    show_gpu_time(-growth)
                )
            })
            .filter(|_| !gains.is_empty()),
        (!unsure.is_empty())
            .then(|| format!("A measurement must first confirm {}.", savable(&unsure))),
    ];
    sentences.into_iter().flatten().join(" ")
}

fn remarks(all: &[DecidedWorkload]) -> Vec<String> {
    let at_risk = all
        .iter()
        .filter(|decided| decided.advice().is_at_risk() && !decided.is_outside());
    let at_risk = at_risk
        .map(|decided| &decided.advice().workload)
        .dedup()
        .collect_vec();
    let others = (at_risk.len() > 1)
        .then(|| format!(" and {}", show_count(at_risk.len() - 1, "other workload")));
    let is_unread = |decided: &&DecidedWorkload| {
        decided.action.kind == ActionKind::Keep && decided.advice().activity.is_none()
    };
    let unread: f64 = all
        .iter()
        .filter(is_unread)
        .filter_map(|decided| decided.hours.all)
        .sum();
    let unplaced = all
        .iter()
        .filter(|decided| decided.advice().current_profile == UNKNOWN)
        .count();
    let remarks = [
        at_risk.first().map(|first| format!("{first}{} may miss a target.", others.unwrap_or_default())),
        (unread >= 1.0)
            .then(|| format!("No activity was recorded for {}, so waste there cannot be seen.", show_gpu_time(unread))),
        (unplaced > 0).then(|| {
            format!(
                "The hours leave out {} whose runs do not say which profile they had. On Slurm, list each GRES type in \
                 AccountingStorageTRES.",
                show_count(unplaced, "workload")
            )
        }),
    ];
    remarks.into_iter().flatten().collect()
}

/// A report on a period's hours leaves out the workloads that did not run in that period.
fn to_do_in_period(all: &[DecidedWorkload]) -> Vec<&DecidedWorkload> {
    usage::to_do(all)
        .into_iter()
        .filter(|decided| !decided.is_outside())
        .collect()
}

impl<'a> Lead<'a> {
    pub fn of(all: &'a [DecidedWorkload], most: usize) -> Self {
        let mut top = to_do_in_period(all);
        let (headline, rest) = (headline(all, &top), top.split_off(most.min(top.len())));
        let gains = rest
            .iter()
            .copied()
            .filter(|decided| decided.savable() > 0.0)
            .collect_vec();
        let worth = if gains.is_empty() {
            String::new()
        } else {
            format!(", for {}", savable(&gains))
        };
        let rest = (!rest.is_empty())
            .then(|| format!("And {}{worth}.", show_count(rest.len(), "more action")));
        Self {
            headline,
            top,
            rest,
            remarks: remarks(all),
        }
    }
}

impl Usage {
    /// As JSON gives it.
    pub fn with_actions(all: &[DecidedWorkload], by: By, site: &Site) -> Self {
        let row = |decided: &DecidedWorkload| ListedAction {
            action: decided.worded_action(),
            ..decided.listed()
        };
        let to_do = to_do_in_period(all).into_iter();
        Self {
            actions: to_do.map(row).collect(),
            site: site.age(),
            ..Self::of(all, by)
        }
    }
}
