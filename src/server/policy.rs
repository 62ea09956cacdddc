//! `/policy`.

use axum::{
    extract::{RawQuery, State},
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Response},
};
use itertools::Itertools;

use super::{
    api::{Shared, parameters},
    refusal::Refusal,
};
use crate::{
    advisor::policy_query::{PolicyFormat, PolicyQuery},
    model::policy::Policy,
};

/// What has Slurm or Kubernetes pass the advice on, or apply it
#[utoipa::path(get, path = "/policy",
    responses((status = 200, description = "The policy", content((String = "text/plain"), (Policy = "application/json")))))]
pub(super) async fn policy(State(service): Shared, raw: RawQuery) -> Result<Response, Refusal> {
    let query = PolicyQuery::from_parameters(&parameters(raw)?)?;
    let kind = if query.output == PolicyFormat::Json { "application/json" } else { "text/plain; charset=utf-8" };
    let (turn, all) = (service.turn(true).await?, service.latest_books().await?);
    let make = move |service: &super::Server| {
        service.advisor.policy(&all.iter().map(AsRef::as_ref).collect_vec(), &query, &service.offer(), &service.site)
    };
    let (text, _) = service.compute(turn, make).await?;
    Ok(([(CONTENT_TYPE, kind)], text).into_response())
}
