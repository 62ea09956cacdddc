//! Sorts a site's nodes into those that a plan may cut and those that it leaves alone. It knows nothing of the demand.

use std::{
    collections::BTreeMap,
    sync::atomic::AtomicBool,
    time::{Duration, Instant},
};

use foldhash::HashMap;
use itertools::Itertools;

use super::{
    InstanceNeed, PlanEffort,
    packing::{self, Packing},
    solver::SolverBudget,
    supply::GpuSupply,
    units,
};
use crate::{
    hardware::{Catalog, Gpu},
    model::{
        Site,
        plan::{NodesLeftAlone, Plan},
        site::{DeviceGroup, Node, NodeExclusion, NodeGpu, Offer},
    },
    schedulers::site::{back_in_service, can_offer, recut, with_nodes},
};

/// Packing one node's devices is a tiny program, so this is only a last resort.
const TIME_TO_PACK_A_NODE: Duration = Duration::from_secs(60);

/// By name, the nodes that one plan may not cut although another might, and why.
pub(crate) type KeptNodes<'a> = HashMap<&'a str, NodeExclusion>;

/// A site's nodes, as a plan sees them.
#[derive(Default)]
pub(crate) struct Fleet {
    /// The nodes that a plan may cut, each with its `gpus` filled in.
    pub nodes: Vec<Node>,
    /// The offers of the other nodes, one for each node and kind of device. `count` includes the devices that are away
    /// for maintenance, and `healthy` does not.
    pub left_alone: Vec<Offer>,
    /// Which nodes are left alone, and why.
    pub exclusions: Vec<NodesLeftAlone>,
}

impl Fleet {
    /// Sorts a site's nodes into those that a plan may cut and those that it leaves alone. Where a listing only counts
    /// a node's devices, its GPUs are inferred, and the node is left alone if that cannot be done. So are the
    /// nodes that are `kept`.
    pub fn of(site: &Site, catalog: &Catalog, kept: &KeptNodes) -> Self {
        let mut fleet = Self::default();
        let site_in_service = back_in_service(site);
        let mut names_by_reason = BTreeMap::<NodeExclusion, Vec<String>>::new();
        // Most nodes of a site have the same devices, so each list of them is packed once.
        let mut inferred = HashMap::<&[DeviceGroup], Option<Vec<NodeGpu>>>::default();
        for node in site.nodes() {
            let exclusion = kept.get(node.name.as_str()).copied();
            let gpus = if let Some(why) = exclusion.or(node.why_left_alone()) {
                Err(why)
            } else if node.gpus.is_empty() {
                let gpus = inferred
                    .entry(&node.devices)
                    .or_insert_with(|| infer_gpus(catalog, &node.devices));
                gpus.clone().ok_or(NodeExclusion::UnknownPlacements)
            } else {
                Ok(node.gpus.clone())
            };
            match gpus {
                Ok(gpus) => fleet.add(node, gpus, site),
                Err(why) => {
                    let names = names_by_reason.entry(why).or_default();
                    names.push(node.name.clone());
                    fleet.leave_alone(node, &site_in_service);
                }
            }
        }
        for (why, nodes) in names_by_reason {
            let why = why.to_string();
            fleet.exclusions.push(NodesLeftAlone { why, nodes });
        }
        fleet
    }

    /// Adds a node that may be cut, with these `gpus`, and looks up each GPU's place on the site. A GPU for which the
    /// site has no place gets the default one.
    fn add(&mut self, node: &Node, mut gpus: Vec<NodeGpu>, site: &Site) {
        for card in &mut gpus {
            card.place = site.place_of(&node.name, &card.model).unwrap_or_default();
        }
        self.nodes.push(Node {
            gpus,
            ..node.clone()
        });
    }

    /// Adds the offers of a node that may not be cut. A node offers nothing if it is out even on `site_in_service`,
    /// because its partitions are. Neither do devices whose GPU model or place is not known.
    fn leave_alone(&mut self, node: &Node, site_in_service: &Site) {
        if site_in_service
            .node(&node.name)
            .is_none_or(|back| back.is_out)
        {
            return;
        }
        for devices in &node.devices {
            if let Some(model) = &devices.gpu
                && let Some(place) = site_in_service.place_of(&node.name, model)
            {
                let untainted = devices.count - devices.tainted;
                self.left_alone.push(Offer {
                    gpu: devices.gpu.clone(),
                    profile: devices.profile.clone(),
                    place,
                    count: devices.count,
                    healthy: if node.is_out { 0 } else { untainted },
                    ..Offer::default()
                });
            }
        }
    }

