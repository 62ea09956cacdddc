//! Notices when a workload's recent runs stop matching its earlier ones.

use itertools::Itertools;

use crate::{
    model::{Outcome, Run},
    tuning::lists::Sorted,
};

/// Runs in a row that must differ from the earlier ones before the workload counts as changed.
const RUNS_TO_CHANGE: usize = 3;
/// Runs within this factor match: three times the 10% by which published repeats differ at the 90th percentile.
pub(crate) const MATCHING: f64 = 1.3;

/// The time per unit of work of a run that ended by itself, in whichever metric it has.
pub(crate) fn pace(run: &Run) -> Option<f64> {
    let per_work = run
        .duration_s
        .get()
        .map(|seconds| seconds / run.work.get().unwrap_or(1.0));
    let pace = per_work
        .or(run.throughput.get().map(f64::recip))
        .or(run.latency_ms.get());
    pace.filter(|pace| pace.is_normal() && matches!(run.outcome, Outcome::Ok | Outcome::Unknown))
}

struct Paced {
    started_at: Option<i64>,
    pace: f64,
    completed: bool,
}

fn newest_first(runs: &[&Run]) -> Vec<Paced> {
    let paced = |run: &&Run| {
        Some(Paced {
            started_at: run.started_at,
            pace: pace(run)?,
            completed: run.outcome == Outcome::Ok,
        })
    };
    let real = runs.iter().filter(|run| !run.is_trial()).filter_map(paced);
    real.sorted_by(|a, b| {
        b.started_at
            .cmp(&a.started_at)
            .then(a.pace.total_cmp(&b.pace))
    })
    .collect()
}

/// How many of the first runs are dated, and match each other.
fn matching_count(runs: &[Paced]) -> usize {
    let (mut fastest, mut slowest) = (f64::MAX, 0.0_f64);
    for (count, run) in runs.iter().enumerate() {
        (fastest, slowest) = (fastest.min(run.pace), slowest.max(run.pace));
        if run.started_at.is_none() || slowest > MATCHING * fastest {
            return count;
        }
    }
    runs.len()
}

/// When the recent runs on one size stopped matching the earlier ones, if they did.
pub(crate) fn changed_at(runs: &[&Run]) -> Option<i64> {
    if runs.iter().all(|run| run.started_at.is_none()) {
        return None;
    }
    let runs = newest_first(runs);
    let (recent, earlier) = runs.split_at(matching_count(&runs));
    let since = recent.last()?.started_at;
    if recent.len() < RUNS_TO_CHANGE || earlier.len() < 2 || earlier[0].started_at >= since {
        return None;
    }
    let before = Sorted::new(earlier.iter().take(2 * RUNS_TO_CHANGE).map(|run| run.pace))?;
    let now = Sorted::new(recent.iter().map(|run| run.pace))?.median();
    let (fastest, slowest) = (before.below(0.9), before.above(0.9));
    let was_steady = slowest <= MATCHING * fastest;
    let is_slower = now > MATCHING * slowest;
    // A string of short runs of unknown outcome may be a crash loop.
    let is_faster = now * MATCHING < fastest && recent.iter().all(|run| run.completed);
    if was_steady && (is_slower || is_faster) {
        since
    } else {
        None
    }
}
