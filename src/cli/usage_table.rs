//! Usage as a person reads it in a terminal. It adds nothing up.

use std::io::{Result, Write};

use super::output::{ListLength, cell, lines, paragraph, table};
use crate::{
    model::display::{show_count, show_hours, show_percent},
    report::usage::{money, uncounted},
    usage::{Usage, UsageFigures},
};

fn row(name: &str, figures: &UsageFigures, usage: &Usage) -> [String; 9] {
    [
        name.into(),
        cell(figures.held_gpus, |gpus| format!("{gpus:.2}")),
        show_hours(figures.held_gpu_hours),
        cell(figures.activity, show_percent),
        cell(figures.idle_gpu_hours, show_hours),
        show_hours(figures.savable_gpu_hours),
        show_hours(figures.saved_gpu_hours),
        cell(figures.held_cost, |cost| money(usage, cost)),
        cell(figures.savable_cost, |cost| money(usage, cost)),
    ]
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
    let optional = ["MEAN GPUS", "SAVED", "COST", "BUSY"];
    writeln!(out, "GPU-hours{}:\n", usage.period.phrase())?;
    if usage
        .groups
        .iter()
        .any(|group| group.figures.held_cost.is_some())
    {
        let header = [
            &by,
            "MEAN GPUS",
            "HELD",
            "BUSY",
            "IDLE",
            "SAVABLE",
            "SAVED",
            "COST",
            "SAVABLE COST",
        ];
        writeln!(out, "{}", lines(header, rows, &optional))?;
    } else {
        let header = [&by, "MEAN GPUS", "HELD", "BUSY", "IDLE", "SAVABLE", "SAVED"];
        let without_costs = rows.map(|[hours @ .., _cost, _savable_cost]| hours);
        writeln!(out, "{}", lines(header, without_costs, &optional))?;
    }
    length.rest(out, usage.groups.len())?;
    paragraph(
        out,
        "",
        "\nSavable is what the actions would free, and overlaps idle. Saved is what moves have freed. - is not known.",
    )?;
    if let Some(remark) = uncounted(usage) {
        paragraph(out, "", &remark)?;
    }
    if usage.moves.is_empty() {
        Ok(())
    } else {
        moves(out, usage, length)
    }
}
