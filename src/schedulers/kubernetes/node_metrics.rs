//! Reads the nodes and the quotas from kube-state-metrics, which spells every name with underscores.
//!
//! It is given the series, and does not know how to query Prometheus.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{
    described_node::DescribedNode,
    listing::add_quota,
    nodes::{
        GKE_CLIENTS, GKE_MODEL, GKE_PROFILE, OF_OTHER_MAKERS, POOLS, PRODUCT, SPOT, STRATEGY,
        WHOLE, resource,
    },
};
use crate::{
    formats::SourceContext,
    hardware::ProfileName,
    model::site::{DeviceGroup, Node, Quota, SiteListing, SiteSource, Taint},
    prometheus::Series,
    schedulers::site::models::DeviceResolver,
    text::bounded,
};

/// The metrics in the order in which they are read: a node's resources decide which of its labels are looked for.
pub(crate) const METRICS: [&str; 6] = [
    "kube_node_status_allocatable",
    "kube_node_labels",
    "kube_node_spec_taint",
    "kube_node_spec_unschedulable",
    "kube_node_status_condition",
    "kube_resourcequota",
];
const OTHER_LABELS: [&str; 8] = [
    STRATEGY,
    GKE_MODEL,
    GKE_PROFILE,
    GKE_CLIENTS,
    "nvidia.com/mig.config",
    "kubernetes.io/os",
    "kubernetes.io/arch",
    "node.kubernetes.io/instance-type",
];

/// A series, and its latest value.
type LatestValue<'a> = (&'a Series, f64);

/// Returns `nvidia.com/mig-1g.10gb` for `nvidia_com_mig_1g_10gb`. None for a resource that is no GPU, CPU or memory.
fn resource_named(respelt: &str) -> Option<String> {
    match respelt.strip_suffix("_shared") {
        Some(unshared) => Some(unshared_resource_named(unshared)? + ".shared"),
        None => unshared_resource_named(respelt),
    }
}

fn unshared_resource_named(respelt: &str) -> Option<String> {
    if let Some(profile) = respelt.strip_prefix("nvidia_com_mig_") {
        let profile = ProfileName::parse(&profile.replace('_', "."))?;
        return Some(resource(&profile.to_string()));
    }
    ["cpu", "memory", WHOLE]
        .into_iter()
        .chain(OF_OTHER_MAKERS)
        .find(|known| known.replace(['.', '/'], "_") == respelt)
        .map(String::from)
}

/// Returns the node's labels that matter here. A respelt key cannot be turned back, so each is looked for by name.
fn labels(series: &Series, node: &DescribedNode) -> BTreeMap<String, String> {
    let of_resources = node
        .allocatable
        .keys()
        .map(|resource| resource.trim_end_matches(".shared"))
        .cartesian_product(["product", "memory", "replicas", "count"])
        .map(|(resource, fact)| format!("{resource}.{fact}"));
    let of_any_node = OTHER_LABELS
        .into_iter()
        .chain([PRODUCT])
        .chain(POOLS)
        .chain(SPOT.map(|(key, _)| key))
        .map(String::from);
    let mut labels = BTreeMap::new();
    for key in of_resources.chain(of_any_node) {
        if let Some(value) = series.pod_label(&key).map(bounded) {
            labels.insert(key, value);
        }
    }
    labels
}

/// Adds what one series says to its node.
fn learn(node: &mut DescribedNode, series: &Series, value: f64) {
    let label = |name: &str| bounded(series.label(&[name]).unwrap_or(""));
    match series.name() {
        "kube_node_status_allocatable" => {
            if let Some(resource) = resource_named(&label("resource")) {
                node.allocatable.insert(resource, value);
            }
        }
        "kube_node_labels" => node.labels = labels(series, node),
        "kube_node_spec_taint" => {
            let taint = Taint {
                key: label("key"),
                value: label("value"),
                effect: label("effect"),
            };
            // Replicas of kube-state-metrics each report the same taint.
            if !node.taints.contains(&taint) {
                node.taints.push(taint);
            }
        }
        "kube_node_spec_unschedulable" => node.is_out |= value > 0.0,
        // What is left is kube_node_status_condition.
        _ => {
            let tells_readiness = label("condition") == "Ready" && label("status") == "true";
            node.is_out |= tells_readiness && value == 0.0;
        }
    }
}

