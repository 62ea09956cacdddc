//! `migtune usage`, `/usage` and the owners' notes. All runs are made up.

use serde_json::{Value, json};

use crate::{
    recommend::{assert_golden, find},
    report::page,
    support::{Desk, repository},
};

const RUNS: &str = "workload,gpu,profile,gpu_count,duration_s,idle_s,sm_active,memory_used_mib,outcome,kind,team,node,scheduler,started_at
ann/wide,A100-40GB,full,4,36000,,0.03,900,ok,,vision,n1,slurm,2026-03-01T00:00:00Z
bob/card,T4,full,1,36000,18000,0.4,900,ok,,speech,n2,slurm,2026-03-01T20:00:00Z
cat/book,A30,full,1,14400,7200,0.01,900,timeout,session,vision,n3,slurm,2026-03-01T00:00:00Z
dan/fit,A30,full,1,3600,,0.02,900,ok,,,n3,slurm,2026-03-01T05:00:00Z
dan/fit,A30,1g.6gb,1,3600,,0.08,900,ok,,,n4,slurm,2026-03-02T00:00:00Z
dan/fit,A30,1g.6gb,1,3600,,0.08,900,failed,,,n4,slurm,2026-03-02T02:00:00Z
eve/api,A30,full,1,7200,0,0.02,900,running,service,,n3,kubernetes,2026-03-01T07:00:00Z
eve/api,A30,1g.6gb,1,28800,0,0.08,900,running,service,,n4,kubernetes,2026-03-02T02:00:00Z
";

fn desk() -> Desk {
    let desk = Desk::new();
    desk.write("runs.csv", RUNS);
    desk
}

fn of(usage: &Value, field: &str) -> Value {
    usage["groups"]
        .as_array()
        .unwrap()
        .iter()
        .map(|group| (group["name"].as_str().unwrap(), group[field].clone()))
        .collect()
}

#[test]
fn every_job_counts_under_every_grouping() {
    let desk = desk();
    let usage = desk.json("usage runs.csv");
    assert_eq!(
        of(&usage, "held_gpu_hours"),
        json!({"ann": 40.0, "bob": 10.0, "cat": 4.0, "dan": 1.5, "eve": 4.0})
    );
    assert_eq!(
        of(&usage, "idle_gpu_hours"),
        json!({"ann": null, "bob": 5.0, "cat": 2.0, "dan": null, "eve": 0.0})
    );
    assert_eq!(of(&usage, "activity")["ann"], 0.03);
    assert_eq!(of(&usage, "savable_gpu_hours")["cat"], 3.0);
    assert_eq!(usage["until"], "2026-03-02T10:00:00Z");
    assert_eq!(usage["total"]["held_gpus"], 1.75);
    let by = |what| {
        of(
            &desk.json(&format!("usage runs.csv --by {what}")),
            "held_gpu_hours",
        )
    };
    assert_eq!(
        by("team"),
        json!({"vision": 44.0, "speech": 10.0, "(unknown)": 5.5})
    );
    assert_eq!(
        by("node"),
        json!({"n1": 40.0, "n2": 10.0, "n3": 7.0, "n4": 2.5})
    );
    assert_eq!(
        by("kind"),
        json!({"distributed": 40.0, "batch": 11.5, "session": 4.0, "service": 4.0})
    );
    let second_day = desk.json("usage runs.csv --since 2026-03-02");
    assert_eq!(
        [
            &second_day["total"]["held_gpu_hours"],
            &usage["days"][1]["held_gpu_hours"]
        ],
        [8.5; 2]
    );
}

