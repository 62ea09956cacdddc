//! Writes a plan as lines for gres.conf and slurm.conf. It does not know how the plan was chosen.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::types::spelt;
use crate::{
    error::{Error, Result},
    formats::rollout::{self, comments},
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

/// Returns each of a node's types with its count.
fn counted_types(site: &Site, listed: &Node) -> Vec<(String, usize)> {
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

/// The GRES by which jobs share a GPU.
const SHARED: [&str; 2] = ["shard", "mps"];

/// The name in an item such as `shard:a100:4`.
fn gres_name(item: &str) -> &str {
    item.split(':').next().unwrap_or(item)
}

pub(crate) fn has_shared_gres(node: &Node) -> bool {
    node.other_gres
        .iter()
        .any(|item| SHARED.contains(&gres_name(item)))
}

/// Returns a node's GRES besides `gpu`. scontrol lists shards under the types of their GPUs, and slurmd refuses several
/// such items. So they are added up without a type, as is MPS.
fn other_gres(node: &Node) -> Vec<String> {
    let mut items = Vec::new();
    let mut shared_counts = BTreeMap::<&str, u64>::new();
    for item in &node.other_gres {
        let name = gres_name(item);
        match item
            .rsplit(':')
            .next()
            .and_then(|count| count.parse::<u32>().ok())
        {
            Some(count) if SHARED.contains(&name) => {
                *shared_counts.entry(name).or_default() += u64::from(count)
            }
            _ => items.push(item.clone()),
        }
    }
    items.extend(
        shared_counts
            .iter()
            .map(|(name, count)| format!("{name}:{count}")),
    );
    items
}

/// Returns a node's line in slurm.conf. None for a node that the site lacks, or that has no GRES.
fn node_line(plan: &Plan, site: &Site, node: &PlannedNode) -> Option<String> {
    let listed = site.node(&node.name)?;
    let mut items = Vec::new();
    for (gres_type, count) in counted_types(site, listed) {
        if gres_type.is_empty() {
            items.push(format!("gpu:{count}"));
        } else {
            items.push(format!("gpu:{gres_type}:{count}"));
        }
    }
    items.extend(other_gres(listed));
    let gres = items.join(",");
    if gres.is_empty() {
        return None;
    }
    let mut line = format!("NodeName={} Gres={gres}", plan.name_in_commands(node));
    if let Some(today) = plan.site_before.node(&node.name) {
        for feature in listed
            .labels
            .keys()
            .filter(|feature| !today.labels.contains_key(*feature))
        {
            line += &format!(
                "    # Also add {feature} to its Features=, since a slice's type does not tell its GPU model."
            );
        }
    }
    Some(line)
}

/// Slurm reads a name as a list of hosts even in quotes, so other characters cannot be kept as text.
fn can_be_name(name: &str) -> bool {
    name.bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
        && !name.eq_ignore_ascii_case("default")
}

/// Returns the names of the GRES besides `gpu` that the site's nodes have, such as `shard`.
fn other_gres_names(site: &Site) -> BTreeSet<&str> {
    let items = site.nodes().iter().flat_map(|node| &node.other_gres);
    items.map(|item| gres_name(item)).collect()
}

/// Returns what AccountingStorageTRES needs: every type of GPU that exists before the plan or after it, and the GRES by
/// which jobs share a GPU.
fn tracked_tres(plan: &Plan) -> String {
    let mut names = BTreeSet::from(["gres/gpu".to_string()]);
    for site in [&plan.site_before, &plan.site_after] {
        for node in site.nodes() {
            for (gres_type, _) in counted_types(site, node) {
                if !gres_type.is_empty() {
                    names.insert(format!("gres/gpu:{gres_type}"));
                }
            }
        }
    }
    for name in other_gres_names(&plan.site_before) {
        if SHARED.contains(&name) {
            names.insert(format!("gres/{name}"));
        }
    }
    names.iter().join(",")
}

/// The partition that a node moves to, and those that it leaves. None for a node that stays in its partitions.
fn change_of_partition<'a>(
    plan: &'a Plan,
    node: &PlannedNode,
) -> Option<(&'a String, &'a [String])> {
    let after = plan.site_after.node(&node.name)?;
    if !after.is_in_slice_partition() {
        return None;
    }
    let before = plan.site_before.node(&node.name)?;
    Some((after.slice_partition.as_ref()?, &before.partitions))
}

/// Returns the line that defines each partition which the plan adds, with the limits of the one that it copies.
fn partition_lines(plan: &Plan) -> Vec<String> {
    let mut nodes_by_partition = BTreeMap::<&String, Vec<&str>>::new();
    for node in plan.changed_nodes() {
        if let Some((name, _)) = change_of_partition(plan, node) {
            nodes_by_partition.entry(name).or_default().push(&node.name);
        }
    }
    let mut lines = Vec::new();
    for (name, nodes) in nodes_by_partition {
        let mut words = vec![format!(
            "PartitionName={name} Nodes={} Default=NO",
            nodes.join(",")
        )];
        if let Some(partition) = plan.site_after.listing.partitions.get(name) {
            words.extend(
                partition
                    .settings
                    .iter()
                    .filter(|setting| is_plain(setting))
                    .cloned(),
            );
            lines.extend(
                partition
                    .settings
                    .iter()
                    .filter_map(|setting| reminder(setting)),
            );
        }
        lines.push(words.join(" "));
    }
    lines
}

/// Whether slurm.conf is sure to read a setting as one key and one value.
fn is_plain(setting: &str) -> bool {
    setting
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"=,.:/_-+[]".contains(&byte))
}

