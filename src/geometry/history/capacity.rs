//! The pools of instances that a layout gives the replay.

use crate::{
    decision::room::{Counts, Pools},
    geometry::cuts::{Cuts, Space},
    hardware::PerProfile,
};

/// The fleet, less the instances that take no part in the replay.
#[derive(Clone, Copy)]
pub(super) struct Capacity<'a> {
    pub space: &'a Space<'a>,
    pub fixed: &'a PerProfile<usize>,
    /// The instances on nodes that the plan leaves alone.
    pub beside: &'a Counts,
    /// None if no job takes several whole GPUs, so that nodes do not matter.
    pub largest_node: Option<usize>,
}

impl Capacity<'_> {
    /// Also returns how many fixed instances are missing. Each takes a whole GPU instead.
    pub fn pools(&self, cuts: &Cuts) -> (Pools, usize) {
        let (whole, mut counts) = (self.space.supply.gpu.whole(), self.beside.clone());
        self.space.add_instances(cuts, &mut counts);
        let lacking = self
            .fixed
            .map(|profile, fixed| counts.take(profile, *fixed));
        let missing: usize = lacking.values().sum();
        counts.take(whole, missing - lacking[whole]);
        let mut pools = Pools::of(&counts);
        if let Some(largest_node) = self.largest_node {
            pools.spread_over_nodes(whole, &self.whole_by_node(cuts), largest_node);
        }
        (pools, missing)
    }

    /// Each node's queue, and its whole GPUs.
    fn whole_by_node(&self, cuts: &Cuts) -> Vec<(usize, usize)> {
        let (supply, mut by_node) = (self.space.supply, Vec::new());
        let each = supply.units.iter().zip(self.space.by_unit(cuts));
        for (unit, _) in
            each.filter(|(_, layout)| layout.is_some_and(|layout| layout.is_whole(supply.gpu)))
        {
            for &(node, _) in &unit.gpus {
                by_node.resize(by_node.len().max(node + 1), (0, 0));
                by_node[node] = (unit.place.queue(true), by_node[node].1 + 1);
            }
        }
        by_node
    }
}
