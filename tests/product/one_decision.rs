//! On random histories and sites, every output names the same Action. All runs and sites are made up.

use std::collections::BTreeMap;

use proptest::{prelude::*, sample::select};
use serde_json::{Value, json};

use crate::{
    recommend::{line_for, reason_codes},
    report::page,
    support::{Desk, seeded},
};

const HEADER: &str = "workload,gpu,profile,outcome,policy,kind,duration_s,idle_s,sm_active,memory_used_mib,scheduler,started_at";
const LAYOUTS: [&[&str]; 5] = [
    &[],
    &[],
    &["1g.5gb"; 7],
    &["3g.20gb", "2g.10gb", "1g.5gb", "1g.5gb"],
    &["3g.20gb", "3g.20gb"],
];
/// The profile, the outcome and the mark of a workload's last run.
const ENDINGS: [&str; 7] = [
    "full,ok,",
    "full,ok,",
    "full,ok,",
    "1g.5gb,ok,apply",
    "1g.5gb,failed,apply",
    "3g.20gb,ok,",
    "full,running,",
];
const ON_SITE: &str = "runs.csv --nodes nodes.json --gpu A100-40GB";

#[derive(Debug, Clone)]
struct Workload {
    kind: &'static str,
    hours: f64,
    activity: f64,
    memory_mib: u32,
    days: Vec<u32>,
    ending: &'static str,
}

fn workload() -> impl Strategy<Value = Workload> {
    let kinds = select(&["batch", "batch", "session"][..]);
    let hours = select(&[0.1, 2.0, 9.0, 20.0][..]);
    let activities = select(&[0.0, 0.01, 0.08, 0.9][..]);
    let memories = select(&[4, 900, 8000, 17_000][..]);
    (
        kinds,
        hours,
        activities,
        memories,
        prop::collection::vec(0..6_u32, 1..9),
        select(&ENDINGS[..]),
    )
        .prop_map(
            |(kind, hours, activity, memory_mib, days, ending)| Workload {
                kind,
                hours,
                activity,
                memory_mib,
                days,
                ending,
            },
        )
}

/// Each workload has an owner of its own, and so a note of its own.
fn rows(workloads: &[Workload]) -> Vec<String> {
    let of = |(number, job): (usize, &Workload)| {
        let row = |(day, ending): (u32, &str)| {
            let seconds = job.hours * 3600.0;
            let start = 1_772_409_600 + day * 86_400 + number as u32 * 600;
            let idle = if ending.contains("running") {
                seconds.to_string()
            } else {
                String::new()
            };
            let Workload {
                kind,
                activity,
                memory_mib,
                ..
            } = job;
            format!(
                "u{number}/fit,A100-40GB,{ending},{kind},{seconds},{idle},{activity},{memory_mib},slurm,{start}"
            )
        };
        job.days
            .iter()
            .map(|day| (*day, "full,ok,"))
            .chain([(6, job.ending)])
            .map(row)
            .collect::<Vec<_>>()
    };
    workloads.iter().enumerate().flat_map(of).collect()
}

fn desk(rows: &[String], layouts: &[&[&str]]) -> Desk {
    let gpus: Vec<_> = [&[][..]]
        .iter()
        .chain(layouts)
        .map(|layout| json!({"instances": layout}))
        .collect();
    let desk = Desk::new();
    desk.write("runs.csv", format!("{HEADER}\n{}\n", rows.join("\n")));
    desk.write(
        "nodes.json",
        json!({"nodes": [{"name": "n", "gpu": "A100-40GB", "gpus": gpus}]}).to_string(),
    );
    desk
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().unwrap().iter()
}

fn text<'a>(row: &'a Value, field: &str) -> &'a str {
    row[field].as_str().unwrap_or("")
}

/// By workload: every Action but `keep`, with its hours, its profile and its mover.
fn actions(rows: &Value) -> BTreeMap<String, Value> {
    let gist = |row: &Value| {
        json!([
            row["action"],
            row["gpu_hours"],
            row["ask_for"],
            row["moved_by"]
        ])
    };
    list(rows)
        .filter(|row| row["action"] != "keep")
        .map(|row| (text(row, "workload").into(), gist(row)))
        .collect()
}

fn recommended(desk: &Desk, flags: &str) -> BTreeMap<String, Value> {
    let rows = desk.json(&format!("recommend {flags}"))["recommendations"].take();
    assert!(rows[0].is_object(), "{flags}");
    actions(&rows)
}

