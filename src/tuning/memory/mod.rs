//! The memory gate.

use itertools::Itertools;

use super::{
    evidence::{Evidence, size_of, timings::CRASHED_EARLY},
    forecast::counters::is_partly_observed,
    noise::Sample,
    report::Memory,
};
use crate::{
    hardware::Profile,
    model::{Outcome, Run},
};

/// A job that fills this much of what it was given may only have preallocated: JAX takes 75%, vLLM 90%.
const FILLED: f64 = 0.7;
/// An allocator takes one part of any size, give or take the CUDA context, which is a tenth of the smallest slice.
const SAME_PART: f64 = 0.15;
/// Serving this long proves a memory size.
const A_DAY: f64 = 86_400.0;

/// One run's use of memory.
#[derive(Clone, Copy)]
struct Use<'a> {
    run: &'a Run,
    /// The position of its size.
    size: usize,
    slices: u32,
    peak: Option<f64>,
    given: Option<f64>,
}

impl Use<'_> {
    fn part(&self) -> Option<f64> {
        Some(self.peak? / self.given?)
    }

    fn filled(&self) -> bool {
        self.part() >= Some(FILLED)
    }

    fn filled_like(&self, other: &Self) -> bool {
        self.filled()
            && other.filled()
            && self.part().zip(other.part()).is_some_and(|(a, b)| (a - b).abs() <= SAME_PART)
    }

    fn succeeded(&self) -> bool {
        let shortened = self.run.is_trial() && (self.run.work.get().is_some() || self.run.outcome == Outcome::Running);
        let served = self.run.outcome.did_work() && self.run.duration_s.get().is_some_and(|seconds| seconds >= A_DAY);
        let unseen = self.run.is_trial() && self.peak.is_none();
        !shortened && !unseen && (self.run.outcome == Outcome::Ok || served)
    }

    /// Whether `other` needed more than this run was given, in a way that an allocator taking what is there does
    /// not explain.
    fn is_outgrown_by(&self, other: &Self) -> bool {
        let needed_more =
            other.slices > self.slices && other.peak.zip(self.given).is_some_and(|(peak, given)| peak > given);
        let later = other.run.started_at > self.run.started_at;
        needed_more && ((self.peak.is_some() && !self.filled()) || (later && !self.filled_like(other)))
    }
}

/// What is known of a workload's need for memory.
pub(crate) struct MemoryGate {
    /// By profile.
    pub verdicts: Vec<Memory>,
    /// By profile: what the node reported, else the catalog's figure.
    pub usable_mib: Vec<Option<f64>>,
    pub peak_mib: Option<f64>,
    pub declared_mib: Option<f64>,
    /// The peak where it can be believed, else what was declared.
    pub need_mib: Option<f64>,
    /// Whether the peak may only be what the job was given.
    pub filled: bool,
    /// Whether a run since the one that proved its size took more than that size has.
    pub took_more_since_proof: bool,
    /// The largest size that ran out of memory, unanswered by a later success.
    pub out_of_memory: Option<usize>,
}

