//! Sorts a workload's runs: what it uses now, and which runs speak for that.

pub(crate) mod anchors;
pub(crate) mod change;
pub(crate) mod timings;
pub(crate) mod work;

use itertools::Itertools;

use super::report::{Code, Reason};
use crate::{
    hardware::{FULL, Gpu, MIXED, Profile, UNKNOWN},
    model::{
        Outcome, Run, Setting,
        workload::{KUBERNETES, distributed_job},
    },
};
use change::changed_at;

/// A workload on one GPU model, at one setting.
pub(crate) struct Evidence<'a> {
    pub gpu: &'a Gpu,
    pub setting: Setting,
    /// The position of the profile that it uses now.
    pub current: usize,
    /// The position of the largest size that it was ever seen working on.
    pub reference: usize,
    /// The runs that speak for it today, by the position of their size.
    pub runs: Vec<Vec<&'a Run>>,
    /// The runs from before it changed, likewise.
    pub outdated: Vec<Vec<&'a Run>>,
    /// Runs out of memory at a setting that is not known to need more than this one, likewise. May be empty.
    pub kindred_ooms: Vec<Vec<&'a Run>>,
}

/// Whether a run says anything of how fast the job is.
pub(crate) fn is_informative(run: &Run) -> bool {
    let readings = [run.duration_s, run.throughput, run.latency_ms, run.sm_active, run.gr_engine_active];
    run.outcome.did_work() && readings.iter().any(|reading| reading.get().is_some())
}

/// Whether the latest run is one of several pods that did one job together.
fn spans_pods(runs: &[&Run]) -> bool {
    fn job(run: &Run) -> Option<&str> {
        distributed_job(run.job_id.as_deref().filter(|_| run.scheduler.as_deref() == Some(KUBERNETES))?)
    }
    let latest = runs.iter().filter_map(|run| run.started_at).max();
    let mut last = runs.iter().filter(|run| latest.is_some() && run.started_at == latest && job(run).is_some());
    last.any(|last| {
        runs.iter().any(|other| other.job_id != last.job_id && other.ended_at() > latest && job(other) == job(last))
    })
}

/// The latest, then the commonest, then the largest `key` among `runs`.
pub(crate) fn prevailing<'a, K: Ord + Copy>(runs: &[&'a Run], key: impl Fn(&'a Run) -> K) -> Option<K> {
    let mut tally: Vec<(Option<i64>, usize, K)> = Vec::new();
    for run in runs {
        let key = key(run);
        match tally.iter_mut().find(|entry| entry.2 == key) {
            Some(entry) => *entry = (entry.0.max(run.started_at), entry.1 + 1, key),
            None => tally.push((run.started_at, 1, key)),
        }
    }
    tally.into_iter().max().map(|entry| entry.2)
}

/// The runs that pass, or all if none does.
pub(crate) fn preferring<'a>(runs: &[&'a Run], keep: impl Fn(&Run) -> bool) -> Vec<&'a Run> {
    let kept = runs.iter().copied().filter(|run| keep(run)).collect_vec();
    if kept.is_empty() { runs.to_vec() } else { kept }
}

/// The runs that show how the workload is deployed: not trials, nor undated ones that came to nothing.
pub(crate) fn deployed<'a>(runs: &[&'a Run]) -> Vec<&'a Run> {
    preferring(&preferring(runs, |run| !run.is_trial() && run.profile != UNKNOWN), |run| {
        run.started_at.is_some() || run.outcome.did_work()
    })
}

/// The first profile with the same slices: variants such as `+me` run as fast as their plain sibling.
pub(crate) fn size_of(gpu: &Gpu, profile: usize) -> usize {
    let shape = |p: &Profile| (p.compute_slices, p.memory_slices, p.is_full());
    gpu.profiles.iter().position(|p| shape(p) == shape(&gpu.profiles[profile])).unwrap_or(profile)
}

/// The profile that a workload uses now, and whether it spans several whole GPUs.
pub(crate) fn current_use<'a>(gpu: &Gpu, runs: &[&'a Run]) -> Option<(&'a str, bool)> {
    let key = |run: &'a Run| (gpu.position(&run.profile), run.profile.as_str(), run.spans_gpus());
    if runs.iter().all(|run| run.is_trial()) {
        // It is deployed nowhere yet, so the order of its trials means nothing.
        return runs.iter().map(|run| key(run)).max().map(|(_, profile, several)| (profile, several));
    }
    prevailing(&deployed(runs), key).map(|(_, profile, several)| (profile, several))
}

