//! Reads what `scontrol show nodes` and `scontrol show partitions` print, with or without `--oneliner`.
//!
//! It does not know which jobs may use a node: `partitions` judges that.

use std::collections::BTreeMap;

use foldhash::HashMap;
use itertools::Itertools;

use super::{partition_rules, sacct_row::seconds, states};
use crate::{
    formats::SourceContext,
    model::site::{AccessList, Node, Partition, ResourceKind, SiteListing, SiteSource},
    schedulers::site::models::{DeviceResolver, ListedDevices},
    text::bounded,
};

const NODE: &str = "NodeName";
const PARTITION: &str = "PartitionName";
/// The line with which a renewal that moves pending jobs begins its listing.
pub(crate) const MOVES_PENDING_JOBS: &str = "# migtune renew moves this site's pending jobs.\n";

/// One node's or partition's values, by scontrol's keys.
#[derive(Default)]
pub(crate) struct ScontrolRecord {
    values: HashMap<String, String>,
}

/// Whether a line is the first of a node's or a partition's record.
pub(crate) fn starts_record(line: &str) -> bool {
    line.trim_start()
        .split_once('=')
        .is_some_and(|(key, _)| [NODE, PARTITION].contains(&key))
}

/// Splits a text into records. A key's first value counts, since free text such as a reason comes late in a record.
pub(crate) fn records(text: &str) -> Vec<ScontrolRecord> {
    let mut records = Vec::<ScontrolRecord>::new();
    for line in text.split(['\n', '\r']) {
        if starts_record(line) {
            records.push(ScontrolRecord::default());
        }
        let Some(record) = records.last_mut() else {
            continue;
        };
        for (key, value) in line
            .split_whitespace()
            .filter_map(|word| word.split_once('='))
        {
            record
                .values
                .entry(key.into())
                .or_insert_with(|| value.into());
        }
    }
    records
}

impl ScontrolRecord {
    pub fn set(&mut self, key: &str, value: String) {
        self.values.insert(key.into(), value);
    }

    /// Whether the record has a key, even one that is unset.
    fn has(&self, key: &str) -> bool {
        self.values.contains_key(key)
    }

    /// None if the key is missing, unset or without a limit.
    pub fn get(&self, key: &str) -> Option<&str> {
        const UNSET: [&str; 6] = ["", "(null)", "N/A", "ALL", "UNLIMITED", "NONE"];
        let value = self.values.get(key)?.as_str();
        if UNSET.contains(&value) {
            return None;
        }
        Some(value)
    }

    pub fn list(&self, key: &str) -> Vec<&str> {
        self.get(key)
            .into_iter()
            .flat_map(|list| list.split(','))
            .filter(|item| !item.is_empty())
            .collect()
    }

    /// None unless the value is a number above 0.
    pub fn number(&self, key: &str) -> Option<f64> {
        self.get(key)?
            .parse()
            .ok()
            .filter(|number: &f64| number.is_finite() && *number > 0.0)
    }

    /// Reads a pair of keys such as `AllowQos` and `DenyQos`. `what` is their ending.
    fn names(&self, what: &str) -> AccessList {
        let list = |side: &str| {
            self.list(&format!("{side}{what}"))
                .into_iter()
                .map(bounded)
                .unique()
                .collect()
        };
        AccessList {
            allowed: list("Allow"),
            denied: list("Deny"),
        }
    }
}

/// Splits a node's Gres into items, and drops their sockets: `gpu:a100:4(S:0,1)` gives `gpu:a100:4`.
pub(crate) fn gres_items(text: &str) -> Vec<String> {
    let outside = text
        .split('(')
        .map(|part| part.rsplit(')').next().unwrap_or(part))
        .join("");
    outside
        .split(',')
        .filter(|item| !item.is_empty())
        .map(String::from)
        .collect()
}

/// The type and the count of `gpu[:type][:no_consume][:count]`. None for any other GRES.
pub(crate) fn gpus(item: &str) -> Result<Option<(&str, usize)>, String> {
    let is_count = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let (kind, count) = match item
        .split(':')
        .filter(|part| *part != "no_consume")
        .collect_vec()[..]
    {
        ["gpu"] => ("", "1"),
        ["gpu", count] if is_count(count) => ("", count),
        ["gpu", kind] => (kind, "1"),
        ["gpu", kind, count] => (kind, count),
        _ => return Ok(None),
    };
    let count = count
        .parse::<u32>()
        .map_err(|_| format!("the GRES {:?} has no count", bounded(item)))?;
    Ok(Some((kind, count as usize)))
}

