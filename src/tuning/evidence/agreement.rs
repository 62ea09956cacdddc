//! Whether the runs under one name can be one job's.

use itertools::Itertools;

use super::{
    Evidence,
    load::Load,
    timings::{Measured, Timings},
};
use crate::{
    hardware::Size,
    tuning::{Sorted, codes::Metric},
};

/// Repeats further apart than this are different jobs. Published repeats of host-bound jobs differ by up to 40%.
pub(crate) const REPEATS_AGREE: f64 = 1.5;
/// Published jobs slow down by up to 1.45 times their loss of SMs and bandwidth. This adds what repeats differ by.
pub(crate) const SLOWER_THAN_ITS_LOSS: f64 = 2.2;
/// The most by which a published curve is faster on a smaller size is 1.6.
const FASTER_WHEN_SMALLER: f64 = 1.75;
/// The same limit where outcomes are unknown, since a crash looks just like it.
const FASTER_WHEN_UNKNOWN: f64 = 1.15;
/// MIGER's busy SM-seconds stay well within this factor across sizes.
const SM_SECONDS_AGREE: f64 = 2.0;

fn repeats_agree(measured: &Measured) -> bool {
    measured.spread <= REPEATS_AGREE
}

fn is_too_fast(smaller: &Measured, larger: &Measured) -> bool {
    let limit = if smaller.is_unverified() {
        FASTER_WHEN_UNKNOWN
    } else {
        FASTER_WHEN_SMALLER
    };
    larger.median - smaller.median > limit.ln()
}

impl Timings<'_> {
    /// False where one name seems to hide different jobs. Durations without `work` are all that can be fooled so.
    pub fn agrees(&self, evidence: &Evidence) -> bool {
        self.is_of_equal_work()
            || (self.looks_like_one_job(evidence) && !self.slows_inexplicably(evidence))
    }

    /// Whether all that is odd is a smaller size that was far too slow. That is another job, or a job that the
    /// counters do not describe.
    pub fn refutes_counters(&self, evidence: &Evidence) -> bool {
        !self.is_of_equal_work()
            && self.slows_inexplicably(evidence)
            && self.looks_like_one_job(evidence)
    }

    /// The log time on a size, if it was measured there by runs that are alike.
    pub fn steady_median(&self, size: Size) -> Option<f64> {
        Some(
            self.sizes[size]
                .as_ref()
                .filter(|measured| measured.direct && repeats_agree(measured))?
                .median,
        )
    }

    fn is_of_equal_work(&self) -> bool {
        self.metric != Metric::DurationS || self.per_work
    }

    fn slows_inexplicably(&self, evidence: &Evidence) -> bool {
        self.measured()
            .array_combinations()
            .any(|[(smaller, slow), (larger, fast)]| {
                let loss = evidence.gpu[larger]
                    .resources
                    .log_loss(evidence.gpu[smaller].resources);
                slow.median - fast.median > loss + SLOWER_THAN_ITS_LOSS.ln()
            })
    }

    fn looks_like_one_job(&self, evidence: &Evidence) -> bool {
        let measured = self.measured().map(|(_, measured)| measured);
        let sm_seconds = self
            .measured()
            .filter_map(|(size, _)| self.sm_seconds(evidence, size))
            .collect_vec();
        measured.clone().all(repeats_agree)
            && !measured
                .array_combinations()
                .any(|[smaller, larger]| is_too_fast(smaller, larger))
            && sm_seconds
                .iter()
                .array_combinations()
                .all(|[a, b]| (a - b).abs() <= SM_SECONDS_AGREE.ln())
    }

    /// Whether it is slower than `other` on a size that is no smaller, so that `other` is of a smaller job.
    pub(super) fn outlasts(&self, other: &Self) -> bool {
        self.measured().any(|(size, ours)| {
            other
                .measured()
                .any(|(at, theirs)| at <= size && ours.median > theirs.median + REPEATS_AGREE.ln())
        })
    }

    /// One run of unknown outcome on a smaller size may have died early. Unless SM counters can vouch for it, it
    /// only shows that the job takes at least that long.
    pub(super) fn set_aside_possible_crashes(&mut self, evidence: &Evidence) {
        if self.metric != Metric::DurationS {
            return;
        }
        let Some((largest, _)) = self.measured().next_back() else {
            return;
        };
        for size in evidence.gpu.sizes().filter(|size| *size < largest) {
            let is_lone = self.sizes[size]
                .as_ref()
                .is_some_and(|timing| timing.runs.len() == 1 && timing.is_unverified());
            if is_lone
                && [size, largest]
                    .iter()
                    .any(|size| self.sm_seconds(evidence, *size).is_none())
            {
                self.floors[size] = self.sizes[size].take().map(|lone| lone.median);
            }
        }
    }

    /// The log of the typical run's busy SM-seconds, which the same work keeps about constant on any size.
    fn sm_seconds(&self, evidence: &Evidence, size: Size) -> Option<f64> {
        let (sms, runs) = (
            evidence.gpu[size].resources.sms,
            &self.sizes[size].as_ref()?.runs,
        );
        let each = runs
            .iter()
            .filter_map(|(run, seconds)| Some(seconds * Load::of(evidence.gpu, run).sm? * sms));
        Sorted::new(each).map(|each| each.log_median())
    }
}
