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
    advisor::Report,
    model::display::{show_count, show_number},
    tuning::{codes::Verdict, report::Recommendation},
    usage::Usage,
};

/// The parameters that say which list is shown. A workload's page keeps them for the way back.
pub(super) const LIST: [&str; 5] = ["search", "show", "kind", "sort", "page"];
const SHOW: [(&str, &str); 7] = [
    ("", "all"),
    ("risk", "at risk"),
    ("shrink", "to shrink"),
    ("try", "to try"),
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

fn is_shown(advice: &Recommendation, show: Option<&str>) -> bool {
    match show {
        Some("risk") => advice.is_at_risk(),
        Some("shrink") => advice.verdict == Verdict::Shrink && advice.firm,
        Some("try") => advice.verdict == Verdict::Shrink && !advice.firm,
        Some("moved") => advice.savings.gpu_hours_already_saved.is_some(),
        Some(verdict @ ("keep" | "unsizable")) => advice.verdict.name() == verdict,
        _ => true,
    }
}

fn order(a: &Recommendation, b: &Recommendation, sort: Option<&str>) -> Ordering {
    let largest =
        |read: fn(&Recommendation) -> Option<f64>| read(b).unwrap_or(f64::MIN).total_cmp(&read(a).unwrap_or(f64::MIN));
    match sort {
        Some("savable") => largest(Recommendation::hours_saved),
        Some("held") => largest(|advice| advice.savings.gpu_hours_held),
        Some("busy") => largest(|advice| Some(-advice.activity?)),
        Some("name") => a.workload.cmp(&b.workload),
        _ => b.is_at_risk().cmp(&a.is_at_risk()).then(a.by_importance(b)),
    }
}

fn summary(advice: &[&Recommendation]) -> Markup {
    let shrinking = advice.iter().filter(|advice| advice.verdict == Verdict::Shrink).count();
    html! {
        p.lead {
            strong { (shrinking) " of " (show_count(advice.len(), "workload")) } " would meet their target on less. "
            @if let at_risk @ 1.. = advice.iter().filter(|advice| advice.is_at_risk()).count() {
                span.grow { (at_risk) " may miss a target." }
            }
        }
    }
}

fn list(advice: &[&Recommendation], link: impl Fn(usize, &Recommendation) -> Option<String>) -> Markup {
    let rows = advice.iter().enumerate().map(|(at, a)| {
        let cells = vec![
            html! {
                @if let Some(href) = link(at, a) { a href=(href) { (a.workload) } } @else { (a.workload) }
                br; small { (a.kind.name()) " on " (a.gpu) }
            },
            html! { (a.current_profile) },
            html! { span.verdict.(a.verdict.name()) { (a.action()) } },
            html! { (or_dash(a.savings.gpu_hours_held)) },
            html! { (percent(a.activity)) },
            html! { (or_dash(a.hours_saved())) },
            html! { small { (a.why()) } },
        ];
        (cells, false)
    });
    table(&["Workload", "Now", "Advice", "Held#", "Busy#", "Savable#", "Why"], rows)
}

pub(crate) fn body(all: Vec<&Recommendation>, totals: &Usage, given: &Given) -> Markup {
    let needle = given.get("search").unwrap_or("").trim().to_lowercase();
    let found = all.iter().copied().filter(|advice| {
        advice.workload.to_lowercase().contains(&needle)
            && is_shown(advice, given.get("show"))
            && given.get("kind").is_none_or(|kind| kind == advice.kind.name())
    });
    let found = found.sorted_by(|a, b| order(a, b, given.get("sort"))).collect_vec();
    let (shown, pages) = given.page(&found);
    let link = |_, a: &Recommendation| {
        Some(address(
            "workload",
            [("workload", a.workload.as_str()), ("gpu", &a.gpu)].into_iter().chain(given.pairs(&LIST)),
        ))
    };
    html! {
        h1 { "Workloads" }
        (summary(&all)) (usage::tiles(totals))
        section.card {
            form role="search" action="./" {
                label { "Name contains" input type="search" name="search" value=[given.get("search")]; }
                (given.choice("show", "Advice", &SHOW)) (given.choice("kind", "Kind", &KINDS)) (given.choice("sort", "Sort by", &SORT))
                button { "Show" }
            }
            @if shown.is_empty() { p { "No workload matches. " a href="./" { "Show all" } } } @else { (list(shown, link)) }
            (pages)
        }
    }
}

/// One file that needs no server.
pub(crate) fn standalone(report: &Report) -> Markup {
    /// More curves than this would make a file too large to send.
    const MOST_DETAILED: usize = 200;
    let ordered = report.recommendations.iter().sorted_by(|a, b| order(a, b, None)).collect_vec();
    let sum =
        |read: fn(&Recommendation) -> Option<f64>| show_number(ordered.iter().filter_map(|advice| read(advice)).sum());
    let (period, nothing) = (report.period.phrase(), workload::Beside { plan: None, form: None });
    let body = html! {
        h1 { "GPU right-sizing" }
        @if ordered.len() != 1 {
            (summary(&ordered))
            p { "The advice saves " (sum(Recommendation::hours_saved)) " of " (sum(|own| own.savings.gpu_hours_held)) " GPU-hours" (period) "." }
            section.card { (list(&ordered, |at, _| (at < MOST_DETAILED).then(|| format!("#w{at}")))) }
        }
        @for (at, advice) in ordered.iter().take(MOST_DETAILED).enumerate() {
            section id={ "w" (at) } { (workload::section(advice, &period, &nothing)) }
        }
    };
    Frame::alone("GPU right-sizing").around(&body)
}
