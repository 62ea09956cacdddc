//! What `kubectl get` prints of nodes, ResourceSlices and ResourceQuotas: one object, or a list.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;

use super::{nodes::Described, resource_slices};
use crate::{
    formats::SourceContext,
    model::site::{Listing, Node, Quota, ResourceKind, SiteSource, Taint},
    schedulers::site::models::Namer,
    text::bounded,
};

type Map = Option<BTreeMap<String, Value>>;

/// Only the parts that are read, since a node's images and annotations are most of its text.
#[derive(Deserialize)]
pub(crate) struct Object {
    kind: Option<String>,
    items: Option<Vec<Object>>,
    metadata: Option<Metadata>,
    spec: Option<Value>,
    status: Option<Status>,
}

#[derive(Deserialize, Default)]
struct Metadata {
    name: Option<Value>,
    namespace: Option<Value>,
    labels: Map,
    annotations: Option<Annotations>,
}

#[derive(Deserialize)]
struct Annotations {
    /// HAMi's list of the node's GPUs, and the same under its earlier name.
    #[serde(rename = "hami.io/node-nvidia-register")]
    hami: Option<String>,
    #[serde(rename = "4pd.io/node-nvidia-register")]
    earlier_hami: Option<String>,
}

impl Annotations {
    /// In every release's form, each GPU's entry has its UUID once.
    fn gpus_under_hami(self) -> Option<usize> {
        let count = self.hami.or(self.earlier_hami)?.matches("GPU-").count();
        (count > 0).then_some(count)
    }
}

#[derive(Deserialize, Default)]
struct Status {
    allocatable: Map,
    conditions: Option<Vec<Value>>,
    hard: Map,
    used: Map,
}

/// YAML may leave a number or a truth value unquoted.
pub(super) fn text(value: &Value) -> String {
    match value {
        Value::String(text) => bounded(text),
        Value::Number(_) | Value::Bool(_) => value.to_string(),
        _ => String::new(),
    }
}

/// A quantity such as `63500m` or `512Gi`, in its base unit.
pub(super) fn quantity(text: &str) -> Option<f64> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let power = |unit: &str| {
        ["k", "m", "g", "t", "p"]
            .iter()
            .position(|known| known.eq_ignore_ascii_case(unit))
            .map(|at| at as i32 + 1)
    };
    let scale = match &text[number.len()..] {
        "" => 1.0,
        "m" => 0.001,
        unit if unit.ends_with('i') => 1024f64.powi(power(unit.trim_end_matches('i'))?),
        unit => 1000f64.powi(power(unit)?),
    };
    number
        .parse()
        .ok()
        .map(|number: f64| number * scale)
        .filter(|amount| amount.is_finite() && *amount >= 0.0)
}

fn amounts(map: Map) -> BTreeMap<String, f64> {
    map.into_iter()
        .flatten()
        .filter_map(|(name, value)| Some((bounded(&name), quantity(&text(&value))?)))
        .collect()
}

fn described(metadata: Metadata, spec: &Value, status: Status) -> Described {
    let taint = |taint: &Value| Taint {
        key: text(&taint["key"]),
        value: text(&taint["value"]),
        effect: text(&taint["effect"]),
    };
    let is_not_ready = |condition: &Value| {
        condition["type"] == "Ready" && !text(&condition["status"]).eq_ignore_ascii_case("true")
    };
    Described {
        name: metadata
            .name
            .as_ref()
            .map(|name| name.as_str().map_or_else(|| text(name), String::from))
            .unwrap_or_default(),
        labels: metadata
            .labels
            .into_iter()
            .flatten()
            .map(|(key, value)| (bounded(&key), text(&value)))
            .collect(),
        allocatable: amounts(status.allocatable),
        gpus_under_hami: metadata.annotations.and_then(Annotations::gpus_under_hami),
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

/// A namespace may have several quotas on one resource, and the one with least left decides.
pub(super) fn add_quota(listing: &mut Listing, namespace: &str, resource: &str, quota: Quota) {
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

fn add(listing: &mut Listing, object: Object, kind_of_list: &str, namer: &mut Namer) {
    let kind = object
        .kind
        .unwrap_or_else(|| kind_of_list.trim_end_matches("List").into());
    let (metadata, spec, status) = (
        object.metadata.unwrap_or_default(),
        object.spec.unwrap_or_default(),
        object.status.unwrap_or_default(),
    );
    match kind.as_str() {
        "Node" => listing
            .nodes
            .push(described(metadata, &spec, status).node(None, namer)),
        "ResourceSlice" => listing.nodes.extend(resource_slices::node(&spec, namer)),
        "ResourceQuota" => {
            let (namespace, used) = (
                metadata.namespace.as_ref().map(text).unwrap_or_default(),
                amounts(status.used),
            );
            for (resource, hard) in amounts(status.hard) {
                let quota = Quota {
                    hard: hard as usize,
                    used: used.get(&resource).map_or(0, |used| *used as usize),
                };
                add_quota(listing, &namespace, &resource, quota);
            }
        }
        _ => object
            .items
            .into_iter()
            .flatten()
            .for_each(|item| add(listing, item, &kind, namer)),
    }
}

pub(crate) fn read(objects: Vec<Object>, context: SourceContext) -> Result<Listing, String> {
    let (mut listing, mut namer) = (
        Listing::of(Vec::new(), SiteSource::Kubectl, None),
        Namer::new(context),
    );
    objects
        .into_iter()
        .for_each(|object| add(&mut listing, object, "", &mut namer));
    Ok(listing)
}

/// A node's devices are those of its ResourceSlices, unless the device plugin offers some.
fn with_slices(mut node: Node, slices: Node) -> Node {
    if node.devices.is_empty() || node.resource_kind == ResourceKind::Claim {
        (node.resource_kind, node.has_one_profile, node.kept_for) = (
            ResourceKind::Claim,
            false,
            node.kept_for.or(slices.kept_for),
        );
        node.devices.extend(slices.devices);
        node.labels.extend(slices.labels);
    }
    node
}

/// One record for each node. Of two that say the same kind of thing, the later counts.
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
        *node = with_slices(std::mem::take(node), slice);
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
