//! One reading over time.

/// A value counts for a sample this long after it was scraped.
pub(super) const FRESH_MS: i64 = 60_000;

/// Epoch milliseconds and values, oldest first. Replicas and changes of label can give it several series.
#[derive(Default)]
pub(super) struct Timeline(pub Vec<(i64, f64)>);

impl Timeline {
    /// Of two values for one moment it keeps the higher: the device's, where another series has one pod's.
    pub fn add(&mut self, samples: impl Iterator<Item = (i64, f64)>) {
        let had = self.0.len();
        self.0
            .extend(samples.filter(|(_, value)| value.is_finite() && *value >= 0.0));
        if had > 0
            && self
                .0
                .get(had)
                .is_some_and(|next| next.0 <= self.0[had - 1].0)
        {
            self.0
                .sort_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
            self.0.dedup_by_key(|sample| sample.0);
        }
    }

    pub fn at(&self, time: i64) -> Option<f64> {
        let &(at, value) = self.0.get(
            self.0
                .partition_point(|sample| sample.0 <= time)
                .checked_sub(1)?,
        )?;
        (time - at < FRESH_MS).then_some(value)
    }

    pub fn exactly_at(&self, time: i64) -> Option<f64> {
        self.0
            .binary_search_by_key(&time, |sample| sample.0)
            .ok()
            .map(|found| self.0[found].1)
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.0.first() <= other.0.last() && self.0.last() >= other.0.first()
    }

    pub fn time_before(&self, time: i64) -> Option<i64> {
        Some(
            self.0[self
                .0
                .partition_point(|sample| sample.0 < time)
                .checked_sub(1)?]
            .0,
        )
    }

    pub fn last(&self) -> Option<f64> {
        self.0.last().map(|sample| sample.1)
    }

    pub fn covers(&self, time: i64) -> bool {
        self.0
            .first()
            .zip(self.0.last())
            .is_some_and(|(first, last)| (first.0..=last.0).contains(&time))
    }
}
