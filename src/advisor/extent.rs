//! What the advice on one workload needs to know of all the others. It follows from the runs that are present.

use std::collections::BTreeMap;

use arcstr::ArcStr;

use crate::{
    history::{NamedRuns, Workload},
    model::{period::is_ahead, site::TypesSeen},
};

#[derive(Default)]
pub(super) struct Extent {
    /// The GPU models that any run was on, each with the most that a busy job has drawn there.
    pub highest_draws_w: BTreeMap<ArcStr, Option<f64>>,
    pub types: TypesSeen,
}

impl Extent {
    pub fn of(workloads: &[Workload]) -> Self {
        let mut highest_draws_w = BTreeMap::<&ArcStr, Option<f64>>::new();
        let mut types = BTreeMap::new();
        for on in workloads.iter().flat_map(Workload::on_profiles) {
            let highest = highest_draws_w.entry(&on.gpu).or_default();
            *highest = highest
                .iter()
                .copied()
                .chain(on.highest_draw_w)
                .reduce(f64::max);
            if let Some(seen) = &on.latest_type {
                let latest = types.entry((&on.gpu, &on.profile)).or_insert(seen);
                *latest = seen.max(latest);
            }
        }
        let types = types
            .into_iter()
            .map(|((gpu, profile), (started_at, gres_type))| {
                (
                    (gpu.to_string(), profile.to_string()),
                    (*started_at, gres_type.to_string()),
                )
            });
        Self {
            highest_draws_w: highest_draws_w
                .into_iter()
                .map(|(model, watts)| (model.clone(), watts))
                .collect(),
            types: types.collect(),
        }
    }

    pub fn models(&self) -> impl Iterator<Item = &ArcStr> {
        self.highest_draws_w.keys()
    }
}

/// Every start and end of the runs, if any of those is ahead of the clock. Otherwise only the last end.
fn moments(runs: &NamedRuns, now: i64) -> Vec<i64> {
    match runs.lasted.until {
        Some(last) if is_ahead(last, now) => runs
            .runs()
            .flat_map(|run| [run.started_at, run.ended_at()])
            .flatten()
            .collect(),
        last => last.into_iter().collect(),
    }
}

/// Where the history ends: the last start or end of a run that is not ahead of the clock.
pub(crate) fn last_seen_at(workloads: &[Workload], now: i64) -> Option<i64> {
    let members = workloads
        .iter()
        .flat_map(|workload| workload.members.iter());
    members
        .flat_map(|runs| moments(runs, now))
        .filter(|moment| !is_ahead(*moment, now))
        .max()
}

/// The first start or end that is ahead of the clock. When the clock reaches it, the workload's advice may change.
pub(super) fn first_ahead(workload: &Workload, now: i64) -> Option<i64> {
    workload
        .members
        .iter()
        .flat_map(|runs| moments(runs, now))
        .filter(|moment| is_ahead(*moment, now))
        .min()
}
