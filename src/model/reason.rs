//! Every reason that a rule can give, with its facts and its stable code. It has no sentences: `report` words them.

use strum::{IntoStaticStr, VariantNames};

use super::{action::ActionKind, limit::Limit, llm::Engine};
use crate::hardware::ProfileId;

/// A profile's speed, held against the limit that it comes closest to missing. The figures are in the limit's unit.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct SpeedCheck {
    pub limit: Limit,
    // A site has a check for each size of each workload, and single precision is enough to word one.
    expected: f32,
    worst: f32,
}

impl SpeedCheck {
    pub fn new(limit: Limit, expected: f64, worst: f64) -> Self {
        Self {
            limit,
            expected: expected as f32,
            worst: worst as f32,
        }
    }

    pub fn expected(self) -> f64 {
        self.expected.into()
    }

    /// The bound. Against a hard limit, it allows for busy neighbours.
    pub fn worst(self) -> f64 {
        self.worst.into()
    }
}

/// The readings from which a size's speed was estimated.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum CountersUsed {
    Sm,
    SmAndPower,
    Engine,
    EngineAndPower,
}

/// One fact behind the advice, the Action or the policy.
///
/// A variant's code is its name in kebab-case, unless it names another. docs/reasons.md has a heading for each code.
#[derive(Debug, Clone, Copy, PartialEq, IntoStaticStr, VariantNames)]
#[strum(serialize_all = "kebab-case")]
#[rustfmt::skip]
pub(crate) enum Reason {
    // Speed.

    MeetsTarget { profile: ProfileId, speed: SpeedCheck },
    Smallest { profile: ProfileId },
    TooSlow { profile: ProfileId, speed: SpeedCheck },
    /// The estimate meets the target, and the bound does not.
    #[strum(serialize = "not-proven-fast-enough")]
    TooCloseToTarget { profile: ProfileId, speed: SpeedCheck },
    /// Only linear scaling could be assumed, and that misses the target.
    #[strum(serialize = "not-proven-fast-enough")]
    SpeedUnknown { profile: ProfileId, speed: SpeedCheck },
    Bursts { profile: ProfileId, slowdown: f64 },
    RunsTogether,
    #[strum(serialize = "timed-out")]
    EveryRunTimedOut,
    #[strum(serialize = "timed-out")]
    LatestRunTimedOut,
    #[strum(serialize = "timed-out")]
    SomeRunsTimedOut { runs: usize },
    /// A run has outlasted those that the durations come from.
    RunningLong { seconds: f64 },
    /// Every run on the current size failed.
    FailsHere { worked_on: ProfileId, runs: usize },
    TargetUnmeasurable { limit: Limit },

    // Memory and engines.

    #[strum(serialize = "memory-too-small")]
    MemoryBelowDeclared { profile: ProfileId, usable_mib: f64, declared_mib: f64 },
    #[strum(serialize = "memory-too-small")]
    MemoryBelowPeak { profile: ProfileId, usable_mib: f64, peak_mib: f64, headroom: f64 },
    #[strum(serialize = "memory-unknown")]
    PeakUnknown { profile: ProfileId },
    #[strum(serialize = "memory-unknown")]
    UsableMemoryUnknown { profile: ProfileId },
    #[strum(serialize = "memory-not-in-catalog")]
    MemoryFromListing { profile: ProfileId, usable_mib: f64 },
    #[strum(serialize = "memory-not-in-catalog")]
    MemoryFromName { profile: ProfileId, usable_mib: f64 },
    /// The job took most of the memory that it was given, perhaps only because the memory was there.
    MemoryFilled { peak_mib: f64, given_mib: Option<f64> },
    /// A service took most of the memory that it was given. Its own metrics could tell how much it needs.
    #[strum(serialize = "memory-filled")]
    MemoryFilledByServer { peak_mib: f64 },
    /// A run proved this profile, although another run took more memory than the profile has.
    #[strum(serialize = "memory-filled")]
    PeakTakenForPreallocation { profile: ProfileId, usable_mib: f64, peak_mib: f64 },
    OutOfMemory { profile: ProfileId },
    NeedsDecoder { profile: ProfileId },
    /// `--profiles` leaves the profile out.
    NotOffered { profile: ProfileId },

    // How firm the advice is.

    #[strum(serialize = "not-firm")]
    SeenTooBriefly { seconds: Option<f64>, has_unsettled_peaks: bool },
    #[strum(serialize = "not-firm")]
    SeenOnlyWhileSharing,
    #[strum(serialize = "not-firm")]
    ServerNotRunThere,
    /// A run of unknown size took more memory than any other.
    #[strum(serialize = "unread-runs")]
    HigherPeakOnUnknownSize { peak_mib: f64 },
    #[strum(serialize = "unread-runs")]
    ImpossibleActivity { runs: usize },
    OddRuns { runs: usize },
    SeveralAttempts,
    AssumedLinear,
    /// `widening` is the most by which the site's track record has widened a bound.
    FromCounters { counters: Option<CountersUsed>, widening: f64 },
    CountersDoubtful { runs: usize },
    PartlyObserved { runs: usize },
    RunsDisagree,
    RunsChanged,
    WorkAssumed { work: f64 },
    OutcomeUnknown,
    FiguresMissing,
    /// The advice's `follow_up` has the prediction and the result.
    Moved,

