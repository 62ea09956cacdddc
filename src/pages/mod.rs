//! The report as HTML, and the frame around every page.
//!
//! A page loads nothing from elsewhere, and only its copy buttons need script. maud escapes every name. No page reads
//! the store or knows of HTTP.

mod actions;
mod charts;
mod commands;
mod curve;
mod every_size;
mod form;
mod layouts;
pub(crate) mod note;
pub(crate) mod overview;
mod parameters;
mod parts;
pub(crate) mod period_form;
pub(crate) mod plan;
pub(crate) mod plan_form;
pub(crate) mod policy;
pub(crate) mod settling;
pub(crate) mod site;
pub(crate) mod start;
pub(crate) mod target_form;
mod text;
pub(crate) mod usage;
pub(crate) mod workload;

pub(crate) use commands::{ServerCommands, ShellFlag};
use maud::{DOCTYPE, Markup, PreEscaped, html};
pub(crate) use parameters::PageParameters;

use text::{figures, prose};

use crate::{
    model::{Site, display::show_count},
    report::site::doubts_in_advice,
};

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
    Site,
    None,
}

/// What surrounds a page's body: its title, the navigation, and the line on where the site is from.
pub(crate) struct PageFrame<'a> {
    pub title: &'a str,
    /// The relative path from this page to the others. None for a file that stands alone.
    pub root: Option<&'a str>,
    pub tab: Tab,
    pub is_simulated: bool,
    pub site: &'a Site,
    /// Why the targets file cannot be read. None if it can, or if there is none.
    pub fault_of_targets: Option<String>,
    /// Why the latest listing of the site cannot be read. None if it can.
    pub fault_of_listing: Option<String>,
    /// The filtered list that the reader came from, which its tab then leads to.
    pub back: Option<&'a str>,
}

impl<'a> PageFrame<'a> {
    /// The frame of a file that stands alone, with no navigation.
    fn alone(title: &'a str, site: &'a Site) -> Self {
        Self {
            title,
            root: None,
            tab: Tab::None,
            is_simulated: false,
            site,
            fault_of_targets: None,
            fault_of_listing: None,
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
            (Tab::Site, "site.html", "Site"),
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

    /// Says what about the site is not settled and can change the advice. A file that stands alone says all of that,
    /// and a page says the first and links to the rest.
    fn doubts(&self) -> Markup {
        let doubts = doubts_in_advice(self.site);
        let Some((first, others)) = doubts.split_first() else {
            return html! {};
        };
        html! {
            p.banner.unsettled {
                (prose(&parts::sentence(first)))
                @if let Some(root) = self.root {
                    @if !others.is_empty() { " The site has " (show_count(others.len(), "more open question")) "." }
                    " " a href={ (root) "site.html#unsettled" } { "Settle the site" }
                } @else {
                    @for doubt in others { " " (prose(&parts::sentence(doubt))) }
                }
            }
        }
    }

    /// Says which of the server's files could not be read since they changed. Only a fault's first line is shown.
    fn unread_files(&self) -> Markup {
        let first_line = |fault: &str| parts::name(fault.lines().next().unwrap_or_default());
        html! {
            @if let Some(fault) = &self.fault_of_listing {
                p.banner.unread-listing {
                    strong { "The new listing cannot be read." } " Until it is mended, the earlier one holds. " (first_line(fault))
                }
            }
            @if let Some(fault) = &self.fault_of_targets {
                p.banner.unread-targets {
                    strong { "The targets file cannot be read." } " Until it is mended, the earlier targets hold, "
                    "and the policy rewrites no request. " (first_line(fault))
                }
            }
        }
    }

    fn origin_of_site(&self) -> Markup {
        let origin = figures(&self.site.age().origin());
        html! {
            @if let Some(root) = self.root {
                p.caption { a href={ (root) "site.html" } { (origin) } "." }
            } @else if self.site.is_known() {
                p.caption { (origin) "." }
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
                        (self.doubts())
                        (self.unread_files())
                        (body)
                        (self.origin_of_site())
                    }
                }
            }
        }
    }
}

/// The body of a page that cannot be shown.
pub(crate) fn problem(cause: &str) -> Markup {
    html! { h1 { "Nothing to show" } (parts::alert(cause)) }
}
