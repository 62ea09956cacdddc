//! Changes the history. Each change is one transaction.

use std::collections::{BTreeMap, BTreeSet};

use arcstr::ArcStr;
use foldhash::HashMap;
use itertools::Itertools;
use serde::Serialize;
use sqlx::{Any, AssertSqlSafe, Row, Transaction};
use tokio::sync::SemaphorePermit;

use super::{KEYS_PER_QUERY, Store, rows};
use crate::{
    error::Result,
    history::{
        merge::{identity, job_identity, merge_job},
        repeats::with_new_rows,
    },
    model::{
        Run,
        power::HighestDraws,
        run::{COLUMNS, STILL_RUNNING_MS, Value},
        site::{TypesSeen, note_type},
    },
};

/// Rows in one INSERT. With every column filled, that stays within SQLite's 32,766 parameters.
const ROWS_PER_INSERT: usize = 250;

/// From this many rows, SQLite gets 64 MiB to hold the index of workloads.
const LARGE_IMPORT: usize = 50_000;

/// PostgreSQL has no statistics of the rows that a change has added, and would scan them all for each lookup. It would
/// also take the lookups for large enough to compile.
const USE_INDEXES: &str =
    "SELECT set_config('enable_seqscan', 'off', true), set_config('jit', 'off', true)";

/// What became of the rows of an import.
#[derive(Debug, Default, Clone, Copy, PartialEq, Serialize, utoipa::ToSchema)]
pub(crate) struct Added {
    /// New runs.
    pub added: usize,
    /// Rows that told more of a run that was already there.
    pub merged: usize,
    /// Rows that changed nothing.
    pub unchanged: usize,
}

/// A write in progress. Dropping it undoes it.
pub(super) struct Change<'a> {
    store: &'a Store,
    pub transaction: Transaction<'static, Any>,
    /// Writers wait for this, and not with a connection in hand, which readers would lack.
    _turn: SemaphorePermit<'a>,
    revision: i64,
    pub touched: BTreeSet<ArcStr>,
    /// The workloads that were written under a name that may hold a generated part.
    pub loose: BTreeSet<ArcStr>,
    /// The last moment of the new runs on each GPU model.
    last_seen_at: BTreeMap<ArcStr, i64>,
    types: TypesSeen,
    highest_draws: HighestDraws,
}

/// A moment after this comes from a wrong date.
pub(super) fn latest_possible() -> i64 {
    chrono::Utc::now().timestamp_millis() + STILL_RUNNING_MS
}

fn key(identity: u128) -> String {
    format!("{identity:032x}")
}

impl Store {
    pub(super) async fn begin(&self) -> sqlx::Result<Change<'_>> {
        let _turn = self
            .writing
            .acquire()
            .await
            .map_err(|_| sqlx::Error::PoolClosed)?;
        let mut transaction = self.pool.begin().await?;
        let raise =
            sqlx::query_scalar("UPDATE history SET revision = revision + 1 RETURNING revision");
        let revision = raise
            .fetch_all(&mut *transaction)
            .await?
            .pop()
            .ok_or(sqlx::Error::RowNotFound)?;
        if self.is_postgres() {
            sqlx::query(USE_INDEXES).execute(&mut *transaction).await?;
        }
        Ok(Change {
            store: self,
            transaction,
            _turn,
            revision,
            touched: BTreeSet::new(),
            loose: BTreeSet::new(),
            last_seen_at: BTreeMap::new(),
            types: TypesSeen::new(),
            highest_draws: HighestDraws::default(),
        })
    }

    /// Adds several batches of runs, all or nothing. Equal rows within one batch are repeats, and all count.
    pub async fn add(&self, batches: impl IntoIterator<Item = Result<Vec<Run>>>) -> Result<Added> {
        let (mut change, mut added) = (
            self.begin().await.map_err(|e| self.failed(e))?,
            Added::default(),
        );
        for runs in batches {
            change
                .add(&runs?, &mut added)
                .await
                .map_err(|e| self.failed(e))?;
        }
        change
            .commit()
            .await
            .map(|()| added)
            .map_err(|e| self.failed(e))
    }

    /// Marks every failure of `workloads` as cleared, so that none counts against a slice any more.
    pub async fn clear_failures(&self, workloads: &[String]) -> Result<()> {
        let write = async {
            let mut change = self.begin().await?;
            let update = "UPDATE runs SET cleared = 1 WHERE workload = $1 AND outcome IN ('failed', 'oom', 'timeout')";
            for workload in workloads {
                sqlx::query(update)
                    .bind(workload)
                    .execute(&mut *change.transaction)
                    .await?;
                change.touched.insert(workload.into());
            }
            change.commit().await
        };
        write.await.map_err(|e| self.failed(e))
    }

    /// Deletes, of each of `workloads`, the runs that `doomed` marks. Returns how many.
    pub async fn prune(
        &self,
        workloads: &[String],
        doomed: impl Fn(&[Run]) -> Vec<bool>,
    ) -> Result<usize> {
        let write = async {
            let (mut change, mut deleted) = (self.begin().await?, 0);
            let select = format!(
                "SELECT {}, identity, ordinal FROM runs WHERE workload = $1",
                rows::column_list()
            );
            for workload in workloads {
                let read = |row: sqlx::any::AnyRow| {
                    let key: (String, i64) =
                        (row.try_get(COLUMNS.len())?, row.try_get(COLUMNS.len() + 1)?);
                    Ok((key, rows::run(&row)?))
                };
                let found = sqlx::query(AssertSqlSafe(select.as_str()))
                    .bind(workload)
                    .try_map(read);
                let (keys, runs): (Vec<_>, Vec<_>) = found
                    .fetch_all(&mut *change.transaction)
                    .await?
                    .into_iter()
                    .unzip();
                for ((identity, ordinal), _) in keys
                    .into_iter()
                    .zip(doomed(&runs))
                    .filter(|(_, doomed)| *doomed)
                {
                    let delete =
                        sqlx::query("DELETE FROM runs WHERE identity = $1 AND ordinal = $2");
                    delete
                        .bind(identity)
                        .bind(ordinal)
                        .execute(&mut *change.transaction)
                        .await?;
                    change.touched.insert(workload.into());
                    deleted += 1;
                }
            }
            change.commit().await.map(|()| deleted)
        };
        write.await.map_err(|e| self.failed(e))
    }
}

