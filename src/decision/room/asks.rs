//! Quick guesses at the one profile that each workload should ask for.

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

impl JobNeeds {
    pub(super) fn offered<'a>(&'a self, pools: &'a Pools) -> impl Iterator<Item = ProfileId> + 'a {
        self.acceptable
            .iter()
            .filter(|profile| pools.offers(self, *profile))
    }
}

/// The instances that a pool's jobs hold on average.
#[derive(Clone, Copy, Default)]
struct Load {
    steady: f64,
    varying: f64,
}

impl Load {
    fn plus(self, other: Self) -> Self {
        Self {
            steady: self.steady + other.steady,
            varying: self.varying + other.varying,
        }
    }

    /// What is to spare, in standard deviations of the load.
    fn slack(self, instances: usize) -> f64 {
        (instances as f64 - self.steady - self.varying + EXACT_FIT)
            / self.varying.max(LEAST_LOAD).sqrt()
    }
}

/// What some of a workload's jobs come to, on whichever profile.
#[derive(Clone, Copy, Default)]
struct Total {
    /// The devices of services, which never give them back.
    serving: f64,
    /// Device-seconds of the jobs that are no longer for being slower.
    fixed_s: f64,
    /// Device-seconds of the other jobs, at a pace of 1.
    paced_s: f64,
}

impl Total {
    fn add(&mut self, job: &Arrival, needs: &JobNeeds) {
        let devices = job.devices as f64;
        match (job.state, job.ran_on) {
            (JobState::Serving, _) => self.serving += devices,
            (_, None) => self.fixed_s += devices * job.seconds,
            (_, Some(ran_on)) => self.paced_s += devices * job.seconds / needs.pace[ran_on],
        }
    }

    fn load(self, pace: f64, span_ms: i64) -> Load {
        Load {
            steady: self.serving,
            varying: (self.fixed_s + self.paced_s * pace) * 1000.0 / span_ms as f64,
        }
    }
}

pub(crate) struct Asks<'a> {
    workloads: &'a [Arc<JobNeeds>],
    /// By workload, without its wide jobs.
    totals: Vec<Total>,
    span_ms: i64,
    /// By workload, on whole GPUs.
    of_wide_jobs: Vec<Load>,
    whole: ProfileId,
    /// The workloads, heaviest first.
    by_load: Vec<usize>,
}

impl<'a> Asks<'a> {
    pub fn new(history: &'a ReplayedJobs, gpu: &Gpu) -> Self {
        let (jobs, span_ms) = history.load();
        let workloads = &history.workloads;
        let mut totals = vec![Total::default(); workloads.len()];
        let mut wide_totals = totals.clone();
        for job in jobs {
            let totals = if job.is_wide {
                &mut wide_totals
            } else {
                &mut totals
            };
            totals[job.workload].add(job, &workloads[job.workload]);
        }
        let on_whole_gpus =
            |(total, needs): (&Total, &Arc<JobNeeds>)| total.load(needs.pace[gpu.whole()], span_ms);
        let mut asks = Self {
            workloads,
            totals,
            span_ms,
            of_wide_jobs: wide_totals
                .iter()
                .zip(workloads)
                .map(on_whole_gpus)
                .collect(),
            whole: gpu.whole(),
            by_load: Vec::new(),
        };
        let heaviest = |at: usize| {
            let loads = gpu.ids().map(|profile| asks.load(at, profile));
            loads
                .map(|load| load.steady + load.varying)
                .fold(0.0, f64::max)
        };
        let weights = (0..workloads.len()).map(heaviest).collect_vec();
        asks.by_load = (0..workloads.len())
            .sorted_by(|a, b| weights[*b].total_cmp(&weights[*a]))
            .collect();
        asks
    }

    /// What a workload's jobs would hold of a profile, without its wide jobs. Nothing, if it may not ask for that profile.
    fn load(&self, workload: usize, profile: ProfileId) -> Load {
        let needs = &self.workloads[workload];
        if needs.acceptable.contains(profile) || needs.fallbacks.contains(profile) {
            self.totals[workload].load(needs.pace[profile], self.span_ms)
        } else {
            Load::default()
        }
    }

