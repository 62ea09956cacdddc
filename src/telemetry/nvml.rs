//! GPUs, instances, memory and processes, from NVML. Everything is enumerated anew in each cycle.

use std::{collections::BTreeSet, ffi::OsString, sync::mpsc::RecvTimeoutError};

use itertools::Itertools;
use nvml_wrapper::{
    Device, Nvml,
    bitmasks::device::ThrottleReasons,
    enum_wrappers::device::{Clock, EccCounter, MemoryError, PcieUtilCounter, TemperatureSensor},
    enums::device::UsedGpuMemory,
    error::NvmlError,
};

use super::{
    Partial,
    gpm::Gpm,
    memory_watch::{self, MemoryWatch},
    nvml_health, nvml_raw,
    worker::{Question, Questions},
    xid,
};
use crate::{
    error::causes,
    hardware::{FULL, ProfileName, UNKNOWN},
    model::{
        counter::{Counter, CounterSource},
        snapshot::{Board, BoardReading, Instance, Process},
    },
};

pub(crate) const DENIED: &str = "permission denied";

const THROTTLES: [(&str, ThrottleReasons); 5] = [
    ("power_cap", ThrottleReasons::SW_POWER_CAP),
    ("software_thermal", ThrottleReasons::SW_THERMAL_SLOWDOWN),
    ("hardware_thermal", ThrottleReasons::HW_THERMAL_SLOWDOWN),
    ("power_brake", ThrottleReasons::HW_POWER_BRAKE_SLOWDOWN),
    ("hardware", ThrottleReasons::HW_SLOWDOWN),
];

pub(crate) struct NvmlSettings {
    /// None for the usual one.
    pub library: Option<OsString>,
    pub gpm: bool,
    pub keep_open: bool,
}

/// Answers requests until there are no more.
///
/// An open NVML keeps an Ampere GPU from being reset into or out of MIG mode, and the driver from being unloaded. So
/// it is closed after each cycle, unless a device is at work.
pub(crate) fn serve(settings: &NvmlSettings, requests: &Questions<(), Found>) {
    let (path, mut loaded) = (
        settings
            .library
            .as_deref()
            .unwrap_or("libnvidia-ml.so.1".as_ref()),
        None,
    );
    let mut xid_totals = xid::Totals::new();
    while let Ok(first) = requests.recv() {
        loaded = loaded.or_else(|| nvml_raw::keep_loaded(path));
        let nvml = match Nvml::builder().lib_path(path).init() {
            Ok(nvml) => nvml,
            Err(error) => {
                // After a driver's upgrade, only its new library starts.
                loaded = None;
                first.answer(|()| Err(format!("cannot start NVML: {}", causes(&error))).into());
                continue;
            }
        };
        answer_while_open(&nvml, settings, first, requests, &mut xid_totals);
    }
}

fn answer_while_open(
    nvml: &Nvml,
    settings: &NvmlSettings,
    first: Question<(), Found>,
    requests: &Questions<(), Found>,
    xid_totals: &mut xid::Totals,
) {
    let (mut gpm, mut watch, mut next) = (Gpm::default(), MemoryWatch::default(), Some(first));
    let xids = if settings.keep_open {
        xid::Listeners::start(nvml)
    } else {
        xid::Listeners::default()
    };
    while let Some(request) = next {
        let mut cycle = Cycle {
            faults: BTreeSet::new(),
            lost: false,
            gpm: settings.gpm,
            gpu: None,
        };
        let mut found = cycle.read(nvml, &mut gpm);
        gpm.end_cycle();
        found
            .boards
            .iter_mut()
            .for_each(|board| xids.read(xid_totals, board));
        watch.report(&mut found.boards);
        watch = MemoryWatch::start(nvml, &found.boards);
        let fault = cycle.fault();
        request.answer(|()| Partial {
            value: found,
            fault,
        });
        if cycle.lost || (watch.is_empty() && !settings.keep_open) {
            return;
        }
        next = watch_until_asked(&mut watch, requests);
    }
}

