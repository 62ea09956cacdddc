//! The pools of instances that a layout gives the replay.

use crate::{
    decision::room::Pool,
    geometry::cuts::{Cuts, Space},
    hardware::PerProfile,
};

/// The fleet, less the instances that take no part in the replay.
#[derive(Clone, Copy)]
pub(super) struct Capacity<'a> {
    pub space: &'a Space<'a>,
    pub fixed: &'a PerProfile<usize>,
    /// None if no job takes several whole GPUs, so that nodes do not matter.
    pub largest_node: Option<usize>,
}

impl Capacity<'_> {
    /// Also returns how many fixed instances are missing. Each takes a whole GPU instead.
    pub fn pools(&self, cuts: &Cuts) -> (PerProfile<Pool>, usize) {
        let (whole, instances) = (self.space.supply.gpu.whole(), self.space.instances(cuts));
        let lacking = instances.map(|profile, count| self.fixed[profile].saturating_sub(*count));
        let mut pools = instances.map(|profile, count| Pool::of(count.saturating_sub(self.fixed[profile])));
        let missing: usize = lacking.values().sum();
        let whole_taken = self.fixed[whole] + missing - lacking[whole];
        pools[whole] = match self.largest_node {
            Some(largest_node) => Pool::on_nodes(self.whole_by_node(cuts).into_iter(), whole_taken, largest_node),
            None => Pool::of(instances[whole].saturating_sub(whole_taken)),
        };
        (pools, missing)
    }

    fn whole_by_node(&self, cuts: &Cuts) -> Vec<usize> {
        let (supply, mut by_node) = (self.space.supply, Vec::new());
        for (unit, layout) in supply.units.iter().zip(self.space.by_unit(cuts)) {
            if layout.is_some_and(|layout| layout.is_whole(supply.gpu)) {
                let node = unit.gpus[0].0;
                by_node.resize(by_node.len().max(node + 1), 0);
                by_node[node] += unit.gpus.len();
            }
        }
        by_node
    }
}
