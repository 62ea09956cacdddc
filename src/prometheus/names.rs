//! The names and help texts of the series that the exporter publishes. It must not know how their values are read.
//!
//! docs/metrics.md describes them.

use super::page::MetricFamily;
use crate::model::{counter::Counter, snapshot::BoardReading};

pub(crate) const GPU_INFO: MetricFamily =
    MetricFamily::gauge("migtune_gpu_info", "Describes a GPU");
pub(crate) const GPU_UP: MetricFamily = MetricFamily::gauge(
    "migtune_gpu_up",
    "0 for a GPU that NVML counts and cannot read",
);
pub(crate) const MIG_ENABLED: MetricFamily =
    MetricFamily::gauge("migtune_gpu_mig_enabled", "1 if MIG mode is on");
pub(crate) const INSTANCES: MetricFamily = MetricFamily::gauge(
    "migtune_gpu_instances",
    "GPU instances on the board; 1 with MIG off",
);
pub(crate) const THROTTLED: MetricFamily = MetricFamily::gauge(
    "migtune_gpu_throttled",
    "1 while clocks are lowered for this reason",
);
pub(crate) const POWER: MetricFamily =
    MetricFamily::gauge("migtune_gpu_power_watts", "Power drawn by the whole board");
pub(crate) const POWER_LIMIT: MetricFamily =
    MetricFamily::gauge("migtune_gpu_power_limit_watts", "The power limit in force");

pub(crate) const BOARD: [(BoardReading, MetricFamily); 21] = [
    (BoardReading::Power, POWER),
    (BoardReading::PowerLimit, POWER_LIMIT),
    (
        BoardReading::Energy,
        MetricFamily::counter(
            "migtune_gpu_energy_joules_total",
            "Energy used since the driver loaded",
        ),
    ),
    (
        BoardReading::Temperature,
        MetricFamily::gauge(
            "migtune_gpu_temperature_celsius",
            "Temperature of the GPU die",
        ),
    ),
    (
        BoardReading::SmClock,
        MetricFamily::gauge("migtune_gpu_sm_clock_hertz", "SM clock"),
    ),
    (
        BoardReading::MemoryClock,
        MetricFamily::gauge("migtune_gpu_memory_clock_hertz", "Memory clock"),
    ),
    (
        BoardReading::PcieTransmit,
        MetricFamily::gauge(
            "migtune_gpu_pcie_transmit_bytes_per_second",
            "PCIe traffic from the GPU",
        ),
    ),
    (
        BoardReading::PcieReceive,
        MetricFamily::gauge(
            "migtune_gpu_pcie_receive_bytes_per_second",
            "PCIe traffic to the GPU",
        ),
    ),
    (
        BoardReading::NvlinkTransmit,
        MetricFamily::counter(
            "migtune_gpu_nvlink_transmit_bytes_total",
            "Data sent over all NVLinks",
        ),
    ),
    (
        BoardReading::NvlinkReceive,
        MetricFamily::counter(
            "migtune_gpu_nvlink_receive_bytes_total",
            "Data received over all NVLinks",
        ),
    ),
    (
        BoardReading::EccCorrected,
        MetricFamily::counter(
            "migtune_gpu_ecc_corrected_errors_total",
            "Corrected memory errors since the driver loaded",
        ),
    ),
    (
        BoardReading::EccUncorrected,
        MetricFamily::counter(
            "migtune_gpu_ecc_uncorrected_errors_total",
            "Uncorrected memory errors since the driver loaded",
        ),
    ),
    (
        BoardReading::PcieReplays,
        MetricFamily::counter(
            "migtune_gpu_pcie_replays_total",
            "PCIe packets that were sent again",
        ),
    ),
    (
        BoardReading::MemoryTemperature,
        MetricFamily::gauge(
            "migtune_gpu_memory_temperature_celsius",
            "Temperature of the memory",
        ),
    ),
    (
        BoardReading::MemoryReserved,
        MetricFamily::gauge(
            "migtune_gpu_memory_reserved_bytes",
            "Memory that the driver keeps",
        ),
    ),
    (
        BoardReading::RowsRemappedCorrectable,
        MetricFamily::counter(
            "migtune_gpu_correctable_remapped_rows_total",
            "Memory rows replaced after correctable errors",
        ),
    ),
    (
        BoardReading::RowsRemappedUncorrectable,
        MetricFamily::counter(
            "migtune_gpu_uncorrectable_remapped_rows_total",
            "Memory rows replaced after uncorrectable errors",
        ),
    ),
    (
        BoardReading::RemapPending,
        MetricFamily::gauge(
            "migtune_gpu_row_remap_pending",
            "1 if a row will be replaced at the next reset",
        ),
    ),
    (
        BoardReading::RemapFailed,
        MetricFamily::gauge(
            "migtune_gpu_row_remap_failed",
            "1 if a row could not be replaced",
        ),
    ),
    (
        BoardReading::XidErrors,
        MetricFamily::counter(
            "migtune_gpu_xid_errors_total",
            "XID errors since migtune started",
        ),
    ),
    (
        BoardReading::LastXid,
        MetricFamily::gauge("migtune_gpu_last_xid", "The number of the latest XID error"),
    ),
];

