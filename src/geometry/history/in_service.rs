//! Holds new layouts against today's without the nodes that are away, since those may never come back.
//! It does not know how the layouts do once they are back.

use super::{
    capacity::ReplayCapacity,
    in_use::{QueueInUse, queues_in_use},
};
use crate::{
    decision::room::{Pools, ReplayWithPeaks, ReplayedJobs, WaitMeter, WaitTotals},
    geometry::cuts::FleetCuts,
    hardware::ProfileId,
};

/// One GPU model's devices that take jobs today, and how the history fares on those alone.
pub(super) struct FleetInService<'a> {
    pub capacity: ReplayCapacity<'a>,
    /// The queues in use that these devices serve today.
    queues: Vec<QueueInUse>,
    pub meter: WaitMeter<'a>,
    pub todays_waits: WaitTotals,
}

impl<'a> FleetInService<'a> {
    /// Replays the history on today's layouts of `capacity`, with each workload asking for its profile in `asks`.
    pub fn new(
        history: &'a ReplayedJobs,
        capacity: ReplayCapacity<'a>,
        asks: &[ProfileId],
    ) -> Self {
        let gpu = capacity.space.supply.gpu;
        let pools = capacity.on(&capacity.space.today()).pools;
        let today = ReplayWithPeaks::of(history, gpu, &pools, asks).replay;
        let mut meter = WaitMeter::new(history, gpu, today.p95_ms());
        Self {
            capacity,
            queues: queues_in_use(history, gpu, &pools, asks),
            todays_waits: meter.waits(&pools, asks),
            meter,
        }
    }

    /// Counts the queues that devices in service serve today, and that on `cuts` only nodes which are away would serve.
    /// `all_pools` must be all that `cuts` gives once those are back.
    pub fn count_queues_lost(&self, cuts: &FleetCuts, all_pools: &Pools) -> usize {
        let in_service = self.capacity.on(cuts).pools;
        self.queues
            .iter()
            .filter(|queue| queue.is_served_by(all_pools) && !queue.is_served_by(&in_service))
            .count()
    }
}
