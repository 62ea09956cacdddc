//! The page on one workload's advice. It must not word an Action or a reason: `report` does.

use itertools::Itertools;
use maud::{Markup, html};

use super::{
    PageParameters,
    actions::advice_in_words,
    charts::{self, Bar},
    every_size,
    parts::{PageRow, cells, hours, name, percent, table, tile, to_paste},
    target_form::TargetForm,
    text::{figures, prose},
};
use crate::{
    model::{
        codes::Metric,
        display::{show_amount, show_count, show_memory},
    },
    report::{
        action::{gain, named_candidate, title, trial_remark},
        how::how,
        reasons, requests,
        sizes::{self, LlmCells},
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
            (tile("Held", &hours(decided.hours.all), period.trim()))
            (tile("Busy", &percent(advice.activity), &format!("on {}", advice.current_profile)))
            (tile("Memory peak", peak.as_deref().unwrap_or("–"), &show_count(advice.runs, "run")))
            @match (decided.freed(), decided.hours.saved) {
                (None, Some(saved)) => (tile("Saved", &hours(Some(saved)), "since it moved")),
                (savable, _) => (tile("Savable", &hours(savable), if decided.savable() < 0.0 { "the change costs more" } else { "by this change" })),
            }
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
            option.replicas.map_or("–".into(), |replicas| {
                show_count(replicas as usize, "replica")
            }),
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
            format!(
                "needs {} of {} tokens",
                show_amount(part),
                show_amount(whole)
            )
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
        let row = cells([
            candidate.profile.to_string(),
            times.first_token,
            times.between_tokens,
        ]);
        PageRow::plain(row)
            .chosen_if(chosen.is_some_and(|chosen| chosen.profile == candidate.profile))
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

fn why(decided: &DecidedWorkload, is_served: bool) -> Markup {
    html! {
        section.card {
            h3 { "Why" }
            ul { @for reason in reasons::shown(decided) { li { (advice_in_words(&reason.message, is_served)) } } }
            @if let Some(remark) = trial_remark(decided) { p { (prose(&remark)) } }
        }
    }
}

fn what_to_do(decided: &DecidedWorkload, is_served: bool) -> Markup {
    let mut lines = requests::to_paste(decided, false);
    lines.extend(requests::for_setting(decided));
    html! {
        @if let Some(how) = how(decided, Audience::Operator) {
            p.lead.how { (advice_in_words(&how, is_served)) @if let Some(gain) = gain(decided, decided.savable()) { " This " (figures(&format!("{gain}."))) } }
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
    let is_served = form.is_some();
    html! {
        h2.title { (name(&advice.workload)) ": " span class=(advice.verdict.name()) { (figures(&title(decided))) } }
        // A mistake must be seen at once, and so its form comes first.
        @if let Some(form) = form { @if form.is_wrong() { (form.show(advice)) } }
        p.soft {
            (figures(&format!("A {} workload, now {} on {}. ", advice.kind.name(), advice.current_profile, advice.gpu)))
            @if let Some(setting) = sizes::setting(advice) { "The advice is for " strong { (figures(&setting)) } ". " }
            @if !advice.targets.is_empty() { "Target: " (figures(&sizes::targets(advice))) "." }
        }
        @if let Some(form) = form { (form.notice(decided)) }
        (what_to_do(decided, is_served))
        (facts(decided, period))
        (why(decided, is_served))
        (llm_server(advice, chosen))
        @if !advice.candidates.is_empty() {
            section.card {
                h3 { "Every size" }
                @if let Some(form) = form { @if !form.is_wrong() { (form.show(advice)) } }
                (every_size::chart_and_table(advice, chosen))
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
