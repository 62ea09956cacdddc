//! The advice as CSV, with one row for each workload. An unknown value is an empty cell.
//! This module decides nothing, and knows no rule of sizing.

use std::io::{Result, Write};

use itertools::Itertools;

use super::{action::next_trial, how::how, reasons, words::Audience};
use crate::{
    formats::spreadsheet_text,
    model::{Period, Reason},
    usage::{By, DecidedWorkload},
};

/// A column's name, and how to fill its cell.
type AdviceColumn = (&'static str, fn(&DecidedWorkload) -> String);

fn number(value: Option<f64>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// Text that a spreadsheet will not take for a formula.
fn text(value: Option<&str>) -> String {
    spreadsheet_text(value.unwrap_or_default()).into()
}

const COLUMNS: [AdviceColumn; 27] = [
    ("workload", |row| text(Some(&row.advice().workload))),
    ("gpu", |row| text(Some(&row.advice().gpu))),
    ("current_profile", |row| {
        row.advice().current_profile.to_string()
    }),
    ("verdict", |row| row.advice().verdict.name().into()),
    ("profile", |row| text(row.advice().profile.as_deref())),
    ("metric", |row| row.advice().metric.name().into()),
    ("estimate", |row| {
        number(row.advice().advised().map(|slice| slice.estimate))
    }),
    ("bound", |row| {
        number(row.advice().advised().map(|slice| slice.bound_for_target))
    }),
    ("basis", |row| {
        text(row.advice().advised().map(|slice| slice.basis.name()))
    }),
    ("targets", |row| row.advice().targets.iter().join("; ")),
    ("runs", |row| row.advice().runs.to_string()),
    ("gpu_hours_now", |row| number(row.hours.now)),
    ("savable_gpu_hours", |row| number(row.freed())),
    ("next_trial", |row| text(next_trial(row))),
    ("reason_codes", |row| {
        reasons::all(row).iter().map(Reason::code).join(" ")
    }),
    ("why", |row| text(Some(&reasons::in_one_line(row)))),
    ("kind", |row| row.advice().kind.name().into()),
    ("firm", |row| row.advice().firm.to_string()),
    ("gpu_hours_held", |row| number(row.hours.all)),
    ("activity", |row| number(row.advice().activity)),
    ("peak_memory_mib", |row| {
        number(row.advice().peak_memory_mib)
    }),
    ("action", |row| row.action.kind.name().into()),
    ("ask_for", |row| text(row.shown_action().ask_for.as_deref())),
    ("savable_cost", |row| number(row.cost_freed())),
    ("how", |row| text(how(row, Audience::Operator).as_deref())),
    ("owner", |row| {
        text(row.within(Period::default()).largest_holder(By::Owner))
    }),
    ("currency", |row| text(row.prices.currency.as_deref())),
];

pub(crate) fn write(out: &mut dyn Write, all: &[DecidedWorkload]) -> Result<()> {
    let mut out = csv::Writer::from_writer(out);
    out.write_record(COLUMNS.map(|(name, _)| name))?;
    for decided in all {
        out.write_record(COLUMNS.map(|(_, cell)| cell(decided)))?;
    }
    out.flush()
}
