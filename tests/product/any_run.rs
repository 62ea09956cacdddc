//! Whatever import accepts is served on every route, and survives an export and another import unchanged.

use itertools::Itertools;
use proptest::{prelude::*, sample::select};
use rustix::process::Signal;
use serde_json::{Map, Value, json};

use crate::support::{Desk, Server, client, seeded};

/// A column's name and the values that it may take. An empty value leaves the column out.
type Choices = (&'static str, &'static [&'static str]);
type Record = Vec<(&'static str, &'static str)>;

const POSITIVE: &[&str] = &[
    "", "", "1e-300", "0.001", "1", "600", "600", "3600", "86400", "4e9", "1e15",
];
const AMOUNT: &[&str] = &["", "", "", "0", "1e-300", "1", "300", "3600", "1e15"];
const RATIO: &[&str] = &["", "", "0", "1e-300", "0.02", "0.5", "1"];
const COUNT: &[&str] = &["", "", "", "", "1", "2", "8", "1000000000"];
const FLAG: &[&str] = &["", "", "", "true", "false"];
const TEXT: &[&str] = &[
    "",
    "",
    "",
    "a",
    "b",
    "=1+1",
    "'na",
    "<b>\"é\", \\",
    "%s {x} *",
];
const TIME: &[&str] = &[
    "",
    "1990-01-01",
    "2026-03-01 10:00",
    "2026-03-01 10:00:20.5",
    "2026-03-09",
    "2199-12-31 23:59:59",
];

const RUNS_TABLE: &[Choices] = &[
    (
        "workload",
        &[
            "ann/fit",
            "ann/fit",
            "ml/serve",
            "na",
            "/",
            "<b>\"é\"",
            "=x*",
        ],
    ),
    ("gpu", &["A100-40GB"]),
    (
        "profile",
        &[
            "full", "full", "1g.5gb", "3g.20gb", "7g.40gb", "unknown", "mixed",
        ],
    ),
    ("duration_s", POSITIVE),
    ("throughput", POSITIVE),
    ("latency_ms", POSITIVE),
    ("work", POSITIVE),
    ("memory_used_mib", &["", "0", "1", "3000", "4864"]),
    (
        "memory_total_mib",
        &["", "", "", "", "", "", "0", "3000", "40960"],
    ),
    ("background_memory_mib", AMOUNT),
    ("sm_active", RATIO),
    ("gr_engine_active", RATIO),
    ("dram_active", RATIO),
    ("sm_occupancy", RATIO),
    ("tensor_active", RATIO),
    ("decoder_active", RATIO),
    ("idle_s", AMOUNT),
    ("observed_s", AMOUNT),
    ("lost_s", AMOUNT),
    ("alone_s", AMOUNT),
    ("gap_s", AMOUNT),
    ("gaps", COUNT),
    ("wakes", COUNT),
    ("counter_source", &["", "gpm", "dcgm", "sacct", "other"]),
    ("counters_doubtful", FLAG),
    (
        "outcome",
        &[
            "", "", "ok", "running", "unknown", "failed", "timeout", "oom",
        ],
    ),
    ("batch_size", COUNT),
    ("sharing", &["", "", "mps", "time-slicing"]),
    ("clients", COUNT),
    ("target_s", POSITIVE),
    ("time_limit_s", POSITIVE),
    ("cluster", TEXT),
    (
        "scheduler",
        &["", "slurm", "kubernetes", "htcondor", "trial", "other"],
    ),
    ("job_id", &["", "", "1", "1", "2", "'-"]),
    ("owner", TEXT),
    ("submitted_at", TIME),
    ("started_at", TIME),
    ("monitored_from", TIME),
    ("node", &["", "n1", "n[1-2]", "n["]),
    ("gpu_uuid", TEXT),
    ("gpu_count", COUNT),
    ("co_running", COUNT),
    ("cpus", AMOUNT),
    ("host_memory_mib", AMOUNT),
    ("power_w", AMOUNT),
    ("power_limit_w", AMOUNT),
    ("kind", &["", "", "batch", "service", "session"]),
    ("team", TEXT),
    ("parent_id", TEXT),
    ("held_part", RATIO),
    (
        "held_steps",
        &[
            "",
            "",
            "",
            "1772359200=0.5 1772359260=0",
            "631152000=1 4000000000=0.0001",
        ],
    ),
    (
        "policy",
        &["", "", "apply", "trial", "never-started", "other"],
    ),
    (
        "llm",
        &[
            "",
            "",
            "",
            "{}",
            r#"{"cache_tokens":1,"peak_use":1}"#,
            r#"{"cache_tokens":1e14,"servers":1}"#,
        ],
    ),
    ("request_rate", AMOUNT),
    ("request_batch_size", COUNT),
    ("cleared", FLAG),
    ("disrupted", FLAG),
    ("partition", TEXT),
    ("qos", TEXT),
    ("gres_type", &["", "", "a100", "1g.5gb", "odd"]),
    (
        "name_from",
        &["", "", "Job", "Job+evidence:ann/fit-x7k2p", "+evidence:"],
    ),
];

const USAGE: &[&str] = &[
    "",
    "gres/gpumem=0,gres/gpuutil=0",
    "gres/gpumem=3000M,gres/gpuutil=7",
    "gres/gpumem=900T,gres/gpuutil=4294967294",
    "gres/gpumem=-1,gres/gpuutil=-1",
];

const SACCT: &[Choices] = &[
    (
        "JobIDRaw",
        &["1", "2", "3", "4", "1.batch", "2.0", "3.extern"],
    ),
    ("User", &["ann", "", "-"]),
    (
        "State",
        &[
            "COMPLETED",
            "COMPLETED",
            "RUNNING",
            "TIMEOUT",
            "CANCELLED by 0",
            "REQUEUED",
            "NEW_STATE",
        ],
    ),
    (
        "Submit",
        &["1772359000", "1772359200", "7000000000", "Unknown"],
    ),
    (
        "Start",
        &[
            "1772359200",
            "1772359220",
            "631152000",
            "7258118399",
            "None",
        ],
    ),
    ("ElapsedRaw", &["0", "1", "600", "4294967295"]),
    ("Suspended", &["", "00:00:00", "00:10:00", "400-00:00:00"]),
    (
        "Timelimit",
        &[
            "",
            "00:00:00",
            "00:01:00",
            "UNLIMITED",
            "Partition_Limit",
            "365-00:00:00",
        ],
    ),
    ("NodeList", &["n1", "n[1-2]", "None assigned"]),
    (
        "AllocTRES",
        &[
            "gres/gpu=1",
            "cpu=0,gres/gpu:1g.5gb=1,mem=0",
            "gres/gpu=4000000000",
            "gres/shard=3",
        ],
    ),
    ("TRESUsageInMax", USAGE),
    ("TRESUsageInTot", USAGE),
    ("Account", TEXT),
    ("Partition", TEXT),
    (
        "AdminComment",
        &["", "", "JS1:", "JS1:None", "migtune=apply", "migtune="],
    ),
    (
        "JobName",
        &[
            "fit", "fit", "workload", "", " ", "a|b", "=x", "e\u{301}", "a\tb", "'-",
        ],
    ),
];

const MOMENT: &[&str] = &[
    "",
    "0",
    "-1",
    "1772359200",
    "1772359200",
    "1772362800",
    "1e18",
];
const QUANTITY: &[&str] = &["", "", "0", "-1", "0.5", "600", "3000", "1e18"];

const HTCONDOR: &[Choices] = &[
    ("ClusterId", &["1", "2", "3"]),
    ("ProcId", &["0"]),
    ("Owner", &["\"ann\"", "\"\"", "\" na\""]),
    (
        "Cmd",
        &["\"/bin/fit\"", "\"\"", "\"a\\nb\"", "\"e\\u0301\""],
    ),
    ("AcctGroup", &["", "\"\"", "\" -\"", "\"e\\u0301\""]),
    ("JobStatus", &["4", "4", "2", "3", "5", "7", "99"]),
    ("ExitCode", &["", "0", "0", "1"]),
    ("RequestGPUs", &["1", "1", "2", "0.5", "1e18"]),
    ("NumJobStarts", &["", "1", "3"]),
    ("QDate", MOMENT),
    ("JobStartDate", MOMENT),
    ("JobCurrentStartDate", MOMENT),
    ("CompletionDate", MOMENT),
    ("EnteredCurrentStatus", MOMENT),
    ("RemoteWallClockTime", QUANTITY),
    ("LastRemoteWallClockTime", QUANTITY),
    ("CommittedTime", QUANTITY),
    ("CommittedSuspensionTime", QUANTITY),
    ("AllowedExecuteDuration", QUANTITY),
    ("GPUsAverageUsage", QUANTITY),
    ("GPUsMemoryUsage", QUANTITY),
    ("RequestCpus", QUANTITY),
    ("RequestMemory", QUANTITY),
];

/// Several small files, so that a job's rows also merge with stored ones.
fn files(
    columns: &'static [Choices],
    write: fn(&[Record]) -> String,
) -> impl Strategy<Value = Vec<String>> {
    let record = columns
        .iter()
        .map(|(name, values)| (Just(*name), select(*values)))
        .collect_vec();
    let file = prop::collection::vec(record, 1..6).prop_map(move |records| write(&records));
    prop::collection::vec(file, 4..10)
}

fn as_csv(records: &[Record]) -> String {
    let mut table = csv::Writer::from_writer(Vec::new());
    table
        .write_record(records[0].iter().map(|(name, _)| name))
        .unwrap();
    for record in records {
        table
            .write_record(record.iter().map(|(_, value)| value))
            .unwrap();
    }
    String::from_utf8(table.into_inner().unwrap()).unwrap()
}

fn as_sacct(records: &[Record]) -> String {
    let header = records[0].iter().map(|(name, _)| name).join("|");
    let rows = records
        .iter()
        .map(|record| record.iter().map(|(_, value)| value).join("|"));
    [header].into_iter().chain(rows).join("\n") + "\n"
}

fn as_class_ads(records: &[Record]) -> String {
    let ad = |record: &Record| -> Map<String, Value> {
        let filled = record.iter().filter(|(_, value)| !value.is_empty());
        filled
            .map(|(name, value)| (name.to_string(), serde_json::from_str(value).unwrap()))
            .collect()
    };
    json!(records.iter().map(ad).collect_vec()).to_string()
}

/// Imports those of the files that migtune accepts, and returns the history's export.
fn import(desk: &Desk, files: &[String]) -> String {
    desk.write(
        "one",
        "workload,gpu,profile,duration_s\nfirst,A30,full,60\n",
    )
    .ok("import one --history migtune.db");
    for file in files {
        let command = "migtune import some --gpu A100-40GB --history migtune.db";
        let output = desk.write("some", file).program(command).output().unwrap();
        let is_refusal = output.status.code() == Some(1);
        assert!(
            output.status.success() || is_refusal,
            "{file}\n{}",
            String::from_utf8_lossy(&output.stderr)
        );
    }
    assert!(desk.runs("migtune.db").len() > 1, "every file was refused");
    desk.ok("history export --history migtune.db")
}

fn check_round_trip(desk: &Desk, exported: &str) {
    desk.write("exported.csv", exported)
        .ok("import exported.csv --history copy.db");
    let copied = desk.ok("history export --history copy.db");
    assert_eq!(
        copied.lines().sorted().collect_vec(),
        exported.lines().sorted().collect_vec()
    );
    assert!(
        desk.ok("import exported.csv --history migtune.db")
            .starts_with("Added 0 runs; 0 merged")
    );
}

fn routes(server: &Server) -> Vec<String> {
    let mut routes = Vec::from(
        [
            "/",
            "/workloads",
            "/recommend",
            "/recommend?target=1h&allow_sharing=mps",
            "/usage",
            "/usage?since=2026-03-01&until=2026-04-01",
            "/usage.html",
            "/note.html?owner=ann",
            "/plan?time_limit=1s",
            "/plan.html?time_limit=1s",
            "/policy?for=slurm&mode=apply",
            "/policy?for=kubernetes&mode=apply",
            "/policy.html",
            "/site",
        ]
        .map(String::from),
    );
    let workloads = server.get("/workloads").1["workloads"].take();
    assert!(workloads[0].is_object());
    for listed in workloads.as_array().unwrap() {
        let name: String =
            url::form_urlencoded::byte_serialize(listed["workload"].as_str().unwrap().as_bytes())
                .collect();
        routes.push(format!("/workload?workload={name}"));
    }
    routes
}

fn check_routes(server: &Server) {
    for route in routes(server) {
        let reply = client()
            .get(format!("{}{route}", server.url))
            .send()
            .unwrap();
        let status = reply.status().as_u16();
        let body = reply.text().unwrap();
        // Some histories have nothing to plan for, or no such owner.
        let may_have_nothing = ["/plan", "/note"]
            .iter()
            .any(|start| route.starts_with(start));
        assert!(
            status == 200 || (may_have_nothing && [400, 404].contains(&status)),
            "{route}: {status} {body}"
        );
    }
    server.scrape_until("the advice", |scrape| {
        scrape.0.contains("workload=\"first\"")
    });
}

fn check(files: &[String]) {
    let desk = Desk::new();
    let exported = import(&desk, files);
    check_round_trip(&desk, &exported);
    let mut server = desk.serve("serve --no-sampling");
    check_routes(&server);
    let nodes = "nodes: [{name: n1, gpu: A100-40GB, count: 2}, {name: n2, gpus: [{model: A100-40GB, instances: [1g.5gb]}]}]";
    let put = client()
        .put(format!("{}/site", server.url))
        .bearer_auth(crate::support::TOKEN)
        .body(nodes);
    assert_eq!(put.send().unwrap().status(), 200);
    check_routes(&server);
    assert_eq!(server.stop(Signal::TERM), Some(0));
    assert!(!server.log().contains("panicked"));
}

/// PROPTEST_CASES asks for more.
fn cases() -> u32 {
    std::env::var("PROPTEST_CASES").map_or(12, |cases| cases.parse().unwrap())
}

proptest! {
    #![proptest_config(seeded(30, cases()))]

    #[test]
    fn of_a_runs_table(files in files(RUNS_TABLE, as_csv)) {
        check(&files);
    }

    #[test]
    fn of_sacct(files in files(SACCT, as_sacct)) {
        check(&files);
    }

    #[test]
    fn of_htcondor(files in files(HTCONDOR, as_class_ads)) {
        check(&files);
    }
}
