//! Keeps one odd run from deciding a workload. It reads no memory peak: an odd run's peak, or its running out of
//! memory, still counts.

use std::borrow::Cow;

use itertools::Itertools;

use super::{
    borrowed,
    prevalence::{STREAK, prevails},
};
use crate::{
    hardware::{FULL, MIXED, SHARD},
    model::{Outcome, Run, run::TRIAL},
    tuning::Sorted,
};

/// No profile is ten times as fast as another, so a run under this part of the usual length did less work.
const SHORT_TRY: f64 = 0.1;

/// Rewrites a run as a failed trial without a time limit or a deadline, so that it says nothing of speed or of what the
/// workload asks for. A run that ran out of memory keeps that outcome.
fn set_aside(run: &mut Run) {
    run.scheduler = Some(TRIAL.into());
    if run.outcome != Outcome::Oom {
        run.outcome = Outcome::Failed;
    }
    run.time_limit_s = None.into();
    run.target_s = None.into();
}

/// Whether a run had several whole GPUs, instances of different profiles, or shards.
fn has_odd_width(run: &Run) -> bool {
    run.spans_gpus() || matches!(run.profile.as_str(), MIXED | SHARD)
}

/// Splits the runs that are not trials in two: those with an odd width (several whole GPUs, mixed profiles or shards),
/// and the rest. The group that does not describe the workload today is rewritten as failed trials, so that it does not
/// decide the sizing. Returns how many runs were rewritten.
pub(super) fn set_aside_odd_widths(runs: &mut [Cow<Run>]) -> usize {
    if !runs.iter().any(|run| has_odd_width(run)) {
        return 0;
    }
    let mut real = borrowed(runs);
    real.retain(|run| !run.is_trial_or_unstarted());
    let odd_width_prevails = prevails(&real, has_odd_width);

    let mut count = 0;
    for run in runs {
        if run.is_trial_or_unstarted() || has_odd_width(run) == odd_width_prevails {
            continue;
        }
        let run = run.to_mut();
        set_aside(run);
        // Only a run on one known profile is evidence, so this lets the run's memory peak count.
        if !odd_width_prevails && run.outcome != Outcome::Oom {
            run.profile = FULL.into();
            run.gpu_count = None;
            run.device_readings = None;
        }
        count += 1;
    }
    count
}

/// Returns a run's duration, if it can be compared with other runs'. None for a trial, an undated run, a run that
/// states its own `work`, and one whose outcome is neither success nor unknown.
fn comparable_length(run: &Run) -> Option<f64> {
    let ended_by_itself = matches!(run.outcome, Outcome::Ok | Outcome::Unknown);
    if !ended_by_itself
        || run.is_trial_or_unstarted()
        || run.started_at.is_none()
        || run.work.get().is_some()
    {
        return None;
    }
    run.duration_s.get()
}

/// Rewrites short tries as failed trials, and returns how many there were. A short try is on a profile that has fewer
/// than [`STREAK`] runs, and lasted under [`SHORT_TRY`] of the median duration on the other, usual profiles. Undated
/// runs are never tries, and without a usual duration nothing is changed.
pub(super) fn set_aside_short_tries(runs: &mut [Cow<Run>]) -> usize {
    let has_one_profile = runs.iter().map(|run| &run.profile).all_equal();
    if has_one_profile || runs.iter().all(|run| run.started_at.is_none()) {
        return 0;
    }
    let runs_on = runs.iter().counts_by(|run| run.profile.clone());
    let is_on_usual_profile = |run: &Run| runs_on[&run.profile] >= STREAK;
    let usual_lengths = runs
        .iter()
        .filter(|run| is_on_usual_profile(run))
        .filter_map(|run| comparable_length(run));
    let Some(usual_lengths) = Sorted::new(usual_lengths) else {
        return 0;
    };
    let too_short_s = SHORT_TRY * usual_lengths.median();

    let mut count = 0;
    for run in runs {
        let is_short = comparable_length(run).is_some_and(|seconds| seconds < too_short_s);
        if is_short && !is_on_usual_profile(run) {
            set_aside(run.to_mut());
            count += 1;
        }
    }
    count
}
