//! Writes layouts, and what their instances are for, into a plan's nodes. It does not choose the layouts.

use itertools::Itertools;

use super::{InstancePurpose, layouts::Layout, supply::GpuSupply, units};
use crate::{
    error::{Error, Result},
    hardware::{Catalog, FULL, Gpu, PerProfile},
    model::{
        plan::{Assignment, PlannedGpu, PlannedInstance, PlannedNode, TodaysLayout},
        site::{Node, NodeGpu},
    },
};

/// Refuses nodes with a GPU whose instances cannot coexist.
pub(crate) fn check(catalog: &Catalog, nodes: &[Node]) -> Result<()> {
    for node in nodes {
        if let Some(card) = node.gpus.iter().find(|card| is_impossible(catalog, card)) {
            let names = card.instances.iter().map(|(name, _)| name).join(", ");
            return Err(Error::Input(format!(
                "node {:?}, GPU {}: {} cannot hold {names}",
                node.name, card.index, card.model
            )));
        }
    }
    Ok(())
}

/// Whether the catalog shows that a GPU cannot hold its instances. The GPU is taken on trust if the catalog lacks its
/// model, one of its profiles or a profile's placements.
fn is_impossible(catalog: &Catalog, card: &NodeGpu) -> bool {
    let Some(gpu) = catalog.get(&card.model) else {
        return false;
    };
    let has_placements = |name: &str| {
        gpu.profile(name)
            .is_some_and(|profile| !profile.starts.is_empty())
    };
    card.instances.iter().all(|(name, _)| has_placements(name))
        && units::todays_layout(gpu, card).is_none()
}

fn spare_instance(profile: &str, start: u32) -> PlannedInstance {
    PlannedInstance {
        profile: profile.into(),
        start,
        assignment: Assignment::default(),
        spare: true,
    }
}

/// A layout's MIG instances, none of which is for anything yet. A whole GPU has none.
fn spare_instances(gpu: &Gpu, layout: &Layout) -> Vec<PlannedInstance> {
    layout
        .instances
        .iter()
        .filter(|instance| instance.profile != gpu.whole())
        .map(|instance| spare_instance(&gpu[instance.profile].name, instance.start))
        .collect()
}

/// A GPU's instances at their placements. None if its model or its layout is not understood.
fn placed_instances(catalog: &Catalog, card: &NodeGpu) -> Option<Vec<PlannedInstance>> {
    let gpu = catalog.get(&card.model)?;
    let layout = units::todays_layout(gpu, card)?;
    Some(spare_instances(gpu, &layout))
}

/// A GPU's instances as they are listed. One whose start is not known gets its position in the list instead.
fn listed_instances(card: &NodeGpu) -> Vec<PlannedInstance> {
    (0..)
        .zip(&card.instances)
        .map(|(position, (name, start))| spare_instance(name, start.unwrap_or(position)))
        .collect()
}

/// A GPU that the plan neither uses nor changes. If it has MIG on and its layout is not understood, it is marked as
/// unplannable.
fn gpu_as_it_is(catalog: &Catalog, card: &NodeGpu) -> PlannedGpu {
    let placed = placed_instances(catalog, card);
    PlannedGpu {
        index: card.index,
        model: card.model.clone(),
        mig_enabled: card.mig_enabled,
        used: false,
        reserved: false,
        changed: false,
        is_unplannable: card.mig_enabled && placed.is_none(),
        assignment: Assignment::default(),
        instances: placed.unwrap_or_else(|| listed_instances(card)),
        today: None,
    }
}

/// A node that the plan neither uses nor changes.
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

/// Gives a GPU a layout, and records what it has today. A GPU that has the same profiles already is left as it is,
/// wherever they are placed.
fn cut(card: &mut PlannedGpu, gpu: &Gpu, layout: &Layout) {
    let new_profiles = layout
        .each_profile()
        .map(|profile| gpu[profile].name.as_str());
    if new_profiles
        .sorted()
        .eq(card.profiles().into_iter().sorted())
    {
        return;
    }
    card.today = Some(TodaysLayout {
        mig_enabled: card.mig_enabled,
        instances: std::mem::take(&mut card.instances),
    });
    card.instances = spare_instances(gpu, layout);
    card.mig_enabled = !layout.is_whole(gpu);
    card.changed = true;
}

/// Gives a whole GPU, or each of a GPU's instances, the purpose that `next_purpose` has for its profile's name.
/// Whatever gets None stays a spare.
fn assign(card: &mut PlannedGpu, mut next_purpose: impl FnMut(&str) -> Option<InstancePurpose>) {
    if !card.mig_enabled
        && let Some(purpose) = next_purpose(FULL)
    {
        card.reserved = purpose.reserved;
        card.used = !purpose.reserved;
        card.assignment = purpose.into();
    }
    for instance in &mut card.instances {
        if let Some(purpose) = next_purpose(&instance.profile) {
            instance.spare = false;
            instance.assignment = purpose.into();
            card.used = true;
        }
    }
}

/// Cuts each of the supply's units that has a layout, and gives the instances their purposes in order.
/// Returns the purposes for which no instance was left.
pub(super) fn apply(
    nodes: &mut [PlannedNode],
    supply: GpuSupply,
    layouts: &[Option<Layout>],
    mut purposes: PerProfile<Vec<InstancePurpose>>,
) -> PerProfile<Vec<InstancePurpose>> {
    let gpu = supply.gpu;
    for profile in gpu.ids() {
        // Purposes are popped from the end, and the first must go first.
        purposes[profile].reverse();
    }
    for (unit, layout) in supply.units.iter().zip(layouts) {
        let Some(layout) = layout else {
            continue;
        };
        for at in &unit.gpus {
            let card = &mut nodes[at.node].gpus[at.position];
            cut(card, gpu, layout);
            assign(card, |name| purposes[gpu.id(name)?].pop());
        }
    }
    purposes
}
