//! A ConfigMap for the GPU Operator's MIG manager, with the commands that put it to use as comments.
//!
//! It does not know how the plan was chosen, and runs none of the commands.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::{
    formats::{
        mig_parted,
        rollout::{self, comments},
        shell::shell_word,
    },
    model::plan::{MigStrategy, Plan, PlannedNode},
};

const NAME: &str = "migtune-mig-config";

fn patch_command(spec: Value) -> String {
    let patch = json!({"spec": spec}).to_string();
    format!(
        "  kubectl patch clusterpolicies.nvidia.com/cluster-policy --type=merge -p {}",
        shell_word(&patch)
    )
}

fn label_command(plan: &Plan, node: &PlannedNode) -> String {
    let name = shell_word(&plan.name_in_commands(node));
    format!(
        "kubectl label nodes --overwrite {name} nvidia.com/mig.config={}",
        mig_parted::config_name(node)
    )
}

/// Returns the steps that put the ConfigMap in force without cutting a GPU. The MIG manager fails on a label that its
/// ConfigMap lacks, so each node with slices gets a label for the layout that it has today.
fn preparation(plan: &Plan) -> Vec<String> {
    let mut lines = vec![
        "To prepare, which cuts no GPU:".into(),
        "  kubectl apply -n gpu-operator -f THIS_FILE".into(),
        patch_command(json!({"migManager": {"config": {"name": NAME}}})),
    ];
    let with_slices_today = plan
        .nodes
        .iter()
        .map(PlannedNode::reversed)
        .filter(|node| node.gpus.iter().any(|gpu| gpu.mig_enabled))
        .collect_vec();
    for node in &with_slices_today {
        lines.push(format!("  {}", label_command(plan, node)));
    }
    if plan.mig_strategy == MigStrategy::Mixed {
        if !with_slices_today.is_empty() {
            lines.push(
                "  If the strategy is `single` today, pods on slices must ask for nvidia.com/mig-* from here on."
                    .into(),
            );
        }
        lines.push(patch_command(json!({"mig": {"strategy": "mixed"}})));
    }
    if plan.mig_strategy == MigStrategy::Single {
        lines.push("  Under `single` a slice is nvidia.com/gpu too, so give every GPU pod a selector on nvidia.com/gpu.product.".into());
    }
    lines
}

fn recut(plan: &Plan, node: &PlannedNode) -> Vec<String> {
    let name = shell_word(&plan.name_in_commands(node));
    vec![
        format!("kubectl drain --ignore-daemonsets --delete-emptydir-data {name}"),
        label_command(plan, node),
        format!(
            "kubectl uncordon {name}    # once its label nvidia.com/mig.config.state is success"
        ),
    ]
}

pub(crate) fn write(plan: &Plan) -> String {
    let mut steps = rollout::steps(
        plan,
        |node| recut(plan, node),
        "`kubectl describe node` offers",
    );
    if plan.mig_strategy == MigStrategy::Single {
        let end = steps
            .iter()
            .position(|line| line.starts_with("To undo"))
            .unwrap_or(steps.len());
        steps.splice(
            end..end,
            [
                "Only now does every node suit the strategy:".into(),
                patch_command(json!({"mig": {"strategy": "single"}})),
            ],
        );
    }
    let config: String = mig_parted::config(plan)
        .lines()
        .map(|line| format!("    {line}\n"))
        .collect();
    let head = comments(&[preparation(plan), steps].concat());
    format!(
        "{head}apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {NAME}\ndata:\n  config.yaml: |\n{config}"
    )
}
