//! Plans from a history, and how they are rolled out. All runs are made up.

use chrono::DateTime;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::{
    plan::{cuts, sentences},
    recommend::assert_golden,
    support::{Desk, queue::Queue, repository, shared},
};

const HEADER: &str =
    "workload,gpu,profile,duration_s,sm_active,memory_used_mib,gpu_count,scheduler,started_at\n";

/// `count` jobs of an hour that come at once, on each of the first three days of March.
fn daily(workload: &str, sm_active: f64, gpus: u32, count: usize) -> String {
    let day = |day| {
        format!("{workload},A100-40GB,full,3600,{sm_active},900,{gpus},slurm,2026-03-0{day}\n")
            .repeat(count)
    };
    (1..=3).map(day).collect()
}

fn desk(runs: &[String], nodes: &str) -> Desk {
    let desk = Desk::new();
    desk.write("runs.csv", format!("{HEADER}{}", runs.concat()))
        .write("nodes.yaml", format!("nodes: [{nodes}]"));
    desk
}

/// A desk whose `runs` were submitted at their dates, and then waited their turn for `gpus` whole GPUs.
fn queueing_desk(runs: &[String], nodes: &str, gpus: usize) -> Desk {
    let mut queue = Queue::for_devices(gpus);
    let all = runs.concat();
    let mut rows = HEADER.replace("started_at", "submitted_at,started_at");
    for row in all.lines().sorted_by_key(|row| row.rsplit(',').next()) {
        let cells = row.split(',').collect_vec();
        let [_, _, profile, duration_s, _, _, gpu_count, _, date] = cells[..] else {
            panic!("{row}");
        };
        let submitted = DateTime::parse_from_rfc3339(&format!("{date}T00:00:00Z")).unwrap();
        let mut started = submitted.timestamp();
        if profile == "full" {
            started = queue.start(
                started,
                duration_s.parse().unwrap(),
                gpu_count.parse().unwrap(),
            );
        }
        rows += &format!("{row},{started}\n");
    }
    let desk = desk(&[], nodes);
    desk.write("runs.csv", rows);
    desk
}

const PLAN: &str = "plan runs.csv --gpu A100-40GB --nodes nodes.yaml";
const TWO_NODES: &str = "{name: a, count: 2}, {name: b, count: 2}";

fn wait(plan: &Value, case: &str) -> f64 {
    plan["replay"][case]["mean_wait_s"].as_f64().unwrap()
}

#[test]
fn it_cuts_no_more_than_ends_the_waiting_and_moves_requests_only_then() {
    let plan = queueing_desk(
        &[daily("u/light", 0.005, 1, 7), daily("u/heavy", 0.9, 1, 2)],
        TWO_NODES,
        4,
    )
    .json(PLAN);
    assert_eq!(cuts(&plan).join(" "), "1111111 off off off");
    assert_eq!(plan["goal"], "waits");
    assert!(wait(&plan, "today") > 0.0);
    assert_eq!(wait(&plan, "proposal"), 0.0);
    assert_eq!(plan["optimal"], false);
    let light = json!({"workload": "u/light", "gpu": "A100-40GB", "from": "full", "to": "1g.5gb", "moved_by": "policy"});
    let wave = json!({"move_first": [], "nodes": ["a"], "paused": [], "offers": ["1g.5gb", "full"], "then_move": [light]});
    assert_eq!(plan["rollout"], json!([wave]));
}

#[test]
fn today_is_replayed_as_it_is_whatever_the_plan_is_told() {
    let mixed = "{name: a, gpus: [{instances: [3g.20gb, 1g.5gb]}, {}, {}]}";
    let desk = desk(
        &[
            daily("heavy", 0.9, 1, 2),
            daily("light", 0.005, 1, 1).replace("full", "1g.5gb"),
        ],
        mixed,
    );
    let today = &desk.json(PLAN)["replay"]["today"];
    assert_eq!(today["mean_wait_s"].as_f64(), Some(0.0));
    assert_eq!(today["jobs_stranded"].as_u64(), Some(0));
    for order in ["--reserve 1", "--reserve 3", "--strategy single"] {
        assert_eq!(
            &desk.json(&format!("{PLAN} {order}"))["replay"]["today"],
            today,
            "{order}"
        );
    }
    let without_owners = desk.json(&format!("{PLAN} --strategy single"));
    assert_eq!(without_owners["replay"]["advice"], "keep");
    let single = desk.json(&format!("{PLAN} --strategy single --moves all"));
    assert_eq!(cuts(&single).join(" "), "off off off");
    assert_eq!(single["unplaced"], json!([]));
    assert_eq!(
        [
            &single["replay"]["advice"],
            &single["request_changes"][0]["to"][0]
        ],
        ["apply", "full"]
    );
}

