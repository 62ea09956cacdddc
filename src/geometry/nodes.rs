//! Writes layouts, and what their instances are for, into a plan's nodes.

use itertools::Itertools;

use super::{Purpose, layouts::Layout, supply::Unit, units};
use crate::{
    error::{Error, Result},
    hardware::{Catalog, FULL, Gpu, PerProfile},
    model::{
        plan::{Assignment, PlannedGpu, PlannedInstance, PlannedNode, Today},
        site::{Node, NodeGpu},
    },
};

/// Refuses a typed layout that cannot exist. One whose placements the catalog lacks is taken on trust.
pub(crate) fn check(catalog: &Catalog, nodes: &[Node]) -> Result<()> {
    for (node, card) in nodes
        .iter()
        .flat_map(|node| node.gpus.iter().map(move |card| (node, card)))
    {
        let Some(gpu) = catalog.get(&card.model) else {
            continue;
        };
        let has_placements = |(name, _): &(String, _)| {
            gpu.profile(name)
                .is_some_and(|profile| !profile.starts.is_empty())
        };
        if card.instances.iter().all(has_placements) && units::today(gpu, card).is_none() {
            let names = card.instances.iter().map(|(name, _)| name).join(", ");
            return Err(Error::Input(format!(
                "node {:?}, GPU {}: {} cannot hold {names}",
                node.name, card.index, card.model
            )));
        }
    }
    Ok(())
}

fn spare(profile: &str, start: u32) -> PlannedInstance {
    PlannedInstance {
        profile: profile.into(),
        start,
        assignment: Assignment::default(),
        spare: true,
    }
}

fn spare_instances(gpu: &Gpu, layout: &Layout) -> Vec<PlannedInstance> {
    let instances = layout
        .0
        .iter()
        .filter(|(profile, _)| *profile != gpu.whole());
    instances
        .map(|&(profile, start)| spare(&gpu[profile].name, start))
        .collect()
}

fn gpu_as_it_is(catalog: &Catalog, card: &NodeGpu) -> PlannedGpu {
    let understood = catalog
        .get(&card.model)
        .and_then(|gpu| Some(spare_instances(gpu, &units::today(gpu, card)?)));
    let as_listed = || {
        card.instances
            .iter()
            .zip(0..)
            .map(|((name, start), at)| spare(name, start.unwrap_or(at)))
            .collect()
    };
    PlannedGpu {
        index: card.index,
        model: card.model.clone(),
        mig_enabled: card.mig_enabled,
        used: false,
        reserved: false,
        changed: false,
        is_unplannable: card.mig_enabled && understood.is_none(),
        assignment: Assignment::default(),
        instances: understood.unwrap_or_else(as_listed),
        today: None,
    }
}

pub(super) fn as_it_is(catalog: &Catalog, node: &Node) -> PlannedNode {
    let gpus = node
        .gpus
        .iter()
        .map(|card| gpu_as_it_is(catalog, card))
        .collect();
    PlannedNode {
        name: node.name.clone(),
        cpus: node.cpus,
        memory_mib: node.memory_mib,
        is_inferred: false,
        gpus,
    }
}

impl From<Purpose> for Assignment {
    fn from(
        Purpose {
            workload, setting, ..
        }: Purpose,
    ) -> Self {
        Self {
            workload,
            batch_size: setting.and_then(|s| s.batch_size),
            clients: setting.map(|s| s.clients),
            sharing: setting.and_then(|s| s.sharing),
        }
    }
}

fn cut(card: &mut PlannedGpu, gpu: &Gpu, layout: &Layout) {
    let profiles = layout
        .0
        .iter()
        .map(|(profile, _)| gpu[*profile].name.as_str());
    if !profiles.sorted().eq(card.profiles().into_iter().sorted()) {
        let instances = std::mem::replace(&mut card.instances, spare_instances(gpu, layout));
        card.today = Some(Today {
            mig_enabled: card.mig_enabled,
            instances,
        });
        (card.changed, card.mig_enabled) = (true, !layout.is_whole(gpu));
    }
}

fn assign(card: &mut PlannedGpu, mut take: impl FnMut(&str) -> Option<Purpose>) {
    if let Some(purpose) = (!card.mig_enabled).then(|| take(FULL)).flatten() {
        (card.reserved, card.used, card.assignment) =
            (purpose.reserved, !purpose.reserved, purpose.into());
    }
    for instance in &mut card.instances {
        if let Some(purpose) = take(&instance.profile) {
            (instance.spare, instance.assignment, card.used) = (false, purpose.into(), true);
        }
    }
}

/// Cuts each unit that has a layout, and gives its instances their purposes. Returns those that are left over.
pub(super) fn apply(
    nodes: &mut [PlannedNode],
    gpu: &Gpu,
    units: &[Unit],
    layouts: &[Option<Layout>],
    mut purposes: PerProfile<Vec<Purpose>>,
) -> PerProfile<Vec<Purpose>> {
    gpu.ids().for_each(|profile| purposes[profile].reverse());
    for (unit, layout) in units
        .iter()
        .zip(layouts)
        .filter_map(|(unit, layout)| Some((unit, layout.as_ref()?)))
    {
        for &(node, position) in &unit.gpus {
            let card = &mut nodes[node].gpus[position];
            cut(card, gpu, layout);
            assign(card, |name| purposes[gpu.id(name)?].pop());
        }
    }
    purposes
}
