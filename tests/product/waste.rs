//! What the reports lead with. All runs are made up.

use serde_json::json;

use crate::{
    recommend::assert_golden,
    support::{Desk, repository},
};

const HEADER: &str = "workload,gpu,profile,gpu_count,duration_s,idle_s,sm_active,memory_used_mib,started_at,job_id,gaps,gap_s,wakes\n";
/// A server that nobody calls, a light job, and a job of two minutes on two GPUs.
const RUNS: &str =
    "ann/vllm,A100-80GB,full,4,1800000,1790000,0.001,75000,2026-03-01,ann/vllm-0,5,1782000,4
ann/fit,A100-80GB,full,1,36000,,0.01,2000,2026-03-02,17,,,
ann/fit,A100-80GB,full,1,36000,,0.01,2100,2026-03-03,18,,,
ann/blip,A100-80GB,full,2,120,,0.01,2000,2026-03-03,19,,,
";

fn desk() -> Desk {
    let desk = Desk::new();
    desk.write("runs.csv", format!("{HEADER}{RUNS}"))
        .write("prices.yaml", "currency: $\na100-80gb: 2\n");
    desk
}

#[test]
fn every_report_leads_with_the_largest_waste_and_its_money() {
    let desk = desk();
    for (command, golden) in [
        ("recommend", "waste.recommend.txt"),
        ("usage", "waste.usage.txt"),
        ("usage --note ann", "waste.note.txt"),
    ] {
        assert_golden(
            golden,
            &desk.ok(&format!("{command} runs.csv --prices prices.yaml")),
        );
    }

    let usage = desk.json("usage runs.csv --prices prices.yaml");
    let largest = &usage["actions"][0];
    assert_eq!(largest["workload"], "ann/vllm");
    assert_eq!(largest["action"], "release");
    assert_eq!(largest["gpu_hours"], 1980.0);
    assert_eq!(largest["cost"], 3960.0);
    for command in ["recommend", "usage"] {
        let html = desk.ok(&format!("{command} runs.csv --prices prices.yaml -o html"));
        let (_, list) = html.split_once("<ol>").unwrap();
        let (first_item, _) = list.split_once("</li>").unwrap();
        for part in [
            "ann/vllm",
            "1,980",
            "$3,960",
            largest["how"].as_str().unwrap(),
        ] {
            assert!(
                crate::support::without_tags(first_item).contains(part),
                "{part} in {first_item}"
            );
        }
    }

    let sum: f64 = usage["actions"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| row["cost"].as_f64().unwrap())
        .sum();
    assert!(
        (sum - usage["total"]["savable_cost"].as_f64().unwrap()).abs() < 1e-3,
        "{usage}"
    );
}

#[test]
fn idle_advice_goes_to_the_owner_who_idled_and_never_sets_a_limit_on_a_job_that_pauses() {
    let desk = Desk::new();
    let rows = "t/fit,A30,full,360000,18000,0.9,ann,1,18000,1\nt/fit,A30,full,360000,350000,0.01,ann,,,\nt/fit,A30,full,360000,0,0.9,bob,0,0,0\n";
    desk.write(
        "runs.csv",
        format!("workload,gpu,profile,duration_s,idle_s,sm_active,owner,gaps,gap_s,wakes\n{rows}"),
    );
    assert_golden(
        "idle.note-to-idler.txt",
        &desk.ok("usage runs.csv --note ann"),
    );
    assert_golden(
        "idle.note-to-other.txt",
        &desk.ok("usage runs.csv --note bob"),
    );
}

#[test]
fn a_job_is_found_by_its_id_and_a_pod_by_its_name() {
    let desk = desk();
    assert_golden("job.txt", &desk.ok("job 18 runs.csv"));
    let found = desk.json("job vllm-0 runs.csv");
    assert_eq!(found["jobs"][0]["gpu_hours"], 2000.0);
    assert_eq!(found["action"], "release");
    assert!(
        desk.fails(1, "job 1 runs.csv")
            .contains("no GPU job has the id")
    );
    desk.ok("import runs.csv --history migtune.db");
    let server = desk.serve("serve --no-sampling");
    let page = |search| {
        crate::support::without_tags(&crate::report::page(&server, &format!("/?search={search}")).1)
    };
    assert!(page("18").contains("Job 18 (ann/fit)"));
    assert!(page("vllm-0").contains("Job ann/vllm-0"));
    assert!(!page("%25").contains("Job "));
    assert!(!page("vllm_0").contains("Job "));
}