/// Returns the memory that a node's jobs can have. None if Slurm does not count it, in which case RealMemory is 1.
pub(crate) fn usable_memory_mib(record: &ScontrolRecord) -> Option<f64> {
    let real_mib = record.number("RealMemory").filter(|mib| *mib > 1.0)?;
    Some(real_mib - record.number("MemSpecLimit").unwrap_or(0.0))
}

fn node(
    record: &ScontrolRecord,
    name: &str,
    resolver: &mut DeviceResolver,
) -> Result<Node, String> {
    if !record.has("CPUTot") || !record.has("State") {
        return Err("it lacks CPUTot or State, so this is slurm.conf, or it is cut short".into());
    }
    let mut gpus_by_type = BTreeMap::new();
    let mut other_gres = Vec::new();
    for item in gres_items(record.get("Gres").unwrap_or("")) {
        match gpus(&item)? {
            Some((gres_type, count)) => {
                *gpus_by_type.entry(bounded(gres_type)).or_default() += count
            }
            None => other_gres.push(bounded(&item)),
        }
    }
    let listed = gpus_by_type
        .iter()
        .filter(|(_, count)| **count > 0)
        .map(|(gres_type, count)| ListedDevices {
            ask: gres_type,
            name: gres_type,
            count: *count,
        })
        .collect_vec();
    let features = record.list("ActiveFeatures");
    // The features of a node without GPUs are not looked up in the catalog.
    let devices = if listed.is_empty() {
        Vec::new()
    } else {
        resolver.devices(&listed, &features)
    };
    Ok(Node {
        name: name.into(),
        cpus: record.number("CPUEfctv").or(record.number("CPUTot")),
        memory_mib: usable_memory_mib(record),
        devices,
        resource_kind: ResourceKind::Gres,
        partitions: record.list("Partitions").into_iter().map(bounded).collect(),
        labels: features
            .iter()
            .map(|feature| (bounded(feature), String::new()))
            .collect(),
        other_gres,
        is_out: !record.get("State").is_some_and(states::node_takes_jobs),
        ..Node::default()
    })
}

/// Reads `TRES=WEIGHT`. Memory's weight may be for each KiB, GiB or TiB, and is returned for each MiB. None for a
/// weight that is no number.
fn billing_weight(pair: &str) -> Option<(String, f64)> {
    let (tres, weight) = pair.split_once('=')?;
    let unit_in_mib = match weight.to_uppercase().chars().last() {
        Some('K') => 1.0 / 1024.0,
        Some('G') => 1024.0,
        Some('T') => 1024.0 * 1024.0,
        _ => 1.0,
    };
    let number: f64 = weight.trim_end_matches(char::is_alphabetic).parse().ok()?;
    if !number.is_finite() {
        return None;
    }
    Some((bounded(tres).to_lowercase(), number / unit_in_mib))
}

/// Whether a partition starts no ordinary job. One whose state is not given is taken to be up.
fn takes_no_jobs(partition: &ScontrolRecord) -> bool {
    partition.get("State").is_some_and(|state| state != "UP")
        || partition.get("RootOnly") == Some("YES")
        || partition.get("ReqResv") == Some("YES")
        || partition.get("MaxNodes") == Some("0")
}

/// Whether a job in a partition takes a whole node, or must take several. False where no key says so.
fn gives_whole_nodes(partition: &ScontrolRecord) -> bool {
    partition
        .number("MinNodes")
        .is_some_and(|nodes| nodes > 1.0)
        || partition.get("OverSubscribe") == Some("EXCLUSIVE")
        || matches!(partition.get("Exclusive"), Some("NODE" | "TOPO"))
}

