//! The lines for gres.conf and slurm.conf.

use itertools::Itertools;

use crate::{
    error::{Error, Result},
    formats::rollout::comments,
    hardware::FULL,
    model::plan::{Plan, PlannedNode},
};

/// The GRES type for a profile. Slurm takes any part of the name that it detects.
pub(super) fn gres_type(model: &str, profile: &str) -> String {
    if profile != FULL {
        return profile.into();
    }
    let mut words = model.split(|c: char| !c.is_ascii_alphanumeric());
    words.find(|word| word.contains(|c: char| c.is_ascii_digit())).unwrap_or("nvidia").to_ascii_lowercase()
}

/// The node feature that stands for a GPU model. One profile's name can be on several.
pub(super) fn feature(model: &str) -> String {
    model.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-")
}

/// Slurm matches a type as a substring of the detected name, so the longer of two that overlap comes first.
fn types(node: &PlannedNode) -> Vec<(usize, String)> {
    let each = node
        .gpus
        .iter()
        .flat_map(|gpu| gpu.profiles().into_iter().map(|profile| (!gpu.mig_enabled, gres_type(&gpu.model, profile))));
    each.sorted_by(|a, b| a.0.cmp(&b.0).then(b.1.cmp(&a.1))).map(|(_, kind)| kind).dedup_with_count().collect()
}

fn node_line(plan: &Plan, node: &PlannedNode) -> Option<String> {
    let gres = types(node).iter().map(|(count, kind)| format!("gpu:{kind}:{count}")).join(",");
    (!gres.is_empty()).then(|| format!("NodeName={} Gres={gres}", plan.name_in_commands(node)))
}

pub(crate) fn write(plan: &Plan) -> Result<String> {
    // Slurm reads a name as a list of hosts even in quotes, so other characters cannot be kept as text.
    let is_plain = |name: &str| {
        name.bytes().all(|b| b.is_ascii_alphanumeric() || b"._-".contains(&b)) && !name.eq_ignore_ascii_case("default")
    };
    if let Some(node) = plan.nodes.iter().find(|node| !is_plain(&node.name)) {
        return Err(Error::Input(format!(
            "{:?} cannot be a Slurm node's name; use letters, digits, `.`, `_` and `-`",
            node.name
        )));
    }
    let today = plan.nodes.iter().filter(|node| node.is_changed()).map(PlannedNode::reversed).collect_vec();
    let all_types = plan.nodes.iter().chain(&today).flat_map(types);
    let tracked: String = all_types.map(|(_, kind)| format!(",gres/gpu:{kind}")).sorted().dedup().collect();
    let lines = plan.nodes.iter().filter_map(|node| node_line(plan, node)).collect_vec();
    let nodes =
        if plan.today_known { lines.iter().map(|line| format!("{line}\n")).collect() } else { comments(&lines) };
    let back = today.iter().filter_map(|node| node_line(plan, node)).collect_vec();
    let back = if back.is_empty() { String::new() } else { format!("\n# To go back:\n{}", comments(&back)) };
    Ok(format!(
        "# Slurm does not cut GPUs. Wave by wave, apply `--output nvidia-smi` or `--output mig-parted`, change the nodes' lines,\n\
         # and restart slurmctld and slurmd. Check each type with `slurmd -G` first: Slurm may detect 3g.40gb as 3g.39gb.\n\
         # gres.conf\nAutoDetect=nvml\n\n\
         # slurm.conf. Add each Gres= to the node's own line, and keep the TRES that you track today.\n\
         GresTypes=gpu\nAccountingStorageTRES=gres/gpu{tracked}\n{nodes}{back}"
    ))
}
