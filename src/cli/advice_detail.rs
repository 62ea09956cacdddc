//! Lays out the advice for one workload in a terminal. It must not word anything itself: `report` does.

use std::io::{Result, Write};

use super::output::{cell, lines, paragraph, table};
use crate::{
    model::{
        codes::{Metric, Verdict},
        display::{show_count, show_memory, show_number, show_percent},
        request::Request,
    },
    report::{
        action::{gain, named_candidate, saved_remark, title, trial_remark, worth},
        how::how,
        reasons, requests,
        sizes::{self, LlmCells, with_bound},
        words::Audience,
    },
    tuning::advice::{Advice, Candidate},
    usage::DecidedWorkload,
};

/// `period` is the phrase for the time over which hours are counted.
pub(super) fn write(
    out: &mut dyn Write,
    decided: &DecidedWorkload,
    period: &str,
    with_other_tools: bool,
) -> Result<()> {
    let advice = decided.advice();
    writeln!(
        out,
        "{} on {}, now {} ({}, {}): {}",
        advice.workload,
        advice.gpu,
        advice.current_profile,
        advice.kind.name(),
        show_count(advice.runs, "run"),
        title(decided)
    )?;
    what_was_seen(out, decided, period)?;
    what_to_do(out, decided)?;
    if let Some(setting) = sizes::setting(advice) {
        writeln!(out, "Setting: {setting}")?;
    }
    every_size(out, decided)?;
    llm_server(out, advice)?;
    why(out, decided)?;
    splits(out, advice)?;
    for request in requests::to_paste(decided, with_other_tools) {
        paste(out, &request)?;
    }
    for request in requests::for_setting(decided) {
        paste(out, &request)?;
    }
    Ok(())
}

fn what_was_seen(out: &mut dyn Write, decided: &DecidedWorkload, period: &str) -> Result<()> {
    let advice = decided.advice();
    let mut seen = Vec::new();
    if let Some(hours) = decided.hours.all {
        seen.push(format!("{}{period}", worth(decided, hours)));
    }
    if let Some(activity) = advice.activity {
        seen.push(format!("{} busy", show_percent(activity)));
    }
    if let Some(mib) = advice.peak_memory_mib {
        seen.push(format!("a peak of {}", show_memory(mib)));
    }
    if seen.is_empty() {
        return Ok(());
    }
    paragraph(out, "", &format!("Seen: {}.", seen.join(", ")))
}

fn what_to_do(out: &mut dyn Write, decided: &DecidedWorkload) -> Result<()> {
    let Some(mut text) = how(decided, Audience::Operator) else {
        return Ok(());
    };
    if let Some(gain) = gain(decided, decided.savable()) {
        text += &format!(" This {gain}.");
    }
    paragraph(out, "", &format!("To do: {text}"))
}

/// The words that point a size out in the table, such as `advised, now`.
fn marks(decided: &DecidedWorkload, slice: &Candidate) -> String {
    let advice = decided.advice();
    let mut marks = Vec::new();
    if named_candidate(decided).is_some_and(|named| named.profile == slice.profile) {
        if decided.open_question().is_some() {
            marks.push("may do");
        } else if advice.verdict == Verdict::NoFit {
            marks.push("closest");
        } else {
            marks.push("advised");
        }
    }
    if slice.profile == advice.current_profile {
        marks.push("now");
    }
    if advice.cheapest_profile.as_ref() == Some(&slice.profile) {
        marks.push("cheapest");
    }
    marks.join(", ")
}

/// Writes nothing for a workload that cannot be sized.
fn every_size(out: &mut dyn Write, decided: &DecidedWorkload) -> Result<()> {
    let advice = decided.advice();
    let Some(reference) = &advice.reference_profile else {
        return Ok(());
    };
    let targets = sizes::targets(advice);
    let confidence = show_number(100.0 * advice.confidence);
    paragraph(
        out,
        "",
        &format!(
            "Target: {targets}, at {confidence}% confidence. Slowdown is against {reference}.\n"
        ),
    )?;
    let rows = advice.candidates.iter().map(|slice| {
        [
            slice.profile.to_string(),
            show_percent(slice.share),
            with_bound(advice.metric, slice.estimate, slice.bound_for_target),
            with_bound(Metric::Slowdown, slice.slowdown, slice.slowdown_bound),
            slice.basis.name().into(),
            slice.memory.name().replace('_', " "),
            if slice.meets_target { "yes" } else { "no" }.into(),
            marks(decided, slice),
        ]
    });
    let header = [
        "PROFILE",
        "SHARE",
        "EXPECTED (BOUND)",
        "SLOWDOWN",
        "BASIS",
        "MEMORY",
        "MEETS TARGET",
        "",
    ];
    writeln!(
        out,
        "{}",
        lines(header, rows, &["SLOWDOWN", "SHARE", "BASIS"])
    )
}

/// Writes nothing for a workload that is no LLM server.
fn llm_server(out: &mut dyn Write, advice: &Advice) -> Result<()> {
    let sizes = advice.as_llm_server();
    if sizes.is_empty() {
        return Ok(());
    }
    let rows = sizes.into_iter().map(|(slice, server)| {
        let cells = LlmCells::of(server);
        [
            slice.profile.to_string(),
            cells.cache_tokens,
            cells.needed_tokens,
            cells.first_token,
            cells.between_tokens,
        ]
    });
    let header = [
        "PROFILE",
        "CACHE (TOKENS)",
        "NEEDED",
        "FIRST TOKEN",
        "BETWEEN TOKENS",
    ];
    writeln!(
        out,
        "\nAs an LLM server. All but its current profile's are estimates:\n{}",
        table(header, rows)
    )
}

fn why(out: &mut dyn Write, decided: &DecidedWorkload) -> Result<()> {
    writeln!(out, "\nWhy:")?;
    for reason in reasons::shown(decided) {
        paragraph(out, "  ", &format!("{} [{}]", reason.message, reason.code))?;
    }
    if let Some(remark) = saved_remark(decided) {
        writeln!(out, "{remark}")?;
    }
    if let Some(remark) = trial_remark(decided) {
        writeln!(out, "{remark}")?;
    }
    Ok(())
}

/// The trade between throughput and latency. Writes nothing unless a service has measured options.
fn splits(out: &mut dyn Write, advice: &Advice) -> Result<()> {
    let Some(service) = &advice.service else {
        return Ok(());
    };
    if service.options.is_empty() {
        return Ok(());
    }
    let rows = service.options.iter().map(|option| {
        [
            format!("{} x {}", option.instances_per_gpu, option.profile),
            Metric::Throughput.show(option.throughput_per_gpu),
            cell(option.latency_ms, |latency| Metric::LatencyMs.show(latency)),
            cell(option.replicas, |replicas| replicas.to_string()),
            cell(option.gpus, show_number),
            option.setting.to_string(),
        ]
    });
    let header = [
        "SPLIT",
        "TOTAL THROUGHPUT",
        "LATENCY",
        "REPLICAS",
        "GPUS",
        "SETTING",
    ];
    writeln!(
        out,
        "\nWays to split one GPU, each at its best measured setting within the target:\n{}",
        table(header, rows)
    )
}

fn paste(out: &mut dyn Write, request: &Request) -> Result<()> {
    paragraph(
        out,
        "",
        &format!("\nFor {} ({}):", request.tool, request.note),
    )?;
    writeln!(out, "  {}", request.text.replace('\n', "\n  "))
}
