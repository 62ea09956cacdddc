//! What a node offers, by its allocatable resources, its labels and its taints.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::resource_slices::{SLICE_CLASS, WHOLE_CLASS, is_vgpu};
use crate::{
    hardware::{FULL, ProfileName},
    model::{
        site::{Devices, Node, ResourceKind, Taint},
        snapshot::MIB,
    },
    schedulers::site::models::{Listed, MOST_GPUS_OF_A_NODE, Namer},
};

pub(super) const WHOLE: &str = "nvidia.com/gpu";
pub(super) const PRODUCT: &str = "nvidia.com/gpu.product";
pub(super) const STRATEGY: &str = "nvidia.com/mig.strategy";
pub(super) const GKE_MODEL: &str = "cloud.google.com/gke-accelerator";
pub(super) const GKE_PROFILE: &str = "cloud.google.com/gke-gpu-partition-size";
pub(super) const GKE_CLIENTS: &str = "cloud.google.com/gke-max-shared-clients-per-gpu";
pub(super) const AKS_POOL: &str = "kubernetes.azure.com/agentpool";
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
pub(super) const OF_OTHER_MAKERS: [&str; 4] = [
    "amd.com/gpu",
    "gpu.intel.com/i915",
    "gpu.intel.com/xe",
    "habana.ai/gaudi",
];
pub(super) const WITH_VGPUS: &str = "with vGPUs";
/// GKE's names that the catalog would not take for one model.
const ON_GKE: [(&str, &str); 4] = [
    ("nvidia-tesla-a100", "A100-40GB"),
    ("nvidia-h100-80gb", "H100-SXM-80GB"),
    ("nvidia-h100-mega-80gb", "H100-SXM-80GB"),
    ("nvidia-h200-141gb", "H200"),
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

/// One node, from kubectl or from kube-state-metrics.
#[derive(Default)]
pub(super) struct Described {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub allocatable: BTreeMap<String, f64>,
    pub gpus_under_hami: Option<usize>,
    pub taints: Vec<Taint>,
    pub is_out: bool,
}

/// Kubernetes and its autoscalers put these on a node that takes no pods.
fn is_about_health(taint: &Taint) -> bool {
    [
        "node.kubernetes.io/",
        "node.cloudprovider.",
        "ToBeDeleted",
        "karpenter.sh/",
    ]
    .iter()
    .any(|start| taint.key.starts_with(start))
}

/// Such a taint only keeps away pods that need no GPU. Any other keeps a node for somebody.
fn is_for_any_gpu_pod(taint: &Taint) -> bool {
    const KEYS: [&str; 3] = [
        "nvidia.com/gpu.present",
        "nvidia.com/gpu.shared",
        "nvidia.com/mig",
    ];
    let names_a_slice = taint
        .key
        .strip_prefix("nvidia.com/mig-")
        .and_then(ProfileName::parse)
        .is_some();
    let key_says_it = KEYS.contains(&taint.key.as_str())
        || names_a_slice
        || taint.key.rsplit('/').next() == Some("gpu");
    key_says_it || ["gpu", "mig", "nvidia"].contains(&taint.value.to_lowercase().as_str())
}

impl Described {
    fn label(&self, key: &str) -> Option<&str> {
        self.labels
            .get(key)
            .map(String::as_str)
            .filter(|value| !value.is_empty())
    }

    /// How many devices the node's other facts allow a resource at most. `seen` is the node as telemetry shows it.
    fn most_devices(&self, ask: &str, advertised: usize, seen: Option<&Node>) -> Option<usize> {
        const HAMIS_REPLICAS: usize = 10;
        let labelled = self
            .label(&format!("{ask}.count"))
            .and_then(|count| count.parse().ok())
            .filter(|count| *count > 0);
        if ask != WHOLE {
            return labelled;
        }
        let by_telemetry = seen.map(|node| node.gpus.iter().flat_map(|gpu| gpu.profiles()).count());
        // Telemetry may only have missed some GPUs.
        let is_believed = |count: &usize| {
            advertised > MOST_GPUS_OF_A_NODE || advertised == HAMIS_REPLICAS * count
        };
        let by_telemetry = by_telemetry.filter(|count| *count > 0 && is_believed(count));
        self.gpus_under_hami.or(labelled).or(by_telemetry)
    }

    /// How many pods share each device of a resource. HAMi advertises each GPU ten times, and no label says so.
    fn replicas(&self, ask: &str, seen: Option<&Node>) -> usize {
        let plain = ask.trim_end_matches(".shared");
        let said = self
            .label(&format!("{plain}.replicas"))
            .or(self.label(GKE_CLIENTS));
        let said = said
            .and_then(|count| count.parse().ok())
            .unwrap_or(1)
            .max(1);
        let advertised = self.allocatable.get(ask).map_or(0, |count| *count as usize);
        match self.most_devices(plain, advertised, seen) {
            Some(devices) if advertised / said >= 2 * devices => advertised.div_ceil(devices),
            _ => said,
        }
    }

    /// `seen` is the node as telemetry shows it, for where the labels say too little.
    fn name_of(&self, ask: &str, seen: Option<&Node>) -> String {
        let (ask, seen_gpus) = (
            ask.trim_end_matches(".shared"),
            seen.iter().flat_map(|node| &node.gpus),
        );
        let product = self
            .label(&format!("{ask}.product"))
            .or(self.label(PRODUCT));
        let on_gke = self.label(GKE_MODEL).map(|name| {
            ON_GKE
                .iter()
                .find(|(its, _)| *its == name)
                .map_or(name, |(_, model)| model)
        });
        let seen_model = seen_gpus
            .clone()
            .map(|gpu| gpu.model.as_str())
            .all_equal_value()
            .ok();
        let model = product
            .map(base_product)
            .or(on_gke)
            .or(seen_model)
            .unwrap_or("");
        let seen_profile = seen_gpus
            .flat_map(|gpu| gpu.profiles())
            .all_equal_value()
            .ok();
        let names = [
            Some(ask),
            product.map(|name| name.trim_end_matches("-SHARED")),
            self.label(GKE_PROFILE),
            seen_profile,
        ];
        let profile = names.into_iter().flatten().find_map(ProfileName::parse);
        profile.map_or(model.into(), |profile| {
            format!("{model} {profile}").trim().into()
        })
    }

    fn devices_of(
        &self,
        ask: &str,
        allocatable: usize,
        seen: Option<&Node>,
        namer: &mut Namer,
    ) -> Devices {
        let (name, count) = (
            self.name_of(ask, seen),
            allocatable.div_ceil(self.replicas(ask, seen)),
        );
        if OF_OTHER_MAKERS.contains(&ask) {
            let gpu = self.label(&format!("{ask}.product-name")).map(String::from);
            let note = Some("it is not sized: migtune knows only NVIDIA's GPUs".into());
            return Devices {
                ask: ask.into(),
                gpu,
                profile: Some(FULL.into()),
                count,
                note,
                ..Devices::default()
            };
        }
        if let Some(product) = self.vgpu() {
            return namer.vgpus(ask, &product, count);
        }
        let memory_mib = self
            .label(&format!("{ask}.memory"))
            .and_then(|mib| mib.parse().ok())
            .filter(|mib| *mib > 0);
        let found = namer
            .devices(
                &[Listed {
                    ask,
                    name: &name,
                    count,
                }],
                &[],
            )
            .into_iter()
            .next();
        Devices {
            memory_mib,
            ..found.unwrap_or_default()
        }
    }

    fn vgpu(&self) -> Option<String> {
        Some(self.label(PRODUCT)?.replacen('-', " ", 1)).filter(|product| is_vgpu(product))
    }

    fn kept_for(
        &self,
        taints: &[Taint],
        devices: &[Devices],
        seen: Option<&Node>,
    ) -> Option<&'static str> {
        let has_replicas = devices
            .iter()
            .any(|devices| self.replicas(&devices.ask, seen) > 1);
        let is_called_shared = self
            .label(PRODUCT)
            .is_some_and(|product| product.ends_with("-SHARED"));
        let rules = [
            (self.vgpu().is_some(), WITH_VGPUS),
            (
                has_replicas || is_called_shared,
                "whose devices several pods share",
            ),
            (
                SPOT.iter()
                    .any(|(key, value)| self.label(key) == Some(value)),
                "that the cloud can take away",
            ),
            (
                !taints.iter().all(is_for_any_gpu_pod),
                "kept for some pods by a taint",
            ),
        ];
        rules
            .into_iter()
            .find(|(holds, _)| *holds)
            .map(|(_, why)| why)
    }

    pub fn node(self, seen: Option<&Node>, namer: &mut Namer) -> Node {
        let is_gpu = |ask: &str| {
            ask.trim_end_matches(".shared") == WHOLE
                || ask.starts_with("nvidia.com/mig-")
                || OF_OTHER_MAKERS.contains(&ask)
        };
        let offered = self
            .allocatable
            .iter()
            .filter(|(ask, count)| is_gpu(ask) && **count >= 1.0);
        let devices = offered
            .map(|(ask, count)| self.devices_of(ask, *count as usize, seen, namer))
            .collect_vec();
        let binding = self
            .taints
            .iter()
            .filter(|taint| taint.effect != "PreferNoSchedule")
            .cloned();
        let (of_health, taints): (Vec<_>, Vec<_>) = binding.sorted().partition(is_about_health);
        let has_plain_slices = devices.iter().any(|each| {
            each.ask == WHOLE && each.profile.as_deref().is_some_and(|name| name != FULL)
        });
        let is_mixed = self.label(STRATEGY) == Some("mixed")
            || devices.iter().any(|each| each.ask.contains("/mig-"));
        // The GPU Operator, where it runs, cuts a cloud's nodes as it does any other.
        let in_cloud_pool =
            POOLS.iter().any(|key| self.label(key).is_some()) || self.label(GKE_MODEL).is_some();
        let is_cut_by_cloud = in_cloud_pool && self.label("nvidia.com/mig.config").is_none();
        Node {
            cpus: self.allocatable.get("cpu").copied(),
            memory_mib: self
                .allocatable
                .get("memory")
                .map(|bytes| (bytes / MIB).floor()),
            resource_kind: ResourceKind::Resource,
            partitions: POOLS
                .iter()
                .find_map(|key| self.label(key))
                .map(String::from)
                .into_iter()
                .collect(),
            is_out: self.is_out
                || !of_health.is_empty()
                || self
                    .label(PRODUCT)
                    .is_some_and(|name| name.ends_with("-MIG-INVALID")),
            kept_for: self.kept_for(&taints, &devices, seen),
            has_one_profile: has_plain_slices
                || (!is_mixed && (is_cut_by_cloud || self.label(STRATEGY) == Some("single"))),
            is_cut_by_cloud,
            devices,
            taints,
            name: self.name,
            labels: self.labels,
            ..Node::default()
        }
    }
}

