//! A queue's jobs, and how they are shared out between profiles. It knows nothing of layouts.

use std::{cmp::Reverse, collections::BinaryHeap};

use itertools::Itertools;
use ordered_float::OrderedFloat;

use crate::hardware::{PerProfile, ProfileId};

/// A workload's jobs in a queue, which all take equally long.
#[derive(Debug, Clone)]
pub(crate) struct Batch {
    pub workload: String,
    pub count: usize,
    /// Each profile that meets the workload's target, and the seconds that one job takes there.
    pub seconds: Vec<(ProfileId, f64)>,
    pub whole_gpu_seconds: f64,
}

impl Batch {
    /// Yields the profiles on which one job takes at most `limit_s`, each with the job's seconds there.
    pub(super) fn profiles_within(&self, limit_s: f64) -> impl Iterator<Item = (ProfileId, f64)> {
        self.seconds
            .iter()
            .copied()
            .filter(move |(_, seconds)| *seconds <= limit_s)
    }

    /// The seconds of one job on its fastest profile, or 0 if it has no profile.
    pub(super) fn fastest_s(&self) -> f64 {
        let seconds = self.seconds.iter().map(|(_, seconds)| *seconds);
        seconds.reduce(f64::min).unwrap_or(0.0)
    }

    /// The seconds of one job on its slowest profile, or 0 if it has no profile.
    pub(super) fn slowest_s(&self) -> f64 {
        let seconds = self.seconds.iter().map(|(_, seconds)| *seconds);
        seconds.reduce(f64::max).unwrap_or(0.0)
    }
}

/// So many jobs that each take so long.
#[derive(Clone, Copy)]
pub(super) struct EqualJobs {
    pub count: usize,
    pub seconds: f64,
}

/// The jobs that one profile's instances run.
pub(super) struct ProfileSchedule {
    pub instances: usize,
    /// How many jobs of each batch.
    pub jobs: Vec<usize>,
    /// When the last of them ends.
    pub finish_s: f64,
}

/// A queue's jobs, shared out between the profiles.
pub(super) struct JobSplit {
    pub by_profile: PerProfile<ProfileSchedule>,
}

impl JobSplit {
    /// Returns when the last job ends, in seconds from the start, or 0 if there is no job.
    pub fn finish_s(&self) -> f64 {
        self.by_profile
            .values()
            .map(|schedule| schedule.finish_s)
            .fold(0.0, f64::max)
    }
}

/// When each of some equal instances is next free, in seconds from the start.
pub(super) struct FreeTimes {
    soonest_first: BinaryHeap<Reverse<OrderedFloat<f64>>>,
}

impl FreeTimes {
    pub fn of_idle(instances: usize) -> Self {
        Self {
            soonest_first: vec![Reverse(OrderedFloat(0.0)); instances].into(),
        }
    }

    /// When the first instance is free. None if there is no instance.
    pub fn soonest(&self) -> Option<f64> {
        let Reverse(soonest) = self.soonest_first.peek()?;
        Some(soonest.into_inner())
    }

    /// Gives a job to the instance that is free soonest, and returns when the job ends. None if there is no instance.
    pub fn start_job(&mut self, seconds: f64) -> Option<f64> {
        let mut soonest = self.soonest_first.peek_mut()?;
        let Reverse(free_at) = &mut *soonest;
        *free_at += seconds;
        Some(free_at.into_inner())
    }
}

/// Returns when the last job ends, in seconds, if the longest jobs start first, each on the instance that is free
/// soonest. Returns 0 if there is no job, and infinity if there is a job and no instance.
pub(super) fn finish_longest_first(instances: usize, jobs: impl Iterator<Item = EqualJobs>) -> f64 {
    let mut free_times = FreeTimes::of_idle(instances);
    let mut finish_s: f64 = 0.0;
    for equal in jobs.sorted_by(|a, b| b.seconds.total_cmp(&a.seconds)) {
        for _ in 0..equal.count {
            let Some(end_s) = free_times.start_job(equal.seconds) else {
                return f64::INFINITY;
            };
            finish_s = finish_s.max(end_s);
        }
    }
    finish_s
}
