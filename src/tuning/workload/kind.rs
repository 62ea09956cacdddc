//! Tells a workload's kind: from what its runs were recorded as, else from its name, else from its behaviour.

use itertools::Itertools;

use super::{odd_runs::prevails, seconds, siblings};
use crate::{
    model::{Kind, Outcome, Run},
    schedulers::role_by_name,
    tuning::evidence::current::preferring,
};

pub(super) fn of(runs: &[&Run]) -> Kind {
    let runs = preferring(runs, |run| !run.is_trial());
    match recorded(&runs)
        .or_else(|| by_name(&runs))
        .unwrap_or_else(|| by_behaviour(&runs))
    {
        Kind::Batch | Kind::Distributed if prevails(&runs, Run::spans_gpus) => Kind::Distributed,
        Kind::Distributed if siblings::is_always_one_pod(&runs) => by_behaviour(&runs),
        kind => kind,
    }
}

/// The kind that most of its time was recorded under.
fn recorded(runs: &[&Run]) -> Option<Kind> {
    let by_kind = runs
        .iter()
        .filter_map(|run| Some((run.kind?, seconds(run).round() as u64)));
    let totals = by_kind
        .into_grouping_map()
        .fold(0, |sum: u64, _, seconds| sum.saturating_add(seconds));
    totals
        .into_iter()
        .max_by_key(|(kind, seconds)| (*seconds, *kind))
        .map(|(kind, _)| kind)
}

/// Any name may be a batch job's, so only another kind counts.
fn by_name(runs: &[&Run]) -> Option<Kind> {
    let latest = runs
        .iter()
        .max_by_key(|run| (run.started_at, &run.scheduler, &run.job_id))?;
    role_by_name(latest)?
        .kind
        .filter(|kind| *kind != Kind::Batch)
}

fn by_behaviour(runs: &[&Run]) -> Kind {
    if runs
        .iter()
        .any(|run| run.outcome != Outcome::Running || run.time_limit_s.get().is_some())
    {
        return Kind::Batch;
    }
    let is_idle = |run: &Run| {
        run.idle_part()
            .is_some_and(|idle| Kind::looks_like_session(seconds(run), idle))
    };
    if prevails(runs, is_idle) {
        Kind::Session
    } else {
        Kind::Service
    }
}
