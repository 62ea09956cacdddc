//! A note to one owner, in words that need no glossary. It tells an owner only what an owner can do.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{
    action::{site_lacks, title_with_gain, worth},
    how::{NOTHING_TO_DO_UNDER_POLICY, how, no_fit, why_too_small},
    reasons, requests, sizes,
    words::{Audience, show_factor},
};
use crate::{
    hardware::ProfileId,
    model::{
        Kind, Period, Reason,
        action::{ActionKind, Mover},
        codes::Metric,
        display::{sentence, show_duration, show_gpu_time, show_memory, show_percent},
        plan::{Move, Plan},
        request::Request,
    },
    schedulers::{Scheduler, kubernetes::requests::WHERE_LINES_GO},
    tuning::{Advice, advice::Candidate},
    usage::{self, By, DecidedWorkload, Hours},
};

/// A longer note would not be read.
const MOST_ITEMS: usize = 5;
/// A saving is not worth an owner's time if it is under both a GPU-hour and this part of all that they held.
const TRIFLE: f64 = 0.05;

/// One block of a note, which is then laid out as text or as HTML.
#[derive(Debug, PartialEq)]
pub(crate) enum NotePart {
    Heading(String),
    Text(String),
    List(Vec<String>),
    /// To be copied.
    Line(String),
}

/// The note to one owner.
pub(crate) struct Note<'a> {
    pub owner: &'a str,
    pub parts: Vec<NotePart>,
    /// Whether the note asks its owner to do anything.
    pub has_something_to_do: bool,
}

/// One thing that an owner is asked to do.
struct NoteItem<'a> {
    decided: &'a DecidedWorkload,
    /// The owner's own part of the workload's hours.
    hours: Hours,
    parts: Vec<NotePart>,
}

/// A note for each owner for whom `is_wanted` holds. If `plan` is to be applied, a note warns of each size that it takes
/// away.
pub(crate) fn to_owners<'a>(
    all: &'a [DecidedWorkload],
    plan: Option<&Plan>,
    is_wanted: impl Fn(&str) -> bool,
) -> Vec<Note<'a>> {
    let redirected = match plan {
        Some(plan) if plan.may_be_rolled_out() => plan.redirected(),
        _ => &[],
    };
    let mut by_owner = BTreeMap::<&str, Vec<&DecidedWorkload>>::new();
    for decided in all {
        for owner in decided.hours_by(By::Owner).map(|(owner, _)| owner).unique() {
            if is_wanted(owner) {
                by_owner.entry(owner).or_default().push(decided);
            }
        }
    }
    let period = usage::period_of(all);
    by_owner
        .into_iter()
        .map(|(owner, workloads)| write(owner, &workloads, period, redirected))
        .collect()
}

pub(crate) fn as_text(parts: &[NotePart]) -> String {
    let text = |part: &NotePart| match part {
        NotePart::Heading(text) => {
            format!("{text}\n{}\n", "-".repeat(text.chars().count().min(72)))
        }
        NotePart::Text(text) => format!("{text}\n"),
        NotePart::List(items) => format!("{}\n", items.join("\n")),
        NotePart::Line(text) => format!("    {}\n", text.replace('\n', "\n    ")),
    };
    parts.iter().map(text).join("\n")
}