impl<'a> Evidence<'a> {
    /// The evidence for the current setting, or why the workload cannot be sized.
    pub fn gather(gpu: &'a Gpu, runs: &[&'a Run]) -> Result<Self, Reason> {
        Self::current_setting(gpu, runs).map(|(setting, current)| Self::of_setting(gpu, runs, setting, current))
    }

    /// The setting and the profile that it uses now.
    pub fn current_setting(gpu: &Gpu, runs: &[&Run]) -> Result<(Setting, usize), Reason> {
        let nothing = || Reason::new(Code::NoUsableRun, "there are no runs");
        let (profile, several) = current_use(gpu, runs).ok_or_else(nothing)?;
        if several {
            return Err(Reason::new(
                Code::SeveralGpus,
                "it uses several whole GPUs, and MIG instances cannot work together",
            ));
        }
        if profile == MIXED {
            return Err(Reason::new(Code::MixedProfiles, "it holds instances of different profiles"));
        }
        if profile == UNKNOWN {
            return Err(Reason::new(Code::NoUsableRun, "its runs do not say which profile they had"));
        }
        let unknown =
            || Reason::new(Code::NotInCatalog, format!("the catalog has no {profile} on {}; see --catalog", gpu.name));
        let current = gpu.position(profile).ok_or_else(unknown)?;
        let on_current =
            deployed(runs).into_iter().filter(|run| run.profile == profile && !run.spans_gpus()).collect_vec();
        if profile == FULL && spans_pods(&on_current) {
            return Err(Reason::new(
                Code::SeveralGpus,
                "its pods run together on whole GPUs, and MIG instances cannot work together",
            ));
        }
        Ok((prevailing(&on_current, Run::setting).ok_or_else(nothing)?, current))
    }

    pub fn of_setting(gpu: &'a Gpu, runs: &[&'a Run], setting: Setting, current: usize) -> Self {
        let mut by_size = vec![Vec::new(); gpu.profiles.len()];
        for run in runs.iter().filter(|run| run.setting() == setting && !run.spans_gpus()) {
            if let Some(profile) = gpu.position(&run.profile) {
                by_size[size_of(gpu, profile)].push(*run);
            }
        }
        let reference = by_size.iter().rposition(|runs| runs.iter().any(|run| is_informative(run)));
        let changed_at = changed_at(&by_size[size_of(gpu, current)]);
        let is_outdated = |run: &mut &Run| changed_at.is_some_and(|at| run.started_at < Some(at));
        let outdated = by_size.iter_mut().map(|runs| runs.extract_if(.., is_outdated).collect()).collect();
        Self {
            gpu,
            setting,
            current,
            reference: reference.unwrap_or(size_of(gpu, current)),
            runs: by_size,
            outdated,
            kindred_ooms: Vec::new(),
        }
    }

    /// Takes in those of the workload's `ooms` whose batch size is smaller, or not recorded, as a scheduler's is not.
    pub fn beside(mut self, ooms: &[&'a Run]) -> Self {
        let own = self.setting;
        let kindred =
            ooms.iter().filter(|run| run.setting().batch_size < own.batch_size && run.setting().clients <= own.clients);
        for (run, profile) in kindred.filter_map(|run| Some((*run, self.gpu.position(&run.profile)?))) {
            self.kindred_ooms.resize(self.runs.len(), Vec::new());
            self.kindred_ooms[size_of(self.gpu, profile)].push(run);
        }
        self
    }

    pub fn all(&self) -> impl Iterator<Item = &'a Run> + '_ {
        self.runs.iter().flatten().copied()
    }

    /// The runs on one size that got their work done, or were at it.
    pub fn working(&self, size: usize) -> Vec<&'a Run> {
        self.runs[size].iter().copied().filter(|run| run.outcome.did_work()).collect()
    }

    /// Whether the latest dated run on the current size hit its time limit.
    pub fn just_timed_out(&self) -> bool {
        let ended = self.runs[size_of(self.gpu, self.current)].iter().filter(|run| {
            matches!(run.outcome, Outcome::Ok | Outcome::Timeout) && run.started_at.is_some() && !run.is_trial()
        });
        ended.map(|run| (run.started_at, run.outcome == Outcome::Timeout)).max().is_some_and(|latest| latest.1)
    }

    /// The seconds of the longest run on the current size that was still going after the last one there ended.
    pub fn still_going_for(&self) -> Option<f64> {
        let runs = || self.runs[size_of(self.gpu, self.current)].iter().filter(|run| !run.is_trial());
        let last_end = runs()
            .filter(|run| matches!(run.outcome, Outcome::Ok | Outcome::Unknown))
            .filter_map(|run| run.ended_at())
            .max();
        let going = runs().filter(|run| run.outcome == Outcome::Running && run.ended_at() > last_end);
        going.filter_map(|run| run.duration_s.get()).reduce(f64::max)
    }

    /// How often it has failed on the current size, if that is all that it did there.
    pub fn only_failures(&self) -> Option<usize> {
        let runs = &self.runs[size_of(self.gpu, self.current)];
        Some(runs.len()).filter(|count| *count > 0 && runs.iter().all(|run| run.outcome == Outcome::Failed))
    }

    pub fn has_changed(&self) -> bool {
        self.outdated.iter().any(|runs| !runs.is_empty())
    }

    /// The value on the latest run that has one. Among equally late runs, the least.
    pub fn latest(&self, read: impl Fn(&Run) -> Option<f64>) -> Option<f64> {
        let found = self.all().filter_map(|run| Some((run.started_at, read(run)?)));
        found.max_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1))).map(|(_, value)| value)
    }
}
