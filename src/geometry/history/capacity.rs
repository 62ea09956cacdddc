//! The pools of instances that a fleet's cuts give the replay. It knows nothing of jobs.

use crate::{
    decision::room::{InstanceCounts, Pools, WholeGpusOnNode},
    geometry::{
        InstancePurpose,
        cuts::{FleetCuts, LayoutSpace},
    },
    hardware::{Gpu, PerProfile},
    model::site::Offer,
};

/// The instances that the search cannot change.
pub(in crate::geometry) struct InstancesOutsideSearch {
    /// The instances of the fixed needs and of the reserve. Every layout must have them, and no replayed job gets one.
    pub fixed: PerProfile<usize>,
    pub fixed_without_reserve: PerProfile<usize>,
    /// The instances on nodes that the plan leaves alone. Replayed jobs do get these.
    pub left_alone: InstanceCounts,
}

impl InstancesOutsideSearch {
    /// Counts the instances of one GPU model that the search cannot change: the `fixed` ones, with and without the
    /// reserved GPUs, and those that the nodes `left_alone` offer. `fixed` has one entry for each instance that is set
    /// aside. Offers of another GPU model, or of an unknown one, are not counted.
    pub fn new(gpu: &Gpu, fixed: &PerProfile<Vec<InstancePurpose>>, left_alone: &[Offer]) -> Self {
        let unreserved = |purposes: &[InstancePurpose]| {
            purposes.iter().filter(|purpose| !purpose.reserved).count()
        };
        let of_model = left_alone
            .iter()
            .filter(|offer| offer.gpu.as_deref() == Some(&gpu.name));
        Self {
            fixed: fixed.map(|_, purposes| purposes.len()),
            fixed_without_reserve: fixed.map(|_, purposes| unreserved(purposes)),
            left_alone: InstanceCounts::of(gpu, of_model),
        }
    }

    /// Returns a copy in which the reserved GPUs no longer count as fixed instances.
    pub fn without_reserve(&self) -> Self {
        Self {
            fixed: self.fixed_without_reserve.clone(),
            fixed_without_reserve: self.fixed_without_reserve.clone(),
            left_alone: self.left_alone.clone(),
        }
    }
}

/// The instances that replayed jobs can get on some cuts.
pub(super) struct PoolsOfCuts {
    pub pools: Pools,
    /// How many fixed instances the cuts lack.
    pub fixed_missing: usize,
}

/// The fleet and the nodes left alone, less the fixed instances.
#[derive(Clone, Copy)]
pub(super) struct ReplayCapacity<'a> {
    pub space: &'a LayoutSpace<'a>,
    pub fixed: &'a PerProfile<usize>,
    pub left_alone: &'a InstanceCounts,
    /// The GPUs of the largest node. None if no job takes several whole GPUs, so that nodes do not matter.
    pub largest_node: Option<usize>,
}

impl ReplayCapacity<'_> {
    /// Returns the instances that replayed jobs can get: those of `cuts` and of the nodes left alone, minus the fixed
    /// ones, which are set aside. A fixed instance that does not exist is counted as missing, and if it is a slice, a
    /// whole GPU is set aside in its place. Whole GPUs are tracked by node only if `largest_node` is given.
    pub fn on(&self, cuts: &FleetCuts) -> PoolsOfCuts {
        let whole = self.space.supply.gpu.whole();
        let mut counts = self.left_alone.clone();
        self.space.add_instances(cuts, &mut counts);
        let missing = self
            .fixed
            .map(|profile, fixed| counts.take(profile, *fixed));
        let fixed_missing: usize = missing.values().sum();
        counts.take(whole, fixed_missing - missing[whole]);
        let mut pools = Pools::of(&counts);
        if let Some(largest_node) = self.largest_node {
            pools.spread_over_nodes(whole, &self.whole_gpus_by_node(cuts), largest_node);
        }
        PoolsOfCuts {
            pools,
            fixed_missing,
        }
    }

    /// Counts the whole GPUs that `cuts` uses on each node, by the node's index, and notes the queue that they serve.
    /// The list ends at the last node that has any.
    fn whole_gpus_by_node(&self, cuts: &FleetCuts) -> Vec<WholeGpusOnNode> {
        let supply = self.space.supply;
        let mut by_node = Vec::new();
        for (unit, layout) in supply.units.iter().zip(self.space.layout_by_unit(cuts)) {
            if !layout.is_some_and(|layout| layout.is_whole(supply.gpu)) {
                continue;
            }
            for gpu in &unit.gpus {
                if by_node.len() <= gpu.node {
                    by_node.resize(gpu.node + 1, WholeGpusOnNode::default());
                }
                by_node[gpu.node].queue = unit.place.whole_gpu_queue();
                by_node[gpu.node].gpus += 1;
            }
        }
        by_node
    }
}
