//! What the series of dcgm-exporter mean, before and after its 4.9 renaming, and those of jobstats' exporter.
//!
//! It must not know which job a series names: each scheduler reads its own labels.

use DcgmField::*;
use itertools::Itertools;

use super::Series;
use crate::model::{
    counter::{self, Counter, PerCounter},
    doubt,
    snapshot::{BoardReading, MIB},
};

/// What a series measures, whichever of its names it has.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum DcgmField {
    Activity(Counter),
    /// NVML's utilisation of a whole GPU: engine activity by other means.
    Utilization,
    MemoryUsed,
    MemoryFree,
    MemoryReserved,
    MemoryTotal,
    Board(BoardReading),
    /// The limit that software has set. The one in force may be lower.
    RequestedPowerLimit,
    /// jobstats: the value is the id of the Slurm job that holds the device.
    JobId,
    /// One job's part of a device that it shares.
    OwnMemory,
    OwnUtilization,
}

/// dcgm-exporter has no series of one job's part of a device. Other exporters' series of that get these two names.
pub(crate) const OWN_MEMORY: &str = "job_memory_bytes";
pub(crate) const OWN_UTILIZATION: &str = "job_utilization_percent";

/// From 0 to 1 in dcgm-exporter 4.9. DCGM 4.6 gave this name to the percentage.
const UTILIZATION_RATIO: &str = "DCGM_FI_DEV_GPU_UTIL_RATIO";

/// Each metric's name, what it measures, and the factor to base units.
pub(crate) const FIELDS: &[(&str, DcgmField, f64)] = &[
    ("DCGM_FI_PROF_SM_ACTIVE", Activity(Counter::Sm), 1.0),
    ("DCGM_FI_PROF_SM_UTIL_RATIO", Activity(Counter::Sm), 1.0),
    (
        "DCGM_FI_PROF_GR_ENGINE_ACTIVE",
        Activity(Counter::Engine),
        1.0,
    ),
    (
        "DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO",
        Activity(Counter::Engine),
        1.0,
    ),
    ("DCGM_FI_PROF_DRAM_ACTIVE", Activity(Counter::Dram), 1.0),
    ("DCGM_FI_PROF_DRAM_UTIL_RATIO", Activity(Counter::Dram), 1.0),
    (
        "DCGM_FI_PROF_SM_OCCUPANCY",
        Activity(Counter::Occupancy),
        1.0,
    ),
    (
        "DCGM_FI_PROF_SM_OCCUPANCY_RATIO",
        Activity(Counter::Occupancy),
        1.0,
    ),
    (
        "DCGM_FI_PROF_PIPE_TENSOR_ACTIVE",
        Activity(Counter::Tensor),
        1.0,
    ),
    (
        "DCGM_FI_PROF_TENSOR_UTIL_RATIO",
        Activity(Counter::Tensor),
        1.0,
    ),
    ("DCGM_FI_DEV_DEC_UTIL", Activity(Counter::Decoder), 0.01),
    (
        "DCGM_FI_DEV_DEC_UTIL_RATIO",
        Activity(Counter::Decoder),
        1.0,
    ),
    // The video engines are one counter, which takes the busier of the two.
    ("DCGM_FI_DEV_ENC_UTIL", Activity(Counter::Decoder), 0.01),
    (
        "DCGM_FI_DEV_ENC_UTIL_RATIO",
        Activity(Counter::Decoder),
        1.0,
    ),
    ("DCGM_FI_DEV_GPU_UTIL", Utilization, 0.01),
    (UTILIZATION_RATIO, Utilization, 1.0),
    ("DCGM_FI_DEV_FB_USED", MemoryUsed, MIB),
    ("DCGM_FI_DEV_FB_USED_BYTES", MemoryUsed, 1.0),
    ("DCGM_FI_DEV_FB_FREE", MemoryFree, MIB),
    ("DCGM_FI_DEV_FB_FREE_BYTES", MemoryFree, 1.0),
    ("DCGM_FI_DEV_FB_RESERVED", MemoryReserved, MIB),
    ("DCGM_FI_DEV_FB_RESERVED_BYTES", MemoryReserved, 1.0),
    ("DCGM_FI_DEV_FB_TOTAL", MemoryTotal, MIB),
    ("DCGM_FI_DEV_FB_CAPACITY_BYTES", MemoryTotal, 1.0),
    ("DCGM_FI_DEV_POWER_USAGE", Board(BoardReading::Power), 1.0),
    (
        "DCGM_FI_DEV_BOARD_POWER_WATTS",
        Board(BoardReading::Power),
        1.0,
    ),
    (
        "DCGM_FI_DEV_ENFORCED_POWER_LIMIT",
        Board(BoardReading::PowerLimit),
        1.0,
    ),
    (
        "DCGM_FI_DEV_BOARD_POWER_LIMIT_ENFORCED_WATTS",
        Board(BoardReading::PowerLimit),
        1.0,
    ),
    ("DCGM_FI_DEV_POWER_MGMT_LIMIT", RequestedPowerLimit, 1.0),
    (
        "DCGM_FI_DEV_BOARD_POWER_LIMIT_REQUESTED_WATTS",
        RequestedPowerLimit,
        1.0,
    ),
    (
        "DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION",
        Board(BoardReading::Energy),
        1e-3,
    ),
    (
        "DCGM_FI_DEV_GPU_ENERGY_JOULES_TOTAL",
        Board(BoardReading::Energy),
        1.0,
    ),
    (
        "DCGM_FI_DEV_GPU_TEMP",
        Board(BoardReading::Temperature),
        1.0,
    ),
    (
        "DCGM_FI_DEV_GPU_TEMP_CELSIUS",
        Board(BoardReading::Temperature),
        1.0,
    ),
    ("DCGM_FI_DEV_SM_CLOCK", Board(BoardReading::SmClock), 1e6),
    (
        "DCGM_FI_DEV_SM_CLOCK_HERTZ",
        Board(BoardReading::SmClock),
        1.0,
    ),
    (
        "DCGM_FI_DEV_MEM_CLOCK",
        Board(BoardReading::MemoryClock),
        1e6,
    ),
    (
        "DCGM_FI_DEV_MEMORY_CLOCK_HERTZ",
        Board(BoardReading::MemoryClock),
        1.0,
    ),
    (
        "DCGM_FI_PROF_PCIE_TX_BYTES",
        Board(BoardReading::PcieTransmit),
        1.0,
    ),
    (
        "DCGM_FI_PROF_PCIE_RX_BYTES",
        Board(BoardReading::PcieReceive),
        1.0,
    ),
    ("nvidia_gpu_duty_cycle", Utilization, 0.01),
    // From 0 to 1, despite its name.
    (
        "nvidia_gpu_graphics_util_percent",
        Activity(Counter::Engine),
        1.0,
    ),
    ("nvidia_gpu_memory_used_bytes", MemoryUsed, 1.0),
    ("nvidia_gpu_memory_total_bytes", MemoryTotal, 1.0),
    ("nvidia_gpu_jobId", JobId, 1.0),
    (OWN_MEMORY, OwnMemory, 1.0),
    (OWN_UTILIZATION, OwnUtilization, 0.01),
];

