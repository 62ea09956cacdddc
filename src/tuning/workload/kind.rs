//! Tells a workload's kind: from what its runs were recorded as, else from its name, else from its behaviour.
//! It knows nothing of the targets file, whose kind overrides all three.

use itertools::Itertools;

use super::{prevalence::prevails, siblings};
use crate::{
    model::{Kind, Outcome, Run},
    schedulers::role_by_name,
    tuning::evidence::{current::preferring, recency::Recency, weight_s},
};

/// Returns the kind of the workload that has these runs: as recorded, or else by its name, or else by its behaviour. A
/// batch job that spans GPUs today is distributed, and a distributed job that only ever ran one pod on one GPU is
/// judged by its behaviour instead. Trials count only if there is nothing else.
pub(super) fn of(runs: &[&Run]) -> Kind {
    let runs = preferring(runs, |run| !run.is_trial_or_unstarted());
    match first_impression(&runs) {
        Kind::Batch | Kind::Distributed if prevails(&runs, Run::spans_gpus) => Kind::Distributed,
        Kind::Distributed if siblings::is_always_one_pod(&runs) => by_behaviour(&runs),
        kind => kind,
    }
}

/// Returns the kind that the runs were recorded as, or else the one that their name suggests, or else the one that
/// their behaviour shows. It is not yet checked against how many GPUs and pods the runs had.
fn first_impression(runs: &[&Run]) -> Kind {
    if let Some(kind) = as_recorded(runs) {
        return kind;
    }
    if let Some(kind) = by_name(runs) {
        return kind;
    }
    by_behaviour(runs)
}

/// Returns the kind that most of the workload's time was recorded under, leaving out runs without a kind. None if no
/// run has one.
fn as_recorded(runs: &[&Run]) -> Option<Kind> {
    let seconds_by_kind = runs
        .iter()
        .filter_map(|run| Some((run.kind?, weight_s(run).round() as u64)))
        .into_grouping_map()
        .fold(0, |sum: u64, _, seconds| sum.saturating_add(seconds));
    let (kind, _) = seconds_by_kind
        .into_iter()
        .max_by_key(|(kind, seconds)| (*seconds, *kind))?;
    Some(kind)
}

/// Returns the kind that the latest run's name suggests under its scheduler's conventions. None if there are no runs,
/// or the name suggests nothing or only a batch job, which may have any name.
fn by_name(runs: &[&Run]) -> Option<Kind> {
    // The scheduler and the job id only make the choice independent of the runs' order.
    let latest = runs
        .iter()
        .max_by_key(|run| (Recency::of_start(run), &run.scheduler, &run.job_id))?;
    match role_by_name(latest)?.kind? {
        Kind::Batch => None,
        kind => Some(kind),
    }
}

/// Tells a workload's kind from how its runs behave. It is a batch job if any run has ended or has a time limit.
/// Otherwise it is a session if its runs today are known to be mostly idle, and a service if not.
fn by_behaviour(runs: &[&Run]) -> Kind {
    let has_an_end =
        |run: &&Run| run.outcome != Outcome::Running || run.time_limit_s.get().is_some();
    if runs.iter().any(has_an_end) {
        return Kind::Batch;
    }
    let looks_like_session = |run: &Run| {
        run.idle_part()
            .is_some_and(|idle| Kind::looks_like_session(weight_s(run), idle))
    };
    if prevails(runs, looks_like_session) {
        Kind::Session
    } else {
        Kind::Service
    }
}
