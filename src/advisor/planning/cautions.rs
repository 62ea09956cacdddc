//! Says where a plan from runs could mislead, because of what it left out. A caution must not change the plan.

use std::collections::BTreeSet;

use crate::model::{
    Period,
    display::{show_some, show_time},
    period::DAY_MS,
    plan::Plan,
};

pub(super) const CHANGE_TO_MIXED: &str = "The plan changes the MIG strategy from `single` to `mixed`, \
    so that a pod which asks for a whole GPU gets no slice";

/// Returns the caution that there was time to replay only the jobs from `since` on, which is in epoch milliseconds.
pub(super) fn replay_cut_short(since: i64) -> String {
    let since = show_time(since);
    format!(
        "There was time to replay only the jobs from {since} on. A longer --time-limit replays more"
    )
}

/// Returns a caution if no job's real wait is known, and another if `period` is under a day. A period with an open end
/// is not short. Empty for a plan that replayed no jobs.
pub(super) fn thin_history(plan: &Plan, period: Period) -> Vec<String> {
    let mut cautions = Vec::new();
    let Some(replay) = &plan.replay else {
        return cautions;
    };
    if !replay.waits_known {
        cautions.push(
            "No run has a submission time, so the waits are unknown. Each job is replayed from when it started".into(),
        );
    }
    if is_under_a_day(period) {
        cautions.push(
            "The history covers under a day, which is too little to show a site's load".into(),
        );
    }
    cautions
}

/// Whether the period is shorter than a day. False if its start or its end is unknown.
fn is_under_a_day(period: Period) -> bool {
    match (period.since, period.until) {
        (Some(since), Some(until)) => until - since < DAY_MS,
        _ => false,
    }
}

/// Returns a caution that names the partitions in which only whole nodes may be cut. None if there is no such
/// partition, or the plan may cut none of its nodes.
pub(super) fn untyped_jobs(plan: &Plan) -> Option<String> {
    let partitions: BTreeSet<&String> = plan
        .nodes
        .iter()
        .filter(|node| node.gpus.iter().any(|gpu| gpu.left_as_is.is_none()))
        .filter_map(|node| plan.site_before.node(&node.name))
        .filter(|node| node.slice_partition.is_some())
        .flat_map(|node| &node.partitions)
        .collect();
    if partitions.is_empty() {
        return None;
    }
    let names = show_some(partitions.into_iter(), ", ");
    Some(format!(
        "Some jobs are not known to name a GPU type, and one that asks for `gpu:1` could get a slice. \
         So only whole nodes may be cut in {names}, and each then leaves all its partitions for a new one"
    ))
}
