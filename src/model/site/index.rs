//! Finds a site's nodes and offers by name, so that a large site need not be searched.
//!
//! This module keeps only positions, and does not know whether an offer is healthy or open to a job.

use foldhash::HashMap;

use super::{Node, Offer};

/// Positions in a site's lists of nodes and offers. Looking up an unknown name gives no offers.
#[derive(Debug, Default)]
pub(crate) struct OfferIndex {
    by_node: HashMap<String, IndexedNode>,
    by_partition: HashMap<String, Vec<usize>>,
    by_model_and_profile: HashMap<String, HashMap<String, Vec<usize>>>,
}

/// A node's position in the listing, and the positions of its offers.
#[derive(Debug)]
struct IndexedNode {
    position: usize,
    offers: Vec<usize>,
}

impl OfferIndex {
    /// `offers_of_nodes` has, for each node, the positions of its offers in `offers`.
    pub fn new(nodes: &[Node], offers_of_nodes: Vec<Vec<usize>>, offers: &[Offer]) -> Self {
        let mut index = Self::default();
        for (position, (node, offers)) in nodes.iter().zip(offers_of_nodes).enumerate() {
            index
                .by_node
                .insert(node.name.clone(), IndexedNode { position, offers });
        }
        for (position, offer) in offers.iter().enumerate() {
            index.add_offer(position, offer);
        }
        index
    }

    fn add_offer(&mut self, position: usize, offer: &Offer) {
        for partition in &offer.partitions {
            let in_partition = self.by_partition.entry(partition.clone()).or_default();
            in_partition.push(position);
        }
        let Some(model) = &offer.gpu else {
            return;
        };
        // The site has the model even if the offer's profile is not settled.
        let by_profile = self.by_model_and_profile.entry(model.clone()).or_default();
        if let Some(profile) = &offer.profile {
            by_profile
                .entry(profile.clone())
                .or_default()
                .push(position);
        }
    }

    pub(super) fn has_model(&self, model: &str) -> bool {
        self.by_model_and_profile.contains_key(model)
    }

    pub(super) fn position_of_node(&self, node: &str) -> Option<usize> {
        Some(self.by_node.get(node)?.position)
    }

    pub(super) fn offers_on(&self, node: &str) -> &[usize] {
        self.by_node.get(node).map_or(&[], |node| &node.offers)
    }

    pub(super) fn offers_in(&self, partition: &str) -> &[usize] {
        self.by_partition.get(partition).map_or(&[], Vec::as_slice)
    }

    pub(super) fn offers_with(&self, model: &str, profile: &str) -> &[usize] {
        let Some(by_profile) = self.by_model_and_profile.get(model) else {
            return &[];
        };
        by_profile.get(profile).map_or(&[], Vec::as_slice)
    }
}
