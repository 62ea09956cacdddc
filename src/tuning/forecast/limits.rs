//! Corrects the estimates for what is known beyond each size's own: larger sizes, timeouts and neighbours.

use super::{Estimate, Forecast, Forecaster};
use crate::{
    hardware::{PerSize, Size},
    tuning::{
        codes::{Basis, Metric},
        noise::{REPEAT_SCALE, deviate},
    },
};

/// The slowest figures on any larger size.
struct Slowest {
    median: f64,
    median_bound: f64,
    bound: f64,
}

impl Slowest {
    const NONE: Self = Self {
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

impl Estimate {
    fn widen_bounds(&mut self, by: f64) {
        self.median_bound += by;
        self.bound += by;
    }

    /// Moves it up until its median is at least `least`. The bounds keep their distance.
    fn raise_to(&mut self, least: f64) {
        if self.median < least {
            self.widen_bounds(least - self.median);
            self.median = least;
        }
    }

    /// A job is slower than a run that timed out. Without a measurement, it is also bound to be slower by some noise.
    fn stay_above_timeout(&mut self, floor: f64, noise: f64) {
        self.raise_to(floor);
        if self.basis != Basis::Measured {
            self.median_bound = self.median_bound.max(floor + noise);
            self.bound = self.bound.max(floor + noise);
        }
    }

    /// An unmeasured size is never better than a larger one.
    fn stay_above_larger(&mut self, larger: &Slowest) {
        self.raise_to(larger.median);
        self.median_bound = self.median_bound.max(larger.median_bound);
        self.bound = self.bound.max(larger.bound);
    }
}

impl Forecaster<'_> {
    /// The least log time on `size`. What a smaller size could not finish takes no less here than its SMs account
    /// for, unless this size was measured.
    fn floor(&self, floors: &PerSize<Option<f64>>, size: Size, basis: Basis) -> Option<f64> {
        let applies = |from: Size| from == size || (from < size && basis != Basis::Measured);
        let carried = |from: Size, floor: f64| {
            floor - (self.resources(size).sms / self.resources(from).sms).ln()
        };
        let known = floors.iter().filter(|(from, _)| applies(*from));
        known
            .filter_map(|(from, floor)| Some(carried(from, (*floor)?)))
            .reduce(f64::max)
    }

    /// Applies the rules above, from the largest size down. `floors` are log times that the job is known to exceed.
    pub(super) fn finish(
        &self,
        metric: Metric,
        mut estimates: PerSize<Estimate>,
        floors: &PerSize<Option<f64>>,
    ) -> Forecast {
        let noise = deviate(self.confidence) * REPEAT_SCALE;
        let mut larger = Slowest::NONE;
        for size in self.evidence.gpu.sizes().rev() {
            let estimate = &mut estimates[size];
            estimate.widen_bounds(self.neighbours.on(size));
            let floor = self.floor(floors, size, estimate.basis);
            if estimate.basis != Basis::Measured {
                estimate.raise_to(floor.map_or(larger.median, |floor| floor.max(larger.median)));
                estimate.stay_above_larger(&larger);
            }
            if let Some(floor) = floor {
                estimate.stay_above_timeout(floor, noise);
            }
            larger.include(estimate);
        }
        Forecast { metric, estimates }
    }
}