/// Returns the limits and defaults that a copy of a partition needs, as slurm.conf has them. One that is unset is left
/// out.
fn settings(partition: &ScontrolRecord) -> Vec<String> {
    const KEYS: [&str; 24] = [
        "AllocNodes",
        "AllowAccounts",
        "AllowGroups",
        "AllowQos",
        "DenyAccounts",
        "DenyQos",
        "QoS",
        "DefaultTime",
        "MaxTime",
        "MaxNodes",
        "MaxCPUsPerNode",
        "MaxCPUsPerSocket",
        "GraceTime",
        "OverTimeLimit",
        "DefMemPerCPU",
        "DefMemPerNode",
        "MaxMemPerCPU",
        "MaxMemPerNode",
        "DisableRootJobs",
        "ExclusiveUser",
        "PriorityJobFactor",
        "PriorityTier",
        "PreemptMode",
        "TRESBillingWeights",
    ];
    let mut settings = Vec::new();
    for key in KEYS {
        if let Some(value) = partition.get(key) {
            settings.push(format!("{key}={value}"));
        }
    }
    // scontrol lists DefCpuPerGPU and DefMemPerGPU under one key.
    settings.extend(partition.list("JobDefaults").into_iter().map(String::from));
    // Newer releases print ExclusiveUser in this form, and still read the old one.
    if partition.get("Exclusive") == Some("USER") {
        settings.push("ExclusiveUser=YES".into());
    }
    // slurm.conf takes no such value.
    settings.retain(|setting| setting != "OverTimeLimit=NONE");
    settings
}

/// Returns the settings of a partition that are in force, and that no field of [`Partition`] stands for.
fn other_rules(partition: &ScontrolRecord) -> BTreeMap<String, String> {
    let mut rules = BTreeMap::new();
    for key in partition.values.keys() {
        if let Some(value) = partition.get(key)
            && partition_rules::is_other_rule(key, value)
        {
            rules.insert(bounded(key), bounded(value));
        }
    }
    rules
}

fn partition(record: &ScontrolRecord) -> Result<Partition, String> {
    if !record.has("TotalNodes") {
        return Err("it lacks TotalNodes, so this is slurm.conf, or it is cut short".into());
    }
    let max_time = record
        .get("MaxTime")
        .map(|text| seconds(text).map_err(|cause| format!("MaxTime {cause}")));
    let defaults = record.list("JobDefaults");
    Ok(Partition {
        is_default: record.get("Default") == Some("YES"),
        is_out: takes_no_jobs(record),
        gives_whole_nodes: gives_whole_nodes(record),
        max_time_s: max_time.transpose()?,
        max_cpus: record.number("MaxCPUsPerNode"),
        max_memory_mib: record.number("MaxMemPerNode"),
        max_memory_per_cpu_mib: record.number("MaxMemPerCPU"),
        default_cpus_per_gpu: defaults
            .iter()
            .find_map(|default| default.strip_prefix("DefCpuPerGPU=")?.parse::<u32>().ok())
            .map(f64::from),
        accounts: record.names("Accounts"),
        groups: record.names("Groups"),
        qos: record.names("Qos"),
        preempts: record.get("PreemptMode").map(|mode| mode != "OFF"),
        tier: record.number("PriorityTier").unwrap_or(0.0) as u32,
        billing: record
            .list("TRESBillingWeights")
            .into_iter()
            .filter_map(billing_weight)
            .collect(),
        settings: settings(record),
        other_rules: other_rules(record),
    })
}

pub(crate) fn read(
    records: &[ScontrolRecord],
    context: SourceContext,
) -> Result<SiteListing, String> {
    let mut listing = SiteListing::of(Vec::new(), SiteSource::Slurm, None);
    let mut resolver = DeviceResolver::new(context);
    for record in records {
        if let Some(name) = record.values.get(PARTITION) {
            let partition = partition(record)
                .map_err(|cause| format!("partition {:?}: {cause}", bounded(name)))?;
            listing.partitions.insert(bounded(name), partition);
        } else if let Some(name) = record.values.get(NODE) {
            let node = node(record, name, &mut resolver)
                .map_err(|cause| format!("node {:?}: {cause}", bounded(name)))?;
            listing.nodes.push(node);
        }
    }
    Ok(listing)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gres_is_split_only_outside_its_sockets() {
        let items = gres_items(
            "gpu:a100:2(S:2,7),shard:8(S:0),gpu:1g.5gb:no_consume:7,gpu:4,gpu:t4,tmp:1666G",
        );
        let found = items
            .iter()
            .filter_map(|item| gpus(item).unwrap())
            .collect_vec();
        assert_eq!(found, [("a100", 2), ("1g.5gb", 7), ("", 4), ("t4", 1)]);
        assert!(gpus("gpu:a100:many").is_err());
    }

    #[test]
    fn a_reason_cannot_stand_in_for_a_key() {
        let all = records(
            "$ scontrol show nodes\nNodeName=a\n  Gres=gpu:1\n \n  Reason=set Gres=gpu:9 [root]\nNodeName=b",
        );
        assert_eq!(all.len(), 2);
        assert_eq!(all[0].get("Gres"), Some("gpu:1"));
    }
}
