//! The page for an empty history: the ways to get runs into it. It does not know why the history is empty.

use maud::{Markup, html};

use super::{
    ServerCommands, ShellFlag,
    commands::{LISTING_FILE, save_slurms_listing},
    parts::{restart, to_copy},
    text::prose,
};
use crate::{
    model::{Site, site::SiteSource},
    schedulers::slurm::sacct,
};

/// Slurm's records name a GPU by its GRES type, such as `a100`. A listing or a flag must say which model that is.
fn from_slurm(commands: &ServerCommands, site: &Site) -> Markup {
    // An import sees the server's listing, but not the nodes that only its telemetry shows.
    let is_listed = matches!(
        site.listing.source,
        Some(SiteSource::Slurm | SiteSource::File)
    );
    let knows_types = is_listed || commands.has_flag("gpu-type") || commands.has_flag("gpu");
    let listing = (!knows_types).then(|| ShellFlag::new("nodes", LISTING_FILE));
    html! {
        section.card {
            h2 { "From Slurm" }
            p { "Save the jobs of the last month:" }
            (to_copy(&format!("{} > jobs.txt", sacct::command())))
            @if listing.is_some() {
                p { "Save the nodes, which show what GPUs the jobs had:" }
                (to_copy(&save_slurms_listing()))
            }
            p { "Import the jobs on this server's machine, as root or as the server's user. Then load this page again." }
            (to_copy(&commands.import("jobs.txt", listing.as_ref())))
            @if let Some(listing) = listing {
                p { "The server needs the nodes too, to advise only the slices that you have." }
                (restart(commands, &[listing]))
            }
            p {
                "If the import cannot tell what a GRES type means, " a href="site.html" { "settle the site" }
                " first. This page then prints the import with your answers."
            }
        }
    }
}

/// `recording` is a sentence on whether anything is being recorded.
pub(crate) fn body(recording: &str, commands: &ServerCommands, site: &Site) -> Markup {
    html! {
        h1 { "No runs yet" }
        p.banner role="status" { (prose(recording)) }
        section.card {
            h2 { "From " @if commands.has_flag("prometheus") { "another" } @else { "a" } " Prometheus that scrapes dcgm-exporter" }
            p { "The server reads the last two weeks, and then keeps recording. End the command with your own Prometheus's address." }
            (restart(commands, &[ShellFlag::new("prometheus", "http://prometheus:9090")]))
        }
        (from_slurm(commands, site))
        section.card {
            h2 { "From a table of runs, or condor_history's JSON" }
            p { "Import the file on this server's machine, as root or as the server's user:" }
            (to_copy(&commands.import("runs.csv", None)))
        }
        section.card {
            h2 { "To look around first" }
            p { "See what this node's GPUs offer:" }
            (to_copy(&commands.doctor()))
            p { "Or start a second server with simulated data, and open the address that it prints:" }
            (to_copy(&commands.demo()))
        }
    }
}
