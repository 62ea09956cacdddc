//! Step 4: holds every profile against a workload's targets and gates, and picks one.

pub(crate) mod choice;
pub(crate) mod firmness;
pub(crate) mod savings;
pub(crate) mod serving;
pub(crate) mod sharing;
pub(crate) mod targets;

use std::cmp::Ordering;

use targets::Targets;

use super::{
    SizingOptions,
    advice::{Candidate, Limit, OpenEnded},
    codes::{Basis, Memory, Metric, Origin, Verdict},
    evidence::{Evidence, change::MATCHING},
    forecast::{
        Estimate, Forecaster,
        curve::Curves,
        neighbours::{NeighbourCost, published_cost},
        speed::Speed,
    },
    memory::{MemoryGate, llm::LlmGate},
    workload::Unread,
};
use crate::{
    hardware::{Profile, ProfileId},
    model::{Run, Target, llm::LlmServer},
};

/// Decoder activity below this is the rounding of an idle one.
const DECODING: f64 = 0.005;

/// Why a profile cannot be advised, whatever its speed.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Obstacle {
    Memory,
    KeepsFailing,
    Decoder,
    NotOffered,
    TimedOut,
    RunsTogether,
    /// It is an LLM server that is busy, or of which too little is known.
    Llm,
    /// It shares its device, and has less of it than this profile would give it.
    SharesLess,
    /// With the seconds of a run that has outlasted those that the durations come from.
    RunningLong(f64),
    Unread(Unread),
}

/// All that is known of one workload at one setting.
pub(crate) struct Assessment<'a> {
    pub evidence: &'a Evidence<'a>,
    pub options: &'a SizingOptions,
    pub speed: Speed,
    pub memory: MemoryGate,
    pub targets: Targets,
    pub llm: Option<LlmGate>,
    /// The profiles that it could be given, smallest first.
    pub listed: Vec<ProfileId>,
    neighbours: NeighbourCost,
    /// The LLM server that its benchmarks were run against.
    pub benchmarked_server: Option<LlmServer>,
    decodes: bool,
    declares_memory: bool,
    /// What keeps it from every profile smaller than its current one.
    against_shrinking: Option<Obstacle>,
}

/// The seconds of a run that has outlasted the usual one, where the job has a time to keep.
fn running_long(evidence: &Evidence, speed: &Speed, targets: &Targets) -> Option<f64> {
    let is_about_time =
        |limit: &Limit| limit.metric == Metric::DurationS || limit.origin == Origin::TimeLimit;
    if !targets.limits.iter().any(is_about_time) {
        return None;
    }
    let usual = speed.of(Metric::DurationS)?.estimates[evidence.current_size()]
        .median
        .exp();
    evidence
        .still_going_for()
        .filter(|seconds| *seconds > MATCHING * usual)
}

fn against_shrinking(
    evidence: &Evidence,
    speed: &Speed,
    targets: &Targets,
    options: &SizingOptions,
) -> Option<Obstacle> {
    if evidence.traits.runs_together && !evidence.traits.leaves_gpu_unused {
        return Some(Obstacle::RunsTogether);
    }
    if evidence.just_timed_out() {
        return Some(Obstacle::TimedOut);
    }
    if let Some(unread) = evidence.traits.unread {
        return Some(Obstacle::Unread(unread));
    }
    if options.work.is_some() {
        return None;
    }
    running_long(evidence, speed, targets).map(Obstacle::RunningLong)
}

