//! The advice, as the command line, the server and the library give it.

use std::fmt;

use serde::Serialize;
use utoipa::openapi::{ObjectBuilder, RefOr, Schema, Type};

use crate::{
    model::{Setting, Sharing, display},
    schedulers::requests::Request,
};

/// The advice for one workload on one GPU model.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
#[non_exhaustive]
pub struct Recommendation {
    /// The workload's name.
    pub workload: String,
    /// The GPU model, as the catalog names it.
    pub gpu: String,
    /// The profile that it uses now. `full` is MIG off.
    pub current_profile: String,
    /// What to do.
    pub verdict: Verdict,
    /// The advised profile or, for [`Verdict::NoFit`], the closest.
    pub profile: Option<String>,
    /// The profile on which one more run would teach the most.
    pub next_trial: Option<String>,
    /// The unit of the candidates' estimates.
    pub metric: Metric,
    /// Smallest first.
    pub candidates: Vec<Candidate>,
    /// The deciding reason first.
    pub reasons: Vec<Reason>,
    pub(crate) targets: Vec<Limit>,
    pub(crate) confidence: f64,
    /// The profile that slowdown is measured against.
    pub(crate) reference_profile: Option<String>,
    /// The qualifying profile that costs least GPU time, where that is not `profile`.
    pub(crate) cheapest_profile: Option<String>,
    pub(crate) setting: Option<Setting>,
    pub(crate) runs: usize,
    pub(crate) peak_memory_mib: Option<f64>,
    pub(crate) savings: Savings,
    pub(crate) follow_up: Option<FollowUp>,
    pub(crate) requests: Vec<Request>,
    pub(crate) service: Option<Service>,
    pub(crate) sharing: Vec<SharingAdvice>,
    #[serde(skip)]
    pub(crate) allows_for_neighbours: bool,
    /// Epoch milliseconds.
    #[serde(skip)]
    pub(crate) last_run_at: Option<i64>,
}

