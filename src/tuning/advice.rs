//! What a workload needs, whatever the site offers. Rules read its facts, and never its reasons.

use std::fmt;

use arcstr::ArcStr;
use serde::Serialize;

use super::codes::{Basis, Code, Memory, Metric, Origin, Verdict};
use crate::{
    hardware::ProfileId,
    model::{Kind, Setting, Sharing, display, request::Request, run::Reading},
    schedulers::requests::{self, RequestStyle},
};

/// The advice for one workload on one GPU model.
#[derive(Debug, Clone)]
pub(crate) struct Advice {
    pub workload: ArcStr,
    pub gpu: ArcStr,
    pub current_profile: ArcStr,
    pub kind: Kind,
    pub verdict: Verdict,
    /// False for advice that rests on so little that it is only something to try.
    pub firm: bool,
    /// The smallest profile that will do or, for [`Verdict::NoFit`], the closest.
    pub profile: Option<ArcStr>,
    /// The profile on which one more run would teach the most.
    pub next_trial: Option<ArcStr>,
    /// The unit of the candidates' estimates.
    pub metric: Metric,
    /// Smallest first.
    pub candidates: Vec<Candidate>,
    pub facts: WorkloadFacts,
    /// Words for people, the most important first.
    pub reasons: Vec<Reason>,
    pub targets: Vec<Limit>,
    pub confidence: f64,
    /// The profile that slowdown is measured against.
    pub reference_profile: Option<ArcStr>,
    /// The qualifying profile that costs least GPU time, where that is not `profile`.
    pub cheapest_profile: Option<ArcStr>,
    pub setting: Option<Setting>,
    pub runs: usize,
    pub peak_memory_mib: Option<f64>,
    /// How busy it keeps its current profile over all its hours: SM activity, else engine activity.
    pub activity: Option<f64>,
    pub follow_up: Option<Box<FollowUp>>,
    pub service: Option<Box<Service>>,
    pub sharing: Vec<SharingAdvice>,
    pub request_style: RequestStyle,
}

/// What a decision must know of a workload, besides the profiles that will do.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct WorkloadFacts {
    pub leaves_gpu_unused: bool,
    pub idleness: Option<Idleness>,
    /// For one that is kept only because something is not known.
    pub doubt: Option<Doubt>,
    pub shares_device: bool,
    pub takes_several_attempts: bool,
    /// Whether one of its targets is on a metric that no run measured.
    pub has_unchecked_target: bool,
    pub has_own_deadline: bool,
    pub is_llm_server: bool,
    /// For the site's track record, if it has run on both a whole GPU and a slice.
    pub overshoot: Option<f64>,
    /// With `--work`: how long one run of that size takes on the current profile.
    pub seconds_of_work: Option<f64>,
}

/// The runs that had gaps, in which they held their GPUs idle for hours.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Idleness {
    /// Those whose gaps were not counted.
    pub runs: usize,
    pub runs_that_worked: usize,
    /// Of the others.
    pub gaps: u32,
    pub wakes: u32,
}

/// A smaller profile that may do, and the part of the workload's GPU time that it would free.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Doubt {
    pub missing: Missing,
    pub profile: ProfileId,
    pub part_savable: f64,
}

/// What would settle a [`Doubt`].
#[derive(Debug, Clone, Copy)]
pub(crate) enum Missing {
    /// It took this part of its device's memory, perhaps only because it was there.
    MemoryInUse(f64),
    MemoryPeak,
    ServerMetrics,
    ServerModel,
    /// This part of its hours is of smaller jobs, which need a name of their own.
    OwnName(f64),
}

/// One profile, as it would serve a workload. [`crate::Candidate`] says what its figures mean.
///
/// A large site has a million of these, so an unknown figure is a [`Reading`], and what few have is boxed.
#[derive(Debug, Clone)]
pub(crate) struct Candidate {
    pub profile: ArcStr,
    pub estimate: f64,
    pub bound: f64,
    pub bound_for_target: f64,
    pub basis: Basis,
    pub memory: Memory,
    pub meets_target: bool,
    pub qualifies: bool,
    pub likely_meets_target: bool,
    pub share: f64,
    pub usable_memory_mib: Reading,
    pub slowdown: f64,
    pub slowdown_bound: f64,

    /// The part of the workload's GPU time that moving here would free. Negative where it costs more.
    pub part_savable: Reading,
    pub is_a_hopeful_trial: bool,
    /// The least time limit under which a job may be sent there. It allows for busy neighbours.
    pub seconds_needed: Reading,
    pub open_ended: Option<Box<OpenEnded>>,
}

