//! An Action's title, its gain and the one size that it names, as every output gives them. It decides nothing.

use std::cmp::Ordering;

use super::{how::how, words::Audience};
use crate::{
    hardware::ProfileId,
    model::{
        Reason,
        action::{ActionKind, ShownAction},
        codes::{Basis, Memory, Verdict},
        display::show_gpu_time,
        prices::show_money,
    },
    tuning::advice::{Candidate, SharingAdvice},
    usage::DecidedWorkload,
};

/// A change of less than a GPU-minute is not worth a sentence.
const LEAST_WORTH_SAYING_H: f64 = 1.0 / 60.0;

/// The one size that an Action is about: its title, reasons, chart and next trial all speak of it.
/// None for an Action that gives GPUs up, and for a workload whose profile is not known.
pub(crate) fn named_size(decided: &DecidedWorkload) -> Option<ProfileId> {
    if decided.action.kind.gives_gpus_up() {
        return None;
    }
    let Some(question) = decided.open_question() else {
        return decided.action.profile;
    };
    // Unlike jobs have figures only for the large and the small together, and the large are not to move.
    if matches!(question.reason, Reason::UnlikeJobs { .. }) || site_lacks(decided, question.profile)
    {
        return None;
    }
    Some(question.profile)
}

/// The name of [`named_size`], or `a slice` where no size is named.
pub(super) fn size_name(decided: &DecidedWorkload) -> &str {
    match named_size(decided) {
        Some(profile) => &decided.sized.gpu[profile].name,
        None => "a slice",
    }
}

/// Whether no device of a profile takes jobs today. A site that is not known is taken to have every profile.
pub(super) fn site_lacks(decided: &DecidedWorkload, profile: ProfileId) -> bool {
    decided.site.is_known() && !decided.sized.is_in_service(profile, &decided.site)
}

/// The advice's figures for the named size. None if there is no such size, or the workload cannot be sized.
pub(crate) fn named_candidate(decided: &DecidedWorkload) -> Option<&Candidate> {
    decided.sized.candidate(named_size(decided)?)
}

/// Whether a smaller slice exists and would do, but a rule of the site keeps the workload off it. No recut would help.
pub(super) fn is_blocked(decided: &DecidedWorkload) -> bool {
    let is_closed =
        |why: Reason| why.closes_an_offer() || matches!(why, Reason::AllOutOfService { .. });
    decided.action.kind == ActionKind::MoveAfterRecut && decided.action.why.is_some_and(is_closed)
}

/// The Action in a few words, such as `move to 1g.10gb`.
pub(crate) fn title(decided: &DecidedWorkload) -> String {
    let kind = decided.action.kind;
    let name = kind.name();
    let size = size_name(decided);
    match kind {
        ActionKind::Release | ActionKind::DropGpu | ActionKind::FewerGpus => name.into(),
        ActionKind::MoveAfterRecut if is_blocked(decided) => format!("move to {size} (blocked)"),
        ActionKind::Move | ActionKind::MoveAfterRecut | ActionKind::Grow => {
            format!("{name} to {size}")
        }
        ActionKind::Measure if decided.open_question().is_some() => format!("{name} for {size}"),
        ActionKind::Measure => format!("{name} on {size}"),
        ActionKind::Keep => match decided.advice().verdict {
            Verdict::NoFit => format!("{name} (no fit)"),
            Verdict::Unsizable => format!("{name} (unsizable)"),
            Verdict::Shrink | Verdict::Keep | Verdict::Grow => name.into(),
        },
    }
}

/// Some of a workload's GPU-hours, with their money if it has a price: `95 GPU-hours ($190)`.
pub(crate) fn worth(decided: &DecidedWorkload, hours: f64) -> String {
    let time = show_gpu_time(hours);
    match decided.price() {
        Some(price) => format!(
            "{time} ({})",
            show_money(hours * price, decided.prices.currency.as_deref())
        ),
        None => time,
    }
}

