//! Converts between runs and SQL rows.

use itertools::Itertools;
use sqlx::{
    Any, Row,
    any::{AnyArguments, AnyRow},
    query::Query,
};

use crate::model::{
    Run,
    run::{COLUMNS, Column, Value, ValueType},
};

pub(super) fn column_list() -> String {
    COLUMNS.iter().map(|column| column.name).join(",")
}

/// Makes a run from a row that begins with [`column_list`]. `cell` reads the value at a place, or None for NULL.
pub(super) fn run_from<E>(
    cell: impl Fn(usize, ValueType) -> Result<Option<Value>, E>,
) -> Result<Run, E> {
    let mut run = Run::default();
    for (index, column) in COLUMNS.iter().enumerate() {
        if let Some(value) = cell(index, column.kind.value_type())? {
            (column.set)(&mut run, value);
        }
    }
    Ok(run)
}

pub(super) fn run(row: &AnyRow) -> sqlx::Result<Run> {
    run_from(|index, of_type| {
        Ok(match of_type {
            ValueType::Text => row
                .try_get::<Option<&str>, _>(index)?
                .map(|text| Value::Text(text.into())),
            ValueType::Number => row.try_get::<Option<f64>, _>(index)?.map(Value::Number),
            ValueType::Integer => row.try_get::<Option<i64>, _>(index)?.map(Value::Integer),
        })
    })
}

pub(super) fn bind<'q>(
    query: Query<'q, Any, AnyArguments>,
    column: &Column,
    run: &Run,
) -> Query<'q, Any, AnyArguments> {
    match ((column.get)(run), column.kind.value_type()) {
        (Value::Text(text), _) => query.bind(text.to_string()),
        (Value::Number(number), _) => query.bind(number),
        (Value::Integer(integer), _) => query.bind(integer),
        (Value::Empty, ValueType::Text) => query.bind(None::<String>),
        (Value::Empty, ValueType::Number) => query.bind(None::<f64>),
        (Value::Empty, ValueType::Integer) => query.bind(None::<i64>),
    }
}
