//! The list of Actions that heads a page, and the jobs that were searched for. It must not word an Action:
//! `report` does.

use maud::{Markup, html};

use super::parts::to_paste;
use crate::{
    report::{
        action::{gain, title},
        how::how,
        job::ShownJob,
        lead::ReportLead,
        requests,
        words::Audience,
    },
    usage::DecidedWorkload,
};

/// The Actions that are listed in full.
const MOST: usize = 5;

fn name(decided: &DecidedWorkload, href: Option<String>) -> Markup {
    html! { @if let Some(href) = href { a href=(href) { (decided.advice().workload) } } @else { (decided.advice().workload) } }
}

pub(super) fn list(
    all: &[DecidedWorkload],
    link: impl Fn(&DecidedWorkload) -> Option<String>,
) -> Markup {
    let lead = ReportLead::of(all, MOST);
    html! {
        section.card.actions {
            h2 { "What to do first" }
            p.lead { (lead.headline) }
            ol {
                @for decided in &lead.top {
                    li {
                        strong { (name(decided, link(decided))) ": " (title(decided)) }
                        @if let Some(gain) = gain(decided, decided.savable()) { ", which " span.shrink { (gain) } }
                        small { " on " (decided.advice().gpu) }
                        @if let Some(how) = how(decided, Audience::Operator) { br; (how) }
                    }
                }
            }
            @if let Some(rest) = &lead.rest { p.soft { (rest) } }
            @for remark in &lead.remarks { p.grow { (remark) } }
        }
    }
}

pub(super) fn jobs(
    jobs: &[ShownJob],
    all: &[DecidedWorkload],
    link: impl Fn(&DecidedWorkload) -> Option<String>,
) -> Markup {
    html! {
        @for job in jobs {
            section.card.job {
                p { (job.held) " " (job.used) }
                @for decided in all.iter().filter(|decided| decided.is_of(&job.workload, &job.gpu)) {
                    p {
                        "Next time, for " strong { (name(decided, link(decided))) ": " (title(decided)) ". " }
                        @if let Some(how) = how(decided, Audience::Operator) { (how) }
                    }
                    @for request in requests::to_paste(decided, false) { (to_paste(&request)) }
                }
            }
        }
    }
}
