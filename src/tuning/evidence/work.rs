//! How much work a run of a workload does, where its runs differ in that. It knows nothing of what a unit of work is.

use itertools::Itertools;
use ordered_float::OrderedFloat;

use super::{Evidence, current::preferring, recency::Recency};
use crate::model::{Outcome, Run};

/// The usual work is taken from this many runs of each outcome.
const LAST_FEW: usize = 5;

/// One run's amount of work. The later run is the greater, and then the one with more work.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct DatedWork {
    start: Recency,
    work: OrderedFloat<f64>,
}

/// Returns the start and the amount of work of the latest [`LAST_FEW`] runs that state their `work` and have this
/// outcome, newest first. Undated runs count as the oldest.
fn last_few(runs: &[&Run], outcome: Outcome) -> Vec<DatedWork> {
    let dated_work = |run: &&Run| {
        Some(DatedWork {
            start: Recency::of_start(run),
            work: OrderedFloat(run.work.get()?),
        })
    };
    runs.iter()
        .filter(|run| run.outcome == outcome)
        .filter_map(dated_work)
        .k_largest(LAST_FEW)
        .collect()
}

/// Returns the amount of work that the workload usually does: the most among its last few runs, so that one smoke test
/// does not shrink the job. Crashes are ignored. None if no other run states its `work`.
///
/// A run that is not known to have completed counts only if it is no older than the last few that did.
pub(crate) fn usual_work(runs: &[&Run]) -> Option<f64> {
    let completed = last_few(runs, Outcome::Ok);
    let since = match completed.last() {
        Some(oldest) => oldest.start,
        None => Recency::Undated,
    };
    let not_completed = [Outcome::Unknown, Outcome::Timeout, Outcome::Running]
        .into_iter()
        .flat_map(|outcome| last_few(runs, outcome))
        .filter(|run| run.start >= since);
    not_completed
        .chain(completed)
        .map(|run| run.work.into_inner())
        .reduce(f64::max)
}

/// Returns the runs that state their `work` and did not crash. Trials are left out, unless there is nothing else.
pub(crate) fn with_work<'a>(evidence: &Evidence<'a>) -> Vec<&'a Run> {
    let runs = evidence
        .all()
        .filter(|run| run.work.get().is_some() && run.outcome.may_have_worked())
        .collect_vec();
    preferring(&runs, |run| !run.is_trial_or_unstarted())
}
