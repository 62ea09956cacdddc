//! Follows each guide from its first step to its last, with the commands taken from its text. The steps' scripts are
//! support/guide_*.sh. They run in namespaces of their own, so nothing is installed on this machine.
//!
//! The guides for Slurm and for one node run under real systemd, from the .deb that `packaging/build` has made.
//!
//! These commands cannot run here, and have stand-ins:
//! - `docker build`. The binary under test takes the place of its result.
//! - The `port-forward` to Prometheus, which is not a pod here.
//! - `nvidia-smi` and `python embed.py`, which need a real GPU.

use crate::{
    deployment::definition,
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

/// What one of the scripts prints on a freshly booted machine, which has the stub of NVML at hand.
fn under_systemd(name: &str) -> String {
    Node::new("").run(&format!("bash {} {}", script("systemd"), script(name)))
}

#[test]
#[ignore = "needs root, cgroup v1, systemd-nspawn, the packages, and Debian 12 under target/tools"]
fn the_slurm_guide_goes_from_the_package_through_an_upgrade_to_its_removal() {
    assert_followed(
        &under_systemd("guide_slurm"),
        &[
            "installed, and running: [], enabled: []",
            "nodes in the listing: 151",
            "CPU jobs in the dump: 0",
            "sent by the first renewal: 3 root/sweep 1 root/weeks-ago",
            "modes: 400 600 600 600",
            "advised: gpu:1",
            "applied: gpu:1g.10gb:1",
            "renewed by the timer: gpu:1g.10gb:1",
            "upgraded: gpu:1g.10gb:1, running: [migtune.service migtune-policy.timer]",
            "turned off: gpu:1, with 0 messages, running: []",
            "exported: nobody/embed",
            "removed: gpu:1, running: [], left: exporter.env policy.env serve.env token",
            "after a purge and a new install, the history has 4 runs",
        ],
    );
}

#[test]
#[ignore = "needs root, cgroup v1, systemd-nspawn, the packages, and Debian 12 and release 0.3 under target/tools"]
fn a_site_from_the_last_releases_guide_works_after_the_changelogs_steps() {
    let version = env!("CARGO_PKG_VERSION");
    let running = "[migtune.service migtune-policy.timer]";
    assert_eq!(
        under_systemd("upgrade_slurm").lines().collect::<Vec<_>>(),
        [
            "migtune 0.3.0 applied: gpu:1g.10gb:1",
            &format!("migtune {version} applied: gpu:1g.10gb:1, running: {running}"),
            "the server has: mode:apply warnings:[]",
            "stored: 3 root/sweep 1 root/weeks-ago",
            "in the backup: 4 runs",
            "with PrivateData and an open server: gpu:1",
            "with a private server: gpu:1g.10gb:1",
        ]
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
            "new prices and targets reached the server",
            r#"advised: {"nvidia.com/gpu":"1"}"#,
            r#"applied: {"nvidia.com/mig-1g.10gb":"1"}"#,
            r#"turned off: {"nvidia.com/gpu":"1"}"#,
            "left: persistentvolumeclaim/migtune",
        ],
    );
}

#[test]
#[ignore = "needs root, cgroup v1, systemd-nspawn, the packages, and Debian 12 under target/tools"]
fn the_guide_for_one_node_records_cuts_tries_and_goes_back() {
    let printed = under_systemd("guide_node");
    assert_followed(
        &printed,
        &[
            "after the script: 1 slice, and the server is active",
            "tried: 1g.10gb",
            "after going back: 0 slices",
        ],
    );
}
