//! There is one way to an answer, whoever asks and however the runs came. All sites and jobs are made up.

use std::collections::BTreeMap;

use itertools::Itertools;
use proptest::{prelude::*, test_runner::TestRunner};
use rusqlite::backup::Progress;
use serde_json::{Value, json};

use crate::support::{
    Desk, Server, TOKEN, client, eventually, seeded,
    untidy::{self, DAYS, FIRST_DAY, HEADER, Site},
};

const HISTORY: &str = "--history migtune.db";

/// Each question as a route, and as a command.
fn questions(site: &Site) -> Vec<(String, String)> {
    let scheduler = site.scheduler();
    let fixed = [
        ("/workloads", "history list"),
        ("/recommend", "recommend"),
        (
            "/recommend?workload=ann/*&max_slowdown=2",
            "recommend --workload 'ann/*' --max-slowdown 2",
        ),
        (
            "/usage?by=workload&since=2026-03-03&until=2026-03-06",
            "usage --by workload --since 2026-03-03 --until 2026-03-06",
        ),
    ];
    let policy = (
        format!("/policy?for={scheduler}&output=json"),
        format!("policy --for {scheduler}"),
    );
    fixed
        .into_iter()
        .map(|(route, command)| (route.into(), command.into()))
        .chain([policy])
        .collect()
}

/// Without what depends on the moment of asking.
fn timeless(mut answer: Value) -> Value {
    answer.as_object_mut().unwrap().remove("expires_at");
    answer
}

/// Null for a question that is refused.
fn served(server: &Server, site: &Site) -> Vec<Value> {
    let ask = |(route, _): (String, String)| match server.get(&route) {
        (200, answer) => timeless(answer),
        _ => Value::Null,
    };
    questions(site).into_iter().map(ask).collect()
}

fn printed(desk: &Desk, site: &Site, source: &str) -> Vec<Value> {
    let ask = |(_, command): (String, String)| {
        let output = desk
            .program(&format!("migtune {command} {source} --output json"))
            .output()
            .unwrap();
        serde_json::from_slice(&output.stdout).map_or(Value::Null, timeless)
    };
    questions(site).into_iter().map(ask).collect()
}

#[derive(Debug, Clone)]
enum Step {
    /// So many tenths of the rows, from this tenth on.
    Post(usize, usize),
    Import(usize, usize),
    PutSite,
    DeleteSite,
    ClearFailures,
    /// The runs of so many days.
    Prune(i64),
    BackUp,
    /// Restores the backup, and imports rows at once, so that the revisions come again.
    RestoreAndImport(usize),
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let step = prop_oneof![
        (1..6_usize, 0..10_usize).prop_map(|(count, first)| Step::Post(count, first)),
        (1..6_usize, 0..10_usize).prop_map(|(count, first)| Step::Import(count, first)),
        Just(Step::PutSite),
        Just(Step::DeleteSite),
        Just(Step::ClearFailures),
        (1..DAYS).prop_map(Step::Prune),
        Just(Step::BackUp),
        (0..10_usize).prop_map(Step::RestoreAndImport),
    ];
    let first = [Step::Post(3, 0), Step::BackUp, Step::Post(7, 3)];
    prop::collection::vec(step, 7).prop_map(move |steps| [&first[..], &steps].concat())
}

fn tenths(rows: &[String], count: usize, first: usize) -> String {
    let part = rows
        .iter()
        .skip(rows.len() * first / 10)
        .take(rows.len() * count / 10);
    format!("{HEADER}{}", part.format(""))
}

fn history(desk: &Desk) -> rusqlite::Connection {
    rusqlite::Connection::open(desk.path("migtune.db")).unwrap()
}

fn put_site(server: &Server, listing: impl Into<String>) -> u16 {
    let put = client()
        .put(format!("{}/site", server.url))
        .bearer_auth(TOKEN)
        .body(listing.into());
    put.send().unwrap().status().as_u16()
}

fn delete_site(server: &Server) -> u16 {
    let delete = client()
        .delete(format!("{}/site", server.url))
        .bearer_auth(TOKEN);
    delete.send().unwrap().status().as_u16()
}

