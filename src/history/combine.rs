//! Puts several sources of runs together, just as importing them one after another would.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::{
    Group, Runs, families,
    merge::{identity, job_identity, merged},
};
use crate::model::Run;

/// A row that two sources share counts once. Equal rows within one source are repeats.
///
/// Only the workloads that are in several sources, or that have a job with several rows, are unpacked all at once.
pub(crate) fn combined(mut sources: Vec<Runs>) -> Runs {
    let groups = || sources.iter().flat_map(Runs::groups);
    let shared_names = repeated(groups().map(|group| (group.workload.clone(), group.gpu.clone())));
    let shared_jobs = repeated(groups().flat_map(|group| group.jobs().iter().copied()));
    let may_overlap = |group: Group| {
        shared_names.contains(&(group.workload.clone(), group.gpu.clone()))
            || group.jobs().iter().any(|job| shared_jobs.contains(job))
    };

    let overlapping = sources.iter_mut().map(|source| source.take_out(may_overlap)).collect();
    let mut sources = sources.into_iter();
    let mut all = sources.next().unwrap_or_default();
    sources.for_each(|source| all.extend(source.iter()));
    all.extend(merged(without_copies(overlapping)));
    families::joined(all)
}

fn repeated<T: Ord + std::hash::Hash>(values: impl Iterator<Item = T>) -> HashSet<T> {
    values.sorted_unstable().dedup_with_count().filter(|(count, _)| *count > 1).map(|(_, value)| value).collect()
}

/// Of equal rows without a job id, keeps as many as the source that has most of them.
fn without_copies(mut sources: Vec<Vec<Run>>) -> Vec<Run> {
    if sources.len() == 1 {
        return sources.swap_remove(0);
    }
    let (mut all, mut kept) = (Vec::new(), HashMap::<u128, usize>::default());
    for mut source in sources {
        let mut seen = HashMap::<u128, usize>::default();
        let mut is_new = |identity: u128| {
            let (seen, kept) = (seen.entry(identity).or_default(), kept.entry(identity).or_default());
            *seen += 1;
            std::mem::replace(kept, (*kept).max(*seen)) < *seen
        };
        source.retain(|run| job_identity(run).is_some() || is_new(identity(run)));
        all.append(&mut source);
    }
    all
}
