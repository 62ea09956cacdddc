//! The files of benchmark tools, each measured on a 3g.40gb.

use super::{desk_with, items, only_advice};
use crate::{sources::column, support::Row};

const MEASURED_ON: &str = "--gpu A100-80GB --profile 3g.40gb";

fn imported(files: &[&str]) -> Vec<Row> {
    let desk = desk_with(files);
    desk.ok(&format!(
        "import {} {MEASURED_ON} --history h.db",
        files.join(" ")
    ));
    desk.runs("h.db")
}

/// Each stored run as `model,requests in flight,request rate,throughput`.
fn settings(files: &[&str]) -> Vec<String> {
    let columns = ["workload", "batch_size", "request_rate", "throughput"];
    let mut settings = Vec::new();
    for run in imported(files) {
        settings.push(columns.map(|name| run[name].as_str()).join(","));
    }
    settings.sort();
    settings
}

/// It ran at 8 and 64 in flight and at 2 a second, each after a warm-up at 2 in flight.
#[test]
fn aiperfs_warm_up_is_not_its_load() {
    assert_eq!(
        settings(&["aiperf-c8.json", "aiperf-c64.json", "aiperf-r2.json"]),
        [
            "acme/chat-3b,,2,1.99",
            "acme/chat-3b,64,,10",
            "acme/chat-3b,8,,5"
        ]
    );
}

#[test]
fn sglangs_bare_infinity_means_no_request_rate() {
    assert_eq!(
        settings(&["sglang-infinity.jsonl"]),
        ["acme/chat-3b,64,,10", "acme/chat-3b,8,,5"]
    );
}

#[test]
fn genai_perfs_json_is_read() {
    assert_eq!(
        column(&imported(&["genai-perf.json"]), "workload"),
        ["acme/chat-3b"]
    );
}

/// perf_analyzer's files, joined by a script that adds the batch size.
#[test]
fn a_batch_size_column_is_used() {
    assert_eq!(
        column(&imported(&["joined.csv"]), "batch_size"),
        ["1", "16", "2", "32", "8"]
    );
}

/// At 4 a second the slice serves 3.9 within the latency, so 12 a second take four replicas.
#[test]
fn a_sweep_by_request_rate_is_not_taken_for_repeats() {
    let desk = desk_with(&["rate-sweep.jsonl", "rate-sweep.yaml"]);
    let advice = only_advice(
        &desk,
        &format!("rate-sweep.jsonl {MEASURED_ON} --targets rate-sweep.yaml"),
    );
    let message = items(&advice["reasons"])[0]["message"].as_str().unwrap();
    assert!(message.contains("4 replicas"), "{message}");
}
