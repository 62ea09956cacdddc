//! The instances behind one queue, and which of them a job would take. It knows nothing of time or of workloads.

use itertools::Itertools;

/// The instances of one profile that serve one queue.
#[derive(Debug, Clone, Hash)]
pub(crate) struct InstancePool {
    /// How many instances each node has. Where no job takes several whole GPUs, all count as one node's.
    on_nodes: Vec<usize>,
    /// The GPUs of the largest node. A job takes as few nodes as nodes of that size would allow.
    largest_node: usize,
}

/// Takes `wanted` out of `counts`, from the first count on. Returns how many could not be taken.
pub(super) fn take_from_first(counts: &mut [usize], mut wanted: usize) -> usize {
    for count in counts {
        let taken = wanted.min(*count);
        *count -= taken;
        wanted -= taken;
    }
    wanted
}

impl InstancePool {
    pub const EMPTY: Self = Self {
        on_nodes: Vec::new(),
        largest_node: usize::MAX,
    };

    /// A pool in which it does not matter which node has an instance.
    pub fn of(instances: usize) -> Self {
        Self {
            on_nodes: vec![instances],
            largest_node: usize::MAX,
        }
    }

    /// A pool of whole GPUs, with one count for each node. `out_of_use` GPUs are taken from the nodes that have
    /// fewest, which leaves the large nodes to the jobs that need them.
    pub fn on_nodes(
        counts: impl Iterator<Item = usize>,
        out_of_use: usize,
        largest_node: usize,
    ) -> Self {
        let mut on_nodes = counts.filter(|count| *count > 0).sorted().collect_vec();
        take_from_first(&mut on_nodes, out_of_use);
        Self {
            on_nodes,
            largest_node,
        }
    }

    pub fn size(&self) -> usize {
        self.on_nodes.iter().sum()
    }

    /// Whether a job of so many devices could start if no other job ran.
    pub fn can_hold(&self, devices: usize) -> bool {
        if devices == 1 {
            return self.size() > 0;
        }
        FreeInstances::all_of(self).find_room(devices, &mut Vec::new())
    }
}

/// The devices that a job takes on one node.
#[derive(Clone, Copy)]
pub(super) struct DevicesOnNode {
    pub node: usize,
    pub devices: usize,
}

/// The instances of a pool that no job holds.
#[derive(Clone)]
pub(super) struct FreeInstances {
    /// How many instances are free on each node.
    on_nodes: Vec<usize>,
    /// Entry `n` lists the nodes that have `n` instances free, so that no job has to look at every node.
    /// Empty for a pool of one node.
    nodes_by_free: Vec<Vec<usize>>,
    /// Where each node stands in its list of `nodes_by_free`.
    position_in_list: Vec<usize>,
    largest_node: usize,
}

impl FreeInstances {
    /// Returns the state of `pool` in which every instance is free. For a pool of several nodes, also lists the nodes
    /// by how many instances each has free.
    pub fn all_of(pool: &InstancePool) -> Self {
        let mut nodes_by_free: Vec<Vec<usize>> = Vec::new();
        let mut position_in_list = Vec::new();
        if pool.on_nodes.len() > 1 {
            for (node, &free) in pool.on_nodes.iter().enumerate() {
                if nodes_by_free.len() <= free {
                    nodes_by_free.resize(free + 1, Vec::new());
                }
                position_in_list.push(nodes_by_free[free].len());
                nodes_by_free[free].push(node);
            }
        }
        Self {
            on_nodes: pool.on_nodes.clone(),
            nodes_by_free,
            position_in_list,
            largest_node: pool.largest_node,
        }
    }

    /// Returns true if a job of `devices` devices fits now, and then `placement` says on which nodes. Nothing is taken
    /// yet. A job goes to the fullest node that has room, and is spread only if it is larger than any node. After
    /// false, `placement` means nothing.
    pub fn find_room(&self, devices: usize, placement: &mut Vec<DevicesOnNode>) -> bool {
        placement.clear();
        let has_several_nodes = !self.nodes_by_free.is_empty();
        if !has_several_nodes {
            placement.push(DevicesOnNode { node: 0, devices });
            return self.on_nodes.first().is_some_and(|free| *free >= devices);
        }
        if devices > self.largest_node {
            return self.spread_over_emptiest_nodes(devices, placement);
        }
        let Some(node) = self.fullest_node_with_room(devices) else {
            return false;
        };
        placement.push(DevicesOnNode { node, devices });
        true
    }

    /// The node with the fewest free instances that still has `devices` free. None if no node has.
    fn fullest_node_with_room(&self, devices: usize) -> Option<usize> {
        let mut with_room = self.nodes_by_free.iter().skip(devices);
        with_room.find_map(|nodes| nodes.last().copied())
    }

    /// Places a job that is larger than any node on the nodes with most free, and adds those to `placement`. The job
    /// may span only as many nodes as it would need if all were as large as the largest. Returns false if those have
    /// too few devices free.
    fn spread_over_emptiest_nodes(
        &self,
        devices: usize,
        placement: &mut Vec<DevicesOnNode>,
    ) -> bool {
        let most_nodes = devices.div_ceil(self.largest_node);
        let emptiest_first = self.nodes_by_free.iter().rev().flatten();
        let mut missing = devices;
        for &node in emptiest_first.take(most_nodes) {
            let devices = self.on_nodes[node].min(missing);
            placement.push(DevicesOnNode { node, devices });
            missing -= devices;
        }
        missing == 0
    }

    pub fn take(&mut self, node: usize, devices: usize) {
        self.set_free(node, self.on_nodes[node].saturating_sub(devices));
    }

    pub fn give_back(&mut self, node: usize, devices: usize) {
        self.set_free(node, self.on_nodes[node] + devices);
    }

    /// Sets how many instances a node has free, and moves the node to the list for that number.
    fn set_free(&mut self, node: usize, free: usize) {
        let was_free = std::mem::replace(&mut self.on_nodes[node], free);
        let Some(old_list) = self.nodes_by_free.get_mut(was_free) else {
            // A pool of one node keeps no lists.
            return;
        };
        let old_position = self.position_in_list[node];
        old_list.swap_remove(old_position);
        if let Some(&swapped_in) = old_list.get(old_position) {
            self.position_in_list[swapped_in] = old_position;
        }
        let new_list = &mut self.nodes_by_free[free];
        self.position_in_list[node] = new_list.len();
        new_list.push(node);
    }
}
