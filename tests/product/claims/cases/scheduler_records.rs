//! What Slurm's and HTCondor's records of jobs mean.

use serde_json::{Value, json};

use super::{
    A100_TYPE, HOUR, all_advice, assert_near, case, desk_with, each,
    made_up_slurm::{CUT_NODE, Job, LIGHT_JOB, WHOLE_NODE, sacct, scontrol},
    only_advice,
};
use crate::{
    recommend::{find, reason_codes},
    support::Desk,
};

fn report_on(file: &str) -> Value {
    Desk::new().json(&format!("recommend {} {A100_TYPE}", case(file)))
}

fn advice_on(file: &str, flags: &str) -> Value {
    only_advice(&desk_with(&[file]), &format!("{file} {A100_TYPE} {flags}"))
}

fn usage_of(file: &str) -> Value {
    Desk::new().json(&format!("usage {} --gpu A100-80GB", case(file)))
}

fn advice_on_jobs(jobs: &[Job]) -> Value {
    only_advice(
        Desk::new().write("jobs.txt", sacct(jobs)),
        &format!("jobs.txt {A100_TYPE}"),
    )
}

#[test]
fn a_session_that_ends_by_its_time_limit_or_by_hand_has_not_failed() {
    assert_eq!(advice_on("sessions.txt", "")["verdict"], "shrink");
    let on_a_slice = advice_on("sessions-on-a-slice.txt", "");
    assert!(
        !reason_codes(&on_a_slice).contains(&"fails-here"),
        "{on_a_slice}"
    );
}

#[test]
fn a_portals_session_may_have_a_space_in_its_name() {
    let session = Job {
        name: "OOD Jupyter",
        ..LIGHT_JOB
    };
    assert_eq!(advice_on_jobs(&session.daily(4))["kind"], "session");
}

/// Each job takes three attempts of 3 h, and a last one of 20 min.
#[test]
fn a_requeued_job_takes_the_sum_of_its_attempts() {
    let advice = advice_on("requeued.txt", "--workload ann/finetune --target 2h");
    assert_eq!(advice["verdict"], "no_fit");
}

/// Two jobs complete on the slice to which their workload moved, one of them after a requeue.
#[test]
fn a_requeue_is_no_failure_of_a_move() {
    assert_eq!(
        usage_of("requeued-on-a-slice.txt")["moves"][0]["failures"],
        0
    );
}

#[test]
fn each_job_is_held_against_its_own_time_limit() {
    let lengths_and_limits = [
        (4, "00:08:00"),
        (30, "00:34:00"),
        (43, "00:47:00"),
        (12, "00:16:00"),
    ];
    let mut jobs = Vec::new();
    for (number, (minutes, time_limit)) in (1..).zip(lengths_and_limits.repeat(4)) {
        jobs.push(Job {
            started_s_ago: number * 5 * HOUR,
            length_s: 60 * minutes,
            time_limit,
            readings: None,
            ..LIGHT_JOB
        });
    }
    assert_eq!(advice_on_jobs(&jobs)["verdict"], "keep");
}

#[test]
fn nextflows_tagged_tasks_are_one_workload() {
    assert_eq!(advice_on("nextflow.txt", "")["runs"], 3);
}

#[test]
fn each_step_of_an_htcondor_dag_is_a_workload() {
    let all = all_advice(&desk_with(&["dag.json"]), "dag.json --gpu A100-80GB");
    assert_eq!(
        each(&all, "workload"),
        [
            "ann/pipeline.dag.eval",
            "ann/pipeline.dag.prep",
            "ann/pipeline.dag.train"
        ]
    );
}

#[test]
fn a_job_on_shards_is_listed_although_it_cannot_be_sized() {
    assert_eq!(
        find(&report_on("shards.txt"), "ann/embed")["verdict"],
        "unsizable"
    );
    let table = desk_with(&["shards.txt"]).ok(&format!("recommend shards.txt {A100_TYPE}"));
    assert!(table.contains("ann/embed"), "{table}");
}

