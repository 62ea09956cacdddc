//! Step 4: holds every profile against a workload's targets and gates. It knows nothing of the site, and picks no
//! profile: `choice` does.

pub(crate) mod candidate;
pub(crate) mod choice;
pub(crate) mod engine_flags;
pub(crate) mod firmness;
pub(crate) mod savings;
pub(crate) mod serving;
pub(crate) mod sharing;
mod shrinking;
pub(crate) mod targets;

use std::cmp::Ordering;

use targets::Targets;

use super::{
    SizingOptions,
    evidence::Evidence,
    forecast::{
        Estimate, Forecaster,
        curve::Curves,
        neighbours::{NeighbourCost, published_cost},
        speed::SpeedForecast,
    },
    memory::{MemoryGate, llm::LlmGate},
};
use crate::{
    hardware::{Profile, ProfileId},
    model::{
        Reason, Run, Target,
        codes::{Basis, Memory, Metric, Verdict},
        limit::Limit,
        llm::LlmServer,
    },
};

/// Decoder activity below this is the rounding of an idle one.
const DECODING: f64 = 0.005;

/// All that is known of one workload at one setting.
pub(crate) struct Assessment<'a> {
    pub evidence: &'a Evidence<'a>,
    pub options: &'a SizingOptions,
    pub speed: SpeedForecast,
    pub memory: MemoryGate,
    pub targets: Targets,
    pub llm: Option<LlmGate>,
    /// The profiles that the workload could be given, smallest first.
    pub listed: Vec<ProfileId>,
    neighbours: NeighbourCost,
    /// The LLM server that the workload's benchmarks were run against.
    pub benchmarked_server: Option<LlmServer>,
    decodes_video: bool,
    declares_memory: bool,
    /// What keeps the workload from every profile that is smaller than its current one.
    against_shrinking: Option<Reason>,
}

/// Returns the profiles to assess, smallest first: the plain ones, and any variant such as `+me` that the workload has
/// run on.
fn listed_profiles(evidence: &Evidence) -> Vec<ProfileId> {
    let gpu = evidence.gpu;
    let has_run_on = |profile: ProfileId| {
        let runs = &evidence.runs[gpu.size_of(profile)];
        runs.iter().any(|run| run.profile == gpu[profile].name)
    };
    gpu.ids()
        .filter(|profile| gpu[*profile].is_plain() || has_run_on(*profile))
        .collect()
}

/// Whether a run used the video decoder. False if it has no reading of the decoder.
fn decodes_video(run: &Run) -> bool {
    run.decoder_active
        .get()
        .is_some_and(|activity| activity >= DECODING)
}

/// Returns the memory that the workload is known to need without looking at peaks: what it declares or, failing that, 0
/// if it never uses its GPU. None otherwise.
fn stated_need_mib(evidence: &Evidence, declared_mib: Option<f64>) -> Option<f64> {
    if declared_mib.is_none() && evidence.traits.leaves_gpu_unused {
        return Some(0.0);
    }
    declared_mib
}

impl<'a> Assessment<'a> {
    /// Forecasts the workload's speed on every size, and works out its limits and which profiles have enough memory.
    /// `from_file` is the workload's entry in the targets file, if it has one.
    pub fn new(
        evidence: &'a Evidence<'a>,
        curves: &Curves,
        from_file: Option<&Target>,
        options: &'a SizingOptions,
    ) -> Self {
        let neighbours = NeighbourCost::new(evidence, options.confidence, options.among_neighbours);
        let forecaster = Forecaster {
            evidence,
            curves,
            confidence: options.confidence,
            neighbours: &neighbours,
            widening: options.widening,
        };
        let speed = SpeedForecast::new(&forecaster, options.work);
        let targets = Targets::new(evidence, &speed, from_file, options);

        let declared_mib = from_file.and_then(|target| target.memory_mib);
        let stated_mib = stated_need_mib(evidence, declared_mib);
        let mut memory = MemoryGate::new(evidence, stated_mib, options.headroom);
        let llm_target = from_file.map(|target| target.llm).unwrap_or_default();
        let llm = LlmGate::new(evidence, llm_target, &memory.usable_mib, options.headroom);
        if let Some(server) = &llm {
            memory.defer_to(server, evidence);
        }
        Self {
            against_shrinking: shrinking::reason_against(
                evidence,
                &speed,
                &targets,
                llm.as_ref(),
                options,
            ),
            memory,
            llm,
            declares_memory: declared_mib.is_some(),
            targets,
            listed: listed_profiles(evidence),
            benchmarked_server: evidence
                .all()
                .filter(|run| run.throughput.get().is_some())
                .find_map(Run::llm_server),
            decodes_video: evidence.all().any(decodes_video),
            evidence,
            options,
            speed,
            neighbours,
        }
    }

