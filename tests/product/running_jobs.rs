//! The alerts and the dashboards on a site that has only dcgm-exporter, with a real Prometheus and Alertmanager. The
//! readings are made up.

use std::collections::BTreeSet;

use axum::{Router, routing::get};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::{
    monitoring::{alerting_config, alertmanager, panels_without_data, query, text},
    support::{
        Desk, eventually, free_port,
        mock::Mock,
        prometheus::{backfilled, prometheus},
        smtp::MailServer,
    },
};

const MINUTES: i64 = 150;

/// One GPU, which has been the same for all but its first minutes.
struct Gpu {
    /// The labels that name its job.
    job: &'static str,
    activity: f64,
    used_mib: u32,
    /// For how many minutes the GPU was fully busy at first.
    busy_minutes: i64,
}

const fn gpu(job: &'static str, activity: f64, used_mib: u32) -> Gpu {
    Gpu {
        job,
        activity,
        used_mib,
        busy_minutes: 0,
    }
}

const GPUS: [Gpu; 12] = [
    gpu(r#"hpc_job="41""#, 0.0, 0),
    gpu(r#"hpc_job="50""#, 0.95, 30_000),
    gpu(r#"hpc_job="50""#, 0.0, 0),
    gpu(r#"hpc_job="60""#, 0.95, 79_000),
    gpu(r#"hpc_job="70""#, 0.05, 4000),
    // Slurm has ended this job, and its label lingers.
    gpu(r#"hpc_job="80""#, 0.0, 0),
    Gpu {
        busy_minutes: 10,
        ..gpu(
            r#"namespace="chat",pod="vllm-7d9f8b6c5d-x2k4p""#,
            0.0,
            74_000,
        )
    },
    gpu(r#"namespace="search",pod="light-but-full""#, 0.05, 74_000),
    gpu(r#"namespace="ml",pod="just-loaded""#, 0.9, 30_000),
    // An owner whose name would be two addresses.
    gpu(r#"hpc_job="90""#, 0.0, 0),
    gpu(r#"hpc_job="""#, 1.0, 9000),
    gpu(r#"hpc_job="""#, 0.0, 0),
];

/// dcgm-exporter's default series at these minutes since the start. `stamp` gives the end of each line.
fn series(minutes: impl Iterator<Item = i64> + Clone, stamp: impl Fn(i64) -> String) -> String {
    type Reading = fn(&Gpu, f64) -> f64;
    let metrics: [(&str, Reading); 6] = [
        ("DEV_FB_USED", |gpu, _| gpu.used_mib.into()),
        ("DEV_FB_FREE", |gpu, _| (81_000 - gpu.used_mib).into()),
        ("DEV_GPU_UTIL", |_, activity| 100.0 * activity),
        ("PROF_GR_ENGINE_ACTIVE", |_, activity| activity),
        ("DEV_POWER_USAGE", |_, activity| 60.0 + 300.0 * activity),
        ("DEV_GPU_TEMP", |_, _| 50.0),
    ];
    let mut page = String::new();
    for (metric, reading) in metrics {
        for (number, gpu) in GPUS.iter().enumerate() {
            let labels = format!(
                r#"gpu="{}",UUID="GPU-{number}",modelName="NVIDIA A100-SXM4-80GB",Hostname="n{}",{}"#,
                number % 4,
                number / 4,
                gpu.job
            );
            for minute in minutes.clone() {
                let activity = if minute < gpu.busy_minutes {
                    1.0
                } else {
                    gpu.activity
                };
                let value = reading(gpu, activity);
                page += &format!("DCGM_FI_{metric}{{{labels}}} {value}{}\n", stamp(minute));
            }
        }
    }
    page
}

/// What Slurm says of its jobs, whose series name neither an owner nor a team.
fn sacct(start: i64) -> String {
    let mut table =
        "JobIDRaw|JobID|User|Account|State|Start|ElapsedRaw|AllocTRES|JobName\n".to_string();
    for (ids, user, state, minutes, gpus) in [
        ("41|36_5", "ann", "RUNNING", MINUTES, 1),
        ("50|50", "bob", "RUNNING", MINUTES, 2),
        ("60|60", "busy", "RUNNING", MINUTES, 1),
        ("70|70", "cy", "RUNNING", MINUTES, 1),
        ("80|80", "gone", "COMPLETED", 20, 1),
        ("90|90", "a@example.org,b", "RUNNING", MINUTES, 1),
    ] {
        let seconds = 60 * minutes;
        table += &format!(
            "{ids}|{user}|lab|{state}|{start}|{seconds}|gres/gpu:a100_80gb={gpus},gres/gpu={gpus}|fit\n"
        );
    }
    table
}

/// The shipped route, with this mail server and no waits.
fn route_to(mail_server: &MailServer) -> String {
    text("rules/alertmanager.yaml")
        .replace(
            "mail.example.org:587",
            &format!("{}\n  smtp_require_tls: false", mail_server.address),
        )
        .replace(
            "  group_by: [alertname]",
            "  group_by: [alertname]\n  group_wait: 1s\n  group_interval: 1s",
        )
        .replace("group_wait: 5m", "group_wait: 1s")
        .replace("group_interval: 1h", "group_interval: 1s")
}

/// The rules wait a second here, but the hours that the jobs have been idle are in Prometheus.
#[test]
#[ignore = "needs Prometheus and Alertmanager"]
fn with_only_dcgm_exporter_each_alert_reaches_its_owner_and_the_dashboards_work() {
    let desk = Desk::new();
    let start = chrono::Utc::now().timestamp() - 60 * (MINUTES + 1);
    let past = series(0..=MINUTES, |minute| format!(" {}", start + 60 * minute));
    drop(backfilled(&desk, &[past + "# EOF\n"], ""));
    let page = series(MINUTES..=MINUTES, |_| String::new());
    let exporter = Mock::http(Router::new().route("/metrics", get(async move || page)));

    let mail_server = MailServer::start();
    let manager = alertmanager(desk.write("am.yml", route_to(&mail_server)));
    desk.write("jobs.txt", sacct(start))
        .ok("import jobs.txt --history migtune.db");
    let port = free_port();
    let serve = desk.serve(&format!(
        "serve --prometheus http://127.0.0.1:{port} --since 4h --record-interval 500ms"
    ));
    // Both are scraped twice, as under two Prometheus jobs, or with two replicas of the server.
    let targets = [&exporter.url, &serve.url].map(|url| url.trim_start_matches("http://"));
    let scrapes = ["first", "second"]
        .map(|name| json!({"job_name": name, "static_configs": [{"targets": targets}]}));
    let config = format!(
        "global: {{scrape_interval: 1s, evaluation_interval: 1s}}\nscrape_configs: {}\n{}",
        json!(scrapes),
        alerting_config(&desk, &manager)
    );
    let server = prometheus(
        desk.write("p.yml", config),
        port,
        "--rules.alert.resend-delay=1s",
    );

    let operators = "gpu-operators@example.org";
    let expected = [
        (
            "ann@example.org",
            "Job 36_5 (ann/fit) has not touched its GPU",
        ),
        ("ann@example.org", "take the GPU out of its request"),
        (
            "bob@example.org",
            "Job 50 (bob/fit) has left 1 of its 2 GPUs idle",
        ),
        (
            "cy@example.org",
            "Job 70 (cy/fit) has kept its GPU under 15% busy",
        ),
        (
            "chat@example.org",
            "Job chat/vllm-7d9f8b6c5d-x2k4p (chat/vllm) has left its GPU idle",
        ),
        ("chat@example.org", "scale it to zero"),
        (operators, "GPU 2 of n2 has worked for 2h"),
        (operators, "Job 90 "),
    ];
    for (address, part) in expected {
        eventually(part, || {
            let mut mails = mail_server.mails().into_iter();
            mails.find(|mail| mail.to == [address] && mail.text.contains(part))
        });
    }
    let mailed: BTreeSet<_> = mail_server
        .mails()
        .into_iter()
        .flat_map(|mail| mail.to)
        .collect();
    assert_eq!(
        mailed,
        expected
            .iter()
            .map(|(address, _)| address.to_string())
            .collect()
    );

    let gist = |alert: &Value| {
        let labels = &alert["metric"];
        ["job_id", "alertname", "team"]
            .map(|name| labels[name].as_str().unwrap_or("-"))
            .join(" ")
    };
    let on_jobs_and_gpus = query(&server, r#"ALERTS{job_id!=""} or ALERTS{gpu_uuid!=""}"#);
    assert_eq!(
        on_jobs_and_gpus.iter().map(gist).sorted().collect_vec(),
        [
            "- MigtuneGpuWorksWithoutJob -",
            "36_5 MigtuneJobNeverUsedGpu lab",
            "50 MigtuneJobUnusedGpus lab",
            "70 MigtuneGpuUnderutilized lab",
            "90 MigtuneJobNeverUsedGpu lab",
            "chat/vllm-7d9f8b6c5d-x2k4p MigtuneSliceHeldIdle -",
        ]
    );
    assert_eq!(
        query(&server, "sum(migtune:instance_held:gpus)")[0]["value"][1],
        "10"
    );

    // Each of these says in its panel what else it needs.
    let need_more = [
        "Bound against target",
        "Last renewal",
        "Money to gain",
        "Moves within their bound",
        "Policy's warnings",
    ];
    eventually("every other panel", || {
        (panels_without_data(&server, "n0") == need_more).then_some(())
    });

    let answer = desk.ok(&format!("job 50 --server {}", serve.url));
    for part in [
        "was last seen running",
        "Used: 1 of its 2 GPUs",
        "Ask for 1 GPU in place of 2.",
    ] {
        assert!(answer.contains(part), "{answer}");
    }
}
