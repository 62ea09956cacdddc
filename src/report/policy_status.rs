//! Whether the policy is in force, and what it has done to the real queues.
//!
//! This module counts what recorded jobs really did. It replays nothing, and cannot see what a scheduler has installed.

use std::{collections::BTreeMap, ops::Range};

use serde::Serialize;

use super::policy::{as_left_out, message, paused, why_no_slice};
use crate::{
    decision::{closed_slices::RecordedWaits, room::Arrival},
    model::{
        Period, Reason,
        pause::Pause,
        period::{DAY_MS, RECENT_MS},
        policy::Mode,
        renewal::Renewal,
    },
    usage::{self, DecidedWorkload},
};

/// A workload whose jobs the policy has moved, and no longer sends to a slice at submission.
#[derive(Serialize, utoipa::ToSchema)]
pub(crate) struct TakenBack {
    /// The workload's name.
    pub workload: String,
    /// The GPU model, as the catalog names it.
    pub gpu: String,
    /// The reason, for people. Its wording may change.
    pub why: String,
}

/// Why the policy no longer sends a workload's jobs to a slice. None if it still does, or if it never has.
fn why_taken_back(decided: &DecidedWorkload, pause: Option<Pause>) -> Option<String> {
    let DecidedWorkload { sized, action, .. } = decided;
    let was_withdrawn = sized.standing.withdrawn().is_some();
    let may_have_been_moved = sized.standing.first_marked_at.is_some()
        || sized.last_stuck_without_mark_at.is_some()
        || was_withdrawn;
    if !may_have_been_moved {
        return None;
    }
    if was_withdrawn && action.policy_slice.is_none() {
        return Some(message(Reason::Withdrawn, decided));
    }
    if action.policy_limit.mode < Mode::OptIn {
        return Some(message(action.policy_limit.why?, decided));
    }
    if let Some(pause) = pause {
        return Some(paused(&pause));
    }
    if action.policy_slice.is_some() || sized.advice.has_jobs_own_target() {
        return None;
    }
    match why_no_slice(decided) {
        Some(why) => Some(as_left_out(decided, why).why),
        None => Some("no slice meets its target and saves GPU time".into()),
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
#[derive(Serialize, utoipa::ToSchema)]
pub(crate) struct PolicyStatus {
    /// The last renewal that each scheduler has reported.
    pub renewals: Vec<Renewal>,
    /// Whether any scheduler has a policy that rewrites requests, and has not expired.
    pub is_in_force: bool,
    /// The schedulers whose policy has expired, because no renewal came in time.
    pub expired: Vec<String>,
    /// A pause takes effect at the next renewal.
    pub pauses: Vec<Pause>,
    /// The workloads that the policy has moved before, and no longer moves.
    pub taken_back: Vec<TakenBack>,
    /// When the policy first changed a request, in epoch milliseconds. None if it never has.
    pub first_job_at: Option<i64>,
    /// The jobs whose requests the policy has changed, in the whole history.
    pub jobs_moved: usize,
    /// The moved jobs that never started, among those submitted in the last day.
    pub jobs_stuck: usize,
    #[serde(skip)]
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
    /// Sums up all workloads. Without any renewal, the policy is not known to be in force, and counts as not.
    /// `pause_of` finds the one of `pauses` that covers a workload.
    pub fn of(
        all: &[DecidedWorkload],
        renewals: Vec<Renewal>,
        pauses: &[Pause],
        pause_of: impl Fn(&DecidedWorkload) -> Option<Pause>,
        now: i64,
    ) -> Self {
        let taken_back = all.iter().filter_map(|decided| {
            Some(TakenBack {
                why: why_taken_back(decided, pause_of(decided))?,
                workload: decided.advice().workload.to_string(),
                gpu: decided.advice().gpu.to_string(),
            })
        });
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
        let expired = renewals.iter().filter(|renewal| renewal.has_expired(now));
        Self {
            expired: expired.map(|renewal| renewal.scheduler.clone()).collect(),
            is_in_force: renewals.iter().any(|renewal| renewal.is_in_force(now)),
            renewals,
            pauses: pauses.to_vec(),
            taken_back: taken_back.collect(),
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

    /// The status at the moment 100.
    fn status(all: &[DecidedWorkload], renewal: Option<Renewal>) -> PolicyStatus {
        PolicyStatus::of(all, Vec::from_iter(renewal), &[], |_| None, 100)
    }

    #[test]
    fn a_policy_is_in_force_while_it_applies_to_something_and_has_not_expired() {
        let is_in_force = |applying: u32, expires_at: i64| {
            let renewal = Renewal {
                scheduler: "slurm".into(),
                mode: Mode::Apply,
                renewed_at: 0,
                expires_at,
                applying,
                warnings: Vec::new(),
                jobs_sent_until: 0,
            };
            status(&[], Some(renewal)).is_in_force
        };
        assert!(is_in_force(1, 101));
        assert!(!is_in_force(1, 100));
        assert!(!is_in_force(0, 101));
        assert!(!status(&[], None).is_in_force);
    }

    #[test]
    fn queues_are_split_at_the_policys_first_job() {
        let all = decided_workloads(&[LIGHT.on(1..=3), SENT.on([4, 5])], "full, 1g.5gb");
        let status = status(&all, None);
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
        let status = status(&decided_workloads(&[LIGHT.on(1..=3)], "full"), None);
        assert_eq!(status.first_job_at, None);
        assert_eq!(status.queues.len(), 1);
        assert_eq!(status.queues[0].since.held, None);
    }
}
