//! What the routes and the background tasks share, and how their work is kept off the threads that serve connections.
//!
//! This module must not know any route.

use std::sync::Arc;

use axum::http::StatusCode;
use tokio::sync::watch;

use super::{
    Guard, LiveSite,
    analyst::Analyst,
    plan_with_options::PlanWithOptions,
    recording::FleetSighting,
    refusal::Refusal,
    request_counts::RequestCounts,
    standing_plan::StandingPlan,
    turns::{RequestCost, RequestTurn, RequestTurns},
};
use crate::{
    advisor::{Advisor, Analysis, Query, WorkloadSelector},
    error::Result,
    exporter::scrape::PublishedMetrics,
    history::Store,
    model::policy::StuckPodSight,
    pages::ServerCommands,
};

/// Linux gives a thread of this niceness a third of the time of a normal one, when they compete.
const NICENESS: i32 = 5;

/// Where a server's runs come from, besides those that are posted or imported.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum RecordsFrom {
    Nowhere,
    Node,
    Prometheus,
    Simulation,
}

/// The state of one `migtune serve`.
pub(crate) struct Server {
    pub advisor: Arc<Advisor>,
    pub store: Store,
    pub site: LiveSite,
    /// What `/metrics` shows.
    pub published: PublishedMetrics,
    pub(super) records_from: RecordsFrom,
    pub(super) standing_plan: StandingPlan,
    pub(super) plan_with_options: PlanWithOptions,
    /// How this server was started, for the commands that its pages print.
    pub(super) commands: ServerCommands,
    pub(super) guard: Guard,
    pub(super) analyst: Analyst,
    pub(super) request_counts: RequestCounts,
    /// What Prometheus showed at the last look.
    pub(super) stuck_pod_sight: watch::Sender<StuckPodSight>,
    /// None until the recorder's first round.
    pub(super) last_sighting: watch::Sender<Option<FleetSighting>>,
    pub(super) turns: RequestTurns,
}

impl Server {
    pub fn new(
        advisor: Advisor,
        store: Store,
        site: LiveSite,
        guard: Guard,
        records_from: RecordsFrom,
        commands: ServerCommands,
    ) -> Arc<Self> {
        Arc::new(Self {
            advisor: Arc::new(advisor),
            store,
            site,
            published: PublishedMetrics::default(),
            records_from,
            standing_plan: StandingPlan::default(),
            plan_with_options: PlanWithOptions::default(),
            commands,
            guard,
            analyst: Analyst::default(),
            request_counts: RequestCounts::default(),
            stuck_pod_sight: watch::Sender::default(),
            last_sighting: watch::Sender::default(),
            turns: RequestTurns::new(),
        })
    }

    pub(super) fn is_simulated(&self) -> bool {
        self.records_from == RecordsFrom::Simulation
    }

    /// What [`Self::analysis_for`] would cost for this question.
    pub(super) fn cost_of(&self, query: &Query) -> RequestCost {
        if query.is_only_a_filter() {
            return RequestCost::Light;
        }
        let names_one = WorkloadSelector::new(query.workload.as_deref()).is_one_name();
        let changes_others = query.for_other_workloads() != Query::default();
        if !names_one || changes_others {
            return RequestCost::SizingAll;
        }
        // Only one workload is sized again, but on a known site the queues are then replayed.
        if self.site.last().is_known() {
            RequestCost::Heavy
        } else {
            RequestCost::Light
        }
    }

    /// The Analysis that answers a question. A question with a target of its own has its workloads sized again.
    pub(super) fn analysis_for(&self, latest: &Analysis, query: &Query) -> Result<Analysis> {
        if query.is_only_a_filter() {
            return Ok(latest.clone());
        }
        self.advisor
            .analyse(latest.workloads.clone(), &latest.site, query, Some(latest))
    }

    /// Answers from the latest Analysis, once it is the request's turn.
    pub(super) async fn answer<T: Send + 'static>(
        self: &Arc<Self>,
        cost: RequestCost,
        answer: impl FnOnce(&Self, &Analysis) -> Result<T> + Send + 'static,
    ) -> Result<T, Refusal> {
        // A server that is starting keeps its requests waiting here, where no time limit turns them away.
        self.analyst.latest().await?;
        let turn = self.turns.wait(cost).await?;
        let latest = self.analyst.latest().await?;
        self.compute(Some(turn), move |server| answer(server, &latest))
            .await
    }

    /// Runs `work` off the threads that serve connections. A panic in it becomes a refusal with status 500.
    ///
    /// The `turn` lasts until the work ends, even if the client has left.
    pub(super) async fn compute<T: Send + 'static>(
        self: &Arc<Self>,
        turn: Option<RequestTurn>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T, Refusal> {
        let server = self.clone();
        let task = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            work(&server)
        });
        match task.await {
            Ok(outcome) => Ok(outcome?),
            Err(panic) => Err(Refusal::new(
                StatusCode::INTERNAL_SERVER_ERROR,
                panic.to_string(),
            )),
        }
    }

    /// Like [`Self::compute`], on a thread that makes way for others, so that plans do not hold up a policy's renewal.
    pub(super) async fn compute_at_low_priority<T: Send + 'static>(
        self: &Arc<Self>,
        turn: Option<RequestTurn>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T, Refusal> {
        self.compute(turn, move |server| on_nice_thread(|| work(server)))
            .await
    }
}

/// Runs `work` on a new thread of low priority. A thread cannot take its niceness back, so none of the pool's will do.
fn on_nice_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| {
        let thread = scope.spawn(|| {
            // Where the priority cannot be lowered, the work is still done.
            let _ = rustix::process::nice(NICENESS);
            work()
        });
        match thread.join() {
            Ok(outcome) => outcome,
            Err(panic) => std::panic::resume_unwind(panic),
        }
    })
}
