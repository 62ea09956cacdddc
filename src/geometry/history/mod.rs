//! Plans from a history: looks for the layouts on which the decision makes its jobs wait least.

mod arrivals;
mod capacity;
pub(super) mod search;

use super::Need;
use crate::{
    decision::room::ReplayedJobs,
    model::plan::{Goal, Moves},
};

/// One GPU model's past, and what is wanted of its future.
pub(crate) struct Past {
    pub history: ReplayedJobs,
    /// What has instances of its own, and takes no part in the replay.
    pub fixed: Vec<Need>,
    /// None leaves it to whether any job waits today.
    pub goal: Option<Goal>,
    pub moves: Moves,
}
