//! Weighs the prior's shapes by a workload's measured sizes, and reads unmeasured sizes off the result.
//! It knows nothing of runs or counters: only one log time for each measured size.
//!
//! What a shape leaves unexplained is taken to drift as a random walk over log size. So only ratios between
//! measurements matter, and an estimate leans on the measured sizes next to it.

use itertools::Itertools;
use wide::f32x4;

use super::{
    Estimate,
    mixture::{Mixture, MixtureComponent},
    prior::{CurveShape, NOISE, NoiseWeights, Prior},
};
use crate::{
    hardware::{Gpu, PerSize, Size},
    model::codes::Basis,
    tuning::{evidence::timings::MeasuredPoint, noise::distribution},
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

/// One shape's log time on each size, and its weights in the prior.
struct ShapeOnGpu {
    log_times: PerSize<f64>,
    weights: NoiseWeights,
}

/// Packs one value for each of the three levels of noise into a SIMD vector, so that all are worked out at once. The
/// fourth element is unused, and 0.
fn as_simd_vector([tidy, ordinary, erratic]: [f64; NOISE.len()]) -> f32x4 {
    f32x4::from_array([tidy as f32, ordinary as f32, erratic as f32, 0.0])
}

/// Returns, for each level of noise, one over the scale by which a curve strays from its shape. The scale grows with
/// the square root of `variance`, which is a distance in log size.
fn precisions(variance: f64) -> f32x4 {
    as_simd_vector(NOISE.map(|noise| 1.0 / (noise * (variance + NUGGET).sqrt())))
}

/// Scales the weights so that they add up to 1.
fn normalise(weights: &mut [NoiseWeights]) {
    let total: f64 = weights.as_flattened().iter().sum();
    for weight in weights.as_flattened_mut() {
        *weight /= total;
    }
}

impl Curves {
    /// Works out the log time of each of the prior's curve shapes on each size of the GPU. A size's own magnitude is
    /// the log of the mean of its shares of SMs and bandwidth.
    pub fn new(prior: &Prior, gpu: &Gpu) -> Self {
        let resources = PerSize::new(gpu, |size| gpu[size].resources);
        let on_gpu = |shape: &CurveShape| ShapeOnGpu {
            log_times: resources.map(|_, of_size| shape.log_time(*of_size)),
            weights: shape.weights,
        };
        Self {
            shapes: prior.shapes.iter().map(on_gpu).collect(),
            log_sizes: resources
                .map(|_, of_size| f64::midpoint(of_size.sms, of_size.bandwidth).ln()),
        }
    }

    /// Returns how far apart two sizes are, in log size.
    fn distance(&self, a: Size, b: Size) -> f64 {
        (self.log_sizes[a] - self.log_sizes[b]).abs()
    }

    /// Weighs each curve shape by how well it explains the measured `points`. There must be at least one point, and
    /// they must be sorted by size, smallest first. A single point leaves the prior's weights as they are.
    pub(crate) fn fit<'a>(&'a self, points: &'a [MeasuredPoint]) -> Posterior<'a> {
        let mut weights = self.shapes.iter().map(|shape| shape.weights).collect_vec();
        for (smaller, larger) in points.iter().tuple_windows() {
            self.weigh_by_step(&mut weights, smaller, larger);
            normalise(&mut weights);
        }
        Posterior {
            curves: self,
            points,
            weights,
        }
    }

    /// Multiplies each curve shape's weights, one for each level of noise, by the likelihood under that shape of the
    /// measured change in log time between two sizes. `weights` must be in the order of the shapes, and are not
    /// normalised here.
    fn weigh_by_step(
        &self,
        weights: &mut [NoiseWeights],
        from: &MeasuredPoint,
        to: &MeasuredPoint,
    ) {
        let precisions = precisions(self.distance(from.size, to.size));
        let measured_step = to.log_time - from.log_time;
        for (shape, weights) in self.shapes.iter().zip(weights) {
            let shapes_step = shape.log_times[to.size] - shape.log_times[from.size];
            let unexplained = measured_step - shapes_step;
            let densities = distribution(unexplained as f32 * precisions).density * precisions;
            for (weight, density) in weights.iter_mut().zip(densities.to_array()) {
                *weight *= f64::from(density);
            }
        }
    }
}

/// The prior's shapes, weighed by one workload's measurements.
pub(crate) struct Posterior<'a> {
    curves: &'a Curves,
    points: &'a [MeasuredPoint],
    /// For each shape, in the prior's order.
    pub weights: Vec<NoiseWeights>,
}

/// The measured sizes on either side of an unmeasured one. Beyond the measured range, both are the nearest.
struct SizeBracket {
    below: MeasuredPoint,
    above: MeasuredPoint,
    /// How far the size lies from `below` towards `above`, from 0 to 1.
    lean: f64,
    /// The variance of the random walk at the size, in units of log size.
    variance: f64,
}

impl Posterior<'_> {
    /// Estimates the log time on an unmeasured size: the median over the weighted curve shapes, with the quantile at
    /// `confidence` as the bound. At a confidence of 0.5 or less, the bound is the median.
    pub fn estimate(&self, size: Size, confidence: f64) -> Estimate {
        let bracket = self.bracket(size);
        let deviations = self.deviations(size, &bracket);
        let median = deviations.quantile(0.5, deviations.mean());
        let bound = if confidence > 0.5 {
            deviations.quantile(confidence, median).max(median)
        } else {
            median
        };
        let interpolated =
            (1.0 - bracket.lean) * bracket.below.log_time + bracket.lean * bracket.above.log_time;
        Estimate::with_one_bound(interpolated + median, interpolated + bound, Basis::Curve)
    }

    /// Returns the nearest measured points below and above an unmeasured size, how far the size lies between them, and
    /// the variance of an estimate there. Outside the measured range, both points are the nearest one.
    fn bracket(&self, size: Size) -> SizeBracket {
        let smaller_points = self.points.partition_point(|point| point.size < size);
        let below = self.points[smaller_points.saturating_sub(1)];
        let above = self.points[smaller_points.min(self.points.len() - 1)];
        let to_below = self.curves.distance(below.size, size);
        let to_above = self.curves.distance(size, above.size);
        let span = to_below + to_above;
        if below.size == above.size || span <= 0.0 {
            return SizeBracket {
                below,
                above,
                lean: 0.0,
                variance: to_below,
            };
        }
        SizeBracket {
            below,
            above,
            lean: to_below / span,
            variance: to_below * to_above / span,
        }
    }

    /// Returns the distribution of how far the log time on `size` lies from the straight line between the two measured
    /// points of its `bracket`. Each curve shape adds one component, unless its weight is negligible.
    fn deviations(&self, size: Size, bracket: &SizeBracket) -> Mixture {
        let mut components = Vec::with_capacity(self.weights.len());
        for (shape, weights) in self.curves.shapes.iter().zip(&self.weights) {
            if !weights.iter().any(|weight| *weight > NEGLIGIBLE) {
                continue;
            }
            let deviation = shape.log_times[size]
                - (1.0 - bracket.lean) * shape.log_times[bracket.below.size]
                - bracket.lean * shape.log_times[bracket.above.size];
            let weights = weights.map(|weight| if weight > NEGLIGIBLE { weight } else { 0.0 });
            components.push(MixtureComponent {
                centre: deviation as f32,
                weights: as_simd_vector(weights),
            });
        }
        Mixture::new(components, precisions(bracket.variance))
    }
}
