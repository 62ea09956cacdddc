//! Deletes old runs, but for those that later advice depends on.

use std::sync::Arc;

use itertools::Itertools;

use super::Advisor;
use crate::{
    decision::standing::{Standing, has_failed},
    error::Result,
    hardware::{FULL, Gpu},
    history::{Store, Workload},
    model::{Kind, Run, Target},
    tuning::{self, Options, Tuner},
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
        let mut doomed = runs.iter().map(|run| cutoff.is_old(run)).collect_vec();
        if cutoff.forget {
            return doomed;
        }
        let target = self
            .listed_as(workload)
            .and_then(|name| self.rules.find(name));
        for (model, rows) in (0..runs.len()).into_group_map_by(|row| &runs[*row].gpu) {
            let (gpu, of_model) = (
                self.gpu(model),
                rows.iter().map(|row| &runs[*row]).collect_vec(),
            );
            let anchors = tuning::anchors(&gpu, &of_model);
            let kept = rows
                .iter()
                .zip(anchors)
                .map(|(row, is_anchor)| is_anchor || !doomed[*row])
                .collect();
            rows.into_iter()
                .zip(self.with_standing(gpu, target, &of_model, kept))
                .for_each(|(row, kept)| doomed[row] = !kept);
        }
        doomed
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
            let advice =
                (!runs.is_empty()).then(|| tuner.recommend(&runs, target, &Options::default()))?;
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
