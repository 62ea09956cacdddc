//! Usage as a person reads it in a terminal, or in a spreadsheet.

use std::io::{Result, Write};

use super::output::{cell, table};
use crate::{
    formats::spreadsheet_text,
    model::display::{show_count, show_number},
    usage::{Figures, Usage},
};

fn row(name: &str, figures: &Figures) -> [String; 9] {
    [
        name.into(),
        cell(figures.held_gpus, show_number),
        show_number(figures.held_gpu_hours),
        cell(figures.activity, |part| format!("{:.0}%", 100.0 * part)),
        cell(figures.idle_gpu_hours, show_number),
        show_number(figures.savable_gpu_hours),
        show_number(figures.saved_gpu_hours),
        cell(figures.held_cost, show_number),
        cell(figures.savable_cost, show_number),
    ]
}

fn moves(out: &mut dyn Write, usage: &Usage) -> Result<()> {
    let rows = usage.moves.iter().map(|moved| {
        [
            moved.workload.clone(),
            format!("{} to {}", moved.from, moved.to),
            show_number(moved.saved_gpu_hours),
            moved.prediction(),
            moved.outcome(),
            format!("{} of {}", moved.failures, moved.runs),
        ]
    });
    writeln!(out, "\n{}", table(["MOVED", "PROFILES", "GPU-H SAVED", "PREDICTED (BOUND)", "ACTUAL", "FAILED"], rows))?;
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

pub(super) fn write(out: &mut dyn Write, usage: &Usage) -> Result<()> {
    let rows = usage.groups.iter().map(|group| row(&group.name, &group.figures)).chain([row("Total", &usage.total)]);
    let by = usage.by.name().to_uppercase();
    writeln!(out, "GPU-hours{}:\n", usage.period.phrase())?;
    if usage.groups.iter().any(|group| group.figures.held_cost.is_some()) {
        let header = [&by, "MEAN GPUS", "HELD", "BUSY", "IDLE", "SAVABLE", "SAVED", "COST", "SAVABLE COST"];
        writeln!(out, "{}", table(header, rows))?;
    } else {
        let header = [&by, "MEAN GPUS", "HELD", "BUSY", "IDLE", "SAVABLE", "SAVED"];
        writeln!(out, "{}", table(header, rows.map(|[first @ .., _, _]| first)))?;
    }
    writeln!(
        out,
        "\nSavable is what the Actions would free, and overlaps idle. Saved is what moves have freed. - is not known."
    )?;
    if usage.runs_uncounted > 0 {
        writeln!(out, "Not counted, for want of a length or a profile: {}.", show_count(usage.runs_uncounted, "run"))?;
    }
    if usage.moves.is_empty() { Ok(()) } else { moves(out, usage) }
}

pub(super) fn write_csv(out: &mut dyn Write, usage: &Usage) -> Result<()> {
    #[derive(serde::Serialize)]
    struct Named<'a> {
        name: &'a str,
        since: &'a Option<String>,
        until: &'a Option<String>,
    }
    let mut out = csv::Writer::from_writer(out);
    for group in &usage.groups {
        let named =
            Named { name: &spreadsheet_text(&group.name), since: &usage.period.since, until: &usage.period.until };
        out.serialize((named, group.figures))?;
    }
    out.flush()
}
