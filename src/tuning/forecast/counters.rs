//! What one size's activity counters say of other sizes.

use crate::{
    hardware::Resources,
    tuning::{
        evidence::{
            load::{Load, LoadRange},
            need::Need,
        },
        noise::deviate,
    },
};

/// Without counters the bound is linear, and the estimate a little under it. That is nearer to the published curves, and
/// it keeps an A100's 3g within twice the default target, so that a site with no 4g can still try slices.
const ASSUMED_NEED: f64 = 0.95;
/// A busy slice hides how much more the job could use. With activity cut to this part, the bound on larger sizes held
/// in 86% of MIGER's pairs.
const UPWARD_ACTIVITY: f64 = 0.8;
/// The confidence at which the pessimistic forms below were checked.
pub(crate) const CHECKED_AT: f64 = 0.9;

/// How log time changes from one size to another.
#[derive(Debug, Clone, Copy)]
pub(crate) struct TimeChange {
    pub expected: f64,
    pub bound: f64,
}

/// The expected growth of time when a resource that was a part `used` busy shrinks by the factor `k`.
fn expected(used: f64, k: f64) -> f64 {
    (1.0 - used * used + (used * k).powi(2)).sqrt()
}

/// The growth if no busy time overlaps anything else.
fn at_worst(used: f64, k: f64) -> f64 {
    1.0 - used + used * k
}

/// The need at which `k` times fewer SMs are expected to give this slowdown.
pub(crate) fn need_behind(slowdown: f64, k: f64) -> f64 {
    ((slowdown * slowdown - 1.0) / (k * k - 1.0))
        .clamp(0.0, 1.0)
        .sqrt()
}

/// How many times as much of each resource `from` has as `to`.
fn loss(from: Resources, to: Resources) -> Resources {
    Resources {
        sms: from.sms / to.sms,
        bandwidth: from.bandwidth / to.bandwidth,
    }
}

fn is_gain(loss: Resources) -> bool {
    loss.sms <= 1.0 && loss.bandwidth <= 1.0
}

impl Load {
    /// What these counters would have read on another size.
    pub fn moved(self, from: Resources, to: Resources) -> Self {
        let scale = |used: f64, k: f64| used * k / expected(used, k);
        let loss = loss(from, to);
        let by_sms = |used: f64| scale(used, loss.sms);
        Self {
            sm: self.sm.map(by_sms),
            engine: self.engine.map(by_sms),
            dram: self.dram.map(|used| scale(used, loss.bandwidth)),
            need: self.need.map(|need| Need {
                likely: by_sms(need.likely),
                at_most: by_sms(need.at_most),
            }),
        }
    }

    /// The factor on time that is likely. The scarcer resource decides.
    fn expected_factor(&self, loss: Resources) -> f64 {
        let assumed = if is_gain(loss) { 1.0 } else { ASSUMED_NEED };
        let by_sms = expected(self.need.map_or(assumed, |need| need.likely), loss.sms);
        match self.bus() {
            Some(bus) if is_gain(loss) => by_sms.max(bus * loss.bandwidth),
            Some(bus) => by_sms.max(expected(bus, loss.bandwidth)),
            None => by_sms,
        }
    }

    /// The factor on time that can be promised.
    fn cautious_factor(&self, loss: Resources) -> f64 {
        if is_gain(loss) {
            let need = self.need.filter(|_| self.sm.is_some());
            let by_sms = need.map_or(1.0, |need| {
                expected(UPWARD_ACTIVITY * need.likely, loss.sms)
            });
            return by_sms.max(self.bus().unwrap_or(0.0) * loss.bandwidth);
        }
        let busy = self.need.map_or(1.0, |need| need.at_most);
        match self.bus() {
            Some(bus) => at_worst(busy, loss.sms).max(at_worst(bus, loss.bandwidth)),
            // Nothing says that bandwidth is not what the job lacks, so the bound meets it halfway.
            None => at_worst(busy, loss.sms.max((loss.sms * loss.bandwidth).sqrt())),
        }
    }
}

/// The change in log time that the typical load predicts, and its bound by the high one.
pub(crate) fn time_change(
    load: LoadRange,
    from: Resources,
    to: Resources,
    confidence: f64,
) -> TimeChange {
    let loss = loss(from, to);
    let expected = load.typical.expected_factor(loss).ln();
    let cautious = if to.sms >= from.sms {
        load.typical
    } else {
        load.high
    };
    let margin = (cautious.cautious_factor(loss).ln() - expected).max(0.0) * deviate(confidence)
        / deviate(CHECKED_AT);
    TimeChange {
        expected,
        bound: (expected + margin).min(from.log_loss(to)).max(expected),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WHOLE: Resources = Resources {
        sms: 1.0,
        bandwidth: 1.0,
    };
    const QUARTER: Resources = Resources {
        sms: 0.25,
        bandwidth: 0.25,
    };

    fn factors(load: Load, from: Resources, to: Resources) -> [f64; 2] {
        let found = time_change(LoadRange::exactly(load), from, to, 0.9);
        [found.expected, found.bound].map(|log| (log.exp() * 100.0).round() / 100.0)
    }

    #[test]
    fn the_scarcer_resource_decides() {
        let light = Load {
            sm: Some(0.1),
            dram: Some(0.04),
            engine: None,
            need: Some(Need::exactly(0.1)),
        };
        assert_eq!(factors(light, WHOLE, QUARTER), [1.07, 1.3]);
        assert_eq!(
            factors(
                Load {
                    dram: Some(0.8),
                    ..light
                },
                WHOLE,
                QUARTER
            ),
            [4.0, 4.0]
        );
    }

    #[test]
    fn without_counters_scaling_is_linear_and_no_gain_is_promised() {
        assert_eq!(factors(Load::default(), WHOLE, QUARTER), [3.81, 4.0]);
        assert_eq!(factors(Load::default(), QUARTER, WHOLE), [0.25, 1.0]);
    }
}
