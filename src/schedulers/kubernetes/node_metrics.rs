//! The nodes and the quotas, from kube-state-metrics. It spells every name with underscores.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{
    listing::add_quota,
    nodes::{
        Described, GKE_CLIENTS, GKE_MODEL, GKE_PROFILE, OF_OTHER_MAKERS, POOLS, PRODUCT, SPOT,
        STRATEGY, WHOLE, resource,
    },
};
use crate::{
    formats::SourceContext,
    hardware::ProfileName,
    model::site::{Listing, Quota, SiteSource, Taint},
    prometheus::Series,
    schedulers::site::models::Namer,
    text::bounded,
};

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

fn resource_named(respelt: &str) -> Option<String> {
    let (name, shared) = respelt
        .strip_suffix("_shared")
        .map_or((respelt, ""), |name| (name, ".shared"));
    let slice = name
        .strip_prefix("nvidia_com_mig_")
        .and_then(|profile| ProfileName::parse(&profile.replace('_', ".")));
    let mut plain = ["cpu", "memory", WHOLE].into_iter().chain(OF_OTHER_MAKERS);
    let plain = plain
        .find(|known| known.replace(['.', '/'], "_") == name)
        .map(String::from);
    Some(
        slice
            .map(|profile| resource(&profile.to_string()))
            .or(plain)?
            + shared,
    )
}

fn labels(series: &Series, node: &Described) -> BTreeMap<String, String> {
    let of_resources = node
        .allocatable
        .keys()
        .map(|ask| ask.trim_end_matches(".shared"));
    let of_resources = of_resources
        .cartesian_product(["product", "memory", "replicas", "count"])
        .map(|(ask, fact)| format!("{ask}.{fact}"));
    let fixed = OTHER_LABELS
        .into_iter()
        .chain([PRODUCT])
        .chain(POOLS)
        .chain(SPOT.map(|(key, _)| key));
    let keys = of_resources.chain(fixed.map(String::from));
    keys.filter_map(|key| Some((bounded(series.pod_label(&key)?), key)))
        .map(|(value, key)| (key, value))
        .collect()
}

fn learn(node: &mut Described, series: &Series, value: f64) {
    let label = |name: &str| bounded(series.label(&[name]).unwrap_or(""));
    match series.name() {
        "kube_node_status_allocatable" => node
            .allocatable
            .extend(resource_named(&label("resource")).map(|name| (name, value))),
        "kube_node_labels" => node.labels = labels(series, node),
        "kube_node_spec_taint" => node.taints.push(Taint {
            key: label("key"),
            value: label("value"),
            effect: label("effect"),
        }),
        "kube_node_spec_unschedulable" => node.is_out |= value > 0.0,
        _ => {
            node.is_out |=
                label("condition") == "Ready" && label("status") == "true" && value == 0.0
        }
    }
}

fn add_quotas(listing: &mut Listing, series: &[(&Series, f64)]) {
    let mut quotas = BTreeMap::<_, Quota>::new();
    for (series, value) in series
        .iter()
        .filter(|(series, _)| series.name() == "kube_resourcequota")
    {
        let key = [
            &["exported_namespace", "namespace"][..],
            &["resource"],
            &["resourcequota"],
        ]
        .map(|names| series.label(names).unwrap_or(""));
        let quota = quotas.entry(key).or_default();
        *(if series.label(&["type"]) == Some("hard") {
            &mut quota.hard
        } else {
            &mut quota.used
        }) = *value as usize;
    }
    quotas
        .into_iter()
        .for_each(|([namespace, resource, _], quota)| {
            add_quota(listing, namespace, resource, quota)
        });
}

/// `seen` is telemetry's, which has each GPU's layout. Its nodes stay as they are where Kubernetes offers no GPU on them.
pub(crate) fn over(mut seen: Listing, series: &[Series], context: SourceContext) -> Listing {
    let latest = series
        .iter()
        .filter_map(|series| Some((series, series.samples.last()?.1)));
    let latest = latest
        .sorted_by_key(|(series, _)| METRICS.iter().position(|name| *name == series.name()))
        .collect_vec();
    let mut described = BTreeMap::<&str, Described>::new();
    for (series, value) in latest
        .iter()
        .filter(|(series, _)| series.name().starts_with("kube_node_"))
    {
        let Some(name) = series.label(&["exported_node", "node"]) else {
            continue;
        };
        learn(
            described.entry(name).or_insert_with(|| Described {
                name: bounded(name),
                ..Described::default()
            }),
            series,
            *value,
        );
    }
    let mut by_name: BTreeMap<_, _> = seen
        .nodes
        .drain(..)
        .map(|node| (node.name.clone(), node))
        .collect();
    let mut namer = Namer::new(context);
    described.retain(|_, node| node.allocatable.keys().any(|ask| ask.contains('/')));
    for mut each in described.into_values() {
        each.taints = each.taints.into_iter().unique().collect();
        let telemetry = by_name.remove(&each.name);
        let mut node = each.node(telemetry.as_ref(), &mut namer);
        let counts = |devices: &[crate::model::site::Devices]| {
            devices
                .iter()
                .map(|each| (each.gpu.clone(), each.profile.clone(), each.count))
                .sorted()
                .collect_vec()
        };
        node.gpus = telemetry
            .filter(|its| counts(&its.counted_devices()) == counts(&node.devices))
            .map(|its| its.gpus)
            .unwrap_or_default();
        seen.source = Some(SiteSource::KubeStateMetrics);
        seen.nodes
            .extend((!node.devices.is_empty()).then_some(node));
    }
    seen.nodes.extend(by_name.into_values());
    seen.nodes.sort_by(|a, b| a.name.cmp(&b.name));
    add_quotas(&mut seen, &latest);
    seen
}
