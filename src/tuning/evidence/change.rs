//! Notices when a workload's recent runs stop matching its earlier ones.

use itertools::Itertools;

use crate::{
    model::{Outcome, Run},
    tuning::noise::Sample,
};

/// Runs in a row that must differ from the earlier ones before the workload counts as changed.
const RUNS_TO_CHANGE: usize = 3;
/// Runs within this factor match: three times the 10% by which published repeats differ at the 90th percentile.
pub(crate) const MATCHING: f64 = 1.3;

/// The time per unit of work of a run that ended by itself, in whichever metric it has.
pub(crate) fn pace(run: &Run) -> Option<f64> {
    let per_work = run.duration_s.get().map(|seconds| seconds / run.work.get().unwrap_or(1.0));
    let pace = per_work.or(run.throughput.get().map(f64::recip)).or(run.latency_ms.get());
    pace.filter(|pace| pace.is_normal() && matches!(run.outcome, Outcome::Ok | Outcome::Unknown))
}

/// When the recent runs on one size stopped matching the earlier ones, if they did.
pub(crate) fn changed_at(runs: &[&Run]) -> Option<i64> {
    let mut paces = runs
        .iter()
        .filter(|run| !run.is_trial())
        .filter_map(|run| Some((run.started_at, pace(run)?, run.outcome)))
        .collect_vec();
    paces.sort_by(|a, b| b.0.cmp(&a.0).then(a.1.total_cmp(&b.1)));
    let (mut least, mut most) = (f64::MAX, 0.0_f64);
    let recent = paces.iter().take_while(|(started, pace, _)| {
        (least, most) = (least.min(*pace), most.max(*pace));
        started.is_some() && most <= MATCHING * least
    });
    let (recent, earlier) = paces.split_at(recent.count());
    let since = recent.last().filter(|_| recent.len() >= RUNS_TO_CHANGE)?.0;
    let earlier = &earlier[..earlier.len().min(2 * RUNS_TO_CHANGE)];
    let before = Sample::new(earlier.iter().map(|run| run.1)).filter(|_| earlier.len() >= 2 && earlier[0].0 < since)?;
    let now = Sample::new(recent.iter().map(|run| run.1))?.median();
    let (fastest, slowest) = (before.below(0.9), before.above(0.9));
    // A string of short runs of unknown outcome may be a crash loop.
    let completed = recent.iter().all(|run| run.2 == Outcome::Ok);
    let differs = now > MATCHING * slowest || (completed && now * MATCHING < fastest);
    since.filter(|_| differs && slowest <= MATCHING * fastest)
}
