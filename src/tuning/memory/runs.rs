//! What a workload's runs show of its need for memory. Each rule is one function; docs/sizing.md sums them up.

use std::{cell::LazyCell, cmp::Reverse};

use itertools::Itertools;

use crate::{
    hardware::{PerProfile, PerSize, Size},
    model::{Outcome, Run},
    tuning::{
        Sorted,
        evidence::{Evidence, load::is_partly_observed, timings::CRASHED_EARLY},
        lists::gathered,
    },
};

/// A job that fills this much of what it was given may only have preallocated: JAX takes 75%, vLLM 90%.
const FILLED: f64 = 0.7;
/// An allocator takes one part of any size. The CUDA context adds up to this much to that part of a small slice.
const CONTEXT_PART: f64 = 0.15;
/// On a larger size that part grows by no more than this, unless the allocator takes nearly all, as TensorFlow's does.
const SAME_PART: f64 = 0.03;
const NEARLY_ALL: f64 = 0.95;
/// Serving this long proves a memory size.
const A_DAY: f64 = 86_400.0;

/// One run's use of memory, in MiB.
#[derive(Clone, Copy)]
pub(super) struct MemoryUse<'a> {
    pub run: &'a Run,
    pub size: Size,
    pub slices: u32,
    pub peak: Option<f64>,
    pub given: Option<f64>,
}

/// The memory that the run's node reported for its instance.
pub(super) fn reported_mib(run: &Run) -> Option<f64> {
    run.memory_total_mib.get().filter(|mib| *mib > 0.0)
}

impl MemoryUse<'_> {
    fn part(&self) -> Option<f64> {
        Some(self.peak? / self.given?)
    }

    pub fn filled(&self) -> bool {
        self.part() >= Some(FILLED)
    }

    /// Whether this and a run on a `larger` size took the same large part of what they had, as an allocator does.
    fn filled_like(&self, larger: &Self) -> bool {
        let (Some(ours), Some(theirs)) = (self.part(), larger.part()) else {
            return false;
        };
        let most_growth = if theirs >= NEARLY_ALL {
            CONTEXT_PART
        } else {
            SAME_PART
        };
        self.filled() && larger.filled() && (-CONTEXT_PART..=most_growth).contains(&(theirs - ours))
    }

    pub fn started_after(&self, other: &Self) -> bool {
        self.run.started_at > other.run.started_at
    }

    /// A completed run, or a day of running, proves its size. A trial must be whole, and be seen on the device.
    fn proves_its_size(&self) -> bool {
        let run = self.run;
        if run.is_trial()
            && (run.work.get().is_some() || run.outcome == Outcome::Running || self.peak.is_none())
        {
            return false;
        }
        run.outcome == Outcome::Ok
            || (run.outcome.did_work() && run.duration_s.get() >= Some(A_DAY))
    }

    /// Whether `other` needed more than this run was given, in a way that an allocator taking what is there does
    /// not explain. A run with no peak may have been the workload's smallest job, which needs `least_need`.
    fn is_outgrown_by(&self, other: &Self, least_need: Option<f64>) -> bool {
        let (Some(peak), Some(given)) = (other.peak, self.given) else {
            return false;
        };
        if other.slices <= self.slices || peak <= given {
            return false;
        }
        let may_be_small = least_need.is_some_and(|need| need <= given) && !other.filled();
        let had_room_to_spare = if self.peak.is_some() {
            !self.filled()
        } else {
            may_be_small
        };
        had_room_to_spare || (other.started_after(self) && !self.filled_like(other))
    }
}

fn highest_peak<'a>(uses: impl Iterator<Item = &'a MemoryUse<'a>>) -> Option<f64> {
    uses.filter_map(|each| each.peak).reduce(f64::max)
}

/// Every run's use of memory, by size.
pub(super) struct MemoryHistory<'a> {
    pub recent: Vec<MemoryUse<'a>>,
    outdated: Vec<MemoryUse<'a>>,
    related_ooms: Vec<MemoryUse<'a>>,
}

