//! What a workload uses now: its profile and its setting. It reads no speed, counter or memory peak.

use std::collections::BTreeMap;

use arcstr::ArcStr;
use itertools::Itertools;

use super::recency::Recency;
use crate::{
    hardware::{Gpu, MIXED, ProfileId, SHARD, UNKNOWN},
    model::{Reason, Run, Setting},
};

/// A profile's place in the catalog. A profile that the catalog lacks counts as smaller than every listed one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum CatalogRank {
    Unlisted,
    Listed(ProfileId),
}

/// What a run asked its scheduler for. The largest profile is the greatest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct HeldProfile<'a> {
    rank: CatalogRank,
    pub profile: &'a ArcStr,
    several_gpus: bool,
}

impl<'a> HeldProfile<'a> {
    /// Returns the profile that a run held, and whether it spanned several GPUs. A profile that the catalog lacks ranks
    /// below all others.
    fn of(gpu: &Gpu, run: &'a Run) -> Self {
        let rank = match gpu.id(&run.profile) {
            Some(id) => CatalogRank::Listed(id),
            None => CatalogRank::Unlisted,
        };
        Self {
            rank,
            profile: &run.profile,
            several_gpus: run.spans_gpus(),
        }
    }

    /// Returns the profile's id in the catalog, or why a workload that holds it cannot be sized: it has several GPUs,
    /// mixed profiles or shards, or its profile or GPU model is unknown or not in the catalog.
    fn sizable_id(self, gpu: &Gpu) -> Result<ProfileId, Reason> {
        let profile = self.profile;
        if self.several_gpus {
            return Err(Reason::SeveralGpus);
        }
        if profile == MIXED {
            return Err(Reason::MixedProfiles);
        }
        if profile == SHARD {
            return Err(Reason::TakesShards);
        }
        if profile == UNKNOWN {
            return Err(Reason::ProfileUnknown);
        }
        if *gpu.name == *UNKNOWN {
            return Err(Reason::GpuModelUnknown);
        }
        match self.rank {
            CatalogRank::Listed(id) => Ok(id),
            CatalogRank::Unlisted => Err(Reason::ProfileNotInCatalog),
        }
    }
}

/// How lately, and how often, runs had some value. The later is the greater, and then the commoner.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Prevalence {
    latest_start: Recency,
    runs: usize,
}

/// Returns the `key` of the latest run, where undated runs count as the oldest. A tie goes to the commonest key, and
/// then to the greatest. None if there are no runs.
pub(crate) fn key_of_latest_run<'a, K: Ord + Copy>(
    runs: &[&'a Run],
    key: impl Fn(&'a Run) -> K,
) -> Option<K> {
    key_of_latest_run_by_chunks(runs, |a, b| key(a) == key(b), &key)
}

/// Returns the `key` of the latest run, where undated runs count as the oldest. A tie goes to the commonest key, and
/// then to the greatest. None if there are no runs.
///
/// To save time, `key` is called only once for consecutive runs that `have_same_key`. That test must be true only for
/// runs whose keys are equal.
fn key_of_latest_run_by_chunks<'a, K: Ord + Copy>(
    runs: &[&'a Run],
    have_same_key: impl Fn(&'a Run, &'a Run) -> bool,
    key: impl Fn(&'a Run) -> K,
) -> Option<K> {
    let mut by_key: BTreeMap<K, Prevalence> = BTreeMap::new();
    for alike in runs.chunk_by(|a, b| have_same_key(a, b)) {
        let prevalence = by_key.entry(key(alike[0])).or_default();
        prevalence.runs += alike.len();
        for run in alike {
            prevalence.latest_start = prevalence.latest_start.max(Recency::of_start(run));
        }
    }
    let (key, _) = by_key
        .into_iter()
        .max_by_key(|(key, prevalence)| (*prevalence, *key))?;
    Some(key)
}

/// The runs that pass `keep`, or all runs if none does.
pub(crate) fn preferring<'a>(runs: &[&'a Run], keep: impl Fn(&Run) -> bool) -> Vec<&'a Run> {
    let kept = Vec::from_iter(runs.iter().copied().filter(|run| keep(run)));
    if kept.is_empty() { runs.to_vec() } else { kept }
}

