//! The nodes of a Site that a plan may cut.

use std::{
    collections::BTreeMap,
    sync::atomic::AtomicBool,
    time::{Duration, Instant},
};

use itertools::Itertools;

use super::{Effort, Need, Purpose, packing, solver::Budget, supply::Supply, units};
use crate::{
    hardware::{Catalog, Gpu},
    model::{
        Site,
        display::{show_count, show_some},
        plan::Plan,
        site::{Devices, Node, NodeGpu, Offer},
    },
};

const UNPLACED: &str = "with slices whose placements the catalog lacks";

/// A site's nodes, as a plan sees them.
#[derive(Default)]
pub(crate) struct Fleet {
    /// Each has its `gpus`.
    pub nodes: Vec<Node>,
    /// The offers of the other nodes.
    pub left_alone: Vec<Offer>,
    pub notes: Vec<String>,
}

/// The fewest GPUs that hold a node's devices. A listing does not say which GPU has which.
fn fewest_gpus(gpu: &Gpu, devices: &[Devices]) -> Option<Vec<NodeGpu>> {
    let need = |devices: &Devices| {
        let profile = gpu
            .id(devices.profile.as_deref()?)
            .filter(|profile| gpu[*profile].can_be_placed())?;
        Some(Need::Instances {
            count: devices.count,
            profiles: vec![profile],
            purpose: Purpose::default(),
        })
    };
    let needs: Vec<_> = devices.iter().map(need).collect::<Option<_>>()?;
    let units = units::unlimited(devices.iter().map(|devices| devices.count).sum(), 1, false);
    let never = AtomicBool::new(false);
    let effort = Effort::new(Instant::now() + Duration::from_secs(60), &never);
    let budget = Budget {
        deadline: effort.deadline(),
        relaxations: usize::MAX,
        must_answer: true,
    };
    let mut packed = packing::pack(
        Supply {
            gpu,
            units: &units,
            fillers: &[],
            is_real: false,
        },
        &needs,
        budget,
    );
    let mut cards = Vec::new();
    for layout in packed
        .layouts
        .iter()
        .flatten()
        .sorted_by_key(|layout| !layout.is_whole(gpu))
    {
        let exists = layout
            .0
            .iter()
            .filter(|(profile, _)| packed.purposes[*profile].pop().is_some());
        cards.push(NodeGpu::holding(
            &gpu.name,
            &exists
                .map(|(profile, _)| gpu[*profile].name.as_str())
                .collect_vec(),
        ));
    }
    Some(
        (0..)
            .zip(cards)
            .map(|(index, card)| NodeGpu { index, ..card })
            .collect(),
    )
}

impl Fleet {
    pub fn of(site: &Site, catalog: &Catalog) -> Self {
        let (mut fleet, mut others) = (Self::default(), BTreeMap::<&str, Vec<&str>>::new());
        let mut packed = foldhash::HashMap::<&[Devices], Option<Vec<NodeGpu>>>::default();
        for node in site.nodes() {
            let pack = || {
                fewest_gpus(
                    catalog.get(node.devices.first()?.gpu.as_deref()?)?,
                    &node.devices,
                )
            };
            let gpus = match node.why_left_alone() {
                Some(why) => Err(why),
                None if node.gpus.is_empty() => packed
                    .entry(&node.devices)
                    .or_insert_with(pack)
                    .clone()
                    .ok_or(UNPLACED),
                None => Ok(node.gpus.clone()),
            };
            match gpus {
                Ok(gpus) => fleet.add(node, gpus, site),
                Err(why) => {
                    others.entry(why).or_default().push(&node.name);
                    fleet.leave_alone(node, site);
                }
            }
        }
        let note = |(why, names): (&str, Vec<&str>)| {
            format!(
                "The plan leaves alone {} {why}: {}",
                show_count(names.len(), "node"),
                show_some(names.iter(), ", ")
            )
        };
        fleet.notes = others.into_iter().map(note).collect();
        fleet
    }

    fn add(&mut self, node: &Node, gpus: Vec<NodeGpu>, site: &Site) {
        let placed = |card: NodeGpu| NodeGpu {
            place: site.place_of(&node.name, &card.model).unwrap_or_default(),
            ..card
        };
        self.nodes.push(Node {
            gpus: gpus.into_iter().map(placed).collect(),
            ..node.clone()
        });
    }

    fn leave_alone(&mut self, node: &Node, site: &Site) {
        for devices in node.devices.iter().filter(|_| !node.is_out) {
            let Some(place) = devices
                .gpu
                .as_deref()
                .and_then(|model| site.place_of(&node.name, model))
            else {
                continue;
            };
            let (gpu, profile) = (devices.gpu.clone(), devices.profile.clone());
            self.left_alone.push(Offer {
                gpu,
                profile,
                place,
                healthy: devices.count,
                ..Offer::default()
            });
        }
    }
}

/// A site that has every profile wherever `nodes` could be cut. What a job can get there, it can get after a recut.
pub(crate) fn with_every_profile(
    site: &Site,
    nodes: &[Node],
    gpu_of: impl Fn(&str) -> Gpu,
) -> Site {
    let cards = nodes
        .iter()
        .flat_map(|node| node.gpus.iter().map(move |card| (node, card)));
    let mut all = site.nodes().to_vec();
    for (node, first) in cards.unique_by(|(_, card)| (&card.model, card.place)) {
        for profile in gpu_of(&first.model)
            .profiles
            .iter()
            .filter(|profile| Site::can_offer(node, profile))
        {
            let cut = site.recut(node, vec![NodeGpu::holding(&first.model, &[&profile.name])]);
            all.push(Node {
                name: format!("{} as {} {}", node.name, first.model, profile.name),
                ..cut
            });
        }
    }
    site.with_nodes(all)
}

/// Marks the nodes of which only the counts are known.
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
