//! Lists of figures, and their medians and quantiles. It knows nothing of what the figures measure.

/// Values in ascending order, at least one.
#[derive(Debug, Clone)]
pub(crate) struct Sorted {
    values: Vec<f64>,
}

impl Sorted {
    /// Sorts the values. Returns None if there are none.
    pub fn new(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let mut values = Vec::from_iter(values);
        if values.is_empty() {
            return None;
        }
        values.sort_unstable_by(f64::total_cmp);
        Some(Self { values })
    }

    /// Summed in ascending order, so that the order of rows cannot change the last digit.
    pub fn sum(&self) -> f64 {
        self.values.iter().sum()
    }

    pub fn median(&self) -> f64 {
        let [lower, upper] = self.middle_two();
        f64::midpoint(lower, upper)
    }

    /// The median of the values' logarithms.
    pub fn log_median(&self) -> f64 {
        let [lower, upper] = self.middle_two();
        f64::midpoint(lower.ln(), upper.ln())
    }

    /// Returns an upper quantile: the value that one more sample would stay below with this `chance`. Returns the
    /// largest value if there are too few for that chance.
    pub fn above(&self, chance: f64) -> f64 {
        self.values[self.index_above(chance)]
    }

    /// Returns a lower quantile: the value that one more sample would stay above with this `chance`. Returns the
    /// smallest value if there are too few for that chance.
    pub fn below(&self, chance: f64) -> f64 {
        self.values[self.values.len() - 1 - self.index_above(chance)]
    }

    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// Returns the two values in the middle. With an odd count, both are the same value.
    fn middle_two(&self) -> [f64; 2] {
        let count = self.values.len();
        [self.values[(count - 1) / 2], self.values[count / 2]]
    }

    /// Returns the index of the value that one more sample would stay below with this `chance`, or the last index if
    /// there are too few values. A new sample falls into each of the `count + 1` gaps around the values equally often.
    fn index_above(&self, chance: f64) -> usize {
        let count = self.values.len();
        let gaps_below = (chance * (count + 1) as f64).ceil() as usize;
        gaps_below.clamp(1, count) - 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn few_values_give_their_extremes() {
        let few = Sorted::new([3.0, 1.0, 2.0, 10.0]).unwrap();
        assert_eq!(few.below(0.9), 1.0);
        assert_eq!(few.median(), 2.5);
        assert_eq!(few.above(0.9), 10.0);

        let many = Sorted::new((1..=100).map(f64::from)).unwrap();
        assert_eq!(many.above(0.9), 91.0);
    }
}