impl Change<'_> {
    pub(super) async fn add(&mut self, runs: &[Run], added: &mut Added) -> sqlx::Result<()> {
        if !self.store.is_postgres() && added.added + runs.len() > LARGE_IMPORT {
            sqlx::query("PRAGMA cache_size = -65536")
                .execute(&mut *self.transaction)
                .await?;
        }
        let possible = latest_possible();
        for run in runs {
            note_type(&mut self.types, run);
            self.highest_draws.note(run);
            let last = self.last_seen_at.entry(run.gpu.clone()).or_default();
            *last = run
                .ended_at()
                .filter(|end| *end <= possible)
                .unwrap_or(0)
                .max(*last);
        }
        // In the order of the primary key, which makes a large import several times as fast.
        let mut keyed = runs.iter().map(|run| (identity(run), run)).collect_vec();
        keyed.sort_unstable_by_key(|(identity, _)| *identity);
        let groups = keyed.chunk_by(|a, b| a.0 == b.0).collect_vec();
        for groups in groups.chunks(KEYS_PER_QUERY) {
            let mut stored = self
                .stored(groups.iter().map(|rows| rows[0].0).collect())
                .await?;
            let mut fresh = Vec::new();
            let mut rewritten = Vec::new();
            for rows in groups {
                let (identity, first) = rows[0];
                let old = stored.remove(&key(identity)).unwrap_or_default();
                let rows = rows.iter().map(|(_, run)| *run);
                if old.is_empty() && (job_identity(first).is_none() || rows.len() == 1) {
                    added.added += rows.len();
                    fresh.extend(
                        (0..)
                            .zip(rows)
                            .map(|(ordinal, run)| (identity, ordinal, run)),
                    );
                } else {
                    let new = self.merge_into(old, &rows.collect_vec(), added).await?;
                    rewritten.extend(
                        (0..)
                            .zip(new)
                            .map(|(ordinal, run)| (identity, ordinal, run)),
                    );
                }
            }
            fresh.extend(
                rewritten
                    .iter()
                    .map(|(identity, ordinal, run)| (*identity, *ordinal, run)),
            );
            for rows in fresh.chunks(ROWS_PER_INSERT) {
                self.insert(rows).await?;
            }
        }
        Ok(())
    }

    /// If `rows` tell anything new, deletes the `old` runs and returns those that are to take their place.
    async fn merge_into(
        &mut self,
        old: Vec<Run>,
        rows: &[&Run],
        added: &mut Added,
    ) -> sqlx::Result<Vec<Run>> {
        let is_job = job_identity(rows[0]).is_some();
        let new = if is_job {
            merge_job(old.iter().chain(rows.iter().copied()).cloned().collect())
        } else {
            with_new_rows(old.clone(), rows.iter().copied())
        };
        if new == old {
            added.unchanged += rows.len();
            return Ok(Vec::new());
        }
        let more = new.len().saturating_sub(old.len());
        let matched = rows.len().saturating_sub(more);
        let merged = if is_job {
            matched
        } else {
            old.iter()
                .zip(&new)
                .filter(|(before, after)| before != after)
                .count()
        };
        added.added += more;
        added.merged += merged;
        added.unchanged += matched - merged;
        let delete =
            sqlx::query("DELETE FROM runs WHERE identity = $1").bind(key(identity(rows[0])));
        delete.execute(&mut *self.transaction).await?;
        self.touched.extend(old.into_iter().map(|run| run.workload));
        Ok(new)
    }

    /// The runs that are stored under each identity's key, in the order in which they were written.
    async fn stored(&mut self, identities: Vec<u128>) -> sqlx::Result<HashMap<String, Vec<Run>>> {
        let select = format!(
            "SELECT {}, identity FROM runs WHERE identity IN ({}) ORDER BY identity, ordinal",
            rows::column_list(),
            self.store.placeholders(1, identities.len())
        );
        let query = identities
            .into_iter()
            .fold(sqlx::query(AssertSqlSafe(select)), |query, it| {
                query.bind(key(it))
            });
        let mut stored: HashMap<String, Vec<Run>> = HashMap::default();
        for row in query.fetch_all(&mut *self.transaction).await? {
            stored
                .entry(row.try_get(COLUMNS.len())?)
                .or_default()
                .push(rows::run(&row)?);
        }
        Ok(stored)
    }

    async fn insert(&mut self, rows: &[(u128, i64, &Run)]) -> sqlx::Result<()> {
        let used = COLUMNS
            .iter()
            .filter(|column| rows.iter().any(|row| (column.get)(row.2) != Value::Empty))
            .collect_vec();
        let width = used.len() + 2;
        let values = (0..rows.len())
            .map(|row| self.store.placeholders(1 + row * width, width))
            .join("),(");
        let names = used.iter().map(|column| column.name).join(",");
        let mut query = sqlx::query(AssertSqlSafe(format!(
            "INSERT INTO runs (identity,ordinal,{names}) VALUES ({values})"
        )));
        for (identity, ordinal, run) in rows {
            query = used.iter().fold(
                query.bind(key(*identity)).bind(*ordinal),
                |query, column| rows::bind(query, column, run),
            );
            if !self.touched.contains(&run.workload) {
                self.touched.insert(run.workload.clone());
            }
            if run.may_be_renamed() && !self.loose.contains(&run.workload) {
                self.loose.insert(run.workload.clone());
            }
        }
        query.execute(&mut *self.transaction).await.map(drop)
    }

    pub(super) async fn commit(mut self) -> sqlx::Result<()> {
        self.join_families().await?;
        for names in self.touched.iter().collect_vec().chunks(KEYS_PER_QUERY) {
            let values = (1..=names.len())
                .map(|n| format!("({},{})", self.store.placeholders(n, 1), self.revision))
                .join(",");
            let query = sqlx::query(AssertSqlSafe(format!(
                "INSERT INTO workloads (workload, revision) VALUES {values} \
                 ON CONFLICT (workload) DO UPDATE SET revision = excluded.revision"
            )));
            let query = names.iter().fold(query.persistent(false), |query, name| {
                query.bind(name.to_string())
            });
            query.execute(&mut *self.transaction).await?;
        }
        for (model, at) in &self.last_seen_at {
            let upsert = "INSERT INTO models (gpu, last_seen_at) VALUES ($1, $2) ON CONFLICT (gpu) DO UPDATE \
                          SET last_seen_at = excluded.last_seen_at \
                          WHERE models.last_seen_at < excluded.last_seen_at OR models.last_seen_at > $3";
            let query = sqlx::query(upsert)
                .bind(model.to_string())
                .bind(*at)
                .bind(latest_possible());
            query.execute(&mut *self.transaction).await?;
        }
        for (model, watts) in self.highest_draws.each() {
            let raise = "UPDATE models SET highest_draw_w = $2 WHERE gpu = $1 AND COALESCE(highest_draw_w, 0) < $2";
            sqlx::query(raise)
                .bind(model)
                .bind(watts)
                .execute(&mut *self.transaction)
                .await?;
        }
        for ((gpu, profile), (started_at, kind)) in &self.types {
            let upsert = "INSERT INTO types (gpu, profile, started_at, gres_type) VALUES ($1, $2, $3, $4) \
                          ON CONFLICT (gpu, profile) DO UPDATE SET started_at = excluded.started_at, \
                          gres_type = excluded.gres_type WHERE types.started_at <= excluded.started_at";
            let query = sqlx::query(upsert)
                .bind(gpu)
                .bind(profile)
                .bind(*started_at)
                .bind(kind);
            query.execute(&mut *self.transaction).await?;
        }
        self.transaction.commit().await
    }
}
