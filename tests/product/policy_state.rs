//! What the server keeps of renewals and pauses, and an edited targets file. All runs are made up.

use serde_json::{Value, json};

use crate::{
    policy::NODES,
    support::{Desk, Server, client, eventually},
};

const TOKEN: &str = "a-token-for-this-test";
const SERVE: &str = "serve --no-sampling --nodes nodes.yaml --targets t.yaml --token-file token --record-interval 100ms";

/// Three light workloads, each of which the policy has moved once.
fn desk() -> Desk {
    let now = chrono::Utc::now().timestamp();
    let mut runs = String::from(
        "workload,team,gpu,profile,policy,duration_s,sm_active,memory_used_mib,started_at\n",
    );
    for (number, workload) in (0..).zip(["ann/a,lab", "ann/b,cs", "bob/c,lab"]) {
        for (days, how) in [(3, "full,"), (2, "full,"), (1, "1g.5gb,apply")] {
            let started_at = now - days * 86_400 + number * 7200;
            runs += &format!("{workload},A100-40GB,{how},3600,0.005,900,{started_at}\n");
        }
    }
    let desk = Desk::new();
    desk.write("runs.csv", runs)
        .write("nodes.yaml", NODES)
        .write("t.yaml", "targets: []")
        .write("token", TOKEN)
        .ok("import runs.csv --history migtune.db");
    desk
}

fn applied(server: &Server) -> String {
    let (_, policy) = server.get("/policy?for=slurm&mode=apply&output=json");
    let entries = policy["entries"].as_array().unwrap().iter();
    let mut names: Vec<_> = entries
        .filter(|entry| entry["mode"] == "apply")
        .map(|entry| entry["workload"].as_str().unwrap())
        .collect();
    names.sort_unstable();
    names.join(" ")
}

fn status(server: &Server) -> Value {
    server.get("/policy-status").1
}

fn report(server: &Server, query: &str, token: &str) -> u16 {
    let request = client().post(format!("{}/renewals?{query}", server.url));
    request.bearer_auth(token).send().unwrap().status().as_u16()
}

#[test]
fn only_a_reported_renewal_is_in_force_on_every_replica_until_it_is_turned_off() {
    const RENEWED: &str = "migtune_policy_renewed_timestamp_seconds";
    let desk = desk();
    let server = desk.serve(SERVE);
    let fetch = |mode: &str| {
        let reply = client()
            .get(format!("{}/policy?for=slurm&mode={mode}", server.url))
            .send()
            .unwrap();
        reply.headers()["migtune-renewal"]
            .to_str()
            .unwrap()
            .to_string()
    };
    let query = fetch("apply");
    assert_eq!(report(&server, &query, "wrong"), 401);
    assert_eq!(status(&server)["renewals"], json!([]));
    assert_eq!(report(&server, &query, TOKEN), 200);
    fetch("advise");
    assert_eq!(status(&server)["renewals"][0]["applying"], 3);

    let replica = desk.serve(SERVE);
    let scrape = replica.scrape_until("in force", |scrape| {
        scrape.values("migtune_policy_in_force", &[]) == [1.0]
    });
    assert_eq!(scrape.values(RENEWED, &[]).len(), 1);

    assert_eq!(report(&server, "for=slurm&mode=off", TOKEN), 200);
    let scrape = replica.scrape_until("off", |scrape| {
        scrape.values("migtune_policy_in_force", &[]) == [0.0]
    });
    assert!(scrape.values(RENEWED, &[]).is_empty());
}

#[test]
fn a_pause_holds_for_whom_it_names_until_it_is_ended() {
    let desk = desk();
    let server = desk.serve(SERVE);
    let to_server = format!("--server {} --token-file token", server.url);
    for (whom, still_applied) in [
        ("", ""),
        ("--user ann", "bob/c"),
        ("--account LAB", "ann/b"),
        ("--workload */b", "ann/a bob/c"),
    ] {
        desk.ok(&format!("pause {whom} {to_server}"));
        assert_eq!(applied(&server), still_applied, "{whom}");
        let taken_back = status(&server)["taken_back"].as_array().unwrap().clone();
        assert_eq!(
            taken_back.len(),
            3 - still_applied.split_whitespace().count()
        );
        assert!(taken_back[0]["why"].as_str().unwrap().contains("paused"));
        let by_command =
            desk.json("policy --history migtune.db --nodes nodes.yaml --for slurm --mode apply");
        assert!(
            by_command.to_string().contains("paused the policy"),
            "{by_command}"
        );
        assert!(
            desk.fails(1, &format!("resume --user nobody {to_server}"))
                .contains("the policy is paused for")
        );
        desk.ok(&format!("resume {whom} {to_server}"));
        assert_eq!(applied(&server), "ann/a ann/b bob/c");
    }
    assert!(
        desk.fails(1, &format!("pause --server {}", server.url))
            .contains("--token-file")
    );
    desk.fails(2, &format!("pause --user ann --account lab {to_server}"));
}

#[test]
fn an_edited_targets_file_is_heeded_and_a_broken_one_stops_the_policy() {
    let desk = desk();
    let server = desk.serve(SERVE);
    let becomes = |wanted: &str| eventually(wanted, || (applied(&server) == wanted).then_some(()));
    becomes("ann/a ann/b bob/c");
    desk.write("t.yaml", "targets: [{workload: ann/*, policy: off}]");
    becomes("bob/c");
    assert_eq!(
        status(&server)["taken_back"][0],
        json!({"workload": "ann/a", "gpu": "A100-40GB", "why": "the targets file opts it out"})
    );
    desk.write("t.yaml", "targets: [{workload: '*', polcy: off}]");
    becomes("");
    assert!(server.log().contains("polcy"));
    desk.write("t.yaml", "targets: []");
    becomes("ann/a ann/b bob/c");
}
