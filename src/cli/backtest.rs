//! `migtune backtest`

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
};

#[derive(Args)]
pub(super) struct Arguments {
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

pub(super) async fn run(
    Arguments {
        sources,
        benchmark,
        workload,
        gpu,
        confidence,
        output,
    }: Arguments,
) -> Result<()> {
    let advisor = sources.advisor()?;
    let query = sources.dated(Query {
        workload,
        gpu,
        confidence,
        ..Query::default()
    })?;
    let context = SourceContext {
        benchmark: &benchmark.setup(),
        ..advisor.context(query.gpu.as_deref())
    };
    let (workloads, _) = sources.workloads(context).await?;
    let backtest = advisor.backtest(workloads, &query)?;
    let (scores, gate) = (backtest.scores(), &backtest.gate);
    if scores.is_empty() && backtest.track_records.is_empty() {
        return Err(Error::NotFound(
            "no workload has runs on two sizes that agree, so there is nothing to hide".into(),
        ));
    }
    if let TableOrJson::Json = output {
        return output::print_json(
            &serde_json::json!({ "scores": scores, "memory_gate": gate, "mps": backtest.mps_score(), "track_records": backtest.track_records }),
        );
    }
    let rows = scores.iter().map(|s| {
        let [median, p90, held, missed, savings] = [
            s.median_error,
            s.p90_error,
            s.bound_held,
            Some(s.targets_missed),
            s.savings,
        ]
        .map(|part| cell(part, percent));
        [
            s.scenario.into(),
            s.method.into(),
            s.cases.to_string(),
            median,
            p90,
            held,
            missed,
            savings,
        ]
    });
    let table = output::table(
        [
            "SIZES SHOWN",
            "METHOD",
            "CASES",
            "MEDIAN ERROR",
            "P90 ERROR",
            "BOUND HELD",
            "MISSED",
            "SAVINGS",
        ],
        rows,
    );
    output::print(|out| {
        writeln!(out, "{table}\n\n{LEGEND}")?;
        for (model, record) in &backtest.track_records {
            writeln!(out, "\n{}", record.sentence(model))?;
        }
        if let Some(mps) = backtest.mps_score() {
            let (cases, high, error) =
                (mps.cases, percent(mps.too_high), percent(mps.median_error));
            writeln!(
                out,
                "\nMPS throughput from one-client runs: too high in {high} of {cases} cases, median error {error}."
            )?;
        }
        if gate.out_of_memory_runs > 0 {
            let (allowed, all) = (gate.allowed, gate.out_of_memory_runs);
            writeln!(
                out,
                "\nMemory gate: it would have allowed {allowed} of the {all} out-of-memory runs whose workload has a known peak."
            )?;
        }
        Ok(())
    })
}
