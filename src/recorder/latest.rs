//! Each device's last scrape. It is not stored, since the next scrape replaces it. It must not know of jobs.

use std::collections::BTreeMap;

use super::{
    tracks::HeldDevice,
    window::{DeviceInWindow, DeviceNaming, SeriesWindow},
};
use crate::{
    hardware::{FULL, ProfileName},
    model::{
        counter::{Counter, possible_ratio},
        live::LatestReadings,
        run::STILL_RUNNING_MS,
    },
};

/// One device at its last scrape.
#[derive(Debug, Clone)]
pub(super) struct LatestScrape {
    pub at: i64,
    pub device: HeldDevice,
    pub naming: DeviceNaming,
    pub gpu_index: Option<String>,
    pub instance: Option<u32>,
    /// In bytes.
    pub memory_total: Option<f64>,
    readings: LatestReadings,
    /// Whether the GPU also had an instance of another size, beside which an Ampere's activity can read low.
    has_mixed_sizes: bool,
}

impl LatestScrape {
    /// None for a device without a scrape, and for the board of a GPU that is cut into instances.
    fn of(device: DeviceInWindow) -> Option<Self> {
        let at = device.series.present.last_time()?;
        let instances = || {
            let all = device.gpu.devices.iter();
            all.filter(|(slot, series)| slot.profile != FULL && series.present.at(at).is_some())
        };
        if device.slot.profile == FULL && instances().next().is_some() {
            return None;
        }
        let slices = |profile| ProfileName::parse(profile).map(|name| name.slices);
        let state = device.state_at(at);
        let whole_gpu_watts = device.gpu.power.at(at).filter(|_| !device.is_instance());
        let is_doubtful = device.is_doubtful(at, &state, whole_gpu_watts);
        let busy = state.activity[Counter::Sm].or(state.activity[Counter::Engine]);
        let memory_part = match (state.memory_used, state.memory_total) {
            (Some(used), Some(total)) if total > 0.0 => Some(used / total),
            _ => None,
        };
        Some(Self {
            at,
            device: HeldDevice::of(device),
            naming: device.naming(),
            gpu_index: device.gpu.index.clone(),
            instance: device.slot.instance,
            memory_total: state.memory_total,
            readings: LatestReadings {
                busy: busy.filter(|_| !is_doubtful).and_then(possible_ratio),
                memory_part,
            },
            has_mixed_sizes: instances()
                .any(|(slot, _)| slices(&slot.profile) != slices(&device.slot.profile)),
        })
    }

    /// Returns the readings that can be believed. `may_read_low` says whether the device is of the kind that can.
    pub fn readings(&self, may_read_low: bool) -> LatestReadings {
        let mut readings = self.readings;
        if may_read_low && self.has_mixed_sizes {
            readings.busy = None;
        }
        readings
    }
}

/// The last scrape of each device that was scraped lately.
#[derive(Debug, Clone, Default)]
pub(super) struct LatestScrapes {
    pub by_key: BTreeMap<String, LatestScrape>,
}

impl LatestScrapes {
    pub fn read(&mut self, window: &SeriesWindow) {
        for device in window.devices() {
            if let Some(scrape) = LatestScrape::of(device) {
                self.by_key.insert(device.key(), scrape);
            }
        }
        let newest = self.by_key.values().map(|scrape| scrape.at).max();
        self.by_key
            .retain(|_, scrape| newest.unwrap_or(0) - scrape.at <= STILL_RUNNING_MS);
    }
}
