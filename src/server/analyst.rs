//! The one task that builds each Analysis from the last, and publishes it. Every route reads the latest.

use std::{sync::Arc, time::Duration};

use tokio::sync::watch;

use super::{Server, refusal::Refusal};
use crate::{
    advisor::{Analysis, Query},
    history::{self, Contents},
    model::Site,
};

/// How often to look for what other processes have written, and for a new listing.
const LOOK_EVERY: Duration = Duration::from_millis(250);
const LOOK_AGAIN_AFTER_A_FAILURE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Analyst {
    /// None until the first round has ended.
    latest: watch::Sender<Option<Round>>,
    /// How many writes this server has made.
    writes: watch::Sender<u64>,
}

/// The outcome of one look at the history and the site.
struct Round {
    /// Or why the history could not be read. An older Analysis is then not served, since it may miss a failure.
    analysis: Result<Arc<Analysis>, Refusal>,
    /// The writes that were made before the round began.
    writes: u64,
}

/// An Analysis, and what it was built from.
struct Built {
    contents: Arc<Contents>,
    site: Arc<Site>,
    analysis: Arc<Analysis>,
}

impl Analyst {
    async fn after(&self, writes: u64) -> Result<Arc<Analysis>, Refusal> {
        let mut rounds = self.latest.subscribe();
        loop {
            if let Some(round) = &*rounds.borrow_and_update()
                && round.writes >= writes
            {
                return round.analysis.clone();
            }
            rounds.changed().await.map_err(|_| Refusal::busy())?;
        }
    }
}

impl Server {
    /// The latest Analysis. It waits only for the first one.
    pub(super) async fn analysis(&self) -> Result<Arc<Analysis>, Refusal> {
        self.analyst.after(0).await
    }

    /// For a write that has just been committed. Returns the first Analysis that holds it.
    pub(super) async fn analysis_with_write(&self) -> Result<Arc<Analysis>, Refusal> {
        self.analyst.writes.send_modify(|writes| *writes += 1);
        let writes = *self.analyst.writes.borrow();
        self.analyst.after(writes).await
    }

    /// Never returns.
    pub async fn keep_analysing(self: &Arc<Self>) {
        let mut writes_made = self.analyst.writes.subscribe();
        let mut last = None;
        loop {
            let writes = *writes_made.borrow_and_update();
            let (analysis, pause) = match self.build(last.as_ref()).await {
                Ok(built) => (Ok(last.insert(built).analysis.clone()), LOOK_EVERY),
                Err(refusal) => (Err(refusal), LOOK_AGAIN_AFTER_A_FAILURE),
            };
            self.analyst
                .latest
                .send_replace(Some(Round { analysis, writes }));
            let _ = tokio::time::timeout(pause, writes_made.changed()).await;
        }
    }

    async fn build(self: &Arc<Self>, last: Option<&Built>) -> Result<Built, Refusal> {
        let known = last.map(|last| last.contents.clone()).unwrap_or_default();
        let contents = self.store.catch_up(known).await?;
        let site = self.current_site().await?;
        let analysis = match last {
            Some(last) if last.stands_for(&contents, &site) => self.with_news_of(last, &site),
            _ => {
                let (contents, site) = (contents.clone(), site.clone());
                let earlier = last.map(|last| last.analysis.clone());
                let analyse = move |server: &Self| {
                    server.advisor.analyse(
                        history::group(&contents.runs),
                        &site,
                        &Query::default(),
                        earlier.as_deref(),
                    )
                };
                Arc::new(self.compute(None, analyse).await?)
            }
        };
        Ok(Built {
            contents,
            site,
            analysis,
        })
    }

    /// Telemetry shows the same site every few seconds, with only a new date and other GPUs busy.
    fn with_news_of(&self, last: &Built, site: &Arc<Site>) -> Arc<Analysis> {
        if Arc::ptr_eq(&last.site, site) {
            return last.analysis.clone();
        }
        Arc::new(self.advisor.decided_on(&last.analysis, site))
    }
}

impl Built {
    /// Whether a new Analysis would have the same Actions and hours.
    fn stands_for(&self, contents: &Contents, site: &Site) -> bool {
        self.contents.shares_runs_with(contents)
            && self.site.offers_the_same(site)
            && !self.analysis.has_expired()
    }
}