/// `workloads` are those in which the owner has hours.
fn write<'a>(
    owner: &'a str,
    workloads: &[&DecidedWorkload],
    period: Period,
    redirected: &[Move],
) -> Note<'a> {
    let mut sum = Hours::default();
    for decided in workloads {
        sum.add(hours_of(owner, decided));
    }
    let items = items(owner, workloads, sum);
    let count = items.len();

    let mut list = Vec::new();
    let mut details = Vec::new();
    for (rank, item) in items.into_iter().enumerate() {
        if rank >= MOST_ITEMS && !is_urgent(item.decided) {
            continue;
        }
        let number = list.len() + 1;
        let name = name_among(item.decided, workloads);
        list.push(format!(
            "{number}. {name}: {}",
            title_with_gain(item.decided, item.hours.savable)
        ));
        details.push(NotePart::Heading(format!(
            "{number}. {name} held {}",
            worth(item.decided, item.hours.held)
        )));
        details.extend(proposed_change(item.decided, redirected));
        details.extend(item.parts);
    }

    let mut note = vec![
        NotePart::Text(format!("Hello {owner},")),
        NotePart::Text(summary(sum, period)),
    ];
    let listed = list.len();
    if listed == 0 {
        note.push(NotePart::Text(nothing_to_suggest(sum).into()));
    } else {
        note.push(NotePart::List(list));
    }
    if listed < count {
        note.push(NotePart::Text(format!(
            "These are the largest {listed} of {count}."
        )));
    }
    note.extend(details);
    Note {
        owner,
        parts: note,
        has_something_to_do: listed > 0,
    }
}

/// Warns that the size which the note names for a workload may soon be gone. None unless `redirected` has the workload.
fn proposed_change(decided: &DecidedWorkload, redirected: &[Move]) -> Option<NotePart> {
    let advice = decided.advice();
    let change = redirected
        .iter()
        .find(|change| advice.workload == change.workload && advice.gpu == change.gpu)?;
    Some(NotePart::Text(format!(
        "A change to the cluster's GPUs is proposed, and it would remove the size below ({}). \
         Please ask the cluster's operators before you edit your script.",
        change.from
    )))
}

/// What is worth the owner's time, with the largest gain first. `sum` is all that the owner held.
fn items<'a>(owner: &str, workloads: &[&'a DecidedWorkload], sum: Hours) -> Vec<NoteItem<'a>> {
    let least_saving = (TRIFLE * sum.held).min(1.0);
    let mut items = Vec::new();
    for decided in workloads {
        let hours = hours_of(owner, decided);
        let only_others_wasted = matches!(
            decided.action.kind,
            ActionKind::Release | ActionKind::FewerGpus
        ) && hours.savable == 0.0;
        let is_trifle = hours.savable > 0.0 && hours.savable < least_saving;
        if only_others_wasted || (is_trifle && !is_urgent(decided)) {
            continue;
        }
        if let Some(parts) = what_to_do(decided) {
            items.push(NoteItem {
                decided,
                hours,
                parts,
            });
        }
    }
    items.sort_by(|a, b| b.hours.savable.total_cmp(&a.hours.savable));
    items
}

/// Whether jobs are late or failing, which an owner must hear of however little it frees.
fn is_urgent(decided: &DecidedWorkload) -> bool {
    decided.action.kind == ActionKind::Grow
        || decided.advice().is_at_risk()
        || decided.sized.standing.watched.is_some()
}

fn hours_of(owner: &str, decided: &DecidedWorkload) -> Hours {
    let mut sum = Hours::default();
    for (name, hours) in decided.hours_by(By::Owner) {
        if name == owner {
            sum.add(hours);
        }
    }
    sum
}

/// A workload's name, with its GPU model if the owner has run it on several.
fn name_among(decided: &DecidedWorkload, workloads: &[&DecidedWorkload]) -> String {
    let Advice { workload, gpu, .. } = decided.advice();
    let has_namesake = workloads
        .iter()
        .any(|other| other.advice().workload == *workload && other.advice().gpu != *gpu);
    if has_namesake {
        format!("{workload} on {gpu}")
    } else {
        workload.to_string()
    }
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
    if let Some(idle) = sum.idle
        && idle >= 1.0
    {
        text += &format!(
            " For {} of that time, a GPU had nothing to do.",
            show_percent(idle / sum.held)
        );
    }
    // The policy may have made these moves, so the owner is not thanked for them.
    if sum.saved >= 1.0 {
        text += &format!(
            " Running on parts of a GPU has freed {} for others.",
            show_gpu_time(sum.saved)
        );
    }
    text
}

fn nothing_to_suggest(sum: Hours) -> &'static str {
    let in_short_stretches = sum.idle.map_or(0.0, |idle| idle - sum.in_gaps);
    if in_short_stretches >= (sum.held / 2.0).max(1.0) {
        "The idle time came in short stretches, so we can name no one job to stop. Please end each job once its work on the GPU is done."
    } else {
        "We have no change to suggest."
    }
}