#[test]
fn an_assumed_fleet_lets_a_rare_wide_job_run_beside_a_long_session() {
    let desk = Desk::new();
    let header = "workload,gpu,profile,duration_s,gpu_count,kind,started_at";
    let runs = "book,A100-40GB,full,400000,1,session,2026-03-01\nwide,A100-40GB,full,3600,4,batch,2026-03-02";
    let plan = desk
        .write("runs.csv", format!("{header}\n{runs}\n"))
        .json("plan runs.csv");
    assert_eq!(plan["gpus_used"].as_u64(), Some(5));
    assert_eq!(wait(&plan, "proposal"), 0.0);
}

#[test]
fn a_job_of_several_gpus_keeps_a_node_whole() {
    let runs = [daily("u/light", 0.005, 1, 14), daily("u/wide", 0.9, 4, 1)];
    let plan = queueing_desk(&runs, "{name: a, count: 4}, {name: b, count: 2}", 6).json(PLAN);
    assert_eq!(cuts(&plan).join(" "), "off off off off 1111111 1111111");
    let alone = queueing_desk(&runs, "{name: a, count: 4}", 4).json(PLAN);
    assert_eq!(alone["replay"]["advice"], "keep");
    assert_eq!(alone["gpus_changed"], 0);
    assert_eq!(
        [&alone["request_changes"], &alone["rollout"]],
        [&json!([]); 2]
    );
}

#[test]
fn the_fewest_gpus_keep_todays_waits_and_are_what_is_replayed() {
    let desk = desk(
        &[daily("u/light", 0.005, 1, 7), daily("u/heavy", 0.9, 1, 1)],
        "{name: a, count: 8}",
    );
    let plan = desk.json(&format!("{PLAN} --goal gpus"));
    assert_eq!(plan["gpus_used"], 2);
    assert_eq!(plan["replay"]["proposal"]["gpus"], 2);
    assert_eq!(wait(&plan, "proposal"), 0.0);
    assert_eq!(
        desk.json(&format!("{PLAN} --goal waits"))["gpus_changed"],
        0
    );
}

