//! What `migtune policy` decides. All runs are made up.

use serde_json::{Value, json};

use crate::{
    recommend::{assert_golden, find},
    support::Desk,
};

pub const HEADER: &str = "workload,gpu,profile,duration_s,sm_active,memory_used_mib,kind,outcome,policy,target_s,started_at\n";
pub const NODES: &str = "nodes: [{name: a, gpu: A100-40GB, gpus: [{instances: [1g.5gb, 1g.5gb, 1g.5gb, 3g.20gb]}, {}]}]";

/// A light job of an hour, on each of three days.
pub fn light(workload: &str, kind: &str) -> String {
    (1..=3)
        .map(|day| format!("{workload},A100-40GB,full,3600,0.005,900,{kind},ok,,,2026-03-0{day}\n"))
        .collect()
}

pub fn desk(runs: &str) -> Desk {
    let desk = Desk::new();
    desk.write("runs.csv", format!("{HEADER}{runs}"))
        .write("nodes.yaml", NODES);
    desk
}

/// The reason with this code in one workload's advice. None if the advice does not give it.
pub fn reason<'a>(advice: &'a Value, code: &str) -> Option<&'a Value> {
    let reasons = advice["reasons"].as_array().unwrap();
    reasons.iter().find(|reason| reason["code"] == code)
}

/// Each workload's mode, slice and trial.
fn decided(desk: &Desk, flags: &str) -> Value {
    let policy = desk.json(&format!(
        "policy --for slurm --mode apply --nodes nodes.yaml {flags}"
    ));
    let gist = |entry: &Value| {
        json!([
            entry["mode"],
            entry["slice"]["profile"],
            entry["trial"]["profile"]
        ])
    };
    policy["entries"]
        .as_array()
        .unwrap()
        .iter()
        .map(|entry| (entry["workload"].as_str().unwrap(), gist(entry)))
        .collect()
}

#[test]
fn only_firm_recent_advice_for_a_batch_job_with_its_own_name_is_applied() {
    let runs = [
        light("u/fit", "batch"),
        light("u/wrap", "batch"),
        light("u/book", "session"),
        light("u/wide", "distributed"),
        light("u/brief", "batch").replace("3600", "60"),
        light("u/old", "batch").replace("2026-03", "2026-01"),
        light("u/out", "batch"),
        light("u/in", "session"),
        light("nameless", "batch"),
    ];
    let desk = desk(&runs.concat());
    desk.write(
        "t.yaml",
        "targets: [{workload: u/out, policy: off}, {workload: u/in, policy: apply}]",
    );
    let on = |mode| json!([mode, "1g.5gb", null]);
    let expected = json!({"u/fit": on("apply"), "u/wrap": on("opt-in"), "u/book": on("opt-in"), "u/brief": on("advise"), "u/in": on("apply")});
    assert_eq!(decided(&desk, "runs.csv --targets t.yaml"), expected);
    let without_fleet = desk.json("policy runs.csv --for slurm --mode apply");
    let entries = without_fleet["entries"].as_array().unwrap();
    assert!(
        entries.iter().any(|entry| entry["workload"] == "u/fit"),
        "{without_fleet}"
    );
    assert!(
        entries.iter().all(|entry| entry["mode"] == "advise"),
        "{without_fleet}"
    );
}

#[test]
fn no_more_is_sent_to_a_slice_than_it_has_room_for() {
    let busy = |name| light(name, "batch").replace("3600", "60000");
    let desk = desk(&["u/a", "u/b", "u/c", "u/d", "u/e"].map(busy).concat());
    let slices: Vec<_> = decided(&desk, "runs.csv")
        .as_object()
        .unwrap()
        .values()
        .map(|gist| format!("{} {}", gist[0], gist[1]))
        .collect();
    assert_eq!(
        slices.join(", ").replace('"', ""),
        "apply 1g.5gb, apply 1g.5gb, apply 1g.5gb, apply 3g.20gb"
    );
    let policy = desk.json("policy runs.csv --for slurm --nodes nodes.yaml");
    let left_out = policy["left_out"].as_array().unwrap();
    assert_eq!(left_out.len(), 1);
    let report = desk.json("recommend runs.csv --nodes nodes.yaml");
    let advice = find(&report, left_out[0]["workload"].as_str().unwrap());
    assert_eq!(
        left_out[0]["why"],
        reason(advice, "no-room").unwrap()["message"]
    );
}

