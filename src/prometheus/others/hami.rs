//! HAMi's vGPU monitor, under the three sets of names that its releases have had.

use std::collections::BTreeMap;

use foldhash::HashSet;

use super::Exporter;
use crate::{
    hardware::UNKNOWN,
    model::counter::CounterSource,
    prometheus::{
        Series,
        dcgm::{OWN_MEMORY, OWN_UTILIZATION},
    },
};

pub(super) const EXPORTER: Exporter = Exporter {
    source: CounterSource::Hami,
    names: || FIELDS.iter().flat_map(|field| field.1).collect(),
    respell,
};

const ON_MIG: &str = "on_mig";

/// Memory is in bytes. Utilisation is a percentage, even under a name that ends in `ratio`.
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

fn meaning(series: &Series) -> &'static str {
    FIELDS
        .iter()
        .find(|(_, names)| names.contains(&series.name()))
        .map_or("", |(meaning, _)| meaning)
}

fn uuid(series: &Series) -> Option<&str> {
    series.label(&["deviceuuid", "device_uuid", "UUID", "gpu_uuid"])
}

/// Several containers of one pod are one job. Of the replicas of one container's series, the highest counts.
fn by_pod(containers: impl Iterator<Item = (Series, String)>) -> Vec<Series> {
    let mut pods = BTreeMap::<_, BTreeMap<(i64, String), f64>>::new();
    for (Series { labels, samples }, container) in containers {
        let readings = pods.entry(labels).or_default();
        for (at, value) in samples {
            let reading = readings.entry((at, container.clone())).or_default();
            *reading = reading.max(value);
        }
    }
    let summed = |readings: BTreeMap<(i64, String), f64>| {
        let mut sums = BTreeMap::new();
        readings
            .into_iter()
            .for_each(|((at, _), value)| *sums.entry(at).or_default() += value);
        sums.into_iter().collect()
    };
    pods.into_iter()
        .map(|(labels, readings)| Series {
            labels,
            samples: summed(readings),
        })
        .collect()
}

fn respell(own: &[Series], others: &[Series]) -> Vec<Series> {
    let read_elsewhere: HashSet<_> = others.iter().filter_map(uuid).collect();
    let instances = others
        .iter()
        .filter(|series| series.label(&["GPU_I_ID"]).is_some());
    let cut: HashSet<_> = instances
        .chain(own.iter().filter(|series| meaning(series) == ON_MIG))
        .filter_map(uuid)
        .collect();
    let respell = |series: &Series| {
        let (name, uuid) = (meaning(series), uuid(series)?);
        // It names the GPU, and not which of its instances a pod has.
        let device = [
            ("UUID", Some(uuid)),
            ("GPU_I_PROFILE", cut.contains(uuid).then_some(UNKNOWN)),
        ];
        let more = if [OWN_MEMORY, OWN_UTILIZATION].contains(&name) {
            [
                (
                    "exported_namespace",
                    series.label(&["podnamespace", "exported_namespace", "namespace"]),
                ),
                (
                    "exported_pod",
                    series.label(&["podname", "exported_pod", "pod"]),
                ),
            ]
        } else if name == ON_MIG || read_elsewhere.contains(uuid) {
            return None;
        } else {
            [
                (
                    "modelName",
                    series
                        .label(&["devicetype", "device_type"])
                        .map(|kind| kind.trim_start_matches("NVIDIA-")),
                ),
                (
                    "node",
                    series
                        .label(&["nodeid", "exported_node", "node"])
                        .or(series.host()),
                ),
            ]
        };
        let container = series
            .label(&["ctrname", "exported_container", "container"])
            .unwrap_or("");
        Some((
            series.renamed(name, 1.0, &[device, more].concat()),
            container.to_string(),
        ))
    };
    by_pod(own.iter().filter_map(respell))
}
