//! Reads the runs of a history, or only those that have changed since the last reading.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use arcstr::ArcStr;
use itertools::Itertools;

use super::{
    KEYS_PER_QUERY, Store, migrate, rows,
    sql::{Connection, Parameter, Row, SqlError, SqlResult, marks},
};
use crate::{
    error::Result,
    history::{NamedRuns, Runs},
    model::Run,
};

/// How long the database may take to show that it is up.
pub(super) const FIRST_ANSWER: Duration = Duration::from_secs(3);
/// A million runs are read in a few seconds, so a reading that takes this long has hung.
const WHOLE_READING: Duration = Duration::from_secs(300);

/// Names one write. The revision alone would come again after a backup is restored.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Version {
    pub revision: i64,
    pub token: i64,
}

impl Version {
    fn read(row: Row) -> SqlResult<Self> {
        Ok(Self {
            revision: row.integer(0)?,
            token: row.integer(1)?,
        })
    }

    /// The history's last write.
    fn latest(sql: &mut Connection) -> SqlResult<Self> {
        let found = sql
            .all("SELECT revision, token FROM history", &[], Self::read)?
            .pop();
        found.ok_or_else(|| SqlError::Other("its table `history` is empty".into()))
    }
}

/// All the runs of a history, as they were after one write. The default is that of a history not yet read.
#[derive(Default)]
pub(crate) struct Contents {
    version: Option<Version>,
    /// The last write to each name that has, or had, runs.
    versions: BTreeMap<ArcStr, Version>,
    /// Ordered by name.
    pub runs: Vec<Arc<NamedRuns>>,
}

fn add_runs(
    runs: &mut Runs,
    sql: &mut Connection,
    condition: &str,
    parameters: &[Parameter],
) -> SqlResult<()> {
    let select = format!("SELECT {} FROM runs {condition}", rows::column_list());
    let mut run = Run::default();
    sql.for_each(&select, parameters, |row| {
        rows::fill(&mut run, row)?;
        runs.push(&run);
        Ok(())
    })
}

fn all_runs(sql: &mut Connection) -> SqlResult<Runs> {
    let mut runs = Runs::default();
    add_runs(&mut runs, sql, "", &[])?;
    Ok(runs)
}

fn runs_named(sql: &mut Connection, names: &[&str]) -> SqlResult<Runs> {
    let mut runs = Runs::default();
    for names in names.chunks(KEYS_PER_QUERY) {
        let condition = format!("WHERE workload IN ({})", marks(names.len()));
        add_runs(
            &mut runs,
            sql,
            &condition,
            &names.iter().copied().map_into().collect_vec(),
        )?;
    }
    Ok(runs)
}

impl Contents {
    /// Whether no run was written between the two.
    pub fn shares_runs_with(&self, other: &Self) -> bool {
        self.version == other.version || self.versions == other.versions
    }

    /// Shares the runs of every name that has not changed with `self`.
    fn read_again(&self, sql: &mut Connection) -> SqlResult<Self> {
        let version = Version::latest(sql)?;
        let read = |row: Row| Ok((ArcStr::from(row.text(2)?), Version::read(row)?));
        let versions = BTreeMap::from_iter(sql.all(
            "SELECT revision, token, workload FROM workloads",
            &[],
            read,
        )?);
        let has_changed = |name: &str| versions.get(name) != self.versions.get(name);

        let runs = if self.runs.is_empty() {
            all_runs(sql)?.by_name()
        } else {
            let changed = versions
                .keys()
                .map(ArcStr::as_str)
                .filter(|name| has_changed(name))
                .collect_vec();
            let unchanged = self
                .runs
                .iter()
                .filter(|runs| !has_changed(&runs.name))
                .cloned();
            unchanged
                .merge_by(runs_named(sql, &changed)?.by_name(), |a, b| a.name < b.name)
                .collect()
        };
        Ok(Self {
            version: Some(version),
            versions,
            runs,
        })
    }
}

impl Store {
    pub async fn all_runs(&self) -> Result<Runs> {
        self.with_connection(all_runs).await
    }

    /// For a reading without which the server would go on with old advice.
    pub(super) async fn read_within<T: Send + 'static>(
        &self,
        limit: Duration,
        read: impl FnOnce(&mut Connection) -> SqlResult<T> + Send + 'static,
    ) -> Result<T> {
        match tokio::time::timeout(limit, self.with_connection(read)).await {
            Ok(outcome) => outcome,
            Err(_) => Err(self.failed("the server does not answer")),
        }
    }

    /// `known`, brought up to date. Without a write since, that takes one short query.
    pub async fn catch_up(&self, known: Arc<Contents>) -> Result<Arc<Contents>> {
        let latest = |sql: &mut Connection| {
            Version::latest(sql).map_err(|cause| migrate::other_format(sql).unwrap_or(cause))
        };
        let latest = self.read_within(FIRST_ANSWER, latest).await?;
        if known.version == Some(latest) {
            return Ok(known);
        }
        self.read_within(WHOLE_READING, move |sql| {
            known.read_again(sql.begin_reading()?.sql)
        })
        .await
        .map(Arc::new)
    }
}
