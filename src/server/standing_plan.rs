//! The plan for the whole history with no options, which the pages and the metrics share.
//!
//! It must not depend on any request's parameters, since every reader gets the same plan.

use std::{
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use tokio::sync::{Mutex, watch};

use super::{Server, refusal::Refusal, turns::RequestTurn};
use crate::{
    advisor::{self, Analysis, PlanQuery, PlanSubject},
    error::{Error, Result},
    model::{Site, plan::Plan},
    usage::DecidedWorkload,
};

/// A page waits for a new plan if the last one took less than this.
const QUICK: Duration = Duration::from_secs(1);

/// One attempt to make a plan from the history, and what it was made from.
pub(super) struct PlanAttempt {
    /// An error says why there is no plan.
    pub plan: Result<Plan, String>,
    /// Epoch milliseconds.
    pub at: i64,
    took: Duration,
    /// The Actions that the plan was made from. They are only compared by identity, so they need not be kept alive.
    decided_workloads: Weak<Vec<DecidedWorkload>>,
    /// The site that the plan was made for. Its offers can move to other GPUs, which changes the plan and no Action.
    site: Arc<Site>,
}

impl PlanAttempt {
    /// Whether `analysis` has the Actions and the nodes that this plan was made from.
    pub fn is_fresh(&self, analysis: &Analysis) -> bool {
        self.decided_workloads
            .ptr_eq(&Arc::downgrade(&analysis.decided_workloads))
            && self.site.has_same_nodes(&analysis.site)
    }
}

/// The last attempt at a plan, and whether the history and the fleet are still as they were then.
pub(super) struct LastPlan {
    pub attempt: Arc<PlanAttempt>,
    pub is_fresh: bool,
}

/// Keeps the last plan, and lets only one be made at a time.
#[derive(Default)]
pub(super) struct StandingPlan {
    last: watch::Sender<Option<Arc<PlanAttempt>>>,
    making: Mutex<()>,
}

impl StandingPlan {
    /// None if no plan has been attempted yet.
    pub fn last_attempt(&self) -> Option<Arc<PlanAttempt>> {
        self.last.borrow().clone()
    }
}

/// The last plan, however old. None if none has been attempted yet.
pub(super) async fn last(server: &Server) -> Result<Option<LastPlan>, Refusal> {
    let Some(attempt) = server.standing_plan.last_attempt() else {
        return Ok(None);
    };
    let latest = server.analyst.latest().await?;
    let is_fresh = attempt.is_fresh(&latest);
    Ok(Some(LastPlan { attempt, is_fresh }))
}

/// The last plan if it is still fresh, and otherwise a new one.
pub(super) async fn fresh(server: &Arc<Server>) -> Result<LastPlan, Refusal> {
    let _only_one = server.standing_plan.making.lock().await;
    if let Some(last) = last(server).await?
        && last.is_fresh
    {
        return Ok(last);
    }
    let attempt = Arc::new(attempt_plan(server, PlanQuery::default(), None).await?);
    server
        .standing_plan
        .last
        .send_replace(Some(attempt.clone()));
    Ok(LastPlan {
        attempt,
        is_fresh: true,
    })
}

/// A fresh plan, unless the last one was slow to make: that one is then returned, however old.
pub(super) async fn fresh_if_quick(server: &Arc<Server>) -> Result<LastPlan, Refusal> {
    if let Some(last) = last(server).await?
        && (last.is_fresh || last.attempt.took >= QUICK)
    {
        return Ok(last);
    }
    fresh(server).await
}

/// Plans for the latest history and site. `turn` is that of the request that waits for the plan, if any.
pub(super) async fn attempt_plan(
    server: &Arc<Server>,
    how: PlanQuery,
    turn: Option<RequestTurn>,
) -> Result<PlanAttempt, Refusal> {
    let started = Instant::now();
    let at = chrono::Utc::now().timestamp_millis();
    let analysis = server.analyst.latest().await?;
    let decided_workloads = Arc::downgrade(&analysis.decided_workloads);
    let site = analysis.site.clone();
    let work = move |server: &Server| {
        let analysis = server.analysis_for(&analysis, &how.query)?;
        let subject = PlanSubject::History(&analysis);
        match advisor::plan(&server.advisor, subject, &analysis.site, &how) {
            Ok(plan) => Ok(Ok(plan)),
            // An outage may pass, so it is not kept as the answer. Any other error holds until something changes.
            Err(outage @ Error::Unavailable(_)) => Err(outage),
            Err(why_none) => Ok(Err(why_none.to_string())),
        }
    };
    let plan = server.compute_at_low_priority(turn, work).await?;
    Ok(PlanAttempt {
        plan,
        at,
        took: started.elapsed(),
        decided_workloads,
        site,
    })
}
