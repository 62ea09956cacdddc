//! Holds what was predicted for a move against what then happened. It changes no advice.

use super::{
    advice::FollowUp,
    assessment::{Assessment, choice},
    evidence::Evidence,
    forecast::curve::Curves,
};
use crate::model::{Run, Target};

/// Compares the speed measured on the workload's current size with what its runs from before the move would have
/// predicted.
///
/// Returns None unless the workload came from another size at a known time, has had only trials elsewhere since, and
/// has both a prediction and a measured speed on the current size.
pub(super) fn of(
    now: &Assessment,
    curves: &Curves,
    from_file: Option<&Target>,
) -> Option<FollowUp> {
    let evidence = now.evidence;
    let gpu = evidence.gpu;
    let current = evidence.current;
    let arrived_at = arrived_at(evidence)?;
    let (before, since): (Vec<_>, Vec<_>) = evidence
        .all()
        .partition(|run| started_before(run, arrived_at));
    let has_stayed = since
        .iter()
        .all(|run| run.is_trial_or_unstarted() || run.profile == gpu[current].name);
    if !has_stayed {
        return None;
    }
    let past = Evidence::gather(gpu, &before)
        .ok()?
        .with_traits(evidence.traits);
    if past.current == current {
        return None;
    }
    let then = Assessment::new(&past, curves, from_file, now.options);
    let metric = now.metric();
    let predicted = then.estimate(metric, current)?;
    let actual = now.measured(metric, current)?;
    Some(FollowUp {
        moved_from: gpu[past.current].name.to_string(),
        was_advised: choice::choose(&then).profile == Some(current),
        metric,
        predicted: metric.of_log(predicted.median),
        bound: metric.of_log(predicted.bound),
        actual: metric.of_log(actual.median),
        within_bound: actual.median <= predicted.bound,
    })
}

/// Returns the start of the first run on the current size that is not a trial. None if there is no such run, or if any
/// such run has no date.
fn arrived_at(evidence: &Evidence) -> Option<i64> {
    let runs = evidence.runs[evidence.current_size()]
        .iter()
        .filter(|run| !run.is_trial_or_unstarted());
    let starts: Option<Vec<i64>> = runs.map(|run| run.started_at).collect();
    starts?.into_iter().min()
}

/// Whether a run started before `time`. True for a run without a date, which counts as the oldest.
fn started_before(run: &Run, time: i64) -> bool {
    match run.started_at {
        Some(start) => start < time,
        None => true,
    }
}
