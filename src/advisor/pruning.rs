//! Chooses which old runs to delete, and spares those that later advice depends on.
//!
//! This module must not know the site or a question: what is spared has to serve any of them.

use std::sync::Arc;

use itertools::Itertools;

use super::Advisor;
use crate::{
    decision::standing::{Standing, has_failed},
    error::Result,
    hardware::FULL,
    history::{NamedRuns, Store, Workload, stay_together},
    model::{Kind, Run, Target},
    tuning::{self, SizingOptions, Tuner},
};

/// The workloads that are pruned in one transaction. Other writers get their turns in between.
const WORKLOADS_IN_A_TRANSACTION: usize = 100;

/// Says which runs are old enough to delete.
#[derive(Clone, Copy)]
pub(crate) struct PruneCutoff {
    /// A run is old if it ended before this moment, in epoch milliseconds.
    pub before: i64,
    /// Whether a run with no date counts as old.
    pub takes_undated: bool,
    /// Whether to delete even the old runs that later advice depends on.
    pub forget: bool,
}

impl PruneCutoff {
    /// Whether the run ended before the cutoff. A run of unknown length counts as ending at its start. A run with no
    /// date is old only if `takes_undated` is set.
    fn is_old(self, run: &Run) -> bool {
        match run.ended_at() {
            Some(end) => end < self.before,
            None => self.takes_undated,
        }
    }

    /// Whether any of `runs` could be old. This reads only their summary, since unpacking them is slow.
    fn could_take_any(self, runs: &NamedRuns) -> bool {
        if self.takes_undated && runs.has_undated {
            return true;
        }
        match runs.lasted.since {
            Some(first_start) => first_start < self.before,
            None => false,
        }
    }
}

/// What pruning would delete from a history.
#[derive(Default)]
pub(crate) struct PrunePreview {
    /// The workloads that would lose at least one run.
    workloads: Vec<Workload>,
    /// How many runs they would lose in all.
    pub runs: usize,
}

/// Deletes the runs before one cutoff.
#[derive(Clone)]
pub(crate) struct Pruner {
    pub advisor: Arc<Advisor>,
    pub cutoff: PruneCutoff,
}

impl Pruner {
    /// Finds what pruning would delete from `workloads`, and deletes nothing.
    pub fn preview(&self, workloads: &[Workload]) -> PrunePreview {
        let mut preview = PrunePreview::default();
        for workload in workloads {
            let mut members = workload.members.iter();
            if !members.any(|runs| self.cutoff.could_take_any(runs)) {
                continue;
            }
            let marks = self.mark_for_deletion(workload, &workload.runs());
            let runs_to_delete = marks.into_iter().filter(|is_deleted| *is_deleted).count();
            if runs_to_delete > 0 {
                preview.workloads.push(workload.clone());
                preview.runs += runs_to_delete;
            }
        }
        preview
    }

    /// Deletes the old runs of the workloads in `preview`, and returns how many it deleted.
    ///
    /// The runs are chosen again within the store's transaction, since others may have been written meanwhile.
    pub async fn prune(&self, store: &Store, preview: &PrunePreview) -> Result<usize> {
        let mut deleted = 0;
        for workloads in preview.workloads.chunks(WORKLOADS_IN_A_TRANSACTION) {
            let pruner = self.clone();
            deleted += store
                .prune(workloads.to_vec(), move |workload, runs| {
                    pruner.mark_for_deletion(workload, runs)
                })
                .await?;
        }
        Ok(deleted)
    }

    /// Returns, for each of one workload's `runs`, whether pruning deletes it. With `forget`, every old run is deleted.
    ///
    /// Otherwise an old run is spared if sizing measures against it, if jobs of different names would no longer be
    /// recognised as one workload without it, or if the policy would forget a failure without it.
    fn mark_for_deletion(&self, workload: &Workload, runs: &[Run]) -> Vec<bool> {
        if self.cutoff.forget {
            return runs.iter().map(|run| self.cutoff.is_old(run)).collect();
        }
        let mut kept = runs
            .iter()
            .map(|run| !self.cutoff.is_old(run))
            .collect_vec();
        self.keep_runs_that_sizing_needs(runs, &mut kept);
        keep_enough_to_stay_one_workload(workload, runs, &mut kept);
        self.keep_enough_to_remember_failures(workload, runs, &mut kept);
        kept.into_iter().map(|is_kept| !is_kept).collect()
    }

    /// Sets `kept` to true for the runs that later sizing measures against, such as those on the largest profile, on
    /// each GPU model. `kept` must have one entry for each run.
    fn keep_runs_that_sizing_needs(&self, runs: &[Run], kept: &mut [bool]) {
        for (model, rows) in rows_by_model(runs) {
            let on_model = rows.iter().map(|row| &runs[*row]).collect_vec();
            let anchors = tuning::anchors(&self.advisor.gpu(model), &on_model);
            for (row, is_anchor) in rows.into_iter().zip(anchors) {
                kept[row] |= is_anchor;
            }
        }
    }

