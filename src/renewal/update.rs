//! Changes one pending job with `scontrol update`, and reads it back. It does not choose the move.
//!
//! Slurm may apply only a part of an update, and a renewal may be killed at any moment. So a job has the record of its
//! first request from before it is changed until after it is restored, and the next renewal can always mend it. Tasks
//! are updated one at a time, because in a range only the first gets its new GRES.

use super::{
    choice::{Destination, PlannedMove, WhyBack},
    controller::{Controller, run},
    module::AllowedMove,
    queue::{self, QueuedJob},
    request::{GAVE_BACK, GpuRequest, NEEDS_SLICE, without_mark, without_move},
};
use crate::{
    error::{Error, Result},
    schedulers::slurm::marks::STAYS,
};

async fn update(id: &str, changes: &[String], admin_comment: &[&str]) -> Result<()> {
    let job_id = format!("JobId={id}");
    let admin_comment = format!("AdminComment={}", admin_comment.join(" ").trim());
    let mut arguments = vec!["update", &job_id, &admin_comment];
    arguments.extend(changes.iter().map(String::as_str));
    run("scontrol", &arguments).await.map(drop)
}

/// How an update turned out.
enum UpdateOutcome {
    Done,
    /// The job started or was cancelled first, and has the request that it had.
    TooLate,
    /// The job is still pending, and may have been changed in part.
    Refused(Box<QueuedJob>, Error),
}

/// Gives a job the `wanted` request in place of `current`, and looks whether it has it.
async fn change_request(
    controller: &Controller,
    id: &str,
    current: &GpuRequest,
    wanted: &GpuRequest,
    admin_comment: &[&str],
) -> Result<UpdateOutcome> {
    let updated = update(id, &current.changes_for(wanted), admin_comment).await;
    let Some(job) = queue::one(controller, id).await? else {
        return Ok(UpdateOutcome::TooLate);
    };
    // A job that has started has only the partition that it runs in.
    let has_started_as_wanted = !job.is_pending() && job.request.gpus() == wanted.gpus();
    if job.request.is_like(wanted) || has_started_as_wanted {
        return Ok(UpdateOutcome::Done);
    }
    if !job.is_pending() {
        return Ok(UpdateOutcome::TooLate);
    }
    let cause = match updated {
        Ok(()) => "it made only a part of the change".into(),
        Err(fault) => fault.to_string(),
    };
    let fault = Error::io(format_args!("Slurm refused to move job {id}"), cause);
    Ok(UpdateOutcome::Refused(Box::new(job), fault))
}

/// Returns whether `job` got its first request back. `last_word` is left in its AdminComment.
async fn give_back(
    controller: &Controller,
    planned: &PlannedMove,
    job: &QueuedJob,
    last_word: &str,
) -> Result<bool> {
    let PlannedMove {
        id, first_request, ..
    } = planned;
    let unmarked = without_mark(&job.admin_comment);
    match change_request(controller, id, &job.request, first_request, &[&unmarked]).await? {
        UpdateOutcome::Done => {
            // A record that stays behind does no harm, and Slurm refuses this for a job that has just ended.
            let _ = update(id, &[], &[&without_move(&job.admin_comment), last_word]).await;
            Ok(true)
        }
        UpdateOutcome::TooLate => Ok(false),
        UpdateOutcome::Refused(_, fault) => Err(fault),
    }
}

/// Returns whether a job that has its first request was sent to the slice. If Slurm refuses, the job is restored.
async fn send(
    controller: &Controller,
    planned: &PlannedMove,
    allowed: &AllowedMove,
) -> Result<bool> {
    let PlannedMove {
        id, first_request, ..
    } = planned;
    let other_words = without_move(&planned.job.admin_comment);
    if let Err(fault) = update(id, &[], &[&other_words, &allowed.record]).await {
        let job = queue::one(controller, id).await?;
        return match job {
            Some(job) if job.is_pending() => Err(fault),
            _ => Ok(false),
        };
    }
    let wanted = first_request.after(allowed);
    let mut marked = vec![other_words.as_str(), &allowed.mark, &allowed.record];
    if matches!(planned.destination, Destination::SliceAgain(_)) {
        marked.push(NEEDS_SLICE);
    }
    match change_request(controller, id, first_request, &wanted, &marked).await? {
        UpdateOutcome::Done => Ok(true),
        UpdateOutcome::TooLate => Ok(false),
        UpdateOutcome::Refused(job, fault) => {
            give_back(controller, planned, &job, STAYS).await?;
            Err(fault)
        }
    }
}

/// Returns true if the job was moved, and false if it started or was cancelled first.
pub(super) async fn carry_out(controller: &Controller, planned: &PlannedMove) -> Result<bool> {
    let job = &planned.job;
    match &planned.destination {
        Destination::FirstRequest(WhyBack::CannotStart { .. }) => {
            give_back(controller, planned, job, STAYS).await
        }
        Destination::FirstRequest(_) => give_back(controller, planned, job, GAVE_BACK).await,
        Destination::Slice { allowed, .. } | Destination::SliceAgain(allowed) => {
            let is_elsewhere = !job.request.is_like(&planned.first_request);
            if is_elsewhere && !give_back(controller, planned, job, GAVE_BACK).await? {
                return Ok(false);
            }
            send(controller, planned, allowed).await
        }
    }
}
