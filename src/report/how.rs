//! How to carry out each Action, for an operator or an owner: what to do, and then why. It decides nothing.

use super::{
    action::{is_blocked, named_candidate, named_size},
    reasons::wording,
    words::{Audience, Wording},
};
use crate::{
    model::{
        Kind, Reason,
        action::{ActionKind, Mover},
        codes::{Metric, Origin, Verdict},
        display::{sentence, show_count, show_duration, show_percent},
        reason::SpeedCheck,
    },
    tuning::{
        advice::{Idleness, OpenQuestion},
        reasons::for_size,
    },
    usage::DecidedWorkload,
};

/// What to do, in a few sentences. None if the audience has nothing to do.
pub(crate) fn how(decided: &DecidedWorkload, audience: Audience) -> Option<String> {
    let sentences = match decided.action.kind {
        ActionKind::DropGpu => vec![
            "Take the GPU out of its request.".into(),
            "It never used its GPU, so nothing should get slower.".into(),
        ],
        ActionKind::Release => release(decided, audience),
        ActionKind::FewerGpus => fewer_gpus(decided),
        ActionKind::Move => move_to_slice(decided),
        ActionKind::MoveAfterRecut => await_slice(decided, audience),
        ActionKind::Measure => measure(decided, audience),
        ActionKind::Grow => grow(decided, audience),
        ActionKind::Keep => Vec::from_iter(no_fit(decided, audience)),
    };
    if sentences.is_empty() {
        return None;
    }
    Some(sentences.join(" "))
}

/// The name of the size that the Action is about.
fn size(decided: &DecidedWorkload) -> &str {
    named_candidate(decided).map_or("another size", |slice| &slice.profile)
}

/// ` (--time)`, or nothing where the workload's scheduler is not known.
fn time_limit_setting(decided: &DecidedWorkload) -> String {
    match decided.advice().request_style.scheduler {
        Some(scheduler) => format!(" ({})", scheduler.requesting().time_limit_setting()),
        None => String::new(),
    }
}

fn release(decided: &DecidedWorkload, audience: Audience) -> Vec<String> {
    let advice = decided.advice();
    let setting = time_limit_setting(decided);
    let has_woken = advice
        .facts
        .idleness
        .is_some_and(|idleness| idleness.wakes > 0);
    let mut sentences = Vec::<String>::new();
    if advice.may_be_vllm() || advice.kind == Kind::Service {
        sentences.push("Scale it to zero replicas while nobody calls it.".into());
    } else if advice.kind == Kind::Session {
        sentences.push(format!(
            "Close it when it is not in use, or give it a time limit{setting}."
        ));
        if audience == Audience::Operator {
            sentences.push("You can also add an idle culler, which closes unused sessions.".into());
        }
    } else if has_woken {
        sentences.push("Find what it waits for, and move that step to a job without a GPU.".into());
        sentences.push("A time limit would kill it in mid-run.".into());
    } else {
        sentences.push("End it when its work is done.".into());
        sentences.push(format!(
            "A time limit{setting} does that, if it is longer than the longest run that works."
        ));
    }
    if advice.may_be_vllm() {
        sentences.push(
            "Where others can share its GPU, vLLM's sleep mode (--enable-sleep-mode) frees most of its memory, and wakes faster."
                .into(),
        );
    }
    if let Some(idleness) = advice.facts.idleness {
        sentences.extend(counted_gaps(idleness));
        sentences.extend(uncounted_gaps(idleness));
    }
    sentences
}

/// None if no run's gaps were counted.
fn counted_gaps(Idleness { gaps, wakes, .. }: Idleness) -> Option<String> {
    match (gaps, wakes) {
        (0, _) => None,
        (1, 0) => Some("It sat idle for four hours or more once, and never woke again.".into()),
        (1, _) => Some("It sat idle for four hours or more once, and then woke again.".into()),
        _ => Some(format!(
            "It sat idle for four hours or more {gaps} times, and woke again after {wakes} of them."
        )),
    }
}

