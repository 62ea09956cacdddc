//! Plans one GPU model from a queue of jobs that all wait now. It knows nothing of the history's arrivals.

use itertools::Itertools;

use super::{
    Batch,
    batches::{EqualJobs, finish_longest_first},
    draft::PlanDraft,
    from_needs,
    queue::{self, QueueSchedule},
    solver::SolverBudget,
    supply::{CutUnit, GpuSupply},
};
use crate::{
    error::{Error, Result},
    model::plan::{QueueFinish, QueuedJobs},
};

/// Finds the instances that finish the batches soonest without the reserved GPUs, places those instances, and writes
/// the result into the draft. Fails if no way is found to offer every batch a profile.
pub(super) fn plan(
    draft: &mut PlanDraft,
    supply: GpuSupply,
    batches: &[Batch],
    budget: SolverBudget,
) -> Result<()> {
    let units = without_reserve(supply, draft.rules.reserve);
    let for_jobs = supply.with_units(&units);
    let Some(schedule) = queue::schedule(for_jobs, batches, budget) else {
        return Err(Error::Input(format!(
            "the {} GPUs at hand cannot offer every workload in the queue a profile; give more",
            supply.gpu.name
        )));
    };
    note_schedule(draft, for_jobs, batches, &schedule);
    from_needs::plan(draft, supply, schedule.needs, budget)
}

/// Returns the supply's units (GPUs or nodes) that are left once at least `reserve` GPUs are set aside, or none if
/// there are too few. Units that are whole today are set aside first.
fn without_reserve(supply: GpuSupply, reserve: usize) -> Vec<CutUnit> {
    let whole_first = supply
        .units
        .iter()
        .sorted_by_key(|unit| !unit.is_whole_today(supply.gpu));
    let mut set_aside = 0;
    let mut left = Vec::new();
    for unit in whole_first {
        if set_aside < reserve {
            set_aside += unit.gpus.len();
        } else {
            left.push(unit.clone());
        }
    }
    left
}

/// Records where the jobs go and when they end, beside when they would end on whole GPUs. Over several GPU models,
/// the queue ends when the last model's jobs do.
fn note_schedule(
    draft: &mut PlanDraft,
    supply: GpuSupply,
    batches: &[Batch],
    schedule: &QueueSchedule,
) {
    let gpu = supply.gpu;
    let as_good_as_least_s = schedule.least_finish_s * (1.0 + queue::PRECISION);
    draft.widen_gap(schedule.finish_s, Some(as_good_as_least_s));

    let on_whole_gpus = batches.iter().map(|batch| EqualJobs {
        count: batch.count,
        seconds: batch.whole_gpu_seconds,
    });
    let on_whole_gpus_s = finish_longest_first(supply.gpus(), on_whole_gpus);
    let queue = draft.plan.queue.get_or_insert_with(QueueFinish::default);
    queue.jobs += batches.iter().map(|batch| batch.count).sum::<usize>();
    queue.finish_s = queue.finish_s.max(schedule.finish_s);
    queue.finish_on_whole_gpus_s = queue.finish_on_whole_gpus_s.max(on_whole_gpus_s);
    for jobs in &schedule.jobs {
        queue.split.push(QueuedJobs {
            workload: batches[jobs.batch].workload.clone(),
            gpu: gpu.name.to_string(),
            profile: gpu[jobs.profile].name.to_string(),
            jobs: jobs.count,
        });
    }
}
