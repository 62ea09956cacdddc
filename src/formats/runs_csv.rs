//! The runs table as CSV.

use std::{borrow::Cow, io::Write};

use itertools::Itertools;

use super::{
    SourceContext,
    cells::{FILLED_IN, Fault, RunBuilder, is_blank, near_miss},
    numbers::DecimalMark,
    table::{Source, Table},
};
use crate::{
    error::Result,
    model::{
        Run, display,
        run::{COLUMNS, Column, ColumnKind, Value},
    },
};

/// Unpacked, as `import` and `plan` hold them, these take 900 MiB.
const MOST_RUNS: usize = 2_500_000;

/// Whether a spreadsheet would take it for a formula, or a reader of runs for an empty cell.
fn needs_mark(text: &str) -> bool {
    let text = text.trim_start_matches('\'');
    text.starts_with(['=', '+', '-', '@']) || (!text.is_empty() && is_blank(text))
}

/// Text that a spreadsheet will not take for a formula. Reading a runs table undoes it.
pub(crate) fn spreadsheet_text(text: &str) -> Cow<'_, str> {
    if needs_mark(text) {
        format!("'{text}").into()
    } else {
        text.into()
    }
}

/// A column, and its position in the table.
type Placed = (Option<usize>, &'static Column);

/// Those that the table has, and those that may be filled in for it and so must be emptied for the next row.
fn columns_to_read(table: &Table) -> Result<Vec<Placed>> {
    let placed = COLUMNS
        .iter()
        .map(|column| Ok((table.position(column.name)?, column)));
    placed
        .filter_ok(|(position, column)| position.is_some() || FILLED_IN.contains(&column.name))
        .collect()
}

fn fill(
    run: &mut Run,
    row: &csv::StringRecord,
    columns: &[Placed],
    builder: &mut RunBuilder,
) -> Result<(), Fault> {
    for (position, column) in columns {
        let cell = position
            .and_then(|position| row.get(position))
            .unwrap_or("");
        match cell.strip_prefix('\'').filter(|text| needs_mark(text)) {
            Some(text) if column.kind == ColumnKind::Text => {
                builder.set_as_written(run, column, text.trim())?
            }
            text => builder.set(run, column, text.unwrap_or(cell))?,
        }
    }
    builder.finish(run)
}

/// Gives `keep` each run in turn.
pub(crate) fn read(
    source: Source,
    context: SourceContext,
    mut keep: impl FnMut(&Run),
) -> Result<()> {
    let mut table = source.table("workload")?;
    let columns = columns_to_read(&table)?;
    if let Some((heading, meant)) = near_miss(&table.columns) {
        tracing::warn!(
            "{}",
            table.error(heading, format!("is ignored; did you mean {meant}?"))
        );
    }
    let numeric = columns
        .iter()
        .filter(|(_, column)| !matches!(column.kind, ColumnKind::Text | ColumnKind::Time));
    let numbers = numeric
        .flat_map(|(position, _)| table.sample.iter().filter_map(|row| row.get((*position)?)));
    let mut builder = RunBuilder::new(context, DecimalMark::infer(table.delimiter, numbers));

    // One run serves for every row, so that a text which repeats is left in place.
    let (mut count, mut row, mut run) = (0, csv::StringRecord::new(), Run::default());
    while table.next(&mut row)? {
        count += 1;
        if count > MOST_RUNS {
            return Err(table.error(
                "workload",
                format!("there are over {MOST_RUNS} runs; import them in parts"),
            ));
        }
        fill(&mut run, &row, &columns, &mut builder)
            .map_err(|(column, cause)| table.error(column, cause))?;
        keep(&run);
    }
    Ok(())
}

/// Writes every column of `runs`, so that reading them back loses nothing.
pub(crate) fn write(out: impl Write, runs: impl Iterator<Item = Run>) -> std::io::Result<()> {
    let mut out = csv::Writer::from_writer(out);
    out.write_record(COLUMNS.iter().map(|column| column.name))?;
    for run in runs {
        out.write_record(
            COLUMNS
                .iter()
                .map(|column| match ((column.get)(&run), column.kind) {
                    (Value::Empty, _) => String::new(),
                    (Value::Text(text), _) => spreadsheet_text(text).into_owned(),
                    (Value::Number(number), _) => number.to_string(),
                    (Value::Integer(time), ColumnKind::Time) => display::show_time(time),
                    (Value::Integer(flag), ColumnKind::Flag) => (flag != 0).to_string(),
                    (Value::Integer(count), _) => count.to_string(),
                }),
        )?;
    }
    out.flush()
}
