//! Reads the memory of the devices at work between cycles, since a spike that kills a job can be over in a moment.
//!
//! It must not know which job made a spike.

use std::time::Duration;

use nvml_wrapper::{Device, Nvml};

use crate::model::snapshot::{Board, Instance, instances};

/// The time between two reads. A job on an H200 held 33 GiB for only 0.4 s.
pub(super) const PERIOD: Duration = Duration::from_millis(180);

/// One device, and the most that it has held since the last cycle.
struct MemoryPeak<'nvml> {
    uuid: String,
    device: Device<'nvml>,
    bytes: u64,
}

impl<'nvml> MemoryPeak<'nvml> {
    /// Returns None if NVML no longer has the instance.
    fn start(nvml: &'nvml Nvml, board: &Board, instance: &Instance) -> Option<Self> {
        let parent = nvml.device_by_index(board.index).ok()?;
        // Any compute instance shows the memory of its whole GPU instance.
        let uuid = instance.uuids.first()?.clone();
        let device = match instance.slot {
            Some(slot) => parent.mig_device_by_index(slot).ok()?,
            None => parent,
        };
        Some(Self {
            uuid,
            device,
            bytes: 0,
        })
    }
}

/// The peaks of the devices that were at work in the last cycle.
#[derive(Default)]
pub(super) struct MemoryWatch<'nvml> {
    peaks: Vec<MemoryPeak<'nvml>>,
}

impl<'nvml> MemoryWatch<'nvml> {
    pub fn start(nvml: &'nvml Nvml, boards: &[Board]) -> Self {
        let peaks = instances(boards)
            // Inside a container the list of processes can be empty, so held memory counts as work too.
            .filter(|(_, instance)| instance.holds_memory() || !instance.processes.is_empty())
            .filter_map(|(board, instance)| MemoryPeak::start(nvml, board, instance))
            .collect();
        Self { peaks }
    }

    pub fn is_empty(&self) -> bool {
        self.peaks.is_empty()
    }

    /// Reads each device once. A device that fails is left to the next cycle, which reports the fault.
    pub fn read(&mut self) {
        for peak in &mut self.peaks {
            if let Ok(memory) = peak.device.memory_info() {
                peak.bytes = peak.bytes.max(memory.used);
            }
        }
    }

    /// Sets each instance's `memory_peak`, which is None unless some memory was read.
    pub fn report(self, boards: &mut [Board]) {
        for instance in boards.iter_mut().flat_map(|board| &mut board.instances) {
            let peak = self
                .peaks
                .iter()
                .find(|peak| instance.uuids.contains(&peak.uuid) && peak.bytes > 0);
            instance.memory_peak = peak.map(|peak| peak.bytes as f64);
        }
    }
}