fn watch_until_asked(
    watch: &mut MemoryWatch,
    requests: &Questions<(), Found>,
) -> Option<Question<(), Found>> {
    loop {
        match requests.recv_timeout(memory_watch::PERIOD) {
            Err(RecvTimeoutError::Timeout) => watch.read(),
            request => return request.ok(),
        }
    }
}

/// Accounting is off by default, and does not work under MIG. An ended process may have had the same number.
fn accounted_peak(device: &Device, pid: u32) -> Option<f64> {
    let stats = device
        .accounting_stats_for(pid)
        .ok()
        .filter(|stats| stats.is_running)?;
    stats.max_memory_usage.map(|bytes| bytes as f64)
}

#[derive(Debug, Default)]
pub(crate) struct Found {
    pub boards: Vec<Board>,
    /// The indexes of the GPUs that could not be read.
    pub lost: Vec<u32>,
}

struct Cycle {
    /// Each with the GPU that it is of.
    faults: BTreeSet<(Option<u32>, String)>,
    /// The one that is being read.
    gpu: Option<u32>,
    /// Whether NVML must be started again to recover.
    lost: bool,
    gpm: bool,
}

impl Cycle {
    /// Each fault once, with the GPUs that have it.
    fn fault(&self) -> Option<String> {
        let show = |fault: &String| {
            let gpus = self
                .faults
                .iter()
                .filter(|(_, cause)| cause == fault)
                .filter_map(|(gpu, _)| *gpu)
                .join(",");
            if gpus.is_empty() {
                fault.clone()
            } else {
                format!("GPU {gpus}: {fault}")
            }
        };
        (!self.faults.is_empty()).then(|| {
            self.faults
                .iter()
                .map(|(_, fault)| fault)
                .unique()
                .map(show)
                .join("; ")
        })
    }

    /// What a GPU does not have is no fault.
    fn get<T>(&mut self, what: &str, result: Result<T, NvmlError>) -> Option<T> {
        let cause = match result {
            Ok(value) => return Some(value),
            Err(NvmlError::NotSupported) => return None,
            Err(NvmlError::NoPermission) => DENIED.into(),
            Err(NvmlError::FailedToLoadSymbol(_)) => "the driver is too old for this call".into(),
            Err(error) => {
                self.lost = true;
                error.to_string()
            }
        };
        self.faults.insert((self.gpu, format!("{what}: {cause}")));
        None
    }

