//! The distribution of errors.
//!
//! Errors in log time follow Student's t with four degrees of freedom. Its heavy tails let one odd measurement pass
//! without bending a curve, and its distribution function needs only a square root.

use wide::f32x4;

/// The scale of repeat-to-repeat noise in log time: 4% at the 90th percentile. Published repeats differ by 1% at the
/// median and by 10%, in either direction, at the 90th percentile.
pub(super) const REPEAT_SCALE: f64 = 0.0255;

/// The distribution function and the density at four values of `z`.
///
/// Single precision moves a bound by a millionth at 90% confidence, and by a ten-thousandth at 99.9%.
#[inline]
pub(super) fn distribution(z: f32x4) -> (f32x4, f32x4) {
    let s = 1.0 / (z * z + 4.0).sqrt();
    let s3 = s * s * s;
    (0.5 + 0.5 * z * (z * z + 6.0) * s3, 12.0 * s3 * s * s)
}

/// The value below which a part `p` of errors falls, for `p` of at least 0.5.
pub(super) fn deviate(p: f64) -> f64 {
    let root = (4.0 * p * (1.0 - p)).sqrt();
    2.0 * ((root.acos() / 3.0).cos() / root - 1.0).max(0.0).sqrt()
}

/// Drops the last digits, which a trip through logarithms disturbs.
pub(crate) fn tidy(value: f64) -> f64 {
    let digits = 9 - value.abs().log10().floor().clamp(-200.0, 9.0) as i32;
    (value * 10f64.powi(digits)).round() / 10f64.powi(digits)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn deviates_match_the_tables_and_invert_the_distribution() {
        assert_eq!(deviate(0.5), 0.0);
        assert!((deviate(0.9) - 1.533).abs() < 1e-3 && (deviate(0.99) - 3.747).abs() < 1e-3);
        assert!(
            (distribution(f32x4::splat(deviate(0.8) as f32)).0.to_array()[0] - 0.8).abs() < 1e-6
        );
    }
}
