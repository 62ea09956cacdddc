//! Advice, costs and warnings from tables of runs.

use serde_json::{Value, json};

use super::{MARCH_2, desk_with, only_advice};
use crate::{recommend::find, report::page, support::Desk};

fn advice_on(table: &str, flags: &str) -> Value {
    only_advice(
        Desk::new().write("runs.csv", table),
        &format!("runs.csv {flags}"),
    )
}

/// An empty cell means unknown. Here one job's readings are real, and the other never touched its GPU.
#[test]
fn a_zero_in_a_table_is_a_reading() {
    let table = "workload,gpu,profile,duration_s,memory_used_mib,gr_engine_active\n\
                 u/unused,A30,full,36000,0,0\n\
                 u/busy,A30,full,36000,9000,0.8\n";
    assert_eq!(
        advice_on(table, "--workload u/unused")["action"],
        "drop-gpu"
    );
}

/// Two sites run the same jobs. At the second no board draws over 400 W, not even under a saturating job.
#[test]
fn a_power_cap_does_not_change_the_action() {
    let action_at = |light_w: u32, saturating_w: u32| {
        let table = format!(
            "workload,gpu,profile,duration_s,memory_used_mib,gr_engine_active,power_w\n\
             u/light,H100-SXM-80GB,full,7200,6000,0.3,{light_w}\n\
             u/saturating,H100-SXM-80GB,full,7200,60000,1,{saturating_w}\n"
        );
        advice_on(&table, "--workload u/light")["action"].take()
    };
    assert_eq!(action_at(257, 698), action_at(167, 399));
}

/// With two MPS clients it took 900 s, against a target of 300 s.
#[test]
fn sharing_that_was_measured_too_slow_on_a_media_profile_is_not_offered() {
    let table = "workload,gpu,profile,duration_s,sm_active,memory_used_mib,sharing,clients,started_at\n\
                 w,A100-40GB,1g.5gb+me,100,0.1,500,,,2026-03-02\n\
                 w,A100-40GB,1g.5gb+me,900,,500,mps,2,2026-03-01\n";
    let offered = &advice_on(table, "--target 300")["sharing"];
    assert!(
        offered.is_array() && !offered.to_string().contains("\"mps\""),
        "{offered}"
    );
}

/// A renderer works on a whole GPU, and dies within seconds on 1g, 2g and 3g.
#[test]
fn a_slice_on_which_a_job_always_fails_is_not_advised() {
    let desk = desk_with(&["renderer-fails-on-mig.txt"]);
    for target in ["", "--max-slowdown 2"] {
        let advice = only_advice(
            &desk,
            &format!("renderer-fails-on-mig.txt --gpu A100-80GB {target}"),
        );
        let profile = advice["profile"].as_str().unwrap();
        assert!(!profile.starts_with(['1', '2', '3']), "{target}: {profile}");
    }
}

/// Of six replicas, five idle for six hours and the other never does.
#[test]
fn a_service_with_one_busy_replica_is_told_to_run_fewer_and_not_to_stop() {
    let mut table = String::from(
        "workload,gpu,profile,kind,outcome,job_id,started_at,duration_s,idle_s,gaps,gap_s,wakes,memory_used_mib,gr_engine_active\n",
    );
    for (replica, gaps) in [0, 1, 1, 1, 1, 1].into_iter().enumerate() {
        let idle_s = gaps * 21_600;
        table += &format!(
            "ml/serve,A100-80GB,full,service,running,p{replica},{MARCH_2},43200,{idle_s},{gaps},{idle_s},0,48000,0.2\n"
        );
    }
    assert_eq!(advice_on(&table, "")["action"], "fewer-gpus");
}

#[test]
fn a_jobs_nvidia_smi_log_is_one_run() {
    let advice = only_advice(
        &desk_with(&["gpu-log.csv"]),
        "gpu-log.csv --gpu A100-80GB --profile full --name fit",
    );
    assert_eq!(advice["runs"], 1);
    assert_eq!(advice["peak_memory_mib"], 6000.0);
}

/// The prices file says l40s, and the runs say L40S.
#[test]
fn a_price_holds_in_any_letter_case() {
    let desk = desk_with(&["price-case.csv", "price-case.yaml"]);
    let usage = desk.json("usage price-case.csv --prices price-case.yaml");
    assert_eq!(usage["total"]["held_cost"], 30.0);
}

#[test]
fn an_llm_servers_note_has_the_flag_that_its_slice_needs() {
    let server = json!({"engine": "vllm", "cache_tokens": 6_000_000, "peak_use": 0.001, "queued_part": 0,
        "preemptions": 0, "max_len": 8192, "bytes_per_token": 12_288, "memory_part": 0.95});
    let run = json!({"workload": "chat/q", "gpu": "A100-80GB", "profile": "full", "duration_s": 900_000,
        "memory_used_mib": 77_000, "sm_active": 0.01, "dram_active": 0.005, "kind": "service", "outcome": "running",
        "scheduler": "kubernetes", "started_at": MARCH_2, "llm": server.to_string()});
    let note = Desk::new()
        .write("run.json", run.to_string())
        .ok("usage run.json --note chat");
    assert!(note.contains("gpu-memory-utilization"), "{note}");
}

/// If the column were dropped in silence, a run that was out of memory would count as a success.
#[test]
fn a_json_field_called_state_gets_a_warning_that_names_outcome() {
    let run = json!({"workload": "w", "gpu": "A100-40GB", "profile": "1g.5gb", "duration_s": 60, "state": "oom"});
    let desk = Desk::new();
    desk.write("run.json", run.to_string());
    let output = desk.program("migtune recommend run.json").output().unwrap();
    let warnings = String::from_utf8(output.stderr).unwrap();
    assert!(warnings.contains("outcome"), "{warnings}");
}

#[test]
fn a_run_that_was_monitored_only_after_its_end_does_not_stop_the_server() {
    let header = "workload,gpu,profile,duration_s,started_at,monitored_from";
    let desk = Desk::new();
    let server = desk.serve("serve --no-sampling");
    let odd_run =
        format!("{header}\nu/odd,A30,full,60,2026-03-01T00:00:00Z,2026-03-05T00:00:00Z\n");
    assert_eq!(server.post("/runs", odd_run).0, 200);
    // A write is answered once the advice includes it, so the odd run has been analysed by now.
    assert_eq!(page(&server, "/metrics").0, 200);
    assert_eq!(find(&server.get("/recommend").1, "u/odd")["runs"], 1);
}
