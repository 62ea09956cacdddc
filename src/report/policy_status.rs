//! Whether the policy is in force, and what it has done to the real queues.
//!
//! This module counts what recorded jobs really did. It replays nothing, and cannot see what a scheduler has installed.

use std::{collections::BTreeMap, ops::Range};

use crate::{
    decision::{RECENT_MS, closed_slices::RecordedWaits, room::Arrival},
    model::{
        Period,
        period::DAY_MS,
        policy::{Mode, Policy},
    },
    schedulers::Scheduler,
    usage::{self, DecidedWorkload},
};

/// A policy that a scheduler was given.
#[derive(Clone)]
pub(crate) struct PolicyRenewal {
    pub mode: Mode,
    /// Epoch milliseconds.
    pub at: i64,
    /// Epoch milliseconds. None on Kubernetes, whose policies cannot tell the time.
    expires_at: Option<i64>,
    /// The workloads whose requests the policy may rewrite.
    pub applying: usize,
    pub warnings: Vec<String>,
}

impl PolicyRenewal {
    /// Notes that `policy` is given to `scheduler` now, by the clock.
    pub fn of(policy: &Policy, scheduler: Scheduler) -> Self {
        let expires_at = if scheduler == Scheduler::Slurm {
            Some(policy.expires_at.saturating_mul(1000))
        } else {
            None
        };
        let applying = policy
            .entries
            .iter()
            .filter(|entry| matches!(entry.mode, Mode::OptIn | Mode::Apply));
        Self {
            mode: policy.mode,
            at: chrono::Utc::now().timestamp_millis(),
            expires_at,
            applying: applying.count(),
            warnings: policy.warnings.clone(),
        }
    }

    /// Whether the policy may rewrite any request at `now`. One with no expiry stays in force.
    fn is_in_force(&self, now: i64) -> bool {
        let has_expired = self.expires_at.is_some_and(|expires_at| now >= expires_at);
        self.applying > 0 && !has_expired
    }
}

/// What one profile's jobs really did, within a stretch of time.
#[derive(Clone, Copy, Default)]
pub(crate) struct QueueStretch {
    waited: RecordedWaits,
    /// The instances that were held, on average. None for a stretch of no length.
    pub held: Option<f64>,
}

impl QueueStretch {
    /// None if no job that was submitted within the stretch has a known wait.
    pub fn mean_wait_s(self) -> Option<f64> {
        self.waited.mean_ms().map(|ms| ms / 1000.0)
    }

    /// Counts the job's wait if it was submitted `within` the stretch, and what it held there in any case.
    fn add(&mut self, job: &Arrival, within: Range<i64>) {
        if within.is_empty() {
            return;
        }
        if within.contains(&job.submitted_at) {
            self.waited.add(job);
        }
        let held_from = job.started_at.max(within.start);
        let held_until = job.ended_at().min(within.end);
        let held_ms = (held_until - held_from).max(0) as f64;
        let length_ms = (within.end - within.start) as f64;
        let instances = job.devices as f64 * job.own_part * held_ms / length_ms;
        self.held = Some(self.held.unwrap_or(0.0) + instances);
    }
}

/// The real queue for one profile of one GPU model, before the policy and since.
pub(crate) struct ProfileQueue {
    pub gpu: String,
    pub profile: String,
    /// The healthy instances today.
    pub instances: usize,
    /// Before the policy's first job, and since. Both lie within the last 30 days of the history.
    pub before: QueueStretch,
    pub since: QueueStretch,
}

/// What the policy is doing, over all workloads.
pub(crate) struct PolicyStatus {
    /// The last policy that this server gave out. None if it has given out none.
    pub renewal: Option<PolicyRenewal>,
    pub is_in_force: bool,
    /// When the policy first changed a request, in epoch milliseconds. None if it never has.
    pub first_job_at: Option<i64>,
    pub jobs_moved: usize,
    /// The moved jobs that never started, among those submitted in the last day.
    pub jobs_stuck: usize,
    pub queues: Vec<ProfileQueue>,
}

