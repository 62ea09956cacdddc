//! Turns a forecast into slowdowns against the reference size. It does not know which metric the forecast is in.

use super::{Estimate, Forecast};
use crate::{
    hardware::Size,
    model::codes::{Basis, Metric},
    tuning::evidence::{
        Evidence,
        agreement::{MAX_REPEAT_RATIO, SLOWER_THAN_ITS_LOSS},
    },
};

/// Turns a forecast into log slowdowns against the reference size, each capped at the most that is believable on its
/// size. Slowdowns compare typical runs, so their bounds leave out run-to-run noise, which the reference has too.
pub(super) fn slowdowns(forecast: &Forecast, evidence: &Evidence) -> Forecast {
    let on_reference = forecast.estimates[evidence.reference].median;
    let estimates = forecast.estimates.map(|size, estimate| {
        let most = highest_believable_slowdown(forecast, evidence, size);
        let median = (estimate.median - on_reference).min(most);
        // A size that is no smaller than the reference adds no risk of its own.
        let highest_bound = if size >= evidence.reference {
            median.max(0.0)
        } else {
            most
        };
        let bound = (estimate.median_bound - on_reference).min(highest_bound);
        Estimate::with_one_bound(median, bound, estimate.basis)
    });
    Forecast {
        metric: Metric::Slowdown,
        estimates,
    }
}

/// Returns the highest log slowdown to believe on a size: what its loss of SMs and bandwidth against the reference can
/// explain, with a margin. A higher slowdown that was measured on that size or a larger one raises the result.
fn highest_believable_slowdown(forecast: &Forecast, evidence: &Evidence, size: Size) -> f64 {
    let gpu = evidence.gpu;
    let reference = evidence.reference;
    let loss = gpu[reference].resources.log_loss(gpu[size].resources);
    let mut most = loss + SLOWER_THAN_ITS_LOSS.ln();
    for (other, estimate) in forecast.estimates.iter() {
        if other >= size && estimate.basis == Basis::Measured {
            let measured_slowdown = estimate.median - forecast.estimates[reference].median;
            most = most.max(measured_slowdown + MAX_REPEAT_RATIO.ln());
        }
    }
    most
}
