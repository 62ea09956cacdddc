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
    hardware::{Gpu, PerProfile, ProfileId},
    model::action::Mover,
};

/// With twice the square root of its load to spare, a pool makes about one job in forty wait (Halfin and Whitt, 1981).
const AMPLE_SLACK: f64 = 2.0;
/// A load that is within this many instances of a pool's size fills the pool exactly.
const EXACT_FIT: f64 = 1e-2;
/// The least varying load that is divided by. With `EXACT_FIT`, it gives ample slack to a pool that services fill
/// exactly, where the slack would be 0 divided by 0.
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

    /// Returns how many of a pool's `instances` this load leaves free, in standard deviations of the load. The
    /// deviation is taken to be the square root of the varying load, as for random arrivals. Negative if the pool is
    /// overloaded.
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
    /// Adds one job's use of devices. A service counts by its devices alone. A job whose length depends on the profile
    /// is converted to a slowdown of 1, and any other counts for as long as it ran.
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

    /// Returns the instances that these jobs hold on average over `span_ms`, on a profile whose slowdown is `pace`.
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
    /// Works out each workload's mean load from the history's jobs, with those that take several whole GPUs counted
    /// apart. If the history was shortened, only the time from which it has every job counts.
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
            // Filled in below, since the order comes from the other fields.
            heaviest_first: Vec::new(),
        };
        guesser.heaviest_first = guesser.order_by_load(gpu);
        guesser
    }

    /// Returns the workloads' indexes, heaviest first. A workload's weight is the mean number of instances that it
    /// would hold, on whichever of its profiles that number is highest.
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

    /// Returns the mean instances of `profile` that a workload would hold, without its jobs that take several whole
    /// GPUs. Zero if it cannot ask for that profile.
    fn load(&self, workload: usize, profile: ProfileId) -> MeanInstances {
        let needs = &self.workloads[workload];
        if needs.acceptable.contains(profile) || needs.fallbacks.contains(profile) {
            self.device_time[workload].load(needs.pace[profile], self.span_ms)
        } else {
            MeanInstances::default()
        }
    }

    /// Returns the indexes of the workloads that one of `movers` may move. Those that would hold the most instances on
    /// average come first. A workload with no mover is left out.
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

    /// Returns the profile that each workload asks for if nobody moves it. That is its current one if `pools` offer it
    /// that. Otherwise its jobs must be running on something larger, so it is the smallest of its fallbacks that is
    /// offered. With none offered, it is the current one after all.
    pub fn requests_if_nobody_moves(&self, pools: &Pools) -> Vec<ProfileId> {
        let ask = |needs: &Arc<JobNeeds>| {
            needs
                .fallbacks
                .iter()
                .find(|profile| pools.offers(needs, *profile))
                .unwrap_or(needs.current)
        };
        self.workloads.iter().map(ask).collect()
    }

    /// Returns a request for each workload, in which every `movable` one takes the smallest profile that it accepts and
    /// that `pools` offer it. A workload that is not movable, or is offered no such profile, keeps its request in
    /// `from`.
    pub fn requests_for_smallest_profiles(
        &self,
        from: &[ProfileId],
        movable: &[usize],
        pools: &Pools,
    ) -> Vec<ProfileId> {
        let mut asks = from.to_vec();
        for &workload in movable {
            if let Some(smallest) = pools.choices_of(&self.workloads[workload]).next() {
                asks[workload] = smallest;
            }
        }
        asks
    }

    /// Returns a request for each workload, with as few changes as possible. Each keeps its request in `from`, unless
    /// it is `movable` and that profile is not one that it accepts and is offered. It then takes the smallest profile
    /// that is both, if there is one.
    pub fn requests_with_fewest_changes(
        &self,
        from: &[ProfileId],
        movable: &[usize],
        pools: &Pools,
    ) -> Vec<ProfileId> {
        let mut asks = from.to_vec();
        for &workload in movable {
            let choices = pools.choices_of(&self.workloads[workload]);
            if let Some(ask) = choices.find_or_first(|ask| *ask == from[workload]) {
                asks[workload] = ask;
            }
        }
        asks
    }

    /// Returns a request for each workload, chosen to spread the load over the pools. Each `movable` workload in turn
    /// takes its smallest profile that would still have ample room, or else the one with most room. Those with the
    /// fewest choices go first.
    ///
    /// A workload that is not movable, or is offered no profile that it accepts, keeps its request in `from`.
    pub fn requests_that_spread_load(
        &self,
        from: &[ProfileId],
        movable: &[usize],
        pools: &Pools,
    ) -> Vec<ProfileId> {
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

    /// Returns the queue that would have most room to spare if this workload were added to `loads`. All queues with
    /// ample room count as equal, and a tie goes to the smallest profile. A queue that is not in `loads` is empty. None
    /// if the workload is offered no profile that it accepts.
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

    /// Returns the mean load on each queue, if each workload asks for its profile in `asks`. A workload's ordinary jobs
    /// count only if `is_counted` is true for its index. Jobs that take several whole GPUs always count, in the queue
    /// for whole GPUs.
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

    /// Returns the mean number of instances that jobs hold of each profile, if each workload asks for its one in `asks`.
    pub(super) fn load_by_profile(
        &self,
        gpu: &Gpu,
        asks: &[ProfileId],
        pools: &Pools,
    ) -> PerProfile<f64> {
        let by_queue = self.load_by_queue(asks, pools, |_| true);
        let mut loads = PerProfile::new(gpu, |_| 0.0);
        // In a fixed order, so that the last digit is the same every time.
        for (queue, load) in by_queue.into_iter().sorted_by_key(|(queue, _)| *queue) {
            loads[queue.profile] += load.total();
        }
        loads
    }

    /// Returns the queues whose mean load would fill all their instances, if each workload asked for its profile in
    /// `asks`. The order is not fixed.
    pub fn never_free(&self, asks: &[ProfileId], pools: &Pools) -> Vec<QueueId> {
        self.load_by_queue(asks, pools, |_| true)
            .into_iter()
            .filter(|(queue, load)| load.total() + EXACT_FIT >= pools.get(*queue).size() as f64)
            .map(|(queue, _)| queue)
            .collect()
    }
}
