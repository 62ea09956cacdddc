//! One limit of a target, and how a figure is held against it. It does not know which limits a workload has.

use std::fmt;

use serde::Serialize;

use super::codes::{Metric, Origin};

/// One limit that the advice must meet. A throughput's is a lower limit.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, utoipa::ToSchema)]
#[non_exhaustive]
pub struct Limit {
    /// What is limited.
    pub metric: Metric,
    /// In the metric's unit.
    pub limit: f64,
    /// Who set it.
    pub origin: Origin,
}

impl Limit {
    /// Whether a job that goes over the limit is killed, or misses a deadline or a service level.
    /// A slowdown is only a preference.
    pub(crate) fn is_hard(&self) -> bool {
        self.origin == Origin::TimeLimit || !self.metric.is_ratio()
    }

    /// How far a value is over the limit, as a factor. A factor of 1 or less meets the limit.
    pub(crate) fn excess(&self, value: f64) -> f64 {
        if self.metric == Metric::Throughput {
            self.limit / value
        } else {
            value / self.limit
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let value = self.metric.show(self.limit);
        let origin = self.origin.name().replace('_', " ");
        write!(f, "{value} ({origin})")
    }
}
