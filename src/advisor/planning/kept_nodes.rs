//! The nodes that a plan leaves alone because of its flags or its jobs. `Node::why_left_alone` has those that no plan
//! may cut.

use std::collections::BTreeSet;

use crate::{
    advisor::PlanQuery,
    geometry::fleet::KeptNodes,
    hardware::SHARD,
    model::{
        Site,
        plan::{Objection, Plan},
        site::{Node, NodeExclusion},
    },
    schedulers::slurm::gres::has_shared_gres,
    usage::DecidedWorkload,
};

/// Returns the nodes that `--only` does not name. If any job ran on shards, adds the nodes that have some, since no
/// replay has such jobs.
pub(super) fn for_flags_and_jobs<'a>(
    site: &'a Site,
    how: &PlanQuery,
    workloads: &[DecidedWorkload],
) -> KeptNodes<'a> {
    let mut kept = nodes_not_named(site, &how.only_nodes());
    if workloads
        .iter()
        .any(|decided| decided.advice().current_profile == SHARD)
    {
        for node in site.nodes().iter().filter(|node| has_shared_gres(node)) {
            kept.entry(&node.name).or_insert(NodeExclusion::ShardsInUse);
        }
    }
    kept
}

/// Returns a node that a search has changed, and without which some workload's request leads nowhere. None if there is
/// none, or the layouts are the operator's own.
pub(super) fn needed_by_a_request<'a>(plan: &Plan, site: &'a Site) -> Option<&'a str> {
    if plan.is_proposal {
        return None;
    }
    for objection in &plan.objections {
        if let Objection::BreaksRequest {
            node: Some(name), ..
        } = objection
        {
            return Some(&site.node(name)?.name);
        }
    }
    None
}

/// Returns the nodes that `only` keeps a plan from cutting, and why. There are none if `only` is empty. A cloud cuts a
/// node pool alike, so a pool may be cut only if all its nodes are named.
fn nodes_not_named<'a>(site: &'a Site, only: &BTreeSet<&str>) -> KeptNodes<'a> {
    let mut excluded = KeptNodes::default();
    if only.is_empty() {
        return excluded;
    }
    let is_named = |node: &Node| only.contains(node.name.as_str());
    let pools_not_named: BTreeSet<_> = site
        .nodes()
        .iter()
        .filter(|node| node.is_cut_by_cloud && !is_named(node))
        .map(|node| &node.partitions)
        .collect();
    for node in site.nodes() {
        if !is_named(node) {
            excluded.insert(node.name.as_str(), NodeExclusion::NotNamed);
        } else if node.is_cut_by_cloud && pools_not_named.contains(&node.partitions) {
            excluded.insert(node.name.as_str(), NodeExclusion::PoolPartlyNamed);
        }
    }
    excluded
}