#[test]
fn only_firm_advice_for_what_will_run_again_changes_a_request() {
    let once = "once,A100-40GB,full,7200,0.005,900,1,slurm,2026-01-01\n".to_string();
    let brief = daily("brief", 0.005, 1, 1).replace("3600", "60");
    let plan = queueing_desk(
        &[
            daily("small", 0.005, 1, 4),
            daily("large", 0.005, 1, 9),
            once,
            brief,
        ],
        TWO_NODES,
        4,
    )
    .json(&format!("{PLAN} --moves all"));
    let moved: Vec<_> = plan["request_changes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|change| &change["workload"])
        .collect();
    assert_eq!(moved, ["large", "small"]);
}

#[test]
fn a_proposal_is_replayed_as_it_is_given() {
    let desk = queueing_desk(&[daily("u/light", 0.005, 1, 8)], TWO_NODES, 4);
    desk.write(
        "mine.yaml",
        "nodes: [{name: b, gpus: [{instances: [3g.20gb, 3g.20gb]}, {instances: [3g.20gb, 3g.20gb]}]}]",
    );
    let plan = desk.json(&format!("{PLAN} --proposal mine.yaml"));
    let change = &plan["request_changes"][0];
    assert_eq!(cuts(&plan).join(" "), "off off 33 33");
    assert_eq!(change["to"][0], "3g.20gb");
    assert_eq!(plan["replay"]["advice"], "keep");
    assert_golden(
        "plan.why-not-the-advised-size.txt",
        change["why"].as_str().unwrap(),
    );

    desk.write("mine.yaml", "nodes: [{name: c, count: 1}]");
    assert!(
        desk.fails(1, &format!("{PLAN} --proposal mine.yaml"))
            .contains("node \"c\"")
    );
}

#[test]
fn made_up_nodes_are_in_no_command_that_could_run() {
    let desk = desk(&[daily("light", 0.005, 1, 7)], "");
    let plan = desk.json("plan runs.csv");
    assert_eq!(plan["today_known"], false);
    assert_eq!(plan["gpus_used"], 1);
    for format in ["gpu-operator", "mig-parted", "nvidia-smi", "slurm"] {
        let text = desk.ok(&format!("plan runs.csv --output {format}"));
        assert!(text.contains("PLACEHOLDER_node-1"), "{text}");
        assert!(
            !text.replace("PLACEHOLDER_node-1", "").contains("node-1"),
            "{text}"
        );
    }
}

#[test]
fn a_slurm_plan_says_nothing_of_kubernetes() {
    let text = queueing_desk(&[daily("u/light", 0.005, 1, 7)], TWO_NODES, 4).ok(PLAN);
    assert!(text.contains("slurm"), "{text}");
    assert!(!text.contains("Kubernetes"), "{text}");
    assert!(!text.contains("gpu-operator"), "{text}");
}

#[test]
fn the_strategy_single_comes_last_and_every_label_is_in_the_config_map() {
    let desk = desk(
        &[],
        "{name: a, count: 1}, {name: b, gpus: [{instances: [3g.20gb, 1g.5gb]}]}, {name: c, count: 1}",
    );
    let text =
        desk.ok("plan --gpu A100-40GB --nodes nodes.yaml --demand 2g.10gb=6 --strategy single --output gpu-operator");
    let (forward, _) = text.split_once("To undo").unwrap();
    let last_uncordon = forward.rfind("uncordon").unwrap();
    let strategy = forward.find("\"single\"").unwrap();
    assert!(last_uncordon < strategy, "{text}");

    let labels: Vec<_> = text
        .split("mig.config=")
        .skip(1)
        .map(|rest| rest.split('\'').next().unwrap())
        .collect();
    assert!(!labels.is_empty(), "{text}");
    for label in labels {
        assert!(text.contains(&format!("      {label}:\n")), "{label}");
    }
}

#[test]
fn advice_says_what_to_ask_for_until_its_profile_exists() {
    let desk = desk(
        &[daily("light", 0.005, 1, 1)],
        "{name: a, gpus: [{instances: [3g.20gb]}, {}]}",
    );
    let advice =
        &desk.json("recommend runs.csv --gpu A100-40GB --nodes nodes.yaml")["recommendations"][0];
    assert_eq!(
        [&advice["profile"], &advice["ask_for"]],
        [&json!("1g.5gb"), &json!("3g.20gb")]
    );
}

#[test]
fn advice_and_plan_allow_for_neighbours_by_one_rule() {
    let desk = Desk::new();
    desk.write(
        "runs.csv",
        "workload,gpu,profile,duration_s\nw,A30,full,80\nw,A30,1g.6gb,92\nw,A30,2g.12gb,80\n",
    );
    for (flags, profile) in [
        ("--target 100s", "2g.12gb"),
        ("--target 110s", "1g.6gb"),
        ("--max-slowdown 1.3", "1g.6gb"),
        ("--max-slowdown 1.3 --neighbour-allowance", "2g.12gb"),
    ] {
        let advice =
            desk.json(&format!("recommend runs.csv {flags}"))["recommendations"][0].clone();
        let plan = desk.json(&format!("plan runs.csv {flags}"));
        assert_eq!(
            [&advice["profile"], &plan["request_changes"][0]["to"][0]],
            [profile; 2],
            "{flags}"
        );
    }
}

#[test]
#[ignore = "needs ../shared"]
fn shared_large_queue_ends_no_later_than_longest_first() {
    let [runs, queue] =
        ["queue-runs", "queue"].map(|name| shared(&format!("data/plans/large/{name}.csv")));
    let flags = "--gpus 64 --max-slowdown 8 --confidence 0.5 --time-limit 40s";
    let plan = Desk::new().json(&format!(
        "plan {} --queue {} {flags}",
        runs.display(),
        queue.display()
    ));
    let finish_s = plan["queue"]["finish_s"].as_f64().unwrap();
    assert!(finish_s <= 258.0 * 60.0, "{finish_s}");
}

#[test]
fn a_plan_counts_on_no_owner_by_default_and_moves_all_says_what_happens_without_them() {
    let desk = queueing_desk(
        &[daily("u/fit", 0.005, 1, 4), daily("u/run.sh", 0.005, 1, 9)],
        TWO_NODES,
        4,
    );
    let movers = |plan: &Value| -> Vec<_> {
        plan["request_changes"]
            .as_array()
            .unwrap()
            .iter()
            .map(|change| change["moved_by"].clone())
            .collect()
    };
    let all = desk.json(&format!("{PLAN} --moves all"));
    let policy = desk.json(PLAN);
    let with_owners = &policy["replay"]["with_owners"];
    assert_eq!(with_owners["owners"], 1);
    assert_eq!(with_owners["proposal"], all["replay"]["proposal"]);
    assert_eq!(movers(&all), vec![json!("owner"), json!("policy")]);
    assert_eq!(movers(&policy), vec![json!("policy")]);
    assert!(wait(&all, "proposal_with_policy_only") > wait(&policy, "proposal"));
    assert!(wait(&policy, "proposal") < wait(&policy, "today"));
    let table = desk.ok(&format!("{PLAN} --moves all"));
    let (head, _) = table.split_once("\n\n").unwrap();
    assert_golden("plan.head-with-owners-to-move.txt", head);
}

#[test]
fn a_plan_that_the_time_limit_ends_says_so_and_agrees_with_its_table() {
    let desk = queueing_desk(
        &[daily("u/light", 0.005, 1, 300), daily("u/heavy", 0.9, 1, 9)],
        "{name: a, count: 80}",
        80,
    );
    for (limit, is_hit) in [("1ms", true), ("10min", false)] {
        let plan = desk.json(&format!("{PLAN} --goal waits --time-limit {limit}"));
        assert_eq!(plan["hit_time_limit"], is_hit);
        assert_eq!(plan["gpus_used"], plan["replay"]["proposal"]["gpus"]);
    }
}

#[test]
fn a_gpu_is_not_called_unneeded_while_a_job_asks_for_its_slices() {
    let [runs, nodes] =
        ["sacct", "scontrol"].map(|name| repository(&format!("examples/synthetic-{name}.txt")));
    let plan = Desk::new().json(&format!("plan {runs} --nodes {nodes}"));
    assert_eq!(plan["unplaced"], json!([]));
    assert_eq!(plan["replay"]["proposal"]["jobs_stranded"], 0);
}

#[test]
fn no_policy_is_counted_on_for_jobs_that_no_scheduler_starts() {
    for (scheduler, mover) in [("slurm", "policy"), ("process", "owner")] {
        let desk = queueing_desk(&[daily("ann/light", 0.005, 1, 7)], TWO_NODES, 4);
        desk.write(
            "runs.csv",
            desk.read("runs.csv")
                .replace("scheduler,", "scheduler,outcome,")
                .replace("slurm", &format!("{scheduler},ok")),
        );
        let plan = desk.json(PLAN);
        assert_eq!(plan["request_changes"][0]["moved_by"], mover);
        let verdict = plan["verdict"].as_str().unwrap();
        assert!(verdict.starts_with("Apply this plan only if"), "{verdict}");
        assert!(verdict.contains(mover), "{verdict}");
    }
}

/// More jobs than a second's limit allows for, one after another from 2 March.
fn too_many_jobs() -> String {
    (0..60_000)
        .map(|n| {
            format!(
                "often,A100-40GB,full,30,0.01,900,1,slurm,{}\n",
                1_772_409_600 + 30 * n
            )
        })
        .collect()
}

#[test]
fn a_shortened_replay_keeps_room_for_an_early_wide_job() {
    let train = "train,A100-40GB,full,600,0.9,900,4,slurm,2026-03-01\ntrain,A100-40GB,full,60,0.9,900,1,slurm,2026-03-20\n";
    let plan = desk(&[too_many_jobs(), train.into()], "").json("plan runs.csv --time-limit 1s");
    assert_eq!(plan["gpus_used"], 4);
}

#[test]
fn a_shortened_replay_invents_no_load() {
    let in_turn = (0..40).map(|n| {
        format!(
            "w{n}x,A30,full,1800,0.9,20000,1,slurm,{}\n",
            1_772_409_600 + 3600 * n
        )
    });
    let nodes = "{name: a, gpu: A30, count: 1}, {name: b, gpu: A100-40GB, count: 1}";
    let plan = desk(&[too_many_jobs(), in_turn.collect()], nodes)
        .json("plan runs.csv --nodes nodes.yaml --time-limit 1s");
    assert!(wait(&plan, "today") < 1.0, "{plan}");
}

#[test]
fn a_quiet_model_keeps_its_gpus_beside_a_busy_one() {
    let at_once = "four,A30,full,3600,0.9,20000,1,slurm,2026-03-02\n".repeat(4);
    let desk = desk(
        &[too_many_jobs(), at_once],
        "{name: a, gpu: A30, count: 4}, {name: b, gpu: A100-40GB, count: 1}",
    );
    let plan = |flags: &str| {
        desk.json(&format!(
            "plan runs.csv --nodes nodes.yaml --goal gpus {flags}"
        ))
    };
    assert_eq!(plan("--time-limit 1s")["gpus_used"], 5);
    let for_one_model = plan("--gpu A30");
    let other_gpu = &for_one_model["nodes"][1]["gpus"][0];
    assert_eq!(other_gpu["left_as_is"], "other-model");
    assert_eq!(other_gpu["not_needed"], false);
}

#[test]
fn a_one_off_job_is_told_to_move_if_its_slices_go() {
    let once = "once,A100-40GB,1g.5gb,3600,0.5,900,1,slurm,2026-02-25\n";
    let desk = queueing_desk(
        &[daily("heavy", 0.9, 1, 4), once.into()],
        "{name: a, gpus: [{}, {instances: [1g.5gb]}]}",
        1,
    );
    assert_eq!(cuts(&desk.json(PLAN)).join(" "), "off 1");
    let plan = desk.json(&format!("{PLAN} --moves all"));
    assert_eq!(cuts(&plan).join(" "), "off off");
    assert_eq!(plan["request_changes"][0]["workload"], "once");
}

#[test]
fn a_shortened_replay_leaves_services_on_the_gpu_that_they_share() {
    let desk = desk(&[too_many_jobs()], TWO_NODES);
    let sharers = ('a'..='h')
        .map(|name| format!("{name},A100-40GB,full,1800000,2026-03-02,0.125,running,service\n"));
    let header = "workload,gpu,profile,duration_s,started_at,held_part,outcome,kind\n";
    desk.write(
        "shared.csv",
        header.to_string() + &sharers.collect::<String>(),
    );
    assert_eq!(
        desk.json(&format!("{PLAN} shared.csv --time-limit 1s"))["unplaced"],
        json!([])
    );
}

#[test]
fn a_short_time_limit_replays_the_latest_jobs_and_one_of_each_rare_workload() {
    let rare = "rare,A100-40GB,full,60,0.9,900,2,slurm,1772409600\n";
    let plan =
        desk(&[too_many_jobs(), rare.into()], TWO_NODES).json(&format!("{PLAN} --time-limit 1s"));
    assert_eq!(plan["period"]["since"], "2026-03-05T11:20:00Z");
    // The job that ends just as the replay begins counts too.
    assert_eq!(plan["replay"]["today"]["jobs"], 50_002);
    let cautions = sentences(&plan["cautions"]);
    assert!(
        cautions.contains(plan["period"]["since"].as_str().unwrap()),
        "{cautions}"
    );
}
