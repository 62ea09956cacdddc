//! What can speak against applying a plan. This module does not look for objections, and has no sentences.

/// One reason not to apply a plan.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Objection {
    ReplayMismatch(ReplayMismatch),
    Harm(Harm),
    /// A workload's request would lead to no device. `node` serves that request today, and the plan changes that node.
    BreaksRequest {
        workload: String,
        node: Option<String>,
    },
    /// The operator's own layouts do no harm, and gain too little to pay for draining nodes.
    GainsTooLittle,
    /// New slices would have the name of a whole GPU, so a pod that selects no node could get one.
    SlicesNamedAsWhole,
    /// The nodes are made up.
    NodesAssumed,
}

impl Objection {
    /// Whether the operator can remove the objection and keep the layouts.
    pub fn can_be_met(&self) -> bool {
        matches!(self, Self::SlicesNamedAsWhole | Self::NodesAssumed)
    }
}

/// How new layouts serve the history's jobs worse than today's.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Harm {
    JobsNeverStart,
    FewerOnTarget,
    LongerWaits,
    LongerWaitsWhileNodesAreAway,
}

/// One GPU model's jobs, for which the replay of today's layouts is far from what really happened.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct ReplayMismatch {
    pub gpu: String,
    /// The jobs that ran, and for which the listing has no device.
    pub jobs_without_device: usize,
    pub real_mean_wait_s: f64,
    pub replayed_mean_wait_s: f64,
}
