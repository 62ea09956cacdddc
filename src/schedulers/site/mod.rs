//! Makes a Site from a listing. This module must not know one scheduler's rules for its nodes, which it asks for
//! through [`ListedNodes`].

pub(crate) mod models;
mod offers;
pub(crate) mod planned;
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
        site::{Node, NodeGpu, Offer, OfferIndex, ResourceKind, SiteListing, SiteSpelling},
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
        listing.moves_pending_jobs,
        format!("{offers:?}{:?}", listing.partitions),
    ))
}

/// Makes the Site of a listing: judges each node as its scheduler would, and gathers the offers.
pub(crate) fn from_listing(mut listing: SiteListing, spelling: SiteSpelling) -> Site {
    let mut nodes = std::mem::take(&mut listing.nodes);
    for node in &mut nodes {
        match listed_by(node.resource_kind) {
            Some(scheduler) => scheduler.judge_node(node, &listing, &spelling),
            None => node.devices = node.counted_devices(),
        }
    }
    listing.nodes = nodes;
    let ListedOffers { offers, of_nodes } = ListedOffers::of(&listing, &spelling);
    Site {
        scheduler: only_scheduler(&offers),
        index: Arc::new(OfferIndex::new(&listing.nodes, of_nodes, &offers)),
        fingerprint: fingerprint(&listing, &offers),
        offers: Arc::new(offers),
        listing: Arc::new(listing),
        spelling,
    }
}

/// Returns the Site of another listing. The operator's spellings of `site` stay, and so does its scheduler unless the
/// listing names one.
pub(crate) fn relisted(site: &Site, listing: SiteListing) -> Site {
    let new = from_listing(listing, site.spelling.clone());
    Site {
        scheduler: new.scheduler.or(site.scheduler),
        ..new
    }
}

/// Returns `site` with other nodes. Its partitions and quotas stay.
pub(crate) fn with_nodes(site: &Site, nodes: Vec<Node>) -> Site {
    let SiteListing {
        partitions,
        quotas,
        source,
        moves_pending_jobs,
        seen_at,
        ..
    } = &*site.listing;
    relisted(
        site,
        SiteListing {
            nodes,
            partitions: partitions.clone(),
            quotas: quotas.clone(),
            source: *source,
            moves_pending_jobs: *moves_pending_jobs,
            seen_at: *seen_at,
        },
    )
}

/// Returns `site` as it is once every node and device that is down, drained or cordoned has come back. A node stays
/// out of service if all its partitions are.
pub(crate) fn back_in_service(site: &Site) -> Site {
    if !site.nodes().iter().any(Node::is_partly_or_wholly_out) {
        return site.clone();
    }
    let mut nodes = site.nodes().to_vec();
    for node in &mut nodes {
        node.return_to_service();
    }
    with_nodes(site, nodes)
}

/// Whether a node's scheduler can offer a profile on it.
pub(crate) fn can_offer(node: &Node, profile: &Profile) -> bool {
    listed_by(node.resource_kind).is_none_or(|scheduler| scheduler.can_offer(node, profile))
}

/// A node as its scheduler would list it with these GPUs.
pub(crate) fn recut(site: &Site, node: &Node, gpus: Vec<NodeGpu>) -> Node {
    let mut cut = Node {
        gpus,
        ..node.clone()
    };
    cut.devices = cut.counted_devices();
    respelt(site, cut, node)
}

/// Returns the node `changed`, with each device named as its scheduler would offer it. `today` is the listed node.
pub(crate) fn respelt(site: &Site, mut changed: Node, today: &Node) -> Node {
    if let Some(scheduler) = listed_by(today.resource_kind) {
        scheduler.spell_devices(&mut changed, today, site);
    }
    changed
}
