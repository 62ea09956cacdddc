//! The Site before a plan is applied, and after.

use std::collections::BTreeMap;

use crate::model::{
    Site,
    plan::{PlannedGpu, PlannedNode},
    site::{Node, NodeGpu},
};

impl Site {
    /// With the `planned` nodes, whose GPUs have these `profiles`. With no such node, nothing is copied.
    fn with_layouts(
        &self,
        planned: Vec<&PlannedNode>,
        profiles: fn(&PlannedGpu) -> Vec<&str>,
        is_single: bool,
    ) -> Self {
        if planned.is_empty() {
            return self.clone();
        }
        let mut nodes: BTreeMap<_, _> = self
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
            let gpus = planned
                .gpus
                .iter()
                .map(|gpu| NodeGpu::holding(&gpu.model, &profiles(gpu)))
                .collect();
            nodes.insert(
                &planned.name,
                self.recut(self.node(&planned.name).unwrap_or(&made_up), gpus),
            );
        }
        self.with_nodes(nodes.into_values().collect())
    }

    /// With the nodes that a plan has made up, as they are taken to be today. `is_single` is their MIG strategy.
    pub fn before(&self, planned: &[PlannedNode], is_single: bool) -> Self {
        let made_up = planned
            .iter()
            .filter(|node| self.node(&node.name).is_none());
        self.with_layouts(made_up.collect(), PlannedGpu::todays_profiles, is_single)
    }

    /// The same, once the plan has been applied.
    pub fn after(&self, planned: &[PlannedNode], is_single: bool) -> Self {
        let changed = planned
            .iter()
            .filter(|node| node.is_changed() || self.node(&node.name).is_none());
        self.with_layouts(changed.collect(), PlannedGpu::profiles, is_single)
    }
}
