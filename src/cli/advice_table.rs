//! Advice as a person reads it in a terminal.

use std::io::{Result, Write};

use itertools::Itertools;

use super::output::{cell, table};
use crate::{
    model::{
        display::{show_count, show_number},
        request::Request,
    },
    tuning::{
        codes::{Basis, Metric, Verdict},
        report::{Candidate, Recommendation, Service},
    },
};

/// Every candidate where there is one workload, else a line each.
pub(super) fn write(out: &mut dyn Write, advice: &[Recommendation]) -> Result<()> {
    match advice {
        [] => writeln!(out, "There are no runs."),
        _ if advice.iter().map(|advice| &advice.workload).all_equal() => {
            advice.iter().enumerate().try_for_each(|(index, advice)| {
                write!(out, "{}", if index > 0 { "\n" } else { "" }).and_then(|()| detail(out, advice))
            })
        }
        _ => overview(out, advice),
    }
}

fn expected(metric: Metric, candidate: &Candidate) -> String {
    format!("{} ({} {})", metric.show(candidate.estimate), metric.side(), metric.show(candidate.bound))
}

fn overview(out: &mut dyn Write, advice: &[Recommendation]) -> Result<()> {
    let by_savings = advice.iter().sorted_by(|a, b| a.by_importance(b));
    let one_model = advice.iter().map(|advice| &advice.gpu).all_equal();
    let rows = by_savings.map(|a| {
        let estimated = a.advised().is_some_and(|c| c.basis != Basis::Measured);
        [
            a.workload.clone(),
            if one_model { a.current_profile.clone() } else { format!("{} {}", a.gpu, a.current_profile) },
            a.action(),
            cell(a.advised(), |c| format!("{}{}", if estimated { "~" } else { "" }, expected(a.metric, c))),
            cell(a.deciding_target(), ToString::to_string),
            cell(a.hours_saved(), show_number),
            a.reasons.first().map(|reason| reason.message.clone()).unwrap_or_default(),
        ]
    });
    let now = if one_model { format!("NOW ({})", advice[0].gpu) } else { "NOW".into() };
    writeln!(
        out,
        "{}\n",
        table(["WORKLOAD", &now, "ADVICE", "EXPECTED (BOUND)", "TARGET", "GPU-H SAVED", "WHY"], rows)
    )?;

    let verdicts = advice.iter().map(|advice| advice.verdict).sorted().dedup_with_count();
    let verdicts = verdicts.map(|(count, verdict)| format!("{count} {}", verdict.name().replace('_', " "))).join(", ");
    write!(out, "Total: {} ({verdicts}).", show_count(advice.len(), "workload"))?;
    let held: f64 = advice.iter().filter_map(|advice| advice.savings.gpu_hours_now).sum();
    if held > 0.0 {
        let saved: f64 = advice.iter().filter_map(Recommendation::hours_saved).sum();
        write!(
            out,
            " The advice saves {} of their {} GPU-hours ({:.0}%).",
            show_number(saved),
            show_number(held),
            100.0 * saved / held + 0.0
        )?;
    }
    let confidence = show_number(100.0 * advice[0].confidence);
    writeln!(
        out,
        "\nBounds are at {confidence}% confidence; ~ marks an estimate. --workload NAME shows every size and the line to paste."
    )
}

fn detail(out: &mut dyn Write, advice: &Recommendation) -> Result<()> {
    let (runs, metric) = (show_count(advice.runs, "run"), advice.metric);
    writeln!(
        out,
        "{} on {}, now {} ({runs}): {}",
        advice.workload,
        advice.gpu,
        advice.current_profile,
        advice.action()
    )?;
    if let Some(setting) = advice.setting.map(|setting| setting.to_string()).filter(|text| !text.is_empty()) {
        writeln!(out, "Setting: {setting}")?;
    }
    if let Some(reference) = &advice.reference_profile {
        let (targets, confidence) = (advice.targets.iter().join(" and "), show_number(100.0 * advice.confidence));
        writeln!(out, "Target: {targets}, at {confidence}% confidence. Slowdown is against {reference}.\n")?;
        let rows = advice.candidates.iter().map(|c| {
            let is = |profile: Option<&String>| profile == Some(&c.profile);
            let chosen = if advice.verdict == Verdict::NoFit { "closest" } else { "advised" };
            let marks = [
                (is(advice.profile.as_ref()), chosen),
                (is(Some(&advice.current_profile)), "now"),
                (is(advice.cheapest_profile.as_ref()), "cheapest"),
            ];
            [
                c.profile.clone(),
                format!("{:.0}%", 100.0 * c.share),
                expected(metric, c),
                format!("{} (≤ {})", Metric::Slowdown.show(c.slowdown), Metric::Slowdown.show(c.slowdown_bound)),
                c.basis.name().into(),
                c.memory.name().replace('_', " "),
                if c.meets_target { "yes" } else { "no" }.into(),
                marks.iter().filter(|(set, _)| *set).map(|(_, mark)| mark).join(", "),
            ]
        });
        writeln!(
            out,
            "{}",
            table(["PROFILE", "SHARE", "EXPECTED (BOUND)", "SLOWDOWN", "BASIS", "MEMORY", "MEETS TARGET", ""], rows)
        )?;
    }
    writeln!(out, "\nWhy:")?;
    advice.reasons.iter().try_for_each(|reason| writeln!(out, "  {} [{}]", reason.message, reason.code))?;
    if let Some(part) = advice.savings.part_saved
        && advice.verdict != Verdict::Keep
    {
        let hours = advice
            .savings
            .gpu_hours_saved
            .map(|hours| format!(" ({} GPU-hours)", show_number(hours.abs())))
            .unwrap_or_default();
        let (verb, more) = if part < 0.0 { ("Uses", "more") } else { ("Saves", "of its") };
        writeln!(out, "\n{verb} {:.0}% {more} GPU time{hours}.", 100.0 * part.abs())?;
    }
    if let Some(profile) = &advice.next_trial {
        writeln!(out, "A run on {profile} would teach the most.")?;
    }
    if let Some(service) = advice.service.as_ref().filter(|service| !service.options.is_empty()) {
        splits(out, service)?;
    }
    let triton = advice.service.iter().filter_map(|service| service.triton_config.clone());
    let triton = triton.map(|text| Request::new("triton", text, "config.pbtxt"));
    advice.requests.iter().cloned().chain(triton).try_for_each(|request| paste(out, &request))?;
    for way in &advice.sharing {
        let opt_in =
            if way.allowed { String::new() } else { format!(" `--allow-sharing {}` shows how.", way.sharing.name()) };
        writeln!(
            out,
            "\nBy {}, {} copies can share {}, but {}.{opt_in}",
            way.sharing.name(),
            way.copies,
            way.profile,
            way.gives_up
        )?;
        if way.allowed {
            way.requests.iter().try_for_each(|request| paste(out, request))?;
        }
    }
    Ok(())
}

fn paste(out: &mut dyn Write, request: &Request) -> Result<()> {
    writeln!(out, "\nFor {} ({}):\n  {}", request.tool, request.note, request.text.replace('\n', "\n  "))
}

/// The trade between throughput and latency.
fn splits(out: &mut dyn Write, service: &Service) -> Result<()> {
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
    let header = ["SPLIT", "TOTAL THROUGHPUT", "LATENCY", "REPLICAS", "GPUS", "SETTING"];
    writeln!(
        out,
        "\nWays to split one GPU, each at its best measured setting within the target:\n{}",
        table(header, rows)
    )
}
