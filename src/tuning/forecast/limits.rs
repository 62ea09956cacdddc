//! Corrects each size's estimate for what is known beyond it: larger sizes, timeouts and busy neighbours.
//! It knows nothing of counters or curves, and only ever makes an estimate slower.

use super::{Estimate, Forecast, Forecaster};
use crate::{
    hardware::{Gpu, PerSize, Size},
    model::codes::Basis,
};

/// The slowest of each figure, over several sizes.
struct SlowestFigures {
    median: f64,
    median_bound: f64,
    bound: f64,
}

impl SlowestFigures {
    /// Over no sizes: below every estimate.
    const OF_NONE: Self = Self {
        median: f64::MIN,
        median_bound: f64::MIN,
        bound: f64::MIN,
    };

    fn include(&mut self, estimate: &Estimate) {
        self.median = self.median.max(estimate.median);
        self.median_bound = self.median_bound.max(estimate.median_bound);
        self.bound = self.bound.max(estimate.bound);
    }
}

/// Applies every correction, from the largest size down. `floors` are log times that the job is known to exceed.
pub(super) fn corrected(
    mut forecast: Forecast,
    floors: &PerSize<Option<f64>>,
    forecaster: &Forecaster,
) -> Forecast {
    let gpu = forecaster.evidence.gpu;
    let noise = forecaster.repeat_noise();
    let mut on_larger = SlowestFigures::OF_NONE;
    for size in gpu.sizes().rev() {
        let estimate = &mut forecast.estimates[size];
        estimate.widen_bounds(forecaster.neighbours.on(size));
        if estimate.basis != Basis::Measured {
            let floor = floor_of_unmeasured(gpu, floors, size);
            correct_unmeasured(estimate, &on_larger, floor, noise);
        } else if let Some(floor) = floors[size] {
            estimate.raise_median_to(floor);
        }
        on_larger.include(estimate);
    }
    forecast
}

/// An unmeasured size is never faster than a larger one, or than its floor. Its bounds clear the floor by some noise.
fn correct_unmeasured(
    estimate: &mut Estimate,
    on_larger: &SlowestFigures,
    floor: Option<f64>,
    noise: f64,
) {
    let least_median = match floor {
        Some(floor) => floor.max(on_larger.median),
        None => on_larger.median,
    };
    estimate.raise_median_to(least_median);
    estimate.median_bound = estimate.median_bound.max(on_larger.median_bound);
    estimate.bound = estimate.bound.max(on_larger.bound);
    if let Some(floor) = floor {
        estimate.raise_bounds_to(floor + noise);
    }
}

/// The least log time on an unmeasured size. What a smaller size could not finish is faster here by no more than the
/// gain in SMs. None if neither this size nor a smaller one has a floor.
fn floor_of_unmeasured(gpu: &Gpu, floors: &PerSize<Option<f64>>, size: Size) -> Option<f64> {
    let carried_from = |from: Size| {
        let more_sms = gpu[size].resources.sms / gpu[from].resources.sms;
        Some(floors[from]? - more_sms.ln())
    };
    gpu.sizes()
        .filter(|from| *from <= size)
        .filter_map(carried_from)
        .reduce(f64::max)
}