    /// Sets `kept` to true for enough further runs that the policy holds the same failures on slices against the
    /// workload after pruning. A GPU model is skipped if it loses no run, or no run failed on a slice there. `kept`
    /// must have one entry for each run.
    fn keep_enough_to_remember_failures(
        &self,
        workload: &Workload,
        runs: &[Run],
        kept: &mut [bool],
    ) {
        let targets = self.advisor.targets.rules();
        let target = super::listed_as(&targets, workload).and_then(|name| targets.find(name));
        for (model, rows) in rows_by_model(runs) {
            let on_model = rows.iter().map(|row| &runs[*row]).collect_vec();
            let kept_so_far = rows.iter().map(|row| kept[*row]).collect_vec();
            let loses_runs = kept_so_far.contains(&false);
            if !loses_runs || !on_model.iter().any(|run| failed_on_slice(run)) {
                continue;
            }
            let tuner = Tuner::new(self.advisor.gpu(model), &self.advisor.prior);
            let enough = runs_to_keep_for_same_standing(&tuner, target, &on_model, kept_so_far);
            for (row, is_kept) in rows.into_iter().zip(enough) {
                kept[row] = is_kept;
            }
        }
    }
}

/// Each GPU model, with the indices of the `runs` that were on it.
fn rows_by_model(runs: &[Run]) -> impl Iterator<Item = (&str, Vec<usize>)> {
    let rows = 0..runs.len();
    rows.into_group_map_by(|row| runs[*row].gpu.as_str())
        .into_iter()
}

/// Sets `kept` to true for more runs, the latest first, until the kept runs alone are still recognised as one workload.
/// An undated run counts as the oldest. Does nothing if all runs have one name.
///
/// Jobs with different names are recognised as one workload from their runs. If they no longer were, the run with the
/// highest memory peak would be spared, but would not count for the jobs with other names.
fn keep_enough_to_stay_one_workload(workload: &Workload, runs: &[Run], kept: &mut [bool]) {
    if workload.members.len() == 1 {
        return;
    }
    let mut oldest_first = (0..runs.len())
        .filter(|row| !kept[*row])
        .sorted_by_key(|row| {
            let run = &runs[*row];
            // An undated run counts as the oldest. The name and the id only make the order the same every time.
            (
                run.started_at.unwrap_or(i64::MIN),
                &run.name_from,
                &run.job_id,
            )
        })
        .collect_vec();
    // Each check groups the runs anew, so the step doubles to keep the checks few.
    let mut step = 1;
    while !oldest_first.is_empty() && !stay_together(workload, only_kept(runs, kept)) {
        let latest = oldest_first.split_off(oldest_first.len().saturating_sub(step));
        for row in latest {
            kept[row] = true;
        }
        step *= 2;
    }
}

/// The `runs` whose mark in `kept` is true.
fn only_kept<'a, T>(runs: &'a [T], kept: &[bool]) -> impl Iterator<Item = &'a T> {
    runs.iter()
        .zip(kept)
        .filter(|(_, is_kept)| **is_kept)
        .map(|(run, _)| run)
}

/// Whether a run was not on a whole GPU. A run whose profile is unknown may have been on a slice, so it counts.
fn is_on_slice(run: &Run) -> bool {
    run.profile != FULL
}

fn failed_on_slice(run: &Run) -> bool {
    is_on_slice(run) && has_failed(run, Kind::Batch)
}

/// Returns, for each of `runs`, whether to keep it so that the policy watches the same failure and rules out the same
/// size as it does with all of them.
///
/// Tries these in turn, and returns the first that is enough: the runs already `kept`, those and the failures on
/// slices, those and every run on a slice, and all runs.
fn runs_to_keep_for_same_standing(
    tuner: &Tuner,
    target: Option<&Target>,
    runs: &[&Run],
    kept: Vec<bool>,
) -> Vec<bool> {
    let today = standing_of(tuner, target, runs);
    let with_failures = also_keeping(runs, &kept, failed_on_slice);
    let with_all_on_slices = also_keeping(runs, &kept, is_on_slice);
    for choice in [kept, with_failures, with_all_on_slices] {
        let remaining = only_kept(runs, &choice).copied().collect_vec();
        let after = standing_of(tuner, target, &remaining);
        if after.watched == today.watched && after.ruled_out == today.ruled_out {
            return choice;
        }
    }
    vec![true; runs.len()]
}

/// A copy of the marks in `kept`, in which each run that `is_wanted` is marked too.
fn also_keeping(runs: &[&Run], kept: &[bool], is_wanted: fn(&Run) -> bool) -> Vec<bool> {
    runs.iter()
        .zip(kept)
        .map(|(run, is_kept)| *is_kept || is_wanted(run))
        .collect()
}

/// Returns which failures would count against a workload if it had only these `runs`. With no `target`, it is sized
/// against the default one. With no runs, nothing is held against it.
fn standing_of(tuner: &Tuner, target: Option<&Target>, runs: &[&Run]) -> Standing {
    if runs.is_empty() {
        return Standing::default();
    }
    let advice = tuner.recommend(runs, target, &SizingOptions::default());
    Standing::of(&tuner.gpu, &advice, runs)
}
