//! Changes the history. Each change is one transaction.

use arcstr::ArcStr;
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use serde::Serialize;

use super::{
    KEYS_PER_QUERY, Store,
    read::Version,
    rows,
    sql::{Connection, Parameter, Row, SqlError, SqlResult, Transaction, marks},
};
use crate::{
    error::Result,
    history::{
        Workload,
        merge::{identity, job_identity, merge_job},
        repeats::with_new_rows,
    },
    model::{
        Run,
        run::{COLUMNS, Value},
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
    transaction: Transaction<'a>,
    version: Version,
    /// The names whose runs have changed.
    touched: HashSet<ArcStr>,
}

/// A run, with its identity's key and its place among the runs of that identity.
type KeyedRun<'a> = (&'a str, i64, &'a Run);

fn key(identity: u128) -> String {
    format!("{identity:032x}")
}

impl Store {
    /// Does `work` as one transaction.
    pub(super) async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Change) -> SqlResult<T> + Send + 'static,
    ) -> Result<T> {
        let turn = self
            .writing
            .clone()
            .acquire_owned()
            .await
            .map_err(|e| self.failed(e))?;
        self.with_connection(move |sql| {
            let _turn = turn;
            let mut change = Change::within(sql.begin_writing()?)?;
            let outcome = work(&mut change)?;
            change.commit()?;
            Ok(outcome)
        })
        .await
    }

    /// Adds several batches of runs, all or nothing. Equal rows within one batch are repeats, and all count.
    pub async fn add(
        &self,
        batches: impl IntoIterator<Item = Result<Vec<Run>>> + Send + 'static,
    ) -> Result<Added> {
        self.write(|change| {
            let mut added = Added::default();
            for batch in batches {
                let runs = batch.map_err(|e| SqlError::Other(e.to_string()))?;
                change.add(&runs, &mut added)?;
            }
            Ok(added)
        })
        .await
    }

    /// Marks every failure of `workloads` as cleared, so that none counts against a slice any more.
    pub async fn clear_failures(&self, workloads: Vec<Workload>) -> Result<()> {
        let update = "UPDATE runs SET cleared = 1 WHERE workload = ? AND outcome IN ('failed', 'oom', 'timeout')";
        self.write(move |change| {
            for name in workloads.iter().flat_map(Workload::names) {
                change.sql().execute(update, &[name.as_str().into()])?;
                change.touch(name);
            }
            Ok(())
        })
        .await
    }

    /// Reads each workload's runs anew, and deletes those that `doomed` marks. Returns how many it deleted.
    pub async fn prune(
        &self,
        workloads: Vec<Workload>,
        doomed: impl Fn(&Workload, &[Run]) -> Vec<bool> + Send + 'static,
    ) -> Result<usize> {
        self.write(move |change| {
            let mut deleted = 0;
            for workload in &workloads {
                deleted += change.prune(workload, |runs| doomed(workload, runs))?;
            }
            Ok(deleted)
        })
        .await
    }
}

impl<'a> Change<'a> {
    /// Raising the revision comes first, because that makes writers take turns.
    pub fn within(transaction: Transaction<'a>) -> SqlResult<Self> {
        let token = getrandom::u64()
            .map_err(|e| SqlError::Other(e.to_string()))?
            .cast_signed();
        let raise = "UPDATE history SET revision = revision + 1, token = ? RETURNING revision";
        let revision = transaction
            .sql
            .all(raise, &[token.into()], |row| row.integer(0))?
            .pop();
        let revision =
            revision.ok_or_else(|| SqlError::Other("its table `history` is empty".into()))?;
        if transaction.sql.is_postgres() {
            transaction.sql.script(USE_INDEXES)?;
        }
        Ok(Self {
            transaction,
            version: Version { revision, token },
            touched: HashSet::default(),
        })
    }

    pub fn sql(&mut self) -> &mut Connection {
        self.transaction.sql
    }

    pub fn touch(&mut self, name: &ArcStr) {
        if !self.touched.contains(name) {
            self.touched.insert(name.clone());
        }
    }

    pub fn add(&mut self, runs: &[Run], added: &mut Added) -> SqlResult<()> {
        if !self.sql().is_postgres() && added.added + runs.len() > LARGE_IMPORT {
            self.sql().script("PRAGMA cache_size = -65536")?;
        }
        // In the order of the primary key, which makes a large import several times as fast.
        let keyed = runs
            .iter()
            .map(|run| (identity(run), run))
            .sorted_by_key(|(identity, _)| *identity);
        let by_identity = keyed.chunk_by(|(identity, _)| *identity);
        let groups = by_identity
            .into_iter()
            .map(|(identity, rows)| (key(identity), rows.map(|(_, run)| run).collect()));
        for groups in groups.collect_vec().chunks(KEYS_PER_QUERY) {
            self.add_groups(groups, added)?;
        }
        Ok(())
    }

