//! The page on whether the policy is in force, and what it has done. It does not write the policy.

use itertools::Itertools;
use maud::{Markup, html};

use super::parts::{PageRow, cells, cut_short, or_dash, sentence, table, tile};
use crate::{
    model::{
        display::{show_count, show_time, show_wait},
        policy::Mode,
        renewal::Renewal,
    },
    report::policy_status::{PolicyStatus, QueueStretch},
    usage::Usage,
};

const MOST_WORKLOADS: usize = 100;

pub(super) fn workloads(usage: &Usage) -> Markup {
    let rows = usage.policy.iter().take(MOST_WORKLOADS).map(|row| {
        let withdrawn = row
            .withdrawn
            .as_ref()
            .map(|run| format!("{} on {}, at {}", run.cause, run.profile, run.at));
        PageRow::plain(cells([
            row.workload.clone(),
            row.runs_applied.to_string(),
            row.runs_tried.to_string(),
            withdrawn.unwrap_or("no".into()),
        ]))
    });
    html! {
        @if !usage.policy.is_empty() {
            section.card { h2 { "What the policy did" } (table(&["Workload", "Runs applied#", "Runs tried#", "Withdrawn"], rows)) (cut_short(MOST_WORKLOADS, usage.policy.len())) }
        }
    }
}

fn queues(status: &PolicyStatus) -> Markup {
    let wait = |stretch: QueueStretch| stretch.mean_wait_s().map_or("-".into(), show_wait);
    let rows = status.queues.iter().map(|queue| {
        let name = format!("{} {}", queue.gpu, queue.profile);
        let instances = queue.instances.to_string();
        PageRow::plain(cells([
            name,
            instances,
            wait(queue.before),
            wait(queue.since),
            or_dash(queue.before.held),
            or_dash(queue.since.held),
        ]))
    });
    let headings = [
        "Offer",
        "Instances today#",
        "Mean wait before#",
        "Since#",
        "Held on average before#",
        "Since#",
    ];
    html! {
        section.card {
            h2 { "The real queues" }
            p.caption {
                @if let Some(at) = status.first_job_at { "Before and since the policy's first job, at " (show_time(at)) ". " }
                @else { "The history has no job that the policy moved. " }
                "Only the last 30 days count."
            }
            (table(&headings, rows))
        }
    }
}

fn last_renewal(renewal: &Renewal) -> String {
    let at = show_time(renewal.renewed_at);
    if renewal.mode == Mode::Off {
        return format!("Turned off at {at}");
    }
    format!(
        "Renewed at {at} in mode {}, to move {} until {}",
        renewal.mode.name(),
        show_count(renewal.applying as usize, "workload"),
        show_time(renewal.expires_at)
    )
}

fn rewriting_tile(status: &PolicyStatus) -> Markup {
    if status.renewals.is_empty() {
        return tile("Rewriting", "Not known", "No renewal has reported a policy");
    }
    let state = if status.is_in_force {
        "In force"
    } else {
        "Not in force"
    };
    let detail = status.renewals.iter().map(last_renewal).join(". ");
    tile("Rewriting", state, &detail)
}

fn taken_back(status: &PolicyStatus) -> Markup {
    let rows = status.taken_back.iter().map(|row| {
        PageRow::plain(cells([
            row.workload.clone(),
            row.gpu.clone(),
            sentence(&row.why),
        ]))
    });
    html! {
        @if !status.taken_back.is_empty() {
            section.card { h2 { "Taken back" } (table(&["Workload", "GPU", "Why"], rows)) }
        }
    }
}

pub(crate) fn body(status: &PolicyStatus, usage: &Usage) -> Markup {
    html! {
        h1 { "Policy" }
        @for warning in status.renewals.iter().flat_map(|last| &last.warnings) { p.banner role="alert" { (sentence(warning)) } }
        @for pause in &status.pauses { p.banner { "The policy is paused " (pause) "." } }
        div.tiles {
            (rewriting_tile(status))
            (tile("Jobs moved", &status.jobs_moved.to_string(), "in the whole history"))
            (tile("Jobs stuck", &status.jobs_stuck.to_string(), "of those sent in the last day"))
        }
        (taken_back(status))
        (queues(status))
        (workloads(usage))
    }
}
