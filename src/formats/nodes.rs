//! A fleet, as YAML or JSON. A plan's own JSON is one too.

use itertools::Itertools;
use serde::{Deserialize, de::IgnoredAny};

use super::units;
use crate::{
    hardware::{Catalog, Clues},
    model::{
        run::MAX_TEXT,
        site::{Node, NodeGpu},
    },
};

const MAX_GPUS: u64 = 200_000;
const MAX_GPUS_PER_NODE: u32 = 256;

#[derive(Deserialize)]
pub(crate) struct NodesFile {
    pub nodes: Vec<NodeEntry>,
}

/// Either `gpu` and `count`, for GPUs with MIG off, or a list of `gpus`.
#[derive(Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NodeEntry {
    name: String,
    gpu: Option<String>,
    count: Option<u32>,
    cpus: Option<f64>,
    /// With its unit, such as `512GiB`.
    memory: Option<String>,
    memory_mib: Option<f64>,
    #[serde(default)]
    gpus: Vec<GpuEntry>,
}

#[derive(Deserialize, utoipa::ToSchema)]
struct GpuEntry {
    index: Option<u32>,
    model: Option<String>,
    mig_enabled: Option<bool>,
    #[serde(default)]
    busy: bool,
    #[serde(default)]
    instances: Vec<InstanceEntry>,
    #[serde(flatten)]
    #[schema(ignore, value_type = Object)]
    others: std::collections::BTreeMap<String, IgnoredAny>,
}

/// What a plan says of a GPU beyond its layout.
const FROM_A_PLAN: [&str; 8] = [
    "used",
    "reserved",
    "changed",
    "today",
    "workload",
    "batch_size",
    "clients",
    "sharing",
];

#[derive(Deserialize, utoipa::ToSchema)]
#[serde(untagged, expecting = "a profile, or its `profile` and `start`")]
enum InstanceEntry {
    Named(String),
    Placed { profile: String, start: Option<u32> },
}

/// A node's name goes into commands and comments.
pub(crate) fn check_name(name: &str) -> Result<(), String> {
    let has_line_break = name.contains(|c: char| c.is_control() || "\u{2028}\u{2029}".contains(c));
    if name.is_empty() || name.len() > MAX_TEXT || name.starts_with('-') || has_line_break {
        return Err(format!(
            "its name must be one line of 1 to {MAX_TEXT} bytes, and not begin with `-`"
        ));
    }
    Ok(())
}

impl NodeEntry {
    fn read(self, catalog: &Catalog, clues: Clues) -> Result<Node, String> {
        check_name(&self.name)?;
        let whole = || GpuEntry {
            index: None,
            model: None,
            mig_enabled: None,
            busy: false,
            instances: Vec::new(),
            others: Default::default(),
        };
        let count = self.count.unwrap_or(self.gpus.len() as u32);
        if !(1..=MAX_GPUS_PER_NODE).contains(&count) || (count as usize) < self.gpus.len() {
            return Err(format!(
                "give it 1 to {MAX_GPUS_PER_NODE} GPUs, with `count` or a list of `gpus`"
            ));
        }
        let gpus =
            (0..count).zip(self.gpus.into_iter().chain(std::iter::repeat_with(whole))).map(|(position, entry)| {
                if let Some(key) = entry.others.keys().find(|key| !FROM_A_PLAN.contains(&key.as_str())) {
                    return Err(format!(
                        "unknown key {key:?}; a GPU has index, model, mig_enabled, busy and instances"
                    ));
                }
                let name = entry
                    .model
                    .as_deref()
                    .or(self.gpu.as_deref())
                    .or(clues.model)
                    .ok_or("name its GPUs' model with `gpu`")?;
                let model = catalog.get(name).map_or_else(|| catalog.model(name, clues), |gpu| Ok(gpu.name.clone()))?;
                let instances = entry.instances.into_iter().map(|instance| {
                    let (profile, start) = match instance {
                        InstanceEntry::Named(profile) => (profile, None),
                        InstanceEntry::Placed { profile, start } => (profile, start),
                    };
                    let gpu =
                        catalog.get(&model).ok_or_else(|| format!("the catalog has no {model:?}; see --catalog"))?;
                    Ok((gpu.resolve_profile(&profile)?.name.to_string(), start))
                });
                let instances: Vec<_> = instances.collect::<Result<_, String>>()?;
                if entry.mig_enabled == Some(false) && !instances.is_empty() {
                    return Err("a GPU with MIG off has no instances".into());
                }
                let mig_enabled = entry.mig_enabled.unwrap_or(!instances.is_empty());
                Ok(NodeGpu {
                    index: entry.index.unwrap_or(position),
                    model: model.to_string(),
                    mig_enabled,
                    busy: entry.busy,
                    instances,
                    ..NodeGpu::default()
                })
            });
        let mut gpus: Vec<_> = gpus.collect::<Result<_, String>>()?;
        gpus.shrink_to_fit();
        if let Some(index) = gpus.iter().map(|gpu| gpu.index).duplicates().next() {
            return Err(format!("two GPUs have the index {index}"));
        }
        let memory = self
            .memory
            .map(|text| units::mebibytes(&text).map_err(|cause| format!("memory {text:?} {cause}")))
            .transpose()?;
        let [cpus, memory_mib] = [self.cpus, memory.or(self.memory_mib)].map(|amount| {
            amount
                .map(units::in_range)
                .transpose()
                .map_err(|cause| format!("its cpus or memory {cause}"))
        });
        Ok(Node {
            name: self.name,
            cpus: cpus?,
            memory_mib: memory_mib?,
            gpus,
            ..Node::default()
        })
    }
}

pub(crate) fn load(
    file: &std::path::Path,
    catalog: &Catalog,
    model: Option<&str>,
) -> crate::error::Result<Vec<Node>> {
    super::document::load(file, |listed: NodesFile| read(listed.nodes, catalog, model))
}

/// `model` is that of GPUs that name none.
pub(crate) fn read(
    entries: Vec<NodeEntry>,
    catalog: &Catalog,
    model: Option<&str>,
) -> Result<Vec<Node>, String> {
    if let Some(name) = entries.iter().map(|entry| &entry.name).duplicates().next() {
        return Err(format!("two nodes are named {name:?}"));
    }
    if entries
        .iter()
        .map(|entry| u64::from(entry.count.unwrap_or(0)).max(entry.gpus.len() as u64))
        .sum::<u64>()
        > MAX_GPUS
    {
        return Err(format!(
            "the fleet has over {MAX_GPUS} GPUs; plan it in parts"
        ));
    }
    let read = |entry: NodeEntry| {
        let name: String = entry.name.chars().take(60).collect();
        entry
            .read(
                catalog,
                Clues {
                    model,
                    ..Clues::default()
                },
            )
            .map_err(|cause| format!("node {name:?}: {cause}"))
    };
    entries.into_iter().map(read).collect()
}
