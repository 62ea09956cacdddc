//! Step 3: the memory gate, which tells the profiles that have enough memory. It knows nothing of speed or targets.

pub(crate) mod llm;
mod peaks;
mod rules;
mod runs;
mod uses;

use peaks::MemoryPeaks;
use rules::GateRules;
use runs::MemoryHistory;
use uses::{MemoryUse, reported_mib};

use super::evidence::Evidence;
use crate::{
    hardware::{PerProfile, ProfileId, Size},
    model::codes::Memory,
};

/// What is known of a workload's need for memory.
pub(crate) struct MemoryGate {
    pub verdicts: PerProfile<Memory>,
    /// What the node reported, else the catalog's figure. None if there is neither.
    pub usable_mib: PerProfile<Option<f64>>,
    pub peak_mib: Option<f64>,
    pub declared_mib: Option<f64>,
    /// The peak where it can be believed, else what was declared.
    pub need_mib: Option<f64>,
    /// Whether the peak may only be what the job was given.
    pub peak_may_be_preallocated: bool,
    /// Whether a run since the one that proved a size took more than that size has.
    pub took_more_since_proof: bool,
    /// The largest size that ran out of memory, unanswered by a later success.
    pub out_of_memory: Option<Size>,
    /// The part that is added to a peak.
    pub headroom: f64,
    /// Whether the workload's peaks vary widely, and are too few to show how far.
    pub has_unsettled_peaks: bool,
}

impl MemoryGate {
    /// Judges for every profile whether it has enough memory, from the workload's peaks, successes and out-of-memory
    /// runs, and from `declared_mib` if there is one. A profile that none of these decides is `Unknown`. The fraction
    /// added to a peak is `least_headroom`, or more if the peaks vary.
    pub fn new(evidence: &Evidence, declared_mib: Option<f64>, least_headroom: f64) -> Self {
        let gpu = evidence.gpu;
        let usable_mib = PerProfile::new(gpu, |profile| usable_mib(evidence, profile));
        let history = MemoryHistory::new(evidence, &usable_mib);
        let peaks = MemoryPeaks::new(history.peaks_of_working_runs());
        let headroom = peaks.headroom().max(least_headroom);

        // Only a run that the smallest profile would not have held can outgrow another.
        let large_runs = history.that_may_exceed(usable_mib[gpu.smallest()]);
        let oom = history.standing_oom();
        let proof = history.smallest_proof(oom, &large_runs);
        let peak_mib = history.peak();
        let sure_need = history.sure_need();
        let believed_peak = believed_peak(&history, oom, least_headroom);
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
        let verdicts = PerProfile::new(gpu, |profile| rules.verdict(profile));

        let peak_may_be_preallocated = may_be_preallocated(peak_mib, sure_need);
        let need_mib = if peak_may_be_preallocated {
            declared_mib
        } else {
            believed_peak.or(declared_mib)
        };
        Self {
            verdicts,
            usable_mib,
            peak_mib,
            declared_mib,
            need_mib,
            peak_may_be_preallocated,
            took_more_since_proof: proof.is_some_and(|proof| took_more_since(&proof, &large_runs)),
            out_of_memory: oom.map(|oom| oom.size),
            headroom,
            has_unsettled_peaks: peaks.are_unsettled(),
        }
    }

    /// Replaces each profile's verdict with the one that an LLM server's cache gives, and clears what was concluded
    /// from its memory peak. A profile with no more memory than one that ran out keeps its verdict.
    pub fn defer_to(&mut self, server: &llm::LlmGate, evidence: &Evidence) {
        let gpu = evidence.gpu;
        for profile in gpu.ids() {
            let has_no_more_than = |oom: Size| gpu[profile].memory_slices <= gpu[oom].memory_slices;
            if !self.out_of_memory.is_some_and(has_no_more_than) {
                self.verdicts[profile] = server.verdict(evidence, profile);
            }
        }
        self.need_mib = None;
        self.peak_may_be_preallocated = false;
        self.took_more_since_proof = false;
    }
}

/// A profile's memory: the least that a node reported for its size, else the catalog's. None if there is neither.
fn usable_mib(evidence: &Evidence, profile: ProfileId) -> Option<f64> {
    let gpu = evidence.gpu;
    let least_reported = evidence.runs[gpu.size_of(profile)]
        .iter()
        .filter_map(|run| reported_mib(run))
        .reduce(f64::min);
    least_reported.or(gpu[profile].memory_mib.map(f64::from))
}

/// Whether the highest `peak` may be only what an allocator reserved: it is above `sure_need`, the highest peak of the
/// runs that did not fill their memory. True if there is a peak but no such run, and false without a peak.
fn may_be_preallocated(peak: Option<f64>, sure_need: Option<f64>) -> bool {
    match (peak, sure_need) {
        (Some(peak), Some(sure_need)) => peak > sure_need,
        // Every run that has a peak filled its memory.
        (Some(_), None) => true,
        (None, _) => false,
    }
}

/// Whether any of the `runs` started after the successful run `proof`, and had a peak above the memory that `proof`
/// had. If that memory is unknown, any peak counts.
fn took_more_since(proof: &MemoryUse, runs: &[&MemoryUse]) -> bool {
    runs.iter()
        .any(|later| later.started_after(proof) && later.may_exceed(proof.given))
}

/// Returns the highest memory peak of any run, recent or outdated, if the peaks can be taken as the job's need.
///
/// None in two cases. Either no recent run has a peak that covers the whole job. Or the run `oom` ran out of memory on
/// a size that should have held the recent peak with headroom, which shows that the peaks miss something. An `oom`
/// whose size is unknown shows nothing.
fn believed_peak(history: &MemoryHistory, oom: Option<MemoryUse>, headroom: f64) -> Option<f64> {
    let peak = history.peak()?;
    if let Some(oom) = oom
        && let Some(given) = oom.given
        && peak * (1.0 + headroom) <= given
    {
        return None;
    }
    if !history.has_peak_of_whole_run() {
        return None;
    }
    match history.earlier_peak() {
        Some(earlier) => Some(peak.max(earlier)),
        None => Some(peak),
    }
}
