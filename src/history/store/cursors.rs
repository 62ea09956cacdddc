//! How far each recorder has read.

use sqlx::Row;

use super::{Added, Store};
use crate::{
    error::{Error, Result},
    model::Run,
    recorder::Recorder,
};

pub(crate) struct Cursor {
    pub read_until: i64,
    pub recorder: Recorder,
}

impl Store {
    pub async fn cursor(&self, source: &str) -> Result<Option<Cursor>> {
        let query =
            sqlx::query("SELECT read_until, state FROM cursors WHERE source = $1").bind(source);
        let found = query
            .try_map(|row: sqlx::any::AnyRow| Ok((row.try_get(0)?, row.try_get::<String, _>(1)?)))
            .fetch_optional(&self.pool)
            .await;
        let read = |(read_until, state): (i64, String)| {
            let recorder = Recorder::from_stored(&state).map_err(|e| {
                Error::io(
                    format_args!("history {}: the cursor of {source}", self.name),
                    e,
                )
            })?;
            Ok(Cursor {
                read_until,
                recorder,
            })
        };
        found.map_err(|e| self.failed(e))?.map(read).transpose()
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
        let write = async {
            let mut change = self.begin().await?;
            let stored =
                sqlx::query_scalar("SELECT read_until FROM cursors WHERE source = $1").bind(source);
            let stored: Option<i64> = stored.fetch_optional(&mut *change.transaction).await?;
            if expected
                .zip(stored)
                .is_some_and(|(expected, stored)| expected != stored)
            {
                return Ok(false);
            }
            let upsert = "INSERT INTO cursors (source, read_until, state) VALUES ($1, $2, $3) \
                          ON CONFLICT (source) DO UPDATE SET read_until = excluded.read_until, state = excluded.state";
            sqlx::query(upsert)
                .bind(source)
                .bind(cursor.read_until)
                .bind(state)
                .execute(&mut *change.transaction)
                .await?;
            change.add(runs, &mut Added::default()).await?;
            change.commit().await.map(|()| true)
        };
        write.await.map_err(|e| self.failed(e))
    }
}
