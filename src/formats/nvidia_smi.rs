//! Writes a plan as a script of nvidia-smi commands, the one format that fixes placements. The script knows no
//! scheduler, and drains no node.

use itertools::Itertools;

use super::{
    rollout::{self, comments},
    shell::shell_word,
};
use crate::model::plan::{Plan, PlannedGpu, PlannedNode};

/// How to run the script, and its function `make_way`.
const START: &str = include_str!("nvidia_smi_start.sh");

/// The call that readies these GPUs for being cut.
fn make_way<'a>(gpus: impl Iterator<Item = &'a PlannedGpu>) -> String {
    format!("make_way {}", gpus.map(|gpu| gpu.index).join(" "))
}

fn set_mig_mode(gpu: &PlannedGpu) -> String {
    let mode = if gpu.mig_enabled { "1" } else { "0" };
    format!("nvidia-smi -i {} -mig {mode}", gpu.index)
}

/// None for a GPU that is to have no instances.
fn create_instances(gpu: &PlannedGpu) -> Option<String> {
    if gpu.instances.is_empty() {
        return None;
    }
    let placed = gpu
        .instances
        .iter()
        .map(|instance| format!("{}:{}", instance.profile, instance.start))
        .join(",");
    Some(format!("nvidia-smi mig -i {} -cgi {placed} -C", gpu.index))
}

/// The commands that take one GPU from today's layout to the plan's. There are none if the plan has no `today` for it.
fn gpu_commands(gpu: &PlannedGpu) -> Vec<String> {
    let Some(today) = &gpu.today else {
        return Vec::new();
    };
    let mut commands = Vec::new();
    if !today.instances.is_empty() {
        commands.push(format!("nvidia-smi mig -i {} -dci", gpu.index));
        commands.push(format!("nvidia-smi mig -i {} -dgi", gpu.index));
    }
    if today.mig_enabled != gpu.mig_enabled {
        commands.push(set_mig_mode(gpu));
    }
    commands.extend(create_instances(gpu));
    commands
}

/// Clears and cuts every GPU, for a node of which it is not known which GPU holds what.
fn whole_node_commands(node: &PlannedNode) -> Vec<String> {
    let count = node.gpus.len();
    let check_count = format!(
        "[ \"$(nvidia-smi -L | grep -c ^GPU)\" = {count} ] || {{ echo 'the plan is for {count} GPUs' >&2; exit 1; }}"
    );
    let mut commands = vec![
        check_count,
        make_way(node.gpus.iter()),
        // Clearing fails if there is no instance.
        "nvidia-smi mig -dci || true".into(),
        "nvidia-smi mig -dgi || true".into(),
    ];
    commands.extend(node.gpus.iter().map(set_mig_mode));
    commands.extend(node.gpus.iter().filter_map(create_instances));
    commands
}

fn node_commands(node: &PlannedNode) -> Vec<String> {
    if node.is_inferred {
        return whole_node_commands(node);
    }
    let changed = node.gpus.iter().filter(|gpu| !gpu_commands(gpu).is_empty());
    let mut commands = vec![make_way(changed)];
    commands.extend(node.gpus.iter().flat_map(gpu_commands));
    commands
}

/// One node's branch of the script's `case`. `direction` is the script's second argument: nothing, or `back`.
fn case_branch(plan: &Plan, node: &PlannedNode, direction: &str) -> String {
    let name = shell_word(&plan.name_in_commands(node));
    let commands: String = node_commands(node)
        .iter()
        .map(|command| format!("    {command}\n"))
        .collect();
    format!("  ({name}:{direction})\n{commands}    ;;\n")
}

/// The script runs only the commands of the node that it is on or is given, so it cannot cut a node to another's plan.
pub(crate) fn write(plan: &Plan) -> String {
    let heading = comments(&rollout::heading(plan));
    if plan.gpus_changed == 0 {
        return format!("#!/bin/sh\n{heading}echo 'the plan changes no node'\n");
    }
    let mut cases = String::new();
    for node in plan.changed_nodes() {
        cases += &case_branch(plan, node, "");
    }
    for node in plan.changed_nodes() {
        cases += &case_branch(plan, &node.reversed(), "back");
    }
    format!(
        "{START}\n{heading}case \"${{1:-$(hostname)}}:${{2:-}}\" in\n{cases}  (*)\n    \
         echo 'nothing was changed: give the name of a node that the plan changes' >&2\n    exit 1\n    ;;\nesac\n"
    )
}