    // Cost.

    GpuUnused,
    /// The job's part of a shared device is no more than the profile's share.
    #[strum(serialize = "shared-device")]
    SharesLessThanProfile { profile: ProfileId, held_share: f64 },
    SharedDevice,
    #[strum(serialize = "shared-device")]
    TakesShards,
    OthersActivity,
    CostsMore { extra_part: f64 },
    CheaperProfile { profile: ProfileId },
    HeldIdle { idle_hours: f64, held_hours: f64 },
    Release { idle_hours: f64 },
    UnusedGpus { needed: u32, held: u32 },
    /// The load is in fully busy replicas.
    SpareReplicas { running: u32, peak_load: f64 },
    /// This part of the workload's hours is of small jobs, which need a name of their own.
    UnlikeJobs { part: f64 },

    // Services and sharing.

    Replicas { profile: ProfileId, replicas: u64, rate: f64, throughput_of_each: f64 },
    NoSettingFits,
    /// The advice's `sharing` has the ways.
    CanShare { profile: ProfileId },

    // LLM servers.

    #[strum(serialize = "llm-busy")]
    LlmPreempts { requests: f64 },
    #[strum(serialize = "llm-busy")]
    LlmCacheFull { peak_use: f64 },
    #[strum(serialize = "llm-busy")]
    LlmQueues { part_of_time: f64 },
    #[strum(serialize = "llm-unknown")]
    LlmSeveralServers { servers: f64 },
    #[strum(serialize = "llm-unknown")]
    LlmFixedCache,
    #[strum(serialize = "llm-unknown")]
    LlmHybridModel,
    #[strum(serialize = "llm-unknown")]
    LlmCacheUnknown,
    #[strum(serialize = "llm-unknown")]
    LlmCacheTypeUnknown,
    #[strum(serialize = "llm-unknown")]
    LlmCacheLargerThanDevice,
    #[strum(serialize = "llm-unknown")]
    LlmModelUnknown { knows_longest_request: bool },
    #[strum(serialize = "llm-unknown")]
    LlmLongestRequestUnknown,
    #[strum(serialize = "cache-too-small")]
    NoRoomForCache { profile: ProfileId },
    #[strum(serialize = "cache-too-small")]
    CacheBelowLoad { profile: ProfileId, cache_tokens: f64, load_tokens: f64 },
    /// The cache would do if a request could have only `shorter_tokens`.
    #[strum(serialize = "cache-too-small")]
    CacheBelowLongestRequest { profile: ProfileId, engine: Engine, cache_tokens: f64, longest_tokens: f64, shorter_tokens: f64 },
    #[strum(serialize = "tokens-too-slow")]
    FirstTokenTooSlow { profile: ProfileId, worst_ms: Option<f64>, limit_ms: f64 },
    #[strum(serialize = "tokens-too-slow")]
    NextTokensTooSlow { profile: ProfileId, worst_ms: Option<f64>, limit_ms: f64 },
    PrefixHits { hit_part: f64, cache_kept: f64 },

    // Why a workload cannot be sized.

    NoMig,
    #[strum(serialize = "not-in-catalog")]
    GpuModelUnknown,
    #[strum(serialize = "not-in-catalog")]
    ProfileNotInCatalog,
    SeveralGpus,
    #[strum(serialize = "several-gpus")]
    PodsWorkTogether,
    SystemPod,
    MixedProfiles,
    #[strum(serialize = "no-usable-run")]
    NoRuns,
    #[strum(serialize = "no-usable-run")]
    EveryRunFailed,
    #[strum(serialize = "no-usable-run")]
    ProfileUnknown,
    WorkUnknown,

    // Why the Action is not simply the advice.

    NotCutYet { profile: ProfileId },
    #[strum(serialize = "not-cut-yet")]
    AllOutOfService { profile: ProfileId },
    NoRoom { profile: ProfileId },
    #[strum(serialize = "not-on-site")]
    ModelNotOnSite,
    #[strum(serialize = "not-on-site")]
    CurrentProfileIsGone,
    #[strum(serialize = "not-on-site")]
    CurrentProfileOutOfService,
    /// The listing does not settle whether the site has the profile.
    SiteUnsettled { profile: ProfileId },
    #[strum(serialize = "not-counted-on")]
    NotCountedOnAfterPause,
    #[strum(serialize = "not-counted-on")]
    NotCountedOnWhileSharing,
    /// The workload's standing has the failure.
    FailedOnSlice,
    KeepsFailing { profile: ProfileId },

    // Why a plan has a workload ask for another size than the advised one.

    /// The size is only for as long as the workload does not give its GPUs up.
    #[strum(serialize = "release")]
    WasteFreesMore { action: ActionKind },
    #[strum(serialize = "no-room")]
    FitsGpusBetter { than: ProfileId },
    #[strum(serialize = "not-on-site")]
    PlanLacksCurrentProfile,
    #[strum(serialize = "not-cut-yet")]
    PlanLacksProfile { profile: ProfileId },

