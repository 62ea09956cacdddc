//! Reads what `kubectl get` prints of nodes, ResourceSlices and ResourceQuotas: one object, or a list.
//!
//! It does not know what a node's labels and resources mean: `described_node` does.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;

use super::{described_node::DescribedNode, resource_slices};
use crate::{
    formats::SourceContext,
    model::site::{Node, Quota, ResourceKind, SiteListing, SiteSource, Taint},
    schedulers::site::models::DeviceResolver,
    text::bounded,
};

/// Labels or amounts of resources. None where an object leaves the key out, or has null.
type ValuesByName = Option<BTreeMap<String, Value>>;

/// An object, or a list of them. It has only the parts that are read: images and annotations are most of a node's text.
#[derive(Deserialize)]
pub(crate) struct KubectlObject {
    kind: Option<String>,
    items: Option<Vec<KubectlObject>>,
    metadata: Option<ObjectMetadata>,
    spec: Option<Value>,
    status: Option<ObjectStatus>,
}

/// An object's `metadata`.
#[derive(Deserialize, Default)]
struct ObjectMetadata {
    name: Option<Value>,
    namespace: Option<Value>,
    labels: ValuesByName,
    annotations: Option<NodeAnnotations>,
}

/// The annotations that tell of a node's GPUs.
#[derive(Deserialize)]
struct NodeAnnotations {
    /// HAMi's list of the node's GPUs, and the same under its earlier name.
    #[serde(rename = "hami.io/node-nvidia-register")]
    hami: Option<String>,
    #[serde(rename = "4pd.io/node-nvidia-register")]
    earlier_hami: Option<String>,
}

impl NodeAnnotations {
    /// Counts the GPUs that HAMi lists. In every release's form, each has its UUID once. None if it lists none.
    fn gpus_under_hami(self) -> Option<usize> {
        let count = self.hami.or(self.earlier_hami)?.matches("GPU-").count();
        (count > 0).then_some(count)
    }
}

/// The `status` of a node, which has the first two fields, or of a quota, which has the others.
#[derive(Deserialize, Default)]
struct ObjectStatus {
    allocatable: ValuesByName,
    conditions: Option<Vec<Value>>,
    hard: ValuesByName,
    used: ValuesByName,
}

/// Returns a scalar as text, since YAML may leave a number or a truth value unquoted. Anything else gives an empty text.
pub(super) fn text(value: &Value) -> String {
    match value {
        Value::String(text) => bounded(text),
        Value::Number(_) | Value::Bool(_) => value.to_string(),
        _ => String::new(),
    }
}

/// Returns 1 for `k`, 2 for `M`, and so on up to `P`, in either case.
fn power_of_prefix(prefix: &str) -> Option<i32> {
    match prefix.to_ascii_lowercase().as_str() {
        "k" => Some(1),
        "m" => Some(2),
        "g" => Some(3),
        "t" => Some(4),
        "p" => Some(5),
        _ => None,
    }
}

/// Reads a quantity such as `63500m` or `512Gi`, in its base unit. None if it is negative, or its unit is not known.
pub(super) fn quantity(text: &str) -> Option<f64> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let scale = match &text[number.len()..] {
        "" => 1.0,
        "m" => 0.001,
        unit if unit.ends_with('i') => 1024f64.powi(power_of_prefix(unit.trim_end_matches('i'))?),
        unit => 1000f64.powi(power_of_prefix(unit)?),
    };
    let amount = number.parse::<f64>().ok()? * scale;
    (amount.is_finite() && amount >= 0.0).then_some(amount)
}

/// Leaves out any amount that is no quantity.
fn amounts(map: ValuesByName) -> BTreeMap<String, f64> {
    map.into_iter()
        .flatten()
        .filter_map(|(name, value)| Some((bounded(&name), quantity(&text(&value))?)))
        .collect()
}

fn described(metadata: ObjectMetadata, spec: &Value, status: ObjectStatus) -> DescribedNode {
    let taint = |taint: &Value| Taint {
        key: text(&taint["key"]),
        value: text(&taint["value"]),
        effect: text(&taint["effect"]),
    };
    let is_not_ready = |condition: &Value| {
        condition["type"] == "Ready" && !text(&condition["status"]).eq_ignore_ascii_case("true")
    };
    // A name is not shortened as other texts are, so that one that is too long can be refused.
    let name = match metadata.name {
        Some(Value::String(name)) => name,
        Some(unquoted) => text(&unquoted),
        None => String::new(),
    };
    DescribedNode {
        name,
        labels: metadata
            .labels
            .into_iter()
            .flatten()
            .map(|(key, value)| (bounded(&key), text(&value)))
            .collect(),
        allocatable: amounts(status.allocatable),
        gpus_under_hami: metadata
            .annotations
            .and_then(NodeAnnotations::gpus_under_hami),
        taints: spec["taints"]
            .as_array()
            .into_iter()
            .flatten()
            .map(taint)
            .collect(),
        is_out: spec["unschedulable"] == true
            || status.conditions.iter().flatten().any(is_not_ready),
    }
}

