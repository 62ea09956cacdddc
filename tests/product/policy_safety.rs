//! What makes the policy safe to leave on. All runs are made up.

use serde_json::{Value, json};

use crate::{
    policy::NODES,
    recommend::assert_golden,
    support::{BINARY, Desk, Server, client},
};

const HEADER: &str = "workload,gpu,profile,outcome,policy,duration_s,sm_active,memory_used_mib,submitted_at,started_at,disrupted\n";
const HOUR: i64 = 3600;
const APPLY: &str = "policy --for slurm --mode apply --nodes nodes.yaml";

/// A job of an hour that started so many hours ago. `how` has its profile, outcome and mark.
fn job(workload: &str, how: &str, memory_mib: &str, hours_ago: i64, waited_s: i64) -> String {
    let started_at = chrono::Utc::now().timestamp() / HOUR * HOUR - hours_ago * HOUR;
    format!(
        "{workload},A100-40GB,{how},3600,0.005,{memory_mib},{},{started_at},\n",
        started_at - waited_s
    )
}

/// On a whole GPU, five to seven days ago.
fn light(workload: &str) -> String {
    [120, 144, 168]
        .map(|hours| job(workload, "full,ok,", "900", hours, 0))
        .concat()
}

fn desk(runs: &[String]) -> Desk {
    let desk = Desk::new();
    desk.write("runs.csv", format!("{HEADER}{}", runs.concat()))
        .write("nodes.yaml", NODES);
    desk
}

/// The slice to which each workload is sent.
fn applied(desk: &Desk, flags: &str) -> Value {
    let policy = desk.json(&format!("{APPLY} {flags}"));
    let entries = policy["entries"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|entry| entry["mode"] == "apply");
    entries
        .map(|entry| {
            (
                entry["workload"].as_str().unwrap(),
                entry["slice"]["profile"].clone(),
            )
        })
        .collect()
}

#[test]
fn a_history_counts_its_age_from_the_clock_or_until_and_a_file_from_its_end() {
    let desk = desk(&[light("u/fit")]);
    let moved = json!({"u/fit": "1g.5gb"});
    desk.ok("import runs.csv --history migtune.db");
    assert_eq!(
        [
            applied(&desk, "runs.csv"),
            applied(&desk, "--history migtune.db --until 4d")
        ],
        [moved.clone(), moved]
    );
    assert_eq!(applied(&desk, "--history migtune.db"), json!({}));
    let server = desk.serve("serve --no-sampling --nodes nodes.yaml");
    let module = client()
        .get(format!("{}/policy?for=slurm&mode=apply", server.url))
        .send()
        .unwrap()
        .text()
        .unwrap();
    assert!(module.contains("-- Warning: "), "{module}");
    assert!(module.contains("u/fit"), "{module}");
    assert!(!module.contains("mode = \"apply\""), "{module}");
    let (_, policy) = server.get("/policy?for=slurm&mode=apply&output=json");
    assert_eq!(policy["entries"][0]["mode"], "advise", "{policy}");
}

#[test]
fn a_slice_whose_jobs_really_wait_gets_no_further_workload_and_a_jammed_one_loses_its_own() {
    let with_waits = |hours: i64| {
        let sent = [2, 12, 22].map(|ago| job("u/there", "1g.5gb,ok,apply", "", ago, hours * HOUR));
        applied(
            &desk(&[light("u/there"), light("u/new"), sent.concat()]),
            "runs.csv --profiles 1g.5gb,full",
        )
    };
    let expected = [
        json!({"u/new": "1g.5gb", "u/there": "1g.5gb"}),
        json!({"u/there": "1g.5gb"}),
        json!({}),
    ];
    assert_eq!([0, 1, 5].map(with_waits), expected);
}

#[test]
fn a_disruption_is_no_failure_and_endings_that_are_not_seen_need_an_opt_in() {
    let failed = job("u/fit", "1g.5gb,failed,apply", "", 2, 0);
    assert_eq!(
        applied(&desk(&[light("u/fit"), failed.clone()]), "runs.csv"),
        json!({})
    );
    assert_eq!(
        applied(
            &desk(&[light("u/fit"), failed.replace(",\n", ",true\n")]),
            "runs.csv"
        ),
        json!({"u/fit": "1g.5gb"})
    );
    let unseen =
        desk(&[light("u/fit").replace(",ok,", ",unknown,")]).json(&format!("{APPLY} runs.csv"));
    assert_eq!(unseen["entries"][0]["mode"], "opt-in", "{unseen}");
    assert_golden(
        "policy.why-endings-are-unseen.txt",
        unseen["entries"][0]["why"].as_str().unwrap(),
    );
}

