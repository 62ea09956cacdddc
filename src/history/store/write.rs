//! Adds, amends and deletes stored runs within one transaction. This module does not know the rules by which rows are
//! merged, or which runs deserve to be pruned.

use arcstr::ArcStr;
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use serde::Serialize;

use super::{
    KEYS_PER_QUERY, rows,
    sql::{SqlConnection, SqlParameter, SqlResult, SqlTransaction, marks},
    version::WriteVersion,
};
use crate::{
    history::{
        Workload,
        identity::{job_identity, sorted_by_identity},
        merge::merge_job,
        repeats::with_new_rows,
    },
    model::{
        Run,
        run::{COLUMNS, Column, Value},
    },
};

/// Rows in one INSERT. With every column filled, that stays within SQLite's 32,766 parameters.
const ROWS_PER_INSERT: usize = 250;

/// From this many rows, SQLite gets 64 MiB to hold the index of workloads.
const LARGE_IMPORT: usize = 50_000;

/// PostgreSQL has no statistics of the rows that a write has added, and would scan them all for each lookup. It would
/// also take the lookups for large enough to compile.
const USE_INDEXES: &str =
    "SELECT set_config('enable_seqscan', 'off', true), set_config('jit', 'off', true)";

/// What became of the rows of an import.
#[derive(Debug, Default, Clone, Copy, PartialEq, Serialize, utoipa::ToSchema)]
#[schema(as = Added)]
pub(crate) struct ImportCounts {
    /// New runs.
    pub added: usize,
    /// Rows that told more of a run that was already there.
    pub merged: usize,
    /// Rows that changed nothing.
    pub unchanged: usize,
}

/// The incoming rows that have one identity. There is at least one.
struct RowsOfIdentity<'a> {
    /// The identity, as the table holds it.
    key: String,
    rows: Vec<&'a Run>,
}

impl<'a> RowsOfIdentity<'a> {
    /// The groups come in the order of the primary key, which makes a large import several times as fast.
    fn group(runs: &'a [Run]) -> Vec<Self> {
        sorted_by_identity(runs)
            .chunk_by(|a, b| a.identity == b.identity)
            .map(|rows| Self {
                key: format!("{:032x}", rows[0].identity),
                rows: rows.iter().map(|row| row.run).collect(),
            })
            .collect()
    }

    fn is_of_job(&self) -> bool {
        job_identity(self.rows[0]).is_some()
    }

    /// Whether the rows may have to be joined with each other, and not just with stored runs.
    fn may_overlap(&self) -> bool {
        self.rows.len() > 1 && self.is_of_job()
    }

    /// The runs that this identity has once the rows are added to its `stored` runs.
    fn merged_with(&self, stored: &[Run]) -> Vec<Run> {
        let rows = self.rows.iter().copied();
        if self.is_of_job() {
            merge_job(stored.iter().chain(rows).cloned().collect())
        } else {
            with_new_rows(stored.to_vec(), rows)
        }
    }

    /// Counts what became of the rows, where they changed the identity's runs from `before` to `after`.
    fn count_changes(&self, before: &[Run], after: &[Run], counts: &mut ImportCounts) {
        let new_runs = after.len().saturating_sub(before.len());
        let matched_rows = self.rows.len().saturating_sub(new_runs);
        let merged_rows = if self.is_of_job() {
            matched_rows
        } else {
            before
                .iter()
                .zip(after)
                .filter(|(old, new)| old != new)
                .count()
        };
        counts.added += new_runs;
        counts.merged += merged_rows;
        counts.unchanged += matched_rows - merged_rows;
    }
}

/// A run with its primary key.
struct KeyedRun<'a> {
    identity: &'a str,
    /// The run's place among the runs of that identity.
    ordinal: i64,
    run: &'a Run,
}

/// Numbers the runs of one identity from 0.
fn keyed<'a>(
    identity: &'a str,
    runs: impl Iterator<Item = &'a Run>,
) -> impl Iterator<Item = KeyedRun<'a>> {
    (0..).zip(runs).map(move |(ordinal, run)| KeyedRun {
        identity,
        ordinal,
        run,
    })
}

/// The primary key of a stored run.
struct StoredRunKey {
    identity: String,
    ordinal: i64,
}

/// A write in progress, which is undone if it is dropped before [`Self::commit`].
pub(super) struct PendingWrite<'a> {
    transaction: SqlTransaction<'a>,
    version: WriteVersion,
    /// The names whose runs have changed.
    changed_names: HashSet<ArcStr>,
}

impl<'a> PendingWrite<'a> {
    /// Raising the version comes first, because that makes writers take turns.
    pub fn within(transaction: SqlTransaction<'a>) -> SqlResult<Self> {
        let version = WriteVersion::raise(transaction.sql)?;
        if transaction.sql.is_postgres() {
            transaction.sql.script(USE_INDEXES)?;
        }
        Ok(Self {
            transaction,
            version,
            changed_names: HashSet::default(),
        })
    }

    pub fn sql(&mut self) -> &mut SqlConnection {
        self.transaction.sql
    }

    /// Makes readers read this name's runs again.
    pub fn mark_changed(&mut self, name: &ArcStr) {
        if !self.changed_names.contains(name) {
            self.changed_names.insert(name.clone());
        }
    }

    /// Merges one batch of rows into the history, and adds what became of them to `counts`.
    pub fn add(&mut self, runs: &[Run], counts: &mut ImportCounts) -> SqlResult<()> {
        if !self.sql().is_postgres() && counts.added + runs.len() > LARGE_IMPORT {
            self.sql().script("PRAGMA cache_size = -65536")?;
        }
        for groups in RowsOfIdentity::group(runs).chunks(KEYS_PER_QUERY) {
            self.add_groups(groups, counts)?;
        }
        Ok(())
    }

