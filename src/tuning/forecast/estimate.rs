//! What a forecast is made of. It knows nothing of how an estimate is reached.

use crate::{
    hardware::PerSize,
    model::codes::{Basis, Metric},
};

/// How fast a job is on one size. All three figures are log times.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Estimate {
    pub median: f64,
    /// What the median could be, at the confidence asked for.
    pub median_bound: f64,
    /// What one run could take, at that confidence.
    pub bound: f64,
    pub basis: Basis,
}

impl Estimate {
    /// An estimate that has the same bound for the median as for one run.
    pub(super) fn with_one_bound(median: f64, bound: f64, basis: Basis) -> Self {
        Self {
            median,
            median_bound: bound,
            bound,
            basis,
        }
    }

    pub(super) fn widen_bounds(&mut self, by: f64) {
        self.median_bound += by;
        self.bound += by;
    }

    /// Raises each bound that is below `least` to it.
    pub(super) fn raise_bounds_to(&mut self, least: f64) {
        self.median_bound = self.median_bound.max(least);
        self.bound = self.bound.max(least);
    }

    /// Raises a median that is below `least` to it. The bounds move along, and keep their distance.
    pub(super) fn raise_median_to(&mut self, least: f64) {
        if self.median < least {
            self.widen_bounds(least - self.median);
            self.median = least;
        }
    }
}

/// One metric's estimates on every size.
#[derive(Clone)]
pub(crate) struct Forecast {
    pub metric: Metric,
    pub estimates: PerSize<Estimate>,
}
