//! The work that `serve` does unasked: retention, and publishing the advice and the plan.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{Server, advice_metrics, refusal::Refusal};
use crate::{
    advisor::{PlanQuery, Query, Wanted},
    daemon::ticks,
    exporter::{health::Health, scrape::Published},
};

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
    pub async fn run(&self, service: &Arc<Server>, published: &Published) {
        let (mut health, mut ticks) = (Health::default(), ticks(self.period));
        let (mut replan_at, mut prune_at, mut had_fleet) = (Instant::now(), Instant::now(), false);
        loop {
            ticks.tick().await;
            let started = Instant::now();
            let round = async {
                if let Some(seconds) = self.retention_s
                    && started >= prune_at
                {
                    let cutoff = chrono::Utc::now().timestamp_millis() - (seconds * 1000.0) as i64;
                    service
                        .advisor
                        .prune(&service.store, None, |run| run.ended_at().is_some_and(|end| end < cutoff), false)
                        .await?;
                    prune_at = started + RETENTION_PERIOD;
                }
                let advice = service.latest.advice(service).await?;
                published.set("advice", advice_metrics::workloads(&advice, self.max_workloads, service.simulated));
                let fleet = service.fleet();
                if !advice.is_empty() && (started >= replan_at || (fleet.is_some() && !had_fleet)) {
                    had_fleet = fleet.is_some();
                    let runs = service.store.all_runs().await?;
                    let plan = service
                        .compute(None, move |service| {
                            Ok(service.advisor.plan(
                                Wanted::History(&runs),
                                fleet,
                                &Query::default(),
                                &PlanQuery::default(),
                            ))
                        })
                        .await?;
                    let plan = plan.inspect_err(|cause| tracing::info!("no plan: {cause}")).ok();
                    published.set(
                        "plan",
                        plan.as_ref().map(|plan| advice_metrics::plan(plan, self.max_workloads)).unwrap_or_default(),
                    );
                    service.latest.plan.send_replace(plan.map(Arc::new));
                    replan_at = started + REPLAN_AFTER.max(started.elapsed() * 50);
                }
                Ok(())
            };
            health.note("advice", started, round.await.err().map(|Refusal(_, cause)| cause));
            published.set_sources("advice", health.sources.clone());
            published.set("requests", service.requests.metrics());
        }
    }
}
