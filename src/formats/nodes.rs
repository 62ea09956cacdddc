//! Reads a fleet from YAML or JSON. A plan's own JSON is a fleet too. This module knows no scheduler, and does not
//! check that a GPU's instances fit together.

use itertools::Itertools;
use serde::{Deserialize, de::IgnoredAny};

use super::units;
use crate::{
    hardware::{Catalog, ModelClues},
    model::{
        run::MAX_TEXT,
        site::{Node, NodeGpu},
    },
};

const MAX_GPUS: u64 = 200_000;
const MAX_GPUS_PER_NODE: u32 = 256;

/// The file of `--nodes`.
#[derive(Deserialize)]
pub(crate) struct NodesFile {
    pub nodes: Vec<NodeEntry>,
}

/// Either `gpu` and `count`, for GPUs with MIG off, or a list of `gpus`.
#[derive(Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NodeEntry {
    /// The node's name.
    name: String,
    /// The model of the node's GPUs.
    gpu: Option<String>,
    /// How many GPUs the node has.
    count: Option<u32>,
    /// How many CPUs the node has.
    cpus: Option<f64>,
    /// The node's RAM with its unit, such as `512GiB`.
    memory: Option<String>,
    /// The node's RAM, in place of `memory`.
    memory_mib: Option<f64>,
    /// Each GPU with its layout, in place of `count`.
    #[serde(default)]
    gpus: Vec<GpuEntry>,
}

/// One GPU of a node. The default has MIG off.
#[derive(Default, Deserialize, utoipa::ToSchema)]
struct GpuEntry {
    /// The GPU's number on its node.
    index: Option<u32>,
    /// The GPU's model, if it is not that of its node.
    model: Option<String>,
    /// Whether MIG is on.
    mig_enabled: Option<bool>,
    /// Whether a job is running on the GPU.
    #[serde(default)]
    busy: bool,
    /// The GPU's MIG instances.
    #[serde(default)]
    instances: Vec<InstanceEntry>,
    #[serde(flatten)]
    #[schema(ignore, value_type = Object)]
    others: std::collections::BTreeMap<String, IgnoredAny>,
}

/// The keys that a plan has for a GPU beyond its layout. They are allowed, and ignored.
const FROM_A_PLAN: [&str; 10] = [
    "used",
    "not_needed",
    "left_as_is",
    "reserved",
    "changed",
    "today",
    "workload",
    "batch_size",
    "clients",
    "sharing",
];

/// One MIG instance, with or without its placement.
#[derive(Deserialize, utoipa::ToSchema)]
#[serde(untagged, expecting = "a profile, or its `profile` and `start`")]
enum InstanceEntry {
    Named(String),
    Placed {
        /// The profile's name.
        profile: String,
        /// The instance's placement on the GPU.
        start: Option<u32>,
    },
}

/// Refuses a node's name that would not be safe in the commands and comments of a plan.
pub(crate) fn check_name(name: &str) -> Result<(), String> {
    let has_line_break = name.contains(|c: char| c.is_control() || "\u{2028}\u{2029}".contains(c));
    if name.is_empty() || name.len() > MAX_TEXT || name.starts_with('-') || has_line_break {
        return Err(format!(
            "its name must be one line of 1 to {MAX_TEXT} bytes, and not begin with `-`"
        ));
    }
    Ok(())
}

impl InstanceEntry {
    /// The catalog's name for the instance's profile on `model`, and the instance's start if it is given.
    fn read(self, catalog: &Catalog, model: &str) -> Result<(String, Option<u32>), String> {
        let Some(gpu) = catalog.get(model) else {
            return Err(format!("the catalog has no {model:?}; see --catalog"));
        };
        let (profile, start) = match self {
            Self::Named(profile) => (profile, None),
            Self::Placed { profile, start } => (profile, start),
        };
        Ok((gpu.resolve_profile(&profile)?.name.to_string(), start))
    }
}

