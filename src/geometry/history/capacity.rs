//! The pools of instances that a fleet's cuts give the replay. It knows nothing of jobs.

use itertools::Itertools;

use crate::{
    decision::room::{InstanceCounts, Pools, WholeGpusOnNode, gpus_by_node},
    geometry::{
        InstancePurpose, PlanRules,
        cuts::{FleetCuts, LayoutSpace},
    },
    hardware::{FULL, Gpu, PerProfile},
    model::site::Offer,
};

/// One GPU model's instances on the nodes that the plan leaves alone.
pub(in crate::geometry) struct InstancesLeftAlone {
    counts: InstanceCounts,
    whole_gpus: Vec<WholeGpusOnNode>,
}

impl InstancesLeftAlone {
    /// Gathers `offers`, each of which is on one node, and has as many instances as `count_of` says.
    fn of(gpu: &Gpu, offers: &[&Offer], count_of: fn(&Offer) -> usize) -> Self {
        let mut counts = InstanceCounts::of(gpu, [].into_iter());
        let mut whole_gpus = Vec::new();
        for offer in offers {
            if let Some(profile) = offer.profile_on(gpu) {
                counts.add(profile, offer.queue(), count_of(offer));
            }
            if offer.has(FULL) {
                whole_gpus.push(WholeGpusOnNode {
                    queue: offer.queue(),
                    gpus: count_of(offer),
                });
            }
        }
        Self { counts, whole_gpus }
    }
}

/// The instances that the search cannot change.
pub(in crate::geometry) struct InstancesOutsideSearch {
    /// The instances of the fixed needs and of the reserve. Every layout must have them, and no replayed job gets one.
    pub fixed: PerProfile<usize>,
    pub fixed_without_reserve: PerProfile<usize>,
    /// Replayed jobs do get these, even those that are away for maintenance.
    pub left_alone: InstancesLeftAlone,
    /// Those of `left_alone` that take jobs today. None if all do.
    pub left_alone_in_service: Option<InstancesLeftAlone>,
    /// The most GPUs that one of the site's nodes has, or 0 if the site is not known.
    pub largest_node: usize,
}

impl InstancesOutsideSearch {
    /// Counts the instances of one GPU model that the search cannot change: the `fixed` ones, with and without the
    /// reserved GPUs, and those that the nodes left alone offer. `fixed` has one entry for each instance that is set
    /// aside. Offers of another GPU model, or of an unknown one, are not counted.
    pub fn new(gpu: &Gpu, fixed: &PerProfile<Vec<InstancePurpose>>, rules: &PlanRules) -> Self {
        let unreserved = |purposes: &[InstancePurpose]| {
            purposes.iter().filter(|purpose| !purpose.reserved).count()
        };
        let offers = rules
            .left_alone
            .iter()
            .filter(|offer| offer.gpu.as_deref() == Some(&gpu.name))
            .collect_vec();
        let mut left_alone_in_service = None;
        if offers.iter().any(|offer| offer.healthy < offer.count) {
            left_alone_in_service =
                Some(InstancesLeftAlone::of(gpu, &offers, |offer| offer.healthy));
        }
        let site = rules.decisions.context.site;
        Self {
            fixed: fixed.map(|_, purposes| purposes.len()),
            fixed_without_reserve: fixed.map(|_, purposes| unreserved(purposes)),
            left_alone: InstancesLeftAlone::of(gpu, &offers, |offer| offer.count),
            left_alone_in_service,
            largest_node: gpus_by_node(site, gpu).max().unwrap_or(0),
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
    pub left_alone: &'a InstancesLeftAlone,
    /// The GPUs of the largest node. None if no job takes several whole GPUs, so that nodes do not matter.
    pub largest_node: Option<usize>,
}

impl ReplayCapacity<'_> {
    /// Returns the instances that replayed jobs can get: those of `cuts` and of the nodes left alone, minus the fixed
    /// ones, which are set aside. A fixed instance that does not exist is counted as missing, and if it is a slice, a
    /// whole GPU is set aside in its place. Whole GPUs are tracked by node only if `largest_node` is given.
    pub fn on(&self, cuts: &FleetCuts) -> PoolsOfCuts {
        let whole = self.space.supply.gpu.whole();
        let mut counts = self.left_alone.counts.clone();
        self.space.add_instances(cuts, &mut counts);
        let fixed_missing = counts.set_aside(self.fixed, whole);
        let mut pools = Pools::of(&counts);
        if let Some(largest_node) = self.largest_node {
            let mut by_node = self.whole_gpus_by_node(cuts);
            by_node.extend_from_slice(&self.left_alone.whole_gpus);
            pools.spread_over_nodes(whole, &by_node, largest_node);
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
