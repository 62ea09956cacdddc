//! The Site before a plan is applied, and after. The plan is given: nothing here knows how it was chosen.

use std::collections::BTreeMap;

use super::{recut, with_nodes};
use crate::model::{
    Site,
    plan::{PlannedGpu, PlannedNode},
    site::{Node, NodeGpu},
};

/// Returns `site` with the `planned` nodes, each GPU cut as `profiles_of` says. With no such node, no node is copied.
fn with_layouts(
    site: &Site,
    planned: Vec<&PlannedNode>,
    profiles_of: fn(&PlannedGpu) -> Vec<&str>,
    is_single: bool,
) -> Site {
    if planned.is_empty() {
        return site.clone();
    }
    let mut nodes: BTreeMap<_, _> = site
        .nodes()
        .iter()
        .map(|node| (&node.name, node.clone()))
        .collect();
    for planned in planned {
        let made_up = Node {
            name: planned.name.clone(),
            has_one_profile: is_single,
            ..Node::default()
        };
        let today = site.node(&planned.name).unwrap_or(&made_up);
        let gpus = planned
            .gpus
            .iter()
            .map(|gpu| NodeGpu::holding(&gpu.model, &profiles_of(gpu)))
            .collect();
        nodes.insert(&planned.name, recut(site, today, gpus));
    }
    with_nodes(site, nodes.into_values().collect())
}

/// Returns `site` with the nodes that a plan has made up, as they are taken to be today. `is_single` says that
/// those nodes have the `single` MIG strategy.
pub(crate) fn before(site: &Site, planned: &[PlannedNode], is_single: bool) -> Site {
    let made_up = planned
        .iter()
        .filter(|node| site.node(&node.name).is_none());
    with_layouts(
        site,
        made_up.collect(),
        PlannedGpu::todays_profiles,
        is_single,
    )
}

/// Returns `site` once the plan has been applied, with the nodes that the plan has made up.
pub(crate) fn after(site: &Site, planned: &[PlannedNode], is_single: bool) -> Site {
    let changed = planned
        .iter()
        .filter(|node| node.is_changed() || site.node(&node.name).is_none());
    with_layouts(site, changed.collect(), PlannedGpu::profiles, is_single)
}
