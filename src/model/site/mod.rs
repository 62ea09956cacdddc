//! What the scheduler offers today. `schedulers::site` makes it from a listing.

mod node;
mod offer;
mod partition;

use std::{collections::BTreeMap, sync::Arc};

use foldhash::HashMap;
use itertools::Itertools;
pub(crate) use node::{Devices, Node, NodeGpu, ResourceKind, Taint, uniform};
pub(crate) use offer::{Offer, Place, Route, UsualRequest};
pub(crate) use partition::{Names, Partition};
use serde::Serialize;

use crate::hardware::Gpu;

/// What a scheduler, telemetry or the operator says of the nodes.
#[derive(Debug, Clone, Default)]
pub(crate) struct Listing {
    pub nodes: Vec<Node>,
    pub partitions: BTreeMap<String, Partition>,
    /// By namespace and resource.
    pub quotas: BTreeMap<(String, String), Quota>,
    pub source: Option<SiteSource>,
    /// Epoch milliseconds.
    pub seen_at: Option<i64>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Hash)]
pub(crate) struct Quota {
    pub hard: usize,
    pub used: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum SiteSource {
    Slurm,
    Kubectl,
    KubeStateMetrics,
    Telemetry,
    /// migtune's own list of nodes.
    File,
}

/// How a site spells Slurm's requests, where its listing does not say or is overruled.
#[derive(Debug, Clone, Default, PartialEq, Hash)]
pub(crate) struct Spelling {
    /// GRES types and partitions, by `PROFILE` or `MODEL:PROFILE`.
    pub gres: BTreeMap<String, String>,
    pub partitions: BTreeMap<String, String>,
    /// The types of whole GPUs, and the catalog's names of their models.
    pub whole_types: Vec<(String, String)>,
    pub in_history: TypesSeen,
}

/// The latest start of a job on each GPU model and profile, and the GRES type that it had.
pub(crate) type TypesSeen = BTreeMap<(String, String), (i64, String)>;

/// The default is a site of which nothing is known.
#[derive(Debug, Clone, Default)]
pub(crate) struct Site {
    pub listing: Arc<Listing>,
    pub offers: Arc<Vec<Offer>>,
    /// The scheduler of workloads whose runs name none.
    pub scheduler: Option<&'static str>,
    pub spelling: Spelling,
    pub index: Arc<Index>,
    /// It changes with anything in the listing that a decision reads.
    pub fingerprint: u64,
}

/// Places in [`Site::offers`], so that a large site need not be searched.
#[derive(Debug, Default)]
pub(crate) struct Index {
    /// With each node's place in the listing.
    by_node: HashMap<String, (usize, Vec<usize>)>,
    by_partition: HashMap<String, Vec<usize>>,
    by_model_and_profile: HashMap<String, HashMap<String, Vec<usize>>>,
}

impl Index {
    /// `of_nodes` has the places of each node's offers.
    pub fn new(nodes: &[Node], of_nodes: Vec<Vec<usize>>, offers: &[Offer]) -> Self {
        let mut index = Self::default();
        for (place, (node, its)) in nodes.iter().zip(of_nodes).enumerate() {
            index.by_node.insert(node.name.clone(), (place, its));
        }
        for (place, offer) in offers.iter().enumerate() {
            for partition in &offer.partitions {
                index
                    .by_partition
                    .entry(partition.clone())
                    .or_default()
                    .push(place);
            }
            if let Some(model) = &offer.gpu {
                let by_profile = index.by_model_and_profile.entry(model.clone()).or_default();
                if let Some(profile) = &offer.profile {
                    by_profile.entry(profile.clone()).or_default().push(place);
                }
            }
        }
        index
    }
}

/// Where an answer's Site is from, and how old it is. Both are null if the site is not known.
#[derive(Debug, Clone, Default, PartialEq, Serialize, utoipa::ToSchema)]
pub(crate) struct SiteAge {
    pub source: Option<SiteSource>,
    /// In whole hours.
    pub age_hours: Option<i64>,
    /// The offers that the answer leaves out because the listing does not settle them, each with the flag that does.
    pub unsettled: Vec<String>,
}

impl Listing {
    pub fn of(nodes: Vec<Node>, source: SiteSource, seen_at: Option<i64>) -> Self {
        Self {
            nodes,
            source: Some(source),
            seen_at,
            ..Self::default()
        }
    }

    /// A node that both have is `other`'s, unless `other` shows no device on it.
    pub fn add(&mut self, other: Self) {
        self.nodes.extend(other.nodes);
        self.partitions.extend(other.partitions);
        self.quotas.extend(other.quotas);
        self.source = self.source.or(other.source);
        self.seen_at = self.seen_at.into_iter().chain(other.seen_at).min();
    }
}

impl Site {
    pub fn nodes(&self) -> &[Node] {
        &self.listing.nodes
    }

    pub fn is_known(&self) -> bool {
        !self.nodes().is_empty()
    }

    pub fn offers_of<'a>(&'a self, model: &'a str) -> impl Iterator<Item = &'a Offer> + Clone {
        self.offers
            .iter()
            .filter(move |offer| offer.gpu.as_deref() == Some(model))
    }

    pub fn has_model(&self, model: &str) -> bool {
        self.index.by_model_and_profile.contains_key(model)
    }

