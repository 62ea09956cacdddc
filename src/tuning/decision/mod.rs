//! Holds every profile against a workload's targets and gates, and picks one.

pub(crate) mod savings;
pub(crate) mod serving;
pub(crate) mod sharing;
pub(crate) mod targets;

use itertools::Itertools;

use super::{
    Options,
    evidence::{Evidence, change::MATCHING, size_of},
    forecast::{Estimate, Forecaster, curve::Curves, neighbours, speed::Speed},
    memory::MemoryGate,
    report::{Basis, Candidate, Limit, Memory, Metric, Verdict},
};
use crate::{hardware::Profile, model::Target};
use targets::Targets;

/// Decoder activity below this is the rounding of an idle one.
const DECODING: f64 = 0.005;

/// Why a profile cannot be advised, whatever its speed.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Bar {
    Memory,
    Decoder,
    NotOffered,
    TimedOut,
    /// With the seconds of a run that has outlasted those that the durations come from.
    RunningLong(f64),
}

/// All that is known of one workload. Profiles go by their position in the GPU's list.
pub(crate) struct Assessment<'a> {
    pub evidence: &'a Evidence<'a>,
    pub options: &'a Options,
    pub speed: Speed,
    pub memory: MemoryGate,
    pub targets: Targets,
    /// The profiles that it could be given, smallest first.
    pub listed: Vec<usize>,
    /// Whether its bounds include the published cost of busy neighbours.
    pub allows_for_neighbours: bool,
    decodes: bool,
    /// What keeps it from every profile smaller than its current one.
    against_shrinking: Option<Bar>,
}

fn against_shrinking(evidence: &Evidence, speed: &Speed, targets: &Targets, options: &Options) -> Option<Bar> {
    if evidence.just_timed_out() {
        return Some(Bar::TimedOut);
    }
    let is_timed = options.work.is_none() && targets.limits.iter().any(|limit| limit.metric == Metric::DurationS);
    let usual = speed.of(Metric::DurationS).filter(|_| is_timed)?.estimates[evidence.current].median.exp();
    evidence.still_going_for().filter(|seconds| *seconds > MATCHING * usual).map(Bar::RunningLong)
}

impl<'a> Assessment<'a> {
    pub fn new(evidence: &'a Evidence<'a>, curves: &Curves, from_file: Option<&Target>, options: &'a Options) -> Self {
        let (allowances, allows_for_neighbours) =
            neighbours::allowances(evidence, options.confidence, options.among_neighbours);
        let speed = Speed::new(
            &Forecaster { evidence, curves, confidence: options.confidence, allowances: &allowances },
            options.work,
        );
        let ran_on = |profile: &Profile| evidence.all().any(|run| run.profile == profile.name);
        let targets = Targets::new(evidence, &speed, from_file, options);
        Self {
            memory: MemoryGate::new(evidence, from_file.and_then(|target| target.memory_mib), options.headroom),
            against_shrinking: against_shrinking(evidence, &speed, &targets, options),
            targets,
            listed: evidence.gpu.profiles.iter().positions(|profile| profile.is_plain() || ran_on(profile)).collect(),
            decodes: evidence.all().any(|run| run.decoder_active.get() >= Some(DECODING)),

            evidence,
            options,
            speed,
            allows_for_neighbours,
        }
    }