/// For the runs of which only the total idle time is known. None if there are none.
fn uncounted_gaps(idleness: Idleness) -> Option<String> {
    if idleness.runs == 0 {
        return None;
    }
    let runs = show_count(
        idleness.runs,
        if idleness.gaps > 0 {
            "other run"
        } else {
            "run"
        },
    );
    if idleness.runs_that_worked == 0 {
        return Some(format!(
            "{runs} sat idle for four hours or more, and never worked."
        ));
    }
    Some(format!(
        "{runs} sat idle for four hours or more. Over half of such jobs are used again later, so check before you stop one."
    ))
}

fn fewer_gpus(decided: &DecidedWorkload) -> Vec<String> {
    let mut sentences =
        vec!["Try one run on half as many GPUs, if its model fits in their memory.".to_string()];
    if let Some(activity) = decided.advice().activity {
        sentences.push(format!("It keeps them {} busy.", show_percent(activity)));
    }
    sentences
}

fn ask_for_size(decided: &DecidedWorkload) -> String {
    format!(
        "Ask for {} in place of {}.",
        size(decided),
        decided.advice().current_profile
    )
}

/// A reason's fact as a sentence, without its fixes.
fn fact_of(reason: Reason, decided: &DecidedWorkload) -> String {
    sentence(&wording(reason, decided).fact)
}

/// None unless the named size slows the workload's bursts.
fn bursts(decided: &DecidedWorkload) -> Option<String> {
    let reason = for_size::bursts(named_candidate(decided)?, named_size(decided)?)?;
    Some(fact_of(reason, decided))
}

/// None if no request is to change.
fn who(decided: &DecidedWorkload) -> Option<String> {
    let sentence = match decided.action.mover? {
        Mover::Policy => "The policy makes this change, where it runs with --mode apply.",
        Mover::Owner => "Its owner must make this change.",
    };
    Some(sentence.into())
}

fn move_to_slice(decided: &DecidedWorkload) -> Vec<String> {
    let mut sentences = vec![ask_for_size(decided)];
    sentences.extend(bursts(decided));
    sentences.extend(who(decided));
    sentences
}

/// For a workload that cannot have the size that it is to go to. An owner hears of it only if they can clear the way.
fn await_slice(decided: &DecidedWorkload, audience: Audience) -> Vec<String> {
    let Some(why) = decided.action.why else {
        return Vec::new();
    };
    let obstacle = wording(why, decided);
    if audience == Audience::Owner && obstacle.owner_fix.is_none() {
        return Vec::new();
    }
    let mut sentences = vec![obstacle.sentences(audience)];
    if matches!(why, Reason::NotCutYet { .. } | Reason::NoRoom { .. }) {
        sentences.push("`migtune plan` says whether a recut would pay.".into());
    } else if obstacle.owner_fix.is_none()
        && (obstacle.operator_fix.is_none() || !is_blocked(decided))
    {
        sentences.push("Leave its request as it is for now.".into());
    }
    sentences
}

fn measure(decided: &DecidedWorkload, audience: Audience) -> Vec<String> {
    if let Some(question) = decided.open_question() {
        return settle(question, decided, audience);
    }
    if decided.action.ideal == Some(decided.sized.gpu.whole()) {
        return rule_out_slice(decided);
    }
    let mut sentences = vec![format!("Try one run on {}.", size(decided))];
    if let Some(reason) = decided.advice().reasons.not_firm {
        sentences.push(fact_of(reason, decided));
    }
    sentences.extend(bursts(decided));
    sentences
}

/// How to supply a missing reading or name. An owner hears of it only if they can supply it.
fn settle(question: OpenQuestion, decided: &DecidedWorkload, audience: Audience) -> Vec<String> {
    let size = &decided.sized.gpu[question.profile].name;
    let mut missing = wording(question.reason, decided);
    if audience == Audience::Owner && missing.owner_fix.is_none() {
        return Vec::new();
    }
    missing.fact = if matches!(question.reason, Reason::UnlikeJobs { .. }) {
        format!("{}, which would fit on {size}", missing.fact)
    } else {
        format!("it may fit on {size}, but {}", missing.fact)
    };
    vec![missing.sentences(audience)]
}

