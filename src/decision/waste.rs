//! Finds the GPUs that a workload should not hold at all. It knows nothing of the site.

use super::SizedWorkload;
use crate::{
    model::{action::ActionKind, codes::Verdict, hours::FreedHours},
    tuning::advice::Surplus,
};

/// A way to give GPUs up, and the hours that it frees.
pub(super) struct Waste {
    pub kind: ActionKind,
    pub frees: FreedHours,
}

/// Returns the workload's waste, if ending it matters more than a change of size that frees `freed_by_resizing`
/// GPU-hours. A GPU that is never used always matters more, and other waste must free more hours. Of two kinds of
/// waste, the one that frees more is returned.
pub(super) fn waste_that_outranks_resizing(
    sized: &SizedWorkload,
    freed_by_resizing: f64,
) -> Option<Waste> {
    if sized.advice.facts.leaves_gpu_unused {
        return Some(Waste {
            kind: ActionKind::DropGpu,
            frees: FreedHours::All,
        });
    }
    let hours = |waste: &Waste| sized.hours_freed(Some(waste.frees));
    // `max_by` keeps the last of two equals.
    let candidates = [surplus(sized), idle_stretches(sized)];
    let largest = candidates
        .into_iter()
        .flatten()
        .max_by(|a, b| hours(a).total_cmp(&hours(b)))?;
    (hours(&largest) > freed_by_resizing).then_some(largest)
}

/// Whether the workload may be late or killed, or has failed for no known reason. That matters more than a saving.
fn is_in_trouble(sized: &SizedWorkload) -> bool {
    sized.advice.is_at_risk() || sized.has_unexplained_failure()
}

/// None for a workload in trouble, unless it is mostly idle, and so may only have idled into its time limit.
fn idle_stretches(sized: &SizedWorkload) -> Option<Waste> {
    sized.advice.facts.idleness?;
    if is_in_trouble(sized) && !is_mostly_idle(sized) {
        return None;
    }
    Some(Waste {
        kind: ActionKind::Release,
        frees: FreedHours::Gaps,
    })
}

/// None if the workload must first be given more, or if fewer replicas could add to its trouble. GPUs that do no work
/// are of no help to a job that fits on no size.
fn surplus(sized: &SizedWorkload) -> Option<Waste> {
    let must_wait = match sized.advice.facts.surplus? {
        Surplus::Gpus(_) => {
            sized.advice.verdict == Verdict::Grow || sized.has_unexplained_failure()
        }
        Surplus::Replicas(_) => is_in_trouble(sized),
    };
    if must_wait {
        return None;
    }
    Some(Waste {
        kind: ActionKind::FewerGpus,
        frees: FreedHours::Surplus,
    })
}

/// Whether over half of the workload's hours were in long idle stretches. False if its hours are not known.
fn is_mostly_idle(sized: &SizedWorkload) -> bool {
    sized
        .held
        .all
        .is_some_and(|all| sized.held.in_gaps > all / 2.0)
}
