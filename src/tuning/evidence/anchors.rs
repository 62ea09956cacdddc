//! The old runs that later advice depends on.

use itertools::Itertools;

use super::is_informative;
use crate::{
    hardware::Gpu,
    model::{Outcome, Run, workload::distributed_job},
};

/// Marks the runs of one workload that pruning must spare: the newest few on the largest size of each setting, which
/// slowdown is measured against, each size's newest success, timeout and out-of-memory run, the highest peak,
/// and the latest run.
pub(crate) fn anchors(gpu: &Gpu, runs: &[&Run]) -> Vec<bool> {
    const REFERENCE_RUNS: usize = 5;
    let mut spared = vec![false; runs.len()];
    let usable = runs.iter().enumerate().filter(|(_, run)| !run.spans_gpus());
    let newest_first = usable.sorted_by_key(|(_, run)| std::cmp::Reverse(run.started_at));
    for group in newest_first.into_group_map_by(|(_, run)| run.setting()).into_values() {
        let informative = || group.iter().filter(|(_, run)| is_informative(run));
        let largest = informative().map(|(_, run)| gpu.position(&run.profile)).max().flatten();
        let reference = informative().filter(|(_, run)| largest.is_some() && gpu.position(&run.profile) == largest);
        let newest =
            |outcome| group.iter().filter(move |(_, run)| run.outcome == outcome).unique_by(|(_, run)| &run.profile);
        let peaks = group.iter().rev().filter(|(_, run)| run.outcome != Outcome::Oom);
        let highest =
            peaks.filter_map(|entry| Some((entry, entry.1.memory_used_mib.get()?))).max_by(|a, b| a.1.total_cmp(&b.1));
        reference
            .take(REFERENCE_RUNS)
            .chain([Outcome::Ok, Outcome::Timeout, Outcome::Oom].into_iter().flat_map(newest))
            .chain(highest.map(|(entry, _)| entry))
            .for_each(|(index, _)| spared[*index] = true);
    }
    // Otherwise an older run would say what it uses now. A distributed job shows only in a pair of pods.
    let deployed = runs.iter().enumerate().filter(|(_, run)| !run.is_trial() && run.started_at.is_some());
    for (rank, (index, run)) in deployed.k_largest_by_key(2, |(_, run)| run.started_at).enumerate() {
        spared[index] |= rank == 0 || run.job_id.as_deref().and_then(distributed_job).is_some();
    }
    spared
}
