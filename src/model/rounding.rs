//! Rounds the figures that JSON gives. It knows nothing of units.

/// Rounds to ten significant digits, or to a whole number if that has more. A trip through logarithms disturbs the rest.
pub(crate) fn tidy(value: f64) -> f64 {
    let magnitude = value.abs().log10().floor().clamp(-200.0, 9.0) as i32;
    let shift = 10f64.powi(9 - magnitude);
    (value * shift).round() / shift
}