macro_rules! names {
    ($(#[$doc:meta])* $visible:vis enum $type:ident { $($(#[$each:meta])* $variant:ident = $name:literal,)* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
        #[non_exhaustive]
        $visible enum $type {
            $($(#[$each])* #[serde(rename = $name)] $variant,)*
        }

        // By hand, because utoipa's derive cannot see a name that a macro passes to serde.
        impl utoipa::PartialSchema for $type {
            fn schema() -> RefOr<Schema> {
                ObjectBuilder::new().schema_type(Type::String).enum_values(Some([$($name),*])).into()
            }
        }

        impl utoipa::ToSchema for $type {}

        impl $type {
            #[cfg(test)]
            #[allow(dead_code, reason = "only some of these lists are checked against the docs")]
            pub(crate) const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The name that it has in JSON.
            $visible fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

names! {
    /// What to do with a workload.
    pub enum Verdict {
        /// A smaller profile meets the target.
        Shrink = "shrink",
        /// The current profile is the smallest known to.
        Keep = "keep",
        /// The target needs a larger profile.
        Grow = "grow",
        /// No profile is known to meet the target.
        NoFit = "no_fit",
        /// MIG does not apply, or the runs say too little.
        Unsizable = "unsizable",
    }
}

names! {
    /// A measure of speed.
    pub enum Metric {
        /// Seconds for one run.
        DurationS = "duration_s",
        /// Units per second, of one process.
        Throughput = "throughput",
        /// Milliseconds for one request or step.
        LatencyMs = "latency_ms",
        /// Time as a multiple of that on the largest profile seen.
        Slowdown = "slowdown",
    }
}

names! {
    /// What an estimate rests on, from the firmest.
    pub enum Basis {
        /// Runs on this size.
        Measured = "measured",
        /// Runs on other sizes.
        Curve = "curve",
        /// Activity counters on another size.
        Counters = "counters",
        /// Linear scaling.
        Assumed = "assumed",
    }
}

names! {
    /// Whether a profile has the memory that a workload needs.
    pub enum Memory {
        /// A run proved it, or the peak fits with headroom.
        Fits = "fits",
        /// It does not.
        TooSmall = "too_small",
        /// The runs cannot tell.
        Unknown = "unknown",
    }
}

names! {
    /// Where a limit came from.
    pub(crate) enum Origin {
        Request = "request",
        Job = "job",
        TargetsFile = "targets_file",
        Flags = "flags",
        Default = "default",
        TimeLimit = "time_limit",
    }
}

names! {
    /// docs/reasons.md has a heading for each.
    pub(crate) enum Code {
        MeetsTarget = "meets-target",
        Smallest = "smallest",
        TooSlow = "too-slow",
        NotProvenFastEnough = "not-proven-fast-enough",
        TimedOut = "timed-out",
        RunningLong = "running-long",
        FailsHere = "fails-here",
        MemoryTooSmall = "memory-too-small",
        MemoryUnknown = "memory-unknown",
        MemoryFilled = "memory-filled",
        OutOfMemory = "out-of-memory",
        NeedsDecoder = "needs-decoder",
        NotOffered = "not-offered",
        AssumedLinear = "assumed-linear",
        FromCounters = "from-counters",
        CountersDoubtful = "counters-doubtful",
        PartlyObserved = "partly-observed",
        RunsDisagree = "runs-disagree",
        RunsChanged = "runs-changed",
        WorkAssumed = "work-assumed",
        OutcomeUnknown = "outcome-unknown",
        TargetUnmeasurable = "target-unmeasurable",
        CostsMore = "costs-more",
        CheaperProfile = "cheaper-profile",
        FiguresMissing = "figures-missing",
        HeldIdle = "held-idle",
        Release = "release",
        Moved = "moved",
        Replicas = "replicas",
        NoSettingFits = "no-setting-fits",
        CanShare = "can-share",
        NoMig = "no-mig",
        NotInCatalog = "not-in-catalog",
        SeveralGpus = "several-gpus",
        MixedProfiles = "mixed-profiles",
        NoUsableRun = "no-usable-run",
        WorkUnknown = "work-unknown",
    }
}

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
    /// What the estimate rests on.
    pub basis: Basis,
    /// Whether the workload's memory fits.
    pub memory: Memory,
    /// Whether its bounds meet every target. Memory is judged apart.
    pub meets_target: bool,
    /// Whether it may be advised: it meets the target and passes every gate.
    pub(crate) qualifies: bool,
    /// Whether its estimates, rather than its bounds, meet every target.
    pub(crate) likely_meets_target: bool,
    pub(crate) share: f64,
    pub(crate) usable_memory_mib: Option<f64>,
    pub(crate) slowdown: f64,
    pub(crate) slowdown_bound: f64,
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
        Self { code: code.name(), message: message.into() }
    }
}

/// One limit that the advice must meet. A throughput's is a lower limit.
#[derive(Debug, Clone, Copy, Serialize, utoipa::ToSchema)]
pub(crate) struct Limit {
    pub metric: Metric,
    pub limit: f64,
    pub origin: Origin,
}

/// GPU time over the recorded runs on the current profile.
#[derive(Debug, Clone, Copy, Default, Serialize, utoipa::ToSchema)]
pub(crate) struct Savings {
    pub gpu_hours_now: Option<f64>,
    /// After the slowdown. Negative where the advice costs more.
    pub gpu_hours_saved: Option<f64>,
    pub part_saved: Option<f64>,
    pub gpu_hours_idle: Option<f64>,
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
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub(crate) struct SharingAdvice {
    pub sharing: Sharing,
    pub profile: String,
    pub copies: u32,
    /// False for a cautious estimate.
    pub measured: bool,
    /// Whether `allow_sharing` opted in to it.
    pub allowed: bool,
    /// The isolation that is lost.
    pub gives_up: &'static str,
    pub requests: Vec<Request>,
}

impl Recommendation {
    pub(crate) fn candidate(&self, profile: &str) -> Option<&Candidate> {
        self.candidates.iter().find(|candidate| candidate.profile == profile)
    }

    pub(crate) fn advised(&self) -> Option<&Candidate> {
        self.candidate(self.profile.as_deref()?)
    }

    /// None where nothing would change.
    pub(crate) fn hours_saved(&self) -> Option<f64> {
        self.savings.gpu_hours_saved.filter(|_| self.verdict != Verdict::Keep)
    }

    /// Those to shrink first, by their savings, then those at risk, then the rest.
    pub(crate) fn by_importance(&self, other: &Self) -> std::cmp::Ordering {
        let rank = |advice: &Self| (matches!(advice.verdict, Verdict::Keep | Verdict::Unsizable), advice.verdict);
        rank(self)
            .cmp(&rank(other))
            .then(other.hours_saved().unwrap_or(0.0).total_cmp(&self.hours_saved().unwrap_or(0.0)))
    }

    /// The verdict in a few words.
    pub(crate) fn action(&self) -> String {
        match (self.verdict, &self.profile) {
            (Verdict::Shrink | Verdict::Grow, Some(profile)) => format!("{} to {profile}", self.verdict.name()),
            (verdict, _) => verdict.name().replace('_', " "),
        }
    }

    /// The target that the advised profile comes closest to missing.
    pub(crate) fn deciding_target(&self) -> Option<&Limit> {
        let excess = |limit: &Limit| match self.advised() {
            Some(advised) if limit.metric == Metric::Slowdown => limit.excess(advised.slowdown_bound),
            Some(advised) if limit.metric == self.metric => limit.excess(advised.bound),
            _ => 0.0,
        };
        self.targets.iter().rev().max_by(|a, b| excess(a).total_cmp(&excess(b)))
    }
}

impl Metric {
    pub(crate) fn show(self, value: f64) -> String {
        match self {
            Self::DurationS => display::show_duration(value),
            Self::Throughput => format!("{}/s", display::show_number(value)),
            Self::LatencyMs => format!("{}ms", display::show_number(value)),
            Self::Slowdown => format!("{}x", display::show_number(value)),
        }
    }

    /// The sign that stands before a bound.
    pub(crate) fn side(self) -> char {
        if self == Self::Throughput { '≥' } else { '≤' }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.metric.show(self.limit), self.origin.name().replace('_', " "))
    }
}
