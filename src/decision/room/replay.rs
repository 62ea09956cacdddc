//! What one replay of a history shows: waits, GPU-hours and jobs that never start. It does not compare replays.

use itertools::Itertools;

use super::{Arrival, Pools, ReplayedJobs, pools::QueueAssignment, queue::run_queues};
use crate::{
    hardware::{Gpu, PerProfile, ProfileId},
    model::plan::ReplayResult,
};

const MS_PER_HOUR: f64 = 3.6e6;

/// A job that never starts, because its queue never has room for it.
#[derive(Clone, Copy)]
pub(crate) struct StrandedJob {
    pub profile: ProfileId,
    pub devices: usize,
}

/// All that a replay shows, over any number of GPU models.
#[derive(Default, Clone)]
pub(crate) struct Replay {
    /// The GPUs in use. The replay sees only instances, so its caller fills this in.
    pub gpus: usize,
    gpu_hours: f64,
    cost: f64,
    /// Whether some GPU model has no price, so that the cost is not known.
    is_unpriced: bool,
    /// One wait for each job that starts.
    waits_ms: Vec<i64>,
    /// How many jobs start on a profile that meets their target.
    pub on_target: usize,
    pub stranded: Vec<StrandedJob>,
}

/// The replay of one GPU model, and how many of its instances were needed.
#[derive(Clone)]
pub(crate) struct ReplayWithPeaks {
    pub replay: Replay,
    /// The most instances of each profile that were held at once.
    pub peaks: PerProfile<usize>,
}

/// Returns how many of `jobs` jobs may wait longer than the 95th percentile: one in twenty, rounded down.
pub(crate) fn beyond_p95(jobs: usize) -> usize {
    jobs / 20
}

impl ReplayWithPeaks {
    /// Replays every job of the history on `pools`, with each workload asking for its profile in `asks`. Returns the
    /// waits, the GPU-hours, and the most instances of each profile that were held at once. A job that can never start
    /// is listed as stranded, and adds no wait and no hours.
    pub fn of(history: &ReplayedJobs, gpu: &Gpu, pools: &Pools, asks: &[ProfileId]) -> Self {
        let assignment = QueueAssignment::new(history, gpu, pools, asks, history.has_wide_jobs());
        let mut replay = Replay::default();
        let count_job = |queue: usize, job: &Arrival, waited_ms: Option<i64>| {
            let profile = assignment.queues[queue].profile;
            let devices = job.devices;
            let Some(waited_ms) = waited_ms else {
                replay.stranded.push(StrandedJob { profile, devices });
                return;
            };
            let hours = history.millis_on(job, profile) as f64 / MS_PER_HOUR;
            replay.gpu_hours += gpu[profile].share * devices as f64 * hours;
            if history.workloads[job.workload].on_target.contains(profile) {
                replay.on_target += 1;
            }
            replay.waits_ms.push(waited_ms);
        };
        let most_held = run_queues(
            history,
            &history.jobs,
            &assignment,
            pools,
            |_| true,
            count_job,
        );
        let mut peaks = PerProfile::new(gpu, |_| 0);
        for (queue, held) in assignment.queues.iter().zip(most_held) {
            peaks[queue.profile] += held;
        }
        Self { replay, peaks }
    }
}

impl Replay {
    /// Adds the replay of another GPU model, whose whole GPU costs `price` an hour. Without a price, the cost of
    /// the total is not known.
    pub fn add(&mut self, other: &Self, price: Option<f64>) {
        match price {
            Some(price) => self.cost += other.gpu_hours * price,
            None => self.is_unpriced = true,
        }
        self.gpus += other.gpus;
        self.gpu_hours += other.gpu_hours;
        self.on_target += other.on_target;
        self.waits_ms.extend(&other.waits_ms);
        self.stranded.extend(&other.stranded);
    }

    /// The waits of all jobs that start, added up.
    pub fn waited_ms(&self) -> f64 {
        self.waits_ms
            .iter()
            .fold(0.0, |sum, waited| sum + *waited as f64)
    }

    /// The 95th percentile of the waits of the jobs that start, or 0 if none starts.
    pub fn p95_ms(&self) -> i64 {
        let mut shortest_first = self.waits_ms.iter().copied().sorted_unstable();
        shortest_first
            .nth_back(beyond_p95(self.waits_ms.len()))
            .unwrap_or(0)
    }

    /// Returns the totals as a plan shows them. The cost is None if any GPU model has no price. The waits are of the
    /// jobs that start, and are 0 if none does.
    pub fn result(&self) -> ReplayResult {
        let cost = if self.is_unpriced {
            None
        } else {
            Some(self.cost)
        };
        ReplayResult {
            gpus: self.gpus,
            gpu_hours: self.gpu_hours,
            cost,
            mean_wait_s: self.waited_ms() / 1000.0 / self.waits_ms.len().max(1) as f64,
            p95_wait_s: self.p95_ms() as f64 / 1000.0,
            jobs: self.waits_ms.len() + self.stranded.len(),
            jobs_on_target: self.on_target,
            jobs_stranded: self.stranded.len(),
        }
    }
}
