//! Brings a history of any released format up to date, in one transaction. No other module knows the earlier tables,
//! and this one knows nothing of how a history is opened or read.

use std::time::Duration;

use backon::{BlockingRetryable, ExponentialBuilder};

use super::{
    ImportCounts, rows,
    sql::{SqlConnection, SqlError, SqlResult, SqlTransaction},
    write::PendingWrite,
};
use crate::{history::grouping::restore_own_name, model::run::BY_EVIDENCE};

const MIGRATIONS: [&str; 10] = [
    include_str!("../../../migrations/0001_runs.sql"),
    include_str!("../../../migrations/0002_kinds.sql"),
    include_str!("../../../migrations/0003_llm_servers.sql"),
    include_str!("../../../migrations/0004_clearings.sql"),
    include_str!("../../../migrations/0005_power_and_job_identity.sql"),
    include_str!("../../../migrations/0006_tokens.sql"),
    include_str!("../../../migrations/0007_policy_state.sql"),
    include_str!("../../../migrations/0008_devices.sql"),
    include_str!("../../../migrations/0009_given_name.sql"),
    include_str!("../../../migrations/0010_jobs_sent_until.sql"),
];
/// Today's format, which is the number of its last migration.
const FORMAT: i64 = MIGRATIONS.len() as i64;

/// Every release looks for a history's format in this table, and refuses a format that it does not know.
const FORMATS_TABLE: &str = "CREATE TABLE IF NOT EXISTS _sqlx_migrations (version BIGINT PRIMARY KEY, \
    description TEXT NOT NULL, installed_on TIMESTAMPTZ NOT NULL DEFAULT CURRENT_TIMESTAMP, \
    success BOOLEAN NOT NULL, checksum BYTEA NOT NULL, execution_time BIGINT NOT NULL)";
const NOTE_FORMAT: &str = "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time) \
    VALUES (?, '', TRUE, '', 0)";

/// Keeps other processes out until the transaction ends. The number is "migtune" in ASCII.
const POSTGRES_LOCK: &str = "SELECT pg_advisory_xact_lock(x'6d696774756e65'::BIGINT)";

const FIRST_RETRY: Duration = Duration::from_millis(20);

/// The history's format, or 0 if no migration has been applied.
fn stored_format(sql: &mut SqlConnection) -> SqlResult<i64> {
    let formats = sql.all("SELECT version FROM _sqlx_migrations", &[], |row| {
        row.integer(0)
    })?;
    Ok(formats.into_iter().max().unwrap_or(0))
}

/// Takes out the runs of which `condition` holds, and adds them as today's format has them.
fn store_anew(write: &mut PendingWrite, condition: &str) -> SqlResult<()> {
    let find = format!("SELECT DISTINCT workload FROM runs WHERE {condition}");
    let take_out = format!(
        "DELETE FROM runs WHERE workload = ? AND {condition} RETURNING {}",
        rows::column_list()
    );
    let mut added = ImportCounts::default();
    let names = write
        .sql()
        .all(&find, &[], |row| Ok(row.text(0)?.to_string()))?;
    for name in names {
        let mut runs = write
            .sql()
            .all(&take_out, &[name.as_str().into()], rows::run)?;
        runs.iter_mut().for_each(restore_own_name);
        write.add(&runs, &mut added)?;
        write.mark_changed(&name.into());
    }
    Ok(())
}

/// Does what SQL alone cannot, for a history that had the format `from`.
fn rewrite_runs(transaction: SqlTransaction, from: i64) -> SqlResult<()> {
    let mut write = PendingWrite::within(transaction)?;
    if from < 6 {
        // Two histories from before the tokens could otherwise be taken for one another.
        write
            .sql()
            .script("UPDATE workloads SET token = (SELECT token FROM history)")?;
        store_anew(&mut write, &format!("name_from LIKE '%{BY_EVIDENCE}%'"))?;
    }
    if from < 5 {
        // A job that was stored both with and without its cluster becomes one run.
        store_anew(
            &mut write,
            "cluster IS NOT NULL AND job_id IS NOT NULL AND started_at IS NOT NULL",
        )?;
    }
    write.commit()
}

fn upgrade(sql: &mut SqlConnection) -> SqlResult<()> {
    let transaction = sql.begin_writing()?;
    if transaction.sql.is_postgres() {
        transaction.sql.script(POSTGRES_LOCK)?;
    }
    transaction.sql.script(FORMATS_TABLE)?;
    // Another process may have upgraded the history while this one waited for its turn.
    let from = stored_format(transaction.sql)?;
    if from > FORMAT {
        return Err(SqlError::Other(format!(
            "it has format {from}, from a newer migtune; this one reads up to {FORMAT}. Upgrade migtune. \
             The history was not changed"
        )));
    }
    for (format, script) in (1..).zip(MIGRATIONS).filter(|(format, _)| *format > from) {
        transaction.sql.script(script)?;
        transaction.sql.execute(NOTE_FORMAT, &[format.into()])?;
    }
    rewrite_runs(transaction, from)
}

/// The error to show if a history's format has changed since it was opened. None if it has not, or cannot be read.
///
/// The history is not upgraded then, since a restore may be under way.
pub(super) fn changed_format(sql: &mut SqlConnection) -> Option<SqlError> {
    let format = stored_format(sql).ok()?;
    if format == FORMAT {
        return None;
    }
    Some(SqlError::Other(format!(
        "it now has format {format}, as after restoring an older backup; restart migtune to upgrade it"
    )))
}

/// Upgrades a history that has just been opened, if it needs that, and turns on SQLite's write-ahead log.
pub(super) fn migrate(sql: &mut SqlConnection) -> SqlResult<()> {
    // A history that is up to date is opened without a wait for its writers.
    if !stored_format(sql).is_ok_and(|format| format == FORMAT) {
        upgrade(sql)?;
    }
    if sql.is_postgres() {
        return Ok(());
    }
    // Turning the log on writes to the file, so it comes after a newer format has been refused. SQLite does not wait
    // for another process in this statement, as it does in others.
    let turn_on_log = || sql.script("PRAGMA journal_mode = WAL");
    let retries = ExponentialBuilder::new()
        .with_min_delay(FIRST_RETRY)
        .with_max_times(7);
    turn_on_log.retry(retries).call()
}