impl MemoryGate {
    pub fn new(evidence: &Evidence, declared_mib: Option<f64>, headroom: f64) -> Self {
        let profiles = &evidence.gpu.profiles;
        let reported = |run: &Run| run.memory_total_mib.get().filter(|mib| *mib > 0.0);
        let usable_mib = (0..profiles.len()).map(|profile| {
            let runs = &evidence.runs[size_of(evidence.gpu, profile)];
            runs.iter().filter_map(|run| reported(run)).reduce(f64::min).or(profiles[profile].memory_mib.map(f64::from))
        });
        let usable_mib = usable_mib.collect_vec();
        let uses = |runs: &[Vec<_>]| {
            let sized = runs.iter().enumerate().flat_map(|(size, runs)| runs.iter().map(move |run| (size, *run)));
            sized
                .map(|(size, run): (usize, &Run)| Use {
                    run,
                    size,
                    slices: profiles[size].memory_slices,
                    // A run is one process, and its fellow clients need as much.
                    peak: run
                        .memory_used_mib
                        .get()
                        .filter(|mib| *mib > 0.0)
                        .map(|mib| mib * f64::from(evidence.setting.clients)),
                    given: reported(run).or(usable_mib[size]),
                })
                .collect_vec()
        };
        let (recent, outdated) = (uses(&evidence.runs), uses(&evidence.outdated));

        let ever = || recent.iter().chain(&outdated);
        let answered = |oom: &Use| {
            ever().any(|u| u.succeeded() && u.slices <= oom.slices && u.run.started_at > oom.run.started_at)
        };
        let mut kindred = uses(&evidence.kindred_ooms);
        kindred.retain(|oom| !ever().any(|u| u.succeeded() && u.slices <= oom.slices));
        let ooms = ever()
            .chain(&kindred)
            .filter(|u| u.run.outcome == Outcome::Oom)
            .into_grouping_map_by(|u| u.size)
            .max_by_key(|_, u| u.run.started_at);
        let oom = ooms.into_values().filter(|oom| !answered(oom)).max_by_key(|oom| (oom.slices, oom.size));

        let top =
            |keep: &dyn Fn(&Use) -> bool| recent.iter().filter(|u| keep(u)).filter_map(|u| u.peak).reduce(f64::max);
        let (peak_mib, sure_need) = (top(&|u| u.run.outcome != Outcome::Oom), top(&|u| !u.filled()));
        let filled = peak_mib > sure_need;
        // A crash or a trial cut short may have stopped before its peak, and a size that should have held the peak
        // but ran out shows that the peak is not the need.
        let real = recent.iter().filter(|u| u.run.outcome.did_work() && !u.run.is_trial());
        let typical = std::cell::LazyCell::new(|| {
            Sample::new(real.filter_map(|u| u.run.duration_s.get())).map(|all| CRASHED_EARLY * all.above(0.5))
        });
        let crashed = |u: &Use| u.run.outcome == Outcome::Unknown && u.run.duration_s.get() < *typical;
        let whole_run = |u: &Use| {
            u.run.outcome.did_work()
                && !crashed(u)
                && !is_partly_observed(u.run)
                && (!u.run.is_trial() || u.succeeded())
        };
        let belied = |peak: &f64| oom.and_then(|oom| oom.given).is_some_and(|given| peak * (1.0 + headroom) <= given);
        let peak = peak_mib.filter(|peak| top(&whole_run).is_some() && !belied(peak));
        // Runs that are quicker now may be smoke tests, so what it once needed stands until a smaller size is proven.
        let peak = peak.map(|peak| outdated.iter().filter_map(|u| u.peak).fold(peak, f64::max));

        let highest = recent.iter().filter(|u| u.peak > usable_mib[0]).collect_vec();
        let proofs = recent.iter().filter(|u| u.succeeded() && oom.is_none_or(|oom| u.slices > oom.slices));
        let proofs = proofs.sorted_by_key(|u| (u.slices, u.size, std::cmp::Reverse(u.run.started_at)));
        let proof = proofs.into_iter().find(|proof| !highest.iter().any(|other| proof.is_outgrown_by(other)));

        let verdict = |(index, profile): (usize, &Profile)| {
            let usable = usable_mib[index];
            // A size with no known figure has at least the memory of a smaller one.
            let smaller =
                profiles.iter().zip(&usable_mib).filter(|(other, _)| other.memory_slices <= profile.memory_slices);
            let at_least = usable.or_else(|| smaller.filter_map(|(_, mib)| *mib).reduce(f64::max));
            let holds = |need: Option<f64>| need.zip(at_least).is_some_and(|(need, has)| need <= has);
            let lacks = |need: Option<f64>| need.zip(usable).is_some_and(|(need, has)| need > has);
            let with_headroom = |peak: Option<f64>| peak.map(|peak| peak * (1.0 + headroom));
            let proven =
                proof.is_some_and(|p| profile.memory_slices >= p.slices && (index >= p.size || !lacks(p.peak)));
            let needed_here = !recent.iter().any(|u| u.size == index && u.filled() && u.run.outcome.did_work());
            // ParvaGPU has a setting that ran out on 3g and completed on 4g, which has the same memory.
            let survived = oom.is_some_and(|oom| {
                index > oom.size
                    && recent.iter().any(|u| {
                        u.size == index
                            && u.slices == oom.slices
                            && u.succeeded()
                            && u.run.started_at >= oom.run.started_at
                    })
            });
            if (oom.is_some_and(|oom| profile.memory_slices <= oom.slices) && !survived) || lacks(declared_mib) {
                Memory::TooSmall
            } else if proven || survived {
                Memory::Fits
            } else if lacks(sure_need) || (needed_here && lacks(with_headroom(sure_need))) {
                Memory::TooSmall
            } else if holds(declared_mib) || holds(with_headroom(peak)) {
                Memory::Fits
            } else {
                Memory::Unknown
            }
        };
        let verdicts = profiles.iter().enumerate().map(verdict).collect();
        let need_mib = peak.filter(|_| !filled).or(declared_mib);
        let took_more_since_proof = proof.is_some_and(|proof| {
            highest.iter().any(|u| u.run.started_at > proof.run.started_at && u.peak > proof.given)
        });
        Self {
            verdicts,
            peak_mib,
            took_more_since_proof,
            need_mib,
            declared_mib,
            filled,
            out_of_memory: oom.map(|oom| oom.size),
            usable_mib,
        }
    }
}
