//! `/policy`.

use std::sync::Arc;

use axum::{
    extract::{RawQuery, State},
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Response},
};

use super::{
    Server,
    api::{Shared, question},
    refusal::Refusal,
};
use crate::{
    advisor::{
        PolicyQuery,
        query::{overrides::Overrides, policy::PolicyFormat},
    },
    model::{Site, policy::Policy},
    usage::By,
};

#[derive(clap::Args)]
pub(super) struct Parameters {
    #[command(flatten)]
    asked: PolicyQuery,
    #[command(flatten)]
    overrides: Overrides,
}

/// What has Slurm or Kubernetes pass the advice on, or apply it
#[utoipa::path(get, path = "/policy",
    responses((status = 200, description = "The policy", content((String = "text/plain"), (Policy = "application/json")))))]
pub(super) async fn policy(State(service): Shared, raw: RawQuery) -> Result<Response, Refusal> {
    let Parameters { asked, overrides } = question(raw)?;
    let kind = if asked.output == PolicyFormat::Json { "application/json" } else { "text/plain; charset=utf-8" };
    let mut site = overrides.over(Site::clone(&*service.site().await?), &service.advisor.catalog)?;
    site.scheduler = site.scheduler.or(Some(asked.scheduler().name()));
    let turn = service.turn(service.is_heavy(&asked.query, By::Owner)).await?;
    let decided = service.decided(&asked.query, Arc::new(site), By::Owner).await?;
    let write = move |service: &Server| service.advisor.policy(&decided.all, &decided.site, &asked);
    let (text, _) = service.compute(turn, write).await?;
    Ok(([(CONTENT_TYPE, kind)], text).into_response())
}
