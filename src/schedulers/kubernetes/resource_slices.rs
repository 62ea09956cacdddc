//! Reads the devices of NVIDIA's DRA driver from one ResourceSlice. It knows nothing else of their node.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;
use serde_json::Value;

use super::listing::{quantity, text};
use crate::{
    model::{
        site::{DeviceGroup, Node, NodeExclusion, ResourceKind},
        snapshot::MIB,
    },
    schedulers::{
        names::pattern,
        site::models::{DeviceResolver, ListedDevices},
    },
};

/// The device class of whole GPUs, which is also the driver's name.
const WHOLE_CLASS: &str = "gpu.nvidia.com";
const SLICE_CLASS: &str = "mig.nvidia.com";
/// Stands among a node's labels for its devices' attribute of this name.
pub(super) const PRODUCT_NAME: &str = "productName";

static VGPU: LazyLock<Regex> =
    LazyLock::new(|| pattern("^(?:GRID|NVIDIA) [A-Z0-9]+(?:-[0-9])?-[0-9]+[ABCQ][A-Z]*$"));

pub(super) fn is_vgpu(product: &str) -> bool {
    VGPU.is_match(product)
}

pub(super) fn device_class(is_whole: bool) -> &'static str {
    if is_whole { WHOLE_CLASS } else { SLICE_CLASS }
}

/// One device of a ResourceSlice. The order only brings equal devices together, and puts an unknown memory first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct DraDevice {
    class: &'static str,
    product: String,
    /// Empty for a whole GPU.
    profile: String,
    memory_mib: Option<u32>,
}

impl DraDevice {
    /// None for a device that is neither a GPU nor a slice that exists.
    fn read(entry: &Value) -> Option<Self> {
        // The oldest form has everything under `basic`.
        let facts = entry.get("basic").unwrap_or(entry);
        let attribute = |name: &str| text(&facts["attributes"][name]["string"]);
        let (class, profile) = match attribute("type").as_str() {
            "gpu" => (WHOLE_CLASS, String::new()),
            // With DynamicMIG, slices that consume counters are only those that could be made, and they overlap.
            "mig" if facts.get("consumesCounters").is_none() => (SLICE_CLASS, attribute("profile")),
            _ => return None,
        };
        let memory = &facts["capacity"]["memory"];
        let bytes = quantity(&text(memory.get("value").unwrap_or(memory)));
        Some(Self {
            class,
            product: attribute(PRODUCT_NAME),
            profile,
            memory_mib: bytes.map(|bytes| (bytes / MIB) as u32),
        })
    }
}

/// Returns a node with the devices in a ResourceSlice's `spec`. None for another driver's ResourceSlice.
pub(super) fn node(spec: &Value, resolver: &mut DeviceResolver) -> Option<Node> {
    if spec["driver"] != WHOLE_CLASS {
        return None;
    }
    let entries = spec["devices"].as_array()?;
    let name = spec["nodeName"]
        .as_str()
        .or(spec["pool"]["name"].as_str())?;
    let mut node = Node {
        name: name.into(),
        resource_kind: ResourceKind::Claim,
        ..Node::default()
    };
    let counted = entries
        .iter()
        .filter_map(DraDevice::read)
        .sorted()
        .dedup_with_count();
    for (count, device) in counted {
        let devices = if is_vgpu(&device.product) {
            node.kept_for = Some(NodeExclusion::Vgpus);
            resolver.vgpus(device.class, &device.product, count)
        } else {
            let name = format!("{} {}", device.product, device.profile);
            resolver.lone_devices(ListedDevices {
                ask: device.class,
                name: name.trim(),
                count,
            })
        };
        node.devices.push(DeviceGroup {
            memory_mib: device.memory_mib,
            ..devices
        });
        node.labels.insert(PRODUCT_NAME.into(), device.product);
    }
    Some(node)
}
