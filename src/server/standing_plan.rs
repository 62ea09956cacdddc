//! The plan for the whole history with no options, which the pages and the metrics share.

use std::{
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use tokio::sync::{Mutex, watch};

use super::{Server, refusal::Refusal};
use crate::{
    advisor::{PlanQuery, Wanted},
    error::Error,
    model::{Site, plan::Plan},
    usage::DecidedWorkload,
};

pub(super) struct Made {
    /// Or why there is none.
    pub plan: Result<Plan, String>,
    /// Epoch milliseconds.
    pub at: i64,
    pub took: Duration,
    /// The Actions of the Analysis that it was made from.
    from: Weak<Vec<DecidedWorkload>>,
    /// The same offers can lie on other GPUs, which changes the plan and no Action.
    site: Arc<Site>,
}

#[derive(Default)]
pub(super) struct StandingPlan {
    last: watch::Sender<Option<Arc<Made>>>,
    making: Mutex<()>,
}

impl Server {
    /// The last plan that was made, and whether the history and the fleet are still as they were then.
    pub(super) async fn last_plan(self: &Arc<Self>) -> Result<Option<(Arc<Made>, bool)>, Refusal> {
        let Some(made) = self.standing_plan.last.borrow().clone() else {
            return Ok(None);
        };
        let latest = self.analysis().await?;
        let is_fresh = made.from.ptr_eq(&Arc::downgrade(&latest.decided_workloads))
            && made.site.has_same_nodes(&latest.site);
        Ok(Some((made, is_fresh)))
    }

    /// Makes a new one if anything has changed.
    pub(super) async fn fresh_plan(self: &Arc<Self>) -> Result<Arc<Made>, Refusal> {
        let _only_one = self.standing_plan.making.lock().await;
        if let Some((made, true)) = self.last_plan().await? {
            return Ok(made);
        }
        let (started, at) = (Instant::now(), chrono::Utc::now().timestamp_millis());
        let analysis = self.analysis().await?;
        let from = Arc::downgrade(&analysis.decided_workloads);
        let site = analysis.site.clone();
        let plan = move |service: &Self| match service.advisor.plan(
            Wanted::History(&analysis),
            &analysis.site,
            &PlanQuery::default(),
        ) {
            Err(Error::Unavailable(cause)) => Err(Error::Unavailable(cause)),
            outcome => Ok(outcome.map_err(|cause| cause.to_string())),
        };
        let made = Arc::new(Made {
            plan: self.compute_aside(None, plan).await?,
            at,
            took: started.elapsed(),
            from,
            site,
        });
        self.standing_plan.last.send_replace(Some(made.clone()));
        Ok(made)
    }

    /// A fresh plan if that is quickly made, else the last, with whether it is fresh.
    pub(super) async fn quick_plan(self: &Arc<Self>) -> Result<Option<(Arc<Made>, bool)>, Refusal> {
        const QUICK: Duration = Duration::from_secs(1);
        match self.last_plan().await? {
            Some((made, false)) if made.took < QUICK => Ok(Some((self.fresh_plan().await?, true))),
            last => Ok(last),
        }
    }
}
