//! The CSV of Triton's perf_analyzer.

use super::{
    SourceContext,
    benchmarks::Level,
    cells::RunBuilder,
    numbers::DecimalMark,
    table::{Source, Table},
    units,
};
use crate::{
    error::Result,
    model::{Run, run::COLUMNS},
};

pub(crate) const KEY_COLUMN: &str = "inferences_second";

/// A script that joins several files adds columns that tell them apart.
const BATCH_COLUMNS: [&str; 7] = [
    "batch_size",
    "client_batch_size",
    "batch",
    "batchsize",
    "bs",
    "b",
    "request_batch_size",
];
const MODEL_COLUMNS: [&str; 3] = ["model", "model_name", "workload"];
/// perf_analyzer's own headings have one of these words.
const OWN_WORDS: [&str; 9] = [
    "latency", "client", "server", "network", "avg", "max", "total", "request", "response",
];
/// They have none of these.
const SETTING_WORDS: [&str; 5] = ["batch", "size", "instance", "instances", "length"];

/// The added columns that a run has too, each with its place. It warns of any other that may change a row's meaning.
fn added_columns(table: &Table) -> Vec<(usize, &'static str)> {
    let has_word = |name: &str, words: &[&str]| name.split('_').any(|word| words.contains(&word));
    let is_read = |name: &str| {
        ["", "concurrency", KEY_COLUMN].contains(&name)
            || BATCH_COLUMNS.contains(&name)
            || (has_word(name, &OWN_WORDS) && !has_word(name, &SETTING_WORDS))
    };
    let mut added = Vec::new();
    for (at, name) in table
        .columns
        .iter()
        .enumerate()
        .filter(|(_, name)| !is_read(name))
    {
        let name = if MODEL_COLUMNS.contains(&name.as_str()) {
            "workload"
        } else {
            name
        };
        match COLUMNS.iter().find(|column| column.name == name) {
            Some(column) => added.push((at, column.name)),
            None => {
                tracing::warn!(
                    "{}",
                    table.error(
                        name,
                        "is ignored, so rows that differ only in it count as repeats"
                    )
                )
            }
        }
    }
    added
}

pub(crate) fn read(name: &str, source: Source, context: SourceContext) -> Result<Vec<Run>> {
    let (mut table, flags) = (source.table(KEY_COLUMN)?, context.benchmark);
    let latency = format!("{}_latency", flags.statistic().replace("mean", "avg"));
    let is_by_rate = table.position("request_rate")?.is_some();
    let batch = BATCH_COLUMNS
        .into_iter()
        .find(|name| table.columns.iter().any(|column| column == name));
    let mut columns = vec![
        (
            if is_by_rate {
                "request_rate"
            } else {
                "concurrency"
            },
            "run it with --concurrency-range or --request-rate-range",
        ),
        (KEY_COLUMN, ""),
        (&latency, "choose another with --latency"),
    ];
    columns.extend(batch.map(|name| (name, "")));
    let added = added_columns(&table);
    let positions = columns.iter().map(|(column, fix)| {
        table
            .position(column)?
            .ok_or_else(|| table.error(column, format!("is missing; {fix}")))
    });
    let positions = positions.collect::<Result<Vec<_>>>()?;
    let mark = DecimalMark::infer(table.delimiter, table.sample.iter().flatten());
    let workload = std::path::Path::new(name)
        .file_stem()
        .unwrap_or_default()
        .to_string_lossy();
    let (mut builder, mut runs, mut row) = (
        RunBuilder::new(context, DecimalMark::Seen('.')),
        Vec::new(),
        csv::StringRecord::new(),
    );
    while table.next(&mut row)? {
        let number = |at: usize| {
            let text = row.get(positions[at]).unwrap_or("").trim();
            let read = mark
                .parse(text)
                .and_then(|number| units::in_range(number.ok_or("is not a number")?));
            read.map_err(|cause| table.error(columns[at].0, format!("{text:?} {cause}")))
        };
        let (load, items) = (number(0)?, batch.map(|_| number(3)).transpose()?);
        let in_flight = (!is_by_rate).then(|| {
            load * items
                .or(flags.request_batch_size.map(f64::from))
                .unwrap_or(1.0)
        });
        let level = Level {
            workload: &workload,
            in_flight,
            rate: is_by_rate.then_some(load),
            throughput: number(1)?,
            latency_ms: number(2)? / 1000.0,
            items,
            cells: added
                .iter()
                .filter_map(|(at, name)| {
                    Some((*name, row.get(*at).filter(|text| !text.trim().is_empty())?))
                })
                .collect(),
        };
        runs.push(
            flags
                .run(&level, &mut builder)
                .map_err(|(column, cause)| table.error(column, cause))?,
        );
    }
    tracing::info!(
        "{name}: latency is the {} of whole requests",
        flags.statistic()
    );
    Ok(runs)
}
