//! Reads the runs of a history, or only those that have changed since the last reading. This module never writes.

use std::{collections::BTreeMap, sync::Arc};

use arcstr::ArcStr;
use itertools::Itertools;

use super::{
    KEYS_PER_QUERY, rows,
    sql::{SqlConnection, SqlParameter, SqlResult, marks},
    version::WriteVersion,
};
use crate::{
    history::{NamedRuns, Runs},
    model::Run,
};

/// All the runs of a history, as they were after one write. The default is that of a history not yet read.
#[derive(Default)]
pub(crate) struct HistoryContents {
    /// None if the history has not been read.
    version: Option<WriteVersion>,
    /// The last write to each name that has, or had, runs.
    versions_by_name: BTreeMap<ArcStr, WriteVersion>,
    /// Ordered by name.
    pub runs: Vec<Arc<NamedRuns>>,
}

/// Adds to `runs` the stored runs that `condition` selects: a `WHERE` clause, or nothing.
fn select_into(
    runs: &mut Runs,
    sql: &mut SqlConnection,
    condition: &str,
    parameters: &[SqlParameter],
) -> SqlResult<()> {
    let select = format!("SELECT {} FROM runs {condition}", rows::column_list());
    let mut run = Run::default();
    sql.for_each(&select, parameters, |row| {
        rows::fill(&mut run, row)?;
        runs.push(&run);
        Ok(())
    })
}

pub(super) fn all_runs(sql: &mut SqlConnection) -> SqlResult<Runs> {
    let mut runs = Runs::default();
    select_into(&mut runs, sql, "", &[])?;
    Ok(runs)
}

fn runs_named(sql: &mut SqlConnection, names: &[&str]) -> SqlResult<Runs> {
    let mut runs = Runs::default();
    for names in names.chunks(KEYS_PER_QUERY) {
        let condition = format!("WHERE workload IN ({})", marks(names.len()));
        let parameters = names.iter().copied().map(SqlParameter::from).collect_vec();
        select_into(&mut runs, sql, &condition, &parameters)?;
    }
    Ok(runs)
}

impl HistoryContents {
    /// Whether no run was written between the two readings.
    pub fn shares_runs_with(&self, other: &Self) -> bool {
        self.version == other.version || self.versions_by_name == other.versions_by_name
    }

    pub(super) fn is_at(&self, version: WriteVersion) -> bool {
        self.version == Some(version)
    }

    /// The history as it is now. The result shares with `self` the runs of every name that has not changed.
    pub(super) fn read_again(&self, sql: &mut SqlConnection) -> SqlResult<Self> {
        let transaction = sql.begin_reading()?;
        let version = WriteVersion::latest(transaction.sql)?;
        let versions_by_name = WriteVersion::latest_by_name(transaction.sql)?;
        let runs = if self.runs.is_empty() {
            all_runs(transaction.sql)?.by_name()
        } else {
            self.with_changed_names_read(transaction.sql, &versions_by_name)?
        };
        Ok(Self {
            version: Some(version),
            versions_by_name,
            runs,
        })
    }

    /// The known runs, in which those of each name that has another version in `latest` are read anew.
    fn with_changed_names_read(
        &self,
        sql: &mut SqlConnection,
        latest: &BTreeMap<ArcStr, WriteVersion>,
    ) -> SqlResult<Vec<Arc<NamedRuns>>> {
        let has_changed = |name: &str| latest.get(name) != self.versions_by_name.get(name);
        let changed_names = latest
            .keys()
            .map(ArcStr::as_str)
            .filter(|name| has_changed(name))
            .collect_vec();
        let changed = runs_named(sql, &changed_names)?.by_name();
        let unchanged = self
            .runs
            .iter()
            .filter(|runs| !has_changed(&runs.name))
            .cloned();
        Ok(unchanged
            .merge_by(changed, |a, b| a.name < b.name)
            .collect())
    }
}
