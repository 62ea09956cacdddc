//! Groups a listing's nodes into places, and their devices into offers. It knows no job and no workload.

use std::collections::BTreeMap;

use super::listed_by;
use crate::{
    model::site::{
        DeviceGroup, Node, Offer, Place, ResourceKind, SiteListing, SiteSpelling, Taint,
    },
    schedulers::known::combine_known,
};

/// What the nodes of one place have in common. It does not change when they are cut anew.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct PlaceKey {
    /// Comes first, so that a partition which a plan adds leaves today's places with their numbers.
    is_planned: bool,
    is_kept: bool,
    resource_kind: ResourceKind,
    reached_by: Vec<String>,
    taints: Vec<Taint>,
    has_one_profile: bool,
    is_cut_on_demand: bool,
}

impl PlaceKey {
    fn of(node: &Node, listing: &SiteListing, spelling: &SiteSpelling) -> Self {
        let reached_by = match listed_by(node.resource_kind) {
            Some(scheduler) => scheduler.reached_by(node, listing, spelling),
            None => Vec::new(),
        };
        Self {
            is_planned: node.is_in_slice_partition(),
            is_kept: node.kept_for.is_some(),
            resource_kind: node.resource_kind,
            reached_by,
            taints: node.taints.clone(),
            has_one_profile: node.has_one_profile,
            is_cut_on_demand: node.has_devices_cut_on_demand(),
        }
    }

    /// Whether one request for a whole GPU can land on the nodes of both places.
    fn overlaps(&self, other: &Self) -> bool {
        if self.is_kept != other.is_kept || self.resource_kind != other.resource_kind {
            return false;
        }
        // A Slurm job is always in a partition, while a pod need not name a node pool.
        if self.resource_kind != ResourceKind::Gres {
            return true;
        }
        self.reached_by
            .iter()
            .any(|partition| other.reached_by.contains(partition))
    }
}

/// One node's devices of one kind, which belong to one offer.
struct OfferMember<'a> {
    /// The node's position in the listing.
    node_index: usize,
    devices: &'a DeviceGroup,
}

impl<'a> OfferMember<'a> {
    /// Within one model and place, devices with the same profile and request make one offer. An unknown profile counts
    /// as a profile of its own, and sorts first.
    fn offer_key(&self) -> (Option<&'a str>, &'a str, bool) {
        (
            self.devices.profile.as_deref(),
            &self.devices.ask,
            self.devices.is_cut_on_demand,
        )
    }
}

/// The devices of one GPU model.
type DevicesByPlace<'a> = BTreeMap<PlaceKey, Vec<OfferMember<'a>>>;

/// All that a listing offers, and which nodes have each offer.
pub(super) struct ListedOffers {
    pub offers: Vec<Offer>,
    /// For each node of the listing, the positions of its offers.
    pub of_nodes: Vec<Vec<usize>>,
}

impl ListedOffers {
    pub fn of(listing: &SiteListing, spelling: &SiteSpelling) -> Self {
        let mut listed = Self {
            offers: Vec::new(),
            of_nodes: vec![Vec::new(); listing.nodes.len()],
        };
        for by_place in devices_by_model(listing, spelling).into_values() {
            let places = numbered_places(&by_place);
            for (place, mut in_place) in places.into_iter().zip(by_place.into_values()) {
                in_place.sort_by_key(OfferMember::offer_key);
                for alike in in_place.chunk_by(|a, b| a.offer_key() == b.offer_key()) {
                    listed.add_offer(alike, place, &listing.nodes);
                }
            }
        }
        listed
    }

    /// Makes one offer of `alike`, which is not empty.
    fn add_offer(&mut self, alike: &[OfferMember], place: Place, nodes: &[Node]) {
        let first = &alike[0];
        let mut offer = empty_offer(&nodes[first.node_index], first.devices, place);
        for member in alike {
            add_devices(&mut offer, &nodes[member.node_index], member.devices);
            self.of_nodes[member.node_index].push(self.offers.len());
        }
        self.offers.push(offer);
    }
}

/// Devices whose model is unknown make one group, which comes first.
fn devices_by_model<'a>(
    listing: &'a SiteListing,
    spelling: &SiteSpelling,
) -> BTreeMap<Option<&'a str>, DevicesByPlace<'a>> {
    let mut by_model = BTreeMap::<_, DevicesByPlace>::new();
    for (node_index, node) in listing.nodes.iter().enumerate() {
        for devices in &node.devices {
            by_model
                .entry(devices.gpu.as_deref())
                .or_default()
                .entry(PlaceKey::of(node, listing, spelling))
                .or_default()
                .push(OfferMember {
                    node_index,
                    devices,
                });
        }
    }
    by_model
}

/// Numbers one model's places in their order, and finds the first place that each overlaps.
fn numbered_places(by_place: &DevicesByPlace) -> Vec<Place> {
    let mut places = Vec::new();
    for (number, key) in by_place.keys().enumerate() {
        let first_overlap = by_place.keys().position(|other| other.overlaps(key));
        places.push(Place {
            number,
            // Slurm's nodes that are in no partition overlap no place, not even their own.
            first_shared: first_overlap.unwrap_or(number),
        });
    }
    places
}

/// Returns an offer that is like these devices, and has none counted yet.
fn empty_offer(node: &Node, devices: &DeviceGroup, place: Place) -> Offer {
    Offer {
        resource_kind: node.resource_kind,
        ask: devices.ask.clone(),
        gpu: devices.gpu.clone(),
        profile: devices.profile.clone(),
        place,
        partitions_of_all: node.partitions.iter().cloned().collect(),
        labels: node.labels.clone(),
        taints: node.taints.clone(),
        has_one_profile: node.has_one_profile,
        is_cut_on_demand: devices.is_cut_on_demand,
        kept_for: node.kept_for,
        ..Offer::default()
    }
}

fn add_devices(offer: &mut Offer, node: &Node, devices: &DeviceGroup) {
    offer.nodes += 1;
    offer.count += devices.count;
    offer.partitions.extend(node.partitions.iter().cloned());
    offer
        .partitions_of_all
        .retain(|name| node.partitions.contains(name));
    offer
        .labels
        .retain(|key, value| node.labels.get(key) == Some(value));
    offer.labels_of_any.extend(node.labels.clone());
    offer.memory_mib = combine_known(offer.memory_mib, devices.memory_mib, Ord::min);
    offer.is_unsettled |= devices.is_unsettled;
    offer.names_no_model |= devices.names_no_model;
    if offer.note.is_none() {
        offer.note.clone_from(&devices.note);
        offer.settled_by.clone_from(&devices.settled_by);
    }
    if !node.is_out {
        offer.healthy += devices.count - devices.tainted;
        offer.cpus = combine_known(offer.cpus, node.cpus, f64::max);
        offer.host_memory_mib = combine_known(offer.host_memory_mib, node.memory_mib, f64::max);
    }
}
