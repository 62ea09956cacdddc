//! The lines for gres.conf and slurm.conf.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::types::spelt;
use crate::{
    error::{Error, Result},
    formats::rollout::comments,
    hardware::FULL,
    model::{
        Site,
        plan::{Plan, PlannedNode},
        site::{Devices, ResourceKind},
    },
};

/// Slurm matches a type as a substring of the detected name, so slices come first, and the longer of two that overlap.
fn types(site: &Site, node: &PlannedNode) -> Vec<(String, usize)> {
    let Some(listed) = site.node(&node.name) else {
        return Vec::new();
    };
    let kind = |devices: &Devices| match (listed.resource_kind, &devices.gpu, &devices.profile) {
        (ResourceKind::Gres, ..) | (_, None, _) | (.., None) => devices.ask.clone(),
        (_, Some(model), Some(profile)) => spelt(site, model, profile).0,
    };
    let each = listed.devices.iter().map(|devices| {
        (
            (devices.profile.as_deref() != Some(FULL), kind(devices)),
            devices.count,
        )
    });
    each.into_grouping_map()
        .sum()
        .into_iter()
        .sorted()
        .rev()
        .map(|((_, kind), count)| (kind, count))
        .collect()
}

fn node_line(plan: &Plan, site: &Site, node: &PlannedNode) -> Option<String> {
    let item = |(kind, count): (String, usize)| {
        if kind.is_empty() {
            format!("gpu:{count}")
        } else {
            format!("gpu:{kind}:{count}")
        }
    };
    let gres = types(site, node)
        .into_iter()
        .map(item)
        .chain(site.node(&node.name)?.other_gres.clone())
        .join(",");
    (!gres.is_empty()).then(|| format!("NodeName={} Gres={gres}", plan.name_in_commands(node)))
}

pub(crate) fn write(plan: &Plan) -> Result<String> {
    // Slurm reads a name as a list of hosts even in quotes, so other characters cannot be kept as text.
    let is_plain = |name: &str| {
        name.bytes()
            .all(|b| b.is_ascii_alphanumeric() || b"._-".contains(&b))
            && !name.eq_ignore_ascii_case("default")
    };
    if let Some(node) = plan.nodes.iter().find(|node| !is_plain(&node.name)) {
        return Err(Error::Input(format!(
            "{:?} cannot be a Slurm node's name; use letters, digits, `.`, `_` and `-`",
            node.name
        )));
    }
    let (before, after) = (&plan.site_before, &plan.site_after);
    let all_types = plan
        .nodes
        .iter()
        .flat_map(|node| [types(before, node), types(after, node)])
        .flatten();
    let typed = all_types
        .map(|(kind, _)| kind)
        .filter(|kind| !kind.is_empty());
    let tracked: String = typed
        .map(|kind| format!(",gres/gpu:{kind}"))
        .sorted()
        .dedup()
        .collect();
    let lines = plan
        .nodes
        .iter()
        .filter_map(|node| node_line(plan, after, node))
        .collect_vec();
    let nodes = if plan.today_known {
        lines.iter().map(|line| format!("{line}\n")).collect()
    } else {
        comments(&lines)
    };
    let changed = plan.nodes.iter().filter(|node| node.is_changed());
    let back = changed
        .filter_map(|node| node_line(plan, before, node))
        .collect_vec();
    let back = if back.is_empty() {
        String::new()
    } else {
        format!("\n# To go back:\n{}", comments(&back))
    };
    Ok(format!(
        "# Slurm does not cut GPUs. Wave by wave, apply `--output nvidia-smi` or `--output mig-parted`, change the nodes' lines,\n\
         # and restart slurmctld and slurmd. Check each type with `slurmd -G` first: Slurm may detect 3g.40gb as 3g.39gb.\n\
         # gres.conf\nAutoDetect=nvml\n\n\
         # slurm.conf. Add each Gres= to the node's own line, and keep the TRES that you track today.\n\
         GresTypes=gpu\nAccountingStorageTRES=gres/gpu{tracked}\n{nodes}{back}"
    ))
}

/// Slurm gives a job that names no type any GPU of its partition, and a slice counts as one.
pub(crate) fn untyped_caution(plan: &Plan) -> Option<String> {
    let whole = plan
        .site_before
        .offers
        .iter()
        .filter(|offer| offer.resource_kind == ResourceKind::Gres && offer.has(FULL));
    let had_whole: BTreeSet<_> = whole.flat_map(|offer| &offer.partitions).collect();
    let cut = plan
        .nodes
        .iter()
        .filter(|node| node.gpus.iter().any(|gpu| gpu.changed && gpu.mig_enabled));
    let recut = cut
        .filter_map(|node| plan.site_before.node(&node.name))
        .flat_map(|node| &node.partitions);

    let names = recut
        .filter(|name| had_whole.contains(name))
        .sorted()
        .dedup()
        .join(", ");
    (!names.is_empty()).then(|| {
        format!(
            "In {names}, a job that asks for an untyped `gpu:1` could then land on a slice. Have such jobs name a type, \
             or move the cut nodes to a partition of their own"
        )
    })
}
