//! What the policy did with a workload, and whether a failure has taken it out.

use serde::Serialize;

use crate::{
    hardware::Gpu,
    model::{
        Kind, Outcome, Run,
        display::show_time,
        policy::{APPLIED, NEVER_STARTED, TRIED},
    },
    tuning::report::Recommendation,
};

/// A service shows that it works by running this long.
const SERVED_S: f64 = 86_400.0;

#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub(crate) struct UnderPolicy {
    pub workload: String,
    pub gpu: String,
    pub runs_applied: usize,
    pub runs_tried: usize,
    pub withdrawn: Option<Withdrawal>,
}

#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub(crate) struct Withdrawal {
    pub profile: String,
    /// `failed`, `oom`, `timeout` or `never-started`.
    pub cause: String,
    /// In RFC 3339.
    pub at: String,
    /// False where the run has no mark, so that its owner may have chosen the slice.
    pub is_marked: bool,
}

/// A session's or a service's other endings are its owner's choice.
pub(super) fn has_failed(run: &Run, kind: Kind) -> bool {
    let ended_badly = !kind.is_open_ended() && matches!(run.outcome, Outcome::Failed | Outcome::Timeout);
    ended_badly || run.outcome == Outcome::Oom || run.policy.as_deref() == Some(NEVER_STARTED)
}

fn has_succeeded(run: &Run, kind: Kind) -> bool {
    run.outcome == Outcome::Ok
        || (kind.is_open_ended() && !has_failed(run, kind) && run.duration_s.get() >= Some(SERVED_S))
}

/// The latest failure on a slice that nothing has made good. A mark may not have been recorded, so any run on less than
/// the workload has had counts.
fn withdrawal(gpu: &Gpu, advice: &Recommendation, runs: &[&Run], cleared_at: Option<i64>) -> Option<Withdrawal> {
    let share = |profile: &str| gpu.profile(profile).map(|profile| profile.share);
    let most = advice.reference_profile.as_deref().and_then(share);
    let may_be_chosen =
        |run: &Run| run.policy.is_some() || share(&run.profile).zip(most).is_some_and(|(own, most)| own < most);
    let failures = runs.iter().filter(|run| may_be_chosen(run) && has_failed(run, advice.kind));
    let mut latest: Vec<_> = failures.filter(|run| cleared_at.is_none() || run.ended_at() > cleared_at).collect();
    latest.sort_by_key(|run| (&run.profile, std::cmp::Reverse((run.started_at, run.outcome, &run.policy))));
    latest.dedup_by_key(|run| &run.profile);
    latest.retain(|failed| {
        !runs.iter().any(|run| {
            run.profile == failed.profile && run.started_at > failed.started_at && has_succeeded(run, advice.kind)
        })
    });
    let run = latest.into_iter().max_by_key(|run| run.started_at)?;
    Some(Withdrawal {
        profile: run.profile.to_string(),
        cause: if run.policy.as_deref() == Some(NEVER_STARTED) {
            NEVER_STARTED.into()
        } else {
            run.outcome.name().to_string()
        },
        at: run.ended_at().map(show_time).unwrap_or_default(),
        is_marked: run.policy.is_some(),
    })
}

impl UnderPolicy {
    /// None if there is nothing to tell.
    pub(super) fn of(gpu: &Gpu, advice: &Recommendation, runs: &[&Run], cleared_at: Option<i64>) -> Option<Self> {
        let count = |how: &str| runs.iter().filter(|run| run.policy.as_deref() == Some(how)).count();
        let (runs_applied, runs_tried, withdrawn) =
            (count(APPLIED), count(TRIED), withdrawal(gpu, advice, runs, cleared_at));
        (runs_applied + runs_tried > 0 || withdrawn.is_some()).then(|| Self {
            workload: advice.workload.clone(),
            gpu: advice.gpu.clone(),
            runs_applied,
            runs_tried,
            withdrawn,
        })
    }

    /// Whether the policy is known to have touched it.
    pub fn is_marked(&self) -> bool {
        self.runs_applied + self.runs_tried > 0 || self.withdrawn.as_ref().is_some_and(|own| own.is_marked)
    }
}
