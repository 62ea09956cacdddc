//! Deletes old runs, but for those that later advice depends on.

use itertools::Itertools;

use super::{Advisor, matching};
use crate::{
    decision::standing::{Standing, has_failed},
    error::Result,
    hardware::{FULL, Gpu},
    history::Store,
    model::{Kind, Run},
    tuning::{self, Options, Tuner},
};

const PRUNED_AT_ONCE: usize = 100;

impl Advisor {
    /// Deletes the old runs. Unless `forget` is set, it spares those that
    /// later advice depends on. Returns how many it deleted.
    pub async fn prune(
        &self,
        store: &Store,
        pattern: Option<&str>,
        is_old: impl Fn(&Run) -> bool,
        forget: bool,
    ) -> Result<usize> {
        // In parts, so that other writers get their turns.
        let mut deleted = 0;
        for workloads in matching(store, pattern).await?.chunks(PRUNED_AT_ONCE) {
            deleted += store
                .prune(workloads, &|runs: &[Run]| {
                    self.doomed(runs, &is_old, forget)
                })
                .await?;
        }
        Ok(deleted)
    }

    /// How many runs [`Self::prune`] would delete.
    pub async fn would_prune(
        &self,
        store: &Store,
        pattern: Option<&str>,
        is_old: impl Fn(&Run) -> bool,
        forget: bool,
    ) -> Result<usize> {
        let mut count = 0;
        for workloads in matching(store, pattern).await?.chunks(PRUNED_AT_ONCE) {
            for group in store.runs_of(workloads).await?.groups() {
                count += self
                    .doomed(&group.unpacked(), &is_old, forget)
                    .into_iter()
                    .filter(|doomed| *doomed)
                    .count();
            }
        }
        Ok(count)
    }

    /// For each of one workload's runs, whether pruning deletes it.
    fn doomed(&self, runs: &[Run], is_old: impl Fn(&Run) -> bool, forget: bool) -> Vec<bool> {
        let mut doomed = runs.iter().map(is_old).collect_vec();
        if forget {
            return doomed;
        }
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
                .zip(self.with_standing(gpu, &of_model, kept))
                .for_each(|(row, kept)| doomed[row] = !kept);
        }
        doomed
    }

    /// `kept`, and as many more runs as it takes to leave the workload's standing as it is.
    fn with_standing(&self, gpu: Gpu, runs: &[&Run], kept: Vec<bool>) -> Vec<bool> {
        let is_failure_on_slice = |run: &Run| run.profile != FULL && has_failed(run, Kind::Batch);
        if kept.iter().all(|kept| *kept) || !runs.iter().any(|run| is_failure_on_slice(run)) {
            return kept;
        }
        let (tuner, target) = (
            Tuner::new(gpu, &self.prior),
            self.rules.find(&runs[0].workload),
        );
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
