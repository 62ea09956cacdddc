//! One cycle's GPUs, instances, memory and processes, from an open NVML. It must not know what earlier cycles showed:
//! a GPU can be cut anew at any time, so everything is enumerated again.

use std::collections::BTreeMap;

use itertools::Itertools;
use nvml_wrapper::{
    Device, Nvml,
    bitmasks::device::ThrottleReasons,
    enum_wrappers::device::{Clock, EccCounter, MemoryError, PcieUtilCounter, TemperatureSensor},
    enums::device::UsedGpuMemory,
    error::NvmlError,
    struct_wrappers::device::ProcessInfo,
};

use super::{gpm::Gpm, nvml_faults::NvmlFaults, nvml_health, nvml_raw};
use crate::{
    hardware::{FULL, ProfileName, UNKNOWN},
    model::{
        counter::{Counter, CounterSource},
        snapshot::{Board, BoardReading, Instance, Process},
    },
};

/// Each reason for which clocks can be lowered, by its label.
const THROTTLES: [(&str, ThrottleReasons); 5] = [
    ("power_cap", ThrottleReasons::SW_POWER_CAP),
    ("software_thermal", ThrottleReasons::SW_THERMAL_SLOWDOWN),
    ("hardware_thermal", ThrottleReasons::HW_THERMAL_SLOWDOWN),
    ("power_brake", ThrottleReasons::HW_POWER_BRAKE_SLOWDOWN),
    ("hardware", ThrottleReasons::HW_SLOWDOWN),
];

/// The GPUs that NVML counts.
#[derive(Debug, Default)]
pub(crate) struct NvmlGpus {
    pub boards: Vec<Board>,
    /// The indexes of the GPUs that could not be read.
    pub lost: Vec<u32>,
}

/// A GPU that was read, with NVML's handle on it.
struct OpenGpu<'nvml> {
    device: Device<'nvml>,
    board: Board,
}

/// Reads all GPUs. `gpm` is None if GPM is turned off.
pub(super) fn read_gpus<'nvml>(
    nvml: &'nvml Nvml,
    gpm: Option<&mut Gpm<'nvml>>,
    faults: &mut NvmlFaults,
) -> NvmlGpus {
    let driver = nvml.sys_driver_version().unwrap_or_default();
    let count = faults
        .check("counting GPUs", nvml.device_count())
        .unwrap_or(0);
    let mut gpus = Vec::new();
    let mut lost = Vec::new();
    for index in 0..count {
        faults.turn_to_gpu(index);
        if let Some(device) = faults.check("device", nvml.device_by_index(index))
            && let Some(board) = read_board(&device, index, &driver, faults)
        {
            gpus.push(OpenGpu { device, board });
        } else {
            lost.push(index);
        }
    }
    // GPM comes after all memory was read, in case it upsets those readings.
    if let Some(gpm) = gpm {
        add_gpm_activity(&mut gpus, gpm, faults);
    }
    let boards = gpus.into_iter().map(|OpenGpu { board, .. }| Board {
        is_read_in_full: !faults.has_any_on_gpu(board.index),
        ..board
    });
    NvmlGpus {
        boards: boards.collect(),
        lost,
    }
}

fn add_gpm_activity<'nvml>(
    gpus: &mut [OpenGpu<'nvml>],
    gpm: &mut Gpm<'nvml>,
    faults: &mut NvmlFaults,
) {
    let with_gpm = gpus
        .iter_mut()
        .filter(|gpu| gpu.device.gpm_support().unwrap_or(false))
        .collect_vec();
    if !with_gpm.is_empty() && faults.is_broken("memory") {
        faults.add_hint("some drivers lose memory readings to GPM; try --no-gpm");
    }
    for OpenGpu { device, board } in &with_gpm {
        faults.turn_to_gpu(board.index);
        for instance in &board.instances {
            faults.check("GPM", gpm.prepare(device, instance));
        }
    }
    for OpenGpu { device, board } in with_gpm {
        faults.turn_to_gpu(board.index);
        for instance in &mut board.instances {
            let read = faults.check("GPM", gpm.read(device, instance)).flatten();
            if let Some(mut activity) = read
                && activity.is_known()
            {
                // GPM is asked for the first decoder alone, so NVML's figure for the GPU comes first.
                activity[Counter::Decoder] =
                    instance.activity[Counter::Decoder].or(activity[Counter::Decoder]);
                instance.activity = activity;
                instance.activity_source = Some(CounterSource::Gpm);
            }
        }
    }
    gpm.end_cycle();
}

