//! Slurm's JSON for nodes and partitions, and `sinfo --json`, turned into the records that scontrol would print.
//!
//! It does not know what the values mean: `listing` reads the records, so that both forms follow the same rules.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde_json::Value;

use super::listing::{self, ScontrolRecord};
use crate::{formats::SourceContext, model::site::SiteListing};

/// Each of scontrol's keys, and where the JSON of one release or another has it.
type PointersByKey = &'static [(&'static str, &'static [&'static str])];

const OF_NODE: PointersByKey = &[
    ("NodeName", &["/name"]),
    ("CPUTot", &["/cpus"]),
    ("CPUEfctv", &["/effective_cpus"]),
    ("RealMemory", &["/real_memory"]),
    ("MemSpecLimit", &["/specialized_memory"]),
    ("Gres", &["/gres"]),
    ("ActiveFeatures", &["/active_features"]),
    ("State", &["/state", "/state_flags"]),
    ("Partitions", &["/partitions"]),
];
/// sinfo's entry is a group of nodes in one partition.
const OF_GROUP: PointersByKey = &[
    ("CPUTot", &["/cpus/minimum"]),
    ("RealMemory", &["/memory/minimum"]),
    ("Gres", &["/gres/total"]),
    ("ActiveFeatures", &["/features/active"]),
    ("State", &["/node/state"]),
];
const OF_PARTITION: PointersByKey = &[
    ("PartitionName", &["/name"]),
    ("TotalNodes", &["/nodes/total"]),
    ("State", &["/partition/state"]),
    ("MinNodes", &["/minimums/nodes"]),
    ("MaxCPUsPerNode", &["/maximums/cpus_per_node"]),
    ("MaxMemPerNode", &["/maximums/partition_memory_per_node"]),
    ("MaxMemPerCPU", &["/maximums/partition_memory_per_cpu"]),
    ("DefMemPerCPU", &["/defaults/partition_memory_per_cpu"]),
    ("DefMemPerNode", &["/defaults/partition_memory_per_node"]),
    ("AllocNodes", &["/nodes/allowed_allocation"]),
    ("QoS", &["/qos/assigned"]),
    ("JobDefaults", &["/defaults/job"]),
    ("AllowAccounts", &["/accounts/allowed"]),
    ("DenyAccounts", &["/accounts/deny"]),
    ("AllowGroups", &["/groups/allowed"]),
    ("AllowQos", &["/qos/allowed"]),
    ("DenyQos", &["/qos/deny"]),
    ("PriorityTier", &["/priority/tier"]),
    ("TRESBillingWeights", &["/tres/billing_weights"]),
];

/// Returns a value as scontrol would print it. From Slurm 23.02, a number may be `{"set": true, "number": 5}`.
fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Number(number) => number.to_string(),
        Value::Array(items) => items.iter().map(text).join(","),
        Value::Object(_) if value["set"] != false && value["infinite"] != true => {
            text(&value["number"])
        }
        _ => String::new(),
    }
}

fn record(entry: &Value, keys: PointersByKey) -> ScontrolRecord {
    let mut record = ScontrolRecord::default();
    for (key, pointers) in keys {
        let values = pointers.iter().filter_map(|pointer| entry.pointer(pointer));
        record.set(key, values.map(text).join(","));
    }
    record
}

fn partition(entry: &Value) -> ScontrolRecord {
    let mut record = record(entry, OF_PARTITION);
    for (key, limits) in [("MaxTime", "maximums"), ("DefaultTime", "defaults")] {
        if let Ok(minutes) = text(&entry[limits]["time"]).parse::<u32>() {
            record.set(key, format!("{}:{:02}:00", minutes / 60, minutes % 60));
        }
    }
    record
}

/// Makes one record for each node of sinfo's groups, in the order of their names. A node is in one group for each of
/// its partitions.
fn nodes_of_groups(groups: &[&Value]) -> Vec<ScontrolRecord> {
    let mut groups_by_node = BTreeMap::<String, Vec<&Value>>::new();
    for group in groups {
        for name in group["nodes"]["nodes"].as_array().into_iter().flatten() {
            groups_by_node.entry(text(name)).or_default().push(group);
        }
    }
    let mut records = Vec::new();
    for (name, groups) in groups_by_node {
        let partitions = groups
            .iter()
            .map(|group| text(&group["partition"]["name"]))
            .unique()
            .join(",");
        let mut node = record(groups[0], OF_GROUP);
        node.set("NodeName", name);
        node.set("Partitions", partitions);
        records.push(node);
    }
    records
}

/// `nodes` and `partitions` are the entries of scontrol's JSON, and `groups` are those of sinfo's.
pub(crate) fn read(
    nodes: &[&Value],
    partitions: &[&Value],
    groups: &[&Value],
    context: SourceContext,
) -> Result<SiteListing, String> {
    let partitions = partitions
        .iter()
        .copied()
        .chain(groups.iter().map(|group| &group["partition"]))
        .map(partition);
    let nodes = nodes
        .iter()
        .map(|node| record(node, OF_NODE))
        .chain(nodes_of_groups(groups));
    listing::read(&nodes.chain(partitions).collect_vec(), context)
}
