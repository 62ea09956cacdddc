//! The history, in SQLite or PostgreSQL. It keeps each run under the run's own name, and knows nothing of workloads
//! that several names make up.

mod cursors;
mod listing;
mod migrate;
mod pool;
mod read;
mod rows;
mod sql;
mod write;

use std::sync::Arc;

pub(crate) use cursors::Cursor;
use pool::Pool;
pub(crate) use read::Contents;
use sql::{Connection, SqlResult};
use tokio::sync::Semaphore;
pub(crate) use write::Added;

use crate::{
    error::{Error, Result},
    formats::shell::shell_word,
};

/// Keys in one `IN (...)`.
const KEYS_PER_QUERY: usize = 500;

/// Half of PostgreSQL's pool, so that writes which wait for a lock leave connections for reads.
const MOST_WRITERS: usize = 4;

/// A handle on one history. Clones share their connections.
#[derive(Clone)]
pub(crate) struct Store {
    pool: Arc<Pool>,
    /// Writers wait for one of these turns, and not with a connection in hand.
    writing: Arc<Semaphore>,
    /// The path, or the URL without its password.
    name: String,
}

impl Store {
    /// Opens the history at a path or a `postgres://` URL. A missing file is an error unless `create` is set.
    pub async fn open(location: &str, create: bool) -> Result<Self> {
        let (pool, name) = Pool::open(location, create).await?;
        let writers = match pool {
            Pool::Sqlite { .. } => 1,
            Pool::Postgres(_) => MOST_WRITERS,
        };
        let store = Self {
            pool: Arc::new(pool),
            writing: Arc::new(Semaphore::new(writers)),
            name,
        };
        if let Err(error) = store.with_connection(migrate::migrate).await {
            store.close().await;
            return Err(error);
        }
        Ok(store)
    }

    /// Its `--history`, as a word for a shell. A database's URL may hold a password, so that is left to the reader.
    pub fn for_a_shell(&self) -> String {
        match &*self.pool {
            Pool::Sqlite { file, .. } => shell_word(&file.to_string_lossy()),
            Pool::Postgres(_) => {
                r#""${MIGTUNE_HISTORY:?set this to the postgres:// URL of the server}""#.into()
            }
        }
    }

    fn failed(&self, cause: impl std::fmt::Display) -> Error {
        Error::io(format_args!("history {}", self.name), cause)
    }

    /// Does `work` on a thread that may block. Once begun, it runs to its end even if the caller has left.
    async fn with_connection<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> SqlResult<T> + Send + 'static,
    ) -> Result<T> {
        let mut connection = self.pool.take().await.map_err(|e| self.failed(e))?;
        let pool = self.pool.clone();
        let done = tokio::task::spawn_blocking(move || {
            let outcome = work(&mut connection);
            pool.give_back(connection);
            outcome
        });
        done.await
            .map_err(|e| self.failed(e))?
            .map_err(|e| self.failed(e))
    }

    pub async fn close(&self) {
        self.pool.close().await;
    }
}
