//! What the scheduler offers today.
//!
//! `schedulers::site` makes a [`Site`] from a listing, so this module knows no listing's format, and no workload.

mod age;
mod exclusion;
mod index;
mod listing;
mod node;
mod offer;
mod partition;

use std::{collections::BTreeMap, sync::Arc};

pub(crate) use age::SiteAge;
pub(crate) use exclusion::NodeExclusion;
pub(crate) use index::OfferIndex;
use itertools::Itertools;
pub(crate) use listing::{Quota, SiteListing, SiteSource, StoredListing};
pub(crate) use node::{DeviceGroup, Node, NodeGpu, ResourceKind, SettlingFlag, Taint, uniform};
pub(crate) use offer::{ChosenLabels, Offer, Place, Route, UsualRequest};
pub(crate) use partition::{AccessList, Partition};

use crate::hardware::Gpu;

/// How a site spells Slurm's requests, where its listing does not say or is overruled.
#[derive(Debug, Clone, Default, PartialEq, Hash)]
pub(crate) struct SiteSpelling {
    /// GRES types and partitions, by `PROFILE` or `MODEL:PROFILE`.
    pub gres: BTreeMap<String, String>,
    pub partitions: BTreeMap<String, String>,
    /// The types of whole GPUs, and the catalog's names of their models.
    pub whole_types: Vec<(String, String)>,
    /// The GRES types that recorded jobs asked for.
    pub in_history: TypesSeen,
}

/// The GRES type of the latest job, by GPU model and profile.
pub(crate) type TypesSeen = BTreeMap<(String, String), GresTypeSeen>;

/// The GRES type that a job had. The later is the greater. Of two that start together, the later in the alphabet is the
/// greater, so that the order of the runs has no say.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct GresTypeSeen {
    /// In epoch milliseconds. An undated job starts at 0.
    pub started_at: i64,
    pub gres_type: arcstr::ArcStr,
}

/// A cluster's nodes, and what they offer to jobs. The default is a site of which nothing is known.
#[derive(Debug, Clone, Default)]
pub(crate) struct Site {
    pub listing: Arc<SiteListing>,
    pub offers: Arc<Vec<Offer>>,
    /// The scheduler of workloads whose runs name none.
    pub scheduler: Option<&'static str>,
    pub spelling: SiteSpelling,
    pub index: Arc<OfferIndex>,
    /// A hash that changes with anything in the listing that a decision reads.
    pub fingerprint: u64,
}

impl Site {
    pub fn nodes(&self) -> &[Node] {
        &self.listing.nodes
    }

    /// Whether the site has any node.
    pub fn is_known(&self) -> bool {
        !self.nodes().is_empty()
    }

    /// The offers of one GPU model. An offer whose model is not settled is left out.
    pub fn offers_of<'a>(&'a self, model: &'a str) -> impl Iterator<Item = &'a Offer> + Clone {
        self.offers
            .iter()
            .filter(move |offer| offer.gpu.as_deref() == Some(model))
    }

    pub fn has_model(&self, model: &str) -> bool {
        self.index.has_model(model)
    }

    fn offers_at<'a>(
        &'a self,
        positions: &'a [usize],
    ) -> impl Iterator<Item = &'a Offer> + use<'a> {
        positions.iter().map(|position| &self.offers[*position])
    }

    /// The offers that are known to be this profile of this model.
    pub fn offers_with<'a>(
        &'a self,
        model: &str,
        profile: &str,
    ) -> impl Iterator<Item = &'a Offer> + use<'a> {
        self.offers_at(self.index.offers_with(model, profile))
    }

    /// The offers in a partition or node pool. An unknown one has none.
    pub fn offers_in<'a>(&'a self, partition: &str) -> impl Iterator<Item = &'a Offer> + use<'a> {
        self.offers_at(self.index.offers_in(partition))
    }

    /// The instances that can take a job today.
    pub fn count(&self, model: &str, profile: &str) -> usize {
        self.offers_with(model, profile)
            .map(|offer| offer.healthy)
            .sum()
    }

    /// What the listing leaves open about the offers, each with the flag that settles it.
    pub fn open_questions(&self) -> Vec<String> {
        self.offers
            .iter()
            .filter_map(Offer::open_question)
            .unique()
            .collect()
    }

    /// The first offer that is not settled, and could be this profile of this model for all that the listing says.
    pub fn unsettled_offer(&self, gpu: &Gpu, profile: &str) -> Option<&Offer> {
        self.offers
            .iter()
            .find(|offer| offer.is_unsettled && could_be(offer, gpu, profile))
    }

    pub fn node(&self, name: &str) -> Option<&Node> {
        self.nodes().get(self.index.position_of_node(name)?)
    }

    /// The offers that a node has a part in. An unknown node has none.
    pub fn offers_on<'a>(&'a self, node: &str) -> impl Iterator<Item = &'a Offer> + use<'a> {
        self.offers_at(self.index.offers_on(node))
    }

    /// The place of a node's GPUs of one model. None if the node is unknown, or offers no such GPU.
    pub fn place_of(&self, node: &str, model: &str) -> Option<Place> {
        self.offers_on(node)
            .find(|offer| offer.gpu.as_deref() == Some(model))
            .map(|offer| offer.place)
    }

    /// The usable MiB that the listing reports, by GPU model and profile.
    pub fn memory_figures(&self) -> BTreeMap<(String, String), u32> {
        let mut figures = BTreeMap::new();
        for offer in self.offers.iter() {
            if let (Some(model), Some(profile), Some(mib)) =
                (&offer.gpu, &offer.profile, offer.memory_mib)
            {
                figures.insert((model.clone(), profile.clone()), mib);
            }
        }
        figures
    }

    /// This site, knowing the GRES types that recorded jobs asked for.
    pub fn with_types(&self, in_history: &TypesSeen) -> Self {
        let mut site = self.clone();
        site.spelling.in_history.clone_from(in_history);
        site
    }

    /// Whether both have the same nodes, cut in the same way. Which GPUs are busy does not count.
    pub fn has_same_nodes(&self, other: &Self) -> bool {
        if Arc::ptr_eq(&self.listing, &other.listing) {
            return true;
        }
        let own_nodes = self.nodes().iter().map(Node::without_jobs);
        let others_nodes = other.nodes().iter().map(Node::without_jobs);
        own_nodes.eq(others_nodes)
    }

    /// Whether every workload gets the same Action on both sites.
    pub fn offers_the_same(&self, other: &Self) -> bool {
        self.fingerprint == other.fingerprint
            && self.scheduler == other.scheduler
            && self.spelling == other.spelling
    }

    /// Where the site is from, and how old it is by the clock. A listing with no date has no age.
    pub fn age(&self) -> SiteAge {
        const HOUR_MS: i64 = 3_600_000;
        if !self.is_known() {
            return SiteAge::default();
        }
        let now = chrono::Utc::now().timestamp_millis();
        SiteAge {
            source: self.listing.source,
            age_hours: self
                .listing
                .seen_at
                .map(|seen_at| (now - seen_at).max(0) / HOUR_MS),
            unsettled: self.open_questions(),
        }
    }
}

/// Whether nothing in the listing rules out that an unsettled offer is this profile of this model.
fn could_be(offer: &Offer, gpu: &Gpu, profile: &str) -> bool {
    if let Some(model) = &offer.gpu {
        // The model is settled, so the profile is what is open.
        return *model == *gpu.name;
    }
    match &offer.profile {
        Some(listed) if !offer.names_no_model => gpu
            .resolve_profile(listed)
            .is_ok_and(|meant| meant.name == profile),
        _ => true,
    }
}
