//! Quick guesses at the one profile that each workload should ask for.

use foldhash::HashMap;
use itertools::Itertools;

use super::{Arrival, History, JobNeeds, Pools, QueueId, State};
use crate::{
    hardware::{Gpu, PerProfile, ProfileId},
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
            (State::Serving, _) => self.serving += devices,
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
    workloads: &'a [JobNeeds],
    /// By workload, on each profile.
    loads: Vec<PerProfile<Load>>,
    /// By workload, on whole GPUs.
    of_wide_jobs: Vec<Load>,
    whole: ProfileId,
    /// The workloads, heaviest first.
    by_load: Vec<usize>,
}

impl<'a> Asks<'a> {
    pub fn new(history: &'a History, gpu: &Gpu) -> Self {
        let (jobs, span_ms) = history.load();
        let mut totals = vec![[Total::default(); 2]; history.workloads.len()];
        for job in jobs {
            totals[job.workload][usize::from(job.is_wide)]
                .add(job, &history.workloads[job.workload]);
        }
        let mut loads = Vec::with_capacity(totals.len());
        let mut of_wide_jobs = Vec::with_capacity(totals.len());
        for ([narrow, wide], needs) in totals.into_iter().zip(&history.workloads) {
            loads.push(PerProfile::new(gpu, |profile| {
                let may_be_asked =
                    needs.acceptable.contains(profile) || needs.fallbacks.contains(profile);
                if may_be_asked {
                    narrow.load(needs.pace[profile], span_ms)
                } else {
                    Load::default()
                }
            }));
            of_wide_jobs.push(wide.load(needs.pace[gpu.whole()], span_ms));
        }
        let weight = |at: &usize| {
            loads[*at]
                .values()
                .map(|load| load.steady + load.varying)
                .fold(0.0, f64::max)
        };
        let by_load = (0..loads.len())
            .sorted_by(|a, b| weight(b).total_cmp(&weight(a)))
            .collect();
        Self {
            workloads: &history.workloads,
            loads,
            of_wide_jobs,
            whole: gpu.whole(),
            by_load,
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
            let own = counted(at).then(|| (asks[at], self.loads[at][asks[at]]));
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
                    .plus(self.loads[at][queue.0])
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