#[test]
fn a_cost_needs_a_price_for_each_model_in_it() {
    let desk = desk();
    let usage = desk
        .write("prices.yaml", "NVIDIA A100-SXM4-40GB: 2\nA30: 0.5")
        .json("usage runs.csv --prices prices.yaml");
    assert_eq!(
        of(&usage, "held_cost"),
        json!({"ann": 80.0, "bob": null, "cat": 2.0, "dan": 0.75, "eve": 2.0})
    );
    assert_eq!(usage["total"]["held_cost"], Value::Null);
    desk.write("prices.yaml", "{A30: 0.5, default: 1}");
    assert_eq!(
        desk.json("usage runs.csv --prices prices.yaml")["total"]["held_cost"],
        54.75
    );
    assert_eq!(
        desk.json("plan runs.csv --workload cat/book --prices prices.yaml")["replay"]["today"]["cost"],
        2.0
    );
    assert!(
        desk.write("prices.yaml", "A30: $2")
            .fails(1, "usage runs.csv --prices prices.yaml")
            .contains("prices.yaml")
    );
}

#[test]
fn a_move_keeps_its_saving_and_is_held_against_its_prediction() {
    let desk = desk();
    let usage = desk.json("usage runs.csv");
    let gist = |moved: &Value| {
        json!([
            moved["workload"],
            moved["saved_gpu_hours"],
            moved["failures"],
            moved["within_bound"]
        ])
    };
    let moves: Vec<_> = usage["moves"]
        .as_array()
        .unwrap()
        .iter()
        .map(gist)
        .collect();
    assert_eq!(
        moves,
        [
            json!(["eve/api", 6.0, 0, null]),
            json!(["dan/fit", 0.75, 1, true])
        ]
    );
    assert_eq!([&usage["bounds_checked"], &usage["bounds_held"]], [1, 1]);
    let report = desk.json("recommend runs.csv");
    let saved = |workload| &find(&report, workload)["savings"]["gpu_hours_already_saved"];
    assert_eq!(saved("eve/api"), 6.0);
    assert_eq!(saved("dan/fit"), 0.75);
}

#[test]
fn a_note_has_the_line_the_price_and_the_way_back_in_plain_words() {
    let desk = desk();
    let note = desk.ok("usage runs.csv --note cat");
    assert_golden("note.move.txt", &note);
    assert!(
        ["MIG", "profile", "slice", "bound", "SM "]
            .iter()
            .all(|word| !note.contains(word)),
        "{note}"
    );
    desk.write(
        "odd.csv",
        "workload,gpu,profile,duration_s,idle_s,owner\n<b>,A30,full,36000,36000,../x\n",
    )
    .ok("usage odd.csv --notes out --output html");
    assert!(desk.read("out/..%2Fx.html").contains("Hello ../x"));
}

#[test]
fn usage_recommend_the_pages_and_the_metrics_give_the_same_totals() {
    let desk = Desk::new();
    desk.write("runs.csv", RUNS).ok(&format!(
        "import runs.csv {} --history migtune.db",
        repository("examples/synthetic-cluster.csv")
    ));
    let server = desk.serve("serve --no-sampling --record-interval 50ms");
    let usage = desk.json("usage --history migtune.db");
    let report = desk.json("recommend --history migtune.db");
    assert_eq!(server.get("/usage"), (200, usage.clone()));
    assert_eq!(
        server.get("/usage?by=node&since=2026-03-03").1,
        desk.json("usage --history migtune.db --by node --since 2026-03-03")
    );
    let scrape = server.scrape_until("the hours", |scrape| {
        scrape.has("migtune_usage_gpu_seconds", &[])
    });
    for (state, field) in [
        ("held", "/savings/gpu_hours_held"),
        ("savable", "/gpu_hours"),
        ("saved", "/savings/gpu_hours_already_saved"),
    ] {
        let total = usage["total"][format!("{state}_gpu_hours")]
            .as_f64()
            .unwrap();
        assert!(total > 0.0, "{state}");
        let advised: f64 = report["recommendations"]
            .as_array()
            .unwrap()
            .iter()
            .filter_map(|advice| advice.pointer(field)?.as_f64())
            .sum();
        let published = |metric| {
            scrape
                .values(metric, &[&format!("state=\"{state}\"")])
                .iter()
                .sum::<f64>()
                / 3600.0
        };
        for sum in [
            advised,
            published("migtune_usage_gpu_seconds"),
            published("migtune_owner_gpu_seconds"),
        ] {
            assert!((sum - total).abs() < 1e-3, "{state}: {sum} and {total}");
        }
        let decimals = if total > 100.0 { 0 } else { 2 };
        let shown = format!("<strong>{total:.decimals$} <small");
        assert!(
            ["/", "/usage.html"]
                .iter()
                .all(|path| page(&server, path).1.contains(&shown)),
            "{shown}"
        );
    }
}

