//! What the series of dcgm-exporter mean, before and after its 4.9 renaming, and those of jobstats' exporter.

use super::Series;
use crate::model::{
    snapshot::{BoardReading, Counter, MIB},
    workload::{JobName, SLURM},
};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Meaning {
    Activity(Counter),
    /// NVML's utilisation of a whole GPU: engine activity by other means.
    Utilization,
    MemoryUsed,
    MemoryFree,
    MemoryReserved,
    MemoryTotal,
    Board(BoardReading),
    /// jobstats: the value is the id of the Slurm job that holds the device.
    JobId,
}

use Meaning::*;

/// Each name, its meaning, and the factor to base units.
pub(crate) const FIELDS: &[(&str, Meaning, f64)] = &[
    ("DCGM_FI_PROF_SM_ACTIVE", Activity(Counter::Sm), 1.0),
    ("DCGM_FI_PROF_SM_UTIL_RATIO", Activity(Counter::Sm), 1.0),
    ("DCGM_FI_PROF_GR_ENGINE_ACTIVE", Activity(Counter::Engine), 1.0),
    ("DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO", Activity(Counter::Engine), 1.0),
    ("DCGM_FI_PROF_DRAM_ACTIVE", Activity(Counter::Dram), 1.0),
    ("DCGM_FI_PROF_DRAM_UTIL_RATIO", Activity(Counter::Dram), 1.0),
    ("DCGM_FI_PROF_SM_OCCUPANCY", Activity(Counter::Occupancy), 1.0),
    ("DCGM_FI_PROF_SM_OCCUPANCY_RATIO", Activity(Counter::Occupancy), 1.0),
    ("DCGM_FI_PROF_PIPE_TENSOR_ACTIVE", Activity(Counter::Tensor), 1.0),
    ("DCGM_FI_PROF_TENSOR_UTIL_RATIO", Activity(Counter::Tensor), 1.0),
    ("DCGM_FI_DEV_DEC_UTIL", Activity(Counter::Decoder), 0.01),
    ("DCGM_FI_DEV_DEC_UTIL_RATIO", Activity(Counter::Decoder), 1.0),
    ("DCGM_FI_DEV_GPU_UTIL", Utilization, 0.01),
    ("DCGM_FI_DEV_GPU_UTIL_RATIO", Utilization, 1.0),
    ("DCGM_FI_DEV_FB_USED", MemoryUsed, MIB),
    ("DCGM_FI_DEV_FB_USED_BYTES", MemoryUsed, 1.0),
    ("DCGM_FI_DEV_FB_FREE", MemoryFree, MIB),
    ("DCGM_FI_DEV_FB_FREE_BYTES", MemoryFree, 1.0),
    ("DCGM_FI_DEV_FB_RESERVED", MemoryReserved, MIB),
    ("DCGM_FI_DEV_FB_RESERVED_BYTES", MemoryReserved, 1.0),
    ("DCGM_FI_DEV_FB_TOTAL", MemoryTotal, MIB),
    ("DCGM_FI_DEV_FB_CAPACITY_BYTES", MemoryTotal, 1.0),
    ("DCGM_FI_DEV_POWER_USAGE", Board(BoardReading::Power), 1.0),
    ("DCGM_FI_DEV_BOARD_POWER_WATTS", Board(BoardReading::Power), 1.0),
    ("DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION", Board(BoardReading::Energy), 1e-3),
    ("DCGM_FI_DEV_GPU_ENERGY_JOULES_TOTAL", Board(BoardReading::Energy), 1.0),
    ("DCGM_FI_DEV_GPU_TEMP", Board(BoardReading::Temperature), 1.0),
    ("DCGM_FI_DEV_GPU_TEMP_CELSIUS", Board(BoardReading::Temperature), 1.0),
    ("DCGM_FI_DEV_SM_CLOCK", Board(BoardReading::SmClock), 1e6),
    ("DCGM_FI_DEV_SM_CLOCK_HERTZ", Board(BoardReading::SmClock), 1.0),
    ("DCGM_FI_DEV_MEM_CLOCK", Board(BoardReading::MemoryClock), 1e6),
    ("DCGM_FI_DEV_MEMORY_CLOCK_HERTZ", Board(BoardReading::MemoryClock), 1.0),
    ("DCGM_FI_PROF_PCIE_TX_BYTES", Board(BoardReading::PcieTransmit), 1.0),
    ("DCGM_FI_PROF_PCIE_RX_BYTES", Board(BoardReading::PcieReceive), 1.0),
    ("nvidia_gpu_duty_cycle", Utilization, 0.01),
    // From 0 to 1, despite its name.
    ("nvidia_gpu_graphics_util_percent", Activity(Counter::Engine), 1.0),
    ("nvidia_gpu_memory_used_bytes", MemoryUsed, 1.0),
    ("nvidia_gpu_memory_total_bytes", MemoryTotal, 1.0),
    ("nvidia_gpu_jobId", JobId, 1.0),
];

