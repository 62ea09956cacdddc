//! What other exporters' series mean, read from a real Prometheus.

use std::{collections::BTreeSet, fs::File, io::read_to_string};

use flate2::read::GzDecoder;
use serde_json::{Value, json};

use super::{
    A100_TYPE, HOUR, MARCH_2, all_advice, assert_near, case, each, items,
    made_up_slurm::{Job, LIGHT_JOB, sacct},
    now,
    scheduler_records::assert_mostly_idle,
};
use crate::{
    recommend::{find, reason_codes},
    support::{Desk, Server, prometheus::backfilled},
};

const BYTES_OF_80_GIB: f64 = 80.0 * 1024.0 * 1024.0 * 1024.0;

/// A Prometheus whose samples lie in the first six hours of 2 March.
struct Prometheus {
    server: Server,
    desk: Desk,
}

impl Prometheus {
    fn with_text(open_metrics: String) -> Self {
        let desk = Desk::new();
        let server = backfilled(&desk, &[open_metrics], "");
        Self { server, desk }
    }

    fn with_case(name: &str) -> Self {
        let packed = File::open(case(name)).unwrap();
        Self::with_text(read_to_string(GzDecoder::new(packed)).unwrap())
    }

    fn flags(&self) -> String {
        format!(
            "--prometheus {} --since 2026-03-02T00:00:00Z --until 2026-03-02T06:00:00Z",
            self.server.url
        )
    }

    fn json(&self, command: &str) -> Value {
        self.desk.json(&format!("{command} {}", self.flags()))
    }

    fn advice(&self, flags: &str) -> Vec<Value> {
        all_advice(&self.desk, &format!("{} {flags}", self.flags()))
    }
}

fn advice_on(name: &str) -> Vec<Value> {
    Prometheus::with_case(name).advice("")
}

/// One sample a minute, between two hours of 2 March.
fn samples(series: &str, value: f64, from_hour: i64, to_hour: i64) -> String {
    let times = (MARCH_2 + from_hour * HOUR..=MARCH_2 + to_hour * HOUR).step_by(60);
    times
        .map(|time| format!("{series} {value} {time}\n"))
        .collect()
}

fn peaks_mib(all: &[Value]) -> BTreeSet<u64> {
    let peaks = each(all, "peak_memory_mib")
        .into_iter()
        .filter_map(Value::as_f64);
    peaks.map(|peak| peak as u64).collect()
}

/// Three pods share one GPU for 3 h, and each repeats its reading of 9000 MiB.
#[test]
#[ignore = "needs Prometheus"]
fn time_sliced_pods_do_not_multiply_their_gpus_memory_or_hours() {
    let all = advice_on("time-sliced.om.gz");
    assert!(!all.is_empty());
    assert!(peaks_mib(&all).iter().all(|peak| *peak <= 9000), "{all:?}");
    assert!(!json!(all).to_string().contains("27000"), "{all:?}");
    let hours = all
        .iter()
        .filter_map(|advice| advice["savings"]["gpu_hours_now"].as_f64());
    assert!(hours.sum::<f64>() <= 3.1, "{all:?}");
}

/// Newer dcgm-exporters give the memory once for the device, and once for each pod.
#[test]
#[ignore = "needs Prometheus"]
fn each_pod_keeps_its_own_memory() {
    let report = Prometheus::with_case("memory-per-pod.om.gz").json("recommend --target 10h");
    let large = find(&report, "ml/b-large");
    assert!(
        large["peak_memory_mib"].as_f64().unwrap() >= 60_000.0,
        "{large}"
    );
    assert_ne!(large["verdict"], "shrink");
}

#[test]
#[ignore = "needs Prometheus"]
fn the_pods_of_an_airflow_task_are_one_workload() {
    let all = advice_on("airflow.om.gz");
    assert_eq!(each(&all, "workload"), ["airflow/score-batch"]);
    assert_eq!(each(&all, "runs"), [3]);
}

#[test]
#[ignore = "needs Prometheus"]
fn each_step_of_an_argo_workflow_is_a_workload() {
    for name in ["argo.om.gz", "argo-with-owners.om.gz"] {
        let mut all = advice_on(name);
        all.sort_by_key(|advice| advice["verdict"].to_string());
        assert_eq!(each(&all, "verdict"), ["keep", "shrink"], "{name}");
        assert_eq!(each(&all, "runs"), [2, 2], "{name}");
    }
}

