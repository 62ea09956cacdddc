//! One way to run SQL on either database: rusqlite for SQLite, and sqlx for PostgreSQL. Every call blocks.
//!
//! A statement marks each parameter with `?`.

use futures_util::TryStreamExt;
use itertools::Itertools;
use rusqlite::types::{ToSqlOutput, ValueRef};
use sqlx::{
    AssertSqlSafe, Postgres, Row as _, ValueRef as _, pool::PoolConnection, postgres::PgRow,
};
use tokio::runtime::Handle;

use crate::model::run::{Value, ValueType};

#[derive(Debug, thiserror::Error)]
pub(super) enum SqlError {
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error(transparent)]
    Postgres(#[from] sqlx::Error),
    #[error("{0}")]
    Other(String),
}

pub(super) type SqlResult<T> = Result<T, SqlError>;

/// PostgreSQL needs to know the type of a NULL too.
#[derive(Clone, Copy)]
pub(super) enum Parameter<'a> {
    Text(Option<&'a str>),
    Number(Option<f64>),
    Integer(Option<i64>),
}

impl<'a> From<&'a str> for Parameter<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(Some(text))
    }
}

impl From<i64> for Parameter<'_> {
    fn from(integer: i64) -> Self {
        Self::Integer(Some(integer))
    }
}

impl rusqlite::ToSql for Parameter<'_> {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        match self {
            Self::Text(text) => text.to_sql(),
            Self::Number(number) => number.to_sql(),
            Self::Integer(integer) => integer.to_sql(),
        }
    }
}

/// `?,?,?` for a count of three.
pub(super) fn marks(count: usize) -> String {
    vec!["?"; count].join(",")
}

#[derive(Clone, Copy)]
pub(super) enum Row<'a> {
    Sqlite(&'a rusqlite::Row<'a>),
    Postgres(&'a PgRow),
}

impl<'a> Row<'a> {
    #[inline]
    pub fn value(self, index: usize, of_type: ValueType) -> SqlResult<Value<&'a str>> {
        Ok(match self {
            Self::Sqlite(row) => match row.get_ref(index)? {
                ValueRef::Null => Value::Empty,
                ValueRef::Integer(integer) => Value::Integer(integer),
                ValueRef::Real(number) => Value::Number(number),
                text => Value::Text(text.as_str().map_err(rusqlite::Error::from)?),
            },
            Self::Postgres(row) if row.try_get_raw(index)?.is_null() => Value::Empty,
            Self::Postgres(row) => match of_type {
                ValueType::Text => Value::Text(row.try_get(index)?),
                ValueType::Number => Value::Number(row.try_get(index)?),
                ValueType::Integer => Value::Integer(row.try_get(index)?),
            },
        })
    }

    pub fn text(self, index: usize) -> SqlResult<&'a str> {
        match self.value(index, ValueType::Text)? {
            Value::Text(text) => Ok(text),
            other => Err(SqlError::Other(format!(
                "{other:?} stands in place of a text"
            ))),
        }
    }

    pub fn integer(self, index: usize) -> SqlResult<i64> {
        match self.value(index, ValueType::Integer)? {
            Value::Integer(integer) => Ok(integer),
            other => Err(SqlError::Other(format!(
                "{other:?} stands in place of a whole number"
            ))),
        }
    }
}

pub(super) enum Connection {
    Sqlite(rusqlite::Connection),
    Postgres(PoolConnection<Postgres>),
}

/// With `$1`, `$2` and so on in place of each `?`.
fn numbered(sql: &str) -> String {
    let mut parts = sql.split('?');
    let first = parts.next().unwrap_or_default();
    let rest = (1..).zip(parts).format_with("", |(number, part), write| {
        write(&format_args!("${number}{part}"))
    });
    format!("{first}{rest}")
}

impl Connection {
    pub fn is_postgres(&self) -> bool {
        matches!(self, Self::Postgres(_))
    }

    /// Runs several statements that have no parameters.
    pub fn script(&mut self, sql: &str) -> SqlResult<()> {
        match self {
            Self::Sqlite(connection) => connection.execute_batch(sql)?,
            Self::Postgres(connection) => {
                Handle::current()
                    .block_on(sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut **connection))?;
            }
        }
        Ok(())
    }

    /// Gives `visit` each row of the result in turn.
    pub fn for_each(
        &mut self,
        sql: &str,
        parameters: &[Parameter],
        mut visit: impl FnMut(Row) -> SqlResult<()>,
    ) -> SqlResult<()> {
        match self {
            Self::Sqlite(connection) => {
                let mut statement = connection.prepare_cached(sql)?;
                let mut rows = statement.query(rusqlite::params_from_iter(parameters))?;
                while let Some(row) = rows.next()? {
                    visit(Row::Sqlite(row))?;
                }
                Ok(())
            }
            Self::Postgres(connection) => Handle::current().block_on(async {
                let mut query = sqlx::query(AssertSqlSafe(numbered(sql)));
                for parameter in parameters {
                    query = match *parameter {
                        Parameter::Text(text) => query.bind(text),
                        Parameter::Number(number) => query.bind(number),
                        Parameter::Integer(integer) => query.bind(integer),
                    };
                }
                let mut rows = query.fetch(&mut **connection);
                while let Some(row) = rows.try_next().await? {
                    visit(Row::Postgres(&row))?;
                }
                Ok(())
            }),
        }
    }

    pub fn execute(&mut self, sql: &str, parameters: &[Parameter]) -> SqlResult<()> {
        self.for_each(sql, parameters, |_| Ok(()))
    }

    /// What `read` makes of each row.
    pub fn all<T>(
        &mut self,
        sql: &str,
        parameters: &[Parameter],
        read: impl Fn(Row) -> SqlResult<T>,
    ) -> SqlResult<Vec<T>> {
        let mut all = Vec::new();
        self.for_each(sql, parameters, |row| {
            all.push(read(row)?);
            Ok(())
        })?;
        Ok(all)
    }

    /// A transaction in which every statement sees the history at one moment.
    pub fn begin_reading(&mut self) -> SqlResult<Transaction<'_>> {
        let begin = if self.is_postgres() {
            "BEGIN ISOLATION LEVEL REPEATABLE READ"
        } else {
            "BEGIN"
        };
        self.script(begin)?;
        Ok(Transaction {
            sql: self,
            is_open: true,
        })
    }

    pub fn begin_writing(&mut self) -> SqlResult<Transaction<'_>> {
        let begin = if self.is_postgres() {
            "BEGIN"
        } else {
            "BEGIN IMMEDIATE"
        };
        self.script(begin)?;
        Ok(Transaction {
            sql: self,
            is_open: true,
        })
    }
}

/// Dropping it undoes it.
pub(super) struct Transaction<'a> {
    pub sql: &'a mut Connection,
    is_open: bool,
}

impl Transaction<'_> {
    pub fn commit(mut self) -> SqlResult<()> {
        self.sql.script("COMMIT")?;
        self.is_open = false;
        Ok(())
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        if self.is_open {
            // This fails only where the database has already undone the transaction, or the connection is gone.
            let _ = self.sql.script("ROLLBACK");
        }
    }
}
