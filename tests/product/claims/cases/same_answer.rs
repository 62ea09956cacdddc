//! The answer does not depend on the period that is shown, on how the runs came in, or on who is asked.

use serde_json::{Value, json};

use super::{
    A100_TYPE, DAY, HOUR, items,
    made_up_slurm::{CUT_NODE, Job, LIGHT_JOB, WHOLE_NODE, sacct, sacct_from_id, scontrol},
    now,
};
use crate::support::Desk;

/// Each workload with what it is told to do, in the order of their names.
fn actions(report: &Value) -> Vec<Value> {
    let mut actions = Vec::new();
    for advice in items(&report["recommendations"]) {
        actions.push(json!([
            advice["workload"],
            advice["action"],
            advice["ask_for"]
        ]));
    }
    assert!(!actions.is_empty(), "{report}");
    actions.sort_by_key(Value::to_string);
    actions
}

/// The number of runs in each workload, in the order of their names.
fn run_counts(report: &Value) -> Vec<Value> {
    let mut all = items(&report["recommendations"]).to_vec();
    all.sort_by_key(|advice| advice["workload"].to_string());
    all.iter().map(|advice| advice["runs"].clone()).collect()
}

fn assert_same_advice(one: &Value, other: &Value) {
    assert_eq!(actions(one), actions(other));
    assert_eq!(run_counts(one), run_counts(other));
}

fn assert_no_period_changes_the_actions(desk: &Desk, arguments: &str) {
    let of_all_time = actions(&desk.json(&format!("recommend {arguments}")));
    for period in ["20d", "60h", "1h"] {
        let report = desk.json(&format!("recommend {arguments} --since {period}"));
        assert_eq!(actions(&report), of_all_time, "{period}");
    }
}

#[test]
fn a_notebook_that_idled_before_the_period_keeps_its_action() {
    let table = format!(
        "workload,gpu,profile,kind,duration_s,idle_s,gaps,gap_s,memory_used_mib,sm_active,started_at\n\
         cy/notebook,A100-80GB,full,session,90000,86400,1,86400,2000,0.004,{}\n",
        now() - 5 * DAY
    );
    assert_no_period_changes_the_actions(Desk::new().write("runs.csv", table), "runs.csv");
}

#[test]
fn three_workloads_that_compete_for_two_slices_keep_their_actions_in_any_period() {
    let jobs = ["ann", "bob", "di"].map(|user| Job { user, ..LIGHT_JOB }.daily(4));
    let desk = Desk::new();
    desk.write("jobs.txt", sacct(&jobs.concat()))
        .write("site.txt", scontrol(&[WHOLE_NODE, CUT_NODE]));
    assert_no_period_changes_the_actions(&desk, "jobs.txt --nodes site.txt");
}

/// A history in migtune.db, into which the jobs were imported this many at a time.
fn imported_in_batches(jobs: &[Job], batch_size: usize) -> Desk {
    let desk = Desk::new();
    for (index, batch) in jobs.chunks(batch_size).enumerate() {
        desk.write("jobs.txt", sacct_from_id(1 + index * batch_size, batch))
            .ok(&format!("import jobs.txt {A100_TYPE} --history migtune.db"));
    }
    desk
}

fn report_on_history(desk: &Desk) -> Value {
    desk.json("recommend --history migtune.db")
}

/// One night's three stages look like a sweep, until the same names come back.
#[test]
fn nightly_imports_give_the_names_of_one_large_import() {
    let mut jobs = Vec::new();
    for night in (1..=8).rev() {
        for (stage, name) in (1..).zip(["stage-1", "stage-2", "stage-3"]) {
            jobs.push(Job {
                name,
                started_s_ago: night * DAY - stage * 3 * HOUR,
                ..LIGHT_JOB
            });
        }
    }
    let nightly = report_on_history(&imported_in_batches(&jobs, 3));
    let at_once = report_on_history(&imported_in_batches(&jobs, jobs.len()));
    assert_same_advice(&nightly, &at_once);
}

/// A name that was one of a large sweep comes back, for small jobs.
#[test]
fn the_server_and_the_command_agree_on_a_name_that_left_its_sweep() {
    let names: Vec<_> = (1..=60).map(|number| format!("exp-{number}")).collect();
    let mut jobs = Vec::new();
    for (number, name) in (1..).zip(&names) {
        jobs.push(Job {
            name,
            started_s_ago: 20 * DAY - number * 7000,
            readings: Some(("38G", 6)),
            ..LIGHT_JOB
        });
    }
    jobs.extend(
        Job {
            name: "exp-1",
            ..LIGHT_JOB
        }
        .daily(6),
    );
    let desk = imported_in_batches(&jobs, names.len());
    let (_, served) = desk.serve("serve --no-sampling").get("/recommend");
    assert_same_advice(&served, &report_on_history(&desk));
}
