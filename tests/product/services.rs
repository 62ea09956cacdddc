//! Services, benchmark files, sharing and neighbours.

use serde_json::{Value, json};

use crate::{
    policy::reason,
    recommend::{assert_golden, candidate, find},
    support::{Desk, repository, shared},
};

fn copies(advice: &Value) -> Vec<String> {
    advice["sharing"]
        .as_array()
        .unwrap()
        .iter()
        .map(|way| {
            format!(
                "{} {} {}",
                way["sharing"].as_str().unwrap(),
                way["copies"],
                way["measured"]
            )
        })
        .collect()
}

#[test]
fn nvidias_jpeg_totals_give_ten_mps_clients() {
    let ask = format!(
        "recommend {} --min-throughput 300 --confidence 0.5",
        repository("examples/nvidia-jpeg.csv")
    );
    let desk = Desk::new();
    assert_eq!(
        copies(find(&desk.json(&ask), "jpeg-resize")),
        ["mps 10 true", "time-slicing 2 true"]
    );
    assert_golden("sharing.not-allowed.txt", &desk.ok(&ask));
    assert_golden(
        "sharing.by-mps.txt",
        &desk.ok(&format!("{ask} --allow-sharing mps")),
    );
}

#[test]
fn an_idle_job_gets_a_cautious_estimate_that_memory_limits() {
    let desk = Desk::new();
    let advise = |sm, peak| {
        let run = format!(
            "workload,gpu,profile,duration_s,sm_active,gr_engine_active,memory_used_mib\nw,A100-40GB,1g.5gb,100,{sm},0.9,{peak}"
        );
        find(
            &desk
                .write("runs.csv", run)
                .json("recommend runs.csv --target 300 --allow-sharing mps"),
            "w",
        )
        .clone()
    };
    assert_eq!(
        copies(&advise(0.1, 500)),
        ["mps 6 false", "time-slicing 2 false"]
    );
    assert_eq!(
        advise(0.1, 1400)["sharing"][0]["requests"][0]["text"],
        "export CUDA_MPS_PINNED_DEVICE_MEM_LIMIT=0=1621M"
    );
    assert!(copies(&advise(0.9, 500)).is_empty());
    assert!(copies(&advise(0.1, 4000)).is_empty());
}

const SERVICE: &str = "workload,gpu,profile,batch_size,sharing,clients,throughput,latency_ms\n\
                       s,A30,1g.6gb,1,,,100,10\ns,A30,1g.6gb,8,,,200,40\ns,A30,2g.12gb,8,,,380,21\ns,A30,2g.12gb,8,mps,2,250,32\n";

/// The setting and the replicas with which a service is to run on its advised profile.
fn advised_option(advice: &Value) -> Value {
    let options = advice["service"]["options"].as_array().unwrap();
    let option = options
        .iter()
        .find(|option| option["profile"] == advice["profile"])
        .unwrap();
    let fields = [
        "profile",
        "batch_size",
        "sharing",
        "clients",
        "replicas",
        "throughput_bound",
    ];
    fields
        .into_iter()
        .map(|field| (field, option[field].clone()))
        .collect()
}

#[test]
fn a_service_gets_its_profile_setting_and_replicas_together() {
    let desk = Desk::new();
    desk.write("runs.csv", SERVICE).write(
        "t.yaml",
        "targets: [{workload: s, max_latency: 35ms, rate: 1000}]",
    );
    let ask = "runs.csv --targets t.yaml --confidence 0.5";
    let advise = |flags: &str| find(&desk.json(&format!("recommend {ask} {flags}")), "s").clone();

    let alone = advise("");
    assert_eq!(alone["reasons"][0]["code"], "replicas");
    assert_eq!(
        advised_option(&alone),
        json!({"profile": "2g.12gb", "batch_size": 8, "sharing": null, "clients": 1, "replicas": 3, "throughput_bound": 380.0})
    );
    let sharing = advise("--allow-sharing mps");
    assert_eq!(sharing["reasons"][0]["code"], "replicas");
    assert_eq!(
        advised_option(&sharing),
        json!({"profile": "2g.12gb", "batch_size": 8, "sharing": "mps", "clients": 2, "replicas": 2, "throughput_bound": 500.0})
    );
    assert_golden(
        "service.by-mps.txt",
        &desk.ok(&format!("recommend {ask} --allow-sharing mps")),
    );

    assert_eq!(
        ["", "--allow-sharing mps"]
            .map(|flags| desk.json(&format!("plan {ask} {flags}"))["gpus_used"].clone()),
        [2, 1]
    );
    let short = desk.json(&format!("plan {ask} --gpus 0"));
    assert_eq!(short["unplaced"][0]["count"], 3);
    assert_eq!(short["unplaced"][0]["profile"], "2g.12gb");
    desk.write(
        "t.yaml",
        "targets: [{workload: s, max_latency: 5ms, rate: 1000}]",
    );
    assert_eq!(advise("")["reasons"][0]["code"], "no-setting-fits");
    assert_eq!(
        desk.json(&format!("plan {ask}"))["unplaced"][0]["workload"],
        "s"
    );
}

