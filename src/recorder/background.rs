//! What a device reads while no job holds it: memory that the driver reserves, or a process that a job left behind.
//!
//! The operators hear of such a process if it keeps working.
//!
//! None of that is the next job's use. But a peak that is too low gets a job killed, so only what was there before the job,
//! during it and after it is taken off. This module must not know which job that is, beyond its times and its memory.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{
    job::VACATED_MS,
    totals::HoldTotals,
    window::{DeviceInWindow, SeriesWindow},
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

/// Work that pauses for longer than this has ended.
const LONGEST_PAUSE_MS: i64 = 600_000;

/// The first and the last scrape of a stretch in which a device worked.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct WorkStretch {
    first_at: i64,
    last_at: i64,
}

/// The lowest readings since a device's last job. They are settled once that job has surely let go of its memory.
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
    /// The lowest readings since `held_at`, settled or not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    lowest: Option<IdleReading>,
    /// The latest settled reading.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    latest: Option<IdleReading>,
    /// The work that has gone on since `held_at`, and has not ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    work: Option<WorkStretch>,
}

impl BetweenJobs {
    /// A job may have held the device until just before it was first scraped.
    fn new(first_scraped_at: i64) -> Self {
        Self {
            read_until: 0,
            held_at: first_scraped_at - 1,
            lowest: None,
            latest: None,
            work: None,
        }
    }

    fn note_held(&mut self, at: i64) {
        if at > self.held_at {
            self.held_at = at;
            self.lowest = None;
            self.work = None;
        }
    }

    fn note_work(&mut self, reading: IdleReading) {
        self.work
            .take_if(|work| reading.at - work.last_at > LONGEST_PAUSE_MS);
        if reading.activity >= AT_WORK {
            self.work = Some(WorkStretch {
                first_at: self.work.map_or(reading.at, |work| work.first_at),
                last_at: reading.at,
            });
        }
    }

    /// Takes in a window. Returns the settled readings in order, beginning with the latest from earlier windows.
    fn read(&mut self, device: DeviceInWindow) -> Vec<IdleReading> {
        let mut settled = Vec::from_iter(self.latest);
        let jobs = device.series.jobs.values();
        let mut held_times = jobs.map(|job| job.present.times()).kmerge().peekable();
        for at in device.series.present.times() {
            while let Some(held_at) = held_times.next_if(|held_at| *held_at <= at) {
                self.note_held(held_at);
            }
            if at > self.read_until && at > self.held_at {
                settled.extend(self.add_scrape_without_job(device, at));
            }
        }
        for held_at in held_times {
            self.note_held(held_at);
        }
        let last_scraped_at = device.series.present.last_time().unwrap_or(0);
        self.read_until = self.read_until.max(last_scraped_at);
        self.latest = settled.last().copied();
        settled
    }

    /// Returns the lowest readings so far, or None while they are not settled.
    fn add_scrape_without_job(&mut self, device: DeviceInWindow, at: i64) -> Option<IdleReading> {
        let state = device.state_at(at);
        // A selector that hides other users' jobs hides their memory too, so no reading may mean a hidden job.
        let Some(memory) = state.memory_used else {
            self.note_held(at);
            return None;
        };
        let activity = state.activity[Counter::Engine].or(state.activity[Counter::Sm]);
        let now = IdleReading {
            at,
            memory,
            activity: activity.unwrap_or(0.0),
        };
        self.note_work(now);
        let lowest = self.lowest.map_or(now, |before| before.lowest(now));
        self.lowest = Some(lowest);
        (at - self.held_at > VACATED_MS).then_some(lowest)
    }
}

/// What each device has read between its jobs.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct IdleDevices {
    by_key: BTreeMap<String, BetweenJobs>,
}

impl IdleDevices {
    pub fn is_empty(&self) -> bool {
        self.by_key.is_empty()
    }

    /// Takes in a window. Returns the settled readings of each device in it, by the device's key.
    pub fn read(&mut self, window: &SeriesWindow) -> BTreeMap<String, Vec<IdleReading>> {
        let mut readings = BTreeMap::new();
        for device in window.devices() {
            let Some(first_scraped_at) = device.series.present.first_time() else {
                continue;
            };
            let key = device.key();
            let between_jobs = self
                .by_key
                .entry(key.clone())
                .or_insert(BetweenJobs::new(first_scraped_at));
            readings.insert(key, between_jobs.read(device));
        }
        self.forget_old_devices();
        readings
    }

    /// For how long a device has been working while no job held it. None if it is not.
    pub fn work_without_job_s(&self, key: &str) -> Option<f64> {
        let work = self.by_key.get(key)?.work?;
        Some((work.last_at - work.first_at) as f64 / 1000.0)
    }

    fn forget_old_devices(&mut self) {
        let last_scrapes = self.by_key.values().map(|device| device.read_until);
        let newest = last_scrapes.max().unwrap_or(0);
        self.by_key
            .retain(|_, device| newest - device.read_until <= REMEMBERED_MS);
    }
}

/// Returns the last reading before a job, or None if there is none that can be trusted to have lasted until the job.
fn reading_before(readings: &[IdleReading], job: &HoldTotals) -> Option<IdleReading> {
    let earlier = readings.partition_point(|reading| reading.at < job.first_at);
    let last = *readings[..earlier].last()?;
    // A leftover process may have ended while other jobs hid it. The driver's reserve stays.
    let is_recent = job.first_at - last.at <= STILL_RUNNING_MS;
    (is_recent || last.memory <= MOST_RESERVED).then_some(last)
}

/// What one job's device read before the job came, and just after it left.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct BackgroundUse {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    before: Option<IdleReading>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    after: Option<IdleReading>,
}

impl BackgroundUse {
    /// `readings` are those of the job's device. Returns true if the job has a reading after it for the first time.
    pub fn learn(&mut self, readings: &[IdleReading], job: &HoldTotals) -> bool {
        if self.before.is_none() {
            self.before = reading_before(readings, job);
        }
        let is_just_after =
            |reading: &IdleReading| (1..=STILL_RUNNING_MS).contains(&(reading.at - job.last_at));
        if self.after.as_ref().is_some_and(is_just_after) {
            return false;
        }
        let later = readings.partition_point(|reading| reading.at <= job.last_at);
        self.after = readings.get(later).copied().filter(is_just_after);
        self.after.is_some()
    }

    /// Returns the bytes of a job's peak that were not its own, or 0 where that is not known.
    pub fn memory(&self, job: &HoldTotals, profile: &str) -> f64 {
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

    /// Whether something else kept the device at work, so that its counters are not the job's. It takes a reading on
    /// each side of the job to show that.
    pub fn has_other_work(&self) -> bool {
        match (self.before, self.after) {
            (Some(before), Some(after)) => before.lowest(after).activity >= AT_WORK,
            _ => false,
        }
    }
}
