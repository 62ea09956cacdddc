//! The rules for runs that are dated ahead of the clock, as a wrong clock or time zone leaves them.
//!
//! This module must not read the clock itself: one Analysis judges every run by the same `now`, in epoch milliseconds.

use crate::{
    history::{NamedRuns, Workload},
    model::{Outcome, Run, period::is_ahead},
};

/// Returns where the history ends: the latest start or end of any run, leaving out those that are ahead of the clock.
/// None if no run has such a date.
pub(crate) fn last_seen_at(workloads: &[Workload], now: i64) -> Option<i64> {
    workloads
        .iter()
        .flat_map(|workload| workload.members.iter())
        .flat_map(|runs| moments_to_check(runs, now))
        .filter(|moment| !is_ahead(*moment, now))
        .max()
}

/// A workload's first start or end that is ahead of the clock, or None if none is.
///
/// When the clock reaches that moment, the workload's advice may change.
pub(super) fn first_moment_ahead(workload: &Workload, now: i64) -> Option<i64> {
    workload
        .members
        .iter()
        .flat_map(|runs| moments_to_check(runs, now))
        .filter(|moment| is_ahead(*moment, now))
        .min()
}

/// Returns the moments among which to look for the last one before `now` and the first one after. If the last end of
/// `runs` is not ahead of the clock, that alone is returned, because unpacking runs is slow. Otherwise every known
/// start and end is. Empty if no run has a date.
fn moments_to_check(runs: &NamedRuns, now: i64) -> Vec<i64> {
    let Some(last_end) = runs.lasted.until else {
        return Vec::new();
    };
    if !is_ahead(last_end, now) {
        return vec![last_end];
    }
    runs.runs()
        .flat_map(|run| [run.started_at, run.ended_at()])
        .flatten()
        .collect()
}

/// Clears the start of each run that starts in the future, since that date is wrong. A run that ran out of memory keeps
/// its start.
///
/// If over half of the runs start in the future, this machine's clock may be what is wrong, and nothing is changed.
pub(super) fn undate_runs_ahead(runs: &mut [Run], now: i64) {
    let runs_ahead = runs.iter().filter(|run| run.is_dated_ahead(now)).count();
    if 2 * runs_ahead > runs.len() {
        return;
    }
    for run in runs {
        // A run that ran out of memory keeps its date. Without one, any success would count as later, and cancel it.
        if run.is_dated_ahead(now) && run.outcome != Outcome::Oom {
            run.started_at = None;
        }
    }
}
