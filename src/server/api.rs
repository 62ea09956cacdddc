//! The JSON routes.

use std::sync::Arc;

use axum::{
    Json, Router,
    body::Bytes,
    extract::{DefaultBodyLimit, RawQuery, State, rejection::BytesRejection},
    http::StatusCode,
    routing::{get, post},
};
use itertools::Itertools;
use serde::Serialize;

use tokio::sync::watch;

use super::{planning, refusal::Refusal};
use crate::{
    advisor::{self, Advisor, Query, Report},
    error::{Error, Result},
    history::{Added, Store, WorkloadSummary, formats},
    model::fleet::Node,
};

/// About 200,000 runs as CSV.
pub(super) const MAX_BODY: usize = 32 << 20;

pub(crate) struct Service {
    pub advisor: Advisor,
    pub store: Store,
    /// The GPUs that telemetry last showed.
    pub fleet: watch::Sender<Vec<Node>>,
}

impl Service {
    pub fn fleet(&self) -> Option<Vec<Node>> {
        Some(self.fleet.borrow().clone()).filter(|fleet| !fleet.is_empty())
    }
}

pub(super) type Shared = State<Arc<Service>>;
pub(super) type Reply<T> = Result<Json<T>, Refusal>;

pub(crate) fn api(service: Arc<Service>) -> Router {
    Router::new()
        .route("/recommend", get(recommend))
        .route("/plan", get(planning::from_history).post(planning::from_demand))
        .route("/runs", post(add_runs))
        .route("/workloads", get(workloads))
        .route("/healthz", get(super::healthy))
        .route("/readyz", get(ready))
        .fallback(async || Refusal(StatusCode::NOT_FOUND, "no such route".into()))
        .method_not_allowed_fallback(async || {
            Refusal(StatusCode::METHOD_NOT_ALLOWED, "this route takes another method".into())
        })
        .layer(DefaultBodyLimit::max(MAX_BODY))
        .with_state(service)
}

/// The parameters that have a value. One given twice is refused, since only one could count.
pub(super) fn parameters(RawQuery(text): RawQuery) -> Result<Vec<(String, String)>> {
    let pairs = url::form_urlencoded::parse(text.unwrap_or_default().as_bytes()).into_owned().collect_vec();
    if let Some(name) = pairs.iter().map(|(name, _)| name).duplicates().next() {
        return Err(Error::Usage(format!("the parameter {name:?} is given twice")));
    }
    if let Some((name, _)) = pairs.iter().find(|(_, value)| value.contains(char::is_control)) {
        return Err(Error::Usage(format!("the parameter {name:?} holds a control character")));
    }
    Ok(pairs)
}

/// Runs computing work off the threads that serve connections.
pub(super) async fn compute<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T, Refusal> {
    let done = tokio::task::spawn_blocking(work).await;
    Ok(done.map_err(|e| Refusal(StatusCode::INTERNAL_SERVER_ERROR, e.to_string()))??)
}

async fn recommend(State(service): Shared, raw: RawQuery) -> Reply<Report> {
    let mut query = Query::default();
    parameters(raw)?.iter().try_for_each(|(name, text)| query.set(name, text))?;
    let runs = advisor::stored_runs(&service.store, query.workload.as_deref()).await?;
    compute(move || service.advisor.recommend(&runs, &query)).await.map(Json)
}

async fn add_runs(State(service): Shared, raw: RawQuery, body: Result<Bytes, BytesRejection>) -> Reply<Added> {
    let gpu = match &parameters(raw)?[..] {
        [] => None,
        [(name, model)] if name == "gpu" => Some(model.clone()),
        _ => return Err(Error::Usage("the only parameter here is gpu".into()).into()),
    };
    let (body, reader) = (body?, service.clone());
    let runs = compute(move || formats::read("the body", &body[..], reader.advisor.context(gpu.as_deref()))).await?;
    Ok(Json(service.store.add([Ok(runs)]).await?))
}

#[derive(Serialize)]
struct Workloads {
    workloads: Vec<WorkloadSummary>,
}

async fn workloads(State(service): Shared) -> Reply<Workloads> {
    Ok(Json(Workloads { workloads: service.store.summaries().await? }))
}

async fn ready(State(service): Shared) -> Reply<serde_json::Value> {
    service.store.check().await?;
    Ok(Json(serde_json::json!({ "status": "ok" })))
}
