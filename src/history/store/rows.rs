//! Converts between runs and SQL rows. This module runs no statement, and does not know which database it serves.

use itertools::Itertools;

use super::sql::{SqlParameter, SqlResult, SqlRow};
use crate::model::{
    Run,
    run::{COLUMNS, Column, Value, ValueType},
};

/// The names of all of a run's columns, for a `SELECT`.
pub(super) fn column_list() -> String {
    COLUMNS.iter().map(|column| column.name).join(",")
}

/// Gives `run` the values of a row that begins with [`column_list`]. A text that `run` has already is left in place.
pub(super) fn fill(run: &mut Run, row: SqlRow) -> SqlResult<()> {
    for (index, column) in COLUMNS.iter().enumerate() {
        let value = row.value(index, column.kind.value_type())?;
        if (column.get)(run) != value {
            (column.set)(run, value.into_owned());
        }
    }
    Ok(())
}

/// The run in a row that begins with [`column_list`].
pub(super) fn run(row: SqlRow) -> SqlResult<Run> {
    let mut run = Run::default();
    fill(&mut run, row)?;
    Ok(run)
}

/// The run's value in one column, to be bound to a statement.
pub(super) fn parameter<'a>(column: &Column, run: &'a Run) -> SqlParameter<'a> {
    match ((column.get)(run), column.kind.value_type()) {
        (Value::Text(text), _) => SqlParameter::Text(Some(text)),
        (Value::Number(number), _) => SqlParameter::Number(Some(number)),
        (Value::Integer(integer), _) => SqlParameter::Integer(Some(integer)),
        (Value::Empty, ValueType::Text) => SqlParameter::Text(None),
        (Value::Empty, ValueType::Number) => SqlParameter::Number(None),
        (Value::Empty, ValueType::Integer) => SqlParameter::Integer(None),
    }
}
