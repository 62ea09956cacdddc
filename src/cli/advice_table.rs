//! Advice as a person reads it in a terminal.

use std::io::{Result, Write};

use itertools::Itertools;

use super::{
    action_list,
    output::{Length, cell, lines, paragraph, table},
};
use arcstr::ArcStr;

use crate::{
    model::{
        action::ActionKind,
        display::{show_count, show_gpu_time, show_hours, show_memory, show_number, show_percent},
        request::Request,
    },
    tuning::{
        advice::{Advice, Candidate, Service, SharingAdvice},
        codes::{Basis, Metric, Verdict},
    },
    usage::{self, DecidedWorkload},
};

fn saved_or_cost(hours: f64) -> String {
    format!(
        "{} {}",
        if hours < 0.0 { "cost" } else { "saved" },
        show_gpu_time(hours.abs())
    )
}

/// Every candidate where there is one workload, else a line each.
pub(super) fn write(
    out: &mut dyn Write,
    all: &[DecidedWorkload],
    length: Length,
    with_other_tools: bool,
) -> Result<()> {
    let period = &usage::period_of(all).named().phrase();
    if all.is_empty() {
        return writeln!(out, "There are no runs.");
    }
    if !all
        .iter()
        .map(|decided| &decided.advice().workload)
        .all_equal()
    {
        return overview(out, all, length);
    }
    for (index, decided) in all.iter().enumerate() {
        write!(out, "{}", if index > 0 { "\n" } else { "" })?;
        detail(out, decided, period, with_other_tools)?;
    }
    Ok(())
}

fn expected(metric: Metric, candidate: &Candidate) -> String {
    format!(
        "{} ({} {})",
        metric.show(candidate.estimate),
        metric.side(),
        metric.show(candidate.bound_for_target)
    )
}

