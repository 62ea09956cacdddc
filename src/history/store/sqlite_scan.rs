//! Reads many runs from a SQLite file. Through sqlx, which copies each cell and hands each row to another thread, that
//! takes several times as long.

use std::{path::Path, time::Duration};

use rusqlite::{Connection, OpenFlags, Row, params_from_iter, types::ValueRef};

use super::rows;
use crate::{
    history::Runs,
    model::{Run, run::Value},
};

fn run(row: &Row) -> rusqlite::Result<Run> {
    rows::run_from(|index, _| {
        Ok(match row.get_ref(index)? {
            ValueRef::Null => None,
            ValueRef::Integer(integer) => Some(Value::Integer(integer)),
            ValueRef::Real(number) => Some(Value::Number(number)),
            text => Some(Value::Text(text.as_str()?.into())),
        })
    })
}

/// Adds to `runs`. `select` must give the columns of a run, in order. It blocks.
pub(super) fn add_to(
    mut runs: Runs,
    file: &Path,
    select: &str,
    keys: &[String],
) -> rusqlite::Result<Runs> {
    let connection = Connection::open_with_flags(
        file,
        OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX,
    )?;
    connection.busy_timeout(Duration::from_secs(60))?;
    let mut statement = connection.prepare(select)?;
    let mut rows = statement.query(params_from_iter(keys))?;
    while let Some(row) = rows.next()? {
        runs.push(&run(row)?);
    }
    Ok(runs)
}
