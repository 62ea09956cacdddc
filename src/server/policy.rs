//! `/policy`.

use axum::{
    Json,
    extract::{RawQuery, State},
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Response},
};

use super::{
    Server,
    api::{Reply, Shared, question},
    refusal::Refusal,
};
use crate::{
    advisor::{self, PolicyQuery, query::policy::PolicyFormat},
    model::policy::Policy,
    report::{
        policy::stale_history,
        policy_status::{Renewal, Status},
    },
    usage::DecidedWorkload,
};

/// What has Slurm or Kubernetes pass the advice on, or apply it
#[utoipa::path(get, path = "/policy",
    responses((status = 200, description = "The policy", content((String = "text/plain"), (Policy = "application/json")))))]
pub(super) async fn policy(State(service): Shared, raw: RawQuery) -> Result<Response, Refusal> {
    let asked: PolicyQuery = question(raw)?;
    let kind = if asked.output == PolicyFormat::Json {
        "application/json"
    } else {
        "text/plain; charset=utf-8"
    };
    let turn = service.turn_for_policy().await?;
    let latest = service.analysis().await?;
    let write = move |service: &Server| {
        let analysis = service.asked(&latest, &asked.query)?;
        let (policy, text) = service.advisor.policy(
            &analysis,
            &asked,
            service.why_blind(&analysis.decided_workloads),
        )?;
        if asked.output != PolicyFormat::Json {
            service
                .renewal
                .send_replace(Some(Renewal::of(&policy, asked.scheduler())));
        }
        Ok(text)
    };
    Ok((
        [(CONTENT_TYPE, kind)],
        service.compute(Some(turn), write).await?,
    )
        .into_response())
}

impl Server {
    /// Why a failure would not reach the history, if it would not.
    fn why_blind(&self, all: &[DecidedWorkload]) -> Option<String> {
        let is_down = self
            .published
            .sources()
            .iter()
            .any(|source| source.name == "prometheus" && source.fault.is_some());
        let unread = is_down
            .then(|| "Prometheus cannot be read, so no failure can withdraw a workload".into());
        unread.or_else(|| stale_history(all, chrono::Utc::now().timestamp_millis()))
    }

    pub(super) fn policy_status(&self, all: &[DecidedWorkload]) -> Status {
        Status::of(
            all,
            self.renewal.borrow().clone(),
            chrono::Utc::now().timestamp_millis(),
        )
    }
}

#[derive(clap::Args)]
pub(super) struct Clearing {
    /// The workloads, by name or by glob
    #[arg(long)]
    workload: String,
}

#[derive(serde::Serialize, utoipa::ToSchema)]
pub(super) struct Cleared {
    workloads: Vec<String>,
}

/// Let workloads that a failure withdrew back into the policy
#[utoipa::path(post, path = "/clear-failures", security(("token" = [])),
    responses((status = 200, description = "Their failures no longer count", body = Cleared)))]
pub(super) async fn clear_failures(State(service): Shared, raw: RawQuery) -> Reply<Cleared> {
    let Clearing { workload } = question(raw)?;
    // Another process may just have written the failure that is to be cleared.
    let latest = service.analysis_with_write().await?;
    let found = advisor::matching(&latest.workloads, Some(&workload))?;
    let workloads = found
        .iter()
        .map(|workload| workload.name.to_string())
        .collect();
    service.store.clear_failures(found).await?;
    let _ = service.analysis_with_write().await;
    Ok(Json(Cleared { workloads }))
}