/// What only a session or a service has on a profile.
#[derive(Debug, Clone)]
pub(crate) struct OpenEnded {
    pub burst_slowdown: Option<f64>,
    pub llm: Option<LlmOnProfile>,
    /// What to start an LLM server with.
    pub engine_flags: Option<Request>,
}

impl Candidate {
    pub fn burst_slowdown(&self) -> Option<f64> {
        self.open_ended.as_ref()?.burst_slowdown
    }

    pub fn llm(&self) -> Option<&LlmOnProfile> {
        self.open_ended.as_ref()?.llm.as_ref()
    }

    pub fn engine_flags(&self) -> Option<&Request> {
        self.open_ended.as_ref()?.engine_flags.as_ref()
    }
}

/// An LLM server on one profile. All but those of its current profile are estimates.
#[derive(Debug, Clone, Copy, Default, Serialize, utoipa::ToSchema)]
pub(crate) struct LlmOnProfile {
    pub cache_tokens: Option<f64>,
    /// Its peak use, grown by the slowdown and the headroom.
    pub load_tokens: Option<f64>,
    /// The longest request that it allows.
    pub longest_tokens: Option<f64>,
    pub first_token_ms: Option<f64>,
    pub first_token_bound_ms: Option<f64>,
    pub between_tokens_ms: Option<f64>,
    pub between_tokens_bound_ms: Option<f64>,
}

impl LlmOnProfile {
    /// Its cache, what it needs, and the two times with their bounds.
    pub(crate) fn shown(&self) -> [String; 4] {
        let tokens =
            |tokens: Option<f64>| tokens.map_or("-".into(), |tokens| format!("{tokens:.0}"));
        let time = |ms: Option<f64>, bound: Option<f64>| {
            ms.zip(bound).map_or("-".into(), |(ms, bound)| {
                format!(
                    "{} (≤ {})",
                    Metric::LatencyMs.show(ms),
                    Metric::LatencyMs.show(bound)
                )
            })
        };
        [
            tokens(self.cache_tokens),
            tokens(self.needed_tokens()),
            time(self.first_token_ms, self.first_token_bound_ms),
            time(self.between_tokens_ms, self.between_tokens_bound_ms),
        ]
    }

    pub(crate) fn needed_tokens(&self) -> Option<f64> {
        self.load_tokens
            .into_iter()
            .chain(self.longest_tokens)
            .reduce(f64::max)
    }
}

/// One fact behind the advice.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
#[non_exhaustive]
pub struct Reason {
    /// A stable name, such as `memory-too-small`.
    pub code: &'static str,
    /// A sentence for people. Its wording may change.
    pub message: String,
}

impl Reason {
    pub(crate) fn new(code: Code, message: impl Into<String>) -> Self {
        let mut message = message.into();
        message.shrink_to_fit();
        Self {
            code: code.name(),
            message,
        }
    }
}

/// One limit that the advice must meet. A throughput's is a lower limit.
#[derive(Debug, Clone, Copy, Serialize, utoipa::ToSchema)]
#[non_exhaustive]
pub struct Limit {
    /// What is limited.
    pub metric: Metric,
    /// In the metric's unit.
    pub limit: f64,
    /// Who set it.
    pub origin: Origin,
}

/// What was predicted for the current profile before the workload moved to it, and what happened.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub(crate) struct FollowUp {
    pub moved_from: String,
    pub was_advised: bool,
    pub metric: Metric,
    pub predicted: f64,
    pub bound: f64,
    pub actual: f64,
    pub within_bound: bool,
}

/// The ways to serve a workload that has a throughput and a latency.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub(crate) struct Service {
    /// Requests per second that its target asks of all replicas.
    pub rate: Option<f64>,
    /// For each profile, the measured setting with the most throughput within the target.
    pub options: Vec<ServiceOption>,
    /// For the advised option.
    pub triton_config: Option<String>,
}

#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub(crate) struct ServiceOption {
    pub profile: String,
    #[serde(flatten)]
    pub setting: Setting,
    /// Of one instance, with all its clients.
    pub throughput: f64,
    pub throughput_bound: f64,
    pub latency_ms: Option<f64>,
    pub instances_per_gpu: u32,
    pub throughput_per_gpu: f64,
    /// The instances that the rate needs, and their share of a GPU in all.
    pub replicas: Option<u64>,
    pub gpus: Option<f64>,
}

