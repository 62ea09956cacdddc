//! The advice for every workload, kept up to date by refitting only those whose runs changed.

use std::{collections::BTreeMap, sync::Arc};

use tokio::sync::{Mutex, watch};

use super::{Server, refusal::Refusal};
use crate::{advisor::Query, model::plan::Plan, tuning::report::Recommendation};

/// Workloads whose runs are held in memory at once.
const PER_BATCH: usize = 500;

#[derive(Default)]
struct Fitted {
    /// The store's revision that it is up to date with.
    revision: i64,
    by_workload: BTreeMap<String, Vec<Arc<Recommendation>>>,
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
        for names in changed.chunks(PER_BATCH) {
            let runs = service.store.runs_of(names).await?;
            let report =
                service.compute(None, move |service| service.advisor.recommend(&runs, &Query::default())).await?;
            names.iter().for_each(|name| drop(fitted.by_workload.remove(name)));
            for advice in report.recommendations {
                fitted.by_workload.entry(advice.workload.clone()).or_default().push(Arc::new(advice));
            }
        }
        fitted.revision = revision;
        Ok(fitted.by_workload.values().flatten().cloned().collect())
    }
}
