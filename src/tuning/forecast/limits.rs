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

    /// Raises each of the three figures to the estimate's, where that is slower.
    fn include(&mut self, estimate: &Estimate) {
        self.median = self.median.max(estimate.median);
        self.median_bound = self.median_bound.max(estimate.median_bound);
        self.bound = self.bound.max(estimate.bound);
    }
}

/// Returns the forecast with three corrections: the bounds allow for busy neighbours, no size is faster than its floor,
/// and no unmeasured size is faster than a larger one. On a measured size, a floor raises the median.
///
/// A size's entry in `floors` is a log time that the job is known to exceed there, as from a timeout, or None if
/// there is none.
pub(super) fn corrected_forecast(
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

/// Raises an unmeasured size's estimate so that it is no faster than any larger size, or than its `floor`, if it has
/// one. The floor is a log time that the job is known to exceed, and the bounds are raised to at least `noise` above
/// it.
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

/// Returns the least log time that the job can take on `size`, given the `floors` (log times that it is known to
/// exceed) on that size and smaller ones. A smaller size's floor is lowered by the gain in SMs. None if none of those
/// sizes has a floor.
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
