//! Weighs the prior's shapes by a workload's measured sizes, and reads unmeasured sizes off the result.
//!
//! What a shape leaves unexplained is taken to drift as a random walk over log size. So only ratios between
//! measurements matter, and an estimate leans on the measured sizes next to it.

use itertools::Itertools;
use wide::f32x4;

use super::{
    mixture::{Component, Mixture},
    prior::{NOISE, Prior, Shape},
};
use crate::{
    hardware::{Gpu, PerSize, Size},
    tuning::{evidence::timings::Point, lists::gathered, noise::distribution},
};

/// The variance that separates even equal sizes, in units of log size. Chosen by leaving one lab out.
const NUGGET: f64 = 0.4;
/// Components with less of the posterior than this cannot move a quantile, and are dropped for speed.
const NEGLIGIBLE: f64 = 2e-5;

/// The prior's shapes, worked out for each size of one GPU.
pub(crate) struct Curves {
    shapes: Vec<ShapeOnGpu>,
    log_sizes: PerSize<f64>,
}

struct ShapeOnGpu {
    log_times: PerSize<f64>,
    weights: [f64; NOISE.len()],
}

/// One lane for each level of noise, and a spare one with 0.
fn lanes([tidy, ordinary, erratic]: [f64; NOISE.len()]) -> f32x4 {
    f32x4::from_array([tidy as f32, ordinary as f32, erratic as f32, 0.0])
}

/// One over the scale of the drift across a `variance`, at each level of noise.
fn precisions(variance: f64) -> f32x4 {
    lanes(NOISE.map(|noise| 1.0 / (noise * (variance + NUGGET).sqrt())))
}

impl Curves {
    pub fn new(prior: &Prior, gpu: &Gpu) -> Self {
        let resources = PerSize::new(gpu, |size| gpu[size].resources);
        let on_gpu = |shape: &Shape| ShapeOnGpu {
            log_times: resources.map(|_, on| shape.log_time(*on)),
            weights: shape.weights,
        };
        Self {
            shapes: prior.shapes.iter().map(on_gpu).collect(),
            log_sizes: resources.map(|_, on| f64::midpoint(on.sms, on.bandwidth).ln()),
        }
    }

    fn distance(&self, a: Size, b: Size) -> f64 {
        (self.log_sizes[a] - self.log_sizes[b]).abs()
    }

    /// `points` are in order of size, and there is at least one.
    pub(crate) fn fit<'a>(&'a self, points: &'a [Point]) -> Posterior<'a> {
        let mut weights = self.shapes.iter().map(|shape| shape.weights).collect_vec();
        for pair in points.windows(2) {
            let ((a, at_a), (b, at_b)) = (pair[0], pair[1]);
            let precisions = precisions(self.distance(a, b));
            for (shape, weights) in self
                .shapes
                .iter()
                .map(|shape| &shape.log_times)
                .zip(&mut weights)
            {
                let unexplained = (at_b - at_a) - (shape[b] - shape[a]);
                let densities = distribution(unexplained as f32 * precisions).1 * precisions;
                weights
                    .iter_mut()
                    .zip(densities.to_array())
                    .for_each(|(weight, density)| *weight *= f64::from(density));
            }
            let total: f64 = weights.as_flattened().iter().sum();
            weights
                .as_flattened_mut()
                .iter_mut()
                .for_each(|weight| *weight /= total);
        }
        Posterior {
            curves: self,
            points,
            weights,
        }
    }
}

pub(crate) struct Posterior<'a> {
    curves: &'a Curves,
    points: &'a [Point],
    pub weights: Vec<[f64; NOISE.len()]>,
}

impl Posterior<'_> {
    /// The median log time on an unmeasured size, and its quantile at `confidence`.
    pub fn at(&self, size: Size, confidence: f64) -> (f64, f64) {
        let above = self.points.partition_point(|point| point.0 < size);
        let (low, high) = (
            self.points[above.saturating_sub(1)],
            self.points[above.min(self.points.len() - 1)],
        );
        let (to_low, to_high) = (
            self.curves.distance(low.0, size),
            self.curves.distance(size, high.0),
        );
        let (lean, variance) = match to_low + to_high {
            span if low.0 != high.0 && span > 0.0 => (to_low / span, to_low * to_high / span),
            _ => (0.0, to_low),
        };
        let shapes = self
            .curves
            .shapes
            .iter()
            .map(|shape| &shape.log_times)
            .zip(&self.weights);
        let likely =
            shapes.filter(|(_, weights)| weights.iter().any(|weight| *weight > NEGLIGIBLE));
        let component = |(shape, weights): (&PerSize<f64>, &[f64; NOISE.len()])| Component {
            centre: (shape[size] - (1.0 - lean) * shape[low.0] - lean * shape[high.0]) as f32,
            weights: lanes(weights.map(|weight| if weight > NEGLIGIBLE { weight } else { 0.0 })),
        };
        let mixture = Mixture::new(gathered(likely.map(component)), precisions(variance));
        let median = mixture.quantile(0.5, mixture.mean());
        let bound = if confidence > 0.5 {
            mixture.quantile(confidence, median).max(median)
        } else {
            median
        };
        let measured = (1.0 - lean) * low.1 + lean * high.1;
        (measured + median, measured + bound)
    }
}
