//! The queues that jobs will go on joining if no owner edits a script. It does not know how long they would wait.

use std::collections::BTreeMap;

use crate::{
    decision::room::{Pools, QueueId, ReplayedJobs},
    hardware::{Gpu, ProfileId},
    model::action::Mover,
};

/// A queue that has instances today, and the most devices that one of its jobs takes.
#[derive(Clone, Copy)]
pub(super) struct QueueInUse {
    queue: QueueId,
    devices: usize,
}

impl QueueInUse {
    /// Whether each of the queue's jobs could start on `pools`, if no other job ran.
    pub fn is_served_by(self, pools: &Pools) -> bool {
        pools.get(self.queue).can_hold(self.devices)
    }
}

/// Returns the queues that `todays_pools` serve, and that jobs will go on joining if no owner edits a script.
///
/// A job needs the queue of its workload's request today, and that of the size which it really had. If the policy moves
/// the workload, the job needs the whole GPU's in place of today's, since a job that fails on its slice goes back there.
pub(super) fn queues_in_use(
    history: &ReplayedJobs,
    gpu: &Gpu,
    todays_pools: &Pools,
    todays_asks: &[ProfileId],
) -> Vec<QueueInUse> {
    let mut most_devices = BTreeMap::<QueueId, usize>::new();
    for job in history.jobs.iter().chain(&history.widest_earlier_jobs) {
        let needs = &history.workloads[job.workload];
        let requested = if needs.mover == Some(Mover::Policy) {
            gpu.whole()
        } else {
            job.ask(gpu, todays_asks)
        };
        let other_size_held = job.held.filter(|held| *held != needs.current);
        for profile in [requested].into_iter().chain(other_size_held) {
            let queue = todays_pools.queue(needs, profile);
            let most = most_devices.entry(queue).or_default();
            if job.devices > *most && todays_pools.get(queue).can_hold(job.devices) {
                *most = job.devices;
            }
        }
    }
    most_devices
        .into_iter()
        .filter(|(_, devices)| *devices > 0)
        .map(|(queue, devices)| QueueInUse { queue, devices })
        .collect()
}
