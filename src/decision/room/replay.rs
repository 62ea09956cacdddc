//! Runs jobs on a set of instances as a scheduler would: each asks for one profile, and waits its turn for that.

use std::{cmp::Reverse, collections::BinaryHeap};

use itertools::Itertools;

use super::{Arrival, JobState, Pools, QueueId, ReplayedJobs, pools::Queued};
use crate::{
    hardware::{Gpu, PerProfile, ProfileId},
    model::plan::ReplayResult,
};

/// The instances of one profile.
#[derive(Debug, Clone, Hash)]
pub(crate) struct Pool {
    /// How many each node has. Where no job takes several whole GPUs, all count as one node's.
    on_nodes: Vec<usize>,
    /// The GPUs of the largest node. A job takes as few nodes as nodes of that size would allow.
    largest_node: usize,
}

impl Pool {
    pub const EMPTY: Self = Self {
        on_nodes: Vec::new(),
        largest_node: usize::MAX,
    };

    pub fn of(instances: usize) -> Self {
        Self {
            on_nodes: vec![instances],
            largest_node: usize::MAX,
        }
    }

    /// Whole GPUs, by node. Those that are `taken` come from the nodes that have fewest.
    pub fn on_nodes(
        counts: impl Iterator<Item = usize>,
        mut taken: usize,
        largest_node: usize,
    ) -> Self {
        let mut on_nodes = counts.filter(|count| *count > 0).sorted().collect_vec();
        for count in &mut on_nodes {
            (*count, taken) = (count.saturating_sub(taken), taken.saturating_sub(*count));
        }
        Self {
            on_nodes,
            largest_node,
        }
    }

    pub fn size(&self) -> usize {
        self.on_nodes.iter().sum()
    }
}

/// What is free in a pool.
#[derive(Clone)]
struct Free {
    on_nodes: Vec<usize>,
    /// The nodes that have each number free, and each node's place in its list. Empty for a pool of one node.
    by_count: Vec<Vec<usize>>,
    places: Vec<usize>,
    largest_node: usize,
}

impl Free {
    fn new(pool: &Pool) -> Self {
        let (mut by_count, mut places) = (Vec::new(), Vec::new());
        for (node, count) in pool
            .on_nodes
            .iter()
            .enumerate()
            .filter(|_| pool.on_nodes.len() > 1)
        {
            by_count.resize(by_count.len().max(count + 1), Vec::new());
            places.push(by_count[*count].len());
            by_count[*count].push(node);
        }
        Self {
            on_nodes: pool.on_nodes.clone(),
            by_count,
            places,
            largest_node: pool.largest_node,
        }
    }

    /// Fills `places` with each node and what a job would take there: the tightest one node, or the emptiest few.
    fn find(&self, devices: usize, places: &mut Vec<(usize, usize)>) -> bool {
        places.clear();
        if self.by_count.is_empty() {
            places.push((0, devices));
            return self.on_nodes.first().is_some_and(|free| *free >= devices);
        }
        if devices <= self.largest_node {
            places.extend(
                self.by_count
                    .iter()
                    .skip(devices)
                    .find_map(|nodes| Some((*nodes.last()?, devices))),
            );
            return !places.is_empty();
        }
        let mut missing = devices;
        for &node in self
            .by_count
            .iter()
            .rev()
            .flatten()
            .take(devices.div_ceil(self.largest_node))
        {
            places.push((node, self.on_nodes[node].min(missing)));
            missing -= self.on_nodes[node].min(missing);
        }
        missing == 0
    }

    fn add(&mut self, node: usize, devices: isize) {
        let had = self.on_nodes[node];
        self.on_nodes[node] = had.saturating_add_signed(devices);
        let Some(old_list) = self.by_count.get_mut(had) else {
            return;
        };
        old_list.swap_remove(self.places[node]);
        if let Some(moved) = old_list.get(self.places[node]) {
            self.places[*moved] = self.places[node];
        }
        let new_list = &mut self.by_count[self.on_nodes[node]];
        self.places[node] = new_list.len();
        new_list.push(node);
    }
}

/// One pool's queue, first come first served.
struct Queue {
    free: Free,
    /// What would be free if every job had ended that ever will.
    ever_free: Free,
    /// Each end, with its node and devices.
    running: BinaryHeap<Reverse<(i64, u32, u32)>>,
    places: Vec<(usize, usize)>,
    now: i64,
    held: usize,
    most_held: usize,
    /// The instances that no job has taken which still runs today.
    room_today: usize,
}

impl Queue {
    fn new(pool: &Pool) -> Self {
        let (free, running, places) = (Free::new(pool), BinaryHeap::new(), Vec::new());
        Self {
            ever_free: free.clone(),
            free,
            running,
            places,
            now: i64::MIN,
            held: 0,
            most_held: 0,
            room_today: pool.size(),
        }
    }

    fn advance_to(&mut self, time: i64) {
        self.now = self.now.max(time);
        while let Some(&Reverse((_, node, devices))) =
            self.running.peek().filter(|Reverse(job)| job.0 <= self.now)
        {
            self.running.pop();
            self.free.add(node as usize, devices as isize);
            self.held -= devices as usize;
        }
    }

