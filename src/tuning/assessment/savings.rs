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

/// Returns the mean of the runs' activities, weighted by their GPU time. A run without a reading is left out, and one
/// of unknown length weighs next to nothing. None if no run has a reading.
pub(crate) fn activity(gpu: &Gpu, runs: &[&Run]) -> Option<f64> {
    let mut busy_times = Vec::with_capacity(runs.len());
    let mut weights = Vec::with_capacity(runs.len());
    for run in runs {
        if let Some(activity) = run.use_of_all_devices().activity {
            let weight = run.gpu_seconds(gpu).unwrap_or(0.0) + LEAST_WEIGHT;
            busy_times.push(activity * weight);
            weights.push(weight);
        }
    }
    let busy_time = Sorted::new(busy_times)?.sum();
    let all_time = Sorted::new(weights)?.sum();
    Some(tidy(busy_time / all_time))
}

/// Returns the fraction of a workload's GPU time that a move to a profile would free: negative if the move costs more,
/// and 0 for a profile with the same share as the current one. The slowdown there counts, unless the workload's runs
/// last as long on any profile.
pub(crate) fn part_savable(assessment: &Assessment, profile: ProfileId) -> f64 {
    if assessment.verdict(profile) == Verdict::Keep {
        return 0.0;
    }
    let slowdown = if assessment.evidence.traits.has_fixed_length() {
        1.0
    } else {
        let there = assessment.shown_estimate(profile).median;
        let today = assessment
            .shown_estimate(assessment.evidence.current)
            .median;
        (there - today).exp()
    };
    tidy(1.0 - assessment.share(profile) * slowdown / assessment.held_share())
}

/// Returns how long a run with the amount of work that `--work` gives takes on the current profile. None without that
/// flag, or if durations have no forecast.
pub(crate) fn seconds_of_work(assessment: &Assessment) -> Option<f64> {
    assessment.options.work?;
    let estimate = assessment.estimate(Metric::DurationS, assessment.evidence.current)?;
    Some(estimate.median.exp())
}