    pub fn profile(&self, profile: usize) -> &'a Profile {
        &self.evidence.gpu.profiles[profile]
    }

    /// The metric of the first limit that was measured, else the best measured one.
    pub fn metric(&self) -> Metric {
        let named = self.targets.limits.iter().map(|limit| limit.metric);
        named.into_iter().find(|m| *m != Metric::Slowdown && self.speed.of(*m).is_some()).unwrap_or(self.speed.best)
    }

    pub fn estimate(&self, metric: Metric, profile: usize) -> Option<&Estimate> {
        self.speed.of(metric).map(|forecast| &forecast.estimates[profile])
    }

    pub fn shown(&self, profile: usize) -> &Estimate {
        self.estimate(self.metric(), profile).unwrap_or(&self.speed.slowdown.estimates[profile])
    }

    /// The limit that a profile is furthest over, or nearest to, and by what factor.
    pub fn tightest(&self, profile: usize, figure: fn(&Estimate) -> f64) -> Option<(&Limit, f64)> {
        let excess = |limit: &Limit| {
            self.estimate(limit.metric, profile).map_or(f64::INFINITY, |e| limit.excess(limit.metric.of_log(figure(e))))
        };
        self.targets.limits.iter().map(|limit| (limit, excess(limit))).max_by(|a, b| a.1.total_cmp(&b.1))
    }

    fn excess(&self, profile: usize, figure: fn(&Estimate) -> f64) -> f64 {
        self.tightest(profile, figure).map_or(0.0, |(_, excess)| excess)
    }

    pub fn meets_target(&self, profile: usize) -> bool {
        self.excess(profile, |e| e.bound) <= 1.0
    }

    pub fn likely_meets_target(&self, profile: usize) -> bool {
        self.excess(profile, |e| e.median) <= 1.0
    }

    pub fn is_offered(&self, profile: usize) -> bool {
        let means_it =
            |name: &String| self.evidence.gpu.resolve_profile(name).is_ok_and(|p| p.name == self.profile(profile).name);
        self.options.profiles.is_empty() || self.options.profiles.iter().any(means_it)
    }

    fn is_unsuitable(&self, profile: usize) -> Option<Bar> {
        if self.decodes && !self.profile(profile).has_decoder() {
            Some(Bar::Decoder)
        } else if profile != self.evidence.current && !self.is_offered(profile) {
            Some(Bar::NotOffered)
        } else {
            self.against_shrinking.filter(|_| self.verdict(profile) == Verdict::Shrink)
        }
    }

    pub fn bar(&self, profile: usize) -> Option<Bar> {
        let current = self.evidence.current;
        let memory_passes = match self.memory.verdicts[profile] {
            Memory::Fits => true,
            Memory::TooSmall => false,
            // Staying on, or growing from, a size that the job works on risks nothing new.
            Memory::Unknown => {
                profile >= current
                    && self.profile(profile).memory_slices >= self.profile(current).memory_slices
                    && self.memory.verdicts[current] != Memory::TooSmall
                    && !self.evidence.working(size_of(self.evidence.gpu, current)).is_empty()
            }
        };
        self.is_unsuitable(profile).or((!memory_passes).then_some(Bar::Memory))
    }

    pub fn qualifies(&self, profile: usize) -> bool {
        self.bar(profile).is_none() && self.meets_target(profile)
    }

    /// GPU time for the same work. Only its ratio between profiles has a meaning.
    pub fn cost(&self, profile: usize) -> f64 {
        self.profile(profile).share * self.shown(profile).median.exp()
    }

    /// What moving to `chosen` would be.
    pub fn verdict(&self, chosen: usize) -> Verdict {
        match self.profile(chosen).share.total_cmp(&self.profile(self.evidence.current).share) {
            std::cmp::Ordering::Less => Verdict::Shrink,
            std::cmp::Ordering::Equal => Verdict::Keep,
            std::cmp::Ordering::Greater => Verdict::Grow,
        }
    }

    pub fn choose(&self) -> (Verdict, Option<usize>) {
        let (current, share) = (self.evidence.current, |profile| self.profile(profile).share);
        match self.listed.iter().copied().find(|profile| self.qualifies(*profile)) {
            Some(first) if share(first) < share(current) => (Verdict::Shrink, Some(first)),
            Some(_) if self.qualifies(current) => (Verdict::Keep, Some(current)),
            Some(first) => {
                let as_small = self.listed.iter().copied().filter(|p| share(*p) == share(first) && self.qualifies(*p));
                (
                    Verdict::Grow,
                    as_small.min_by_key(|profile| (self.shown(*profile).basis, *profile != self.evidence.reference)),
                )
            }
            None => {
                let gap = |profile| (self.excess(profile, |e| e.bound), self.shown(profile).median);
                let open = self.listed.iter().rev().copied().filter(|profile| self.bar(*profile).is_none());
                (
                    Verdict::NoFit,
                    open.min_by(|a, b| gap(*a).0.total_cmp(&gap(*b).0).then(gap(*a).1.total_cmp(&gap(*b).1))),
                )
            }
        }
    }

    /// The profile on which a run is most likely to change the advice.
    pub fn next_trial(&self, verdict: Verdict, chosen: Option<usize>) -> Option<usize> {
        let memory = |profile: usize| self.memory.verdicts[profile];
        let untried =
            |profile: &usize| self.shown(*profile).basis != Basis::Measured || memory(*profile) == Memory::Unknown;
        let open =
            self.listed.iter().copied().filter(|p| memory(*p) != Memory::TooSmall && self.is_unsuitable(*p).is_none());
        let open = open.filter(|profile| *profile != self.evidence.current).filter(untried).collect_vec();
        let chosen = match (verdict, chosen) {
            (Verdict::NoFit, _) | (_, None) => {
                return open.last().copied().filter(|last| *last > self.evidence.current);
            }
            (_, Some(chosen)) => chosen,
        };
        let smaller =
            open.iter().copied().filter(|p| self.profile(*p).share < self.profile(chosen).share).collect_vec();
        let mut hopeful =
            smaller.iter().copied().filter(|p| self.shown(*p).basis == Basis::Assumed || self.likely_meets_target(*p));
        // A job that filled its memory goes down one step at a time.
        let hopeful = if self.memory.filled { hopeful.next_back() } else { hopeful.next() };
        hopeful.or(Some(chosen).filter(|chosen| open.contains(chosen)))
    }

    pub fn candidate(&self, profile: usize) -> Candidate {
        let (metric, shown, slowdown) = (self.metric(), self.shown(profile), self.speed.slowdown.estimates[profile]);
        Candidate {
            profile: self.profile(profile).name.to_string(),
            estimate: metric.of_log(shown.median),
            bound: metric.of_log(shown.bound),
            basis: shown.basis,
            memory: self.memory.verdicts[profile],
            meets_target: self.meets_target(profile),
            qualifies: self.qualifies(profile),
            likely_meets_target: self.likely_meets_target(profile),
            share: self.profile(profile).share,
            usable_memory_mib: self.memory.usable_mib[profile],
            slowdown: Metric::Slowdown.of_log(slowdown.median),
            slowdown_bound: Metric::Slowdown.of_log(slowdown.bound),
        }
    }
}