/// Early dcgm-exporters wrote their names in lower case.
pub(crate) fn spellings(name: &str) -> impl Iterator<Item = String> {
    [name.to_string(), name.to_lowercase()].into_iter().dedup()
}

/// Whether a value is one of DCGM's blanks, which stand for "not found", "not supported" and the like.
pub(crate) fn is_blank(value: f64) -> bool {
    const INT32_BLANK: f64 = 0x7fff_fff0 as f64;
    const DOUBLE_BLANK: f64 = (1_u64 << 47) as f64;
    !(0.0..DOUBLE_BLANK).contains(&value) || (INT32_BLANK..INT32_BLANK + 4.0).contains(&value)
}

/// Whether samples of [`UTILIZATION_RATIO`] are NVML's percentages, which are whole numbers. Samples that are mostly
/// 0 and 1 may be either, and are taken for ratios, which errs towards busy.
fn are_percentages(samples: impl Iterator<Item = f64>) -> bool {
    let mut ones = 0;
    let mut above_one = 0;
    for value in samples {
        if value.fract() != 0.0 {
            return false;
        }
        if value == 1.0 {
            ones += 1;
        } else if (2.0..=100.0).contains(&value) {
            above_one += 1;
        }
    }
    above_one > ones
}

/// Returns what a series measures, and its samples in base units without the blanks. None for an unknown metric.
pub(crate) fn decode(series: &Series) -> Option<(DcgmField, impl Iterator<Item = (i64, f64)>)> {
    let &(name, field, mut factor) = FIELDS
        .iter()
        .find(|(name, ..)| name.eq_ignore_ascii_case(series.name()))?;
    let known = || series.samples.iter().filter(|(_, value)| !is_blank(*value));
    if name == UTILIZATION_RATIO && are_percentages(known().map(|(_, value)| *value)) {
        factor = 0.01;
    }
    let samples = known().map(move |(at, value)| (*at, value * factor));
    Some((field, samples))
}

/// What a series' labels say of its device.
pub(crate) struct DeviceLabels<'a> {
    pub uuid: &'a str,
    pub instance: Option<u32>,
    /// As the exporter spells it. None where it gives none, or a blank.
    pub profile: Option<&'a str>,
    pub product: Option<&'a str>,
    pub node: Option<&'a str>,
}

/// Whether a name is that of an exporter, or of its pod.
pub(crate) fn is_exporters_name(name: &str) -> bool {
    let has = |word| name.contains(word);
    has("exporter")
        && ["dcgm", "gpu", "nvidia", "metrics", "migtune"]
            .into_iter()
            .any(has)
}

/// Whether `pod` is the one that was scraped. Relabelling often puts it where a job's would be.
pub(crate) fn is_exporters_pod(series: &Series, pod: &str) -> bool {
    // A pod's host name is its own name.
    is_exporters_name(pod)
        || pod.starts_with("nvidia-dcgm")
        || series.label(&["Hostname", "hostname"]) == Some(pod)
        || series.label(&["kubernetes_pod_name"]) == Some(pod)
        || ["service", "job"]
            .into_iter()
            .filter_map(|label| series.label(&[label]))
            .any(|service| is_daemon_set_pod_of(service, pod))
}

