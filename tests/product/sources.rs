//! Other tools' records, and names that no convention lists. All inputs are made up.

use serde_json::json;

use crate::support::{Desk, Row};

pub fn imported(desk: &Desk, file: &str, flags: &str) -> Vec<Row> {
    desk.write("input", file)
        .ok(&format!("import input --history h.db {flags}"));
    desk.runs("h.db")
}

pub fn column(rows: &[Row], name: &str) -> Vec<String> {
    let mut values: Vec<_> = rows.iter().map(|row| row[name].clone()).collect();
    values.sort();
    values
}

const SACCT: &str = "JobIDRaw|User|State|Start|ElapsedRaw|AllocTRES|AdminComment|Comment|JobName\n";

fn job(id: u32, admin_comment: &str, comment_and_name: &str) -> String {
    format!(
        "{id}|ann|COMPLETED|{}|7200|gres/gpu:a100=1,gres/gpu=1|{admin_comment}|{comment_and_name}\n",
        1_772_409_600 + 9000 * id
    )
}

#[test]
fn jobstats_gives_the_peak_the_activity_and_the_model_beside_the_policys_mark() {
    /// Two GPUs of 80 GiB, of which one peaked at 6000 MiB and was 5.8% busy.
    const SUMMARY: &str = "JS1:H4sIAAAAAAACA12OQQqDMBBFryJZF5mkGU16GREMJWCSUsdFldy9k4hCu5kPj/+Gv4uYJreIR7OLKGs8X+tAicZ5CC6k96dC4GvQWHvXaBXcGiF/SWZUzHVx07/YKSs1dgCnJ0Eb7BlcFvnZbyP5FC8LW3PWcy7FYxT54Jj1qn5juYxX+QvgqCsoyQAAAA==";
    let rows = imported(
        &Desk::new(),
        &format!(
            "{SACCT}{}",
            job(1, &format!("site-note;{SUMMARY} x"), "|fit")
        ),
        "",
    );
    let read = [
        "gpu",
        "memory_used_mib",
        "gr_engine_active",
        "counter_source",
    ]
    .map(|name| rows[0][name].as_str());
    assert_eq!(read, ["A100-80GB", "6000", "0.058", "jobstats"]);
    let smaller = imported(
        &Desk::new(),
        &format!("{SACCT}{}", job(1, SUMMARY, "|fit")),
        "--gpu-type a100=A100-40GB",
    );
    assert_eq!(smaller[0]["profile"], "unknown");
    let without = [
        job(1, "JS1:Short", "|a"),
        job(2, "JS1:None", "|a"),
        job(3, &SUMMARY[..60], "|a"),
    ]
    .concat();
    assert_eq!(
        column(
            &imported(
                &Desk::new(),
                &format!("{SACCT}{without}"),
                "--gpu A100-80GB"
            ),
            "memory_used_mib"
        ),
        [""; 3]
    );
}

#[test]
fn a_bar_belongs_to_the_comment_if_there_is_one() {
    let rows = [job(1, "", "a|b|fit"), job(2, "", "|x|y")].concat();
    assert_eq!(
        column(
            &imported(&Desk::new(), &format!("{SACCT}{rows}"), "--gpu A100-80GB"),
            "workload"
        ),
        ["ann/fit", "ann/x|y"]
    );
}

#[test]
fn a_family_forms_over_several_imports_keeps_its_name_and_stays_out_of_the_policy() {
    let desk = Desk::new();
    let import = |id, name: &str| {
        let rows = imported(
            &desk,
            &format!("{SACCT}{}", job(id, "", &format!("|{name}"))),
            "--gpu A100-80GB",
        );
        column(&rows, "workload").join(" ")
    };
    assert_eq!(import(1, "fit-k3xa9w1e"), "ann/fit-k3xa9w1e");
    assert_eq!(import(2, "fit-p0o2i8u7"), "ann/fit ann/fit");
    assert_eq!(import(1, "fit-k3xa9w1e"), "ann/fit ann/fit");
    assert_eq!(import(3, "fit-9z8y7x6w"), "ann/fit ann/fit ann/fit");
    assert_eq!(
        import(4, "fit-bs256"),
        "ann/fit ann/fit ann/fit ann/fit-bs256"
    );

    assert_eq!(
        desk.runs("h.db")
            .iter()
            .filter(|row| row["name_from"] == "name+evidence:ann/fit-k3xa9w1e")
            .count(),
        1
    );

    let light = (1..=4)
        .map(|n| format!("ann/exp-{n},A30,full,7200,0.01,900,slurm,{n},2026-03-0{n},name\n"));
    let header = "workload,gpu,profile,duration_s,sm_active,memory_used_mib,scheduler,job_id,started_at,name_from\n";
    desk.write("runs.csv", header.to_string() + &light.collect::<String>());
    desk.write(
        "nodes.yaml",
        "nodes: [{name: n, gpus: [{model: A30}, {model: A30, instances: [1g.6gb]}]}]",
    );
    let policy = desk.json("policy runs.csv --for slurm --mode apply --nodes nodes.yaml");
    assert_eq!(policy["entries"][0]["workload"], "ann/exp");
    assert_eq!(policy["entries"][0]["mode"], "advise");
    desk.write(
        "targets.yaml",
        "targets: [{workload: ann/exp-2, memory: 20GiB}]",
    );
    assert_eq!(
        desk.json("recommend runs.csv --targets targets.yaml")["recommendations"][0]["verdict"],
        "keep"
    );
}

