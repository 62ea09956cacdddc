//! Says where a plan from runs could mislead, because of what it left out. A caution must not change the plan.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::{
    model::{Period, display::show_time, period::DAY_MS, plan::Plan},
    usage::DecidedWorkload,
};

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

/// Returns the caution that a plan for `only_model` ignored the jobs on the fleet's other GPU models, which it names.
/// None if no workload ran on any other model of the fleet.
pub(super) fn other_models_left_out(
    plan: &Plan,
    workloads: &[DecidedWorkload],
    only_model: &str,
) -> Option<String> {
    let models_with_runs: BTreeSet<_> = workloads
        .iter()
        .map(|decided| decided.advice().gpu.as_str())
        .collect();
    let others = plan
        .gpus()
        .map(|gpu| gpu.model.as_str())
        .filter(|model| *model != only_model && models_with_runs.contains(model))
        .unique()
        .join(" and ");
    if others.is_empty() {
        return None;
    }
    Some(format!(
        "The jobs on {others} were left out, so those GPUs may be needed after all"
    ))
}
