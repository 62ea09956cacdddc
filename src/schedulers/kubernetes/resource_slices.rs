//! The devices of NVIDIA's DRA driver, from one ResourceSlice.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;
use serde_json::Value;

use super::listing::{quantity, text};
use crate::{
    model::{
        site::{Devices, Node, ResourceKind},
        snapshot::MIB,
    },
    schedulers::{
        names::pattern,
        site::models::{Listed, Namer},
    },
};

pub(super) const WHOLE_CLASS: &str = "gpu.nvidia.com";
pub(super) const SLICE_CLASS: &str = "mig.nvidia.com";
/// Stands among a node's labels for its devices' attribute of this name.
pub(super) const PRODUCT_NAME: &str = "productName";

static VGPU: LazyLock<Regex> =
    LazyLock::new(|| pattern("^(?:GRID|NVIDIA) [A-Z0-9]+(?:-[0-9])?-[0-9]+[ABCQ][A-Z]*$"));

pub(super) fn is_vgpu(product: &str) -> bool {
    VGPU.is_match(product)
}

/// The class, the product, the profile, and the MiB. The oldest form has them under `basic`.
fn device(entry: &Value) -> Option<(&'static str, String, String, Option<u32>)> {
    let facts = entry.get("basic").unwrap_or(entry);
    let attribute = |name: &str| text(&facts["attributes"][name]["string"]);
    let memory = &facts["capacity"]["memory"];
    let mib =
        quantity(&text(memory.get("value").unwrap_or(memory))).map(|bytes| (bytes / MIB) as u32);
    match attribute("type").as_str() {
        "gpu" => Some((WHOLE_CLASS, attribute(PRODUCT_NAME), String::new(), mib)),
        // With DynamicMIG these are only the slices that could be made, and they overlap.
        "mig" if facts.get("consumesCounters").is_none() => Some((
            SLICE_CLASS,
            attribute(PRODUCT_NAME),
            attribute("profile"),
            mib,
        )),
        _ => None,
    }
}

/// None for another driver's.
pub(super) fn node(spec: &Value, namer: &mut Namer) -> Option<Node> {
    let entries = spec["devices"]
        .as_array()
        .filter(|_| spec["driver"] == WHOLE_CLASS)?;
    let name = spec["nodeName"]
        .as_str()
        .or(spec["pool"]["name"].as_str())?;
    let mut node = Node {
        name: name.into(),
        resource_kind: ResourceKind::Claim,
        ..Node::default()
    };
    for (count, (ask, product, profile, memory_mib)) in entries
        .iter()
        .filter_map(device)
        .sorted()
        .dedup_with_count()
    {
        let devices = match is_vgpu(&product) {
            true => vec![namer.vgpus(ask, &product, count)],
            false => namer.devices(
                &[Listed {
                    ask,
                    name: format!("{product} {profile}").trim(),
                    count,
                }],
                &[],
            ),
        };
        node.kept_for = node
            .kept_for
            .or(is_vgpu(&product).then_some(super::nodes::WITH_VGPUS));
        node.devices
            .extend(devices.into_iter().map(|devices| Devices {
                memory_mib,
                ..devices
            }));
        node.labels.insert(PRODUCT_NAME.into(), product);
    }
    Some(node)
}
