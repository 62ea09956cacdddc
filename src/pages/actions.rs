//! The list of Actions that heads a page, and the jobs that were searched for.

use maud::{Markup, html};

use super::parts::to_paste;
use crate::{
    report::{job::Job, lead::Lead},
    usage::Account,
};

const MOST: usize = 5;

fn name(account: &Account, href: Option<String>) -> Markup {
    html! { @if let Some(href) = href { a href=(href) { (account.advice().workload) } } @else { (account.advice().workload) } }
}

pub(super) fn list(all: &[Account], link: impl Fn(&Account) -> Option<String>) -> Markup {
    let lead = Lead::of(all, MOST);
    html! {
        section.card.actions {
            h2 { "What to do first" }
            p.lead { (lead.headline) }
            ol {
                @for account in &lead.top {
                    li {
                        strong { (name(account, link(account))) ": " (account.phrase()) }
                        @if let Some(gain) = account.gain(account.savable()) { ", which " span.shrink { (gain) } }
                        small { " on " (account.advice().gpu) } br; (account.how())
                    }
                }
            }
            @if let Some(rest) = &lead.rest { p.soft { (rest) } }
            @for remark in &lead.remarks { p.grow { (remark) } }
        }
    }
}

pub(super) fn jobs(
    jobs: &[Job],
    all: &[Account],
    link: impl Fn(&Account) -> Option<String>,
) -> Markup {
    html! {
        @for job in jobs {
            section.card.job {
                p { (job.sentences()) }
                @for account in all.iter().filter(|account| account.is_of(&job.workload, &job.gpu)) {
                    p { "Next time, for " strong { (name(account, link(account))) ": " (account.phrase()) ". " } (account.how()) }
                    @for request in account.requests(false) { (to_paste(&request)) }
                }
            }
        }
    }
}
