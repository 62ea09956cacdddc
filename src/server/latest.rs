//! Every workload's Action and hours, kept up to date by refitting only the workloads whose runs changed.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Weak},
    time::Instant,
};

use itertools::Itertools;
use maud::Markup;
use tokio::sync::{Mutex, MutexGuard};

use super::{Server, refusal::Refusal};
use crate::{
    advisor::{self, Fitted, Query, Selector},
    history::{Extent, WorkloadSummary},
    model::Site,
    usage::Account,
};

/// Workloads whose runs are held in memory at once.
const PER_BATCH: usize = 500;
/// The server's own site, and the same as a policy's parameters amend it.
const MOST_DECISIONS: usize = 3;

/// Every workload that bears on a question, in the order of their names, and what it was decided against.
#[derive(Clone)]
pub(super) struct Decided {
    pub all: Arc<Vec<Account>>,
    pub site: Arc<Site>,
    pub extent: Extent,
}

/// The whole history, with no options.
#[derive(Default)]
struct Cache {
    looked_at: Option<Instant>,
    /// The store's revision when the extent was last asked for.
    revision: Option<i64>,
    /// The store's stamp that it is up to date with, and each workload's revision.
    stamp: i64,
    revisions: BTreeSet<(String, i64)>,
    extent: Extent,
    by_workload: BTreeMap<String, Vec<Fitted>>,
    decisions: Vec<Decided>,
}

impl Cache {
    /// The workloads whose advice depends on the rest of the history, where that has changed.
    fn outdated_by(&self, extent: &Extent) -> impl Iterator<Item = String> {
        let other_models = extent.models != self.extent.models
            || extent.memory_mib != self.extent.memory_mib
            || extent.highest_draws != self.extent.highest_draws;
        let outdated = self.by_workload.iter().filter(move |_| other_models);
        outdated.map(|(name, _)| name.clone())
    }
}

#[derive(Default)]
pub(crate) struct Latest {
    cache: Mutex<Cache>,
    /// With the store's stamp that they are up to date with.
    summaries: Mutex<(i64, Vec<WorkloadSummary>)>,
    /// With the Actions that it shows.
    first_page: Mutex<(Weak<Vec<Account>>, Markup)>,
}

impl Latest {
    /// The page adds up and sorts every workload, so it is made once for each decision.
    pub(super) async fn first_page(
        &self,
        all: &Arc<Vec<Account>>,
        make: impl FnOnce() -> Markup,
    ) -> Markup {
        let (mut kept, shown) = (self.first_page.lock().await, Arc::downgrade(all));
        if !kept.0.ptr_eq(&shown) {
            *kept = (shown, make());
        }
        kept.1.clone()
    }
}

/// Whether the cache has the workloads that a question does not name.
fn others_are_cached(query: &Query) -> bool {
    query.for_others() == Query::default()
}

fn names_one_workload(query: &Query) -> bool {
    Selector::new(query.workload.as_deref()).literal().is_some()
}

impl Server {
    pub(super) async fn latest_summaries(&self) -> Result<Vec<WorkloadSummary>, Refusal> {
        let mut known = self.latest.summaries.lock().await;
        let stamp = self.store.stamp().await?;
        if stamp != known.0 {
            *known = (stamp, self.store.summaries().await?);
        }
        Ok(known.1.clone())
    }

    /// Reads the runs of a few workloads at a time.
    pub(super) async fn fit(
        self: &Arc<Self>,
        names: &[String],
        query: &Query,
        extent: &Extent,
    ) -> Result<Vec<Fitted>, Refusal> {
        let mut all = Vec::new();
        for names in names.chunks(PER_BATCH) {
            let (runs, query, extent) = (
                self.store.runs_of(names).await?,
                query.clone(),
                extent.clone(),
            );
            all.extend(
                self.compute(None, move |service| {
                    service.advisor.fit(&runs.by_name(), &query, &extent)
                })
                .await?,
            );
        }
        Ok(all)
    }

    async fn refit(
        self: &Arc<Self>,
        cache: &mut Cache,
        names: &[String],
        extent: &Extent,
    ) -> Result<(), Refusal> {
        let refitted = self.fit(names, &Query::default(), extent).await?;
        names
            .iter()
            .for_each(|name| drop(cache.by_workload.remove(name)));
        for fitted in refitted {
            cache
                .by_workload
                .entry(fitted.case.advice.workload.clone())
                .or_default()
                .push(fitted);
        }
        Ok(())
    }

