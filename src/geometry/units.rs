//! Turns nodes into the units that the solver cuts.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{Rules, layouts::Layout, supply::Unit};
use crate::{
    hardware::Gpu,
    model::site::{Node, NodeGpu, Place},
};

/// The layout that a GPU has today. None if it has a profile that the catalog lacks, or instances that cannot coexist.
pub(super) fn today(gpu: &Gpu, card: &NodeGpu) -> Option<Layout> {
    if !card.mig_enabled {
        return Some(Layout::whole(gpu));
    }
    let instances = card
        .instances
        .iter()
        .map(|(name, start)| Some((gpu.id(name)?, *start)))
        .collect::<Option<Vec<_>>>()?;
    // Those with the fewest places to go are placed first.
    Layout::default().arranged(
        gpu,
        &instances
            .into_iter()
            .sorted_by_key(|(profile, start)| (start.is_none(), std::cmp::Reverse(*profile)))
            .collect_vec(),
    )
}

/// The instances that a node's CPUs and RAM are enough for, if either is known.
fn max_instances(node: &Node, rules: &Rules) -> Option<usize> {
    let by = |has: Option<f64>, each: Option<f64>| Some((has? / each?).floor() as usize);
    by(node.cpus, rules.cpus_each)
        .into_iter()
        .chain(by(node.memory_mib, rules.memory_mib_each))
        .min()
}

/// Small nodes first if some job needs a large one, then idle ones, then those that have slices already.
fn order_of_cutting(node: &Node, rules: &Rules) -> impl Ord + use<> {
    let any = |test: fn(&NodeGpu) -> bool| node.gpus.iter().any(test);
    (
        rules.has_wide_jobs.then_some(node.gpus.len()),
        any(|gpu| gpu.busy),
        !any(|gpu| gpu.mig_enabled),
    )
}

/// A node's CPUs and RAM are spread evenly over its GPUs, which keeps GPUs independent of each other.
/// A GPU whose layout is not understood is no unit, and so is left as it is.
pub(super) fn units(gpu: &Gpu, nodes: &[Node], rules: &Rules) -> Vec<Unit> {
    let (mut units, mut by_pool) = (Vec::new(), BTreeMap::<_, Vec<Unit>>::new());

    for (at, node) in nodes
        .iter()
        .enumerate()
        .sorted_by_key(|(_, node)| order_of_cutting(node, rules))
    {
        let cards = node
            .gpus
            .iter()
            .enumerate()
            .filter(|(_, card)| card.model == gpu.name && today(gpu, card).is_some());
        let of_node = cards
            .sorted_by_key(|(_, card)| card.busy)
            .map(|(position, card)| {
                let part = |all: usize| {
                    all / node.gpus.len() + usize::from(position < all % node.gpus.len())
                };
                let max_instances = max_instances(node, rules)
                    .map_or(usize::MAX, part)
                    .min(gpu.compute_slices as usize);
                let (busy, place) = (card.busy, card.place);
                Unit {
                    gpus: vec![(at, position)],
                    today: today(gpu, card),
                    busy,
                    max_instances,
                    has_one_profile: false,
                    place,
                }
            });
        match (node.is_cut_by_cloud, rules.single || node.has_one_profile) {
            (true, _) => by_pool.entry(&node.partitions).or_default().extend(of_node),
            (_, true) => units.extend(together(of_node)),
            _ => units.extend(of_node),
        }
    }
    units.extend(
        by_pool
            .into_values()
            .filter_map(|of_pool| together(of_pool.into_iter())),
    );
    units
}

/// One unit, all of whose GPUs get the same profile.
fn together(units: impl Iterator<Item = Unit>) -> Option<Unit> {
    let all = units.reduce(|mut all, unit| {
        let alike =
            all.today.as_ref().map(Layout::profiles) == unit.today.as_ref().map(Layout::profiles);
        all.gpus.extend(unit.gpus);
        let (busy, max_instances) = (
            all.busy || unit.busy,
            all.max_instances.min(unit.max_instances),
        );
        Unit {
            today: all.today.filter(|_| alike),
            busy,
            max_instances,
            ..all
        }
    })?;
    Some(Unit {
        today: all
            .today
            .filter(|today| today.profiles().iter().all_equal()),
        has_one_profile: true,
        ..all
    })
}

/// `count` units that have no layout yet, on nodes of `per_node` GPUs.
pub(super) fn unlimited(count: usize, per_node: usize, single: bool) -> Vec<Unit> {
    let unit = |gpus| Unit {
        gpus,
        today: None,
        busy: false,
        max_instances: usize::MAX,
        has_one_profile: single,
        place: Place::default(),
    };
    match single {
        true => (0..count)
            .map(|node| unit((0..per_node).map(|position| (node, position)).collect()))
            .collect(),
        false => (0..count)
            .map(|number| unit(vec![(number / per_node, number % per_node)]))
            .collect(),
    }
}
