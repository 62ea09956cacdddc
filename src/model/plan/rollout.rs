//! The steps by which a plan is rolled out. This module does not order them, and knows no scheduler's commands.

use itertools::Itertools;
use serde::Serialize;

use crate::hardware::FULL;

/// One step of a rollout, in the order of its fields.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub(crate) struct Wave {
    /// Requests for profiles that only these nodes have.
    pub move_first: Vec<Move>,
    /// To drain and cut.
    pub nodes: Vec<String>,
    /// Workloads that no other node can run meanwhile.
    pub paused: Vec<String>,
    /// The profiles that the scheduler must then show on them.
    pub offers: Vec<String>,
    pub then_move: Vec<Move>,
}

/// One workload's change of profile within a wave.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub(crate) struct Move {
    pub workload: String,
    pub gpu: String,
    pub from: String,
    pub to: String,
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

    /// A sentence or two for each thing to do in this wave, in order.
    pub(crate) fn steps(&self) -> Vec<String> {
        let mut steps = Vec::new();
        if !self.move_first.is_empty() {
            steps.push(moves_in_words(&self.move_first));
        }
        if !self.nodes.is_empty() {
            let nodes = self.nodes.join(", ");
            let offers = self.offers_in_words();
            steps.push(format!(
                "Drain and cut {nodes}. Check that the scheduler offers {offers} there."
            ));
        }
        if !self.paused.is_empty() {
            steps.push(format!(
                "Meanwhile no node can run {}.",
                self.paused.join(", ")
            ));
        }
        if !self.then_move.is_empty() {
            steps.push(moves_in_words(&self.then_move));
        }
        steps
    }
}

fn moves_in_words(moves: &[Move]) -> String {
    let mut each = moves
        .iter()
        .map(|change| format!("{} to {}", change.workload, change.to));
    format!("Move {}.", each.join(", "))
}
