//! Usage as a person reads it in a terminal. It adds nothing up.

use std::io::{Result, Write};

use super::output::{ListLength, cell, lines, paragraph, table};
use crate::{
    model::display::{show_count, show_hours, show_percent},
    report::usage::{money, saved, uncounted},
    usage::{Usage, UsageFigures},
};

const HEADER: [&str; 11] = [
    "",
    "MEAN GPUS",
    "HELD",
    "BUSY",
    "IDLE",
    "SAVABLE",
    "TODAY",
    "SAVED",
    "COST",
    "SAVABLE COST",
    "SAVED COST",
];
/// The columns that a narrow terminal does without, in this order.
const OPTIONAL: [&str; 5] = ["MEAN GPUS", "SAVED COST", "SAVED", "COST", "BUSY"];

fn row(name: &str, figures: &UsageFigures, usage: &Usage) -> [String; 11] {
    [
        name.into(),
        cell(figures.held_gpus, |gpus| format!("{gpus:.2}")),
        show_hours(figures.held_gpu_hours),
        cell(figures.activity, show_percent),
        cell(figures.idle_gpu_hours, show_hours),
        show_hours(figures.savable_gpu_hours),
        show_hours(figures.savable_today_gpu_hours),
        show_hours(figures.saved_gpu_hours),
        cell(figures.held_cost, |cost| money(usage, cost)),
        cell(figures.savable_cost, |cost| money(usage, cost)),
        cell(figures.saved_cost, |cost| money(usage, cost)),
    ]
}

fn without_costs<T>([hours @ .., _cost, _savable_cost, _saved_cost]: [T; 11]) -> [T; 8] {
    hours
}

fn moves(out: &mut dyn Write, usage: &Usage, length: ListLength) -> Result<()> {
    let rows = usage.moves.iter().take(length.rows()).map(|moved| {
        [
            moved.workload.clone(),
            format!("{} to {}", moved.from, moved.to),
            show_hours(moved.saved_gpu_hours),
            moved.prediction(),
            moved.outcome(),
            format!("{} of {}", moved.failures, moved.runs),
        ]
    });
    writeln!(
        out,
        "\n{}",
        table(
            [
                "MOVED",
                "PROFILES",
                "GPU-H SAVED",
                "PREDICTED (BOUND)",
                "ACTUAL",
                "FAILED"
            ],
            rows
        )
    )?;
    length.rest(out, usage.moves.len())?;
    if usage.bounds_checked > 0 {
        writeln!(
            out,
            "The bound held for {} of {}.",
            usage.bounds_held,
            show_count(usage.bounds_checked, "measured move")
        )?;
    }
    Ok(())
}

pub(super) fn write(out: &mut dyn Write, usage: &Usage, length: ListLength) -> Result<()> {
    let rows = usage
        .groups
        .iter()
        .take(length.rows())
        .map(|group| row(&group.name, &group.figures, usage));
    let rows = rows.chain([row("Total", &usage.total, usage)]);
    let by = usage.by.name().to_uppercase();
    let mut header = HEADER;
    header[0] = &by;
    writeln!(out, "GPU-hours{}:\n", usage.period.phrase())?;
    let has_costs = usage
        .groups
        .iter()
        .any(|group| group.figures.held_cost.is_some());
    let drawn = if has_costs {
        lines(header, rows, &OPTIONAL)
    } else {
        lines(without_costs(header), rows.map(without_costs), &OPTIONAL)
    };
    writeln!(out, "{drawn}")?;
    length.rest(out, usage.groups.len())?;
    paragraph(
        out,
        "",
        "\nSavable is what the actions would free, and overlaps idle. Today is the part of that which needs no recut or \
         measurement. Saved is what moves have freed. - is not known.",
    )?;
    if let Some(remark) = saved(usage) {
        paragraph(out, "", &remark)?;
    }
    if let Some(remark) = uncounted(usage) {
        paragraph(out, "", &remark)?;
    }
    if usage.moves.is_empty() {
        Ok(())
    } else {
        moves(out, usage, length)
    }
}