/// Pods reach a node by its product, and a cloud's by its pool as well.
pub(super) fn reached_by(node: &Node) -> Vec<String> {
    let product = [PRODUCT, GKE_MODEL]
        .iter()
        .find_map(|key| node.labels.get(*key))
        .map(|name| base_product(name).to_string());
    product
        .into_iter()
        .chain(
            node.partitions
                .iter()
                .filter(|_| node.is_cut_by_cloud)
                .cloned(),
        )
        .collect()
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

pub(super) fn spell_devices(cut: &mut Node) {
    cut.labels
        .retain(|key, _| key != GKE_PROFILE && !key.starts_with("nvidia.com/mig-"));
    cut.labels
        .entry(PRODUCT.into())
        .and_modify(|product| *product = base_product(product).into());
    for devices in &mut cut.devices {
        let profile = devices.profile.as_deref().unwrap_or(FULL);
        devices.ask = match cut.resource_kind {
            ResourceKind::Claim => if profile == FULL {
                WHOLE_CLASS
            } else {
                SLICE_CLASS
            }
            .into(),
            _ if cut.has_one_profile => WHOLE.into(),
            _ => resource(profile),
        };
        relabel(&mut cut.labels, &devices.ask, profile);
    }
}

/// GKE cuts no 4g, and no 1g with twice the memory.
pub(super) fn can_offer(node: &Node, profile: &crate::hardware::Profile) -> bool {
    let is_lacking = profile.compute_slices == 4
        || (profile.compute_slices == 1 && profile.memory_slices > 1)
        || !profile.is_plain();
    !(node.is_cut_by_cloud && is_lacking && !profile.is_full())
}
