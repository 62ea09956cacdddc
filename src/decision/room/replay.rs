//! What one replay of a history shows: waits, GPU-hours and jobs that never start. It does not compare replays.

use arcstr::ArcStr;
use itertools::Itertools;

use super::{Arrival, Pools, ReplayedJobs, pools::QueueAssignment, queue::run_queues};
use crate::{
    hardware::{Gpu, PerProfile, ProfileId},
    model::plan::{ReplayResult, SizeResult},
};

const MS_PER_HOUR: f64 = 3.6e6;

/// A job that never starts, because its queue never has room for it.
#[derive(Clone, Copy)]
pub(crate) struct StrandedJob {
    pub profile: ProfileId,
    pub devices: usize,
}

/// The waits of the jobs that start on one profile of one GPU model.
#[derive(Clone)]
struct WaitsOnSize {
    gpu: ArcStr,
    profile: ArcStr,
    waits_ms: Vec<i64>,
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
    /// The waits on each size that a job asks for, by GPU model and then smallest first.
    sizes: Vec<WaitsOnSize>,
    /// Each workload's waits in milliseconds, added up, and its jobs that start. Empty for several GPU models.
    by_workload: Vec<(f64, usize)>,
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
        let mut replay = Replay {
            by_workload: vec![(0.0, 0); history.workloads.len()],
            ..Replay::default()
        };
        let mut waits_ms = PerProfile::new(gpu, |_| Vec::new());
        let count_job = |queue: usize, job: &Arrival, waited_ms: Option<i64>| {
            let profile = assignment.queues[queue].profile;
            let devices = job.devices;
            let Some(waited_ms) = waited_ms else {
                replay.stranded.push(StrandedJob { profile, devices });
                return;
            };
            replay.count_run(history, gpu, job, profile);
            waits_ms[profile].push(waited_ms);
            let (all_waited_ms, jobs) = &mut replay.by_workload[job.workload];
            *all_waited_ms += waited_ms as f64;
            *jobs += 1;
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
        replay.sizes = waits_on_sizes(gpu, &waits_ms);
        Self { replay, peaks }
    }
}

/// Names each profile's waits. A profile on which no job starts is left out.
fn waits_on_sizes(gpu: &Gpu, waits_ms: &PerProfile<Vec<i64>>) -> Vec<WaitsOnSize> {
    let mut sizes = Vec::new();
    for (profile, waits_ms) in waits_ms.iter() {
        if !waits_ms.is_empty() {
            sizes.push(WaitsOnSize {
                gpu: gpu.name.clone(),
                profile: gpu[profile].name.clone(),
                waits_ms: waits_ms.clone(),
            });
        }
    }
    sizes
}

/// Adds waits up. A float cannot overflow.
fn total_ms<'a>(waits_ms: impl Iterator<Item = &'a i64>) -> f64 {
    waits_ms.fold(0.0, |sum, waited| sum + *waited as f64)
}

/// The 95th percentile of some waits, or 0 if there are none.
fn p95_ms<'a>(waits_ms: impl Iterator<Item = &'a i64>) -> i64 {
    let mut shortest_first = waits_ms.copied().sorted_unstable();
    let beyond = beyond_p95(shortest_first.len());
    shortest_first.nth_back(beyond).unwrap_or(0)
}

impl WaitsOnSize {
    fn result(&self) -> SizeResult {
        let jobs = self.waits_ms.len();
        SizeResult {
            gpu: self.gpu.to_string(),
            profile: self.profile.to_string(),
            jobs,
            mean_wait_s: total_ms(self.waits_ms.iter()) / 1000.0 / jobs as f64,
            p95_wait_s: p95_ms(self.waits_ms.iter()) as f64 / 1000.0,
        }
    }
}

impl Replay {
    /// Returns what really happened to the history's jobs, in the form of a replay. A job whose submission is unknown
    /// arrives when it started, here as in any replay, and so has waited for no time. A job whose profile is unknown
    /// counts on its workload's.
    pub fn observed(history: &ReplayedJobs, gpu: &Gpu) -> Self {
        let mut observed = Self::default();
        let mut waits_ms = PerProfile::new(gpu, |_| Vec::new());
        for job in &history.jobs {
            let profile = job.held.unwrap_or(history.workloads[job.workload].current);
            observed.count_run(history, gpu, job, profile);
            waits_ms[profile].push((job.started_at - job.submitted_at).max(0));
        }
        observed.sizes = waits_on_sizes(gpu, &waits_ms);
        observed
    }

    /// Counts the GPU-hours of a job that runs on `profile`, and whether it meets its target there.
    fn count_run(&mut self, history: &ReplayedJobs, gpu: &Gpu, job: &Arrival, profile: ProfileId) {
        let hours = history.millis_on(job, profile) as f64 / MS_PER_HOUR;
        self.gpu_hours += gpu[profile].share * job.devices as f64 * hours;
        if history.workloads[job.workload].on_target.contains(profile) {
            self.on_target += 1;
        }
    }

    /// One wait for each job that starts.
    fn waits_ms(&self) -> impl Iterator<Item = &i64> {
        self.sizes.iter().flat_map(|size| &size.waits_ms)
    }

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
        self.sizes.extend_from_slice(&other.sizes);
        self.stranded.extend(&other.stranded);
    }

    /// The waits of all jobs that start, added up.
    pub fn waited_ms(&self) -> f64 {
        total_ms(self.waits_ms())
    }

    /// The mean wait of the jobs that start, or 0 if none starts.
    pub fn mean_wait_s(&self) -> f64 {
        self.waited_ms() / 1000.0 / self.waits_ms().count().max(1) as f64
    }

    /// The mean wait in seconds of one of the history's workloads. None if none of its jobs starts.
    pub fn mean_wait_of(&self, workload: usize) -> Option<f64> {
        let &(waited_ms, jobs) = self.by_workload.get(workload)?;
        if jobs == 0 {
            return None;
        }
        Some(waited_ms / 1000.0 / jobs as f64)
    }

    /// The 95th percentile of the waits of the jobs that start, or 0 if none starts.
    pub fn p95_ms(&self) -> i64 {
        p95_ms(self.waits_ms())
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
            mean_wait_s: self.mean_wait_s(),
            p95_wait_s: self.p95_ms() as f64 / 1000.0,
            jobs: self.waits_ms().count() + self.stranded.len(),
            jobs_on_target: self.on_target,
            jobs_stranded: self.stranded.len(),
            sizes: self.sizes.iter().map(WaitsOnSize::result).collect(),
        }
    }
}
