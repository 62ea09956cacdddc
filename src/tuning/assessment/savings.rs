//! How busy a workload keeps its device, and the part of its GPU time that a move would free.

use super::Assessment;
use crate::{
    hardware::{Gpu, ProfileId},
    model::Run,
    tuning::{
        Sorted,
        codes::{Metric, Verdict},
        noise::tidy,
    },
};

/// A run of unknown length weighs this many GPU-seconds, so that a benchmark's runs all count alike.
const LEAST_WEIGHT: f64 = 1e-6;

/// The mean of the runs' activities, weighted by their GPU time.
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
    Some(tidy(
        Sorted::new(busy_times)?.sum() / Sorted::new(weights)?.sum(),
    ))
}

impl Assessment<'_> {
    /// The part of its GPU time that a move to `advised` would free.
    pub fn part_savable(&self, advised: ProfileId) -> f64 {
        if self.verdict(advised) == Verdict::Keep {
            return 0.0;
        }
        let stretch = if self.evidence.traits.has_fixed_length() {
            1.0
        } else {
            (self.shown(advised).median - self.shown(self.evidence.current).median).exp()
        };
        tidy(1.0 - self.share(advised) * stretch / self.held_share())
    }

    /// How long one run of the size of `--work` takes on the current profile. None without that flag.
    pub fn seconds_of_work(&self) -> Option<f64> {
        self.options.work?;
        Some(
            self.estimate(Metric::DurationS, self.evidence.current)?
                .median
                .exp(),
        )
    }
}
