//! Quick guesses at the one profile that each workload should ask for. They come from mean loads, and nothing here
//! replays a job.
//!
//! A list of `asks` has one profile for each workload, in the order of [`ReplayedJobs::workloads`]. `movable` lists
//! the workloads whose requests a guess may change.

use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;

use super::{Arrival, JobNeeds, JobState, Pools, QueueId, ReplayedJobs};
use crate::{
    hardware::{Gpu, ProfileId},
    model::action::Mover,
};

/// With twice the square root of its load to spare, a pool makes about one job in forty wait (Halfin and Whitt, 1981).
const AMPLE_SLACK: f64 = 2.0;
/// Together these give ample slack to a pool that services fill exactly, where it would be 0 divided by 0.
const EXACT_FIT: f64 = 1e-2;
const LEAST_LOAD: f64 = 1e-6;

/// The instances that some jobs hold on average.
#[derive(Clone, Copy, Default)]
struct MeanInstances {
    /// Held by services, all of the time.
    steady: f64,
    /// Held by jobs that come and go.
    varying: f64,
}

impl MeanInstances {
    fn add(&mut self, other: Self) {
        self.steady += other.steady;
        self.varying += other.varying;
    }

    fn total(self) -> f64 {
        self.steady + self.varying
    }

    /// What a pool of so many instances has to spare under this load, in standard deviations of the load.
    fn slack(self, instances: usize) -> f64 {
        let spare = instances as f64 - self.steady - self.varying + EXACT_FIT;
        spare / self.varying.max(LEAST_LOAD).sqrt()
    }
}

/// The devices that some of a workload's jobs hold over time, in a form that holds for any profile.
#[derive(Clone, Copy, Default)]
struct DeviceTime {
    /// The devices of services, which never give them back.
    serving: f64,
    /// Device-seconds of the jobs that last as long on any profile.
    fixed_s: f64,
    /// Device-seconds of the other jobs, at a pace of 1.
    paced_s: f64,
}

impl DeviceTime {
    fn add(&mut self, job: &Arrival, needs: &JobNeeds) {
        let devices = job.devices as f64;
        if job.state == JobState::Serving {
            self.serving += devices;
            return;
        }
        match job.ran_on {
            Some(ran_on) => self.paced_s += devices * job.seconds / needs.pace[ran_on],
            None => self.fixed_s += devices * job.seconds,
        }
    }

    /// The mean load over `span_ms`, on a profile where the workload has this pace.
    fn load(self, pace: f64, span_ms: i64) -> MeanInstances {
        MeanInstances {
            steady: self.serving,
            varying: (self.fixed_s + self.paced_s * pace) * 1000.0 / span_ms as f64,
        }
    }
}

/// Knows each workload's mean load, and guesses from that which profile each should ask for.
pub(crate) struct RequestGuesser<'a> {
    workloads: &'a [Arc<JobNeeds>],
    /// By workload, without its wide jobs.
    device_time: Vec<DeviceTime>,
    span_ms: i64,
    /// By workload, the whole GPUs that its wide jobs hold.
    load_of_wide_jobs: Vec<MeanInstances>,
    whole: ProfileId,
    heaviest_first: Vec<usize>,
}

impl<'a> RequestGuesser<'a> {
    pub fn new(history: &'a ReplayedJobs, gpu: &Gpu) -> Self {
        let workloads = &history.workloads;
        let span_ms = history.complete_span_ms();
        let mut device_time = vec![DeviceTime::default(); workloads.len()];
        let mut time_of_wide_jobs = device_time.clone();
        for job in history.jobs_in_complete_span() {
            let needs = &workloads[job.workload];
            if job.is_wide {
                time_of_wide_jobs[job.workload].add(job, needs);
            } else {
                device_time[job.workload].add(job, needs);
            }
        }
        let load_of_wide_jobs = time_of_wide_jobs
            .iter()
            .zip(workloads)
            .map(|(time, needs)| time.load(needs.pace[gpu.whole()], span_ms))
            .collect();
        let mut guesser = Self {
            workloads,
            device_time,
            span_ms,
            load_of_wide_jobs,
            whole: gpu.whole(),
            heaviest_first: Vec::new(),
        };
        guesser.heaviest_first = guesser.order_by_load(gpu);
        guesser
    }

    /// The workloads, heaviest first. Each is weighed on the profile of which it would hold most.
    fn order_by_load(&self, gpu: &Gpu) -> Vec<usize> {
        let weight = |workload: usize| {
            gpu.ids()
                .map(|profile| self.load(workload, profile).total())
                .fold(0.0, f64::max)
        };
        let weights = (0..self.workloads.len()).map(weight).collect_vec();
        (0..self.workloads.len())
            .sorted_by(|a, b| weights[*b].total_cmp(&weights[*a]))
            .collect()
    }

    /// The instances of `profile` that a workload would hold, without its wide jobs. Zero if it cannot ask for that
    /// profile.
    fn load(&self, workload: usize, profile: ProfileId) -> MeanInstances {
        let needs = &self.workloads[workload];
        if needs.acceptable.contains(profile) || needs.fallbacks.contains(profile) {
            self.device_time[workload].load(needs.pace[profile], self.span_ms)
        } else {
            MeanInstances::default()
        }
    }

