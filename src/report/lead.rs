//! What to do first: the sentence of totals and the list of Actions that head every report. It knows no layout.

use std::fmt;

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

/// The workloads that a sentence of the lead counts.
#[derive(Clone, Copy)]
pub(crate) enum Counted {
    WithAction,
    AtRisk,
    /// Those that are kept as they are, and have no reading of their activity.
    Unread,
    OfUnknownProfile,
}

impl Counted {
    /// False for any workload that did not run in the period.
    pub fn includes(self, decided: &DecidedWorkload) -> bool {
        if decided.is_outside() {
            return false;
        }
        let advice = decided.advice();
        let is_kept = decided.action.kind == ActionKind::Keep;
        match self {
            Self::WithAction => !is_kept,
            Self::AtRisk => advice.is_at_risk(),
            Self::Unread => is_kept && advice.activity.is_none() && !decided.has_activity(),
            Self::OfUnknownProfile => advice.current_profile == UNKNOWN,
        }
    }

    fn among(self, all: &[DecidedWorkload]) -> impl Iterator<Item = &DecidedWorkload> {
        all.iter().filter(move |decided| self.includes(decided))
    }
}

/// A sentence with its count set apart, so that a page can link the count to the workloads behind it.
pub(crate) struct LeadSentence {
    /// The workload that the sentence begins with. Empty if it begins with none.
    pub workload: String,
    pub before: String,
    /// Empty if there is nothing to count.
    pub count: String,
    pub after: String,
    pub counted: Counted,
}

impl fmt::Display for LeadSentence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}{}{}{}",
            self.workload, self.before, self.count, self.after
        )
    }
}

/// The head of a report. The headline counts the Actions of `top` and of `rest` together.
pub(crate) struct ReportLead<'a> {
    pub headline: LeadSentence,
    /// The largest first.
    pub top: Vec<&'a DecidedWorkload>,
    /// What the Actions that are not in `top` come to.
    pub rest: Option<LeadSentence>,
    /// Who may miss a target, and what nothing is known of.
    pub remarks: Vec<LeadSentence>,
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
    to_do.retain(|decided| Counted::WithAction.includes(decided));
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
fn headline(all: &[DecidedWorkload], to_do: &[&DecidedWorkload]) -> LeadSentence {
    let held = hours_held(all).unwrap_or("No GPU-hours are known".into());
    let mut sentence = LeadSentence {
        workload: String::new(),
        before: format!("{held}, and "),
        count: show_count(to_do.len(), "action"),
        after: ".".into(),
        counted: Counted::WithAction,
    };
    if let Some(freed) = freed_together(to_do) {
        sentence.after = format!(" could free {freed}.");
    } else if to_do.is_empty() {
        sentence.before += "there is no action to take";
        sentence.count.clear();
    } else {
        sentence.before += "migtune suggests ";
    }
    sentence
}

/// None if there are no further Actions.
fn the_rest(rest: &[&DecidedWorkload]) -> Option<LeadSentence> {
    if rest.is_empty() {
        return None;
    }
    Some(LeadSentence {
        workload: String::new(),
        before: "And ".into(),
        count: show_count(rest.len(), "more action"),
        after: match freed_together(rest) {
            Some(freed) => format!(", for {freed}."),
            None => ".".into(),
        },
        counted: Counted::WithAction,
    })
}

/// Counts the workloads that may miss a target, and says what to do about the first that has no Action to mend that.
fn at_risk(all: &[DecidedWorkload]) -> Option<LeadSentence> {
    let at_risk = Counted::AtRisk.among(all).collect_vec();
    let stuck = at_risk
        .iter()
        .find(|decided| decided.action.kind == ActionKind::Keep);
    let first = stuck.or(at_risk.first())?;
    let name = &first.advice().workload;
    let mut about_first = " may miss a target.".to_string();
    if stuck.is_some()
        && let Some(way_out) = no_fit(first, Audience::Operator)
    {
        about_first += &format!(" {way_out}");
    }
    let names = at_risk.iter().map(|decided| &decided.advice().workload);
    let others = names.unique().count() - 1;
    if others == 0 {
        return Some(LeadSentence {
            workload: String::new(),
            before: String::new(),
            count: name.to_string(),
            after: about_first,
            counted: Counted::AtRisk,
        });
    }
    Some(LeadSentence {
        workload: name.to_string(),
        before: format!("{about_first} "),
        count: show_count(others, "other workload"),
        after: " may miss one too.".into(),
        counted: Counted::AtRisk,
    })
}

fn unread_hours(all: &[DecidedWorkload]) -> Option<LeadSentence> {
    let hours: f64 = Counted::Unread
        .among(all)
        .filter_map(|decided| decided.hours.all)
        .sum();
    if hours < NOTABLE_UNREAD_H {
        return None;
    }
    Some(LeadSentence {
        workload: String::new(),
        before: "No activity was recorded for ".into(),
        count: show_gpu_time(hours),
        after: ", so waste there cannot be seen.".into(),
        counted: Counted::Unread,
    })
}

fn unknown_profiles(all: &[DecidedWorkload]) -> Option<LeadSentence> {
    let count = Counted::OfUnknownProfile.among(all).count();
    if count == 0 {
        return None;
    }
    Some(LeadSentence {
        workload: String::new(),
        before: "The hours leave out ".into(),
        count: show_count(count, "workload"),
        after: " whose runs do not say which profile they had. On Slurm, list gres/gpu and each GRES type in \
                AccountingStorageTRES."
            .into(),
        counted: Counted::OfUnknownProfile,
    })
}

/// Says that a report is about only `selected` of `all` workloads. None if it is about all.
pub(crate) fn selected_part(selected: usize, all: usize) -> Option<String> {
    if selected == all {
        return None;
    }
    if selected == 0 {
        return Some("No workload has that action.".into());
    }
    Some(format!(
        "This is {selected} of {all} workloads, and the totals leave out the others."
    ))
}
