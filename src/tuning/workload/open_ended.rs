//! Prepares the runs of sessions and services, whose length and ending say nothing of their speed.
//! It does not decide which workloads those are.

use std::borrow::Cow;

use super::WorkloadTraits;
use crate::{
    model::{Kind, Outcome, Run, counter::Counter},
    tuning::{Sorted, evidence::load::is_partly_observed},
};

/// A session counts as working for at least this part of its time. One that has hardly worked so far may still do so.
const LEAST_WORKING_PART: f64 = 0.05;

/// Returns the fraction of a session's whole time in which it works, over the runs that used their GPU, and at least
/// [`LEAST_WORKING_PART`]. None for another kind of workload, or if no such run has both a length above 0 and an idle
/// time.
pub(super) fn working_part(runs: &[&Run], kind: Kind) -> Option<f64> {
    if kind != Kind::Session {
        return None;
    }
    let mut lengths = Vec::new();
    let mut working_times = Vec::new();
    for run in runs.iter().filter(|run| !run.left_gpu_unused()) {
        if let (Some(seconds), Some(idle_part)) = (run.duration_s.get(), run.idle_part()) {
            lengths.push(seconds);
            working_times.push(seconds * (1.0 - idle_part));
        }
    }
    let all_s = Sorted::new(lengths)?.sum();
    let working_s = Sorted::new(working_times)?.sum();
    if all_s <= 0.0 {
        return None;
    }
    Some((working_s / all_s).max(LEAST_WORKING_PART))
}

/// Rewrites a run as one that is still going, so that neither its length nor its ending is taken for a speed. If the
/// workload's working time is known, the run's counters become means over its busy periods.
///
/// A run is left unchanged if it ran out of memory, is a crash of a service or a trial, or is already running in a
/// workload that uses its GPU. A run with a throughput or a latency loses only its duration.
pub(super) fn forget_length(run: &mut Cow<Run>, traits: &WorkloadTraits) {
    let is_already_so = run.outcome == Outcome::Running && !traits.leaves_gpu_unused;
    if is_already_so || run.outcome == Outcome::Oom {
        return;
    }
    let run = run.to_mut();
    let is_benchmark = run.throughput.get().is_some() || run.latency_ms.get().is_some();
    if is_benchmark {
        run.duration_s = None.into();
        return;
    }
    let is_crash = run.outcome == Outcome::Failed
        && (traits.kind == Kind::Service || run.is_trial_or_unstarted());
    if is_crash {
        return;
    }
    if traits.working_part.is_some() {
        scale_to_working_time(run);
    }
    // A running job is judged partly observed by another rule. These two values keep the verdict that the run has now.
    let observed_s = if is_partly_observed(run) {
        Some(0.0)
    } else {
        None
    };
    run.observed_s = observed_s.into();
    run.outcome = Outcome::Running;
}

/// Turns an ended run's counters, which are means over its whole time, into means over its busy periods, as a running
/// job has them. They stay as they are if the run's idle time is unknown, or is all of its time.
fn scale_to_working_time(run: &mut Run) {
    let Some(idle_part) = run.idle_part() else {
        return;
    };
    let working_part = 1.0 - idle_part;
    if working_part <= 0.0 {
        return;
    }
    for counter in Counter::ALL {
        let reading = counter.column(run);
        if let Some(mean) = reading.get() {
            *reading = (mean / working_part).min(1.0).into();
        }
    }
}
