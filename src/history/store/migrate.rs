//! Brings a history of any released format up to date, in one transaction.

use std::time::Duration;

use backon::{BlockingRetryable, ExponentialBuilder};

use super::{
    Added, rows,
    sql::{Connection, SqlError, SqlResult, Transaction},
    write::Change,
};
use crate::{history::grouping::restore_own_name, model::run::BY_EVIDENCE};

const MIGRATIONS: [&str; 6] = [
    include_str!("../../../migrations/0001_runs.sql"),
    include_str!("../../../migrations/0002_kinds.sql"),
    include_str!("../../../migrations/0003_llm_servers.sql"),
    include_str!("../../../migrations/0004_clearings.sql"),
    include_str!("../../../migrations/0005_power_and_job_identity.sql"),
    include_str!("../../../migrations/0006_tokens.sql"),
];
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

fn stored_format(sql: &mut Connection) -> SqlResult<i64> {
    let formats = sql.all("SELECT version FROM _sqlx_migrations", &[], |row| {
        row.integer(0)
    })?;
    Ok(formats.into_iter().max().unwrap_or(0))
}

/// Takes out the runs of which `condition` holds, and adds them as today's format has them.
fn store_anew(change: &mut Change, condition: &str) -> SqlResult<()> {
    let find = format!("SELECT DISTINCT workload FROM runs WHERE {condition}");
    let take_out = format!(
        "DELETE FROM runs WHERE workload = ? AND {condition} RETURNING {}",
        rows::column_list()
    );
    let mut added = Added::default();
    for name in change
        .sql()
        .all(&find, &[], |row| Ok(row.text(0)?.to_string()))?
    {
        let mut runs = change
            .sql()
            .all(&take_out, &[name.as_str().into()], rows::run)?;
        runs.iter_mut().for_each(restore_own_name);
        change.add(&runs, &mut added)?;
        change.touch(&name.into());
    }
    Ok(())
}

/// Does what SQL alone cannot, for a history that had the format `from`.
fn rewrite_runs(transaction: Transaction, from: i64) -> SqlResult<()> {
    let mut change = Change::within(transaction)?;
    if from < 6 {
        // Two histories from before the tokens could otherwise be taken for one another.
        change
            .sql()
            .script("UPDATE workloads SET token = (SELECT token FROM history)")?;
        store_anew(&mut change, &format!("name_from LIKE '%{BY_EVIDENCE}%'"))?;
    }
    if from < 5 {
        // A job that was stored both with and without its cluster becomes one run.
        store_anew(
            &mut change,
            "cluster IS NOT NULL AND job_id IS NOT NULL AND started_at IS NOT NULL",
        )?;
    }
    change.commit()
}

fn upgrade(sql: &mut Connection) -> SqlResult<()> {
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

/// Tells if a history's format has changed since it was opened. It is not upgraded then, since a restore may be under way.
pub(super) fn other_format(sql: &mut Connection) -> Option<SqlError> {
    let format = stored_format(sql).ok()?;
    if format == FORMAT {
        return None;
    }
    Some(SqlError::Other(format!(
        "it now has format {format}, as after restoring an older backup; restart migtune to upgrade it"
    )))
}

pub(super) fn migrate(sql: &mut Connection) -> SqlResult<()> {
    // A history that is up to date is opened without a wait for its writers.
    if !stored_format(sql).is_ok_and(|format| format == FORMAT) {
        upgrade(sql)?;
    }
    if sql.is_postgres() {
        return Ok(());
    }
    // This writes to the file, so it comes after a newer format has been refused. SQLite does not wait for another
    // process here, as it does elsewhere.
    let use_log = || sql.script("PRAGMA journal_mode = WAL");
    use_log
        .retry(
            ExponentialBuilder::new()
                .with_min_delay(FIRST_RETRY)
                .with_max_times(7),
        )
        .call()
}
