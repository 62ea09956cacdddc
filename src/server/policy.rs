//! `/policy` and `/clear-failures`. This module must not know what a policy says about any workload.

use axum::{
    Json,
    extract::{RawQuery, State},
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Response},
};

use super::{
    Server,
    api::{JsonReply, ServerState, question},
    policy_state::report_for,
    refusal::Refusal,
};
use crate::{
    advisor::{self, PolicyConditions, PolicyQuery, query::policy::PolicyFormat},
    model::{policy::Policy, renewal::REPORT_HEADER},
    report::policy::stale_history,
    usage::DecidedWorkload,
};

/// What has Slurm or Kubernetes pass the advice on, or apply it
#[utoipa::path(get, path = "/policy", tag = "policy",
    responses((status = 200, description = "The policy", content((String = "text/plain"), (Policy = "application/json")),
        headers(("migtune-renewal" = String, description = "The query for POST /renewals, once this policy is installed")))))]
pub(super) async fn policy(State(server): ServerState, raw: RawQuery) -> Result<Response, Refusal> {
    let asked: PolicyQuery = question(raw)?;
    let content_type = match asked.output {
        PolicyFormat::Json => "application/json",
        PolicyFormat::Whole | PolicyFormat::Resource => "text/plain; charset=utf-8",
    };
    let turn = server.turns.wait_for_policy().await?;
    let latest = server.analyst.latest().await?;
    let pauses = server.store.pauses().await?;
    let write = move |server: &Server| {
        let analysis = server.analysis_for(&latest, &asked.query)?;
        let conditions = PolicyConditions {
            why_blind: why_blind(server, &analysis.decided_workloads),
            stuck_pods: *server.stuck_pod_sight.borrow(),
            pauses,
        };
        let written = advisor::write_policy(&server.advisor, &analysis, &asked, conditions)?;
        Ok((report_for(&written.policy, asked.scheduler()), written.text))
    };
    let (report, text) = server.compute(Some(turn), write).await?;
    let headers = [
        (CONTENT_TYPE.as_str(), content_type),
        (REPORT_HEADER, &report),
    ];
    Ok((headers, text).into_response())
}

/// Why a job's failure or the operator's opt-out would be missed now. None if nothing shows that either would be.
fn why_blind(server: &Server, workloads: &[DecidedWorkload]) -> Option<String> {
    let is_prometheus_down = server
        .published
        .sources()
        .iter()
        .any(|source| source.name == "prometheus" && source.fault.is_some());
    if is_prometheus_down {
        return Some("Prometheus cannot be read, so no failure can withdraw a workload".into());
    }
    if server.advisor.targets.fault().is_some() {
        return Some(
            "the targets file cannot be read since its last edit, as the server's log explains"
                .into(),
        );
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
    /// The workloads whose failures were forgiven.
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