#[test]
fn a_job_that_holds_several_slices_takes_the_room_of_all() {
    let desk = desk(&light("u/fit", "batch"));
    let holding = |count| {
        let header = "workload,gpu,profile,duration_s,kind,outcome,gpu_count,started_at";
        desk.write(
            "holder.csv",
            format!("{header}\nu/web,A100-40GB,1g.5gb,180000,service,running,{count},2026-03-01\n"),
        );
        decided(&desk, "runs.csv holder.csv")["u/fit"][1].clone()
    };
    assert_eq!([holding(2), holding(3)], ["1g.5gb", "3g.20gb"]);
}

#[test]
fn a_target_that_cannot_be_checked_is_said_and_stops_the_rewriting() {
    let desk = desk_with_unchecked_target();
    let modes = decided(&desk, "runs.csv --targets t.yaml");
    assert_eq!(modes["u/fit"][0], "advise");
    assert_eq!(modes["u/other"][0], "apply");

    let report = desk.json("recommend runs.csv --targets t.yaml");
    assert!(reason(find(&report, "u/fit"), "target-unmeasurable").is_some());
    assert_eq!(
        reason(find(&report, "u/other"), "target-unmeasurable"),
        None
    );
    assert_golden(
        "note.unchecked-target.txt",
        &desk.ok("usage runs.csv --targets t.yaml --nodes nodes.yaml --note u"),
    );
}

/// The list advises a smaller slice, so its reader must learn that a target played no part in that.
#[test]
fn the_list_of_actions_names_a_target_that_cannot_be_checked() {
    let list = desk_with_unchecked_target().ok("recommend runs.csv --targets t.yaml");
    assert_eq!(list.matches("400/s").count(), 1, "{list}");
}

/// Two light workloads. `u/fit` has a target for its throughput in t.yaml, which no run measured.
fn desk_with_unchecked_target() -> Desk {
    let desk = desk(&(light("u/fit", "batch") + &light("u/other", "batch")));
    desk.write(
        "t.yaml",
        "targets: [{workload: u/fit, min_throughput: 400}]",
    );
    desk
}

#[test]
fn a_model_with_a_space_in_its_name_is_marked_and_read_back() {
    let desk = desk(&light("u/fit", "batch").replace("A100-40GB", "RTX 6000D"));
    desk.write(
        "t.csv",
        format!("{HEADER}u/fit,RTX 6000D,1g.42gb,3600,0.01,900,batch,ok,,,2026-02-28\n"),
    );
    let mark = "apply_RTX-6000D_1g.42gb";
    // A policy puts `apply` or `trial` before the rest of the mark when it moves a job.
    for scheduler in ["slurm", "kubernetes"] {
        assert!(
            desk.ok(&format!("policy runs.csv t.csv --for {scheduler}"))
                .contains(mark.trim_start_matches("apply")),
            "{scheduler}"
        );
    }
    let header = "JobIDRaw|User|State|Submit|Start|End|ElapsedRaw|AllocTRES|AdminComment|JobName";
    desk.write(
        "sacct.txt",
        format!("{header}\n6|u|CANCELLED|1772600000|None|1772630000|0||migtune={mark}|fit\n"),
    );
    desk.ok("import sacct.txt --history h.db");
    let run = &desk.runs("h.db")[0];
    assert_eq!(
        [&run["gpu"], &run["policy"]],
        ["RTX 6000D", "never-started"]
    );
}

#[test]
fn what_the_config_map_cannot_hold_is_listed_as_left_out() {
    let long_name = |n| format!("{}/{}{n}x", "u".repeat(60), "job".repeat(15));
    let desk = desk(
        &(0..5000)
            .map(|n| light(&long_name(n), "batch"))
            .collect::<String>(),
    );
    let policy = desk.json("policy runs.csv --for kubernetes");
    let held: Value =
        serde_json::from_str(&desk.ok("policy runs.csv --for kubernetes --output resource"))
            .unwrap();
    let entries = policy["entries"].as_array().unwrap();
    let left_out = policy["left_out"].as_array().unwrap();
    let keys = held["data"].as_object().unwrap().keys();
    assert!(!entries.is_empty());
    assert_eq!(
        keys.filter(|key| key.starts_with('u')).count(),
        entries.len()
    );
    assert_eq!(entries.len() + left_out.len(), 5000);
    assert_golden(
        "policy.why-it-is-full.txt",
        left_out[0]["why"].as_str().unwrap(),
    );
}

