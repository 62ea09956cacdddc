//! Which reasons an Action is shown with, and in what order. They are about the one size that the Action names.
//! It has no words of its own.

use itertools::Itertools;
use serde::Serialize;

use super::{
    action::{named_size, sharing_to_show},
    words::{Wording, size_noun, word, would_do_or_come_closest},
};
use crate::{
    decision::routes,
    model::{Reason, action::ActionKind, codes::Verdict},
    tuning::{advice::Surplus, reasons::for_size},
    usage::DecidedWorkload,
};

/// Idle time is worth a mention from this part of the time held.
const NOTABLE_IDLE_PART: f64 = 0.25;

/// One fact behind the advice.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
#[schema(as = Reason)]
#[non_exhaustive]
pub struct ShownReason {
    /// A stable name, such as `memory-too-small`.
    pub code: &'static str,
    /// A sentence for people. Its wording may change.
    pub message: String,
}

/// Every reason, the deciding one first. A code is given once, where it first applies.
pub(crate) fn all(decided: &DecidedWorkload) -> Vec<Reason> {
    let advice = decided.advice();
    let mut reasons = deciding(decided);
    if let Some(size) = named_size(decided) {
        reasons.extend(for_size::caveats(advice, &decided.sized.gpu, size));
        if advice.follow_up.is_some() {
            reasons.push(Reason::Moved);
        }
        if !sharing_to_show(decided).is_empty() {
            reasons.push(Reason::CanShare { profile: size });
        }
    }
    reasons.extend(&advice.reasons.caveats);
    reasons.extend(held_idle(decided));
    reasons.into_iter().unique_by(Reason::code).collect()
}

/// The reasons without which the Action would be another.
pub(super) fn deciding(decided: &DecidedWorkload) -> Vec<Reason> {
    let advice = decided.advice();
    let why = decided.action.why;
    let mut reasons = Vec::from_iter(reason_of_action(decided));
    if why == Some(Reason::FailedOnSlice) {
        reasons.push(Reason::FailedOnSlice);
    }
    reasons.extend(&advice.reasons.leading);
    let Some(size) = named_size(decided) else {
        return reasons;
    };
    // An open question is the whole reason why its size is not advised yet.
    if decided.open_question().is_none() {
        reasons.extend(for_size::deciding(advice, &decided.sized.gpu, size));
    }
    if why != Some(Reason::FailedOnSlice) {
        reasons.extend(why);
    }
    reasons
}

/// The reason that sets a workload apart. That a profile meets the target is true of all advice, so it counts last.
pub(crate) fn main_reason(decided: &DecidedWorkload) -> Option<Reason> {
    let reasons = deciding(decided);
    let telling = reasons
        .iter()
        .find(|reason| !matches!(reason, Reason::MeetsTarget { .. }));
    telling.or(reasons.first()).copied()
}

/// What makes an Action one about waste or a missing reading, which the advice on a size does not say.
fn reason_of_action(decided: &DecidedWorkload) -> Option<Reason> {
    match decided.action.kind {
        ActionKind::Release => Some(Reason::Release {
            idle_hours: decided.savable(),
        }),
        ActionKind::FewerGpus => Some(reason_of_surplus(decided.surplus()?)),
        ActionKind::Measure => Some(decided.open_question()?.reason),
        ActionKind::DropGpu
        | ActionKind::Move
        | ActionKind::MoveAfterRecut
        | ActionKind::Grow
        | ActionKind::Keep => None,
    }
}

pub(super) fn reason_of_surplus(surplus: Surplus) -> Reason {
    match surplus {
        Surplus::Gpus(unused) => Reason::UnusedGpus {
            needed: unused.needed,
            held: unused.held,
        },
        Surplus::Replicas(spare) => Reason::SpareReplicas {
            running: spare.running,
            peak_load: spare.peak_load,
        },
    }
}

/// For a workload that uses its GPU, and was idle for a notable part of the period. None if its hours are not known.
fn held_idle(decided: &DecidedWorkload) -> Option<Reason> {
    let idle_hours = decided.hours.idle?;
    let held_hours = decided.hours.all?;
    let is_notable = idle_hours > 0.0 && idle_hours >= NOTABLE_IDLE_PART * held_hours;
    if !is_notable || decided.advice().facts.leaves_gpu_unused {
        return None;
    }
    Some(Reason::HeldIdle {
        idle_hours,
        held_hours,
    })
}

/// A reason's words beside an Action. An obstacle of the site is introduced by the size from which it keeps the workload.
pub(super) fn wording(reason: Reason, decided: &DecidedWorkload) -> Wording {
    let mut wording = word(reason, &decided.sized, &decided.site);
    if reason.closes_an_offer()
        && let Some(ideal) = decided.action.ideal
    {
        let size = size_noun(&decided.sized, Some(ideal));
        let place = match routes::best_route(&decided.sized, &decided.site, ideal).partition {
            Some(partition) => format!(" in the partition {partition}"),
            None => String::new(),
        };
        let would_do = would_do_or_come_closest(&decided.sized, ideal);
        wording.fact = format!("a {size}{place} {would_do}, but {}", wording.fact);
    }
    wording
}

/// Every reason with its code, as JSON and one workload's detail give them.
pub(crate) fn shown(decided: &DecidedWorkload) -> Vec<ShownReason> {
    let show = |reason: Reason| ShownReason {
        code: reason.code(),
        message: wording(reason, decided).message(),
    };
    all(decided).into_iter().map(show).collect()
}

/// Whether a reason must be known to anybody who gives the workload less, although it does not decide the Action.
pub(super) fn warns_against_less(reason: Reason, decided: &DecidedWorkload) -> bool {
    let reasons = &decided.advice().reasons;
    match reason {
        Reason::Bursts { .. } | Reason::PrefixHits { .. } | Reason::TargetUnmeasurable { .. } => {
            true
        }
        Reason::PeakTakenForPreallocation { .. } => reasons.took_more_since_proof,
        _ => reasons.not_firm == Some(reason),
    }
}

/// Whether the reader of a list must not miss a reason that comes after the main one.
fn is_vital(reason: Reason, decided: &DecidedWorkload) -> bool {
    let may_get_less = decided.advice().verdict == Verdict::Shrink && named_size(decided).is_some();
    reason == Reason::OthersActivity || (may_get_less && warns_against_less(reason, decided))
}

/// For a list of workloads, in one line: the reasons up to the main one, the site's, and the vital ones.
pub(crate) fn in_one_line(decided: &DecidedWorkload) -> String {
    let main = main_reason(decided);
    let mut is_past_main = false;
    let mut messages = Vec::new();
    for reason in all(decided) {
        if !is_past_main || decided.action.why == Some(reason) || is_vital(reason, decided) {
            messages.push(wording(reason, decided).message());
        }
        if Some(reason) == main {
            is_past_main = true;
        }
    }
    messages.join("; ")
}
