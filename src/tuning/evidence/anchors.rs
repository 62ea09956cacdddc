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

/// A run, and its place in the list that was given.
#[derive(Clone, Copy)]
struct NumberedRun<'a> {
    place: usize,
    run: &'a Run,
}

fn numbered<'a>(runs: &[&'a Run]) -> impl Iterator<Item = NumberedRun<'a>> {
    let each = runs.iter().enumerate();
    each.map(|(place, run)| NumberedRun { place, run })
}

/// For each of one workload's runs, whether pruning must spare it.
pub(crate) fn anchors(gpu: &Gpu, runs: &[&Run]) -> Vec<bool> {
    let by_setting = numbered(runs)
        .filter(|each| !each.run.spans_gpus())
        .sorted_by_key(|each| Reverse(Recency::of_start(each.run)))
        .into_group_map_by(|each| each.run.setting());

    let mut places = latest_use(runs);
    for newest_first in by_setting.values() {
        places.extend(on_largest_profile(gpu, newest_first));
        places.extend(newest_endings(newest_first));
        places.extend(highest_peak(newest_first));
    }
    let mut is_spared = vec![false; runs.len()];
    for place in places {
        is_spared[place] = true;
    }
    is_spared
}

/// The places of the newest few runs that slowdown is measured against. A profile that the catalog lacks is passed over.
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
        .map(|each| each.place)
        .collect()
}

/// The places of each profile's newest success, timeout and out-of-memory run.
fn newest_endings(newest_first: &[NumberedRun]) -> Vec<usize> {
    let decides = |outcome| matches!(outcome, Outcome::Ok | Outcome::Timeout | Outcome::Oom);
    newest_first
        .iter()
        .filter(|each| decides(each.run.outcome))
        .unique_by(|each| (&each.run.profile, each.run.outcome))
        .map(|each| each.place)
        .collect()
}

/// The place of the run that took the most memory without running out, and of the newest in a tie.
/// None if no such run has a peak.
fn highest_peak(newest_first: &[NumberedRun]) -> Option<usize> {
    let oldest_first = newest_first.iter().rev();
    let (place, _) = oldest_first
        .filter(|each| each.run.outcome != Outcome::Oom)
        .filter_map(|each| Some((each.place, each.run.memory_used_mib.get()?)))
        .max_by(|(_, a), (_, b)| a.total_cmp(b))?;
    Some(place)
}

/// The place of the latest dated run that is no trial, without which an older run would say what the workload uses now.
/// The run before it is added if the two overlapped, since a distributed job shows only in a pair of pods.
fn latest_use(runs: &[&Run]) -> Vec<usize> {
    let mut latest_two = numbered(runs)
        .filter(|each| !each.run.is_trial() && each.run.started_at.is_some())
        .k_largest_by_key(2, |each| Recency::of_start(each.run));
    let Some(last) = latest_two.next() else {
        return Vec::new();
    };
    let mut places = vec![last.place];
    if let Some(previous) = latest_two.next()
        && previous.run.job_id != last.run.job_id
        && Recency::of_end(previous.run) > Recency::of_start(last.run)
    {
        places.push(previous.place);
    }
    places
}
