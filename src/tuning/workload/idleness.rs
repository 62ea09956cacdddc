//! How a workload holds GPUs that nobody uses. It counts runs and gaps, and knows nothing of the hours in a period.

use itertools::Itertools;

use crate::{
    hardware::Gpu,
    model::{Outcome, Run},
    tuning::{advice::Idleness, evidence::load::is_partly_observed},
};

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
/// GPU time had a gap.
pub(crate) fn of(gpu: &Gpu, recorded: &[&Run]) -> Option<Idleness> {
    let had_gap =
        |run: &&Run| run.gap_part() > 0.0 && run.gpu_seconds(gpu).is_some_and(|held| held > 0.0);
    let with_gaps = recorded.iter().copied().filter(had_gap).collect_vec();
    if with_gaps.is_empty() {
        return None;
    }
    let mut idleness = Idleness {
        runs: 0,
        runs_that_worked: 0,
        gaps: 0,
        wakes: 0,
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
