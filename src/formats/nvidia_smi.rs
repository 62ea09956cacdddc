//! A script of nvidia-smi commands, the one format that fixes placements.

use itertools::Itertools;

use super::shell::shell_word;
use crate::model::plan::{Plan, PlannedGpu, PlannedNode};

/// The script's heading, and its function `make_way`.
const START: &str = include_str!("nvidia_smi_start.sh");

fn make_way<'a>(gpus: impl Iterator<Item = &'a PlannedGpu>) -> String {
    format!("make_way {}", gpus.map(|gpu| gpu.index).join(" "))
}

fn create(gpu: &PlannedGpu) -> Option<String> {
    let placed = gpu
        .instances
        .iter()
        .map(|instance| format!("{}:{}", instance.profile, instance.start))
        .join(",");
    (!placed.is_empty()).then(|| format!("nvidia-smi mig -i {} -cgi {placed} -C", gpu.index))
}

/// Where it is not known which GPU holds what, every GPU is cleared and cut. Clearing fails if there is no instance.
fn whole_node(node: &PlannedNode) -> Vec<String> {
    let count = node.gpus.len();
    let check = format!(
        "[ \"$(nvidia-smi -L | grep -c ^GPU)\" = {count} ] || {{ echo 'the plan is for {count} GPUs' >&2; exit 1; }}"
    );
    let clear = ["dci", "dgi"].map(|destroy| format!("nvidia-smi mig -{destroy} || true"));
    let mode = |gpu: &PlannedGpu| {
        format!(
            "nvidia-smi -i {} -mig {}",
            gpu.index,
            u8::from(gpu.mig_enabled)
        )
    };
    [check, make_way(node.gpus.iter())]
        .into_iter()
        .chain(clear)
        .chain(node.gpus.iter().map(mode))
        .chain(node.gpus.iter().filter_map(create))
        .collect()
}

fn of_node(node: &PlannedNode) -> Vec<String> {
    if !node.is_changed() {
        return vec!["echo 'the plan leaves this node as it is'".into()];
    }
    if node.is_inferred {
        return whole_node(node);
    }
    let changed = node.gpus.iter().filter(|gpu| !commands(gpu).is_empty());
    [make_way(changed)]
        .into_iter()
        .chain(node.gpus.iter().flat_map(commands))
        .collect()
}

fn commands(gpu: &PlannedGpu) -> Vec<String> {
    let (Some(today), index) = (&gpu.today, gpu.index) else {
        return Vec::new();
    };
    let mut commands = Vec::new();
    if !today.instances.is_empty() {
        commands
            .extend(["dci", "dgi"].map(|destroy| format!("nvidia-smi mig -i {index} -{destroy}")));
    }
    if today.mig_enabled != gpu.mig_enabled {
        commands.push(format!(
            "nvidia-smi -i {index} -mig {}",
            u8::from(gpu.mig_enabled)
        ));
    }
    commands.extend(create(gpu));
    commands
}

/// It runs one node's commands only, so that it cannot cut a node to another's plan.
pub(crate) fn write(plan: &Plan) -> String {
    let case = |node: &PlannedNode, way: &str| {
        let commands: String = of_node(node)
            .iter()
            .map(|command| format!("    {command}\n"))
            .collect();
        format!(
            "  ({}:{way})\n{commands}    ;;\n",
            shell_word(&plan.name_in_commands(node))
        )
    };
    let back = plan.nodes.iter().map(|node| case(&node.reversed(), "back"));
    let cases: String = plan
        .nodes
        .iter()
        .map(|node| case(node, ""))
        .chain(back)
        .collect();
    format!(
        "{START}\ncase \"${{1:-$(hostname)}}:${{2:-}}\" in\n{cases}  (*)\n    echo 'give the name that this node has in the plan' >&2\n    exit 1\n    ;;\nesac\n"
    )
}
