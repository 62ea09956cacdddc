//! Writes layouts, and what their instances are for, into a plan's nodes. It does not choose the layouts.

use itertools::Itertools;

use super::{InstancePurpose, layouts::Layout, supply::GpuSupply, units};
use crate::{
    error::{Error, Result},
    hardware::{Catalog, FULL, Gpu, PerProfile},
    model::{
        plan::{Assignment, LeftAsIs, PlannedGpu, PlannedInstance, PlannedNode, TodaysLayout},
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

/// Returns a layout's MIG instances, each marked as a spare that no workload has yet. A whole GPU has none.
fn spare_instances(gpu: &Gpu, layout: &Layout) -> Vec<PlannedInstance> {
    layout
        .instances
        .iter()
        .filter(|instance| instance.profile != gpu.whole())
        .map(|instance| spare_instance(&gpu[instance.profile].name, instance.start))
        .collect()
}

/// Returns a GPU's instances at their placements, each marked as a spare. Returns None if the catalog lacks its model
/// or one of its profiles, or if the instances cannot coexist.
fn placed_instances(catalog: &Catalog, card: &NodeGpu) -> Option<Vec<PlannedInstance>> {
    let gpu = catalog.get(&card.model)?;
    let layout = units::todays_layout(gpu, card)?;
    Some(spare_instances(gpu, &layout))
}

/// Returns a GPU's instances as they are listed, each marked as a spare. One whose start is not known gets its position
/// in the list as its start.
fn listed_instances(card: &NodeGpu) -> Vec<PlannedInstance> {
    (0..)
        .zip(&card.instances)
        .map(|(position, (name, start))| spare_instance(name, start.unwrap_or(position)))
        .collect()
}

/// Returns a GPU's entry for a plan that neither uses nor changes it. If the catalog cannot place its instances, they
/// are kept as listed, and a GPU with MIG on is then left as it is.
fn gpu_as_it_is(catalog: &Catalog, card: &NodeGpu) -> PlannedGpu {
    let placed = placed_instances(catalog, card);
    let mut left_as_is = None;
    if card.mig_enabled && placed.is_none() {
        left_as_is = Some(LeftAsIs::UnknownLayout);
    }
    PlannedGpu {
        index: card.index,
        model: card.model.clone(),
        mig_enabled: card.mig_enabled,
        used: false,
        reserved: false,
        changed: false,
        not_needed: false,
        left_as_is,
        assignment: Assignment::default(),
        instances: placed.unwrap_or_else(|| listed_instances(card)),
        today: None,
    }
}

/// Returns a node's entry for a plan that neither uses nor changes it.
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
        // `fleet::mark_inferred` sets this once the plan is made.
        is_inferred: false,
        gpus,
    }
}

/// Gives a GPU a layout, marks it as changed, and saves its old layout in `today`. A GPU that has the same profiles
/// already is left as it is, wherever they are placed.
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
    let mut instances = std::mem::take(&mut card.instances);
    for instance in &mut instances {
        // The plan does not judge which of the slices that it replaces are filler.
        instance.spare = false;
    }
    card.today = Some(TodaysLayout {
        mig_enabled: card.mig_enabled,
        instances,
    });
    card.instances = spare_instances(gpu, layout);
    card.mig_enabled = !layout.is_whole(gpu);
    card.changed = true;
}

/// Asks `next_purpose`, by profile name, what a whole GPU or each of a GPU's instances is for, and records the answer.
/// The GPU is then marked as used, or as reserved if that is its purpose. Whatever gets None stays a spare.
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

/// Gives the GPUs of each of the supply's units their entry of `layouts`, and hands each profile's `purposes` (what an
/// instance is for) to its instances, in order. A unit whose entry is None is left as it is. Returns the purposes for
/// which no instance was left.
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
