//! Connects to a history and brings its schema up to date.

use std::{fs::OpenOptions, os::unix::fs::OpenOptionsExt, path::Path, sync::Arc, time::Duration};

use backon::{ExponentialBuilder, Retryable};
use sqlx::{
    AnyConnection, Connection, Executor, SqlSafeStr,
    any::AnyPoolOptions,
    migrate::{MigrateError, Migration, MigrationType, Migrator},
    postgres::PgPoolOptions,
};
use tokio::sync::Semaphore;
use url::Url;

use super::Store;
use crate::error::{Error, Result};

const MIGRATIONS: [(&str, &str); 5] = [
    ("runs", include_str!("../../../migrations/0001_runs.sql")),
    ("kinds", include_str!("../../../migrations/0002_kinds.sql")),
    (
        "llm servers",
        include_str!("../../../migrations/0003_llm_servers.sql"),
    ),
    (
        "clearings",
        include_str!("../../../migrations/0004_clearings.sql"),
    ),
    (
        "power and job identity",
        include_str!("../../../migrations/0005_power_and_job_identity.sql"),
    ),
];

/// Half of the pool, so that writes which wait for a lock leave connections for reads and probes.
const MOST_WRITERS: usize = 4;
/// Four heavy requests, the upkeep, and one to spare for a single workload's runs.
const MOST_SCANS: u32 = 6;
/// For a connection.
const POSTGRES_WAIT: Duration = Duration::from_secs(10);
const SQLITE_WAIT: Duration = Duration::from_secs(60);
const FIRST_RETRY: Duration = Duration::from_millis(20);

/// A write is on disk before it is acknowledged, and waits for another process's import instead of failing.
const SQLITE_SETTINGS: &str =
    "PRAGMA busy_timeout = 60000; PRAGMA synchronous = FULL; PRAGMA cache_size = -8192";

impl Store {
    /// Opens the history at a path or a `postgres://` URL. A missing file is an error unless `create` is set.
    pub async fn open(location: &str, create: bool) -> Result<Self> {
        sqlx::any::install_default_drivers();
        let postgres = location.starts_with("postgres://") || location.starts_with("postgresql://");
        let (url, name) = if postgres {
            postgres_url(location)?
        } else {
            sqlite_url(location, create)?
        };
        if !postgres {
            // The pool would try again until it timed out, and then hide the cause.
            probe(&url).await.map_err(|e| {
                Error::Unavailable(format!("history {name}: {e}; {}", likely_cause(&e)))
            })?;
        }
        let pool = AnyPoolOptions::new()
            .max_connections(8)
            .acquire_timeout(if postgres { POSTGRES_WAIT } else { SQLITE_WAIT })
            .test_before_acquire(postgres)
            .after_connect(move |connection, _| {
                Box::pin(async move {
                    if postgres {
                        Ok(())
                    } else {
                        connection.execute(SQLITE_SETTINGS).await.map(drop)
                    }
                })
            })
            .connect(&url)
            .await
            .map_err(|e| match e {
                sqlx::Error::PoolTimedOut => {
                    Error::io(format_args!("history {name}"), "no server answers there")
                }
                e => Error::io(format_args!("history {name}"), e),
            })?;
        let scans = PgPoolOptions::new()
            .max_connections(MOST_SCANS)
            .acquire_timeout(POSTGRES_WAIT);
        let scans = postgres.then(|| scans.connect_lazy(&url)).transpose();
        let scans = scans.map_err(|e| Error::io(format_args!("history {name}"), e))?;
        let writing = Arc::new(Semaphore::new(if postgres { MOST_WRITERS } else { 1 }));
        let store = Self {
            pool,
            scans,
            name,
            writing,
        };
        if let Err(error) = store.migrate().await {
            store.close().await;
            return Err(error);
        }
        Ok(store)
    }

