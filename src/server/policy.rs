//! `/policy` and `/clear-failures`, and what the server remembers of the last policy.
//!
//! This module must not know what a policy says about any workload.

use axum::{
    Json,
    extract::{RawQuery, State},
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Response},
};
use tokio::sync::watch;

use super::{
    Server,
    api::{JsonReply, ServerState, question},
    refusal::Refusal,
};
use crate::{
    advisor::{self, PolicyQuery, query::policy::PolicyFormat},
    model::policy::Policy,
    report::{
        policy::stale_history,
        policy_status::{PolicyRenewal, PolicyStatus},
    },
    usage::DecidedWorkload,
};

/// The last policy that this server gave to a scheduler, if it has given any since it started.
#[derive(Default)]
pub(super) struct LastRenewal(watch::Sender<Option<PolicyRenewal>>);

impl LastRenewal {
    fn set(&self, renewal: PolicyRenewal) {
        self.0.send_replace(Some(renewal));
    }

    /// Whether that policy is in force now, and what policies have done to the jobs of `workloads`.
    pub fn policy_status(&self, workloads: &[DecidedWorkload]) -> PolicyStatus {
        let renewal = self.0.borrow().clone();
        PolicyStatus::of(workloads, renewal, chrono::Utc::now().timestamp_millis())
    }
}

/// What has Slurm or Kubernetes pass the advice on, or apply it
#[utoipa::path(get, path = "/policy", tag = "policy",
    responses((status = 200, description = "The policy", content((String = "text/plain"), (Policy = "application/json")))))]
pub(super) async fn policy(State(server): ServerState, raw: RawQuery) -> Result<Response, Refusal> {
    let asked: PolicyQuery = question(raw)?;
    let content_type = match asked.output {
        PolicyFormat::Json => "application/json",
        PolicyFormat::Whole | PolicyFormat::Resource => "text/plain; charset=utf-8",
    };
    let turn = server.turns.wait_for_policy().await?;
    let latest = server.analyst.latest().await?;
    let write = move |server: &Server| {
        let analysis = server.analysis_for(&latest, &asked.query)?;
        let why_blind = why_blind(server, &analysis.decided_workloads);
        let written = advisor::write_policy(&server.advisor, &analysis, &asked, why_blind)?;
        // No scheduler installs the JSON, so fetching it renews nothing.
        if asked.output != PolicyFormat::Json {
            server
                .last_renewal
                .set(PolicyRenewal::of(&written.policy, asked.scheduler()));
        }
        Ok(written.text)
    };
    let text = server.compute(Some(turn), write).await?;
    Ok(([(CONTENT_TYPE, content_type)], text).into_response())
}

/// Why a job's failure would not reach the history now. None if nothing shows that it would be missed.
fn why_blind(server: &Server, workloads: &[DecidedWorkload]) -> Option<String> {
    let is_prometheus_down = server
        .published
        .sources()
        .iter()
        .any(|source| source.name == "prometheus" && source.fault.is_some());
    if is_prometheus_down {
        return Some("Prometheus cannot be read, so no failure can withdraw a workload".into());
    }
    stale_history(workloads, chrono::Utc::now().timestamp_millis())
}

/// Whose failures to clear.
#[derive(clap::Args)]
pub(super) struct ClearFailuresParameters {
    /// The workloads, by name or by glob
    #[arg(long)]
    workload: String,
}

/// The reply of `/clear-failures`.
#[derive(serde::Serialize, utoipa::ToSchema)]
#[schema(as = Cleared)]
pub(super) struct ClearedFailures {
    workloads: Vec<String>,
}

/// Let workloads that a failure withdrew back into the policy
#[utoipa::path(post, path = "/clear-failures", tag = "policy", security(("token" = [])),
    responses((status = 200, description = "Their failures no longer count", body = ClearedFailures)))]
pub(super) async fn clear_failures(
    State(server): ServerState,
    raw: RawQuery,
) -> JsonReply<ClearedFailures> {
    let ClearFailuresParameters { workload } = question(raw)?;
    // Another process may just have written the failure that is to be cleared.
    let latest = server.analyst.refreshed().await?;
    let found = advisor::matching(&latest.workloads, Some(&workload))?;
    let workloads = found
        .iter()
        .map(|workload| workload.name.to_string())
        .collect();
    server.store.clear_failures(found).await?;
    // The failures are cleared, whether or not the history can be read again now.
    let _ = server.analyst.refreshed().await;
    Ok(Json(ClearedFailures { workloads }))
}
