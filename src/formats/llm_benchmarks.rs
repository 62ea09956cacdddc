//! The JSON of the serving benchmarks of vLLM and SGLang, of genai-perf and of AIPerf.

use std::{borrow::Cow, sync::LazyLock};

use itertools::Itertools;
use regex::{Captures, Regex};
use serde_json::Value;

use super::{
    benchmarks::{BenchmarkSetup, Level},
    cells::{Fault, RunBuilder},
    json::Record,
};
use crate::model::{
    Run,
    llm::{Engine, LlmServer},
};

/// Where each of them keeps a fact, as JSON pointers.
const MODEL: [&str; 7] = [
    "/input_config/models/items/0/name",
    "/input_config/models/0",
    "/model_id",
    "/server_info/model_path",
    "/input_config/model/0",
    "/input_config/model_names/0",
    "/input_config/endpoint/model_names/0",
];
const THROUGHPUT: [&str; 2] = ["/request_throughput", "/request_throughput/avg"];
const IN_FLIGHT: [&str; 4] = [
    "/max_concurrency",
    "/input_config/concurrency",
    "/input_config/perf_analyzer/stimulus/concurrency",
    "/input_config/loadgen/concurrency",
];
const RATE: [&str; 4] = [
    "/request_rate",
    "/input_config/request_rate",
    "/input_config/perf_analyzer/stimulus/request_rate",
    "/input_config/loadgen/request_rate",
];

pub(crate) fn is_result(fields: &Record) -> bool {
    fields.contains_key("request_throughput")
}

fn number(result: &Value, places: &[&str]) -> Option<f64> {
    places
        .iter()
        .find_map(|place| result.pointer(place)?.as_f64())
}

/// Python writes numbers that JSON lacks, and SGLang's request rate is `Infinity` unless one is set.
pub(crate) fn as_json(text: &str) -> Cow<'_, str> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"("(?:[^"\\]|\\.)*")|-?Infinity|NaN"#).expect("valid pattern")
    });
    if !text.contains("\"request_throughput\"") {
        return text.into();
    }
    TOKEN.replace_all(text, |found: &Captures| {
        found
            .get(1)
            .map_or("null", |quoted| quoted.as_str())
            .to_string()
    })
}

/// The requests in flight and the rate. From 0.13, AIPerf has them for each phase, and a warm-up's are not measured.
fn load(result: &Value) -> Result<(Option<f64>, Option<f64>), Fault> {
    let Some(phases) = result
        .pointer("/input_config/phases")
        .and_then(Value::as_array)
    else {
        return Ok((number(result, &IN_FLIGHT), number(result, &RATE)));
    };
    let is_warm_up = |phase: &Value| {
        phase["exclude_from_results"] == true
            || phase["kind"] == "warmup"
            || phase["name"] == "warmup"
    };
    let loads = phases
        .iter()
        .filter(|phase| !is_warm_up(phase))
        .map(|phase| (phase["concurrency"].as_f64(), phase["rate"].as_f64()));
    loads.dedup().exactly_one().map_err(|_| {
        (
            "phases",
            "its figures are not of one load; run one profiling phase at a time".into(),
        )
    })
}

fn latency_ms(result: &Value, statistic: &str, first_token: bool) -> Option<f64> {
    let (spans, nested) = if first_token {
        (&["ttft"][..], "time_to_first_token")
    } else {
        (&["e2el", "e2e_latency"][..], "request_latency")
    };
    let names = [statistic.to_string(), statistic.replace("p50", "median")];
    let flat = spans
        .iter()
        .flat_map(|span| names.iter().map(move |name| format!("{name}_{span}_ms")));
    let in_ms = result[nested]["unit"] == "ms";
    let of_nested = || {
        result[nested][statistic.replace("mean", "avg").replace("median", "p50")]
            .as_f64()
            .filter(|_| in_ms)
    };
    flat.into_iter()
        .find_map(|key| result[key].as_f64())
        .or_else(of_nested)
}

fn no_latency(fields: &Record, statistic: &str) -> Fault {
    let is_latency = |key: &&String| {
        ["_ttft_ms", "_e2el_ms", "_e2e_latency_ms"]
            .iter()
            .any(|end| key.ends_with(end))
    };
    let others: Vec<_> = fields
        .keys()
        .filter(is_latency)
        .map(String::as_str)
        .collect();
    let only = if others.is_empty() {
        String::new()
    } else {
        format!(", only {}", others.join(", "))
    };
    let fix = "choose with --latency and --first-token, or run vLLM's with `--percentile-metrics ttft,e2el --metric-percentiles 95`";
    (
        "latency_ms",
        format!("there is no {statistic} of latency in ms{only}; {fix}"),
    )
}

fn engine(result: &Value) -> Engine {
    match result["backend"].as_str() {
        Some(backend) if backend.starts_with("sglang") => Engine::Sglang,
        _ if result.get("model_id").is_some() || result["backend"] == "vllm" => Engine::Vllm,
        _ => Engine::Unknown,
    }
}

pub(crate) fn run(
    fields: &Record,
    builder: &mut RunBuilder,
    flags: &BenchmarkSetup,
) -> Result<Run, Fault> {
    let result = &Value::Object(fields.clone());
    // SGLang's has no 95th percentile of its own accord, and the 99th errs on the safe side.
    let statistics = [flags.statistic()]
        .into_iter()
        .chain((flags.latency.is_none() && engine(result) == Engine::Sglang).then_some("p99"));
    let found = statistics
        .into_iter()
        .find_map(|name| Some((name, latency_ms(result, name, flags.first_token)?)));
    let (statistic, latency_ms) = found.ok_or_else(|| no_latency(fields, flags.statistic()))?;
    let is_short = number(result, &["/completed"])
        .zip(number(result, &["/num_prompts"]))
        .is_some_and(|(done, sent)| done < sent);
    if is_short || number(result, &["/error_request_count/avg"]) > Some(0.0) {
        return Err((
            "completed",
            "some requests failed, so its figures flatter it; run it again at a lower load".into(),
        ));
    }
    if result["was_cancelled"] == true {
        return Err((
            "was_cancelled",
            "it was stopped before its end; run it again".into(),
        ));
    }
    let workload = MODEL
        .iter()
        .find_map(|place| result.pointer(place)?.as_str())
        .or(flags.name.as_deref());
    let (in_flight, rate) = load(result)?;
    let level = Level {
        workload: workload.ok_or(("workload", "it does not name its model; give --name".into()))?,
        in_flight,
        rate,
        items: None,
        cells: Vec::new(),
        throughput: number(result, &THROUGHPUT)
            .ok_or(("throughput", "request_throughput is not a number".into()))?,
        latency_ms,
    };
    let llm = Some(
        LlmServer {
            engine: engine(result),
            ..LlmServer::default()
        }
        .to_string()
        .into(),
    );
    let (run, meaning) = (
        flags.run(&level, builder)?,
        if flags.first_token {
            "the time to the first token"
        } else {
            "whole requests"
        },
    );
    tracing::info!(
        "{}: throughput is in requests, and latency is the {statistic} of {meaning}",
        run.workload
    );
    Ok(Run { llm, ..run })
}
