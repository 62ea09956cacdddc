//! Holds each run against its own time limit. Jobs under one name may differ in length, and ask for limits to suit.

use itertools::Itertools;

use super::odd_runs::STREAK;
use crate::{
    hardware::{Gpu, Size},
    model::{Outcome, Run},
};

/// How near a workload's runs came to their time limits.
#[derive(Debug, Clone, Copy)]
pub(crate) struct TightestLimit {
    /// The size of its latest run that ended within a limit. Only the runs on that size count.
    pub size: Size,
    /// The least of their limits, each as a multiple of its run's length.
    pub margin: f64,
    /// Whether they all have one limit, which the next run will then have too.
    pub is_one_limit: bool,
}

struct Ended {
    started_at: Option<i64>,
    size: Size,
    seconds: f64,
    limit_s: f64,
}

fn ended(gpu: &Gpu, run: &Run) -> Option<Ended> {
    if !matches!(run.outcome, Outcome::Ok | Outcome::Unknown) || run.is_trial() {
        return None;
    }
    let seconds = run.duration_s.get().filter(|seconds| *seconds > 0.0)?;
    let limit_s = run.time_limit_s.get()?;
    Some(Ended { started_at: run.started_at, size: gpu.size_named(&run.profile)?, seconds, limit_s })
}

/// The limit of the latest few runs, if they share one and no earlier run had more. Its owner has then raised it for good.
fn raised_limit(oldest_first: &[Ended]) -> Option<f64> {
    let latest = oldest_first.last_chunk::<STREAK>()?;
    let limit_s = latest.iter().map(|ended| ended.limit_s).all_equal_value().ok()?;
    let is_dated = latest.iter().all(|ended| ended.started_at.is_some());
    (is_dated && oldest_first.iter().all(|ended| ended.limit_s <= limit_s)).then_some(limit_s)
}

/// `runs` are attempts, not yet joined, since a scheduler limits each attempt. None if none ended within a limit.
pub(super) fn tightest(gpu: &Gpu, runs: &[&Run]) -> Option<TightestLimit> {
    let mut all = runs.iter().filter_map(|run| ended(gpu, run)).collect_vec();
    all.sort_by_key(|ended| (ended.started_at, ended.size, ended.limit_s.to_bits()));
    let size = all.last()?.size;
    all.retain(|ended| ended.size == size);
    if let Some(raised) = raised_limit(&all) {
        all.iter_mut().for_each(|ended| ended.limit_s = raised);
    }
    Some(TightestLimit {
        size,
        margin: all.iter().map(|ended| ended.limit_s / ended.seconds).reduce(f64::min)?,
        is_one_limit: all.iter().map(|ended| ended.limit_s).all_equal(),
    })
}
