//! The page on what the scheduler offers, and what its listing leaves open. It knows no listing's format.

use maud::{Markup, html};

use super::{
    ServerCommands, ShellFlag,
    commands::{LISTING_FILE, save_kubectls_listing, save_slurms_listing},
    parts::{PageRow, cells, name, restart, sentence, table, to_copy},
    settling::SettlingForm,
    text::{figures, prose},
};
use crate::{
    model::{
        Site,
        display::{show_count, show_duration, show_some},
    },
    report::site::{NO_LIMITS, ShownOffer, SiteReport, lacks_limits, limits_in_words},
};

/// `remarks` are on flags that name what the listing lacks.
fn unsettled(
    site: &Site,
    form: &SettlingForm,
    remarks: &[String],
    commands: &ServerCommands,
) -> Markup {
    if form.is_empty() && remarks.is_empty() && !lacks_limits(site) {
        return html! { p { "Everything in the listing is settled." } };
    }
    html! {
        section.card #unsettled {
            h2 { "Not settled" }
            @if !form.is_empty() { (form.show(commands)) }
            @if lacks_limits(site) { p { (sentence(NO_LIMITS)) " " a href="#listing" { "Give a listing that has the partitions" } "." } }
            @for remark in remarks { p { "A flag of this server may be misspelt, since " (prose(remark)) "." } }
        }
    }
}

fn offer_row(offer: &ShownOffer) -> PageRow {
    let or_none = |text: &str| name(if text.is_empty() { "–" } else { text });
    PageRow::plain(vec![
        html! {
            strong { (figures(offer.profile.as_deref().unwrap_or("an unclear part"))) }
            " of " (figures(offer.gpu.as_deref().unwrap_or("an unclear model")))
        },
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

fn nodes_out_of_service(site: &Site) -> Markup {
    let out = site.nodes().iter().filter(|node| node.is_out);
    let names: Vec<_> = out.map(|node| &node.name).collect();
    html! { @if !names.is_empty() { p { "These nodes take no jobs now: " (name(&show_some(names.into_iter(), ", "))) "." } } }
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

fn quotas(site: &Site) -> Markup {
    let rows = site
        .listing
        .quotas
        .iter()
        .map(|((namespace, resource), quota)| {
            let mut row = vec![name(namespace), name(resource)];
            row.extend(cells(
                [quota.hard, quota.used].map(|count| show_count(count, "device")),
            ));
            PageRow::plain(row)
        });
    html! {
        @if !site.listing.quotas.is_empty() {
            section.card { h2 { "Quotas" } (table(&["Namespace", "Resource", "May hold#", "Holds#"], rows)) }
        }
    }
}

/// A server that has files keeps them all, since one may hold what the new listing lacks.
fn new_listing(commands: &ServerCommands) -> Markup {
    let files = commands.values_of("nodes");
    html! {
        section.card #listing {
            h2 { "Give the server a listing" }
            p { "On Slurm, save it with:" }
            (to_copy(&save_slurms_listing()))
            p { (prose("On Kubernetes, save it with this. Under DRA, write `nodes,resourcequotas,resourceslices`.")) }
            (to_copy(&save_kubectls_listing()))
            @if files.is_empty() {
                (restart(commands, &[ShellFlag::new("nodes", LISTING_FILE)]))
            } @else {
                p { "Then put it in place of the file that lists those nodes today. The server notices the change. It reads:" }
                ul { @for file in files { li { (name(file)) } } }
            }
            p.caption { (prose("On Slurm, `migtune renew` sends a listing by itself.")) }
        }
    }
}

/// `remarks` are on flags that name what the listing lacks.
pub(crate) fn body(
    site: &Site,
    form: &SettlingForm,
    remarks: &[String],
    commands: &ServerCommands,
) -> Markup {
    let report = SiteReport::of(site);
    html! {
        h1 { "Site" }
        p.lead { (figures(&format!("{}.", report.site.origin()))) }
        @if site.is_known() {
            (unsettled(site, form, remarks, commands))
            (offers(&report))
            (nodes_out_of_service(site))
            (partitions(&report))
            (quotas(site))
        } @else {
            p { "So the advice may name slices that you do not have, and a plan must assume your nodes." }
        }
        (new_listing(commands))
    }
}