/// Another job's readings show that this cluster does gather them.
#[test]
fn a_job_that_never_uses_its_gpu_is_told_so() {
    let report = report_on("never-used.txt");
    assert_eq!(
        reason_codes(find(&report, "dee/cpu_only.sh"))[0],
        "gpu-unused"
    );
}

#[test]
fn one_run_on_several_gpus_does_not_void_twenty_on_one() {
    assert_eq!(advice_on("one-wide-run.txt", "")["verdict"], "shrink");
}

/// Slurm gathers no usage on a slice, so its zeros mean nothing there.
#[test]
fn an_untyped_job_on_a_cut_node_is_not_taken_for_an_idle_whole_gpu() {
    let untyped = Job {
        name: "infer",
        gres_type: None,
        node: CUT_NODE,
        readings: Some(("0", 0)),
        ..LIGHT_JOB
    };
    let desk = Desk::new();
    desk.write(
        "jobs.txt",
        sacct(&[LIGHT_JOB.daily(4), untyped.daily(3)].concat()),
    )
    .write("site.txt", scontrol(&[WHOLE_NODE, CUT_NODE]));
    let advice = only_advice(&desk, "jobs.txt --nodes site.txt --workload ann/infer");
    assert_ne!(advice["action"], "drop-gpu");
    assert_ne!(advice["current_profile"], "full");
}

/// sacct has no GPU usage here, but jobstats' summaries in AdminComment do.
#[test]
fn jobstats_summaries_shrink_the_light_job_and_keep_the_busy_one() {
    let report = report_on("jobstats-summary.txt");
    for (workload, verdict, peak_mib) in [
        ("ann/embed", "shrink", 6000.0),
        ("bob/pretrain", "keep", 30_000.0),
    ] {
        let advice = find(&report, workload);
        assert_eq!(advice["verdict"], verdict);
        assert_eq!(advice["peak_memory_mib"], peak_mib);
    }
}

/// One GPU works at 95%.
#[test]
fn three_unused_gpus_of_four_are_waste() {
    assert_eq!(
        advice_on("one-of-four-gpus.txt", "")["action"],
        "fewer-gpus"
    );
    assert_mostly_idle(&usage_of("one-of-four-gpus.txt"));
}

pub fn assert_mostly_idle(usage: &Value) {
    let total = |field: &str| usage["total"][field].as_f64().unwrap();
    assert!(total("activity") < 0.3, "{usage}");
    assert!(
        total("idle_gpu_hours") > 0.7 * total("held_gpu_hours"),
        "{usage}"
    );
}

/// It worked for ten minutes, and was removed after three days on hold.
#[test]
fn a_held_job_has_no_gpu() {
    let usage = usage_of("held-then-removed.json");
    assert_near(&usage["total"]["held_gpu_hours"], 10.0 / 60.0, 0.03);
}

/// Six jobs commit 2 h each, two of them after losing 1.8 h.
#[test]
fn work_lost_to_an_eviction_is_held_but_is_not_the_jobs_length() {
    let file = "restarted-from-scratch.json";
    assert_eq!(
        advice_on(file, "--gpu A100-80GB --target 3h")["action"],
        "move"
    );
    assert_near(&usage_of(file)["total"]["held_gpu_hours"], 15.6, 0.1);
}

#[test]
fn a_latin_1_byte_costs_no_job_of_the_dump() {
    let all = all_advice(&desk_with(&["latin1.txt"]), "latin1.txt --gpu A100-80GB");
    assert_eq!(
        each(&all, "workload"),
        ["ann/sweep", "bob/pretrain", "cy/a|b", "di/infer"]
    );
}

#[test]
fn saccts_json_is_read() {
    let advice = advice_on("sacct.json", "--gpu A100-80GB");
    assert_eq!(
        json!([advice["workload"], advice["runs"]]),
        json!(["ann/embed", 1])
    );
}