#[test]
fn tables_fit_the_terminal_and_show_the_top_rows() {
    let desk = Desk::new();
    let examples = repository("examples");
    let rows = (0..40).map(|n| {
        format!("owner{n}/a-name-of-some-length,A100-80GB,full,1,13,,0.01,2000,2026-03-02,{n},,,\n")
    });
    desk.write("runs.csv", HEADER.to_string() + &rows.collect::<String>());
    let cluster = format!("{examples}/synthetic-cluster.csv --prices {examples}/prices.yaml");
    let one = format!("recommend {cluster} --workload bob/protein-fold");
    for command in [
        "recommend runs.csv",
        "usage runs.csv",
        &format!("recommend {cluster}"),
        &format!("usage {cluster}"),
        &one,
    ] {
        let output = desk
            .program(&format!("migtune {command}"))
            .env("COLUMNS", "80")
            .output()
            .unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        assert!(text.len() > 500, "{text}");
        assert!(
            text.lines().all(|line| line.chars().count() <= 80),
            "{text}"
        );
    }
    for command in ["recommend", "usage"] {
        let top = desk.ok(&format!("{command} runs.csv"));
        let all = desk.ok(&format!("{command} runs.csv --all"));
        assert!(top.contains("And 25 more; --all"), "{top}");
        assert!(top.contains("<1 min"), "{top}");
        assert!(!top.contains("0.0036"), "{top}");
        assert!(
            (0..40).all(|n| all.contains(&format!("\nowner{n}"))),
            "{all}"
        );
        assert!(!all.contains("--all"), "{all}");
    }
}

#[test]
fn a_price_matches_in_any_letter_case_and_one_that_matches_nothing_is_named() {
    let desk = Desk::new();
    desk.write(
        "runs.csv",
        "workload,gpu,profile,duration_s\nw,Tensor Thing,full,3600\n",
    );
    desk.write("prices.yaml", "tensor thing: 3\nTensor Thong: 4\n");
    let usage = desk.json("usage runs.csv --prices prices.yaml");
    assert_eq!(usage["total"]["held_cost"], 3.0);
    assert_eq!(
        usage["warnings"],
        json!(["no run is on Tensor Thong, so that price is not used"])
    );
}

#[test]
fn long_owners_in_any_script_each_get_their_note() {
    let desk = Desk::new();
    let owner = "研究室".repeat(12);
    desk.write(
        "runs.csv",
        format!("workload,gpu,profile,duration_s,idle_s,owner\nw,A30,full,36000,36000,{owner}1\nw,A30,full,36000,36000,{owner}2\n"),
    );
    desk.ok("usage runs.csv --notes notes");
    assert_eq!(desk.path("notes").read_dir().unwrap().count(), 2);
}

#[test]
fn moves_and_the_policys_runs_count_only_within_the_period() {
    let desk = Desk::new();
    let rows = "w,A30,full,3600,2026-03-01,\nw,A30,1g.6gb,3600,2026-03-02,apply\nw,A30,1g.6gb,3600,2026-03-09,apply\nv,A30,full,60,,\n";
    desk.write(
        "runs.csv",
        format!("workload,gpu,profile,duration_s,started_at,policy\n{rows}"),
    );
    let counts = |period: &str| {
        let usage = desk.json(&format!("usage runs.csv {period}"));
        json!([
            usage["moves"][0]["runs"],
            usage["policy"][0]["runs_applied"],
            usage["runs_uncounted"]
        ])
    };
    let periods = ["", "--since 2026-03-05", "--until 2026-03-01T12:00:00Z"];
    assert_eq!(
        periods.map(counts),
        [json!([2, 2, 0]), json!([1, 1, 1]), json!([null, null, 1])]
    );
}

#[test]
fn owners_are_ranked_by_what_they_can_free_today_and_only_those_get_a_note() {
    let desk = Desk::new();
    // The site has no slices, so `later` must wait for a recut.
    let rows = "busy/fit,A100-80GB,full,1,3600000,0,0.9,70000,2026-03-01,1,,,
later/fit,A100-80GB,full,1,360000,0,0.01,2000,2026-03-01,2,,,
idle/fit,A100-80GB,full,1,36000,36000,0.001,70000,2026-03-01,3,,,
";
    desk.write("runs.csv", format!("{HEADER}{rows}")).write(
        "site.txt",
        "NodeName=n CPUTot=64 Gres=gpu:a100_80gb:4 State=IDLE Partitions=p\n",
    );
    let usage = desk.json("usage runs.csv --nodes site.txt");
    let ranked: Vec<_> = usage["groups"]
        .as_array()
        .unwrap()
        .iter()
        .map(|group| json!([group["name"], group["savable_today_gpu_hours"]]))
        .collect();
    assert_eq!(
        ranked,
        [
            json!(["idle", 10.0]),
            json!(["busy", 0.0]),
            json!(["later", 0.0])
        ]
    );
    assert!(usage["groups"][2]["savable_gpu_hours"].as_f64().unwrap() > 50.0);

    desk.ok("usage runs.csv --nodes site.txt --notes notes");
    assert_eq!(desk.path("notes").read_dir().unwrap().count(), 1);
    assert!(desk.read("notes/idle.txt").contains("release"));
}

#[test]
fn usage_prints_the_money_that_moves_have_saved() {
    let desk = Desk::new();
    let rows = "w,A30,full,36000,2026-03-01,\nw,A30,1g.6gb,36000,2026-03-02,apply\n";
    desk.write(
        "runs.csv",
        format!("workload,gpu,profile,duration_s,started_at,policy\n{rows}"),
    )
    .write("prices.yaml", "currency: $\ndefault: 4\n");
    let printed = desk.ok("usage runs.csv --prices prices.yaml");
    assert!(
        printed.contains("have saved 7.5 GPU-hours ($30.00)."),
        "{printed}"
    );
}