fn is_real_with_known_profile(run: &Run) -> bool {
    !run.is_trial_or_unstarted() && run.profile.as_str() != UNKNOWN
}

/// Whether a run has a start time, or did not crash. An undated crash may be from any time, and so says nothing of
/// today.
fn is_dated_or_worked(run: &Run) -> bool {
    run.started_at.is_some() || run.outcome.may_have_worked()
}

/// Tells which runs show how a workload is deployed. Each of its two tests is waived if no run would pass it.
#[derive(Clone, Copy)]
pub(crate) struct DeployedFilter {
    requires_real: bool,
    requires_date_or_work: bool,
}

impl DeployedFilter {
    /// Builds the filter for these runs. It leaves out trials and runs of unknown profile, unless all runs are such. It
    /// also leaves out undated crashes, unless all of the remaining runs are such.
    pub fn among<'a>(mut runs: impl Iterator<Item = &'a Run> + Clone) -> Self {
        let requires_real = runs.clone().any(is_real_with_known_profile);
        let passes_first_test = |run: &Run| !requires_real || is_real_with_known_profile(run);
        Self {
            requires_real,
            requires_date_or_work: runs
                .any(|run| passes_first_test(run) && is_dated_or_worked(run)),
        }
    }

    /// Whether a run shows how the workload is deployed. False for a trial or a run of unknown profile if
    /// `requires_real` is set, and for an undated crash if `requires_date_or_work` is.
    pub fn keeps(self, run: &Run) -> bool {
        if self.requires_real && !is_real_with_known_profile(run) {
            return false;
        }
        !self.requires_date_or_work || is_dated_or_worked(run)
    }
}

/// The runs that show how the workload is deployed: no trials, runs of unknown profile or undated crashes, unless
/// there is nothing better.
pub(crate) fn deployed<'a>(runs: &[&'a Run]) -> Vec<&'a Run> {
    let filter = DeployedFilter::among(runs.iter().copied());
    Vec::from_iter(runs.iter().copied().filter(|run| filter.keeps(run)))
}

/// Returns the profile that the workload uses now: that of its latest deployed run, or the largest one if all its runs
/// are trials. None if there are no runs.
pub(crate) fn current_use<'a>(gpu: &Gpu, runs: &[&'a Run]) -> Option<HeldProfile<'a>> {
    let held_by = |run: &'a Run| HeldProfile::of(gpu, run);
    if runs.iter().all(|run| run.is_trial_or_unstarted()) {
        // The workload is deployed nowhere yet, so the order of its trials means nothing, and the largest is taken.
        return runs.iter().copied().map(held_by).max();
    }
    let hold_the_same = |a: &Run, b: &Run| a.profile == b.profile && a.gpu_count == b.gpu_count;
    key_of_latest_run_by_chunks(&deployed(runs), hold_the_same, held_by)
}

/// Returns the setting and the profile that the workload uses now, or why it cannot be sized. `held` is the profile
/// that it holds now, or None if it has no runs. The setting is that of the latest deployed run on one GPU with that
/// profile.
pub(crate) fn current_setting(
    gpu: &Gpu,
    runs: &[&Run],
    held: Option<HeldProfile>,
) -> Result<(Setting, ProfileId), Reason> {
    let held = held.ok_or(Reason::NoRuns)?;
    let current = held.sizable_id(gpu)?;
    let on_current = deployed(runs)
        .into_iter()
        .filter(|run| run.profile == *held.profile && !run.spans_gpus())
        .collect_vec();
    let setting = key_of_latest_run(&on_current, Run::setting).ok_or(Reason::NoRuns)?;
    Ok((setting, current))
}
