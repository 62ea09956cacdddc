//! The readings that show a GPU to be failing. No advice rests on them, so one that cannot be read is only absent.

use nvml_wrapper::Device;

use super::nvml_raw;
use crate::model::snapshot::BoardReading;

pub(super) fn read(device: &Device) -> impl Iterator<Item = (BoardReading, f64)> {
    let rows = nvml_raw::remapped_rows(device).ok();
    let readings = [
        (
            BoardReading::PcieReplays,
            device.pcie_replay_counter().ok().map(f64::from),
        ),
        (
            BoardReading::MemoryTemperature,
            nvml_raw::memory_temperature(device).ok().map(f64::from),
        ),
        (
            BoardReading::MemoryReserved,
            device
                .memory_info()
                .ok()
                .map(|memory| memory.reserved as f64),
        ),
        (
            BoardReading::RowsRemappedCorrectable,
            rows.map(|rows| rows.correctable.into()),
        ),
        (
            BoardReading::RowsRemappedUncorrectable,
            rows.map(|rows| rows.uncorrectable.into()),
        ),
        (
            BoardReading::RemapPending,
            rows.map(|rows| rows.pending.min(1).into()),
        ),
        (
            BoardReading::RemapFailed,
            rows.map(|rows| rows.failed.min(1).into()),
        ),
    ];
    readings
        .into_iter()
        .filter_map(|(reading, value)| Some((reading, value?)))
}
