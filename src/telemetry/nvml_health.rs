//! The readings that show a GPU to be failing. It must not know of faults: no advice rests on these readings, so one
//! that cannot be read is only absent.

use nvml_wrapper::Device;

use super::nvml_raw;
use crate::model::snapshot::BoardReading;

pub(super) fn read(device: &Device) -> Vec<(BoardReading, f64)> {
    let mut readings = Vec::new();
    if let Ok(rows) = nvml_raw::remapped_rows(device) {
        readings.extend([
            (
                BoardReading::RowsRemappedCorrectable,
                rows.correctable.into(),
            ),
            (
                BoardReading::RowsRemappedUncorrectable,
                rows.uncorrectable.into(),
            ),
            (BoardReading::RemapPending, rows.pending.min(1).into()),
            (BoardReading::RemapFailed, rows.failed.min(1).into()),
        ]);
    }
    if let Ok(replays) = device.pcie_replay_counter() {
        readings.push((BoardReading::PcieReplays, replays.into()));
    }
    if let Ok(celsius) = nvml_raw::memory_temperature(device) {
        readings.push((BoardReading::MemoryTemperature, celsius.into()));
    }
    if let Ok(memory) = device.memory_info() {
        readings.push((BoardReading::MemoryReserved, memory.reserved as f64));
    }
    readings
}