/// A DaemonSet's pod adds a dash and five characters to the name of its Service.
fn is_daemon_set_pod_of(service: &str, pod: &str) -> bool {
    let suffix = pod
        .strip_prefix(service)
        .and_then(|rest| rest.strip_prefix('-'));
    suffix.is_some_and(|suffix| suffix.len() == 5)
}

/// DCGM's blanks for text look like `<<<NOT_SUPPORTED>>>`.
fn is_blank_label(value: &str) -> bool {
    value.starts_with("<<<")
}

/// Returns the name of a series' node, or else the address that was scraped.
fn node(series: &Series) -> Option<&str> {
    let labels = [
        "exported_node",
        "node",
        "kubernetes_node",
        "node_name",
        "nodename",
        "k8s_node_name",
        "Hostname",
        "hostname",
    ];
    // `Hostname` is the exporter's own pod, unless the exporter was told its node.
    let is_node = |name: &&str| {
        !is_exporters_name(name) && !is_blank_label(name) && series.label(&["pod"]) != Some(name)
    };
    let named = labels
        .into_iter()
        .filter_map(|label| series.label(&[label]))
        .find(is_node);
    named.or(series.label(&["instance"]))
}

/// Returns None for a series that gives no UUID.
pub(crate) fn device(series: &Series) -> Option<DeviceLabels<'_>> {
    let known = |names| series.label(names).filter(|value| !is_blank_label(value));
    Some(DeviceLabels {
        uuid: known(&["UUID", "uuid"])?,
        instance: series.label(&["GPU_I_ID"]).and_then(|id| id.parse().ok()),
        profile: known(&["GPU_I_PROFILE"]),
        product: known(&["modelName", "name"]),
        node: node(series),
    })
}

/// What one device's fields say at one moment. A scrape and a stored history both go through this.
pub(crate) struct DeviceState {
    pub activity: counter::Activity,
    pub memory_used: Option<f64>,
    pub memory_total: Option<f64>,
    pub profiler_is_dead: bool,
}

impl DeviceState {
    pub fn new(is_instance: bool, value: impl Fn(DcgmField) -> Option<f64>) -> Self {
        let mut activity = PerCounter::new(|counter| value(Activity(counter)));
        // Under MIG, utilisation is a copy of the parent's, or a blank.
        let utilization = if is_instance {
            None
        } else {
            value(Utilization)
        };
        let profiler_is_dead = doubt::profiler_is_dead(activity[Counter::Engine], utilization);
        activity[Counter::Engine] = activity[Counter::Engine].or(utilization);
        let mut state = Self {
            activity,
            memory_used: None,
            memory_total: value(MemoryTotal).or_else(|| sum_of_memory_parts(&value)),
            profiler_is_dead,
        };
        state.memory_used = value(MemoryUsed).filter(|bytes| state.could_hold(*bytes));
        state
    }

    /// Whether the device may have `bytes` in use. An unknown total rules nothing out, and some exporters give it as 0.
    pub fn could_hold(&self, bytes: f64) -> bool {
        self.memory_total
            .is_none_or(|total| total == 0.0 || bytes <= total)
    }
}

/// Returns None unless used and free memory are both known. Many exporters leave out what the driver reserves.
fn sum_of_memory_parts(value: impl Fn(DcgmField) -> Option<f64>) -> Option<f64> {
    Some(value(MemoryUsed)? + value(MemoryFree)? + value(MemoryReserved).unwrap_or(0.0))
}

#[cfg(test)]
mod tests {
    use super::{super::exposition::parse, *};

    #[test]
    fn one_wild_sample_does_not_turn_a_ratio_into_a_percentage() {
        for samples in [
            &[0.4, 7.0][..],
            &[0.0, 1.0],
            &[1.0, 5000.0],
            &[1.0, 1.0, 7.0],
        ] {
            assert!(!are_percentages(samples.iter().copied()), "{samples:?}");
        }
    }

    #[test]
    fn both_generations_give_base_units_and_blanks_give_nothing() {
        let value = |line: &str| {
            let series = parse(line, 0).unwrap().remove(0);
            let (_, mut samples) = decode(&series).unwrap();
            samples.next().map(|(_, value)| value)
        };
        assert_eq!(value("DCGM_FI_DEV_FB_USED 2"), Some(2.0 * MIB));
        assert_eq!(value("DCGM_FI_DEV_FB_USED_BYTES 2097152"), Some(2.0 * MIB));
        for line in [
            "dcgm_fi_dev_gpu_util 50",
            "DCGM_FI_DEV_GPU_UTIL_RATIO 50",
            "DCGM_FI_DEV_GPU_UTIL_RATIO 0.5",
        ] {
            assert_eq!(value(line), Some(0.5));
        }
        for blank in [
            "9223372036854775794",
            "2147483634",
            "140737488355330",
            "NaN",
            "-1",
        ] {
            assert_eq!(value(&format!("DCGM_FI_DEV_GPU_TEMP {blank}")), None);
        }
    }
}
