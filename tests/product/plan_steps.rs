//! A plan's printed steps and its way back, on a real Slurm and a real Kubernetes API server. No GPU is real.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde_json::{Value, json};

use crate::{
    deployment::{KUBECTL, kubernetes},
    slurm::{Release, documented_sacct, in_cluster_of},
    support::{BINARY, Desk, repository},
};

const UNTYPED_SITE: &str = "GresTypes=gpu,shard\nAccountingStorageTRES=gres/gpu,gres/gpu:a100,gres/shard\n\
    NodeName=n1 Port=7001 CPUs=16 Features=a100-80gb Gres=gpu:a100:1\n\
    NodeName=n2 Port=7002 CPUs=16 Features=a100-80gb Gres=gpu:a100:1,shard:14\n\
    PartitionName=p Nodes=ALL Default=YES MaxTime=2-00:00:00\n";

#[test]
#[ignore = "needs root, Slurm, munge and MariaDB"]
fn untyped_jobs_start_on_whole_gpus_at_each_step_of_slurms_lines_and_back() {
    for release in [Release::Installed, Release::Newer] {
        let desk = Desk::new();
        desk.write("sacct.sh", documented_sacct());
        let script = repository("tests/product/support/recut_slurm.sh");
        let printed = in_cluster_of(
            release,
            &desk,
            UNTYPED_SITE,
            &format!("MIGTUNE={BINARY} bash {script}"),
        );
        assert_eq!(
            printed.lines().collect_vec(),
            [
                "before: p|n1|a100 p|n2|a100",
                "drained: p|n1|a100",
                "cut, untyped: p|n1|a100",
                "cut, as planned: p-mig|n2|1g.10gb",
                "limits: p 2-00:00:00 p-mig 2-00:00:00",
                "shards: 1",
                "drained again: p|n1|a100",
                "back: p|n1|a100 p|n2|a100",
            ],
            "{}",
            desk.read("lines.txt")
        );
    }
}

const MIG_CONFIG: &str = "nvidia.com/mig.config";
const CONFIG_IN_FORCE: &str = "version: v1\nmig-configs:\n  all-disabled:\n    - {devices: all, mig-enabled: false}\n  \
    # Our own.\n  ours:\n    - {devices: [0], mig-enabled: false}\n";

/// Stand-ins for what the GPU Operator installs, and two nodes with labels of their own.
fn operators_objects() -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let definition = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "clusterpolicies.nvidia.com"},
        "spec": {"group": "nvidia.com", "scope": "Cluster", "names": {"kind": "ClusterPolicy", "plural": "clusterpolicies"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}]}});
    let namespace =
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "gpu-operator"}});
    let config = json!({"apiVersion": "v1", "kind": "ConfigMap",
        "metadata": {"name": "site-config", "namespace": "gpu-operator"}, "data": {"config.yaml": CONFIG_IN_FORCE}});
    let node = |name: &str, label: &str| {
        let labels = json!({MIG_CONFIG: label, "nvidia.com/gpu.product": "NVIDIA-A100-SXM4-40GB", "nvidia.com/mig.strategy": "mixed"});
        let status = json!({"capacity": {"nvidia.com/gpu": "1"}, "conditions": [{"type": "Ready", "status": "True"}]});
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}, "status": status})
    };
    let items = [
        definition,
        namespace,
        config,
        node("a", "all-disabled"),
        node("b", "ours"),
    ];
    json!({"apiVersion": "v1", "kind": "List", "items": items})
}

/// Wraps kubectl so that a node is cut once something waits for that. It fails unless the node is drained by then.
const AS_MIG_MANAGER: &str = r#"kubectl() {
  if [ "$1" = wait ]; then
    command KUBECTL get node "$5" -o yaml | grep -cE 'unschedulable: true|mig.config.state: pending' | grep -qx 2 &&
      command KUBECTL label node "$5" --overwrite nvidia.com/mig.config.state=success
  fi && command KUBECTL "$@"
}"#;

/// Runs the commands among the comments from the line that starts with `from` to the one that starts with `to`.
fn run_printed(desk: &Desk, from: &str, to: &str) {
    let text = desk.read("mig.yaml").replace("THIS_FILE", "mig.yaml");
    let commands = text
        .lines()
        .skip_while(|line| !line.starts_with(from))
        .skip(1)
        .take_while(|line| !line.trim_start_matches(['#', ' ']).starts_with(to))
        .map(|line| &line[1..])
        .join("\n");
    desk.write(
        "steps.sh",
        format!(
            "{}\n{commands}\n",
            AS_MIG_MANAGER.replace("KUBECTL", KUBECTL)
        ),
    )
    .run("sh steps.sh");
}

fn get(desk: &Desk, what: &str) -> Value {
    serde_json::from_str(&desk.run(&format!("{KUBECTL} get {what} -o json"))).unwrap()
}

fn labels(desk: &Desk) -> BTreeMap<String, String> {
    let nodes = get(desk, "nodes");
    let text = |value: &Value| value.as_str().unwrap().to_string();
    let of_node = |node: &Value| {
        assert_eq!(node["spec"]["unschedulable"], Value::Null, "{node}");
        (
            text(&node["metadata"]["name"]),
            text(&node["metadata"]["labels"][MIG_CONFIG]),
        )
    };
    nodes["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(of_node)
        .collect()
}

#[test]
#[ignore = "needs etcd, kube-apiserver and kubectl"]
fn the_gpu_operators_steps_keep_every_label_defined_and_give_the_old_one_back() {
    let desk = Desk::new();
    let _servers = kubernetes(&desk);
    let policy = json!({"apiVersion": "nvidia.com/v1", "kind": "ClusterPolicy", "metadata": {"name": "cluster-policy"},
        "spec": {"migManager": {"config": {"name": "site-config"}}}});
    desk.write("objects.json", operators_objects().to_string())
        .write("policy.json", policy.to_string());
    for command in [
        "create -f objects.json",
        "wait --for condition=established crd --all",
        "create -f policy.json",
    ] {
        desk.run(&format!("{KUBECTL} {command}"));
    }
    desk.write("site.json", get(&desk, "nodes").to_string());
    desk.write(
        "mig.yaml",
        desk.ok("plan --nodes site.json --demand 1g.5gb=7 --only b --output gpu-operator"),
    );
    let before = labels(&desk);

    run_printed(&desk, "# To prepare", "Go on once");
    assert_eq!(labels(&desk), before);
    let policy = get(&desk, "clusterpolicy cluster-policy");
    let name = policy["spec"]["migManager"]["config"]["name"]
        .as_str()
        .unwrap();
    let config_map = get(&desk, &format!("-n gpu-operator configmap {name}"));
    let mut config: Value =
        serde_saphyr::from_str(config_map["data"]["config.yaml"].as_str().unwrap()).unwrap();

    run_printed(&desk, "# Wave 1", "Check that");
    let after = labels(&desk);
    assert_eq!(after["a"], before["a"]);
    let new_entry = config["mig-configs"]
        .as_object_mut()
        .unwrap()
        .remove(&after["b"])
        .unwrap();
    assert_eq!(new_entry[0]["mig-devices"], json!({"1g.5gb": 7}));
    assert_eq!(
        config,
        serde_saphyr::from_str::<Value>(CONFIG_IN_FORCE).unwrap()
    );

    run_printed(&desk, "# To undo wave 1", "apiVersion");
    assert_eq!(labels(&desk), before);
}
