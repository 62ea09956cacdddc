//! The list of Actions that heads a page, and the jobs that were searched for. It must not word an Action:
//! `report` does.

use maud::{Markup, html};

use super::{
    overview,
    parameters::ServedPage,
    parts::{linked_name, to_paste},
    text::{figures, prose, prose_with_links},
};
use crate::{
    advisor::SearchResult,
    model::display::show_count,
    report::{
        action::{gain, title},
        how::how,
        lead::{LeadSentence, ReportLead},
        requests,
        words::Audience,
    },
    usage::DecidedWorkload,
};

/// The Actions that are listed in full.
const MOST: usize = 5;

/// A sentence on what to do. On a served page, each command or flag that another page stands for links to that page.
pub(super) fn advice_in_words(text: &str, is_served: bool) -> Markup {
    if !is_served {
        return prose(text);
    }
    prose_with_links(text, |code| match code {
        "migtune plan" => Some("plan.html".into()),
        "--mode" => Some("policy.html".into()),
        "--nodes" | "--gpu-type" | "scontrol -a show partitions" => Some("site.html".into()),
        _ => None,
    })
}

fn name(decided: &DecidedWorkload, page: Option<ServedPage>) -> Markup {
    let advice = decided.advice();
    ServedPage::workload_link(page, &advice.workload, &advice.gpu)
}

/// A sentence of the lead, with its count linked to the rows that it counts.
fn counting(sentence: &LeadSentence, page: Option<ServedPage>) -> Markup {
    let count = figures(&sentence.count);
    html! {
        @if !sentence.workload.is_empty() { (linked_name(&sentence.workload, None)) }
        (prose(&sentence.before))
        @match page {
            Some(page) if !sentence.count.is_empty() => a href=(overview::address_of_rows(sentence.counted, page.given)) { (count) },
            _ => (count),
        }
        (prose(&sentence.after))
    }
}

pub(super) fn list(all: &[DecidedWorkload], page: Option<ServedPage>) -> Markup {
    let lead = ReportLead::of(all, MOST);
    html! {
        section.card.actions {
            h2 { "What to do first" }
            p.lead { (counting(&lead.headline, page)) }
            ol {
                @for decided in &lead.top {
                    li {
                        @let gain = gain(decided, decided.savable());
                        @let comma = if gain.is_some() { "," } else { "" };
                        strong { (name(decided, page)) ": " (figures(&(title(decided) + comma))) }
                        @if let Some(gain) = gain { " which " span.shrink { (figures(&gain)) } }
                        small { " on " (figures(&decided.advice().gpu)) }
                        @if let Some(how) = how(decided, Audience::Operator) { br; (advice_in_words(&how, page.is_some())) }
                    }
                }
            }
            @if let Some(rest) = &lead.rest { p.soft { (counting(rest, page)) } }
            @for remark in &lead.remarks { p.grow { (counting(remark, page)) } }
        }
    }
}

pub(super) fn jobs(found: &SearchResult, all: &[DecidedWorkload], page: ServedPage) -> Markup {
    html! {
        @for job in &found.jobs {
            div.job {
                p { (figures(&job.held)) " " (figures(&job.used)) }
                @for decided in all.iter().filter(|decided| decided.is_of(&job.workload, &job.gpu)) {
                    p {
                        "Next time, for " strong { (name(decided, Some(page))) ": " (figures(&format!("{}. ", title(decided)))) }
                        @if let Some(how) = how(decided, Audience::Operator) { (advice_in_words(&how, true)) }
                    }
                    @for request in requests::to_paste(decided, false) { (to_paste(&request)) }
                }
            }
        }
        @if found.earlier_jobs > 0 { p.caption { "Left out: " (show_count(found.earlier_jobs, "earlier job")) ". Search by a job's id to see one." } }
    }
}
