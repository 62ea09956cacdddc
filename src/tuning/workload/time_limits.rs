//! Holds each run against its own time limit. Jobs under one name may differ in length, and ask for limits to suit.

use itertools::Itertools;

use super::odd_runs::STREAK;
use crate::{
    hardware::{Gpu, Size},
    model::{Outcome, Run},
};

/// Up to this part of the runs may time out because they hung, and not because they were long. It is a judgement.
const MAY_HAVE_HUNG: f64 = 0.1;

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
    timed_out: bool,
}

fn ended(gpu: &Gpu, run: &Run, seconds: f64) -> Option<Ended> {
    if !matches!(
        run.outcome,
        Outcome::Ok | Outcome::Unknown | Outcome::Timeout
    ) || run.is_trial()
        || seconds == 0.0
    {
        return None;
    }
    Some(Ended {
        started_at: run.started_at,
        size: gpu.size_named(&run.profile)?,
        seconds,
        limit_s: run.time_limit_s.get()?,
        timed_out: run.outcome == Outcome::Timeout,
    })
}

/// The limit of the latest few runs, if they share one and no earlier run had more. Its owner has then raised it for good.
fn raised_limit(oldest_first: &[Ended]) -> Option<f64> {
    let latest = oldest_first.last_chunk::<STREAK>()?;
    let limit_s = latest
        .iter()
        .map(|ended| ended.limit_s)
        .all_equal_value()
        .ok()?;
    let is_dated = latest.iter().all(|ended| ended.started_at.is_some());
    (is_dated && oldest_first.iter().all(|ended| ended.limit_s <= limit_s)).then_some(limit_s)
}

/// `jobs` come with the seconds that their limits had to cover. None if no job ended within a limit.
pub(super) fn tightest<'a>(
    gpu: &Gpu,
    jobs: impl Iterator<Item = (&'a Run, f64)>,
) -> Option<TightestLimit> {
    let mut all = jobs
        .filter_map(|(run, seconds)| ended(gpu, run, seconds))
        .collect_vec();
    all.sort_by_key(|ended| (ended.started_at, ended.size, ended.limit_s.to_bits()));
    let size = all.iter().rfind(|ended| !ended.timed_out)?.size;
    all.retain(|ended| ended.size == size);
    if let Some(raised) = raised_limit(&all) {
        all.iter_mut().for_each(|ended| ended.limit_s = raised);
    }
    let timeouts = all.iter().filter(|ended| ended.timed_out).count();
    if timeouts as f64 <= MAY_HAVE_HUNG * all.len() as f64 {
        all.retain(|ended| !ended.timed_out);
    }
    Some(TightestLimit {
        size,
        margin: all
            .iter()
            .map(|ended| ended.limit_s / ended.seconds)
            .reduce(f64::min)?,
        is_one_limit: all.iter().map(|ended| ended.limit_s).all_equal(),
    })
}
