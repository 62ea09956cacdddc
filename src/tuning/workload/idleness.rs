//! How a workload holds GPUs that nobody uses.

use itertools::Itertools;

use crate::{hardware::Gpu, model::Run, tuning::advice::Idleness};

/// None if no run had a gap.
pub(crate) fn of(gpu: &Gpu, recorded: &[&Run]) -> Option<Idleness> {
    let had_gap =
        |run: &&Run| run.gap_part() > 0.0 && run.gpu_seconds(gpu).is_some_and(|held| held > 0.0);
    let runs = recorded.iter().copied().filter(had_gap).collect_vec();
    if runs.is_empty() {
        return None;
    }
    let total = |read: fn(&Run) -> Option<u32>| {
        runs.iter()
            .filter_map(|run| read(run))
            .fold(0, u32::saturating_add)
    };
    let uncounted = runs.iter().filter(|run| run.gaps.is_none());
    Some(Idleness {
        runs: uncounted.clone().count(),
        runs_that_worked: uncounted.filter(|run| run.idle_part() < Some(1.0)).count(),
        gaps: total(|run| run.gaps),
        wakes: total(|run| run.wakes.min(run.gaps)),
    })
}
