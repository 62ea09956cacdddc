//! The plan for the whole history with no options, which the pages and the metrics share.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::{Mutex, watch};

use super::{Server, latest::Decided, refusal::Refusal};
use crate::{
    advisor::{PlanQuery, Wanted},
    error::Error,
    model::{Site, plan::Plan},
};

pub(super) struct Made {
    /// Or why there is none.
    pub plan: Result<Plan, String>,
    /// Epoch milliseconds.
    pub at: i64,
    pub took: Duration,
    /// The store's stamp and the site.
    pub from: (i64, Arc<Site>),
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
        let is_fresh = self.store.stamp().await? == made.from.0
            && self.site().await?.offers_the_same(&made.from.1);
        Ok(Some((made, is_fresh)))
    }

    /// Makes a new one if anything has changed.
    pub(super) async fn fresh_plan(self: &Arc<Self>) -> Result<Arc<Made>, Refusal> {
        let _only_one = self.standing_plan.making.lock().await;
        if let Some((made, true)) = self.last_plan().await? {
            return Ok(made);
        }
        let (started, at) = (Instant::now(), chrono::Utc::now().timestamp_millis());
        let from = (self.store.stamp().await?, self.site().await?);
        let Decided { all, site, extent } = self.latest(self.site().await?).await?;
        let plan = move |service: &Self| match service.advisor.plan(
            Wanted::History(&all, &extent),
            &site,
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
