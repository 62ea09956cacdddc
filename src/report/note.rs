//! A note to one owner, in words that need no glossary.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::{
    decision::Why,
    hardware::ProfileId,
    model::{
        Kind, Period,
        action::{ActionKind, Mover},
        display::{show_duration, show_number},
        request::Request,
    },
    tuning::{Advice, advice::Candidate, codes::Metric},
    usage::{self, Account, By, Hours},
};

/// A longer note would not be read.
const MOST_ITEMS: usize = 5;

pub(crate) enum Part {
    Heading(String),
    Text(String),
    /// To be copied.
    Line(String),
}

fn hours(gpu_hours: f64) -> String {
    format!("{} hours of GPU time", show_number(gpu_hours))
}

fn summary(sum: Hours, period: Period) -> String {
    let mut text = format!("Your jobs held {}{}.", hours(sum.held), period.named().phrase());
    if sum.read > 0.0 {
        text += &format!(" Where we have readings, they kept the GPUs about {:.0}% busy.", 100.0 * sum.busy / sum.read);
    }
    if let Some(idle) = sum.idle.filter(|idle| *idle >= 1.0) {
        text += &format!(" For {} of those hours, nothing ran at all.", show_number(idle));
    }
    if sum.saved >= 1.0 {
        text += &format!(" Your earlier changes have freed {} for others. Thank you.", hours(sum.saved));
    }
    text
}

fn size(candidate: &Candidate) -> String {
    let memory =
        candidate.usable_memory_mib.map(|mib| format!(" with {:.1} GB of memory", mib / 1024.0)).unwrap_or_default();
    if candidate.share >= 1.0 {
        "a whole GPU".into()
    } else {
        format!("a part of a GPU ({:.0}%){memory}", 100.0 * candidate.share)
    }
}

fn what_slows(advice: &Advice, now: &Candidate, new: &Candidate) -> String {
    let longer = |slowdown: f64| format!("{:.0}%", (100.0 * (slowdown / now.slowdown - 1.0)).max(0.0));
    let text = match advice.metric {
        Metric::DurationS => format!(
            "A run takes about {} today. It should then take about {}, and rarely more than {}.",
            show_duration(now.estimate),
            show_duration(new.estimate),
            show_duration(new.bound)
        ),
        _ => format!(
            "Over all, its work should take about {} longer, and rarely more than {}.",
            longer(new.slowdown),
            longer(new.slowdown_bound)
        ),
    };
    let (Some(after), Some(before)) = (new.burst_slowdown, now.burst_slowdown) else { return text };
    let what = if advice.kind == Kind::Session { "A cell or a command" } else { "A request" };
    format!("{text} {what} that works the GPU hard may take up to {:.1} times as long.", (after / before).max(1.0))
}

fn lines(account: &Account, profile: ProfileId) -> Vec<Part> {
    let requests = account.case.requests(&account.site, profile);
    let is_only = requests.len() == 1;
    let parts = |request: Request| {
        (!is_only).then(|| Part::Text(format!("For {}:", request.tool))).into_iter().chain([Part::Line(request.text)])
    };
    requests.into_iter().flat_map(parts).collect()
}

fn opening(account: &Account, new: &Candidate) -> String {
    let (size, instead) = (size(new), "use this in place of its GPU line:");
    match (account.action.kind, account.action.why) {
        (ActionKind::Move, _) => format!("It would fit on {size}. To ask for that, {instead}"),
        (_, Some(Why::FailedOnSlice)) => {
            format!("One of its jobs failed on a part of a GPU. To give it {size}, {instead}")
        }
        (ActionKind::Measure, _) => {
            format!("It may fit on {size}, but we have seen only a little of it. Please try this on one run:")
        }
        (_, Some(Why::NoRoom(_))) if !account.advice().is_at_risk() => {
            format!("It would start sooner on {size}. To ask for that, {instead}")
        }
        _ if account.case.standing.left.is_some() => {
            format!("Its jobs keep failing on a part of a GPU. To give it {size}, {instead}")
        }
        (_, Some(Why::Barred(..))) if !account.advice().is_at_risk() => {
            format!("It can no longer be sent to a part of a GPU. To ask for {size}, {instead}")
        }
        (_, Some(Why::CurrentIsGone)) => format!("The size that it asks for is gone. To ask for {size}, {instead}"),
        _ => format!("It is short of time or memory, and needs {size}. Please {instead}"),
    }
}

