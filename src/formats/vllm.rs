//! The JSON of vLLM's serving benchmark.

use serde_json::{Map, Value};

use super::{
    benchmarks::{BenchmarkSetup, Level},
    cells::{Fault, RunBuilder},
};
use crate::{error::Result, model::Run};

pub(crate) fn is_result(fields: &Map<String, Value>) -> bool {
    fields.contains_key("request_throughput")
}

pub(crate) fn run(result: &Map<String, Value>, builder: &mut RunBuilder, flags: &BenchmarkSetup) -> Result<Run, Fault> {
    let number = |key: &str| result.get(key)?.as_f64();
    let (span, meaning) =
        if flags.first_token { ("ttft", "the time to the first token") } else { ("e2el", "whole requests") };
    let key = format!("{}_{span}_ms", flags.statistic());
    let latency_ms = number(&key).or_else(|| number(&key.replace("p50", "median"))).ok_or_else(|| {
        let others: Vec<_> = result.keys().filter(|key| key.ends_with("_ttft_ms") || key.ends_with("_e2el_ms")).map(String::as_str).collect();
        let fix = "run it with `--percentile-metrics ttft,e2el --metric-percentiles 95`, or choose with --latency and --first-token";
        ("latency_ms", format!("there is no {key}, only {}; {fix}", others.join(", ")))
    })?;
    if number("completed").zip(number("num_prompts")).is_some_and(|(completed, sent)| completed < sent) {
        return Err((
            "completed",
            "some requests failed, so its figures flatter it; run it again at a lower load".into(),
        ));
    }
    let workload = result.get("model_id").and_then(Value::as_str).unwrap_or("");
    let throughput = number("request_throughput").ok_or(("throughput", "request_throughput is not a number".into()))?;
    let run = flags.run(&Level { workload, in_flight: number("max_concurrency"), throughput, latency_ms }, builder)?;
    tracing::info!(
        "{}: throughput is in requests, and latency is the {} of {meaning}",
        run.workload,
        flags.statistic()
    );
    Ok(run)
}
