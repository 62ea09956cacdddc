//! Keeps new slices away from jobs that ask for `gpu:1`. Slurm gives such a job any device of its partition, however
//! small, so a node in such a partition may be cut only if it moves to a partition of its own.
//!
//! This module does not know which nodes a plan cuts.

use std::collections::{BTreeMap, BTreeSet};

use super::partitions::reached_by;
use crate::{
    hardware::FULL,
    model::{
        Site,
        site::{Node, Partition, ResourceKind, SiteListing},
    },
    schedulers::site::relisted,
};

/// Returns `site` with a `slice_partition` for each node that an untyped job could be given, and with those partitions
/// defined and empty.
///
/// `untyped_in` has the partition of each job that is not known to have named a type. An entry may list several, and
/// None stands for all.
pub(crate) fn with_slice_partitions(site: &Site, untyped_in: &BTreeSet<Option<&str>>) -> Site {
    let untyped = partitions_with_untyped_jobs(site, untyped_in);
    if untyped.is_empty() {
        return site.clone();
    }
    let mut listing = SiteListing::clone(&site.listing);
    let mut names_by_original = BTreeMap::new();
    for node in &mut listing.nodes {
        if !node.partitions.iter().any(|name| untyped.contains(name)) {
            continue;
        }
        if let Some(original) = partition_to_copy(node, site) {
            let name = names_by_original
                .entry(original)
                .or_insert_with_key(|original| unused_name(original, site));
            node.slice_partition = Some(name.clone());
        }
    }
    for (original, name) in names_by_original {
        if let Some(partition) = site.listing.partitions.get(&original) {
            let copy = Partition {
                is_default: false,
                ..partition.clone()
            };
            listing.partitions.insert(name, copy);
        }
    }
    relisted(site, listing)
}

/// Returns the partitions that untyped jobs were submitted to, and those with GPUs that have no type to ask for.
fn partitions_with_untyped_jobs<'a>(
    site: &'a Site,
    untyped_in: &BTreeSet<Option<&str>>,
) -> BTreeSet<&'a String> {
    let may_be_anywhere = untyped_in.contains(&None);
    let submitted_to: BTreeSet<&str> = untyped_in
        .iter()
        .flatten()
        .flat_map(|names| names.split(','))
        .collect();
    let mut partitions = BTreeSet::new();
    for offer in site.offers.iter() {
        if offer.resource_kind != ResourceKind::Gres {
            continue;
        }
        for name in &offer.partitions {
            if may_be_anywhere || offer.ask.is_empty() || submitted_to.contains(name.as_str()) {
                partitions.insert(name);
            }
        }
    }
    partitions
}

/// Returns the partition whose limits a node's slices get: of those that any job may use, the default or else the
/// first. None for a node that is in no partition.
fn partition_to_copy(node: &Node, site: &Site) -> Option<String> {
    let names = reached_by(node, &site.listing, &site.spelling);
    let is_default = |name: &&String| {
        let partition = site.listing.partitions.get(*name);
        partition.is_some_and(|partition| partition.is_default)
    };
    names.iter().find(is_default).or(names.first()).cloned()
}

/// Returns `gpu-mig` for the partition `gpu`, or `gpu-mig2` and so on if the site has that name already.
fn unused_name(copied: &str, site: &Site) -> String {
    let is_used = |name: &str| {
        site.listing.partitions.contains_key(name) || site.offers_in(name).next().is_some()
    };
    let mut name = format!("{copied}-mig");
    let mut number = 1;
    while is_used(&name) {
        number += 1;
        name = format!("{copied}-mig{number}");
    }
    name
}

/// Moves a node that has slices out of all its partitions and into its `slice_partition`, if it has one.
pub(super) fn move_if_cut(node: &mut Node) {
    let is_cut = node
        .devices
        .iter()
        .any(|devices| devices.profile.as_deref() != Some(FULL));
    if is_cut && let Some(name) = &node.slice_partition {
        node.partitions = vec![name.clone()];
    }
}
