//! What a workload's runs together show of its need for memory. Each rule is one function; docs/sizing.md sums them up.
//! It knows nothing of headroom or of declared memory, and passes no verdict on a profile.

use std::{cell::LazyCell, cmp::Reverse};

use itertools::Itertools;

use super::uses::{MemoryUse, reported_mib};
use crate::{
    hardware::{PerProfile, PerSize, Size},
    model::{Outcome, Run},
    tuning::{
        Sorted,
        evidence::{Evidence, load::is_partly_observed, recency::Recency, timings::CRASHED_EARLY},
    },
};

/// Returns the highest memory peak of the runs. None if no run has a peak.
fn highest_peak<'a>(uses: impl Iterator<Item = &'a MemoryUse<'a>>) -> Option<f64> {
    uses.filter_map(|each| each.peak).reduce(f64::max)
}

/// Whether a run may have been a crash, for being shorter than `least_s` or of unknown length. False if `least_s` is
/// None, since there is then nothing to compare with.
fn may_have_ended_early(run: &Run, least_s: Option<f64>) -> bool {
    match (run.duration_s.get(), least_s) {
        (Some(seconds), Some(least_s)) => seconds < least_s,
        (None, Some(_)) => true,
        (_, None) => false,
    }
}

/// Every run's use of memory.
pub(super) struct MemoryHistory<'a> {
    /// The runs that speak for the workload today.
    recent: Vec<MemoryUse<'a>>,
    /// The runs from before its speed changed.
    outdated: Vec<MemoryUse<'a>>,
    /// The runs that ran out of memory at a lighter setting.
    related_ooms: Vec<MemoryUse<'a>>,
}