/// Whether `shown` has a number that rounds to these hours, or to their minutes.
fn has_hours(shown: &str, hours: f64) -> bool {
    let shown = shown.replace(',', "");
    let hours = hours.abs();
    let mut numbers = shown
        .split(|c: char| !c.is_ascii_digit() && c != '.')
        .filter_map(|word| word.parse::<f64>().ok());
    match 60.0 * hours {
        0.0 => true,
        ..1.0 => shown.contains("<1 min") || shown.contains("&lt;1 GPU-min"),
        minutes @ ..59.5 => numbers.any(|number| (number - minutes).abs() <= 0.501),
        _ => numbers.any(|number| (number - hours).abs() <= 0.006 * hours),
    }
}

fn check_hours(shown: &str, row: &Value) {
    if let Some(hours) = row["gpu_hours"].as_f64() {
        assert!(has_hours(shown, hours), "{row}\n{shown}");
    }
}

fn gives_gpus_up(row: &Value) -> bool {
    matches!(text(row, "action"), "release" | "drop-gpu" | "fewer-gpus")
}

/// The GRES type that a row's Action asks for. None if its request is to stay, or to lose GPUs.
fn type_to_ask_for(row: &Value) -> Option<&str> {
    if gives_gpus_up(row) {
        return None;
    }
    match row["ask_for"].as_str()? {
        "full" => Some("a100"),
        slice => Some(slice),
    }
}

/// The first line to paste asks for the Action's size. An Action that asks for no size has no line.
fn check_line(shown: &str, row: &Value) {
    let first_type = shown
        .split("--gres=gpu:")
        .nth(1)
        .and_then(|rest| rest.split(':').next());
    assert_eq!(first_type, type_to_ask_for(row), "{row}\n{shown}");
}

/// An owner's note has the Actions that the owner can take, and none that waits for a recut.
fn check_note(desk: &Desk, row: &Value) {
    let workload = text(row, "workload");
    // An owner with nothing to do gets no note.
    let file = desk.path(&format!("notes/{}.txt", workload.replace("/fit", "")));
    let note = std::fs::read_to_string(file).unwrap_or_default();
    if row["action"] == "move-after-recut" {
        assert!(!note.contains(workload), "{row}\n{note}");
    }
    // A note leaves out a trifle.
    let is_worth_a_note = row["gpu_hours"].as_f64().is_some_and(|hours| hours >= 1.0);
    let owner_can_act = gives_gpus_up(row) || type_to_ask_for(row).is_some();
    if is_worth_a_note && owner_can_act {
        check_hours(&note, row);
        check_line(&note, row);
    }
}

fn check_command_line(desk: &Desk, report: &Value) {
    let table = desk.ok(&format!("recommend {ON_SITE} --all"));
    desk.ok(&format!("usage {ON_SITE} --notes notes"));
    for row in list(report) {
        let workload = text(row, "workload");
        let action = text(row, "action");
        let line = table
            .lines()
            .find(|line| line.starts_with(&format!("{workload}  ")))
            .unwrap();
        assert!(
            line.split("  ")
                .any(|cell| cell.trim().split(' ').next() == Some(action)),
            "{action}: {line}"
        );
        check_hours(line, row);
        check_line(line_for(row, "slurm").unwrap_or(""), row);
        check_note(desk, row);
    }
}

fn check_server(desk: &Desk, report: &Value) {
    desk.ok("import runs.csv --history migtune.db");
    let server = desk.serve("serve --no-sampling --nodes nodes.json --record-interval 50ms");
    assert_eq!(server.get("/recommend").1["recommendations"], *report);
    assert_eq!(actions(&server.get("/usage").1["actions"]), actions(report));
    let scrape = server.scrape_until("the advice", |scrape| {
        scrape.has("migtune_workload_info", &[])
    });
    for row in list(report) {
        let workload = text(row, "workload");
        let action = text(row, "action");
        assert!(scrape.has(
            "migtune_workload_info",
            &[workload, &format!("action=\"{action}\"")]
        ));
        let published: f64 = scrape
            .values("migtune_workload_saving_gpu_seconds", &[workload])
            .iter()
            .sum();
        assert!(
            (published / 3600.0 - row["gpu_hours"].as_f64().unwrap_or(0.0)).abs() < 1e-6,
            "{row}"
        );
        let shown = page(&server, &format!("/workload?workload={workload}")).1;
        let (_, body) = shown.split_once("<h2 class=\"title\">").unwrap();
        assert!(
            body.split("</h2>")
                .next()
                .unwrap()
                .contains(&format!(">{action}")),
            "{action}: {body}"
        );
        check_hours(
            &crate::support::without_tags(&body.replace("><", "> <")),
            row,
        );
        check_line(body, row);
    }
}

