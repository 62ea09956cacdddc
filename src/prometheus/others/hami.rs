//! Respells the series of HAMi's vGPU monitor, under the three sets of names that its releases have had. It must not know
//! which workload a pod belongs to.

use std::collections::BTreeMap;

use foldhash::HashSet;

use super::{OptionalLabel, OtherExporter, renamed};
use crate::{
    hardware::UNKNOWN,
    model::counter::CounterSource,
    prometheus::{
        Series,
        dcgm::{OWN_MEMORY, OWN_UTILIZATION},
    },
};

pub(super) const EXPORTER: OtherExporter = OtherExporter {
    source: CounterSource::Hami,
    names: || FIELDS.iter().flat_map(|(_, names)| *names).collect(),
    respell,
};

/// Stands in [`FIELDS`] for the metric which only says that a GPU has MIG instances. That one is not passed on.
const ON_MIG: &str = "on_mig";

/// The name that each metric is respelt as, and HAMi's names for it. Memory is in bytes. Utilisation is a percentage,
/// even under a name that ends in `ratio`.
const FIELDS: [(&str, [&str; 3]); 5] = [
    (
        OWN_MEMORY,
        [
            "vGPU_device_memory_usage_in_bytes",
            "vgpu_device_memory_usage_bytes",
            "hami_vgpu_memory_used_bytes",
        ],
    ),
    (
        OWN_UTILIZATION,
        [
            "Device_utilization_desc_of_container",
            "container_device_utilization",
            "hami_container_device_utilization_ratio",
        ],
    ),
    (
        "DCGM_FI_DEV_FB_USED_BYTES",
        [
            "HostGPUMemoryUsage",
            "host_gpu_memory_usage_bytes",
            "hami_host_gpu_memory_used_bytes",
        ],
    ),
    (
        "DCGM_FI_DEV_GPU_UTIL",
        [
            "HostCoreUtilization",
            "host_gpu_core_utilization",
            "hami_host_gpu_utilization_ratio",
        ],
    ),
    (
        ON_MIG,
        ["MigInfo", "mig_device_info", "hami_mig_device_info"],
    ),
];

fn new_name(series: &Series) -> &'static str {
    FIELDS
        .iter()
        .find(|(_, names)| names.contains(&series.name()))
        .map_or("", |(new_name, _)| new_name)
}

fn uuid(series: &Series) -> Option<&str> {
    series.label(&["deviceuuid", "device_uuid", "UUID", "gpu_uuid"])
}

/// A respelt series, and the container that it was of. A series of a whole GPU has an empty name for that.
struct ContainerSeries<'a> {
    series: Series,
    container: &'a str,
}

fn respell(own: &[Series], others: &[Series]) -> Vec<Series> {
    let read_elsewhere: HashSet<_> = others.iter().filter_map(uuid).collect();
    let cut_gpus = gpus_with_instances(own, others);
    let mut respelt = Vec::new();
    for series in own {
        let name = new_name(series);
        let Some(uuid) = uuid(series) else {
            continue;
        };
        let mut labels = vec![("UUID", Some(uuid))];
        if cut_gpus.contains(uuid) {
            // HAMi names the GPU, and not which of its instances a pod has.
            labels.push(("GPU_I_PROFILE", Some(UNKNOWN)));
        }
        if [OWN_MEMORY, OWN_UTILIZATION].contains(&name) {
            labels.extend(pod_labels(series));
        } else if name == ON_MIG || read_elsewhere.contains(uuid) {
            continue;
        } else {
            labels.extend(gpu_labels(series));
        }
        let container = series.label(&["ctrname", "exported_container", "container"]);
        respelt.push(ContainerSeries {
            series: renamed(series, name, 1.0, &labels),
            container: container.unwrap_or(""),
        });
    }
    summed_by_pod(respelt)
}

/// Returns the UUIDs of the GPUs that HAMi or another exporter shows to have MIG instances.
fn gpus_with_instances<'a>(own: &'a [Series], others: &'a [Series]) -> HashSet<&'a str> {
    let by_others = others
        .iter()
        .filter(|series| series.label(&["GPU_I_ID"]).is_some());
    let by_hami = own.iter().filter(|series| new_name(series) == ON_MIG);
    by_others.chain(by_hami).filter_map(uuid).collect()
}

fn pod_labels(series: &Series) -> [OptionalLabel<'_>; 2] {
    let namespace = series.label(&["podnamespace", "exported_namespace", "namespace"]);
    let pod = series.label(&["podname", "exported_pod", "pod"]);
    [("exported_namespace", namespace), ("exported_pod", pod)]
}

fn gpu_labels(series: &Series) -> [OptionalLabel<'_>; 2] {
    let model = series
        .label(&["devicetype", "device_type"])
        .map(|kind| kind.trim_start_matches("NVIDIA-"));
    let node = series.label(&["nodeid", "exported_node", "node"]);
    [("modelName", model), ("node", node.or(series.host()))]
}

/// Adds up the containers of each pod, which are one job. Of the replicas of one container's series, the highest counts.
fn summed_by_pod(containers: Vec<ContainerSeries>) -> Vec<Series> {
    let mut by_labels = BTreeMap::<_, BTreeMap<(i64, &str), f64>>::new();
    for ContainerSeries { series, container } in containers {
        let readings = by_labels.entry(series.labels).or_default();
        for (at, value) in series.samples {
            let highest = readings.entry((at, container)).or_default();
            *highest = highest.max(value);
        }
    }
    let mut pods = Vec::new();
    for (labels, readings) in by_labels {
        let mut sums = BTreeMap::<i64, f64>::new();
        for ((at, _), value) in readings {
            *sums.entry(at).or_default() += value;
        }
        let samples = sums.into_iter().collect();
        pods.push(Series { labels, samples });
    }
    pods
}