impl<'a> MemoryHistory<'a> {
    /// Pairs each run's memory peak, multiplied by the setting's clients, with the memory that its instance had: what
    /// its node reported, or else the profile's `usable_mib`. A peak of zero counts as unknown.
    pub fn new(evidence: &Evidence<'a>, usable_mib: &PerProfile<Option<f64>>) -> Self {
        let gpu = evidence.gpu;
        // A run is one process, and each of its fellow clients needs as much.
        let clients = f64::from(evidence.setting.clients);
        let use_of = |size: Size, run: &'a Run| {
            let peak_of_one = run.memory_used_mib.get().filter(|mib| *mib > 0.0);
            MemoryUse {
                run,
                size,
                memory_slices: gpu[size].memory_slices,
                peak: peak_of_one.map(|mib| mib * clients),
                given: reported_mib(run).or(usable_mib[gpu.first_profile_of(size)]),
            }
        };
        let uses_of = |by_size: &PerSize<Vec<&'a Run>>| {
            let mut uses = Vec::with_capacity(by_size.values().map(Vec::len).sum());
            for (size, runs) in by_size.iter() {
                uses.extend(runs.iter().map(|run| use_of(size, run)));
            }
            uses
        };
        let related_ooms = evidence.related_ooms.iter();
        Self {
            recent: uses_of(&evidence.runs),
            outdated: uses_of(&evidence.outdated),
            related_ooms: related_ooms.map(|(size, run)| use_of(*size, run)).collect(),
        }
    }

    fn recent_and_outdated(&self) -> impl Iterator<Item = &MemoryUse<'a>> {
        self.recent.iter().chain(&self.outdated)
    }

    /// Returns the recent runs that show that their size has enough memory, by completing or by working for a day.
    fn proofs(&self) -> impl Iterator<Item = &MemoryUse<'a>> {
        self.recent.iter().filter(|each| each.proves_its_size())
    }

    /// Returns the runs, recent or outdated, that succeeded on a size with at most this many memory slices.
    fn successes_within(&self, memory_slices: u32) -> impl Iterator<Item = &MemoryUse<'a>> {
        self.recent_and_outdated()
            .filter(move |each| each.proves_its_size() && each.memory_slices <= memory_slices)
    }

    /// Returns the recent runs whose peak is above `mib` or, if that is unknown, all that have a peak.
    pub fn that_may_exceed(&self, mib: Option<f64>) -> Vec<&MemoryUse<'a>> {
        let recent = self.recent.iter();
        recent.filter(|each| each.may_exceed(mib)).collect()
    }

    /// Returns, for each size, the latest run that ran out of memory there. A run at a lighter setting counts only if
    /// this setting has never succeeded with that much memory or less. Undated runs count as the oldest.
    fn latest_ooms(&self) -> impl Iterator<Item = &MemoryUse<'a>> {
        let of_this_setting = self
            .recent_and_outdated()
            .filter(|each| each.run.outcome == Outcome::Oom);
        let of_lighter_settings = self
            .related_ooms
            .iter()
            .filter(|oom| self.successes_within(oom.memory_slices).next().is_none());
        of_this_setting
            .chain(of_lighter_settings)
            .into_grouping_map_by(|oom| oom.size)
            .max_by_key(|_, oom| Recency::of_start(oom.run))
            .into_values()
    }

    /// Returns the out-of-memory run on the size with the most memory, leaving out any after which a run succeeded with
    /// no more memory. An undated success is never after anything. None if no such run is left.
    pub fn standing_oom(&self) -> Option<MemoryUse<'a>> {
        let is_answered = |oom: &MemoryUse| {
            self.successes_within(oom.memory_slices)
                .any(|success| success.started_after(oom))
        };
        self.latest_ooms()
            .filter(|oom| !is_answered(oom))
            .max_by_key(|oom| (oom.memory_slices, oom.size))
            .copied()
    }

    /// Whether `size` is larger than the one on which `oom` ran out of memory, has the same memory slices, and has a
    /// recent success that is no older than `oom`. This does happen: in ParvaGPU's data, a setting ran out on 3g and
    /// completed on 4g.
    pub fn survived_beside(&self, oom: &MemoryUse, size: Size) -> bool {
        if size <= oom.size {
            return false;
        }
        self.recent
            .iter()
            .filter(|each| each.size == size && each.memory_slices == oom.memory_slices)
            .any(|each| each.proves_its_size() && !oom.started_after(each))
    }

    /// The highest peak of any recent run that did not run out. None if no such run has a peak.
    pub fn peak(&self) -> Option<f64> {
        let recent = self.recent.iter();
        highest_peak(recent.filter(|each| each.run.outcome != Outcome::Oom))
    }

    /// Returns the memory that the job surely needs: the highest peak of the recent runs that did not fill their
    /// memory, since preallocation cannot explain such a peak. None if no such run has a peak.
    pub fn sure_need(&self) -> Option<f64> {
        highest_peak(self.recent.iter().filter(|each| !each.filled_its_memory()))
    }

    /// Returns the memory peaks of the recent runs that did not crash. A run that filled its memory is left out, since
    /// its peak may be only what an allocator reserved.
    pub fn peaks_of_working_runs(&self) -> impl Iterator<Item = f64> {
        self.recent
            .iter()
            .filter(|each| each.run.outcome.may_have_worked() && !each.filled_its_memory())
            .filter_map(|each| each.peak)
    }

    /// Returns the highest memory peak from before the workload's speed changed, or None if there is none. It still
    /// matters because runs that are quicker now may be smoke tests.
    pub fn earlier_peak(&self) -> Option<f64> {
        highest_peak(self.outdated.iter())
    }

    /// Returns the duration below which a run is taken for a crash: [`CRASHED_EARLY`] of the median duration of the
    /// recent runs, trials and crashes aside. None if none of those has a duration.
    fn least_whole_run_s(&self) -> Option<f64> {
        let durations = self
            .recent
            .iter()
            .filter(|each| each.run.outcome.may_have_worked() && !each.run.is_trial_or_unstarted())
            .filter_map(|each| each.run.duration_s.get());
        Some(CRASHED_EARLY * Sorted::new(durations)?.above(0.5))
    }

    /// Whether some recent run has a memory peak that covers the whole job. A run does not count if it crashed, has an
    /// unknown outcome and may have ended early, is a trial that was cut short, or was observed only in part.
    pub fn has_peak_of_whole_run(&self) -> bool {
        let least_s = LazyCell::new(|| self.least_whole_run_s());
        self.recent.iter().any(|each| {
            let run = each.run;
            let may_have_crashed = match run.outcome {
                Outcome::Failed | Outcome::Oom => true,
                Outcome::Unknown => may_have_ended_early(run, *least_s),
                Outcome::Ok | Outcome::Timeout | Outcome::Running => false,
            };
            let was_cut_short = run.is_trial_or_unstarted() && !each.proves_its_size();
            each.peak.is_some() && !may_have_crashed && !was_cut_short && !is_partly_observed(run)
        })
    }

    /// Whether a recent run on `size` filled its memory and did not crash.
    pub fn filled_and_worked_on(&self, size: Size) -> bool {
        self.recent.iter().any(|each| {
            each.size == size && each.filled_its_memory() && each.run.outcome.may_have_worked()
        })
    }

    /// Returns the recent successful run on the size with the least memory, and the latest in a tie. The run must have
    /// had more memory than `oom`, if there is one, and none of the `large_runs` may show that the job needs more than
    /// it had. None if there is no such run.
    pub fn smallest_proof(
        &self,
        oom: Option<MemoryUse>,
        large_runs: &[&MemoryUse],
    ) -> Option<MemoryUse<'a>> {
        let is_above_oom = |proof: &&MemoryUse| match oom {
            Some(oom) => proof.memory_slices > oom.memory_slices,
            None => true,
        };
        let mut smallest_first = Vec::from_iter(self.proofs().filter(is_above_oom));
        smallest_first.sort_by_key(|proof| {
            let newest_first = Reverse(Recency::of_start(proof.run));
            (proof.memory_slices, proof.size, newest_first)
        });
        let least_need = self
            .proofs()
            .filter_map(|proof| proof.peak)
            .reduce(f64::min);
        let is_outgrown = |proof: &MemoryUse| {
            let mut others = large_runs.iter();
            others.any(|other| proof.is_outgrown_by(other, least_need))
        };
        smallest_first
            .into_iter()
            .find(|proof| !is_outgrown(proof))
            .copied()
    }
}
