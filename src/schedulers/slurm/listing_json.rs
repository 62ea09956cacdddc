//! Slurm's JSON for nodes and partitions, and `sinfo --json`, turned into the records that scontrol would print.

use itertools::Itertools;
use serde_json::Value;

use super::listing::{self, Record};
use crate::{formats::SourceContext, model::site::Listing};

/// Each of scontrol's keys, and where the JSON of one release or another has it.
type Keys = &'static [(&'static str, &'static [&'static str])];

const OF_NODE: Keys = &[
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
const OF_GROUP: Keys = &[
    ("CPUTot", &["/cpus/minimum"]),
    ("RealMemory", &["/memory/minimum"]),
    ("Gres", &["/gres/total"]),
    ("ActiveFeatures", &["/features/active"]),
    ("State", &["/node/state"]),
];
const OF_PARTITION: Keys = &[
    ("PartitionName", &["/name"]),
    ("TotalNodes", &["/nodes/total"]),
    ("State", &["/partition/state"]),
    ("MinNodes", &["/minimums/nodes"]),
    ("MaxCPUsPerNode", &["/maximums/cpus_per_node"]),
    ("MaxMemPerNode", &["/maximums/partition_memory_per_node"]),
    ("MaxMemPerCPU", &["/maximums/partition_memory_per_cpu"]),
    ("JobDefaults", &["/defaults/job"]),
    ("AllowAccounts", &["/accounts/allowed"]),
    ("DenyAccounts", &["/accounts/deny"]),
    ("AllowGroups", &["/groups/allowed"]),
    ("AllowQos", &["/qos/allowed"]),
    ("DenyQos", &["/qos/deny"]),
    ("PriorityTier", &["/priority/tier"]),
    ("TRESBillingWeights", &["/tres/billing_weights"]),
];

/// From Slurm 23.02, a number may be `{"set": true, "number": 5}`.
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

fn record(entry: &Value, keys: Keys) -> Record {
    let value = |pointers: &[&str]| {
        pointers
            .iter()
            .filter_map(|pointer| entry.pointer(pointer))
            .map(text)
            .join(",")
    };
    Record(
        keys.iter()
            .map(|(key, pointers)| (key.to_string(), value(pointers)))
            .collect(),
    )
}

fn partition(entry: &Value) -> Record {
    let mut record = record(entry, OF_PARTITION);
    let minutes = entry
        .pointer("/maximums/time")
        .map(text)
        .filter(|minutes| !minutes.is_empty());
    record
        .0
        .extend(minutes.map(|minutes| ("MaxTime".into(), format!("{minutes}m"))));
    record
}

fn nodes_of_groups<'a>(groups: &[&'a Value]) -> Vec<Record> {
    let members = |group: &&'a Value| {
        let group: &'a Value = group;
        group["nodes"]["nodes"]
            .as_array()
            .into_iter()
            .flatten()
            .map(move |name| (text(name), group))
    };
    let node = |(name, groups): (String, Vec<&Value>)| {
        let mut record = record(groups[0], OF_GROUP);
        let partitions = groups
            .iter()
            .map(|group| text(&group["partition"]["name"]))
            .unique()
            .join(",");
        record
            .0
            .extend([("NodeName".into(), name), ("Partitions".into(), partitions)]);
        record
    };
    groups
        .iter()
        .flat_map(members)
        .into_group_map()
        .into_iter()
        .sorted_by(|a, b| a.0.cmp(&b.0))
        .map(node)
        .collect()
}

pub(crate) fn read(
    nodes: &[&Value],
    partitions: &[&Value],
    groups: &[&Value],
    context: SourceContext,
) -> Result<Listing, String> {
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