/// Records a quota on NVIDIA's resources, and ignores any other. Of a namespace's several quotas on one resource, the one
/// with least left decides.
pub(super) fn add_quota(listing: &mut SiteListing, namespace: &str, resource: &str, quota: Quota) {
    let Some(resource) = resource
        .strip_prefix("requests.")
        .filter(|name| name.starts_with("nvidia.com/"))
    else {
        return;
    };
    let known = listing
        .quotas
        .entry((namespace.into(), resource.into()))
        .or_insert(quota);
    if quota.hard.saturating_sub(quota.used) < known.hard.saturating_sub(known.used) {
        *known = quota;
    }
}

fn add_quotas(listing: &mut SiteListing, metadata: &ObjectMetadata, status: ObjectStatus) {
    let namespace = metadata.namespace.as_ref().map(text).unwrap_or_default();
    let used = amounts(status.used);
    for (resource, hard) in amounts(status.hard) {
        let quota = Quota {
            hard: hard as usize,
            used: used.get(&resource).map_or(0, |used| *used as usize),
        };
        add_quota(listing, &namespace, &resource, quota);
    }
}

/// Adds an object, or each item of a list. An item that has no kind, as in a `NodeList`, takes it from `kind_of_list`.
fn add_object(
    listing: &mut SiteListing,
    object: KubectlObject,
    kind_of_list: &str,
    resolver: &mut DeviceResolver,
) {
    let kind = object
        .kind
        .unwrap_or_else(|| kind_of_list.trim_end_matches("List").into());
    let metadata = object.metadata.unwrap_or_default();
    let spec = object.spec.unwrap_or_default();
    let status = object.status.unwrap_or_default();
    match kind.as_str() {
        "Node" => {
            let node = described(metadata, &spec, status).into_node(None, resolver);
            listing.nodes.push(node);
        }
        "ResourceSlice" => listing.nodes.extend(resource_slices::node(&spec, resolver)),
        "ResourceQuota" => add_quotas(listing, &metadata, status),
        _ => {
            for item in object.items.into_iter().flatten() {
                add_object(listing, item, &kind, resolver);
            }
        }
    }
}

/// Each ResourceSlice gives a node of its own, until [`joined`] merges them.
pub(crate) fn read(objects: Vec<KubectlObject>, context: SourceContext) -> SiteListing {
    let mut listing = SiteListing::of(Vec::new(), SiteSource::Kubectl, None);
    let mut resolver = DeviceResolver::new(context);
    for object in objects {
        add_object(&mut listing, object, "", &mut resolver);
    }
    listing
}

/// Gives a node the devices of one of its ResourceSlices, unless the device plugin offers some there.
fn add_resource_slice(node: &mut Node, slice: Node) {
    let has_plugins_devices = !node.devices.is_empty() && node.resource_kind != ResourceKind::Claim;
    if has_plugins_devices {
        return;
    }
    node.resource_kind = ResourceKind::Claim;
    node.has_one_profile = false;
    node.kept_for = node.kept_for.or(slice.kept_for);
    node.devices.extend(slice.devices);
    node.labels.extend(slice.labels);
}

/// Returns one record for each node. A node's ResourceSlices are added to it, and of its other records the last counts.
pub(crate) fn joined(nodes: Vec<Node>) -> Vec<Node> {
    let (slices, others): (Vec<_>, Vec<_>) = nodes
        .into_iter()
        .partition(|node| node.resource_kind == ResourceKind::Claim);
    let mut by_name: IndexMap<_, _> = others
        .into_iter()
        .map(|node| (node.name.clone(), node))
        .collect();
    for slice in slices {
        let node = by_name.entry(slice.name.clone()).or_insert_with(|| Node {
            name: slice.name.clone(),
            ..Node::default()
        });
        add_resource_slice(node, slice);
    }
    by_name.into_values().collect()
}

#[cfg(test)]
mod tests {
    use super::quantity;

    #[test]
    fn quantities_have_their_units() {
        let read = ["7", "63500m", "2Ki", "1G", "1e3", "-1", "7x", ""].map(quantity);
        assert_eq!(
            read,
            [
                Some(7.0),
                Some(63.5),
                Some(2048.0),
                Some(1e9),
                Some(1000.0),
                None,
                None,
                None
            ]
        );
    }
}
