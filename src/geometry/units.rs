//! Turns nodes into the units that a plan cuts. It knows nothing of the demand, except what a job takes of its node.

use std::{cmp::Reverse, collections::BTreeMap};

use itertools::Itertools;

use super::{
    PlanRules,
    layouts::Layout,
    supply::{CutUnit, GpuPosition},
};
use crate::{
    hardware::Gpu,
    model::site::{Node, NodeGpu, Place},
};

/// Returns the layout that a GPU has today, which is the whole GPU if MIG is off. An instance whose start is not known
/// is put wherever it fits. Returns None if the catalog lacks one of the profiles, or if the instances cannot coexist.
pub(super) fn todays_layout(gpu: &Gpu, card: &NodeGpu) -> Option<Layout> {
    if !card.mig_enabled {
        return Some(Layout::whole(gpu));
    }
    let mut instances = Vec::new();
    for (name, start) in &card.instances {
        instances.push((gpu.id(name)?, *start));
    }
    // The instances with the fewest places to go are placed first: those whose start is known, and then the largest.
    instances.sort_by_key(|(profile, start)| (start.is_none(), Reverse(*profile)));
    Layout::default().try_with_instances(gpu, &instances)
}

/// Returns how many instances a node's CPUs and RAM are enough for, at one job each. CPUs and RAM each count only if
/// both the node's amount and a job's are known. Returns None, for no limit, if neither counts.
fn instances_node_can_feed(node: &Node, rules: &PlanRules) -> Option<usize> {
    let enough_for =
        |on_node: Option<f64>, each: Option<f64>| Some((on_node? / each?).floor() as usize);
    let by_cpus = enough_for(node.cpus, rules.cpus_each);
    let by_memory = enough_for(node.memory_mib, rules.memory_mib_each);
    [by_cpus, by_memory].into_iter().flatten().min()
}

/// Returns the most instances that the GPU at `position` of a node may have, which is never more than its compute
/// slices. The instances that the node's CPUs and RAM are enough for are shared evenly between its GPUs, and the first
/// GPUs get any remainder. CPUs and RAM that are not known limit nothing.
fn max_instances(gpu: &Gpu, node: &Node, position: usize, rules: &PlanRules) -> usize {
    let most_on_any_gpu = gpu.compute_slices as usize;
    let Some(on_node) = instances_node_can_feed(node, rules) else {
        return most_on_any_gpu;
    };
    let mut on_gpu = on_node / node.gpus.len();
    if position < on_node % node.gpus.len() {
        on_gpu += 1;
    }
    on_gpu.min(most_on_any_gpu)
}

/// Returns the sort key that puts first the nodes that should be cut first: small ones if some job takes several whole
/// GPUs, then idle ones, and then those that have slices already.
fn order_of_cutting(node: &Node, rules: &PlanRules) -> impl Ord + use<> {
    let size = if rules.has_wide_jobs {
        node.gpus.len()
    } else {
        0
    };
    let is_busy = node.gpus.iter().any(|card| card.busy);
    let has_slices = node.gpus.iter().any(|card| card.mig_enabled);
    (size, is_busy, !has_slices)
}

/// Returns a separate [`CutUnit`] for each of a node's GPUs of one model, idle ones first. A GPU is left out, and so
/// stays as it is, if the catalog lacks one of its profiles or its instances cannot coexist.
fn one_for_each_gpu(gpu: &Gpu, node: &Node, node_index: usize, rules: &PlanRules) -> Vec<CutUnit> {
    let mut units = Vec::new();
    for (position, card) in node.gpus.iter().enumerate() {
        if card.model == gpu.name
            && let Some(today) = todays_layout(gpu, card)
        {
            units.push(CutUnit {
                gpus: vec![GpuPosition {
                    node: node_index,
                    position,
                }],
                today: Some(today),
                busy: card.busy,
                max_instances: max_instances(gpu, node, position, rules),
                has_one_profile: false,
                place: card.place,
            });
        }
    }
    units.sort_by_key(|unit| unit.busy);
    units
}

/// Groups one model's GPUs into units, which are sets of GPUs that must be cut alike. A unit is a whole node pool where
/// the cloud cuts the GPUs, a node where it must have one profile or must change its partition if cut, and otherwise
/// one GPU. The units are returned in the order in which they should be cut, with node pools last.
pub(super) fn of_nodes(gpu: &Gpu, nodes: &[Node], rules: &PlanRules) -> Vec<CutUnit> {
    let mut units = Vec::new();
    let mut by_node_pool = BTreeMap::<_, Vec<CutUnit>>::new();
    let in_order = nodes
        .iter()
        .enumerate()
        .sorted_by_key(|(_, node)| order_of_cutting(node, rules));
    for (index, node) in in_order {
        let of_node = one_for_each_gpu(gpu, node, index, rules);
        if node.is_cut_by_cloud {
            by_node_pool
                .entry(&node.partitions)
                .or_default()
                .extend(of_node);
        } else if rules.single || node.has_one_profile {
            units.extend(merge_to_one_profile(of_node));
        } else if node.slice_partition.is_some() && rules.proposal.is_none() {
            units.extend(merge(of_node));
        } else {
            units.extend(of_node);
        }
    }
    units.extend(by_node_pool.into_values().filter_map(merge_to_one_profile));
    units
}

/// Merges sets of GPUs into one set, all of whose instances must have the same profile. It has a layout for today only
/// if they have. Returns None if `units` is empty.
fn merge_to_one_profile(units: Vec<CutUnit>) -> Option<CutUnit> {
    let mut merged = merge(units)?;
    merged.has_one_profile = true;
    if !merged.today.as_ref().is_some_and(Layout::has_one_profile) {
        merged.today = None;
    }
    Some(merged)
}

/// Merges sets of GPUs into one set, all of whose GPUs must get the same layout. The result is busy if any set is, and
/// has the lowest limit on instances. It has a layout for today only if every set has the same instances today.
/// Returns None if `units` is empty.
fn merge(units: Vec<CutUnit>) -> Option<CutUnit> {
    let mut units = units.into_iter();
    let mut merged = units.next()?;
    for unit in units {
        let is_alike = match (&merged.today, &unit.today) {
            (Some(so_far), Some(next)) => so_far.profiles() == next.profiles(),
            _ => false,
        };
        if !is_alike {
            merged.today = None;
        }
        merged.gpus.extend(unit.gpus);
        merged.busy |= unit.busy;
        merged.max_instances = merged.max_instances.min(unit.max_instances);
    }
    Some(merged)
}

/// Returns `count` units (sets of GPUs that are cut alike) that do not exist yet, on nodes of `per_node` GPUs. A unit
/// is a whole node if `single`, and otherwise one GPU. They are idle, and have no layout and no limit on instances.
pub(super) fn made_up(count: usize, per_node: usize, single: bool) -> Vec<CutUnit> {
    let gpus_each = if single { per_node } else { 1 };
    let gpu_at = |number: usize| GpuPosition {
        node: number / per_node,
        position: number % per_node,
    };
    let unit = |number: usize| CutUnit {
        gpus: (number * gpus_each..(number + 1) * gpus_each)
            .map(gpu_at)
            .collect(),
        today: None,
        busy: false,
        max_instances: usize::MAX,
        has_one_profile: single,
        place: Place::default(),
    };
    (0..count).map(unit).collect()
}
