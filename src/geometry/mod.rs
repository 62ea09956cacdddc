//! Turns demand into layouts. No I/O.

pub(crate) mod arrivals;
mod layouts;
mod packing;
pub(crate) mod picture;
mod planner;
mod queue;
mod replicas;
mod solver;
pub(crate) mod split;
mod supply;
#[cfg(test)]
mod tests;
mod units;

use std::time::Duration;

pub(crate) use packing::{Need, Purpose};
pub(crate) use planner::plan;
pub(crate) use queue::Batch;
pub(crate) use replicas::Replica;

/// The most instances, jobs in a queue, or GPUs in one plan.
pub(crate) const MAX_COUNT: usize = 200_000;

/// What is asked of one GPU model.
pub(crate) enum Demand {
    Needs(Vec<Need>),
    Queue(Vec<Batch>),
}

pub(crate) struct Rules {
    /// Kubernetes' `single` strategy: one profile on each node.
    pub single: bool,
    /// The only profiles that spares may have. Empty allows every plain one.
    pub profiles: Vec<String>,
    /// GPUs of each model to leave whole and free.
    pub reserve: usize,
    /// What one instance's job takes of its node.
    pub cpus_each: Option<f64>,
    pub memory_mib_each: Option<f64>,
    /// For nodes that do not exist yet.
    pub gpus_per_node: usize,
    pub time_limit: Duration,
    /// Whether some job takes several whole GPUs, which large nodes should then be left to offer.
    pub has_wide_jobs: bool,
}
