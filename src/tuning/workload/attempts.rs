//! Joins the attempts of a job that was requeued, preempted or resumed into one run.
//! It knows nothing of schedulers: `chains` tells which runs are one job's.

use std::borrow::Cow;

use itertools::Itertools;

use super::chains::chains;
use crate::model::{Outcome, Run, counter::Counter};

/// Returns each job's last attempt, with the seconds that the job would need in one go: that attempt's length, plus the
/// work of the earlier attempts that [`earlier_work_s`] counts. A job is left out if the length of its last attempt is
/// unknown.
pub(super) fn time_to_cover<'a>(runs: &'a [Cow<Run>]) -> impl Iterator<Item = (&'a Run, f64)> {
    let mut seconds = runs.iter().map(|run| run.duration_s.get()).collect_vec();
    let may_have_attempts = runs
        .iter()
        .any(|run| run.outcome != Outcome::Ok && run.time_limit_s.get().is_some());
    if may_have_attempts {
        for chain in chains(runs) {
            let Some((&last, earlier)) = chain.split_last() else {
                continue;
            };
            if let Some(of_last) = &mut seconds[last] {
                *of_last += earlier_work_s(runs, earlier, &runs[last]);
            }
            for index in earlier {
                seconds[*index] = None;
            }
        }
    }
    runs.iter()
        .zip(seconds)
        .filter_map(|(run, seconds)| Some((run.as_ref(), seconds?)))
}

/// Returns the seconds of work in a job's `earlier` attempts that the `last` would have had to do without
/// interruptions. `earlier` holds indices into `runs`, and must be sorted oldest first.
///
/// Only attempts on the same profile and of known length count. A job that is resumed after each timeout needs only
/// what came after its last timeout.
fn earlier_work_s(runs: &[Cow<Run>], earlier: &[usize], last: &Run) -> f64 {
    let newest_first = earlier.iter().rev().map(|index| &runs[*index]);
    newest_first
        .take_while(|run| run.outcome != Outcome::Timeout)
        .filter(|run| run.profile == last.profile)
        .filter_map(|run| run.lasting_work_s().or(run.duration_s.get()))
        .sum()
}

/// Shortens each run's duration by the time in which it was suspended, or whose work was thrown away, and its observed
/// and idle times in proportion. A run stays as it is if it does not give that time, or if it did not crash and yet
/// claims to have lost all of its time.
pub(super) fn leave_out_lost_time(runs: &mut [Cow<Run>]) {
    for run in runs {
        let (Some(lasting_s), Some(held_s)) = (run.lasting_work_s(), run.duration_s.get()) else {
            continue;
        };
        // A run that completed did some lasting work, whatever its record says.
        let is_implausible = lasting_s == 0.0 && run.outcome.may_have_worked();
        if lasting_s == held_s || is_implausible {
            continue;
        }
        let run = run.to_mut();
        for time in [&mut run.duration_s, &mut run.observed_s, &mut run.idle_s] {
            if let Some(seconds) = time.get() {
                *time = (seconds * lasting_s / held_s).into();
            }
        }
    }
}

/// Replaces the attempts of each job that took several by one run for the whole job, and returns whether there was any
/// such job. The order of the runs is not kept.
pub(super) fn join(runs: &mut Vec<Cow<Run>>) -> bool {
    if runs.iter().all(|run| run.outcome == Outcome::Ok) {
        return false;
    }
    let chains = chains(runs);
    if chains.is_empty() {
        return false;
    }
    let mut jobs = Vec::new();
    for chain in &chains {
        let attempts = chain.iter().map(|index| Run::clone(&runs[*index]));
        jobs.extend(whole_job(attempts.collect()));
    }
    // From the back, so that a removal moves no run that is still to be removed.
    for index in chains.into_iter().flatten().sorted().rev() {
        runs.swap_remove(index);
    }
    runs.extend(jobs.into_iter().map(Cow::Owned));
    true
}

/// Merges a job's `attempts`, which must be sorted oldest first, into one run. It has the last attempt's outcome and
/// other fields, the first one's start, the highest memory peak, the summed times and the mean counters. A sum is
/// unknown if any attempt lacks that time.
///
/// If the attempts had different profiles, only the peak is merged, and the duration is unknown. None if there are no
/// attempts.
fn whole_job(mut attempts: Vec<Run>) -> Option<Run> {
    let mut job = attempts.last()?.clone();
    let peaks = attempts.iter().filter_map(|run| run.memory_used_mib.get());
    job.memory_used_mib = peaks.reduce(f64::max).into();
    if !attempts.iter().map(|run| &run.profile).all_equal() {
        // No one profile ran the whole job, so its length is that of none.
        job.duration_s = None.into();
        return Some(job);
    }
    job.started_at = attempts.first()?.started_at;
    job.duration_s = sum_if_all_known(&attempts, |run| run.duration_s.get()).into();
    job.observed_s = sum_if_all_known(&attempts, |run| run.observed_s.get()).into();
    job.idle_s = sum_if_all_known(&attempts, |run| run.idle_s.get()).into();
    // Doubtful if any attempt's counters are, and unknown only if no attempt says.
    let doubts = attempts.iter().filter_map(|run| run.counters_doubtful);
    job.counters_doubtful = doubts.reduce(|a, b| a || b);
    for counter in Counter::ALL {
        *counter.column(&mut job) = mean_over(&mut attempts, counter).into();
    }
    Some(job)
}

fn sum_if_all_known(attempts: &[Run], read: impl Fn(&Run) -> Option<f64>) -> Option<f64> {
    attempts.iter().map(read).sum()
}

/// Returns the mean of a counter over the attempts, weighted by their durations. An attempt that lacks either is left
/// out. None if no time is left.
fn mean_over(attempts: &mut [Run], counter: Counter) -> Option<f64> {
    let mut weighted_sum = 0.0;
    let mut total_s = 0.0;
    for run in attempts {
        if let (Some(reading), Some(seconds)) = (counter.column(run).get(), run.duration_s.get()) {
            weighted_sum += reading * seconds;
            total_s += seconds;
        }
    }
    (total_s > 0.0).then(|| weighted_sum / total_s)
}
