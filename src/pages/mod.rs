//! The report as HTML: no script, and nothing loaded from elsewhere. maud escapes every name.

mod curve;
mod layouts;
pub(crate) mod overview;
pub(crate) mod workload;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::tuning::report::Recommendation;

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; base-uri 'none'";

pub(crate) fn frame(title: &str, simulated: bool, body: &Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                title { @if simulated { "Simulated: " } (title) " · migtune" }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body { main {
                @if simulated { p.banner { strong { "Simulated data." } " This node and its jobs are made up." } }
                (body)
            } }
        }
    }
}

/// A table whose rows become cards on a phone. Each row has its cells, and whether it is the chosen one.
fn table(headings: &[&str], rows: impl Iterator<Item = (Vec<Markup>, bool)>) -> Markup {
    html! {
        table {
            thead { tr { @for heading in headings { th scope="col" { (heading) } } } }
            tbody { @for (cells, chosen) in rows {
                tr.chosen[chosen] { @for (at, cell) in cells.iter().enumerate() {
                    td.tight[at > 0 && at + 1 < cells.len()] data-label=[(at > 0).then(|| headings[at])] { (cell) }
                } }
            } }
        }
    }
}

/// One file that needs no server.
pub(crate) fn standalone(advice: &[Recommendation]) -> Markup {
    /// More curves than this would make a file too large to send.
    const MOST_DETAILED: usize = 200;
    let ordered = overview::by_savings(advice.iter());
    let body = html! {
        h1 { "GPU right-sizing" }
        @if advice.len() != 1 {
            (overview::summary(&ordered))
            (overview::list(&ordered, |at, _| (at < MOST_DETAILED).then(|| format!("#w{at}"))))
        }
        @for (at, advice) in ordered.iter().take(MOST_DETAILED).enumerate() {
            section id={ "w" (at) } { (workload::section(advice, &html! {})) }
        }
    };
    frame("GPU right-sizing", false, &body)
}
