//! Which workloads the policy sends to a slice, on a site with four whole GPUs and two cut ones.

use std::{collections::BTreeMap, ops::Range};

use super::{A100_TYPE, DAY, MARCH_2, desk_with, each, items, only_advice};
use crate::support::Desk;

const POLICY: &str = "policy --for slurm --mode apply --nodes slices.yaml";

/// A Slurm job of two hours.
#[derive(Clone, Copy)]
struct Run<'a> {
    workload: &'a str,
    /// Counted from 2 March.
    day: i64,
    profile: &'a str,
    outcome: &'a str,
    memory_mib: &'a str,
    sm_active: &'a str,
}

const ON_WHOLE: Run = Run {
    workload: "ann/embed",
    day: 0,
    profile: "full",
    outcome: "ok",
    memory_mib: "3000",
    sm_active: "0.02",
};

/// Slurm has no readings on a slice.
const ON_SLICE: Run = Run {
    profile: "1g.10gb",
    memory_mib: "",
    sm_active: "",
    ..ON_WHOLE
};

impl Run<'_> {
    fn on_days(self, days: Range<i64>) -> Vec<Self> {
        days.map(|day| Run { day, ..self }).collect()
    }
}

/// Alone, these send the workload to a 1g.10gb.
fn ten_light_days() -> Vec<Run<'static>> {
    ON_WHOLE.on_days(0..10)
}

fn site_with(runs: &[Vec<Run>]) -> Desk {
    let mut table = String::from(
        "workload,gpu,profile,outcome,duration_s,memory_used_mib,sm_active,scheduler,job_id,submitted_at,started_at\n",
    );
    for (id, run) in (0..).zip(runs.concat()) {
        let Run {
            workload,
            day,
            profile,
            outcome,
            memory_mib,
            sm_active,
        } = run;
        // The starts are spread over the day.
        let start = MARCH_2 + day * DAY + id % 24 * 3000;
        table += &format!(
            "{workload},A100-80GB,{profile},{outcome},7200,{memory_mib},{sm_active},slurm,{id},{start},{start}\n"
        );
    }
    let desk = desk_with(&["slices.yaml"]);
    desk.write("runs.csv", table);
    desk
}

/// The slice of each workload whose jobs the policy rewrites.
fn moves(desk: &Desk, arguments: &str) -> BTreeMap<String, String> {
    let policy = desk.json(&format!("{POLICY} {arguments}"));
    let mut moves = BTreeMap::new();
    for entry in items(&policy["entries"]) {
        if entry["mode"] == "apply"
            && let Some(profile) = entry["slice"]["profile"].as_str()
        {
            moves.insert(entry["workload"].as_str().unwrap().into(), profile.into());
        }
    }
    moves
}

/// Where the next job of ann/embed runs after these runs.
fn next_profile(runs: &[Vec<Run>]) -> String {
    let slice = moves(&site_with(runs), "runs.csv").remove("ann/embed");
    slice.unwrap_or("full".into())
}

#[test]
fn a_light_workload_is_sent_to_the_smallest_slice() {
    assert_eq!(next_profile(&[ten_light_days()]), "1g.10gb");
}

#[test]
fn one_success_does_not_outweigh_nine_failures() {
    let failures = Run {
        outcome: "oom",
        ..ON_SLICE
    }
    .on_days(10..19);
    let success = Run {
        day: 19,
        memory_mib: "3000",
        ..ON_SLICE
    };
    let runs = [ten_light_days(), failures, vec![success]];
    assert_ne!(
        only_advice(&site_with(&runs), "runs.csv")["profile"],
        "1g.10gb"
    );
    assert_ne!(next_profile(&runs), "1g.10gb");
}

/// One job fails on its slice. The next ones, on a whole GPU, peak as low as before.
#[test]
fn a_crash_that_memory_does_not_explain_withdraws_a_workload_only_for_a_while() {
    let crash = Run {
        day: 14,
        outcome: "failed",
        ..ON_SLICE
    };
    let mut runs = vec![ten_light_days(), ON_SLICE.on_days(10..14), vec![crash]];
    assert_eq!(next_profile(&runs), "full");
    runs.push(ON_WHOLE.on_days(15..18));
    assert_ne!(next_profile(&runs), "full");
}

