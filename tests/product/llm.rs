//! LLM servers. The loads are made up; the start-up logs and the scrapes under ../shared are real.

use serde_json::{Value, json};

use crate::{
    recommend::{assert_golden, candidate, find, line_for, reason_codes},
    support::{Desk, Row, number, prometheus::backfilled, rows, shared},
};

const MARCH: i64 = 1_772_409_600;
const TARGETS: &str = "targets: [{workload: '*', kv_bytes_per_token: 57344, max_model_len: 32768}]";

/// Qwen2.5-7B on an H100, whose cache is 55 GiB.
fn quiet() -> Value {
    json!({"engine": "vllm", "cache_tokens": 1_030_000, "peak_use": 0.003, "memory_part": 0.9, "first_token_ms": 40, "between_tokens_ms": 8})
}

/// A folder with the quiet server's run, as `changes` alters it, in run.json, and the targets in t.yaml.
fn desk_with(profile: &str, changes: Value, targets: &str) -> Desk {
    let mut server = quiet();
    server
        .as_object_mut()
        .unwrap()
        .extend(changes.as_object().unwrap().clone());
    let run = json!({"workload": "chat/qwen", "gpu": "H100-SXM-80GB", "profile": profile, "duration_s": 172_800, "outcome": "running",
        "sm_active": 0.01, "llm": server.to_string()});
    let desk = Desk::new();
    desk.write("config.json", r#"{"num_hidden_layers": 28, "num_attention_heads": 28, "num_key_value_heads": 4, "hidden_size": 3584, "max_position_embeddings": 32768}"#);
    desk.write("run.json", run.to_string())
        .write("t.yaml", targets);
    desk
}

fn advise(profile: &str, changes: Value, targets: &str) -> Value {
    desk_with(profile, changes, targets).json("recommend run.json --targets t.yaml")["recommendations"][0].take()
}

/// The verdict, the profile, and the first reason other than meeting the target.
fn gist(advice: &Value) -> String {
    let verdict = advice["verdict"].as_str().unwrap();
    let profile = advice["profile"].as_str().unwrap();
    let code = reason_codes(advice)
        .into_iter()
        .find(|code| *code != "meets-target")
        .unwrap();
    format!("{verdict} {profile} {code}")
}

#[test]
fn a_quiet_server_gets_the_smallest_slice_that_holds_its_longest_request_as_something_to_try() {
    for targets in [
        TARGETS,
        "targets: [{workload: '*', model_config: config.json}]",
    ] {
        let advice = advise("full", json!({}), targets);
        assert_eq!(gist(&advice), "shrink 3g.40gb cache-too-small");
        assert_eq!(advice["firm"], false);
        assert_eq!(
            line_for(&advice, "vllm"),
            Some("--max-model-len 32768 --gpu-memory-utilization 0.9")
        );
    }
    assert_golden(
        "llm.quiet.txt",
        &desk_with("full", json!({}), TARGETS).ok("recommend run.json --targets t.yaml"),
    );
    assert_eq!(
        advise("full", json!({}), &TARGETS.replace("32768", "8192"))["profile"],
        "2g.20gb"
    );
    let with_hits = advise("full", json!({"prefix_hits": 0.6}), TARGETS);
    assert!(
        reason_codes(&with_hits).contains(&"prefix-hits"),
        "{with_hits}"
    );
}

#[test]
fn a_server_that_is_busy_or_not_understood_stays() {
    for (changes, code) in [
        (json!({"preemptions": 3}), "llm-busy"),
        (json!({"peak_use": 0.97}), "llm-busy"),
        (json!({"queued_part": 0.2}), "llm-busy"),
        (json!({"peak_use": 0.3}), "cache-too-small"),
        (json!({"is_fixed": true}), "llm-unknown"),
        (json!({"is_hybrid": true}), "llm-unknown"),
        (json!({"cache_tokens": 6_000_000}), "llm-unknown"),
    ] {
        assert_eq!(
            gist(&advise("full", changes, TARGETS)),
            format!("keep full {code}")
        );
    }
    assert_eq!(
        gist(&advise("full", json!({}), "targets: []")),
        "keep full llm-unknown"
    );
    assert_golden(
        "llm.unknown-model.txt",
        &desk_with("full", json!({}), "targets: []").ok("recommend run.json"),
    );
}

#[test]
fn a_slice_whose_cache_is_the_limit_grows() {
    let cramped = json!({"cache_tokens": 40_000, "peak_use": 1, "preemptions": 12});
    assert_eq!(
        gist(&advise("2g.20gb", cramped, TARGETS)),
        "grow 3g.40gb llm-busy"
    );
}

#[test]
fn the_times_of_tokens_are_estimated_and_can_be_limited() {
    let advice = advise(
        "full",
        json!({}),
        &TARGETS.replace("}]", ", max_first_token: 105ms}]"),
    );
    // A 3g has 60 of the 132 SMs and half the bandwidth, and a 4g has 64. Busy neighbours may add 13%.
    let on = &candidate(&advice, "3g.40gb")["llm"];
    assert_eq!(
        [
            &on["first_token_ms"],
            &on["first_token_bound_ms"],
            &on["between_tokens_ms"]
        ],
        [88.0, 96.8, 16.0]
    );
    assert_eq!(gist(&advice), "shrink 4g.40gb tokens-too-slow");
}

#[test]
fn each_level_of_a_sweep_is_a_setting_in_every_format() {
    let levels = [(1.0, 500.0), (4.0, 1900.0), (8.0, 9000.0)];
    let formats: [fn(f64, f64) -> Value; 4] = [
        |rate, ms| json!({"model_id": "m", "request_rate": rate, "request_throughput": rate, "p95_e2el_ms": ms}),
        |rate, ms| json!({"backend": "sglang", "request_rate": rate, "request_throughput": rate, "p99_e2e_latency_ms": ms}),
        |rate, ms| json!({"request_throughput": {"avg": rate}, "request_latency": {"unit": "ms", "p95": ms}, "input_config": {"request_rate": rate}}),
        |rate, ms| json!({"request_throughput": {"avg": rate}, "request_latency": {"unit": "ms", "p95": ms}, "input_config": {"loadgen": {"concurrency": rate}}}),
    ];
    let sweeps = formats.map(|format| {
        levels
            .map(|(rate, ms)| format(rate, ms).to_string())
            .join("\n")
    });
    let triton =
        "Request Rate,Inferences/Second,p95 latency\n1,1,500000\n4,4,1900000\n8,8,9000000\n"
            .to_string();
    for sweep in sweeps.into_iter().chain([triton]) {
        let desk = Desk::new();
        desk.write("sweep", &sweep).write(
            "t.yaml",
            "targets: [{workload: m, max_latency: 2.5s, rate: 10}]",
        );
        let report = desk
            .json("recommend sweep --name m --gpu A100-80GB --profile 3g.40gb --targets t.yaml");
        let service = &find(&report, "m")["service"];
        assert_eq!(service["options"][0]["replicas"], 3, "{sweep}");
        assert_eq!(service["triton_config"], Value::Null, "{sweep}");
    }
}

#[test]
fn replicas_that_are_counted_at_a_benchmarks_concurrency_get_the_flag_that_sets_it() {
    let benchmark = json!({"model_id": "m", "max_concurrency": 16, "request_throughput": 5, "p95_e2el_ms": 900});
    let report = Desk::new()
        .write("b.json", benchmark.to_string())
        .write(
            "t.yaml",
            "targets: [{workload: m, max_latency: 2.5s, rate: 10}]",
        )
        .json("recommend b.json --gpu A30 --profile 2g.12gb --targets t.yaml");
    assert_eq!(
        line_for(find(&report, "m"), "vllm"),
        Some("--max-num-seqs 16")
    );
}

/// Two hours of each series, with `value(minute)`.
fn two_hours(series: &str, value: impl Fn(i64) -> f64) -> String {
    (10..130)
        .map(|minute| format!("{series} {} {}\n", value(minute), MARCH + 60 * minute))
        .collect()
}

fn gpu_of(pod: &str) -> String {
    let labels = format!(
        r#"{{UUID="GPU-{pod}",modelName="NVIDIA H100 80GB HBM3",Hostname="n1",namespace="chat",pod="{pod}-0"}}"#
    );
    two_hours(&format!("DCGM_FI_PROF_SM_ACTIVE{labels}"), |_| 0.02)
        + &two_hours(&format!("DCGM_FI_DEV_FB_USED{labels}"), |_| 74_000.0)
}

fn recorded(desk: &Desk, text: String) -> Vec<Row> {
    let prometheus = backfilled(desk, &[text + "# EOF\n"], "");
    desk.ok(&format!(
        "import --prometheus {} --since 2026-03-02 --until 2026-03-02T02:10:00Z --history h.db",
        prometheus.url
    ));
    desk.runs("h.db")
}

#[test]
#[ignore = "needs Prometheus"]
fn through_prometheus_a_quiet_server_shrinks_and_a_full_or_preempting_one_does_not() {
    let server = |pod: &str, target: &str, used: f64, preempted: f64| {
        let config = r#"block_size="16",num_gpu_blocks="64375",gpu_memory_utilization="0.9",sliding_window="None""#;
        [
            gpu_of(pod),
            two_hours(
                &format!("vllm:cache_config_info{{{target},{config}}}"),
                |_| 1.0,
            ),
            two_hours(&format!("vllm:kv_cache_usage_perc{{{target}}}"), |minute| {
                if minute == 70 { used } else { 0.001 }
            }),
            two_hours(
                &format!("vllm:num_preemptions_total{{{target}}}"),
                |minute| if minute > 50 { preempted } else { 0.0 },
            ),
            two_hours(
                &format!("vllm:time_to_first_token_seconds_sum{{{target}}}"),
                |minute| 0.4 * minute as f64,
            ),
            two_hours(
                &format!("vllm:time_to_first_token_seconds_count{{{target}}}"),
                |minute| 10.0 * minute as f64,
            ),
        ]
        .concat()
    };
    let text = [
        server("quiet", r#"instance="10.0.0.7:8000""#, 0.003, 0.0),
        two_hours(
            r#"kube_pod_info{namespace="chat",pod="quiet-0",pod_ip="10.0.0.7"}"#,
            |_| 1.0,
        ),
        server("full", r#"namespace="chat",pod="full-0""#, 0.98, 0.0),
        server("short", r#"namespace="chat",pod="short-0""#, 0.003, 4.0),
    ];
    let desk = Desk::new();
    let runs = recorded(&desk, text.concat());
    let report = desk
        .write("t.yaml", TARGETS)
        .json("recommend --history h.db --targets t.yaml");
    let gists = ["quiet", "full", "short"].map(|name| gist(find(&report, &format!("chat/{name}"))));
    assert_eq!(
        gists,
        [
            "shrink 3g.40gb cache-too-small",
            "keep full llm-busy",
            "keep full llm-busy"
        ]
    );
    assert_eq!(
        candidate(find(&report, "chat/quiet"), "full")["llm"]["first_token_ms"],
        40.0
    );
    let short = runs
        .iter()
        .find(|run| run["workload"] == "chat/short")
        .unwrap();
    let readings: Value = serde_json::from_str(&short["llm"]).unwrap();
    assert_eq!(readings["preemptions"], 4.0);
}

#[test]
#[ignore = "needs ../shared and Prometheus"]
fn shared_scrapes_give_their_capacity() {
    let capacities = [
        ("sglang-0.5.16", 200_000),
        ("sglang-0.5.9", 200_000),
        ("vllm-0.26.0-offload", 1_188_352),
        ("vllm-0.26.0", 1_188_352),
        ("vllm-v0-2024", 73_184),
    ];
    let series = capacities.iter().zip('a'..).map(|((file, _), pod)| {
        let scrape =
            std::fs::read_to_string(shared(&format!("data/llm/scrapes/{file}.prom"))).unwrap();
        let lines = scrape
            .lines()
            .filter(|line| line.starts_with("vllm:") || line.starts_with("sglang:"))
            .filter_map(|line| line.rsplit_once(' '));
        let own = |(series, value): (&str, &str)| {
            two_hours(
                &series.replacen('{', &format!(r#"{{namespace="chat",pod="{pod}-0","#), 1),
                |_| value.parse().unwrap(),
            )
        };
        gpu_of(&pod.to_string()) + &lines.map(own).collect::<String>()
    });
    let runs = recorded(&Desk::new(), series.collect());
    let read: Vec<Value> = runs
        .iter()
        .map(|run| serde_json::from_str(&run["llm"]).unwrap())
        .collect();
    assert_eq!(
        read.iter()
            .map(|server| server["cache_tokens"].as_f64().unwrap())
            .collect::<Vec<_>>(),
        capacities.map(|(_, tokens)| f64::from(tokens))
    );
    assert_eq!(read[3]["max_len"], 8192.0);
}

/// The cache that migtune predicts for a server with another log's budget. A slice's own total stands for that budget.
fn predicted(log: &Row, budget_mib: f64, target: &str) -> f64 {
    let total = if log["total_gib"].is_empty() {
        79.25
    } else {
        number(log, "total_gib")
    } * 1024.0;
    let server = json!({"engine": "vllm", "cache_tokens": number(log, "kv_tokens"), "peak_use": 0.0, "is_fp8": log["kv_cache_dtype"].starts_with("fp8")});
    let run = |profile, mib: f64, day| json!({"workload": "w", "gpu": "A100-80GB", "profile": profile, "outcome": "running", "memory_total_mib": mib, "started_at": day});
    let mut now = run(
        "full",
        total * number(log, "gpu_memory_utilization"),
        "2026-03-02",
    );
    now["llm"] = server.to_string().into();
    let desk = Desk::new();
    let config = json!({"torch_dtype": log["dtype"], "num_hidden_layers": number(log, "layers"), "num_key_value_heads": number(log, "kv_heads"), "head_dim": number(log, "head_dim")});
    desk.write(
        "runs.json",
        json!([run("3g.40gb", budget_mib, "2026-03-01"), now]).to_string(),
    )
    .write("config.json", config.to_string());
    let report = desk
        .write("t.yaml", format!("targets: [{{workload: w, {target}}}]"))
        .json("recommend runs.json --targets t.yaml");
    candidate(&report["recommendations"][0], "3g.40gb")["llm"]["cache_tokens"]
        .as_f64()
        .unwrap()
}

#[test]
#[ignore = "needs ../shared"]
fn shared_start_up_logs_match_their_models_shape_and_each_others_budget() {
    let mut logs = rows(&std::fs::read_to_string(shared("data/llm/vllm-startup.csv")).unwrap());
    logs.retain(|log| log["tp"] == "1" && !log["kv_tokens"].is_empty());
    let shaped: Vec<_> = logs
        .iter()
        .filter(|log| !log["layers"].is_empty() && !log["kv_gib"].is_empty())
        .collect();
    let mut worst: f64 = 0.0;
    for log in &shaped {
        // Taking half the cache's bytes away must take half its tokens.
        let budget = number(log, "total_gib") * number(log, "gpu_memory_utilization");
        let half = number(log, "kv_gib") / 2.0;
        let left = predicted(log, (budget - half) * 1024.0, "model_config: config.json")
            / number(log, "kv_tokens");
        let error = 2.0 * (1.0 - left) - 1.0;
        assert!(error.abs() < 0.01, "{}: {error}", log["model"]);
        worst = worst.max(error.abs());
    }
    let pair: Vec<_> = logs
        .iter()
        .filter(|log| log["model"] == "Qwen2-7B-Instruct")
        .collect();
    let errors = [(pair[0], pair[1]), (pair[1], pair[0])].map(|(from, to)| {
        let mut from = from.clone();
        from.extend(
            ["layers", "kv_heads", "head_dim"].map(|key| (key.to_string(), "1".to_string())),
        );
        predicted(
            &from,
            79.25 * 1024.0 * number(to, "gpu_memory_utilization"),
            "kv_bytes_per_token: 57344",
        ) / number(to, "kv_tokens")
            - 1.0
    });
    println!(
        "{} shapes within {:.2}%; budgets {errors:?}",
        shaped.len(),
        100.0 * worst
    );
    assert!(shaped.len() > 20, "{errors:?}");
    assert!(errors.iter().all(|error| error.abs() < 0.01), "{errors:?}");
}
