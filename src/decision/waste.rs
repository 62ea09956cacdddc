//! Finds the GPUs that a workload should not hold at all. It knows nothing of the site.

use super::SizedWorkload;
use crate::model::{Kind, action::ActionKind, hours::FreedHours};

/// A job of several GPUs that is less busy than this is asked to try fewer. It is a judgement.
const BARELY_BUSY: f64 = 0.1;
/// Fewer GPU-hours than this do not show that a job is barely busy.
const ENOUGH_SEEN: f64 = 1.0;

/// A way to give GPUs up, and the hours that it frees.
pub(super) struct Waste {
    pub kind: ActionKind,
    pub frees: FreedHours,
}

/// Returns the workload's waste, if ending it matters more than a change of size that frees `freed_by_resizing`
/// GPU-hours. A GPU that is never used always matters more, and other waste must free more hours.
///
/// None if there is no such waste. Other waste is also ignored for a workload that may be late or killed, or that
/// failed for no known reason, unless the workload is mostly idle.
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
    // A job that is late or killed matters more than any saving, unless it only idled into its time limit.
    let is_in_trouble = sized.advice.is_at_risk() || sized.has_unexplained_failure();
    if is_in_trouble && !is_mostly_idle(sized) {
        return None;
    }
    let waste = largest_waste(sized)?;
    if sized.hours_freed(Some(waste.frees)) > freed_by_resizing {
        Some(waste)
    } else {
        None
    }
}

/// Returns whichever frees more GPU-hours: halving the GPUs of a barely busy job, or releasing the device in long idle
/// stretches. None if neither kind of waste was seen.
fn largest_waste(sized: &SizedWorkload) -> Option<Waste> {
    let half = FreedHours::Part(0.5);
    if has_too_many_gpus(sized) && sized.hours_freed(Some(half)) > sized.held.in_gaps {
        Some(Waste {
            kind: ActionKind::FewerGpus,
            frees: half,
        })
    } else if sized.advice.facts.idleness.is_some() {
        Some(Waste {
            kind: ActionKind::Release,
            frees: FreedHours::Gaps,
        })
    } else {
        None
    }
}

/// Whether over half of the workload's hours were in long idle stretches. False if its hours are not known.
fn is_mostly_idle(sized: &SizedWorkload) -> bool {
    sized
        .held
        .all
        .is_some_and(|all| sized.held.in_gaps > all / 2.0)
}

/// Whether the workload keeps several GPUs barely busy. False if its activity or its hours are not known.
fn has_too_many_gpus(sized: &SizedWorkload) -> bool {
    sized.advice.kind == Kind::Distributed
        && sized.advice.activity.is_some_and(|busy| busy < BARELY_BUSY)
        && sized.held.now.is_some_and(|hours| hours >= ENOUGH_SEEN)
}
