//! What to do first: the sentence of totals and the list of Actions that head every report. It knows no layout.

use itertools::Itertools;

use super::{how::no_fit, words::Audience};
use crate::{
    hardware::UNKNOWN,
    model::{
        action::ActionKind,
        display::{show_count, show_gpu_time, show_percent},
        prices::show_money,
    },
    usage::{self, DecidedWorkload},
};

/// Hours without a reading are worth a remark from this many.
const NOTABLE_UNREAD_H: f64 = 1.0;

/// The head of a report. The headline counts the Actions of `top` and of `rest` together.
pub(crate) struct ReportLead<'a> {
    pub headline: String,
    /// The largest first.
    pub top: Vec<&'a DecidedWorkload>,
    /// What the Actions that are not in `top` come to.
    pub rest: Option<String>,
    /// Who may miss a target, and what nothing is known of.
    pub remarks: Vec<String>,
}

impl<'a> ReportLead<'a> {
    /// With at most `most` Actions in `top`.
    pub fn of(all: &'a [DecidedWorkload], most: usize) -> Self {
        let mut top = to_do_in_period(all);
        let headline = headline(all, &top);
        let rest = top.split_off(most.min(top.len()));
        let remarks = [at_risk(all), unread_hours(all), unknown_profiles(all)];
        Self {
            headline,
            top,
            rest: the_rest(&rest),
            remarks: remarks.into_iter().flatten().collect(),
        }
    }
}

/// Every Action but `keep`, largest first. A report on a period leaves out the workloads that did not run in it.
pub(super) fn to_do_in_period(all: &[DecidedWorkload]) -> Vec<&DecidedWorkload> {
    let mut to_do = usage::to_do(all);
    to_do.retain(|decided| !decided.is_outside());
    to_do
}

/// What some Actions free together, less what any of them costs, with the money if each has a price.
/// None if they free nothing.
fn freed_together(workloads: &[&DecidedWorkload]) -> Option<String> {
    let hours: f64 = workloads.iter().map(|decided| decided.savable()).sum();
    if hours <= 0.0 {
        return None;
    }
    let time = show_gpu_time(hours);
    let cost: Option<f64> = workloads
        .iter()
        .filter(|decided| decided.savable() != 0.0)
        .map(|decided| Some(decided.savable() * decided.price()?))
        .sum();
    match cost {
        Some(cost) => Some(format!(
            "{time} ({})",
            show_money(cost, workloads[0].prices.currency.as_deref())
        )),
        None => Some(time),
    }
}

/// `Jobs held 477 GPU-hours from … to … (28% of that idle)`. None if no hours are known.
fn hours_held(all: &[DecidedWorkload]) -> Option<String> {
    let held: f64 = all.iter().filter_map(|decided| decided.hours.all).sum();
    let idle: f64 = all.iter().filter_map(|decided| decided.hours.idle).sum();
    if held <= 0.0 {
        return None;
    }
    let period = usage::period_of(all).named().phrase();
    let mut text = format!("Jobs held {}{period}", show_gpu_time(held));
    if idle > 0.0 {
        text += &format!(" ({} of that idle)", show_percent(idle / held));
    }
    Some(text)
}

/// One sentence: what was held, and what the Actions could free.
fn headline(all: &[DecidedWorkload], to_do: &[&DecidedWorkload]) -> String {
    let actions = show_count(to_do.len(), "action");
    let outlook = match freed_together(to_do) {
        Some(freed) => format!("{actions} could free {freed}"),
        None if to_do.is_empty() => "there is no action to take".into(),
        None => format!("migtune suggests {actions}"),
    };
    match hours_held(all) {
        Some(held) => format!("{held}, and {outlook}."),
        None => format!("No GPU-hours are known, and {outlook}."),
    }
}

/// None if there are no further Actions.
fn the_rest(rest: &[&DecidedWorkload]) -> Option<String> {
    if rest.is_empty() {
        return None;
    }
    let actions = show_count(rest.len(), "more action");
    match freed_together(rest) {
        Some(freed) => Some(format!("And {actions}, for {freed}.")),
        None => Some(format!("And {actions}.")),
    }
}

/// Counts the workloads that may miss a target, and says what to do about the first that has no Action to mend that.
fn at_risk(all: &[DecidedWorkload]) -> Option<String> {
    let at_risk = all
        .iter()
        .filter(|decided| decided.advice().is_at_risk() && !decided.is_outside())
        .collect_vec();
    let stuck = at_risk
        .iter()
        .find(|decided| decided.action.kind == ActionKind::Keep);
    let first = stuck.or(at_risk.first())?;
    let count = at_risk
        .iter()
        .map(|decided| &decided.advice().workload)
        .dedup()
        .count();

    let mut text = format!("{} may miss a target.", first.advice().workload);
    if stuck.is_some()
        && let Some(way_out) = no_fit(first, Audience::Operator)
    {
        text += &format!(" {way_out}");
    }
    if count > 1 {
        text += &format!(
            " {} may miss one too.",
            show_count(count - 1, "other workload")
        );
    }
    Some(text)
}

fn unread_hours(all: &[DecidedWorkload]) -> Option<String> {
    let hours: f64 = all
        .iter()
        .filter(|decided| {
            decided.action.kind == ActionKind::Keep && decided.advice().activity.is_none()
        })
        .filter_map(|decided| decided.hours.all)
        .sum();
    if hours < NOTABLE_UNREAD_H {
        return None;
    }
    Some(format!(
        "No activity was recorded for {}, so waste there cannot be seen.",
        show_gpu_time(hours)
    ))
}

fn unknown_profiles(all: &[DecidedWorkload]) -> Option<String> {
    let count = all
        .iter()
        .filter(|decided| decided.advice().current_profile == UNKNOWN)
        .count();
    if count == 0 {
        return None;
    }
    Some(format!(
        "The hours leave out {} whose runs do not say which profile they had. On Slurm, list gres/gpu and each GRES type in \
         AccountingStorageTRES.",
        show_count(count, "workload")
    ))
}
