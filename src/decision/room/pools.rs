//! One GPU model's instances, by the queue in which jobs wait for them.

use itertools::Itertools;

use super::{Arrival, JobNeeds, Pool, ReplayedJobs};
use crate::{
    hardware::{Gpu, PerProfile, ProfileId},
    model::site::Offer,
};

/// A profile, and which of its queues. None for jobs that no instance is open to.
pub(crate) type QueueId = (ProfileId, Option<usize>);

/// How many instances each queue of each profile has.
#[derive(Clone)]
pub(crate) struct Counts(PerProfile<Vec<usize>>);

impl Counts {
    /// The healthy instances of one model's offers.
    pub fn of<'a>(gpu: &Gpu, offers: impl Iterator<Item = &'a Offer>) -> Self {
        let mut counts = Self(PerProfile::new(gpu, |_| Vec::new()));
        for (profile, offer) in
            offers.filter_map(|offer| Some((gpu.id(offer.profile.as_deref()?)?, offer)))
        {
            counts.add(profile, offer.queue(), offer.healthy);
        }
        counts
    }

    pub fn add(&mut self, profile: ProfileId, queue: usize, instances: usize) {
        let queues = &mut self.0[profile];
        queues.resize(queues.len().max(queue + 1), 0);
        queues[queue] += instances;
    }

    /// Takes instances out of use, from the first queues. Returns how many there were not.
    pub fn take(&mut self, profile: ProfileId, mut instances: usize) -> usize {
        for count in &mut self.0[profile] {
            (*count, instances) = (
                count.saturating_sub(instances),
                instances.saturating_sub(*count),
            );
        }
        instances
    }
}

pub(crate) struct Pools(PerProfile<Vec<Pool>>);

impl Pools {
    pub fn of(counts: &Counts) -> Self {
        Self(
            counts
                .0
                .map(|_, queues| queues.iter().map(|count| Pool::of(*count)).collect()),
        )
    }

    /// For jobs that take several whole GPUs. `by_node` has each node's queue, and its whole GPUs.
    pub fn spread_over_nodes(
        &mut self,
        whole: ProfileId,
        by_node: &[(usize, usize)],
        largest_node: usize,
    ) {
        for (queue, pool) in self.0[whole].iter_mut().enumerate() {
            let counts = by_node
                .iter()
                .filter(|(its, _)| *its == queue)
                .map(|(_, count)| *count);
            let on_nodes: usize = counts.clone().sum();
            let elsewhere = pool.size().saturating_sub(on_nodes);
            *pool = Pool::on_nodes(
                counts.chain([elsewhere]),
                on_nodes.saturating_sub(pool.size()),
                largest_node,
            );
        }
    }

    pub fn get(&self, (profile, queue): QueueId) -> &Pool {
        static EMPTY: Pool = Pool::EMPTY;
        queue
            .and_then(|queue| self.0[profile].get(queue))
            .unwrap_or(&EMPTY)
    }

    /// The first of a workload's queues for a profile that has any instance.
    pub fn queue(&self, needs: &JobNeeds, profile: ProfileId) -> QueueId {
        let mut open = needs
            .queues
            .iter()
            .filter(|(its, _)| *its == profile)
            .map(|(_, queue)| (profile, Some(*queue as usize)));
        open.find(|queue| self.get(*queue).size() > 0)
            .unwrap_or((profile, None))
    }

    pub fn offers(&self, needs: &JobNeeds, profile: ProfileId) -> bool {
        self.queue(needs, profile).1.is_some()
    }
}

/// Where each workload's jobs wait.
pub(super) struct Queued {
    /// Each queue in use, once and in order.
    pub queues: Vec<QueueId>,
    /// For each workload, a place in `queues`.
    pub by_workload: Vec<usize>,
    /// The same for its jobs that take several whole GPUs. Empty if there are none.
    pub of_wide_jobs: Vec<usize>,
}

impl Queued {
    pub fn new(
        history: &ReplayedJobs,
        gpu: &Gpu,
        pools: &Pools,
        asks: &[ProfileId],
        has_wide_jobs: bool,
    ) -> Self {
        let mut wanted = history
            .workloads
            .iter()
            .zip(asks)
            .map(|(needs, ask)| pools.queue(needs, *ask))
            .collect_vec();
        if has_wide_jobs {
            wanted.extend(
                history
                    .workloads
                    .iter()
                    .map(|needs| pools.queue(needs, gpu.whole())),
            );
        }
        let mut queues = Vec::new();
        for queue in &wanted {
            if let Err(place) = queues.binary_search(queue) {
                queues.insert(place, *queue);
            }
        }
        let mut by_workload = wanted
            .iter()
            .map(|queue| queues.partition_point(|other| other < queue))
            .collect_vec();
        let of_wide_jobs = by_workload.split_off(history.workloads.len());
        Self {
            queues,
            by_workload,
            of_wide_jobs,
        }
    }

    /// The place of a job's queue.
    pub fn of(&self, job: &Arrival) -> usize {
        if job.is_wide {
            self.of_wide_jobs[job.workload]
        } else {
            self.by_workload[job.workload]
        }
    }
}
