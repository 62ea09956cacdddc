//! The distribution of errors. It knows nothing of runs or sizes.
//!
//! Errors in log time follow Student's t with four degrees of freedom. Its heavy tails let one odd measurement pass
//! without bending a curve, and its distribution function needs only a square root.

use wide::f32x4;

/// The scale of repeat-to-repeat noise in log time: 4% at the 90th percentile. Published repeats differ by 1% at the
/// median and by 10%, in either direction, at the 90th percentile.
pub(super) const REPEAT_SCALE: f64 = 0.0255;

/// A distribution at one value.
pub(super) struct DistributionAt<T> {
    /// The weight below the value.
    pub below: T,
    pub density: T,
}

/// Returns the cumulative probability and the density of Student's t with four degrees of freedom, at four values of
/// `z` at once.
///
/// Single precision moves a bound by a millionth at 90% confidence, and by a ten-thousandth at 99.9%.
#[inline]
pub(super) fn distribution(z: f32x4) -> DistributionAt<f32x4> {
    let inverse_root = 1.0 / (z * z + 4.0).sqrt();
    let cubed = inverse_root * inverse_root * inverse_root;
    DistributionAt {
        below: 0.5 + 0.5 * z * (z * z + 6.0) * cubed,
        density: 12.0 * cubed * inverse_root * inverse_root,
    }
}

/// Returns the quantile of Student's t with four degrees of freedom: the value that an error of scale 1 stays below
/// with this `probability`. For example, 0.5 gives 0 and 0.9 gives 1.53. The probability must be at least 0.5.
pub(super) fn error_quantile(probability: f64) -> f64 {
    let root = (4.0 * probability * (1.0 - probability)).sqrt();
    2.0 * ((root.acos() / 3.0).cos() / root - 1.0).max(0.0).sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn deviates_match_the_tables_and_invert_the_distribution() {
        assert_eq!(error_quantile(0.5), 0.0);
        assert!((error_quantile(0.9) - 1.533).abs() < 1e-3);
        assert!((error_quantile(0.99) - 3.747).abs() < 1e-3);

        let at_deviate = distribution(f32x4::splat(error_quantile(0.8) as f32));
        let [below, ..] = at_deviate.below.to_array();
        assert!((below - 0.8).abs() < 1e-6);
    }
}
