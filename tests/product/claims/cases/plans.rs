//! When a plan advises a cut, and what its commands say.

use std::collections::BTreeSet;

use regex::Regex;
use serde_json::{Value, json};

use super::{
    A100_TYPE, DAY, HOUR, desk_with, each, items,
    made_up_slurm::{CUT_NODE, Job, LIGHT_JOB, Node, WHOLE_NODE, sacct, scontrol},
    now,
};
use crate::support::Desk;

const PLAN: &str = "plan jobs.txt --nodes site.txt";

const LARGE_JOB: Job = Job {
    user: "bob",
    name: "train",
    readings: Some(("60G", 95)),
    ..LIGHT_JOB
};

/// Ten days on which twelve light jobs and one of 60 GiB queue for four GPUs.
fn crowded_days(gres_type: Option<&str>) -> Vec<Job<'_>> {
    let mut jobs = Vec::new();
    for day in 1..=10 {
        for place_in_queue in 0..12 {
            // The large job holds one GPU, so the light ones run three at a time.
            let waited_s = place_in_queue / 3 * 2 * HOUR;
            jobs.push(Job {
                started_s_ago: day * DAY - waited_s,
                waited_s,
                readings: Some(("5G", 1)),
                gres_type,
                ..LIGHT_JOB
            });
        }
        jobs.push(Job {
            started_s_ago: day * DAY,
            length_s: 7 * HOUR,
            gres_type,
            ..LARGE_JOB
        });
    }
    jobs
}

fn slurm_site(jobs: &[Job], nodes: &[Node]) -> Desk {
    let desk = Desk::new();
    desk.write("jobs.txt", sacct(jobs))
        .write("site.txt", scontrol(nodes));
    desk
}

fn is_advised(plan: &Value) -> bool {
    plan["replay"]["advice"] == "apply"
}

#[test]
fn a_cut_is_advised_where_it_pays_and_no_owner_has_to_edit_a_script() {
    let plan = slurm_site(&crowded_days(Some("a100")), &[WHOLE_NODE]).json(PLAN);
    assert!(is_advised(&plan), "{plan}");
    assert_eq!(plan["moves"], "policy");
}

/// Every job asks for gpu:1 in the one partition, so the one of 60 GiB could land on a slice.
#[test]
fn the_same_cut_is_not_advised_where_requests_have_no_type() {
    let untyped_node = Node {
        gres: "gpu:4",
        ..WHOLE_NODE
    };
    let plan = slurm_site(&crowded_days(None), &[untyped_node]).json(PLAN);
    assert!(!is_advised(&plan), "{plan}");
}

/// Four H200s are new, and no job has run on them.
#[test]
fn a_model_that_was_not_planned_is_not_called_needless() {
    let new_node = Node {
        name: "new01",
        gres: "gpu:h200:4",
        partition: "new",
        ..WHOLE_NODE
    };
    let desk = slurm_site(&crowded_days(Some("a100")), &[WHOLE_NODE, new_node]);
    let table = desk.ok(&format!("{PLAN} --gpu-type h200=H200"));
    assert!(table.contains("new01"), "{table}");
    assert!(
        !Regex::new("new01.*\n.*not needed")
            .unwrap()
            .is_match(&table),
        "{table}"
    );
}

/// The only node of whole GPUs is drained for a day, or its type is unsettled. Its jobs did run.
#[test]
fn a_node_that_is_away_is_no_reason_to_recut() {
    let on_slice = Job {
        node: CUT_NODE,
        gres_type: Some("nvidia_a100_3g.40gb"),
        readings: None,
        admin_comment: "migtune=apply_A100-80GB_3g.40gb",
        ..LIGHT_JOB
    };
    let mut jobs = on_slice.daily(8);
    for number in 1..60 {
        jobs.push(Job {
            started_s_ago: number * 9 * HOUR,
            ..LARGE_JOB
        });
    }
    let drained = [
        Node {
            state: "IDLE+DRAIN",
            ..WHOLE_NODE
        },
        CUT_NODE,
    ];
    let unsettled = [WHOLE_NODE, CUT_NODE].map(|node| Node {
        features: "(null)",
        ..node
    });
    for nodes in [drained, unsettled] {
        let desk = slurm_site(&jobs, &nodes);
        desk.ok(&format!("import jobs.txt {A100_TYPE} --history h.db"));
        let plan = desk.json("plan --history h.db --nodes site.txt");
        let sees_stranded_jobs = plan["replay"]["today"]["jobs_stranded"] != 0;
        assert!(!(is_advised(&plan) && sees_stranded_jobs), "{plan}");
    }
}

#[test]
fn no_gpu_is_cut_into_one_slice_of_its_whole_size() {
    let plan = desk_with(&["embedders.csv"]).json("plan embedders.csv");
    let mut profiles = Vec::new();
    for node in items(&plan["nodes"]) {
        for gpu in items(&node["gpus"]) {
            profiles.extend(each(items(&gpu["instances"]), "profile"));
        }
    }
    assert!(!profiles.is_empty());
    assert!(!profiles.contains(&&json!("7g.80gb")), "{profiles:?}");
}

