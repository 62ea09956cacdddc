//! What is shown of each size, and of sharing one. It does not know which size the Action names.

use itertools::Itertools;
use serde::Serialize;

use super::words::gives_up;
use crate::{
    model::{
        Sharing,
        codes::{Basis, Memory, Metric, Origin},
        display::show_count,
        request::Request,
    },
    tuning::advice::{Advice, Candidate, LlmOnProfile, SharingAdvice},
};

/// One profile, as it would serve a workload.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
#[schema(as = Candidate)]
#[non_exhaustive]
pub struct ShownCandidate {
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
    /// The part of a GPU that the profile takes, from 0 to 1.
    share: f64,
    /// The memory that a job can use there. Null if it is not known.
    usable_memory_mib: Option<f64>,
    /// How many times as long a job is expected to take as on the reference profile.
    slowdown: f64,
    /// The pessimistic slowdown, which a target of slowdown is held against.
    slowdown_bound: f64,
    /// How much longer a session's or a service's bursts of work may take.
    #[serde(skip_serializing_if = "Option::is_none")]
    burst_slowdown: Option<f64>,
    /// For an LLM server: its cache and its token times there.
    #[serde(skip_serializing_if = "Option::is_none")]
    llm: Option<LlmOnProfile>,
}

impl ShownCandidate {
    pub(super) fn of(size: &Candidate) -> Self {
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
#[schema(as = SharingAdvice)]
pub(super) struct ShownSharing {
    /// How the copies would share it.
    sharing: Sharing,
    /// The profile that they would share.
    profile: String,
    /// How many copies could run at once.
    copies: u32,
    /// False for a cautious estimate.
    measured: bool,
    /// Whether `allow_sharing` opted in to it.
    allowed: bool,
    /// The isolation that is lost.
    gives_up: &'static str,
    /// The settings that let them share it.
    requests: Vec<Request>,
}

impl ShownSharing {
    pub fn of(way: &SharingAdvice) -> Self {
        Self {
            sharing: way.sharing,
            profile: way.profile.to_string(),
            copies: way.copies,
            measured: way.measured,
            allowed: way.allowed,
            gives_up: gives_up(way.sharing),
            requests: way.requests(),
        }
    }
}

/// `4h56m (≤ 7h05m)`
pub(crate) fn with_bound(metric: Metric, estimate: f64, bound: f64) -> String {
    format!(
        "{} ({} {})",
        metric.show(estimate),
        metric.side(),
        metric.show(bound)
    )
}

/// The advised batch size and sharing. None for the default setting, or a workload that cannot be sized.
pub(crate) fn setting(advice: &Advice) -> Option<String> {
    let text = advice.setting?.to_string();
    if text.is_empty() { None } else { Some(text) }
}

/// What a service's figures assume besides its size, such as `4 replicas, batch 8`. None for any other workload.
pub(super) fn service_needs(advice: &Advice) -> Option<String> {
    let service = advice.service.as_ref()?;
    let mut needs = Vec::new();
    if let Some(replicas) = service.cheapest().and_then(|option| option.replicas) {
        needs.push(show_count(replicas as usize, "replica"));
    }
    needs.extend(setting(advice));
    if needs.is_empty() {
        None
    } else {
        Some(needs.join(", "))
    }
}

/// `1.25x (default) and 24h (time limit)`. A time limit that also counts as a slowdown is given once.
pub(crate) fn targets(advice: &Advice) -> String {
    advice
        .targets
        .iter()
        .dedup_by(|a, b| a.origin == Origin::TimeLimit && b.origin == Origin::TimeLimit)
        .join(" and ")
}

/// Whether a size will do and, if not, the sort of obstacle.
pub(crate) fn will_do(slice: &Candidate) -> &'static str {
    if slice.qualifies {
        "yes"
    } else if slice.memory == Memory::TooSmall {
        "no: too little memory"
    } else if !slice.likely_meets_target {
        "no: too slow"
    } else if !slice.meets_target {
        "no: may be too slow"
    } else if slice.memory == Memory::Unknown {
        "no: memory not known"
    } else {
        "no: ruled out"
    }
}

/// The cells of a table for an LLM server on one profile. A figure that is not known is a dash.
pub(crate) struct LlmCells {
    pub cache_tokens: String,
    pub needed_tokens: String,
    pub first_token: String,
    pub between_tokens: String,
}

impl LlmCells {
    pub fn of(server: &LlmOnProfile) -> Self {
        let tokens =
            |tokens: Option<f64>| tokens.map_or("-".into(), |tokens| format!("{tokens:.0}"));
        let time = |estimate_ms: Option<f64>, bound_ms: Option<f64>| match (estimate_ms, bound_ms) {
            (Some(estimate_ms), Some(bound_ms)) => {
                with_bound(Metric::LatencyMs, estimate_ms, bound_ms)
            }
            _ => "-".into(),
        };
        Self {
            cache_tokens: tokens(server.cache_tokens),
            needed_tokens: tokens(server.needed_tokens()),
            first_token: time(server.first_token_ms, server.first_token_bound_ms),
            between_tokens: time(server.between_tokens_ms, server.between_tokens_bound_ms),
        }
    }
}
