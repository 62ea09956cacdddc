//! Step 1: sorts a workload's runs by size, and tells which of them speak for the workload today.
//!
//! It knows nothing of targets, and makes no forecast of a size's speed.

pub(crate) mod agreement;
pub(crate) mod anchors;
pub(crate) mod change;
pub(crate) mod current;
pub(crate) mod load;
pub(crate) mod metrics;
pub(crate) mod need;
pub(crate) mod recency;
pub(crate) mod timings;
pub(crate) mod work;

use std::{cell::OnceCell, cmp::Reverse};

use change::changed_at;
use current::{current_setting, current_use};
use itertools::Itertools;
use load::{LoadRange, preferring_own_activity};
use ordered_float::OrderedFloat;
use recency::Recency;

use super::workload::WorkloadTraits;
use crate::{
    hardware::{Gpu, PerSize, ProfileId, Size},
    model::{Outcome, Reason, Run, Setting, run::ENOUGH_ALONE},
};

/// The runs of one workload on one GPU model at one setting, by size.
pub(crate) struct Evidence<'a> {
    pub gpu: &'a Gpu,
    pub setting: Setting,
    pub traits: WorkloadTraits,
    /// The profile that the workload uses now.
    pub current: ProfileId,
    /// The size that slowdowns are measured against: the largest on which the workload was ever seen working.
    pub reference: Size,
    /// The runs that speak for the workload today.
    pub runs: PerSize<Vec<&'a Run>>,
    /// The runs from before the workload's speed changed.
    pub outdated: PerSize<Vec<&'a Run>>,
    /// Runs that ran out of memory at another setting, which is not known to need more than this one.
    pub related_ooms: Vec<(Size, &'a Run)>,
    /// A cache of what the counters of the working runs on each size read.
    loads: PerSize<OnceCell<LoadRange>>,
}

/// A run's weight where runs are set against each other: its length. A run of unknown length counts as one second.
pub(crate) fn weight_s(run: &Run) -> f64 {
    run.duration_s.get().unwrap_or(1.0)
}

/// Whether a run did work, and has any reading of how fast or how busy the job is.
pub(crate) fn is_informative(run: &Run) -> bool {
    let readings = [
        run.duration_s,
        run.throughput,
        run.latency_ms,
        run.sm_active,
        run.gr_engine_active,
    ];
    run.outcome.may_have_worked() && readings.iter().any(|reading| reading.get().is_some())
}

/// Groups the runs that have this setting by their size. Runs on several GPUs, or on a profile that the catalog lacks,
/// are left out.
fn runs_by_size<'a>(gpu: &Gpu, runs: &[&'a Run], setting: Setting) -> PerSize<Vec<&'a Run>> {
    let counts = |run: &&Run| run.setting() == setting && !run.spans_gpus();
    let mut by_size = PerSize::new(gpu, |_| Vec::new());
    for on_profile in runs.chunk_by(|a, b| a.profile == b.profile) {
        if let Some(size) = gpu.size_named(&on_profile[0].profile) {
            by_size[size].extend(on_profile.iter().copied().filter(counts));
        }
    }
    by_size
}

/// Whether `other` has a smaller batch than `setting`, and no more clients, and so should need no more memory. An
/// unknown batch size in `other` counts as smaller. False if `setting` has no batch size.
fn is_lighter_setting(other: Setting, setting: Setting) -> bool {
    let has_smaller_batch = match (other.batch_size, setting.batch_size) {
        (Some(other_batch), Some(batch)) => other_batch < batch,
        // A scheduler records no batch size, so its run may have had any.
        (None, Some(_)) => true,
        (_, None) => false,
    };
    has_smaller_batch && other.clients <= setting.clients
}

