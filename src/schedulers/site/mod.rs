//! Makes a Site from a listing. What is particular to one scheduler's nodes is asked of it through [`ListedNodes`].

pub(crate) mod models;
mod offers;
mod planned;
pub(crate) mod read;

use std::{hash::BuildHasher, sync::Arc};

use foldhash::quality::FixedState;
use itertools::Itertools;
use offers::ListedOffers;

use super::{Scheduler, kubernetes::Kubernetes, slurm::Slurm, traits::ListedNodes};
use crate::{
    hardware::Profile,
    model::{
        Site,
        site::{Node, NodeGpu, Offer, OfferIndex, ResourceKind, SiteListing, Spelling},
    },
};

/// Returns the scheduler whose jobs ask for devices in this way. None for nodes that no scheduler has listed.
pub(super) fn scheduler_of(resource_kind: ResourceKind) -> Option<Scheduler> {
    match resource_kind {
        ResourceKind::Unlisted => None,
        ResourceKind::Gres => Some(Scheduler::Slurm),
        ResourceKind::Resource | ResourceKind::Claim => Some(Scheduler::Kubernetes),
    }
}

/// Returns the rules for nodes of this kind. None for nodes that no scheduler has listed.
fn listed_by(resource_kind: ResourceKind) -> Option<&'static dyn ListedNodes> {
    match resource_kind {
        ResourceKind::Unlisted => None,
        ResourceKind::Gres => Some(&Slurm),
        ResourceKind::Resource | ResourceKind::Claim => Some(&Kubernetes),
    }
}

/// Returns the name of the scheduler that lists the offers. None if no scheduler does, or if several do.
fn only_scheduler(offers: &[Offer]) -> Option<&'static str> {
    let mut schedulers = offers
        .iter()
        .filter_map(|offer| scheduler_of(offer.resource_kind));
    schedulers.all_equal_value().ok().map(Scheduler::name)
}

/// Hashes all of a listing that a decision reads. That leaves out whether a GPU is busy, and when it was seen.
fn fingerprint(listing: &SiteListing, offers: &[Offer]) -> u64 {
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
    pub fn new(mut listing: SiteListing, spelling: Spelling) -> Self {
        let mut nodes = std::mem::take(&mut listing.nodes);
        for node in &mut nodes {
            match listed_by(node.resource_kind) {
                Some(scheduler) => scheduler.judge_node(node, &listing, &spelling),
                None => node.devices = node.counted_devices(),
            }
        }
        listing.nodes = nodes;
        let ListedOffers { offers, of_nodes } = ListedOffers::of(&listing, &spelling);
        Self {
            scheduler: only_scheduler(&offers),
            index: Arc::new(OfferIndex::new(&listing.nodes, of_nodes, &offers)),
            fingerprint: fingerprint(&listing, &offers),
            offers: Arc::new(offers),
            listing: Arc::new(listing),
            spelling,
        }
    }

    /// Returns the Site of another listing. The operator's spellings stay, and so does the scheduler unless the listing
    /// names one.
    pub fn relisted(&self, listing: SiteListing) -> Self {
        let site = Self::new(listing, self.spelling.clone());
        Self {
            scheduler: site.scheduler.or(self.scheduler),
            ..site
        }
    }

    /// Returns this Site with other nodes. Its partitions and quotas stay.
    pub fn with_nodes(&self, nodes: Vec<Node>) -> Self {
        let SiteListing {
            partitions,
            quotas,
            source,
            seen_at,
            ..
        } = &*self.listing;
        self.relisted(SiteListing {
            nodes,
            partitions: partitions.clone(),
            quotas: quotas.clone(),
            source: *source,
            seen_at: *seen_at,
        })
    }

    /// Whether a node's scheduler can offer a profile on it.
    pub fn can_offer(node: &Node, profile: &Profile) -> bool {
        listed_by(node.resource_kind).is_none_or(|scheduler| scheduler.can_offer(node, profile))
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

    /// Returns the node `changed`, with each device named as its scheduler would offer it. `today` is the listed node.
    pub fn respelt(&self, mut changed: Node, today: &Node) -> Node {
        if let Some(scheduler) = listed_by(today.resource_kind) {
            scheduler.spell_devices(&mut changed, today, self);
        }
        changed
    }
}
