//! What was understood of a site, for `migtune site` and `/site`.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;

use crate::model::{
    Site,
    site::{Offer, Partition, ResourceKind, SiteAge, Taint},
};

#[derive(Serialize, utoipa::ToSchema)]
pub(crate) struct SiteReport {
    pub site: SiteAge,
    pub offers: Vec<ShownOffer>,
    /// The limits of Slurm's partitions that have GPUs.
    pub partitions: BTreeMap<String, Partition>,
    /// What could not be settled, and what settles it.
    pub warnings: Vec<String>,
}

#[derive(Serialize, utoipa::ToSchema)]
pub(crate) struct ShownOffer {
    /// The GRES type, the resource or the device class. Empty if it is untyped, or if no scheduler listed it.
    pub ask: String,
    /// Null where the listing does not settle it.
    pub gpu: Option<String>,
    pub profile: Option<String>,
    /// With those on nodes that are down, drained or cordoned.
    pub count: usize,
    pub healthy: usize,
    pub nodes: usize,
    /// Slurm's partitions, or the node pools.
    pub partitions: Vec<String>,
    /// What a pod must tolerate.
    pub taints: Vec<Taint>,
    /// The most that one of its nodes has.
    pub cpus: Option<f64>,
    pub host_memory_mib: Option<f64>,
    /// Why it is not for every job, is not sized, or is not settled.
    pub note: Option<String>,
}

fn shown(offer: &Offer) -> ShownOffer {
    let kept = offer.kept_for.map(|why| format!("on nodes {why}"));
    ShownOffer {
        ask: offer.ask.clone(),
        gpu: offer.gpu.clone(),
        profile: offer.profile.clone(),
        count: offer.count,
        healthy: offer.healthy,
        nodes: offer.nodes,
        partitions: offer.partitions.iter().cloned().collect(),
        taints: offer.taints.clone(),
        cpus: offer.cpus,
        host_memory_mib: offer.host_memory_mib,
        note: offer
            .note
            .iter()
            .cloned()
            .chain(kept)
            .reduce(|a, b| format!("{a}; {b}")),
    }
}

/// The types that the operator names and Slurm's listing lacks. Sites rename theirs, so this is no error.
pub(crate) fn unlisted_types<'a>(site: &'a Site, declared: &'a [(String, String)]) -> Vec<String> {
    let listed = site
        .offers
        .iter()
        .filter(|offer| offer.resource_kind == ResourceKind::Gres)
        .map(|offer| offer.ask.to_lowercase())
        .collect_vec();
    let of_gres = site
        .spelling
        .gres
        .values()
        .filter(|kind| !listed.contains(&kind.to_lowercase()));
    let is_in_none = |kind: &&String| {
        !listed
            .iter()
            .any(|known| known.contains(&kind.to_lowercase()))
    };
    let lacking = of_gres
        .chain(declared.iter().map(|(kind, _)| kind).filter(is_in_none))
        .unique();
    lacking
        .filter(|_| !listed.is_empty())
        .map(|kind| format!("the listing has no GRES type {kind:?}"))
        .collect()
}

fn warnings(site: &Site) -> Vec<String> {
    let lacks_limits = site
        .offers
        .iter()
        .any(|offer| offer.resource_kind == ResourceKind::Gres)
        && site.listing.partitions.is_empty();
    let limits = "the partitions' limits are not known, so the policy moves no job to another partition; \
                  add what `scontrol -a show partitions` prints";
    site.open_questions()
        .into_iter()
        .chain(lacks_limits.then(|| limits.into()))
        .collect()
}

impl SiteReport {
    pub fn of(site: &Site) -> Self {
        let has_gpus = |name: &String| {
            site.offers
                .iter()
                .any(|offer| offer.partitions.contains(name))
        };
        let partitions = site
            .listing
            .partitions
            .iter()
            .filter(|(name, _)| has_gpus(name));
        Self {
            site: site.age(),
            offers: site.offers.iter().map(shown).collect(),
            partitions: partitions
                .map(|(name, limits)| (name.clone(), limits.clone()))
                .collect(),
            warnings: warnings(site),
        }
    }
}