#[test]
fn a_whole_gpu_is_kept_unless_runs_on_one_show_that_it_is_too_much() {
    let only_on_slices = light("u/fit").replace("full", "1g.5gb");
    let brief = job("u/fit", "full,ok,", "900", 2, 0).replace(",3600,", ",90,");
    let grown = [
        light("u/fit")
            .replace("full", "1g.5gb")
            .replace(",900,", ",3750,"),
        job("u/fit", "full,ok,", "35000", 2, 0),
    ];
    for runs in [only_on_slices, brief, grown.concat()] {
        assert_eq!(
            applied(&desk(std::slice::from_ref(&runs)), "runs.csv"),
            json!({}),
            "{runs}"
        );
    }
    let two_sizes = [
        light("u/fit"),
        job("u/fit", "full,ok,", "15000", 30, 0),
        job("u/fit", "1g.5gb,ok,apply", "", 2, 0),
    ];
    assert_eq!(
        applied(&desk(&two_sizes), "runs.csv"),
        json!({"u/fit": "3g.20gb"})
    );
}

#[test]
fn pruning_keeps_the_failures_that_rule_a_slice_out_and_a_clearing_over_http_survives_an_export() {
    let failures = [100, 90, 80].map(|ago| job("u/fit", "1g.5gb,failed,apply", "", ago, 0));
    let desk = desk(&[
        light("u/fit"),
        failures.concat(),
        job("u/fit", "full,ok,", "900", 2, 0),
    ]);
    desk.ok("import runs.csv --history migtune.db");
    desk.ok("history prune --history migtune.db --before 1d");
    assert_eq!(applied(&desk, "--history migtune.db"), json!({}));

    let server = desk
        .write("token", "0123456789abcdef")
        .serve("serve --no-sampling --token-file token");
    let clear = |token: &str| {
        client()
            .post(format!("{}/clear-failures?workload=u/fit", server.url))
            .bearer_auth(token)
            .send()
    };
    assert_eq!(
        ["wrong", "0123456789abcdef"].map(|token| clear(token).unwrap().status().as_u16()),
        [401, 200]
    );
    desk.write("export.csv", desk.ok("history export --history migtune.db"));
    assert_eq!(applied(&desk, "export.csv"), json!({"u/fit": "1g.5gb"}));
}

#[test]
fn no_more_pods_are_sent_to_a_slice_than_their_namespace_may_have() {
    let desk = desk(&[
        light("ml/a"),
        light("ml/b"),
        light("none/a"),
        light("free/a"),
    ]);
    let node = json!({
        "kind": "Node", "metadata": {"name": "n", "labels": {"nvidia.com/gpu.product": "NVIDIA-A100-SXM4-40GB"}},
        "status": {"allocatable": {"nvidia.com/gpu": "4", "nvidia.com/mig-1g.5gb": "7"}},
    });
    let quota = |namespace, hard| json!({"kind": "ResourceQuota", "metadata": {"name": "q", "namespace": namespace}, "status": {"hard": {"requests.nvidia.com/mig-1g.5gb": hard}}});
    desk.write(
        "listed.json",
        json!({"kind": "List", "items": [node, quota("ml", "1"), quota("none", "0")]}).to_string(),
    );
    let policy = desk.json("policy runs.csv --for kubernetes --mode apply --nodes listed.json");
    let mut names: Vec<_> = policy["entries"]
        .as_array()
        .unwrap()
        .iter()
        .map(|entry| entry["workload"].as_str().unwrap())
        .collect();
    names.sort_unstable();
    assert_eq!(names, ["free/a", "ml/a"]);
}

#[test]
fn the_status_has_the_last_renewal_the_jobs_and_the_real_waits() {
    let sent = [
        job("u/fit", "1g.5gb,ok,apply", "", 4, 600),
        job("u/stuck", "1g.5gb,failed,never-started", "", 8, 0),
    ];
    let desk = desk(&[light("u/fit"), light("u/stuck"), sent.concat()]);
    desk.ok("import runs.csv --history migtune.db");
    let serve = desk.program(&format!(
        "{BINARY} serve --no-sampling --nodes nodes.yaml --record-interval 100ms"
    ));
    let server = Server::migtune_with_token(serve);
    let page = |path: &str| {
        client()
            .get(format!("{}{path}", server.url))
            .send()
            .unwrap()
            .text()
            .unwrap()
    };
    let shows_state =
        |state: &str| page("/policy.html").contains(&format!("<strong>{state}</strong>"));
    assert!(shows_state("Not known"));
    let in_an_hour = chrono::Utc::now().timestamp() + HOUR;
    let report = format!("/renewals?for=slurm&mode=apply&applying=1&expires_at={in_an_hour}");
    assert_eq!(server.post(&report, "").0, 200);
    assert!(shows_state("In force"));
    let metrics = server
        .scrape_until("the status", |scrape| {
            scrape.values("migtune_policy_in_force", &[]) == [1.0]
        })
        .0;
    for line in [
        r#"migtune_policy_jobs{state="moved"} 1"#,
        r#"migtune_policy_jobs{state="stuck"} 1"#,
        r#"migtune_offer_mean_wait_seconds{gpu_model="A100-40GB",profile="1g.5gb",period="since"} 600"#,
        r#"migtune_offer_mean_wait_seconds{gpu_model="A100-40GB",profile="full",period="before"} 0"#,
    ] {
        assert!(metrics.contains(line), "{line}\n{metrics}");
    }
}
