//! A script of nvidia-smi commands, the one format that fixes placements.

use itertools::Itertools;

use super::shell::shell_word;
use crate::model::plan::{Plan, PlannedGpu};

fn commands(gpu: &PlannedGpu) -> Vec<String> {
    let (Some(today), index) = (&gpu.today, gpu.index) else { return Vec::new() };
    let mut commands = Vec::new();
    if !today.instances.is_empty() {
        commands.extend(["dci", "dgi"].map(|destroy| format!("nvidia-smi mig -i {index} -{destroy}")));
    }
    if today.mig_enabled != gpu.mig_enabled {
        commands.push(format!("nvidia-smi -i {index} -mig {}", u8::from(gpu.mig_enabled)));
    }
    if !gpu.instances.is_empty() {
        let placed = gpu.instances.iter().map(|instance| format!("{}:{}", instance.profile, instance.start)).join(",");
        commands.push(format!("nvidia-smi mig -i {index} -cgi {placed} -C"));
    }
    commands
}

/// It runs one node's commands only, so that it cannot cut a node to another's plan.
pub(crate) fn write(plan: &Plan) -> String {
    let cases = plan.nodes.iter().map(|node| {
        let commands: String = node.gpus.iter().flat_map(commands).map(|command| format!("    {command}\n")).collect();
        format!("  ({})\n{commands}    ;;\n", shell_word(&node.name))
    });
    format!(
        "#!/bin/sh\n# Run as root on each node, once it is drained: sh THIS_FILE NODE_NAME\n\
         # An A100 or A30 needs a reset to change its MIG mode. Instances do not survive a reboot.\n\
         set -e\ncase \"${{1:-$(hostname)}}\" in\n{}  (*)\n    echo 'give the name that this node has in the plan' >&2\n    exit 1\n    ;;\nesac\n",
        cases.collect::<String>()
    )
}
