//! The old runs that later advice depends on.

use std::cmp::Reverse;

use itertools::Itertools;

use super::is_informative;
use crate::{
    hardware::Gpu,
    model::{Outcome, Run},
};

/// Enough runs on the largest size to keep its median and its spread.
const REFERENCE_RUNS: usize = 5;

/// A run, and its place in the list that was given.
type Numbered<'a> = (usize, &'a Run);

/// Marks the runs of one workload that pruning must spare.
pub(crate) fn anchors(gpu: &Gpu, runs: &[&Run]) -> Vec<bool> {
    let newest_first = runs
        .iter()
        .copied()
        .enumerate()
        .sorted_by_key(|(_, run)| Reverse(run.started_at));
    let usable = newest_first.filter(|(_, run)| !run.spans_gpus());
    let mut kept = latest_use(runs);
    for of_setting in usable.into_group_map_by(|(_, run)| run.setting()).values() {
        kept.extend(on_largest_profile(gpu, of_setting));
        kept.extend(newest_endings(of_setting));
        kept.extend(highest_peak(of_setting));
    }
    let mut spared = vec![false; runs.len()];
    kept.into_iter().for_each(|place| spared[place] = true);
    spared
}

/// The newest few of the runs that slowdown is measured against.
fn on_largest_profile(gpu: &Gpu, newest_first: &[Numbered]) -> Vec<usize> {
    let informative = || newest_first.iter().filter(|(_, run)| is_informative(run));
    let Some(largest) = informative()
        .filter_map(|(_, run)| gpu.id(&run.profile))
        .max()
    else {
        return Vec::new();
    };
    let on_largest = informative().filter(|(_, run)| run.profile == gpu[largest].name);
    on_largest
        .take(REFERENCE_RUNS)
        .map(|(place, _)| *place)
        .collect()
}

/// Each profile's newest success, timeout and out-of-memory run.
fn newest_endings(newest_first: &[Numbered]) -> Vec<usize> {
    let ended = newest_first
        .iter()
        .filter(|(_, run)| matches!(run.outcome, Outcome::Ok | Outcome::Timeout | Outcome::Oom));
    ended
        .unique_by(|(_, run)| (&run.profile, run.outcome))
        .map(|(place, _)| *place)
        .collect()
}

fn highest_peak(newest_first: &[Numbered]) -> Option<usize> {
    let survived = newest_first
        .iter()
        .rev()
        .filter(|(_, run)| run.outcome != Outcome::Oom);
    let peaks = survived.filter_map(|(place, run)| Some((*place, run.memory_used_mib.get()?)));
    peaks
        .max_by(|a, b| a.1.total_cmp(&b.1))
        .map(|(place, _)| place)
}

/// Otherwise an older run would say what it uses now. A distributed job shows only in a pair of pods.
fn latest_use(runs: &[&Run]) -> Vec<usize> {
    let deployed = runs
        .iter()
        .enumerate()
        .filter(|(_, run)| !run.is_trial() && run.started_at.is_some());
    let mut latest = deployed.k_largest_by_key(2, |(_, run)| run.started_at);
    let Some((last, last_run)) = latest.next() else {
        return Vec::new();
    };
    let sibling = latest
        .find(|(_, run)| run.job_id != last_run.job_id && run.ended_at() > last_run.started_at);
    [last]
        .into_iter()
        .chain(sibling.map(|(place, _)| place))
        .collect()
}
