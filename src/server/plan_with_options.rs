//! The last plan that a reader of the plan's page gave options for. It is kept so that the reader can page through it,
//! and follow its links, without waiting for it again.
//!
//! This module must not know what any option means.

use std::sync::Arc;

use tokio::sync::watch;

use super::{
    Server,
    planning::{CancelOnDrop, PlanParameters, wait_for_turn},
    refusal::Refusal,
    standing_plan::{LastPlan, PlanAttempt, attempt_plan},
};

/// The names and values of `/plan`'s parameters.
type PlanOptions = Vec<(String, String)>;

/// Keeps one plan, with the options that it was made for.
#[derive(Default)]
pub(super) struct PlanWithOptions {
    last: watch::Sender<Option<(PlanOptions, Arc<PlanAttempt>)>>,
}

impl PlanWithOptions {
    /// None unless the plan that is kept was made for these options.
    pub fn kept_for(&self, options: &PlanOptions) -> Option<Arc<PlanAttempt>> {
        let (made_for, attempt) = self.last.borrow().clone()?;
        (made_for == *options).then_some(attempt)
    }
}

/// The plan that is kept for `options`, or else a new one. With `must_be_fresh`, a stale plan is made anew too.
pub(super) async fn plan_for(
    server: &Arc<Server>,
    options: PlanOptions,
    must_be_fresh: bool,
) -> Result<LastPlan, Refusal> {
    if let Some(attempt) = server.plan_with_options.kept_for(&options) {
        let latest = server.analyst.latest().await?;
        let is_fresh = attempt.is_fresh(&latest);
        if is_fresh || !must_be_fresh {
            return Ok(LastPlan { attempt, is_fresh });
        }
    }
    let how = PlanParameters::parse(&options)?.how;
    let _cancel = CancelOnDrop(how.cancelled.clone());
    let turn = wait_for_turn(server, &how).await?;
    let attempt = Arc::new(attempt_plan(server, how, Some(turn)).await?);
    server
        .plan_with_options
        .last
        .send_replace(Some((options, attempt.clone())));
    Ok(LastPlan {
        attempt,
        is_fresh: true,
    })
}