#[test]
fn benchmark_files_become_runs_given_their_profile() {
    let desk = Desk::new();
    desk.write("resnet.csv", "Concurrency,Inferences/Second,Client Send,p50 latency,p90 latency,p95 latency,p99 latency\n4,208.4,71,19168,19218,19500,21000\n");
    desk.write("v.json", r#"{"model_id": "org/llm", "max_concurrency": 16, "request_throughput": 2.5, "p99_ttft_ms": 310.5, "mean_ttft_ms": 90}"#);
    assert!(
        desk.fails(1, "import resnet.csv --history h.db")
            .contains("--profile")
    );
    let import = "import --history h.db --gpu A30 --profile 2g.12gb";
    let error = desk.fails(1, &format!("{import} v.json"));
    for named in ["p95", "mean_ttft_ms", "p99_ttft_ms"] {
        assert!(error.contains(named), "{error}");
    }
    desk.ok(&format!("{import} resnet.csv --request-batch-size 2"));
    desk.ok(&format!("{import} v.json --latency p99 --first-token"));
    let facts: Vec<_> = desk
        .runs("h.db")
        .iter()
        .map(|run| {
            ["workload", "batch_size", "throughput", "latency_ms"]
                .map(|c| run[c].as_str())
                .join(" ")
        })
        .collect();
    assert_eq!(facts, ["org/llm 16 2.5 310.5", "resnet 8 208.4 19.5"]);
}

#[test]
fn neighbours_are_learned_or_else_allowed_for() {
    let desk = Desk::new();
    let header = "workload,gpu,profile,duration_s,co_running\nw,A30,full,100,0\nw,A30,1g.6gb,150,0\nw,A30,2g.12gb,110,0\n";
    let planned = |flags: &str| {
        desk.json(&format!("plan runs.csv --target 160 {flags}"))["request_changes"][0]["to"][0]
            .clone()
    };
    desk.write("runs.csv", header);
    assert_eq!(
        [planned(""), planned("--confidence 0.5")],
        ["2g.12gb", "1g.6gb"]
    );
    assert_eq!(
        find(&desk.json("recommend runs.csv --target 160"), "w")["profile"],
        "2g.12gb"
    );
    let report = desk
        .write(
            "runs.csv",
            format!("{header}w,A30,2g.12gb,132,1\nw,A30,full,100,0\nw,A30,full,100,0"),
        )
        .json("recommend runs.csv --target 160");
    let bound = candidate(find(&report, "w"), "1g.6gb")["bound"]
        .as_f64()
        .unwrap();
    assert!((bound / (150.0 * 1.2 * 1.04) - 1.0).abs() < 0.01, "{bound}");
}

#[test]
#[ignore = "needs ../shared"]
fn shared_mps_estimate_is_cautious_and_close() {
    let score = &Desk::new().json(&format!(
        "backtest {}",
        shared("data/services/runs.csv").display()
    ))["mps"];
    assert!(score["cases"].as_u64().unwrap() > 1000, "{score}");
    assert!(score["too_high"].as_f64().unwrap() <= 0.10, "{score}");
    assert!(score["median_error"].as_f64().unwrap() <= 0.23, "{score}");
}

#[test]
fn running_out_of_memory_at_a_larger_batch_does_not_count_against_a_slice() {
    let sweep = [16, 32, 64]
        .map(|batch| format!("w,A30,1g.6gb,{batch},,,oom\n"))
        .concat();
    let header = "workload,gpu,profile,batch_size,throughput,latency_ms,outcome";
    let desk = Desk::new();
    desk.write(
        "runs.csv",
        format!("{header}\nw,A30,full,8,400,10,ok\nw,A30,1g.6gb,8,350,12,ok\n{sweep}"),
    );
    desk.write(
        "t.yaml",
        "targets: [{workload: w, max_latency: 20ms, rate: 300}]",
    );
    let report = desk.json("recommend runs.csv --targets t.yaml");
    let advice = find(&report, "w");
    assert_eq!(advice["action"], "move");
    assert_eq!(advice["ask_for"], "1g.6gb");
    assert_eq!(reason(advice, "keeps-failing"), None);
}
