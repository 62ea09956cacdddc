//! The JSON routes for runs and advice.

use std::sync::Arc;

use axum::{
    Json,
    body::Bytes,
    extract::{RawQuery, State},
    http::{HeaderMap, StatusCode, header::CONTENT_TYPE},
};
use itertools::Itertools;
use serde::Serialize;
use utoipa::ToSchema;

use super::{Server, latest::Decided, refusal::Refusal};
use crate::{
    advisor::{Query, Selector, query},
    daemon::{Alive, healthy},
    error::{Error, Result},
    formats::Context,
    history::{Added, WorkloadSummary, input},
    report::Report,
};

/// In one body.
const MAX_RUNS: usize = 200_000;
const HEAVY_BODY: usize = 1 << 20;

pub(super) type Shared = State<Arc<Server>>;
pub(super) type Reply<T> = Result<Json<T>, Refusal>;

/// One that is given twice is refused, since only one could count.
pub(super) fn parameters(RawQuery(text): RawQuery) -> Result<Vec<(String, String)>> {
    let pairs = url::form_urlencoded::parse(text.unwrap_or_default().as_bytes())
        .into_owned()
        .collect_vec();
    if let Some(name) = pairs.iter().map(|(name, _)| name).duplicates().next() {
        return Err(Error::Usage(format!(
            "the parameter {name:?} is given twice"
        )));
    }
    if let Some((name, _)) = pairs
        .iter()
        .find(|(_, value)| value.contains(char::is_control))
    {
        return Err(Error::Usage(format!(
            "the parameter {name:?} holds a control character"
        )));
    }
    Ok(pairs)
}

pub(super) fn question<T: clap::Args>(raw: RawQuery) -> Result<T> {
    query::parameters::parse(&parameters(raw)?)
}

/// The smallest profile that meets each workload's target
#[utoipa::path(get, path = "/recommend", responses((status = 200, description = "The advice", body = Report)))]
pub(super) async fn recommend(State(service): Shared, raw: RawQuery) -> Reply<Report> {
    let query: Query = question(raw)?;
    let is_large = Selector::new(query.workload.as_deref()).literal().is_none();
    let turn = service.turn(is_large || service.is_heavy(&query)).await?;
    let Decided { all, site, .. } = service.decided(&query, service.site().await?).await?;
    let report = move |service: &Server| {
        Ok(Report::of(
            &service.advisor.shown(&all, &query)?,
            &site,
            false,
        ))
    };
    service.compute(turn, report).await.map(Json)
}

/// Add runs, all or nothing
#[utoipa::path(post, path = "/runs", security(("token" = [])),
    params(("gpu" = Option<String>, Query, description = "The model of rows that name none, or an ambiguous one")),
    request_body(description = "Runs as JSON, JSON Lines or CSV", content(("application/json"), (String = "text/csv"))),
    responses((status = 200, description = "They are stored", body = Added)))]
pub(super) async fn add_runs(
    State(service): Shared,
    raw: RawQuery,
    headers: HeaderMap,
    body: Bytes,
) -> Reply<Added> {
    // Otherwise the content decides, since curl calls every body a form.
    let says_csv = headers
        .get(CONTENT_TYPE)
        .is_some_and(|kind| kind.as_bytes().starts_with(b"text/csv"));
    if says_csv && matches!(body.trim_ascii_start().first(), Some(b'[' | b'{')) {
        return Err(Refusal(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "the body is JSON, but is sent as text/csv".into(),
        ));
    }
    let gpu = match &parameters(raw)?[..] {
        [] => None,
        [(name, model)] if name == "gpu" => Some(model.clone()),
        _ => return Err(Error::Usage("the only parameter here is gpu".into()).into()),
    };
    let _turn = service.turn(body.len() > HEAVY_BODY).await?;
    let site = service.site().await?;
    let read = move |service: &Server| {
        input::read(
            "the body",
            &body[..],
            Context {
                site: Some(&site),
                ..service.advisor.context(gpu.as_deref())
            },
        )
    };
    let runs = service.compute(None, read).await?;
    if runs.count() > MAX_RUNS {
        let cause = format!("the body has over {MAX_RUNS} runs; send it in parts");
        return Err(Refusal(StatusCode::PAYLOAD_TOO_LARGE, cause));
    }
    Ok(Json(service.store.add(runs.into_batches().map(Ok)).await?))
}

#[derive(Serialize, ToSchema)]
pub(super) struct Workloads {
    workloads: Vec<WorkloadSummary>,
}

/// What the history holds
#[utoipa::path(get, path = "/workloads", responses((status = 200, description = "Each workload on each GPU model", body = Workloads)))]
pub(super) async fn workloads(State(service): Shared) -> Reply<Workloads> {
    let _turn = service.turn(true).await?;
    Ok(Json(Workloads {
        workloads: service.latest_summaries().await?,
    }))
}

/// Whether the history answers
#[utoipa::path(get, path = "/readyz", responses((status = 200, description = "It does", body = Alive)))]
pub(super) async fn ready(State(service): Shared) -> Reply<Alive> {
    // The cause names the database, and this route needs no token.
    service
        .store
        .revision()
        .await
        .map_err(|_| Error::Unavailable("the history does not answer".into()))?;
    Ok(healthy().await)
}
