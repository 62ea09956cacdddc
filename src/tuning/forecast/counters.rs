//! What one size's activity counters say of the time on other sizes. It knows nothing of runs or of measured speeds.

use crate::{
    hardware::ProfileResources,
    tuning::{
        evidence::load::{DeviceLoad, LoadRange, expected_time_factor},
        noise::error_quantile,
    },
};

/// Without counters the bound is linear, and the estimate a little under it. That is nearer to the published curves, and
/// it keeps an A100's 3g within twice the default target, so that a site with no 4g can still try slices.
const ASSUMED_NEED: f64 = 0.95;
/// A busy slice hides how much more the job could use. With activity cut to this part, the bound on larger sizes held
/// in 86% of MIGER's pairs.
const UPWARD_ACTIVITY: f64 = 0.8;
/// The confidence at which the cautious factors below were checked.
pub(crate) const CHECKED_AT: f64 = 0.9;

/// How log time changes from one size to another.
#[derive(Debug, Clone, Copy)]
pub(crate) struct TimeChange {
    pub expected: f64,
    pub bound: f64,
}

/// How many times smaller each resource becomes in a move. Below 1, it grows.
#[derive(Clone, Copy)]
struct ShrinkFactors {
    sms: f64,
    bandwidth: f64,
}

impl ShrinkFactors {
    fn between(from: ProfileResources, to: ProfileResources) -> Self {
        Self {
            sms: from.sms / to.sms,
            bandwidth: from.bandwidth / to.bandwidth,
        }
    }

    fn loses_nothing(self) -> bool {
        self.sms <= 1.0 && self.bandwidth <= 1.0
    }
}

/// Returns how many times as wide a margin is at `confidence` as at [`CHECKED_AT`].
pub(super) fn caution(confidence: f64) -> f64 {
    error_quantile(confidence) / error_quantile(CHECKED_AT)
}

/// Returns the worst-case factor on a job's time when a resource becomes `shrink` times smaller. The fraction `used` of
/// the time in which the resource was busy grows by `shrink`, and the rest stays as it is.
fn worst_time_factor(used: f64, shrink: f64) -> f64 {
    1.0 - used + used * shrink
}

/// Returns the fraction of its SMs, from 0 to 1, that a job must need for `shrink` times fewer SMs to cause this
/// `slowdown`. It is the inverse of [`expected_time_factor`].
pub(crate) fn need_behind(slowdown: f64, shrink: f64) -> f64 {
    let need_squared = (slowdown * slowdown - 1.0) / (shrink * shrink - 1.0);
    need_squared.clamp(0.0, 1.0).sqrt()
}

/// Returns the likely factor on a job's time after a move: the larger of the factors from SMs and from memory
/// bandwidth. A job whose need for SMs is unknown is assumed to use nearly all of them, or all if the move loses
/// nothing. Bandwidth is ignored if its use is unknown.
fn likely_factor(load: DeviceLoad, shrink: ShrinkFactors) -> f64 {
    let need = match load.need {
        Some(need) => need.likely,
        None if shrink.loses_nothing() => 1.0,
        None => ASSUMED_NEED,
    };
    let by_sms = expected_time_factor(need, shrink.sms);
    let Some(bus) = load.bus() else {
        return by_sms;
    };
    let by_bus = if shrink.loses_nothing() {
        bus * shrink.bandwidth
    } else {
        expected_time_factor(bus, shrink.bandwidth)
    };
    by_sms.max(by_bus)
}

/// Returns a cautious factor on a job's time after a move to a size that is no smaller: the larger of the factors from
/// SMs and, if its use is known, from memory bandwidth. Without SM activity the factor is 1, which promises no gain.
fn cautious_factor_upward(load: DeviceLoad, shrink: ShrinkFactors) -> f64 {
    let by_sms = match (load.sm, load.need) {
        (Some(_), Some(need)) => expected_time_factor(UPWARD_ACTIVITY * need.likely, shrink.sms),
        _ => 1.0,
    };
    match load.bus() {
        Some(bus) => by_sms.max(bus * shrink.bandwidth),
        None => by_sms,
    }
}

/// Returns the worst-case factor on a job's time after a move to a smaller size: the larger of the factors from SMs and
/// from memory bandwidth. A job whose need for SMs is unknown is assumed to use all of them. If its use of bandwidth is
/// unknown, a greater loss of bandwidth than of SMs counts half.
fn cautious_factor_downward(load: DeviceLoad, shrink: ShrinkFactors) -> f64 {
    let need = load.need.map_or(1.0, |need| need.at_most);
    match load.bus() {
        Some(bus) => {
            worst_time_factor(need, shrink.sms).max(worst_time_factor(bus, shrink.bandwidth))
        }
        None => {
            // Bandwidth may be what the job lacks, so the bound goes halfway from the loss of SMs to that of bandwidth.
            let halfway = (shrink.sms * shrink.bandwidth).sqrt();
            worst_time_factor(need, shrink.sms.max(halfway))
        }
    }
}

/// Returns the change in log time that a move is expected to bring under the job's typical load, and its bound at this
/// `confidence`. On a move to fewer SMs, the bound uses the load of the job's busier runs. The bound goes past linear
/// scaling only if the expected change does. An unknown load scales about linearly.
pub(crate) fn time_change(
    load: LoadRange,
    from: ProfileResources,
    to: ProfileResources,
    confidence: f64,
) -> TimeChange {
    let shrink = ShrinkFactors::between(from, to);
    let expected = likely_factor(load.typical, shrink).ln();

    let cautious_load = if to.sms >= from.sms {
        load.typical
    } else {
        load.high
    };
    let cautious_factor = if shrink.loses_nothing() {
        cautious_factor_upward(cautious_load, shrink)
    } else {
        cautious_factor_downward(cautious_load, shrink)
    };
    let checked_margin = (cautious_factor.ln() - expected).max(0.0);
    let margin = checked_margin * error_quantile(confidence) / error_quantile(CHECKED_AT);
    let linear = from.log_loss(to);
    TimeChange {
        expected,
        bound: (expected + margin).min(linear).max(expected),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tuning::evidence::need::SmNeed;

    const WHOLE: ProfileResources = ProfileResources {
        sms: 1.0,
        bandwidth: 1.0,
    };
    const QUARTER: ProfileResources = ProfileResources {
        sms: 0.25,
        bandwidth: 0.25,
    };

    /// The expected factor on time and its bound, to two decimals.
    fn factors(load: DeviceLoad, from: ProfileResources, to: ProfileResources) -> [f64; 2] {
        let change = time_change(LoadRange::exactly(load), from, to, 0.9);
        [change.expected, change.bound].map(|log| (log.exp() * 100.0).round() / 100.0)
    }

    #[test]
    fn the_scarcer_resource_decides() {
        let light = DeviceLoad {
            sm: Some(0.1),
            dram: Some(0.04),
            engine: None,
            need: Some(SmNeed::exactly(0.1)),
        };
        let fills_the_bus = DeviceLoad {
            dram: Some(0.8),
            ..light
        };
        assert_eq!(factors(light, WHOLE, QUARTER), [1.07, 1.3]);
        assert_eq!(factors(fills_the_bus, WHOLE, QUARTER), [4.0, 4.0]);
    }

    #[test]
    fn without_counters_scaling_is_linear_and_no_gain_is_promised() {
        assert_eq!(factors(DeviceLoad::default(), WHOLE, QUARTER), [3.81, 4.0]);
        assert_eq!(factors(DeviceLoad::default(), QUARTER, WHOLE), [0.25, 1.0]);
    }
}