/// Returns true for a write through the server, whose answers must then hold that write at once.
fn take(step: &Step, desk: &Desk, server: &Server, site: &Site, rows: &[String]) -> bool {
    let import = |count, first| {
        desk.write("part.csv", tenths(rows, count, first))
            .ok(&format!("import part.csv {HISTORY}"))
    };
    match *step {
        Step::Post(count, first) => {
            assert_eq!(server.post("/runs", tenths(rows, count, first)).0, 200)
        }
        Step::ClearFailures => assert_eq!(server.post("/clear-failures?workload=*", "").0, 200),
        Step::PutSite => assert_eq!(put_site(server, site.listing()), 200),
        Step::DeleteSite => assert_eq!(delete_site(server), 200),
        Step::Import(count, first) => {
            import(count, first);
        }
        Step::Prune(days) => {
            let before = FIRST_DAY + days * 86_400;
            desk.ok(&format!("history prune --before {before} {HISTORY}"));
        }
        Step::BackUp => history(desk)
            .backup(
                rusqlite::MAIN_DB,
                desk.path("backup.db"),
                None::<fn(Progress)>,
            )
            .unwrap(),
        Step::RestoreAndImport(first) => {
            history(desk)
                .restore(
                    rusqlite::MAIN_DB,
                    desk.path("backup.db"),
                    None::<fn(Progress)>,
                )
                .unwrap();
            import(1, first);
        }
    }
    matches!(
        step,
        Step::Post(..) | Step::ClearFailures | Step::PutSite | Step::DeleteSite
    )
}

#[test]
fn a_running_server_answers_as_a_fresh_one_and_as_the_command_line() {
    let cases = (untidy::site(), untidy::workloads(), steps());
    let check = |(site, workloads, steps): (Site, Vec<_>, Vec<Step>)| {
        let desk = Desk::new();
        let rows = untidy::rows(&workloads, &site);
        let server = desk.serve("serve --no-sampling");
        for step in &steps {
            let is_through_server = take(step, &desk, &server, &site, &rows);
            let at_once = served(&server, &site);
            let expected = printed(&desk, &site, HISTORY);
            assert!(expected[1]["recommendations"][0].is_object());
            if is_through_server {
                assert_eq!(at_once, expected, "after {step:?}");
            }
            eventually("the server to catch up", || {
                (served(&server, &site) == expected).then_some(())
            });
        }
        let fresh = desk.serve("serve --no-sampling");
        assert_eq!(served(&server, &site), served(&fresh, &site));
        let plan = desk.json(&format!("plan --moves policy --time-limit 30s {HISTORY}"));
        assert_eq!(server.get("/plan?moves=policy&time_limit=30s"), (200, plan));
        Ok(())
    };
    TestRunner::new(seeded(1, 5)).run(&cases, check).unwrap();
}

#[test]
fn the_order_and_the_batching_of_imports_change_no_answer() {
    let shuffled = (untidy::site(), untidy::workloads()).prop_flat_map(|(site, workloads)| {
        let rows = untidy::rows(&workloads, &site);
        (
            Just(site),
            Just(rows.clone()),
            Just(rows).prop_shuffle(),
            2..9_usize,
        )
    });
    let check = |(site, in_order, shuffled, batches): (Site, Vec<String>, Vec<String>, usize)| {
        let desk = Desk::new();
        desk.write("site.txt", site.listing())
            .write("all.csv", format!("{HEADER}{}", in_order.concat()));
        // `history list` takes neither a file nor a site.
        let answers = |source: &str| {
            printed(&desk, &site, &format!("{source} --nodes site.txt")).split_off(1)
        };
        let of_one_file = answers("all.csv");
        assert_eq!(of_one_file.len(), 4);
        assert!(of_one_file.iter().all(Value::is_object));
        for (history, rows) in [("nightly.db", in_order), ("shuffled.db", shuffled)] {
            for batch in rows.chunks(rows.len().div_ceil(batches)) {
                desk.write("batch.csv", format!("{HEADER}{}", batch.concat()));
                desk.ok(&format!("import batch.csv --history {history}"));
            }
            assert_eq!(
                answers(&format!("--history {history}")),
                of_one_file,
                "{history}"
            );
        }
        Ok(())
    };
    TestRunner::new(seeded(2, 8)).run(&shuffled, check).unwrap();
}

