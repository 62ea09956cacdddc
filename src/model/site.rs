//! What the scheduler offers today: the GPUs at hand, and how they are cut.

use std::collections::BTreeMap;

use super::policy::Spelling;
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

/// The default is a site of which nothing is known.
#[derive(Debug, Clone, Default)]
pub(crate) struct Site {
    pub nodes: Vec<Node>,
    /// When telemetry showed it, in epoch milliseconds. None for one that was typed.
    pub seen_at: Option<i64>,
    /// The scheduler of workloads whose runs name none.
    pub scheduler: Option<&'static str>,
    pub spelling: Spelling,
    /// The instances, by GPU model and profile.
    pub counts: BTreeMap<String, BTreeMap<String, usize>>,
}

impl NodeGpu {
    /// With MIG off, that is `full`.
    pub fn profiles(&self) -> impl Iterator<Item = &str> {
        self.instances.iter().map(|(profile, _)| profile.as_str()).chain((!self.mig_enabled).then_some(FULL))
    }
}

impl Site {
    pub fn new(nodes: Vec<Node>, seen_at: Option<i64>) -> Self {
        let mut counts = BTreeMap::<_, BTreeMap<_, _>>::new();
        for gpu in nodes.iter().flat_map(|node| &node.gpus) {
            let of_model = counts.entry(gpu.model.clone()).or_default();
            gpu.profiles().for_each(|profile| *of_model.entry(profile.to_string()).or_default() += 1);
        }
        Self { nodes, seen_at, counts, ..Self::default() }
    }

    /// With the nodes that telemetry has shown.
    pub fn with_nodes_of(&self, seen: Self) -> Self {
        Self { scheduler: self.scheduler, spelling: self.spelling.clone(), ..seen }
    }

    pub fn is_known(&self) -> bool {
        !self.nodes.is_empty()
    }

    pub fn has_model(&self, model: &str) -> bool {
        self.counts.contains_key(model)
    }

    pub fn gpus_of<'a>(&'a self, model: &'a str) -> impl Iterator<Item = &'a NodeGpu> {
        self.nodes.iter().flat_map(|node| &node.gpus).filter(move |gpu| gpu.model == model)
    }

    pub fn count(&self, model: &str, profile: &str) -> usize {
        self.counts.get(model).and_then(|profiles| profiles.get(profile)).copied().unwrap_or(0)
    }

    /// Whether several GPU models have a profile of this name.
    pub fn is_ambiguous(&self, profile: &str) -> bool {
        self.counts.values().filter(|profiles| profiles.contains_key(profile)).count() > 1
    }

    /// Whether every workload gets the same Action on both.
    pub fn offers_the_same(&self, other: &Self) -> bool {
        (&self.counts, self.scheduler, &self.spelling) == (&other.counts, other.scheduler, &other.spelling)
    }
}

/// `count` GPUs with MIG off, on nodes of `per_node`.
pub(crate) fn uniform(model: &str, count: usize, per_node: usize) -> Vec<Node> {
    let node = |number: usize| {
        let gpus = 0..per_node.min(count - number * per_node) as u32;
        let gpus = gpus.map(|index| NodeGpu { index, model: model.into(), ..NodeGpu::default() }).collect();
        Node { name: format!("node-{}", number + 1), gpus, ..Node::default() }
    };
    (0..count.div_ceil(per_node)).map(node).collect()
}
