//! The GPUs at hand, and how they are cut today.

use std::collections::BTreeSet;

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
}
