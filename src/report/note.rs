//! A note to one owner, in words that need no glossary.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::{
    decision::Why,
    hardware::ProfileId,
    model::{
        Kind, Period,
        action::{ActionKind, Mover},
        display::{show_count, show_duration, show_gpu_time, show_percent},
        request::Request,
    },
    tuning::{Advice, advice::Candidate, codes::Metric},
    usage::{self, By, DecidedWorkload, Hours},
};

/// A longer note would not be read.
const MOST_ITEMS: usize = 5;
/// A saving is not worth an owner's time if it is under both a GPU-hour and this part of all that they held.
const TRIFLE: f64 = 0.05;

pub(crate) enum Part {
    Heading(String),
    Text(String),
    List(Vec<String>),
    /// To be copied.
    Line(String),
}

fn summary(sum: Hours, period: Period) -> String {
    let mut text = format!(
        "Your jobs held {}{}.",
        show_gpu_time(sum.held),
        period.named().phrase()
    );
    if sum.read > 0.0 {
        text += &format!(
            " Where we have readings, they kept the GPUs about {} busy.",
            show_percent(sum.busy / sum.read)
        );
    }
    if let Some(idle) = sum.idle.filter(|idle| *idle >= 1.0) {
        text += &format!(
            " For {} of that time, nothing ran at all.",
            show_percent(idle / sum.held)
        );
    }
    if sum.saved >= 1.0 {
        text += &format!(
            " Your earlier changes have freed {} for others. Thank you.",
            show_gpu_time(sum.saved)
        );
    }
    text
}

fn size(candidate: &Candidate) -> String {
    let memory = candidate
        .usable_memory_mib
        .get()
        .map(|mib| format!(" with {:.1} GB of memory", mib / 1024.0))
        .unwrap_or_default();
    if candidate.share >= 1.0 {
        "a whole GPU".into()
    } else {
        format!("a part of a GPU ({:.0}%){memory}", 100.0 * candidate.share)
    }
}

fn what_slows(advice: &Advice, now: &Candidate, new: &Candidate) -> String {
    let longer = |slowdown: f64| (100.0 * (slowdown / now.slowdown - 1.0)).max(0.0).round();
    let text = match advice.metric {
        Metric::DurationS => format!(
            "A run takes about {} today. It should then take about {}, and rarely more than {}.",
            show_duration(now.estimate),
            show_duration(new.estimate),
            show_duration(new.bound_for_target)
        ),
        _ if longer(new.slowdown) == 0.0 => {
            format!(
                "Over all, its work should take no longer, and rarely over {}% longer.",
                longer(new.slowdown_bound)
            )
        }
        _ => format!(
            "Over all, its work should take about {}% longer, and rarely more than {}%.",
            longer(new.slowdown),
            longer(new.slowdown_bound)
        ),
    };
    let (Some(after), Some(before)) = (new.burst_slowdown(), now.burst_slowdown()) else {
        return text;
    };
    let what = if advice.kind == Kind::Session {
        "A cell or a command"
    } else {
        "A request"
    };
    format!(
        "{text} {what} that works the GPU hard may take up to {:.1} times as long.",
        (after / before).max(1.0)
    )
}

fn lines(decided: &DecidedWorkload, profile: ProfileId) -> Vec<Part> {
    let requests = decided.sized.requests(&decided.site, profile);
    let is_only = requests.len() == 1;
    let parts = |request: Request| {
        (!is_only)
            .then(|| Part::Text(format!("For {}:", request.tool)))
            .into_iter()
            .chain([Part::Line(request.text)])
    };
    requests.into_iter().flat_map(parts).collect()
}

fn opening(decided: &DecidedWorkload, new: &Candidate) -> String {
    let (size, instead) = (size(new), "use this in place of its GPU line:");
    match (decided.action.kind, decided.action.why) {
        (ActionKind::Move, _) => format!("It would fit on {size}. To ask for that, {instead}"),
        (_, Some(Why::FailedOnSlice)) => {
            format!("One of its jobs failed on a part of a GPU. To give it {size}, {instead}")
        }
        (ActionKind::Measure, _) => {
            format!(
                "It may fit on {size}, but we have seen only a little of it. Please try this on one run:"
            )
        }
        (_, Some(Why::NoRoom(_))) if !decided.advice().is_at_risk() => {
            format!("It would start sooner on {size}. To ask for that, {instead}")
        }
        _ if decided.sized.standing.left.is_some() => {
            format!("Its jobs keep failing on a part of a GPU. To give it {size}, {instead}")
        }
        (_, Some(Why::Barred(..))) if !decided.advice().is_at_risk() => {
            format!("It can no longer be sent to a part of a GPU. To ask for {size}, {instead}")
        }
        (_, Some(Why::CurrentIsGone)) => {
            format!("The size that it asks for is gone. To ask for {size}, {instead}")
        }
        _ => format!("It is short of time or memory, and needs {size}. Please {instead}"),
    }
}

