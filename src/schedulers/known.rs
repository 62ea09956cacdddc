//! The rule for two figures of which either may be unknown. It knows nothing of what they measure.

/// Combines two figures where both are known. An unknown one is left out, so the result is None only if both are.
pub(super) fn combine_known<T>(
    first: Option<T>,
    second: Option<T>,
    combine: impl FnOnce(T, T) -> T,
) -> Option<T> {
    match (first, second) {
        (Some(first), Some(second)) => Some(combine(first, second)),
        (Some(only), None) | (None, Some(only)) => Some(only),
        (None, None) => None,
    }
}
