//! Writes a plan as lines for gres.conf and slurm.conf. It does not know how the plan was chosen.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::types::spelt;
use crate::{
    error::{Error, Result},
    formats::rollout::comments,
    hardware::FULL,
    model::{
        Site,
        plan::{Plan, PlannedNode},
        site::{DeviceGroup, Node, ResourceKind},
    },
};

/// Returns a device's GRES type: the listed one, or the one that it would have on a node that Slurm has not listed.
fn gres_type(site: &Site, node: &Node, devices: &DeviceGroup) -> String {
    if node.resource_kind != ResourceKind::Gres
        && let (Some(model), Some(profile)) = (&devices.gpu, &devices.profile)
    {
        return spelt(site, model, profile).gres_type;
    }
    devices.ask.clone()
}

/// Returns each of a node's types with its count. There are none for a node that the site lacks.
fn counted_types(site: &Site, node: &PlannedNode) -> Vec<(String, usize)> {
    let Some(listed) = site.node(&node.name) else {
        return Vec::new();
    };
    let mut counts = BTreeMap::new();
    for devices in &listed.devices {
        let may_be_slice = devices.profile.as_deref() != Some(FULL);
        let key = (may_be_slice, gres_type(site, listed, devices));
        *counts.entry(key).or_default() += devices.count;
    }
    // Slurm matches a type as a substring of the detected name, so slices come first, and the longer of two that overlap.
    counts
        .into_iter()
        .rev()
        .map(|((_, gres_type), count)| (gres_type, count))
        .collect()
}

/// Returns a node's line in slurm.conf. None for a node that the site lacks, or that has no GRES.
fn node_line(plan: &Plan, site: &Site, node: &PlannedNode) -> Option<String> {
    let mut items = Vec::new();
    for (gres_type, count) in counted_types(site, node) {
        if gres_type.is_empty() {
            items.push(format!("gpu:{count}"));
        } else {
            items.push(format!("gpu:{gres_type}:{count}"));
        }
    }
    items.extend_from_slice(&site.node(&node.name)?.other_gres);
    let gres = items.join(",");
    if gres.is_empty() {
        return None;
    }
    Some(format!(
        "NodeName={} Gres={gres}",
        plan.name_in_commands(node)
    ))
}

/// Slurm reads a name as a list of hosts even in quotes, so other characters cannot be kept as text.
fn can_be_node_name(name: &str) -> bool {
    name.bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
        && !name.eq_ignore_ascii_case("default")
}

/// Returns what AccountingStorageTRES needs after `gres/gpu`: every type that exists before the plan or after it.
fn tracked_types(plan: &Plan) -> String {
    let mut types = BTreeSet::new();
    for site in [&plan.site_before, &plan.site_after] {
        for node in &plan.nodes {
            types.extend(
                counted_types(site, node)
                    .into_iter()
                    .map(|(gres_type, _)| gres_type),
            );
        }
    }
    types
        .iter()
        .filter(|gres_type| !gres_type.is_empty())
        .map(|gres_type| format!(",gres/gpu:{gres_type}"))
        .collect()
}

/// The lines are comments if the plan made its nodes up.
fn lines_after(plan: &Plan) -> String {
    let lines = plan
        .nodes
        .iter()
        .filter_map(|node| node_line(plan, &plan.site_after, node))
        .collect_vec();
    if plan.today_known {
        lines.iter().map(|line| format!("{line}\n")).collect()
    } else {
        comments(&lines)
    }
}

/// Returns today's lines of the nodes that change, as comments.
fn lines_to_go_back(plan: &Plan) -> String {
    let lines = plan
        .nodes
        .iter()
        .filter(|node| node.is_changed())
        .filter_map(|node| node_line(plan, &plan.site_before, node))
        .collect_vec();
    if lines.is_empty() {
        return String::new();
    }
    format!("\n# To go back:\n{}", comments(&lines))
}

pub(crate) fn write(plan: &Plan) -> Result<String> {
    if let Some(node) = plan.nodes.iter().find(|node| !can_be_node_name(&node.name)) {
        return Err(Error::Input(format!(
            "{:?} cannot be a Slurm node's name; use letters, digits, `.`, `_` and `-`",
            node.name
        )));
    }
    let tracked = tracked_types(plan);
    let nodes = lines_after(plan);
    let back = lines_to_go_back(plan);
    Ok(format!(
        "# Slurm does not cut GPUs. Wave by wave, apply `--output nvidia-smi` or `--output mig-parted`, change the nodes' lines,\n\
         # and restart slurmctld and slurmd. Check each type with `slurmd -G` first: Slurm may detect 3g.40gb as 3g.39gb.\n\
         # gres.conf\nAutoDetect=nvml\n\n\
         # slurm.conf. Add each Gres= to the node's own line, and keep the TRES that you track today.\n\
         GresTypes=gpu\nAccountingStorageTRES=gres/gpu{tracked}\n{nodes}{back}"
    ))
}

/// Returns a warning if a plan adds slices to a partition that has whole GPUs today. Slurm gives a job that names no
/// type any GPU of its partition, and a slice counts as one.
pub(crate) fn untyped_caution(plan: &Plan) -> Option<String> {
    let with_whole_gpus: BTreeSet<_> = plan
        .site_before
        .offers
        .iter()
        .filter(|offer| offer.resource_kind == ResourceKind::Gres && offer.has(FULL))
        .flat_map(|offer| &offer.partitions)
        .collect();
    let with_new_slices: BTreeSet<_> = plan
        .nodes
        .iter()
        .filter(|node| node.gpus.iter().any(|gpu| gpu.changed && gpu.mig_enabled))
        .filter_map(|node| plan.site_before.node(&node.name))
        .flat_map(|node| &node.partitions)
        .collect();
    let names = with_whole_gpus.intersection(&with_new_slices).join(", ");
    if names.is_empty() {
        return None;
    }
    Some(format!(
        "In {names}, a job that asks for an untyped `gpu:1` could then land on a slice. Have such jobs name a type, \
         or move the cut nodes to a partition of their own"
    ))
}
