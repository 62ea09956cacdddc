//! Works out what a node offers, from its allocatable resources, its labels and its taints.
//!
//! It does not know whether kubectl or kube-state-metrics described the node.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{
    nodes::{
        GKE_CLIENTS, GKE_MODEL, GKE_PROFILE, MIG_CONFIG, MIG_STATE, OF_OTHER_MAKERS, POOLS,
        PRODUCT, SPOT, STRATEGY, WHOLE, base_product,
    },
    resource_slices::is_vgpu,
};
use crate::{
    hardware::{FULL, ProfileName},
    model::{
        site::{DeviceGroup, Node, NodeExclusion, ResourceKind, Taint},
        snapshot::MIB,
    },
    schedulers::site::models::{DeviceResolver, ListedDevices, MOST_GPUS_OF_A_NODE},
};

/// HAMi advertises each GPU this many times, and no label says so.
const HAMIS_REPLICAS: usize = 10;

/// One node as Kubernetes describes it. The methods take `seen`, the same node as telemetry shows it, for where the
/// labels say too little.
#[derive(Default)]
pub(super) struct DescribedNode {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub allocatable: BTreeMap<String, f64>,
    /// How many GPUs HAMi's annotation lists, if the node has one.
    pub gpus_under_hami: Option<usize>,
    pub taints: Vec<Taint>,
    /// Whether the node is cordoned or not ready.
    pub is_out: bool,
}

/// Translates those of GKE's names that the catalog would not take for one model.
fn model_on_gke(accelerator: &str) -> &str {
    match accelerator {
        "nvidia-tesla-a100" => "A100-40GB",
        "nvidia-h100-80gb" | "nvidia-h100-mega-80gb" => "H100-SXM-80GB",
        "nvidia-h200-141gb" => "H200",
        other => other,
    }
}

fn is_gpu_resource(resource: &str) -> bool {
    resource.trim_end_matches(".shared") == WHOLE
        || resource.starts_with("nvidia.com/mig-")
        || OF_OTHER_MAKERS.contains(&resource)
}

/// Whether a taint is one that Kubernetes or an autoscaler puts on a node that takes no pods.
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

/// Whether a taint only keeps away pods that need no GPU. Any other taint keeps the node for somebody.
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
    let key_says_so = KEYS.contains(&taint.key.as_str())
        || names_a_slice
        || taint.key.rsplit('/').next() == Some("gpu");
    key_says_so || ["gpu", "mig", "nvidia"].contains(&taint.value.to_lowercase().as_str())
}

/// Counts the instances that telemetry shows. Telemetry may have missed some GPUs, so this is None unless the
/// `advertised` count is more than any node has, or is exactly what HAMi would make of those instances.
fn believable_count(seen: &Node, advertised: usize) -> Option<usize> {
    let count = seen.gpus.iter().flat_map(|gpu| gpu.profiles()).count();
    let is_believable = advertised > MOST_GPUS_OF_A_NODE || advertised == HAMIS_REPLICAS * count;
    (count > 0 && is_believable).then_some(count)
}

impl DescribedNode {
    /// None for a label that is missing or empty.
    fn label(&self, key: &str) -> Option<&str> {
        self.labels
            .get(key)
            .map(String::as_str)
            .filter(|value| !value.is_empty())
    }

    /// Returns how many real devices stand behind a resource. None if nothing but the advertised count says.
    fn real_count(&self, resource: &str, advertised: usize, seen: Option<&Node>) -> Option<usize> {
        let labelled = self
            .label(&format!("{resource}.count"))
            .and_then(|count| count.parse().ok())
            .filter(|count| *count > 0);
        if resource != WHOLE {
            return labelled;
        }
        if let Some(count) = self.gpus_under_hami.or(labelled) {
            return Some(count);
        }
        believable_count(seen?, advertised)
    }