/// How many copies could share one instance within the target and the memory.
#[derive(Debug, Clone)]
pub(crate) struct SharingAdvice {
    pub sharing: Sharing,
    pub profile: ArcStr,
    pub copies: u32,
    /// False for a cautious estimate.
    pub measured: bool,
    /// Whether `allow_sharing` opted in to it.
    pub allowed: bool,
    /// Each copy's part of the instance's memory.
    pub memory_limit_mib: Reading,
    /// Whether any GPU of the fleet may have MIG.
    pub may_have_mig: bool,
}

impl SharingAdvice {
    /// The isolation that is lost.
    pub fn gives_up(&self) -> &'static str {
        match self.sharing {
            Sharing::Mps => {
                "one copy's fatal fault stops them all, they compete for bandwidth, and all must be one user's"
            }
            Sharing::TimeSlicing => "nothing limits a copy's memory or its share of the time",
        }
    }

    pub fn requests(&self) -> Vec<Request> {
        requests::for_sharing(
            &self.profile,
            self.sharing,
            self.copies,
            self.memory_limit_mib.get(),
            self.may_have_mig,
        )
    }
}

impl Advice {
    pub(crate) fn candidate(&self, profile: &str) -> Option<&Candidate> {
        self.candidates
            .iter()
            .find(|candidate| candidate.profile == profile)
    }

    pub(crate) fn advised(&self) -> Option<&Candidate> {
        self.candidate(self.profile.as_deref()?)
    }

    pub(crate) fn current(&self) -> Option<&Candidate> {
        self.candidate(&self.current_profile)
    }

    /// Each profile with what an LLM server would have there. Empty for any other workload.
    pub(crate) fn as_llm_server(&self) -> Vec<(&Candidate, &LlmOnProfile)> {
        self.candidates
            .iter()
            .filter_map(|slice| Some((slice, slice.llm()?)))
            .collect()
    }

    pub(crate) fn may_be_vllm(&self) -> bool {
        self.workload.to_lowercase().contains("vllm") || self.facts.is_llm_server
    }

    pub(crate) fn is_at_risk(&self) -> bool {
        matches!(self.verdict, Verdict::Grow | Verdict::NoFit)
    }

    /// Whether a slower device would make its runs no longer.
    pub(crate) fn has_fixed_length(&self) -> bool {
        self.kind.is_open_ended() || self.facts.leaves_gpu_unused
    }

    /// A policy is about requests for a whole GPU, even where the workload has never had one.
    pub(crate) fn slowdown_against_whole(&self, slice: &Candidate) -> f64 {
        slice.slowdown / self.candidates.last().map_or(1.0, |whole| whole.slowdown)
    }

    /// A job's GPU time on a slice, as a part of that on a whole GPU.
    pub(crate) fn cost_against_whole(&self, slice: &Candidate) -> f64 {
        if self.kind.is_open_ended() {
            slice.share
        } else {
            slice.share * self.slowdown_against_whole(slice)
        }
    }

    /// The target that a profile comes closest to missing.
    pub(crate) fn deciding_target(&self, on: Option<&Candidate>) -> Option<&Limit> {
        let excess = |limit: &Limit| match on {
            Some(on) if limit.metric == Metric::Slowdown => limit.excess(on.slowdown_bound),
            Some(on) if limit.metric == Metric::BurstSlowdown => {
                limit.excess(on.burst_slowdown().unwrap_or(0.0))
            }
            Some(on) if limit.metric == self.metric => limit.excess(on.bound_for_target),
            _ => 0.0,
        };
        self.targets
            .iter()
            .rev()
            .max_by(|a, b| excess(a).total_cmp(&excess(b)))
    }
}

impl Metric {
    pub(crate) fn show(self, value: f64) -> String {
        match self {
            Self::DurationS => display::show_duration(value),
            Self::Throughput => format!("{}/s", display::show_number(value)),
            Self::LatencyMs => format!("{}ms", display::show_number(value)),
            Self::Slowdown => format!("{}x", display::show_number(value)),
            Self::BurstSlowdown => format!("{}x in bursts", display::show_number(value)),
        }
    }

    pub(crate) fn is_ratio(self) -> bool {
        matches!(self, Self::Slowdown | Self::BurstSlowdown)
    }

    /// The sign that stands before a bound.
    pub(crate) fn side(self) -> char {
        if self == Self::Throughput {
            '≥'
        } else {
            '≤'
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} ({})",
            self.metric.show(self.limit),
            self.origin.name().replace('_', " ")
        )
    }
}
