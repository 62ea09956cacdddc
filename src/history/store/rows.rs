//! Converts between runs and SQL rows.

use itertools::Itertools;
use sqlx::{
    Any, Row,
    any::{AnyArguments, AnyRow},
    query::Query,
};

use crate::model::{
    Run,
    run::{COLUMNS, Column, ColumnKind, Value},
};

enum SqlType {
    Text,
    Double,
    BigInt,
}

fn sql_type(kind: ColumnKind) -> SqlType {
    match kind {
        ColumnKind::Text | ColumnKind::Outcome | ColumnKind::Kind | ColumnKind::Sharing => SqlType::Text,
        ColumnKind::Seconds
        | ColumnKind::Milliseconds
        | ColumnKind::Mebibytes
        | ColumnKind::Ratio
        | ColumnKind::Amount => SqlType::Double,
        ColumnKind::Count | ColumnKind::Flag | ColumnKind::Time => SqlType::BigInt,
    }
}

pub(super) fn column_list() -> String {
    COLUMNS.iter().map(|column| column.name).join(",")
}

/// Reads a row that begins with [`column_list`].
pub(super) fn run(row: &AnyRow) -> sqlx::Result<Run> {
    let mut run = Run::default();
    for (index, column) in COLUMNS.iter().enumerate() {
        let value = match sql_type(column.kind) {
            SqlType::Text => row.try_get::<Option<&str>, _>(index)?.map(|text| Value::Text(text.into())),
            SqlType::Double => row.try_get::<Option<f64>, _>(index)?.map(Value::Number),
            SqlType::BigInt => row.try_get::<Option<i64>, _>(index)?.map(Value::Integer),
        };
        (column.set)(&mut run, value.unwrap_or(Value::Empty));
    }
    Ok(run)
}

pub(super) fn bind<'q>(
    query: Query<'q, Any, AnyArguments>,
    column: &Column,
    run: &Run,
) -> Query<'q, Any, AnyArguments> {
    match ((column.get)(run), sql_type(column.kind)) {
        (Value::Text(text), _) => query.bind(text.to_string()),
        (Value::Number(number), _) => query.bind(number),
        (Value::Integer(integer), _) => query.bind(integer),
        (Value::Empty, SqlType::Text) => query.bind(None::<String>),
        (Value::Empty, SqlType::Double) => query.bind(None::<f64>),
        (Value::Empty, SqlType::BigInt) => query.bind(None::<i64>),
    }
}
