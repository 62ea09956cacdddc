//! What the routes share, and the table of them.

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    extract::DefaultBodyLimit,
    http::StatusCode,
    middleware,
    routing::{get, post},
};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tower_http::compression::CompressionLayer;

use super::{
    Guard, LiveSite, analyst::Analyst, api, guard::guard, openapi, planning, refusal::Refusal,
    report, requests::Requests, site, standing_plan::StandingPlan, usage,
};
use crate::{
    advisor::{Advisor, Analysis, Query, Selector},
    daemon::healthy,
    error::Result,
    exporter::scrape::Published,
    history::Store,
    report::policy_status::Renewal,
};

/// Pages and totals that are worked out at once. Each takes memory for a moment, and more would be no faster.
const MAX_READS: usize = 8;

/// Requests that size or list many workloads, solve a plan or parse a large body. Others wait this long for a turn.
const MAX_HEAVY: usize = 4;
const HEAVY_WAIT: Duration = Duration::from_secs(5);

/// Sizing every workload again takes nearly as much memory as the server holds, so two such requests never run at once.
const TURNS_TO_SIZE_ALL: u32 = MAX_HEAVY as u32 / 2 + 1;

/// How much a request takes, from the least to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Work {
    Read,
    Heavy,
    SizingAll,
}

/// Policies take turns only with each other, so that no other request can hold up a renewal.
const MAX_POLICIES: usize = 2;

/// Linux gives such a thread a third of the time of a normal one, when they compete.
const NICENESS: i32 = 5;

/// Where a server's runs come from, besides those that are posted or imported.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum RecordsFrom {
    Nowhere,
    Node,
    Prometheus,
    Simulation,
}

pub(crate) struct Server {
    pub advisor: Arc<Advisor>,
    pub store: Store,
    pub site: LiveSite,
    pub published: Published,
    pub(super) records_from: RecordsFrom,
    pub(super) standing_plan: StandingPlan,
    pub(super) guard: Guard,
    pub(super) analyst: Analyst,
    pub(super) requests: Requests,
    /// The last policy that was fetched for a scheduler.
    pub(super) renewal: watch::Sender<Option<Renewal>>,
    reads: Arc<Semaphore>,
    heavy: Arc<Semaphore>,
    policies: Arc<Semaphore>,
}

impl Server {
    pub fn new(
        advisor: Advisor,
        store: Store,
        site: LiveSite,
        guard: Guard,
        records_from: RecordsFrom,
    ) -> Arc<Self> {
        Arc::new(Self {
            advisor: Arc::new(advisor),
            store,
            site,
            published: Published::default(),
            records_from,
            standing_plan: StandingPlan::default(),
            guard,
            analyst: Analyst::default(),
            requests: Requests::default(),
            renewal: watch::Sender::new(None),
            reads: Arc::new(Semaphore::new(MAX_READS)),
            heavy: Arc::new(Semaphore::new(MAX_HEAVY)),
            policies: Arc::new(Semaphore::new(MAX_POLICIES)),
        })
    }

    pub(super) fn is_simulated(&self) -> bool {
        self.records_from == RecordsFrom::Simulation
    }

    /// Reads wait only for each other. Heavier work is turned away if its turn does not come soon.
    pub(super) async fn turn(&self, work: Work) -> Result<OwnedSemaphorePermit, Refusal> {
        let turns = match work {
            Work::Read => {
                return self
                    .reads
                    .clone()
                    .acquire_owned()
                    .await
                    .map_err(|_| Refusal::busy());
            }
            Work::Heavy => 1,
            Work::SizingAll => TURNS_TO_SIZE_ALL,
        };
        let turn =
            tokio::time::timeout(HEAVY_WAIT, self.heavy.clone().acquire_many_owned(turns)).await;
        turn.ok().and_then(Result::ok).ok_or_else(Refusal::busy)
    }

