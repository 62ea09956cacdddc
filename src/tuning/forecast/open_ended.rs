//! How sessions and services slow down: a little over their whole time, and much more while they work.
//! It reads no durations, since the length of such a run says nothing of its speed.

use super::{Estimate, Forecast};
use crate::{
    hardware::PerSize,
    model::codes::{Basis, Metric},
    tuning::evidence::{Evidence, load::DeviceLoad},
};

/// Turns slowdowns of a job's working time into slowdowns of its whole time, given the fraction `working_part` in which
/// it works. For example, a job that works half of the time and is 3x slower then is 2x slower overall.
pub(super) fn with_idle_time(slowdowns: &Forecast, working_part: f64) -> Forecast {
    let diluted = |log_slowdown: f64| (working_part * log_slowdown.exp_m1()).ln_1p();
    let estimates = slowdowns.estimates.map(|_, estimate| Estimate {
        median: diluted(estimate.median),
        median_bound: diluted(estimate.median_bound),
        bound: diluted(estimate.bound),
        basis: estimate.basis,
    });
    Forecast {
        metric: slowdowns.metric,
        estimates,
    }
}

/// Returns the fraction of the SMs that a job's kernels fill while they run: SM activity over engine activity. None if
/// either is unknown, or the engine was idle.
fn part_filled_by_kernels(load: DeviceLoad) -> Option<f64> {
    let sm = load.sm?;
    let engine = load.engine.filter(|engine| *engine > 0.0)?;
    Some((sm / engine).min(1.0))
}

/// Forecasts how much longer a job's kernels take on each size than on the reference size. If the load lacks SM or
/// engine activity, the kernels are assumed to fill every SM.
pub(super) fn burst_slowdowns(evidence: &Evidence, load_on_reference: DeviceLoad) -> Forecast {
    let gpu = evidence.gpu;
    let (part_of_sms, basis) = match part_filled_by_kernels(load_on_reference) {
        Some(part_of_sms) => (part_of_sms, Basis::Counters),
        None => (1.0, Basis::Assumed),
    };
    let estimates = PerSize::new(gpu, |size| {
        let fewer_sms = (gpu[evidence.reference].resources.sms / gpu[size].resources.sms).max(1.0);
        let slowdown = (1.0 + part_of_sms * (fewer_sms - 1.0)).ln();
        Estimate::with_one_bound(slowdown, slowdown, basis)
    });
    Forecast {
        metric: Metric::BurstSlowdown,
        estimates,
    }
}
