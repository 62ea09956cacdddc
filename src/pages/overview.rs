//! All workloads, and the layouts for them.

use itertools::Itertools;
use maud::{Markup, html};

use super::{layouts, table};
use crate::{
    advisor::Advisor,
    model::{
        display::{show_count, show_number},
        plan::Plan,
    },
    tuning::{codes::Verdict, report::Recommendation},
};

const PER_PAGE: usize = 100;

pub(crate) fn by_savings<'a>(advice: impl Iterator<Item = &'a Recommendation>) -> Vec<&'a Recommendation> {
    advice.sorted_by(|a, b| Recommendation::by_importance(a, b)).collect()
}

pub(super) fn summary(advice: &[&Recommendation]) -> Markup {
    let count = |verdicts: &[Verdict]| advice.iter().filter(|advice| verdicts.contains(&advice.verdict)).count();
    let saved: f64 = advice.iter().filter_map(|advice| advice.hours_saved()).sum();
    let held: f64 = advice.iter().filter_map(|advice| advice.savings.gpu_hours_held).sum();
    html! { p.lead {
        strong { (count(&[Verdict::Shrink])) " of " (show_count(advice.len(), "workload")) } " would meet their target on less"
        @if held > 0.0 { ", and the advice saves " strong { (show_number(saved)) " of " (show_number(held)) " GPU-hours" } } ". "
        @if let at_risk @ 1.. = count(&[Verdict::Grow, Verdict::NoFit]) { span.grow { (at_risk) " may miss a target." } }
    } }
}

pub(super) fn list(advice: &[&Recommendation], link: impl Fn(usize, &Recommendation) -> Option<String>) -> Markup {
    let rows = advice.iter().enumerate().map(|(at, a)| {
        let cells = vec![
            html! { @if let Some(href) = link(at, a) { a href=(href) { (a.workload) } } @else { (a.workload) } br; small { (a.kind.name()) " on " (a.gpu) } },
            html! { (a.current_profile) },
            html! { span class=(a.verdict.name()) { (a.action()) } },
            html! { (a.hours_saved().map_or_else(|| "–".into(), show_number)) },
            html! { (a.why()) },
        ];
        (cells, false)
    });
    table(&["Workload", "Now", "Advice", "GPU-hours saved", "Why"], rows)
}

/// Relative, so that it holds behind a proxy's path prefix.
fn address(path: &str, parameters: &[(&str, &str)]) -> String {
    format!("{path}?{}", url::form_urlencoded::Serializer::new(String::new()).extend_pairs(parameters).finish())
}

/// `page` counts from 1.
pub(crate) fn body(
    advice: &[&Recommendation],
    search: &str,
    page: usize,
    plan: Option<&Plan>,
    advisor: &Advisor,
) -> Markup {
    let needle = search.trim().to_lowercase();
    let found = advice.iter().copied().filter(|advice| advice.workload.to_lowercase().contains(&needle)).collect_vec();
    let pages = found.len().div_ceil(PER_PAGE).max(1);
    let page = page.clamp(1, pages);
    let turn = |to: usize| address("./", &[("search", search), ("page", &to.to_string())]);
    html! {
        h1 { "GPU right-sizing" }
        @if advice.is_empty() {
            p.lead { "No runs yet. They appear as jobs are recorded, imported or posted to " code { "/runs" } "." }
        } @else {
            (summary(advice))
            form role="search" action="./" {
                label { "Find a workload" input type="search" name="search" value=(search); }
                button { "Search" }
            }
            @match found.chunks(PER_PAGE).nth(page - 1) {
                Some(shown) => (list(shown, |_, a| Some(address("workload", &[("workload", &a.workload), ("gpu", &a.gpu)])))),
                None => p { "No workload has that in its name." },
            }
            @if pages > 1 { nav aria-label="Pages" { p {
                @if page > 1 { a href=(turn(page - 1)) { "Previous" } " · " }
                "Page " (page) " of " (pages)
                @if page < pages { " · " a href=(turn(page + 1)) { "Next" } }
            } } }
        }
        @if let Some(plan) = plan { (layouts::section(plan, advisor)) }
    }
}
