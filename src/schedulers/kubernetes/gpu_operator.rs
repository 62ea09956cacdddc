//! New entries for the GPU Operator's MIG manager, as a ConfigMap, with the commands that put them to use as comments.
//!
//! The MIG manager recuts a node whose label names another layout, both when the label changes and when the manager
//! starts. It fails on a label that is not defined. So the commands relabel only drained nodes, keep every entry that is in
//! force, and restart the managers only while every node matches its label.
//!
//! This module does not know how the plan was chosen, and runs none of the commands.

use itertools::Itertools;
use serde_json::{Value, json};

use super::nodes::{MIG_CONFIG, MIG_STATE, STRATEGY};
use crate::{
    error::{Error, Result},
    formats::{
        mig_parted::{self, ALL_DISABLED},
        rollout::{self, comments},
        shell::shell_word,
    },
    hardware::FULL,
    model::{
        plan::{MigStrategy, Plan, PlannedNode},
        site::NodeExclusion,
    },
};

/// The ConfigMap of new entries is never in force itself, so applying it by mistake does nothing.
const NEW_ENTRIES: &str = "migtune-new-entries";
/// Copies the configuration in force, adds the new entries, and puts the copy in force. `$name` is the copy's name.
const PREPARE: &str = include_str!("gpu_operator_prepare.sh");
const UNTIL_CUT: &str = r"jsonpath='{.metadata.labels.nvidia\.com/mig\.config\.state}'=success";

fn patch_command(spec: Value) -> String {
    let patch = json!({"spec": spec}).to_string();
    format!(
        "  kubectl patch clusterpolicies.nvidia.com/cluster-policy --type=merge -p {}",
        shell_word(&patch)
    )
}

/// The layout that a node's label names today. None if the listing does not show it.
fn todays_label<'a>(plan: &'a Plan, node: &PlannedNode) -> Option<&'a str> {
    let value = plan.site_before.node(&node.name)?.labels.get(MIG_CONFIG)?;
    if value.is_empty() { None } else { Some(value) }
}

/// The label that gives a node today's layout again: its own, or else that of an entry which the plan writes.
fn label_to_go_back(plan: &Plan, node: &PlannedNode) -> String {
    match todays_label(plan, node) {
        Some(label) => label.into(),
        None => mig_parted::config_name(&node.reversed()),
    }
}

/// The entries for the nodes that change, and today's for those whose label is not known.
fn new_entries(plan: &Plan) -> String {
    let today = plan
        .changed_nodes()
        .filter(|node| todays_label(plan, node).is_none())
        .map(PlannedNode::reversed)
        .collect_vec();
    mig_parted::config(plan.changed_nodes().chain(&today))
}

/// Returns the steps that add `entries` to the configuration in force. The result gets a name of its own, because only
/// a new name makes the Operator restart its MIG managers with it.
fn preparation(entries: &str) -> Vec<String> {
    let hash = xxhash_rust::xxh3::xxh3_64(entries.as_bytes()) >> 24;
    let mut lines = vec![
        "To prepare, add the entries below to a copy of the configuration in force. This relabels no node:".into(),
        format!("  name=migtune-mig-config-{hash:010x}"),
    ];
    let commands = PREPARE.lines().filter(|line| !line.starts_with('#'));
    lines.extend(commands.map(|line| format!("  {line}")));
    let afterwards = [
        "Go on once the pods of nvidia-mig-manager have restarted. Each applies its node's label again, and so undoes any cut by hand.",
        "If Helm installed the Operator, set migManager.config.name to that name and migManager.config.create=false in its values.",
        "If no name was in force, an Operator that generates each node's configuration now stops doing so.",
        "Once every wave is undone, you can put the old name back with the same patch.",
    ];
    lines.extend(afterwards.map(|line| format!("  {line}")));
    lines
}

