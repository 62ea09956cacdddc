//! A configuration file for nvidia-mig-parted. It takes counts, and finds the placements itself.

use itertools::Itertools;

use super::{
    rollout::{self, comments},
    shell::shell_word,
};
use crate::model::plan::{Plan, PlannedNode};

const ALL_DISABLED: &str = "all-disabled";

/// Every GPU is listed exactly once, and no count is zero: otherwise mig-parted fails, or cuts it anew each time.
fn entries(node: &PlannedNode) -> String {
    let by_layout = node.gpus.iter().into_group_map_by(|gpu| {
        (
            gpu.mig_enabled,
            gpu.profiles().into_iter().sorted().collect_vec(),
        )
    });
    let entries = by_layout
        .into_iter()
        .sorted_by_key(|(_, gpus)| gpus[0].index)
        .map(|((mig_enabled, profiles), gpus)| {
            let counts = profiles
                .into_iter()
                .dedup_with_count()
                .map(|(count, profile)| format!("\"{profile}\": {count}"))
                .join(", ");
            let devices = if mig_enabled {
                format!("      mig-devices: {{{counts}}}\n")
            } else {
                String::new()
            };
            format!(
                "    - devices: [{}]\n      mig-enabled: {mig_enabled}\n{devices}",
                gpus.iter().map(|gpu| gpu.index).join(", ")
            )
        });
    entries.collect()
}

/// Named for its content, because the GPU Operator acts only when a node's label changes.
pub(crate) fn config_name(node: &PlannedNode) -> String {
    if node.gpus.iter().all(|gpu| !gpu.mig_enabled) {
        return ALL_DISABLED.into();
    }
    format!(
        "migtune-{:010x}",
        xxhash_rust::xxh3::xxh3_64(entries(node).as_bytes()) >> 24
    )
}

/// It has today's layouts too, so that no label is ever without its entry, and there is a way back.
pub(crate) fn config(plan: &Plan) -> String {
    let today = plan
        .nodes
        .iter()
        .filter(|node| node.is_changed())
        .map(PlannedNode::reversed)
        .collect_vec();
    let named = plan
        .nodes
        .iter()
        .chain(&today)
        .map(|node| (config_name(node), node))
        .filter(|(name, _)| name != ALL_DISABLED);
    let configs: String = named
        .unique_by(|(name, _)| name.clone())
        .map(|(name, node)| format!("  {name}:\n{}", entries(node)))
        .collect();
    format!(
        "version: v1\nmig-configs:\n  {ALL_DISABLED}:\n    - devices: all\n      mig-enabled: false\n{configs}"
    )
}

pub(crate) fn write(plan: &Plan) -> String {
    let apply = |node: &PlannedNode| {
        let name = shell_word(&plan.name_in_commands(node));
        format!(
            "Drain {name}, and there run: nvidia-mig-parted apply -f THIS_FILE -c {}",
            config_name(node)
        )
    };
    comments(&rollout::steps(
        plan,
        |node| vec![apply(node)],
        "`nvidia-smi -L` lists",
    )) + &config(plan)
}
