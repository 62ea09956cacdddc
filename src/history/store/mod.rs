//! The history, in SQLite or PostgreSQL.

mod cursors;
mod families;
mod listing;
mod open;
mod postgres_scan;
mod rekey;
mod rows;
mod sqlite_scan;
mod write;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
    time::Duration,
};

pub(crate) use cursors::Cursor;
use itertools::Itertools;
use serde::Serialize;
use sqlx::{AnyPool, Row};
pub(crate) use write::Added;

use crate::{
    error::{Error, Result},
    formats::shell::shell_word,
    history::Runs,
    model::{Site, display, power::HighestDraws, site::TypesSeen},
};

/// Keys in one `IN (...)`.
const KEYS_PER_QUERY: usize = 500;

/// How long PostgreSQL may take to show that it is up.
const FIRST_ANSWER: Duration = Duration::from_secs(3);

/// A handle on one history. Clones share their connections.
#[derive(Clone)]
pub(crate) struct Store {
    pool: AnyPool,
    /// PostgreSQL's connections for reading runs. None for SQLite.
    scans: Option<sqlx::PgPool>,
    /// A turn to write.
    writing: std::sync::Arc<tokio::sync::Semaphore>,
    /// The path, or the URL without its password.
    name: String,
}

/// What the history holds of one workload on one GPU model.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub(crate) struct WorkloadSummary {
    pub workload: String,
    pub gpu: String,
    pub runs: i64,
    pub profiles: Vec<String>,
    pub last_started_at: Option<String>,
}

/// What advice on one workload needs to know of all the others.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Extent {
    /// The GPU models that any run was on.
    pub models: BTreeSet<String>,
    /// The last moment of any run, in epoch milliseconds.
    pub last_seen_at: Option<i64>,
    pub types: TypesSeen,
    pub highest_draws: HighestDraws,
    /// What the site's listing says of each GPU model and profile.
    pub memory_mib: BTreeMap<(String, String), u32>,
    /// For each GPU model whose bounds have held too seldom at this site.
    pub widening: BTreeMap<String, f64>,
}

impl Extent {
    pub fn on(self, site: &Site) -> Self {
        Self {
            memory_mib: site.memory_figures(),
            ..self
        }
    }

    /// With runs that are not stored.
    pub fn with(mut self, runs: &Runs) -> Self {
        self.models.extend(
            runs.groups()
                .map(|group| group.gpu.as_str())
                .unique()
                .map(String::from),
        );
        for (key, seen) in &runs.types {
            let latest = self.types.entry(key.clone()).or_default();
            *latest = seen.clone().max(latest.clone());
        }
        for (model, watts) in runs.highest_draws.each() {
            self.highest_draws.raise(model, watts);
        }
        self.last_seen_at = self
            .last_seen_at
            .max(runs.span(chrono::Utc::now().timestamp_millis()).until);
        self
    }
}

impl Store {
    fn is_postgres(&self) -> bool {
        self.scans.is_some()
    }

    /// Its `--history`, as a word for a shell. A database's URL may hold a password, so that is left to the reader.
    pub fn for_a_shell(&self) -> String {
        match std::path::absolute(&self.name) {
            Ok(path) if !self.is_postgres() => shell_word(&path.to_string_lossy()),
            _ => r#""${MIGTUNE_HISTORY:?set this to the postgres:// URL of the server}""#.into(),
        }
    }

    fn failed(&self, cause: impl std::fmt::Display) -> Error {
        Error::io(format_args!("history {}", self.name), cause)
    }

    /// The placeholders numbered `first` onward. SQLite binds `?` far faster than it looks up `$n`.
    fn placeholders(&self, first: usize, count: usize) -> String {
        if self.is_postgres() {
            (first..first + count).map(|n| format!("${n}")).join(",")
        } else {
            vec!["?"; count].join(",")
        }
    }

    /// It rises with every write. A database that is down makes this fail sooner than any other call.
    pub async fn revision(&self) -> Result<i64> {
        let read = sqlx::query_scalar("SELECT revision FROM history").fetch_one(&self.pool);
        let patience = if self.is_postgres() {
            FIRST_ANSWER
        } else {
            Duration::MAX
        };
        let read = tokio::time::timeout(patience, read)
            .await
            .map_err(|_| self.failed("the server does not answer"))?;
        read.map_err(|e| self.failed(e))
    }

    /// Every workload that has, or had, runs.
    pub async fn workloads(&self) -> Result<Vec<String>> {
        sqlx::query_scalar("SELECT workload FROM workloads")
            .fetch_all(&self.pool)
            .await
            .map_err(|e| self.failed(e))
    }

    /// The one of this name, or none.
    pub async fn workloads_named(&self, name: &str) -> Result<Vec<String>> {
        let query =
            sqlx::query_scalar("SELECT workload FROM workloads WHERE workload = $1").bind(name);
        query
            .fetch_all(&self.pool)
            .await
            .map_err(|e| self.failed(e))
    }

