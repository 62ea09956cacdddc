//! What a device reads while no job holds it: memory that the driver reserves, or a process that a job left behind.
//!
//! That is not the next job's use. But a peak that is too low gets a job killed, so only what was there before the job,
//! during it and after it is taken off.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{
    job::VACATED_MS,
    totals::Totals,
    window::{DeviceInWindow, Window},
};
use crate::{
    hardware::FULL,
    model::{
        counter::Counter,
        period::DAY_MS,
        run::{STILL_RUNNING_MS, idle_memory_mib},
        snapshot::MIB,
    },
};

/// A device that has not been scraped for this long is forgotten.
const REMEMBERED_MS: i64 = 7 * DAY_MS;
/// In published nvidia-smi output, the driver reserves 480 to 947 MiB of a whole GPU.
const MOST_RESERVED: f64 = 1024.0 * MIB;
/// An idle GPU's utilisation can read a few percent.
const AT_WORK: f64 = 0.1;

/// The lowest readings since a device's last job. They count once that job has surely let go.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct IdleReading {
    at: i64,
    /// In bytes.
    memory: f64,
    activity: f64,
}

impl IdleReading {
    fn lowest(self, later: Self) -> Self {
        Self {
            at: later.at,
            memory: self.memory.min(later.memory),
            activity: self.activity.min(later.activity),
        }
    }
}

/// What one device has read between its jobs.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct BetweenJobs {
    read_until: i64,
    /// When a job last held the device, or may have.
    held_at: i64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    lowest: Option<IdleReading>,
    /// The latest reading that counts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    latest: Option<IdleReading>,
}

impl BetweenJobs {
    fn held(&mut self, at: i64) {
        if at > self.held_at {
            self.held_at = at;
            self.lowest = None;
        }
    }

    /// Returns the readings that count, in order, from the latest that it already had.
    fn read(&mut self, device: DeviceInWindow) -> Vec<IdleReading> {
        let mut counting = Vec::from_iter(self.latest);
        let of_jobs = device
            .series
            .jobs
            .values()
            .map(|job| job.present.0.iter().map(|(at, _)| *at));
        let mut held_times = of_jobs.kmerge().peekable();
        for &(at, _) in &device.series.present.0 {
            while let Some(held_at) = held_times.next_if(|held_at| *held_at <= at) {
                self.held(held_at);
            }
            if at <= self.read_until.max(self.held_at) {
                continue;
            }
            let state = device.state_at(at);
            // A selector that hides other users' jobs hides their memory too.
            let Some(memory) = state.memory_used else {
                self.held(at);
                continue;
            };
            let activity = state.activity[Counter::Engine]
                .or(state.activity[Counter::Sm])
                .unwrap_or(0.0);
            let now = IdleReading {
                at,
                memory,
                activity,
            };
            let lowest = self.lowest.map_or(now, |before| before.lowest(now));
            self.lowest = Some(lowest);
            if at - self.held_at > VACATED_MS {
                counting.push(lowest);
            }
        }
        held_times.for_each(|held_at| self.held(held_at));
        self.read_until = device
            .series
            .present
            .0
            .last()
            .map_or(0, |(at, _)| *at)
            .max(self.read_until);
        self.latest = counting.last().copied();
        counting
    }
}

/// By device.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct IdleReadings(BTreeMap<String, BetweenJobs>);

impl IdleReadings {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns each device's readings that count.
    pub fn read(&mut self, window: &Window) -> BTreeMap<String, Vec<IdleReading>> {
        let mut readings = BTreeMap::<String, Vec<IdleReading>>::new();
        for device in window.devices() {
            let Some(&(first, _)) = device.series.present.0.first() else {
                continue;
            };
            let key = device.slot.key(device.uuid);
            let new = BetweenJobs {
                read_until: 0,
                held_at: first - 1,
                lowest: None,
                latest: None,
            };
            readings.insert(key.clone(), self.0.entry(key).or_insert(new).read(device));
        }
        let newest = self
            .0
            .values()
            .map(|device| device.read_until)
            .max()
            .unwrap_or(0);
        self.0
            .retain(|_, device| newest - device.read_until <= REMEMBERED_MS);
        readings
    }
}

/// What one job's device read before the job came, and just after it left.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Background {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    before: Option<IdleReading>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    after: Option<IdleReading>,
}

impl Background {
    /// `readings` are those of the job's device. Returns true if the job has a reading after it for the first time.
    pub fn learn(&mut self, readings: &[IdleReading], job: &Totals) -> bool {
        let earlier = readings.partition_point(|reading| reading.at < job.first_at);
        // A leftover process may have ended while other jobs hid it. The driver's reserve stays.
        let still_holds = |reading: &IdleReading| {
            job.first_at - reading.at <= STILL_RUNNING_MS || reading.memory <= MOST_RESERVED
        };
        self.before = self
            .before
            .or(readings[..earlier].last().copied().filter(still_holds));
        let is_just_after =
            |reading: &IdleReading| (1..=STILL_RUNNING_MS).contains(&(reading.at - job.last_at));
        if self.after.as_ref().is_some_and(is_just_after) {
            return false;
        }
        let later = readings.partition_point(|reading| reading.at <= job.last_at);
        self.after = readings.get(later).copied().filter(is_just_after);
        self.after.is_some()
    }

    /// The bytes of a job's peak that were not its own.
    pub fn memory(&self, job: &Totals, profile: &str) -> f64 {
        let Some(before) = self.before else {
            return 0.0;
        };
        let idle_device = idle_memory_mib(profile) * MIB;
        // A job that added nothing to a GPU's reserve needs no reading after it.
        let is_reserve_alone = profile == FULL
            && before.memory <= MOST_RESERVED
            && job.peak_memory - before.memory <= idle_device;
        let around = match self.after {
            Some(after) => before.memory.min(after.memory),
            None if is_reserve_alone => before.memory,
            None => 0.0,
        };
        let bytes = around.min(job.least_device_memory);
        // A slice's usable memory must hold what the idle slice takes, so that stays in the peak.
        if bytes > idle_device { bytes } else { 0.0 }
    }

    /// Whether something else kept the device at work, so that its counters are not the job's.
    pub fn has_other_work(&self) -> bool {
        self.before
            .zip(self.after)
            .is_some_and(|(before, after)| before.lowest(after).activity >= AT_WORK)
    }
}
