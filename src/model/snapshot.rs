//! A node's GPUs at one moment. A value that is not known is absent, never zero.
//!
//! This module does not know how a device is read, or how a snapshot becomes metrics.

use std::collections::BTreeMap;

use super::{
    Sharing,
    counter::{Activity, CounterSource},
    workload::JobName,
};
use crate::model::run::idle_memory_mib;

/// A reading of a whole board, in base units.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum BoardReading {
    Power,
    PowerLimit,
    Energy,
    Temperature,
    SmClock,
    MemoryClock,
    PcieTransmit,
    PcieReceive,
    NvlinkTransmit,
    NvlinkReceive,
    EccCorrected,
    EccUncorrected,
    PcieReplays,
    MemoryTemperature,
    MemoryReserved,
    RowsRemappedCorrectable,
    RowsRemappedUncorrectable,
    RemapPending,
    RemapFailed,
    XidErrors,
    LastXid,
}

/// What the UUIDs of the demo's GPUs begin with.
pub(crate) const SIMULATED_UUID: &str = "GPU-simulated-";

/// The bytes in a MiB.
pub(crate) const MIB: f64 = 1024.0 * 1024.0;

/// All that one cycle of sampling read on one node.
#[derive(Debug, Clone, Default)]
pub(crate) struct Snapshot {
    /// Epoch milliseconds.
    pub at: i64,
    pub node: String,
    pub boards: Vec<Board>,
    /// The indexes of the GPUs that NVML counts, and cannot read.
    pub lost_gpus: Vec<u32>,
    /// Jobs that ended a moment ago, kept so that a scrape still sees their totals.
    pub ended: Vec<(DeviceId, JobOnInstance)>,
    pub sources: Vec<SourceStatus>,
    /// How many activity readings have been above 1 since sampling began.
    pub over_range: u64,
    /// Devices that the kubelet or a mapping file names, and the node lacks.
    pub unmatched_devices: Vec<String>,
}

/// One physical GPU.
#[derive(Debug, Clone, Default)]
pub(crate) struct Board {
    pub uuid: String,
    pub index: u32,
    /// The N of /dev/nvidiaN, which need not equal `index`.
    pub minor: Option<u32>,
    pub pci_id: Option<u32>,
    /// Where the board sits, as the kernel's log and nvidia-smi name it.
    pub pci_bus_id: String,
    pub product: String,
    /// The catalog's name for the product.
    pub model: String,
    pub driver: String,
    pub mig_enabled: bool,
    /// Whether NVML read the whole board without a fault, whatever became of the other GPUs.
    pub is_read_in_full: bool,
    pub readings: BTreeMap<BoardReading, f64>,
    /// Each reason for which clocks can be lowered, and whether they are.
    pub throttles: Vec<(&'static str, bool)>,
    /// With MIG off, the whole GPU is its one instance.
    pub instances: Vec<Instance>,
}

/// One GPU instance, however many compute instances it is split into.
#[derive(Debug, Clone, Default)]
pub(crate) struct Instance {
    /// NVML's id. None for a whole GPU.
    pub id: Option<u32>,
    pub profile: String,
    /// The UUIDs of the compute instances, by which CUDA and schedulers know this instance.
    pub uuids: Vec<String>,
    /// Where NVML lists the first compute instance.
    pub slot: Option<u32>,
    pub sm_count: Option<u32>,
    pub placement_start: Option<u32>,
    /// In bytes, as is all memory in a snapshot.
    pub memory_used: Option<f64>,
    /// The most that was in use between the last cycle and this one.
    pub memory_peak: Option<f64>,
    pub memory_total: Option<f64>,
    pub activity: Activity,
    pub activity_source: Option<CounterSource>,
    /// Whether `activity` may read too low.
    pub doubtful: bool,
    pub processes: Vec<Process>,
    pub jobs: Vec<JobOnInstance>,
}

impl Instance {
    /// Whether more memory is in use than an idle instance holds. False if the memory is unknown.
    pub fn holds_memory(&self) -> bool {
        self.memory_used
            .is_some_and(|bytes| bytes > idle_memory_mib(&self.profile) * MIB)
    }
}

/// A process that NVML lists on an instance.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Process {
    pub pid: u32,
    pub memory: Option<f64>,
    /// NVML's own figure, where its accounting is on.
    pub peak_memory: Option<f64>,
    pub mps_client: bool,
}

/// Which instance something is on.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct DeviceId {
    pub gpu_uuid: String,
    pub gpu_index: u32,
    pub instance: Option<u32>,
    pub profile: String,
}

/// Every instance of these boards, each with its board.
pub(crate) fn instances(boards: &[Board]) -> impl Iterator<Item = (&Board, &Instance)> {
    boards.iter().flat_map(|board| {
        board
            .instances
            .iter()
            .map(move |instance| (board, instance))
    })
}

impl Board {
    /// The id of one of this board's instances.
    pub fn device(&self, instance: &Instance) -> DeviceId {
        DeviceId {
            gpu_uuid: self.uuid.clone(),
            gpu_index: self.index,
            instance: instance.id,
            profile: instance.profile.clone(),
        }
    }
}

/// One job's hold on one instance. Times are epoch milliseconds.
#[derive(Debug, Clone, Default)]
pub(crate) struct JobOnInstance {
    pub name: JobName,
    pub target_s: Option<f64>,
    pub started_at: Option<i64>,
    pub ended_at: Option<i64>,
    pub sharing: Option<Sharing>,
    /// The bytes that the job's own processes hold now.
    pub memory: Option<f64>,
    pub peak_memory: Option<f64>,
    /// The bytes that everything else on a shared device holds now.
    pub others_memory: f64,
    /// The seconds for which activity was read, and each counter summed over them.
    pub observed_s: f64,
    pub busy_s: Activity,
}

/// How the last reading of one source, such as NVML or the kubelet, went.
#[derive(Debug, Clone)]
pub(crate) struct SourceStatus {
    pub name: &'static str,
    /// What went wrong in the last cycle. Other readings of the source may still be there.
    pub fault: Option<String>,
    pub duration_s: f64,
    pub last_success: Option<i64>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_idle_instance_holds_more_the_larger_it_is() {
        let holds = |profile: &str, mib: f64| {
            Instance {
                profile: profile.into(),
                memory_used: Some(mib * MIB),
                ..Instance::default()
            }
            .holds_memory()
        };
        assert!(!holds("3g.40gb", 107.0));
        assert!(holds("3g.40gb", 500.0));
        assert!(holds("1g.10gb", 107.0));
    }
}
