//! Notices when a workload's recent runs stop matching its earlier ones. It compares runs on one size, and knows
//! nothing of other sizes or of counters.

use itertools::Itertools;

use super::recency::Recency;
use crate::{
    model::{Outcome, Run},
    tuning::lists::Sorted,
};

/// Runs in a row that must differ from the earlier ones before the workload counts as changed.
const RUNS_TO_CHANGE: usize = 3;
/// The recent runs are held against at least, and at most, this many of the runs just before them.
const FEWEST_EARLIER_RUNS: usize = 2;
const MOST_EARLIER_RUNS: usize = 2 * RUNS_TO_CHANGE;
/// Runs within this factor match: three times the 10% by which published repeats differ at the 90th percentile.
pub(crate) const MATCHING: f64 = 1.3;

/// Returns a run's time per unit of work: from its duration, else its throughput, else its latency. A run that states
/// no work did one unit. None if it has none of the three, if its outcome is neither success nor unknown, or if the
/// result is zero or infinite.
pub(crate) fn pace(run: &Run) -> Option<f64> {
    if !matches!(run.outcome, Outcome::Ok | Outcome::Unknown) {
        return None;
    }
    let pace = if let Some(seconds) = run.duration_s.get() {
        seconds / run.work.get().unwrap_or(1.0)
    } else if let Some(throughput) = run.throughput.get() {
        throughput.recip()
    } else {
        run.latency_ms.get()?
    };
    // A pace of zero, or an infinite one, cannot be compared by a factor.
    pace.is_normal().then_some(pace)
}

/// A run that has a [`pace`].
struct PacedRun {
    start: Recency,
    pace: f64,
    completed: bool,
}

impl PacedRun {
    /// Returns a run's start and its time per unit of work. None if the run has no [`pace`].
    fn of(run: &Run) -> Option<Self> {
        Some(Self {
            start: Recency::of_start(run),
            pace: pace(run)?,
            completed: run.outcome == Outcome::Ok,
        })
    }
}

/// Returns the runs that have a pace (a time per unit of work) and are not trials, newest first and undated last. Among
/// runs that started together, the fastest is first.
fn newest_first(runs: &[&Run]) -> Vec<PacedRun> {
    runs.iter()
        .filter(|run| !run.is_trial_or_unstarted())
        .filter_map(|run| PacedRun::of(run))
        .sorted_by(|a, b| b.start.cmp(&a.start).then(a.pace.total_cmp(&b.pace)))
        .collect()
}

/// Returns how many runs at the start of the list are dated, and have paces within a factor of [`MATCHING`] of each
/// other.
fn matching_count(runs: &[PacedRun]) -> usize {
    let mut fastest = f64::MAX;
    let mut slowest = 0.0_f64;
    for (count, run) in runs.iter().enumerate() {
        fastest = fastest.min(run.pace);
        slowest = slowest.max(run.pace);
        if !run.start.is_dated() || slowest > MATCHING * fastest {
            return count;
        }
    }
    runs.len()
}

/// Whether the last few `earlier` runs had a steady pace, and the `recent` runs' median pace is clearly slower or
/// faster. Faster counts only if every recent run is known to have completed. `earlier` must be sorted newest first.
/// False if either list is empty.
fn has_new_pace(recent: &[PacedRun], earlier: &[PacedRun]) -> bool {
    let just_before = earlier.iter().take(MOST_EARLIER_RUNS);
    let Some(paces_before) = Sorted::new(just_before.map(|run| run.pace)) else {
        return false;
    };
    let Some(paces_now) = Sorted::new(recent.iter().map(|run| run.pace)) else {
        return false;
    };
    let fastest_before = paces_before.below(0.9);
    let slowest_before = paces_before.above(0.9);
    let now = paces_now.median();

    let was_steady = slowest_before <= MATCHING * fastest_before;
    let is_slower = now > MATCHING * slowest_before;
    // A string of short runs of unknown outcome may be a crash loop.
    let is_faster = now * MATCHING < fastest_before && recent.iter().all(|run| run.completed);
    was_steady && (is_slower || is_faster)
}

/// Returns when the workload's speed changed, given its runs on one size: the start of the first of the latest runs
/// that match each other and clearly differ from those before. None if there is no such change, or too few runs on
/// either side to show it. Undated runs can only be among the earlier ones.
pub(crate) fn changed_at(runs: &[&Run]) -> Option<Recency> {
    if runs.iter().all(|run| run.started_at.is_none()) {
        return None;
    }
    let runs = newest_first(runs);
    let (recent, earlier) = runs.split_at(matching_count(&runs));
    if recent.len() < RUNS_TO_CHANGE || earlier.len() < FEWEST_EARLIER_RUNS {
        return None;
    }
    let first_recent = recent.last()?;
    let last_earlier = earlier.first()?;
    // Runs that started together and differ are different jobs, and not a change.
    if last_earlier.start >= first_recent.start {
        return None;
    }
    has_new_pace(recent, earlier).then_some(first_recent.start)
}
