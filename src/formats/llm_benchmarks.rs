//! Reads the JSON results of the serving benchmarks of vLLM and SGLang, of genai-perf and of AIPerf. This module does
//! not know which GPU a benchmark ran on.

use std::{borrow::Cow, sync::LazyLock};

use itertools::Itertools;
use regex::{Captures, Regex};
use serde_json::Value;

use super::{
    benchmarks::{BenchmarkSetup, LoadLevel},
    cells::{ColumnFault, RunBuilder},
    json::JsonObject,
};
use crate::model::{
    Run,
    llm::{Engine, LlmServer},
};

// Each list has the JSON pointers at which the benchmarks keep one fact. The first that has a value counts.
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

/// Whether a record is the result of one of these benchmarks.
pub(crate) fn is_result(fields: &JsonObject) -> bool {
    fields.contains_key("request_throughput")
}

/// The number at the first of `places` that has one.
fn number(result: &Value, places: &[&str]) -> Option<f64> {
    places
        .iter()
        .find_map(|place| result.pointer(place)?.as_f64())
}

/// A benchmark's text with `null` for each `Infinity` and `NaN`, which Python writes and JSON lacks. SGLang's request
/// rate is `Infinity` unless one is set. Any other text is left as it is.
pub(crate) fn as_json(text: &str) -> Cow<'_, str> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"("(?:[^"\\]|\\.)*")|-?Infinity|NaN"#).expect("valid pattern")
    });
    if !text.contains("\"request_throughput\"") {
        return text.into();
    }
    // Strings are matched too, so that these words stay as they are within one.
    TOKEN.replace_all(text, |found: &Captures| match found.get(1) {
        Some(quoted) => quoted.as_str().to_string(),
        None => "null".to_string(),
    })
}

/// The load that a benchmark put on its server.
#[derive(PartialEq)]
struct OfferedLoad {
    in_flight: Option<f64>,
    /// Requests per second.
    rate: Option<f64>,
}

fn is_warm_up(phase: &Value) -> bool {
    phase["exclude_from_results"] == true || phase["kind"] == "warmup" || phase["name"] == "warmup"
}

/// From 0.13, AIPerf has a load for each phase. All but the warm-ups are measured together, so they must have one load.
fn offered_load(result: &Value) -> Result<OfferedLoad, ColumnFault> {
    let Some(Value::Array(phases)) = result.pointer("/input_config/phases") else {
        return Ok(OfferedLoad {
            in_flight: number(result, &IN_FLIGHT),
            rate: number(result, &RATE),
        });
    };
    let measured = phases.iter().filter(|phase| !is_warm_up(phase));
    let loads = measured.map(|phase| OfferedLoad {
        in_flight: phase["concurrency"].as_f64(),
        rate: phase["rate"].as_f64(),
    });
    let cause = "its figures are not of one load; run one profiling phase at a time";
    loads
        .dedup()
        .exactly_one()
        .map_err(|_| ColumnFault::new("phases", cause))
}

/// vLLM and SGLang have keys such as `p95_e2el_ms`.
fn flat_latency_ms(result: &Value, statistic: &str, first_token: bool) -> Option<f64> {
    let spans: &[&str] = if first_token {
        &["ttft"]
    } else {
        &["e2el", "e2e_latency"]
    };
    let other_spelling = statistic.replace("p50", "median");
    for span in spans {
        for name in [statistic, &other_spelling] {
            if let Some(ms) = result[format!("{name}_{span}_ms")].as_f64() {
                return Some(ms);
            }
        }
    }
    None
}

/// genai-perf and AIPerf have an object of statistics, with its unit. None for any unit but milliseconds.
fn nested_latency_ms(result: &Value, statistic: &str, first_token: bool) -> Option<f64> {
    let span = if first_token {
        "time_to_first_token"
    } else {
        "request_latency"
    };
    let statistics = &result[span];
    if statistics["unit"] != "ms" {
        return None;
    }
    statistics[statistic.replace("mean", "avg").replace("median", "p50")].as_f64()
}

