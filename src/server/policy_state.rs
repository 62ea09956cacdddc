//! `/renewals`, `/pauses` and `/policy-status`: what the history keeps of the policy. It does not write a policy.

use std::sync::Arc;

use axum::{
    Json,
    extract::{RawQuery, State},
    http::StatusCode,
};
use clap::Args;
use itertools::Itertools;
use url::form_urlencoded::Serializer;

use super::{
    Server,
    api::{JsonReply, ServerState, question},
    refusal::Refusal,
    turns::RequestCost,
};
use crate::{
    advisor::{pause_of, query::policy::PauseQuery},
    model::{
        pause::{Pause, PauseReply},
        policy::{Mode, Policy},
        renewal::Renewal,
    },
    report::policy_status::PolicyStatus,
    schedulers::Scheduler,
    usage::DecidedWorkload,
};

/// A query string can hold no line break, so this stands between two warnings.
const BETWEEN_WARNINGS: &str = " | ";

/// What a renewal has installed. The header `migtune-renewal` of `/policy` has all of it.
#[derive(Args)]
pub(super) struct RenewalParameters {
    /// The scheduler
    #[arg(long = "for", value_parser = ["slurm", "kubernetes"])]
    scheduler: String,
    /// advise or apply, or off once the policy has been removed
    #[arg(long, value_parser = Mode::named)]
    mode: Mode,
    /// When the policy stops applying, in epoch seconds
    #[arg(long, default_value = "0")]
    expires_at: i64,
    /// How many workloads the policy may rewrite
    #[arg(long, default_value = "0")]
    applying: u32,
    /// The policy's warnings, with " | " between them
    #[arg(long)]
    warnings: Option<String>,
    /// What went wrong in the renewal
    #[arg(long)]
    fault: Option<String>,
    /// Up to when the scheduler's jobs have been sent, in epoch seconds [default: as last reported]
    #[arg(long)]
    jobs_sent_until: Option<i64>,
}

/// Returns the query with which a renewal reports that it has installed `policy`.
pub(super) fn report_for(policy: &Policy, scheduler: Scheduler) -> String {
    let applying = policy
        .entries_and_standby()
        .filter(|entry| entry.mode >= Mode::OptIn);
    let mut query = Serializer::new(String::new());
    query
        .append_pair("for", scheduler.name())
        .append_pair("mode", policy.mode.name())
        .append_pair("expires_at", &policy.expires_at.to_string())
        .append_pair("applying", &applying.count().to_string());
    if !policy.warnings.is_empty() {
        let warnings = policy.warnings.join(BETWEEN_WARNINGS);
        query.append_pair("warnings", &warnings.replace(char::is_control, " "));
    }
    query.finish()
}

/// Say that a policy has been installed, or removed
#[utoipa::path(post, path = "/renewals", tag = "policy", security(("token" = [])),
    responses((status = 200, description = "The renewal, as the history keeps it", body = Renewal)))]
pub(super) async fn add_renewal(State(server): ServerState, raw: RawQuery) -> JsonReply<Renewal> {
    let reported: RenewalParameters = question(raw)?;
    let warnings = reported
        .warnings
        .iter()
        .flat_map(|all| all.split(BETWEEN_WARNINGS));
    let jobs_sent_until = match reported.jobs_sent_until {
        Some(seconds) => seconds.saturating_mul(1000),
        None => {
            let renewals = server.store.renewals().await?;
            let last = renewals
                .iter()
                .find(|renewal| renewal.scheduler == reported.scheduler);
            last.map_or(0, |renewal| renewal.jobs_sent_until)
        }
    };
    let renewal = Renewal {
        scheduler: reported.scheduler,
        mode: reported.mode,
        renewed_at: chrono::Utc::now().timestamp_millis(),
        expires_at: reported.expires_at.saturating_mul(1000),
        applying: reported.applying,
        warnings: warnings.map(String::from).chain(reported.fault).collect(),
        jobs_sent_until,
    };
    server.store.add_renewal(renewal.clone()).await?;
    Ok(Json(renewal))
}

async fn pause_reply(server: &Arc<Server>, changed: Pause) -> JsonReply<PauseReply> {
    let count_covered = server.answer(RequestCost::Light, move |_, latest| {
        let changed = [changed];
        let pause_of = pause_of(&changed);
        let covered = latest
            .decided_workloads
            .iter()
            .filter(|decided| pause_of(decided).is_some());
        Ok(covered
            .map(|decided| &decided.advice().workload)
            .dedup()
            .count())
    });
    Ok(Json(PauseReply {
        workloads: count_covered.await?,
        pauses: server.store.pauses().await?,
    }))
}

/// Have the policy only advise, from its next renewal: for all, or for a user, an account or a workload
#[utoipa::path(post, path = "/pauses", tag = "policy", security(("token" = [])),
    responses((status = 200, description = "The pauses", body = PauseReply)))]
pub(super) async fn pause(State(server): ServerState, raw: RawQuery) -> JsonReply<PauseReply> {
    let pause = question::<PauseQuery>(raw)?.pause();
    server.store.add_pause(pause.clone()).await?;
    pause_reply(&server, pause).await
}

/// End the pause that was made with the same parameters
#[utoipa::path(delete, path = "/pauses", tag = "policy", security(("token" = [])),
    responses((status = 200, description = "The pauses that are left", body = PauseReply)))]
pub(super) async fn resume(State(server): ServerState, raw: RawQuery) -> JsonReply<PauseReply> {
    let pause = question::<PauseQuery>(raw)?.pause();
    let pauses = server.store.pauses().await?;
    if !pauses.contains(&pause) {
        let mut cause = format!("there is no pause {pause}");
        if !pauses.is_empty() {
            cause += &format!("; the policy is paused {}", pauses.iter().join(", and "));
        }
        return Err(Refusal::new(StatusCode::NOT_FOUND, cause));
    }
    server.store.remove_pause(pause.clone()).await?;
    pause_reply(&server, pause).await
}

/// What the history keeps of the policy, as it is now.
pub(super) struct PolicyState {
    pub renewals: Vec<Renewal>,
    pub pauses: Vec<Pause>,
}

impl PolicyState {
    pub async fn read(server: &Server) -> Result<Self, Refusal> {
        Ok(Self {
            renewals: server.store.renewals().await?,
            pauses: server.store.pauses().await?,
        })
    }

    pub fn status(self, workloads: &[DecidedWorkload]) -> PolicyStatus {
        let now = chrono::Utc::now().timestamp_millis();
        let pause_of = pause_of(&self.pauses);
        PolicyStatus::of(workloads, self.renewals, &self.pauses, pause_of, now)
    }
}

/// Whether the policy is in force, what is paused, and which workloads were taken back
#[utoipa::path(get, path = "/policy-status", tag = "policy",
    responses((status = 200, description = "The status", body = PolicyStatus)))]
pub(super) async fn status(State(server): ServerState) -> JsonReply<PolicyStatus> {
    let state = PolicyState::read(&server).await?;
    let status = server.answer(RequestCost::Light, |_, latest| {
        Ok(state.status(&latest.decided_workloads))
    });
    Ok(Json(status.await?))
}