/// Returns the nodes that have a resource of GPUs, in the order of their names.
fn described_gpu_nodes(latest: &[LatestValue]) -> Vec<DescribedNode> {
    let mut by_name = BTreeMap::new();
    for (series, value) in latest {
        if series.name().starts_with("kube_node_")
            && let Some(name) = series.label(&["exported_node", "node"])
        {
            let node = by_name.entry(name).or_insert_with(|| DescribedNode {
                name: bounded(name),
                ..DescribedNode::default()
            });
            learn(node, series, *value);
        }
    }
    // Of the resources that are read, only `cpu` and `memory` have no maker's prefix.
    by_name
        .into_values()
        .filter(|node| {
            node.allocatable
                .keys()
                .any(|resource| resource.contains('/'))
        })
        .collect()
}

fn add_quotas(listing: &mut SiteListing, latest: &[LatestValue]) {
    let mut quotas = BTreeMap::<_, Quota>::new();
    for (series, value) in latest {
        if series.name() != "kube_resourcequota" {
            continue;
        }
        let namespace = series
            .label(&["exported_namespace", "namespace"])
            .unwrap_or("");
        let resource = series.label(&["resource"]).unwrap_or("");
        let quota_name = series.label(&["resourcequota"]).unwrap_or("");
        let quota = quotas.entry((namespace, resource, quota_name)).or_default();
        if series.label(&["type"]) == Some("hard") {
            quota.hard = *value as usize;
        } else {
            quota.used = *value as usize;
        }
    }
    for ((namespace, resource, _), quota) in quotas {
        add_quota(listing, namespace, resource, quota);
    }
}

/// Whether telemetry shows exactly the devices that Kubernetes offers on a node.
fn has_same_devices(seen: &Node, listed: &Node) -> bool {
    let counts = |all: &[DeviceGroup]| {
        all.iter()
            .map(|devices| (devices.gpu.clone(), devices.profile.clone(), devices.count))
            .counts()
    };
    counts(&seen.counted_devices()) == counts(&listed.devices)
}

/// Lays kube-state-metrics' nodes over telemetry's listing, which has each GPU's layout. A node for which Kubernetes
/// has no resource of GPUs stays as telemetry shows it.
pub(crate) fn overlay_on_listing(
    mut listing: SiteListing,
    series: &[Series],
    context: SourceContext,
) -> SiteListing {
    let mut latest = Vec::new();
    for series in series {
        if let Some(&(_, value)) = series.samples.last() {
            latest.push((series, value));
        }
    }
    // A series that is none of METRICS comes last.
    latest.sort_by_key(|(series, _)| {
        let position = METRICS.iter().position(|name| *name == series.name());
        position.unwrap_or(METRICS.len())
    });

    let mut seen_nodes: BTreeMap<_, _> = listing
        .nodes
        .drain(..)
        .map(|node| (node.name.clone(), node))
        .collect();
    let mut resolver = DeviceResolver::new(context);
    for described in described_gpu_nodes(&latest) {
        listing.source = Some(SiteSource::KubeStateMetrics);
        let seen = seen_nodes.remove(&described.name);
        let mut node = described.into_node(seen.as_ref(), &mut resolver);
        if let Some(seen) = seen
            && has_same_devices(&seen, &node)
        {
            node.gpus = seen.gpus;
        }
        if !node.devices.is_empty() {
            listing.nodes.push(node);
        }
    }
    listing.nodes.extend(seen_nodes.into_values());
    listing.nodes.sort_by(|a, b| a.name.cmp(&b.name));
    add_quotas(&mut listing, &latest);
    listing
}
