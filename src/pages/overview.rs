//! The list of workloads.

use std::cmp::Ordering;

use itertools::Itertools;
use maud::{Markup, html};

use super::{
    Frame, Given, actions,
    parts::{hours, percent, table},
    usage, workload,
};
use crate::{
    model::action::ActionKind,
    report::job::Job,
    tuning::{TrackRecord, codes::Verdict},
    usage::{Account, By, Usage, period_of},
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

fn is_shown(account: &Account, show: Option<&str>) -> bool {
    let (advice, kind) = (account.advice(), account.action.kind);
    match show {
        Some("risk") => advice.is_at_risk(),
        Some("idle") => matches!(
            kind,
            ActionKind::Release | ActionKind::DropGpu | ActionKind::FewerGpus
        ),
        Some("shrink") => matches!(kind, ActionKind::Move | ActionKind::MoveAfterRecut),
        Some("try") => kind == ActionKind::Measure,
        Some("keep") => kind == ActionKind::Keep,
        Some("moved") => account.hours.saved.is_some(),
        Some("unsizable") => advice.verdict == Verdict::Unsizable,
        _ => true,
    }
}

fn order(a: &Account, b: &Account, sort: Option<&str>) -> Ordering {
    let largest = |read: fn(&Account) -> Option<f64>| {
        read(b)
            .unwrap_or(f64::MIN)
            .total_cmp(&read(a).unwrap_or(f64::MIN))
    };
    match sort {
        Some("savable") => largest(|account| account.freed()),
        Some("held") => largest(|account| account.hours.all),
        Some("busy") => largest(|account| Some(-account.advice().activity?)),
        Some("name") => a.advice().workload.cmp(&b.advice().workload),
        _ => a.by_importance(b),
    }
}

fn track_records(all: &[Account]) -> Markup {
    html! {
        @for (model, record) in TrackRecord::by_model(all.iter().map(Account::advice)) {
            p { small { (record.sentence(&model)) } }
        }
    }
}

fn list(shown: &[&Account], link: impl Fn(usize, &Account) -> Option<String>) -> Markup {
    let rows = shown.iter().enumerate().map(|(at, account)| {
        let advice = account.advice();
        let cells = vec![
            html! {
                @if let Some(href) = link(at, account) { a href=(href) { (advice.workload) } } @else { (advice.workload) }
                br; small { (advice.kind.name()) " on " (advice.gpu) }
            },
            html! { (advice.current_profile) },
            html! { span.verdict.(advice.verdict.name()) { (account.phrase()) } },
            html! { (hours(account.hours.all)) },
            html! { (percent(advice.activity)) },
            html! { (hours(account.freed())) },
            html! { small { (account.why()) } },
        ];
        (cells, false)
    });
    table(
        &[
            "Workload", "Now", "Action", "Held#", "Busy#", "Savable#", "Why",
        ],
        rows,
    )
}

/// `jobs` are those whose id was searched for.
pub(crate) fn body(all: &[Account], jobs: &[Job], given: &Given) -> Markup {
    let needle = given.get("search").unwrap_or("").trim().to_lowercase();
    let found = all.iter().filter(|account| {
        (account.advice().workload.to_lowercase().contains(&needle)
            || jobs
                .iter()
                .any(|job| account.is_of(&job.workload, &job.gpu)))
            && is_shown(account, given.get("show"))
            && given
                .get("kind")
                .is_none_or(|kind| kind == account.advice().kind.name())
    });
    let found = found
        .sorted_by(|a, b| order(a, b, given.get("sort")))
        .collect_vec();
    let (shown, pages) = given.page(&found);
    let link = |account: &Account| {
        Some(given.to_workload("./", &account.advice().workload, &account.advice().gpu))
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
            @if shown.is_empty() { p { "No workload or job matches. " a href="./" { "Show all" } } } @else { (list(shown, |_, account| link(account))) }
            (pages)
        }
    }
}

/// One file that needs no server.
pub(crate) fn standalone(all: &[Account], jobs: &[Job]) -> Markup {
    /// More curves than this would make a file too large to send.
    const MOST_DETAILED: usize = 200;
    let ordered = all.iter().sorted_by(|a, b| order(a, b, None)).collect_vec();
    let period = period_of(all).named().phrase();
    let body = html! {
        h1 { "GPU right-sizing" }
        (actions::jobs(jobs, all, |_| None))
        @if ordered.len() != 1 {
            (actions::list(all, |_| None)) (track_records(all))
            section.card { (list(&ordered, |at, _| (at < MOST_DETAILED).then(|| format!("#w{at}")))) }
        }
        @for (at, account) in ordered.iter().take(MOST_DETAILED).enumerate() {
            section id={ "w" (at) } { (workload::section(account, &period, None)) }
        }
    };
    Frame::alone(
        "GPU right-sizing",
        all.first()
            .map(|account| account.site.age())
            .unwrap_or_default(),
    )
    .around(&body)
}