/// Returns a comment on a partition's setting that cannot simply be copied. None for one that can.
fn reminder(setting: &str) -> Option<String> {
    let (key, _) = setting.split_once('=')?;
    if !is_plain(setting) {
        Some(format!(
            "# Copy {key:?} from the old partition to the next line by hand."
        ))
    } else if key == "QoS" {
        Some("# If the next line's QoS has the flag Relative, make a copy of that QoS, or slurmctld will not start.".into())
    } else if key == "TRESBillingWeights" {
        Some(
            "# Add a weight for each new type to the next line, if your weights are by type."
                .into(),
        )
    } else {
        None
    }
}

/// Returns the steps around `edits` that give some nodes another layout: drain, cut, edit, restart and resume.
fn recut(plan: &Plan, nodes: &[&PlannedNode], how_to_cut: &str, edits: Vec<String>) -> Vec<String> {
    let names = nodes
        .iter()
        .map(|node| plan.name_in_commands(node))
        .join(",");
    let before = vec![
        format!("scontrol update NodeName={names} State=DRAIN Reason=migtune"),
        format!("Once \"squeue -h -w {names}\" prints nothing, {how_to_cut}."),
    ];
    let after = vec![
        "Check each type with \"slurmd -G\", since Slurm may detect 3g.40gb as 3g.39gb. Restart slurmctld and slurmd.".into(),
        format!("scontrol update NodeName={names} State=RESUME"),
    ];
    [before, edits, after].concat()
}

/// Returns the steps that give one wave's nodes their new layouts.
fn cut(plan: &Plan, nodes: &[&PlannedNode]) -> Vec<String> {
    let mut edits =
        vec!["Put the lines below for these nodes into gres.conf and slurm.conf.".to_string()];
    let mut listed = nodes
        .iter()
        .filter_map(|node| plan.site_before.node(&node.name));
    if listed.any(has_shared_gres) {
        edits.push("Take File= and Type= off their lines for shard or mps in gres.conf, since a slice has other files.".into());
    }
    for node in nodes {
        if let Some((new, old)) = change_of_partition(plan, node) {
            let name = &node.name;
            let old = old.join(" and ");
            edits.push(format!(
                "Take {name} out of the Nodes= of {old}, even where that says ALL or a NodeSet. It must be only in {new}, which may have only nodes that are cut already."
            ));
        }
    }
    recut(
        plan,
        nodes,
        "cut them with the plan's nvidia-smi or mig-parted output",
        edits,
    )
}

