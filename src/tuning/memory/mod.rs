//! Step 3: the memory gate. Each rule about profiles is one function of [`GateRules`]; docs/sizing.md sums them up.

pub(crate) mod llm;
mod peaks;
mod runs;

use itertools::Itertools;
use peaks::Peaks;
use runs::{MemoryHistory, MemoryUse, reported_mib};

use super::{codes::Memory, evidence::Evidence};
use crate::hardware::{Gpu, PerProfile, ProfileId, Size};

/// What is known of a workload's need for memory.
pub(crate) struct MemoryGate {
    pub verdicts: PerProfile<Memory>,
    /// What the node reported, else the catalog's figure.
    pub usable_mib: PerProfile<Option<f64>>,
    pub peak_mib: Option<f64>,
    pub declared_mib: Option<f64>,
    /// The peak where it can be believed, else what was declared.
    pub need_mib: Option<f64>,
    /// Whether the peak may only be what the job was given.
    pub filled: bool,
    /// Whether a run since the one that proved its size took more than that size has.
    pub took_more_since_proof: bool,
    /// The largest size that ran out of memory, unanswered by a later success.
    pub out_of_memory: Option<Size>,
    /// The part that is added to a peak.
    pub headroom: f64,
    /// Whether its peaks vary widely, and are too few to show how far.
    pub has_unsettled_peaks: bool,
}

impl MemoryGate {
    /// Judges by an LLM server's cache. Having run out of memory still rules a profile out.
    pub fn defer_to(&mut self, server: &llm::LlmGate, evidence: &Evidence) {
        let gpu = evidence.gpu;
        let ran_out = |profile: ProfileId| {
            self.out_of_memory
                .is_some_and(|oom| gpu[oom].memory_slices >= gpu[profile].memory_slices)
        };
        self.verdicts = self.verdicts.map(|profile, verdict| {
            if ran_out(profile) {
                *verdict
            } else {
                server.verdict(evidence, profile)
            }
        });
        (self.need_mib, self.filled, self.took_more_since_proof) = (None, false, false);
    }

    pub fn new(evidence: &Evidence, declared_mib: Option<f64>, least_headroom: f64) -> Self {
        let gpu = evidence.gpu;
        let usable_mib = PerProfile::new(gpu, |profile| usable_mib(evidence, profile));
        let history = MemoryHistory::new(evidence, &usable_mib);
        let peaks = Peaks::new(history.peaks_of_working_runs());
        let headroom = peaks.headroom().max(least_headroom);
        // Only a run that the smallest profile would not have held can outgrow another.
        let large = history
            .recent
            .iter()
            .filter(|each| each.peak > usable_mib[gpu.smallest()])
            .collect_vec();
        let oom = history.standing_oom();
        let proof = history.smallest_proof(oom, &large);
        let (sure_need, believed_peak) = (
            history.sure_need(),
            believed_peak(&history, oom, least_headroom),
        );
        let rules = GateRules {
            gpu,
            usable_mib: &usable_mib,
            history: &history,
            oom,
            proof,
            sure_need,
            believed_peak,
            declared_mib,
            headroom,
        };

        let filled = history.peak() > sure_need;
        let took_more = |proof: MemoryUse| {
            large
                .iter()
                .any(|each| each.started_after(&proof) && each.peak > proof.given)
        };
        Self {
            verdicts: PerProfile::new(gpu, |profile| rules.verdict(profile)),
            peak_mib: history.peak(),
            declared_mib,
            need_mib: if filled {
                declared_mib
            } else {
                believed_peak.or(declared_mib)
            },
            filled,
            took_more_since_proof: proof.is_some_and(took_more),
            out_of_memory: oom.map(|oom| oom.size),
            headroom,
            has_unsettled_peaks: peaks.are_unsettled(),
            usable_mib,
        }
    }
}

/// What a node reported for a profile beats the catalog.
fn usable_mib(evidence: &Evidence, profile: ProfileId) -> Option<f64> {
    let reported = evidence.runs[evidence.gpu.size_of(profile)]
        .iter()
        .filter_map(|run| reported_mib(run));
    reported
        .reduce(f64::min)
        .or(evidence.gpu[profile].memory_mib.map(f64::from))
}

