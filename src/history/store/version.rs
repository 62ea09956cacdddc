//! The version that each write gives a history, and the names that it changed. This module knows nothing of runs.

use std::collections::BTreeMap;

use arcstr::ArcStr;
use itertools::Itertools;

use super::{
    KEYS_PER_QUERY,
    sql::{SqlConnection, SqlError, SqlResult, SqlRow},
};

/// Names one write. The revision alone would come again after a backup is restored, so a random token goes with it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct WriteVersion {
    revision: i64,
    token: i64,
}

fn empty_history_table() -> SqlError {
    SqlError::Other("its table `history` is empty".into())
}

impl WriteVersion {
    /// Reads a row that begins with the revision and the token.
    fn from_row(row: SqlRow) -> SqlResult<Self> {
        Ok(Self {
            revision: row.integer(0)?,
            token: row.integer(1)?,
        })
    }

    /// The version of the history's last write.
    pub fn latest(sql: &mut SqlConnection) -> SqlResult<Self> {
        sql.last_row("SELECT revision, token FROM history", &[], Self::from_row)?
            .ok_or_else(empty_history_table)
    }

    /// The version of the last write to each name that has, or had, runs.
    pub fn latest_by_name(sql: &mut SqlConnection) -> SqlResult<BTreeMap<ArcStr, Self>> {
        let select = "SELECT revision, token, workload FROM workloads";
        let versions = sql.all(select, &[], |row| {
            Ok((ArcStr::from(row.text(2)?), Self::from_row(row)?))
        })?;
        Ok(BTreeMap::from_iter(versions))
    }

    /// Gives the history its next version, and returns that. Other writers then wait until the transaction ends.
    pub fn raise(sql: &mut SqlConnection) -> SqlResult<Self> {
        let token = getrandom::u64()
            .map_err(|e| SqlError::Other(e.to_string()))?
            .cast_signed();
        let raise = "UPDATE history SET revision = revision + 1, token = ? RETURNING revision";
        let revision = sql
            .last_row(raise, &[token.into()], |row| row.integer(0))?
            .ok_or_else(empty_history_table)?;
        Ok(Self { revision, token })
    }

    /// Stores this version as that of the last write to each of `names`.
    pub fn stamp(self, sql: &mut SqlConnection, names: &[&ArcStr]) -> SqlResult<()> {
        for names in names.chunks(KEYS_PER_QUERY) {
            let upsert = format!(
                "INSERT INTO workloads (workload, revision, token) VALUES {} \
                 ON CONFLICT (workload) DO UPDATE SET revision = excluded.revision, token = excluded.token",
                vec!["(?,?,?)"; names.len()].join(",")
            );
            let parameters = names.iter().flat_map(|name| {
                [
                    name.as_str().into(),
                    self.revision.into(),
                    self.token.into(),
                ]
            });
            sql.execute(&upsert, &parameters.collect_vec())?;
        }
        Ok(())
    }
}
