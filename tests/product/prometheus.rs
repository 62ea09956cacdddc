//! Runs from an existing Prometheus.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, Instant},
};

use axum::{
    Form, Router,
    http::{HeaderMap, StatusCode},
    routing::post,
};

use crate::{
    policy::reason,
    recommend::{candidate, find},
    sources::column,
    support::{
        Desk, Row, client, eventually, files_in,
        mock::Mock,
        number,
        prometheus::{backfilled, victoria_metrics},
        rows, shared,
    },
};

const DECEMBER_2021: &str = "--since 2021-12-09 --until 2021-12-18";

fn red_hat() -> Vec<String> {
    let unpack = |file: &String| {
        std::io::read_to_string(flate2::read::GzDecoder::new(
            std::fs::File::open(file).unwrap(),
        ))
        .unwrap()
    };
    files_in(&shared("data/prometheus"), ".om.gz")
        .iter()
        .map(unpack)
        .collect()
}

fn epoch_seconds(row: &Row) -> f64 {
    chrono::DateTime::parse_from_rfc3339(&row["started_at"])
        .unwrap()
        .timestamp_millis() as f64
        / 1000.0
}

#[test]
#[ignore = "needs ../shared, Prometheus and VictoriaMetrics"]
fn shared_dgx_history_gives_one_run_for_each_pod() {
    let desk = Desk::new();
    let texts = red_hat();
    // A low limit, so that pieces must be cut to fit it.
    let prometheus = backfilled(&desk, &texts, "--query.max-samples=9000");
    let import = |url: &str, db: &str| {
        desk.ok(&format!(
            "import --prometheus {url} {DECEMBER_2021} --history {db}"
        ))
    };
    import(&prometheus.url, "h.db");
    let runs = desk.runs("h.db");
    let expected = rows(&std::fs::read_to_string(shared("data/prometheus/expected.csv")).unwrap());
    assert_eq!(runs.len(), 137);
    assert_eq!(expected.len(), 137);
    for pod in &expected {
        let run = runs
            .iter()
            .find(|run| run["job_id"] == format!("default/{}", pod["pod"]))
            .unwrap();
        let start = epoch_seconds(run);
        let length = number(run, "duration_s");
        let gaps = [
            start - number(pod, "first_sample"),
            start + length - number(pod, "last_sample"),
            length - number(pod, "benchmark_result_s"),
        ];
        assert!(gaps.iter().all(|gap| gap.abs() <= 60.0), "{gaps:?} {pod:?}");
        let devices = pod["file"]
            .split("gpu_x")
            .next()
            .unwrap()
            .rsplit('_')
            .next()
            .unwrap();
        assert_eq!(
            run["gpu_count"],
            if devices == "1" { "" } else { devices },
            "{pod:?}"
        );
        assert_eq!(
            run["memory_used_mib"].is_empty(),
            pod["true_profile"] != "full",
            "{run:?}"
        );
        let is_mislabelled = pod["file"].contains("334c");
        if is_mislabelled {
            assert_eq!(run["counters_doubtful"], "true", "{run:?}");
        } else {
            assert_eq!(run["profile"], pod["true_profile"], "{run:?}");
        }
    }
    import(&prometheus.url, "h.db");
    assert_eq!(desk.runs("h.db"), runs, "a second import changes nothing");

    // As it is, and without the multi-GPU runs that could make it unsizable.
    let export = desk.ok("history export --history h.db");
    let (header, lines) = export.split_once('\n').unwrap();
    let mut single = format!("{header}\n");
    for (line, run) in lines.lines().zip(&runs) {
        if run["gpu_count"].is_empty() {
            single += &format!("{line}\n");
        }
    }
    desk.write("single.csv", single);
    for source in [
        format!("--prometheus {} {DECEMBER_2021}", prometheus.url),
        "single.csv".into(),
    ] {
        let report = desk.json(&format!("recommend {source}"));
        let advice = find(&report, "default/run-ssd");
        assert_ne!(advice["verdict"], "unsizable", "{advice}");
        let estimate = |profile| candidate(advice, profile)["estimate"].as_f64().unwrap();
        assert!(estimate("2g.10gb") > 2.0 * estimate("full"), "{advice}");
        assert!(reason(advice, "runs-disagree").is_some(), "{advice}");
    }

    let victoria = victoria_metrics(&desk, &texts);
    eventually("VictoriaMetrics to index it all", || {
        client()
            .get(format!("{}/internal/force_flush", victoria.url))
            .send()
            .unwrap();
        drop(std::fs::remove_file(desk.path("vm.db")));
        let imported = desk
            .program(&format!(
                "migtune import --prometheus {} {DECEMBER_2021} --history vm.db",
                victoria.url
            ))
            .output()
            .unwrap();
        (imported.status.success() && desk.runs("vm.db").len() == 137).then_some(())
    });
    assert_eq!(desk.runs("vm.db"), runs);
}

