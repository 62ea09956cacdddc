//! Lists of figures, and their medians and quantiles. It knows nothing of what the figures measure.

/// Like `collect`, but with one allocation: the first item makes room for all that a filter may let through.
pub(super) fn gathered<T>(items: impl Iterator<Item = T>) -> Vec<T> {
    let (_, most_items) = items.size_hint();
    let mut all = Vec::new();
    for item in items {
        if all.is_empty() {
            all.reserve_exact(most_items.unwrap_or(0));
        }
        all.push(item);
    }
    all
}

fn sort_ascending(values: &mut [f64]) {
    // Numbers that are not negative have the same order as their bits, which compare faster.
    if values.iter().all(|value| value.is_sign_positive()) {
        values.sort_unstable_by_key(|value| value.to_bits());
    } else {
        values.sort_unstable_by(f64::total_cmp);
    }
}

/// Values in ascending order, at least one.
#[derive(Debug, Clone)]
pub(crate) struct Sorted {
    values: Vec<f64>,
}

impl Sorted {
    /// None if there are no values.
    pub fn new(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let mut values = gathered(values.into_iter());
        if values.is_empty() {
            return None;
        }
        sort_ascending(&mut values);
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

    /// The value that lies above a further one with this chance, or the largest if there are too few to tell.
    pub fn above(&self, chance: f64) -> f64 {
        self.values[self.place_above(chance)]
    }

    /// The value that lies below a further one with this chance, or the smallest if there are too few to tell.
    pub fn below(&self, chance: f64) -> f64 {
        self.values[self.values.len() - 1 - self.place_above(chance)]
    }

    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// With an odd count, both are the one in the middle.
    fn middle_two(&self) -> [f64; 2] {
        let count = self.values.len();
        [self.values[(count - 1) / 2], self.values[count / 2]]
    }

    /// A further value falls into each of the `count + 1` gaps around these values with the same chance.
    fn place_above(&self, chance: f64) -> usize {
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