/// The policy sends each workload that it moves to the slice of its Action.
fn check_policy(policy: &Value, report: &Value) {
    assert_eq!(actions(&policy["actions"]), actions(report));
    for row in list(report) {
        let entry = list(&policy["entries"]).find(|entry| entry["workload"] == row["workload"]);
        let asked = row["ask_for"]
            .as_str()
            .unwrap_or(text(row, "current_profile"));
        assert!(
            entry.is_none_or(|entry| entry["slice"]["profile"] == asked),
            "{row}\n{entry:?}"
        );
        if row["moved_by"] == "policy" {
            assert_eq!(
                entry.is_some_and(|entry| entry["mode"] == "apply"),
                asked != "full",
                "{row}"
            );
        }
    }
}

/// The moves that a plan counts on are the Actions on the site that it proposes.
fn check_plan(desk: &Desk, report: &Value, moves: &str) {
    let plan = desk.json(&format!(
        "plan {ON_SITE} --moves {moves} --time-limit 10min"
    ));
    assert_eq!(actions(&plan["actions"]), actions(report));
    let after = desk
        .write("plan.json", plan.to_string())
        .json("recommend runs.csv --nodes plan.json");
    let is_counted_on = |row: &&Value| moves == "all" || row["moved_by"] == "policy";
    let changes = list(&plan["request_changes"]).filter(is_counted_on);
    let changes: BTreeMap<_, _> = changes
        .map(|change| (text(change, "workload"), change))
        .collect();
    for row in list(&after["recommendations"]).filter(is_counted_on) {
        let Some(change) = changes.get(text(row, "workload")) else {
            let is_uncounted = row["firm"] == false
                || reason_codes(row)
                    .iter()
                    .any(|code| code.starts_with("not-counted-on"));
            assert!(
                row["ask_for"].is_null() || row["action"] == "measure" || is_uncounted,
                "{row}"
            );
            continue;
        };
        if row["action"] == "measure" && row["moved_by"] == "owner" {
            continue;
        }
        assert_eq!(change["to"][0], row["ask_for"], "{row}");
        assert_eq!(change["moved_by"], row["moved_by"], "{row}");
        if row["action"] == "move" {
            assert_eq!(change["savable_gpu_hours"], row["gpu_hours"], "{row}");
        }
    }
    if moves == "policy" {
        // An owner must change a request only if its size is gone.
        for change in list(&plan["request_changes"]) {
            let is_gone =
                change["from"] != "full" && !desk.read("nodes.json").contains(text(change, "from"));
            assert!(change["moved_by"] == "policy" || is_gone, "{plan}");
        }
        assert_eq!(
            changes.len(),
            list(&after["recommendations"])
                .filter(is_counted_on)
                .count()
        );
    }
}

proptest! {
    #![proptest_config(seeded(21, 24))]

    #[test]
    fn every_output_names_the_same_action_and_hours(
        workloads in prop::collection::vec(workload(), 2..9),
        layouts in prop::collection::vec(select(&LAYOUTS[..]), 0..4),
    ) {
        let desk = desk(&rows(&workloads), &layouts);
        let report = &desk.json(&format!("recommend {ON_SITE}"))["recommendations"];
        assert_eq!(list(report).count(), workloads.len());
        assert_eq!(actions(&desk.json(&format!("usage {ON_SITE}"))["actions"]), actions(report));
        check_command_line(&desk, report);
        check_server(&desk, report);
        check_policy(&desk.json(&format!("policy {ON_SITE} --for slurm --mode apply")), report);
        check_plan(&desk, report, "all");
        check_plan(&desk, report, "policy");
    }

    #[test]
    fn row_order_a_filter_and_an_export_change_no_action(
        (rows, shuffled) in prop::collection::vec(workload(), 2..9)
            .prop_flat_map(|workloads| (Just(rows(&workloads)), Just(rows(&workloads)).prop_shuffle())),
        layouts in prop::collection::vec(select(&LAYOUTS[..]), 0..4),
    ) {
        let desk = desk(&rows, &layouts);
        let mut all = recommended(&desk, ON_SITE);
        desk.write("shuffled.csv", format!("{HEADER}\n{}\n", shuffled.join("\n")));
        assert_eq!(recommended(&desk, "shuffled.csv --nodes nodes.json"), all);

        desk.ok("import runs.csv --history first.db");
        for workload in ["u0/fit", "u1/fit"] {
            let flags = format!("--history first.db --nodes nodes.json --workload {workload}");
            assert_eq!(recommended(&desk, &flags).get(workload), all.get(workload));
            assert_eq!(actions(&desk.json(&format!("policy {flags} --for slurm"))["actions"]).get(workload), all.get(workload));
        }

        desk.ok("history clear-failures --history first.db --workload 'u[02468]/*'");
        all = recommended(&desk, "--history first.db --nodes nodes.json");
        desk.write("export.csv", desk.ok("history export --history first.db")).ok("import export.csv --history second.db");
        assert_eq!(recommended(&desk, "--history second.db --nodes nodes.json"), all);
    }
}
