//! The work that `serve` does unasked: retention, and publishing the advice and the plan.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{Server, advice_metrics, policy_metrics, refusal::Refusal, usage_metrics};
use crate::{advisor::Cutoff, daemon::ticks, exporter::health::Health};

/// A plan reads the whole history, so a new one is made at most this often, and takes at most 2% of the time.
const REPLAN_AFTER: Duration = Duration::from_secs(600);
const RETENTION_PERIOD: Duration = Duration::from_secs(3600);

pub(crate) struct Upkeep {
    pub period: Duration,
    pub max_workloads: usize,
    pub retention_s: Option<f64>,
}

impl Upkeep {
    /// Never returns.
    pub async fn run(&self, service: &Arc<Server>) {
        let (mut health, mut ticks) = (Health::default(), ticks(self.period));
        let (mut replan, mut prune_at) = (
            Replan {
                at: Instant::now(),
                had_fleet: false,
            },
            Instant::now(),
        );
        loop {
            ticks.tick().await;
            let started = Instant::now();
            let round = async {
                if started >= prune_at {
                    self.prune(service).await?;
                    prune_at = started + RETENTION_PERIOD;
                }
                self.publish(service, &mut replan).await
            };
            health.note(
                "advice",
                started,
                round.await.err().map(|Refusal(_, cause)| cause),
            );
            service
                .published
                .set_sources("advice", health.sources.clone());
            service
                .published
                .set("requests", service.requests.metrics());
        }
    }

    async fn prune(&self, service: &Arc<Server>) -> Result<(), Refusal> {
        let Some(seconds) = self.retention_s else {
            return Ok(());
        };
        let before = chrono::Utc::now().timestamp_millis() - (seconds * 1000.0) as i64;
        let cutoff = Cutoff {
            before,
            takes_undated: false,
            forget: false,
        };
        let latest = service.analysis().await?;
        let found = service
            .compute(None, move |service| {
                Ok(service.advisor.to_prune(&latest.workloads, cutoff))
            })
            .await?;
        if service
            .advisor
            .prune(&service.store, &found, cutoff)
            .await?
            > 0
        {
            service.analysis_with_write().await?;
        }
        Ok(())
    }

    async fn publish(&self, service: &Arc<Server>, replan: &mut Replan) -> Result<(), Refusal> {
        let started = Instant::now();
        let latest = service.analysis().await?;
        let all = &latest.decided_workloads;
        let published = &service.published;
        let (shown, max_workloads) = (all.clone(), self.max_workloads);
        // On another thread, so that a panic over a stored run fails this round and not the server.
        let publish = move |service: &Server| {
            let published = &service.published;
            published.set(
                "advice",
                advice_metrics::workloads(&shown, max_workloads, service.is_simulated()),
            );
            published.set("site", advice_metrics::site(&service.site.last()));
            published.set(
                "policy",
                policy_metrics::status(&service.policy_status(&shown)),
            );
            published.set(
                "usage",
                usage_metrics::usage(&shown, &service.advisor.prices),
            );
            Ok(())
        };
        service.compute(None, publish).await?;
        let has_fleet = latest.site.is_known();
        if !all.is_empty() && (started >= replan.at || (has_fleet && !replan.had_fleet)) {
            service.fresh_plan().await?;
            *replan = Replan {
                at: started + REPLAN_AFTER.max(started.elapsed() * REST_FOR_EACH_PLAN),
                had_fleet: has_fleet,
            };
        }
        let made = service
            .last_plan()
            .await?
            .map(|(made, _)| made)
            .filter(|_| !all.is_empty());
        let plan = made.as_ref().and_then(|made| made.plan.as_ref().ok());
        published.set(
            "plan",
            plan.map(|plan| advice_metrics::plan(plan, self.max_workloads))
                .unwrap_or_default(),
        );
        Ok(())
    }
}

/// The next plan waits this many times as long as the last took, so that planning takes 2% of a core.
const REST_FOR_EACH_PLAN: u32 = 50;

/// When the next plan is due.
struct Replan {
    at: Instant,
    had_fleet: bool,
}
