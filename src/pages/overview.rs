//! The page that lists the workloads. It must not word an Action or a reason: `report` does.

use std::cmp::Ordering;

use itertools::Itertools;
use maud::{Markup, html};

use super::{
    PageFrame, PageParameters, actions,
    parts::{PageRow, hours, percent, table},
    usage, workload,
};
use crate::{
    model::{action::ActionKind, codes::Verdict},
    report::{
        action::{by_importance, title},
        job::ShownJob,
        reasons,
    },
    tuning::TrackRecord,
    usage::{By, DecidedWorkload, Usage, period_of},
};

const SHOW: [(&str, &str); 8] = [
    ("", "all"),
    ("risk", "at risk"),
    ("idle", "to release or drop"),
    ("shrink", "to move"),
    ("try", "to measure"),
    ("keep", "to keep"),
    ("moved", "moved"),
    ("unsizable", "not sizable"),
];
const KINDS: [(&str, &str); 6] = [
    ("", "all"),
    ("batch", "batch"),
    ("session", "session"),
    ("service", "service"),
    ("distributed", "distributed"),
    ("system", "system"),
];
const SORT: [(&str, &str); 5] = [
    ("", "at risk first"),
    ("savable", "savable"),
    ("held", "held"),
    ("busy", "least busy"),
    ("name", "name"),
];

/// Whether a workload passes the filter by Action. An unknown filter lets all pass.
fn is_shown(decided: &DecidedWorkload, show: Option<&str>) -> bool {
    let advice = decided.advice();
    let kind = decided.action.kind;
    match show {
        Some("risk") => advice.is_at_risk(),
        Some("idle") => kind.gives_gpus_up(),
        Some("shrink") => matches!(kind, ActionKind::Move | ActionKind::MoveAfterRecut),
        Some("try") => kind == ActionKind::Measure,
        Some("keep") => kind == ActionKind::Keep,
        Some("moved") => decided.hours.saved.is_some(),
        Some("unsizable") => advice.verdict == Verdict::Unsizable,
        _ => true,
    }
}

/// The order that `sort` names, or else by importance. A workload whose figure is not known comes last.
fn order(a: &DecidedWorkload, b: &DecidedWorkload, sort: Option<&str>) -> Ordering {
    let largest = |read: fn(&DecidedWorkload) -> Option<f64>| {
        read(b)
            .unwrap_or(f64::MIN)
            .total_cmp(&read(a).unwrap_or(f64::MIN))
    };
    match sort {
        Some("savable") => largest(|decided| decided.freed()),
        Some("held") => largest(|decided| decided.hours.all),
        Some("busy") => largest(|decided| Some(-decided.advice().activity?)),
        Some("name") => a.advice().workload.cmp(&b.advice().workload),
        _ => by_importance(a, b),
    }
}

fn track_records(all: &[DecidedWorkload]) -> Markup {
    html! {
        @for (model, record) in TrackRecord::by_model(all.iter().map(DecidedWorkload::advice)) {
            p { small { (record.sentence(&model)) } }
        }
    }
}

fn list(
    shown: &[&DecidedWorkload],
    link: impl Fn(usize, &DecidedWorkload) -> Option<String>,
) -> Markup {
    let rows = shown.iter().enumerate().map(|(at, decided)| {
        let advice = decided.advice();
        let cells = vec![
            html! {
                @if let Some(href) = link(at, decided) { a href=(href) { (advice.workload) } } @else { (advice.workload) }
                br; small { (advice.kind.name()) " on " (advice.gpu) }
            },
            html! { (advice.current_profile) },
            html! { span.verdict.(advice.verdict.name()) { (title(decided)) } },
            html! { (hours(decided.hours.all)) },
            html! { (percent(advice.activity)) },
            html! { (hours(decided.freed())) },
            html! { small { (reasons::in_one_line(decided)) } },
        ];
        PageRow::plain(cells)
    });
    table(
        &[
            "Workload", "Now", "Action", "Held#", "Busy#", "Savable#", "Why",
        ],
        rows,
    )
}

/// Whether a workload's name holds the lower-case `needle`, or one of the jobs that were found by id is of it.
fn matches_search(decided: &DecidedWorkload, needle: &str, jobs: &[ShownJob]) -> bool {
    decided.advice().workload.to_lowercase().contains(needle)
        || jobs
            .iter()
            .any(|job| decided.is_of(&job.workload, &job.gpu))
}

/// `jobs` are those whose id was searched for.
pub(crate) fn body(all: &[DecidedWorkload], jobs: &[ShownJob], given: &PageParameters) -> Markup {
    let needle = given.get("search").unwrap_or("").trim().to_lowercase();
    let found = all
        .iter()
        .filter(|decided| matches_search(decided, &needle, jobs))
        .filter(|decided| is_shown(decided, given.get("show")))
        .filter(|decided| {
            given
                .get("kind")
                .is_none_or(|kind| kind == decided.advice().kind.name())
        })
        .sorted_by(|a, b| order(a, b, given.get("sort")))
        .collect_vec();
    let (shown, pages) = given.page(&found);
    let link = |decided: &DecidedWorkload| {
        Some(given.to_workload("./", &decided.advice().workload, &decided.advice().gpu))
    };
    html! {
        h1 { "Workloads" }
        (actions::jobs(jobs, all, link))
        @if needle.is_empty() { (actions::list(all, link)) (usage::tiles(&Usage::of(all, By::Kind))) (track_records(all)) }
        section.card {
            form #list role="search" action="./#list" {
                label { "Name, or a job's id" input type="search" name="search" value=[given.get("search")]; }
                (given.choice("show", "Action", &SHOW)) (given.choice("kind", "Kind", &KINDS)) (given.choice("sort", "Sort by", &SORT))
                button { "Show" }
            }
            @if shown.is_empty() { p { "No workload or job matches. " a href="./" { "Show all" } } } @else { (list(shown, |_, decided| link(decided))) }
            (pages)
        }
    }
}

/// One file that needs no server.
pub(crate) fn standalone(all: &[DecidedWorkload]) -> Markup {
    /// More curves than this would make a file too large to send.
    const MOST_DETAILED: usize = 200;
    let ordered = all.iter().sorted_by(|a, b| order(a, b, None)).collect_vec();
    let period = period_of(all).named().phrase();
    let link_to_detail = |place: usize, _: &DecidedWorkload| {
        if place < MOST_DETAILED {
            Some(format!("#w{place}"))
        } else {
            None
        }
    };
    let body = html! {
        h1 { "GPU right-sizing" }
        @if ordered.len() != 1 {
            (actions::list(all, |_| None)) (track_records(all))
            section.card { (list(&ordered, link_to_detail)) }
        }
        @for (at, decided) in ordered.iter().take(MOST_DETAILED).enumerate() {
            section id={ "w" (at) } { (workload::section(decided, &period, None)) }
        }
    };
    PageFrame::alone(
        "GPU right-sizing",
        all.first()
            .map(|decided| decided.site.age())
            .unwrap_or_default(),
    )
    .around(&body)
}
