//! Puts several sources of runs together, just as importing them one after another would. This module uses no store.

use std::sync::Arc;

use arcstr::ArcStr;
use foldhash::HashSet;
use indexmap::IndexMap;
use itertools::Itertools;

use super::{
    NamedRuns, Runs,
    identity::{job_identity, sorted_by_identity},
    merge::merged,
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
    for source in sources {
        all.extend(source.iter());
    }
    all.extend(merged(without_copies(overlapping)));
    all.by_name()
}

/// The names that are in several sources, or that may have a job with several rows. Only their runs are unpacked all at
/// once, which keeps a large history small in memory.
fn names_to_merge(sources: &[Runs]) -> HashSet<ArcStr> {
    let repeated = repeated_job_hashes(sources);
    let in_several_sources = sources.iter().flat_map(Runs::names).duplicates();
    let of_repeated_jobs = sources
        .iter()
        .flat_map(|source| source.names_of_jobs(&repeated));
    in_several_sources
        .chain(of_repeated_jobs)
        .cloned()
        .collect()
}

/// The hashes of the jobs that have more than one row.
fn repeated_job_hashes(sources: &[Runs]) -> HashSet<u64> {
    let in_order = sources.iter().flat_map(Runs::job_hashes).sorted_unstable();
    in_order
        .tuple_windows()
        .filter(|(hash, next)| hash == next)
        .map(|(hash, _)| hash)
        .collect()
}

/// Of equal rows without a job id, keeps as many as the source that has most of them.
fn without_copies(mut sources: Vec<Vec<Run>>) -> Vec<Run> {
    if sources.len() == 1 {
        return sources.swap_remove(0);
    }
    let mut kept = Vec::new();
    let mut without_job_by_identity = IndexMap::<u128, Vec<Run>>::new();
    for source in sources {
        let (with_job, without_job): (Vec<_>, Vec<_>) = source
            .into_iter()
            .partition(|run| job_identity(run).is_some());
        kept.extend(with_job);
        for rows in sorted_by_identity(&without_job).chunk_by(|a, b| a.identity == b.identity) {
            let known = without_job_by_identity.entry(rows[0].identity).or_default();
            *known = with_new_rows(std::mem::take(known), rows.iter().map(|row| row.run));
        }
    }
    kept.extend(without_job_by_identity.into_values().flatten());
    kept
}
