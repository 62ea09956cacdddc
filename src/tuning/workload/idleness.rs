//! How a workload holds GPUs that nobody uses. It counts runs and gaps, and knows nothing of the hours in a period.

use itertools::Itertools;

use super::{WorkloadTraits, replicas::ReplicatedService};
use crate::{
    hardware::Gpu,
    model::{Kind, Outcome, Run},
    schedulers::kubernetes::runs_on_every_node,
    tuning::{
        advice::{Idleness, Surplus, WorkloadFacts},
        evidence::load::is_partly_observed,
    },
};

/// Returns facts with only those set that are about GPUs which nobody uses. A scheduler's own pod has none, since it
/// holds its GPUs for others.
pub(crate) fn facts(
    gpu: &Gpu,
    recorded: &[&Run],
    current_profile: &str,
    traits: &WorkloadTraits,
) -> WorkloadFacts {
    if traits.kind == Kind::System {
        return WorkloadFacts::default();
    }
    let mut part_in_common = 1.0;
    let mut surplus = traits
        .unused_gpus
        .filter(|unused| !unused.is_mended)
        .map(Surplus::Gpus);
    if traits.kind == Kind::Service {
        let service = ReplicatedService::of(recorded, current_profile);
        part_in_common = service.part_of_gaps_in_common();
        if surplus.is_none() && !recorded.iter().any(|run| runs_on_every_node(run)) {
            surplus = service.spare_replicas().map(Surplus::Replicas);
        }
    }
    WorkloadFacts {
        leaves_gpu_unused: traits.leaves_gpu_unused,
        idleness: gaps(gpu, recorded, part_in_common),
        surplus,
        ..WorkloadFacts::default()
    }
}

/// Whether some fully observed run left its GPU unused, and no run shows any use. A run without readings shows neither.
pub(super) fn leaves_gpu_unused(runs: &[&Run]) -> bool {
    let used_gpu = |run: &&Run| !run.left_gpu_unused() && has_sign_of_use(run);
    let is_seen_unused = |run: &&Run| run.left_gpu_unused() && !is_partly_observed(run);
    !runs.iter().any(used_gpu) && runs.iter().any(is_seen_unused)
}

/// Whether a run ran out of memory, or has any reading of its GPU above zero.
fn has_sign_of_use(run: &Run) -> bool {
    let readings = [
        run.memory_used_mib,
        run.gr_engine_active,
        run.sm_active,
        run.throughput,
    ];
    let mut known = readings.iter().filter_map(|reading| reading.get());
    run.outcome == Outcome::Oom || known.any(|value| value > 0.0)
}

/// Counts a workload's gaps, which are long stretches in which a run held a GPU without work, and how many of them
/// ended in more work. A run that had gaps but no count of them is counted in `runs` instead. None if no run with known
/// GPU time had a gap, or if the workload as a whole had none: `part_in_common` is then 0.
fn gaps(gpu: &Gpu, recorded: &[&Run], part_in_common: f64) -> Option<Idleness> {
    let had_gap =
        |run: &&Run| run.gap_part() > 0.0 && run.gpu_seconds(gpu).is_some_and(|held| held > 0.0);
    let with_gaps = recorded.iter().copied().filter(had_gap).collect_vec();
    if with_gaps.is_empty() || part_in_common == 0.0 {
        return None;
    }
    let mut idleness = Idleness {
        runs: 0,
        runs_that_worked: 0,
        gaps: 0,
        wakes: 0,
        part_in_common,
    };
    for run in with_gaps {
        if let Some(gaps) = run.gaps {
            // Each wake ends a gap, so there cannot be more of them. Wakes that were not counted add nothing.
            let wakes = run.wakes.unwrap_or(0).min(gaps);
            idleness.gaps = idleness.gaps.saturating_add(gaps);
            idleness.wakes = idleness.wakes.saturating_add(wakes);
        } else {
            idleness.runs += 1;
            let was_always_idle = run.idle_part().is_some_and(|idle| idle >= 1.0);
            if !was_always_idle {
                idleness.runs_that_worked += 1;
            }
        }
    }
    Some(idleness)
}
