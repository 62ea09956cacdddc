//! The resources and labels by which pods reach a node's GPUs, and what a recut does to them.
//!
//! It works on nodes that have been read already, and does not know whether kubectl or kube-state-metrics listed them.

use std::collections::BTreeMap;

use super::resource_slices::device_class;
use crate::{
    hardware::{FULL, Profile},
    model::{
        Site,
        plan::Plan,
        site::{Node, Offer, ResourceKind},
    },
};

pub(super) const WHOLE: &str = "nvidia.com/gpu";
pub(super) const PRODUCT: &str = "nvidia.com/gpu.product";
pub(super) const STRATEGY: &str = "nvidia.com/mig.strategy";
pub(super) const MIG_CONFIG: &str = "nvidia.com/mig.config";
pub(super) const MIG_STATE: &str = "nvidia.com/mig.config.state";
pub(super) const GKE_MODEL: &str = "cloud.google.com/gke-accelerator";
pub(super) const GKE_PROFILE: &str = "cloud.google.com/gke-gpu-partition-size";
pub(super) const GKE_CLIENTS: &str = "cloud.google.com/gke-max-shared-clients-per-gpu";
pub(super) const AKS_POOL: &str = "kubernetes.azure.com/agentpool";
/// The labels that name a cloud's node pool.
pub(super) const POOLS: [&str; 4] = [
    "cloud.google.com/gke-nodepool",
    AKS_POOL,
    "eks.amazonaws.com/nodegroup",
    "karpenter.sh/nodepool",
];
/// The labels of nodes that the cloud may take away.
pub(super) const SPOT: [(&str, &str); 5] = [
    ("cloud.google.com/gke-spot", "true"),
    ("cloud.google.com/gke-preemptible", "true"),
    ("kubernetes.azure.com/scalesetpriority", "spot"),
    ("eks.amazonaws.com/capacityType", "SPOT"),
    ("karpenter.sh/capacity-type", "spot"),
];
/// The resources of GPUs that are not NVIDIA's.
pub(super) const OF_OTHER_MAKERS: [&str; 4] = [
    "amd.com/gpu",
    "gpu.intel.com/i915",
    "gpu.intel.com/xe",
    "habana.ai/gaudi",
];

/// The resource that the device plugin advertises under its `mixed` strategy.
pub(super) fn resource(profile: &str) -> String {
    if profile == FULL {
        WHOLE.into()
    } else {
        format!("nvidia.com/mig-{}", profile.replace('+', "."))
    }
}

/// A product's label without what a cut or sharing adds to it.
pub(super) fn base_product(product: &str) -> &str {
    product
        .split("-MIG-")
        .next()
        .unwrap_or(product)
        .trim_end_matches("-SHARED")
}

/// Pods reach a node by its product, and a node that the cloud cuts by its pool as well.
pub(super) fn reached_by(node: &Node) -> Vec<String> {
    let mut names = Vec::new();
    if let Some(product) = node.labels.get(PRODUCT).or(node.labels.get(GKE_MODEL)) {
        names.push(base_product(product).to_string());
    }
    if node.is_cut_by_cloud {
        names.extend_from_slice(&node.partitions);
    }
    names
}

/// Sets the labels that GPU Feature Discovery, or GKE, would give a node with one kind of device.
fn relabel(labels: &mut BTreeMap<String, String>, ask: &str, profile: &str) {
    let suffix = if profile == FULL {
        String::new()
    } else {
        format!("-MIG-{}", profile.replace('+', "."))
    };
    if let Some(product) = labels
        .get(PRODUCT)
        .map(|name| format!("{}{suffix}", base_product(name)))
    {
        labels.insert(format!("{ask}.product"), product);
    }
    if labels.contains_key(GKE_MODEL) && profile != FULL {
        labels.insert(GKE_PROFILE.into(), profile.into());
    }
}

/// Gives a recut node the resources and labels that it would have, in place of those of its old layout.
pub(super) fn spell_devices(cut: &mut Node) {
    cut.labels
        .retain(|key, _| key != GKE_PROFILE && !key.starts_with("nvidia.com/mig-"));
    cut.labels
        .entry(PRODUCT.into())
        .and_modify(|product| *product = base_product(product).into());
    for devices in &mut cut.devices {
        let profile = devices.profile.as_deref().unwrap_or(FULL);
        devices.ask = if cut.resource_kind == ResourceKind::Claim {
            device_class(profile == FULL).into()
        } else if cut.has_one_profile {
            WHOLE.into()
        } else {
            resource(profile)
        };
        relabel(&mut cut.labels, &devices.ask, profile);
    }
}

/// A node that the cloud cuts is held to GKE's profiles: no 4g, no 1g with twice the memory, and none with a suffix.
pub(super) fn can_offer(node: &Node, profile: &Profile) -> bool {
    if !node.is_cut_by_cloud || profile.is_full() {
        return true;
    }
    let is_double_1g = profile.compute_slices == 1 && profile.memory_slices > 1;
    profile.is_plain() && profile.compute_slices != 4 && !is_double_1g
}

/// Whether a plan gives some node slices that go by the name of a whole GPU, and that are of a size which a pod asking
/// for that name cannot get on the site `today`. No listing shows whether every such pod selects its nodes.
pub(crate) fn names_new_slices_as_whole(plan: &Plan, today: &Site) -> bool {
    let is_there_today = |new: &Offer| {
        today.offers.iter().any(|old| {
            let is_as_open = old.taints.iter().all(|taint| new.taints.contains(taint));
            old.has_one_profile && old.is_like(new) && is_as_open
        })
    };
    plan.changed_nodes()
        .flat_map(|node| plan.site_after.offers_on(&node.name))
        .any(|offer| offer.has_one_profile && !offer.has(FULL) && !is_there_today(offer))
}