#[test]
fn a_slice_that_two_models_have_is_applied_only_where_the_site_tells_them_apart() {
    let desk = desk(&light("u/fit", "batch").replace("A100-40GB", "A100-80GB"));
    let node =
        |name, gpu| format!("{{name: {name}, gpu: {gpu}, gpus: [{{instances: [1g.10gb]}}]}}");
    desk.write(
        "nodes.yaml",
        format!(
            "nodes: [{}, {}]",
            node("a", "A100-80GB"),
            node("h", "H100-SXM-80GB")
        ),
    );
    let mode = |flags: &str| decided(&desk, &format!("runs.csv {flags}"))["u/fit"][0].clone();
    assert_eq!(
        [mode(""), mode("--partition A100-80GB:1g.10gb=ampere")],
        ["advise", "apply"]
    );
}

#[test]
fn a_trial_needs_known_memory_and_time_and_stops_once_one_has_ended() {
    let blind = |name| light(name, "batch").replace("0.005", "");
    let tried = format!(
        "{}u/done,A100-40GB,1g.5gb,3700,,,batch,ok,trial,,2026-03-04\n",
        blind("u/done")
    );
    let runs = [
        blind("u/new"),
        blind("u/unknown").replace(",900,", ",,"),
        blind("u/due").replace(",ok,,,", ",ok,,5000,"),
        tried,
    ];
    let expected =
        json!({"u/new": ["apply", null, "3g.20gb"], "u/done": ["apply", "1g.5gb", null]});
    assert_eq!(
        decided(&desk(&runs.concat()), "runs.csv --trials"),
        expected
    );
}

#[test]
fn a_failure_withdraws_a_workload_until_it_is_cleared_or_succeeds_there() {
    let on_slice = |name, outcome, day| {
        format!("{name},A100-40GB,1g.5gb,3600,0.03,900,batch,{outcome},apply,,2026-03-0{day}\n")
    };
    let runs = [
        light("u/a", "batch"),
        on_slice("u/a", "failed", 4),
        light("u/b", "batch"),
        on_slice("u/b", "timeout", 4),
        on_slice("u/b", "ok", 5),
    ];
    let desk = desk(&runs.concat());
    desk.ok("import runs.csv --history migtune.db");
    let names = || {
        decided(&desk, "--history migtune.db")
            .as_object()
            .unwrap()
            .keys()
            .cloned()
            .collect::<Vec<_>>()
    };
    assert_eq!(names(), ["u/b"]);
    let server = desk.serve("serve --no-sampling --record-interval 50ms");
    server.scrape_until("the withdrawal", |scrape| {
        scrape.has("migtune_policy_withdrawn_info", &["u/a", "failed"])
    });
    let (_, usage) = crate::report::page(&server, "/usage.html");
    let usage = crate::support::without_tags(&usage);
    assert!(
        usage.contains("failed on 1g.5gb, at 2026-03-04 01:00 UTC"),
        "{usage}"
    );
    assert_eq!(
        server.get("/policy?for=slurm&output=json").1["left_out"][0]["workload"],
        "u/a"
    );
    desk.ok("history clear-failures --workload u/a --history migtune.db");
    assert_eq!(names(), ["u/a", "u/b"]);
    server.scrape_until("its end", |scrape| {
        !scrape.has("migtune_policy_withdrawn_info", &[])
    });
    assert_eq!(
        [
            server.get("/policy").0,
            server.get("/policy?for=slurm&nodes=x").0
        ],
        [400, 400]
    );
}

#[test]
fn kueue_and_jupyterhub_get_the_plans_instances() {
    let plan = |format: &str| {
        desk("").ok(&format!(
            "plan --gpu A30 --gpus 2 --demand 2g.12gb=2 --output {format}"
        ))
    };
    let queue: Value =
        serde_saphyr::from_str(plan("kueue").rsplit("---\n").next().unwrap()).unwrap();
    let quotas = json!([{"name": "nvidia.com/mig-2g.12gb", "nominalQuota": 2}, {"name": "nvidia.com/gpu", "nominalQuota": 1}]);
    assert_eq!(
        queue["spec"]["resourceGroups"][0]["flavors"],
        json!([{"name": "a30", "resources": quotas}])
    );
    let hub: Value = serde_saphyr::from_str(&plan("jupyterhub")).unwrap();
    let first = &hub["singleuser"]["profileList"][0]["kubespawner_override"];
    assert_eq!(
        *first,
        json!({"extra_resource_limits": {"nvidia.com/mig-2g.12gb": "1"}})
    );
}