    fn add_groups(
        &mut self,
        groups: &[RowsOfIdentity],
        counts: &mut ImportCounts,
    ) -> SqlResult<()> {
        let mut stored_by_key = self.stored_runs(groups)?;
        let mut to_insert = Vec::new();
        let mut replacements = Vec::new();
        for group in groups {
            let stored = stored_by_key.remove(&group.key).unwrap_or_default();
            let rows = group.rows.iter().copied();
            // The first two cases are the usual ones, and need no copy of any run.
            if stored.iter().eq(rows.clone()) {
                counts.unchanged += rows.len();
                continue;
            }
            if stored.is_empty() && !group.may_overlap() {
                counts.added += rows.len();
                to_insert.extend(keyed(&group.key, rows));
                continue;
            }
            let merged = group.merged_with(&stored);
            if merged == stored {
                counts.unchanged += rows.len();
                continue;
            }
            group.count_changes(&stored, &merged, counts);
            self.delete_identity(&group.key, &stored)?;
            replacements.push((&group.key, merged));
        }
        for (key, runs) in &replacements {
            to_insert.extend(keyed(key, runs.iter()));
        }
        for rows in to_insert.chunks(ROWS_PER_INSERT) {
            self.insert(rows)?;
        }
        Ok(())
    }

    /// The runs that are stored under each group's key, in the order in which they were written.
    fn stored_runs(&mut self, groups: &[RowsOfIdentity]) -> SqlResult<HashMap<String, Vec<Run>>> {
        let keys: Vec<SqlParameter> = groups
            .iter()
            .map(|group| group.key.as_str().into())
            .collect();
        let select = format!(
            "SELECT {}, identity FROM runs WHERE identity IN ({}) ORDER BY identity, ordinal",
            rows::column_list(),
            marks(keys.len())
        );
        let mut stored: HashMap<String, Vec<Run>> = HashMap::default();
        let mut run = Run::default();
        self.sql().for_each(&select, &keys, |row| {
            rows::fill(&mut run, row)?;
            let key = row.text(COLUMNS.len())?;
            let runs = stored
                .entry(key.into())
                .or_insert_with(|| Vec::with_capacity(1));
            runs.push(run.clone());
            Ok(())
        })?;
        Ok(stored)
    }

    /// Deletes `stored`, which are all the runs under `key`.
    fn delete_identity(&mut self, key: &str, stored: &[Run]) -> SqlResult<()> {
        self.sql()
            .execute("DELETE FROM runs WHERE identity = ?", &[key.into()])?;
        for run in stored {
            self.mark_changed(&run.workload);
        }
        Ok(())
    }

    /// The statement names only the columns that some row fills, since most are empty.
    fn insert(&mut self, rows: &[KeyedRun]) -> SqlResult<()> {
        let is_filled =
            |column: &&Column| rows.iter().any(|row| (column.get)(row.run) != Value::Empty);
        let filled = COLUMNS.iter().filter(is_filled).collect_vec();
        let mut parameters: Vec<SqlParameter> = Vec::new();
        for row in rows {
            parameters.push(row.identity.into());
            parameters.push(row.ordinal.into());
            parameters.extend(filled.iter().map(|column| rows::parameter(column, row.run)));
            self.mark_changed(&row.run.workload);
        }
        let names = filled.iter().map(|column| column.name).join(",");
        let values = vec![marks(filled.len() + 2); rows.len()].join("),(");
        let insert = format!("INSERT INTO runs (identity,ordinal,{names}) VALUES ({values})");
        self.sql().execute(&insert, &parameters)
    }

    /// Marks every failure of a workload as cleared.
    pub fn clear_failures(&mut self, workload: &Workload) -> SqlResult<()> {
        let update = "UPDATE runs SET cleared = 1 WHERE workload = ? AND outcome IN ('failed', 'oom', 'timeout')";
        for name in workload.names() {
            self.sql().execute(update, &[name.as_str().into()])?;
            self.mark_changed(name);
        }
        Ok(())
    }

    /// Reads a workload's runs, and deletes each one for which `doomed` gives true. Returns how many were deleted.
    pub fn prune(
        &mut self,
        workload: &Workload,
        doomed: impl Fn(&[Run]) -> Vec<bool>,
    ) -> SqlResult<usize> {
        let select = format!(
            "SELECT {}, identity, ordinal FROM runs WHERE workload = ?",
            rows::column_list()
        );
        let mut runs = Vec::new();
        let mut keys = Vec::new();
        for name in workload.names() {
            self.sql()
                .for_each(&select, &[name.as_str().into()], |row| {
                    runs.push(rows::run(row)?);
                    keys.push(StoredRunKey {
                        identity: row.text(COLUMNS.len())?.to_string(),
                        ordinal: row.integer(COLUMNS.len() + 1)?,
                    });
                    Ok(())
                })?;
        }
        let delete = "DELETE FROM runs WHERE identity = ? AND ordinal = ?";
        let mut deleted = 0;
        for index in doomed(&runs).into_iter().positions(|is_doomed| is_doomed) {
            let key = &keys[index];
            self.sql()
                .execute(delete, &[key.identity.as_str().into(), key.ordinal.into()])?;
            self.mark_changed(&runs[index].workload);
            deleted += 1;
        }
        Ok(deleted)
    }

    pub fn commit(self) -> SqlResult<()> {
        let names = self.changed_names.iter().sorted().collect_vec();
        self.version.stamp(self.transaction.sql, &names)?;
        self.transaction.commit()
    }
}
