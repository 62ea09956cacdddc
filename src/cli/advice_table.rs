//! Lays out the advice for several workloads in a terminal: the top Actions, and a line for each workload.
//! It must not word anything itself: `report` does.

use std::io::{Result, Write};

use itertools::Itertools;

use super::{
    action_list, advice_detail,
    output::{ListLength, cell, lines, paragraph},
};
use crate::{
    model::{
        codes::Basis,
        display::{show_hours, show_memory, show_number, show_percent},
    },
    report::{
        action::{by_importance, named_candidate, title},
        sizes::with_bound,
    },
    usage::{self, DecidedWorkload},
};

/// Writes one workload in detail, on each of its GPU models, or else an overview of all.
pub(super) fn write(
    out: &mut dyn Write,
    all: &[DecidedWorkload],
    length: ListLength,
    with_other_tools: bool,
) -> Result<()> {
    if all.is_empty() {
        return writeln!(out, "There are no runs.");
    }
    let is_one_workload = all
        .iter()
        .map(|decided| &decided.advice().workload)
        .all_equal();
    if !is_one_workload {
        return overview(out, all, length);
    }
    let period = usage::period_of(all).named().phrase();
    for (index, decided) in all.iter().enumerate() {
        if index > 0 {
            writeln!(out)?;
        }
        advice_detail::write(out, decided, &period, with_other_tools)?;
    }
    Ok(())
}

fn overview(out: &mut dyn Write, all: &[DecidedWorkload], length: ListLength) -> Result<()> {
    action_list::write(out, all, length)?;
    table(out, all, length)?;
    let confidence = show_number(100.0 * all[0].advice().confidence);
    let key = format!(
        "\nBounds are at {confidence}% confidence; ~ marks an estimate. --workload NAME shows why, every size and the line to paste."
    );
    paragraph(out, "", &key)
}

/// The expected figure on the size that the Action names, marked if no run measured it.
fn expected(decided: &DecidedWorkload) -> Option<String> {
    let slice = named_candidate(decided)?;
    let mark = if slice.basis == Basis::Measured {
        ""
    } else {
        "~"
    };
    let figure = with_bound(
        decided.advice().metric,
        slice.estimate,
        slice.bound_for_target,
    );
    Some(format!("{mark}{figure}"))
}

fn row(decided: &DecidedWorkload, names_model: bool) -> [String; 10] {
    let advice = decided.advice();
    let now = if names_model {
        format!("{} {}", advice.gpu, advice.current_profile)
    } else {
        advice.current_profile.to_string()
    };
    [
        advice.workload.to_string(),
        advice.kind.name().into(),
        now,
        cell(decided.hours.all, show_hours),
        cell(advice.activity, show_percent),
        cell(advice.peak_memory_mib, show_memory),
        title(decided),
        cell(expected(decided), |text| text),
        cell(
            advice.deciding_target(named_candidate(decided)),
            ToString::to_string,
        ),
        cell(decided.freed(), show_hours),
    ]
}

fn table(out: &mut dyn Write, all: &[DecidedWorkload], length: ListLength) -> Result<()> {
    let has_one_model = all.iter().map(|decided| &decided.advice().gpu).all_equal();
    let rows = all
        .iter()
        .sorted_by(|a, b| by_importance(a, b))
        .take(length.rows())
        .map(|decided| row(decided, !has_one_model));
    let now = if has_one_model {
        format!("NOW ({})", all[0].advice().gpu)
    } else {
        "NOW".into()
    };
    let header = [
        "WORKLOAD",
        "KIND",
        &now,
        "GPU-H HELD",
        "BUSY",
        "PEAK",
        "ACTION",
        "EXPECTED (BOUND)",
        "TARGET",
        "SAVABLE",
    ];
    let optional = ["TARGET", "KIND", "EXPECTED (BOUND)", "PEAK", &now, "BUSY"];
    writeln!(out, "{}", lines(header, rows, &optional))?;
    length.rest(out, all.len())
}
