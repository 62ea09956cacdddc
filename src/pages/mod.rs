//! The report as HTML, and the frame around every page.
//!
//! A page loads nothing from elsewhere, and only its copy buttons need script. maud escapes every name. No page reads
//! the store or knows of HTTP.

mod actions;
mod charts;
mod curve;
mod layouts;
pub(crate) mod note;
pub(crate) mod overview;
mod parameters;
mod parts;
pub(crate) mod plan;
pub(crate) mod policy;
pub(crate) mod target_form;
pub(crate) mod usage;
pub(crate) mod workload;

use maud::{DOCTYPE, Markup, PreEscaped, html};
pub(crate) use parameters::PageParameters;

use crate::{model::site::SiteAge, schedulers::slurm::sacct};

/// Allows one script, [`parts::COPY`], by its hash.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; base-uri 'none'; \
    script-src 'unsafe-hashes' 'sha256-Oh0RKticBElNg7S9vnBJACfTVacxu5bHBSlVF92WO2Y='";

/// The entry of the main navigation that a page belongs to.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Tab {
    Usage,
    Workloads,
    Plan,
    Policy,
    None,
}

/// What surrounds a page's body: its title, the navigation, and the line on where the site is from.
pub(crate) struct PageFrame<'a> {
    pub title: &'a str,
    /// The relative path from this page to the others. None for a file that stands alone.
    pub root: Option<&'a str>,
    pub tab: Tab,
    pub is_simulated: bool,
    pub site: SiteAge,
    /// The filtered list that the reader came from, which its tab then leads to.
    pub back: Option<&'a str>,
}

impl<'a> PageFrame<'a> {
    /// The frame of a file that stands alone, with no navigation.
    fn alone(title: &'a str, site: SiteAge) -> Self {
        Self {
            title,
            root: None,
            tab: Tab::None,
            is_simulated: false,
            site,
            back: None,
        }
    }

    /// Where a tab leads: to the filtered list that the reader came from, if that is the tab's page.
    fn tab_address(&self, page: &'a str) -> &'a str {
        match self.back {
            Some(back) if back.starts_with(page) => back,
            _ => page,
        }
    }

    fn navigation(&self, root: &str) -> Markup {
        let tabs = [
            (Tab::Usage, "usage.html", "Usage"),
            (Tab::Workloads, "./", "Workloads"),
            (Tab::Plan, "plan.html", "Plan"),
            (Tab::Policy, "policy.html", "Policy"),
        ];
        html! {
            nav aria-label="Main" {
                @for (tab, page, name) in tabs {
                    @let current = (tab == self.tab).then_some("page");
                    a href={ (root) (self.tab_address(page)) } aria-current=[current] { (name) }
                }
            }
        }
    }

    /// The whole document, with `body` as its content.
    pub fn around(&self, body: &Markup) -> Markup {
        html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content=(CONTENT_SECURITY_POLICY);
                    title { @if self.is_simulated { "Simulated: " } (self.title) " · migtune" }
                    style { (PreEscaped(include_str!("style.css"))) }
                    noscript { style { ".copy { display: none; }" } }
                }
                body {
                    header { div {
                        span.brand { "migtune" }
                        @if let Some(root) = self.root { (self.navigation(root)) }
                    } }
                    main {
                        @if self.is_simulated { p.banner { strong { "Simulated data." } " This node and its jobs are made up." } }
                        (body)
                        @if self.site.source.is_some() { p.caption { (self.site) "." } }
                    }
                }
            }
        }
    }
}

/// The body of a page that cannot be shown.
pub(crate) fn problem(cause: &str) -> Markup {
    html! { h1 { "Nothing to show" } p.banner role="alert" { (parts::sentence(cause)) } }
}

/// The body for an empty history. `recording` is a sentence on whether anything is being recorded. `history` is the
/// server's `--history`, written for a shell.
pub(crate) fn start(recording: &str, history: &str) -> Markup {
    let from_slurm = format!("{} > jobs.txt", sacct::command());
    let from_file = format!("migtune import jobs.txt --history {history}");
    let ways = [
        (
            "From a Prometheus that scrapes dcgm-exporter, restart this server with:",
            "migtune serve --prometheus http://prometheus:9090 --since 14d",
        ),
        ("From Slurm, first write its jobs to a file:", &from_slurm),
        (
            "Then, on this server's machine, import that file, condor_history's JSON or a table of runs:",
            &from_file,
        ),
        ("To find out what this node's GPUs offer:", "migtune doctor"),
        (
            "To look around with simulated data:",
            "migtune serve --demo",
        ),
    ];
    html! {
        h1 { "No runs yet" }
        p.banner role="status" { (recording) }
        section.card {
            h2 { "Ways to start" }
            @for (when, command) in ways {
                p { (when) }
                (parts::to_copy(command))
            }
        }
    }
}