impl<'a> Assessment<'a> {
    pub fn new(
        evidence: &'a Evidence<'a>,
        curves: &Curves,
        from_file: Option<&Target>,
        options: &'a SizingOptions,
    ) -> Self {
        let (gpu, confidence) = (evidence.gpu, options.confidence);
        let neighbours = NeighbourCost::new(evidence, confidence, options.among_neighbours);
        let forecaster = Forecaster {
            evidence,
            curves,
            confidence,
            neighbours: &neighbours,
            widening: options.widening,
        };
        let speed = Speed::new(&forecaster, options.work);
        let targets = Targets::new(evidence, &speed, from_file, options);
        let declared_mib = from_file.and_then(|target| target.memory_mib);
        let ran_on = |id: ProfileId| {
            evidence.runs[gpu.size_of(id)]
                .iter()
                .any(|run| run.profile == gpu[id].name)
        };
        let needed_mib = declared_mib.or(evidence.traits.leaves_gpu_unused.then_some(0.0));
        let mut memory = MemoryGate::new(evidence, needed_mib, options.headroom);
        let llm = LlmGate::new(
            evidence,
            from_file.map(|target| target.llm).unwrap_or_default(),
            &memory.usable_mib,
            options.headroom,
        );
        llm.iter()
            .for_each(|server| memory.defer_to(server, evidence));
        let hindered = llm
            .as_ref()
            .and_then(|server| server.hindrance)
            .map(|_| Obstacle::Llm);
        Self {
            memory,
            llm,
            declares_memory: declared_mib.is_some(),
            against_shrinking: hindered.or(against_shrinking(evidence, &speed, &targets, options)),
            targets,
            listed: gpu
                .ids()
                .filter(|id| gpu[*id].is_plain() || ran_on(*id))
                .collect(),
            benchmarked_server: evidence
                .all()
                .filter(|run| run.throughput.get().is_some())
                .find_map(Run::llm_server),
            decodes: evidence
                .all()
                .any(|run| run.decoder_active.get() >= Some(DECODING)),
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

    /// The metric of the first limit that was measured, else the best measured one.
    pub fn metric(&self) -> Metric {
        let mut named = self.targets.limits.iter().map(|limit| limit.metric);
        let is_measured = |metric: &Metric| !metric.is_ratio() && self.speed.of(*metric).is_some();
        named.find(is_measured).unwrap_or(self.speed.best)
    }

    pub fn estimate(&self, metric: Metric, profile: ProfileId) -> Option<&Estimate> {
        self.speed
            .of(metric)
            .map(|forecast| &forecast.estimates[self.evidence.gpu.size_of(profile)])
    }

    /// The estimate, if it is a measurement.
    pub fn measured(&self, metric: Metric, profile: ProfileId) -> Option<&Estimate> {
        self.estimate(metric, profile)
            .filter(|estimate| estimate.basis == Basis::Measured)
    }

    pub fn slowdown(&self, profile: ProfileId) -> &Estimate {
        &self.speed.slowdown.estimates[self.evidence.gpu.size_of(profile)]
    }

    pub fn burst_slowdown(&self, profile: ProfileId) -> Option<f64> {
        Some(Metric::BurstSlowdown.of_log(self.estimate(Metric::BurstSlowdown, profile)?.median))
    }

    /// The estimate in the metric that the advice is shown in.
    pub fn shown(&self, profile: ProfileId) -> &Estimate {
        self.estimate(self.metric(), profile)
            .unwrap_or(self.slowdown(profile))
    }

    /// What busy neighbours may add to a bound of log time, unless the bound already allows for them.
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

    /// The same for a move to a profile. A job that stays where it is takes no new risk.
    pub fn cost_of_new_neighbours(&self, profile: ProfileId) -> f64 {
        if profile == self.evidence.current {
            0.0
        } else {
            self.cost_of_neighbours(profile)
        }
    }

    /// The bound that is held against a limit, in log time.
    pub fn bound_against(&self, limit: &Limit, profile: ProfileId) -> Option<f64> {
        let bound = self.estimate(limit.metric, profile)?.bound;
        Some(if limit.is_hard() {
            bound + self.cost_of_new_neighbours(profile)
        } else {
            bound
        })
    }

    /// The limit that a figure is furthest over, or nearest to, and by what factor. A missing figure meets no limit.
    fn tightest(&self, figure: impl Fn(&Limit) -> Option<f64>) -> Option<(&Limit, f64)> {
        let excess = |limit: &Limit| match figure(limit) {
            Some(log_time) => limit.excess(limit.metric.of_log(log_time)),
            None => f64::INFINITY,
        };
        self.targets
            .limits
            .iter()
            .map(|limit| (limit, excess(limit)))
            .max_by(|a, b| a.1.total_cmp(&b.1))
    }

    pub fn tightest_for_bound(&self, profile: ProfileId) -> Option<(&Limit, f64)> {
        self.tightest(|limit| self.bound_against(limit, profile))
    }

    fn excess_of_bound(&self, profile: ProfileId) -> f64 {
        self.tightest_for_bound(profile)
            .map_or(0.0, |(_, excess)| excess)
    }

    fn excess_of_median(&self, profile: ProfileId) -> f64 {
        let tightest = self.tightest(|limit| Some(self.estimate(limit.metric, profile)?.median));
        tightest.map_or(0.0, |(_, excess)| excess)
    }

    /// True for a workload that is no LLM server.
    pub fn meets_token_limits(&self, profile: ProfileId) -> bool {
        self.llm.as_ref().is_none_or(|server| {
            server.meets_target(
                self.evidence,
                profile,
                self.cost_of_new_neighbours(profile).exp(),
            )
        })
    }

    pub fn meets_target(&self, profile: ProfileId) -> bool {
        self.excess_of_bound(profile) <= 1.0 && self.meets_token_limits(profile)
    }

    pub fn likely_meets_target(&self, profile: ProfileId) -> bool {
        self.excess_of_median(profile) <= 1.0
    }

    pub fn is_offered(&self, profile: ProfileId) -> bool {
        self.evidence.gpu.is_among(profile, &self.options.profiles)
    }

    /// Any obstacle but memory.
    fn unsuitable(&self, profile: ProfileId) -> Option<Obstacle> {
        if Some(self.evidence.gpu.size_of(profile)) <= self.options.fails_up_to {
            Some(Obstacle::KeepsFailing)
        } else if self.decodes && !self.profile(profile).has_decoder() {
            Some(Obstacle::Decoder)
        } else if profile != self.evidence.current && !self.is_offered(profile) {
            Some(Obstacle::NotOffered)
        } else if self.verdict(profile) == Verdict::Shrink {
            self.against_shrinking
                .or((self.share(profile) >= self.held_share()).then_some(Obstacle::SharesLess))
        } else {
            None
        }
    }

    /// The share of a GPU that is its own today.
    pub fn held_share(&self) -> f64 {
        self.share(self.evidence.current) * self.evidence.traits.shared_part.unwrap_or(1.0)
    }

    /// Staying on, or growing from, a size that the job works on risks no memory that it does not risk today.
    fn has_todays_memory(&self, profile: ProfileId) -> bool {
        let current = self.evidence.current;
        profile >= current
            && self.profile(profile).memory_slices >= self.profile(current).memory_slices
            && self.memory.verdicts[current] != Memory::TooSmall
            && self.evidence.has_worked_on(self.evidence.current_size())
    }

    pub fn obstacle(&self, profile: ProfileId) -> Option<Obstacle> {
        let memory_passes = match self.memory.verdicts[profile] {
            Memory::Fits => true,
            Memory::TooSmall => false,
            Memory::Unknown => self.has_todays_memory(profile),
        };
        self.unsuitable(profile).or(if memory_passes {
            None
        } else {
            Some(Obstacle::Memory)
        })
    }

    pub fn qualifies(&self, profile: ProfileId) -> bool {
        self.obstacle(profile).is_none() && self.meets_target(profile)
    }

    /// What moving to `chosen` would be.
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

    pub fn candidate(&self, profile: ProfileId) -> Candidate {
        let (metric, shown, slowdown) =
            (self.metric(), self.shown(profile), self.slowdown(profile));
        let limit = self
            .targets
            .limits
            .iter()
            .find(|limit| limit.metric == metric);
        let for_target = limit
            .and_then(|limit| self.bound_against(limit, profile))
            .unwrap_or(shown.bound);
        Candidate {
            profile: self.profile(profile).name.clone(),
            estimate: metric.of_log(shown.median),
            bound: metric.of_log(shown.bound),
            bound_for_target: metric.of_log(for_target),
            basis: shown.basis,
            memory: self.memory.verdicts[profile],
            meets_target: self.meets_target(profile),
            qualifies: self.qualifies(profile),
            likely_meets_target: self.likely_meets_target(profile),
            is_a_hopeful_trial: self.is_a_hopeful_trial(profile),
            share: self.share(profile),
            usable_memory_mib: self.memory.usable_mib[profile].into(),
            slowdown: Metric::Slowdown.of_log(slowdown.median),
            slowdown_bound: Metric::Slowdown.of_log(slowdown.bound),

            part_savable: self.part_savable(profile).into(),
            seconds_needed: (metric == Metric::DurationS)
                .then(|| metric.of_log(shown.bound + self.cost_of_new_neighbours(profile)))
                .into(),
            open_ended: self.open_ended(profile).map(Box::new),
        }
    }

    fn open_ended(&self, profile: ProfileId) -> Option<OpenEnded> {
        let burst_slowdown = self.burst_slowdown(profile);
        let engine_flags = self.engine_flags(profile);
        if burst_slowdown.is_none() && self.llm.is_none() && engine_flags.is_none() {
            return None;
        }
        Some(OpenEnded {
            burst_slowdown,
            llm: self.llm.as_ref().map(|server| server.on[profile]),
            engine_flags,
        })
    }
}