impl<'a> MemoryHistory<'a> {
    pub fn new(evidence: &Evidence<'a>, usable_mib: &PerProfile<Option<f64>>) -> Self {
        let gpu = evidence.gpu;
        // A run is one process, and its fellow clients need as much.
        let clients = f64::from(evidence.setting.clients);
        let use_of = |size: Size, run: &'a Run| MemoryUse {
            run,
            size,
            slices: gpu[size].memory_slices,
            peak: run
                .memory_used_mib
                .get()
                .filter(|mib| *mib > 0.0)
                .map(|mib| mib * clients),
            given: reported_mib(run).or(usable_mib[gpu.first_of(size)]),
        };
        let uses = |by_size: &PerSize<Vec<&'a Run>>| {
            let mut all = Vec::with_capacity(by_size.values().map(Vec::len).sum());
            by_size
                .iter()
                .for_each(|(size, runs)| all.extend(runs.iter().map(|run| use_of(size, run))));
            all
        };
        Self {
            recent: uses(&evidence.runs),
            outdated: uses(&evidence.outdated),
            related_ooms: evidence
                .related_ooms
                .iter()
                .map(|(size, run)| use_of(*size, run))
                .collect(),
        }
    }

    fn ever(&self) -> impl Iterator<Item = &MemoryUse<'a>> {
        self.recent.iter().chain(&self.outdated)
    }

    /// The runs that succeeded with no more memory than `oom` had.
    fn successes_within(&self, oom: &MemoryUse) -> impl Iterator<Item = &MemoryUse<'a>> {
        let slices = oom.slices;
        self.ever()
            .filter(move |each| each.proves_its_size() && each.slices <= slices)
    }

    /// The largest size's run that ran out of memory, unless a later one succeeded with no more. One of another
    /// setting counts only if this setting has never succeeded there.
    pub fn standing_oom(&self) -> Option<MemoryUse<'a>> {
        let of_setting = self.ever().filter(|each| each.run.outcome == Outcome::Oom);
        let related = self
            .related_ooms
            .iter()
            .filter(|oom| self.successes_within(oom).next().is_none());
        let latest = of_setting
            .chain(related)
            .into_grouping_map_by(|oom| oom.size)
            .max_by_key(|_, oom| oom.run.started_at);
        let is_answered = |oom: &MemoryUse| {
            self.successes_within(oom)
                .any(|success| success.started_after(oom))
        };
        latest
            .into_values()
            .filter(|oom| !is_answered(oom))
            .max_by_key(|oom| (oom.slices, oom.size))
            .copied()
    }

    /// Whether a larger size with the same memory as `oom`'s has succeeded since. ParvaGPU has a setting that ran out
    /// on 3g and completed on 4g.
    pub fn survived_beside(&self, oom: &MemoryUse, size: Size) -> bool {
        let succeeded = |each: &MemoryUse| {
            each.slices == oom.slices && each.proves_its_size() && !oom.started_after(each)
        };
        size > oom.size
            && self
                .recent
                .iter()
                .any(|each| each.size == size && succeeded(each))
    }

    /// The highest peak of any run that did not run out.
    pub fn peak(&self) -> Option<f64> {
        highest_peak(
            self.recent
                .iter()
                .filter(|each| each.run.outcome != Outcome::Oom),
        )
    }

    /// The highest peak that preallocation cannot explain. The job needs at least this.
    pub fn sure_need(&self) -> Option<f64> {
        highest_peak(self.recent.iter().filter(|each| !each.filled()))
    }

    /// Without those that may only be what an allocator took.
    pub fn peaks_of_working_runs(&self) -> impl Iterator<Item = f64> {
        self.recent
            .iter()
            .filter(|each| each.run.outcome.did_work() && !each.filled())
            .filter_map(|each| each.peak)
    }

    /// Runs that are quicker now may be smoke tests, so what it once needed stands until a smaller size is proven.
    pub fn earlier_peak(&self) -> Option<f64> {
        highest_peak(self.outdated.iter())
    }

    /// Whether some run was watched to its end. A crash, or a trial cut short, may have stopped before its peak.
    pub fn has_peak_of_whole_run(&self) -> bool {
        let real = self
            .recent
            .iter()
            .map(|each| each.run)
            .filter(|run| run.outcome.did_work() && !run.is_trial());
        let too_short = LazyCell::new(|| {
            Sorted::new(real.filter_map(|run| run.duration_s.get()))
                .map(|all| CRASHED_EARLY * all.above(0.5))
        });
        self.recent.iter().any(|each| {
            let run = each.run;
            let crashed = !run.outcome.did_work()
                || (run.outcome == Outcome::Unknown && run.duration_s.get() < *too_short);
            let cut_short = run.is_trial() && !each.proves_its_size();
            each.peak.is_some() && !crashed && !cut_short && !is_partly_observed(run)
        })
    }

    /// Whether a run that worked on `size` filled it. If so, the headroom is not asked for there.
    pub fn filled_and_worked_on(&self, size: Size) -> bool {
        self.recent
            .iter()
            .any(|each| each.size == size && each.filled() && each.run.outcome.did_work())
    }

    /// The run that proves the smallest size: larger than any that ran out, and not outgrown by one of the `large`.
    pub fn smallest_proof(
        &self,
        oom: Option<MemoryUse>,
        large: &[&MemoryUse],
    ) -> Option<MemoryUse<'a>> {
        let successes = self.recent.iter().filter(|each| each.proves_its_size());
        let above_oom = successes.filter(|each| oom.is_none_or(|oom| each.slices > oom.slices));
        let mut smallest_first = gathered(above_oom);
        smallest_first.sort_by_key(|each| (each.slices, each.size, Reverse(each.run.started_at)));
        let least_need = self
            .recent
            .iter()
            .filter(|each| each.proves_its_size())
            .filter_map(|each| each.peak)
            .reduce(f64::min);
        smallest_first
            .into_iter()
            .find(|proof| {
                !large
                    .iter()
                    .any(|other| proof.is_outgrown_by(other, least_need))
            })
            .copied()
    }
}
