//! Looks for the layouts on which a history's jobs wait least, or keep today's waits on the fewest GPUs.
//! It knows nothing of the plan that the result is written into.

pub(super) mod arrivals;
pub(super) mod capacity;
mod in_service;
mod in_use;
pub(super) mod judge;
pub(super) mod search;
pub(super) mod today;

use super::InstanceNeed;
use crate::{
    decision::room::ReplayedJobs,
    model::plan::{CountedMoves, PlanGoal},
};

/// One GPU model's past jobs, and what is wanted of the layouts that are to serve such jobs.
pub(crate) struct HistoryDemand {
    pub history: ReplayedJobs,
    /// The workloads that get instances of their own, and take no part in the replay.
    pub fixed: Vec<InstanceNeed>,
    /// If None, the goal is the waits if any job waits today, and otherwise the GPUs.
    pub goal: Option<PlanGoal>,
    pub moves: CountedMoves,
}