/// Each trial is a Job with eight random characters in its name.
#[test]
#[ignore = "needs Prometheus"]
fn the_trials_of_a_katib_experiment_are_one_workload() {
    assert_eq!(each(&advice_on("katib-trials.om.gz"), "runs"), [4]);
}

/// One of the two services has a name that is cut at 63 characters.
#[test]
#[ignore = "needs Prometheus"]
fn a_new_revision_of_a_knative_service_keeps_its_workload() {
    assert_eq!(each(&advice_on("kserve-revisions.om.gz"), "runs"), [2, 2]);
}

#[test]
#[ignore = "needs Prometheus"]
fn a_set_of_ci_runners_is_one_workload() {
    assert_eq!(each(&advice_on("ci-runners.om.gz"), "runs"), [3]);
}

#[test]
#[ignore = "needs Prometheus"]
fn unlike_pods_stay_apart_although_a_suffix_looks_generated() {
    for (light, heavy) in [
        ("resnet-50", "resnet-152"),
        ("bert-finetune", "bert-training"),
    ] {
        let labels = |gpu: u32, pod: &str| {
            format!(
                r#"{{gpu="{gpu}",UUID="GPU-{gpu}",modelName="NVIDIA A100-SXM4-80GB",Hostname="n1",namespace="ml",pod="{pod}"}}"#
            )
        };
        let mut text = String::new();
        for (metric, of_light, of_heavy) in [
            ("DCGM_FI_DEV_FB_USED", 3000.0, 60_000.0),
            ("DCGM_FI_PROF_SM_ACTIVE", 0.05, 0.9),
        ] {
            text += &samples(&format!("{metric}{}", labels(0, light)), of_light, 1, 2);
            text += &samples(&format!("{metric}{}", labels(1, heavy)), of_heavy, 1, 4);
        }
        let all = Prometheus::with_text(text + "# EOF\n").advice("");
        assert_eq!(each(&all, "runs"), [1, 1], "{light} and {heavy}");
    }
}

/// KAI's scheduler holds a shared GPU with a pod of its own.
#[test]
#[ignore = "needs Prometheus"]
fn a_schedulers_reservation_pod_is_not_shrunk() {
    let all = advice_on("reservation-pod.om.gz");
    let is_shrunk_reservation = |advice: &Value| {
        advice["workload"].to_string().contains("reservation") && advice["verdict"] == "shrink"
    };
    assert!(!all.is_empty());
    assert!(!all.iter().any(is_shrunk_reservation), "{all:?}");
}

/// The pod holds two GPUs, on which Slurm runs jobs.
#[test]
#[ignore = "needs Prometheus"]
fn a_slurmd_pod_keeps_its_gpus_and_its_jobs_are_sized() {
    let all = advice_on("slurm-in-pods.om.gz");
    assert!(
        peaks_mib(&all).is_superset(&[3000, 60_000].into()),
        "{all:?}"
    );
    for advice in &all {
        if advice["workload"].to_string().contains("worker") {
            assert_ne!(advice["verdict"], "shrink");
            let codes = reason_codes(advice);
            assert!(
                !codes.contains(&"gpu-unused") && !codes.contains(&"release"),
                "{codes:?}"
            );
        }
    }
}

/// The node's real name is in the `node` label.
#[test]
#[ignore = "needs Prometheus"]
fn a_plan_names_the_node_and_not_the_exporters_pod() {
    let plan = Prometheus::with_case("hostname-is-a-pod.om.gz").json("plan");
    assert_eq!(
        each(items(&plan["nodes"]), "name"),
        ["aks-gpupool-10000001-vmss000000"]
    );
}

/// One pod runs two vLLM servers, with 23 GiB of weights each.
#[test]
#[ignore = "needs Prometheus"]
fn two_llm_servers_in_one_pod_are_sized_together() {
    let prometheus = Prometheus::with_case("two-llms-one-gpu.om.gz");
    let targets = format!("--targets {}", case("two-llms-one-gpu.yaml"));
    let first = prometheus.advice(&targets);
    assert_eq!(first.len(), 1);
    assert_ne!(first[0]["verdict"], "shrink");
    // Each process has its own order of a hash map, which must not choose between the two servers.
    for _ in 0..15 {
        let again = prometheus.advice(&targets);
        assert_eq!(each(&again, "verdict"), each(&first, "verdict"));
        assert_eq!(each(&again, "profile"), each(&first, "profile"));
    }
}