    /// Returns how many pods share each device of a resource. The labels are believed, unless they would leave at
    /// least twice as many devices as there really are.
    fn replicas(&self, resource: &str, seen: Option<&Node>) -> usize {
        let unshared = resource.trim_end_matches(".shared");
        let label = self
            .label(&format!("{unshared}.replicas"))
            .or(self.label(GKE_CLIENTS));
        let labelled = label
            .and_then(|count| count.parse().ok())
            .unwrap_or(1)
            .max(1);
        let advertised = self
            .allocatable
            .get(resource)
            .map_or(0, |count| *count as usize);
        match self.real_count(unshared, advertised, seen) {
            Some(real) if advertised / labelled >= 2 * real => advertised.div_ceil(real),
            _ => labelled,
        }
    }

    /// Returns a resource's own product label, or else the node's.
    fn product(&self, resource: &str) -> Option<&str> {
        self.label(&format!("{resource}.product"))
            .or(self.label(PRODUCT))
    }

    /// Returns the name of a resource's GPU model. None if no label has it, and telemetry does not show exactly one.
    fn model<'a>(&'a self, resource: &str, seen: Option<&'a Node>) -> Option<&'a str> {
        if let Some(product) = self.product(resource) {
            return Some(base_product(product));
        }
        if let Some(accelerator) = self.label(GKE_MODEL) {
            return Some(model_on_gke(accelerator));
        }
        let mut seen_models = seen?.gpus.iter().map(|gpu| gpu.model.as_str());
        seen_models.all_equal_value().ok()
    }

    /// Returns the profile of a resource's slices. None if nothing says that its devices are slices.
    fn slice_profile(&self, resource: &str, seen: Option<&Node>) -> Option<ProfileName> {
        let product = self
            .product(resource)
            .map(|name| name.trim_end_matches("-SHARED"));
        let names = [Some(resource), product, self.label(GKE_PROFILE)];
        if let Some(profile) = names.into_iter().flatten().find_map(ProfileName::parse) {
            return Some(profile);
        }
        let mut seen_profiles = seen?.gpus.iter().flat_map(|gpu| gpu.profiles());
        ProfileName::parse(seen_profiles.all_equal_value().ok()?)
    }

    /// Returns a name with all that is known of a resource's model and profile. It is empty if neither is known.
    fn device_name(&self, resource: &str, seen: Option<&Node>) -> String {
        let unshared = resource.trim_end_matches(".shared");
        let model = self.model(unshared, seen).unwrap_or("");
        match self.slice_profile(unshared, seen) {
            Some(profile) => format!("{model} {profile}").trim().into(),
            None => model.into(),
        }
    }

    fn devices_of(
        &self,
        resource: &str,
        advertised: usize,
        seen: Option<&Node>,
        resolver: &mut DeviceResolver,
    ) -> DeviceGroup {
        let count = advertised.div_ceil(self.replicas(resource, seen));
        if OF_OTHER_MAKERS.contains(&resource) {
            return DeviceGroup {
                ask: resource.into(),
                gpu: self
                    .label(&format!("{resource}.product-name"))
                    .map(String::from),
                profile: Some(FULL.into()),
                count,
                note: Some("it is not sized: migtune knows only NVIDIA's GPUs".into()),
                ..DeviceGroup::default()
            };
        }
        if let Some(product) = self.vgpu_product() {
            return resolver.vgpus(resource, &product, count);
        }
        let memory_mib = self
            .label(&format!("{resource}.memory"))
            .and_then(|mib| mib.parse().ok())
            .filter(|mib| *mib > 0);
        let listed = ListedDevices {
            ask: resource,
            name: &self.device_name(resource, seen),
            count,
        };
        DeviceGroup {
            memory_mib,
            ..resolver.lone_devices(listed)
        }
    }

    /// Returns the product as the driver spells it, such as `GRID A100-20C`. None for a node whose GPUs are no vGPUs.
    fn vgpu_product(&self) -> Option<String> {
        let product = self.label(PRODUCT)?.replacen('-', " ", 1);
        is_vgpu(&product).then_some(product)
    }

    fn product_ends_with(&self, suffix: &str) -> bool {
        self.label(PRODUCT)
            .is_some_and(|product| product.ends_with(suffix))
    }

