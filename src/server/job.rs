//! `/job`: what one job held and used, and what its owner is to do next time. It must not look for the job itself.

use axum::{
    Json,
    extract::{RawQuery, State},
};

use super::{
    api::{JsonReply, ServerState, question},
    policy_state::PolicyState,
    turns::RequestCost,
};
use crate::{advisor::explain_job, report::job_answer::JobAnswer};

#[derive(clap::Args)]
pub(super) struct JobParameters {
    /// The id that the job's owner knows, such as 36_5 or namespace/pod
    #[arg(long)]
    id: String,
}

/// What a running or finished job held and used, what the policy did with it, and the line for next time
#[utoipa::path(get, path = "/job", tag = "api", responses((status = 200, description = "The job", body = JobAnswer)))]
pub(super) async fn job(State(server): ServerState, raw: RawQuery) -> JsonReply<JobAnswer> {
    let JobParameters { id } = question(raw)?;
    let PolicyState { renewals, pauses } = PolicyState::read(&server).await?;
    let answer = server.answer(RequestCost::Light, move |_, latest| {
        explain_job(latest, &id, Some(&renewals), &pauses)
    });
    Ok(Json(answer.await?))
}
