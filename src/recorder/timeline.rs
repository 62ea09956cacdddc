//! One reading over time. It must not know what the reading measures.

/// A value counts for a sample this long after it was scraped.
pub(super) const FRESH_MS: i64 = 60_000;

/// The values of one reading. Replicas of Prometheus and changes of label can spread a reading over several series.
#[derive(Default)]
pub(super) struct Timeline {
    /// Epoch milliseconds and values, oldest first.
    samples: Vec<(i64, f64)>,
}

impl Timeline {
    /// Adds one series. Of two values for one moment the higher stays: the device's, where another series has one pod's.
    pub fn add(&mut self, samples: impl Iterator<Item = (i64, f64)>) {
        let count_before = self.samples.len();
        let last_before = self.last_time();
        self.samples
            .extend(samples.filter(|(_, value)| value.is_finite() && *value >= 0.0));
        if let Some(last_before) = last_before
            && let Some(&(first_added, _)) = self.samples.get(count_before)
            && first_added <= last_before
        {
            self.samples
                .sort_by(|(at, value), (other_at, other_value)| {
                    at.cmp(other_at).then(other_value.total_cmp(value))
                });
            self.samples.dedup_by_key(|(at, _)| *at);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.samples.is_empty()
    }

    pub fn times(&self) -> impl Iterator<Item = i64> {
        self.samples.iter().map(|(at, _)| *at)
    }

    pub fn values(&self) -> impl Iterator<Item = f64> {
        self.samples.iter().map(|(_, value)| *value)
    }

    pub fn first_time(&self) -> Option<i64> {
        self.samples.first().map(|(at, _)| *at)
    }

    pub fn last_time(&self) -> Option<i64> {
        self.samples.last().map(|(at, _)| *at)
    }

    pub fn first_value(&self) -> Option<f64> {
        self.samples.first().map(|(_, value)| *value)
    }

    pub fn last_value(&self) -> Option<f64> {
        self.samples.last().map(|(_, value)| *value)
    }

    /// Returns the latest value up to `time`, or None if there is none that is still fresh.
    pub fn at(&self, time: i64) -> Option<f64> {
        let count = self.samples.partition_point(|(at, _)| *at <= time);
        let &(at, value) = self.samples[..count].last()?;
        (time - at < FRESH_MS).then_some(value)
    }

    pub fn exactly_at(&self, time: i64) -> Option<f64> {
        let position = self
            .samples
            .binary_search_by_key(&time, |(at, _)| *at)
            .ok()?;
        let (_, value) = self.samples[position];
        Some(value)
    }

    /// Returns the time of the last sample before `time`, however long ago.
    pub fn time_before(&self, time: i64) -> Option<i64> {
        let count = self.samples.partition_point(|(at, _)| *at < time);
        self.samples[..count].last().map(|(at, _)| *at)
    }

    /// Whether each timeline starts by the time that the other ends. An empty one overlaps nothing.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.starts_by_the_end_of(other) && other.starts_by_the_end_of(self)
    }

    /// Where the two samples are of the same moment, their values decide.
    fn starts_by_the_end_of(&self, other: &Self) -> bool {
        match (self.samples.first(), other.samples.last()) {
            (Some(first), Some(last)) => first <= last,
            _ => false,
        }
    }

    /// Whether `time` is between the first sample and the last.
    pub fn covers(&self, time: i64) -> bool {
        match (self.first_time(), self.last_time()) {
            (Some(first), Some(last)) => (first..=last).contains(&time),
            _ => false,
        }
    }
}