/// None if the owner can do nothing about the Action.
fn what_to_do(decided: &DecidedWorkload) -> Option<Vec<NotePart>> {
    if let Some(size) = requests::size_to_ask_for(decided) {
        return Some(
            resize(decided, size).unwrap_or_else(|| resize_without_estimates(decided, size)),
        );
    }
    let mut text = how(decided, Audience::Owner)?;
    if decided.action.kind == ActionKind::Grow {
        text += " If you cannot mend that yourself, please ask the cluster's operators.";
    }
    let mut parts = vec![NotePart::Text(text)];
    if decided.surplus().is_some() {
        parts.extend(as_parts(requests::to_paste(decided, false)));
    }
    Some(parts)
}

/// How to ask for another size, what it changes, and how to go back. None if either size has no estimate.
fn resize(decided: &DecidedWorkload, size: ProfileId) -> Option<Vec<NotePart>> {
    let advice = decided.advice();
    let now = advice.current()?;
    let new = decided.sized.candidate(size)?;
    let mut parts = vec![NotePart::Text(opening(decided, new))];
    parts.extend(lines(decided, size));
    parts.extend(settings(decided));
    parts.extend(remarks(decided, new).into_iter().map(NotePart::Text));
    if new.share < now.share {
        let mut text = what_slows(advice, now, new);
        let current = decided.sized.current?;
        if site_lacks(decided, current) {
            parts.push(NotePart::Text(text));
        } else {
            text += " To go back, use:";
            parts.push(NotePart::Text(text));
            parts.extend(lines(decided, current));
        }
    }
    Some(parts)
}

/// For a workload that cannot be sized, and must still leave its size.
fn resize_without_estimates(decided: &DecidedWorkload, size: ProfileId) -> Vec<NotePart> {
    let mut parts = Vec::from_iter(how(decided, Audience::Owner).map(NotePart::Text));
    parts.extend(lines(decided, size));
    parts
}

fn describe_size(slice: &Candidate) -> String {
    if slice.share >= 1.0 {
        return "a whole GPU".into();
    }
    let mut text = format!("a part of a GPU ({})", show_percent(slice.share));
    if let Some(mib) = slice.usable_memory_mib.get() {
        text += &format!(" with {} of memory", show_memory(mib));
    }
    text
}

/// Why the request is to change, leading up to its line.
fn opening(decided: &DecidedWorkload, new: &Candidate) -> String {
    let size = describe_size(new);
    let instead = "use this in place of its GPU line:";
    let why = decided.action.why;
    let is_at_risk = decided.advice().is_at_risk();
    if decided.action.kind == ActionKind::Move {
        format!("It would fit on {size}. To ask for that, {instead}")
    } else if why == Some(Reason::FailedOnSlice) {
        format!("One of its jobs failed on a part of a GPU. To give it {size}, {instead}")
    } else if decided.action.kind == ActionKind::Measure {
        format!("It may fit on {size}, but we cannot be sure yet. Please try this on one run:")
    } else if !is_at_risk && matches!(why, Some(Reason::NoRoom { .. })) {
        format!("It would start sooner on {size}. To ask for that, {instead}")
    } else if decided.sized.standing.ruled_out.is_some() {
        format!("Its jobs keep failing on a part of a GPU. To give it {size}, {instead}")
    } else if why == Some(Reason::CurrentProfileIsGone) {
        format!("The size that it asks for is gone. To ask for {size}, {instead}")
    } else if why == Some(Reason::CurrentProfileOutOfService) {
        format!(
            "The size that it asks for is out of service for now. To ask for {size} meanwhile, {instead}"
        )
    } else if let Some(cause) = why_too_small(decided, Audience::Owner) {
        format!("{cause} To give it {size}, {instead}")
    } else {
        format!("It can no longer have the part of a GPU that it had. To ask for {size}, {instead}")
    }
}

