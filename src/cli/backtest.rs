//! `migtune backtest`: its flags, and its table and JSON. It knows nothing of how a method is scored.

use clap::Args;

use super::{
    flags::benchmark::BenchmarkFlags,
    output::{self, TableOrJson, cell, percent},
    sources::Sources,
};
use crate::{
    advisor::Query,
    error::{Error, Result},
    formats::SourceContext,
    tuning::backtest::{Backtest, MethodScore},
};

// The flags of `migtune backtest`. A doc comment here would become a part of its help.
#[derive(Args)]
pub(super) struct BacktestArguments {
    /// Only workloads with this name, or that match this glob
    #[arg(long, value_name = "GLOB")]
    workload: Option<String>,
    /// Only this GPU model. Also the model of rows that name none, or an ambiguous one
    #[arg(long, value_name = "MODEL")]
    gpu: Option<String>,
    /// The chance that a bound holds, from 0.5 to 0.999 [default: 0.9]
    #[arg(long, value_name = "P", value_parser = crate::formats::units::part)]
    confidence: Option<f64>,
    /// The form of the result
    #[arg(long, short, value_name = "FORMAT", default_value = "table")]
    output: TableOrJson,
    #[command(flatten)]
    sources: Sources,
    #[command(flatten)]
    benchmark: BenchmarkFlags,
}

const LEGEND: &str = "\
error    |estimate / measured - 1| on the hidden sizes
missed   how often the size chosen for a slowdown target (1.1x to 5x) misses it
savings  GPU share freed, as a part of what perfect knowledge would free
The peers' rules take no target, and are scored only on workloads that have the readings they need.";

const HEADINGS: [&str; 8] = [
    "SIZES SHOWN",
    "METHOD",
    "CASES",
    "MEDIAN ERROR",
    "P90 ERROR",
    "BOUND HELD",
    "MISSED",
    "SAVINGS",
];

pub(super) async fn run(arguments: BacktestArguments) -> Result<()> {
    let sources = arguments.sources;
    let advisor = sources.advisor()?;
    let query = sources.dated(Query {
        workload: arguments.workload,
        gpu: arguments.gpu,
        confidence: arguments.confidence,
        ..Query::default()
    })?;
    let context = SourceContext {
        benchmark: &arguments.benchmark.setup(),
        ..advisor.context(query.gpu.as_deref())
    };
    let (workloads, _) = sources.workloads(context).await?;
    let backtest = advisor.backtest(workloads, &query)?;
    let scores = backtest.scores();
    if scores.is_empty() && backtest.track_records.is_empty() {
        return Err(Error::NotFound(
            "no workload has runs on two sizes that agree, so there is nothing to hide".into(),
        ));
    }
    match arguments.output {
        TableOrJson::Json => output::print_json(&serde_json::json!({
            "scores": scores,
            "memory_gate": backtest.gate,
            "mps": backtest.mps_score(),
            "track_records": backtest.track_records,
        })),
        TableOrJson::Table => print_table(&scores, &backtest),
    }
}

fn table_row(score: &MethodScore) -> [String; HEADINGS.len()] {
    [
        score.scenario.into(),
        score.method.into(),
        score.cases.to_string(),
        cell(score.median_error, percent),
        cell(score.p90_error, percent),
        cell(score.bound_held, percent),
        percent(score.targets_missed),
        cell(score.savings, percent),
    ]
}

/// Prints the scores, and then a sentence on each further test that had any cases.
fn print_table(scores: &[MethodScore], backtest: &Backtest) -> Result<()> {
    let table = output::table(HEADINGS, scores.iter().map(table_row));
    output::print(|out| {
        writeln!(out, "{table}\n\n{LEGEND}")?;
        for (model, record) in &backtest.track_records {
            writeln!(out, "\n{}", record.sentence(model))?;
        }
        if let Some(mps) = backtest.mps_score() {
            writeln!(
                out,
                "\nMPS throughput from one-client runs: too high in {} of {} cases, median error {}.",
                percent(mps.too_high),
                mps.cases,
                percent(mps.median_error)
            )?;
        }
        let gate = &backtest.gate;
        if gate.out_of_memory_runs > 0 {
            writeln!(
                out,
                "\nMemory gate: it would have allowed {} of the {} out-of-memory runs whose workload has a known peak.",
                gate.allowed, gate.out_of_memory_runs
            )?;
        }
        Ok(())
    })
}