    /// It asks the store, so it sees what other replicas wrote. It also sees a backup being restored.
    async fn fresh_cache(self: &Arc<Self>, site: &Site) -> Result<MutexGuard<'_, Cache>, Refusal> {
        let asked_at = Instant::now();
        let mut cache = self.latest.cache.lock().await;
        let has_same_memory = site.memory_figures() == cache.extent.memory_mib;
        // One look at the store serves every caller that was already waiting.
        if has_same_memory && cache.looked_at > Some(asked_at) {
            return Ok(cache);
        }
        let (looked_at, stamp) = (Instant::now(), self.store.stamp().await?);
        if stamp != cache.stamp || !has_same_memory {
            self.catch_up(&mut cache, site, stamp).await?;
        }
        cache.looked_at = Some(looked_at);
        Ok(cache)
    }

    async fn catch_up(
        self: &Arc<Self>,
        cache: &mut Cache,
        site: &Site,
        stamp: i64,
    ) -> Result<(), Refusal> {
        let (revisions, stored) = (
            self.store.revisions().await?,
            self.store.extent().await?.on(site),
        );
        let mut extent = Extent {
            widening: cache.extent.widening.clone(),
            ..stored
        };
        let changed = revisions
            .symmetric_difference(&cache.revisions)
            .map(|(name, _)| name.clone());
        let changed = changed
            .chain(cache.outdated_by(&extent))
            .sorted()
            .dedup()
            .collect_vec();
        self.refit(cache, &changed, &extent).await?;
        extent.widening = advisor::widening(cache.by_workload.values().flatten());
        if extent.widening != cache.extent.widening {
            let all = cache.by_workload.keys().cloned().collect_vec();
            self.refit(cache, &all, &extent).await?;
        }
        (cache.stamp, cache.revisions, cache.extent, cache.decisions) =
            (stamp, revisions, extent, Vec::new());

        Ok(())
    }

    async fn decide(
        self: &Arc<Self>,
        fitted: Vec<Fitted>,
        query: &Query,
        site: Arc<Site>,
        extent: Extent,
    ) -> Result<Decided, Refusal> {
        let query = query.clone();
        let decide = move |service: &Self| {
            Ok(Decided {
                all: Arc::new(service.advisor.decide(&fitted, &query, &site, &extent)),
                site,
                extent,
            })
        };
        self.compute(None, decide).await
    }

    /// The stamp reads a row for each workload, so this asks for it only after a write.
    pub(super) async fn extent(self: &Arc<Self>, site: &Site) -> Result<Extent, Refusal> {
        let revision = Some(self.store.revision().await?);
        let cache = self.latest.cache.lock().await;
        if cache.revision == revision && site.memory_figures() == cache.extent.memory_mib {
            return Ok(cache.extent.clone());
        }
        drop(cache);
        let mut cache = self.fresh_cache(site).await?;
        cache.revision = revision;
        Ok(cache.extent.clone())
    }

    /// The whole history's, with no options.
    pub(super) async fn latest(self: &Arc<Self>, site: Arc<Site>) -> Result<Decided, Refusal> {
        let mut cache = self.fresh_cache(&site).await?;
        if let Some(known) = cache
            .decisions
            .iter()
            .find(|known| known.site.offers_the_same(&site))
        {
            return Ok(Decided {
                site,
                ..known.clone()
            });
        }
        let fitted = cache.by_workload.values().flatten().cloned().collect();
        let decided = self
            .decide(fitted, &Query::default(), site, cache.extent.clone())
            .await?;
        cache.decisions.insert(0, decided.clone());
        cache.decisions.truncate(MOST_DECISIONS);
        Ok(decided)
    }

    /// Whether answering a question reads many workloads' runs, so that it must wait for a turn.
    pub(super) fn is_heavy(&self, query: &Query) -> bool {
        let reads_others = self.site.last().is_known() && !others_are_cached(query);
        let is_cached = query.is_only_a_filter();
        reads_others || !(names_one_workload(query) || is_cached)
    }

    /// No filter has been applied yet. On a site that is not known, no workload takes another's room.
    pub(super) async fn decided(
        self: &Arc<Self>,
        query: &Query,
        site: Arc<Site>,
    ) -> Result<Decided, Refusal> {
        let is_alone = query.workload.is_some() && !site.is_known();
        if query.is_only_a_filter() && !is_alone {
            return self.latest(site).await;
        }
        let (extent, pattern) = (self.extent(&site).await?, query.workload.as_deref());
        self.advisor.options(query, &extent)?;
        let has_others = pattern.is_some() && !is_alone && others_are_cached(query);
        let names =
            advisor::matching(&self.store, pattern.filter(|_| is_alone || has_others)).await?;
        let mut fitted = self.fit(&names, query, &extent).await?;
        if has_others {
            let cache = self.latest.cache.lock().await;
            let others = cache
                .by_workload
                .iter()
                .filter(|(name, _)| names.binary_search(name).is_err());
            fitted.extend(others.flat_map(|(_, all)| all).cloned());
            fitted.sort_by(|a, b| a.case.advice.workload.cmp(&b.case.advice.workload));
        }
        self.decide(fitted, query, site, extent).await
    }
}
