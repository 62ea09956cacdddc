//! One node, as its scheduler or its telemetry shows it. This module knows no listing's format, and nothing of other
//! nodes.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;

use super::NodeExclusion;
use crate::hardware::FULL;

/// A machine with GPUs.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Node {
    pub name: String,
    pub cpus: Option<f64>,
    pub memory_mib: Option<f64>,
    /// Each GPU and its layout. A scheduler's listing has none: it only counts the `devices`.
    pub gpus: Vec<NodeGpu>,
    pub devices: Vec<DeviceGroup>,
    pub resource_kind: ResourceKind,
    /// Slurm's partitions, or its one node pool.
    pub partitions: Vec<String>,
    /// The partition that the node must join, and then be in alone, if it is cut. Only a plan sets this, for a node
    /// whose partitions get jobs that name no GPU type.
    pub slice_partition: Option<String>,
    /// Kubernetes' labels. Slurm's features are labels with no value.
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    /// The node's GRES that are not GPUs, as slurm.conf has them.
    pub other_gres: Vec<String>,
    /// Whether the node is down, drained or cordoned.
    pub is_out: bool,
    /// Why the node is not for every job. None if it is.
    pub kept_for: Option<NodeExclusion>,
    /// Whether all the node's GPUs must have one profile, as under Kubernetes' `single` strategy.
    pub has_one_profile: bool,
    /// Whether the node's whole pool must have one profile, because the cloud cuts the GPUs.
    pub is_cut_by_cloud: bool,
    /// What the node's labels say against cutting it. None if nothing.
    pub unfit_for_cutting: Option<NodeExclusion>,
}

/// How a job asks for a node's devices.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum ResourceKind {
    /// No scheduler has listed the node.
    #[default]
    Unlisted,
    /// By Slurm's `--gres`.
    Gres,
    /// By a Kubernetes extended resource, such as `nvidia.com/gpu`.
    Resource,
    /// By a Kubernetes resource claim.
    Claim,
}

/// One of a node's GPUs, and how it is cut.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct NodeGpu {
    pub index: u32,
    /// The catalog's name.
    pub model: String,
    pub mig_enabled: bool,
    /// Whether a job runs on the GPU now.
    pub busy: bool,
    /// Each instance's profile, and its start where that is known.
    pub instances: Vec<(String, Option<u32>)>,
    /// Which jobs can reach the GPU. Only a plan sets this.
    pub place: super::Place,
}

/// The flag with which the operator can say what some devices are.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct SettlingFlag {
    /// The name by which the flag knows the devices. Empty for untyped GPUs.
    pub device_name: String,
    /// What they could be, each as `MODEL` or `MODEL:PROFILE`. Empty if they could be too many things.
    pub choices: Vec<String>,
}

impl SettlingFlag {
    /// The flag's long name.
    pub fn name(&self) -> &'static str {
        if self.device_name.is_empty() {
            "gpu"
        } else {
            "gpu-type"
        }
    }

    /// The flag's value, for devices that are `meant`.
    pub fn value(&self, meant: &str) -> String {
        if self.device_name.is_empty() {
            return meant.into();
        }
        format!("{}={meant}", self.device_name)
    }
}

/// A node's devices that are asked for in one way.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct DeviceGroup {
    /// The GRES type, the resource or the device class. Empty if it is untyped or not listed.
    pub ask: String,
    pub gpu: Option<String>,
    pub profile: Option<String>,
    pub count: usize,
    /// How many of `count` a taint of their own takes out of service.
    pub tainted: usize,
    /// Whether each is made when a job asks for one. `count` is then all that could be made, from GPUs that the node's
    /// other such groups draw on too.
    pub is_cut_on_demand: bool,
    /// The memory of each device, where the listing says.
    pub memory_mib: Option<u32>,
    /// What could not be settled and what settles it, or why the devices are not sized.
    pub note: Option<String>,
    /// Whether the note names a flag that would settle the model or the profile.
    pub is_unsettled: bool,
    /// None if the devices are settled, or if no flag can settle them.
    pub settled_by: Option<Box<SettlingFlag>>,
    /// Whether the type is a word of the site's own, such as `small`, which may as well be a slice.
    pub names_no_model: bool,
}

impl DeviceGroup {
    /// False only for devices that are known to be whole GPUs. An unknown profile, or a type of the site's own, may be
    /// a slice.
    pub fn may_be_slices(&self) -> bool {
        self.profile.as_deref() != Some(FULL) || (self.names_no_model && !self.ask.is_empty())
    }
}

/// A Kubernetes taint, which keeps off every pod that does not tolerate it.
#[derive(
    Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, utoipa::ToSchema,
)]
pub(crate) struct Taint {
    /// The taint's key.
    pub key: String,
    /// The taint's value, which may be empty.
    pub value: String,
    /// The taint's effect, such as `NoSchedule`.
    pub effect: String,
}