    async fn migrate(&self) -> Result<()> {
        let migrations = (1..).zip(MIGRATIONS).map(|(version, (name, sql))| {
            Migration::new(
                version,
                name.into(),
                MigrationType::Simple,
                sql.into_sql_str(),
                false,
            )
        });
        let migrator = Migrator::with_migrations(migrations.collect());
        let mut outcome = migrator.run(&self.pool).await;
        if !self.is_postgres()
            && matches!(
                outcome,
                Err(MigrateError::ExecuteMigration(..) | MigrateError::Execute(_))
            )
        {
            // SQLite has no migration lock, so another process may just have applied the same one. The second
            // try keeps it out until the last migration is done.
            let mut alone = self
                .pool
                .begin_with("BEGIN IMMEDIATE")
                .await
                .map_err(|e| self.failed(e))?;
            outcome = migrator.run(&mut *alone).await;
            if outcome.is_ok() {
                alone.commit().await.map_err(|e| self.failed(e))?;
            }
        }
        outcome.map_err(|e| match e {
            MigrateError::VersionMissing(version) => Error::Unavailable(format!(
                "history {} has format {version}, from a newer migtune; this one reads up to {}. Upgrade migtune. \
                 The history was not changed",
                self.name,
                MIGRATIONS.len()
            )),
            MigrateError::Execute(e) => self.failed(e),
            e => Error::io(format_args!("history {}", self.name), e),
        })?;
        if !self.is_postgres() {
            // Only now, because this writes to the file, and one from a newer release must stay untouched.
            // SQLite does not wait for another process here, as it does elsewhere.
            let use_log = || self.pool.execute("PRAGMA journal_mode = WAL");
            use_log
                .retry(
                    ExponentialBuilder::new()
                        .with_min_delay(FIRST_RETRY)
                        .with_max_times(7),
                )
                .await
                .map_err(|e| self.failed(e))?;
        }
        self.rekey_jobs().await.map_err(|e| self.failed(e))
    }
}

fn likely_cause(error: &sqlx::Error) -> &'static str {
    const IO_ERROR_OR_FULL: [u32; 2] = [10, 13];
    let code = error
        .as_database_error()
        .and_then(|error| error.code()?.parse::<u32>().ok());
    if code.is_some_and(|code| IO_ERROR_OR_FULL.contains(&(code & 0xff))) {
        return "check whether its disk is full";
    }
    "it must be a SQLite file, and even reading it takes write access to it and its folder"
}

async fn probe(url: &str) -> sqlx::Result<()> {
    let mut connection = AnyConnection::connect(url).await?;
    connection.execute(SQLITE_SETTINGS).await?;
    connection.close().await
}

fn postgres_url(location: &str) -> Result<(String, String)> {
    let url = Url::parse(location)
        .map_err(|e| Error::Usage(format!("--history is not a valid URL: {e}")))?;
    let port = url
        .port()
        .map(|port| format!(":{port}"))
        .unwrap_or_default();
    Ok((
        location.into(),
        format!(
            "postgres://{}{port}{}",
            url.host_str().unwrap_or(""),
            url.path()
        ),
    ))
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

fn sqlite_url(location: &str, create: bool) -> Result<(String, String)> {
    if location.contains("://") {
        return Err(Error::Usage(
            "--history takes a path or a postgres:// URL".into(),
        ));
    }
    let path = std::path::absolute(location).map_err(|e| Error::io("--history", e))?;
    if !path.exists() {
        if !create {
            return Err(Error::NotFound(format!(
                "there is no history at {location}; `migtune serve` or `migtune import` makes one"
            )));
        }
        create_private_file(&path).map_err(|e| Error::io(format_args!("history {location}"), e))?;
    }
    let file = Url::from_file_path(&path)
        .map_err(|()| Error::Usage(format!("{location} is not a usable path")))?;
    Ok((
        format!("sqlite://{}?mode=rwc", file.path()),
        location.into(),
    ))
}
