//! What `scontrol show nodes` and `scontrol show partitions` print, with or without `--oneliner`.

use std::collections::BTreeMap;

use foldhash::HashMap;
use itertools::Itertools;

use super::{sacct::seconds, states};
use crate::{
    formats::SourceContext,
    model::site::{Listing, Names, Node, Partition, ResourceKind, SiteSource},
    schedulers::site::models::{Listed, Namer},
    text::bounded,
};

const NODE: &str = "NodeName";
const PARTITION: &str = "PartitionName";

/// One node's or partition's values, by scontrol's keys.
#[derive(Default)]
pub(crate) struct Record(pub HashMap<String, String>);

/// Whether a line is the first of a node's or a partition's record.
pub(crate) fn starts_record(line: &str) -> bool {
    line.trim_start()
        .split_once('=')
        .is_some_and(|(key, _)| [NODE, PARTITION].contains(&key))
}

/// Free text, such as a reason, comes late in a record, so the first value of a key is the real one.
pub(crate) fn records(text: &str) -> Vec<Record> {
    let mut records = Vec::<Record>::new();
    for line in text.split(['\n', '\r']) {
        if starts_record(line) {
            records.push(Record::default());
        }
        let Some(record) = records.last_mut() else {
            continue;
        };
        for (key, value) in line
            .split_whitespace()
            .filter_map(|word| word.split_once('='))
        {
            record.0.entry(key.into()).or_insert_with(|| value.into());
        }
    }
    records
}

impl Record {
    fn get(&self, key: &str) -> Option<&str> {
        let is_unset =
            |value: &&str| ["", "(null)", "N/A", "ALL", "UNLIMITED", "NONE"].contains(value);
        self.0
            .get(key)
            .map(String::as_str)
            .filter(|value| !is_unset(value))
    }

    fn list(&self, key: &str) -> Vec<&str> {
        self.get(key)
            .into_iter()
            .flat_map(|list| list.split(','))
            .filter(|item| !item.is_empty())
            .collect()
    }

    fn number(&self, key: &str) -> Option<f64> {
        self.get(key)?
            .parse()
            .ok()
            .filter(|number: &f64| number.is_finite() && *number > 0.0)
    }

    fn names(&self, what: &str) -> Names {
        let list = |side: &str| {
            self.list(&format!("{side}{what}"))
                .into_iter()
                .map(bounded)
                .unique()
                .collect()
        };
        Names {
            allowed: list("Allow"),
            denied: list("Deny"),
        }
    }
}

/// Each GRES without its sockets, as in `gpu:a100:4(S:0,1)`.
fn gres_items(text: &str) -> Vec<String> {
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
fn gpus(item: &str) -> Result<Option<(&str, usize)>, String> {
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

fn node(record: &Record, name: &str, namer: &mut Namer) -> Result<Node, String> {
    if !record.0.contains_key("CPUTot") || !record.0.contains_key("State") {
        return Err("it lacks CPUTot or State, so this is slurm.conf, or it is cut short".into());
    }
    let (items, mut counts, mut other_gres) = (
        gres_items(record.get("Gres").unwrap_or("")),
        BTreeMap::new(),
        Vec::new(),
    );
    for item in &items {
        match gpus(item)? {
            Some((kind, count)) => *counts.entry(bounded(kind)).or_default() += count,
            None => other_gres.push(bounded(item)),
        }
    }
    let listed = counts
        .iter()
        .filter(|(_, count)| **count > 0)
        .map(|(kind, count)| Listed {
            ask: kind,
            name: kind,
            count: *count,
        });
    let features = record.list("ActiveFeatures");
    Ok(Node {
        name: name.into(),
        cpus: record.number("CPUEfctv").or(record.number("CPUTot")),
        // A node whose memory Slurm does not count has 1.
        memory_mib: record
            .number("RealMemory")
            .filter(|mib| *mib > 1.0)
            .map(|mib| mib - record.number("MemSpecLimit").unwrap_or(0.0)),
        devices: if counts.is_empty() {
            Vec::new()
        } else {
            namer.devices(&listed.collect_vec(), &features)
        },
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

/// Memory's weight may be for each KiB, MiB, GiB or TiB.
fn billing_weight(pair: &str) -> Option<(String, f64)> {
    let (tres, weight) = pair.split_once('=')?;
    let units = [('K', 1.0 / 1024.0), ('G', 1024.0), ('T', 1024.0 * 1024.0)];
    let mib = units
        .into_iter()
        .find(|(unit, _)| weight.to_uppercase().ends_with(*unit))
        .map_or(1.0, |(_, mib)| mib);
    let number: f64 = weight.trim_end_matches(char::is_alphabetic).parse().ok()?;
    number
        .is_finite()
        .then(|| (bounded(tres).to_lowercase(), number / mib))
}

fn partition(record: &Record) -> Result<Partition, String> {
    if !record.0.contains_key("TotalNodes") {
        return Err("it lacks TotalNodes, so this is slurm.conf, or it is cut short".into());
    }
    let is_set = |key| record.get(key) == Some("YES");
    let max_time = record
        .get("MaxTime")
        .map(|text| seconds(text).map_err(|cause| format!("MaxTime {cause}")));
    let defaults = record.list("JobDefaults");
    Ok(Partition {
        is_default: is_set("Default"),
        is_out: record.get("State").is_some_and(|state| state != "UP")
            || is_set("RootOnly")
            || is_set("ReqResv")
            || record.get("MaxNodes") == Some("0"),
        gives_whole_nodes: record.number("MinNodes") > Some(1.0)
            || record.get("OverSubscribe") == Some("EXCLUSIVE")
            || matches!(record.get("Exclusive"), Some("NODE" | "TOPO")),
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
    })
}

pub(crate) fn read(records: &[Record], context: SourceContext) -> Result<Listing, String> {
    let (mut listing, mut namer) = (
        Listing::of(Vec::new(), SiteSource::Slurm, None),
        Namer::new(context),
    );
    for record in records {
        let about =
            |what: &str, name: &str, cause: String| format!("{what} {:?}: {cause}", bounded(name));
        if let Some(name) = record.0.get(PARTITION) {
            listing.partitions.insert(
                bounded(name),
                partition(record).map_err(|cause| about("partition", name, cause))?,
            );
        } else if let Some(name) = record.0.get(NODE) {
            listing
                .nodes
                .push(node(record, name, &mut namer).map_err(|cause| about("node", name, cause))?);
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
        assert_eq!((all.len(), all[0].get("Gres")), (2, Some("gpu:1")));
    }
}
