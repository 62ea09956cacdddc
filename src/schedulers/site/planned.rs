//! The Site before a plan is applied, and after. The plan is given: nothing here knows how it was chosen.

use std::collections::BTreeMap;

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
        nodes.insert(&planned.name, site.recut(today, gpus));
    }
    site.with_nodes(nodes.into_values().collect())
}

impl Site {
    /// Returns this Site with the nodes that a plan has made up, as they are taken to be today. `is_single` says that
    /// those nodes have the `single` MIG strategy.
    pub fn before(&self, planned: &[PlannedNode], is_single: bool) -> Self {
        let made_up = planned
            .iter()
            .filter(|node| self.node(&node.name).is_none());
        with_layouts(
            self,
            made_up.collect(),
            PlannedGpu::todays_profiles,
            is_single,
        )
    }

    /// Returns this Site once the plan has been applied, with the nodes that the plan has made up.
    pub fn after(&self, planned: &[PlannedNode], is_single: bool) -> Self {
        let changed = planned
            .iter()
            .filter(|node| node.is_changed() || self.node(&node.name).is_none());
        with_layouts(self, changed.collect(), PlannedGpu::profiles, is_single)
    }
}
