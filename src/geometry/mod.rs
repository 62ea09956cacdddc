//! Turns demand into layouts. It does no I/O, knows no scheduler's commands, and leaves the requests of replayed
//! workloads to `decide`.
//!
//! `planner` hands each GPU model's demand to `from_needs`, `from_queue` or `from_history`, which write into a `draft`.
//! Needs and queues go to an integer program (`packing`, `split`). A history goes to a hill climb over replays
//! (`history`, `cuts`).

mod asked_for;
mod batches;
pub(crate) mod changes;
mod choice;
mod cuts;
mod deadline;
mod decisions;
pub(crate) mod demands;
mod draft;
pub(crate) mod fleet;
mod from_history;
mod from_needs;
mod from_queue;
mod greedy;
pub(crate) mod history;
mod layouts;
mod longest_first;
mod needs;
mod nodes;
mod packing;
pub(crate) mod picture;
mod planner;
mod queue;
mod replicas;
mod rollout;
mod solver;
mod split;
mod supply;
mod supply_variables;
#[cfg(test)]
mod tests;
mod units;

pub(crate) use batches::Batch;
pub(crate) use deadline::{Deadline, PlanEffort};
pub(crate) use decisions::DecisionCache;
pub(crate) use needs::{InstanceNeed, InstancePurpose};
pub(crate) use nodes::check;
pub(crate) use planner::plan;
pub(crate) use replicas::ReplicaChoice;

use crate::model::{
    prices::Prices,
    site::{Node, Offer},
};

/// The most instances, jobs in a queue, or GPUs in one plan.
pub(crate) const MAX_COUNT: usize = 200_000;

/// The size of a node that is made up, which is that of NVIDIA's HGX boards.
pub(crate) const GPUS_PER_NODE: usize = 8;

/// What is asked of one GPU model.
pub(crate) enum Demand {
    /// Instances and services that are all there at once.
    Needs(Vec<InstanceNeed>),
    /// Jobs that all wait now, and should end as soon as they can.
    Queue(Vec<Batch>),
    /// Jobs that will come as they came before.
    History(history::HistoryDemand),
}

/// What a plan must keep to, and what it may draw on, for every GPU model.
pub(crate) struct PlanRules<'a> {
    /// Kubernetes' `single` strategy: one profile on each node.
    pub single: bool,
    /// The only profiles that spares may have. Empty allows every plain one.
    pub profiles: Vec<String>,
    /// GPUs of each model to leave whole and free.
    pub reserve: usize,
    /// What one instance's job takes of its node. Where either is not known, it limits nothing.
    pub cpus_each: Option<f64>,
    pub memory_mib_each: Option<f64>,
    pub deadline: Deadline<'a>,
    /// The operator's own layouts, to be replayed in place of a search.
    pub proposal: Option<&'a [Node]>,
    /// The offers of the nodes that no plan may cut.
    pub left_alone: &'a [Offer],
    /// What a whole GPU of each model costs per hour.
    pub prices: &'a Prices,
    /// Whether some job takes several whole GPUs, which large nodes should then be left to offer.
    pub has_wide_jobs: bool,
    pub decisions: &'a DecisionCache<'a>,
}
