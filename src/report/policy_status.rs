//! Whether the policy is in force, and what it has done to the real queues.

use std::collections::BTreeMap;

use crate::{
    decision::{RECENT_MS, limits::Waited, room::Arrival},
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
pub(crate) struct Renewal {
    pub mode: Mode,
    /// Epoch milliseconds.
    pub at: i64,
    /// None on Kubernetes, whose policies cannot tell the time.
    expires_at: Option<i64>,
    /// The workloads whose requests it may rewrite.
    pub applying: usize,
    pub warnings: Vec<String>,
}

impl Renewal {
    pub fn of(policy: &Policy, scheduler: Scheduler) -> Self {
        Self {
            mode: policy.mode,
            at: chrono::Utc::now().timestamp_millis(),
            expires_at: (scheduler == Scheduler::Slurm)
                .then_some(policy.expires_at.saturating_mul(1000)),
            applying: policy
                .entries
                .iter()
                .filter(|entry| entry.mode >= Mode::OptIn)
                .count(),
            warnings: policy.warnings.clone(),
        }
    }
}

/// What one profile's jobs really did, within a stretch of time.
#[derive(Clone, Copy, Default)]
pub(crate) struct Stretch {
    waited: Waited,
    /// The instances that were held, on average. None for a stretch of no length.
    pub held: Option<f64>,
}

impl Stretch {
    pub fn mean_wait_s(self) -> Option<f64> {
        self.waited.mean_ms().map(|ms| ms / 1000.0)
    }

    fn add(&mut self, job: &Arrival, (from, to): (i64, i64)) {
        if (from..to).contains(&job.submitted_at) {
            self.waited.add(job);
        }
        let held_ms = (job.ended_at().min(to) - job.started_at.max(from)).max(0) as f64;
        let more = job.devices as f64 * job.own_part * held_ms / (to - from) as f64;
        self.held = (to > from).then(|| self.held.unwrap_or(0.0) + more);
    }
}

pub(crate) struct Queue {
    pub gpu: String,
    pub profile: String,
    /// The healthy instances today.
    pub instances: usize,
    /// Before the policy's first job, and since. Both lie within the last 30 days of the history.
    pub before: Stretch,
    pub since: Stretch,
}

pub(crate) struct Status {
    /// The last that this server gave out.
    pub renewal: Option<Renewal>,
    pub is_in_force: bool,
    pub first_job_at: Option<i64>,
    pub jobs_moved: usize,
    /// Those that were submitted in the last day.
    pub jobs_stuck: usize,
    pub queues: Vec<Queue>,
}

fn queues(all: &[DecidedWorkload], first_job_at: Option<i64>) -> Vec<Queue> {
    let period = usage::period_of(all);
    let Some((start, end)) = period.since.zip(period.until) else {
        return Vec::new();
    };
    let start = start.max(end - RECENT_MS);
    let recent = Period {
        since: Some(start),
        until: Some(end),
    };
    let change = first_job_at.unwrap_or(end).clamp(start, end);
    let mut queues = BTreeMap::new();
    for decided in all {
        let gpu = &decided.sized.gpu;
        for (held, job) in decided
            .sized
            .demand
            .jobs_in(recent)
            .filter_map(|job| Some((job.held?, job)))
        {
            let queue = queues.entry((&gpu.name, held)).or_insert_with(|| Queue {
                gpu: gpu.name.to_string(),
                profile: gpu[held].name.to_string(),
                instances: decided.site.count(&gpu.name, &gpu[held].name),
                before: Stretch::default(),
                since: Stretch::default(),
            });
            queue.before.add(&job, (start, change));
            queue.since.add(&job, (change, end));
        }
    }
    queues.into_values().collect()
}

impl Status {
    pub fn of(all: &[DecidedWorkload], renewal: Option<Renewal>, now: i64) -> Self {
        let standings = all.iter().map(|decided| &decided.sized.standing);
        let first_job_at = standings
            .clone()
            .filter_map(|standing| standing.first_marked_at)
            .min();
        Self {
            is_in_force: renewal.as_ref().is_some_and(|last| {
                last.applying > 0 && last.expires_at.is_none_or(|end| now < end)
            }),
            renewal,
            first_job_at,
            jobs_moved: standings
                .clone()
                .map(|standing| standing.runs_applied + standing.runs_tried)
                .sum(),
            jobs_stuck: standings
                .flat_map(|standing| &standing.stuck_at)
                .filter(|at| now - **at < DAY_MS)
                .count(),
            queues: queues(all, first_job_at),
        }
    }
}
