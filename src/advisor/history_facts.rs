//! What the advice on one workload needs to know of all the others.
//!
//! These facts follow from the runs that are present. They must not depend on the question or on the clock.

use std::collections::BTreeMap;

use arcstr::ArcStr;

use crate::{
    hardware::{Gpu, UNKNOWN},
    history::Workload,
    model::{
        power::{HighestDraws, StandInLimits},
        site::TypesSeen,
    },
};

/// What the whole history shows of the site's GPUs.
pub(super) struct HistoryFacts {
    /// Each GPU model that any run was on, with the most that busy jobs have drawn there.
    highest_draws: BTreeMap<ArcStr, HighestDraws>,
    pub gres_types: TypesSeen,
}

impl HistoryFacts {
    pub fn of(workloads: &[Workload]) -> Self {
        Self {
            highest_draws: highest_draws(workloads),
            gres_types: latest_gres_types(workloads),
        }
    }

    /// The GPU models that any run was on, by name. Runs on an unknown model add the name [`UNKNOWN`].
    pub fn models(&self) -> impl Iterator<Item = &ArcStr> {
        self.highest_draws.keys()
    }

    /// Whether the runs were on several GPU models. An unknown model does not count as another one.
    pub fn is_mixed_fleet(&self) -> bool {
        let known_models = self.models().filter(|model| **model != UNKNOWN);
        known_models.count() > 1
    }

    /// The power limits to assume for a workload's runs on `gpu`, which the history calls `model`.
    pub fn stand_in_limits(&self, workload: &Workload, model: &str, gpu: &Gpu) -> StandInLimits {
        let on_model = workload.on_profiles().filter(|seen| seen.gpu == model);
        self.highest_draws[model].stand_in_limits(gpu, on_model.map(|seen| &seen.highest_draws))
    }
}

/// The highest power draws on each GPU model. A model with no power reading is listed too.
fn highest_draws(workloads: &[Workload]) -> BTreeMap<ArcStr, HighestDraws> {
    let mut by_model = BTreeMap::<ArcStr, HighestDraws>::new();
    for on_profile in workloads.iter().flat_map(Workload::on_profiles) {
        let of_model = by_model.entry(on_profile.gpu.clone()).or_default();
        of_model.add_all(&on_profile.highest_draws);
    }
    by_model
}

/// Slurm's GRES type of the latest job on each GPU model and profile. A profile whose runs name no type is left out.
fn latest_gres_types(workloads: &[Workload]) -> TypesSeen {
    let mut latest_by_profile = BTreeMap::new();
    for on_profile in workloads.iter().flat_map(Workload::on_profiles) {
        let Some(seen) = &on_profile.latest_type else {
            continue;
        };
        let latest = latest_by_profile
            .entry((&on_profile.gpu, &on_profile.profile))
            .or_insert(seen);
        *latest = seen.max(latest);
    }

    let mut types = TypesSeen::new();
    for ((gpu, profile), latest) in latest_by_profile {
        let key = (gpu.to_string(), profile.to_string());
        types.insert(key, latest.clone());
    }
    types
}