#[test]
fn columns_that_a_script_added_to_perf_analyzers_table_are_used() {
    let table = "Model,Profile,Batch Size,Concurrency,Inferences/Second,p95 latency\nm,1g.6gb,4,2,200,5000\nn,full,8,2,900,9000\n";
    let rows = imported(&Desk::new(), table, "--gpu A30");
    assert_eq!(
        ["workload", "profile", "batch_size"].map(|name| column(&rows, name).join(" ")),
        ["m n", "1g.6gb full", "16 8"]
    );
}

#[test]
fn aiperfs_phases_and_sglangs_infinity_are_read() {
    let phases =
        json!([{"kind": "warmup", "concurrency": 2}, {"kind": "profiling", "concurrency": 8}]);
    let aiperf = json!({"request_throughput": {"avg": 5}, "request_latency": {"unit": "ms", "p95": 900},
        "input_config": {"models": {"items": [{"name": "m"}]}, "phases": phases}});
    let sglang = r#"{"backend": "sglang", "request_rate": Infinity, "max_concurrency": 4, "request_throughput": 5,
        "p99_e2e_latency_ms": 900, "accept_length": NaN, "server_info": {"model_path": "Infinity-7b"}}"#;
    let rows = imported(
        &Desk::new(),
        &format!("{aiperf}\n{sglang}"),
        "--gpu A30 --profile full",
    );
    assert_eq!(
        ["workload", "batch_size"].map(|name| column(&rows, name).join(" ")),
        ["Infinity-7b m", "4 8"]
    );
}

#[test]
fn a_sites_own_name_for_a_time_limit_holds() {
    let ad = |id: u32, limit: &str| {
        format!(
            r#"{{"ClusterId": {id}, "ProcId": 0, "Owner": "ann", "RequestGPUs": 1, "JobStatus": 3, {limit},
            "JobCurrentStartDate": 1772409600, "EnteredCurrentStatus": 1772416900}}"#
        )
    };
    let ads = [
        ad(
            1,
            r#""JobFlavour": "longlunch", "AllowedExecuteDuration": 864000"#,
        ),
        ad(2, r#""RequestRuntime": 9000"#),
        ad(3, r#""GPUJobLength": "short""#),
    ];
    let rows = imported(&Desk::new(), &ads.join("\n"), "--gpu A30");
    assert_eq!(column(&rows, "time_limit_s"), ["43200", "7200", "9000"]);
    assert_eq!(column(&rows, "outcome"), ["failed", "failed", "timeout"]);
}

#[test]
fn product_names_resolve_as_drivers_print_them() {
    let names = [
        "NVIDIA GH200 96GB HBM3",
        "NVIDIA H100 96GB HBM3",
        "NVIDIA H200 141GB HBM3e",
        "NVIDIA A30 24GB",
        "NVIDIA-H100-80GB-HBM3-SHARED",
        "NVIDIA-A100-80GB-PCIe-SHARED",
    ];
    let rows = imported(
        &Desk::new(),
        &format!(
            "workload,gpu,profile\n{}",
            names.map(|name| format!("w,{name},full\n")).concat()
        ),
        "",
    );
    assert_eq!(
        column(&rows, "gpu"),
        [
            "A100-80GB",
            "A30",
            "GH200-96GB",
            "H100-96GB",
            "H100-SXM-80GB",
            "H200"
        ]
    );
}

#[test]
fn mistakes_are_named_in_the_users_words() {
    let desk = Desk::new();
    for (nodes, words) in [
        ("nodes: [{name: n, gpu: A30, count: -1}]", "whole number"),
        (
            "nodes: [{name: n, gpu: A30, count: 1, cpus: many}]",
            "a number",
        ),
        ("nodes: [{name: n, name: m}]", "duplicate"),
        ("nodes: [n]", "keys with their values"),
    ] {
        let error = desk
            .write("nodes.yaml", nodes)
            .fails(1, "site --nodes nodes.yaml");
        assert!(error.contains(words), "{error}");
        assert!(
            ["u32", "f64", "Policy", "struct"]
                .iter()
                .all(|word| !error.contains(word)),
            "{error}"
        );
    }
    let run = json!({"workload": "w", "gpu": "A30", "profile": "full", "llm": r#"{"first_token_ms": -5}"#});
    assert!(
        desk.write("run.json", run.to_string())
            .fails(1, "recommend run.json")
            .contains("negative")
    );
}