/// Returns None unless the GPU tells its UUID, its name and whether MIG is on.
fn read_board(device: &Device, index: u32, driver: &str, faults: &mut NvmlFaults) -> Option<Board> {
    let mut board = Board {
        uuid: faults.check("device", device.uuid())?,
        product: faults.check("device", device.name())?,
        mig_enabled: match device.mig_mode() {
            Err(NvmlError::NotSupported) => false,
            mode => faults.check("device", mode)?.current == 1,
        },
        index,
        driver: driver.into(),
        minor: device.minor_number().ok(),
        ..Board::default()
    };
    if let Ok(pci) = device.pci_info() {
        board.pci_id = Some(pci.pci_device_id);
        board.pci_bus_id = pci.bus_id;
    }
    for (reading, result) in board_readings(device) {
        if let Some(value) = faults.check(&format!("{reading:?}"), result) {
            board.readings.insert(reading, value);
        }
    }
    board.readings.extend(nvml_health::read(device));
    if let Ok(reasons) = device.current_throttle_reasons() {
        board.throttles = THROTTLES
            .map(|(name, flag)| (name, reasons.contains(flag)))
            .into();
    }
    board.instances = if board.mig_enabled {
        read_instances(device, faults)
    } else {
        vec![read_whole_gpu(device, &board.uuid, faults)]
    };
    Some(board)
}

/// Returns the readings of a whole board, in base units.
fn board_readings(device: &Device) -> [(BoardReading, Result<f64, NvmlError>); 12] {
    use BoardReading::*;
    let watts = |milliwatts: u32| f64::from(milliwatts) / 1e3;
    let joules = |millijoules: u64| millijoules as f64 / 1e3;
    let hertz = |megahertz: u32| f64::from(megahertz) * 1e6;
    let pcie_bytes = |direction| {
        device
            .pcie_throughput(direction)
            .map(|kib| f64::from(kib) * 1024.0)
    };
    let ecc_errors = |kind| {
        device
            .total_ecc_errors(kind, EccCounter::Volatile)
            .map(|count| count as f64)
    };
    let [sent, received] = nvml_raw::nvlink_bytes(device).unwrap_or_default();
    [
        (Power, device.power_usage().map(watts)),
        (PowerLimit, device.enforced_power_limit().map(watts)),
        (Energy, device.total_energy_consumption().map(joules)),
        (
            Temperature,
            device.temperature(TemperatureSensor::Gpu).map(f64::from),
        ),
        (SmClock, device.clock_info(Clock::SM).map(hertz)),
        (MemoryClock, device.clock_info(Clock::Memory).map(hertz)),
        (PcieTransmit, pcie_bytes(PcieUtilCounter::Send)),
        (PcieReceive, pcie_bytes(PcieUtilCounter::Receive)),
        (NvlinkTransmit, sent.ok_or(NvmlError::NotSupported)),
        (NvlinkReceive, received.ok_or(NvmlError::NotSupported)),
        (EccCorrected, ecc_errors(MemoryError::Corrected)),
        (EccUncorrected, ecc_errors(MemoryError::Uncorrected)),
    ]
}

fn read_whole_gpu(device: &Device, uuid: &str, faults: &mut NvmlFaults) -> Instance {
    let mut instance = Instance {
        profile: FULL.into(),
        uuids: vec![uuid.into()],
        ..Instance::default()
    };
    add_memory_and_processes(device, &mut instance, faults);
    if let Some(rates) = faults.check("utilization", device.utilization_rates()) {
        instance.activity[Counter::Engine] = Some(f64::from(rates.gpu) / 100.0);
        instance.activity_source = Some(CounterSource::Nvml);
    }
    if let Ok(decoder) = device.decoder_utilization() {
        instance.activity[Counter::Decoder] = Some(f64::from(decoder.utilization) / 100.0);
    }
    instance
}

