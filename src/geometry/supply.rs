//! The GPUs of one model that a plan may cut. It knows nothing of demand or of the solver.

use itertools::Itertools;

use super::layouts::{self, Layout};
use crate::{
    hardware::{Gpu, ProfileId},
    model::site::Place,
};

/// Where a GPU is in a list of nodes.
#[derive(Debug, Clone, Copy)]
pub(super) struct GpuPosition {
    pub node: usize,
    /// An index into the node's list of GPUs.
    pub position: usize,
}

/// GPUs that must be cut alike: usually a single GPU, and sometimes a node's or a node pool's. `units` says which.
#[derive(Debug, Clone)]
pub(super) struct CutUnit {
    pub gpus: Vec<GpuPosition>,
    /// The layout that each of its GPUs has today. None if they differ, are cut in a way that the plan may not keep,
    /// or do not exist yet.
    pub today: Option<Layout>,
    /// Whether a job runs on any of its GPUs.
    pub busy: bool,
    /// The most instances that each GPU's part of the node's CPUs and RAM is enough for.
    pub max_instances: usize,
    /// Whether all its instances must have one profile.
    pub has_one_profile: bool,
    pub place: Place,
}

impl CutUnit {
    /// Whether these GPUs must get a new layout even if they are not needed: they must all have one profile, and have
    /// no such layout today. Under Kubernetes' `single` strategy, a node with several profiles offers nothing.
    pub fn must_change(&self) -> bool {
        self.has_one_profile && self.today.is_none()
    }

    /// Whether these GPUs have MIG off today. False if they have no common layout today that may be kept.
    pub fn is_whole_today(&self, gpu: &Gpu) -> bool {
        self.today.as_ref().is_some_and(|today| today.is_whole(gpu))
    }
}

/// The GPUs of one model that a plan may cut.
#[derive(Clone, Copy)]
pub(super) struct GpuSupply<'a> {
    pub gpu: &'a Gpu,
    pub units: &'a [CutUnit],
    /// Profiles that may fill what is left of a cut GPU.
    pub fillers: &'a [ProfileId],
    /// False for GPUs that are made up. A made-up GPU that is not needed will never exist.
    pub is_real: bool,
}

impl<'a> GpuSupply<'a> {
    /// Replaces the units, and keeps the GPU model and the fillers.
    pub fn with_units(self, units: &'a [CutUnit]) -> Self {
        Self { units, ..self }
    }

    pub fn gpus(&self) -> usize {
        self.units.iter().map(|unit| unit.gpus.len()).sum()
    }

    /// Returns the most GPUs that one node has, or 1 if there is no node.
    pub fn largest_node(&self) -> usize {
        let all = self.units.iter().flat_map(|unit| &unit.gpus);
        let by_node = all.counts_by(|gpu| gpu.node);
        by_node.into_values().max().unwrap_or(1)
    }

    /// Returns the layouts worth trying on `unit`'s GPUs to offer some of the `wanted` profiles, within its limit on
    /// instances. If the unit must have one profile, each layout has only one. Otherwise profiles are mixed, and
    /// leftover room gets fillers. The whole GPU is included if it is wanted.
    pub fn layouts_for(&self, unit: &CutUnit, wanted: &[ProfileId]) -> Vec<Layout> {
        let gpu = self.gpu;
        let mut found = Vec::new();
        if unit.has_one_profile {
            for &profile in wanted {
                found.extend(layouts::offering(gpu, &[profile], &[], unit.max_instances));
            }
        } else {
            found = layouts::offering(gpu, wanted, self.fillers, unit.max_instances);
        }
        if wanted.iter().any(|profile| gpu[*profile].is_full()) {
            found.push(Layout::whole(gpu));
        }
        found
    }
}
