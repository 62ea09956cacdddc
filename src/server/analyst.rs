//! The one task that builds each Analysis from the last, and publishes it. Every route reads the latest.
//!
//! The task must not know any request: it answers only the default question.

use std::{sync::Arc, time::Duration};

use tokio::sync::watch;

use super::{Server, live_site::current_site, refusal::Refusal};
use crate::{
    advisor::{Analysis, Query},
    formats::targets::TargetRules,
    history::{self, HistoryContents},
    model::Site,
};

/// How often to look for what other processes have written, and for a new listing or new targets.
const LOOK_EVERY: Duration = Duration::from_millis(250);
const LOOK_AGAIN_AFTER_A_FAILURE: Duration = Duration::from_secs(1);

/// Where [`keep_analysing`] publishes each Analysis, and hears of this server's writes.
#[derive(Default)]
pub(super) struct Analyst {
    /// None until the first round has ended.
    last_round: watch::Sender<Option<AnalysisRound>>,
    /// How many writes this server has made.
    writes: watch::Sender<u64>,
}

/// The outcome of one look at the history and the site.
struct AnalysisRound {
    /// An error says why the history could not be read. No older Analysis is then served, since it may miss a failure.
    analysis: Result<Arc<Analysis>, Refusal>,
    /// How many writes were made before the round began.
    writes: u64,
}

impl Analyst {
    /// The latest Analysis. This waits only while the server has none yet.
    pub async fn latest(&self) -> Result<Arc<Analysis>, Refusal> {
        self.wait_for_round_after(0).await
    }

    /// Starts a new round, and returns the first Analysis that holds every write committed before this call.
    pub async fn refreshed(&self) -> Result<Arc<Analysis>, Refusal> {
        self.writes.send_modify(|writes| *writes += 1);
        let writes = *self.writes.borrow();
        self.wait_for_round_after(writes).await
    }

    async fn wait_for_round_after(&self, writes: u64) -> Result<Arc<Analysis>, Refusal> {
        let mut rounds = self.last_round.subscribe();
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

/// An Analysis, and the runs, the site and the targets that it was built from.
struct BuiltAnalysis {
    contents: Arc<HistoryContents>,
    site: Arc<Site>,
    targets: Arc<TargetRules>,
    analysis: Arc<Analysis>,
}

impl BuiltAnalysis {
    /// Whether an Analysis of these runs on this site would have the same Actions and hours.
    fn still_holds(&self, contents: &HistoryContents, site: &Site) -> bool {
        self.contents.shares_runs_with(contents)
            && self.site.offers_the_same(site)
            && !self.analysis.has_expired()
    }
}

/// Publishes a new Analysis whenever the history, the site or the targets file changes. Never returns.
pub(crate) async fn keep_analysing(server: &Arc<Server>) {
    let analyst = &server.analyst;
    let mut writes_made = analyst.writes.subscribe();
    let mut last = None;
    loop {
        let writes = *writes_made.borrow_and_update();
        let analysis = match build_next(server, last.as_ref()).await {
            Ok(built) => {
                let analysis = built.analysis.clone();
                last = Some(built);
                Ok(analysis)
            }
            Err(refusal) => Err(refusal),
        };
        let pause = match analysis {
            Ok(_) => LOOK_EVERY,
            Err(_) => LOOK_AGAIN_AFTER_A_FAILURE,
        };
        analyst
            .last_round
            .send_replace(Some(AnalysisRound { analysis, writes }));
        // A write by this server ends the pause at once.
        let _ = tokio::time::timeout(pause, writes_made.changed()).await;
    }
}

/// Reads what has changed since the `last` Analysis, and builds the next. With no last one, it reads everything.
async fn build_next(
    server: &Arc<Server>,
    last: Option<&BuiltAnalysis>,
) -> Result<BuiltAnalysis, Refusal> {
    let already_read = last.map(|last| last.contents.clone()).unwrap_or_default();
    let contents = server.store.catch_up(already_read).await?;
    let site = current_site(server).await?;
    server.advisor.targets.read_again_if_edited();
    let targets = server.advisor.targets.rules();
    let analysis = if let Some(last) = last
        && Arc::ptr_eq(&last.targets, &targets)
        && last.still_holds(&contents, &site)
    {
        with_newer_site(server, last, &site)
    } else {
        let earlier = last.map(|last| last.analysis.clone());
        analyse(server, contents.clone(), site.clone(), earlier).await?
    };
    Ok(BuiltAnalysis {
        contents,
        site,
        targets,
        analysis,
    })
}

/// The last Analysis, with a site that has the same offers.
///
/// Telemetry shows the same site every few seconds, with only a new date and other GPUs busy.
fn with_newer_site(server: &Server, last: &BuiltAnalysis, site: &Arc<Site>) -> Arc<Analysis> {
    if Arc::ptr_eq(&last.site, site) {
        return last.analysis.clone();
    }
    Arc::new(last.analysis.decided_on(&server.advisor, site))
}

async fn analyse(
    server: &Arc<Server>,
    contents: Arc<HistoryContents>,
    site: Arc<Site>,
    earlier: Option<Arc<Analysis>>,
) -> Result<Arc<Analysis>, Refusal> {
    let work = move |server: &Server| {
        let workloads = history::group(&contents.runs);
        server
            .advisor
            .analyse(workloads, &site, &Query::default(), earlier.as_deref())
    };
    Ok(Arc::new(server.compute(None, work).await?))
}
