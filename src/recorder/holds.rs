//! A job's time on each of its devices, and which device speaks for the job. It must not know the job's name or kind.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{background::BackgroundUse, totals::HoldTotals, tracks::HeldDevice};
use crate::model::{run::DeviceReading, steps::HeldSteps};

/// One job's hold on one device.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct DeviceHold {
    #[serde(rename = "place")]
    pub device: HeldDevice,
    #[serde(rename = "usage")]
    pub totals: HoldTotals,
    /// Whether the job is known to have left the device.
    pub left: bool,
    #[serde(default)]
    pub background: BackgroundUse,
}

impl DeviceHold {
    pub fn new(device: HeldDevice) -> Self {
        Self {
            device,
            totals: HoldTotals::default(),
            left: false,
            background: BackgroundUse::default(),
        }
    }

    /// Returns the bytes of the peak that were not the job's own.
    pub fn background_memory(&self) -> f64 {
        self.background.memory(&self.totals, &self.device.profile)
    }

    fn peak_mib(&self) -> Option<f64> {
        self.totals.peak_mib(self.background_memory())
    }

    /// Returns what the job did on this device. The activity is unknown if something else kept the device at work.
    pub fn reading(&self, may_read_low: bool) -> DeviceReading {
        let mut reading = DeviceReading::default();
        if !self.background.has_other_work() {
            reading = self.totals.activity_of_device(may_read_low);
        }
        reading.peak_mib = self.peak_mib();
        reading
    }

    /// Exporters leave a single sample behind when a device changes hands, so one sample is no sign of a hold.
    fn was_observed(&self) -> bool {
        self.totals.samples > 1 || self.totals.observed_s() > 1.0
    }

    fn overlaps(&self, other: &Self) -> bool {
        self.totals.first_at <= other.totals.last_at && self.totals.last_at >= other.totals.first_at
    }
}

/// The devices on which a job was seen more than once.
pub(super) struct ObservedHolds<'a> {
    all: Vec<&'a DeviceHold>,
    /// The hold with the highest mean load. Its activity is the run's.
    pub busiest: &'a DeviceHold,
    pub first_at: i64,
    pub last_at: i64,
}

impl<'a> ObservedHolds<'a> {
    /// Returns None if the job was seen only once on each device.
    pub fn among(holds: impl Iterator<Item = &'a DeviceHold>) -> Option<Self> {
        let all = holds.filter(|held| held.was_observed()).collect_vec();
        let by_load = |one: &&DeviceHold, other: &&DeviceHold| {
            one.totals.mean_load().total_cmp(&other.totals.mean_load())
        };
        Some(Self {
            busiest: all.iter().copied().max_by(by_load)?,
            first_at: all.iter().map(|held| held.totals.first_at).min()?,
            last_at: all.iter().map(|held| held.totals.last_at).max()?,
            all,
        })
    }

    pub fn are_all_left(&self) -> bool {
        self.all.iter().all(|held| held.left)
    }

    /// Returns the busiest hold, and the others that the job had at the same time.
    pub fn with_busiest(&self) -> Vec<&'a DeviceHold> {
        // A hold that ended before its first sample does not overlap itself.
        let is_busiest = |held: &DeviceHold| std::ptr::eq(held, self.busiest);
        self.all
            .iter()
            .copied()
            .filter(|held| is_busiest(held) || held.overlaps(self.busiest))
            .collect()
    }

    /// Returns the hold with the highest known memory peak. Among equals, or if no peak is known, that is the busiest.
    pub fn fullest(&self) -> &'a DeviceHold {
        // `max_by` keeps the last of several equals.
        let busiest_last = self.all.iter().copied().chain([self.busiest]);
        busiest_last
            .filter_map(|held| Some((held, held.peak_mib()?)))
            .max_by(|(_, one), (_, other)| one.total_cmp(other))
            .map_or(self.busiest, |(held, _)| held)
    }

    /// Returns the part of `device_count` devices that was the job's own, over time. The part is under 1 where the job
    /// shared a device, or had one only at times.
    pub fn own_part(&self, device_count: usize) -> HeldSteps {
        let mut steps = HeldSteps::default();
        for time in self.times_of_change() {
            let part = self.devices_owned_at(time) / device_count as f64;
            steps.push(time, part.min(1.0));
        }
        steps
    }

    /// Returns the moments at which the job got a device, left one, or had another number of sharers, in order.
    fn times_of_change(&self) -> impl Iterator<Item = i64> {
        let changes = self.all.iter().flat_map(|held| {
            let totals = &held.totals;
            let ends = [totals.first_at, totals.last_at];
            totals.own_part.times_ms().chain(ends)
        });
        changes
            .map(|time| time.max(self.first_at))
            .filter(|time| *time < self.last_at)
            .sorted()
            .dedup()
    }

    /// A device that two jobs share counts as half for each.
    fn devices_owned_at(&self, time: i64) -> f64 {
        let mut owned = 0.0;
        for DeviceHold { totals, .. } in &self.all {
            if (totals.first_at..totals.last_at).contains(&time) {
                owned += totals.own_part.at(time);
            }
        }
        owned
    }
}
