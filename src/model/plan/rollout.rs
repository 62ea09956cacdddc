//! The steps by which a plan is rolled out. This module does not order them, and knows no scheduler's commands.

use itertools::Itertools;
use serde::Serialize;

use crate::{hardware::FULL, model::action::Mover};

/// One step of a rollout, in the order of its fields.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub(crate) struct Wave {
    /// In the first wave: workloads that today's Action sends to a size which the plan takes away. `from` is that size.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub redirect_first: Vec<Move>,
    /// Requests for profiles that only these nodes have.
    pub move_first: Vec<Move>,
    /// To drain and cut.
    pub nodes: Vec<String>,
    /// Workloads that no other node can run meanwhile.
    pub paused: Vec<String>,
    /// The profiles that the scheduler must then show on them.
    pub offers: Vec<String>,
    /// Requests to change once these nodes offer their new profiles.
    pub then_move: Vec<Move>,
}

/// One workload's change of profile within a wave.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub(crate) struct Move {
    /// The workload's name.
    pub workload: String,
    /// The GPU model, as the catalog names it.
    pub gpu: String,
    /// The profile that it asks for before the change.
    pub from: String,
    /// The profile that it asks for afterwards.
    pub to: String,
    /// Who changes the request.
    pub moved_by: Mover,
}

impl Wave {
    /// The profiles that the nodes must then offer, as a list. No tool but migtune calls a whole GPU `full`.
    pub(crate) fn offers_in_words(&self) -> String {
        let mut names = self.offers.iter().map(|profile| match profile.as_str() {
            FULL => "whole GPUs",
            slice => slice,
        });
        names.join(", ")
    }
}
