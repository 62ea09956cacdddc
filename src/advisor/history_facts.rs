//! What the advice on one workload needs to know of all the others.
//!
//! These facts follow from the runs that are present. They must not depend on the question or on the clock.

use std::collections::BTreeMap;

use arcstr::ArcStr;

use super::Advisor;
use crate::{
    hardware::{Gpu, UNKNOWN},
    history::Workload,
    model::{Site, site::TypesSeen},
};

/// What the whole history shows of the site's GPUs.
pub(super) struct HistoryFacts {
    /// Each GPU model that any run was on, with the most that a busy job has drawn there, if any has a power reading.
    highest_draws_w: BTreeMap<ArcStr, Option<f64>>,
    pub gres_types: TypesSeen,
}

impl HistoryFacts {
    pub fn of(workloads: &[Workload]) -> Self {
        Self {
            highest_draws_w: highest_draws_w(workloads),
            gres_types: latest_gres_types(workloads),
        }
    }

    /// The GPU models that any run was on, by name. Runs on an unknown model add the name [`UNKNOWN`].
    pub fn models(&self) -> impl Iterator<Item = &ArcStr> {
        self.highest_draws_w.keys()
    }

    /// Whether the runs were on several GPU models. An unknown model does not count as another one.
    pub fn is_mixed_fleet(&self) -> bool {
        let known_models = self.models().filter(|model| **model != UNKNOWN);
        known_models.count() > 1
    }

    /// Returns the catalog's GPU model, with the highest power draw that the history shows for it, or None for that if
    /// no run has a reading. A model that the catalog lacks is taken to have no MIG.
    ///
    /// Where the catalog lacks a profile's memory, the site's listing gives it. If neither does, it stays unknown.
    pub fn measured_gpu(&self, advisor: &Advisor, site: &Site, model: &str) -> Gpu {
        let listed_mib = site.memory_figures();
        let mut gpu = advisor
            .gpu(model)
            .with_memory(|profile| listed_mib.get(&(model.into(), profile.into())).copied());
        gpu.highest_draw_w = self.highest_draws_w.get(model).copied().flatten();
        gpu
    }
}

/// The highest power draw on each GPU model. A model with no power reading is listed too, with None.
fn highest_draws_w(workloads: &[Workload]) -> BTreeMap<ArcStr, Option<f64>> {
    let mut by_model = BTreeMap::<&ArcStr, Option<f64>>::new();
    for on_profile in workloads.iter().flat_map(Workload::on_profiles) {
        let highest = by_model.entry(&on_profile.gpu).or_default();
        let Some(draw_w) = on_profile.highest_draw_w else {
            continue;
        };
        *highest = match *highest {
            Some(so_far) => Some(so_far.max(draw_w)),
            None => Some(draw_w),
        };
    }
    by_model
        .into_iter()
        .map(|(model, watts)| (model.clone(), watts))
        .collect()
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