    /// What it takes to get the Analysis that answers a question.
    pub(super) fn work_of(&self, query: &Query) -> Work {
        let is_about_one = Selector::new(query.workload.as_deref()).is_one_name()
            && query.for_others() == Query::default();
        if query.is_only_a_filter() {
            Work::Read
        } else if !is_about_one {
            Work::SizingAll
        } else if self.site.last().is_known() {
            // The site's queues are replayed.
            Work::Heavy
        } else {
            Work::Read
        }
    }

    /// The Analysis that answers a question. One with a target of its own has its workloads sized again.
    pub(super) fn asked(&self, latest: &Analysis, query: &Query) -> Result<Analysis> {
        if query.is_only_a_filter() {
            return Ok(latest.clone());
        }
        self.advisor
            .analyse(latest.workloads.clone(), &latest.site, query, Some(latest))
    }

    /// Answers from the latest Analysis, once it is the request's turn.
    pub(super) async fn answer<T: Send + 'static>(
        self: &Arc<Self>,
        work: Work,
        answer: impl FnOnce(&Self, &Analysis) -> Result<T> + Send + 'static,
    ) -> Result<T, Refusal> {
        // A server that is starting keeps its requests waiting here, where no time limit turns them away.
        self.analysis().await?;
        let turn = self.turn(work).await?;
        let latest = self.analysis().await?;
        self.compute(Some(turn), move |server| answer(server, &latest))
            .await
    }

    pub(super) async fn turn_for_policy(&self) -> Result<OwnedSemaphorePermit, Refusal> {
        self.policies
            .clone()
            .acquire_owned()
            .await
            .map_err(|_| Refusal::busy())
    }

    /// Runs work off the threads that serve connections. The turn lasts until it ends, even if the client has left.
    pub(super) async fn compute<T: Send + 'static>(
        self: &Arc<Self>,
        turn: Option<OwnedSemaphorePermit>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T, Refusal> {
        let service = self.clone();
        let done = tokio::task::spawn_blocking(move || (work(&service), turn).0).await;
        Ok(done.map_err(|e| Refusal(StatusCode::INTERNAL_SERVER_ERROR, e.to_string()))??)
    }

    /// The same on a thread that makes way for the others, so that plans do not hold up a policy's renewal.
    pub(super) async fn compute_aside<T: Send + 'static>(
        self: &Arc<Self>,
        turn: Option<OwnedSemaphorePermit>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T, Refusal> {
        // A thread cannot take its niceness back, so it must not be one of the pool's.
        let aside = move |service: &Self| {
            let nicely = || {
                let _ = rustix::process::nice(NICENESS);
                work(service)
            };
            std::thread::scope(|scope| {
                scope
                    .spawn(nicely)
                    .join()
                    .unwrap_or_else(|e| std::panic::resume_unwind(e))
            })
        };
        self.compute(turn, aside).await
    }

    pub fn routes(self: &Arc<Self>) -> Router {
        Router::new()
            .route("/", get(report::all))
            .route("/workload", get(report::one))
            .route("/usage.html", get(report::usage))
            .route("/plan.html", get(report::plan))
            .route("/note.html", get(report::note))
            .route("/usage", get(usage::usage))
            .route("/policy", get(super::policy::policy))
            .route("/policy.html", get(report::policy))
            .route("/clear-failures", post(super::policy::clear_failures))
            .route("/recommend", get(api::recommend))
            .route(
                "/plan",
                get(planning::from_history).post(planning::from_demand),
            )
            .route("/runs", post(api::add_runs))
            .route("/site", get(site::show).put(site::put).delete(site::forget))
            .route("/workloads", get(api::workloads))
            .route("/openapi.json", get(openapi::description))
            .layer(CompressionLayer::new())
            .merge(self.published.routes())
            .fallback(report::not_found)
            .method_not_allowed_fallback(async || {
                Refusal(
                    StatusCode::METHOD_NOT_ALLOWED,
                    "this route takes another method".into(),
                )
            })
            .layer(DefaultBodyLimit::disable())
            .layer(middleware::from_fn_with_state(self.clone(), guard))
            // Probes carry no token, and must be answered however busy the server is.
            .route("/healthz", get(healthy))
            .route("/readyz", get(api::ready))
            .with_state(self.clone())
    }
}