#[test]
fn every_line_to_paste_names_a_profile_of_its_pages_site() {
    let desk = Desk::new();
    let nodes = repository("examples/nodes.yaml");
    desk.ok(&format!(
        "import {} --history migtune.db",
        repository("examples/synthetic-cluster.csv")
    ));
    let server = desk.serve(&format!("serve --no-sampling --nodes {nodes}"));
    let workloads = server.get("/workloads").1["workloads"]
        .as_array()
        .unwrap()
        .clone();
    let of_workload = |row: &Value| {
        page(
            &server,
            &format!("/workload?workload={}", row["workload"].as_str().unwrap()),
        )
        .1
    };
    let line = regex::Regex::new(r"(?:--gres=gpu:|nvidia.com/mig-)(\dg\.\d+gb)").unwrap();
    for (pages, site, least_lines) in [
        (
            workloads.iter().map(of_workload).collect::<String>(),
            std::fs::read_to_string(nodes).unwrap(),
            3,
        ),
        (
            page(&server, "/plan.html").1,
            server.get("/plan").1["nodes"].to_string(),
            // The policy moves two workloads.
            2,
        ),
    ] {
        let named: Vec<_> = line
            .captures_iter(&pages)
            .map(|found| found[1].to_string())
            .collect();
        assert!(named.len() >= least_lines, "{named:?}");
        assert!(
            named.iter().all(|profile| site.contains(profile)),
            "{named:?}"
        );
    }
}

#[test]
fn a_period_that_holds_no_run_does_not_run_backwards() {
    let desk = Desk::new();
    desk.write(
        "runs.csv",
        "workload,gpu,profile,duration_s,started_at\na,A30,full,3600,2026-03-01\n",
    );
    for (flag, day) in [("--since", "2026-03-09"), ("--until", "2026-02-01")] {
        let usage = desk.json(&format!("usage runs.csv {flag} {day}"));
        assert_eq!(usage["since"], usage["until"], "{usage}");
        assert!(usage["since"].as_str().unwrap().starts_with(day), "{usage}");
    }
}

#[test]
fn the_server_and_the_command_agree_on_a_period_that_leaves_workloads_out() {
    let desk = Desk::new();
    let daily = |name: &str, month: &str| {
        [1, 2, 3, 4, 5]
            .map(|day| format!("{name},A30,full,3600,0.02,900,ok,{month}-0{day}\n"))
            .concat()
    };
    let runs = [
        daily("a/old", "2026-02"),
        daily("b/new", "2026-03"),
        daily("c/wrong", "2026-01"),
        daily("c/wrong", "2099-01"),
    ];
    desk.write(
        "runs.csv",
        "workload,gpu,profile,duration_s,sm_active,memory_used_mib,outcome,started_at\n"
            .to_string()
            + &runs.concat(),
    );
    desk.ok("import runs.csv --history migtune.db");
    let server = desk.serve("serve --no-sampling");
    let command = "usage --history migtune.db --since 2026-02-06";
    assert_eq!(server.get("/usage?since=2026-02-06").1, desk.json(command));
    for report in [
        page(&server, "/usage.html?since=2026-02-06").1,
        desk.ok(command),
    ] {
        assert!(report.contains("b/new"), "{report}");
        assert!(!report.contains("a/old"), "{report}");
    }
}