/// What NVML lists in one of a GPU's MIG slots. A GPU instance may be split into several.
struct ComputeInstance<'nvml> {
    gpu_instance_id: u32,
    uuid: String,
    name: String,
    device: Device<'nvml>,
}

impl<'nvml> ComputeInstance<'nvml> {
    fn in_slot(parent: &Device<'nvml>, slot: u32) -> Result<Self, NvmlError> {
        let device = parent.mig_device_by_index(slot)?;
        Ok(Self {
            gpu_instance_id: nvml_raw::gpu_instance_id(&device)?,
            uuid: device.uuid()?,
            name: device.name()?,
            device,
        })
    }

    /// Returns the GPU instance that this is part of, with no member and no reading yet.
    fn gpu_instance(&self, parent: &Device, slot: u32) -> Instance {
        let profile = ProfileName::parse(&self.name);
        Instance {
            id: Some(self.gpu_instance_id),
            slot: Some(slot),
            profile: profile.map_or_else(|| UNKNOWN.into(), |name| name.to_string()),
            placement_start: nvml_raw::placement_start(parent, self.gpu_instance_id).ok(),
            ..Instance::default()
        }
    }
}

/// Returns the GPU instances of a GPU with MIG on, by id.
fn read_instances(parent: &Device, faults: &mut NvmlFaults) -> Vec<Instance> {
    let slot_count = faults
        .check("MIG slots", parent.mig_device_count())
        .unwrap_or(0);
    let mut by_id = BTreeMap::new();
    for slot in 0..slot_count {
        let found = ComputeInstance::in_slot(parent, slot);
        // These errors mean an empty slot, or an instance that was destroyed a moment ago.
        if matches!(found, Err(NvmlError::NotFound | NvmlError::InvalidArg)) {
            continue;
        }
        let Some(member) = faults.check("MIG instance", found) else {
            continue;
        };
        let instance = by_id
            .entry(member.gpu_instance_id)
            .or_insert_with(|| member.gpu_instance(parent, slot));
        instance.uuids.push(member.uuid);
        if let Ok(attributes) = member.device.attributes() {
            *instance.sm_count.get_or_insert(0) += attributes.multiprocessor_count;
        }
        add_memory_and_processes(&member.device, instance, faults);
    }
    by_id.into_values().collect()
}

/// Adds what one handle shows. Every compute instance repeats the memory of its whole GPU instance.
fn add_memory_and_processes(device: &Device, instance: &mut Instance, faults: &mut NvmlFaults) {
    if let Some(memory) = faults.check("memory", device.memory_info()) {
        instance.memory_used = Some(memory.used as f64);
        instance.memory_total = Some(memory.total as f64);
    }
    let mps_clients = list_processes(|| device.mps_running_compute_processes()).unwrap_or_default();
    let others = list_processes(|| device.running_compute_processes());
    let others = faults.check("processes", others).unwrap_or_default();
    // A process that is in both lists is an MPS client, so that list comes first.
    for (listed, mps_client) in [(mps_clients, true), (others, false)] {
        for process in listed {
            if instance
                .processes
                .iter()
                .any(|known| known.pid == process.pid)
            {
                continue;
            }
            instance.processes.push(Process {
                pid: process.pid,
                memory: match process.used_gpu_memory {
                    UsedGpuMemory::Used(bytes) => Some(bytes as f64),
                    UsedGpuMemory::Unavailable => None,
                },
                peak_memory: accounted_peak(device, process.pid),
                mps_client,
            });
        }
    }
}

/// Tries once more if the list outgrew its buffer, between the call that counts it and the one that fills it.
fn list_processes(
    list: impl Fn() -> Result<Vec<ProcessInfo>, NvmlError>,
) -> Result<Vec<ProcessInfo>, NvmlError> {
    match list() {
        Err(NvmlError::InsufficientSize(_)) => list(),
        result => result,
    }
}

/// Returns NVML's own peak for a process, or None without accounting, which is off by default and under MIG.
fn accounted_peak(device: &Device, pid: u32) -> Option<f64> {
    let stats = device.accounting_stats_for(pid).ok()?;
    // An ended process may have had the same number.
    if !stats.is_running {
        return None;
    }
    stats.max_memory_usage.map(|bytes| bytes as f64)
}