/// The lines that ask for a size.
fn lines(decided: &DecidedWorkload, size: ProfileId) -> Vec<NotePart> {
    as_parts(requests::for_size(&decided.sized, &decided.site, size))
}

/// Each request, under its tool's name if there are several.
fn as_parts(requests: Vec<Request>) -> Vec<NotePart> {
    let has_several = requests.len() > 1;
    let mut parts = Vec::new();
    for request in requests {
        if has_several {
            parts.push(NotePart::Text(format!("For {}:", request.tool)));
        }
        let goes_in_two_places =
            request.tool == Scheduler::Kubernetes.name() && request.text.contains('\n');
        parts.push(NotePart::Line(request.text));
        if goes_in_two_places {
            parts.push(NotePart::Text(sentence(WHERE_LINES_GO)));
        }
    }
    parts
}

/// What a service's figures assume besides the GPU: a number of replicas, a batch size, or Triton's instances.
fn settings(decided: &DecidedWorkload) -> Vec<NotePart> {
    let mut parts = Vec::new();
    if let Some(needs) = sizes::service_needs(decided.advice()) {
        parts.push(NotePart::Text(format!("Run it with: {needs}.")));
    }
    if let Some(triton) = requests::triton(decided) {
        parts.push(NotePart::Text("For Triton:".into()));
        parts.push(NotePart::Line(triton.text));
    }
    parts
}

fn remarks(decided: &DecidedWorkload, new: &Candidate) -> Vec<String> {
    let mut remarks = Vec::from_iter(no_fit(decided, Audience::Owner));
    for reason in reasons::all(decided) {
        // The note has plainer words of its own for the other warnings.
        let is_about_memory = matches!(
            reason,
            Reason::PeakTakenForPreallocation { .. } | Reason::PrefixHits { .. }
        );
        if is_about_memory && reasons::warns_against_less(reason, decided) {
            remarks.push(reasons::wording(reason, decided).sentences(Audience::Owner));
        }
    }
    if !decided.site.is_known() && new.share < 1.0 {
        remarks.push(
            "We do not know which sizes your cluster offers. Please check that it has this one."
                .into(),
        );
    }
    if decided.advice().facts.has_unchecked_target {
        remarks.push(
            "We could not check one of its targets, so please see that it still meets them.".into(),
        );
    }
    if decided.action.mover == Some(Mover::Policy) {
        remarks.push(NOTHING_TO_DO_UNDER_POLICY.into());
    }
    remarks
}

/// How much longer the work will take on a smaller size, over all and in bursts.
fn what_slows(advice: &Advice, now: &Candidate, new: &Candidate) -> String {
    let mut text = overall_slowdown(advice, now, new);
    if let Some(slowdown) = new.burst_slowdown()
        && slowdown > 1.0
    {
        let burst = if advice.kind == Kind::Session {
            "A cell or a command"
        } else {
            "A request"
        };
        text += &format!(
            " {burst} that works the GPU hard may take {} times as long",
            show_factor(slowdown)
        );
        if advice.reference_profile.as_ref() != Some(&now.profile) {
            text += " as on the largest size that it has had";
        }
        text += ".";
    }
    text
}

fn overall_slowdown(advice: &Advice, now: &Candidate, new: &Candidate) -> String {
    if advice.metric == Metric::DurationS {
        return format!(
            "A run takes about {} today. It should then take about {}, and rarely more than {}.",
            show_duration(now.estimate),
            show_duration(new.estimate),
            show_duration(new.bound_for_target)
        );
    }
    let percent_longer = |slowdown: f64| (100.0 * (slowdown / now.slowdown - 1.0)).max(0.0).round();
    let expected = percent_longer(new.slowdown);
    let worst = percent_longer(new.slowdown_bound);
    if worst == 0.0 {
        "Over all, its work should take no longer.".into()
    } else if expected == 0.0 {
        format!("Over all, its work should take no longer, and rarely over {worst}% longer.")
    } else {
        format!(
            "Over all, its work should take about {expected}% longer, and rarely more than {worst}%."
        )
    }
}
