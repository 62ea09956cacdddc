//! The JSON routes for runs and advice.

use std::sync::Arc;

use axum::{
    Json,
    body::Bytes,
    extract::{RawQuery, State},
    http::{HeaderMap, StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use itertools::Itertools;
use serde::Serialize;
use utoipa::ToSchema;

use super::{Server, refusal::Refusal, service::Work};
use crate::{
    advisor::{Analysis, Query, Selector, query},
    daemon::{Alive, healthy},
    error::{Error, Result},
    formats::SourceContext,
    history::{Added, Runs, Workload, WorkloadSummary, input},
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
pub(super) async fn recommend(State(service): Shared, raw: RawQuery) -> Result<Response, Refusal> {
    let query: Query = question(raw)?;
    let mut work = service.work_of(&query);
    if !Selector::new(query.workload.as_deref()).is_one_name() {
        work = work.max(Work::Heavy);
    }
    let json = service.answer(work, move |server, latest| {
        let analysis = server.asked(latest, &query)?;
        let shown = server.advisor.shown(&analysis, &query)?;
        to_json(&Report::streamed(&shown, &analysis.site, false, Vec::new()))
    });
    json.await
}

/// A large reply is written where its work is done, and not on a thread that serves connections.
pub(super) fn to_json(value: &impl Serialize) -> Result<Response> {
    let json = serde_json::to_vec(value).map_err(|e| Error::io("JSON", e))?;
    Ok(([(CONTENT_TYPE, "application/json")], json).into_response())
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
    let is_heavy = body.len() > HEAVY_BODY;
    let turn = service
        .turn(if is_heavy { Work::Heavy } else { Work::Read })
        .await?;
    let site = service.current_site().await?;
    let read = move |service: &Server| {
        input::read(
            "the body",
            &body[..],
            SourceContext {
                site: Some(&site),
                ..service.advisor.context(gpu.as_deref())
            },
        )
    };
    let runs = service.compute(None, read).await?;
    // A large body keeps its turn while it is stored. A small one must not keep a read waiting.
    let _turn = is_heavy.then_some(turn);
    if runs.count() > MAX_RUNS {
        let cause = format!("the body has over {MAX_RUNS} runs; send it in parts");
        return Err(Refusal(StatusCode::PAYLOAD_TOO_LARGE, cause));
    }
    // The batches are made when the store takes them, on its own thread.
    let added = service
        .store
        .add([runs].into_iter().flat_map(Runs::into_batches).map(Ok))
        .await?;
    // The runs are stored, whether or not the history can be read again now.
    let _ = service.analysis_with_write().await;
    Ok(Json(added))
}

#[derive(Serialize, ToSchema)]
pub(super) struct Workloads {
    workloads: Vec<WorkloadSummary>,
}

/// What the history holds
#[utoipa::path(get, path = "/workloads", responses((status = 200, description = "Each workload on each GPU model", body = Workloads)))]
pub(super) async fn workloads(State(service): Shared) -> Result<Response, Refusal> {
    let list = |_: &Server, latest: &Analysis| {
        to_json(&Workloads {
            workloads: latest
                .workloads
                .iter()
                .flat_map(Workload::summaries)
                .collect(),
        })
    };
    service.answer(Work::Read, list).await
}

/// Whether the history has been read, and still answers
#[utoipa::path(get, path = "/readyz", responses((status = 200, description = "It does", body = Alive)))]
pub(super) async fn ready(State(service): Shared) -> Reply<Alive> {
    // The cause names the database, and this route needs no token.
    service
        .analysis()
        .await
        .map_err(|_| Error::Unavailable("the history does not answer".into()))?;
    Ok(healthy().await)
}
