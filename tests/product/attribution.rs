//! Which job holds each instance. Processes, the kubelet and GPUs are simulated.

use axum::{Router, routing::post};

use crate::support::{
    mock::Mock,
    node::{H100, Node},
};

/// Seven instances, each with these statements after it.
fn slices(statements: [&str; 7]) -> String {
    let each = (0..).zip(statements).map(|(n, more)| {
        format!(
            "device {n} {} MIG-{n} 1g.10gb 16 {n} 900 9984 0.5 1 0.25\n{more}\n",
            n + 7
        )
    });
    format!(
        "gpu GPU-h {H100} 1 1 300 NVIDIA H100 80GB HBM3\n{}",
        each.collect::<String>()
    )
}

#[test]
fn each_scheduler_gives_an_id_and_a_stable_name() {
    let node = Node::new(&slices([
        "process 10 1 0",
        "process 21 1 0",
        "process 30 1 0",
        "process 40 1 0",
        "process 51 100 0\nprocess 52 200 0",
        "process 60 1 0\nprocess 61 300 1\nprocess 62 400 1",
        "process 999 1 0",
    ]));
    let hostile = format!("MIGTUNE_WORKLOAD=a\"b\\c\n{}", "x".repeat(9000));
    node.process(
        10,
        1,
        "sim",
        "/system.slice/slurmstepd.scope/job_7/step_0",
        &[&hostile, "MIGTUNE_TARGET=-4", "TOKEN=secret"],
    )
    .process(20, 1, "slurmstepd: [88.batch]", "/", &[])
    .process(
        21,
        20,
        "sim",
        "/system.slice/slurmstepd.scope/sEKNKTV3WPV500/step_batch",
        &["SLURM_JOB_ID=1", "SLURM_JOB_NAME=md"],
    )
    .process(
        30,
        1,
        "sim",
        "/htcondor/condor_var_lib_condor_execute_slot1_1@h",
        &["_CONDOR_JOB_AD=/scratch/.job.ad"],
    )
    .process(
        40,
        1,
        "python3 -m vllm.serve --api-key secret",
        &format!("/docker/{}", "ab".repeat(32)),
        &[],
    )
    .process(50, 1, "torchrun", "/", &[])
    .process(51, 50, "python3 /home/x/ddp.py", "/", &[])
    .process(52, 50, "python3 /home/x/ddp.py", "/", &[])
    .process(60, 1, "nvidia-cuda-mps", "/", &[])
    .process(61, 1, "one", "/", &[])
    .process(62, 1, "two", "/", &[]);
    node.write(
        "proc/30/root/scratch/.job.ad",
        "ClusterId = 12\nProcId = 3\nOwner = \"root\"\nCmd = \"/bin/fit.sh\"\n",
    );
    let scrape = node.exporter("").scrape();
    for (instance, expected) in [
        (
            7,
            r#"job_id="7",scheduler="slurm",owner="4242",sharing="none",named_by="user""#,
        ),
        (7, r#"workload="4242/a\"b\\c_xxx"#),
        (8, r#"workload="4242/md",job_id="88""#),
        (
            9,
            r#"workload="4242/fit.sh",job_id="12.3",scheduler="htcondor""#,
        ),
        (
            10,
            r#"workload="4242/vllm.serve",job_id="node-1/abababababab",scheduler="docker""#,
        ),
        (
            11,
            r#"workload="4242/ddp",job_id="node-1/50-500",scheduler="process",owner="4242",sharing="none""#,
        ),
        (
            12,
            r#"workload="4242/two",job_id="node-1/62-500",scheduler="process",owner="4242",sharing="mps""#,
        ),
    ] {
        assert!(
            scrape.has(
                "migtune_job_info",
                &[&format!("gpu_instance=\"{instance}\""), expected]
            ),
            "{expected}\n{}",
            scrape.0
        );
    }
    assert_eq!(
        scrape.values("migtune_instance_jobs", &[]),
        [1.0, 1.0, 1.0, 1.0, 1.0, 2.0, 0.0]
    );
    assert_eq!(
        scrape.values("migtune_job_peak_memory_bytes", &["4242/two"]),
        [400.0 * 1024.0 * 1024.0]
    );
    assert_eq!(scrape.values("migtune_unattributed_instances", &[]), [1.0]);
    assert!(!scrape.0.contains("secret"));
    assert!(!scrape.has("migtune_job_target_seconds", &[]));
    assert!(scrape.0.lines().all(|line| line.len() < 500));
}

#[test]
fn both_mapping_formats_show_a_held_but_idle_slice() {
    let node = Node::new(&slices([""; 7]));
    node.write("dcgm/0.7", "101\n102\n")
        .write("gpustat/MIG-1", "103 4242\n")
        .write("gpustat/MIG-gone", "104 4242\n");
    let scrape = node.exporter("--job-mapping-dir dcgm,gpustat").scrape();
    assert_eq!(
        scrape
            .values("migtune_job_info", &["gpu_instance=\"7\"", "time-slicing"])
            .len(),
        2
    );
    assert!(scrape.has("migtune_job_info", &["gpu_instance=\"8\"", "4242/job-103"]));
    assert_eq!(scrape.values("migtune_unmatched_devices", &[]), [1.0]);
}

/// A length-delimited protobuf field.
fn field(number: u8, content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut bytes = vec![number << 3 | 2];
    prost::encode_length_delimiter(content.as_ref().len(), &mut bytes).unwrap();
    [&bytes, content.as_ref()].concat()
}

fn kubelet() -> Router {
    let pod = |name: &str, container: Vec<u8>| {
        field(
            1,
            [field(1, name), field(2, "ml"), field(3, container)].concat(),
        )
    };
    let device = |id: &str| field(2, [field(1, "example.com/renamed"), field(2, id)].concat());
    let listing = [
        pod("train-28391-x7k2p", device("MIG-0")),
        pod("notebook-0", device("MIG-1::0")),
        pod("embed-bq4zt", device("MIG-1::1")),
        pod(
            "claimer",
            field(
                5,
                field(
                    4,
                    [
                        field(2, "gpu.nvidia.com"),
                        field(4, "gpu-0-mig-1g10gb-19-2"),
                    ]
                    .concat(),
                ),
            ),
        ),
        pod("network", device("0000:3b:00.1")),
    ]
    .concat();
    let frame = [&[0][..], &(listing.len() as u32).to_be_bytes(), &listing].concat();
    let reply = async move || {
        let status = axum::http::HeaderMap::from_iter([("grpc-status".parse().unwrap(), 0.into())]);
        let body = http_body_util::BodyExt::with_trailers(axum::body::Body::from(frame), async {
            Some(Ok(status))
        });
        (
            [("content-type", "application/grpc")],
            axum::body::Body::new(body),
        )
    };
    Router::new().route("/v1.PodResourcesLister/List", post(reply))
}

#[test]
fn the_kubelet_names_pods_and_its_restart_does_not_end_them() {
    let node = Node::new(&slices(["", "process 10 500 0", "", "", "", "", ""]));
    node.process(
        10,
        1,
        "sim",
        "/kubepods/pod0f3c1a52-7b1e-4c0a-9d55-1c2e3f4a5b6c/x",
        &["HOSTNAME=embed-bq4zt", "MIGTUNE_WORKLOAD=mine"],
    );
    let socket = node.path("kubelet.sock");
    let mock = Mock::unix(&socket, kubelet());
    let exporter = node.exporter(&format!("--kubelet-socket {}", socket.display()));
    let before = exporter.scrape();
    for (instance, workload) in [
        (7, "ml/train"),
        (8, "ml/notebook"),
        (8, "ml/mine"),
        (9, "ml/claimer"),
    ] {
        assert!(
            before.has(
                "migtune_job_info",
                &[
                    &format!("gpu_instance=\"{instance}\""),
                    &format!("workload=\"{workload}\"")
                ]
            ),
            "{}",
            before.0
        );
    }
    assert_eq!(before.values("migtune_job_info", &[]).len(), 4);
    assert_eq!(before.values("migtune_unmatched_devices", &[]), vec![0.0]);
    drop(mock);
    assert!(
        !exporter
            .scrape_until("the outage", |s| s.is_down("kubelet"))
            .has("migtune_job_info", &[])
    );
    let _mock = Mock::unix(&socket, kubelet());
    let after = exporter.scrape_until("the kubelet", |s| s.is_up("kubelet"));
    assert_eq!(
        after.values("migtune_job_start_time_seconds", &[]),
        before.values("migtune_job_start_time_seconds", &[])
    );
}
