//! Deletes old runs, but for those that later advice depends on.

use std::sync::Arc;

use itertools::Itertools;

use super::Advisor;
use crate::{
    decision::standing::{Standing, has_failed},
    error::Result,
    hardware::{FULL, Gpu},
    history::{Store, Workload, stay_together},
    model::{Kind, Run, Target},
    tuning::{self, SizingOptions, Tuner},
};

/// So many workloads are pruned in one transaction, so that other writers get their turns.
const PRUNED_AT_ONCE: usize = 100;

/// Which runs are old.
#[derive(Clone, Copy)]
pub(crate) struct Cutoff {
    /// Those that ended before this, in epoch milliseconds.
    pub before: i64,
    pub takes_undated: bool,
    /// Whether to delete even the old runs that later advice depends on.
    pub forget: bool,
}

impl Cutoff {
    fn is_old(self, run: &Run) -> bool {
        match run.ended_at() {
            Some(end) => end < self.before,
            None => self.takes_undated,
        }
    }

    /// It tells this without a look at the runs.
    fn may_take_from(self, workload: &Workload) -> bool {
        workload.members.iter().any(|runs| {
            runs.lasted.since.is_some_and(|first| first < self.before)
                || (self.takes_undated && runs.has_undated)
        })
    }
}

/// Keeps more of a family's latest runs, until those that are kept still show that they are one workload. Otherwise
/// the run with the highest peak would be spared, but would no longer count for its siblings.
fn keep_family_together(workload: &Workload, runs: &[Run], kept: &mut [bool]) {
    if workload.members.len() == 1 {
        return;
    }
    let is_together = |kept: &[bool]| {
        let rows = (0..runs.len()).filter(|row| kept[*row]);
        stay_together(workload, rows.map(|row| &runs[row]))
    };
    let mut latest_last = (0..runs.len())
        .filter(|row| !kept[*row])
        .sorted_by_key(|row| {
            (
                runs[*row].started_at,
                &runs[*row].name_from,
                &runs[*row].job_id,
            )
        })
        .collect_vec();
    let mut step = 1;
    while !latest_last.is_empty() && !is_together(kept) {
        for row in latest_last.split_off(latest_last.len().saturating_sub(step)) {
            kept[row] = true;
        }
        step *= 2;
    }
}

impl Advisor {
    /// The workloads from which pruning would delete any run, each with how many.
    pub fn to_prune(&self, workloads: &[Workload], cutoff: Cutoff) -> Vec<(Workload, usize)> {
        let mut found = Vec::new();
        for workload in workloads
            .iter()
            .filter(|workload| cutoff.may_take_from(workload))
        {
            let doomed = self.doomed(workload, &workload.runs(), cutoff);
            let count = doomed.into_iter().filter(|is_doomed| *is_doomed).count();
            if count > 0 {
                found.push((workload.clone(), count));
            }
        }
        found
    }

    /// Deletes the old runs of the workloads that [`Self::to_prune`] found. Returns how many it deleted.
    pub async fn prune(
        self: &Arc<Self>,
        store: &Store,
        found: &[(Workload, usize)],
        cutoff: Cutoff,
    ) -> Result<usize> {
        let mut deleted = 0;
        for part in found.chunks(PRUNED_AT_ONCE) {
            let workloads = part.iter().map(|(workload, _)| workload.clone()).collect();
            let advisor = self.clone();
            deleted += store
                .prune(workloads, move |workload, runs| {
                    advisor.doomed(workload, runs, cutoff)
                })
                .await?;
        }
        Ok(deleted)
    }

    /// For each of one workload's runs, whether pruning deletes it.
    fn doomed(&self, workload: &Workload, runs: &[Run], cutoff: Cutoff) -> Vec<bool> {
        let is_old = runs.iter().map(|run| cutoff.is_old(run));
        if cutoff.forget {
            return is_old.collect();
        }
        let mut kept = is_old.map(|is_old| !is_old).collect_vec();
        let by_model = (0..runs.len()).into_group_map_by(|row| &runs[*row].gpu);
        let runs_at = |rows: &[usize]| rows.iter().map(|row| &runs[*row]).collect_vec();
        for (model, rows) in &by_model {
            let anchors = tuning::anchors(&self.gpu(model), &runs_at(rows));
            for (row, is_anchor) in rows.iter().zip(anchors) {
                kept[*row] |= is_anchor;
            }
        }
        keep_family_together(workload, runs, &mut kept);
        let target = self
            .listed_as(workload)
            .and_then(|name| self.rules.find(name));
        for (model, rows) in &by_model {
            let so_far = rows.iter().map(|row| kept[*row]).collect();
            let with_standing = self.with_standing(self.gpu(model), target, &runs_at(rows), so_far);
            for (row, is_kept) in rows.iter().zip(with_standing) {
                kept[*row] = is_kept;
            }
        }
        kept.into_iter().map(|is_kept| !is_kept).collect()
    }

    /// `kept`, and as many more runs as it takes to leave the workload's standing as it is.
    fn with_standing(
        &self,
        gpu: Gpu,
        target: Option<&Target>,
        runs: &[&Run],
        kept: Vec<bool>,
    ) -> Vec<bool> {
        let is_failure_on_slice = |run: &Run| run.profile != FULL && has_failed(run, Kind::Batch);
        if kept.iter().all(|kept| *kept) || !runs.iter().any(|run| is_failure_on_slice(run)) {
            return kept;
        }
        let tuner = Tuner::new(gpu, &self.prior);
        let standing = |kept: &[bool]| {
            let runs = runs
                .iter()
                .zip(kept)
                .filter(|(_, kept)| **kept)
                .map(|(run, _)| *run)
                .collect_vec();
            let advice = (!runs.is_empty())
                .then(|| tuner.recommend(&runs, target, &SizingOptions::default()))?;
            let Standing { watched, left, .. } = Standing::of(&tuner.gpu, &advice, &runs);
            Some((watched, left)).filter(|standing| *standing != (None, None))
        };
        let also = |test: &dyn Fn(&Run) -> bool| {
            runs.iter()
                .zip(&kept)
                .map(|(run, kept)| *kept || test(run))
                .collect_vec()
        };
        let (all, on_slices) = (also(&|_| true), also(&|run| run.profile != FULL));
        let today = standing(&all);
        [kept.clone(), also(&is_failure_on_slice), on_slices]
            .into_iter()
            .find(|kept| standing(kept) == today)
            .unwrap_or(all)
    }
}
