//! The JSON routes for runs and probes, and what all JSON routes share.
//!
//! A handler must not check who is asking, since the guard has done so.

use std::{
    io::{self, Write},
    sync::Arc,
};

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

use super::{Server, live_site::current_site, refusal::Refusal, turns::RequestCost};
use crate::{
    advisor::{Analysis, query},
    daemon::{ProbeReply, healthy},
    error::{Error, Result},
    formats::SourceContext,
    history::{ImportCounts, Runs, Workload, WorkloadSummary, input},
};

/// The most runs that one body may hold.
const MAX_RUNS: usize = 200_000;
/// A body of more bytes than this makes a heavy request.
const HEAVY_BODY: usize = 1 << 20;

/// How a handler gets the server.
pub(super) type ServerState = State<Arc<Server>>;
/// A small reply, or why there is none.
pub(super) type JsonReply<T> = Result<Json<T>, Refusal>;

/// The names and values in a query string. A name that is given twice is refused, since only one value could count.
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

/// Parses a query string as the flags of `T`.
pub(super) fn question<T: clap::Args>(raw: RawQuery) -> Result<T> {
    query::parameters::parse(&parameters(raw)?)
}

/// Writes a reply's JSON at once. `Json` would leave a large one to a thread that serves connections.
pub(super) fn to_json(value: &impl Serialize) -> Result<Response> {
    let json = serde_json::to_vec(value).map_err(|e| Error::io("JSON", e))?;
    Ok(([(CONTENT_TYPE, "application/json")], json).into_response())
}

/// A reply of the CSV that `write` writes.
pub(super) fn to_csv(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<Response> {
    let mut table = Vec::new();
    write(&mut table).map_err(|e| Error::io("the table", e))?;
    Ok(([(CONTENT_TYPE, "text/csv; charset=utf-8")], table).into_response())
}

/// Add runs, all or nothing
#[utoipa::path(post, path = "/runs", tag = "api", security(("token" = [])),
    params(("gpu" = Option<String>, Query, description = "The model of rows that name none, or an ambiguous one")),
    request_body(description = "Runs as JSON, JSON Lines or CSV", content(("application/json"), (String = "text/csv"))),
    responses((status = 200, description = "They are stored", body = ImportCounts)))]
pub(super) async fn add_runs(
    State(server): ServerState,
    raw: RawQuery,
    headers: HeaderMap,
    body: Bytes,
) -> JsonReply<ImportCounts> {
    check_content_type(&headers, &body)?;
    let gpu = match &parameters(raw)?[..] {
        [] => None,
        [(name, model)] if name == "gpu" => Some(model.clone()),
        _ => return Err(Error::Usage("the only parameter here is gpu".into()).into()),
    };
    let cost = if body.len() > HEAVY_BODY {
        RequestCost::Heavy
    } else {
        RequestCost::Light
    };
    let turn = server.turns.wait(cost).await?;
    let site = current_site(&server).await?;
    let read = move |server: &Server| {
        let context = SourceContext {
            site: Some(&site),
            ..server.advisor.context(gpu.as_deref())
        };
        input::read("the body", &body[..], context)
    };
    let runs = server.compute(None, read).await?;
    // A large body keeps its turn while it is stored. A small one must not keep a page waiting for the store.
    if cost == RequestCost::Light {
        drop(turn);
    }
    if runs.count() > MAX_RUNS {
        let cause = format!("the body has over {MAX_RUNS} runs; send it in parts");
        return Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, cause));
    }
    // The batches are made when the store takes them, on its own thread.
    let batches = [runs].into_iter().flat_map(Runs::into_batches).map(Ok);
    let added = server.store.add(batches).await?;
    // The runs are stored, whether or not the history can be read again now.
    let _ = server.analyst.refreshed().await;
    Ok(Json(added))
}

/// Refuses JSON that is sent as CSV. Any other content type is ignored, since curl calls every body a form.
fn check_content_type(headers: &HeaderMap, body: &[u8]) -> Result<(), Refusal> {
    let says_csv = headers
        .get(CONTENT_TYPE)
        .is_some_and(|kind| kind.as_bytes().starts_with(b"text/csv"));
    let looks_like_json = matches!(body.trim_ascii_start().first(), Some(b'[' | b'{'));
    if says_csv && looks_like_json {
        let cause = "the body is JSON, but is sent as text/csv";
        return Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, cause));
    }
    Ok(())
}

/// The reply of `/workloads`.
#[derive(Serialize, ToSchema)]
pub(super) struct Workloads {
    /// One entry for each workload and GPU model.
    workloads: Vec<WorkloadSummary>,
}

/// What the history holds
#[utoipa::path(get, path = "/workloads", tag = "api", responses((status = 200, description = "Each workload on each GPU model", body = Workloads)))]
pub(super) async fn workloads(State(server): ServerState) -> Result<Response, Refusal> {
    let list = |_: &Server, latest: &Analysis| {
        let workloads = latest
            .workloads
            .iter()
            .flat_map(Workload::summaries)
            .collect();
        to_json(&Workloads { workloads })
    };
    server.answer(RequestCost::Light, list).await
}

/// Whether the history has been read, and still answers
#[utoipa::path(get, path = "/readyz", tag = "api", responses((status = 200, description = "It does", body = ProbeReply)))]
pub(super) async fn ready(State(server): ServerState) -> JsonReply<ProbeReply> {
    // The real cause is withheld, because it names the database and this route needs no token.
    server
        .analyst
        .latest()
        .await
        .map_err(|_| Error::Unavailable("the history does not answer".into()))?;
    Ok(healthy().await)
}