    fn read<'nvml>(&mut self, nvml: &'nvml Nvml, gpm: &mut Gpm<'nvml>) -> Found {
        let driver = nvml.sys_driver_version().unwrap_or_default();
        let mut found = Vec::new();
        let count = self.get("counting GPUs", nvml.device_count()).unwrap_or(0);
        for index in 0..count {
            self.gpu = Some(index);
            let Some(device) = self.get("device", nvml.device_by_index(index)) else {
                continue;
            };
            found.extend(self.board(&device, index).map(|board| {
                (
                    device,
                    Board {
                        driver: driver.clone(),
                        ..board
                    },
                )
            }));
        }
        // Memory is read first, in case GPM upsets it.
        let mut with_gpm = found
            .iter_mut()
            .filter(|(device, _)| self.gpm && device.gpm_support().unwrap_or(false))
            .collect_vec();
        if !with_gpm.is_empty()
            && self
                .faults
                .iter()
                .any(|(_, fault)| fault.starts_with("memory") && !fault.ends_with(DENIED))
        {
            self.faults.insert((
                None,
                "some drivers lose memory readings to GPM; try --no-gpm".into(),
            ));
        }
        for (device, board) in with_gpm.iter().map(|pair| &**pair) {
            self.gpu = Some(board.index);
            for instance in &board.instances {
                self.get("GPM", gpm.prepare(device, instance));
            }
        }
        for (device, board) in with_gpm.iter_mut().map(|pair| &mut **pair) {
            self.gpu = Some(board.index);
            for instance in &mut board.instances {
                if let Some(mut activity) = self
                    .get("GPM", gpm.read(device, instance))
                    .flatten()
                    .filter(|a| a.is_known())
                {
                    activity[Counter::Decoder] =
                        instance.activity[Counter::Decoder].or(activity[Counter::Decoder]);
                    (instance.activity, instance.activity_source) =
                        (activity, Some(CounterSource::Gpm));
                }
            }
        }
        let is_sound = |index| self.faults.iter().all(|(gpu, _)| *gpu != Some(index));
        let boards = found
            .into_iter()
            .map(|(_, board)| Board {
                is_read_in_full: is_sound(board.index),
                ..board
            })
            .collect_vec();
        Found {
            lost: (0..count)
                .filter(|index| boards.iter().all(|board| board.index != *index))
                .collect(),
            boards,
        }
    }

    fn board(&mut self, device: &Device, index: u32) -> Option<Board> {
        let mut board = Board {
            uuid: self.get("device", device.uuid())?,
            product: self.get("device", device.name())?,
            mig_enabled: match device.mig_mode() {
                Err(NvmlError::NotSupported) => false,
                mode => self.get("device", mode)?.current == 1,
            },
            index,
            minor: device.minor_number().ok(),
            pci_id: device.pci_info().ok().map(|pci| pci.pci_device_id),
            pci_bus_id: device.pci_info().map(|pci| pci.bus_id).unwrap_or_default(),
            ..Board::default()
        };
        self.readings(device, &mut board);
        board.instances = if board.mig_enabled {
            self.instances(device)
        } else {
            vec![self.whole(device, &board.uuid)]
        };
        Some(board)
    }

    fn readings(&mut self, device: &Device, board: &mut Board) {
        let scaled = |value: Result<u32, NvmlError>, factor: f64| {
            value.map(|value| f64::from(value) * factor)
        };
        let ecc = |kind| {
            device
                .total_ecc_errors(kind, EccCounter::Volatile)
                .map(|count| count as f64)
        };
        let [sent, received] = nvml_raw::nvlink_bytes(device)
            .unwrap_or_default()
            .map(|bytes| bytes.ok_or(NvmlError::NotSupported));
        for (reading, value) in [
            (
                BoardReading::Power,
                device
                    .power_usage()
                    .map(|milliwatts| f64::from(milliwatts) / 1e3),
            ),
            (
                BoardReading::PowerLimit,
                device
                    .enforced_power_limit()
                    .map(|milliwatts| f64::from(milliwatts) / 1e3),
            ),
            (
                BoardReading::Energy,
                device
                    .total_energy_consumption()
                    .map(|millijoules| millijoules as f64 / 1e3),
            ),
            (
                BoardReading::Temperature,
                scaled(device.temperature(TemperatureSensor::Gpu), 1.0),
            ),
            (
                BoardReading::SmClock,
                scaled(device.clock_info(Clock::SM), 1e6),
            ),
            (
                BoardReading::MemoryClock,
                scaled(device.clock_info(Clock::Memory), 1e6),
            ),
            (
                BoardReading::PcieTransmit,
                scaled(device.pcie_throughput(PcieUtilCounter::Send), 1024.0),
            ),
            (
                BoardReading::PcieReceive,
                scaled(device.pcie_throughput(PcieUtilCounter::Receive), 1024.0),
            ),
            (BoardReading::NvlinkTransmit, sent),
            (BoardReading::NvlinkReceive, received),
            (BoardReading::EccCorrected, ecc(MemoryError::Corrected)),
            (BoardReading::EccUncorrected, ecc(MemoryError::Uncorrected)),
        ] {
            board.readings.extend(
                self.get(&format!("{reading:?}"), value)
                    .map(|value| (reading, value)),
            );
        }
        board.readings.extend(nvml_health::read(device));
        if let Ok(reasons) = device.current_throttle_reasons() {
            board.throttles = THROTTLES
                .map(|(name, flag)| (name, reasons.contains(flag)))
                .into();
        }
    }

    /// Adds what one handle shows. Every compute instance repeats the memory of its whole GPU instance.
    fn add_use(&mut self, device: &Device, instance: &mut Instance) {
        if let Some(memory) = self.get("memory", device.memory_info()) {
            (instance.memory_used, instance.memory_total) =
                (Some(memory.used as f64), Some(memory.total as f64));
        }
        // The list can outgrow its buffer between the call that counts it and the one that fills it.
        let listed = |list: &dyn Fn() -> Result<Vec<_>, NvmlError>| {
            list().or_else(|e| {
                if matches!(e, NvmlError::InsufficientSize(_)) {
                    list()
                } else {
                    Err(e)
                }
            })
        };
        let clients = listed(&|| device.mps_running_compute_processes()).unwrap_or_default();
        let others = self
            .get("processes", listed(&|| device.running_compute_processes()))
            .unwrap_or_default();
        for (process, mps_client) in clients
            .into_iter()
            .map(|p| (p, true))
            .chain(others.into_iter().map(|p| (p, false)))
        {
            let memory = if let UsedGpuMemory::Used(bytes) = process.used_gpu_memory {
                Some(bytes as f64)
            } else {
                None
            };
            if instance
                .processes
                .iter()
                .all(|known| known.pid != process.pid)
            {
                let peak_memory = accounted_peak(device, process.pid);
                instance.processes.push(Process {
                    pid: process.pid,
                    memory,
                    peak_memory,
                    mps_client,
                });
            }
        }
    }

    fn whole(&mut self, device: &Device, uuid: &str) -> Instance {
        let mut instance = Instance {
            profile: FULL.into(),
            uuids: vec![uuid.into()],
            ..Instance::default()
        };
        self.add_use(device, &mut instance);
        instance.activity[Counter::Engine] = self
            .get("utilization", device.utilization_rates())
            .map(|rates| f64::from(rates.gpu) / 100.0);
        instance.activity[Counter::Decoder] = device
            .decoder_utilization()
            .ok()
            .map(|rates| f64::from(rates.utilization) / 100.0);
        instance.activity_source = instance.activity.is_known().then_some(CounterSource::Nvml);
        instance
    }

    fn instances(&mut self, parent: &Device) -> Vec<Instance> {
        let mut instances: Vec<Instance> = Vec::new();
        for slot in 0..self
            .get("MIG slots", parent.mig_device_count())
            .unwrap_or(0)
        {
            let identify = |device: &Device| {
                Ok::<_, NvmlError>((
                    nvml_raw::gpu_instance_id(device)?,
                    device.uuid()?,
                    device.name()?,
                ))
            };
            let found = parent
                .mig_device_by_index(slot)
                .and_then(|device| Ok((identify(&device)?, device)));
            // An empty slot, or an instance that was destroyed a moment ago.
            if matches!(found, Err(NvmlError::NotFound | NvmlError::InvalidArg)) {
                continue;
            }
            let Some(((id, uuid, name), device)) = self.get("MIG instance", found) else {
                continue;
            };
            let position = instances
                .iter()
                .position(|known| known.id == Some(id))
                .unwrap_or_else(|| {
                    let profile = ProfileName::parse(&name)
                        .map_or_else(|| UNKNOWN.into(), |name| name.to_string());
                    let placement_start = nvml_raw::placement_start(parent, id).ok();
                    instances.push(Instance {
                        id: Some(id),
                        slot: Some(slot),
                        profile,
                        placement_start,
                        ..Instance::default()
                    });
                    instances.len() - 1
                });
            let instance = &mut instances[position];
            instance.uuids.push(uuid);
            if let Ok(attributes) = device.attributes() {
                *instance.sm_count.get_or_insert(0) += attributes.multiprocessor_count;
            }
            self.add_use(&device, instance);
        }
        instances.sort_by_key(|instance| instance.id);
        instances
    }
}
