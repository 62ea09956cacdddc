//! Follows each guide from its first step to its last, with the commands taken from its text. The steps' scripts are
//! support/guide_*.sh. They run in namespaces of their own, so nothing is installed on this machine.
//!
//! These commands cannot run here, and have stand-ins:
//! - `cargo install` and `docker build`, which take minutes. The binary under test takes the place of their result.
//! - `sudo` and `systemctl`, since no systemd is running. A unit's commands are run with its variables.
//! - The `port-forward` to Prometheus, which is not a pod here.
//! - `nvidia-smi` and `python embed.py`, which need a real GPU.

use crate::{
    deployment::definition,
    slurm::in_cluster,
    support::{BINARY, Desk, node::Node, repository},
};

/// The variables that support/guide.sh needs. With HOST_MOUNTS, it refuses to run outside a namespace.
fn variables() -> String {
    let mounts = std::fs::read_link("/proc/self/ns/mnt").unwrap();
    format!(
        "REPOSITORY='{}' BINARY='{BINARY}' HOST_MOUNTS='{}'",
        env!("CARGO_MANIFEST_DIR"),
        mounts.display()
    )
}

fn script(name: &str) -> String {
    repository(&format!("tests/product/support/{name}.sh"))
}

#[track_caller]
fn assert_followed(printed: &str, expected: &[&str]) {
    assert_eq!(
        printed.lines().collect::<Vec<_>>(),
        [expected, &["every step was followed"]].concat()
    );
}

#[test]
#[ignore = "needs root, Slurm, munge, MariaDB, Lua, curl and condor_history"]
fn the_slurm_guide_advises_applies_and_turns_off() {
    let desk = Desk::new();
    let devices = desk.path("gpu").display().to_string();
    desk.write(
        "gres.conf",
        format!("Name=gpu Type=a100 File={devices}0\nName=gpu Type=1g.10gb File={devices}[1-7]\n"),
    );
    let nodes = "GresTypes=gpu\nAccountingStorageTRES=gres/gpu,gres/gpu:1g.10gb,gres/gpu:a100\n\
                 NodeName=n1 CPUs=8 Features=a100-80gb Gres=gpu:a100:1,gpu:1g.10gb:7\n";
    let printed = in_cluster(
        &desk,
        nodes,
        &format!("{} bash {}", variables(), script("guide_slurm")),
    );
    assert_followed(
        &printed,
        &[
            "CPU jobs in the dump: 0",
            "modes: 400 600 600 600",
            "advised: gpu:1",
            "applied: gpu:1g.10gb:1",
            "turned off: gpu:1, with 0 messages",
        ],
    );
}

#[test]
#[ignore = "needs root, cgroup v1, containerd, runc, the CNI plugins, busybox, a whole Kubernetes, helm and Prometheus"]
fn the_kubernetes_guide_advises_applies_and_turns_off() {
    let desk = Desk::new();
    desk.write(
        "kinds.yaml",
        ["ServiceMonitor", "PrometheusRule"]
            .map(definition)
            .concat(),
    );
    let printed = desk.run(&format!(
        "env {} bash {} {BINARY} {}",
        variables(),
        script("kubelet"),
        script("guide_kubernetes")
    ));
    assert_followed(
        &printed,
        &[
            r#"advised: {"nvidia.com/gpu":"1"}"#,
            r#"applied: {"nvidia.com/mig-1g.10gb":"1"}"#,
            r#"turned off: {"nvidia.com/gpu":"1"}"#,
            "left: persistentvolumeclaim/migtune",
        ],
    );
}

#[test]
#[ignore = "needs root and curl"]
fn the_guide_for_one_node_records_cuts_tries_and_goes_back() {
    let node = Node::new("");
    let library = node.path("nvml.so").display().to_string();
    let scenario = node.path("scenario").display().to_string();
    let printed = node.run(&format!(
        "env -u CUDA_VISIBLE_DEVICES {} MIGTUNE_NVML_LIBRARY={library} STUB_SCENARIO={scenario} MIGTUNE_INTERVAL=200ms \
         timeout 600 unshare --net --uts --pid --fork --mount-proc --kill-child bash {}",
        variables(),
        script("guide_node")
    ));
    assert_followed(
        &printed,
        &[
            "after the script: 1 slice",
            "tried: 1g.10gb",
            "after going back: 0 slices",
        ],
    );
}