/// For a workload whose job has just failed on its slice, for no reason that the records show.
fn rule_out_slice(decided: &DecidedWorkload) -> Vec<String> {
    let step = match decided.action.ask {
        Some(_) => format!(
            "Run it once on {}, which will show whether the slice was the cause.",
            size(decided)
        ),
        None => "Read the failed job's log, since no larger size is open to it.".into(),
    };
    vec![step, fact_of(Reason::FailedOnSlice, decided)]
}

fn grow(decided: &DecidedWorkload, audience: Audience) -> Vec<String> {
    let advice = decided.advice();
    let mut sentences = Vec::new();
    if decided.action.ask.is_some() {
        sentences.push(ask_for_size(decided));
    }
    if advice.is_at_risk()
        && let Some(current) = advice.current()
        && !current.qualifies
        && named_candidate(decided).is_none_or(|named| named.reason != current.reason)
    {
        sentences.push(fact_of(current.reason, decided));
    }
    if let Some(why) = decided.action.why {
        sentences.push(wording(why, decided).sentences(audience));
    }
    sentences.extend(no_fit(decided, audience));
    sentences.extend(who(decided));
    sentences
}

/// Why even the named size will not do, and the way out. None unless the workload fits on no size.
pub(super) fn no_fit(decided: &DecidedWorkload, audience: Audience) -> Option<String> {
    let advice = decided.advice();
    if advice.verdict != Verdict::NoFit {
        return None;
    }
    let reason = if advice.has_rate() {
        Reason::NoSettingFits
    } else {
        named_candidate(decided)?.reason
    };
    Some(with_way_out(reason, decided).sentences(audience))
}

/// The words for a reason why no size will do, always with something that the owner can do.
fn with_way_out(reason: Reason, decided: &DecidedWorkload) -> Wording {
    let obstacle = wording(reason, decided);
    match reason {
        Reason::TooSlow { speed, .. } | Reason::TooCloseToTarget { speed, .. } | Reason::SpeedUnknown { speed, .. } => {
            with_looser_limit(obstacle, speed, decided)
        }
        Reason::EveryRunTimedOut | Reason::LatestRunTimedOut => {
            obstacle.owner_can(format!("raise its time limit{}", time_limit_setting(decided)))
        }
        Reason::OutOfMemory { .. } | Reason::MemoryBelowPeak { .. } | Reason::MemoryBelowDeclared { .. } => {
            obstacle.owner_can("make it use less memory, such as by a smaller batch, or run it on a GPU model with more")
        }
        _ if obstacle.owner_fix.is_some() => obstacle,
        _ => obstacle.owner_can("lighten its load, or run it on a larger GPU model"),
    }
}

/// Adds the limit that a job would meet. Who can set that depends on where the limit came from.
fn with_looser_limit(obstacle: Wording, speed: SpeedCheck, decided: &DecidedWorkload) -> Wording {
    let metric = speed.limit.metric;
    let beyond = if metric == Metric::Throughput {
        "below"
    } else {
        "over"
    };
    let looser = format!("{beyond} {}", metric.show(speed.worst));
    let make_faster = "make the job faster, or run it on a faster GPU model";
    match speed.limit.origin {
        Origin::TimeLimit => {
            let mut fix = format!("raise its time limit{}", time_limit_setting(decided));
            if metric == Metric::DurationS {
                fix += &format!(" to over {}", show_duration(speed.worst));
            }
            obstacle.owner_can(fix)
        }
        Origin::Job => obstacle.owner_can(format!(
            "set its own target to {looser}, or make the job faster"
        )),
        Origin::TargetsFile | Origin::Default => obstacle.owner_can(make_faster).operator_can(
            format!("if it can wait, set its target in the targets file to {looser}"),
        ),
        Origin::Request | Origin::Flags => obstacle
            .owner_can(make_faster)
            .operator_can(format!("if it can wait, give a target of {looser}")),
    }
}