/// A queue for each profile that a recent job held. A job on a profile that the catalog lacks is left out, and a
/// history with no dates has no queues. If the policy has moved no job, all the time counts as before it.
fn queues(all: &[DecidedWorkload], first_job_at: Option<i64>) -> Vec<ProfileQueue> {
    let history = usage::period_of(all);
    let (Some(history_start), Some(end)) = (history.since, history.until) else {
        return Vec::new();
    };
    let start = history_start.max(end - RECENT_MS);
    let recent = Period {
        since: Some(start),
        until: Some(end),
    };
    let policy_start = first_job_at.unwrap_or(end).clamp(start, end);
    let mut queues = BTreeMap::new();
    for decided in all {
        let gpu = &decided.sized.gpu;
        for job in decided.sized.jobs.jobs_in(recent) {
            let Some(held) = job.held else {
                continue;
            };
            let queue = queues
                .entry((&gpu.name, held))
                .or_insert_with(|| ProfileQueue {
                    gpu: gpu.name.to_string(),
                    profile: gpu[held].name.to_string(),
                    instances: decided.site.count(&gpu.name, &gpu[held].name),
                    before: QueueStretch::default(),
                    since: QueueStretch::default(),
                });
            queue.before.add(&job, start..policy_start);
            queue.since.add(&job, policy_start..end);
        }
    }
    queues.into_values().collect()
}

impl PolicyStatus {
    /// Sums up all workloads. Without a `renewal`, the policy is not known to be in force, and counts as not.
    pub fn of(all: &[DecidedWorkload], renewal: Option<PolicyRenewal>, now: i64) -> Self {
        let standings = || all.iter().map(|decided| &decided.sized.standing);
        let first_job_at = standings()
            .filter_map(|standing| standing.first_marked_at)
            .min();
        let jobs_moved = standings()
            .map(|standing| standing.runs_applied + standing.runs_tried)
            .sum();
        let jobs_stuck = standings()
            .flat_map(|standing| &standing.stuck_at)
            .filter(|submitted_at| now - **submitted_at < DAY_MS)
            .count();
        Self {
            is_in_force: renewal
                .as_ref()
                .is_some_and(|renewal| renewal.is_in_force(now)),
            renewal,
            first_job_at,
            jobs_moved,
            jobs_stuck,
            queues: queues(all, first_job_at),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decision::testing::{LIGHT, SENT, decided_workloads};

    #[test]
    fn a_policy_is_in_force_while_it_applies_to_something_and_has_not_expired() {
        let is_in_force_at_100 = |applying: usize, expires_at: Option<i64>| {
            let renewal = PolicyRenewal {
                mode: Mode::Apply,
                at: 0,
                expires_at,
                applying,
                warnings: Vec::new(),
            };
            PolicyStatus::of(&[], Some(renewal), 100).is_in_force
        };
        assert!(is_in_force_at_100(1, Some(101)));
        assert!(is_in_force_at_100(1, None));
        assert!(!is_in_force_at_100(1, Some(100)));
        assert!(!is_in_force_at_100(0, None));
        assert!(!PolicyStatus::of(&[], None, 100).is_in_force);
    }

    #[test]
    fn queues_are_split_at_the_policys_first_job() {
        let all = decided_workloads(&[LIGHT.on(1..=3), SENT.on([4, 5])], "full, 1g.5gb");
        let status = PolicyStatus::of(&all, None, 0);
        assert_eq!(status.jobs_moved, 2);
        let [slice, whole] = &status.queues[..] else {
            panic!("expected two queues, and got {}", status.queues.len());
        };
        assert_eq!(slice.profile, "1g.5gb");
        assert_eq!(slice.before.held, Some(0.0));
        // Two jobs of an hour, within 25 hours.
        assert!((slice.since.held.unwrap() - 2.0 / 25.0).abs() < 1e-9);
        assert_eq!(whole.since.held, Some(0.0));
    }

    #[test]
    fn there_is_no_time_since_a_policy_that_has_moved_no_job() {
        let status = PolicyStatus::of(&decided_workloads(&[LIGHT.on(1..=3)], "full"), None, 0);
        assert_eq!(status.first_job_at, None);
        assert_eq!(status.queues.len(), 1);
        assert_eq!(status.queues[0].since.held, None);
    }
}