    /// Says why the node is not for every pod. None if it is.
    fn kept_for(
        &self,
        taints: &[Taint],
        devices: &[DeviceGroup],
        seen: Option<&Node>,
    ) -> Option<NodeExclusion> {
        if self.vgpu_product().is_some() {
            return Some(NodeExclusion::Vgpus);
        }
        let has_replicas = devices
            .iter()
            .any(|devices| self.replicas(&devices.ask, seen) > 1);
        if has_replicas || self.product_ends_with("-SHARED") {
            return Some(NodeExclusion::SharedDevices);
        }
        if SPOT
            .iter()
            .any(|(key, value)| self.label(key) == Some(value))
        {
            return Some(NodeExclusion::Spot);
        }
        if !taints.iter().all(is_for_any_gpu_pod) {
            return Some(NodeExclusion::Tainted);
        }
        None
    }

    /// Says what the labels have against cutting a node whose GPU model has MIG. None if nothing.
    fn unfit_for_cutting(&self, devices: &[DeviceGroup]) -> Option<NodeExclusion> {
        if self.label("nvidia.com/mig.capable") == Some("false") {
            return Some(NodeExclusion::NotMigCapable);
        }
        if self
            .label(MIG_STATE)
            .is_some_and(|state| state != "success")
        {
            return Some(NodeExclusion::RecutUnfinished);
        }
        // Where a node has slices, the label may count those or their GPUs.
        if let [only] = devices
            && !only.may_be_slices()
            && self
                .real_count(WHOLE, only.count, None)
                .is_some_and(|labelled| labelled > only.count)
        {
            return Some(NodeExclusion::GpuMissing);
        }
        None
    }

    fn pool(&self) -> Option<&str> {
        POOLS.iter().find_map(|key| self.label(key))
    }

    /// The GPU Operator, where it runs, cuts a cloud's nodes as it does any other.
    fn is_cut_by_cloud(&self) -> bool {
        let is_in_cloud = self.pool().is_some() || self.label(GKE_MODEL).is_some();
        is_in_cloud && self.label(MIG_CONFIG).is_none()
    }

    /// Whether all of the node's GPUs must have one profile. What the node offers outranks its label of a strategy.
    fn has_one_profile(&self, devices: &[DeviceGroup]) -> bool {
        let offers_slices_as_whole = devices.iter().any(|devices| {
            devices.ask == WHOLE && devices.profile.as_deref().is_some_and(|name| name != FULL)
        });
        if offers_slices_as_whole {
            return true;
        }
        let offers_slices_by_name = devices.iter().any(|devices| devices.ask.contains("/mig-"));
        if offers_slices_by_name || self.label(STRATEGY) == Some("mixed") {
            return false;
        }
        self.is_cut_by_cloud() || self.label(STRATEGY) == Some("single")
    }

    pub fn into_node(self, seen: Option<&Node>, resolver: &mut DeviceResolver) -> Node {
        let devices = self
            .allocatable
            .iter()
            .filter(|(resource, count)| is_gpu_resource(resource) && **count >= 1.0)
            .map(|(resource, count)| self.devices_of(resource, *count as usize, seen, resolver))
            .collect_vec();
        let binding_taints = self
            .taints
            .iter()
            .filter(|taint| taint.effect != "PreferNoSchedule")
            .cloned();
        let (health_taints, taints): (Vec<_>, Vec<_>) =
            binding_taints.sorted().partition(is_about_health);
        let mut unfit_for_cutting = None;
        if devices.iter().any(|devices| resolver.has_mig(devices)) {
            unfit_for_cutting = self.unfit_for_cutting(&devices);
        }
        Node {
            unfit_for_cutting,
            cpus: self.allocatable.get("cpu").copied(),
            memory_mib: self
                .allocatable
                .get("memory")
                .map(|bytes| (bytes / MIB).floor()),
            resource_kind: ResourceKind::Resource,
            partitions: self.pool().into_iter().map(String::from).collect(),
            is_out: self.is_out
                || !health_taints.is_empty()
                || self.product_ends_with("-MIG-INVALID"),
            kept_for: self.kept_for(&taints, &devices, seen),
            has_one_profile: self.has_one_profile(&devices),
            is_cut_by_cloud: self.is_cut_by_cloud(),
            devices,
            taints,
            name: self.name,
            labels: self.labels,
            ..Node::default()
        }
    }
}