impl GpuEntry {
    /// `position` and `model_of_node` stand in for an index and a model that the entry leaves out.
    fn read(
        self,
        position: u32,
        model_of_node: Option<&str>,
        catalog: &Catalog,
        clues: ModelClues,
    ) -> Result<NodeGpu, String> {
        if let Some(key) = self
            .others
            .keys()
            .find(|key| !FROM_A_PLAN.contains(&key.as_str()))
        {
            return Err(format!(
                "unknown key {key:?}; a GPU has index, model, mig_enabled, busy and instances"
            ));
        }
        let Some(name) = self.model.as_deref().or(model_of_node) else {
            return Err("name its GPUs' model with `gpu`".into());
        };
        let model = catalog.exact_or_likely_model(name, clues)?;
        let instances = self
            .instances
            .into_iter()
            .map(|instance| instance.read(catalog, &model));
        let instances: Vec<_> = instances.try_collect()?;
        if self.mig_enabled == Some(false) && !instances.is_empty() {
            return Err("a GPU with MIG off has no instances".into());
        }
        Ok(NodeGpu {
            index: self.index.unwrap_or(position),
            model: model.to_string(),
            mig_enabled: self.mig_enabled.unwrap_or(!instances.is_empty()),
            busy: self.busy,
            instances,
            ..NodeGpu::default()
        })
    }
}

impl NodeEntry {
    /// The larger of `count` and the number of listed GPUs.
    fn most_gpus(&self) -> u64 {
        u64::from(self.count.unwrap_or(0)).max(self.gpus.len() as u64)
    }

    /// The listed GPUs, and then as many with MIG off as make up `count`.
    fn take_gpus(&mut self, catalog: &Catalog, clues: ModelClues) -> Result<Vec<NodeGpu>, String> {
        let count = self.count.unwrap_or(self.gpus.len() as u32);
        if !(1..=MAX_GPUS_PER_NODE).contains(&count) || (count as usize) < self.gpus.len() {
            return Err(format!(
                "give it 1 to {MAX_GPUS_PER_NODE} GPUs, with `count` or a list of `gpus`"
            ));
        }
        let model_of_node = self.gpu.as_deref().or(clues.model);
        let mut listed = self.gpus.drain(..);
        let mut gpus = Vec::with_capacity(count as usize);
        for position in 0..count {
            let entry = listed.next().unwrap_or_default();
            gpus.push(entry.read(position, model_of_node, catalog, clues)?);
        }
        if let Some(index) = gpus.iter().map(|gpu| gpu.index).duplicates().next() {
            return Err(format!("two GPUs have the index {index}"));
        }
        Ok(gpus)
    }

    /// `memory` outranks `memory_mib`. None if the entry has neither.
    fn host_memory_mib(&self) -> Result<Option<f64>, String> {
        let Some(text) = &self.memory else {
            return Ok(self.memory_mib);
        };
        let mib = units::mebibytes(text).map_err(|cause| format!("memory {text:?} {cause}"))?;
        Ok(Some(mib))
    }

    fn read(mut self, catalog: &Catalog, clues: ModelClues) -> Result<Node, String> {
        check_name(&self.name)?;
        let gpus = self.take_gpus(catalog, clues)?;
        let memory_mib = self.host_memory_mib()?;
        Ok(Node {
            name: self.name,
            cpus: checked_amount(self.cpus)?,
            memory_mib: checked_amount(memory_mib)?,
            gpus,
            ..Node::default()
        })
    }
}

/// Checks a node's CPUs or memory. An unknown amount stays unknown.
fn checked_amount(amount: Option<f64>) -> Result<Option<f64>, String> {
    amount
        .map(units::in_range)
        .transpose()
        .map_err(|cause| format!("its cpus or memory {cause}"))
}

/// Reads the nodes of a file. `model` is that of GPUs that name none.
pub(crate) fn load(
    file: &std::path::Path,
    catalog: &Catalog,
    model: Option<&str>,
) -> crate::error::Result<Vec<Node>> {
    super::document::load(file, |listed: NodesFile| read(listed.nodes, catalog, model))
}

/// Checks the entries of a file or a request, and returns their nodes. `model` is that of GPUs that name none.
pub(crate) fn read(
    entries: Vec<NodeEntry>,
    catalog: &Catalog,
    model: Option<&str>,
) -> Result<Vec<Node>, String> {
    if let Some(name) = entries.iter().map(|entry| &entry.name).duplicates().next() {
        return Err(format!("two nodes are named {name:?}"));
    }
    let gpus: u64 = entries.iter().map(NodeEntry::most_gpus).sum();
    if gpus > MAX_GPUS {
        return Err(format!(
            "the fleet has over {MAX_GPUS} GPUs; plan it in parts"
        ));
    }
    let clues = ModelClues {
        model,
        ..ModelClues::default()
    };
    let mut nodes = Vec::with_capacity(entries.len());
    for entry in entries {
        let shown_name: String = entry.name.chars().take(60).collect();
        let node = entry.read(catalog, clues);
        nodes.push(node.map_err(|cause| format!("node {shown_name:?}: {cause}"))?);
    }
    Ok(nodes)
}
