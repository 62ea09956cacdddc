//! Pods with one parent, which may be the parts of one distributed job.
//! It knows only when pods ran, and nothing of whether they talk to each other.

use itertools::Itertools;

use super::prevalence::prevails_by_index;
use crate::{hardware::FULL, model::Run, tuning::evidence::recency::Recency};

/// One pod may pull its image for this much longer than another.
const START_TOGETHER_MS: i64 = 10 * 60_000;
const END_TOGETHER_MS: i64 = 5 * 60_000;

/// Returns the indices of the dated runs, sorted by parent and then by start. The runs without a parent are one group.
/// The job id only makes the order independent of the input's.
fn indices_by_parent(runs: &[&Run]) -> impl Iterator<Item = usize> {
    let dated = (0..runs.len()).filter(|index| runs[*index].started_at.is_some());
    dated.sorted_by_key(|index| {
        let run = runs[*index];
        let lasted = (Recency::of_start(run), Recency::of_end(run));
        (&run.parent_id, lasted, &run.job_id)
    })
}

/// Whether these are two different pods of one parent, and `second` started before `first` ended. Two runs without a
/// parent count as having the same one. `first` must not have started after `second`. False if either time is unknown.
fn overlap(first: &Run, second: &Run) -> bool {
    let (Some(first_end), Some(second_start)) = (first.ended_at(), second.started_at) else {
        return false;
    };
    first.parent_id == second.parent_id && first.job_id != second.job_id && first_end > second_start
}

/// Whether two pods of one parent overlapped, and both started and ended within a few minutes of each other. False if
/// any start or end is unknown.
fn start_and_end_together(first: &Run, second: &Run) -> bool {
    let are_within = |a: Option<i64>, b: Option<i64>, most_ms: i64| match (a, b) {
        (Some(a), Some(b)) => (a - b).abs() <= most_ms,
        _ => false,
    };
    overlap(first, second)
        && are_within(first.started_at, second.started_at, START_TOGETHER_MS)
        && are_within(first.ended_at(), second.ended_at(), END_TOGETHER_MS)
}

/// Whether a run is a single pod: it has a parent, or has a job id and no recorded kind. Any other record may be of a
/// whole job with several pods.
fn is_pod(run: &Run) -> bool {
    run.parent_id.is_some() || (run.kind.is_none() && run.job_id.is_some())
}

/// Whether the workload never had two pods at once, as when a tool for distributed jobs runs a single pod.
/// False if any run is undated, or may not be a pod.
pub(super) fn is_always_one_pod(runs: &[&Run]) -> bool {
    let is_dated_pod = |run: &&Run| is_pod(run) && run.started_at.is_some();
    if !runs.iter().all(is_dated_pod) {
        return false;
    }
    let mut pairs = indices_by_parent(runs).tuple_windows();
    !pairs.any(|(first, second)| overlap(runs[first], runs[second]))
}

/// Returns, for each run, whether it started and ended together with another pod of its parent. False for a run without
/// a parent or without dates.
fn which_ran_with_sibling(runs: &[&Run]) -> Vec<bool> {
    let mut ran_with_sibling = vec![false; runs.len()];
    let with_parent = indices_by_parent(runs).filter(|index| runs[*index].parent_id.is_some());
    for (first, second) in with_parent.tuple_windows() {
        if start_and_end_together(runs[first], runs[second]) {
            ran_with_sibling[first] = true;
            ran_with_sibling[second] = true;
        }
    }
    ran_with_sibling
}

/// Whether the workload's pods start and end together, as a rule or in its latest run, and so may be one distributed
/// job. False without parents or dates, and if any run other than a trial worked on a slice.
pub(super) fn run_together(runs: &[&Run]) -> bool {
    // Slices cannot work together, so a run that worked on one shows that the pods are independent.
    let worked_on_slice = runs.iter().any(|run| {
        run.profile != FULL && run.outcome.may_have_worked() && !run.is_trial_or_unstarted()
    });
    if worked_on_slice || runs.iter().all(|run| run.parent_id.is_none()) {
        return false;
    }
    let Some(latest_start) = runs.iter().filter_map(|run| run.started_at).max() else {
        return false;
    };
    let ran_with_sibling = which_ran_with_sibling(runs);
    let is_latest_with_sibling =
        |index: usize| ran_with_sibling[index] && runs[index].started_at == Some(latest_start);
    prevails_by_index(runs, |index| ran_with_sibling[index])
        || (0..runs.len()).any(is_latest_with_sibling)
}
