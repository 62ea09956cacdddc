//! Writes layouts, and what their instances are for, into a plan's nodes.

use itertools::Itertools;

use super::{Purpose, layouts::Layout, supply::Unit, units};
use crate::{
    error::{Error, Result},
    hardware::{Catalog, FULL, Gpu, PerProfile},
    model::{
        fleet::{Node, NodeGpu},
        plan::{Assignment, PlannedGpu, PlannedInstance, PlannedNode, Today},
    },
};

/// Refuses a typed layout that cannot exist. One whose placements the catalog lacks is taken on trust.
pub(crate) fn check(catalog: &Catalog, nodes: &[Node]) -> Result<()> {
    for (node, own) in nodes.iter().flat_map(|node| node.gpus.iter().map(move |own| (node, own))) {
        let Some(gpu) = catalog.get(&own.model) else { continue };
        let has_placements =
            |(name, _): &(String, _)| gpu.profile(name).is_some_and(|profile| !profile.starts.is_empty());
        if own.instances.iter().all(has_placements) && units::today(gpu, own).is_none() {
            let names = own.instances.iter().map(|(name, _)| name).join(", ");
            return Err(Error::Input(format!(
                "node {:?}, GPU {}: {} cannot hold {names}",
                node.name, own.index, own.model
            )));
        }
    }
    Ok(())
}

fn spare(profile: &str, start: u32) -> PlannedInstance {
    PlannedInstance { profile: profile.into(), start, assignment: Assignment::default(), spare: true }
}

fn spare_instances(gpu: &Gpu, layout: &Layout) -> Vec<PlannedInstance> {
    let instances = layout.0.iter().filter(|(profile, _)| *profile != gpu.whole());
    instances.map(|&(profile, start)| spare(&gpu[profile].name, start)).collect()
}

fn gpu_as_it_is(catalog: &Catalog, own: &NodeGpu) -> PlannedGpu {
    let understood = catalog.get(&own.model).and_then(|gpu| Some(spare_instances(gpu, &units::today(gpu, own)?)));
    let as_listed =
        || own.instances.iter().zip(0..).map(|((name, start), at)| spare(name, start.unwrap_or(at))).collect();
    PlannedGpu {
        index: own.index,
        model: own.model.clone(),
        mig_enabled: own.mig_enabled,
        used: false,
        reserved: false,
        changed: false,
        is_unplannable: own.mig_enabled && understood.is_none(),
        assignment: Assignment::default(),
        instances: understood.unwrap_or_else(as_listed),
        today: None,
    }
}

pub(super) fn as_it_is(catalog: &Catalog, node: &Node) -> PlannedNode {
    let gpus = node.gpus.iter().map(|own| gpu_as_it_is(catalog, own)).collect();
    PlannedNode { name: node.name.clone(), cpus: node.cpus, memory_mib: node.memory_mib, gpus }
}

impl From<Purpose> for Assignment {
    fn from(Purpose { workload, setting, .. }: Purpose) -> Self {
        Self {
            workload,
            batch_size: setting.and_then(|s| s.batch_size),
            clients: setting.map(|s| s.clients),
            sharing: setting.and_then(|s| s.sharing),
        }
    }
}

fn cut(own: &mut PlannedGpu, gpu: &Gpu, layout: &Layout) {
    let profiles = layout.0.iter().map(|(profile, _)| gpu[*profile].name.as_str());
    if !profiles.sorted().eq(own.profiles().into_iter().sorted()) {
        let instances = std::mem::replace(&mut own.instances, spare_instances(gpu, layout));
        own.today = Some(Today { mig_enabled: own.mig_enabled, instances });
        (own.changed, own.mig_enabled) = (true, !layout.is_whole(gpu));
    }
}

fn assign(own: &mut PlannedGpu, mut take: impl FnMut(&str) -> Option<Purpose>) {
    if let Some(purpose) = (!own.mig_enabled).then(|| take(FULL)).flatten() {
        (own.reserved, own.used, own.assignment) = (purpose.reserved, !purpose.reserved, purpose.into());
    }
    for instance in &mut own.instances {
        if let Some(purpose) = take(&instance.profile) {
            (instance.spare, instance.assignment, own.used) = (false, purpose.into(), true);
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
    for (unit, layout) in units.iter().zip(layouts).filter_map(|(unit, layout)| Some((unit, layout.as_ref()?))) {
        for &(node, position) in &unit.gpus {
            let own = &mut nodes[node].gpus[position];
            cut(own, gpu, layout);
            assign(own, |name| purposes[gpu.id(name)?].pop());
        }
    }
    purposes
}
