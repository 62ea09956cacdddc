//! Finds that a workload's jobs hold more GPUs than they use. It counts no hours, and knows nothing of the site.

use std::borrow::Cow;

use itertools::Itertools;

use super::prevalence::prevails;
use crate::{
    model::{Outcome, Run, period::RECENT_MS},
    schedulers::Scheduler,
    tuning::{
        advice::UnusedGpus,
        evidence::{load::is_partly_observed, recency::Recency},
    },
};

/// A job that ended by itself after so long has shown which GPUs it uses.
const COMPLETED_S: f64 = 600.0;
/// A job that was stopped, or still runs, may not have reached the work for its other GPUs before this.
const UNFINISHED_S: f64 = 3600.0;

/// A run, and how many of its devices it may have used.
struct CountedRun<'a> {
    run: &'a Run,
    used: u32,
}

/// Whether a run was watched for long enough to show which of its GPUs it uses. False if its length is unknown.
fn is_long_enough(run: &Run) -> bool {
    let least_s = match run.outcome {
        Outcome::Ok | Outcome::Unknown => COMPLETED_S,
        Outcome::Running | Outcome::Failed | Outcome::Timeout | Outcome::Oom => UNFINISHED_S,
    };
    run.watched_s().is_some_and(|seconds| seconds >= least_s) && !is_partly_observed(run)
}

/// Returns the runs of the workload's last 30 days, without trials. An undated run counts as recent.
fn recent<'a>(recorded: &[&'a Run]) -> Vec<&'a Run> {
    let real = || recorded.iter().filter(|run| !run.is_trial_or_unstarted());
    let last_end = real().filter_map(|run| run.ended_at()).max();
    let is_recent = |run: &&&Run| match (run.ended_at(), last_end) {
        (Some(end), Some(last_end)) => last_end - end <= RECENT_MS,
        _ => true,
    };
    real().filter(is_recent).copied().collect()
}

/// Whether the owner has since asked for fewer GPUs: a job that held no more than `needed` was submitted after every
/// job that held more had ended. False if the jobs have no dates.
fn has_asked_for_fewer(runs: &[&Run], needed: u32) -> bool {
    let too_wide = runs.iter().filter(|run| run.devices() > needed);
    let Some(last_end) = too_wide.filter_map(|run| run.ended_at()).max() else {
        return false;
    };
    runs.iter().any(|run| {
        let submitted_at = run.submitted_at.or(run.started_at);
        run.devices() <= needed
            && is_long_enough(run)
            && submitted_at.is_some_and(|at| at >= last_end)
    })
}

/// Whether the last job that made do with `needed` devices came to harm, and the owner then went back to more.
fn has_failed_on_fewer(runs: &[&Run], needed: u32) -> bool {
    let order = |run: &&&Run| (Recency::of_start(run), run.outcome);
    let ended_on_fewer = runs.iter().filter(|run| {
        run.devices() <= needed && run.outcome != Outcome::Running && run.disrupted != Some(true)
    });
    let Some(last) = ended_on_fewer.max_by_key(order) else {
        return false;
    };
    let went_back = runs
        .iter()
        .any(|run| run.devices() > needed && Recency::of_start(run) > Recency::of_start(last));
    went_back
        && matches!(
            last.outcome,
            Outcome::Failed | Outcome::Oom | Outcome::Timeout
        )
}

/// Returns the fewest GPUs that a run without readings of each must have used. A scheduler's activity is the mean over
/// all of them, so 60% of four takes three. None if the run has no such activity.
fn fewest_that_worked(run: &Run) -> Option<u32> {
    let source = run.counter_source.as_deref()?;
    if run.device_readings.is_some() || !Scheduler::is_accounting_source(source) {
        return None;
    }
    let busy_gpus = run.gr_engine_active.get()? * f64::from(run.devices());
    Some(busy_gpus.ceil() as u32)
}

/// Whether the runs that tell their devices apart can speak for the others, any of which may have used all of its own.
/// They must prevail among the runs on several devices, and the last such run to complete must be one of them.
fn are_mostly_read(runs: &[&Run]) -> bool {
    let on_several = runs.iter().copied().filter(|run| run.devices() > 1);
    let on_several = on_several.collect_vec();
    let is_read = |run: &Run| run.device_readings.is_some() && run.counters_doubtful != Some(true);
    let last_completed = on_several
        .iter()
        .filter(|run| run.outcome != Outcome::Running && is_long_enough(run))
        .max_by_key(|run| (Recency::of_start(run), !is_read(run)));
    prevails(&on_several, is_read) && last_completed.is_none_or(|run| is_read(run))
}

/// Returns the most devices that any of these runs used. None if that is not known, or no run used any.
fn most_used(runs: &[&Run], counted: &[CountedRun]) -> Option<u32> {
    if !are_mostly_read(runs) {
        return None;
    }
    let by_readings = counted.iter().map(|each| each.used);
    let by_accounting = runs.iter().filter_map(|run| fewest_that_worked(run));
    by_readings
        .chain(by_accounting)
        .max()
        .filter(|most| *most > 0)
}

/// Returns how many GPUs the workload's jobs use, and how many they hold. None unless a job clearly held more than any
/// recent job used. Also None once fewer have been tried, and failed.
pub(super) fn of(recorded: &[&Run]) -> Option<UnusedGpus> {
    if recorded.iter().all(|run| run.device_readings.is_none()) {
        return None;
    }
    let runs = recent(recorded);
    let counted = runs
        .iter()
        .filter_map(|run| {
            let used = run.devices_used()?;
            Some(CountedRun { run, used })
        })
        .collect_vec();
    let needed = most_used(&runs, &counted)?;
    let latest = counted
        .iter()
        .filter(|each| each.used == needed && is_long_enough(each.run))
        .map(|each| each.run)
        .filter(|run| run.devices() > needed && has_a_working_device(run))
        .max_by_key(|run| (Recency::of_start(run), run.devices(), &run.device_readings))?;
    if has_failed_on_fewer(&runs, needed) {
        return None;
    }
    Some(UnusedGpus {
        needed,
        is_mended: has_asked_for_fewer(&runs, needed),
        held: latest.devices(),
        spans_nodes: latest.spans_nodes(),
        is_usual_request: prevails(&runs, |run| run.devices() > needed),
        peak_on_unused_mib: peak_on_unused_mib(latest),
    })
}

/// Whether any of a run's devices is known to have worked. Without that, the others' zeros may be false.
fn has_a_working_device(run: &Run) -> bool {
    let (Some(readings), Some(watched_s)) = (run.each_device(), run.watched_s()) else {
        return false;
    };
    readings.count_read() > readings.unused(watched_s).count()
}

/// The most memory on a device that did no work. None if no such device's memory is known.
fn peak_on_unused_mib(run: &Run) -> Option<f64> {
    let readings = run.each_device()?;
    let unused = readings.unused(run.watched_s()?);
    unused.filter_map(|device| device.peak_mib).reduce(f64::max)
}

/// Rewrites each run that used one device of several as a run on one device, so that it can be sized for a slice.
pub(super) fn narrow_to_one_device(runs: &mut [Cow<Run>]) {
    for run in runs {
        if run.devices_used().is_some_and(|used| used <= 1) {
            let run = run.to_mut();
            run.gpu_count = None;
            run.device_readings = None;
        }
    }
}
