//! Reads many runs from PostgreSQL. sqlx's `Any` driver would first copy every cell, even the empty ones.

use futures_util::TryStreamExt;
use sqlx::{AssertSqlSafe, PgPool, Row, ValueRef, postgres::PgRow};

use super::rows;
use crate::{
    history::Runs,
    model::{
        Run,
        run::{Value, ValueType},
    },
};

fn run(row: &PgRow) -> sqlx::Result<Run> {
    rows::run_from(|index, of_type| {
        Ok(match of_type {
            _ if row.try_get_raw(index)?.is_null() => None,
            ValueType::Text => Some(Value::Text(row.try_get::<&str, _>(index)?.into())),
            ValueType::Number => Some(Value::Number(row.try_get(index)?)),
            ValueType::Integer => Some(Value::Integer(row.try_get(index)?)),
        })
    })
}

/// Adds to `runs`. `select` must give the columns of a run, in order.
pub(super) async fn add_to(
    mut runs: Runs,
    pool: &PgPool,
    select: String,
    keys: &[String],
) -> sqlx::Result<Runs> {
    let query = keys
        .iter()
        .fold(sqlx::query(AssertSqlSafe(select)), |query, key| {
            query.bind(key)
        });
    let mut rows = query.fetch(pool);
    while let Some(row) = rows.try_next().await? {
        runs.push(&run(&row)?);
    }
    Ok(runs)
}
