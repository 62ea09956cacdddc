//! Reads the memory of the devices at work between cycles, since a spike that kills a job can be over in a moment.

use std::time::Duration;

use nvml_wrapper::{Device, Nvml};

use crate::model::snapshot::{Board, Instance, instances};

/// A job on an H200 held 33 GiB for 0.4 s.
pub(super) const PERIOD: Duration = Duration::from_millis(180);

struct Watched<'nvml> {
    uuid: String,
    device: Device<'nvml>,
    peak: u64,
}

#[derive(Default)]
pub(super) struct MemoryWatch<'nvml>(Vec<Watched<'nvml>>);

/// Any compute instance shows the memory of its whole GPU instance.
fn watch<'nvml>(nvml: &'nvml Nvml, board: &Board, instance: &Instance) -> Option<Watched<'nvml>> {
    let (parent, uuid) = (
        nvml.device_by_index(board.index).ok()?,
        instance.uuids.first()?.clone(),
    );
    let device = match instance.slot {
        Some(slot) => parent.mig_device_by_index(slot).ok()?,
        None => parent,
    };
    Some(Watched {
        uuid,
        device,
        peak: 0,
    })
}

impl<'nvml> MemoryWatch<'nvml> {
    /// Inside a container the list of processes can be empty, so held memory counts as work too.
    pub fn start(nvml: &'nvml Nvml, boards: &[Board]) -> Self {
        let at_work = instances(boards)
            .filter(|(_, instance)| instance.holds_memory() || !instance.processes.is_empty());
        Self(
            at_work
                .filter_map(|(board, instance)| watch(nvml, board, instance))
                .collect(),
        )
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// One call for each device. A device that fails is left to the next cycle, which reports the fault.
    pub fn read(&mut self) {
        for watched in &mut self.0 {
            watched.peak = watched
                .peak
                .max(watched.device.memory_info().map_or(0, |memory| memory.used));
        }
    }

    pub fn report(self, boards: &mut [Board]) {
        for instance in boards.iter_mut().flat_map(|board| &mut board.instances) {
            let watched = self
                .0
                .iter()
                .find(|watched| instance.uuids.contains(&watched.uuid) && watched.peak > 0);
            instance.memory_peak = watched.map(|watched| watched.peak as f64);
        }
    }
}
