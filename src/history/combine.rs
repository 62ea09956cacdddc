//! Puts several sources of runs together, just as importing them one after another would.

use std::sync::Arc;

use arcstr::ArcStr;
use foldhash::HashSet;
use indexmap::IndexMap;
use itertools::Itertools;

use super::{
    NamedRuns, Runs,
    merge::{identity, job_identity, merged},
    repeats::with_new_rows,
};
use crate::model::Run;

/// A row that two sources share counts once. Equal rows within one source are repeats. The result is ordered by name.
pub(crate) fn combined(mut sources: Vec<Runs>) -> Vec<Arc<NamedRuns>> {
    let to_merge = names_to_merge(&sources);
    let overlapping = sources
        .iter_mut()
        .map(|source| source.take_out(|name| to_merge.contains(name)))
        .collect();
    let mut sources = sources.into_iter();
    let mut all = sources.next().unwrap_or_default();
    sources.for_each(|source| all.extend(source.iter()));
    all.extend(merged(without_copies(overlapping)));
    all.by_name()
}

/// The names that are in several sources, or that may have a job with several rows. Only these are unpacked all at once.
fn names_to_merge(sources: &[Runs]) -> HashSet<ArcStr> {
    let jobs = || sources.iter().flat_map(Runs::jobs);
    let in_order = jobs().map(|(job, _)| job).sorted_unstable();
    let repeated: HashSet<u64> = in_order
        .tuple_windows()
        .filter(|(a, b)| a == b)
        .map(|(job, _)| job)
        .collect();
    let of_repeated_jobs = jobs()
        .filter(|(job, _)| repeated.contains(job))
        .map(|(_, name)| name);
    let in_several = sources.iter().flat_map(Runs::names).duplicates();
    in_several.chain(of_repeated_jobs).cloned().collect()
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
