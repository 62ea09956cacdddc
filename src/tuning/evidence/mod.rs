//! Step 1: sorts a workload's runs by size, and tells which of them speak for it today.

pub(crate) mod agreement;
pub(crate) mod anchors;
pub(crate) mod change;
pub(crate) mod current;
pub(crate) mod load;
pub(crate) mod need;
pub(crate) mod timings;
pub(crate) mod work;

use std::cell::OnceCell;

use change::changed_at;
use current::current_setting;

use super::advice::Reason;
use crate::{
    hardware::{Gpu, PerSize, ProfileId, Size},
    model::{Outcome, Run, Setting},
    tuning::{evidence::load::LoadRange, lists::gathered, workload::Traits},
};

/// A workload on one GPU model, at one setting.
pub(crate) struct Evidence<'a> {
    pub gpu: &'a Gpu,
    pub setting: Setting,
    pub traits: Traits,
    /// The profile that it uses now.
    pub current: ProfileId,
    /// The largest size that it was ever seen working on.
    pub reference: Size,
    /// The runs that speak for it today.
    pub runs: PerSize<Vec<&'a Run>>,
    /// The runs from before it changed.
    pub outdated: PerSize<Vec<&'a Run>>,
    /// Runs that ran out of memory at another setting, which is not known to need more than this one.
    pub related_ooms: Vec<(Size, &'a Run)>,
    /// What the working runs on each size read, once it has been asked for.
    loads: PerSize<OnceCell<LoadRange>>,
}

/// A run's weight where runs are set against each other. One of unknown length counts for little.
pub(crate) fn seconds(run: &Run) -> f64 {
    run.duration_s.get().unwrap_or(1.0)
}

/// Whether a run says anything of how fast the job is.
pub(crate) fn is_informative(run: &Run) -> bool {
    let readings = [
        run.duration_s,
        run.throughput,
        run.latency_ms,
        run.sm_active,
        run.gr_engine_active,
    ];
    run.outcome.did_work() && readings.iter().any(|reading| reading.get().is_some())
}

impl<'a> Evidence<'a> {
    /// The evidence for the current setting, or why the workload cannot be sized.
    pub fn gather(gpu: &'a Gpu, runs: &[&'a Run]) -> Result<Self, Reason> {
        current_setting(gpu, runs, current::current_use(gpu, runs))
            .map(|(setting, current)| Self::of_setting(gpu, runs, setting, current))
    }

    pub fn of_setting(
        gpu: &'a Gpu,
        runs: &[&'a Run],
        setting: Setting,
        current: ProfileId,
    ) -> Self {
        let mut by_size = PerSize::new(gpu, |_| Vec::<&Run>::new());
        for alike in runs.chunk_by(|a, b| a.profile == b.profile) {
            if let Some(size) = gpu.size_named(&alike[0].profile) {
                by_size[size].extend(
                    alike
                        .iter()
                        .copied()
                        .filter(|run| run.setting() == setting && !run.spans_gpus()),
                );
            }
        }
        let largest = gpu
            .sizes()
            .rfind(|size| by_size[*size].iter().any(|run| is_informative(run)));
        let changed_at = changed_at(&by_size[gpu.size_of(current)]);
        let is_outdated = |run: &mut &Run| changed_at.is_some_and(|at| run.started_at < Some(at));
        let outdated = PerSize::new(gpu, |size| {
            by_size[size].extract_if(.., is_outdated).collect()
        });
        let reference = largest.unwrap_or(gpu.size_of(current));
        Self {
            gpu,
            setting,
            traits: Traits::default(),
            current,
            reference,
            runs: by_size,
            outdated,
            related_ooms: Vec::new(),
            loads: PerSize::new(gpu, |_| OnceCell::new()),
        }
    }

    pub fn with_traits(self, traits: Traits) -> Self {
        Self { traits, ..self }
    }

    /// Takes in those of the workload's `ooms` whose batch size is smaller, or not recorded, as a scheduler's is not.
    pub fn with_related_ooms(mut self, ooms: &[&'a Run]) -> Self {
        let setting = self.setting;
        let needs_no_more = |other: Setting| {
            other.batch_size < setting.batch_size && other.clients <= setting.clients
        };
        let related = ooms.iter().filter(|run| needs_no_more(run.setting()));
        self.related_ooms = related
            .filter_map(|run| Some((self.gpu.size_named(&run.profile)?, *run)))
            .collect();
        self
    }

    pub fn current_size(&self) -> Size {
        self.gpu.size_of(self.current)
    }

    pub fn all(&self) -> impl Iterator<Item = &'a Run> + '_ {
        self.runs.values().flatten().copied()
    }

    /// The runs on one size that got their work done, or were at it.
    pub fn working(&self, size: Size) -> Vec<&'a Run> {
        gathered(
            self.runs[size]
                .iter()
                .copied()
                .filter(|run| run.outcome.did_work()),
        )
    }

    pub fn has_worked_on(&self, size: Size) -> bool {
        self.runs[size].iter().any(|run| run.outcome.did_work())
    }

    /// The runs on the current size, less the trials.
    fn in_service(&self) -> impl Iterator<Item = &'a Run> + '_ {
        self.runs[self.current_size()]
            .iter()
            .copied()
            .filter(|run| !run.is_trial())
    }

    /// Whether the latest dated run on the current size hit its time limit.
    pub fn just_timed_out(&self) -> bool {
        let last_start = |outcome| {
            self.in_service()
                .filter(|run| run.outcome == outcome)
                .filter_map(|run| run.started_at)
                .max()
        };
        let timeout = last_start(Outcome::Timeout);
        timeout.is_some() && timeout >= last_start(Outcome::Ok)
    }

    /// The seconds of the longest run on the current size that was still going after the last one there ended.
    pub fn still_going_for(&self) -> Option<f64> {
        let ended = self
            .in_service()
            .filter(|run| matches!(run.outcome, Outcome::Ok | Outcome::Unknown));
        let last_end = ended.filter_map(Run::ended_at).max();
        let going = self
            .in_service()
            .filter(|run| run.outcome == Outcome::Running && run.ended_at() > last_end);
        going
            .filter_map(|run| run.duration_s.get())
            .reduce(f64::max)
    }

    /// How often it has failed on the current size, if that is all that it did there.
    pub fn only_failures(&self) -> Option<usize> {
        let runs = &self.runs[self.current_size()];
        (!runs.is_empty() && runs.iter().all(|run| run.outcome == Outcome::Failed))
            .then_some(runs.len())
    }

    pub fn has_changed(&self) -> bool {
        self.outdated.values().any(|runs| !runs.is_empty())
    }

    /// The value on the latest run that has one. Among equally late runs, the least.
    pub fn latest(&self, read: impl Fn(&Run) -> Option<f64>) -> Option<f64> {
        let found = self
            .all()
            .filter_map(|run| Some((run.started_at, read(run)?)));
        found
            .max_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)))
            .map(|(_, value)| value)
    }
}
