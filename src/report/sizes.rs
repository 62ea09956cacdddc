//! What a recommendation's JSON says of each size, and of sharing one.

use serde::Serialize;

use crate::{
    model::{Sharing, request::Request},
    tuning::{
        advice::{self, LlmOnProfile},
        codes::{Basis, Memory},
    },
};

/// One profile, as it would serve a workload.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
#[non_exhaustive]
pub struct Candidate {
    /// The profile's name.
    pub profile: String,
    /// The expected figure.
    pub estimate: f64,
    /// The pessimistic figure at the confidence asked for. For a throughput it is a lower limit.
    pub bound: f64,
    /// The bound that must meet the target, and that reports show. Against a hard limit, it allows for busy neighbours.
    bound_for_target: f64,
    /// What the estimate rests on.
    pub basis: Basis,
    /// Whether the workload's memory fits.
    pub memory: Memory,
    /// Whether its bounds meet every target. Memory is judged apart.
    pub meets_target: bool,
    /// Whether it may be advised: it meets the target and passes every gate.
    qualifies: bool,
    /// Whether its estimates, rather than its bounds, meet every target.
    likely_meets_target: bool,
    share: f64,
    usable_memory_mib: Option<f64>,
    slowdown: f64,
    slowdown_bound: f64,
    /// How much longer a session's or a service's bursts of work may take.
    #[serde(skip_serializing_if = "Option::is_none")]
    burst_slowdown: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    llm: Option<LlmOnProfile>,
}

impl Candidate {
    pub(super) fn of(size: &advice::Candidate) -> Self {
        Self {
            profile: size.profile.to_string(),
            estimate: size.estimate,
            bound: size.bound,
            bound_for_target: size.bound_for_target,
            basis: size.basis,
            memory: size.memory,
            meets_target: size.meets_target,
            qualifies: size.qualifies,
            likely_meets_target: size.likely_meets_target,
            share: size.share,
            usable_memory_mib: size.usable_memory_mib.get(),
            slowdown: size.slowdown,
            slowdown_bound: size.slowdown_bound,
            burst_slowdown: size.burst_slowdown(),
            llm: size.llm().copied(),
        }
    }
}

/// How many copies could share one instance within the target and the memory.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub(super) struct SharingAdvice {
    sharing: Sharing,
    profile: String,
    copies: u32,
    /// False for a cautious estimate.
    measured: bool,
    /// Whether `allow_sharing` opted in to it.
    allowed: bool,
    /// The isolation that is lost.
    gives_up: &'static str,
    requests: Vec<Request>,
}

impl SharingAdvice {
    pub fn of(way: &advice::SharingAdvice) -> Self {
        Self {
            sharing: way.sharing,
            profile: way.profile.to_string(),
            copies: way.copies,
            measured: way.measured,
            allowed: way.allowed,
            gives_up: way.gives_up(),
            requests: way.requests(),
        }
    }
}