/// A benchmark's latency, and which statistic it is.
struct LatencyStatistic<'a> {
    name: &'a str,
    ms: f64,
}

/// None if the result lacks the statistic that the flags ask for.
fn latency<'a>(result: &Value, flags: &'a BenchmarkSetup) -> Option<LatencyStatistic<'a>> {
    let mut names = vec![flags.statistic()];
    if flags.latency.is_none() && engine(result) == Engine::Sglang {
        // SGLang's benchmark has no 95th percentile of its own accord, and the 99th errs on the safe side.
        names.push("p99");
    }
    for name in names {
        for read in [flat_latency_ms, nested_latency_ms] {
            if let Some(ms) = read(result, name, flags.first_token) {
                return Some(LatencyStatistic { name, ms });
            }
        }
    }
    None
}

/// The fault of a result that lacks `statistic`, with the latencies that the result does have.
fn no_latency(fields: &JsonObject, statistic: &str) -> ColumnFault {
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
    ColumnFault::new(
        "latency_ms",
        format!("there is no {statistic} of latency in ms{only}; {fix}"),
    )
}

fn engine(result: &Value) -> Engine {
    let backend = result["backend"].as_str().unwrap_or("");
    if backend.starts_with("sglang") {
        Engine::Sglang
    } else if backend == "vllm" || result.get("model_id").is_some() {
        Engine::Vllm
    } else {
        Engine::Unknown
    }
}

/// False if the result does not say.
fn has_failed_requests(result: &Value) -> bool {
    let completed = number(result, &["/completed"]);
    let sent = number(result, &["/num_prompts"]);
    if let (Some(completed), Some(sent)) = (completed, sent)
        && completed < sent
    {
        return true;
    }
    number(result, &["/error_request_count/avg"]).is_some_and(|errors| errors > 0.0)
}

/// Refuses a benchmark that did not serve all its requests.
fn check_complete(result: &Value) -> Result<(), ColumnFault> {
    if has_failed_requests(result) {
        let cause = "some requests failed, so its figures flatter it; run it again at a lower load";
        return Err(ColumnFault::new("completed", cause));
    }
    if result["was_cancelled"] == true {
        return Err(ColumnFault::new(
            "was_cancelled",
            "it was stopped before its end; run it again",
        ));
    }
    Ok(())
}

/// The run that a result stands for. Its workload is the model that was served, unless a flag names another.
pub(crate) fn run(
    fields: &JsonObject,
    builder: &mut RunBuilder,
    flags: &BenchmarkSetup,
) -> Result<Run, ColumnFault> {
    let result = &Value::Object(fields.clone());
    let Some(latency) = latency(result, flags) else {
        return Err(no_latency(fields, flags.statistic()));
    };
    check_complete(result)?;
    let load = offered_load(result)?;
    let model = MODEL
        .iter()
        .find_map(|place| result.pointer(place)?.as_str());
    let Some(workload) = model.or(flags.name.as_deref()) else {
        return Err(ColumnFault::new(
            "workload",
            "it does not name its model; give --name",
        ));
    };
    let Some(throughput) = number(result, &THROUGHPUT) else {
        return Err(ColumnFault::new(
            "throughput",
            "request_throughput is not a number",
        ));
    };
    let level = LoadLevel {
        workload,
        in_flight: load.in_flight,
        rate: load.rate,
        throughput,
        latency_ms: latency.ms,
        items: None,
        cells: Vec::new(),
    };
    let mut run = flags.run(&level, builder)?;
    let server = LlmServer {
        engine: engine(result),
        ..LlmServer::default()
    };
    run.llm = Some(server.to_string().into());

    let span = if flags.first_token {
        "the time to the first token"
    } else {
        "whole requests"
    };
    tracing::info!(
        "{}: throughput is in requests, and latency is the {} of {span}",
        run.workload,
        latency.name
    );
    Ok(run)
}
