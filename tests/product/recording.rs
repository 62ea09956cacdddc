//! From simulated GPUs to advice: on the node itself, and through a real Prometheus.

use std::time::Duration;

use rustix::process::Signal;

use crate::{
    recommend::find,
    support::{
        Row, Server, eventually, free_port,
        node::{H100, Node},
        number,
        prometheus::{prometheus, scrape_config},
    },
};

/// Three whole GPUs and one small slice, each with the job of that number where it is listed.
pub fn scenario(jobs: &[u32]) -> String {
    let mut text = String::new();
    for (pid, sm_of_job) in [(1, 0.02), (2, 0.95), (3, 0.95), (4, 0.99)] {
        let is_cut = pid == 4;
        let mig_mode = if is_cut { 1 } else { 0 };
        let device = if is_cut {
            "0 9 MIG-4 1g.10gb"
        } else {
            "-1 0 - full"
        };
        let total_mib = if is_cut { 9984 } else { 81559 };
        text += &format!("gpu GPU-{pid} {H100} {mig_mode} 1 100 NVIDIA H100 80GB HBM3\n");
        if jobs.contains(&pid) {
            text +=
                &format!("device {device} 16 0 2000 {total_mib} {sm_of_job} {sm_of_job} 0.01\n");
            text += &format!("process {pid} 1990 0\n");
        } else {
            text += &format!("device {device} 16 0 4 {total_mib} 0 0 0.01\n\n");
        }
    }
    text
}

/// Its processes have no start time, so each job starts when it is first seen.
fn node() -> Node {
    let node = Node::new(&scenario(&[]));
    node.write("proc/stat", "");
    for (pid, name) in [(1, "light"), (2, "heavy"), (3, "flaky"), (4, "flaky")] {
        node.process(
            pid,
            0,
            "sim",
            &format!("/slurm/uid_4242/job_{pid}/step_0"),
            &[&format!("SLURM_JOB_NAME={name}")],
        );
    }
    node
}

fn finished(node: &Node, history: &str, count: usize) -> Vec<Row> {
    eventually("the runs", || {
        Some(node.runs(history)).filter(|runs| {
            runs.len() == count && runs.iter().all(|run| run["outcome"] == "unknown")
        })
    })
}

fn assert_advice(server: &Server) {
    let report = eventually("the advice to hold the finished runs", || {
        let report = server.get("/recommend").1;
        let all = report["recommendations"].as_array()?;
        let is_sized = |row: &serde_json::Value| {
            row["workload"] == "4242/light" && row["profile"] == "1g.10gb"
        };
        all.iter().any(is_sized).then_some(report)
    });
    assert_eq!(find(&report, "4242/heavy")["verdict"], "keep");
    assert_eq!(
        find(&report, "4242/flaky")["profile"],
        "full",
        "{}",
        find(&report, "4242/flaky")
    );
}

/// The job on the slice dies early. The pauses are the jobs' lengths, not waits for migtune.
fn run_jobs(node: &Node, sampler: &Server) {
    sampler.scrape_until("the idle node", |s| s.is_up("nvml"));
    for jobs in [&[1, 2, 3][..], &[1, 2, 3, 4], &[1, 2, 3], &[]] {
        node.set(&scenario(jobs));
        sampler.scrape_until("the jobs", |s| {
            s.values("migtune_job_info", &["running"]).len() == jobs.len()
        });
        let pause_ms = if jobs.len() == 3 { 2000 } else { 700 };
        std::thread::sleep(Duration::from_millis(pause_ms));
    }
}

#[test]
fn a_node_records_its_own_jobs() {
    let node = node();
    let server = Server::migtune(node.migtune("serve --record-interval 100ms"));
    run_jobs(&node, &server);
    finished(&node, "migtune.db", 4);
    assert_advice(&server);
}

#[test]
fn a_restart_splits_no_job() {
    let node = node();
    let mut server = Server::migtune(node.migtune("serve --record-interval 100ms"));
    server.scrape_until("the idle node", |s| s.is_up("nvml"));
    node.set(&scenario(&[2]));
    let first = eventually("the running job", || node.runs("migtune.db").pop());
    assert_eq!(first["outcome"], "running");
    assert_eq!(server.stop(Signal::TERM), Some(0));
    let server = Server::migtune(node.migtune("serve --record-interval 100ms"));
    server.scrape_until("the job", |s| {
        s.has("migtune_job_sm_busy_seconds_total", &[])
    });
    node.set(&scenario(&[]));
    assert_eq!(
        finished(&node, "migtune.db", 1)[0]["started_at"],
        first["started_at"]
    );
}

#[test]
#[ignore = "needs Prometheus"]
fn through_prometheus_gives_the_runs_of_local_recording() {
    let node = node();
    let local = Server::migtune(node.migtune("serve --history local.db --record-interval 100ms"));
    let exporter = node.exporter("--dcgm-names");
    let port = free_port();
    let config = scrape_config(&exporter);
    let mut prometheus_server = prometheus(node.write("p.yml", config), port, "");
    eventually("a scrape", || {
        prometheus_server
            .get("/api/v1/query?query=migtune_gpu_info")
            .1["data"]["result"]
            .get(0)
            .cloned()
    });
    let follower = node.serve(&format!(
        "serve --history fleet.db --prometheus {} --since 1m --record-interval 1s",
        prometheus_server.url
    ));
    run_jobs(&node, &exporter);
    let here = finished(&node, "local.db", 4);
    let there = finished(&node, "fleet.db", 4);
    assert_advice(&local);
    assert_advice(&follower);
    for (here, there) in here.iter().zip(&there) {
        for column in [
            "workload",
            "gpu",
            "profile",
            "job_id",
            "scheduler",
            "owner",
            "node",
            "gpu_uuid",
            "memory_used_mib",
            "memory_total_mib",
            "counter_source",
            "counters_doubtful",
        ] {
            assert_eq!(here[column], there[column], "{column}");
        }
        // Two samplers, each with its own clock.
        for (column, within) in [
            ("duration_s", 1.0),
            ("sm_active", 0.05),
            ("dram_active", 0.005),
        ] {
            assert!(
                (number(here, column) - number(there, column)).abs() < within,
                "{here:?}\n{there:?}"
            );
        }
    }

    // A job runs while Prometheus is down. Its totals are still on the page when Prometheus is back.
    prometheus_server.stop(Signal::TERM);
    follower.scrape_until("the outage", |s| s.is_down("prometheus"));
    node.process(5, 0, "sim", "/slurm/uid_4242/job_5/step_0", &[])
        .set(&scenario(&[1]).replace("process 1", "process 5"));
    exporter.scrape_until("its totals", |s| {
        s.values("migtune_job_observed_seconds_total", &["\"5\""])
            .iter()
            .any(|seconds| *seconds > 0.5)
    });
    node.set(&scenario(&[]));
    let _back = prometheus(&node, port, "");
    finished(&node, "fleet.db", 5);
}