/// A row for each workload, and under it why.
fn rows(out: &mut dyn Write, all: &[DecidedWorkload], length: Length) -> Result<()> {
    let in_order = all
        .iter()
        .sorted_by(|a, b| a.by_importance(b))
        .take(length.rows())
        .collect_vec();
    let one_model = all.iter().map(|decided| &decided.advice().gpu).all_equal();
    let rows = in_order.iter().map(|decided| {
        let (advice, slice) = (decided.advice(), decided.candidate());
        let mark = if slice.is_some_and(|slice| slice.basis != Basis::Measured) {
            "~"
        } else {
            ""
        };
        [
            advice.workload.to_string(),
            advice.kind.name().into(),
            if one_model {
                advice.current_profile.to_string()
            } else {
                format!("{} {}", advice.gpu, advice.current_profile)
            },
            cell(decided.hours.all, show_hours),
            cell(advice.activity, show_percent),
            cell(advice.peak_memory_mib, show_memory),
            decided.phrase(),
            cell(slice, |slice| {
                format!("{mark}{}", expected(advice.metric, slice))
            }),
            cell(advice.deciding_target(slice), ToString::to_string),
            cell(decided.freed(), show_hours),
        ]
    });
    let now = if one_model {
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
    let text = lines(
        header,
        rows,
        &["TARGET", "KIND", "EXPECTED (BOUND)", "PEAK", &now, "BUSY"],
    );
    let whys = [None]
        .into_iter()
        .chain(in_order.iter().map(|decided| Some(decided.why())));
    for (line, why) in text.lines().zip(whys) {
        writeln!(out, "{line}")?;
        why.iter()
            .try_for_each(|why| paragraph(out, "  ", &format!("Why: {why}")))?;
    }
    length.rest(out, all.len())?;
    writeln!(out)
}

fn overview(out: &mut dyn Write, all: &[DecidedWorkload], length: Length) -> Result<()> {
    action_list::write(out, all, length)?;
    rows(out, all, length)?;
    let actions = all
        .iter()
        .map(|decided| decided.action.kind)
        .sorted()
        .dedup_with_count();
    let actions = actions
        .map(|(count, kind)| format!("{count} {}", kind.name()))
        .join(", ");
    let saved = all
        .iter()
        .filter_map(|decided| decided.hours.saved)
        .reduce(|a, b| a + b);
    let saved = saved
        .map(|hours| format!(" Earlier moves have {}.", saved_or_cost(hours)))
        .unwrap_or_default();
    paragraph(
        out,
        "",
        &format!(
            "Total: {} ({actions}).{saved}",
            show_count(all.len(), "workload")
        ),
    )?;
    let confidence = show_number(100.0 * all[0].advice().confidence);
    let key = format!(
        "Bounds are at {confidence}% confidence; ~ marks an estimate. --workload NAME shows every size and the line to paste."
    );
    paragraph(out, "", &key)
}

/// What it is, and what was seen of it.
fn heading(out: &mut dyn Write, decided: &DecidedWorkload, period: &str) -> Result<()> {
    let Advice {
        workload,
        gpu,
        current_profile,
        ..
    } = decided.advice();
    let advice = decided.advice();
    let (kind, runs) = (advice.kind.name(), show_count(advice.runs, "run"));
    writeln!(
        out,
        "{workload} on {gpu}, now {current_profile} ({kind}, {runs}): {}",
        decided.phrase()
    )?;
    let seen = [
        decided
            .hours
            .all
            .map(|hours| format!("{}{period}", decided.worth(hours))),
        advice
            .activity
            .map(|part| format!("{:.0}% busy", 100.0 * part)),
        advice
            .peak_memory_mib
            .map(|mib| format!("a peak of {}", show_memory(mib))),
    ];
    let seen = Some(seen.into_iter().flatten().join(", ")).filter(|seen| !seen.is_empty());
    seen.iter()
        .try_for_each(|seen| paragraph(out, "", &format!("Seen: {seen}.")))?;
    if decided.action.kind == ActionKind::Keep {
        return Ok(());
    }
    let gain = decided
        .gain(decided.savable())
        .map(|gain| format!(" This {gain}."))
        .unwrap_or_default();
    paragraph(out, "", &format!("To do: {}{gain}", decided.how()))
}

fn sizes(out: &mut dyn Write, decided: &DecidedWorkload) -> Result<()> {
    let advice = decided.advice();
    let Some(reference) = &advice.reference_profile else {
        return Ok(());
    };
    let (targets, confidence) = (
        advice.targets.iter().join(" and "),
        show_number(100.0 * advice.confidence),
    );
    paragraph(
        out,
        "",
        &format!(
            "Target: {targets}, at {confidence}% confidence. Slowdown is against {reference}.\n"
        ),
    )?;
    let rows = advice.candidates.iter().map(|slice| {
        let is = |profile: Option<&ArcStr>| profile == Some(&slice.profile);
        let marks = [
            (
                is(decided.candidate().map(|chosen| &chosen.profile)),
                if advice.verdict == Verdict::NoFit {
                    "closest"
                } else {
                    "advised"
                },
            ),
            (is(Some(&advice.current_profile)), "now"),
            (is(advice.cheapest_profile.as_ref()), "cheapest"),
        ];
        [
            slice.profile.to_string(),
            format!("{:.0}%", 100.0 * slice.share),
            expected(advice.metric, slice),
            format!(
                "{} (≤ {})",
                Metric::Slowdown.show(slice.slowdown),
                Metric::Slowdown.show(slice.slowdown_bound)
            ),
            slice.basis.name().into(),
            slice.memory.name().replace('_', " "),
            if slice.meets_target { "yes" } else { "no" }.into(),
            marks
                .iter()
                .filter(|(set, _)| *set)
                .map(|(_, mark)| mark)
                .join(", "),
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

fn detail(
    out: &mut dyn Write,
    decided: &DecidedWorkload,
    period: &str,
    with_other_tools: bool,
) -> Result<()> {
    let advice = decided.advice();
    heading(out, decided, period)?;
    if let Some(setting) = advice
        .setting
        .map(|setting| setting.to_string())
        .filter(|text| !text.is_empty())
    {
        writeln!(out, "Setting: {setting}")?;
    }
    sizes(out, decided)?;
    llm_server(out, advice)?;
    writeln!(out, "\nWhy:")?;
    decided.reasons().iter().try_for_each(|reason| {
        paragraph(out, "  ", &format!("{} [{}]", reason.message, reason.code))
    })?;
    if let Some(hours) = decided.hours.saved {
        writeln!(
            out,
            "Its runs on less than it once had have {}.",
            saved_or_cost(hours)
        )?;
    }
    if let Some(profile) = &advice.next_trial {
        writeln!(out, "A run on {profile} would teach the most.")?;
    }
    if let Some(service) = advice
        .service
        .as_ref()
        .filter(|service| !service.options.is_empty())
    {
        splits(out, service)?;
    }
    if matches!(
        decided.action.kind,
        ActionKind::Release | ActionKind::DropGpu
    ) && decided.to_ask_for().is_some()
    {
        writeln!(out, "\nOnly for as long as it must keep a GPU:")?;
    }
    let triton = advice
        .service
        .iter()
        .filter_map(|service| service.triton_config.clone());
    let triton = triton.map(|text| Request::new("triton", text, "config.pbtxt"));
    decided
        .requests(with_other_tools)
        .into_iter()
        .chain(triton)
        .try_for_each(|request| paste(out, &request))?;
    advice.sharing.iter().try_for_each(|way| sharing(out, way))
}

fn sharing(out: &mut dyn Write, way: &SharingAdvice) -> Result<()> {
    let SharingAdvice {
        copies, profile, ..
    } = way;
    let gives_up = way.gives_up();
    let name = way.sharing.name();
    let opt_in = if way.allowed {
        String::new()
    } else {
        format!(" `--allow-sharing {name}` shows how.")
    };
    writeln!(
        out,
        "\nBy {name}, {copies} copies can share {profile}, but {gives_up}.{opt_in}"
    )?;
    if way.allowed {
        for request in way.requests() {
            paste(out, &request)?;
        }
    }
    Ok(())
}

fn llm_server(out: &mut dyn Write, advice: &Advice) -> Result<()> {
    let rows = advice.as_llm_server().into_iter().map(|(candidate, on)| {
        let [cache, needed, first, between] = on.shown();
        [candidate.profile.to_string(), cache, needed, first, between]
    });
    if rows.len() == 0 {
        return Ok(());
    }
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

fn paste(out: &mut dyn Write, request: &Request) -> Result<()> {
    paragraph(
        out,
        "",
        &format!("\nFor {} ({}):", request.tool, request.note),
    )?;
    writeln!(out, "  {}", request.text.replace('\n', "\n  "))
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