    fn offers_at<'a>(
        &'a self,
        places: Option<&'a Vec<usize>>,
    ) -> impl Iterator<Item = &'a Offer> + use<'a> {
        places
            .into_iter()
            .flatten()
            .map(|place| &self.offers[*place])
    }

    pub fn offers_with<'a>(
        &'a self,
        model: &str,
        profile: &str,
    ) -> impl Iterator<Item = &'a Offer> + use<'a> {
        self.offers_at(
            self.index
                .by_model_and_profile
                .get(model)
                .and_then(|by_profile| by_profile.get(profile)),
        )
    }

    pub fn offers_in<'a>(&'a self, partition: &str) -> impl Iterator<Item = &'a Offer> + use<'a> {
        self.offers_at(self.index.by_partition.get(partition))
    }

    /// The instances that can take a job today.
    pub fn count(&self, model: &str, profile: &str) -> usize {
        self.offers_with(model, profile)
            .map(|offer| offer.healthy)
            .sum()
    }

    pub fn open_questions(&self) -> Vec<String> {
        self.offers
            .iter()
            .filter_map(Offer::open_question)
            .unique()
            .collect()
    }

    /// An offer that could be this profile of this model, for all that the listing says.
    pub fn unsettled_offer(&self, gpu: &Gpu, profile: &str) -> Option<&Offer> {
        let could_be_it = |offer: &&Offer| match (&offer.gpu, &offer.profile) {
            (Some(model), _) => *model == *gpu.name,
            (None, Some(listed)) if !offer.names_no_model => gpu
                .resolve_profile(listed)
                .is_ok_and(|meant| meant.name == profile),
            (None, _) => true,
        };
        self.offers
            .iter()
            .filter(|offer| offer.is_unsettled)
            .find(could_be_it)
    }

    pub fn node(&self, name: &str) -> Option<&Node> {
        self.nodes().get(self.index.by_node.get(name)?.0)
    }

    pub fn offers_on<'a>(&'a self, node: &str) -> impl Iterator<Item = &'a Offer> + use<'a> {
        self.offers_at(self.index.by_node.get(node).map(|(_, offers)| offers))
    }

    pub fn place_of(&self, node: &str, model: &str) -> Option<Place> {
        self.offers_on(node)
            .find(|offer| offer.gpu.as_deref() == Some(model))
            .map(|offer| offer.place)
    }

    /// The usable MiB that the listing reports, by GPU model and profile.
    pub fn memory_figures(&self) -> BTreeMap<(String, String), u32> {
        let figure = |offer: &Offer| {
            Some((
                (offer.gpu.clone()?, offer.profile.clone()?),
                offer.memory_mib?,
            ))
        };
        self.offers.iter().filter_map(figure).collect()
    }

    pub fn with_types(&self, in_history: &TypesSeen) -> Self {
        Self {
            spelling: Spelling {
                in_history: in_history.clone(),
                ..self.spelling.clone()
            },
            ..self.clone()
        }
    }

    /// Whether both have the same nodes, cut in the same way. Which GPUs are busy does not count.
    pub fn has_same_nodes(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.listing, &other.listing)
            || self
                .nodes()
                .iter()
                .map(Node::without_jobs)
                .eq(other.nodes().iter().map(Node::without_jobs))
    }

    /// Whether every workload gets the same Action on both.
    pub fn offers_the_same(&self, other: &Self) -> bool {
        (self.fingerprint, self.scheduler, &self.spelling)
            == (other.fingerprint, other.scheduler, &other.spelling)
    }

    pub fn age(&self) -> SiteAge {
        let now = chrono::Utc::now().timestamp_millis();
        let age_hours = self.listing.seen_at.map(|at| (now - at).max(0) / 3_600_000);
        if !self.is_known() {
            return SiteAge::default();
        }
        SiteAge {
            source: self.listing.source,
            age_hours,
            unsettled: self.open_questions(),
        }
    }
}

impl SiteAge {
    /// Where the Site is from, as a sentence without its full stop.
    pub fn origin(&self) -> String {
        let source = match self.source {
            None => return "The site is not known".into(),
            Some(SiteSource::Slurm) => "Slurm's listing",
            Some(SiteSource::Kubectl) => "kubectl's listing",
            Some(SiteSource::KubeStateMetrics) => "kube-state-metrics",
            Some(SiteSource::Telemetry) => "telemetry",
            Some(SiteSource::File) => "a list of nodes",
        };
        let age = match self.age_hours {
            None => String::new(),
            Some(0) => ", under an hour old".into(),
            Some(hours @ ..48) => format!(
                ", {} old",
                super::display::show_count(hours as usize, "hour")
            ),
            Some(hours) => format!(", {} days old", hours / 24),
        };
        format!("The site is from {source}{age}")
    }

    /// A sentence for each offer that is not settled, without its full stop.
    pub fn omissions(&self) -> impl Iterator<Item = String> {
        self.unsettled
            .iter()
            .map(|question| format!("This answer leaves out {question}"))
    }
}

impl std::fmt::Display for SiteAge {
    /// The origin and the omissions, without the last full stop.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.origin())?;
        self.omissions()
            .try_for_each(|omission| write!(f, ". {omission}"))
    }
}
