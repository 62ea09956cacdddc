//! Makes a Site from a listing: groups its nodes into places, and their devices into offers.

pub(crate) mod models;
mod planned;
pub(crate) mod read;

use std::{collections::BTreeMap, hash::BuildHasher, sync::Arc};

use foldhash::quality::FixedState;
use itertools::Itertools;

use super::{Scheduler, kubernetes::Kubernetes, slurm::Slurm, traits::ListedNodes};
use crate::model::{
    Site,
    site::{Devices, Index, Listing, Node, NodeGpu, Offer, Place, ResourceKind, Spelling, Taint},
};

impl ResourceKind {
    pub fn scheduler(self) -> Option<Scheduler> {
        match self {
            Self::Unlisted => None,
            Self::Gres => Some(Scheduler::Slurm),
            Self::Resource | Self::Claim => Some(Scheduler::Kubernetes),
        }
    }

    /// None for nodes that no scheduler has listed.
    fn listed_by(self) -> Option<&'static dyn ListedNodes> {
        match self {
            Self::Unlisted => None,
            Self::Gres => Some(&Slurm),
            Self::Resource | Self::Claim => Some(&Kubernetes),
        }
    }
}

/// What the nodes of one place have in common. It does not change when they are cut anew.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Access {
    is_kept: bool,
    resource_kind: ResourceKind,
    reached_by: Vec<String>,
    taints: Vec<Taint>,
    has_one_profile: bool,
}

impl Access {
    fn to(node: &Node, listing: &Listing, spelling: &Spelling) -> Self {
        Self {
            is_kept: node.kept_for.is_some(),
            resource_kind: node.resource_kind,
            reached_by: node
                .resource_kind
                .listed_by()
                .map(|scheduler| scheduler.reached_by(node, listing, spelling))
                .unwrap_or_default(),
            taints: node.taints.clone(),
            has_one_profile: node.has_one_profile,
        }
    }

    /// Whether one request for a whole GPU can land on the nodes of both. A pod need not name a node pool.
    fn overlaps(&self, other: &Self) -> bool {
        let shares_partition = self
            .reached_by
            .iter()
            .any(|name| other.reached_by.contains(name));
        (self.is_kept, self.resource_kind) == (other.is_kept, other.resource_kind)
            && (shares_partition || self.resource_kind != ResourceKind::Gres)
    }
}

fn numbered<T>(places: BTreeMap<Access, T>) -> Vec<(Place, T)> {
    let first_shared = places
        .keys()
        .map(|access| places.keys().position(|other| other.overlaps(access)))
        .collect_vec();
    let place = |number: usize| Place {
        number,
        first_shared: first_shared[number].unwrap_or(number),
    };
    places
        .into_values()
        .enumerate()
        .map(|(number, members)| (place(number), members))
        .collect()
}

fn larger(a: Option<f64>, b: Option<f64>) -> Option<f64> {
    a.into_iter().chain(b).reduce(f64::max)
}

impl Offer {
    fn first_on(node: &Node, devices: &Devices, place: Place) -> Self {
        Self {
            resource_kind: node.resource_kind,
            ask: devices.ask.clone(),
            gpu: devices.gpu.clone(),
            profile: devices.profile.clone(),
            place,
            partitions_of_all: node.partitions.iter().cloned().collect(),
            labels: node.labels.clone(),
            taints: node.taints.clone(),
            has_one_profile: node.has_one_profile,
            kept_for: node.kept_for,
            ..Self::default()
        }
    }

    fn add(&mut self, node: &Node, devices: &Devices) {
        (self.nodes, self.count) = (self.nodes + 1, self.count + devices.count);
        self.partitions.extend(node.partitions.iter().cloned());
        self.partitions_of_all
            .retain(|name| node.partitions.contains(name));
        self.labels
            .retain(|key, value| node.labels.get(key) == Some(value));
        self.labels_of_any.extend(node.labels.clone());
        self.memory_mib = self.memory_mib.into_iter().chain(devices.memory_mib).min();
        self.is_unsettled |= devices.is_unsettled;
        self.names_no_model |= devices.names_no_model;
        self.note = self.note.take().or_else(|| devices.note.clone());
        if !node.is_out {
            self.healthy += devices.count;
            self.cpus = larger(self.cpus, node.cpus);
            self.host_memory_mib = larger(self.host_memory_mib, node.memory_mib);
        }
    }
}

