//! Finds the old runs that later advice depends on. It knows nothing of the store, or of how long runs are kept.

use std::cmp::Reverse;

use itertools::Itertools;

use super::{is_informative, recency::Recency};
use crate::{
    hardware::Gpu,
    model::{Outcome, Run},
};

/// Enough runs on the largest size to keep its median and its spread.
const REFERENCE_RUNS: usize = 5;

/// A run, and its index in the list that was given.
#[derive(Clone, Copy)]
struct NumberedRun<'a> {
    index: usize,
    run: &'a Run,
}

fn numbered<'a>(runs: &[&'a Run]) -> impl Iterator<Item = NumberedRun<'a>> {
    let each = runs.iter().enumerate();
    each.map(|(index, run)| NumberedRun { index, run })
}

/// Returns, for each of one workload's runs, whether pruning must spare it because later advice depends on it. Spared
/// are the latest use and, for each setting on one GPU, the newest runs on the largest profile, each profile's newest
/// success, timeout and out-of-memory run, and the run with the highest memory peak.
pub(crate) fn anchors(gpu: &Gpu, runs: &[&Run]) -> Vec<bool> {
    let by_setting = numbered(runs)
        .filter(|each| !each.run.spans_gpus())
        .sorted_by_key(|each| Reverse(Recency::of_start(each.run)))
        .into_group_map_by(|each| each.run.setting());

    let mut indices = latest_use(runs);
    for newest_first in by_setting.values() {
        indices.extend(on_largest_profile(gpu, newest_first));
        indices.extend(newest_endings(newest_first));
        indices.extend(highest_peak(newest_first));
    }
    let mut is_spared = vec![false; runs.len()];
    for index in indices {
        is_spared[index] = true;
    }
    is_spared
}

/// Returns the indices of the newest few runs on the largest profile, which slowdown is measured against. Only runs
/// that did work, have a reading of speed or activity, and are on a profile in the catalog count, so the result may be
/// empty. The runs must be sorted newest first.
fn on_largest_profile(gpu: &Gpu, newest_first: &[NumberedRun]) -> Vec<usize> {
    let informative = newest_first.iter().filter(|each| is_informative(each.run));
    let profiles = informative
        .clone()
        .filter_map(|each| gpu.id(&each.run.profile));
    let Some(largest) = profiles.max() else {
        return Vec::new();
    };
    informative
        .filter(|each| each.run.profile == gpu[largest].name)
        .take(REFERENCE_RUNS)
        .map(|each| each.index)
        .collect()
}

/// Returns the indices of each profile's newest success, timeout and out-of-memory run. The runs must be sorted newest
/// first.
fn newest_endings(newest_first: &[NumberedRun]) -> Vec<usize> {
    let decides = |outcome| matches!(outcome, Outcome::Ok | Outcome::Timeout | Outcome::Oom);
    newest_first
        .iter()
        .filter(|each| decides(each.run.outcome))
        .unique_by(|each| (&each.run.profile, each.run.outcome))
        .map(|each| each.index)
        .collect()
}

/// Returns the index of the run that took the most memory without running out, and of the newest in a tie. None if no
/// such run has a peak. The runs must be sorted newest first.
fn highest_peak(newest_first: &[NumberedRun]) -> Option<usize> {
    let oldest_first = newest_first.iter().rev();
    let (index, _) = oldest_first
        .filter(|each| each.run.outcome != Outcome::Oom)
        .filter_map(|each| Some((each.index, each.run.memory_used_mib.get()?)))
        .max_by(|(_, a), (_, b)| a.total_cmp(b))?;
    Some(index)
}

/// Returns the index of the latest dated run that is no trial, which says what the workload uses now. The run before it
/// is added if it has another job id and the two overlapped, since a distributed job shows only in a pair of pods.
/// Empty if there is no such run.
fn latest_use(runs: &[&Run]) -> Vec<usize> {
    let mut latest_two = numbered(runs)
        .filter(|each| !each.run.is_trial_or_unstarted() && each.run.started_at.is_some())
        .k_largest_by_key(2, |each| Recency::of_start(each.run));
    let Some(last) = latest_two.next() else {
        return Vec::new();
    };
    let mut indices = vec![last.index];
    if let Some(previous) = latest_two.next()
        && previous.run.job_id != last.run.job_id
        && Recency::of_end(previous.run) > Recency::of_start(last.run)
    {
        indices.push(previous.index);
    }
    indices
}
