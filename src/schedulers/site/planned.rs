//! The Site before a plan is applied, and after.

use std::collections::BTreeMap;

use crate::model::{
    Site,
    plan::{Plan, PlannedGpu, PlannedNode},
    site::{Node, NodeGpu},
};

impl Site {
    /// With the `planned` nodes, whose GPUs have these `profiles`. With no such node, nothing is copied.
    fn with_layouts(
        &self,
        planned: Vec<&PlannedNode>,
        profiles: fn(&PlannedGpu) -> Vec<&str>,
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

    /// With the nodes that a plan has made up, as they are taken to be today.
    pub fn before(&self, plan: &Plan) -> Self {
        let made_up = plan
            .nodes
            .iter()
            .filter(|node| self.node(&node.name).is_none());
        self.with_layouts(made_up.collect(), PlannedGpu::todays_profiles)
    }
}

impl Plan {
    pub(crate) fn site_after(&self) -> Site {
        let changed = self.nodes.iter().filter(|node| node.is_changed());
        self.site_before
            .with_layouts(changed.collect(), PlannedGpu::profiles)
    }
}
