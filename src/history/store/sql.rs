//! One way to run SQL on either database: rusqlite for SQLite, and sqlx for PostgreSQL. Every call blocks.
//!
//! A statement marks each parameter with `?`. This module knows none of the history's tables.

use futures_util::TryStreamExt;
use itertools::Itertools;
use rusqlite::types::{ToSqlOutput, ValueRef};
use sqlx::{
    AssertSqlSafe, Postgres, Row as _, ValueRef as _, pool::PoolConnection, postgres::PgRow,
};
use tokio::runtime::Handle;

use crate::model::run::{Value, ValueType};

/// Why a statement, or the work around it, failed.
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

/// The value for one `?`. None is NULL, of which PostgreSQL needs to know the type too.
#[derive(Clone, Copy)]
pub(super) enum SqlParameter<'a> {
    Text(Option<&'a str>),
    Number(Option<f64>),
    Integer(Option<i64>),
}

impl<'a> From<&'a str> for SqlParameter<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(Some(text))
    }
}

impl From<i64> for SqlParameter<'_> {
    fn from(integer: i64) -> Self {
        Self::Integer(Some(integer))
    }
}

impl rusqlite::ToSql for SqlParameter<'_> {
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

/// One row of a result.
#[derive(Clone, Copy)]
pub(super) enum SqlRow<'a> {
    Sqlite(&'a rusqlite::Row<'a>),
    Postgres(&'a PgRow),
}

impl<'a> SqlRow<'a> {
    /// The value in one column. Only PostgreSQL needs `of_type`, since SQLite's values carry their own.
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

/// A connection to either database.
pub(super) enum SqlConnection {
    Sqlite(rusqlite::Connection),
    Postgres(PoolConnection<Postgres>),
}

/// The statement for PostgreSQL, with `$1`, `$2` and so on in place of each `?`.
fn with_numbered_marks(sql: &str) -> String {
    let mut parts = sql.split('?');
    let first = parts.next().unwrap_or_default();
    let rest = (1..).zip(parts).format_with("", |(number, part), write| {
        write(&format_args!("${number}{part}"))
    });
    format!("{first}{rest}")
}

impl SqlConnection {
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
        parameters: &[SqlParameter],
        mut visit: impl FnMut(SqlRow) -> SqlResult<()>,
    ) -> SqlResult<()> {
        match self {
            Self::Sqlite(connection) => {
                let mut statement = connection.prepare_cached(sql)?;
                let mut rows = statement.query(rusqlite::params_from_iter(parameters))?;
                while let Some(row) = rows.next()? {
                    visit(SqlRow::Sqlite(row))?;
                }
                Ok(())
            }
            Self::Postgres(connection) => Handle::current().block_on(async {
                let mut query = sqlx::query(AssertSqlSafe(with_numbered_marks(sql)));
                for parameter in parameters {
                    query = match *parameter {
                        SqlParameter::Text(text) => query.bind(text),
                        SqlParameter::Number(number) => query.bind(number),
                        SqlParameter::Integer(integer) => query.bind(integer),
                    };
                }
                let mut rows = query.fetch(&mut **connection);
                while let Some(row) = rows.try_next().await? {
                    visit(SqlRow::Postgres(&row))?;
                }
                Ok(())
            }),
        }
    }

    pub fn execute(&mut self, sql: &str, parameters: &[SqlParameter]) -> SqlResult<()> {
        self.for_each(sql, parameters, |_| Ok(()))
    }

    /// What `read` makes of each row.
    pub fn all<T>(
        &mut self,
        sql: &str,
        parameters: &[SqlParameter],
        read: impl Fn(SqlRow) -> SqlResult<T>,
    ) -> SqlResult<Vec<T>> {
        let mut all = Vec::new();
        self.for_each(sql, parameters, |row| {
            all.push(read(row)?);
            Ok(())
        })?;
        Ok(all)
    }

    /// What `read` makes of the last row, for a statement that gives at most one. None if it gives none.
    pub fn last_row<T>(
        &mut self,
        sql: &str,
        parameters: &[SqlParameter],
        read: impl Fn(SqlRow) -> SqlResult<T>,
    ) -> SqlResult<Option<T>> {
        Ok(self.all(sql, parameters, read)?.pop())
    }

    /// A transaction in which every statement sees the history at one moment.
    pub fn begin_reading(&mut self) -> SqlResult<SqlTransaction<'_>> {
        match self {
            Self::Sqlite(_) => self.begin("BEGIN"),
            Self::Postgres(_) => self.begin("BEGIN ISOLATION LEVEL REPEATABLE READ"),
        }
    }

    /// SQLite takes its write lock at once, because it would not wait for the lock after a read.
    pub fn begin_writing(&mut self) -> SqlResult<SqlTransaction<'_>> {
        match self {
            Self::Sqlite(_) => self.begin("BEGIN IMMEDIATE"),
            Self::Postgres(_) => self.begin("BEGIN"),
        }
    }

    fn begin(&mut self, statement: &str) -> SqlResult<SqlTransaction<'_>> {
        self.script(statement)?;
        Ok(SqlTransaction {
            sql: self,
            is_open: true,
        })
    }
}

/// A transaction, which is rolled back if it is dropped before [`Self::commit`].
pub(super) struct SqlTransaction<'a> {
    pub sql: &'a mut SqlConnection,
    is_open: bool,
}

impl SqlTransaction<'_> {
    pub fn commit(mut self) -> SqlResult<()> {
        self.sql.script("COMMIT")?;
        self.is_open = false;
        Ok(())
    }
}

impl Drop for SqlTransaction<'_> {
    fn drop(&mut self) {
        if self.is_open {
            // A rollback fails only where the database has already undone the transaction, or the connection is gone.
            let _ = self.sql.script("ROLLBACK");
        }
    }
}
