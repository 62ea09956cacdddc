//! What was understood of a site, for `migtune site` and `/site`. This module knows no listing's format, and no
//! workload.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;

use crate::model::{
    Site,
    display::show_number,
    site::{AccessList, Offer, Partition, ResourceKind, SiteAge, Taint},
};

/// A site's offers and partitions, and what its listing leaves open.
#[derive(Serialize, utoipa::ToSchema)]
pub(crate) struct SiteReport {
    /// Where the site is from, and what it leaves unsettled.
    pub site: SiteAge,
    /// Each kind of device that a job can ask for.
    pub offers: Vec<ShownOffer>,
    /// The limits of Slurm's partitions that have GPUs.
    pub partitions: BTreeMap<String, Partition>,
    /// What could not be settled, and what settles it.
    pub warnings: Vec<String>,
}

/// One offer, as users see it.
#[derive(Serialize, utoipa::ToSchema)]
pub(crate) struct ShownOffer {
    /// The GRES type, the resource or the device class. Empty if it is untyped, or if no scheduler listed it.
    pub ask: String,
    /// The GPU model. Null where the listing does not settle it.
    pub gpu: Option<String>,
    /// The devices' profile. `full` is MIG off. Null where the listing does not settle it.
    pub profile: Option<String>,
    /// All the devices, with those on nodes that are down, drained or cordoned.
    pub count: usize,
    /// The devices that take jobs now.
    pub healthy: usize,
    /// How many nodes have any of the devices.
    pub nodes: usize,
    /// Slurm's partitions, or the node pools.
    pub partitions: Vec<String>,
    /// What a pod must tolerate.
    pub taints: Vec<Taint>,
    /// The most CPUs that one of its nodes has.
    pub cpus: Option<f64>,
    /// The most RAM that one of its nodes has.
    pub host_memory_mib: Option<f64>,
    /// Why it is not for every job, is not sized, or is not settled.
    pub note: Option<String>,
}

/// The offer's own note, why its nodes are not for every job, and whether it is cut on demand. None if none applies.
fn note_on(offer: &Offer) -> Option<String> {
    let mut notes = Vec::from_iter(offer.note.clone());
    if let Some(why) = offer.kept_for {
        notes.push(format!("on nodes {why}"));
    }
    if offer.is_cut_on_demand {
        notes.push("cut on demand, from the same GPUs as the other sizes".into());
    }
    if notes.is_empty() {
        return None;
    }
    Some(notes.join("; "))
}

fn shown(offer: &Offer) -> ShownOffer {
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
        note: note_on(offer),
    }
}

impl ShownOffer {
    /// The offer's taints and its note, for a table. An offer that is not settled has its note among the warnings.
    pub fn remarks(&self) -> String {
        let taints = self
            .taints
            .iter()
            .map(|taint| format!("taint {}", taint.key));
        let mut remarks = taints.collect_vec();
        if self.gpu.is_some() && self.profile.is_some() {
            remarks.extend(self.note.clone());
        }
        remarks.join("; ")
    }
}

/// `only accounts a, b` or `not accounts c`. None if anyone may use the partition.
fn restriction(what: &str, names: &AccessList) -> Option<String> {
    if !names.allowed.is_empty() {
        Some(format!("only {what} {}", names.allowed.join(", ")))
    } else if !names.denied.is_empty() {
        Some(format!("not {what} {}", names.denied.join(", ")))
    } else {
        None
    }
}

/// A partition's limits other than time. One that is unknown or not set is left out.
pub(crate) fn limits_in_words(partition: &Partition) -> String {
    let mut facts = Vec::new();
    if partition.is_default {
        facts.push("default".into());
    }
    if partition.is_out {
        facts.push("takes no jobs now".into());
    }
    if partition.preempts == Some(true) {
        facts.push("jobs can be pre-empted".into());
    }
    if let Some(cpus) = partition.max_cpus {
        facts.push(format!("at most {} CPUs on a node", show_number(cpus)));
    }
    if let Some(mib) = partition.max_memory_mib {
        facts.push(format!(
            "at most {} GiB on a node",
            show_number(mib / 1024.0)
        ));
    }
    facts.extend(restriction("accounts", &partition.accounts));
    facts.extend(restriction("groups", &partition.groups));
    facts.extend(restriction("QOS", &partition.qos));
    facts.join("; ")
}

/// The offers that Slurm listed.
fn gres_offers(site: &Site) -> impl Iterator<Item = &Offer> {
    site.offers
        .iter()
        .filter(|offer| offer.resource_kind == ResourceKind::Gres)
}

