//! What replaying the history says of a plan. This module holds and words the results, and does not know how to replay.

use serde::Serialize;

use super::CountedMoves;
use crate::model::display::{show_count, show_wait};

/// Whether a proposal is better than what is there.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum PlanAdvice {
    Apply,
    Keep,
}

/// The history's arrivals, replayed on today's layouts and on the proposed ones.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
#[schema(as = Comparison)]
pub(crate) struct ReplayComparison {
    pub advice: PlanAdvice,
    /// False where no run has a submission time. Each job then arrives when it started, and no real wait is known.
    pub waits_known: bool,
    pub today: ReplayResult,
    pub proposal: ReplayResult,
    /// If no owner edits a script.
    pub proposal_with_policy_only: ReplayResult,
    pub proposal_with_old_requests: ReplayResult,
}

/// What one replay of the history came to.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
#[schema(as = Outcome)]
pub(crate) struct ReplayResult {
    pub gpus: usize,
    pub gpu_hours: f64,
    pub cost: Option<f64>,
    pub mean_wait_s: f64,
    pub p95_wait_s: f64,
    pub jobs: usize,
    /// Jobs whose run, waiting apart, is expected to meet their target.
    pub jobs_on_target: usize,
    /// Jobs that never start, because no instance is what they ask for.
    pub jobs_stranded: usize,
}

impl ReplayComparison {
    /// Says what the proposal comes to if no owner edits a script. The sentence lacks its full stop.
    pub(super) fn without_owners(&self) -> String {
        let policy_only = &self.proposal_with_policy_only;
        let stranded = show_count(policy_only.jobs_stranded, "job");
        if self.waits_known {
            let today = show_wait(self.today.mean_wait_s);
            let with_all = show_wait(self.proposal.mean_wait_s);
            let with_policy = show_wait(policy_only.mean_wait_s);
            let mut sentence = format!(
                "The mean wait is {today} today, {with_all} if all move, and {with_policy} if only the policy's jobs move"
            );
            if policy_only.jobs_stranded > 0 {
                sentence += &format!(", with {stranded} never starting");
            }
            sentence
        } else if policy_only.jobs_stranded > 0 {
            format!("If only the policy's jobs move, {stranded} can never start")
        } else if policy_only.mean_wait_s > self.proposal.mean_wait_s {
            "In the replay, jobs wait longer if only the policy's jobs move".into()
        } else {
            "In the replay, jobs wait no longer if only the policy's jobs move".into()
        }
    }

    /// The mean wait and the 95th percentile, in words. Both are `unknown` if no run has a submission time.
    pub fn waits(&self, result: &ReplayResult) -> [String; 2] {
        if self.waits_known {
            [show_wait(result.mean_wait_s), show_wait(result.p95_wait_s)]
        } else {
            ["unknown".into(), "unknown".into()]
        }
    }

    /// Each replay with its name, as tables show them.
    pub fn rows(&self, moves: CountedMoves) -> Vec<(&'static str, &ReplayResult)> {
        const POLICY_ONLY: &str = "proposal, only the policy's jobs move";
        let mut rows = vec![("today", &self.today)];
        match moves {
            CountedMoves::All => {
                rows.push(("proposal, all move", &self.proposal));
                rows.push((POLICY_ONLY, &self.proposal_with_policy_only));
            }
            CountedMoves::Policy => rows.push((POLICY_ONLY, &self.proposal)),
        }
        rows.push(("proposal, nothing moves", &self.proposal_with_old_requests));
        rows
    }
}
