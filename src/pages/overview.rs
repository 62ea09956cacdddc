//! The list of workloads.

use std::cmp::Ordering;

use itertools::Itertools;
use maud::{Markup, html};

use super::{
    Frame, Given,
    parts::{address, or_dash, percent, table},
    usage, workload,
};
use crate::{
    model::{
        action::ActionKind,
        display::{show_count, show_number},
    },
    tuning::{TrackRecord, codes::Verdict},
    usage::{Account, Usage, period_of},
};

/// The parameters that say which list is shown. A workload's page keeps them for the way back.
pub(super) const LIST: [&str; 5] = ["search", "show", "kind", "sort", "page"];
const SHOW: [(&str, &str); 7] = [
    ("", "all"),
    ("risk", "at risk"),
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
const SORT: [(&str, &str); 5] =
    [("", "at risk first"), ("savable", "savable"), ("held", "held"), ("busy", "least busy"), ("name", "name")];

fn is_shown(account: &Account, show: Option<&str>) -> bool {
    let (advice, kind) = (account.advice(), account.action.kind);
    match show {
        Some("risk") => advice.is_at_risk(),
        Some("shrink") => matches!(kind, ActionKind::Move | ActionKind::MoveAfterRecut),
        Some("try") => kind == ActionKind::Measure,
        Some("keep") => kind == ActionKind::Keep,
        Some("moved") => advice.hours.saved.is_some(),
        Some("unsizable") => advice.verdict == Verdict::Unsizable,
        _ => true,
    }
}

fn order(a: &Account, b: &Account, sort: Option<&str>) -> Ordering {
    let largest =
        |read: fn(&Account) -> Option<f64>| read(b).unwrap_or(f64::MIN).total_cmp(&read(a).unwrap_or(f64::MIN));
    match sort {
        Some("savable") => largest(|account| account.action.gpu_hours),
        Some("held") => largest(|account| account.advice().hours.all),
        Some("busy") => largest(|account| Some(-account.advice().activity?)),
        Some("name") => a.advice().workload.cmp(&b.advice().workload),
        _ => b.advice().is_at_risk().cmp(&a.advice().is_at_risk()).then(a.by_importance(b)),
    }
}

fn summary(all: &[Account]) -> Markup {
    let wasteful =
        all.iter().filter(|account| !matches!(account.action.kind, ActionKind::Keep | ActionKind::Grow)).count();
    html! {
        p.lead {
            strong { (wasteful) " of " (show_count(all.len(), "workload")) } " could do with less. "
            @if let at_risk @ 1.. = all.iter().filter(|account| account.advice().is_at_risk()).count() {
                span.grow { (at_risk) " may miss a target." }
            }
        }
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
            html! { (or_dash(advice.hours.all)) },
            html! { (percent(advice.activity)) },
            html! { (or_dash(account.action.gpu_hours)) },
            html! { small { (account.why()) } },
        ];
        (cells, false)
    });
    table(&["Workload", "Now", "Action", "Held#", "Busy#", "Savable#", "Why"], rows)
}

pub(crate) fn body(all: &[Account], totals: &Usage, given: &Given) -> Markup {
    let needle = given.get("search").unwrap_or("").trim().to_lowercase();
    let found = all.iter().filter(|account| {
        account.advice().workload.to_lowercase().contains(&needle)
            && is_shown(account, given.get("show"))
            && given.get("kind").is_none_or(|kind| kind == account.advice().kind.name())
    });
    let found = found.sorted_by(|a, b| order(a, b, given.get("sort"))).collect_vec();
    let (shown, pages) = given.page(&found);
    let link = |_, account: &Account| {
        let named = [("workload", account.advice().workload.as_str()), ("gpu", &account.advice().gpu)];
        Some(address("workload", named.into_iter().chain(given.pairs(&LIST))))
    };
    html! {
        h1 { "Workloads" }
        (summary(all)) (usage::tiles(totals))
        section.card {
            form role="search" action="./" {
                label { "Name contains" input type="search" name="search" value=[given.get("search")]; }
                (given.choice("show", "Action", &SHOW)) (given.choice("kind", "Kind", &KINDS)) (given.choice("sort", "Sort by", &SORT))
                button { "Show" }
            }
            @if shown.is_empty() { p { "No workload matches. " a href="./" { "Show all" } } } @else { (list(shown, link)) }
            (pages)
        }
    }
}

/// One file that needs no server.
pub(crate) fn standalone(all: &[Account]) -> Markup {
    /// More curves than this would make a file too large to send.
    const MOST_DETAILED: usize = 200;
    let ordered = all.iter().sorted_by(|a, b| order(a, b, None)).collect_vec();
    let sum = |read: fn(&Account) -> Option<f64>| show_number(all.iter().filter_map(read).sum());
    let period = period_of(all).named().phrase();
    let body = html! {
        h1 { "GPU right-sizing" }
        @if ordered.len() != 1 {
            (summary(all))
            p { "Of " (sum(|account| account.advice().hours.all)) " GPU-hours" (period) ", " (sum(|account| account.action.gpu_hours)) " are savable." }
            section.card { (list(&ordered, |at, _| (at < MOST_DETAILED).then(|| format!("#w{at}")))) }
        }
        @for (at, account) in ordered.iter().take(MOST_DETAILED).enumerate() {
            section id={ "w" (at) } { (workload::section(account, &period, None)) }
        }
    };
    Frame::alone("GPU right-sizing", all.first().map(|account| account.site.age()).unwrap_or_default()).around(&body)
}
