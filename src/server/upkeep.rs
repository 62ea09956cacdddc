//! The work that `serve` does unasked: retention, and publishing the advice and the plan as metrics.
//!
//! Upkeep must not depend on any request, and a round that fails must not end the server.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    Server, advice_metrics, live_metrics, policy_metrics, policy_state::PolicyState,
    recording::FleetSighting, refusal::Refusal, standing_plan, usage_metrics,
};
use crate::{
    advisor::{PruneCutoff, Pruner},
    daemon::ticks,
    exporter::health::SourceHealth,
    prometheus::page::MetricSamples,
    usage::DecidedWorkload,
};

const PRUNE_EVERY: Duration = Duration::from_secs(3600);

/// A plan reads the whole history, so a new one is made at most this often.
const REPLAN_AFTER: Duration = Duration::from_secs(600);
/// The next plan also waits this many times as long as the last took, so that planning takes 2% of a core at most.
const REST_FOR_EACH_PLAN: u32 = 50;

/// When the next plan is due.
struct ReplanSchedule {
    due_at: Instant,
    last_had_fleet: bool,
}

impl ReplanSchedule {
    /// A fleet that has just become known is planned for at once.
    fn is_due(&self, now: Instant, has_fleet: bool) -> bool {
        now >= self.due_at || (has_fleet && !self.last_had_fleet)
    }

    /// The schedule after a round that began at `started`, and has just made a plan.
    fn after_plan(started: Instant, has_fleet: bool) -> Self {
        let rest = REPLAN_AFTER.max(started.elapsed() * REST_FOR_EACH_PLAN);
        Self {
            due_at: started + rest,
            last_had_fleet: has_fleet,
        }
    }
}

/// The settings of the server's background rounds.
pub(crate) struct UpkeepSettings {
    /// The time from one round to the next.
    pub period: Duration,
    /// The most workloads, and the most planned GPUs, to publish.
    pub max_workloads: usize,
    /// The age at which a run is deleted. None keeps every run.
    pub retention_s: Option<f64>,
}

impl UpkeepSettings {
    /// Never returns. A round that fails is published as a fault of the source `advice`.
    pub async fn run(&self, server: &Arc<Server>) {
        let mut health = SourceHealth::default();
        let mut ticks = ticks(self.period);
        let mut prune_at = Instant::now();
        let mut replan = ReplanSchedule {
            due_at: Instant::now(),
            last_had_fleet: false,
        };
        loop {
            ticks.tick().await;
            let started = Instant::now();
            let round = async {
                if started >= prune_at {
                    self.prune(server).await?;
                    prune_at = started + PRUNE_EVERY;
                }
                self.publish(server, &mut replan).await
            };
            let fault = round.await.err().map(|refusal| refusal.cause);
            health.note("advice", started, fault);
            server
                .published
                .set_sources("advice", health.sources.clone());
            server
                .published
                .set("requests", server.request_counts.metrics());
        }
    }

    /// Deletes the runs that are past the retention. A run with no date is kept, since its age is unknown.
    async fn prune(&self, server: &Arc<Server>) -> Result<(), Refusal> {
        let Some(retention_s) = self.retention_s else {
            return Ok(());
        };
        let pruner = Pruner {
            advisor: server.advisor.clone(),
            cutoff: PruneCutoff {
                before: chrono::Utc::now().timestamp_millis() - (retention_s * 1000.0) as i64,
                takes_undated: false,
                forget: false,
            },
        };
        let latest = server.analyst.latest().await?;
        let previewer = pruner.clone();
        let preview = server
            .compute(None, move |_| Ok(previewer.preview(&latest.workloads)))
            .await?;
        let deleted = pruner.prune(&server.store, &preview).await?;
        if deleted > 0 {
            server.analyst.refreshed().await?;
        }
        Ok(())
    }

    /// Publishes the advice, makes a new plan if one is due, and publishes the last plan.
    async fn publish(
        &self,
        server: &Arc<Server>,
        replan: &mut ReplanSchedule,
    ) -> Result<(), Refusal> {
        let started = Instant::now();
        let latest = server.analyst.latest().await?;

        let workloads = latest.decided_workloads.clone();
        let max_workloads = self.max_workloads;
        let policy_state = PolicyState::read(server).await?;
        // On another thread, so that a panic over a stored run fails this round and not the server.
        let publish = move |server: &Server| {
            publish_advice(server, &workloads, policy_state, max_workloads);
            Ok(())
        };
        server.compute(None, publish).await?;

        let has_workloads = !latest.decided_workloads.is_empty();
        let has_fleet = latest.site.is_known();
        if has_workloads && replan.is_due(started, has_fleet) {
            standing_plan::fresh(server).await?;
            *replan = ReplanSchedule::after_plan(started, has_fleet);
        }
        let plan_metrics = if let Some(last) = standing_plan::last(server).await?
            && let Ok(plan) = &last.attempt.plan
            && has_workloads
        {
            advice_metrics::plan(plan, max_workloads)
        } else {
            MetricSamples::default()
        };
        server.published.set("plan", plan_metrics);
        Ok(())
    }
}

/// Replaces the metrics of the workloads, the site, the running jobs, the policy and the hours.
fn publish_advice(
    server: &Server,
    workloads: &[DecidedWorkload],
    policy_state: PolicyState,
    max_workloads: usize,
) {
    let published = &server.published;
    let advice = advice_metrics::workloads(workloads, max_workloads, server.is_simulated());
    published.set("advice", advice);
    published.set("site", advice_metrics::site(&server.site.last()));
    let sighting = server.last_sighting.borrow().clone();
    let fleet = sighting
        .and_then(FleetSighting::if_recent)
        .unwrap_or_default();
    published.set("live", live_metrics::fleet(&fleet, workloads));
    let policy_status = policy_state.status(workloads);
    published.set("policy", policy_metrics::status(&policy_status));
    published.set(
        "usage",
        usage_metrics::usage(workloads, &server.advisor.prices),
    );
}