/// `frees 95 GPU-hours ($190)`, for `hours` of those that the Action frees. None if they come to next to nothing.
pub(crate) fn gain(decided: &DecidedWorkload, hours: f64) -> Option<String> {
    if hours.abs() < LEAST_WORTH_SAYING_H {
        return None;
    }
    let amount = worth(decided, hours.abs());
    if hours < 0.0 {
        return Some(format!("costs {amount} more"));
    }
    let verb = match decided.action.kind {
        ActionKind::Measure => "may free",
        ActionKind::MoveAfterRecut => "would free",
        ActionKind::Release
        | ActionKind::DropGpu
        | ActionKind::FewerGpus
        | ActionKind::Move
        | ActionKind::Grow
        | ActionKind::Keep => "frees",
    };
    Some(format!("{verb} {amount}"))
}

/// `move to 1g.10gb, which frees 95 GPU-hours`, for `hours` of those that the Action frees.
pub(crate) fn title_with_gain(decided: &DecidedWorkload, hours: f64) -> String {
    match gain(decided, hours) {
        Some(gain) => format!("{}, which {gain}", title(decided)),
        None => title(decided),
    }
}

/// A sentence on what earlier moves to a smaller size have freed or cost. None if that is next to nothing.
pub(crate) fn saved_remark(decided: &DecidedWorkload) -> Option<String> {
    let hours = decided.hours.saved?;
    if hours.abs() < LEAST_WORTH_SAYING_H {
        return None;
    }
    let verb = if hours < 0.0 { "cost" } else { "saved" };
    Some(format!(
        "Moving to a smaller size has {verb} {}.",
        show_gpu_time(hours.abs())
    ))
}

/// The Action as JSON gives it, with what to do.
pub(super) fn shown(decided: &DecidedWorkload) -> ShownAction {
    ShownAction {
        how: how(decided, Audience::Operator),
        ..decided.shown_action()
    }
}

/// The profile on which one more run would teach the most about the Action. None if there is nothing to try.
pub(crate) fn next_trial(decided: &DecidedWorkload) -> Option<&str> {
    let advice = decided.advice();
    let named = named_candidate(decided)?;
    if decided.action.kind == ActionKind::Keep {
        // The Action names no new size, so the trial is of whichever size might change it.
        let trial = advice.next_trial.as_deref()?;
        if site_lacks(decided, decided.sized.gpu.id(trial)?) {
            return None;
        }
        return Some(trial);
    }
    let can_be_tried = decided.action.ask.is_some() || decided.open_question().is_some();
    let is_untried = named.basis != Basis::Measured || named.memory == Memory::Unknown;
    if can_be_tried && is_untried {
        Some(&named.profile)
    } else {
        None
    }
}

/// A sentence on the next trial, if that is on the size which the Action names. None if the Action is a trial
/// itself, or if the workload runs on that size already.
pub(crate) fn trial_remark(decided: &DecidedWorkload) -> Option<String> {
    let trial = next_trial(decided)?;
    if named_candidate(decided)?.profile != trial || decided.action.kind == ActionKind::Measure {
        return None;
    }
    if decided.advice().current_profile == trial {
        return None;
    }
    Some(format!("One run on {trial} would check the estimate."))
}

/// The ways in which copies could share the named size. None are shown where jobs fail, or cannot have that size.
pub(crate) fn sharing_to_show(decided: &DecidedWorkload) -> &[SharingAdvice] {
    let advice = decided.advice();
    let has_failed = decided.sized.standing.withdrawn().is_some() || advice.is_at_risk();
    let (Some(way), Some(size)) = (advice.sharing.first(), named_size(decided)) else {
        return &[];
    };
    if has_failed
        || way.profile != decided.sized.gpu[size].name
        || decided.action.kind == ActionKind::MoveAfterRecut
    {
        return &[];
    }
    &advice.sharing
}

/// Those at risk first, then those with something to do by their gain, then those that hold most. Unknown hours count
/// as none, and a workload that did not run in the period comes last.
pub(crate) fn by_importance(a: &DecidedWorkload, b: &DecidedWorkload) -> Ordering {
    let is_safe = |decided: &DecidedWorkload| !decided.advice().is_at_risk();
    let is_kept = |decided: &DecidedWorkload| decided.action.kind == ActionKind::Keep;
    let held = |decided: &DecidedWorkload| decided.hours.all.unwrap_or(0.0);
    a.is_outside()
        .cmp(&b.is_outside())
        .then(is_safe(a).cmp(&is_safe(b)))
        .then(is_kept(a).cmp(&is_kept(b)))
        .then(b.savable().total_cmp(&a.savable()))
        .then(held(b).total_cmp(&held(a)))
}
