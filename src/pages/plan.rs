//! The plan's page: what the plan gains, what must change and in what order, and its configuration.
//!
//! This module does not make plans, and knows no configuration's syntax.

use maud::{Markup, html};

use super::{
    PageParameters,
    charts::{self, Bar},
    layouts,
    parts::{PageRow, cells, download, sentence, table, to_copy, to_paste},
};
use crate::{
    advisor::Advisor,
    model::{
        action::Mover,
        display::{show_count, show_hours, show_time, show_wait},
        plan::{Plan, ReplayComparison, ReplayResult, RequestChange},
        prices::show_money,
    },
    report::{
        self,
        plan::replay::{self, SizeRow},
    },
    schedulers::{formats_for, traits::LayoutFormat},
};

/// A longer configuration is only offered as a download.
const MOST_SHOWN_BYTES: usize = 20_000;

/// A bar for one `wait` of each named replay.
fn wait_bars(results: &[(String, &ReplayResult)], wait: fn(&ReplayResult) -> f64) -> Markup {
    let bar = |(name, result): &(String, &ReplayResult)| Bar {
        name: name.clone(),
        whole: wait(result),
        part: 0.0,
        text: show_wait(wait(result)),
    };
    charts::bars(&results.iter().map(bar).collect::<Vec<_>>())
}

fn waits(replay: &ReplayComparison, plan: &Plan) -> Markup {
    let results = replay::rows(replay, plan);
    let does_any_job_wait = results.iter().any(|(_, result)| result.mean_wait_s > 0.0);
    html! {
        section.card {
            h2 { "Waits" }
            @if !replay.waits_known {
                p { "Unknown: no run has a submission time." }
            } @else if does_any_job_wait {
                p.caption { "Mean" }
                (wait_bars(&results, |result| result.mean_wait_s))
                p.caption { "Slowest 5%" }
                (wait_bars(&results, |result| result.p95_wait_s))
            } @else {
                p { "No job waits, today or in the proposal." }
            }
        }
    }
}

/// The table of the replays. The cost has a column only if today's is known.
fn replay_results(replay: &ReplayComparison, plan: &Plan, currency: Option<&str>) -> Markup {
    let mut headings = vec![
        "Layout",
        "GPUs#",
        "GPU-hours#",
        "Targets met#",
        "Never start#",
    ];
    if replay.today.cost.is_some() {
        headings.push("Cost#");
    }
    let rows = replay::rows(replay, plan)
        .into_iter()
        .map(|(name, result)| {
            let cost = result.cost.map(|cost| show_money(cost, currency));
            let row = cells([
                name,
                result.gpus.to_string(),
                show_hours(result.gpu_hours),
                result.jobs_on_target.to_string(),
                result.jobs_stranded.to_string(),
                cost.unwrap_or_default(),
            ]);
            PageRow::plain(row)
        });
    html! {
        section.card {
            h2 { "Replayed" }
            p.caption { (show_count(replay.today.jobs, "job")) (plan.period.phrase()) }
            (table(&headings, rows))
        }
    }
}

fn waits_by_size(replay: &ReplayComparison) -> Markup {
    let row = |size: SizeRow| {
        let [observed, today, planned] = size.cells;
        PageRow::plain(cells([
            size.gpu.into(),
            size.profile.into(),
            observed,
            today,
            planned,
        ]))
    };
    let headings = ["GPU", "Size", "Really#", "Today, replayed#", "Plan#"];
    html! {
        section.card {
            h2 { "Mean wait for each size" }
            (table(&headings, replay::size_rows(replay).into_iter().map(row)))
        }
    }
}

/// What the plan has one workload ask for, for the top of that workload's page.
pub(crate) fn planned_request(change: &RequestChange) -> Markup {
    html! {
        section.card {
            h2 { "Under the plan, ask for " (change.to[0]) }
            @for request in &change.requests { (to_paste(request)) }
            p.caption { "The rest of this page is about the GPUs as they are cut today." }
        }
    }
}

fn request_row(change: &RequestChange, given: &PageParameters) -> Vec<Markup> {
    let link = given.to_workload("plan.html", &change.workload, &change.gpu);
    let by_whom = match change.moved_by {
        Mover::Policy => "by the policy",
        Mover::Owner => "by its owner",
    };
    let workload = html! {
        a href=(link) { (change.workload) }
        @if let Some(why) = &change.why { br; small { (why) } }
    };
    let profiles = html! { (change.from) " to " strong { (change.to[0]) } br; small { (by_whom) } };
    let held = html! { (show_hours(change.gpu_hours)) };
    let line = match &change.requests[..] {
        [only] => to_copy(&only.text),
        _ => html! { a href=(link) { "For each scheduler" } },
    };
    vec![workload, profiles, held, line]
}

fn requests(changes: &[RequestChange], given: &PageParameters) -> Markup {
    let (shown, page_links) = given.page(changes);
    let rows = shown
        .iter()
        .map(|change| PageRow::plain(request_row(change, given)));
    html! {
        section.card {
            h2 { "Requests to change" }
            (table(&["Workload", "Change", "Held#", "Line"], rows))
            (page_links)
        }
    }
}

fn rollout(plan: &Plan) -> Markup {
    html! {
        section.card {
            h2 { "Rollout" }
            ol {
                @for step in report::plan::rollout_steps(plan) { li { (step.replace('`', "")) } }
            }
            p.caption { "To go back, undo these steps in reverse. Each configuration has the commands." }
        }
    }
}

/// The plan in one tool's format, or why that format cannot express it.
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

/// The page's body. `made_at` is in epoch milliseconds. `is_fresh` is false if the history or the fleet has changed
/// since.
pub(crate) fn body(
    plan: &Plan,
    made_at: i64,
    is_fresh: bool,
    advisor: &Advisor,
    given: &PageParameters,
) -> Markup {
    let made_at_whole_second = made_at / 1000 * 1000;
    let warnings = report::plan::warnings(plan);
    let currency = advisor.prices.currency.as_deref();
    html! {
        h1 { "Plan" }
        @if let Some(verdict) = &plan.verdict { p.lead.verdict { strong { (verdict.replace('`', "")) } } }
        p { (report::plan::headline(plan)) }
        p.soft {
            "Made at " (show_time(made_at_whole_second)) ". "
            @if !is_fresh {
                strong.grow { "The history or the fleet has changed since. " }
                a href="plan.html?fresh=1" { "Make it anew" }
            }
        }
        @if !warnings.is_empty() {
            ul.banner { @for warning in &warnings { li { (warning.replace('`', "")) "." } } }
        }
        @if let Some(replay) = &plan.replay {
            div.pair {
                (waits(replay, plan))
                (replay_results(replay, plan, currency))
            }
            @if replay.waits_known { (waits_by_size(replay)) }
        }
        (layouts::section(plan, advisor))
        @if !plan.request_changes.is_empty() { (requests(&plan.request_changes, given)) }
        @if plan.may_be_rolled_out() {
            (rollout(plan))
            section.card {
                h2 { "Configuration" }
                @for format in formats_for(plan) { (configuration(plan, format)) }
            }
        }
        @if !plan.notes.is_empty() {
            section.card {
                h2 { "Notes" }
                ul { @for note in &plan.notes { li { (note.replace('`', "")) "." } } }
            }
        }
    }
}
