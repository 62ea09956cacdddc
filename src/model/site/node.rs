//! One node, as its scheduler or its telemetry shows it.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;

use crate::hardware::FULL;

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Node {
    pub name: String,
    pub cpus: Option<f64>,
    pub memory_mib: Option<f64>,
    /// Each GPU and its layout. A scheduler's listing has none: it only counts the `devices`.
    pub gpus: Vec<NodeGpu>,
    pub devices: Vec<Devices>,
    pub resource_kind: ResourceKind,
    /// Slurm's partitions, or its one node pool.
    pub partitions: Vec<String>,
    /// Its labels. Slurm's features are labels with no value.
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    /// Its GRES that are not GPUs, as slurm.conf has them.
    pub other_gres: Vec<String>,
    /// Whether it is down, drained or cordoned.
    pub is_out: bool,
    /// Why it is not for every job, if it is not.
    pub kept_for: Option<&'static str>,
    /// Whether all its GPUs must have one profile, as under Kubernetes' `single` strategy.
    pub has_one_profile: bool,
    /// Whether its whole pool must, because the cloud cuts the GPUs.
    pub is_cut_by_cloud: bool,
}

/// How a job asks for a node's devices.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum ResourceKind {
    /// No scheduler has listed it.
    #[default]
    Unlisted,
    Gres,
    Resource,
    Claim,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct NodeGpu {
    pub index: u32,
    /// The catalog's name.
    pub model: String,
    pub mig_enabled: bool,
    /// Whether a job runs on it now.
    pub busy: bool,
    /// Each instance's profile, and its start where that is known.
    pub instances: Vec<(String, Option<u32>)>,
    /// Only a plan sets it.
    pub place: super::Place,
}

/// A node's devices that are asked for in one way.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Devices {
    /// The GRES type, the resource or the device class. Empty if it is untyped or not listed.
    pub ask: String,
    pub gpu: Option<String>,
    pub profile: Option<String>,
    pub count: usize,
    /// What the listing says each has.
    pub memory_mib: Option<u32>,
    /// What could not be settled and what settles it, or why they are not sized.
    pub note: Option<String>,
    /// Whether the note names a flag that would settle the model or the profile.
    pub is_unsettled: bool,
    /// Whether its type is a word of the site's own, such as `small`, which may as well be a slice.
    pub names_no_model: bool,
}

impl Devices {
    pub fn may_be_slices(&self) -> bool {
        self.profile.as_deref() != Some(FULL) || (self.names_no_model && !self.ask.is_empty())
    }
}

#[derive(
    Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, utoipa::ToSchema,
)]
pub(crate) struct Taint {
    pub key: String,
    pub value: String,
    pub effect: String,
}

impl NodeGpu {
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

    /// With MIG off, that is `full`.
    pub fn profiles(&self) -> impl Iterator<Item = &str> {
        self.instances
            .iter()
            .map(|(profile, _)| profile.as_str())
            .chain((!self.mig_enabled).then_some(FULL))
    }
}

impl Node {
    pub(super) fn without_jobs(&self) -> Self {
        let mut node = self.clone();
        for gpu in &mut node.gpus {
            gpu.busy = false;
        }
        node
    }

    /// The devices of its `gpus`, with no word on how to ask for them.
    pub fn counted_devices(&self) -> Vec<Devices> {
        let each = self
            .gpus
            .iter()
            .flat_map(|gpu| gpu.profiles().map(|profile| (gpu.model.as_str(), profile)));
        let devices = |(count, (model, profile)): (usize, (&str, &str))| Devices {
            gpu: Some(model.into()),
            profile: Some(profile.into()),
            count,
            ..Devices::default()
        };
        // Listed first, so that each of a large fleet's nodes gets no more room than it needs.
        let counts = each.sorted().dedup_with_count().collect_vec();
        counts.iter().copied().map(devices).collect()
    }

    pub fn count(&self, model: &str, profile: &str) -> usize {
        let is_it = |devices: &&Devices| {
            devices.gpu.as_deref() == Some(model) && devices.profile.as_deref() == Some(profile)
        };
        self.devices
            .iter()
            .filter(is_it)
            .map(|devices| devices.count)
            .sum()
    }

    /// Why no plan may cut it, if none may.
    pub fn why_left_alone(&self) -> Option<&'static str> {
        let is_unsettled = self
            .devices
            .iter()
            .any(|devices| devices.gpu.is_none() || devices.profile.is_none());
        let has_two_models = self.resource_kind != ResourceKind::Unlisted
            && !self.devices.iter().map(|devices| &devices.gpu).all_equal();
        let rules = [
            (self.is_out, "down, drained or cordoned"),
            (
                is_unsettled,
                "with devices that are not settled or not sized",
            ),
            (
                has_two_models,
                "with two GPU models, whose places the listing does not give",
            ),
        ];
        self.kept_for.or(rules
            .into_iter()
            .find(|(holds, _)| *holds)
            .map(|(_, why)| why))
    }
}

/// `count` GPUs with MIG off, on nodes of `per_node`.
pub(crate) fn uniform(model: &str, count: usize, per_node: usize) -> Vec<Node> {
    let node = |number: usize| {
        let gpus = 0..per_node.min(count - number * per_node) as u32;
        let gpus = gpus
            .map(|index| NodeGpu {
                index,
                model: model.into(),
                ..NodeGpu::default()
            })
            .collect();
        Node {
            name: format!("node-{}", number + 1),
            gpus,
            ..Node::default()
        }
    };
    (0..count.div_ceil(per_node)).map(node).collect()
}