/// Also returns each node's offers.
fn offers(listing: &Listing, spelling: &Spelling) -> (Vec<Offer>, Vec<Vec<usize>>) {
    let mut by_model = BTreeMap::<_, BTreeMap<Access, Vec<_>>>::new();
    for (at, node) in listing.nodes.iter().enumerate() {
        for devices in &node.devices {
            by_model
                .entry(&devices.gpu)
                .or_default()
                .entry(Access::to(node, listing, spelling))
                .or_default()
                .push((at, devices));
        }
    }
    let (mut offers, mut of_nodes) = (Vec::new(), vec![Vec::new(); listing.nodes.len()]);
    for (place, mut members) in by_model.into_values().flat_map(numbered) {
        members.sort_by_key(|(_, devices)| (&devices.profile, &devices.ask));
        for alike in members.chunk_by(|(_, a), (_, b)| (&a.profile, &a.ask) == (&b.profile, &b.ask))
        {
            let mut offer = Offer::first_on(&listing.nodes[alike[0].0], alike[0].1, place);
            for (at, devices) in alike {
                offer.add(&listing.nodes[*at], devices);
                of_nodes[*at].push(offers.len());
            }
            offers.push(offer);
        }
    }
    (offers, of_nodes)
}

/// Whether a GPU is busy, and when it was seen, change no decision.
fn fingerprint(listing: &Listing, offers: &[Offer]) -> u64 {
    let nodes = listing
        .nodes
        .iter()
        .map(|node| (&node.name, &node.devices, node.is_out))
        .collect_vec();
    FixedState::default().hash_one((
        nodes,
        &listing.quotas,
        format!("{offers:?}{:?}", listing.partitions),
    ))
}

impl Site {
    pub fn new(mut listing: Listing, spelling: Spelling) -> Self {
        let mut nodes = std::mem::take(&mut listing.nodes);
        for node in &mut nodes {
            match node.resource_kind.listed_by() {
                Some(scheduler) => scheduler.judge_node(node, &listing, &spelling),
                None => node.devices = node.counted_devices(),
            }
        }
        listing.nodes = nodes;
        let (offers, of_nodes) = offers(&listing, &spelling);
        Self {
            scheduler: offers
                .iter()
                .filter_map(|offer| offer.resource_kind.scheduler())
                .all_equal_value()
                .ok()
                .map(Scheduler::name),
            index: Arc::new(Index::new(&listing.nodes, of_nodes, &offers)),
            fingerprint: fingerprint(&listing, &offers),
            offers: Arc::new(offers),
            listing: Arc::new(listing),
            spelling,
        }
    }

    /// With another listing, and the same word from the operator.
    pub fn relisted(&self, listing: Listing) -> Self {
        let site = Self::new(listing, self.spelling.clone());
        Self {
            scheduler: site.scheduler.or(self.scheduler),
            ..site
        }
    }

    pub fn with_nodes(&self, nodes: Vec<Node>) -> Self {
        let Listing {
            partitions,
            quotas,
            source,
            seen_at,
            ..
        } = &*self.listing;
        self.relisted(Listing {
            nodes,
            partitions: partitions.clone(),
            quotas: quotas.clone(),
            source: *source,
            seen_at: *seen_at,
        })
    }

    /// Whether a node's scheduler can offer a profile on it.
    pub fn can_offer(node: &Node, profile: &crate::hardware::Profile) -> bool {
        node.resource_kind
            .listed_by()
            .is_none_or(|scheduler| scheduler.can_offer(node, profile))
    }

    /// A node as its scheduler would list it with these GPUs.
    pub fn recut(&self, node: &Node, gpus: Vec<NodeGpu>) -> Node {
        let mut cut = Node {
            gpus,
            ..node.clone()
        };
        cut.devices = cut.counted_devices();
        self.respelt(cut, node)
    }

    /// `changed`, with each of its devices asked for as its scheduler would now have it.
    pub fn respelt(&self, mut changed: Node, today: &Node) -> Node {
        if let Some(scheduler) = today.resource_kind.listed_by() {
            scheduler.spell_devices(&mut changed, today, self);
        }
        changed
    }
}
