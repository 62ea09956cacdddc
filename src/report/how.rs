//! How to carry out each Action, for an operator or an owner: what to do, and then why. It decides nothing.

use super::{
    action::{is_blocked, named_candidate, named_size, site_lacks, size_name},
    reasons::{self, wording},
    sizes,
    words::{Audience, Wording, size_noun},
};
use crate::{
    decision::routes,
    model::{
        Kind, Reason,
        action::{ActionKind, Mover},
        codes::{Metric, Origin, Verdict},
        display::{sentence, show_count, show_duration, show_memory},
        reason::SpeedCheck,
        run::CONTEXT_MIB,
    },
    tuning::advice::{Idleness, OpenQuestion, Surplus, UnusedGpus},
    usage::DecidedWorkload,
};

/// For an owner whose request the policy may rewrite.
pub(super) const NOTHING_TO_DO_UNDER_POLICY: &str =
    "If your cluster applies our advice by itself, you need do nothing.";

/// What to do, in a few sentences. None if the audience has nothing to do.
pub(crate) fn how(decided: &DecidedWorkload, audience: Audience) -> Option<String> {
    let sentences = match decided.action.kind {
        ActionKind::DropGpu => vec![
            "Take the GPU out of its request.".into(),
            "It never used its GPU, so nothing should get slower.".into(),
        ],
        ActionKind::Release => release(decided, audience),
        ActionKind::FewerGpus => fewer_gpus(decided),
        ActionKind::Move => move_to_slice(decided, audience),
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
    if advice.kind == Kind::Service || advice.facts.is_llm_server {
        sentences.push("Scale it to zero replicas while nobody calls it.".into());
    } else if advice.may_be_vllm() {
        sentences.push("If it is a server, stop it while nobody calls it.".into());
    } else if advice.kind == Kind::Session {
        sentences.push("Close it when it is not in use.".into());
        // Kubernetes refuses a time limit on the pods of a Deployment or a StatefulSet, as many notebooks are.
        if audience == Audience::Operator {
            sentences.push("An idle culler would close all unused sessions.".into());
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
            "If it is vLLM and others can share its GPU, it can instead be put to sleep (see vLLM's sleep mode), which frees most of its memory."
                .into(),
        );
    }
    if let Some(idleness) = advice.facts.idleness {
        sentences.extend(counted_gaps(idleness));
        sentences.extend(uncounted_gaps(idleness, audience));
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
fn uncounted_gaps(idleness: Idleness, audience: Audience) -> Option<String> {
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
    if audience == Audience::Owner {
        return Some(format!("{runs} sat idle for four hours or more."));
    }
    Some(format!(
        "{runs} sat idle for four hours or more. Over half of such jobs are used again later, so check before you stop one."
    ))
}

fn fewer_gpus(decided: &DecidedWorkload) -> Vec<String> {
    let Some(surplus) = decided.surplus() else {
        return Vec::new();
    };
    let evidence = wording(reasons::reason_of_surplus(surplus), decided).fact;
    match surplus {
        Surplus::Gpus(unused) => {
            let needed = show_count(unused.needed as usize, "GPU");
            let mut sentences = vec![
                format!("Ask for {needed} in place of {}.", unused.held),
                sentence(&evidence),
            ];
            if unused.spans_nodes {
                sentences.push(
                    "It spans nodes, so take out any other count of GPUs, and ask for no more nodes than GPUs, if its CPUs and RAM fit on those."
                        .into(),
                );
            }
            match memory_on_unused_gpus(unused) {
                Some(caution) => {
                    sentences.push(caution);
                    sentences.extend(slice_for_the_one_gpu(decided, false));
                }
                None => sentences.extend(slice_for_the_one_gpu(decided, decided.advice().firm)),
            }
            sentences
        }
        Surplus::Replicas(spare) => {
            let needed = show_count(spare.needed as usize, "replica");
            vec![
                format!("Run {needed} in place of {}.", spare.running),
                sentence(&evidence),
                "Keep more if its replicas do different work, or if it must survive the loss of one.".into(),
            ]
        }
    }
}

/// None unless a GPU that did no work held more than a CUDA context does.
fn memory_on_unused_gpus(unused: UnusedGpus) -> Option<String> {
    let mib = unused.peak_on_unused_mib.filter(|mib| *mib > CONTEXT_MIB)?;
    Some(format!(
        "An unused GPU held {}, which TensorFlow and JAX take unasked. If it stores data there, try one run first.",
        show_memory(mib)
    ))
}

/// None unless the workload uses one GPU of several, and that GPU's work would fit on a slice.
fn slice_for_the_one_gpu(decided: &DecidedWorkload, is_sure: bool) -> Option<String> {
    let advice = decided.advice();
    if !advice.must_ask_for_fewer_gpus_first() || advice.verdict != Verdict::Shrink {
        return None;
    }
    let verb = if is_sure { "would" } else { "may" };
    let slice = advice.profile.as_deref()?;
    Some(format!(
        "After that, its work {verb} also fit on a {slice}."
    ))
}

/// For a service with a rate, this includes the replicas, since one alone would not keep up.
fn ask_for_size(decided: &DecidedWorkload) -> String {
    let advice = decided.advice();
    let change = format!(
        "{} in place of {}",
        size_name(decided),
        advice.current_profile
    );
    // The replicas were counted for the advised size alone.
    if decided.action.ask == decided.sized.advised()
        && let Some(needs) = sizes::service_needs(advice)
    {
        return format!("Ask for {change}, and run it with: {needs}.");
    }
    format!("Ask for {change}.")
}

/// What nobody should miss before giving a workload less.
fn cautions(decided: &DecidedWorkload) -> Vec<String> {
    reasons::all(decided)
        .into_iter()
        .filter(|reason| reasons::warns_against_less(*reason, decided))
        .map(|reason| wording(reason, decided).sentences(Audience::Owner))
        .collect()
}

/// None if no request is to change.
fn who(decided: &DecidedWorkload) -> Option<String> {
    let sentence = match decided.action.mover? {
        Mover::Policy => "The policy makes this change, where it runs with --mode apply.",
        Mover::Owner => "Its owner must make this change.",
    };
    Some(sentence.into())
}

fn move_to_slice(decided: &DecidedWorkload, audience: Audience) -> Vec<String> {
    let mut sentences = vec![ask_for_size(decided)];
    sentences.extend(cautions(decided));
    if audience == Audience::Operator {
        sentences.extend(who(decided));
    } else if decided.action.mover == Some(Mover::Policy) {
        sentences.push(NOTHING_TO_DO_UNDER_POLICY.into());
    }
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
    let mut sentences = vec![format!("Try one run on {}.", size_name(decided))];
    sentences.extend(cautions(decided));
    sentences
}

/// How to supply a missing reading or name. An owner hears of it only if they can supply it.
fn settle(question: OpenQuestion, decided: &DecidedWorkload, audience: Audience) -> Vec<String> {
    let size = if site_lacks(decided, question.profile) {
        "a slice"
    } else {
        &decided.sized.gpu[question.profile].name
    };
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
            size_name(decided)
        ),
        None => "Read the failed job's log, since no larger size is open to it.".into(),
    };
    vec![
        step,
        sentence(&wording(Reason::FailedOnSlice, decided).fact),
    ]
}

fn grow(decided: &DecidedWorkload, audience: Audience) -> Vec<String> {
    let why = decided.action.why;
    let mut sentences = Vec::new();
    if decided.action.ask.is_some() {
        sentences.push(ask_for_size(decided));
    }
    sentences.extend(why_too_small(decided, audience));
    if let Some(why) = why
        && why != Reason::FailedOnSlice
    {
        sentences.push(wording(why, decided).sentences(audience));
    } else if decided.action.ask.is_none() {
        let size = size_noun(&decided.sized, named_size(decided));
        sentences.push(format!("It needs a {size}, but none is open to it today."));
    }
    sentences.extend(no_fit(decided, audience));
    if audience == Audience::Operator {
        sentences.extend(who(decided));
    }
    sentences
}

/// What shows that the current size will not do. What happened there comes before what is only estimated.
/// None if the current size would do, or if the named size has the same obstacle.
pub(super) fn why_too_small(decided: &DecidedWorkload, audience: Audience) -> Option<String> {
    let advice = decided.advice();
    let fails_here = advice
        .reasons
        .leading
        .iter()
        .find(|reason| matches!(reason, Reason::FailsHere { .. }));
    let on_current = advice.current().map(|current| current.reason);
    let reason = if matches!(
        on_current,
        Some(Reason::OutOfMemory { .. } | Reason::KeepsFailing { .. })
    ) {
        on_current?
    } else if let Some(reason) = fails_here {
        *reason
    } else if decided.action.why == Some(Reason::FailedOnSlice) {
        Reason::FailedOnSlice
    } else if advice.is_at_risk() && !advice.current()?.qualifies {
        on_current?
    } else {
        return None;
    };
    if named_candidate(decided).is_some_and(|named| named.reason == reason) {
        return None;
    }
    Some(wording(reason, decided).sentences(audience))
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
        Reason::EveryRunTimedOut | Reason::LatestRunTimedOut => with_longer_time_limit(obstacle, None, decided),
        Reason::OutOfMemory { .. } | Reason::MemoryBelowPeak { .. } | Reason::MemoryBelowDeclared { .. } => {
            obstacle.owner_can("make it use less memory, such as by a smaller batch, or run it on a GPU model with more")
        }
        Reason::PeakUnknown { .. } => obstacle.owner_can("one run there will tell"),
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
    let looser = format!("{beyond} {}", metric.show(speed.worst()));
    let make_faster = "make the job faster, or run it on a faster GPU model";
    match speed.limit.origin {
        Origin::TimeLimit if metric == Metric::DurationS => with_longer_time_limit(obstacle, Some(speed.worst()), decided),
        Origin::TimeLimit => with_longer_time_limit(obstacle, None, decided),
        Origin::Job => obstacle.owner_can(format!(
            "set its own target (MIGTUNE_TARGET, its comment or its annotation) to {looser}, or make the job faster"
        )),
        Origin::TargetsFile | Origin::Default => obstacle.owner_can(make_faster).operator_can(
            format!("if it can wait, set its target in the targets file to {looser}"),
        ),
        Origin::Request | Origin::Flags => obstacle
            .owner_can(make_faster)
            .operator_can(format!("if it can wait, give a target of {looser}")),
    }
}

/// Adds that the job needs a longer time limit, unless its partition would refuse that. `needed_s` is None if the job's
/// length is not known, and then any limit above today's is worth a try.
fn with_longer_time_limit(
    obstacle: Wording,
    needed_s: Option<f64>,
    decided: &DecidedWorkload,
) -> Wording {
    let sized = &decided.sized;
    let route = named_size(decided).map(|size| routes::best_route(sized, &decided.site, size));
    if let Some(most_s) = route.and_then(|route| route.limits.max_time_s)
        && let Some(wanted_s) = needed_s.or(sized.jobs.usual_request.time_limit_s)
        && wanted_s >= most_s
    {
        let most = show_duration(most_s);
        return obstacle
            .owner_can(format!("its partition allows no more than {most}, so checkpoint it and split it into several jobs"))
            .operator_can("raising the partition's MaxTime would do too");
    }
    let mut fix = format!("raise its time limit{}", time_limit_setting(decided));
    if let Some(needed_s) = needed_s {
        fix += &format!(" to over {}", show_duration(needed_s));
    }
    obstacle.owner_can(fix)
}
