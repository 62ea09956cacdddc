//! The plan: what it gains, what must change and in what order, and its configuration.

use maud::{Markup, html};

use super::{
    Given,
    charts::{self, Bar},
    layouts,
    parts::{cells, download, sentence, table, to_copy},
};
use crate::{
    advisor::Advisor,
    model::{
        action::Mover,
        display::{show_count, show_hours, show_time, show_wait},
        plan::{Comparison, Plan, ReplayResult, RequestChange},
        prices::show_money,
    },
    schedulers::{formats_for, traits::LayoutFormat},
};

/// A longer configuration is only offered as a download.
const MOST_SHOWN_BYTES: usize = 20_000;

fn replay(replay: &Comparison, plan: &Plan, currency: Option<&str>) -> Markup {
    let (today, period, all) = (&replay.today, plan.period.phrase(), replay.rows(plan.moves));
    let bars = |read: fn(&ReplayResult) -> f64| {
        let bar = |(name, result): &(&str, &ReplayResult)| Bar {
            name: name.to_string(),
            whole: read(result),
            part: 0.0,
            text: show_wait(read(result)),
        };
        charts::bars(&all.iter().map(bar).collect::<Vec<_>>())
    };
    let rows = all.iter().map(|(name, result)| {
        let [gpus, on_target, stranded] =
            [result.gpus, result.jobs_on_target, result.jobs_stranded]
                .map(|count| count.to_string());
        (
            cells([
                name.to_string(),
                gpus,
                show_hours(result.gpu_hours),
                on_target,
                stranded,
                result
                    .cost
                    .map(|cost| show_money(cost, currency))
                    .unwrap_or_default(),
            ]),
            false,
        )
    });
    let headings = [
        "Layout",
        "GPUs#",
        "GPU-hours#",
        "Targets met#",
        "Never start#",
        "Cost#",
    ];
    html! {
        div.pair {
            section.card {
                h2 { "Waits" }
                @if !replay.waits_known {
                    p { "Unknown: no run has a submission time." }
                } @else if all.iter().any(|(_, result)| result.mean_wait_s > 0.0) {
                    p.caption { "Mean" } (bars(|result| result.mean_wait_s))
                    p.caption { "Slowest 5%" } (bars(|result| result.p95_wait_s))
                } @else { p { "No job waits, today or in the proposal." } }
            }
            section.card {
                h2 { "Replayed" }
                p.caption { (show_count(today.jobs, "job")) (period) }
                (table(&headings[..5 + usize::from(today.cost.is_some())], rows))
            }
        }
    }
}

fn requests(changes: &[RequestChange], given: &Given) -> Markup {
    let (shown, pages) = given.page(changes);
    let rows = shown.iter().map(|change| {
        let link = given.to_workload("plan.html", &change.workload, &change.gpu);
        let row = vec![
            html! { a href=(link) { (change.workload) } @if let Some(why) = &change.why { br; small { (why) } } },
            html! { (change.from) " to " strong { (change.to[0]) } br; small { @if change.moved_by == Mover::Policy { "by the policy" } @else { "by its owner" } } },
            html! { (show_hours(change.gpu_hours)) },
            html! { @if let [only] = &change.requests[..] { (to_copy(&only.text)) } @else { a href=(link) { "For each scheduler" } } },
        ];
        (row, false)
    });
    html! { section.card { h2 { "Requests to change" } (table(&["Workload", "Change", "Held#", "Line"], rows)) (pages) } }
}

fn rollout(plan: &Plan) -> Markup {
    html! {
        section.card {
            h2 { "Rollout" }
            ol { @for wave in &plan.rollout { li { @for step in wave.steps() { p { (step) } } } } }
            p.caption { "To go back, undo these steps in reverse. Each configuration has the commands." }
        }
    }
}

fn configuration(plan: &Plan, format: LayoutFormat) -> Markup {
    html! {
        details {
            summary { (format.name) }
            @match (format.write)(plan) {
                Ok(text) => {
                    p { (download(&format!("migtune-{}.txt", format.name), &text)) }
                    @if text.len() <= MOST_SHOWN_BYTES { (to_copy(&text)) }
                }
                Err(cause) => p.mistake { (sentence(&cause.to_string())) },
            }
        }
    }
}

/// `made_at` is in epoch milliseconds.
pub(crate) fn body(
    plan: &Plan,
    made_at: i64,
    is_fresh: bool,
    advisor: &Advisor,
    given: &Given,
) -> Markup {
    html! {
        h1 { "Plan" }
        @if let Some(verdict) = plan.verdict() { p.lead.verdict { strong { (verdict) } } }
        p { (plan.headline()) }
        p.soft {
            "Made at " (show_time(made_at / 1000 * 1000)) ". "
            @if !is_fresh { strong.grow { "The history or the fleet has changed since. " } a href="plan.html?fresh=1" { "Make it anew" } }
        }
        @if !plan.warnings().is_empty() { ul.banner { @for warning in plan.warnings() { li { (warning) "." } } } }
        @if let Some(comparison) = &plan.replay { (replay(comparison, plan, advisor.prices.currency.as_deref())) }
        (layouts::section(plan, advisor))
        @if !plan.request_changes.is_empty() { (requests(&plan.request_changes, given)) }
        @if !plan.rollout.is_empty() { (rollout(plan)) }
        @if plan.gpus_changed > 0 {
            section.card { h2 { "Configuration" } @for format in formats_for(plan) { (configuration(plan, format)) } }
        }
        @if !plan.notes.is_empty() {
            section.card { h2 { "Notes" } ul { @for note in &plan.notes { li { (note.replace('`', "")) "." } } } }
        }
    }
}