    /// Returns the milliseconds that the job waits, or None if it can never start. The jobs that run today
    /// need room for all of them at once.
    fn start(&mut self, job: &Arrival, millis: i64) -> Option<i64> {
        if job.state != JobState::Ended {
            self.room_today = self.room_today.checked_sub(job.devices)?;
        }

        if !self.ever_free.find(job.devices, &mut self.places) {
            return None;
        }
        self.advance_to(job.submitted_at);
        while !self.free.find(job.devices, &mut self.places) {
            self.advance_to(self.running.peek()?.0.0);
        }
        for &(node, devices) in &self.places {
            self.free.add(node, -(devices as isize));
            match job.state {
                JobState::Serving => self.ever_free.add(node, -(devices as isize)),
                _ => self.running.push(Reverse((
                    self.now.saturating_add(millis),
                    node as u32,
                    devices as u32,
                ))),
            }
        }
        self.held += job.devices;
        self.most_held = self.most_held.max(self.held);
        Some(self.now - job.submitted_at)
    }
}

impl ReplayedJobs {
    /// The profile that a job asks for, where `asks` has each workload's.
    pub fn ask_of(job: &Arrival, gpu: &Gpu, asks: &[ProfileId]) -> ProfileId {
        if job.is_wide {
            gpu.whole()
        } else {
            asks[job.workload]
        }
    }

    /// Runs `jobs` in the queues that `is_wanted` picks by their places. `waited` is told each job's queue and its
    /// milliseconds there, or None if it never starts. Returns the most that each of those queues ever held.
    pub(super) fn run_queues(
        &self,
        jobs: &[Arrival],
        queued: &Queued,
        pools: &Pools,
        is_wanted: impl Fn(usize) -> bool,
        mut waited: impl FnMut(usize, &Arrival, Option<i64>),
    ) -> Vec<usize> {
        let new = |(place, queue): (usize, &QueueId)| {
            is_wanted(place).then(|| Queue::new(pools.get(*queue)))
        };
        let mut queues = queued.queues.iter().enumerate().map(new).collect_vec();
        for job in jobs {
            let place = queued.of(job);
            if let Some(queue) = &mut queues[place] {
                let (profile, _) = queued.queues[place];
                waited(place, job, queue.start(job, self.millis_on(job, profile)));
            }
        }
        queues
            .iter()
            .map(|queue| queue.as_ref().map_or(0, |queue| queue.most_held))
            .collect()
    }
}

/// All that a replay shows, over any number of GPU models.
#[derive(Default, Clone)]
pub(crate) struct Replay {
    pub gpus: usize,
    gpu_hours: f64,
    pub cost: f64,
    /// Whether some GPU model has no price, so that the cost is not known.
    pub is_unpriced: bool,
    waits_ms: Vec<i64>,
    pub on_target: usize,
    /// The profile and the devices of each job that never starts.
    pub stranded: Vec<(ProfileId, usize)>,
}

/// How many of so many jobs may wait longer than the 95th percentile.
pub(crate) fn beyond_p95(jobs: usize) -> usize {
    jobs / 20
}

impl Replay {
    /// Also returns the most instances of each profile that were held at once.
    pub fn of(
        history: &ReplayedJobs,
        gpu: &Gpu,
        pools: &Pools,
        asks: &[ProfileId],
    ) -> (Self, PerProfile<usize>) {
        let (mut replay, mut peaks) = (Self::default(), PerProfile::new(gpu, |_| 0));
        let queued = Queued::new(history, gpu, pools, asks, history.has_wide_jobs());
        let note = |place: usize, job: &Arrival, waited: Option<i64>| {
            let (profile, _) = queued.queues[place];
            let Some(waited) = waited else {
                return replay.stranded.push((profile, job.devices));
            };
            let hours = history.millis_on(job, profile) as f64 / 3.6e6;
            replay.gpu_hours += gpu[profile].share * job.devices as f64 * hours;
            replay.on_target +=
                usize::from(history.workloads[job.workload].on_target.contains(profile));
            replay.waits_ms.push(waited);
        };
        let most_held = history.run_queues(&history.jobs, &queued, pools, |_| true, note);
        for ((profile, _), held) in queued.queues.iter().zip(most_held) {
            peaks[*profile] += held;
        }
        (replay, peaks)
    }

    /// `price` is that of the other's GPU model.
    pub fn add(&mut self, other: &Self, price: Option<f64>) {
        self.cost += other.gpu_hours * price.unwrap_or(0.0);
        self.is_unpriced |= price.is_none();
        self.gpus += other.gpus;
        self.gpu_hours += other.gpu_hours;
        self.on_target += other.on_target;
        self.waits_ms.extend(&other.waits_ms);
        self.stranded.extend(&other.stranded);
    }

    pub fn waited_ms(&self) -> f64 {
        self.waits_ms
            .iter()
            .fold(0.0, |sum, waited| sum + *waited as f64)
    }

    pub fn p95_ms(&self) -> i64 {
        self.waits_ms
            .iter()
            .copied()
            .sorted_unstable()
            .nth_back(beyond_p95(self.waits_ms.len()))
            .unwrap_or(0)
    }

    pub fn result(&self) -> ReplayResult {
        ReplayResult {
            gpus: self.gpus,
            gpu_hours: self.gpu_hours,
            cost: (!self.is_unpriced).then_some(self.cost),
            mean_wait_s: self.waited_ms() / 1000.0 / self.waits_ms.len().max(1) as f64,
            p95_wait_s: self.p95_ms() as f64 / 1000.0,
            jobs: self.waits_ms.len() + self.stranded.len(),
            jobs_on_target: self.on_target,
            jobs_stranded: self.stranded.len(),
        }
    }
}
