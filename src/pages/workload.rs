//! One workload's advice.

use itertools::Itertools;
use maud::{Markup, html};

use super::{
    Given,
    charts::{self, Bar},
    curve,
    parts::{cells, hours, or_dash, percent, table, tile, to_copy, to_paste},
    target_form::TargetForm,
};
use crate::{
    model::{
        action::ActionKind,
        display::{show_amount, show_count, show_hours, show_memory, show_number},
    },
    tuning::{
        advice::{Advice, Candidate, Service},
        codes::{Memory, Metric},
    },
    usage::{self, DecidedWorkload},
};

fn facts(decided: &DecidedWorkload, period: &str) -> Markup {
    let advice = decided.advice();
    let peak = advice.peak_memory_mib.map(show_memory);
    html! {
        div.tiles {
            (tile("GPU-hours held", &hours(decided.hours.all), period.trim()))
            (tile("Busy", &percent(advice.activity), &format!("on {}", advice.current_profile)))
            (tile("Memory peak", peak.as_deref().unwrap_or("–"), &show_count(advice.runs, "run")))
            @match (decided.freed(), decided.hours.saved) {
                (None, Some(saved)) => (tile("GPU-hours saved", &show_hours(saved), "since it moved")),
                (savable, _) => (tile("GPU-hours savable", &hours(savable), if decided.savable() < 0.0 { "the change costs more" } else { "by this change" })),
            }
        }
    }
}

fn will_do(candidate: &Candidate) -> &'static str {
    match candidate.memory {
        _ if candidate.qualifies => "yes",
        Memory::TooSmall => "no: too little memory",
        _ if !candidate.likely_meets_target => "no: too slow",
        _ if !candidate.meets_target => "no: may be too slow",
        Memory::Unknown => "no: memory not known",
        _ => "no: see Why",
    }
}

fn sizes(advice: &Advice, chosen: Option<&Candidate>) -> Markup {
    let rows = advice.candidates.iter().map(|slice| {
        let now = if slice.profile == advice.current_profile {
            " (now)"
        } else {
            ""
        };
        let (expected, bound) = (
            advice.metric.show(slice.estimate),
            advice.metric.show(slice.bound_for_target),
        );
        let row = cells([
            format!("{}{now}", slice.profile),
            expected,
            bound,
            slice.basis.name().into(),
            will_do(slice).into(),
        ]);
        (
            row,
            chosen.is_some_and(|chosen| chosen.profile == slice.profile),
        )
    });
    html! {
        (table(&["Profile", "Expected#", "Bound#", "Basis", "Will do"], rows))
        p.caption {
            strong { "Bound" } ": what " (show_number(100.0 * advice.confidence)) "% of runs should stay within. The advice goes by it. "
            strong { "Basis" } ": what the estimate rests on. Measured is a run on that size, curve is runs on other sizes, "
            "counters is how busy it kept another size, and assumed is none of these."
        }
    }
}

fn splits(service: &Service) -> Markup {
    let rows = service.options.iter().map(|option| {
        let row = cells([
            format!("{} x {}", option.instances_per_gpu, option.profile),
            Metric::Throughput.show(option.throughput_per_gpu),
            option
                .latency_ms
                .map_or("–".into(), |latency| Metric::LatencyMs.show(latency)),
            or_dash(option.replicas.map(|replicas| replicas as f64)),
            option.setting.to_string(),
        ]);
        (row, false)
    });
    html! {
        section.card {
            h3 { "Ways to split one GPU" }
            (table(&["Split", "Total throughput#", "Latency#", "Replicas#", "Setting"], rows))
            @if let Some(config) = &service.triton_config { p.caption { strong { "triton" } " · config.pbtxt" } (to_copy(config)) }
        }
    }
}

