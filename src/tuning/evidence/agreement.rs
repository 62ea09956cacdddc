//! Whether the runs under one name can be one job's. It only judges, and knows nothing of what is forecast instead.

use itertools::Itertools;

use super::{
    load::DeviceLoad,
    timings::{SizeMeasurement, Timings},
};
use crate::{
    hardware::{Gpu, Size},
    model::codes::Metric,
    tuning::Sorted,
};

/// Repeats further apart than this are different jobs. Published repeats of host-bound jobs differ by up to 40%.
pub(crate) const MAX_REPEAT_RATIO: f64 = 1.5;
/// Published jobs slow down by up to 1.45 times their loss of SMs and bandwidth. This adds what repeats differ by.
pub(crate) const SLOWER_THAN_ITS_LOSS: f64 = 2.2;
/// The most by which a published curve is faster on a smaller size is 1.6.
const FASTER_WHEN_SMALLER: f64 = 1.75;
/// The limit on being faster on a smaller size where outcomes are unknown, since a crash looks just like a fast run.
const FASTER_WHEN_UNKNOWN: f64 = 1.15;
/// MIGER's busy SM-seconds stay well within this factor across sizes.
const SM_SECONDS_AGREE: f64 = 2.0;

/// Whether the timed runs can all be the same job: they are alike, and no smaller size is slower than its loss of
/// resources can explain. Always true for a throughput, a latency or durations scaled by `work`, which do not depend on
/// a job's length.
pub(crate) fn is_of_one_job(timings: &Timings, gpu: &Gpu) -> bool {
    if is_of_equal_work(timings) {
        return true;
    }
    runs_are_alike(timings, gpu) && !slows_inexplicably(timings, gpu)
}

/// Whether the runs look like one job, except that a smaller size was slower than its loss of resources can explain.
/// Counters then cannot be trusted to predict this job. Always false for a throughput, a latency or durations scaled by
/// `work`.
pub(crate) fn refutes_counters(timings: &Timings, gpu: &Gpu) -> bool {
    if is_of_equal_work(timings) {
        return false;
    }
    slows_inexplicably(timings, gpu) && runs_are_alike(timings, gpu)
}

/// Returns the median log time on a size. None unless runs on that very size measured it, and their times are close to
/// each other.
pub(crate) fn steady_median(timings: &Timings, size: Size) -> Option<f64> {
    let measured = timings.sizes[size].as_ref()?;
    if !measured.is_direct || !repeats_agree(measured) {
        return None;
    }
    Some(measured.median)
}

/// Whether the timings compare equal amounts of work, whatever the length of each job. True for a throughput, a
/// latency, and durations that were scaled by `work`.
fn is_of_equal_work(timings: &Timings) -> bool {
    timings.metric != Metric::DurationS || timings.per_work
}

/// Whether any smaller size is slower than its loss of SMs and bandwidth can explain.
fn slows_inexplicably(timings: &Timings, gpu: &Gpu) -> bool {
    for [(smaller, on_smaller), (larger, on_larger)] in timings.measured().array_combinations() {
        let loss = gpu[larger].resources.log_loss(gpu[smaller].resources);
        if on_smaller.median - on_larger.median > loss + SLOWER_THAN_ITS_LOSS.ln() {
            return true;
        }
    }
    false
}

/// Whether the runs look like one job: repeats on each size are close, no smaller size is much faster than a larger
/// one, and the sizes that have SM activity spent about as many busy SM-seconds.
fn runs_are_alike(timings: &Timings, gpu: &Gpu) -> bool {
    let smallest_first = timings.measured().map(|(_, measured)| measured);
    if !smallest_first.clone().all(repeats_agree) {
        return false;
    }
    let mut pairs = smallest_first.array_combinations();
    if pairs.any(|[smaller, larger]| is_too_fast(smaller, larger)) {
        return false;
    }
    sm_seconds_agree(timings, gpu)
}

fn repeats_agree(measured: &SizeMeasurement) -> bool {
    measured.spread <= MAX_REPEAT_RATIO
}

/// Whether the runs on the `smaller` size beat those on the `larger` by more than the same job can. Less is allowed if
/// no run on the smaller size has a known outcome, since a crash looks like a fast run.
fn is_too_fast(smaller: &SizeMeasurement, larger: &SizeMeasurement) -> bool {
    let most_factor = if smaller.is_unverified() {
        FASTER_WHEN_UNKNOWN
    } else {
        FASTER_WHEN_SMALLER
    };
    larger.median - smaller.median > most_factor.ln()
}

/// Whether the busy SM-seconds of a typical run are about the same on every size, as they are for the same work. A size
/// without SM activity is not compared, so this is true if fewer than two sizes have it.
fn sm_seconds_agree(timings: &Timings, gpu: &Gpu) -> bool {
    let of_each_size = timings
        .measured()
        .filter_map(|(size, _)| log_sm_seconds(timings, gpu, size))
        .collect_vec();
    of_each_size
        .iter()
        .array_combinations()
        .all(|[a, b]| (a - b).abs() <= SM_SECONDS_AGREE.ln())
}

/// The log of the typical run's busy SM-seconds, which the same work keeps about constant on any size.
/// None if no run on this size has both a duration and an SM activity that can be believed.
pub(super) fn log_sm_seconds(durations: &Timings, gpu: &Gpu, size: Size) -> Option<f64> {
    let sms = gpu[size].resources.sms;
    let measured = durations.sizes[size].as_ref()?;
    let sm_seconds = measured.runs.iter().filter_map(|timed| {
        let activity = DeviceLoad::of(gpu, timed.run).sm?;
        Some(timed.figure * activity * sms)
    });
    Some(Sorted::new(sm_seconds)?.log_median())
}
