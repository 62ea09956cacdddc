//! One workload's advice.

use itertools::Itertools;
use maud::{Markup, html};

use super::{curve, table};
use crate::{
    model::{
        display::{show_count, show_number},
        request::Request,
    },
    tuning::{codes::Metric, report::Recommendation},
};

fn paste(request: &Request) -> Markup {
    html! { h3 { (request.tool) " " small { (request.note) } } pre { (request.text) } }
}

/// Asks for the same workload under another target. `given` has what was last typed.
pub(crate) fn form(advice: &Recommendation, given: &[(String, String)]) -> Markup {
    let typed = |name: &str| given.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str());
    let own = match advice.metric {
        Metric::DurationS => Some(("target", "Finish within", "2h")),
        Metric::Throughput => Some(("min_throughput", "Least throughput", "400")),
        Metric::LatencyMs => Some(("max_latency", "Longest latency", "20ms")),
        Metric::Slowdown | Metric::BurstSlowdown => None,
    };
    html! { form action="workload" {
        input type="hidden" name="workload" value=(advice.workload);
        input type="hidden" name="gpu" value=(advice.gpu);
        @for (name, label, example) in own.into_iter().chain([("max_slowdown", "Slow down at most", "1.5x"), ("confidence", "Confidence", "0.9")]) {
            label { (label) input name=(name) placeholder={ "e.g. " (example) } value=[typed(name)]; }
        }
        button { "Try this target" }
    } }
}

pub(crate) fn section(advice: &Recommendation, form: &Markup) -> Markup {
    let rows = advice.candidates.iter().map(|c| {
        let now = if c.profile == advice.current_profile { " (now)" } else { "" };
        let cells = [
            format!("{}{now}", c.profile),
            advice.metric.show(c.estimate),
            advice.metric.show(c.bound),
            c.basis.name().into(),
            c.memory.name().replace('_', " "),
            if c.meets_target { "yes" } else { "no" }.into(),
        ];
        (cells.map(|text| html! { (text) }).into(), advice.profile.as_ref() == Some(&c.profile))
    });
    html! {
        h2 { (advice.workload) ": " span class=(advice.verdict.name()) { (advice.action()) } }
        p {
            "A " (advice.kind.name()) " workload, now " (advice.current_profile) " on " (advice.gpu) ", from " (show_count(advice.runs, "run")) ". "
            @if !advice.targets.is_empty() {
                "Target: " (advice.targets.iter().join(" and ")) ", at " (show_number(100.0 * advice.confidence)) "% confidence. "
            }
            @if let Some(hours) = advice.hours_saved() {
                strong { @if hours < 0.0 { "Costs " } @else { "Saves " } (show_number(hours.abs())) " GPU-hours." }
            }
        }
        ul { @for reason in &advice.reasons { li { (reason.message) } }
             @if let Some(profile) = &advice.next_trial { li { "a run on " (profile) " would teach the most" } } }
        @if !advice.candidates.is_empty() {
            (curve::figure(advice))
            (form)
            (table(&["Profile", "Expected", "Bound", "Basis", "Memory", "Meets target"], rows))
        }
        @for request in &advice.requests { (paste(request)) }
        @for way in &advice.sharing {
            p { "By " (way.sharing.name()) ", " (way.copies) " copies can share " (way.profile) ", but " (way.gives_up) "." }
            @if way.allowed { @for request in &way.requests { (paste(request)) } }
        }
    }
}