/// The peak, where it can stand for the need. A size that should have held it, but ran out, shows that it cannot.
fn believed_peak(history: &MemoryHistory, oom: Option<MemoryUse>, headroom: f64) -> Option<f64> {
    let peak = history.peak()?;
    let should_have_fitted = oom
        .and_then(|oom| oom.given)
        .is_some_and(|given| peak * (1.0 + headroom) <= given);
    if should_have_fitted || !history.has_peak_of_whole_run() {
        return None;
    }
    Some(peak.max(history.earlier_peak().unwrap_or(0.0)))
}

struct GateRules<'a> {
    gpu: &'a Gpu,
    usable_mib: &'a PerProfile<Option<f64>>,
    history: &'a MemoryHistory<'a>,
    oom: Option<MemoryUse<'a>>,
    proof: Option<MemoryUse<'a>>,
    sure_need: Option<f64>,
    believed_peak: Option<f64>,
    declared_mib: Option<f64>,
    headroom: f64,
}

impl GateRules<'_> {
    /// The first rule that applies decides.
    fn verdict(&self, profile: ProfileId) -> Memory {
        if self.is_ruled_out_by_oom(profile) || self.lacks(profile, self.declared_mib) {
            Memory::TooSmall
        } else if self.is_proven(profile) || self.survived_oom(profile) {
            Memory::Fits
        } else if self.lacks_sure_need(profile) {
            Memory::TooSmall
        } else if self.holds(profile, self.declared_mib)
            || self.holds(profile, self.with_headroom(self.believed_peak))
        {
            Memory::Fits
        } else {
            Memory::Unknown
        }
    }

    /// Running out of memory rules out every profile that has no more.
    fn is_ruled_out_by_oom(&self, profile: ProfileId) -> bool {
        self.oom
            .is_some_and(|oom| self.gpu[profile].memory_slices <= oom.slices)
            && !self.survived_oom(profile)
    }

    fn survived_oom(&self, profile: ProfileId) -> bool {
        self.oom.is_some_and(|oom| {
            self.history
                .survived_beside(&oom, self.gpu.size_of(profile))
        })
    }

    /// A proof holds for its size and all larger, and for a smaller one with the same memory that holds its peak.
    fn is_proven(&self, profile: ProfileId) -> bool {
        let Some(proof) = self.proof else {
            return false;
        };
        let is_no_smaller = self.gpu.size_of(profile) >= proof.size;
        self.gpu[profile].memory_slices >= proof.slices
            && (is_no_smaller || !self.lacks(profile, proof.peak))
    }

    fn lacks_sure_need(&self, profile: ProfileId) -> bool {
        if self.history.filled_and_worked_on(self.gpu.size_of(profile)) {
            return self.lacks(profile, self.sure_need);
        }
        self.lacks(profile, self.with_headroom(self.sure_need))
    }

    fn with_headroom(&self, peak: Option<f64>) -> Option<f64> {
        peak.map(|peak| peak * (1.0 + self.headroom))
    }

    /// Whether the profile is known to have less than `need`.
    fn lacks(&self, profile: ProfileId, need: Option<f64>) -> bool {
        need.zip(self.usable_mib[profile])
            .is_some_and(|(need, has)| need > has)
    }

    /// Whether it is known to have enough. A profile with no known figure has at least the memory of a smaller one,
    /// and a cautious part of what its name says.
    fn holds(&self, profile: ProfileId, need: Option<f64>) -> bool {
        let smaller = self
            .gpu
            .ids()
            .filter(|other| self.gpu[*other].memory_slices <= self.gpu[profile].memory_slices);
        let at_least = smaller
            .filter_map(|other| self.usable_mib[other].or(self.gpu[other].cautious_memory_mib()));
        let has = self.usable_mib[profile].or_else(|| at_least.reduce(f64::max));
        need.zip(has).is_some_and(|(need, has)| need <= has)
    }
}