    /// It changes with every write, and when a backup is restored.
    pub async fn stamp(&self) -> Result<i64> {
        let query =
            sqlx::query_scalar("SELECT CAST(COALESCE(SUM(revision), 0) AS BIGINT) FROM workloads");
        query
            .fetch_one(&self.pool)
            .await
            .map_err(|e| self.failed(e))
    }

    /// Each workload, with a number that changes whenever its runs do.
    pub async fn revisions(&self) -> Result<BTreeSet<(String, i64)>> {
        let query = sqlx::query_as("SELECT workload, revision FROM workloads");
        Ok(query
            .fetch_all(&self.pool)
            .await
            .map_err(|e| self.failed(e))?
            .into_iter()
            .collect())
    }

    pub async fn extent(&self) -> Result<Extent> {
        let query = sqlx::query_as("SELECT gpu, last_seen_at, highest_draw_w FROM models");
        let models: Vec<(String, i64, Option<f64>)> = query
            .fetch_all(&self.pool)
            .await
            .map_err(|e| self.failed(e))?;
        let mut highest_draws = HighestDraws::default();
        for (model, _, watts) in &models {
            if let Some(watts) = watts {
                highest_draws.raise(model, *watts);
            }
        }
        let query = sqlx::query_as("SELECT gpu, profile, started_at, gres_type FROM types");
        let types: Vec<(String, String, i64, String)> = query
            .fetch_all(&self.pool)
            .await
            .map_err(|e| self.failed(e))?;
        let real = 1..=write::latest_possible();
        Ok(Extent {
            types: types
                .into_iter()
                .map(|(gpu, profile, at, kind)| ((gpu, profile), (at, kind)))
                .collect(),
            last_seen_at: models
                .iter()
                .map(|(_, at, _)| *at)
                .filter(|at| real.contains(at))
                .max(),
            models: models.into_iter().map(|(model, ..)| model).collect(),
            highest_draws,
            ..Extent::default()
        })
    }

    pub async fn all_runs(&self) -> Result<Runs> {
        self.add_runs_where(Runs::default(), "", &[]).await
    }

    pub async fn runs_of(&self, workloads: &[String]) -> Result<Runs> {
        let mut runs = Runs::default();
        for names in workloads.chunks(KEYS_PER_QUERY) {
            let condition = format!("WHERE workload IN ({})", self.placeholders(1, names.len()));
            runs = self.add_runs_where(runs, &condition, names).await?;
        }
        Ok(runs)
    }

    /// Those of a job with this id, or of a pod with this name.
    pub async fn runs_of_job(&self, id: &str) -> Result<Runs> {
        let pattern = format!(
            "%/{}",
            id.replace('!', "!!").replace('%', "!%").replace('_', "!_")
        );
        let condition = format!(
            "WHERE job_id = {} OR job_id LIKE {} ESCAPE '!'",
            self.placeholders(1, 1),
            self.placeholders(2, 1)
        );
        self.add_runs_where(Runs::default(), &condition, &[id.into(), pattern])
            .await
    }

    async fn add_runs_where(&self, runs: Runs, condition: &str, keys: &[String]) -> Result<Runs> {
        let select = format!("SELECT {} FROM runs {condition}", rows::column_list());
        if let Some(pool) = &self.scans {
            return postgres_scan::add_to(runs, pool, select, keys)
                .await
                .map_err(|e| self.failed(e));
        }
        // With `./` before it, SQLite takes no name for a URI or for `:memory:`.
        let (file, keys) = (Path::new(".").join(&self.name), keys.to_vec());
        let read =
            tokio::task::spawn_blocking(move || sqlite_scan::add_to(runs, &file, &select, &keys));
        read.await
            .map_err(|e| self.failed(e))?
            .map_err(|e| self.failed(e))
    }

    pub async fn summaries(&self) -> Result<Vec<WorkloadSummary>> {
        let sql = "SELECT workload, gpu, profile, COUNT(*), MAX(started_at) FROM runs GROUP BY workload, gpu, profile";
        let read = |row: sqlx::any::AnyRow| {
            Ok((
                row.try_get(0)?,
                row.try_get(1)?,
                row.try_get(2)?,
                row.try_get(3)?,
                row.try_get(4)?,
            ))
        };
        let mut groups: Vec<(String, String, String, i64, Option<i64>)> = sqlx::query(sql)
            .try_map(read)
            .fetch_all(&self.pool)
            .await
            .map_err(|e| self.failed(e))?;
        groups.sort();
        let summaries = groups
            .chunk_by(|a, b| (&a.0, &a.1) == (&b.0, &b.1))
            .map(|rows| WorkloadSummary {
                workload: rows[0].0.clone(),
                gpu: rows[0].1.clone(),
                runs: rows.iter().map(|row| row.3).sum(),
                profiles: rows.iter().map(|row| row.2.clone()).collect(),
                last_started_at: rows
                    .iter()
                    .filter_map(|row| row.4)
                    .max()
                    .map(display::show_time),
            });
        Ok(summaries.collect())
    }

    /// Waits for the connections to close, which folds SQLite's log into its one file.
    pub async fn close(&self) {
        self.pool.close().await;
        if let Some(pool) = &self.scans {
            pool.close().await;
        }
    }
}
