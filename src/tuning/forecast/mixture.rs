//! A weighted sum of error distributions, and its quantiles. It knows nothing of sizes or shapes.

use wide::f32x4;

use crate::tuning::noise::{DistributionAt, distribution};

/// A quantile is looked for within this log time of the first guess: a factor of 3,000.
const SEARCH_RANGE: f64 = 8.0;
/// Halving alone would reach the precision in 21 steps.
const MOST_STEPS: usize = 60;
const PRECISION: f64 = 1e-5;

/// Up to four distributions around one centre, one in each element of a SIMD vector, which the processor works out at once.
pub(super) struct MixtureComponent {
    pub centre: f32,
    pub weights: f32x4,
}

/// A weighted sum of error distributions. The weights need not add up to 1.
pub(super) struct Mixture {
    components: Vec<MixtureComponent>,
    /// One over the scale of each of the four distributions.
    precisions: f32x4,
    total_weight: f64,
}

fn sum_of_all_elements(vectors: impl Iterator<Item = f32x4>) -> f64 {
    let sums = vectors.fold(f32x4::ZERO, |sums, vector| sums + vector);
    sums.reduce_add().into()
}

impl Mixture {
    /// Builds a mixture of the `components`. Each has four distributions, and `precisions` holds one over the scale of
    /// each of the four.
    pub fn new(components: Vec<MixtureComponent>, precisions: f32x4) -> Self {
        Self {
            total_weight: sum_of_all_elements(components.iter().map(|component| component.weights)),
            components,
            precisions,
        }
    }

    /// Returns the mean of the components' centres, weighted by their weights.
    pub fn mean(&self) -> f64 {
        let weighted_centres = self
            .components
            .iter()
            .map(|component| component.weights * component.centre);
        sum_of_all_elements(weighted_centres) / self.total_weight
    }

    /// Returns the mixture's weight below `x` and its density at `x`. Neither is divided by the total weight.
    fn distribution_at(&self, x: f64) -> DistributionAt<f64> {
        let mut below = f32x4::ZERO;
        let mut density = f32x4::ZERO;
        for component in &self.components {
            let unweighted = distribution((x as f32 - component.centre) * self.precisions);
            below += component.weights * unweighted.below;
            density += component.weights * unweighted.density;
        }
        DistributionAt {
            below: below.reduce_add().into(),
            density: (density * self.precisions).reduce_add().into(),
        }
    }

    /// Returns the value that has this `fraction` of the mixture's weight below it, looking within [`SEARCH_RANGE`] of
    /// `first_guess`.
    ///
    /// The search is Newton's method, which falls back to halving whenever a step leaves the range that holds the
    /// answer.
    pub fn quantile(&self, fraction: f64, first_guess: f64) -> f64 {
        let wanted_below = fraction * self.total_weight;
        let mut guess = first_guess;
        let mut range = (first_guess - SEARCH_RANGE)..(first_guess + SEARCH_RANGE);
        for _ in 0..MOST_STEPS {
            let here = self.distribution_at(guess);
            if here.below < wanted_below {
                range.start = guess;
            } else {
                range.end = guess;
            }
            let step = (wanted_below - here.below) / here.density;
            let next = guess + step;
            if step.abs() < PRECISION {
                return next;
            }
            guess = if range.contains(&next) {
                next
            } else {
                f64::midpoint(range.start, range.end)
            };
        }
        guess
    }
}
