//! Says where a plan from runs could mislead, because of what it left out. A caution must not change the plan.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::{
    model::{Period, display::show_time, period::DAY_MS, plan::Plan},
    usage::DecidedWorkload,
};

/// For a replay that had time only for the jobs from `since` on, in epoch milliseconds.
pub(super) fn replay_cut_short(since: i64) -> String {
    let since = show_time(since);
    format!(
        "There was time to replay only the jobs from {since} on. A longer --time-limit replays more"
    )
}

/// What the history of `period` is too thin to show. A plan that replayed no jobs needs no such caution.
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

/// A period with an unknown start or end is not taken to be short.
fn is_under_a_day(period: Period) -> bool {
    match (period.since, period.until) {
        (Some(since), Some(until)) => until - since < DAY_MS,
        _ => false,
    }
}

/// For a plan that was asked about `only_model`: names the fleet's other models whose jobs it ignored.
///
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
