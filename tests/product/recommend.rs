//! `migtune recommend` and `migtune backtest`.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::{Desk, repository};

pub fn find<'a>(report: &'a Value, workload: &str) -> &'a Value {
    let all = report["recommendations"].as_array().unwrap();
    all.iter()
        .find(|advice| advice["workload"] == workload)
        .unwrap_or_else(|| panic!("no {workload} in {report}"))
}

pub fn candidate<'a>(advice: &'a Value, profile: &str) -> &'a Value {
    advice["candidates"]
        .as_array()
        .unwrap()
        .iter()
        .find(|candidate| candidate["profile"] == profile)
        .unwrap()
}

/// The codes of a recommendation's reasons, the deciding one first.
pub fn reason_codes(advice: &Value) -> Vec<&str> {
    let reasons = advice["reasons"].as_array().unwrap();
    reasons
        .iter()
        .map(|reason| reason["code"].as_str().unwrap())
        .collect()
}

/// A recommendation's line to paste for one tool. None if it has no line for that tool.
pub fn line_for<'a>(advice: &'a Value, tool: &str) -> Option<&'a str> {
    let requests = advice["requests"].as_array().unwrap();
    let request = requests.iter().find(|request| request["tool"] == tool)?;
    request["text"].as_str()
}

/// Compares with tests/golden/NAME, or writes that file when UPDATE_GOLDEN is set.
pub fn assert_golden(name: &str, actual: &str) {
    let path = repository(&format!("tests/golden/{name}"));
    if std::env::var_os("UPDATE_GOLDEN").is_some() {
        std::fs::write(&path, actual).unwrap();
    }
    assert_eq!(actual, std::fs::read_to_string(path).unwrap(), "{name}");
}

#[test]
fn the_example_shows_every_verdict() {
    let desk = Desk::new();
    let example = repository("examples/synthetic-cluster.csv");
    let report = desk.json(&format!("recommend {example}"));
    let verdicts: BTreeSet<_> = report["recommendations"]
        .as_array()
        .unwrap()
        .iter()
        .map(|advice| advice["verdict"].as_str().unwrap())
        .collect();
    assert_eq!(
        verdicts,
        BTreeSet::from(["shrink", "keep", "grow", "no_fit", "unsizable"])
    );
    assert_golden("cluster.txt", &desk.ok(&format!("recommend {example}")));
    assert_golden(
        "workload.txt",
        &desk.ok(&format!("recommend {example} --workload 'bob/*'")),
    );
}

#[test]
fn a_targets_file_sets_targets_and_memory() {
    let runs = repository("examples/synthetic-cluster.csv");
    let targets = repository("examples/targets.yaml");
    let report = Desk::new().json(&format!("recommend {runs} --targets {targets}"));
    let advice = find(&report, "chat/vllm");
    assert_eq!(advice["profile"], "1g.20gb");
    assert_eq!(advice["targets"][0]["origin"], "targets_file");
}

#[test]
fn a_catalog_file_adds_a_gpu() {
    let desk = Desk::new();
    desk.write(
        "runs.csv",
        "workload,gpu,profile,duration_s,sm_active,memory_used_mib\nw,NVIDIA Z1,full,60,0.05,900\nv,A30,full,60,,\n",
    );
    let report = desk.json("recommend runs.csv");
    assert_eq!(
        [
            &find(&report, "w")["verdict"],
            &find(&report, "v")["verdict"]
        ],
        ["unsizable", "keep"]
    );
    desk.write("z.toml", "[[gpu]]\nname='Z1'\ncompute_slices=2\nmemory_slices=2\nprofiles=[{name='1g.8gb',memory_slices=1,memory_mib=8000,max=2}]");
    assert_eq!(
        find(&desk.json("recommend runs.csv --catalog z.toml"), "w")["profile"],
        "1g.8gb"
    );
}

#[test]
fn wrong_usage_exits_with_2_and_a_failure_with_1() {
    let desk = Desk::new();
    let example = repository("examples/redhat-ssd.csv");
    for flags in [
        "--target soon",
        "--confidence 2",
        "--max-slowdown 0.5",
        "--profiles 9g.9gb",
        "--gpu A100",
    ] {
        assert!(
            desk.fails(2, &format!("recommend {example} {flags}"))
                .starts_with("error")
        );
    }
    assert!(desk.fails(2, "recommend").contains("--history"));
    assert!(
        desk.fails(1, &format!("recommend {example} --workload x"))
            .contains("no workload matches")
    );
    assert!(
        desk.fails(1, "recommend --history none.db")
            .contains("no history at none.db")
    );
    assert!(!desk.path("none.db").exists());
}