    /// Each group is an identity's key, and the rows that have that identity.
    fn add_groups(&mut self, groups: &[(String, Vec<&Run>)], added: &mut Added) -> SqlResult<()> {
        let mut stored =
            self.stored(groups.iter().map(|(key, _)| key.as_str().into()).collect())?;
        let mut to_insert: Vec<KeyedRun> = Vec::new();
        let mut rewritten = Vec::new();
        for (key, rows) in groups {
            let old = stored.remove(key).unwrap_or_default();
            if old.iter().eq(rows.iter().copied()) {
                added.unchanged += rows.len();
            } else if old.is_empty() && (rows.len() == 1 || job_identity(rows[0]).is_none()) {
                added.added += rows.len();
                to_insert.extend(
                    (0..)
                        .zip(rows)
                        .map(|(ordinal, run)| (key.as_str(), ordinal, *run)),
                );
            } else {
                rewritten.push((key, self.merge_into(key, old, rows, added)?));
            }
        }
        for (key, runs) in &rewritten {
            to_insert.extend(
                (0..)
                    .zip(runs)
                    .map(|(ordinal, run)| (key.as_str(), ordinal, run)),
            );
        }
        to_insert
            .chunks(ROWS_PER_INSERT)
            .try_for_each(|rows| self.insert(rows))
    }

    /// If `rows` tell anything new, deletes the `old` runs and returns those that are to take their place.
    fn merge_into(
        &mut self,
        key: &str,
        old: Vec<Run>,
        rows: &[&Run],
        added: &mut Added,
    ) -> SqlResult<Vec<Run>> {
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
        self.sql()
            .execute("DELETE FROM runs WHERE identity = ?", &[key.into()])?;
        old.iter().for_each(|run| self.touch(&run.workload));
        Ok(new)
    }

    /// The runs that are stored under each of these keys, in the order in which they were written.
    fn stored(&mut self, keys: Vec<Parameter>) -> SqlResult<HashMap<String, Vec<Run>>> {
        let select = format!(
            "SELECT {}, identity FROM runs WHERE identity IN ({}) ORDER BY identity, ordinal",
            rows::column_list(),
            marks(keys.len())
        );
        let mut stored: HashMap<String, Vec<Run>> = HashMap::default();
        let mut run = Run::default();
        self.sql().for_each(&select, &keys, |row| {
            rows::fill(&mut run, row)?;
            let runs = stored
                .entry(row.text(COLUMNS.len())?.into())
                .or_insert_with(|| Vec::with_capacity(1));
            runs.push(run.clone());
            Ok(())
        })?;
        Ok(stored)
    }

    fn insert(&mut self, rows: &[KeyedRun]) -> SqlResult<()> {
        let used = COLUMNS
            .iter()
            .filter(|column| {
                rows.iter()
                    .any(|(.., run)| (column.get)(run) != Value::Empty)
            })
            .collect_vec();
        let mut parameters: Vec<Parameter> = Vec::new();
        for &(key, ordinal, run) in rows {
            parameters.extend([Parameter::from(key), ordinal.into()]);
            parameters.extend(used.iter().map(|column| rows::parameter(column, run)));
            self.touch(&run.workload);
        }
        let names = used.iter().map(|column| column.name).join(",");
        let values = vec![marks(used.len() + 2); rows.len()].join("),(");
        self.sql().execute(
            &format!("INSERT INTO runs (identity,ordinal,{names}) VALUES ({values})"),
            &parameters,
        )
    }

    /// Returns how many runs it deleted.
    fn prune(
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
                .for_each(&select, &[name.as_str().into()], |row: Row| {
                    runs.push(rows::run(row)?);
                    keys.push((
                        row.text(COLUMNS.len())?.to_string(),
                        row.integer(COLUMNS.len() + 1)?,
                    ));
                    Ok(())
                })?;
        }
        let places = doomed(&runs)
            .into_iter()
            .positions(|is_doomed| is_doomed)
            .collect_vec();
        for &place in &places {
            let (key, ordinal) = &keys[place];
            let delete = "DELETE FROM runs WHERE identity = ? AND ordinal = ?";
            self.sql()
                .execute(delete, &[key.as_str().into(), (*ordinal).into()])?;
            self.touch(&runs[place].workload);
        }
        Ok(places.len())
    }

    pub fn commit(self) -> SqlResult<()> {
        let Version { revision, token } = self.version;
        for names in self
            .touched
            .iter()
            .sorted()
            .collect_vec()
            .chunks(KEYS_PER_QUERY)
        {
            let upsert = format!(
                "INSERT INTO workloads (workload, revision, token) VALUES {} \
                 ON CONFLICT (workload) DO UPDATE SET revision = excluded.revision, token = excluded.token",
                vec!["(?,?,?)"; names.len()].join(",")
            );
            let parameters = names
                .iter()
                .flat_map(|name| [name.as_str().into(), revision.into(), token.into()]);
            self.transaction
                .sql
                .execute(&upsert, &parameters.collect_vec())?;
        }
        self.transaction.commit()
    }
}