/// By workload, the text at `pointer` in each row of a list that passes `test`.
fn by_workload(
    list: &Value,
    test: impl Fn(&Value) -> bool,
    pointer: &str,
) -> BTreeMap<String, String> {
    let text = |row: &Value, pointer| row.pointer(pointer).unwrap().as_str().unwrap().to_string();
    let rows = list.as_array().unwrap().iter().filter(|row| test(row));
    rows.map(|row| (text(row, "/workload"), text(row, pointer)))
        .collect()
}

#[test]
fn on_the_planned_site_the_policy_makes_exactly_the_moves_that_the_plan_counted_on() {
    let moves_after_a_recut = std::cell::Cell::new(0);
    let cases = (
        untidy::site(),
        untidy::workloads(),
        prop::sample::select(vec!["policy", "all"]),
    );
    let check = |(site, workloads, moves): (Site, Vec<_>, &str)| {
        let desk = Desk::new();
        desk.write(
            "runs.csv",
            format!("{HEADER}{}", untidy::rows(&workloads, &site).concat()),
        );
        let command = format!("plan runs.csv --nodes before.txt --moves {moves}");
        let plan = desk.write("before.txt", site.listing()).json(&command);
        if plan["verdict"]
            .as_str()
            .unwrap()
            .contains("the replay does not match")
        {
            // Such a plan counts on nothing.
            return Ok(());
        }
        let counted_on = by_workload(
            &plan["request_changes"],
            |change| change["moved_by"] == "policy",
            "/to/0",
        );

        let scheduler = site.scheduler();
        desk.write(
            "after.txt",
            site.recut(&plan, &desk.ok(&format!("{command} --output slurm")))
                .listing(),
        );
        let policy = desk.json(&format!(
            "policy runs.csv --nodes after.txt --for {scheduler} --mode apply"
        ));
        let given = by_workload(
            &policy["entries"],
            |entry| entry["mode"] == "apply",
            "/slice/profile",
        );
        // A job that asks for a whole GPU gets that, unless the policy has an entry for it.
        let runs = crate::support::rows(&desk.read("runs.csv"));
        let asks_for_whole = |advice: &Value| {
            runs.iter()
                .any(|run| advice["workload"] == run["workload"] && run["profile"] == "full")
        };
        let today = by_workload(
            &desk.json("recommend runs.csv")["recommendations"],
            asks_for_whole,
            "/current_profile",
        );
        let then = today.keys().map(|name| {
            (
                name.clone(),
                given.get(name).map_or("full", String::as_str).to_string(),
            )
        });
        let left_to_owners = by_workload(
            &plan["request_changes"],
            |change| change["moved_by"] == "owner",
            "/to/0",
        );
        let made: BTreeMap<_, _> = then
            .filter(|(name, profile)| today[name] != *profile)
            .filter(|(name, profile)| {
                given.contains_key(name) || left_to_owners.get(name).is_none_or(|to| to == profile)
            })
            .collect();

        assert_eq!(counted_on, made);
        if plan["gpus_changed"] != 0 {
            moves_after_a_recut.set(moves_after_a_recut.get() + made.len());
        }
        Ok(())
    };
    TestRunner::new(seeded(3, 40)).run(&cases, check).unwrap();
    assert!(moves_after_a_recut.get() > 20, "{moves_after_a_recut:?}");
}

#[test]
fn no_period_changes_an_action() {
    let check = |(site, workloads): (Site, Vec<_>)| {
        let desk = Desk::new();
        desk.write(
            "runs.csv",
            format!("{HEADER}{}", untidy::rows(&workloads, &site).concat()),
        );
        desk.write("site.txt", site.listing());
        let actions = |command: &str, list: &str| {
            let rows = desk.json(&format!("{command} runs.csv --nodes site.txt"))[list].take();
            let gist = |row: &Value| {
                json!([
                    row["workload"],
                    row["action"],
                    row["ask_for"],
                    row["moved_by"],
                    row["how"]
                ])
            };
            rows.as_array().unwrap().iter().map(gist).collect_vec()
        };
        let today = actions("recommend", "recommendations");
        assert_eq!(
            actions("recommend --since 2026-03-07", "recommendations"),
            today
        );
        let in_period = actions("usage --since 2026-03-02 --until 2026-03-04", "actions");
        assert!(!in_period.is_empty(), "{in_period:?}");
        assert!(
            in_period.iter().all(|action| today.contains(action)),
            "{in_period:?}"
        );
        Ok(())
    };
    TestRunner::new(seeded(4, 6))
        .run(&(untidy::site(), untidy::workloads()), check)
        .unwrap();
}