/// One node's clock is twenty minutes fast.
#[test]
fn a_run_dated_ahead_does_not_end_the_services() {
    let now = now();
    let mut table = String::from(
        "workload,gpu,profile,duration_s,memory_used_mib,sm_active,outcome,job_id,started_at\n",
    );
    table += &format!(
        "ml/old,A100-80GB,full,{},3000,0.1,ok,old,{}\n",
        30 * DAY,
        now - 40 * DAY
    );
    table += &format!(
        "ml/ahead,A100-80GB,full,60,3000,0.1,ok,ahead,{}\n",
        now + 1200
    );
    for service in 0..20 {
        table += &format!(
            "ml/svc{service},A100-80GB,full,43200,60000,0.9,running,s{service},{}\n",
            now - 43_200
        );
    }
    let plan = Desk::new().write("runs.csv", table).json("plan runs.csv");
    assert!(plan["gpus_used"].as_u64().unwrap() >= 20, "{plan}");
}

#[test]
fn a_gpu_that_cannot_be_planned_does_not_stop_the_plan_for_the_others() {
    let nodes = "nodes: [{name: a, gpu: A100-80GB, count: 2}, {name: b, gpu: GB300, gpus: [{instances: [1g.35gb]}]}]";
    let plan = Desk::new()
        .write("nodes.yaml", nodes)
        .json("plan --nodes nodes.yaml --demand A100-80GB:1g.10gb=3");
    assert_eq!(plan["unplaced"], json!([]));
}

/// Three light workloads run together, and their namespace has a quota of one slice.
#[test]
fn a_plan_counts_on_no_more_moves_than_a_quota_allows() {
    let mut table = String::from(
        "workload,gpu,profile,duration_s,sm_active,memory_used_mib,scheduler,submitted_at,started_at\n",
    );
    for day in 1..=7 {
        let start = now() - day * DAY;
        for name in ["a", "b", "c"] {
            table +=
                &format!("ml/{name},A100-40GB,full,3600,0.01,900,kubernetes,{start},{start}\n");
        }
    }
    let plan = desk_with(&["quota.json"])
        .write("runs.csv", table)
        .json("plan runs.csv --nodes quota.json --moves policy");
    let mut movers = each(items(&plan["request_changes"]), "moved_by");
    movers.retain(|mover| *mover == "policy");
    assert!(movers.len() <= 1, "{plan}");
}

/// Under `single`, no node would offer the nvidia.com/mig-* resources that the jobs are told to ask for.
#[test]
fn the_mig_strategy_is_the_one_asked_for_although_all_slices_are_alike() {
    let desk = desk_with(&["uniform-runs.csv", "uniform-nodes.yaml"]);
    let config = desk.ok("plan uniform-runs.csv --nodes uniform-nodes.yaml --moves all --strategy mixed --output gpu-operator");
    assert!(config.contains("mig-devices"), "{config}");
    assert!(
        !Regex::new(r#""strategy\\?":\s*\\?"single"#)
            .unwrap()
            .is_match(&config),
        "{config}"
    );
}

/// Slurm may detect a 3g.40gb as 3g.39gb.
#[test]
fn slurms_lines_say_how_to_check_the_types_that_it_detects() {
    let lines = desk_with(&["one-node.yaml"])
        .ok("plan --nodes one-node.yaml --demand 1g.10gb=2,2g.20gb=1,3g.40gb=1 --output slurm");
    assert!(
        lines.contains("slurmd -G") || lines.contains("slurmd -C"),
        "{lines}"
    );
}

/// The MIG manager recuts a node as soon as its label changes, whatever runs there.
#[test]
fn no_node_is_relabelled_before_it_is_drained() {
    let desk = desk_with(&["cut-nodes.yaml"]);
    let command = Regex::new(r"kubectl (drain|label)([^\n;&]*)").unwrap();
    let mut relabellings = 0;
    for demand in ["1g.10gb=3", "4g.40gb=2"] {
        let steps = desk.ok(&format!(
            "plan --nodes cut-nodes.yaml --demand {demand} --output gpu-operator"
        ));
        let mut drained = BTreeSet::new();
        for found in command.captures_iter(&steps) {
            let (line, [verb, arguments]) = found.extract();
            let is_node = |word: &&str| ["whole", "half", "sick", "team"].contains(word);
            let nodes: BTreeSet<_> = arguments.split_whitespace().filter(is_node).collect();
            if verb == "drain" {
                drained.extend(nodes);
            } else if arguments.contains("mig.config=") {
                assert!(!nodes.is_empty() && nodes.is_subset(&drained), "{line}");
                relabellings += 1;
            }
        }
    }
    assert!(relabellings > 0);
}
