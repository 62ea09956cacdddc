//! Turns a forecast into slowdowns against the reference size.

use super::{Estimate, Forecast, Forecaster};
use crate::{
    hardware::Size,
    tuning::{
        codes::{Basis, Metric},
        evidence::agreement::{REPEATS_AGREE, SLOWER_THAN_ITS_LOSS},
    },
};

impl Forecaster<'_> {
    /// The most log slowdown that the loss of SMs and bandwidth can explain.
    fn explicable(&self, size: Size) -> f64 {
        self.resources(self.evidence.reference)
            .log_loss(self.resources(size))
            + SLOWER_THAN_ITS_LOSS.ln()
    }

    /// They compare typical runs, so run-to-run noise, which the reference has too, is left out.
    /// Only a measurement, on that size or a larger one, takes a slowdown past what can be explained.
    pub fn slowdowns(&self, forecast: &Forecast) -> Forecast {
        let reference = self.evidence.reference;
        let base = forecast.estimates[reference].median;
        let measured = forecast
            .estimates
            .iter()
            .filter(|(_, estimate)| estimate.basis == Basis::Measured);
        let measured: Vec<_> = measured
            .map(|(size, estimate)| (size, estimate.median - base))
            .collect();
        let estimates = forecast.estimates.map(|size, estimate| {
            let seen = measured
                .iter()
                .filter(|(on, _)| *on >= size)
                .map(|(_, slowdown)| slowdown + REPEATS_AGREE.ln());
            let most = seen.fold(self.explicable(size), f64::max);
            let median = (estimate.median - base).min(most);
            let bound = (estimate.median_bound - base).min(if size >= reference {
                median.max(0.0)
            } else {
                most
            });
            Estimate {
                median,
                median_bound: bound,
                bound,
                basis: estimate.basis,
            }
        });
        Forecast {
            metric: Metric::Slowdown,
            estimates,
        }
    }
}
