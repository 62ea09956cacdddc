//! Reads from `scontrol -d show nodes` which GPUs take jobs, and which are in use. It does not know by whom.

use std::collections::BTreeMap;

use super::{controller::run, forecast::GpuNode};
use crate::{
    error::Result,
    schedulers::slurm::{
        listing::{self, ScontrolRecord},
        states,
    },
};

/// Counts the GPUs under a key such as `Gres` or `GresUsed`, by their type in lower case.
fn gpus_by_type(node: &ScontrolRecord, key: &str) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    for item in listing::gres_items(node.get(key).unwrap_or("")) {
        if let Ok(Some((gres_type, count))) = listing::gpus(&item) {
            *counts.entry(gres_type.to_lowercase()).or_default() += count;
        }
    }
    counts
}

/// None for a node that takes no jobs. One that does not count its memory has any amount of it.
fn gpu_node(node: &ScontrolRecord, partitions_up: &[&str]) -> Option<GpuNode> {
    if !states::node_takes_jobs(node.get("State")?) {
        return None;
    }
    let cpus = node.number("CPUEfctv").or(node.number("CPUTot"))?;
    let memory_mib = listing::usable_memory_mib(node).unwrap_or(f64::INFINITY);
    let partitions = node.list("Partitions").into_iter();
    Some(GpuNode {
        name: node.get("NodeName")?.into(),
        partitions: partitions
            .filter(|name| partitions_up.contains(name))
            .map(String::from)
            .collect(),
        features: node
            .list("ActiveFeatures")
            .into_iter()
            .map(String::from)
            .collect(),
        gpus: gpus_by_type(node, "Gres"),
        gpus_in_use: gpus_by_type(node, "GresUsed"),
        first_end_in_s: None,
        free_cpus: cpus - node.number("CPUAlloc").unwrap_or(0.0),
        free_memory_mib: memory_mib - node.number("AllocMem").unwrap_or(0.0),
    })
}

/// The nodes that have GPUs and take jobs.
pub(super) async fn nodes() -> Result<Vec<GpuNode>> {
    let partitions = listing::records(&run("scontrol", &["--all", "show", "partitions"]).await?);
    // A partition that is drained takes no new jobs, but starts those that it has.
    let partitions_up: Vec<_> = partitions
        .iter()
        .filter(|partition| matches!(partition.get("State"), Some("UP" | "DRAIN")))
        .filter_map(|partition| partition.get("PartitionName"))
        .collect();
    let nodes = listing::records(&run("scontrol", &["--all", "--details", "show", "nodes"]).await?);
    let in_service = nodes
        .iter()
        .filter_map(|node| gpu_node(node, &partitions_up));
    Ok(in_service.filter(|node| !node.gpus.is_empty()).collect())
}
