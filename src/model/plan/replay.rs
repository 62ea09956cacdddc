//! What replaying the history says of a plan. This module holds the results, and does not know how to replay.

use serde::Serialize;

/// Whether to give GPUs the plan's layouts.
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
    /// Whether to apply the plan, or to keep today's layouts.
    pub advice: PlanAdvice,
    /// False where no run has a submission time. Each job then arrives when it started, and no real wait is known.
    pub waits_known: bool,
    /// What really happened, to hold `today` against. Null if the nodes are made up.
    pub observed: Option<ReplayResult>,
    /// The replay on today's layouts.
    pub today: ReplayResult,
    /// The replay on the proposed layouts, with every move that the plan counts on.
    pub proposal: ReplayResult,
    /// If no owner edits a script.
    pub proposal_with_policy_only: ReplayResult,
    /// The replay on the proposed layouts, if no request changes.
    pub proposal_with_old_requests: ReplayResult,
    /// Null unless the plan counts only on the policy, and owners' edits would do better.
    pub with_owners: Option<OwnersGain>,
}

/// What the plan of `--moves all` comes to, and what it takes.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub(crate) struct OwnersGain {
    /// How many owners must edit their scripts.
    pub owners: usize,
    /// How many GPUs that plan changes.
    pub gpus_changed: usize,
    /// The replay under that plan.
    pub proposal: ReplayResult,
}

/// What one replay of the history came to.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
#[schema(as = Outcome)]
pub(crate) struct ReplayResult {
    /// The GPUs that the jobs had.
    pub gpus: usize,
    /// Share of a GPU times hours, of all the jobs.
    pub gpu_hours: f64,
    /// The price of those hours. Null unless every GPU model has a price.
    pub cost: Option<f64>,
    /// The jobs' mean wait.
    pub mean_wait_s: f64,
    /// The wait that 95% of the jobs stay within.
    pub p95_wait_s: f64,
    /// The jobs that were replayed.
    pub jobs: usize,
    /// Jobs whose run, waiting apart, is expected to meet their target.
    pub jobs_on_target: usize,
    /// Jobs that never start, because no instance is what they ask for.
    pub jobs_stranded: usize,
    /// The jobs that start, by the size that they get.
    pub sizes: Vec<SizeResult>,
}

/// How long the jobs on one size waited.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub(crate) struct SizeResult {
    /// The GPU model, as the catalog names it.
    pub gpu: String,
    /// The size's profile.
    pub profile: String,
    /// The jobs that got this size.
    pub jobs: usize,
    /// Their mean wait.
    pub mean_wait_s: f64,
    /// The wait that 95% of them stay within.
    pub p95_wait_s: f64,
}
