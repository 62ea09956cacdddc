//! Writes a plan as a configuration file for nvidia-mig-parted. That tool takes counts and finds the placements itself,
//! so this module knows nothing of placements.

use std::collections::HashSet;

use itertools::Itertools;

use super::{
    rollout::{self, comments},
    shell::shell_word,
};
use crate::model::plan::{Plan, PlannedGpu, PlannedNode};

pub(crate) const ALL_DISABLED: &str = "all-disabled";

/// The entry for one or more GPUs that are all cut alike.
fn entry(gpus: &[&PlannedGpu]) -> String {
    let indices = gpus.iter().map(|gpu| gpu.index).join(", ");
    let mig_enabled = gpus[0].mig_enabled;
    let mut entry = format!("    - devices: [{indices}]\n      mig-enabled: {mig_enabled}\n");
    if mig_enabled {
        let counts = gpus[0]
            .profiles()
            .into_iter()
            .sorted()
            .dedup_with_count()
            .map(|(count, profile)| format!("\"{profile}\": {count}"))
            .join(", ");
        entry += &format!("      mig-devices: {{{counts}}}\n");
    }
    entry
}

/// A node's entries, one for each layout. Every GPU is listed exactly once, and no count is zero: otherwise mig-parted
/// fails, or cuts the GPU anew each time.
fn entries(node: &PlannedNode) -> String {
    let by_layout = node.gpus.iter().into_group_map_by(|gpu| {
        let profiles = gpu.profiles().into_iter().sorted().collect_vec();
        (gpu.mig_enabled, profiles)
    });
    by_layout
        .into_values()
        .sorted_by_key(|gpus| gpus[0].index)
        .map(|gpus| entry(&gpus))
        .collect()
}

/// The name of a node's configuration is a hash of its content, because the GPU Operator acts only when a node's label
/// changes.
pub(crate) fn config_name(node: &PlannedNode) -> String {
    if node.gpus.iter().all(|gpu| !gpu.mig_enabled) {
        return ALL_DISABLED.into();
    }
    let hash = xxhash_rust::xxh3::xxh3_64(entries(node).as_bytes());
    format!("migtune-{:010x}", hash >> 24)
}

/// The file without its comments, with an entry for the layout of each of `nodes`.
pub(crate) fn config<'a>(nodes: impl Iterator<Item = &'a PlannedNode>) -> String {
    let mut config = format!(
        "version: v1\nmig-configs:\n  {ALL_DISABLED}:\n    - devices: all\n      mig-enabled: false\n"
    );
    let mut written = HashSet::from([ALL_DISABLED.to_string()]);
    for node in nodes {
        let name = config_name(node);
        if !written.contains(&name) {
            config += &format!("  {name}:\n{}", entries(node));
            written.insert(name);
        }
    }
    config
}

fn apply_command(plan: &Plan, node: &PlannedNode) -> String {
    let name = shell_word(&plan.name_in_commands(node));
    let config = config_name(node);
    format!("Drain {name}, and there run: nvidia-mig-parted apply -f THIS_FILE -c {config}")
}

/// The file, with the steps of the rollout as comments at its head. It has today's layouts too, as the way back.
pub(crate) fn write(plan: &Plan) -> String {
    let cut = |nodes: &[&PlannedNode]| nodes.iter().map(|node| apply_command(plan, node)).collect();
    let restore = |nodes: &[&PlannedNode]| {
        nodes
            .iter()
            .map(|node| apply_command(plan, &node.reversed()))
            .collect()
    };
    let head = [
        rollout::heading(plan),
        rollout::forward(plan, cut, "\"nvidia-smi -L\" lists"),
        rollout::back(plan, restore),
    ];
    let today = plan
        .changed_nodes()
        .map(PlannedNode::reversed)
        .collect_vec();
    comments(&head.concat()) + &config(plan.changed_nodes().chain(&today))
}
