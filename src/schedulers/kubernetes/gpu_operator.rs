//! A ConfigMap for the GPU Operator's MIG manager, with the commands that put it to use as comments.

use crate::{
    formats::{mig_parted, shell::shell_word},
    model::plan::{MigStrategy, Plan},
};

const NAME: &str = "migtune-mig-config";

pub(crate) fn write(plan: &Plan) -> String {
    // With no MIG anywhere, `single` leaves whole GPUs as they are, and is the Operator's default.
    let strategy = if plan.mig_strategy == MigStrategy::Mixed { "mixed" } else { "single" };
    let patch = serde_json::json!({"spec": {"mig": {"strategy": strategy}, "migManager": {"config": {"name": NAME}}}});
    let mut commands = vec![
        "kubectl apply -n gpu-operator -f THIS_FILE".to_string(),
        format!(
            "kubectl patch clusterpolicies.nvidia.com/cluster-policy --type=merge -p {}",
            shell_word(&patch.to_string())
        ),
    ];
    for node in plan.nodes.iter().filter(|node| node.gpus.iter().any(|gpu| gpu.changed)) {
        let name = shell_word(&node.name);
        commands.extend([
            format!("kubectl drain --ignore-daemonsets {name}"),
            format!("kubectl label nodes --overwrite {name} nvidia.com/mig.config={}", mig_parted::config_name(node)),
            format!("kubectl uncordon {name}    # once its label nvidia.com/mig.config.state is success"),
        ]);
    }
    let commands: String = commands.iter().map(|command| format!("#   {command}\n")).collect();
    let config: String = mig_parted::config(plan).lines().map(|line| format!("    {line}\n")).collect();
    format!(
        "# To apply it:\n{commands}apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {NAME}\ndata:\n  config.yaml: |\n{config}"
    )
}
