//! What one size's activity counters say of the time on other sizes. It knows nothing of runs or of measured speeds.

use crate::{
    hardware::ProfileResources,
    tuning::{
        evidence::load::{DeviceLoad, LoadRange, expected_time_factor},
        noise::deviate,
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

/// How many times as wide a margin is at `confidence` as at [`CHECKED_AT`].
pub(super) fn caution(confidence: f64) -> f64 {
    deviate(confidence) / deviate(CHECKED_AT)
}

/// Like [`expected_time_factor`], but for the worst case, in which no busy time overlaps anything else.
fn worst_time_factor(used: f64, shrink: f64) -> f64 {
    1.0 - used + used * shrink
}

/// The need at which `shrink` times fewer SMs are expected to give this slowdown: [`expected_time_factor`] in reverse.
pub(crate) fn need_behind(slowdown: f64, shrink: f64) -> f64 {
    let need_squared = (slowdown * slowdown - 1.0) / (shrink * shrink - 1.0);
    need_squared.clamp(0.0, 1.0).sqrt()
}

/// The likely factor on time. The scarcer resource decides. A job with an unknown need is taken to use nearly all of
/// its SMs, and an unknown use of the memory bus is left out.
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

/// The factor on time that can be promised on a size that is no smaller. Without SM activity, no gain is promised.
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

/// The factor on time that can be promised on a smaller size. A job with an unknown need is taken to use all its SMs.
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

/// The change in log time that the typical load predicts, and its bound. With fewer SMs, the bound is by the high load.
/// The bound goes past linear scaling only where the expected change does.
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
    let margin = checked_margin * deviate(confidence) / deviate(CHECKED_AT);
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
