//! Puts several sources of runs together, just as importing them one after another would.

use foldhash::HashSet;
use indexmap::IndexMap;
use itertools::Itertools;

use super::{
    Group, Runs, families,
    merge::{identity, job_identity, merged},
    repeats::with_new_rows,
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

    let overlapping = sources
        .iter_mut()
        .map(|source| source.take_out(may_overlap))
        .collect();
    let mut sources = sources.into_iter();
    let mut all = sources.next().unwrap_or_default();
    sources.for_each(|source| all.extend(source.iter()));
    all.extend(merged(without_copies(overlapping)));
    families::joined(all)
}

fn repeated<T: Ord + std::hash::Hash>(values: impl Iterator<Item = T>) -> HashSet<T> {
    values
        .sorted_unstable()
        .dedup_with_count()
        .filter(|(count, _)| *count > 1)
        .map(|(_, value)| value)
        .collect()
}

/// Of equal rows without a job id, keeps as many as the source that has most of them.
fn without_copies(mut sources: Vec<Vec<Run>>) -> Vec<Run> {
    if sources.len() == 1 {
        return sources.swap_remove(0);
    }
    let mut of_jobs = Vec::new();
    let mut others = IndexMap::<u128, Vec<Run>>::new();
    for source in sources {
        let (with_job, without_job): (Vec<_>, Vec<_>) = source
            .into_iter()
            .partition(|run| job_identity(run).is_some());
        of_jobs.extend(with_job);
        let keyed = without_job
            .iter()
            .map(|run| (identity(run), run))
            .sorted_by_key(|(identity, _)| *identity);
        for (identity, rows) in &keyed.chunk_by(|(identity, _)| *identity) {
            let known = others.entry(identity).or_default();
            *known = with_new_rows(std::mem::take(known), rows.map(|(_, run)| run));
        }
    }
    of_jobs.extend(others.into_values().flatten());
    of_jobs
}