const TWO_NODES: &str =
    "nodes: [{name: a, gpu: A100-40GB, count: 2}, {name: b, gpu: A100-40GB, count: 2}]";

#[test]
fn a_posted_demand_is_planned_on_the_servers_site() {
    let desk = Desk::new();
    let server = desk
        .write("nodes.yaml", TWO_NODES)
        .serve("serve --no-sampling --nodes nodes.yaml");
    let printed = desk.json("plan --demand 1g.5gb=3 --nodes nodes.yaml");
    assert_eq!(printed["nodes"][0]["name"], "a");
    assert_eq!(
        server.post("/plan", r#"{"demand": {"1g.5gb": 3}}"#),
        (200, printed)
    );
}

#[test]
fn under_single_kueue_and_jupyterhub_ask_for_the_resource_that_will_exist() {
    let desk = Desk::new();
    desk.write("nodes.yaml", TWO_NODES);
    for fleet in ["--nodes nodes.yaml", "--gpu A100-40GB"] {
        let plan = format!("plan --demand 1g.5gb=3,full=1 --strategy single {fleet} --output");
        for format in ["kueue", "jupyterhub"] {
            let text = desk.ok(&format!("{plan} {format}"));
            assert!(!text.contains("nvidia.com/mig-"), "{text}");
            assert!(text.contains("nvidia.com/gpu"), "{text}");
            for label in ["a100-40gb-1g-5gb", "a100-40gb"] {
                assert!(
                    text.contains(&json!({"migtune/gpu": label}).to_string()),
                    "{text}"
                );
            }
        }
    }
}

#[test]
fn a_server_takes_in_a_run_once_the_clock_reaches_it() {
    let desk = Desk::new();
    let server = desk.serve("serve --no-sampling");
    // Five minutes ahead count as a clock's error, so this run is ahead for only a few seconds more.
    let soon = chrono::Utc::now().timestamp() + 5 * 60 + 4;
    let rows = format!(
        "w,A30,full,1,{FIRST_DAY}\nw,A30,full,1,{}\nw,A30,2g.12gb,1,{soon}\n",
        FIRST_DAY + 9
    );
    server.post(
        "/runs",
        format!("workload,gpu,profile,duration_s,started_at\n{rows}"),
    );
    let current = || server.get("/recommend").1["recommendations"][0]["current_profile"].clone();
    eventually("the run to count as the latest", || {
        (current() == "2g.12gb").then_some(())
    });
}

const LIGHT_RUNS: &str = "workload,gpu,profile,duration_s,memory_used_mib,sm_active,started_at\n\
    u/a,A100-40GB,full,4000,900,0.01,2026-03-01\nu/a,A100-40GB,full,4000,900,0.01,2026-03-02\n";

#[test]
fn the_servers_plan_follows_two_gpus_that_swap_their_layouts() {
    let desk = Desk::new();
    desk.write("runs.csv", LIGHT_RUNS)
        .ok(&format!("import runs.csv {HISTORY}"));
    let server = desk.serve("serve --no-sampling");
    let whole = "{}";
    let cut = "{instances: [3g.20gb, 3g.20gb]}";
    for gpus in [[whole, cut], [cut, whole]] {
        assert_eq!(
            put_site(
                &server,
                format!(
                    "nodes: [{{name: a, gpu: A100-40GB, gpus: [{}]}}]",
                    gpus.join(", ")
                )
            ),
            200
        );
        assert_eq!(
            server.get("/plan").1["nodes"],
            desk.json(&format!("plan {HISTORY}"))["nodes"]
        );
    }
}

#[test]
fn a_deleted_listing_leaves_no_scheduler_behind() {
    let desk = Desk::new();
    desk.write("runs.csv", LIGHT_RUNS)
        .ok(&format!("import runs.csv {HISTORY}"));
    let server = desk.serve("serve --no-sampling");
    let entries = || server.get("/policy?for=slurm&output=json").1["entries"].take();
    let before = entries();
    assert_eq!(before[0]["workload"], "u/a");
    assert_eq!(
        put_site(
            &server,
            include_str!("../../examples/synthetic-kubectl.yaml")
        ),
        200
    );
    assert_eq!(delete_site(&server), 200);
    assert_eq!(entries(), before);
}

#[test]
fn a_server_whose_history_goes_back_a_format_says_to_restart_it() {
    let desk = Desk::new();
    let server = desk.serve("serve --no-sampling");
    history(&desk)
        .execute_batch(
            "ALTER TABLE history DROP COLUMN token; DELETE FROM _sqlx_migrations WHERE version > 4",
        )
        .unwrap();
    let refusal = eventually("the server to notice", || {
        let (status, answer) = server.get("/workloads");
        (status == 503 && answer.to_string().contains("format 4")).then_some(answer)
    });
    assert!(refusal.to_string().contains("restart migtune"), "{refusal}");
}

#[test]
fn pruning_leaves_a_family_whole_so_that_its_peak_still_counts() {
    let row = |day: usize| {
        let token: String = [day / 5, day % 5, day % 3, day % 4]
            .iter()
            .map(|at| ["b7", "k2", "x9", "q4", "w8", "z3"][*at])
            .collect();
        let memory_mib = if day % 9 == 3 { 26_000 - day } else { 3000 };
        format!("u/fit-{token},A100-40GB,full,4000,{memory_mib},0.05,{day},2026-01-{day:02},name\n")
    };
    let header =
        "workload,gpu,profile,duration_s,memory_used_mib,sm_active,job_id,started_at,name_from\n";
    let gist = |desk: &Desk| {
        let all = desk.json(&format!("recommend {HISTORY}"))["recommendations"].take();
        let rows = all.as_array().unwrap().iter();
        rows.map(|row| json!([row["workload"], row["profile"]]))
            .collect_vec()
    };
    let desk = Desk::new();
    desk.write(
        "runs.csv",
        format!("{header}{}", (1..=28).map(row).format("")),
    )
    .ok(&format!("import runs.csv {HISTORY}"));
    assert_eq!(gist(&desk), [json!(["u/fit", "full"])]);
    for day in 20..=31 {
        desk.ok(&format!("history prune --before 2026-01-{day} {HISTORY}"));
        assert_eq!(gist(&desk), [json!(["u/fit", "full"])], "day {day}");
    }
    assert!((1..14).contains(&desk.runs("migtune.db").len()));
}

#[test]
fn a_grouped_run_gets_its_own_name_back_from_json_and_however_long_that_is() {
    let family = format!("u/{}", "a".repeat(505));
    let run = json!([{"workload": family, "name_from": format!("name+evidence:{family}-1"), "gpu": "A30", "profile": "full", "duration_s": 60}]);
    let desk = Desk::new();
    desk.write("run.json", run.to_string())
        .ok(&format!("import run.json {HISTORY}"));
    assert_eq!(
        desk.runs("migtune.db")[0]["workload"],
        format!("{family}-1")
    );
}

#[test]
fn kueue_flavours_of_one_resource_have_the_label_that_the_request_lines_select() {
    let node = |name: &str| {
        json!({"kind": "Node", "metadata": {"name": name, "labels": {
"nvidia.com/gpu.product": "NVIDIA-A100-SXM4-40GB", "nvidia.com/gpu.count": "1", "nvidia.com/mig.strategy": "single"}},
"status": {"capacity": {"nvidia.com/gpu": "1"}, "allocatable": {"nvidia.com/gpu": "1"}}})
    };
    let desk = Desk::new();
    desk.write(
        "nodes.json",
        json!({"kind": "List", "items": [node("a"), node("b")]}).to_string(),
    );
    let text = desk
        .ok("plan --demand 1g.5gb=3,full=1 --strategy single --nodes nodes.json --output kueue");
    for wanted in [
        r#"{"nvidia.com/gpu.product":"NVIDIA-A100-SXM4-40GB"}"#,
        r#"{"nvidia.com/gpu.product":"NVIDIA-A100-SXM4-40GB-MIG-1g.5gb"}"#,
        "needs a nodeSelector",
    ] {
        assert!(text.contains(wanted), "{text}");
    }
}
