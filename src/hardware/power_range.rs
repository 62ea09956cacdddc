//! The power that a GPU model's boards draw. This module does not know what a draw says of a job.

use serde::Deserialize;

/// What a board draws with no work, and the most that it may draw.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct PowerRange {
    idle: u32,
    limit: u32,
}

impl PowerRange {
    pub fn limit_w(self) -> f64 {
        f64::from(self.limit)
    }

    /// Whether a board of this model could draw so much. The catalog has the lowest limit of a model's boards,
    /// and no other board's is twice that.
    pub fn is_possible(self, watts: f64) -> bool {
        f64::from(self.idle) <= watts && watts <= 2.0 * self.limit_w()
    }

    /// How far `watts` is on the way from idle to `limit_w`, or 1 beyond that. None if either is not possible.
    pub fn part(self, watts: f64, limit_w: f64) -> Option<f64> {
        let idle = f64::from(self.idle);
        let is_known = self.is_possible(watts) && self.is_possible(limit_w) && idle < limit_w;
        if !is_known {
            return None;
        }
        Some(((watts - idle) / (limit_w - idle)).min(1.0))
    }
}
