//! Holds each run against its own time limit. Jobs under one name may differ in length, and ask for limits to suit.
//! It knows nothing of a partition's limits, or of speeds on other sizes.

use itertools::Itertools;
use ordered_float::OrderedFloat;

use super::prevalence::STREAK;
use crate::{
    hardware::{Gpu, Size},
    model::{Outcome, Run},
    tuning::evidence::recency::Recency,
};

/// Up to this part of the runs may time out because they hung, and not because they were long. The figure is a judgement.
const MAY_HAVE_HUNG: f64 = 0.1;

/// How near a workload's runs came to their time limits.
#[derive(Debug, Clone, Copy)]
pub(crate) struct TightestLimit {
    /// The size of the latest run that ended within a limit. Only the runs on that size count.
    pub size: Size,
    /// The least of those runs' limits, each as a multiple of its run's length.
    pub margin: f64,
    /// Whether those runs all have one limit, which the next run will then have too.
    pub is_one_limit: bool,
}

/// A job that had a time limit, and either ended by itself or ran into it.
struct JobWithLimit {
    start: Recency,
    size: Size,
    seconds: f64,
    limit_s: f64,
    timed_out: bool,
}

impl JobWithLimit {
    /// Pairs a job's time limit with the `seconds` that the limit had to cover. None for a trial, a crash, a job that
    /// is still going or took no time, and one whose size or limit is unknown.
    fn new(gpu: &Gpu, run: &Run, seconds: f64) -> Option<Self> {
        let timed_out = match run.outcome {
            Outcome::Timeout => true,
            Outcome::Ok | Outcome::Unknown => false,
            Outcome::Running | Outcome::Failed | Outcome::Oom => return None,
        };
        if run.is_trial_or_unstarted() || seconds == 0.0 {
            return None;
        }
        Some(Self {
            start: Recency::of_start(run),
            size: gpu.size_named(&run.profile)?,
            seconds,
            limit_s: run.time_limit_s.get()?,
            timed_out,
        })
    }
}

/// Returns the time limit that the owner has settled on: the latest [`STREAK`] jobs share it, and no earlier job had
/// more. None if there is no such limit, there are fewer jobs, or any of those latest is undated. The jobs must be
/// sorted oldest first.
fn settled_limit(oldest_first: &[JobWithLimit]) -> Option<f64> {
    let latest = oldest_first.last_chunk::<STREAK>()?;
    if !latest.iter().all(|job| job.start.is_dated()) {
        return None;
    }
    let mut latest_limits = latest.iter().map(|job| job.limit_s);
    let limit_s = latest_limits.all_equal_value().ok()?;
    if oldest_first.iter().any(|job| job.limit_s > limit_s) {
        return None;
    }
    Some(limit_s)
}

/// Removes the jobs that timed out if they are at most [`MAY_HAVE_HUNG`] of all jobs, since so few may have hung and
/// not been too long.
fn drop_rare_timeouts(jobs: &mut Vec<JobWithLimit>) {
    let timeouts = jobs.iter().filter(|job| job.timed_out).count();
    if timeouts as f64 <= MAY_HAVE_HUNG * jobs.len() as f64 {
        jobs.retain(|job| !job.timed_out);
    }
}

/// Returns how near a workload's jobs came to their time limits: the least ratio of limit to length, on the size of the
/// latest job that ended in time. Each of the `jobs` comes with the seconds that its limit had to cover. Trials,
/// crashes, rare timeouts and jobs without a limit are ignored. None if no job ended within a limit.
pub(super) fn tightest_limit<'a>(
    gpu: &Gpu,
    jobs: impl Iterator<Item = (&'a Run, f64)>,
) -> Option<TightestLimit> {
    let mut jobs = jobs
        .filter_map(|(run, seconds)| JobWithLimit::new(gpu, run, seconds))
        .collect_vec();
    jobs.sort_by_key(|job| (job.start, job.size, OrderedFloat(job.limit_s)));
    let size = jobs.iter().rfind(|job| !job.timed_out)?.size;
    jobs.retain(|job| job.size == size);

    // The next run will have the settled limit, so the earlier jobs are held against that too.
    if let Some(limit_s) = settled_limit(&jobs) {
        for job in &mut jobs {
            job.limit_s = limit_s;
        }
    }
    drop_rare_timeouts(&mut jobs);
    let margins = jobs.iter().map(|job| job.limit_s / job.seconds);
    Some(TightestLimit {
        size,
        margin: margins.reduce(f64::min)?,
        is_one_limit: jobs.iter().map(|job| job.limit_s).all_equal(),
    })
}
