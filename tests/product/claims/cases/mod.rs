//! Small inputs on which migtune was once wrong, each with the right answer. Every value in them is made up.
//!
//! The files are in tests/data/cases. Smaller inputs are written in the tests, or by `made_up_slurm`.

mod advice;
mod benchmarks;
mod listings;
mod made_up_slurm;
mod plans;
mod policy;
mod prometheus_series;
mod same_answer;
mod scheduler_records;

use serde_json::Value;

use crate::support::{Desk, repository};

const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;
/// 2026-03-02 in epoch seconds, the day on which the files' jobs start.
const MARCH_2: i64 = 1_772_409_600;

/// Says which model the GRES type `a100` is.
const A100_TYPE: &str = "--gpu-type a100=A100-80GB";

fn now() -> i64 {
    chrono::Utc::now().timestamp()
}

/// The path of a file in tests/data/cases.
fn case(name: &str) -> String {
    repository(&format!("tests/data/cases/{name}"))
}

/// A desk that has a copy of each of these cases, under its own name.
fn desk_with(names: &[&str]) -> Desk {
    let desk = Desk::new();
    for name in names {
        desk.write(name, std::fs::read(case(name)).unwrap());
    }
    desk
}

/// The items of a JSON list.
fn items(list: &Value) -> &[Value] {
    list.as_array()
        .unwrap_or_else(|| panic!("{list} is no list"))
}

/// One field of each object.
fn each<'a>(objects: &'a [Value], field: &str) -> Vec<&'a Value> {
    objects.iter().map(|object| &object[field]).collect()
}

/// The advice for each workload, in the order of their names.
fn all_advice(desk: &Desk, arguments: &str) -> Vec<Value> {
    let report = desk.json(&format!("recommend {arguments}"));
    let mut all = items(&report["recommendations"]).to_vec();
    all.sort_by_key(|advice| advice["workload"].to_string());
    all
}

/// The advice where there must be exactly one workload.
fn only_advice(desk: &Desk, arguments: &str) -> Value {
    let mut all = all_advice(desk, arguments);
    assert_eq!(all.len(), 1, "{:?}", each(&all, "workload"));
    all.remove(0)
}

#[track_caller]
fn assert_near(actual: &Value, expected: f64, tolerance: f64) {
    let error = (actual.as_f64().unwrap() - expected).abs();
    assert!(error < tolerance, "{actual} is not {expected}");
}