    /// The workloads that one of `movers` may move, heaviest first.
    pub fn of(&self, movers: &[Mover]) -> Vec<usize> {
        let is_theirs = |at: &usize| {
            self.workloads[*at]
                .mover
                .is_some_and(|mover| movers.contains(&mover))
        };
        self.by_load.iter().copied().filter(is_theirs).collect()
    }

    /// If nobody moves. A job whose profile is not offered must be running on a larger one.
    pub fn staying(&self, pools: &Pools) -> Vec<ProfileId> {
        let stay = |needs: &JobNeeds| {
            needs
                .fallbacks
                .iter()
                .find(|profile| pools.offers(needs, *profile))
        };
        self.workloads
            .iter()
            .map(|needs| stay(needs).unwrap_or(needs.current))
            .collect()
    }

    /// `from`, in which each of the `movable` takes what `choose` picks for it, if anything.
    fn changed(
        &self,
        from: &[ProfileId],
        movable: &[usize],
        mut choose: impl FnMut(usize, &JobNeeds) -> Option<ProfileId>,
    ) -> Vec<ProfileId> {
        let mut asks = from.to_vec();
        movable
            .iter()
            .for_each(|&at| asks[at] = choose(at, &self.workloads[at]).unwrap_or(from[at]));
        asks
    }

    pub fn smallest(&self, from: &[ProfileId], movable: &[usize], pools: &Pools) -> Vec<ProfileId> {
        self.changed(from, movable, |_, needs| needs.offered(pools).next())
    }

    /// `from`, as far as its profiles are acceptable and offered.
    pub fn kept(&self, from: &[ProfileId], movable: &[usize], pools: &Pools) -> Vec<ProfileId> {
        self.changed(from, movable, |at, needs| {
            needs
                .offered(pools)
                .find_or_first(|profile| *profile == from[at])
        })
    }

    /// The load on each queue, of the wide jobs and of the workloads that are `counted`.
    fn taken(
        &self,
        asks: &[ProfileId],
        pools: &Pools,
        counted: impl Fn(usize) -> bool,
    ) -> HashMap<QueueId, Load> {
        let mut taken = HashMap::<QueueId, Load>::default();
        for (at, needs) in self.workloads.iter().enumerate() {
            let own = counted(at).then(|| (asks[at], self.load(at, asks[at])));
            for (profile, load) in own.into_iter().chain([(self.whole, self.of_wide_jobs[at])]) {
                let sum = taken.entry(pools.queue(needs, profile)).or_default();
                *sum = sum.plus(load);
            }
        }
        taken
    }

    /// The queues whose instances are all held, all of the time.
    pub fn never_free(&self, asks: &[ProfileId], pools: &Pools) -> Vec<QueueId> {
        let is_full = |(queue, load): &(QueueId, Load)| {
            load.steady + load.varying + EXACT_FIT >= pools.get(*queue).size() as f64
        };
        self.taken(asks, pools, |_| true)
            .into_iter()
            .filter(is_full)
            .map(|(queue, _)| queue)
            .collect()
    }

    /// Each takes its smallest profile that has ample room, or else the one with most. Those with least choice go first.
    pub fn balanced(&self, from: &[ProfileId], movable: &[usize], pools: &Pools) -> Vec<ProfileId> {
        let mut in_order = movable.to_vec();
        in_order.retain(|at| self.workloads[*at].offered(pools).next().is_some());
        in_order.sort_by_cached_key(|at| self.workloads[*at].offered(pools).count());
        let mut stays = vec![true; from.len()];
        in_order.iter().for_each(|at| stays[*at] = false);
        let mut taken = self.taken(from, pools, |at| stays[at]);
        self.changed(from, &in_order, |at, needs| {
            let load = |queue: QueueId| {
                taken
                    .get(&queue)
                    .copied()
                    .unwrap_or_default()
                    .plus(self.load(at, queue.0))
            };
            let slack =
                |queue: QueueId| load(queue).slack(pools.get(queue).size()).min(AMPLE_SLACK);
            let queues = needs
                .offered(pools)
                .map(|profile| pools.queue(needs, profile));
            let queue @ (ask, _) = queues.min_by(|a, b| slack(*b).total_cmp(&slack(*a)))?;
            taken.insert(queue, load(queue));
            Some(ask)
        })
    }
}
