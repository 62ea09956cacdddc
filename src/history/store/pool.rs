//! Opens the connections to one history, and keeps them for reuse. This module knows none of the history's tables.

use std::{
    fs::OpenOptions,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use rusqlite::{ErrorCode, OpenFlags};
use sqlx::{PgPool, postgres::PgPoolOptions};
use url::Url;

use super::sql::{SqlConnection, SqlError, SqlResult};
use crate::error::{Error, Result};

const MOST_CONNECTIONS: u32 = 8;
const POSTGRES_WAIT: Duration = Duration::from_secs(10);

/// A write is on disk before it is acknowledged, and waits for another process's import instead of failing.
const SQLITE_SETTINGS: &str =
    "PRAGMA busy_timeout = 60000; PRAGMA synchronous = FULL; PRAGMA cache_size = -8192";

/// The connections to one history.
pub(super) enum ConnectionPool {
    Sqlite {
        /// The path as the user gave it.
        name: String,
        file: PathBuf,
        idle: Mutex<Vec<rusqlite::Connection>>,
    },
    Postgres {
        /// The URL without its user, password and options.
        name: String,
        pool: PgPool,
    },
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A history names every user's jobs, so only its owner may read it. SQLite gives its journal files the same mode.
fn create_private_file(path: &Path) -> std::io::Result<()> {
    OpenOptions::new()
        .append(true)
        .create(true)
        .mode(0o600)
        .open(path)
        .map(drop)
}

fn connect_to_sqlite(file: &Path) -> rusqlite::Result<rusqlite::Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = rusqlite::Connection::open_with_flags(file, flags)?;
    connection.execute_batch(SQLITE_SETTINGS)?;
    Ok(connection)
}

/// What to tell a user whose SQLite file would not open.
fn likely_cause(error: &rusqlite::Error) -> &'static str {
    match error.sqlite_error_code() {
        Some(ErrorCode::SystemIoFailure | ErrorCode::DiskFull) => "check whether its disk is full",
        _ => {
            "it must be a SQLite file, and even reading it takes write access to it and its folder"
        }
    }
}

impl ConnectionPool {
    /// `location` is a path or a `postgres://` URL. A missing file is an error unless `create` is set.
    pub async fn open(location: &str, create: bool) -> Result<Self> {
        if location.starts_with("postgres://") || location.starts_with("postgresql://") {
            Self::of_postgres(location).await
        } else if location.contains("://") {
            Err(Error::Usage(
                "--history takes a path or a postgres:// URL".into(),
            ))
        } else {
            Self::of_sqlite(location, create)
        }
    }

    /// The history's name for messages, which holds no password.
    pub fn name(&self) -> &str {
        match self {
            Self::Sqlite { name, .. } | Self::Postgres { name, .. } => name,
        }
    }

    async fn of_postgres(location: &str) -> Result<Self> {
        let url = Url::parse(location)
            .map_err(|e| Error::Usage(format!("--history is not a valid URL: {e}")))?;
        let port = url
            .port()
            .map(|port| format!(":{port}"))
            .unwrap_or_default();
        let name = format!(
            "postgres://{}{port}{}",
            url.host_str().unwrap_or(""),
            url.path()
        );
        let options = PgPoolOptions::new()
            .max_connections(MOST_CONNECTIONS)
            .acquire_timeout(POSTGRES_WAIT);
        match options.connect(location).await {
            Ok(pool) => Ok(Self::Postgres { name, pool }),
            Err(sqlx::Error::PoolTimedOut) => Err(Error::io(
                format_args!("history {name}"),
                "no server answers there",
            )),
            Err(cause) => Err(Error::io(format_args!("history {name}"), cause)),
        }
    }

    fn of_sqlite(location: &str, create: bool) -> Result<Self> {
        // An absolute path keeps SQLite from reading the name as a URI, or as `:memory:`.
        let file = std::path::absolute(location).map_err(|e| Error::io("--history", e))?;
        if !file.try_exists().map_err(|e| Error::io(location, e))? {
            if !create {
                return Err(Error::NotFound(format!(
                    "there is no history at {location}; `migtune serve` or `migtune import` makes one"
                )));
            }
            create_private_file(&file)
                .map_err(|e| Error::io(format_args!("history {location}"), e))?;
        }
        let first = connect_to_sqlite(&file).map_err(|e| {
            Error::Unavailable(format!("history {location}: {e}; {}", likely_cause(&e)))
        })?;
        Ok(Self::Sqlite {
            name: location.into(),
            file,
            idle: Mutex::new(vec![first]),
        })
    }

    pub async fn take(&self) -> SqlResult<SqlConnection> {
        match self {
            Self::Sqlite { file, idle, .. } => {
                let reused = locked(idle).pop();
                let connection = match reused {
                    Some(connection) => connection,
                    None => connect_to_sqlite(file)?,
                };
                Ok(SqlConnection::Sqlite(connection))
            }
            Self::Postgres { pool, .. } => match pool.acquire().await {
                Err(sqlx::Error::PoolTimedOut) => {
                    Err(SqlError::Other("the server does not answer".into()))
                }
                taken => Ok(SqlConnection::Postgres(taken?)),
            },
        }
    }

    /// A connection to PostgreSQL goes back by being dropped.
    pub fn give_back(&self, connection: SqlConnection) {
        if let (Self::Sqlite { idle, .. }, SqlConnection::Sqlite(connection)) = (self, connection) {
            let mut idle = locked(idle);
            if idle.len() < MOST_CONNECTIONS as usize {
                idle.push(connection);
            }
        }
    }

    /// Closing SQLite's last connection folds its log into its one file.
    pub async fn close(&self) {
        match self {
            Self::Sqlite { idle, .. } => locked(idle).clear(),
            Self::Postgres { pool, .. } => pool.close().await,
        }
    }
}