/// Drains each node, gives it the label that `label_of` says, and lets it take pods again.
fn relabel(
    plan: &Plan,
    nodes: &[&PlannedNode],
    label_of: impl Fn(&PlannedNode) -> String,
) -> Vec<String> {
    let mut commands = Vec::new();
    for node in nodes {
        let name = shell_word(&plan.name_in_commands(node));
        let label = shell_word(&format!("{MIG_CONFIG}={}", label_of(node)));
        commands.extend([
            format!("kubectl drain --ignore-daemonsets --delete-emptydir-data {name} &&"),
            // The state is still `success` from the last change, until the MIG manager notices this one.
            format!("  kubectl label nodes --overwrite {name} {label} {MIG_STATE}=pending &&"),
            format!("  kubectl wait --timeout=30m --for={UNTIL_CUT} node {name} &&"),
            format!("  kubectl uncordon {name}"),
        ]);
    }
    commands
}

/// The MIG strategy that the nodes' labels agree on. None if no node has the label, or they differ.
fn todays_strategy(plan: &Plan) -> Option<&str> {
    let nodes = plan.site_before.nodes().iter();
    let mut labels = nodes.filter_map(|node| node.labels.get(STRATEGY));
    labels.all_equal_value().ok().map(String::as_str)
}

fn strategy_step(opening: &str, strategy: &str) -> Vec<String> {
    vec![
        opening.into(),
        patch_command(json!({"mig": {"strategy": strategy}})),
    ]
}

/// Returns the waves and the way back, with any change of the MIG strategy where it does no harm. `mixed` suits every
/// node, so it is set first and undone last. `single` suits only the new layouts.
fn steps(plan: &Plan) -> Vec<String> {
    let cut = |nodes: &[&PlannedNode]| relabel(plan, nodes, mig_parted::config_name);
    let restore =
        |nodes: &[&PlannedNode]| relabel(plan, nodes, |node| label_to_go_back(plan, node));
    let forward = rollout::forward(plan, cut, "\"kubectl describe node\" offers");
    let back = rollout::back(plan, restore);

    let today = todays_strategy(plan);
    let is_set_already = match today {
        Some(strategy) => strategy == plan.mig_strategy.name(),
        None => plan.gpus_changed == 0,
    };
    let undo = match today {
        Some(strategy) => strategy_step("To undo the change of strategy:", strategy),
        None => Vec::new(),
    };
    match plan.mig_strategy {
        MigStrategy::Mixed if !is_set_already => {
            let opening =
                "Set the strategy. A pod on a slice must ask for nvidia.com/mig-* from here on:";
            [strategy_step(opening, "mixed"), forward, back, undo].concat()
        }
        MigStrategy::Single if !is_set_already => {
            let opening = "Only now does every node suit the strategy. A slice is then nvidia.com/gpu too, \
                           so every GPU pod needs a selector on nvidia.com/gpu.product:";
            [forward, strategy_step(opening, "single"), undo, back].concat()
        }
        _ => [forward, back].concat(),
    }
}

/// Fails if some node has slices although its label turns MIG off, since its MIG manager would destroy them on restarting.
fn check_no_node_is_cut_by_hand(plan: &Plan) -> Result<()> {
    for node in plan.site_before.nodes() {
        let is_labelled_whole = node
            .labels
            .get(MIG_CONFIG)
            .is_some_and(|label| label == ALL_DISABLED);
        let has_slices = node
            .devices
            .iter()
            .any(|devices| devices.profile.as_deref().is_some_and(|name| name != FULL));
        if is_labelled_whole && has_slices && node.kept_for != Some(NodeExclusion::Vgpus) {
            return Err(Error::Input(format!(
                "node {:?} has slices, and the label {MIG_CONFIG}={ALL_DISABLED}. A new configuration restarts its MIG manager, \
                 which would destroy those slices. Give the node a label that matches them first",
                node.name
            )));
        }
    }
    Ok(())
}

pub(crate) fn write(plan: &Plan) -> Result<String> {
    let entries = new_entries(plan);
    let mut lines = rollout::heading(plan);
    if plan.gpus_changed > 0 {
        check_no_node_is_cut_by_hand(plan)?;
        lines.extend(preparation(&entries));
    }
    lines.extend(steps(plan));
    let head = comments(&lines);
    let config: String = entries
        .lines()
        .map(|line| format!("    {line}\n"))
        .collect();
    Ok(format!(
        "{head}apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {NEW_ENTRIES}\ndata:\n  config.yaml: |\n{config}"
    ))
}
