//! Reads and writes the runs table as CSV. This module finds the columns, and does not know what makes a value valid.

use std::{borrow::Cow, io::Write};

use super::{
    SourceContext,
    cells::{ColumnFault, FILLED_IN, MisnamedColumn, RunBuilder, is_blank, near_miss},
    numbers::DecimalMark,
    table::{InputTable, PeekableInput},
};
use crate::{
    error::Result,
    model::{
        Run, display,
        run::{COLUMNS, Column, ColumnKind, Value},
    },
};

/// Unpacked, as `import` and `plan` hold them, so many runs take 900 MiB.
const MOST_RUNS: usize = 2_500_000;

/// Whether a text needs an apostrophe before it, because a spreadsheet would take it for a formula, or a reader of runs
/// for an empty cell.
fn needs_apostrophe(text: &str) -> bool {
    let text = text.trim_start_matches('\'');
    text.starts_with(['=', '+', '-', '@']) || (!text.is_empty() && is_blank(text))
}

/// Text that a spreadsheet will not take for a formula. Reading a runs table undoes it.
pub(crate) fn spreadsheet_text(text: &str) -> Cow<'_, str> {
    if needs_apostrophe(text) {
        format!("'{text}").into()
    } else {
        text.into()
    }
}

/// A column that is set for every row.
struct ColumnToRead {
    column: &'static Column,
    /// None if the table lacks the column.
    position: Option<usize>,
}

/// The columns that the table has, and those that are filled in for each row and so must be emptied for the next.
fn columns_to_read(table: &InputTable) -> Result<Vec<ColumnToRead>> {
    let mut columns = Vec::new();
    for column in COLUMNS {
        let position = table.position(column.name)?;
        if position.is_some() || FILLED_IN.contains(&column.name) {
            columns.push(ColumnToRead { column, position });
        }
    }
    Ok(columns)
}

/// The decimal mark that the table's first rows show, in the columns that may hold a number.
fn decimal_mark(table: &InputTable, columns: &[ColumnToRead]) -> DecimalMark {
    let numbers = columns
        .iter()
        .filter(|read| !matches!(read.column.kind, ColumnKind::Text | ColumnKind::Time))
        .filter_map(|read| read.position)
        .flat_map(|position| table.sample.iter().filter_map(move |row| row.get(position)));
    DecimalMark::infer(table.delimiter, numbers)
}

/// Gives `run` the values of one row.
fn fill(
    run: &mut Run,
    row: &csv::StringRecord,
    columns: &[ColumnToRead],
    builder: &mut RunBuilder,
) -> Result<(), ColumnFault> {
    for ColumnToRead { column, position } in columns {
        let cell = position
            .and_then(|position| row.get(position))
            .unwrap_or("");
        match without_apostrophe(cell) {
            Some(text) if column.kind == ColumnKind::Text => {
                builder.set_as_written(run, column, text.trim())?
            }
            Some(text) => builder.set(run, column, text)?,
            None => builder.set(run, column, cell)?,
        }
    }
    builder.finish(run)
}

/// Undoes [`spreadsheet_text`]. None if that would not have put an apostrophe there.
fn without_apostrophe(cell: &str) -> Option<&str> {
    cell.strip_prefix('\'')
        .filter(|text| needs_apostrophe(text))
}

/// Gives `keep` each run in turn.
pub(crate) fn read(
    source: PeekableInput,
    context: SourceContext,
    mut keep: impl FnMut(&Run),
) -> Result<()> {
    let mut table = source.table("workload")?;
    let columns = columns_to_read(&table)?;
    if let Some(MisnamedColumn { heading, meant }) = near_miss(&table.columns) {
        let warning = table.error(heading, format!("is ignored; did you mean {meant}?"));
        tracing::warn!("{warning}");
    }
    let mut builder = RunBuilder::new(context, decimal_mark(&table, &columns));

    // One run serves for every row, so that a text which repeats is left in place.
    let mut run = Run::default();
    let mut row = csv::StringRecord::new();
    let mut count = 0;
    while table.next(&mut row)? {
        count += 1;
        if count > MOST_RUNS {
            let cause = format!("there are over {MOST_RUNS} runs; import them in parts");
            return Err(table.error("workload", cause));
        }
        fill(&mut run, &row, &columns, &mut builder)
            .map_err(|fault| table.error(fault.column, fault.cause))?;
        keep(&run);
    }
    Ok(())
}

fn cell_text(run: &Run, column: &Column) -> String {
    match ((column.get)(run), column.kind) {
        (Value::Empty, _) => String::new(),
        (Value::Text(text), _) => spreadsheet_text(text).into_owned(),
        (Value::Number(number), _) => number.to_string(),
        (Value::Integer(time), ColumnKind::Time) => display::show_time(time),
        (Value::Integer(flag), ColumnKind::Flag) => (flag != 0).to_string(),
        (Value::Integer(count), _) => count.to_string(),
    }
}

/// Writes every column of `runs`, so that reading them back loses nothing.
pub(crate) fn write(out: impl Write, runs: impl Iterator<Item = Run>) -> std::io::Result<()> {
    let mut out = csv::Writer::from_writer(out);
    out.write_record(COLUMNS.iter().map(|column| column.name))?;
    for run in runs {
        out.write_record(COLUMNS.iter().map(|column| cell_text(&run, column)))?;
    }
    out.flush()
}