/// Whether a value is one of DCGM's blanks, which stand for "not found", "not supported" and the like.
pub(crate) fn is_blank(value: f64) -> bool {
    const INT32_BLANK: f64 = 0x7fff_fff0 as f64;
    const DOUBLE_BLANK: f64 = (1_u64 << 47) as f64;
    !(0.0..DOUBLE_BLANK).contains(&value) || (INT32_BLANK..INT32_BLANK + 4.0).contains(&value)
}

/// A series' meaning, and its samples in base units without the blanks.
pub(crate) fn decode(series: &Series) -> Option<(Meaning, impl Iterator<Item = (i64, f64)>)> {
    let &(name, meaning, mut factor) = FIELDS.iter().find(|(name, ..)| name.eq_ignore_ascii_case(series.name()))?;
    let known = || series.samples.iter().filter(|(_, value)| !is_blank(*value));
    // DCGM 4.6 gave these names to fields that still held percentages.
    if name.starts_with("DCGM_FI_DEV") && name.ends_with("_RATIO") && known().any(|(_, value)| *value > 1.0) {
        factor = 0.01;
    }
    Some((meaning, known().map(move |(at, value)| (*at, value * factor))))
}

/// What a series' labels say of its device.
pub(crate) struct Device<'a> {
    pub uuid: &'a str,
    pub instance: Option<u32>,
    /// As the exporter spells it. None where it gives none, or a blank.
    pub profile: Option<&'a str>,
    pub product: Option<&'a str>,
    pub node: Option<&'a str>,
}

pub(crate) fn device(series: &Series) -> Option<Device<'_>> {
    let known = |names| series.label(names).filter(|value| !value.starts_with("<<<"));
    Some(Device {
        uuid: known(&["UUID", "uuid"])?,
        instance: series.label(&["GPU_I_ID"]).and_then(|id| id.parse().ok()),
        profile: known(&["GPU_I_PROFILE"]),
        product: known(&["modelName", "name"]),
        node: known(&["Hostname", "hostname", "exported_node", "node", "instance"]),
    })
}

/// The job that a series' labels name.
pub(crate) fn job(series: &Series) -> Option<JobName> {
    if let Some(id) = series.label(&["hpc_job", "jobid"]).filter(|id| *id != "0") {
        return Some(JobName::new(SLURM, id, series.label(&["userid"]).unwrap_or(SLURM)));
    }
    // Prometheus labels every series with the exporter's own pod, and moves the job's to `exported_pod`.
    let is_exporter = |pod: &&str| ["dcgm", "gpu-exporter", "migtune"].iter().any(|word| pod.contains(word));
    let pairs = [("exported_namespace", "exported_pod"), ("pod_namespace", "pod_name"), ("namespace", "pod")];
    pairs.into_iter().find_map(|(namespace, label)| {
        let pod = series.label(&[label]).filter(|pod| label != "pod" || !is_exporter(pod))?;
        let namespace = Some(namespace).filter(|_| label != "pod").and_then(|name| series.label(&[name]));
        Some(JobName::pod(namespace.or(series.label(&["exported_namespace", "namespace"])).unwrap_or("default"), pod))
    })
}

#[cfg(test)]
mod tests {
    use super::{super::exposition::parse, *};

    #[test]
    fn both_generations_give_base_units_and_blanks_give_nothing() {
        let value = |line: &str| decode(&parse(line, 0).unwrap()[0]).unwrap().1.next().map(|sample| sample.1);
        assert_eq!(value("DCGM_FI_DEV_FB_USED 2"), value("DCGM_FI_DEV_FB_USED_BYTES 2097152"));
        for line in ["dcgm_fi_dev_gpu_util 50", "DCGM_FI_DEV_GPU_UTIL_RATIO 0.5", "DCGM_FI_DEV_GPU_UTIL_RATIO 50"] {
            assert_eq!(value(line), Some(0.5));
        }
        for blank in ["9223372036854775794", "2147483634", "140737488355330", "NaN", "-1"] {
            assert_eq!(value(&format!("DCGM_FI_DEV_GPU_TEMP {blank}")), None);
        }
    }

    #[test]
    fn the_exporters_own_pod_is_no_job() {
        let id = |labels: &str| job(&parse(&format!("m{{{labels}}} 1"), 0).unwrap()[0]).map(|job| job.id);
        let own = r#"pod="nvidia-dcgm-exporter-6klfl",namespace="gpu""#;
        assert_eq!(id(own), None);
        assert_eq!(id(&format!(r#"{own},exported_pod="a",exported_namespace="ml""#)).unwrap(), "ml/a");
        assert_eq!(id(&format!(r#"{own},hpc_job="12""#)).unwrap(), "12");
        assert_eq!(id(r#"pod="a",namespace="ml""#).unwrap(), "ml/a");
    }
}
