//! The CSV of Triton's perf_analyzer.

use super::{Context, benchmarks::Level, cells::RunBuilder, numbers::DecimalMark, table::Source, units};
use crate::{error::Result, model::Run};

pub(crate) const KEY_COLUMN: &str = "inferences_second";

pub(crate) fn read(name: &str, source: Source, context: Context) -> Result<Vec<Run>> {
    let (mut table, flags) = (source.table(KEY_COLUMN)?, context.benchmark);
    let latency = format!("{}_latency", flags.statistic().replace("mean", "avg"));
    let is_by_rate = table.position("request_rate")?.is_some();
    let columns = [
        (
            if is_by_rate { "request_rate" } else { "concurrency" },
            "run it with --concurrency-range or --request-rate-range",
        ),
        (KEY_COLUMN, ""),
        (&latency, "choose another with --latency"),
    ];
    let positions = columns
        .iter()
        .map(|(column, fix)| table.position(column)?.ok_or_else(|| table.error(column, format!("is missing; {fix}"))));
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
        let load = number(0)?;
        let in_flight = (!is_by_rate).then(|| load * f64::from(flags.request_batch_size.unwrap_or(1)));
        let level = Level {
            workload: &workload,
            in_flight,
            rate: is_by_rate.then_some(load),
            throughput: number(1)?,
            latency_ms: number(2)? / 1000.0,
        };
        runs.push(flags.run(&level, &mut builder).map_err(|(column, cause)| table.error(column, cause))?);
    }
    tracing::info!("{name}: latency is the {} of whole requests", flags.statistic());
    Ok(runs)
}
