//! A plan's nodes, GPUs and instances. This module does not know which layouts a GPU model allows.

use itertools::Itertools;
use serde::Serialize;

use crate::{hardware::FULL, model::Sharing};

/// One node of a plan.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
#[non_exhaustive]
pub struct PlannedNode {
    /// As the fleet has it, or `node-1` and so on.
    pub name: String,
    /// The node's CPUs, if they are known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cpus: Option<f64>,
    /// The node's RAM, if it is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) memory_mib: Option<f64>,
    /// Whether only the counts of its instances are known, and not which GPU holds which.
    #[serde(skip)]
    pub(crate) is_inferred: bool,
    /// In the order of their indexes.
    pub gpus: Vec<PlannedGpu>,
}

/// One GPU of a plan.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
#[non_exhaustive]
pub struct PlannedGpu {
    /// The GPU's number on its node.
    pub index: u32,
    /// As the catalog names it.
    pub model: String,
    /// False for a GPU that is used whole.
    pub mig_enabled: bool,
    /// Whether it holds something wanted. With MIG off it has no instances to say so.
    pub(crate) used: bool,
    /// Whether it is left whole and free, as `reserve` asked.
    pub(crate) reserved: bool,
    /// Whether the plan gives it another layout.
    pub(crate) changed: bool,
    /// Whether the replay shows that the jobs do as well without it.
    pub(crate) not_needed: bool,
    /// Why the plan was not made for it. Absent if it was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) left_as_is: Option<LeftAsIs>,
    /// What it is for, with MIG off.
    #[serde(flatten)]
    pub(crate) assignment: Assignment,
    /// In the order of their starts.
    pub instances: Vec<PlannedInstance>,
    /// Today's layout, where it changes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) today: Option<TodaysLayout>,
}

/// Why a plan neither cuts a GPU nor counts it.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum LeftAsIs {
    /// The catalog cannot account for its instances.
    UnknownLayout,
    /// The demand, the queue or `--gpu` is for other models.
    OtherModel,
    /// No job has run on its model.
    NoRuns,
    /// Every job on its model is older than the replay.
    OnlyOldRuns,
    /// The jobs on its model cannot be replayed, for a reason that the notes give.
    NotReplayed,
}

/// The nodes that a plan may not cut for one reason.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub(crate) struct NodesLeftAlone {
    /// For people, as the words that follow "nodes".
    pub why: String,
    /// The nodes' names.
    pub nodes: Vec<String>,
}

/// The layout that a GPU has before the plan changes it.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
#[schema(as = Today)]
pub(crate) struct TodaysLayout {
    /// False for a GPU that is used whole.
    pub mig_enabled: bool,
    /// Today's MIG instances.
    pub instances: Vec<PlannedInstance>,
}

/// One MIG instance of a plan.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
#[non_exhaustive]
pub struct PlannedInstance {
    /// The profile's name.
    pub profile: String,
    /// The instance's placement on the GPU, as `nvidia-smi mig -cgi PROFILE:START` takes it.
    pub start: u32,
    #[serde(flatten)]
    pub(crate) assignment: Assignment,
    /// Whether nothing needs it: it only fills its GPU, or that GPU is not needed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub spare: bool,
}

/// The workload that an instance or a whole GPU is meant for, and its setting there.
#[derive(Debug, Clone, Default, PartialEq, Serialize, utoipa::ToSchema)]
pub(crate) struct Assignment {
    /// The workload that it is meant for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workload: Option<String>,
    /// The batch size to run with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub batch_size: Option<u32>,
    /// How many processes are to share it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clients: Option<u32>,
    /// How those processes share it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sharing: Option<Sharing>,
}

impl PlannedNode {
    pub(crate) fn is_changed(&self) -> bool {
        self.gpus.iter().any(|gpu| gpu.changed)
    }

    /// Whether all the node's GPUs hold one and the same profile, as Kubernetes' `single` strategy needs.
    pub(crate) fn has_one_profile(&self) -> bool {
        self.gpus.iter().all(|gpu| !gpu.profiles().is_empty())
            && self.gpus.iter().flat_map(PlannedGpu::profiles).all_equal()
    }

    /// This node with today's layouts and the proposed ones swapped, which undoes the plan.
    pub(crate) fn reversed(&self) -> Self {
        let mut node = self.clone();
        for gpu in &mut node.gpus {
            if let Some(today) = &mut gpu.today {
                std::mem::swap(&mut today.mig_enabled, &mut gpu.mig_enabled);
                std::mem::swap(&mut today.instances, &mut gpu.instances);
            }
        }
        node
    }
}

impl PlannedGpu {
    /// The profiles before the plan. They are the proposed ones if the GPU does not change.
    pub(crate) fn todays_profiles(&self) -> Vec<&str> {
        match &self.today {
            Some(today) => profiles(today.mig_enabled, &today.instances),
            None => self.profiles(),
        }
    }

    /// The proposed profiles, in the order of their starts. With MIG off, that is `full`.
    pub(crate) fn profiles(&self) -> Vec<&str> {
        profiles(self.mig_enabled, &self.instances)
    }
}

fn profiles(mig_enabled: bool, instances: &[PlannedInstance]) -> Vec<&str> {
    if mig_enabled {
        instances
            .iter()
            .map(|instance| instance.profile.as_str())
            .collect()
    } else {
        vec![FULL]
    }
}