pub(crate) const INSTANCE_INFO: MetricFamily = MetricFamily::gauge(
    "migtune_instance_info",
    "Describes a GPU instance, or a whole GPU",
);
pub(crate) const SHARE: MetricFamily = MetricFamily::gauge(
    "migtune_instance_share_ratio",
    "The part of the GPU that the instance takes",
);
pub(crate) const SMS: MetricFamily = MetricFamily::gauge(
    "migtune_instance_sms",
    "SMs in the instance's compute instances",
);
pub(crate) const JOBS: MetricFamily =
    MetricFamily::gauge("migtune_instance_jobs", "Jobs known to hold the instance");
pub(crate) const MEMORY_USED: MetricFamily =
    MetricFamily::gauge("migtune_instance_memory_used_bytes", "Memory in use");
pub(crate) const MEMORY_TOTAL: MetricFamily =
    MetricFamily::gauge("migtune_instance_memory_total_bytes", "Usable memory");
pub(crate) const DOUBTFUL: MetricFamily = MetricFamily::gauge(
    "migtune_instance_activity_doubtful",
    "1 if activity may read too low",
);

pub(crate) fn activity(counter: Counter) -> MetricFamily {
    let (name, help) = match counter {
        Counter::Sm => (
            "migtune_instance_sm_active_ratio",
            "Part of the instance's SM time with a warp resident",
        ),
        Counter::Engine => (
            "migtune_instance_gr_engine_active_ratio",
            "Part of the time in which some kernel ran",
        ),
        Counter::Dram => (
            "migtune_instance_dram_active_ratio",
            "Part of the time in which the memory bus moved data",
        ),
        Counter::Occupancy => (
            "migtune_instance_sm_occupancy_ratio",
            "Resident warps, as a part of the most possible",
        ),
        Counter::Tensor => (
            "migtune_instance_tensor_active_ratio",
            "Part of the time in which tensor cores worked",
        ),
        Counter::Decoder => (
            "migtune_instance_decoder_active_ratio",
            "Part of the time in which a video decoder worked",
        ),
    };
    MetricFamily::gauge(name, help)
}

pub(crate) const JOB_INFO: MetricFamily = MetricFamily::gauge(
    "migtune_job_info",
    "Describes a job that holds an instance, or just did",
);
pub(crate) const JOB_START: MetricFamily = MetricFamily::gauge(
    "migtune_job_start_time_seconds",
    "When the job began to use the instance",
);
pub(crate) const JOB_END: MetricFamily = MetricFamily::gauge(
    "migtune_job_end_time_seconds",
    "When a job that has ended was last seen",
);
pub(crate) const JOB_PEAK: MetricFamily = MetricFamily::gauge(
    "migtune_job_peak_memory_bytes",
    "The most GPU memory that the job was seen to hold",
);
pub(crate) const JOB_TARGET: MetricFamily =
    MetricFamily::gauge("migtune_job_target_seconds", "The job's own time target");
pub(crate) const JOB_OBSERVED: MetricFamily = MetricFamily::counter(
    "migtune_job_observed_seconds_total",
    "Time for which the job's activity was read",
);

pub(crate) const JOB_BUSY: [(Counter, MetricFamily); 3] = [
    (
        Counter::Sm,
        MetricFamily::counter(
            "migtune_job_sm_busy_seconds_total",
            "SM activity, summed over the job",
        ),
    ),
    (
        Counter::Engine,
        MetricFamily::counter(
            "migtune_job_gr_engine_busy_seconds_total",
            "Engine activity, summed over the job",
        ),
    ),
    (
        Counter::Dram,
        MetricFamily::counter(
            "migtune_job_dram_busy_seconds_total",
            "DRAM activity, summed over the job",
        ),
    ),
];

pub(crate) const SOURCE_UP: MetricFamily = MetricFamily::gauge(
    "migtune_source_up",
    "1 if the source's last read had no fault",
);
pub(crate) const SOURCE_DURATION: MetricFamily = MetricFamily::gauge(
    "migtune_source_duration_seconds",
    "How long the source's last read took",
);
pub(crate) const SOURCE_SUCCESS: MetricFamily = MetricFamily::gauge(
    "migtune_source_last_success_timestamp_seconds",
    "When the source last had no fault",
);
pub(crate) const OVER_RANGE: MetricFamily = MetricFamily::counter(
    "migtune_activity_over_range_total",
    "Activity readings above 1, which were left out",
);
pub(crate) const UNMATCHED: MetricFamily = MetricFamily::gauge(
    "migtune_unmatched_devices",
    "Devices that a scheduler names and the node lacks",
);
pub(crate) const UNATTRIBUTED: MetricFamily = MetricFamily::gauge(
    "migtune_unattributed_instances",
    "Instances that hold memory for no known job",
);
