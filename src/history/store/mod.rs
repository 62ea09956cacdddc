//! The history, in SQLite or PostgreSQL. It keeps each run under the run's own name, and knows nothing of workloads
//! that several names make up.

mod cursors;
mod listing;
mod migrate;
mod policy_state;
mod pool;
mod read;
mod rows;
mod sql;
mod version;
mod write;

use std::{sync::Arc, time::Duration};

pub(crate) use cursors::RecorderCursor;
use cursors::StoredCursor;
use pool::ConnectionPool;
pub(crate) use read::HistoryContents;
use sql::{SqlConnection, SqlError, SqlResult};
use tokio::sync::Semaphore;
use version::WriteVersion;
pub(crate) use write::ImportCounts;
use write::PendingWrite;

use super::{Runs, Workload};
use crate::{
    error::{Error, Result},
    formats::shell::shell_word,
    model::{Run, pause::Pause, renewal::Renewal, site::StoredListing},
    recorder::Recorder,
};

/// Keys in one `IN (...)`.
const KEYS_PER_QUERY: usize = 500;

/// Half of PostgreSQL's pool, so that writes which wait for a lock leave connections for reads.
const MOST_WRITERS: usize = 4;

/// How long the database may take to show that it is up.
const FIRST_ANSWER: Duration = Duration::from_secs(3);
/// A million runs are read in a few seconds, so a reading that takes this long has hung.
const WHOLE_READING: Duration = Duration::from_secs(300);

/// A handle on one history. Clones share their connections.
#[derive(Clone)]
pub(crate) struct Store {
    pool: Arc<ConnectionPool>,
    /// A writer waits for a turn before it takes a connection, so that waiting holds none.
    writing_turns: Arc<Semaphore>,
}

impl Store {
    /// Opens the history at a path or a `postgres://` URL. A missing file is an error unless `create` is set.
    pub async fn open(location: &str, create: bool) -> Result<Self> {
        let pool = ConnectionPool::open(location, create).await?;
        let writers = match pool {
            ConnectionPool::Sqlite { .. } => 1,
            ConnectionPool::Postgres { .. } => MOST_WRITERS,
        };
        let store = Self {
            pool: Arc::new(pool),
            writing_turns: Arc::new(Semaphore::new(writers)),
        };
        if let Err(error) = store.with_connection(migrate::migrate).await {
            store.close().await;
            return Err(error);
        }
        Ok(store)
    }

    pub async fn close(&self) {
        self.pool.close().await;
    }

    /// The value of `--history` for this store, as a word for a shell. A database's URL may hold a password, so the
    /// word then names a variable that the user must set.
    pub fn for_a_shell(&self) -> String {
        match &*self.pool {
            ConnectionPool::Sqlite { file, .. } => shell_word(&file.to_string_lossy()),
            ConnectionPool::Postgres { .. } => {
                r#""${MIGTUNE_HISTORY:?set this to the postgres:// URL of the server}""#.into()
            }
        }
    }

    pub async fn all_runs(&self) -> Result<Runs> {
        self.with_connection(read::all_runs).await
    }

    /// `known`, brought up to date. Without a write since, that takes one short query.
    pub async fn catch_up(&self, known: Arc<HistoryContents>) -> Result<Arc<HistoryContents>> {
        let latest_version = |sql: &mut SqlConnection| {
            WriteVersion::latest(sql).map_err(|cause| migrate::changed_format(sql).unwrap_or(cause))
        };
        let latest = self.read_within(FIRST_ANSWER, latest_version).await?;
        if known.is_at(latest) {
            return Ok(known);
        }
        let contents = self
            .read_within(WHOLE_READING, move |sql| known.read_again(sql))
            .await?;
        Ok(Arc::new(contents))
    }

    /// Adds several batches of runs, all or nothing. Equal rows within one batch are repeats, and all count.
    pub async fn add(
        &self,
        batches: impl IntoIterator<Item = Result<Vec<Run>>> + Send + 'static,
    ) -> Result<ImportCounts> {
        self.write(|write| {
            let mut counts = ImportCounts::default();
            for batch in batches {
                let runs = batch.map_err(|e| SqlError::Other(e.to_string()))?;
                write.add(&runs, &mut counts)?;
            }
            Ok(counts)
        })
        .await
    }

    /// Marks every failure of `workloads` as cleared, so that none counts against a slice any more.
    pub async fn clear_failures(&self, workloads: Vec<Workload>) -> Result<()> {
        self.write(move |write| {
            for workload in &workloads {
                write.clear_failures(workload)?;
            }
            Ok(())
        })
        .await
    }

    /// Reads each workload's runs anew, and deletes each run for which `doomed` gives true. Returns how many were
    /// deleted.
    pub async fn prune(
        &self,
        workloads: Vec<Workload>,
        doomed: impl Fn(&Workload, &[Run]) -> Vec<bool> + Send + 'static,
    ) -> Result<usize> {
        self.write(move |write| {
            let mut deleted = 0;
            for workload in &workloads {
                deleted += write.prune(workload, |runs| doomed(workload, runs))?;
            }
            Ok(deleted)
        })
        .await
    }

