//! Lists of figures, and their medians and quantiles.

/// Like `collect`, but the first item makes room for all that a filter may let through.
pub(super) fn gathered<T>(items: impl Iterator<Item = T>) -> Vec<T> {
    let (mut all, most) = (Vec::new(), items.size_hint().1.unwrap_or(0));
    for item in items {
        if all.is_empty() {
            all.reserve_exact(most);
        }
        all.push(item);
    }
    all
}

/// Values in ascending order, at least one.
#[derive(Debug, Clone)]
pub(crate) struct Sorted(Vec<f64>);

impl Sorted {
    pub fn new(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let mut values = gathered(values.into_iter());
        // The bits of numbers that are not negative have their order, and compare faster.
        if values.iter().all(|value| value.is_sign_positive()) {
            values.sort_unstable_by_key(|value| value.to_bits());
        } else {
            values.sort_unstable_by(f64::total_cmp);
        }
        (!values.is_empty()).then_some(Self(values))
    }

    /// Summed in order, so that the order of rows cannot change the last digit.
    pub fn sum(&self) -> f64 {
        self.0.iter().sum()
    }

    pub fn median(&self) -> f64 {
        f64::midpoint(self.0[(self.0.len() - 1) / 2], self.0[self.0.len() / 2])
    }

    /// The median of their logarithms.
    pub fn log_median(&self) -> f64 {
        f64::midpoint(
            self.0[(self.0.len() - 1) / 2].ln(),
            self.0[self.0.len() / 2].ln(),
        )
    }

    /// The value that a further one stays below with chance `p`, or the largest if there are too few to tell.
    pub fn above(&self, p: f64) -> f64 {
        self.0[self.rank(p)]
    }

    /// The mirror image of [`Self::above`].
    pub fn below(&self, p: f64) -> f64 {
        self.0[self.0.len() - 1 - self.rank(p)]
    }

    pub fn values(&self) -> &[f64] {
        &self.0
    }

    fn rank(&self, p: f64) -> usize {
        ((p * (self.0.len() + 1) as f64).ceil() as usize).clamp(1, self.0.len()) - 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn few_values_give_their_extremes() {
        let few = Sorted::new([3.0, 1.0, 2.0, 10.0]).unwrap();
        assert_eq!(
            (few.below(0.9), few.median(), few.above(0.9)),
            (1.0, 2.5, 10.0)
        );
        assert_eq!(
            Sorted::new((1..=100).map(f64::from)).unwrap().above(0.9),
            91.0
        );
    }
}
