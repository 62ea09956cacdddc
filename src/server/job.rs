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
use crate::{
    advisor::{JobQuery, explain_job},
    report::job_answer::JobAnswer,
};

/// What a running or finished job held and used, what the policy did with it, and the line for next time
#[utoipa::path(get, path = "/job", tag = "api", responses((status = 200, description = "The job", body = JobAnswer)))]
pub(super) async fn job(State(server): ServerState, raw: RawQuery) -> JsonReply<JobAnswer> {
    let asked: JobQuery = question(raw)?;
    let PolicyState { renewals, pauses } = PolicyState::read(&server).await?;
    let answer = server.answer(RequestCost::Light, move |_, latest| {
        explain_job(latest, &asked, Some(&renewals), &pauses)
    });
    Ok(Json(answer.await?))
}