/// None where there is nothing to ask for today.
fn resize(account: &Account) -> Option<Vec<Part>> {
    let (case, advice, ask) = (&account.case, account.advice(), account.action.ask?);
    let (now, new) = (advice.current()?, case.candidate(ask)?);
    let remarks = [
        (
            !account.site.is_known() && new.share < 1.0,
            "We do not know which sizes your cluster offers. Please check that it has this one.",
        ),
        (
            advice.facts.has_unchecked_target,
            "We could not check one of its targets, so please see that it still meets them.",
        ),
        (
            account.action.mover == Some(Mover::Policy),
            "If your cluster applies our advice by itself, you need do nothing.",
        ),
    ];
    let mut parts = vec![Part::Text(opening(account, new))];
    parts.extend(lines(account, ask));
    parts.extend(remarks.into_iter().filter(|(applies, _)| *applies).map(|(_, text)| Part::Text(text.into())));
    if new.share < now.share {
        parts.push(Part::Text(format!("{} To go back, use:", what_slows(advice, now, new))));
        parts.extend(lines(account, case.current()?));
    }
    Some(parts)
}

fn item(account: &Account) -> Option<Vec<Part>> {
    let text = match account.action.kind {
        ActionKind::DropGpu => {
            "It never used its GPU. Take the GPU out of its request, and nothing should get slower. \
                                To go back, put it in again."
                .into()
        }
        ActionKind::Release => {
            "It is still open, and has done next to nothing for hours. Please stop it if you are done with it.".into()
        }
        ActionKind::FewerGpus => {
            let percent = 100.0 * account.advice().activity?;
            format!("It takes several GPUs, and keeps them {percent:.0}% busy. It may do as well on fewer.")
        }
        ActionKind::MoveAfterRecut => {
            "It would fit on a part of a GPU, but the cluster has none that is free and open to it yet. Please leave it as it is."
                .into()
        }
        ActionKind::Grow if account.action.ask.is_none() => {
            "It is short of time or memory, and the cluster has no larger size that it can ask for. Please ask its operators.".into()
        }
        ActionKind::Move | ActionKind::Measure | ActionKind::Grow => return resize(account),
        ActionKind::Keep => return None,
    };
    Some(vec![Part::Text(text)])
}

fn hours_of(owner: &str, account: &Account) -> Hours {
    let mut sum = Hours::default();
    account.hours(By::Owner).filter(|(name, _)| *name == owner).for_each(|(_, hours)| sum.add(hours));
    sum
}

fn heading(account: &Account, hours: Hours) -> String {
    let savable = (hours.savable > 0.0).then(|| format!(", of which {} are savable", show_number(hours.savable)));
    format!("{} ({}{})", account.advice().workload, self::hours(hours.held), savable.unwrap_or_default())
}

/// `accounts` are those in which the owner has hours.
fn write(owner: &str, accounts: &[&Account], period: Period) -> Vec<Part> {
    let mut sum = Hours::default();
    accounts.iter().for_each(|account| sum.add(hours_of(owner, account)));
    let mut parts = vec![Part::Text(format!("Hello {owner},")), Part::Text(summary(sum, period))];
    let largest_first = accounts.iter().sorted_by(|a, b| hours_of(owner, b).held.total_cmp(&hours_of(owner, a).held));
    let items = largest_first.filter_map(|account| Some((account, item(account)?))).collect_vec();
    let count = items.len();
    for (account, item) in items.into_iter().take(MOST_ITEMS) {
        parts.push(Part::Heading(heading(account, hours_of(owner, account))));
        parts.extend(item);
    }
    parts.extend(match count {
        0 => Some(Part::Text("We have no change to suggest.".into())),
        1..=MOST_ITEMS => None,
        _ => Some(Part::Text(format!("These are the largest {MOST_ITEMS} of {count}."))),
    });
    parts
}

/// A note for each owner for whom `is_wanted` holds.
pub(crate) fn to_owners(all: &[Account], is_wanted: impl Fn(&str) -> bool) -> Vec<(&str, Vec<Part>)> {
    let (mut by_owner, period) = (BTreeMap::<&str, Vec<&Account>>::new(), usage::period_of(all));
    for account in all {
        for owner in account.hours(By::Owner).map(|(owner, _)| owner).unique().filter(|owner| is_wanted(owner)) {
            by_owner.entry(owner).or_default().push(account);
        }
    }
    by_owner.into_iter().map(|(owner, accounts)| (owner, write(owner, &accounts, period))).collect()
}

pub(crate) fn as_text(parts: &[Part]) -> String {
    let text = |part: &Part| match part {
        Part::Heading(text) => format!("{text}\n{}\n", "-".repeat(text.chars().count().min(72))),
        Part::Text(text) => format!("{text}\n"),
        Part::Line(text) => format!("    {}\n", text.replace('\n', "\n    ")),
    };
    parts.iter().map(text).join("\n")
}
