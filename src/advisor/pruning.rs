//! Deletes old runs, but for those that later advice depends on.

use itertools::Itertools;

use super::{Advisor, matching};
use crate::{error::Result, history::Store, model::Run, tuning};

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
            deleted += store.prune(workloads, &|runs: &[Run]| self.doomed(runs, &is_old, forget)).await?;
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
                count += self.doomed(&group.unpacked(), &is_old, forget).into_iter().filter(|doomed| *doomed).count();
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
            let spared = tuning::anchors(&self.gpu(model), &rows.iter().map(|row| &runs[*row]).collect_vec());
            rows.into_iter().zip(spared).for_each(|(row, spared)| doomed[row] &= !spared);
        }
        doomed
    }
}