impl<'a> Evidence<'a> {
    /// Returns the evidence for the setting and the profile that the workload uses now, or why it cannot be sized.
    pub fn gather(gpu: &'a Gpu, runs: &[&'a Run]) -> Result<Self, Reason> {
        let (setting, current) = current_setting(gpu, runs, current_use(gpu, runs))?;
        Ok(Self::of_setting(gpu, runs, setting, current))
    }

    /// Groups the runs at one setting by size. The reference is the largest size on which a run did work and has a
    /// reading of speed or activity, or the current size if there is none. If the job's speed on the current size has
    /// changed, the runs from before the change, undated ones included, are moved to `outdated`.
    ///
    /// The traits and the related out-of-memory runs start empty, for `with_traits` and `with_related_ooms` to set.
    pub fn of_setting(
        gpu: &'a Gpu,
        runs: &[&'a Run],
        setting: Setting,
        current: ProfileId,
    ) -> Self {
        let current_size = gpu.size_of(current);
        let mut by_size = runs_by_size(gpu, runs, setting);
        let reference = gpu
            .sizes()
            .rfind(|size| by_size[*size].iter().any(|run| is_informative(run)))
            .unwrap_or(current_size);

        let mut outdated = PerSize::new(gpu, |_| Vec::new());
        if let Some(change) = changed_at(&by_size[current_size]) {
            let is_older = |run: &mut &Run| Recency::of_start(run) < change;
            for size in gpu.sizes() {
                outdated[size] = by_size[size].extract_if(.., is_older).collect();
            }
        }
        Self {
            gpu,
            setting,
            traits: WorkloadTraits::default(),
            current,
            reference,
            runs: by_size,
            outdated,
            related_ooms: Vec::new(),
            loads: PerSize::new(gpu, |_| OnceCell::new()),
        }
    }

    pub fn with_traits(self, traits: WorkloadTraits) -> Self {
        Self { traits, ..self }
    }

    /// Records those of the workload's out-of-memory runs, `ooms`, that had a lighter setting, since this setting would
    /// have run out too. A run on a profile that the catalog lacks is left out.
    pub fn with_related_ooms(mut self, ooms: &[&'a Run]) -> Self {
        self.related_ooms = ooms
            .iter()
            .filter(|run| is_lighter_setting(run.setting(), self.setting))
            .filter_map(|run| Some((self.gpu.size_named(&run.profile)?, *run)))
            .collect();
        self
    }

    pub fn current_size(&self) -> Size {
        self.gpu.size_of(self.current)
    }

    /// Returns the runs on every size, without those from before a change in the workload's speed.
    pub fn all(&self) -> impl Iterator<Item = &'a Run> + '_ {
        self.runs.values().flatten().copied()
    }

    /// The runs on one size that neither crashed nor ran out of memory.
    pub fn working(&self, size: Size) -> Vec<&'a Run> {
        let on_size = self.runs[size].iter().copied();
        Vec::from_iter(on_size.filter(|run| run.outcome.may_have_worked()))
    }

    pub fn has_worked_on(&self, size: Size) -> bool {
        self.runs[size]
            .iter()
            .any(|run| run.outcome.may_have_worked())
    }

    /// The runs on the current size that are not trials.
    fn real_runs_on_current_size(&self) -> impl Iterator<Item = &'a Run> + '_ {
        self.runs[self.current_size()]
            .iter()
            .copied()
            .filter(|run| !run.is_trial_or_unstarted())
    }

    /// Whether a run on the current size hit its time limit, and no run that started later there has completed. Trials
    /// and undated runs do not count.
    pub fn just_timed_out(&self) -> bool {
        let last_start = |outcome| {
            self.real_runs_on_current_size()
                .filter(|run| run.outcome == outcome)
                .filter_map(|run| run.started_at)
                .max()
        };
        let Some(last_timeout) = last_start(Outcome::Timeout) else {
            return false;
        };
        match last_start(Outcome::Ok) {
            Some(last_success) => last_timeout >= last_success,
            None => true,
        }
    }

    /// Returns the duration of the longest run on the current size that was still going after the last one there ended
    /// with success or an unknown outcome. Trials and undated runs do not count. None if there is no such run.
    pub fn still_going_for(&self) -> Option<f64> {
        let last_end = self
            .real_runs_on_current_size()
            .filter(|run| matches!(run.outcome, Outcome::Ok | Outcome::Unknown))
            .map(Recency::of_end)
            .max()
            .unwrap_or(Recency::Undated);
        self.real_runs_on_current_size()
            .filter(|run| run.outcome == Outcome::Running && Recency::of_end(run) > last_end)
            .filter_map(|run| run.duration_s.get())
            .reduce(f64::max)
    }

    /// How many runs failed on the current size. None if it has no runs, or any that ended otherwise.
    pub fn only_failures(&self) -> Option<usize> {
        let runs = &self.runs[self.current_size()];
        if runs.is_empty() || runs.iter().any(|run| run.outcome != Outcome::Failed) {
            return None;
        }
        Some(runs.len())
    }

    /// Whether the workload's speed has changed, so that its older runs are set aside.
    pub fn has_changed(&self) -> bool {
        self.outdated.values().any(|runs| !runs.is_empty())
    }

    /// Returns what `read` gives for the latest run that has a value, and the least value among equally late runs.
    /// Undated runs count as the oldest. None if no run has a value.
    pub fn latest(&self, read: impl Fn(&Run) -> Option<f64>) -> Option<f64> {
        let (_, value) = self
            .all()
            .filter_map(|run| Some((Recency::of_start(run), read(run)?)))
            .max_by_key(|(start, value)| (*start, Reverse(OrderedFloat(*value))))?;
        Some(value)
    }

    /// Whether the workload's activity was measured only while it had its device to itself, although it shared the
    /// device for more than [`ENOUGH_ALONE`] of its time and may have done its work then. A shared run whose time alone
    /// is unknown counts as shared throughout.
    pub fn rests_on_time_alone(&self) -> bool {
        let all_s: f64 = self.all().map(weight_s).sum();
        let shared_s: f64 = self
            .all()
            .filter(|run| run.shares_device())
            .map(|run| weight_s(run) - run.alone_s.get().unwrap_or(0.0))
            .sum();
        if shared_s <= ENOUGH_ALONE * all_s {
            return false;
        }
        let behind_load = preferring_own_activity(&self.all().collect_vec());
        behind_load.iter().all(|run| run.has_own_activity())
    }

    /// Returns how busy the job keeps a size, by the counters of its runs there. A job is at least as busy there as on
    /// any larger size, so each counter is raised to the typical reading on those. A counter that was not read on this
    /// size stays unknown.
    pub fn load(&self, size: Size) -> LoadRange {
        let mut load = self.load_read_on(size);
        for larger in self.gpu.sizes().filter(|other| *other > size) {
            if !self.runs[larger].is_empty() {
                load = load.at_least(self.load_read_on(larger).typical);
            }
        }
        load
    }

    /// Returns the load that the runs on this size alone show, crashes aside. The result is cached.
    fn load_read_on(&self, size: Size) -> LoadRange {
        *self.loads[size].get_or_init(|| LoadRange::of(self.gpu, &self.working(size)))
    }
}
