//! One GPU model's instances, by the queue in which jobs wait for them. It knows nothing of time, or of the layouts
//! that the instances come from.

use itertools::Itertools;

use super::{
    Arrival, JobNeeds, ReplayedJobs,
    instances::{InstancePool, take_from_first},
};
use crate::{
    hardware::{Gpu, PerProfile, ProfileId},
    model::site::Offer,
};

/// One of a profile's queues. A profile has several where different jobs reach different nodes.
/// The order of these ids means nothing: it serves to look one up.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct QueueId {
    pub profile: ProfileId,
    /// None stands for the jobs to which no instance of the profile is open.
    number: Option<usize>,
}

impl QueueId {
    pub fn has_instances(self) -> bool {
        self.number.is_some()
    }
}

/// How many instances each queue of each profile has.
#[derive(Clone)]
pub(crate) struct InstanceCounts(PerProfile<Vec<usize>>);

impl InstanceCounts {
    /// Counts the healthy instances in one GPU model's offers, by profile and queue. An offer whose profile is unknown,
    /// or not in the catalog, is left out.
    pub fn of<'a>(gpu: &Gpu, offers: impl Iterator<Item = &'a Offer>) -> Self {
        let mut counts = Self(PerProfile::new(gpu, |_| Vec::new()));
        for offer in offers {
            if let Some(profile) = offer.profile_on(gpu) {
                counts.add(profile, offer.queue(), offer.healthy);
            }
        }
        counts
    }

    /// Adds `instances` to a profile's queue number `queue`. A queue that is new starts at 0.
    pub fn add(&mut self, profile: ProfileId, queue: usize, instances: usize) {
        let queues = &mut self.0[profile];
        if queues.len() <= queue {
            queues.resize(queue + 1, 0);
        }
        queues[queue] += instances;
    }

    /// Subtracts so many `instances` of each profile, emptying a profile's first queue before its next. A whole GPU is
    /// subtracted in place of each slice that is missing. Returns how many of `instances` were missing.
    pub fn set_aside(&mut self, instances: &PerProfile<usize>, whole: ProfileId) -> usize {
        let missing = instances.map(|profile, count| take_from_first(&mut self.0[profile], *count));
        let all_missing: usize = missing.values().sum();
        take_from_first(&mut self.0[whole], all_missing - missing[whole]);
        all_missing
    }
}

/// One node's whole GPUs, and the queue that they serve.
#[derive(Clone, Copy, Default)]
pub(crate) struct WholeGpusOnNode {
    pub queue: usize,
    pub gpus: usize,
}

/// The instances behind each queue of each profile.
pub(crate) struct Pools(PerProfile<Vec<InstancePool>>);

impl Pools {
    /// Makes one pool for each queue in `counts`, without regard to which node has an instance.
    pub fn of(counts: &InstanceCounts) -> Self {
        let InstanceCounts(by_profile) = counts;
        Self(by_profile.map(|_, queues| queues.iter().copied().map(InstancePool::of).collect()))
    }

    /// Records which nodes have the whole GPUs of each queue, which matters to jobs that take several. No pool changes
    /// its size. GPUs that `nodes` do not account for count as one more node, and if `nodes` have too many, the surplus
    /// is taken from the smallest nodes. `largest_node` is the most GPUs that any node has.
    pub fn spread_over_nodes(
        &mut self,
        whole: ProfileId,
        nodes: &[WholeGpusOnNode],
        largest_node: usize,
    ) {
        for (queue, pool) in self.0[whole].iter_mut().enumerate() {
            let counts = nodes
                .iter()
                .filter(|node| node.queue == queue)
                .map(|node| node.gpus);
            let on_nodes: usize = counts.clone().sum();
            let elsewhere = pool.size().saturating_sub(on_nodes);
            let out_of_use = on_nodes.saturating_sub(pool.size());
            *pool = InstancePool::on_nodes(counts.chain([elsewhere]), out_of_use, largest_node);
        }
    }

    /// Returns the instances that serve a queue, or an empty pool if there is no such queue.
    pub fn get(&self, queue: QueueId) -> &InstancePool {
        static EMPTY: InstancePool = InstancePool::EMPTY;
        match queue.number {
            Some(number) => self.0[queue.profile].get(number).unwrap_or(&EMPTY),
            None => &EMPTY,
        }
    }

    /// Returns the queue that a workload joins if it asks for `profile`: the first that is open to it and has any
    /// instance. If there is none, returns an id without a number, which is a queue in which no job ever starts.
    pub fn queue(&self, needs: &JobNeeds, profile: ProfileId) -> QueueId {
        for &(open_profile, number) in &needs.queues {
            let queue = QueueId {
                profile,
                number: Some(number as usize),
            };
            if open_profile == profile && self.get(queue).size() > 0 {
                return queue;
            }
        }
        QueueId {
            profile,
            number: None,
        }
    }

    /// Whether any instance of `profile` is open to a workload, however busy it is.
    pub fn offers(&self, needs: &JobNeeds, profile: ProfileId) -> bool {
        self.queue(needs, profile).has_instances()
    }

    /// The profiles that a workload's mover may choose and that are offered to it, smallest first.
    pub(super) fn choices_of(&self, needs: &JobNeeds) -> impl Iterator<Item = ProfileId> {
        needs
            .acceptable
            .iter()
            .filter(move |profile| self.offers(needs, *profile))
    }
}

/// The queue in which each workload's jobs wait.
pub(super) struct QueueAssignment {
    /// Each queue in use, once and in order.
    pub queues: Vec<QueueId>,
    /// For each workload, an index into `queues`.
    pub by_workload: Vec<usize>,
    /// For each workload, the index into `queues` of its jobs that take several whole GPUs. Empty if the history has no
    /// such job.
    pub of_wide_jobs: Vec<usize>,
}

impl QueueAssignment {
    /// Finds the queue that each workload joins if it asks for its profile in `asks`, which must be in the order of
    /// `history.workloads`. If `has_wide_jobs`, also finds each workload's queue for its jobs that take several whole
    /// GPUs.
    pub fn new(
        history: &ReplayedJobs,
        gpu: &Gpu,
        pools: &Pools,
        asks: &[ProfileId],
        has_wide_jobs: bool,
    ) -> Self {
        let workloads = &history.workloads;
        // One queue for each workload, and then one more for each workload's wide jobs.
        let mut joined = workloads
            .iter()
            .zip(asks)
            .map(|(needs, ask)| pools.queue(needs, *ask))
            .collect_vec();
        if has_wide_jobs {
            joined.extend(
                workloads
                    .iter()
                    .map(|needs| pools.queue(needs, gpu.whole())),
            );
        }
        let mut queues = Vec::new();
        for queue in &joined {
            if let Err(index) = queues.binary_search(queue) {
                queues.insert(index, *queue);
            }
        }
        let index_of = |queue: &QueueId| queues.partition_point(|other| other < queue);
        let mut by_workload = joined.iter().map(index_of).collect_vec();
        let of_wide_jobs = by_workload.split_off(workloads.len());
        Self {
            queues,
            by_workload,
            of_wide_jobs,
        }
    }

    /// The index in `queues` of the queue that a job joins.
    pub fn queue_of(&self, job: &Arrival) -> usize {
        if job.is_wide {
            self.of_wide_jobs[job.workload]
        } else {
            self.by_workload[job.workload]
        }
    }
}