#[test]
fn a_name_stays_text_in_a_spreadsheet() {
    let desk = Desk::new();
    let csv = desk
        .write(
            "runs.csv",
            "workload,gpu,profile\n=cmd|' /C calc'!A0,A30,full",
        )
        .ok("recommend runs.csv --output csv");
    assert!(csv.lines().nth(1).unwrap().starts_with("'=cmd|"), "{csv}");
}

#[test]
fn backtest_finds_amdahls_law_exact_on_its_own_curve() {
    let runs: String = [
        ("1g.5gb", 1.0),
        ("2g.10gb", 2.0),
        ("4g.20gb", 4.0),
        ("7g.40gb", 7.0),
    ]
    .map(|(profile, slices)| format!("w,A100-40GB,{profile},{}\n", 10.0 + 70.0 / slices))
    .concat();
    let report = Desk::new()
        .write(
            "runs.csv",
            format!("workload,gpu,profile,duration_s\n{runs}"),
        )
        .json("backtest runs.csv");
    let error = |method: &str| {
        let scores = report["scores"].as_array().unwrap();
        scores
            .iter()
            .find(|s| s["scenario"] == "all but one" && s["method"] == method)
            .unwrap()["p90_error"]
            .as_f64()
            .unwrap()
    };
    assert!(error("Amdahl") < 1e-9, "{report}");
    assert!(error("migtune") > 1e-9, "{report}");
    assert!(error("migtune") < 0.2, "{report}");
}

#[test]
fn a_slice_that_is_not_cut_yet_gets_no_line_and_the_one_that_exists_does() {
    let runs = repository("examples/synthetic-cluster.csv");
    let nodes = repository("examples/nodes.yaml");
    let report = Desk::new().json(&format!("recommend {runs} --nodes {nodes}"));
    let advice = find(&report, "bob/protein-fold");
    assert_eq!(advice["profile"], "2g.20gb");
    assert_eq!(advice["action"], "move");
    assert_eq!(advice["ask_for"], "3g.40gb");
    assert_eq!(advice["next_trial"], "3g.40gb");
    assert_eq!(reason_codes(advice), ["meets-target", "not-cut-yet"]);
    assert_eq!(advice["requests"].as_array().unwrap().len(), 1);
    assert_eq!(
        line_for(advice, "slurm"),
        Some("#SBATCH --gres=gpu:3g.40gb:1")
    );
}

#[test]
fn the_command_and_the_route_select_alike() {
    let desk = Desk::new();
    desk.ok(&format!(
        "import {} --history migtune.db",
        crate::support::repository("examples/synthetic-cluster.csv")
    ));
    let server = desk.serve("serve --no-sampling");
    let selected = |query: &str| {
        let flags = format!("--{}", query.replace('&', " --"));
        let report = server.get(&format!("/recommend?{query}")).1;
        assert_eq!(
            report,
            desk.json(&format!("recommend --history migtune.db {flags}"))
        );
        let csv = crate::report::page(&server, &format!("/recommend?{query}&output=csv")).1;
        assert_eq!(
            csv,
            desk.ok(&format!("recommend --history migtune.db {flags} -o csv"))
        );
        assert!(csv.starts_with("workload,"), "{csv}");
        crate::support::rows(&csv)
    };
    let column = |query: &str, name: &str| -> Vec<String> {
        selected(query)
            .iter()
            .map(|row| row[name].clone())
            .collect()
    };
    assert_eq!(column("owner=bob", "workload"), ["bob/protein-fold"]);
    assert_eq!(column("action=release,grow", "action").len(), 2);
    assert_eq!(column("action=move&limit=1", "action"), ["move"]);
    assert_eq!(column("limit=1", "workload"), ["risk/daily-report"]);
    assert_eq!(selected("owner=bob&action=release").len(), 0);
    assert_eq!(
        column("since=2026-03-06", "action"),
        column("workload=*", "action")
    );
    assert_ne!(
        column("since=2026-03-06", "gpu_hours_held"),
        column("workload=*", "gpu_hours_held")
    );
    let table = desk.ok("recommend --history migtune.db --limit 2");
    assert!(table.starts_with("This is 2 of 10 workloads"), "{table}");
    for (query, status) in [
        ("owner=nobody", 404),
        ("action=shrink", 400),
        ("limit=0", 400),
        ("since=soon", 400),
    ] {
        assert_eq!(
            server.get(&format!("/recommend?{query}")).0,
            status,
            "{query}"
        );
    }
}
