//! Pods with one parent, which may be the parts of one distributed job.

use itertools::Itertools;

use super::odd_runs::prevails;
use crate::{hardware::FULL, model::Run};

/// One pod may pull its image for this much longer than another.
const START_TOGETHER_MS: i64 = 10 * 60_000;
const END_TOGETHER_MS: i64 = 5 * 60_000;

/// The dated runs by parent, each family in the order of its starts.
fn by_family<'a>(runs: &[&'a Run]) -> Vec<&'a Run> {
    let dated = runs.iter().copied().filter(|run| run.started_at.is_some());
    dated
        .sorted_by_key(|run| (&run.parent_id, run.started_at, run.ended_at(), &run.job_id))
        .collect()
}

fn overlap(first: &Run, second: &Run) -> bool {
    first.parent_id == second.parent_id
        && first.job_id != second.job_id
        && first.ended_at() > second.started_at
}

fn start_and_end_together(first: &Run, second: &Run) -> bool {
    let within = |a: Option<i64>, b: Option<i64>, most: i64| {
        a.zip(b).is_some_and(|(a, b)| (a - b).abs() <= most)
    };
    overlap(first, second)
        && within(first.started_at, second.started_at, START_TOGETHER_MS)
        && within(first.ended_at(), second.ended_at(), END_TOGETHER_MS)
}

/// A tool for distributed jobs can also run a single pod.
pub(super) fn is_always_one_pod(runs: &[&Run]) -> bool {
    let is_pod =
        |run: &&Run| run.parent_id.is_some() || (run.kind.is_none() && run.job_id.is_some());
    runs.iter()
        .all(|run| is_pod(run) && run.started_at.is_some())
        && !by_family(runs)
            .iter()
            .tuple_windows()
            .any(|(first, second)| overlap(first, second))
}

/// A run that worked on a slice shows that the pods are independent, since slices cannot work together.
pub(super) fn run_together(runs: &[&Run]) -> bool {
    let worked_on_slice = runs
        .iter()
        .any(|run| run.profile != FULL && run.outcome.did_work() && !run.is_trial());
    if worked_on_slice || runs.iter().all(|run| run.parent_id.is_none()) {
        return false;
    }
    let pairs = by_family(runs)
        .into_iter()
        .filter(|run| run.parent_id.is_some())
        .tuple_windows();
    let together = pairs.filter(|(first, second)| start_and_end_together(first, second));
    let together: foldhash::HashSet<_> = together
        .flat_map(|(a, b)| [a, b])
        .map(std::ptr::from_ref)
        .collect();
    let is_together = |run: &Run| together.contains(&std::ptr::from_ref(run));
    let latest_start = runs.iter().map(|run| run.started_at).max().flatten();
    prevails(runs, is_together)
        || runs
            .iter()
            .any(|run| run.started_at == latest_start && is_together(run))
}
