//! Reads the CSV of Triton's perf_analyzer, each row of which is one load level. This module does not know which GPU
//! the benchmark ran on.

use csv::StringRecord;

use super::{
    SourceContext,
    benchmarks::{BenchmarkSetup, LoadLevel},
    cells::RunBuilder,
    columns,
    numbers::DecimalMark,
    table::{InputTable, PeekableInput, has_column},
    units,
};
use crate::{error::Result, model::Run};

/// The heading `Inferences/Second`, by which such a table is recognised.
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
/// perf_analyzer's own headings have none of these words.
const SETTING_WORDS: [&str; 5] = ["batch", "size", "instance", "instances", "length"];

fn has_word(heading: &str, words: &[&str]) -> bool {
    heading.split('_').any(|word| words.contains(&word))
}

/// Whether a heading is perf_analyzer's own, is empty, or names the batch size.
fn is_expected(heading: &str) -> bool {
    ["", "concurrency", KEY_COLUMN].contains(&heading)
        || BATCH_COLUMNS.contains(&heading)
        || (has_word(heading, &OWN_WORDS) && !has_word(heading, &SETTING_WORDS))
}

/// A column of the table, by its name and its position.
struct PlacedColumn<'a> {
    name: &'a str,
    position: usize,
}

impl<'a> PlacedColumn<'a> {
    /// `fix` tells the user what to do if the column is missing.
    fn required(table: &InputTable, name: &'a str, fix: &str) -> Result<Self> {
        match table.position(name)? {
            Some(position) => Ok(Self { name, position }),
            None => Err(table.error(name, format!("is missing; {fix}"))),
        }
    }

    fn number(&self, table: &InputTable, row: &StringRecord, mark: DecimalMark) -> Result<f64> {
        let text = row.get(self.position).unwrap_or("").trim();
        let wrong = |cause: String| table.error(self.name, format!("{text:?} {cause}"));
        match mark.parse(text).map_err(wrong)? {
            Some(number) => units::in_range(number).map_err(wrong),
            None => Err(wrong("is not a number".into())),
        }
    }
}

/// The columns that a script has added and that a run has too, under the run's names for them. Any other added column
/// may change what a row means, and so gets a warning.
fn added_columns(table: &InputTable) -> Vec<PlacedColumn<'static>> {
    let mut added = Vec::new();
    for (position, heading) in table.columns.iter().enumerate() {
        if is_expected(heading) {
            continue;
        }
        let name = if MODEL_COLUMNS.contains(&heading.as_str()) {
            "workload"
        } else {
            heading
        };
        match columns::named(name) {
            Some(column) => added.push(PlacedColumn {
                name: column.name,
                position,
            }),
            None => {
                let cause = "is ignored, so rows that differ only in it count as repeats";
                tracing::warn!("{}", table.error(name, cause));
            }
        }
    }
    added
}

/// Where one table has the figures of a load level, and how it writes them.
struct LevelColumns<'a> {
    /// Whether the load is a rate of requests, and not a number of them in flight.
    is_by_rate: bool,
    load: PlacedColumn<'a>,
    throughput: PlacedColumn<'a>,
    latency_us: PlacedColumn<'a>,
    items: Option<PlacedColumn<'a>>,
    added: Vec<PlacedColumn<'a>>,
    mark: DecimalMark,
}

impl<'a> LevelColumns<'a> {
    fn of(table: &InputTable, latency_heading: &'a str) -> Result<Self> {
        let is_by_rate = table.position("request_rate")?.is_some();
        let added = added_columns(table);
        let load = PlacedColumn::required(
            table,
            if is_by_rate {
                "request_rate"
            } else {
                "concurrency"
            },
            "run it with --concurrency-range or --request-rate-range",
        )?;
        let throughput = PlacedColumn::required(table, KEY_COLUMN, "")?;
        let latency_us =
            PlacedColumn::required(table, latency_heading, "choose another with --latency")?;
        let items = match BATCH_COLUMNS
            .into_iter()
            .find(|name| has_column(&table.columns, name))
        {
            Some(name) => Some(PlacedColumn::required(table, name, "")?),
            None => None,
        };
        Ok(Self {
            is_by_rate,
            load,
            throughput,
            latency_us,
            items,
            added,
            mark: DecimalMark::infer(table.delimiter, table.sample.iter().flatten()),
        })
    }

    /// The load level in `row`, which is the row of `table` that was last read.
    fn level(
        &self,
        table: &InputTable,
        row: &'a StringRecord,
        workload: &'a str,
        flags: &BenchmarkSetup,
    ) -> Result<LoadLevel<'a>> {
        let number = |column: &PlacedColumn| column.number(table, row, self.mark);
        let load = number(&self.load)?;
        let items = self.items.as_ref().map(number).transpose()?;
        let mut level = LoadLevel {
            workload,
            in_flight: None,
            rate: None,
            throughput: number(&self.throughput)?,
            latency_ms: number(&self.latency_us)? / 1000.0,
            items,
            cells: Vec::new(),
        };
        if self.is_by_rate {
            level.rate = Some(load);
        } else {
            level.in_flight = Some(load * flags.items_per_request(items).unwrap_or(1.0));
        }
        for column in &self.added {
            let text = row.get(column.position).unwrap_or("");
            if !text.trim().is_empty() {
                level.cells.push((column.name, text));
            }
        }
        Ok(level)
    }
}

/// One run for each row. The workload is named after the file, unless a flag or a column names it.
pub(crate) fn read(name: &str, source: PeekableInput, context: SourceContext) -> Result<Vec<Run>> {
    let flags = context.benchmark;
    let mut table = source.table(KEY_COLUMN)?;
    let latency_heading = format!("{}_latency", flags.statistic().replace("mean", "avg"));
    let columns = LevelColumns::of(&table, &latency_heading)?;
    let workload = std::path::Path::new(name)
        .file_stem()
        .unwrap_or_default()
        .to_string_lossy();
    let mut builder = RunBuilder::new(context, DecimalMark::Seen('.'));
    let mut runs = Vec::new();
    let mut row = StringRecord::new();
    while table.next(&mut row)? {
        let level = columns.level(&table, &row, &workload, flags)?;
        let run = flags.run(&level, &mut builder);
        runs.push(run.map_err(|fault| table.error(fault.column, fault.cause))?);
    }
    tracing::info!(
        "{name}: latency is the {} of whole requests",
        flags.statistic()
    );
    Ok(runs)
}
