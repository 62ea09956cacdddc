//! A weighted sum of error distributions, and its quantiles.

use wide::f32x4;

use crate::tuning::noise::distribution;

/// A quantile is looked for within this log time of the start: a factor of 3,000.
const REACH: f64 = 8.0;
/// Halving alone would reach the precision in 21 steps.
const MOST_STEPS: usize = 60;
const PRECISION: f64 = 1e-5;

/// Up to four distributions around one centre, which the processor works out at once.
pub(super) struct Component {
    pub centre: f32,
    pub weights: f32x4,
}

pub(super) struct Mixture {
    components: Vec<Component>,
    /// One over the scale of each lane.
    precisions: f32x4,
    total_weight: f64,
}

fn total(values: impl Iterator<Item = f32x4>) -> f64 {
    values
        .fold(f32x4::ZERO, |sum, value| sum + value)
        .reduce_add()
        .into()
}

impl Mixture {
    pub fn new(components: Vec<Component>, precisions: f32x4) -> Self {
        Self {
            total_weight: total(components.iter().map(|component| component.weights)),
            components,
            precisions,
        }
    }

    pub fn mean(&self) -> f64 {
        total(
            self.components
                .iter()
                .map(|component| component.weights * component.centre),
        ) / self.total_weight
    }

    /// The weight below `x`, and the density there.
    fn distribution(&self, x: f64) -> (f64, f64) {
        let (mut below, mut density) = (f32x4::ZERO, f32x4::ZERO);
        for Component { centre, weights } in &self.components {
            let part = distribution((x as f32 - centre) * self.precisions);
            below += *weights * part.0;
            density += *weights * part.1;
        }
        (
            below.reduce_add().into(),
            (density * self.precisions).reduce_add().into(),
        )
    }

    /// Newton's method, which falls back to halving whenever a step leaves what is known to hold the answer.
    pub fn quantile(&self, p: f64, start: f64) -> f64 {
        let wanted = p * self.total_weight;
        let (mut x, mut low, mut high) = (start, start - REACH, start + REACH);
        for _ in 0..MOST_STEPS {
            let (below, density) = self.distribution(x);
            if below < wanted {
                low = x;
            } else {
                high = x;
            }
            let step = (wanted - below) / density;
            if step.abs() < PRECISION {
                return x + step;
            }
            x = if (low..high).contains(&(x + step)) {
                x + step
            } else {
                f64::midpoint(low, high)
            };
        }
        x
    }
}