/// It filled 77% of a slice, and then 86% of a whole GPU. A library that preallocates takes the same part of each.
#[test]
fn a_model_that_grew_is_not_sent_back_to_its_slice() {
    let before = Run {
        memory_mib: "7500",
        ..ON_SLICE
    }
    .on_days(10..14);
    let grown = Run {
        day: 15,
        memory_mib: "70000",
        ..ON_WHOLE
    };
    assert_eq!(next_profile(&[before, vec![grown]]), "full");
}

/// One name covers a job of 3 GB and one of 30 GB. The small one ran last, with no figure for its memory.
#[test]
fn a_small_run_does_not_hide_yesterdays_large_one() {
    let large = Run {
        day: 15,
        memory_mib: "30000",
        ..ON_WHOLE
    };
    let small = Run {
        day: 16,
        ..ON_SLICE
    };
    let profile = next_profile(&[ten_light_days(), vec![large, small]]);
    assert!(["3g.40gb", "full"].contains(&profile.as_str()), "{profile}");
}

/// It has only ever run on a 1g, which it keeps busy. So its owner has good reason to ask for a whole GPU.
#[test]
fn a_request_for_a_whole_gpu_is_not_slowed_past_its_target() {
    let busy = Run {
        memory_mib: "3000",
        sm_active: "0.95",
        ..ON_SLICE
    };
    assert_eq!(next_profile(&[busy.on_days(0..10)]), "full");
}

#[test]
fn workloads_that_ended_long_ago_take_no_room() {
    let names: Vec<_> = (0..300).map(|user| format!("user{user}/old")).collect();
    let mut runs = vec![ten_light_days()];
    for workload in &names {
        runs.push(
            Run {
                workload,
                memory_mib: "3000",
                ..ON_SLICE
            }
            .on_days(-60..-40),
        );
    }
    assert_eq!(next_profile(&runs), "1g.10gb");
}

/// The slices have room for only some of these workloads. Alone, any of them would get one.
#[test]
fn asking_about_one_workload_does_not_change_its_move() {
    let names: Vec<_> = (0..60).map(|user| format!("user{user}/embed")).collect();
    let mut runs = Vec::new();
    for workload in &names {
        runs.push(
            Run {
                workload,
                ..ON_WHOLE
            }
            .on_days(0..10),
        );
    }
    let desk = site_with(&runs);
    let all_moves = moves(&desk, "runs.csv");
    let moved = all_moves.keys().next().unwrap();
    let left_out = names
        .iter()
        .find(|name| !all_moves.contains_key(*name))
        .unwrap();
    for name in [moved, left_out] {
        let alone = moves(&desk, &format!("runs.csv --workload {name}"));
        assert_eq!(alone.get(name), all_moves.get(name), "{name}");
    }
}

#[test]
fn pruning_past_a_failure_does_not_change_the_move() {
    let failure = Run {
        day: 10,
        outcome: "failed",
        ..ON_SLICE
    };
    let desk = site_with(&[ten_light_days(), vec![failure], ON_WHOLE.on_days(12..22)]);
    desk.ok("import runs.csv --history h.db");
    let from_history = "--history h.db --until 2026-03-24T00:00:00Z";
    let before = moves(&desk, from_history);
    assert!(before.contains_key("ann/embed"));
    desk.ok("history prune --history h.db --before 2026-03-14T00:00:00Z");
    assert_eq!(moves(&desk, from_history), before);
}

/// Open OnDemand gives all sessions of an app one fixed job name.
#[test]
fn each_owners_ondemand_sessions_are_in_the_policy() {
    let desk = desk_with(&["ondemand-sessions.txt", "slices.yaml"]);
    let policy = desk.json(&format!(
        "policy ondemand-sessions.txt {A100_TYPE} --for slurm --nodes slices.yaml"
    ));
    let mut owners = Vec::new();
    for workload in each(items(&policy["entries"]), "workload") {
        let (owner, _) = workload.as_str().unwrap().split_once('/').unwrap();
        owners.push(owner);
    }
    owners.sort_unstable();
    assert_eq!(owners, ["ann", "bob", "cy"]);
}

#[test]
fn a_gres_type_for_a_profile_that_does_not_exist_is_refused() {
    let error =
        site_with(&[ten_light_days()]).fails(2, &format!("{POLICY} runs.csv --gres 1g.11gb=small"));
    assert!(error.contains("1g.11gb"), "{error}");
}
