//! The plan's page: what the plan gains, what must change and in what order, and its configuration.
//!
//! This module does not make plans, and knows no configuration's syntax.

use maud::{Markup, html};

use super::{
    PageParameters,
    charts::{self, Bar},
    layouts,
    parameters::MAIN_LIST,
    parts::{
        PageRow, cells, download, hours, linked_name, minute, row_id, sentence, table, to_copy,
        to_paste,
    },
    plan_form::PlanForm,
    text::{figures, prose},
};
use crate::{
    advisor::Advisor,
    model::{
        action::Mover,
        display::{show_count, show_wait},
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

/// A bar for one wait of each named replay.
fn wait_bars(results: &[(String, &ReplayResult)], wait_of: fn(&ReplayResult) -> f64) -> Markup {
    let bar = |(name, result): &(String, &ReplayResult)| Bar {
        name: name.clone(),
        whole: wait_of(result),
        part: 0.0,
        text: show_wait(wait_of(result)),
    };
    charts::bars(&results.iter().map(bar).collect::<Vec<_>>())
}

fn waits(replay: &ReplayComparison, plan: &Plan) -> Markup {
    let results = replay::rows(replay, plan);
    let does_any_job_wait = results.iter().any(|(_, result)| result.mean_wait_s > 0.0);
    html! {
        section.card {
            h2 { "Waits" }
            @if does_any_job_wait {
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
    let mut headings = vec!["Layout", "Takes#", "Held#", "Targets met#", "Never start#"];
    if replay.today.cost.is_some() {
        headings.push("Cost#");
    }
    let rows = replay::rows(replay, plan)
        .into_iter()
        .map(|(name, result)| {
            let cost = result.cost.map(|cost| show_money(cost, currency));
            let row = cells([
                name,
                show_count(result.gpus, "GPU"),
                hours(Some(result.gpu_hours)),
                show_count(result.jobs_on_target, "job"),
                show_count(result.jobs_stranded, "job"),
                cost.unwrap_or_default(),
            ]);
            PageRow::plain(row)
        });
    html! {
        section.card {
            h2 { "Replayed" }
            p.caption { (show_count(replay.today.jobs, "job")) (figures(&plan.period.phrase())) }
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
            h2 { "Under the plan, ask for " (figures(&change.to[0])) }
            @for request in &change.requests { (to_paste(request)) }
            p.caption { "The rest of this page is about the GPUs as they are cut today." }
        }
    }
}

fn request_row(change: &RequestChange, given: &PageParameters) -> Vec<Markup> {
    let link = given.to_workload_from_row("plan.html", &change.workload, &change.gpu);
    let by_whom = match change.moved_by {
        Mover::Policy => "by the policy",
        Mover::Owner => "by its owner",
    };
    let workload = html! {
        (linked_name(&change.workload, Some(link.clone())))
        br; small { "on " (figures(&change.gpu)) }
        @if let Some(why) = &change.why { br; small { (prose(why)) } }
    };
    let profiles = html! { (figures(&change.from)) " to " strong { (figures(&change.to[0])) } br; small { (by_whom) } };
    let held = figures(&hours(Some(change.gpu_hours)));
    let line = match &change.requests[..] {
        [only] => to_copy(&only.text),
        _ => html! { a href=(link) { "For each scheduler" } },
    };
    vec![workload, profiles, held, line]
}

fn requests(changes: &[RequestChange], given: &PageParameters) -> Markup {
    let (shown, page_links) = given.page(MAIN_LIST, changes);
    let rows = shown.iter().map(|change| {
        PageRow::plain(request_row(change, given)).with_id(row_id(&[&change.workload, &change.gpu]))
    });
    html! {
        section.card id=(MAIN_LIST) {
            h2 { "Requests to change" }
            (table(&["Workload", "Change", "Held#", "Line"], rows))
            (page_links)
        }
    }
}

fn rollout(plan: &Plan, form: &PlanForm) -> Markup {
    html! {
        section.card {
            h2 { "Rollout" }
            ol {
                @for step in report::plan::rollout_steps(plan) { li { (form.linked(&step)) } }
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
                Err(cause) => p.mistake { (prose(&sentence(&cause.to_string()))) },
            }
        }
    }
}

/// A plan, and when it was made.
pub(crate) struct DatedPlan<'a> {
    pub plan: &'a Plan,
    /// In epoch milliseconds.
    pub made_at: i64,
    /// False if the history or the fleet has changed since.
    pub is_fresh: bool,
}

fn options(form: &PlanForm) -> Markup {
    html! {
        section.card {
            h2 { "Options" }
            (form.show())
            @if form.has_options() { p { a href="plan.html" { "Back to the plan without options" } } }
        }
    }
}

/// The page's body where there is no plan. `cause` is None if the form names the mistake itself.
pub(crate) fn body_without_plan(cause: Option<&str>, form: &PlanForm) -> Markup {
    html! {
        h1 { "Plan" }
        @if let Some(cause) = cause { p.banner role="alert" tabindex="-1" autofocus { (form.linked(&sentence(cause))) } }
        (options(form))
    }
}

pub(crate) fn body(
    dated: &DatedPlan,
    form: &PlanForm,
    advisor: &Advisor,
    given: &PageParameters,
) -> Markup {
    let plan = dated.plan;
    let warnings = report::plan::warnings(plan);
    let currency = advisor.prices.currency.as_deref();
    html! {
        h1 { "Plan" }
        @if let Some(verdict) = &plan.verdict { p.lead.verdict { strong { (form.linked(verdict)) } } }
        p { (figures(&report::plan::headline(plan))) }
        p.soft {
            "Made at " (figures(&minute(dated.made_at)))
            @if form.has_options() { ", with " a href="#options" { "your options" } }
            ". "
            @if !dated.is_fresh {
                strong.grow { "The history or the fleet has changed since. " }
                a href=(given.with("fresh", "1")) { "Make it anew" }
            }
        }
        @if !warnings.is_empty() {
            ul.banner { @for warning in &warnings { li { (form.linked(&format!("{warning}."))) } } }
        }
        @if let Some(replay) = &plan.replay {
            (replay_results(replay, plan, currency))
            @if replay.waits_known { (waits(replay, plan)) (waits_by_size(replay)) }
        }
        (layouts::section(plan, advisor))
        @if !plan.request_changes.is_empty() { (requests(&plan.request_changes, given)) }
        @if plan.may_be_rolled_out() {
            (rollout(plan, form))
            section.card #configuration {
                h2 { "Configuration" }
                @for format in formats_for(plan) { (configuration(plan, format)) }
            }
        }
        @if !plan.notes.is_empty() {
            section.card {
                h2 { "Notes" }
                ul { @for note in &plan.notes { li { (form.linked(&format!("{note}."))) } } }
            }
        }
        (options(form))
    }
}
