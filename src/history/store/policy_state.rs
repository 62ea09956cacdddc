//! The tables of renewals and pauses, which replicas share through the history. This module knows nothing of runs.

use super::sql::{SqlConnection, SqlError, SqlResult};
use crate::model::{
    pause::{Pause, PauseScope},
    policy::Mode,
    renewal::Renewal,
};

/// The last renewal of each scheduler.
pub(super) fn renewals(sql: &mut SqlConnection) -> SqlResult<Vec<Renewal>> {
    let select = "SELECT scheduler, mode, renewed_at, expires_at, applying, warnings, jobs_sent_until \
        FROM renewals ORDER BY scheduler";
    sql.all(select, &[], |row| {
        Ok(Renewal {
            scheduler: row.text(0)?.into(),
            mode: Mode::named(row.text(1)?).map_err(SqlError::Other)?,
            renewed_at: row.integer(2)?,
            expires_at: row.integer(3)?,
            applying: row.integer(4)? as u32,
            warnings: row.text(5)?.lines().map(String::from).collect(),
            jobs_sent_until: row.integer(6)?,
        })
    })
}

/// Puts `renewal` in place of its scheduler's last one.
pub(super) fn add_renewal(sql: &mut SqlConnection, renewal: &Renewal) -> SqlResult<()> {
    let scheduler = renewal.scheduler.as_str();
    sql.execute(
        "DELETE FROM renewals WHERE scheduler = ?",
        &[scheduler.into()],
    )?;
    let insert = "INSERT INTO renewals (scheduler, mode, renewed_at, expires_at, applying, warnings, jobs_sent_until) \
        VALUES (?, ?, ?, ?, ?, ?, ?)";
    let warnings = renewal.warnings.join("\n");
    sql.execute(
        insert,
        &[
            scheduler.into(),
            renewal.mode.name().into(),
            renewal.renewed_at.into(),
            renewal.expires_at.into(),
            i64::from(renewal.applying).into(),
            warnings.as_str().into(),
            renewal.jobs_sent_until.into(),
        ],
    )
}

/// A pause whose scope is not known counts as a pause of all.
pub(super) fn pauses(sql: &mut SqlConnection) -> SqlResult<Vec<Pause>> {
    let select = "SELECT scope, name FROM pauses ORDER BY scope, name";
    sql.all(select, &[], |row| {
        Ok(Pause {
            scope: PauseScope::named(row.text(0)?).unwrap_or(PauseScope::All),
            name: row.text(1)?.into(),
        })
    })
}

pub(super) fn add_pause(sql: &mut SqlConnection, pause: &Pause) -> SqlResult<()> {
    let insert = "INSERT INTO pauses (scope, name) VALUES (?, ?) ON CONFLICT DO NOTHING";
    sql.execute(
        insert,
        &[pause.scope.name().into(), pause.name.as_str().into()],
    )
}

pub(super) fn remove_pause(sql: &mut SqlConnection, pause: &Pause) -> SqlResult<()> {
    let delete = "DELETE FROM pauses WHERE scope = ? AND name = ?";
    sql.execute(
        delete,
        &[pause.scope.name().into(), pause.name.as_str().into()],
    )
}