#[test]
#[ignore = "needs ../shared and Prometheus"]
fn shared_falsely_low_instance_is_not_shrunk() {
    let run = red_hat()
        .into_iter()
        .find(|text| text.contains("run-ssd--1-84wb5"))
        .unwrap();
    let replayed = run
        .lines()
        .filter(|line| {
            line.starts_with('#') || (line.contains("GPU-4fb17") && line.contains("84wb5"))
        })
        .map(|line| {
            let memory = if line.starts_with("DCGM_FI_DEV_FB_USED") {
                "} 2000 "
            } else {
                "} 38000 "
            };
            if line.starts_with("DCGM_FI_DEV_FB") {
                line.replace("} 0 ", memory) + "\n"
            } else {
                format!("{line}\n")
            }
        });
    let desk = Desk::new();
    let prometheus = backfilled(&desk, &[replayed.collect()], "");
    let report = desk.json(&format!(
        "recommend --prometheus {} {DECEMBER_2021}",
        prometheus.url
    ));
    let advice = find(&report, "default/run-ssd");
    assert_eq!(advice["verdict"], "keep");
    assert_eq!(advice["peak_memory_mib"], 2000.0);
    assert!(reason(advice, "counters-doubtful").is_some(), "{advice}");
}

/// Made up: dcgm-exporter 4.9's names, and kube-state-metrics.
#[test]
#[ignore = "needs Prometheus"]
fn a_deadline_is_a_timeout_an_eviction_a_disruption_and_an_init_container_its_pods() {
    let device = |pod: &str| {
        format!(
            r#"DCGM_FI_PROF_SM_ACTIVE{{UUID="GPU-{pod}",modelName="NVIDIA H200",namespace="ml",pod="{pod}"}}"#
        )
    };
    let uid = "0f3c1a52-7b1e-4c0a-9d55-1c2e3f4a5b6c";
    let whole = r#"gpu_uuid="GPU-i",gpu_index="0",gpu_instance="none",profile="full""#;
    let series = [
        (device("late"), 10..30),
        (
            r#"kube_pod_owner{namespace="ml",pod="late",owner_kind="Job",owner_name="slow"}"#
                .into(),
            9..31,
        ),
        (
            r#"kube_job_status_failed{namespace="ml",job_name="slow",reason="DeadlineExceeded"}"#
                .into(),
            30..40,
        ),
        (device("evicted"), 10..30),
        (
            r#"kube_pod_status_reason{namespace="ml",pod="evicted",reason="Evicted"}"#.into(),
            30..40,
        ),
        (
            format!(r#"migtune_instance_info{{{whole},gpu_model="H200"}}"#),
            0..40,
        ),
        (
            format!(
                r#"migtune_job_info{{{whole},workload="kubernetes/python",job_id="{uid}",scheduler="kubernetes",owner="kubernetes"}}"#
            ),
            10..30,
        ),
        (
            format!(r#"kube_pod_info{{namespace="ml",pod="warm-up",uid="{uid}"}}"#),
            9..40,
        ),
    ];
    let lines = series.into_iter().flat_map(|(name, minutes)| {
        minutes.map(move |at| format!("{name} 1 {}\n", 1_772_373_600 + 60 * at))
    });
    let desk = Desk::new();
    let prometheus = backfilled(&desk, &[lines.collect::<String>() + "# EOF\n"], "");
    desk.ok(&format!(
        "import --prometheus {} --since 2026-03-01T14:00:00Z --until 2026-03-01T16:00:00Z --history h.db",
        prometheus.url
    ));
    let mut facts: Vec<_> = desk
        .runs("h.db")
        .iter()
        .map(|run| {
            ["workload", "outcome", "disrupted"]
                .map(|c| run[c].as_str())
                .join(" ")
        })
        .collect();
    facts.sort();
    assert_eq!(
        facts,
        [
            "ml/evicted failed true",
            "ml/slow timeout ",
            "ml/warm-up running "
        ]
    );
}

#[test]
#[ignore = "needs Prometheus"]
fn kube_state_metrics_gives_names_and_outcomes() {
    let mut text = String::new();
    let mut add = |series: String, value: f64, minutes: std::ops::Range<i64>| {
        minutes.for_each(|minute| {
            text += &format!("{series} {value} {}\n", 1_772_373_600 + 60 * minute)
        });
    };
    for (gpu, (pod, kind, owner, reason)) in [
        ("a.1", "Job", "etl-29456789", "Completed"),
        ("b", "Job", "etl-29456790", "OOMKilled"),
        ("c", "ReplicaSet", "web-f7cb5d77", "Completed"),
    ]
    .into_iter()
    .enumerate()
    {
        let device = format!(
            r#"{{UUID="GPU-{gpu}",modelName="NVIDIA H200",site="x",namespace="ml",pod="{pod}"}}"#
        );
        add(format!("DCGM_FI_PROF_SM_UTIL_RATIO{device}"), 0.02, 10..30);
        add(format!("DCGM_FI_DEV_FB_USED_BYTES{device}"), 2e9, 10..30);
        add(
            format!(
                r#"kube_pod_owner{{namespace="ml",pod="{pod}",owner_kind="{kind}",owner_name="{owner}"}}"#
            ),
            1.0,
            9..33,
        );
        add(
            format!(
                r#"kube_pod_labels{{namespace="ml",pod="{pod}",label_app_kubernetes_io_name="app{gpu}"}}"#
            ),
            1.0,
            9..33,
        );
        add(
            format!(r#"kube_pod_created{{namespace="ml",pod="{pod}"}}"#),
            1_772_373_600.0,
            9..33,
        );
        if gpu == 0 {
            add(
                r#"kube_namespace_labels{namespace="ml",label_cost_centre="vision"}"#.into(),
                1.0,
                0..40,
            );
        }
        add(
            format!(
                r#"kube_pod_container_status_terminated_reason{{namespace="ml",pod="{pod}",reason="{reason}"}}"#
            ),
            1.0,
            31..33,
        );
    }
    let desk = Desk::new();
    let prometheus = backfilled(&desk, &[text + "# EOF\n"], "");
    let source = format!(
        "--prometheus {} --since 2026-03-01T14:00:00Z --until 2026-03-01T16:00:00Z",
        prometheus.url
    );
    desk.ok(&format!(
        "import {source} --selector 'site=\"x\"' --team-label cost-centre --history h.db"
    ));
    let runs = desk.runs("h.db");
    assert_eq!(column(&runs, "team"), ["vision"; 3]);
    assert_eq!(column(&runs, "submitted_at"), ["2026-03-01T14:00:00Z"; 3]);
    let mut facts: Vec<_> = runs
        .iter()
        .map(|run| format!("{} {}", run["workload"], run["outcome"]))
        .collect();
    facts.sort();
    assert_eq!(facts, ["ml/etl failed", "ml/etl ok", "ml/web running"]);
    assert_eq!(
        find(
            &desk.json(&format!(
                "recommend {source} --group-by app.kubernetes.io/name"
            )),
            "ml/app0"
        )["profile"],
        "1g.18gb"
    );
    let error = desk.fails(1, &format!("recommend {source} --selector 'site=\"y\"'"));
    assert!(error.contains("2026-03-01T14:00:00Z"), "{error}");
    assert!(error.contains("site=\"y\""), "{error}");
}

#[test]
fn credentials_are_sent_but_never_logged_and_partial_replies_are_retried() {
    let calls = Arc::new(AtomicUsize::new(0));
    let answer = async move |headers: HeaderMap| {
        let authorized = headers.get("authorization").is_some_and(|value| {
            ["Bearer hunter2", "Basic dTpodW50ZXIy"].contains(&value.to_str().unwrap())
        });
        let series = r#"{"metric":{"__name__":"DCGM_FI_DEV_GPU_UTIL","UUID":"GPU-a","modelName":"NVIDIA A30","hpc_job":"7"},"values":[[1772373700,"5"],[1772373760,"5"]]}"#;
        let call = calls.fetch_add(1, Ordering::Relaxed);
        if !authorized || headers["x-scope-orgid"] != "gpu" {
            return (StatusCode::UNAUTHORIZED, format!("{headers:?}"));
        }
        match call % 3 {
            0 => (StatusCode::SERVICE_UNAVAILABLE, String::new()),
            1 => (
                StatusCode::OK,
                r#"{"status":"success","data":{"result":[]},"warnings":["partial"]}"#.into(),
            ),
            _ => (
                StatusCode::OK,
                format!(r#"{{"status":"success","data":{{"result":[{series}]}}}}"#),
            ),
        }
    };
    let mock = Mock::http(Router::new().route("/prefix/api/v1/query", post(answer)));
    let desk = Desk::new();
    desk.write("token", "hunter2\n")
        .write("basic", "u:hunter2\n");
    let ask = |url: &str, more: &str| {
        format!(
            "recommend --prometheus {url} --since 1772373600 --until 1772373900 --prometheus-header 'X-Scope-OrgID: gpu' {more}"
        )
    };
    let url = format!("{}/prefix/", mock.url);
    for login in [
        ask(&url, "--prometheus-token-file token"),
        ask(&url, "--prometheus-basic-auth-file basic"),
        ask(&url.replace("://", "://u:hunter2@"), ""),
    ] {
        assert_eq!(find(&desk.json(&login), "slurm/job-7")["runs"], 1);
    }
    let refused = desk.fails(1, &ask(&url.replace("://", "://wrong:hunter2@"), ""));
    assert!(refused.contains("401"), "{refused}");
    assert!(!refused.contains("hunter2"), "{refused}");
    assert!(desk.fails(1, &ask(&mock.url, "")).contains("404"));
}

#[test]
fn one_passing_failure_costs_one_more_query() {
    let queries = |third: StatusCode| {
        let calls = Arc::new(AtomicUsize::new(0));
        let counted = calls.clone();
        let answer = async move || {
            let is_third = counted.fetch_add(1, Ordering::Relaxed) == 2;
            if is_third && !third.is_success() {
                (third, [("retry-after", "1")], "")
            } else {
                (StatusCode::OK, [("retry-after", "0")], NO_SERIES)
            }
        };
        let mock = Mock::http(Router::new().route("/api/v1/query", post(answer)));
        let ask = format!(
            "{} recommend --prometheus {} --since 1772000000 --until 1773000000",
            crate::support::BINARY,
            mock.url
        );
        Desk::new().program(&ask).output().unwrap();
        calls.load(Ordering::Relaxed)
    };
    let undisturbed = queries(StatusCode::OK);
    assert!(undisturbed > 10);
    for status in [
        StatusCode::GATEWAY_TIMEOUT,
        StatusCode::UNPROCESSABLE_ENTITY,
        StatusCode::TOO_MANY_REQUESTS,
    ] {
        assert_eq!(queries(status), undisturbed + 1, "{status}");
    }
}

#[test]
fn an_oversized_piece_is_abandoned_and_asked_for_in_parts() {
    let answer = async |form: String| {
        let seconds: u32 = form
            .split_once("%5B")
            .and_then(|(_, rest)| rest.split_once('s')?.0.parse().ok())
            .unwrap_or(0);
        let is_oversized = seconds > 600;
        let job = if is_oversized { "oversized" } else { "7" };
        let padding = if is_oversized { 17 << 20 } else { 0 };
        let labels = format!(
            r#"{{"__name__":"DCGM_FI_DEV_GPU_UTIL","UUID":"GPU-a","modelName":"A30","hpc_job":"{job}"}}"#
        );
        let series =
            format!(r#"{{"metric":{labels},"values":[[1772373700,"5"],[1772373760,"5"]]}}"#);
        format!(
            r#"{{"status":"success","data":{{"result":[{series}]}}}}{}"#,
            " ".repeat(padding)
        )
    };
    let mock = Mock::http(Router::new().route("/api/v1/query", post(answer)));
    let report = Desk::new().json(&format!(
        "recommend --prometheus {} --since 1772373600 --until 1772375400",
        mock.url
    ));
    assert_eq!(report["recommendations"].as_array().unwrap().len(), 1);
    assert_eq!(find(&report, "slurm/job-7")["runs"], 1);
}

/// Made up: a saturated 3g that reads a third beside an idle 1g, and two pods that began before the storage does.
#[test]
#[ignore = "needs Prometheus"]
fn what_a_selector_or_the_retention_hides_is_not_taken_for_absent() {
    let mut text = String::new();
    let mut add = |series: &str, value: f64, minutes: std::ops::Range<i64>| {
        minutes.for_each(|minute| {
            text += &format!("{series} {value} {}\n", 1_772_373_600 + 60 * minute)
        });
    };
    let engine = |labels: &str| {
        format!(r#"DCGM_FI_PROF_GR_ENGINE_ACTIVE{{modelName="A100-40GB",{labels}}}"#)
    };
    add(
        &engine(r#"UUID="a",GPU_I_ID="1",GPU_I_PROFILE="3g.20gb",namespace="ml",pod="mixed""#),
        0.33,
        20..50,
    );
    add(
        &engine(r#"UUID="a",GPU_I_ID="9",GPU_I_PROFILE="1g.5gb",namespace="other",pod="idle""#),
        0.0,
        0..60,
    );
    add(&engine(r#"UUID="b",namespace="ml",pod="old""#), 0.5, 0..31);
    add(
        &engine(r#"UUID="c",namespace="ml",pod="dated""#),
        0.5,
        0..31,
    );
    add(
        r#"kube_pod_start_time{namespace="ml",pod="dated"}"#,
        1_772_370_000.0,
        0..31,
    );
    add("up", 1.0, 0..60);
    let desk = Desk::new();
    let prometheus = backfilled(&desk, &[text + "# EOF\n"], "");
    let span = "--since 2026-03-01T00:00:00Z --until 2026-03-01T16:00:00Z";
    desk.ok(&format!(
        "import --prometheus {} {span} --selector 'namespace=\"ml\"' --history h.db",
        prometheus.url
    ));
    let columns = ["workload", "outcome", "duration_s", "counters_doubtful"];
    let facts: Vec<_> = desk
        .runs("h.db")
        .iter()
        .map(|run| columns.map(|column| run[column].as_str()).join(" "))
        .collect();
    assert_eq!(
        facts,
        [
            "ml/dated unknown 5400 false",
            "ml/mixed unknown 1740 true",
            "ml/old running 1800 false"
        ]
    );
}

/// Refuses what Google's managed service is reported to refuse, and passes the rest on.
fn like_google(prometheus: &str) -> Mock {
    let url = format!("{prometheus}/api/v1/query");
    let answer = async move |Form(form): Form<BTreeMap<String, String>>| {
        if form
            .keys()
            .any(|name| !["query", "time"].contains(&name.as_str()))
        {
            return (
                StatusCode::BAD_REQUEST,
                r#"{"error":{"code":400,"message":"Cannot bind query parameter"}}"#.into(),
            );
        }
        if form["query"].contains("__name__=~") {
            return (
                StatusCode::BAD_REQUEST,
                r#"{"status":"error","error":"unsupported matchtype"}"#.into(),
            );
        }
        let ask = move || {
            client()
                .post(url)
                .form(&form)
                .send()
                .unwrap()
                .text()
                .unwrap()
        };
        (
            StatusCode::OK,
            tokio::task::spawn_blocking(ask).await.unwrap(),
        )
    };
    Mock::http(Router::new().route("/api/v1/query", post(answer)))
}

/// Made up: pods with long names on 1g instances, each of which completes.
fn many_pods(count: usize) -> String {
    let mut text = String::new();
    for n in 0..count {
        let pod = format!(r#"namespace="ml",pod="job{n}-{}""#, "long.name".repeat(6));
        let device =
            format!(r#"UUID="GPU-{n}",modelName="A100-40GB",GPU_I_ID="7",GPU_I_PROFILE="1g.5gb""#);
        for (series, minutes) in [
            (
                format!("DCGM_FI_PROF_GR_ENGINE_ACTIVE{{{device},{pod}}}"),
                10..15,
            ),
            (
                format!(
                    r#"kube_pod_container_status_terminated_reason{{{pod},reason="Completed"}}"#
                ),
                15..17,
            ),
        ] {
            minutes.for_each(|minute| {
                text += &format!("{series} 1 {}\n", 1_772_373_600 + 60 * minute)
            });
        }
    }
    text + "# EOF\n"
}

const AROUND_MANY_PODS: &str = "--since 2026-03-01T14:00:00Z --until 2026-03-01T15:00:00Z";

#[test]
#[ignore = "needs Prometheus"]
fn googles_limits_give_the_same_runs() {
    let desk = Desk::new();
    let prometheus = backfilled(&desk, &[many_pods(3)], "");
    let google = like_google(&prometheus.url);
    let import = |url: &str| {
        format!("import --prometheus {url} {AROUND_MANY_PODS} --selector 'namespace=\"ml\"'")
    };
    assert!(
        desk.fails(1, &format!("{} --history g.db", import(&google.url)))
            .contains("--prometheus-google")
    );
    desk.ok(&format!(
        "{} --history g.db --prometheus-google",
        import(&google.url)
    ));
    desk.ok(&format!("{} --history p.db", import(&prometheus.url)));
    assert_eq!(desk.runs("p.db").len(), 3);
    assert_eq!(desk.runs("g.db"), desk.runs("p.db"));
}

#[test]
#[ignore = "needs VictoriaMetrics"]
fn victoria_metrics_gives_the_outcomes_of_300_pods_at_once() {
    let desk = Desk::new();
    let victoria = victoria_metrics(&desk, &[many_pods(300)]);
    let import = format!(
        "migtune import --prometheus {} {AROUND_MANY_PODS} --history h.db",
        victoria.url
    );
    eventually("every pod's outcome", || {
        client()
            .get(format!("{}/internal/force_flush", victoria.url))
            .send()
            .unwrap();
        if !desk.program(&import).output().unwrap().status.success() {
            return None;
        }
        let outcomes = column(&desk.runs("h.db"), "outcome");
        (outcomes == ["ok"; 300]).then_some(())
    });
}

const NO_SERIES: &str = r#"{"status":"success","data":{"result":[]}}"#;

#[test]
fn nothing_is_asked_before_retry_after_has_passed() {
    let (asked, times) = std::sync::mpsc::channel();
    let calls = Arc::new(AtomicUsize::new(0));
    let answer = async move || {
        asked.send(Instant::now()).unwrap();
        let is_first = calls.fetch_add(1, Ordering::Relaxed) == 0;
        let status = if is_first {
            StatusCode::TOO_MANY_REQUESTS
        } else {
            StatusCode::OK
        };
        (status, [("retry-after", "2")], NO_SERIES)
    };
    let mock = Mock::http(Router::new().route("/api/v1/query", post(answer)));
    Desk::new().fails(
        1,
        &format!("recommend --prometheus {} --since 5min", mock.url),
    );
    let first = times.recv().unwrap();
    let second = times.recv().unwrap();
    assert!(second - first >= Duration::from_secs(2));
}

#[test]
fn serve_reads_nothing_newer_than_its_lag() {
    let (asked, ages) = std::sync::mpsc::channel();
    let answer = async move |Form(form): Form<BTreeMap<String, String>>| {
        _ = asked.send(
            chrono::Utc::now().timestamp() as f64 + 1.0 - form["time"].parse::<f64>().unwrap(),
        );
        NO_SERIES
    };
    let mock = Mock::http(Router::new().route("/api/v1/query", post(answer)));
    let desk = Desk::new();
    let server = desk.serve(&format!(
        "serve --prometheus {} --since 2h --lag 1h",
        mock.url
    ));
    server.scrape_until("it to catch up", |scrape| scrape.is_up("prometheus"));
    let newest = ages.try_iter().reduce(f64::min).unwrap();
    assert!((3600.0..3900.0).contains(&newest), "{newest}");
}

#[test]
#[ignore = "needs VictoriaMetrics"]
fn serve_records_samples_that_arrive_an_hour_late() {
    let desk = Desk::new();
    let victoria = victoria_metrics(&desk, &[]);
    let server = desk.serve(&format!(
        "serve --prometheus {} --since 2h --record-interval 200ms",
        victoria.url
    ));
    server.scrape_until("it to catch up", |scrape| scrape.is_up("prometheus"));

    let series =
        r#"DCGM_FI_PROF_SM_ACTIVE{UUID="GPU-a",modelName="NVIDIA H200",namespace="ml",pod="late"}"#;
    let now = chrono::Utc::now().timestamp();
    let samples: String = (60..=90)
        .rev()
        .map(|minutes| format!("{series} 0.5 {}\n", now - 60 * minutes))
        .collect();
    client()
        .post(format!("{}/api/v1/import/prometheus", victoria.url))
        .body(samples)
        .send()
        .unwrap();
    let run = eventually("the late job", || {
        client()
            .get(format!("{}/internal/force_flush", victoria.url))
            .send()
            .unwrap();
        desk.runs("migtune.db").pop()
    });
    assert_eq!([&run["workload"], &run["duration_s"]], ["ml/late", "1800"]);
}
