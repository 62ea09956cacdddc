//! The table of how far each source has been recorded. A recorder's state is only text here, and is never looked into.

use super::sql::{SqlConnection, SqlResult};
use crate::recorder::Recorder;

/// Where recording from a source goes on.
pub(crate) struct RecorderCursor {
    /// In epoch milliseconds.
    pub read_until: i64,
    pub recorder: Recorder,
}

/// A [`RecorderCursor`] as the table holds it.
pub(super) struct StoredCursor {
    pub read_until: i64,
    pub recorder_state: String,
}

/// None if the source has never been recorded.
pub(super) fn read(sql: &mut SqlConnection, source: &str) -> SqlResult<Option<StoredCursor>> {
    let select = "SELECT read_until, state FROM cursors WHERE source = ?";
    sql.last_row(select, &[source.into()], |row| {
        Ok(StoredCursor {
            read_until: row.integer(0)?,
            recorder_state: row.text(1)?.to_string(),
        })
    })
}

/// Whether the stored cursor is somewhere other than `expected`. False if none is stored.
pub(super) fn has_moved(sql: &mut SqlConnection, source: &str, expected: i64) -> SqlResult<bool> {
    Ok(read(sql, source)?.is_some_and(|stored| stored.read_until != expected))
}

pub(super) fn write(sql: &mut SqlConnection, source: &str, cursor: &StoredCursor) -> SqlResult<()> {
    let upsert = "INSERT INTO cursors (source, read_until, state) VALUES (?, ?, ?) \
        ON CONFLICT (source) DO UPDATE SET read_until = excluded.read_until, state = excluded.state";
    let state = cursor.recorder_state.as_str();
    sql.execute(
        upsert,
        &[source.into(), cursor.read_until.into(), state.into()],
    )
}