impl NodeGpu {
    /// A GPU with these instances, whose starts are unknown. `full` turns MIG off.
    pub fn holding(model: &str, profiles: &[&str]) -> Self {
        let instances = profiles
            .iter()
            .filter(|name| **name != FULL)
            .map(|name| (name.to_string(), None))
            .collect();
        Self {
            model: model.into(),
            mig_enabled: !profiles.contains(&FULL),
            instances,
            ..Self::default()
        }
    }

    /// The profile of each instance. With MIG off, that is `full`.
    pub fn profiles(&self) -> impl Iterator<Item = &str> {
        let slices = self.instances.iter().map(|(profile, _)| profile.as_str());
        let whole = if self.mig_enabled { None } else { Some(FULL) };
        slices.chain(whole)
    }
}

impl Node {
    /// This node with no GPU marked as busy.
    pub(super) fn without_jobs(&self) -> Self {
        let mut node = self.clone();
        for gpu in &mut node.gpus {
            gpu.busy = false;
        }
        node
    }

    /// Counts the instances of `gpus` by model and profile. The result does not say how to ask for them.
    pub fn counted_devices(&self) -> Vec<DeviceGroup> {
        let instances = self
            .gpus
            .iter()
            .flat_map(|gpu| gpu.profiles().map(|profile| (gpu.model.as_str(), profile)));
        let counts = instances.sorted().dedup_with_count().collect_vec();
        // A large fleet keeps one such list for each node, so it gets no spare capacity.
        let mut devices = Vec::with_capacity(counts.len());
        for (count, (model, profile)) in counts {
            devices.push(DeviceGroup {
                gpu: Some(model.into()),
                profile: Some(profile.into()),
                count,
                ..DeviceGroup::default()
            });
        }
        devices
    }

    /// The devices that are known to be this profile of this model.
    pub fn count(&self, model: &str, profile: &str) -> usize {
        self.devices
            .iter()
            .filter(|devices| devices.gpu.as_deref() == Some(model))
            .filter(|devices| devices.profile.as_deref() == Some(profile))
            .map(|devices| devices.count)
            .sum()
    }

    /// Whether the model and the profile of all the node's devices are known.
    pub fn is_settled(&self) -> bool {
        self.devices
            .iter()
            .all(|devices| devices.gpu.is_some() && devices.profile.is_some())
    }

    /// Whether any of the node's devices may be a slice.
    pub fn has_slices(&self) -> bool {
        self.devices.iter().any(DeviceGroup::may_be_slices)
    }

    pub fn has_devices_cut_on_demand(&self) -> bool {
        self.devices.iter().any(|devices| devices.is_cut_on_demand)
    }

    /// Whether a plan has moved the node to the partition that it defines for cut nodes.
    pub fn is_in_slice_partition(&self) -> bool {
        self.slice_partition
            .as_ref()
            .is_some_and(|name| self.partitions.contains(name))
    }

    /// Whether the node, or any of its devices, is out of service.
    pub fn is_partly_or_wholly_out(&self) -> bool {
        self.is_out || self.devices.iter().any(|devices| devices.tainted > 0)
    }

    /// Makes the node and its devices take jobs again.
    pub fn return_to_service(&mut self) {
        self.is_out = false;
        for devices in &mut self.devices {
            devices.tainted = 0;
        }
    }

    /// Why no plan may cut the node. None if a plan may.
    pub fn why_left_alone(&self) -> Option<NodeExclusion> {
        if self.kept_for.is_some() {
            return self.kept_for;
        }
        if self.has_devices_cut_on_demand() {
            return Some(NodeExclusion::CutOnDemand);
        }
        if self.is_partly_or_wholly_out() {
            return Some(NodeExclusion::OutOfService);
        }
        if !self.is_settled() {
            return Some(NodeExclusion::UnsettledDevices);
        }
        let has_one_model = self.devices.iter().map(|devices| &devices.gpu).all_equal();
        if self.resource_kind != ResourceKind::Unlisted && !has_one_model {
            return Some(NodeExclusion::TwoModels);
        }
        if self.slice_partition.is_some() && self.has_slices() {
            return Some(NodeExclusion::SlicesForUntypedJobs);
        }
        self.unfit_for_cutting
    }
}

/// Makes up nodes for `count` GPUs with MIG off. Each has `per_node` GPUs, and the last has what is left.
pub(crate) fn uniform(model: &str, count: usize, per_node: usize) -> Vec<Node> {
    let whole_gpu = |index: u32| NodeGpu {
        index,
        model: model.into(),
        ..NodeGpu::default()
    };
    let node = |number: usize| {
        let gpus_here = per_node.min(count - number * per_node) as u32;
        Node {
            name: format!("node-{}", number + 1),
            gpus: (0..gpus_here).map(whole_gpu).collect(),
            ..Node::default()
        }
    };
    (0..count.div_ceil(per_node)).map(node).collect()
}
