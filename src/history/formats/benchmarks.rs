//! The results of Triton's perf_analyzer and of vLLM's serving benchmark. Neither says which GPU it ran on.

use std::io::Read;

use clap::Args;
use serde_json::{Map, Value};

use super::{
    Context,
    cells::{Fault, RunBuilder},
    numbers::DecimalMark,
    table::Source,
};
use crate::{
    error::Result,
    model::{Run, run::COLUMNS, units},
};

/// What a benchmark's file does not say.
#[derive(Debug, Clone, Default, Args)]
#[command(next_help_heading = "Benchmark files")]
pub(crate) struct BenchmarkFlags {
    /// The profile that a perf_analyzer or vLLM benchmark ran on
    #[arg(long, value_name = "PROFILE")]
    profile: Option<String>,
    /// The workload that it measured [default: vLLM's model, or the file's name]
    #[arg(long, value_name = "NAME")]
    name: Option<String>,
    /// The latency to use: p50, p90, p95, p99 or mean [default: p95]
    #[arg(long, value_name = "STATISTIC", value_parser = ["p50", "p90", "p95", "p99", "mean"], hide_possible_values = true)]
    latency: Option<String>,
    /// Use vLLM's time to the first token, not to the end of the request
    #[arg(long)]
    first_token: bool,
    /// The batch size of each of perf_analyzer's requests (its -b) [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    request_batch_size: Option<u16>,
}

/// One load level. Requests in flight are what a server batches, so they stand for the batch size.
struct Level<'a> {
    workload: &'a str,
    in_flight: Option<f64>,
    throughput: f64,
    latency_ms: f64,
}

impl BenchmarkFlags {
    fn statistic(&self) -> &str {
        self.latency.as_deref().unwrap_or("p95")
    }

    fn run(&self, level: &Level, builder: &mut RunBuilder) -> Result<Run, Fault> {
        let profile = self
            .profile
            .as_deref()
            .ok_or(("profile", "a benchmark does not say what it ran on; give --profile and --gpu".into()))?;
        let in_flight = level.in_flight.map(|count| count.to_string()).unwrap_or_default();
        let [throughput, latency] = [level.throughput, level.latency_ms].map(|number| number.to_string());
        let workload = self.name.as_deref().unwrap_or(level.workload);
        let cells = [
            ("workload", workload),
            ("profile", profile),
            ("batch_size", &in_flight),
            ("throughput", &throughput),
            ("latency_ms", &latency),
        ];
        let mut run = Run::default();
        for (column, text) in cells
            .into_iter()
            .filter_map(|(name, text)| Some((COLUMNS.iter().find(|column| column.name == name)?, text)))
        {
            builder.set(&mut run, column, text)?;
        }
        builder.finish(&mut run).map(|()| run)
    }
}

pub(super) const PERF_ANALYZER_COLUMN: &str = "inferences_second";

pub(super) fn perf_analyzer(name: &str, source: Source<impl Read>, context: Context) -> Result<Vec<Run>> {
    let (mut table, flags) = (source.table(PERF_ANALYZER_COLUMN)?, context.benchmark);
    let latency = format!("{}_latency", flags.statistic().replace("mean", "avg"));
    let columns = [
        ("concurrency", "run it with --concurrency-range"),
        (PERF_ANALYZER_COLUMN, ""),
        (&latency, "choose another with --latency"),
    ];
    let positions = columns.iter().map(|(column, mend)| {
        table.position(column)?.ok_or_else(|| table.error(column, format!("is missing; {mend}")))
    });
    let positions = positions.collect::<Result<Vec<_>>>()?;
    let mark = DecimalMark::infer(table.delimiter, table.sample.iter().flatten());
    let workload = std::path::Path::new(name).file_stem().unwrap_or_default().to_string_lossy();
    let (mut builder, mut runs, mut row) =
        (RunBuilder::new(context, DecimalMark::Seen('.')), Vec::new(), csv::StringRecord::new());
    while table.next(&mut row)? {
        let number = |at: usize| {
            let text = row.get(positions[at]).unwrap_or("").trim();
            let read = mark.parse(text).and_then(|number| units::in_range(number.ok_or("is not a number")?));
            read.map_err(|cause| table.error(columns[at].0, format!("{text:?} {cause}")))
        };
        let in_flight = Some(number(0)? * f64::from(flags.request_batch_size.unwrap_or(1)));
        let level = Level { workload: &workload, in_flight, throughput: number(1)?, latency_ms: number(2)? / 1000.0 };
        runs.push(flags.run(&level, &mut builder).map_err(|(column, cause)| table.error(column, cause))?);
    }
    tracing::info!("{name}: latency is the {} of whole requests", flags.statistic());
    Ok(runs)
}

pub(super) fn is_vllm(fields: &Map<String, Value>) -> bool {
    fields.contains_key("request_throughput")
}

pub(super) fn vllm(
    result: &Map<String, Value>,
    builder: &mut RunBuilder,
    flags: &BenchmarkFlags,
) -> Result<Run, Fault> {
    let number = |key: &str| result.get(key)?.as_f64();
    let (span, meaning) =
        if flags.first_token { ("ttft", "the time to the first token") } else { ("e2el", "whole requests") };
    let key = format!("{}_{span}_ms", flags.statistic());
    let latency_ms = number(&key).or_else(|| number(&key.replace("p50", "median"))).ok_or_else(|| {
        let others: Vec<_> = result.keys().filter(|key| key.ends_with("_ttft_ms") || key.ends_with("_e2el_ms")).map(String::as_str).collect();
        let mend = "run it with `--percentile-metrics ttft,e2el --metric-percentiles 95`, or choose with --latency and --first-token";
        ("latency_ms", format!("there is no {key}, only {}; {mend}", others.join(", ")))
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