    // Why a workload's jobs would never start on an offer.

    #[strum(serialize = "not-open")]
    PartitionIsDown,
    #[strum(serialize = "not-open")]
    PartitionGivesWholeNodes,
    #[strum(serialize = "not-open")]
    PartitionIsRestricted,
    #[strum(serialize = "not-open")]
    PartitionPreempts,
    #[strum(serialize = "not-open")]
    PartitionBillsMore,
    #[strum(serialize = "not-open")]
    PartitionRefusesQos,
    #[strum(serialize = "not-open")]
    NotInNamedPartition,
    #[strum(serialize = "not-open")]
    NodesInNoPartition,
    /// A run on the slice could take longer than the partition allows.
    #[strum(serialize = "not-open")]
    RunTooLongForPartition { needed_s: f64, most_s: f64 },
    /// The job asks for more time than the partition allows, and is not known to need that much.
    #[strum(serialize = "not-open")]
    AsksTooMuchTime { asked_s: f64, most_s: f64 },
    #[strum(serialize = "not-open")]
    AsksTooManyCpus { asked: f64, most: f64 },
    #[strum(serialize = "not-open")]
    AsksTooMuchRam { asked_mib: f64, most_mib: f64 },
    /// The partition's DefCpuPerGPU is more than a job may have there.
    #[strum(serialize = "not-open")]
    DefaultCpusTooMany,
    #[strum(serialize = "not-open")]
    NodesKeptForOthers,
    #[strum(serialize = "not-open")]
    NoQuota,

    // Why the policy may not use an offer that an owner may ask for.

    #[strum(serialize = "not-open")]
    TypeMayGiveOtherDevice,
    #[strum(serialize = "not-open")]
    ResourceMayGiveOtherDevice,
    #[strum(serialize = "not-open")]
    PartitionLimitsUnknown,
    #[strum(serialize = "not-open")]
    PartitionHasOtherRule {
        /// The rule's key in slurm.conf. None for a key that migtune has never heard of.
        key: Option<&'static str>,
    },
    #[strum(serialize = "not-open")]
    PartitionNeedsOwnQos,
    #[strum(serialize = "not-open")]
    AskedForByClaim,
    #[strum(serialize = "not-open")]
    QueueIsSlow,
    #[strum(serialize = "not-open")]
    QuotaTooSmall,

    // Why the policy goes no further with a workload.

    #[strum(serialize = "not-open")]
    MostlyOnOtherModel,
    #[strum(serialize = "not-open")]
    Withdrawn,
    #[strum(serialize = "not-open")]
    OptedOut,
    #[strum(serialize = "not-open")]
    NoProfileAdvised,
    #[strum(serialize = "not-open")]
    IsLlmServer,
    #[strum(serialize = "not-open")]
    TakesSeveralInstances,
    #[strum(serialize = "not-open")]
    SizedWithSetting,
    #[strum(serialize = "not-open")]
    OnlyRanOnSlices,
    #[strum(serialize = "not-open")]
    NotRunForAMonth,
    #[strum(serialize = "not-open")]
    NoNameAtSubmission,
    #[strum(serialize = "not-open")]
    SiteUnknown,
    #[strum(serialize = "not-open")]
    StartedByOtherScheduler,
    #[strum(serialize = "not-open")]
    OnlyToBeAdvised,
    #[strum(serialize = "not-open")]
    AdviceNotFirm,
    #[strum(serialize = "not-open")]
    PodWasStuck,
    #[strum(serialize = "not-open")]
    HasUncheckedTarget,
    #[strum(serialize = "not-open")]
    RunsUndated,
    #[strum(serialize = "not-open")]
    LengthUnknown,
    #[strum(serialize = "not-open")]
    FailureMayNotShow,
    #[strum(serialize = "not-open")]
    EndingsUnseen,
    #[strum(serialize = "not-open")]
    NameIsGeneric,
    #[strum(serialize = "not-open")]
    NameCannotBeALabel,
    #[strum(serialize = "not-open")]
    PolicyIsFull,
}

impl Reason {
    /// The stable name that JSON and the metrics give, such as `memory-too-small`.
    pub fn code(&self) -> &'static str {
        self.into()
    }

    /// The figures of a reason about a size's speed. None for any other reason.
    pub fn speed_check(&self) -> Option<SpeedCheck> {
        match self {
            Self::MeetsTarget { speed, .. }
            | Self::TooSlow { speed, .. }
            | Self::TooCloseToTarget { speed, .. }
            | Self::SpeedUnknown { speed, .. } => Some(*speed),
            _ => None,
        }
    }

    /// Whether the workload's owner could clear this obstacle alone, by asking for less.
    pub fn is_asking_too_much(&self) -> bool {
        matches!(
            self,
            Self::AsksTooMuchTime { .. }
                | Self::AsksTooManyCpus { .. }
                | Self::AsksTooMuchRam { .. }
        )
    }

    /// Whether the reason is a rule of the site or of the policy that keeps a workload off an offer which exists.
    pub fn closes_an_offer(&self) -> bool {
        self.code() == "not-open"
    }
}
