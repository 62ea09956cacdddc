//! How sessions and services slow down: a little over their whole time, and much more while they work.

use super::{Estimate, Forecast, Forecaster};
use crate::{Basis, Metric, hardware::PerSize};

impl Forecast {
    /// Slowdowns over the whole time of a job that works for only a part of it.
    pub fn with_idle_time(mut self, working_part: f64) -> Self {
        let diluted = |log_slowdown: f64| (working_part * log_slowdown.exp_m1()).ln_1p();
        self.estimates = self.estimates.map(|_, estimate| Estimate {
            median: diluted(estimate.median),
            median_bound: diluted(estimate.median_bound),
            bound: diluted(estimate.bound),
            basis: estimate.basis,
        });
        self
    }
}

impl Forecaster<'_> {
    /// How much longer its kernels take. SM activity over engine activity is the part of the SMs that they fill.
    pub fn bursts(&self) -> Forecast {
        let (reference, load) = (self.evidence.reference, self.load_on_reference().typical);
        let filled = load
            .sm
            .zip(load.engine)
            .filter(|(_, engine)| *engine > 0.0)
            .map(|(sm, engine)| (sm / engine).min(1.0));
        let basis = if filled.is_some() {
            Basis::Counters
        } else {
            Basis::Assumed
        };
        let estimates = PerSize::new(self.evidence.gpu, |size| {
            let lost = (self.resources(reference).sms / self.resources(size).sms).max(1.0);
            let slowdown = (1.0 + filled.unwrap_or(1.0) * (lost - 1.0)).ln();
            Estimate {
                median: slowdown,
                median_bound: slowdown,
                bound: slowdown,
                basis,
            }
        });
        Forecast {
            metric: Metric::BurstSlowdown,
            estimates,
        }
    }
}
