//! How busy a workload keeps its device, and the part of its GPU time that a move would free. It counts no hours.

use super::Assessment;
use crate::{
    hardware::{Gpu, ProfileId},
    model::{
        Run,
        codes::{Metric, Verdict},
        rounding::tidy,
    },
    tuning::Sorted,
};

/// A run of unknown length weighs this many GPU-seconds, so that a benchmark's runs all count alike.
const LEAST_WEIGHT: f64 = 1e-6;

/// The mean of the runs' activities, weighted by their GPU time. None if no run has a reading.
pub(crate) fn activity(gpu: &Gpu, runs: &[&Run]) -> Option<f64> {
    let mut busy_times = Vec::with_capacity(runs.len());
    let mut weights = Vec::with_capacity(runs.len());
    for run in runs {
        if let Some(activity) = run.mean_activity() {
            let weight = run.gpu_seconds(gpu).unwrap_or(0.0) + LEAST_WEIGHT;
            busy_times.push(activity * weight);
            weights.push(weight);
        }
    }
    let busy_time = Sorted::new(busy_times)?.sum();
    let all_time = Sorted::new(weights)?.sum();
    Some(tidy(busy_time / all_time))
}

/// The part of a workload's GPU time that a move to a profile would free. Negative where the move costs more.
pub(crate) fn part_savable(assessment: &Assessment, profile: ProfileId) -> f64 {
    if assessment.verdict(profile) == Verdict::Keep {
        return 0.0;
    }
    let slowdown = if assessment.evidence.traits.has_fixed_length() {
        1.0
    } else {
        let there = assessment.shown(profile).median;
        let today = assessment.shown(assessment.evidence.current).median;
        (there - today).exp()
    };
    tidy(1.0 - assessment.share(profile) * slowdown / assessment.held_share())
}

/// How long one run of the size of `--work` takes on the current profile. None without that flag.
pub(crate) fn seconds_of_work(assessment: &Assessment) -> Option<f64> {
    assessment.options.work?;
    let estimate = assessment.estimate(Metric::DurationS, assessment.evidence.current)?;
    Some(estimate.median.exp())
}
