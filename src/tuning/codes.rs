//! The fixed words that advice is made of, each with its name in JSON.

use serde::Serialize;
use utoipa::openapi::{ObjectBuilder, RefOr, Schema, Type};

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
            #[allow(dead_code, reason = "only some of these lists are searched")]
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
        /// The same, for the moments in which a session or a service works.
        BurstSlowdown = "burst_slowdown",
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
    pub enum Origin {
        /// A target that was given together with a workload.
        Request = "request",
        /// The job's own target.
        Job = "job",
        /// The targets file.
        TargetsFile = "targets_file",
        /// A target that was given for all workloads.
        Flags = "flags",
        /// Nobody set one.
        Default = "default",
        /// The scheduler's time limit.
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
        KeepsFailing = "keeps-failing",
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
        MemoryNotInCatalog = "memory-not-in-catalog",
        HeldIdle = "held-idle",
        LlmBusy = "llm-busy",
        LlmUnknown = "llm-unknown",
        CacheTooSmall = "cache-too-small",
        TokensTooSlow = "tokens-too-slow",
        PrefixHits = "prefix-hits",
        NotCutYet = "not-cut-yet",
        NoRoom = "no-room",
        NotOpen = "not-open",
        NotOnSite = "not-on-site",
        SiteUnsettled = "site-unsettled",
        NotCountedOn = "not-counted-on",
        FailedOnSlice = "failed-on-slice",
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
        GpuUnused = "gpu-unused",
        NotFirm = "not-firm",
        Bursts = "bursts",
        RunsTogether = "runs-together",
        SharedDevice = "shared-device",
        OthersActivity = "others-activity",
        OddRuns = "odd-runs",
        UnreadRuns = "unread-runs",
        SeveralAttempts = "several-attempts",
        BarelyBusy = "barely-busy",
        UnlikeJobs = "unlike-jobs",
        SystemPod = "system-pod",
    }
}
