//! Keeps the slices that a plan's own request lines lead to. It never changes a layout.
//!
//! The replay may do without a GPU because other nodes get slices of the same profile. But the lines are written for the
//! site that still has that GPU, and may name its GRES type or its partition.

use std::collections::HashSet;

use itertools::Itertools;

use super::changes::PlannedWorkload;
use crate::{
    decision::routes,
    model::{
        display::show_count,
        plan::{Plan, PlannedGpu},
        site::{Offer, Route},
    },
};

/// What a line asks for, and how.
struct AskedSlice<'a> {
    gpu: &'a str,
    profile: &'a str,
    route: Route,
}

impl AskedSlice<'_> {
    fn leads_to(&self, offer: &Offer) -> bool {
        offer.gpu.as_deref() == Some(self.gpu)
            && offer.has(self.profile)
            && self.route.leads_to(offer)
    }

    fn is_on(&self, card: &PlannedGpu) -> bool {
        card.model == self.gpu && card.profiles().contains(&self.profile)
    }
}

/// If `asked` leads only to GPUs that are not needed, marks them all as needed, since the replay does not show how few
/// of them would do. Returns how many it marked.
fn keep_gpus(plan: &mut Plan, asked: &AskedSlice) -> usize {
    let site = &plan.site_after;
    let cards = plan
        .nodes
        .iter_mut()
        .filter(|node| {
            site.offers_on(&node.name)
                .any(|offer| asked.leads_to(offer))
        })
        .flat_map(|node| &mut node.gpus)
        .filter(|card| asked.is_on(card))
        .collect_vec();
    if cards.iter().any(|card| !card.not_needed) {
        return 0;
    }
    let count = cards.len();
    for card in cards {
        card.not_needed = false;
        card.used = true;
        for instance in &mut card.instances {
            if instance.profile == asked.profile {
                instance.spare = false;
            }
        }
    }
    count
}

/// Marks GPUs as needed until every line for a slice leads to one that is, or to one of the offers that are `left_alone`.
pub(super) fn keep_slices_asked_for(
    plan: &mut Plan,
    workloads: &[PlannedWorkload],
    left_alone: &[Offer],
) {
    if !plan.gpus().any(|card| card.not_needed && card.mig_enabled) {
        return;
    }
    let mut kept = 0;
    // Thousands of workloads ask in a few ways, and each way takes a pass over the nodes.
    let mut ways_seen = HashSet::new();
    for PlannedWorkload { sized, action, .. } in workloads {
        let Some(profile) = action.ask else {
            continue;
        };
        if action.counted_on.is_none() || profile == sized.gpu.whole() {
            continue;
        }
        let asked = AskedSlice {
            gpu: &sized.gpu.name,
            profile: &sized.gpu[profile].name,
            route: routes::best_route(sized, &plan.site_after, profile),
        };
        let Route {
            ask,
            partition,
            selector,
            ..
        } = asked.route.clone();
        let is_new = ways_seen.insert((asked.gpu, asked.profile, ask, partition, selector));
        if is_new && !left_alone.iter().any(|offer| asked.leads_to(offer)) {
            kept += keep_gpus(plan, &asked);
        }
    }
    if kept > 0 {
        plan.gpus_used += kept;
        plan.notes.push(format!(
            "The plan keeps {} more than the replay needs, because a request names slices that no other GPU has",
            show_count(kept, "GPU")
        ));
    }
}