/// A warning for each GRES type that the operator names and Slurm's listing lacks. Sites rename their types, so this is
/// no error. Without a listing from Slurm there is nothing to check against, and no warning.
///
/// `declared` has the types and models of `--gpu-type`.
pub(crate) fn unlisted_types<'a>(site: &'a Site, declared: &'a [(String, String)]) -> Vec<String> {
    let listed = gres_offers(site)
        .map(|offer| offer.ask.to_lowercase())
        .collect_vec();
    if listed.is_empty() {
        return Vec::new();
    }
    // --gres names a whole type. --gpu-type may name a part of one, as `a100` is of `a100_1g.5gb`.
    let is_listed = |name: &str| listed.contains(&name.to_lowercase());
    let is_part_of_listed = |name: &str| {
        listed
            .iter()
            .any(|known| known.contains(&name.to_lowercase()))
    };

    let from_gres = site.spelling.gres.values().filter(|name| !is_listed(name));
    let from_gpu_type = declared
        .iter()
        .map(|(name, _model)| name)
        .filter(|name| !is_part_of_listed(name));
    from_gres
        .chain(from_gpu_type)
        .unique()
        .map(|name| format!("the listing has no GRES type {name:?}"))
        .collect()
}

pub(crate) const NO_LIMITS: &str =
    "the partitions' limits are not known, so the policy moves no job to another partition";

/// Whether Slurm's listing has nodes, and no partitions.
pub(crate) fn lacks_limits(site: &Site) -> bool {
    gres_offers(site).next().is_some() && site.listing.partitions.is_empty()
}

/// What the listing leaves open, each with what settles it.
fn warnings(site: &Site) -> Vec<String> {
    let mut warnings = site.open_questions();
    if lacks_limits(site) {
        warnings.push(format!(
            "{NO_LIMITS}; add what `scontrol -a show partitions` prints"
        ));
    }
    warnings
}

/// A sentence, without its full stop, for each thing that is not settled and can change the advice. The limits of
/// partitions cannot if all GPUs are in the same ones, since no job is then sent to another.
pub(crate) fn doubts_in_advice(site: &Site) -> Vec<String> {
    let mut doubts = site.age().omissions().collect_vec();
    if lacks_limits(site) && !gres_offers(site).map(|offer| &offer.partitions).all_equal() {
        doubts.push(NO_LIMITS.into());
    }
    doubts
}

fn partitions_with_gpus(site: &Site) -> BTreeMap<String, Partition> {
    let mut partitions = site.listing.partitions.clone();
    partitions.retain(|name, _| {
        site.offers
            .iter()
            .any(|offer| offer.partitions.contains(name))
    });
    partitions
}

impl SiteReport {
    pub fn of(site: &Site) -> Self {
        Self {
            site: site.age(),
            offers: site.offers.iter().map(shown).collect(),
            partitions: partitions_with_gpus(site),
            warnings: warnings(site),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    /// A Slurm site with one offer, in the partition `gpu`, and the limits of these partitions.
    fn slurm_site(gres_type: &str, partitions: &[&str]) -> Site {
        let offer = Offer {
            resource_kind: ResourceKind::Gres,
            ask: gres_type.into(),
            partitions: ["gpu".to_string()].into(),
            ..Offer::default()
        };
        let mut site = Site {
            offers: Arc::new(vec![offer]),
            ..Site::default()
        };
        for name in partitions {
            Arc::make_mut(&mut site.listing)
                .partitions
                .insert(name.to_string(), Partition::default());
        }
        site
    }

    #[test]
    fn only_partitions_with_gpus_are_shown() {
        let report = SiteReport::of(&slurm_site("a100", &["cpu", "gpu"]));
        assert_eq!(report.partitions.keys().collect_vec(), ["gpu"]);
        assert_eq!(report.offers.len(), 1);
        assert_eq!(report.warnings.len(), 0);
    }

    #[test]
    fn a_slurm_site_without_partitions_gets_a_warning() {
        assert_eq!(SiteReport::of(&slurm_site("a100", &[])).warnings.len(), 1);
        assert_eq!(SiteReport::of(&Site::default()).warnings.len(), 0);
    }

    #[test]
    fn a_declared_type_need_only_be_a_part_of_a_listed_one() {
        let unlisted = |site: &Site, name: &str| {
            unlisted_types(site, &[(name.into(), "A100-40GB".into())]).len()
        };
        let site = slurm_site("a100_1g.5gb", &[]);
        assert_eq!(unlisted(&site, "A100"), 0);
        assert_eq!(unlisted(&site, "h100"), 1);
        assert_eq!(unlisted(&Site::default(), "h100"), 0);
    }
}
