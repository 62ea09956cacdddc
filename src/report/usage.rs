//! Usage for JSON and for a spreadsheet, and the remarks that go with its tables. It counts no hours itself.

use std::io::{Result, Write};

use super::{action, lead::to_do_in_period};
use crate::{
    formats::spreadsheet_text,
    model::{
        Site,
        action::ListedAction,
        display::{show_count, show_gpu_time},
        period::NamedPeriod,
        prices::show_money,
    },
    usage::{By, DecidedWorkload, Usage, UsageFigures, UsageGroup},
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

/// A column's name, and its figure.
type FigureColumn = (&'static str, fn(&UsageFigures) -> Option<f64>);

const FIGURES: [FigureColumn; 14] = [
    ("held_gpu_hours", |sums| Some(sums.held_gpu_hours)),
    ("idle_gpu_hours", |sums| sums.idle_gpu_hours),
    ("savable_gpu_hours", |sums| Some(sums.savable_gpu_hours)),
    ("saved_gpu_hours", |sums| Some(sums.saved_gpu_hours)),
    ("activity", |sums| sums.activity),
    ("held_gpus", |sums| sums.held_gpus),
    ("idle_gpus", |sums| sums.idle_gpus),
    ("savable_gpus", |sums| sums.savable_gpus),
    ("saved_gpus", |sums| sums.saved_gpus),
    ("held_cost", |sums| sums.held_cost),
    ("idle_cost", |sums| sums.idle_cost),
    ("savable_cost", |sums| sums.savable_cost),
    ("saved_cost", |sums| sums.saved_cost),
    ("savable_today_gpu_hours", |sums| {
        Some(sums.savable_today_gpu_hours)
    }),
];

/// Writes a header, and a row for each of `groups`. The period and the currency are those of `usage`.
pub(crate) fn write_csv<'a>(
    usage: &Usage,
    groups: impl IntoIterator<Item = &'a UsageGroup>,
    out: &mut dyn Write,
) -> Result<()> {
    let mut out = csv::WriterBuilder::new()
        .has_headers(false)
        .from_writer(out);
    out.serialize((
        "name",
        "since",
        "until",
        FIGURES.map(|(name, _)| name),
        "currency",
    ))?;
    let NamedPeriod { since, until } = &usage.period;
    let currency = usage.currency.as_deref().map(spreadsheet_text);
    for group in groups {
        let figures = FIGURES.map(|(_, figure)| figure(&group.figures));
        out.serialize((
            spreadsheet_text(&group.name),
            since,
            until,
            figures,
            &currency,
        ))?;
    }
    out.flush()
}
