//! The page on what the scheduler offers, and what its listing leaves open. It knows no listing's format.

use itertools::Itertools;
use maud::{Markup, html};

use super::{
    ServerCommands, ShellFlag,
    commands::{LISTING_FILE, save_kubectls_listing, save_slurms_listing},
    parts::{PageRow, cells, name, restart, sentence, table, to_copy},
    text::{figures, prose},
};
use crate::{
    model::{
        Site,
        display::{show_count, show_duration},
        site::Offer,
    },
    report::site::{NO_LIMITS, ShownOffer, SiteReport, lacks_limits, limits_in_words},
};

fn open_question(offer: &Offer, question: &str, commands: &ServerCommands) -> Markup {
    html! {
        li {
            p { (prose(question)) "." }
            @for flag in &offer.settled_by {
                details {
                    summary { "They are " (figures(&flag.model)) }
                    (restart(commands, &ShellFlag::new(flag.name, &flag.value)))
                }
            }
            @if offer.settled_by.is_empty() { p.caption { "Give that to " code { "migtune serve" } ", and start the server again." } }
        }
    }
}

/// `remarks` are on flags that name what the listing lacks.
fn unsettled(site: &Site, remarks: &[String], commands: &ServerCommands) -> Markup {
    let with_questions = site
        .offers
        .iter()
        .filter_map(|offer| Some((offer, offer.open_question()?)));
    let questions = with_questions
        .unique_by(|(_, question)| question.clone())
        .collect_vec();
    if questions.is_empty() && remarks.is_empty() && !lacks_limits(site) {
        return html! { p { "Everything in the listing is settled." } };
    }
    html! {
        section.card #unsettled {
            h2 { "Not settled" }
            ul {
                @for (offer, question) in &questions { (open_question(offer, question, commands)) }
                @if lacks_limits(site) {
                    li { p { (sentence(NO_LIMITS)) " " a href="#listing" { "Give a listing that has the partitions" } "." } }
                }
                @for remark in remarks { li { p { "A flag of this server may be misspelt, since " (prose(remark)) "." } } }
            }
        }
    }
}

fn offer_row(offer: &ShownOffer) -> PageRow {
    let or_open = |text: &Option<String>| figures(text.as_deref().unwrap_or("not settled"));
    let or_none = |text: &str| name(if text.is_empty() { "–" } else { text });
    PageRow::plain(vec![
        html! { strong { (or_open(&offer.profile)) } " of " (or_open(&offer.gpu)) },
        or_none(&offer.ask),
        figures(&show_count(offer.count, "device")),
        figures(&show_count(offer.healthy, "device")),
        figures(&show_count(offer.nodes, "node")),
        or_none(&offer.partitions.join(", ")),
        prose(&offer.remarks()),
    ])
}

fn offers(report: &SiteReport) -> Markup {
    let headings = [
        "Offer",
        "Ask for",
        "In all#",
        "Taking jobs#",
        "On#",
        "Where",
        "Notes",
    ];
    html! { section.card { h2 { "Offers" } (table(&headings, report.offers.iter().map(offer_row))) } }
}

fn partitions(report: &SiteReport) -> Markup {
    let rows = report.partitions.iter().map(|(partition_name, partition)| {
        let mut row = vec![name(partition_name)];
        row.extend(cells([
            partition.max_time_s.map_or("none".into(), show_duration),
            limits_in_words(partition),
        ]));
        PageRow::plain(row)
    });
    html! {
        @if !report.partitions.is_empty() {
            section.card { h2 { "Partitions" } (table(&["Partition", "Time limit#", "Other limits"], rows)) }
        }
    }
}

fn new_listing(commands: &ServerCommands) -> Markup {
    html! {
        section.card #listing {
            h2 { "Give the server a listing" }
            p { "On Slurm, save it with:" }
            (to_copy(&save_slurms_listing()))
            p { "Or on Kubernetes:" }
            (to_copy(&save_kubectls_listing()))
            @if commands.has_flag("nodes") { p { "That file takes the place of all the listings that the server has now." } }
            (restart(commands, &ShellFlag::new("nodes", LISTING_FILE)))
            p.caption { (prose("From then on, the server notices when that file changes. On Slurm, `migtune renew` sends a listing by itself.")) }
        }
    }
}

/// `remarks` are on flags that name what the listing lacks.
pub(crate) fn body(site: &Site, remarks: &[String], commands: &ServerCommands) -> Markup {
    let report = SiteReport::of(site);
    html! {
        h1 { "Site" }
        p.lead { (figures(&report.site.origin())) "." }
        @if site.is_known() {
            (unsettled(site, remarks, commands))
            (offers(&report))
            (partitions(&report))
        } @else {
            p { "So the advice may name slices that you do not have, and a plan must assume your nodes." }
        }
        (new_listing(commands))
    }
}