/// What its figures assume besides the GPU: a batch size, a number of replicas, or Triton's instances.
fn settings(advice: &Advice) -> Vec<Part> {
    let Some(service) = &advice.service else {
        return Vec::new();
    };
    let setting = advice
        .setting
        .map(|setting| setting.to_string())
        .filter(|text| !text.is_empty());
    let replicas = service
        .cheapest()
        .and_then(|option| option.replicas)
        .map(|count| show_count(count as usize, "replica"));
    let needs = replicas.into_iter().chain(setting).join(", ");
    let triton = service
        .triton_config
        .iter()
        .flat_map(|text| [Part::Text("For Triton:".into()), Part::Line(text.clone())]);
    (!needs.is_empty())
        .then(|| Part::Text(format!("Run it with: {needs}.")))
        .into_iter()
        .chain(triton)
        .collect()
}

/// None where there is nothing to ask for today.
fn resize(decided: &DecidedWorkload) -> Option<Vec<Part>> {
    let (sized, advice, ask) = (&decided.sized, decided.advice(), decided.action.ask?);
    let (now, new) = (advice.current()?, sized.candidate(ask)?);
    let remarks = [
        (
            !decided.site.is_known() && new.share < 1.0,
            "We do not know which sizes your cluster offers. Please check that it has this one.",
        ),
        (
            advice.facts.has_unchecked_target,
            "We could not check one of its targets, so please see that it still meets them.",
        ),
        (
            decided.action.mover == Some(Mover::Policy),
            "If your cluster applies our advice by itself, you need do nothing.",
        ),
    ];
    let mut parts = vec![Part::Text(opening(decided, new))];
    parts.extend(lines(decided, ask));
    parts.extend(settings(advice));
    parts.extend(
        remarks
            .into_iter()
            .filter(|(applies, _)| *applies)
            .map(|(_, text)| Part::Text(text.into())),
    );
    if new.share < now.share {
        parts.push(Part::Text(format!(
            "{} To go back, use:",
            what_slows(advice, now, new)
        )));
        parts.extend(lines(decided, sized.current?));
    }
    Some(parts)
}

fn item(decided: &DecidedWorkload) -> Option<Vec<Part>> {
    let text = match decided.action.kind {
        ActionKind::DropGpu | ActionKind::Release => {
            let lines = decided.action.ask.into_iter().flat_map(|ask| lines(decided, ask));
            return Some([Part::Text(decided.how())].into_iter().chain(lines).collect());
        }
        ActionKind::FewerGpus => decided.how(),
        ActionKind::Measure if decided.doubt().is_some() => decided.how(),
        ActionKind::MoveAfterRecut => {
            "It would fit on a part of a GPU, but the cluster has none that is free and open to it yet. Please leave it as it is."
                .into()
        }
        ActionKind::Grow if decided.action.ask.is_none() => {
            "It is short of time or memory, and the cluster has no larger size that it can ask for. Please ask its operators.".into()
        }
        ActionKind::Move | ActionKind::Measure | ActionKind::Grow => return resize(decided),
        ActionKind::Keep => return None,
    };
    Some(vec![Part::Text(text)])
}

fn hours_of(owner: &str, decided: &DecidedWorkload) -> Hours {
    let mut sum = Hours::default();
    decided
        .hours_by(By::Owner)
        .filter(|(name, _)| *name == owner)
        .for_each(|(_, hours)| sum.add(hours));
    sum
}

/// `bob/fit: release, which frees 95 GPU-hours ($190)`
fn title(decided: &DecidedWorkload, name: &str, hours: Hours) -> String {
    let gain = decided
        .gain(hours.savable)
        .map(|gain| format!(", which {gain}"));
    format!("{name}: {}{}", decided.phrase(), gain.unwrap_or_default())
}

