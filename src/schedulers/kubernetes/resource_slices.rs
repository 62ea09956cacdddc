//! Reads the devices of NVIDIA's DRA driver from one ResourceSlice. It knows nothing else of their node.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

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

/// What makes devices of a ResourceSlice alike. The order only brings equal ones together.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct DeviceKind {
    class: &'static str,
    product: String,
    /// Empty for a whole GPU.
    profile: String,
    memory_mib: Option<u32>,
    /// Under the driver's DynamicMIG, a GPU and all the slices that it could become draw on the same counters.
    is_cut_on_demand: bool,
}

/// One entry in a ResourceSlice's list of devices.
struct DraDevice<'a>(&'a Value);

impl<'a> DraDevice<'a> {
    fn of(entry: &'a Value) -> Self {
        // The oldest form has everything under `basic`.
        Self(entry.get("basic").unwrap_or(entry))
    }

    fn attribute(&self, name: &str) -> String {
        text(&self.0["attributes"][name]["string"])
    }

    /// None for a device that is neither a GPU nor a slice.
    fn kind(&self) -> Option<DeviceKind> {
        let (class, profile) = match self.attribute("type").as_str() {
            "gpu" => (WHOLE_CLASS, String::new()),
            "mig" => (SLICE_CLASS, self.attribute("profile")),
            _ => return None,
        };
        let memory = &self.0["capacity"]["memory"];
        let bytes = quantity(&text(memory.get("value").unwrap_or(memory)));
        Some(DeviceKind {
            class,
            product: self.attribute(PRODUCT_NAME),
            profile,
            memory_mib: bytes.map(|bytes| (bytes / MIB) as u32),
            is_cut_on_demand: self.0.get("consumesCounters").is_some(),
        })
    }

    /// Whether a taint keeps claims off the device. Kubernetes ignores any effect but these two.
    fn is_tainted(&self) -> bool {
        let mut taints = self.0["taints"].as_array().into_iter().flatten();
        taints.any(|taint| taint["effect"] == "NoSchedule" || taint["effect"] == "NoExecute")
    }
}

/// Returns each kind of device, with a flag for each device of that kind that says whether it is out of service. A
/// slice is out of service if it is tainted, or if its GPU is.
fn devices_by_kind(devices: &[DraDevice]) -> BTreeMap<DeviceKind, Vec<bool>> {
    let tainted_uuids: BTreeSet<String> = devices
        .iter()
        .filter(|device| device.is_tainted())
        .map(|device| device.attribute("uuid"))
        .filter(|uuid| !uuid.is_empty())
        .collect();
    let mut by_kind = BTreeMap::<DeviceKind, Vec<bool>>::new();
    for device in devices {
        if let Some(kind) = device.kind() {
            let is_on_tainted_gpu = tainted_uuids.contains(&device.attribute("parentUUID"));
            let is_out = device.is_tainted() || is_on_tainted_gpu;
            by_kind.entry(kind).or_default().push(is_out);
        }
    }
    by_kind
}

/// Returns a node with the devices in a ResourceSlice's `spec`. None for another driver's ResourceSlice.
pub(super) fn node(spec: &Value, resolver: &mut DeviceResolver) -> Option<Node> {
    if spec["driver"] != WHOLE_CLASS {
        return None;
    }
    let entries = spec["devices"].as_array()?;
    let listed = entries.iter().map(DraDevice::of).collect_vec();
    let name = spec["nodeName"]
        .as_str()
        .or(spec["pool"]["name"].as_str())?;
    let mut node = Node {
        name: name.into(),
        resource_kind: ResourceKind::Claim,
        ..Node::default()
    };
    for (kind, are_out) in devices_by_kind(&listed) {
        let count = are_out.len();
        let devices = if is_vgpu(&kind.product) {
            node.kept_for = Some(NodeExclusion::Vgpus);
            resolver.vgpus(kind.class, &kind.product, count)
        } else {
            let name = format!("{} {}", kind.product, kind.profile);
            resolver.lone_devices(ListedDevices {
                ask: kind.class,
                name: name.trim(),
                count,
            })
        };
        node.devices.push(DeviceGroup {
            memory_mib: kind.memory_mib,
            is_cut_on_demand: kind.is_cut_on_demand,
            tainted: are_out.iter().filter(|is_out| **is_out).count(),
            ..devices
        });
        node.labels.insert(PRODUCT_NAME.into(), kind.product);
    }
    Some(node)
}
