//! Keeps one odd run from deciding a workload. Its memory peak, or its running out of memory, still counts.

use std::borrow::Cow;

use itertools::Itertools;

use super::{borrowed, seconds};
use crate::{
    hardware::{FULL, MIXED, SHARD},
    model::{Outcome, Run, period::HOUR, run::TRIAL},
    tuning::Sorted,
};

/// So many runs in a row, of an hour in all, show that a workload has changed for good.
pub(super) const STREAK: usize = 3;
/// No profile is ten times as fast as another, so a run that is did less work.
const SHORT_TRY: f64 = 0.1;

/// Whether `test` describes the workload today: it holds for its latest runs or, if those differ, for most of its time.
pub(super) fn prevails(runs: &[&Run], test: impl Fn(&Run) -> bool) -> bool {
    if let Ok(of_all) = runs.iter().map(|run| test(run)).all_equal_value() {
        return of_all;
    }
    let each = runs
        .iter()
        .map(|run| (run.started_at, test(run), seconds(run).round() as u64));
    let newest_first = each.sorted().rev().collect_vec();
    let time = |runs: &mut dyn Iterator<Item = &(Option<i64>, bool, u64)>| {
        runs.map(|run| run.2 as f64).sum::<f64>()
    };
    let Some(&(_, of_latest, _)) = newest_first.first() else {
        return false;
    };
    let streak = newest_first
        .iter()
        .take_while(|run| run.0.is_some() && run.1 == of_latest);
    if streak.clone().count() >= STREAK && time(&mut streak.clone()) >= HOUR {
        return of_latest;
    }
    2.0 * time(&mut newest_first.iter().filter(|run| run.1)) >= time(&mut newest_first.iter())
}

/// As a trial that failed, it says nothing of speed or of what the workload asks for.
fn set_aside(run: &mut Run) {
    run.scheduler = Some(TRIAL.into());
    if run.outcome != Outcome::Oom {
        run.outcome = Outcome::Failed;
    }
    (run.time_limit_s, run.target_s) = Default::default();
}

/// Whether it had something other than instances of one profile, or one whole GPU.
fn has_odd_width(run: &Run) -> bool {
    run.spans_gpus() || matches!(run.profile.as_str(), MIXED | SHARD)
}

/// Of the runs on one device and those on several, sets aside the sort that does not prevail. Returns how many.
pub(super) fn set_aside_odd_widths(runs: &mut [Cow<Run>]) -> usize {
    if !runs.iter().any(|run| has_odd_width(run)) {
        return 0;
    }
    let real = borrowed(runs)
        .into_iter()
        .filter(|run| !run.is_trial())
        .collect_vec();
    let is_wide = prevails(&real, has_odd_width);
    let odd = runs
        .iter_mut()
        .filter(|run| !run.is_trial() && has_odd_width(run) != is_wide)
        .collect_vec();
    let count = odd.len();
    for run in odd.into_iter().map(Cow::to_mut) {
        set_aside(run);
        if !is_wide && run.outcome != Outcome::Oom {
            (run.profile, run.gpu_count) = (FULL.into(), None);
        }
    }
    count
}

/// Sets aside a profile's only one or two runs, if they are far shorter than the workload's others. Returns how many.
pub(super) fn set_aside_short_tries(runs: &mut [Cow<Run>]) -> usize {
    if runs.iter().map(|run| &run.profile).all_equal()
        || runs.iter().all(|run| run.started_at.is_none())
    {
        return 0;
    }
    let length = |run: &Run| {
        let is_whole = matches!(run.outcome, Outcome::Ok | Outcome::Unknown) && !run.is_trial();
        if is_whole && run.work.get().is_none() && run.started_at.is_some() {
            run.duration_s.get()
        } else {
            None
        }
    };
    let on_profile = runs.iter().counts_by(|run| run.profile.clone());
    let usual = runs
        .iter()
        .filter(|run| on_profile[&run.profile] >= STREAK)
        .filter_map(|run| length(run));
    let Some(usual) = Sorted::new(usual) else {
        return 0;
    };
    let is_try = |run: &Run| {
        on_profile[&run.profile] < STREAK
            && length(run).is_some_and(|seconds| seconds < SHORT_TRY * usual.median())
    };
    runs.iter_mut()
        .filter(|run| is_try(run))
        .map(|run| set_aside(run.to_mut()))
        .count()
}
