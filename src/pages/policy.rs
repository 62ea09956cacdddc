//! The page on whether the policy is in force, and what it has done. It does not write the policy.

use itertools::Itertools;
use maud::{Markup, html};

use super::{
    PageParameters,
    parameters::ServedPage,
    parts::{PageRow, alert, cells, minute, sentence, table, tile},
    text::{figures, prose},
};
use crate::{
    model::{
        Site,
        display::{show_count, show_number, show_wait},
        policy::Mode,
        renewal::Renewal,
    },
    report::policy_status::{PolicyStatus, QueueStretch},
    usage::{UnderPolicy, Usage},
};

fn workload_row(row: &UnderPolicy, page: Option<ServedPage>) -> PageRow {
    let withdrawn = match &row.withdrawn {
        Some(run) if run.at.is_empty() => format!("{} on {}", run.cause, run.profile),
        Some(run) => format!("{} on {}, at {}", run.cause, run.profile, run.at),
        None => "no".into(),
    };
    let mut all = vec![ServedPage::workload_link(page, &row.workload, &row.gpu)];
    all.extend(cells([
        row.gpu.clone(),
        show_count(row.runs_applied, "run"),
        show_count(row.runs_tried, "run"),
        withdrawn,
    ]));
    PageRow::plain(all)
}

pub(super) fn workloads(usage: &Usage, page: Option<ServedPage>) -> Markup {
    let (shown, pages) = ServedPage::rows(page, "applied", &usage.policy);
    html! {
        @if !shown.is_empty() {
            section.card #applied {
                h2 { "What the policy did" }
                (table(&["Workload", "GPU", "Applied#", "Tried#", "Withdrawn"], shown.iter().map(|row| workload_row(row, page))))
                (pages)
            }
        }
    }
}

fn devices(mean: f64) -> String {
    match show_number(mean).as_str() {
        "1" => "1 device".into(),
        number => format!("{number} devices"),
    }
}

fn queues(status: &PolicyStatus) -> Markup {
    let wait = |stretch: QueueStretch| stretch.mean_wait_s().map_or("–".into(), show_wait);
    let held = |stretch: QueueStretch| stretch.held.map_or("–".into(), devices);
    let rows = status.queues.iter().map(|queue| {
        PageRow::plain(cells([
            format!("{} of {}", queue.profile, queue.gpu),
            show_count(queue.instances, "device"),
            wait(queue.before),
            wait(queue.since),
            held(queue.before),
            held(queue.since),
        ]))
    });
    let headings = [
        "Offer",
        "Today#",
        "Mean wait before#",
        "Mean wait since#",
        "Mean held before#",
        "Mean held since#",
    ];
    html! {
        section.card {
            h2 { "The real queues" }
            p.caption {
                @if let Some(at) = status.first_job_at { "Before and since the policy's first job, at " (figures(&minute(at))) ". " }
                @else { "The history has no job that the policy moved. " }
                "Only the last 30 days count."
            }
            (table(&headings, rows))
        }
    }
}

fn last_renewal(renewal: &Renewal, status: &PolicyStatus) -> String {
    let scheduler = &renewal.scheduler;
    let at = minute(renewal.renewed_at);
    if renewal.mode == Mode::Off {
        return format!("Turned off for {scheduler} at {at}");
    }
    if status.expired.contains(scheduler) {
        return format!("Last renewed for {scheduler} at {at}");
    }
    format!(
        "Renewed for {scheduler} at {at} in mode {}, to move {} until {}",
        renewal.mode.name(),
        show_count(renewal.applying as usize, "workload"),
        minute(renewal.expires_at)
    )
}

/// What an expired policy means, and where to look for the cause.
fn expiry(renewal: &Renewal) -> String {
    let look = match renewal.scheduler.as_str() {
        "slurm" => "`journalctl -u migtune-policy` on the controller",
        _ => "the log of the CronJob that renews it",
    };
    format!(
        "the policy for {} expired at {}, so jobs get what they ask for. No renewal came in time: see {look}",
        renewal.scheduler,
        minute(renewal.expires_at)
    )
}

fn rewriting_tile(status: &PolicyStatus) -> Markup {
    if status.renewals.is_empty() {
        return tile("Rewriting", "Not known", "No renewal has reported a policy");
    }
    let state = if status.is_in_force {
        "In force"
    } else if !status.expired.is_empty() {
        "Expired"
    } else {
        "Not in force"
    };
    let mut each = status
        .renewals
        .iter()
        .map(|renewal| last_renewal(renewal, status));
    tile("Rewriting", state, &each.join(". "))
}

fn how_to_turn_on(site: &Site) -> Markup {
    let scheduler = site.scheduler.unwrap_or("slurm");
    html! {
        section.card {
            h2 { "Turning it on" }
            p {
                "The policy runs in your scheduler, so this server cannot turn it on. "
                a href={ "policy?for=" (scheduler) "&mode=apply&output=json" } { "See what it would do" } ", as JSON."
            }
            ul {
                li { (prose("On Slurm, enable `migtune-policy.timer` as docs/start-slurm.md shows, and set `MIGTUNE_MODE=apply` in `/etc/migtune/policy.env`.")) }
                li { (prose("On Kubernetes, upgrade the chart with `--reuse-values --set policy.enabled=true,policy.mode=apply`.")) }
            }
        }
    }
}

fn taken_back(status: &PolicyStatus, page: ServedPage) -> Markup {
    let (shown, pages) = page.given.page("taken_back", &status.taken_back);
    let rows = shown.iter().map(|row| {
        PageRow::plain(vec![
            ServedPage::workload_link(Some(page), &row.workload, &row.gpu),
            figures(&row.gpu),
            prose(&sentence(&row.why)),
        ])
    });
    html! {
        @if !shown.is_empty() {
            section.card #taken_back { h2 { "Taken back" } (table(&["Workload", "GPU", "Why"], rows)) (pages) }
        }
    }
}

pub(crate) fn body(
    status: &PolicyStatus,
    usage: &Usage,
    site: &Site,
    given: &PageParameters,
) -> Markup {
    let page = ServedPage {
        address: "policy.html",
        given,
    };
    let is_applying = |renewal: &Renewal| renewal.mode == Mode::Apply;
    html! {
        h1 { "Policy" }
        @for renewal in &status.renewals {
            @if status.expired.contains(&renewal.scheduler) { (alert(&expiry(renewal))) }
            @for warning in &renewal.warnings { (alert(warning)) }
        }
        @for pause in &status.pauses { p.banner { "The policy is paused " (pause) "." } }
        div.tiles {
            (rewriting_tile(status))
            (tile("Moved", &show_count(status.jobs_moved, "job"), "in the whole history"))
            (tile("Stuck", &show_count(status.jobs_stuck, "job"), "of those sent in the last day"))
        }
        @if !status.renewals.iter().any(is_applying) { (how_to_turn_on(site)) }
        (taken_back(status, page))
        @if !status.queues.is_empty() { (queues(status)) }
        (workloads(usage, Some(page)))
    }
}