    /// None if `source` has never been recorded.
    pub async fn cursor(&self, source: &str) -> Result<Option<RecorderCursor>> {
        let key = source.to_string();
        let Some(stored) = self
            .with_connection(move |sql| cursors::read(sql, &key))
            .await?
        else {
            return Ok(None);
        };
        let recorder = Recorder::from_stored(&stored.recorder_state)
            .map_err(|e| self.failed(format_args!("the cursor of {source}: {e}")))?;
        Ok(Some(RecorderCursor {
            read_until: stored.read_until,
            recorder,
        }))
    }

    /// Stores runs together with the cursor that they lead up to. If the stored cursor has moved from `expected`,
    /// another replica was first: nothing is written, and this returns false. With no `expected`, it always writes.
    pub async fn record(
        &self,
        source: &str,
        expected: Option<i64>,
        cursor: &RecorderCursor,
        runs: &[Run],
    ) -> Result<bool> {
        let recorder_state = cursor
            .recorder
            .to_stored()
            .map_err(|e| Error::io("the recorder", e))?;
        let cursor = StoredCursor {
            read_until: cursor.read_until,
            recorder_state,
        };
        let source = source.to_string();
        let runs = runs.to_vec();
        self.write(move |write| {
            if let Some(expected) = expected
                && cursors::has_moved(write.sql(), &source, expected)?
            {
                return Ok(false);
            }
            cursors::write(write.sql(), &source, &cursor)?;
            write.add(&runs, &mut ImportCounts::default())?;
            Ok(true)
        })
        .await
    }

    /// When the site's listing was stored, in epoch milliseconds. None if there is no listing.
    pub async fn listed_at(&self) -> Result<Option<i64>> {
        self.read_within(FIRST_ANSWER, listing::stored_at).await
    }

    /// The site's listing. None if there is no listing.
    pub async fn listing(&self) -> Result<Option<StoredListing>> {
        self.with_connection(listing::read).await
    }

    /// Stores the site's listing. None forgets the listing.
    pub async fn set_listing(&self, listing: Option<StoredListing>) -> Result<()> {
        self.write(move |write| listing::replace(write.sql(), listing))
            .await
    }

    /// The last renewal that each scheduler has reported.
    pub async fn renewals(&self) -> Result<Vec<Renewal>> {
        self.read_within(FIRST_ANSWER, policy_state::renewals).await
    }

    pub async fn add_renewal(&self, renewal: Renewal) -> Result<()> {
        self.write(move |write| policy_state::add_renewal(write.sql(), &renewal))
            .await
    }

    pub async fn pauses(&self) -> Result<Vec<Pause>> {
        self.read_within(FIRST_ANSWER, policy_state::pauses).await
    }

    /// Adding a pause twice changes nothing.
    pub async fn add_pause(&self, pause: Pause) -> Result<()> {
        self.write(move |write| policy_state::add_pause(write.sql(), &pause))
            .await
    }

    pub async fn remove_pause(&self, pause: Pause) -> Result<()> {
        self.write(move |write| policy_state::remove_pause(write.sql(), &pause))
            .await
    }

    fn failed(&self, cause: impl std::fmt::Display) -> Error {
        Error::io(format_args!("history {}", self.pool.name()), cause)
    }

    /// Does `work` on a thread that may block. Once begun, the work runs to its end even if the caller has left.
    async fn with_connection<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut SqlConnection) -> SqlResult<T> + Send + 'static,
    ) -> Result<T> {
        let mut connection = self.pool.take().await.map_err(|e| self.failed(e))?;
        let pool = self.pool.clone();
        let task = tokio::task::spawn_blocking(move || {
            let outcome = work(&mut connection);
            pool.give_back(connection);
            outcome
        });
        let outcome = task.await.map_err(|e| self.failed(e))?;
        outcome.map_err(|e| self.failed(e))
    }

    /// Fails after `limit`, because a server that waited for a hung database would go on with old advice unnoticed.
    async fn read_within<T: Send + 'static>(
        &self,
        limit: Duration,
        read: impl FnOnce(&mut SqlConnection) -> SqlResult<T> + Send + 'static,
    ) -> Result<T> {
        match tokio::time::timeout(limit, self.with_connection(read)).await {
            Ok(outcome) => outcome,
            Err(_) => Err(self.failed("the server does not answer")),
        }
    }

    /// Does `work` as one transaction.
    async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut PendingWrite) -> SqlResult<T> + Send + 'static,
    ) -> Result<T> {
        let turns = self.writing_turns.clone();
        let turn = turns.acquire_owned().await.map_err(|e| self.failed(e))?;
        self.with_connection(move |sql| {
            // The turn lasts as long as the work does, even if the caller has left.
            let _turn = turn;
            let mut write = PendingWrite::within(sql.begin_writing()?)?;
            let outcome = work(&mut write)?;
            write.commit()?;
            Ok(outcome)
        })
        .await
    }
}
