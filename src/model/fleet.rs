//! The GPUs at hand, and how they are cut today.

use std::collections::{BTreeMap, BTreeSet};

use crate::hardware::FULL;

#[derive(Debug, Clone, Default)]
pub(crate) struct Node {
    pub name: String,
    pub cpus: Option<f64>,
    pub memory_mib: Option<f64>,
    pub gpus: Vec<NodeGpu>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct NodeGpu {
    pub index: u32,
    /// The catalog's name.
    pub model: String,
    pub mig_enabled: bool,
    /// Whether a job runs on it now.
    pub busy: bool,
    /// Each instance's profile, and its start where that is known.
    pub instances: Vec<(String, Option<u32>)>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Fleet {
    pub nodes: Vec<Node>,
    /// When telemetry showed it, in epoch milliseconds. None for one that was typed.
    pub seen_at: Option<i64>,
}

impl Fleet {
    /// None if telemetry showed no GPU.
    pub fn seen(nodes: Vec<Node>, at: i64) -> Option<Self> {
        (!nodes.is_empty()).then_some(Self { nodes, seen_at: Some(at) })
    }

    pub fn listed(nodes: Vec<Node>) -> Self {
        Self { nodes, seen_at: None }
    }

    /// How many instances there are of each GPU model's profiles.
    pub fn offer(&self) -> Offer {
        let mut offer = Offer::new();
        for gpu in self.nodes.iter().flat_map(|node| &node.gpus) {
            let slices = gpu.instances.iter().map(|(profile, _)| profile.as_str());
            let counts = offer.entry(gpu.model.clone()).or_default();
            slices
                .chain((!gpu.mig_enabled).then_some(FULL))
                .for_each(|name| *counts.entry(name.into()).or_default() += 1);
        }
        offer
    }
}

pub(crate) type Offer = BTreeMap<String, BTreeMap<String, usize>>;

/// `count` GPUs with MIG off, on nodes of `per_node`.
pub(crate) fn uniform(model: &str, count: usize, per_node: usize) -> Vec<Node> {
    let node = |number: usize| {
        let gpus = 0..per_node.min(count - number * per_node) as u32;
        let gpus = gpus.map(|index| NodeGpu { index, model: model.into(), ..NodeGpu::default() }).collect();
        Node { name: format!("node-{}", number + 1), gpus, ..Node::default() }
    };
    (0..count.div_ceil(per_node)).map(node).collect()
}

/// What advice on one workload needs to know of all the others.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Extent {
    /// The GPU models that any run was on.
    pub models: BTreeSet<String>,
    /// The last moment of any run, in epoch milliseconds.
    pub last_seen_at: Option<i64>,
    /// When the operator last cleared a workload's failures under the policy, in epoch milliseconds.
    pub cleared: BTreeMap<String, i64>,
    /// Empty if the fleet is not known.
    pub offer: Offer,
}
