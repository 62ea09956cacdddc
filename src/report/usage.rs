//! Usage for JSON and for a spreadsheet, and the remarks that go with its tables. It counts no hours itself.

use std::io::{Result, Write};

use super::{action, lead::to_do_in_period};
use crate::{
    formats::spreadsheet_text,
    model::{
        Site,
        action::ListedAction,
        display::{show_count, show_gpu_time},
        prices::show_money,
    },
    usage::{By, DecidedWorkload, Usage},
};

/// Usage as JSON gives it, with each Action and what to do about it.
pub(crate) fn with_actions(all: &[DecidedWorkload], by: By, site: &Site) -> Usage {
    let row = |decided: &DecidedWorkload| ListedAction {
        action: action::shown(decided),
        ..decided.listed()
    };
    Usage {
        actions: to_do_in_period(all).into_iter().map(row).collect(),
        site: site.age(),
        ..Usage::of(all, by)
    }
}

/// An amount in the report's currency.
pub(crate) fn money(usage: &Usage, amount: f64) -> String {
    show_money(amount, usage.currency.as_deref())
}

/// A sentence on what the moves made so far have saved, or cost. None if that is nothing.
pub(crate) fn saved(usage: &Usage) -> Option<String> {
    let hours = usage.total.saved_gpu_hours;
    if hours == 0.0 {
        return None;
    }
    let verb = if hours < 0.0 { "cost" } else { "saved" };
    let mut amount = show_gpu_time(hours.abs());
    if let Some(cost) = usage.total.saved_cost {
        amount += &format!(" ({})", money(usage, cost.abs()));
    }
    Some(format!("Moves to smaller sizes have {verb} {amount}."))
}

/// A sentence on the runs that the hours leave out. None if there are none.
pub(crate) fn uncounted(usage: &Usage) -> Option<String> {
    if usage.runs_uncounted == 0 {
        return None;
    }
    let runs = show_count(usage.runs_uncounted, "run");
    Some(format!(
        "Not counted, for want of a length, a profile or a date: {runs}."
    ))
}

/// The columns of a CSV row that come before its figures.
#[derive(serde::Serialize)]
struct GroupHeading<'a> {
    name: &'a str,
    since: &'a Option<String>,
    until: &'a Option<String>,
}

pub(crate) fn write_csv(usage: &Usage, out: &mut dyn Write) -> Result<()> {
    let mut out = csv::Writer::from_writer(out);
    for group in &usage.groups {
        let heading = GroupHeading {
            name: &spreadsheet_text(&group.name),
            since: &usage.period.since,
            until: &usage.period.until,
        };
        out.serialize((heading, group.figures))?;
    }
    out.flush()
}
