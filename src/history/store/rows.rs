//! Converts between runs and SQL rows.

use itertools::Itertools;

use super::sql::{Parameter, Row, SqlResult};
use crate::model::{
    Run,
    run::{COLUMNS, Column, Value, ValueType},
};

pub(super) fn column_list() -> String {
    COLUMNS.iter().map(|column| column.name).join(",")
}

/// Gives `run` the values of a row that begins with [`column_list`]. A text that `run` has already is left in place.
pub(super) fn fill(run: &mut Run, row: Row) -> SqlResult<()> {
    for (index, column) in COLUMNS.iter().enumerate() {
        let value = row.value(index, column.kind.value_type())?;
        if (column.get)(run) != value {
            (column.set)(run, value.into_owned());
        }
    }
    Ok(())
}

pub(super) fn run(row: Row) -> SqlResult<Run> {
    let mut run = Run::default();
    fill(&mut run, row)?;
    Ok(run)
}

pub(super) fn parameter<'a>(column: &Column, run: &'a Run) -> Parameter<'a> {
    match ((column.get)(run), column.kind.value_type()) {
        (Value::Text(text), _) => Parameter::Text(Some(text)),
        (Value::Number(number), _) => Parameter::Number(Some(number)),
        (Value::Integer(integer), _) => Parameter::Integer(Some(integer)),
        (Value::Empty, ValueType::Text) => Parameter::Text(None),
        (Value::Empty, ValueType::Number) => Parameter::Number(None),
        (Value::Empty, ValueType::Integer) => Parameter::Integer(None),
    }
}