fn llm_server(advice: &Advice, chosen: Option<&Candidate>) -> Markup {
    let all = advice.as_llm_server();
    let bars = all.iter().filter_map(|(candidate, on)| {
        let (whole, part) = (on.cache_tokens?, on.needed_tokens()?);
        let text = if whole > 0.0 {
            format!("needs {}, holds {}", show_amount(part), show_amount(whole))
        } else {
            "no room beside its model".into()
        };
        Some(Bar {
            name: candidate.profile.to_string(),
            whole,
            part,
            text,
        })
    });
    let rows = all.iter().map(|(candidate, on)| {
        let [.., first, between] = on.shown();
        (
            cells([candidate.profile.to_string(), first, between]),
            chosen.is_some_and(|chosen| chosen.profile == candidate.profile),
        )
    });
    html! {
        @if !all.is_empty() {
            section.card {
                h3 { "As an LLM server" }
                div.pair {
                    div { (charts::legend(&[("held", "Tokens that its cache would hold"), ("savable", "Needed")])) (charts::bars(&bars.collect_vec())) }
                    (table(&["Profile", "First token", "Between tokens"], rows))
                }
                p.caption { "Needed is the longest request, or its peak use grown by the slowdown. All but its current profile's are estimates." }
            }
        }
    }
}

fn why(decided: &DecidedWorkload) -> Markup {
    let advice = decided.advice();
    html! {
        section.card {
            h3 { "Why" }
            ul {
                @for reason in decided.reasons() { li { (reason.message) } }
                @if let Some(profile) = &advice.next_trial { li { "a run on " (profile) " would teach the most" } }
            }
            @for way in &advice.sharing {
                p { "By " (way.sharing.name()) ", " (way.copies) " copies can share " (way.profile) ", but " (way.gives_up()) "." }
                @if way.allowed { @for request in &way.requests() { (to_paste(request)) } }
            }
        }
    }
}

fn what_to_do(decided: &DecidedWorkload) -> Markup {
    html! {
        @if decided.action.kind != ActionKind::Keep {
            p.lead.how { (decided.how()) @if let Some(gain) = decided.gain(decided.savable()) { " This " (gain) "." } }
        }
        @if decided.action.ask.is_some() {
            section.card {
                h3 { "The line to paste" }
                @for request in decided.requests(false) { (to_paste(&request)) }
            }
        }
    }
}

/// A file that stands alone has no `form`.
pub(super) fn section(
    decided: &DecidedWorkload,
    period: &str,
    form: Option<&TargetForm>,
) -> Markup {
    let (advice, chosen) = (decided.advice(), decided.candidate());
    let setting = advice
        .setting
        .map(|setting| setting.to_string())
        .filter(|text| !text.is_empty());
    html! {
        h2.title { (advice.workload) ": " span class=(advice.verdict.name()) { (decided.phrase()) } }
        p.soft {
            "A " (advice.kind.name()) " workload, now " (advice.current_profile) " on " (advice.gpu) ". "
            @if let Some(setting) = setting { "The advice is for " strong { (setting) } ". " }
            @if !advice.targets.is_empty() { "Target: " (advice.targets.iter().join(" and ")) "." }
        }
        @if let Some(form) = form { (form.notice(advice)) }
        (what_to_do(decided)) (facts(decided, period)) (why(decided)) (llm_server(advice, chosen))
        @if !advice.candidates.is_empty() {
            section.card {
                h3 { "Every size" }
                @if let Some(form) = form { (form.show(advice)) }
                div.pair { (curve::figure(advice, chosen)) div { (sizes(advice, chosen)) } }
            }
        }
        @if let Some(service) = advice.service.as_ref().filter(|service| !service.options.is_empty()) { (splits(service)) }
    }
}

pub(crate) fn body(on_each_model: &[DecidedWorkload], form: &TargetForm, given: &Given) -> Markup {
    let period = usage::period_of(on_each_model).named().phrase();
    html! {
        (given.way_back("./"))
        @for decided in on_each_model { (section(decided, &period, Some(form))) }
    }
}