/// Three servers with int8, int4 and nvfp4 caches need 70 GiB beside them, which no slice has.
#[test]
#[ignore = "needs Prometheus"]
fn a_quantised_cache_does_not_hide_the_weights() {
    let prometheus = Prometheus::with_case("quantised-cache.om.gz");
    let all = prometheus.advice(&format!("--targets {}", case("quantised-cache.yaml")));
    assert_eq!(all.len(), 3);
    for advice in all {
        assert_ne!(advice["verdict"], "shrink", "{advice}");
    }
}

#[test]
#[ignore = "needs Prometheus"]
fn slurm_job_exporters_series_give_each_jobs_peak() {
    assert_eq!(
        peaks_mib(&advice_on("slurm-job-exporter.om.gz")),
        [6000, 36_000].into()
    );
}

/// Under HAMi, only its own series name the pods.
#[test]
#[ignore = "needs Prometheus"]
fn pods_under_hami_are_listed() {
    assert_eq!(
        each(&advice_on("hami-no-pod-labels.om.gz"), "workload"),
        ["ml/chat", "ml/embed", "ml/rank"]
    );
}

#[test]
#[ignore = "needs Prometheus"]
fn a_gh200_is_known_by_dcgm_exporters_name_for_it() {
    assert_eq!(advice_on("gh200.om.gz")[0]["gpu"], "GH200-96GB");
}

/// One GPU works at 95%.
#[test]
#[ignore = "needs Prometheus"]
fn three_unused_gpus_of_a_pods_four_are_waste() {
    let prometheus = Prometheus::with_case("one-of-four-gpus.om.gz");
    assert_eq!(each(&prometheus.advice(""), "action"), ["fewer-gpus"]);
    assert_mostly_idle(&prometheus.json("usage"));
}

/// dcgm-exporter 4.9 publishes a ratio where earlier releases have a percentage.
#[test]
#[ignore = "needs Prometheus"]
fn a_utilisation_ratio_runs_from_0_to_1() {
    let labels = r#"{UUID="GPU-1",gpu="0",modelName="NVIDIA A100-SXM4-80GB",hostname="n",namespace="ml",pod="train-0"}"#;
    let mut text = String::new();
    for (metric, value) in [
        ("GPU_UTIL_RATIO", 0.4),
        ("FB_USED_BYTES", 6e9),
        ("FB_CAPACITY_BYTES", BYTES_OF_80_GIB),
    ] {
        text += &samples(&format!("DCGM_FI_DEV_{metric}{labels}"), value, 1, 5);
    }
    let usage = Prometheus::with_text(text + "# EOF\n").json("usage");
    assert_near(&usage["total"]["activity"], 0.4, 0.01);
}

/// jobstats' series of a two-hour job name its cluster, and sacct's record of that job does not.
#[test]
#[ignore = "needs Prometheus"]
fn a_cluster_label_does_not_double_a_job() {
    let labels = r#"{cluster="east",instance="gpu01:9445",uuid="GPU-1",name="NVIDIA A100-SXM4-80GB",minor_number="0",jobid="1",userid="0"}"#;
    let mut text = String::new();
    for (metric, value) in [
        ("memory_used_bytes", 5e9),
        ("memory_total_bytes", BYTES_OF_80_GIB),
        ("duty_cycle", 6.0),
        ("jobId", 1.0),
    ] {
        text += &samples(&format!("nvidia_gpu_{metric}{labels}"), value, 1, 3);
    }
    let prometheus = Prometheus::with_text(text + "# EOF\n");
    let job = Job {
        user: "root",
        started_s_ago: now() - (MARCH_2 + HOUR),
        readings: None,
        ..LIGHT_JOB
    };
    prometheus.desk.write("jobs.txt", sacct(&[job]));
    let usage = prometheus.json(&format!("usage jobs.txt {A100_TYPE}"));
    assert_near(&usage["total"]["held_gpu_hours"], 2.0, 0.2);
}