/// Returns the steps that give one wave's nodes today's layouts again.
fn restore(plan: &Plan, nodes: &[&PlannedNode]) -> Vec<String> {
    let mut edits =
        vec!["Give them their old lines in gres.conf, and these in slurm.conf:".to_string()];
    for node in nodes {
        edits.extend(node_line(plan, &plan.site_before, node).map(|line| format!("  {line}")));
    }
    for node in nodes {
        if let Some((new, old)) = change_of_partition(plan, node) {
            let name = &node.name;
            let old = old.join(" and ");
            edits.push(format!(
                "Put {name} back into the Nodes= of {old}. Take it out of {new}, and delete that partition once it has no node."
            ));
        }
    }
    recut(
        plan,
        nodes,
        "restore the GPUs as the plan's nvidia-smi or mig-parted output says",
        edits,
    )
}

/// Returns the lines for gres.conf and slurm.conf. Those for nodes are comments if the plan made its nodes up.
fn configuration(plan: &Plan) -> String {
    let for_nodes = |lines: Vec<String>| {
        if plan.today_known {
            lines.iter().map(|line| format!("{line}\n")).collect()
        } else {
            comments(&lines)
        }
    };
    let detect = |node| format!("NodeName={} AutoDetect=nvml", plan.name_in_commands(node));
    let in_gres_conf = for_nodes(plan.changed_nodes().map(detect).collect());
    let node_lines = plan
        .changed_nodes()
        .filter_map(|node| node_line(plan, &plan.site_after, node));
    let in_slurm_conf = for_nodes(node_lines.chain(partition_lines(plan)).collect());
    let gres_types = ["gpu"]
        .into_iter()
        .chain(other_gres_names(&plan.site_before))
        .join(",");
    let tracked = tracked_tres(plan);
    format!(
        "# gres.conf. These replace the nodes' lines for Name=gpu. Keep any others.\n{in_gres_conf}\n\
         # slurm.conf. Keep the GRES types and TRES that you have today. Each Gres= goes on the node's own line.\n\
         GresTypes={gres_types}\nAccountingStorageTRES={tracked}\n{in_slurm_conf}"
    )
}

/// Fails if a node that changes, or a partition that it moves to, has a name that slurm.conf would read as more.
fn check_names(plan: &Plan) -> Result<()> {
    for node in plan.changed_nodes() {
        let partition = change_of_partition(plan, node).map(|(name, _)| name);
        for name in [&node.name].into_iter().chain(partition) {
            if !can_be_name(name) {
                return Err(Error::Input(format!(
                    "{name:?} cannot be a Slurm node's or partition's name; use letters, digits, `.`, `_` and `-`"
                )));
            }
        }
    }
    Ok(())
}

pub(crate) fn write(plan: &Plan) -> Result<String> {
    check_names(plan)?;
    let mut steps = rollout::heading(plan);
    if plan.gpus_changed == 0 {
        return Ok(comments(&steps));
    }
    steps.extend(rollout::forward(
        plan,
        |nodes| cut(plan, nodes),
        "\"sinfo -N -o '%N %R %G'\" shows",
    ));
    steps.extend(rollout::back(plan, |nodes| restore(plan, nodes)));
    Ok(format!("{}\n{}", comments(&steps), configuration(plan)))
}

/// Returns a warning if a plan adds slices to a partition that has whole GPUs today. No job there is known to ask for an
/// untyped GPU, but one that did could get a slice.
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
        .filter_map(|node| plan.site_after.node(&node.name))
        .flat_map(|node| &node.partitions)
        .collect();
    let names = with_whole_gpus.intersection(&with_new_slices).join(", ");
    if names.is_empty() {
        return None;
    }
    Some(format!(
        "Every job in {names} must name a GPU type, since one that asks for `gpu:1` could get a slice. \
         Runs from sacct without its column ReqTRES do not show such jobs"
    ))
}
