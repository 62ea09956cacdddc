//! How a workload holds GPUs that nobody uses.

use itertools::Itertools;

use crate::{
    hardware::Gpu,
    model::{Period, Run},
    tuning::{Sorted, advice::Idleness, tidy},
};

/// None if no run had a gap within the period.
pub(crate) fn of(gpu: &Gpu, recorded: &[&Run], period: Period) -> Option<Idleness> {
    let hours = |run: &Run| {
        Some(run.gap_part())
            .filter(|part| *part > 0.0)
            .and_then(|part| Some(part * period.gpu_hours(gpu, run)?))
    };
    let runs = recorded
        .iter()
        .copied()
        .filter(|run| hours(run) > Some(0.0))
        .collect_vec();
    let total = |read: fn(&Run) -> Option<u32>| {
        runs.iter()
            .filter_map(|run| read(run))
            .fold(0, u32::saturating_add)
    };
    let uncounted = runs.iter().filter(|run| run.gaps.is_none());
    Some(Idleness {
        gpu_hours: tidy(Sorted::new(runs.iter().filter_map(|run| hours(run)))?.sum()),
        runs: uncounted.clone().count(),
        runs_that_worked: uncounted.filter(|run| run.idle_part() < Some(1.0)).count(),
        gaps: total(|run| run.gaps),
        wakes: total(|run| run.wakes.min(run.gaps)),
    })
}
