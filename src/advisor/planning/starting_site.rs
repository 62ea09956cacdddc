//! The site that a plan starts from: the listed one, as the plan's flags and the jobs' requests change it.
//!
//! This module must not know the demand, or any layout but today's.

use std::collections::BTreeSet;

use crate::{
    advisor::{Analysis, PlanQuery},
    error::{Error, Result},
    model::{
        Site,
        plan::MigStrategy,
        site::{Node, ResourceKind},
    },
    schedulers::{
        site::{respelt, with_nodes},
        slurm::untyped::with_slice_partitions,
    },
};

/// Returns the site to plan on, for the jobs of `analysis` if there is one. With `--gpus` it has no nodes, since
/// made-up ones take their place. Otherwise `strategy`, if given, overrules the nodes' labels.
///
/// A node that `--only` names counts as in service, since the operator may have drained it for this very cut. Fails if
/// the site lacks such a node.
pub(super) fn of(
    site: &Site,
    analysis: Option<&Analysis>,
    strategy: Option<MigStrategy>,
    how: &PlanQuery,
) -> Result<Site> {
    if how.gpus.is_some() {
        return Ok(with_nodes(site, Vec::new()));
    }
    let only = how.only_nodes();
    if !only.is_empty() && !site.is_known() {
        return Err(Error::Usage(
            "--only needs the site's listing; give that with --nodes".into(),
        ));
    }
    if let Some(name) = only.iter().find(|name| site.node(name).is_none()) {
        return Err(Error::Usage(format!(
            "--only names {name:?}, and the site's listing has no such node with GPUs"
        )));
    }
    let mut site = site.clone();
    if strategy.is_some() || !only.is_empty() {
        let mut nodes = site.nodes().to_vec();
        for node in &mut nodes {
            if only.contains(node.name.as_str()) {
                node.is_out = false;
            }
            if let Some(strategy) = strategy {
                *node = under_strategy(&site, node, strategy);
            }
        }
        site = with_nodes(&site, nodes);
    }
    let untyped_in = analysis.map(partitions_of_untyped_jobs).unwrap_or_default();
    Ok(with_slice_partitions(&site, &untyped_in))
}

/// Whether the GPU Operator's `single` strategy is set, and no node has slices under it yet. A change to `mixed` then
/// breaks no request, and keeps pods that ask for a whole GPU off the first slices.
pub(super) fn is_single_and_uncut(site: &Site) -> bool {
    let under_single = site.nodes().iter().filter(|node| {
        node.resource_kind == ResourceKind::Resource
            && node.has_one_profile
            && !node.is_cut_by_cloud
    });
    under_single.clone().next().is_some() && !under_single.clone().any(Node::has_slices)
}

/// Returns the partition of each job that is not known to have named a GPU type, with None for any partition.
fn partitions_of_untyped_jobs(analysis: &Analysis) -> BTreeSet<Option<&str>> {
    let mut partitions = BTreeSet::new();
    for decided in analysis.decided_workloads.iter() {
        partitions.extend(decided.sized.jobs.untyped_in.iter().map(Option::as_deref));
    }
    partitions
}

/// Returns a node of `site` as it would be under a Kubernetes MIG strategy, which decides whether all its GPUs must
/// have one profile, and how its resources are named.
///
/// A node is unchanged unless it offers Kubernetes' extended resources, or no scheduler has listed it. A node whose
/// GPUs the cloud provider cuts has one profile under any strategy.
fn under_strategy(site: &Site, node: &Node, strategy: MigStrategy) -> Node {
    let follows_strategy = matches!(
        node.resource_kind,
        ResourceKind::Resource | ResourceKind::Unlisted
    );
    let has_one_profile = node.is_cut_by_cloud || strategy == MigStrategy::Single;
    if !follows_strategy || has_one_profile == node.has_one_profile {
        return node.clone();
    }
    let changed = Node {
        has_one_profile,
        ..node.clone()
    };
    respelt(site, changed, node)
}
