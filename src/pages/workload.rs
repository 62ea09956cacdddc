//! The page on one workload's advice. It must not word an Action or a reason: `report` does.

use itertools::Itertools;
use maud::{Markup, html};

use super::{
    PageParameters,
    charts::{self, Bar},
    curve,
    parts::{PageRow, cells, hours, or_dash, percent, table, tile, to_paste},
    target_form::TargetForm,
};
use crate::{
    model::{
        codes::Metric,
        display::{show_amount, show_count, show_hours, show_memory, show_number},
    },
    report::{
        action::{gain, named_candidate, title, trial_remark},
        how::how,
        reasons, requests,
        sizes::{self, LlmCells, will_do},
        words::Audience,
    },
    tuning::advice::{Advice, Candidate, Service},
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

fn every_size(advice: &Advice, chosen: Option<&Candidate>) -> Markup {
    let rows = advice.candidates.iter().map(|slice| {
        let now = if slice.profile == advice.current_profile {
            " (now)"
        } else {
            ""
        };
        let expected = advice.metric.show(slice.estimate);
        let bound = advice.metric.show(slice.bound_for_target);
        let row = cells([
            format!("{}{now}", slice.profile),
            expected,
            bound,
            slice.basis.name().into(),
            will_do(slice).into(),
        ]);
        PageRow {
            cells: row,
            is_chosen: chosen.is_some_and(|chosen| chosen.profile == slice.profile),
        }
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
        PageRow::plain(row)
    });
    html! {
        section.card {
            h3 { "Ways to split one GPU" }
            (table(&["Split", "Total throughput#", "Latency#", "Replicas#", "Setting"], rows))
        }
    }
}

fn llm_server(advice: &Advice, chosen: Option<&Candidate>) -> Markup {
    let all = advice.as_llm_server();
    let bars = all.iter().filter_map(|(candidate, on)| {
        let whole = on.cache_tokens?;
        let part = on.needed_tokens()?;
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
        let times = LlmCells::of(on);
        PageRow {
            cells: cells([
                candidate.profile.to_string(),
                times.first_token,
                times.between_tokens,
            ]),
            is_chosen: chosen.is_some_and(|chosen| chosen.profile == candidate.profile),
        }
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
    html! {
        section.card {
            h3 { "Why" }
            ul { @for reason in reasons::shown(decided) { li { (reason.message) } } }
            @if let Some(remark) = trial_remark(decided) { p { (remark) } }
        }
    }
}

fn what_to_do(decided: &DecidedWorkload) -> Markup {
    let mut lines = requests::to_paste(decided, false);
    lines.extend(requests::for_setting(decided));
    html! {
        @if let Some(how) = how(decided, Audience::Operator) {
            p.lead.how { (how) @if let Some(gain) = gain(decided, decided.savable()) { " This " (gain) "." } }
        }
        @if !lines.is_empty() {
            section.card {
                h3 { "The line to paste" }
                @for request in &lines { (to_paste(request)) }
            }
        }
    }
}

/// One workload on one GPU model. A file that stands alone has no `form`.
pub(super) fn section(
    decided: &DecidedWorkload,
    period: &str,
    form: Option<&TargetForm>,
) -> Markup {
    let advice = decided.advice();
    let chosen = named_candidate(decided);
    html! {
        h2.title { (advice.workload) ": " span class=(advice.verdict.name()) { (title(decided)) } }
        p.soft {
            "A " (advice.kind.name()) " workload, now " (advice.current_profile) " on " (advice.gpu) ". "
            @if let Some(setting) = sizes::setting(advice) { "The advice is for " strong { (setting) } ". " }
            @if !advice.targets.is_empty() { "Target: " (sizes::targets(advice)) "." }
        }
        @if let Some(form) = form { (form.notice(advice)) }
        (what_to_do(decided)) (facts(decided, period)) (why(decided)) (llm_server(advice, chosen))
        @if !advice.candidates.is_empty() {
            section.card {
                h3 { "Every size" }
                @if let Some(form) = form { (form.show(advice)) }
                div.pair { (curve::figure(advice, chosen)) div { (every_size(advice, chosen)) } }
            }
        }
        @if let Some(service) = &advice.service { @if !service.options.is_empty() { (splits(service)) } }
    }
}

pub(crate) fn body(
    on_each_model: &[DecidedWorkload],
    form: &TargetForm,
    given: &PageParameters,
) -> Markup {
    let period = usage::period_of(on_each_model).named().phrase();
    html! {
        (given.way_back("./"))
        @for decided in on_each_model { (section(decided, &period, Some(form))) }
    }
}