    /// The workloads that one of `movers` may move, heaviest first.
    pub fn movable_by(&self, movers: &[Mover]) -> Vec<usize> {
        let is_movable = |workload: &usize| match self.workloads[*workload].mover {
            Some(mover) => movers.contains(&mover),
            None => false,
        };
        self.heaviest_first
            .iter()
            .copied()
            .filter(is_movable)
            .collect()
    }

    /// What each workload asks for if nobody moves it: the smallest of its fallbacks that is offered, since a job
    /// whose profile is not offered must be running on a larger one. With none offered, it asks as it does today.
    pub fn unmoved(&self, pools: &Pools) -> Vec<ProfileId> {
        let ask = |needs: &Arc<JobNeeds>| {
            needs
                .fallbacks
                .iter()
                .find(|profile| pools.offers(needs, *profile))
                .unwrap_or(needs.current)
        };
        self.workloads.iter().map(ask).collect()
    }

    /// `from`, with each movable workload on the smallest profile that it accepts and is offered.
    /// A workload that is offered none keeps its request.
    pub fn smallest(&self, from: &[ProfileId], movable: &[usize], pools: &Pools) -> Vec<ProfileId> {
        let mut asks = from.to_vec();
        for &workload in movable {
            if let Some(smallest) = pools.choices_of(&self.workloads[workload]).next() {
                asks[workload] = smallest;
            }
        }
        asks
    }

    /// `from`, except that a movable workload whose profile there is not acceptable or not offered takes the
    /// smallest that is both. A workload that is offered none keeps its request.
    pub fn kept(&self, from: &[ProfileId], movable: &[usize], pools: &Pools) -> Vec<ProfileId> {
        let mut asks = from.to_vec();
        for &workload in movable {
            let choices = pools.choices_of(&self.workloads[workload]);
            if let Some(ask) = choices.find_or_first(|ask| *ask == from[workload]) {
                asks[workload] = ask;
            }
        }
        asks
    }

    /// `from`, with each movable workload on its smallest profile that has ample room, or else on the one with most
    /// room. Workloads with the least choice go first, and one that is offered nothing keeps its request.
    pub fn balanced(&self, from: &[ProfileId], movable: &[usize], pools: &Pools) -> Vec<ProfileId> {
        let choices = |workload: usize| pools.choices_of(&self.workloads[workload]);
        let mut moving = movable.to_vec();
        moving.retain(|workload| choices(*workload).next().is_some());
        moving.sort_by_cached_key(|workload| choices(*workload).count());

        let mut stays = vec![true; from.len()];
        for &workload in &moving {
            stays[workload] = false;
        }
        let mut loads = self.load_by_queue(from, pools, |workload| stays[workload]);
        let mut asks = from.to_vec();
        for workload in moving {
            if let Some(queue) = self.roomiest_queue(workload, &loads, pools) {
                let load = self.load(workload, queue.profile);
                loads.entry(queue).or_default().add(load);
                asks[workload] = queue.profile;
            }
        }
        asks
    }

    /// The queue that would have most slack with a workload added to `loads`. Slack beyond ample counts for nothing,
    /// and a tie goes to the smallest profile. None if the workload is offered no profile.
    fn roomiest_queue(
        &self,
        workload: usize,
        loads: &HashMap<QueueId, MeanInstances>,
        pools: &Pools,
    ) -> Option<QueueId> {
        let slack = |queue: QueueId| {
            let mut load = loads.get(&queue).copied().unwrap_or_default();
            load.add(self.load(workload, queue.profile));
            load.slack(pools.get(queue).size()).min(AMPLE_SLACK)
        };
        let needs = &self.workloads[workload];
        // `min_by` keeps the first of equals, and `max_by` would keep the last.
        pools
            .choices_of(needs)
            .map(|profile| pools.queue(needs, profile))
            .min_by(|a, b| slack(*b).total_cmp(&slack(*a)))
    }

    /// The load on each queue, from every workload's wide jobs and from the other jobs of those that are counted.
    fn load_by_queue(
        &self,
        asks: &[ProfileId],
        pools: &Pools,
        is_counted: impl Fn(usize) -> bool,
    ) -> HashMap<QueueId, MeanInstances> {
        let mut loads = HashMap::<QueueId, MeanInstances>::default();
        for (workload, needs) in self.workloads.iter().enumerate() {
            if is_counted(workload) {
                let ask = asks[workload];
                let load = self.load(workload, ask);
                loads.entry(pools.queue(needs, ask)).or_default().add(load);
            }
            let of_wide_jobs = self.load_of_wide_jobs[workload];
            let for_whole_gpus = pools.queue(needs, self.whole);
            loads.entry(for_whole_gpus).or_default().add(of_wide_jobs);
        }
        loads
    }

    /// The queues whose instances would all be held, all of the time, under these requests.
    pub fn never_free(&self, asks: &[ProfileId], pools: &Pools) -> Vec<QueueId> {
        self.load_by_queue(asks, pools, |_| true)
            .into_iter()
            .filter(|(queue, load)| load.total() + EXACT_FIT >= pools.get(*queue).size() as f64)
            .map(|(queue, _)| queue)
            .collect()
    }
}
