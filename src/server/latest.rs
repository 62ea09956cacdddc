//! The advice for every workload, kept up to date by refitting only those whose runs changed.

use itertools::Itertools;
use std::{collections::BTreeMap, sync::Arc};

use tokio::sync::{Mutex, watch};

use super::{Server, refusal::Refusal};
use crate::model::fleet::Extent;
use crate::tuning::codes::Code;
use crate::{advisor::Query, model::plan::Plan, tuning::report::Recommendation};

/// Workloads whose runs are held in memory at once.
const PER_BATCH: usize = 500;

#[derive(Default)]
struct Fitted {
    /// The store's revision that it is up to date with.
    revision: i64,
    extent: Extent,
    by_workload: BTreeMap<String, Vec<Arc<Recommendation>>>,
}

impl Fitted {
    /// The workloads whose advice depends on the rest of the history, where that has changed.
    fn outdated_by(&self, extent: &Extent) -> impl Iterator<Item = String> {
        let other_fleet = extent.models != self.extent.models || extent.offer != self.extent.offer;
        let later = extent.last_seen_at != self.extent.last_seen_at;
        let was_live = |advice: &[Arc<Recommendation>]| advice.iter().any(|advice| advice.has(Code::Release));
        self.by_workload
            .iter()
            .filter(move |(_, advice)| other_fleet || (later && was_live(advice)))
            .map(|(name, _)| name.clone())
    }
}

#[derive(Default)]
pub(crate) struct Latest {
    fitted: Mutex<Fitted>,
    pub(super) plan: watch::Sender<Option<Arc<Plan>>>,
}

impl Latest {
    pub(super) fn plan(&self) -> Option<Arc<Plan>> {
        self.plan.borrow().clone()
    }

    /// It asks the store, so it sees what other replicas wrote.
    pub(super) async fn advice(&self, service: &Arc<Server>) -> Result<Vec<Arc<Recommendation>>, Refusal> {
        let mut fitted = self.fitted.lock().await;
        let (changed, revision) = service.store.changed_since(fitted.revision).await?;
        let extent = service.extent().await?;
        let changed = changed.into_iter().chain(fitted.outdated_by(&extent)).sorted().dedup().collect_vec();
        for names in changed.chunks(PER_BATCH) {
            let query = Query { extent: extent.clone(), ..Query::default() };
            let runs = service.store.runs_of(names).await?;
            let report = service.compute(None, move |service| service.advisor.recommend(&runs, &query)).await?;
            names.iter().for_each(|name| drop(fitted.by_workload.remove(name)));
            for advice in report.recommendations {
                fitted.by_workload.entry(advice.workload.clone()).or_default().push(Arc::new(advice));
            }
        }
        (fitted.revision, fitted.extent) = (revision, extent);
        Ok(fitted.by_workload.values().flatten().cloned().collect())
    }
}