fn nothing_to_suggest(sum: Hours) -> &'static str {
    match sum.idle {
        Some(idle) if idle - sum.in_gaps >= (sum.held / 2.0).max(1.0) => {
            "The idle time came in short stretches, so we can name no one job to stop. Please end each job once its work on the GPU is done."
        }
        _ => "We have no change to suggest.",
    }
}

/// The GPU model tells apart the entries of one workload.
fn name_among(decided: &DecidedWorkload, decided_workloads: &[&DecidedWorkload]) -> String {
    let Advice { workload, gpu, .. } = decided.advice();
    let has_namesake = decided_workloads
        .iter()
        .any(|other| other.advice().workload == *workload && other.advice().gpu != *gpu);
    if has_namesake {
        format!("{workload} on {gpu}")
    } else {
        workload.to_string()
    }
}

/// `decided_workloads` are those in which the owner has hours.
fn write(owner: &str, decided_workloads: &[&DecidedWorkload], period: Period) -> Vec<Part> {
    let mut sum = Hours::default();
    decided_workloads
        .iter()
        .for_each(|decided| sum.add(hours_of(owner, decided)));
    let is_urgent = |decided: &DecidedWorkload| {
        decided.action.kind == ActionKind::Grow || decided.sized.standing.watched.is_some()
    };
    let is_trifle =
        |hours: Hours| hours.savable > 0.0 && hours.savable < (TRIFLE * sum.held).min(1.0);
    let is_of_others = |decided: &DecidedWorkload, hours: Hours| {
        decided.action.kind == ActionKind::Release && hours.savable == 0.0
    };
    let all = decided_workloads
        .iter()
        .map(|decided| (*decided, hours_of(owner, decided)))
        .filter(|(decided, hours)| !is_of_others(decided, *hours));
    let worthwhile = all.filter(|(decided, hours)| is_urgent(decided) || !is_trifle(*hours));
    let largest_first = worthwhile.sorted_by(|(_, a), (_, b)| b.savable.total_cmp(&a.savable));
    let items = largest_first
        .filter_map(|(decided, hours)| Some((decided, hours, item(decided)?)))
        .collect_vec();
    let count = items.len();
    let shown = items
        .into_iter()
        .enumerate()
        .filter(|(at, (decided, ..))| *at < MOST_ITEMS || is_urgent(decided));
    let (mut list, mut details) = (Vec::new(), Vec::new());
    for (number, (_, (decided, hours, item))) in (1..).zip(shown) {
        let name = name_among(decided, decided_workloads);
        list.push(format!("{number}. {}", title(decided, &name, hours)));
        details.push(Part::Heading(format!(
            "{number}. {name} held {}",
            decided.worth(hours.held)
        )));
        details.extend(item);
    }
    let left_out = (count > list.len())
        .then(|| Part::Text(format!("These are the largest {} of {count}.", list.len())));
    let list = if list.is_empty() {
        Part::Text(nothing_to_suggest(sum).into())
    } else {
        Part::List(list)
    };
    [
        Part::Text(format!("Hello {owner},")),
        Part::Text(summary(sum, period)),
        list,
    ]
    .into_iter()
    .chain(left_out)
    .chain(details)
    .collect()
}

/// A note for each owner for whom `is_wanted` holds.
pub(crate) fn to_owners(
    all: &[DecidedWorkload],
    is_wanted: impl Fn(&str) -> bool,
) -> Vec<(&str, Vec<Part>)> {
    let (mut by_owner, period) = (
        BTreeMap::<&str, Vec<&DecidedWorkload>>::new(),
        usage::period_of(all),
    );
    for decided in all {
        for owner in decided
            .hours_by(By::Owner)
            .map(|(owner, _)| owner)
            .unique()
            .filter(|owner| is_wanted(owner))
        {
            by_owner.entry(owner).or_default().push(decided);
        }
    }
    by_owner
        .into_iter()
        .map(|(owner, decided_workloads)| (owner, write(owner, &decided_workloads, period)))
        .collect()
}

pub(crate) fn as_text(parts: &[Part]) -> String {
    let text = |part: &Part| match part {
        Part::Heading(text) => format!("{text}\n{}\n", "-".repeat(text.chars().count().min(72))),
        Part::Text(text) => format!("{text}\n"),
        Part::List(items) => format!("{}\n", items.join("\n")),
        Part::Line(text) => format!("    {}\n", text.replace('\n', "\n    ")),
    };
    parts.iter().map(text).join("\n")
}
