//! How far each recorder has read.

use super::{
    Added, Store,
    sql::{Connection, Row, SqlResult},
};
use crate::{
    error::{Error, Result},
    model::Run,
    recorder::Recorder,
};

const UPSERT: &str = "INSERT INTO cursors (source, read_until, state) VALUES (?, ?, ?) \
    ON CONFLICT (source) DO UPDATE SET read_until = excluded.read_until, state = excluded.state";

pub(crate) struct Cursor {
    pub read_until: i64,
    pub recorder: Recorder,
}

/// How far a source has been read, and the state of its recorder.
fn stored(sql: &mut Connection, source: &str) -> SqlResult<Option<(i64, String)>> {
    let read = |row: Row| Ok((row.integer(0)?, row.text(1)?.to_string()));
    Ok(sql
        .all(
            "SELECT read_until, state FROM cursors WHERE source = ?",
            &[source.into()],
            read,
        )?
        .pop())
}

impl Store {
    pub async fn cursor(&self, source: &str) -> Result<Option<Cursor>> {
        let key = source.to_string();
        let Some((read_until, state)) = self.with_connection(move |sql| stored(sql, &key)).await?
        else {
            return Ok(None);
        };
        let recorder = Recorder::from_stored(&state)
            .map_err(|e| self.failed(format_args!("the cursor of {source}: {e}")))?;
        Ok(Some(Cursor {
            read_until,
            recorder,
        }))
    }

    /// Stores runs together with the cursor that they lead up to. If the stored cursor has moved from `expected`,
    /// another replica was first: nothing is written, and this returns false.
    pub async fn record(
        &self,
        source: &str,
        expected: Option<i64>,
        cursor: &Cursor,
        runs: &[Run],
    ) -> Result<bool> {
        let state = cursor
            .recorder
            .to_stored()
            .map_err(|e| Error::io("the recorder", e))?;
        let source = source.to_string();
        let read_until = cursor.read_until;
        let runs = runs.to_vec();
        self.write(move |change| {
            if let Some(expected) = expected
                && stored(change.sql(), &source)?.is_some_and(|(until, _)| until != expected)
            {
                return Ok(false);
            }
            change.sql().execute(
                UPSERT,
                &[
                    source.as_str().into(),
                    read_until.into(),
                    state.as_str().into(),
                ],
            )?;
            change.add(&runs, &mut Added::default())?;
            Ok(true)
        })
        .await
    }
}