    pub fn profile(&self, profile: ProfileId) -> &'a Profile {
        &self.evidence.gpu[profile]
    }

    pub fn share(&self, profile: ProfileId) -> f64 {
        self.profile(profile).share
    }

    pub fn profiles(&self) -> impl DoubleEndedIterator<Item = ProfileId> + Clone {
        self.listed.iter().copied()
    }

    /// Returns the metric that the advice is shown in: that of the first limit on a duration, throughput or latency
    /// that was measured. Without such a limit it is the metric measured on most sizes, or `Slowdown` if none was
    /// measured.
    pub fn metric(&self) -> Metric {
        let mut named = self.targets.limits.iter().map(|limit| limit.metric);
        let is_measured = |metric: &Metric| !metric.is_ratio() && self.speed.of(*metric).is_some();
        named.find(is_measured).unwrap_or(self.speed.best)
    }

    /// Returns the estimate of a metric on a profile. None if the metric has no forecast, as when no run measured it.
    pub fn estimate(&self, metric: Metric, profile: ProfileId) -> Option<&Estimate> {
        self.speed
            .of(metric)
            .map(|forecast| &forecast.estimates[self.evidence.gpu.size_of(profile)])
    }

    /// Returns the estimate of a metric on a profile if runs on that very size measured it, and None otherwise.
    pub fn measured(&self, metric: Metric, profile: ProfileId) -> Option<&Estimate> {
        self.estimate(metric, profile)
            .filter(|estimate| estimate.basis == Basis::Measured)
    }

    pub fn slowdown(&self, profile: ProfileId) -> &Estimate {
        &self.speed.slowdown.estimates[self.evidence.gpu.size_of(profile)]
    }

    /// Returns how many times as long a session's or a service's bursts of work take on a profile. None for a workload
    /// that has no estimate of bursts, such as a batch job.
    pub fn burst_slowdown(&self, profile: ProfileId) -> Option<f64> {
        Some(Metric::BurstSlowdown.of_log(self.estimate(Metric::BurstSlowdown, profile)?.median))
    }

    /// Returns a profile's estimate in the metric that the advice is shown in, or its slowdown if that metric has no
    /// forecast.
    pub fn shown_estimate(&self, profile: ProfileId) -> &Estimate {
        self.estimate(self.metric(), profile)
            .unwrap_or(self.slowdown(profile))
    }

    /// Returns what to add to a bound of log time for busy jobs on the GPU's other slices, by the published figure.
    /// Returns 0 for a whole GPU, and where the bound already allows for such jobs.
    pub fn cost_of_neighbours(&self, profile: ProfileId) -> f64 {
        if self.share(profile) >= 1.0
            || self
                .neighbours
                .is_known_on(self.evidence.gpu.size_of(profile))
        {
            return 0.0;
        }
        published_cost(self.options.confidence)
    }

    /// Returns what to add to a bound of log time for busy jobs on the GPU's other slices, after a move to a profile.
    /// Returns 0 for the current profile, since a job that stays takes no new risk.
    pub fn cost_of_new_neighbours(&self, profile: ProfileId) -> f64 {
        if profile == self.evidence.current {
            0.0
        } else {
            self.cost_of_neighbours(profile)
        }
    }

    /// Returns the bound on a profile that is compared with a limit, in log time. For a hard limit, such as a deadline,
    /// it also allows for busy jobs on the GPU's other slices. None if the limit's metric has no forecast.
    pub fn bound_against(&self, limit: &Limit, profile: ProfileId) -> Option<f64> {
        let bound = self.estimate(limit.metric, profile)?.bound;
        if limit.is_hard() {
            Some(bound + self.cost_of_new_neighbours(profile))
        } else {
            Some(bound)
        }
    }

    /// Returns the limit that is missed by most, or most nearly missed, with the factor by which it is exceeded (1 or
    /// less meets it). `figure` gives the log time to compare with a limit, and a None from it counts as infinitely far
    /// over. Returns None if the workload has no limit.
    fn tightest_limit_by(&self, figure: impl Fn(&Limit) -> Option<f64>) -> Option<(&Limit, f64)> {
        let excess = |limit: &Limit| match figure(limit) {
            Some(log_time) => limit.excess(limit.metric.of_log(log_time)),
            None => f64::INFINITY,
        };
        self.targets
            .limits
            .iter()
            .map(|limit| (limit, excess(limit)))
            .max_by(|(_, a), (_, b)| a.total_cmp(b))
    }

    /// Returns the limit that a profile's bound misses by most, or comes closest to missing. A limit without an
    /// estimate counts as missed by most. None if the workload has no limit.
    pub fn tightest_limit(&self, profile: ProfileId) -> Option<&Limit> {
        let (limit, _) = self.tightest_limit_by(|limit| self.bound_against(limit, profile))?;
        Some(limit)
    }

    /// Returns the factor by which a profile's bound is over its tightest limit, so that 1 or less meets every limit.
    /// Returns infinity if any limit has no estimate, and 0 if the workload has no limit.
    fn excess_of_bound(&self, profile: ProfileId) -> f64 {
        let tightest = self.tightest_limit_by(|limit| self.bound_against(limit, profile));
        tightest.map_or(0.0, |(_, excess)| excess)
    }

    /// Returns the factor by which a profile's median estimate is over its tightest limit, so that 1 or less meets
    /// every limit. Returns infinity if any limit has no estimate, and 0 if the workload has no limit.
    fn excess_of_median(&self, profile: ProfileId) -> f64 {
        let tightest =
            self.tightest_limit_by(|limit| Some(self.estimate(limit.metric, profile)?.median));
        tightest.map_or(0.0, |(_, excess)| excess)
    }

    /// Returns the limit on an LLM server's time to the first token, or between tokens, that a profile misses. None if
    /// it misses neither, or the workload is no LLM server.
    pub fn missed_token_limit(&self, profile: ProfileId) -> Option<Reason> {
        let server = self.llm.as_ref()?;
        let beside_neighbours = self.cost_of_new_neighbours(profile).exp();
        server.missed_limit(self.evidence, profile, beside_neighbours)
    }

    /// Whether a profile's bounds meet every limit, including an LLM server's limits on token times. A limit without an
    /// estimate is not met.
    pub fn meets_target(&self, profile: ProfileId) -> bool {
        self.excess_of_bound(profile) <= 1.0 && self.missed_token_limit(profile).is_none()
    }

    /// Whether a profile's median estimates meet every limit, even if its bounds do not. A limit without an estimate is
    /// not met.
    pub fn likely_meets_target(&self, profile: ProfileId) -> bool {
        self.excess_of_median(profile) <= 1.0
    }

    /// Whether `--profiles` allows the profile. Without that flag, every profile is allowed.
    pub fn is_allowed(&self, profile: ProfileId) -> bool {
        self.evidence.gpu.is_among(profile, &self.options.profiles)
    }

    /// Returns why a profile cannot be advised, whatever its speed and its memory. None if nothing rules it out.
    ///
    /// Any profile is ruled out if the workload keeps failing on that size or a larger one, if it lacks a decoder that
    /// the workload uses, or if `--profiles` leaves it out and it is not the current one. A smaller profile is also
    /// ruled out if the workload must not shrink at all, or already holds no more than that on a shared device.
    pub fn reason_to_rule_out(&self, profile: ProfileId) -> Option<Reason> {
        let size = self.evidence.gpu.size_of(profile);
        if self
            .options
            .fails_up_to
            .is_some_and(|failing| size <= failing)
        {
            return Some(Reason::KeepsFailing { profile });
        }
        if self.decodes_video && !self.profile(profile).has_decoder() {
            return Some(Reason::NeedsDecoder { profile });
        }
        if profile != self.evidence.current && !self.is_allowed(profile) {
            return Some(Reason::NotOffered { profile });
        }
        if self.verdict(profile) != Verdict::Shrink {
            return None;
        }
        if self.against_shrinking.is_some() {
            return self.against_shrinking;
        }
        let held_share = self.held_share();
        if self.share(profile) >= held_share {
            return Some(Reason::SharesLessThanProfile {
                profile,
                held_share,
            });
        }
        None
    }

    /// Returns the share of a GPU that is the workload's own today: that of its current profile, or its fraction of
    /// that if it shares the device with other jobs.
    pub fn held_share(&self) -> f64 {
        self.share(self.evidence.current) * self.evidence.traits.shared_part.unwrap_or(1.0)
    }

    /// Whether a profile is no smaller than the current one and has no less memory, while the job has worked on the
    /// current one and that is not judged to have too little memory.
    fn has_todays_memory(&self, profile: ProfileId) -> bool {
        let current = self.evidence.current;
        profile >= current
            && self.profile(profile).memory_slices >= self.profile(current).memory_slices
            && self.memory.verdicts[current] != Memory::TooSmall
            && self.evidence.has_worked_on(self.evidence.current_size())
    }

    /// Whether a profile has enough memory. If the job's need is unknown, a profile passes only if it has at least the
    /// size and memory of the current one, and the job works there.
    pub fn passes_memory_gate(&self, profile: ProfileId) -> bool {
        match self.memory.verdicts[profile] {
            Memory::Fits => true,
            Memory::TooSmall => false,
            Memory::Unknown => self.has_todays_memory(profile),
        }
    }

    /// Whether a profile passes every test but that of speed: no rule excludes it, and it has enough memory.
    pub fn passes_gates(&self, profile: ProfileId) -> bool {
        self.reason_to_rule_out(profile).is_none() && self.passes_memory_gate(profile)
    }

    /// Whether a profile can be advised: no rule excludes it, it has enough memory, and it meets every limit.
    pub fn qualifies(&self, profile: ProfileId) -> bool {
        self.passes_gates(profile) && self.meets_target(profile)
    }

    /// Whether a move to `chosen` would shrink the workload, keep its share or grow it.
    pub fn verdict(&self, chosen: ProfileId) -> Verdict {
        match self
            .share(chosen)
            .total_cmp(&self.share(self.evidence.current))
        {
            Ordering::Less => Verdict::Shrink,
            Ordering::Equal => Verdict::Keep,
            Ordering::Greater => Verdict::Grow,
        }
    }
}