    /// For each node that moves to another partition if it is cut, makes its slices serve that partition's queue. While
    /// its GPUs are whole, they go on serving today's.
    pub fn place_slices_in_their_partitions(&mut self, site: &Site, gpu_of: impl Fn(&str) -> Gpu) {
        if self.nodes.iter().all(|node| node.slice_partition.is_none()) {
            return;
        }
        let any_recut = with_every_profile(site, &self.nodes, gpu_of);
        for node in &mut self.nodes {
            let Some(partition) = &node.slice_partition else {
                continue;
            };
            for card in &mut node.gpus {
                let mut offers = any_recut.offers_in(partition);
                if let Some(offer) = offers.find(|offer| offer.gpu.as_ref() == Some(&card.model)) {
                    card.place.number = offer.place.number;
                }
            }
        }
    }
}

/// Guesses a node's GPUs from a listing that only counts its devices: returns the fewest GPUs that hold them all,
/// taking all to be of the first device's model. Returns None if there are no devices, or if the model, a profile or a
/// profile's placements are not known.
fn infer_gpus(catalog: &Catalog, devices: &[DeviceGroup]) -> Option<Vec<NodeGpu>> {
    let model = devices.first()?.gpu.as_deref()?;
    let gpu = catalog.get(model)?;
    let mut needs = Vec::new();
    for alike in devices {
        let profile = gpu.id(alike.profile.as_deref()?)?;
        if !gpu[profile].can_be_placed() {
            return None;
        }
        needs.push(InstanceNeed::of_profile(profile, alike.count));
    }
    let one_for_each_device = devices.iter().map(|alike| alike.count).sum();
    let gpus_per_node = 1;
    let has_one_profile = false;
    let supply = GpuSupply {
        gpu,
        units: &units::made_up(one_for_each_device, gpus_per_node, has_one_profile),
        fillers: &[],
        is_real: false,
    };
    let never_cancelled = AtomicBool::new(false);
    let effort = PlanEffort::new(Instant::now() + TIME_TO_PACK_A_NODE, &never_cancelled);
    let packing = packing::pack(supply, &needs, SolverBudget::until(effort.deadline()));
    Some(gpus_without_spares(gpu, packing))
}

/// Returns the GPUs that a packing uses, whole ones first and numbered from 0, each with only the instances that were
/// asked for.
fn gpus_without_spares(gpu: &Gpu, mut packing: Packing) -> Vec<NodeGpu> {
    let whole_first = packing
        .layouts
        .iter()
        .flatten()
        .sorted_by_key(|layout| !layout.is_whole(gpu));
    let mut cards = Vec::new();
    for (index, layout) in (0..).zip(whole_first) {
        let mut names = Vec::new();
        for profile in layout.each_profile() {
            // Each instance that was asked for has one purpose.
            if packing.purposes[profile].pop().is_some() {
                names.push(gpu[profile].name.as_str());
            }
        }
        cards.push(NodeGpu {
            index,
            ..NodeGpu::holding(&gpu.name, &names)
        });
    }
    cards
}

/// Returns a copy of `site` with imaginary nodes added, which offer every profile that `nodes` could be cut to, to the
/// same jobs. If a job can get a profile on that copy, it can get it on the real site after a recut.
pub(crate) fn with_every_profile(
    site: &Site,
    nodes: &[Node],
    gpu_of: impl Fn(&str) -> Gpu,
) -> Site {
    let cards = nodes
        .iter()
        .flat_map(|node| node.gpus.iter().map(move |card| (node, card)));
    let mut all = site.nodes().to_vec();
    // The same jobs reach all GPUs of a model in one place, so one imaginary node for each profile is enough.
    let unlike = cards.unique_by(|(node, card)| (&card.model, card.place, &node.slice_partition));
    for (node, card) in unlike {
        for profile in &gpu_of(&card.model).profiles {
            if can_offer(node, profile) {
                let recut = recut(
                    site,
                    node,
                    vec![NodeGpu::holding(&card.model, &[&profile.name])],
                );
                all.push(Node {
                    name: format!("{} as {} {}", node.name, card.model, profile.name),
                    ..recut
                });
            }
        }
    }
    with_nodes(site, all)
}

/// Marks the planned nodes for which the site only counts devices, and adds a note if any of those changes.
/// A made-up node, which the site lacks, is not marked.
pub(crate) fn mark_inferred(plan: &mut Plan, site: &Site) {
    for node in &mut plan.nodes {
        node.is_inferred = site
            .node(&node.name)
            .is_some_and(|listed| listed.gpus.is_empty());
    }
    if plan
        .nodes
        .iter()
        .any(|node| node.is_inferred && node.is_changed())
    {
        plan.notes.push(
            "A listing does not say which GPU holds which slice, so apply each changed node's layout as a whole".into(),
        );
    }
}
