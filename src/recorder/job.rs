//! What has been seen so far of one job, on all its devices. It must not know how a run is made of that.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    background::IdleReading, holds::DeviceHold, llm_totals::LlmTotals, sample::JobSample,
    tracks::JobTrack,
};
use crate::{
    model::{Sharing, run::STILL_RUNNING_MS, workload::JobFacts},
    prometheus::Series,
    schedulers::kubernetes::KUBERNETES,
};

/// A device scraped this long without a job has lost it: two scrapes at Prometheus's default interval, and a margin.
pub(super) const VACATED_MS: i64 = 150_000;
/// A job whose device is not scraped at all may still be there. If it is seen again within this time, it goes on.
const LONGEST_OUTAGE_MS: i64 = 12 * 3_600_000;

/// A job that is running, or whose end is recent enough for it to come back.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct OpenJob {
    #[serde(flatten)]
    pub facts: JobFacts,
    pub cluster: Option<String>,
    /// None unless an exporter or the scheduler has given the start.
    pub started_at: Option<i64>,
    pub target_s: Option<f64>,
    pub sharing: Option<Sharing>,
    /// By the device's key. Boxed, because a map takes room for eleven at once, and most jobs hold one device.
    pub devices: BTreeMap<String, Box<DeviceHold>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub llm: Option<Box<LlmTotals>>,
    /// Whether the exporter came too late to see the job's start.
    pub start_unseen: bool,
    /// Whether an earlier job with the same id was seen.
    #[serde(default)]
    pub follows_namesake: bool,
    /// Whether the last harvest took the job to be over. Such a job is kept only in case an outage hides it.
    pub over: bool,
    /// Whether anything was learnt since the job's run was last harvested.
    pub changed: bool,
}

impl OpenJob {
    pub fn is_pod(&self) -> bool {
        self.facts.name.scheduler == KUBERNETES
    }

    /// Whether a series may be about this job, by its cluster. A job of no known cluster matches every series.
    pub fn matches_cluster_of(&self, series: &Series) -> bool {
        match &self.cluster {
            Some(cluster) => series.label(&["cluster"]) == Some(cluster),
            None => true,
        }
    }

    pub fn node(&self) -> Option<&str> {
        self.devices
            .values()
            .find_map(|held| held.device.node.as_deref())
    }

    /// Returns when the job was first seen, or None before its first sample.
    pub fn first_at(&self) -> Option<i64> {
        self.devices.values().map(|held| held.totals.first_at).min()
    }

    /// Returns when the job was last seen, or None before its first sample.
    pub fn last_at(&self) -> Option<i64> {
        self.devices.values().map(|held| held.totals.last_at).max()
    }

    /// Whether the job may still be running after `unseen_ms` without a sample, since nothing has shown its end.
    pub fn may_outlast(&self, unseen_ms: i64) -> bool {
        unseen_ms <= LONGEST_OUTAGE_MS
            && self.facts.outcome.is_none()
            && self.devices.values().any(|held| !held.left)
    }

    /// Whether a sample that comes long after the `last` is of the same job, on a device that nobody scraped between.
    pub fn went_on_unseen(&self, track: &JobTrack, sample: &JobSample, last: i64) -> bool {
        let still_holds_device = self
            .devices
            .get(&track.device_key)
            .is_some_and(|held| !held.left);
        // An unknown scrape or start is no sign of another job.
        let was_scraped_between = sample
            .scraped_before
            .is_some_and(|scraped_at| scraped_at > last + VACATED_MS);
        let started_since = track.started_at.is_some_and(|start| start > last);
        self.may_outlast(sample.at - last)
            && still_holds_device
            && !was_scraped_between
            && !started_since
    }

    pub fn add(&mut self, track: &JobTrack, sample: &JobSample) {
        if self.devices.is_empty() {
            self.facts = JobFacts {
                name: track.name.clone(),
                ..JobFacts::default()
            };
            self.cluster = track.cluster.clone();
            self.start_unseen = track.start_unseen;
        } else {
            self.facts.name.learn_from(&track.name);
        }
        // `entry` would copy the key for every sample.
        let held = match self.devices.get_mut(&track.device_key) {
            Some(held) => held,
            None => self
                .devices
                .entry(track.device_key.clone())
                .or_insert(Box::new(DeviceHold::new(track.device.clone()))),
        };
        if !held.totals.add(sample) {
            return;
        }
        held.left = sample.ended_at.is_some();
        if held.device.source.is_none() {
            held.device.source.clone_from(&track.device.source);
        }
        self.learn_from(track);
        self.changed = true;
    }

    /// Keeps the earliest start and the latest target. A job that ever shared by MPS stays one that did.
    fn learn_from(&mut self, track: &JobTrack) {
        if let Some(start) = track.started_at {
            self.started_at = Some(self.started_at.map_or(start, |known| known.min(start)));
        }
        if let Some(seconds) = track.target_s
            && seconds > 0.0
        {
            self.target_s = Some(seconds);
        }
        if self.sharing != Some(Sharing::Mps) {
            self.sharing = Some(track.sharing);
        }
    }

    /// Takes the scheduler's start if no other is known, and it is long before the first sample. A small lead is the
    /// pull of the job's image. A large one means that the GPU was not watched from the start.
    pub fn take_start_from_scheduler(&mut self) {
        // A pod's name can be used again, so the scheduler's start may be that of the earlier pod.
        if self.started_at.is_some() || self.follows_namesake {
            return;
        }
        if let Some(placed_at) = self.facts.placed_at
            && let Some(first_at) = self.first_at()
            && placed_at > 0
            && first_at - placed_at > STILL_RUNNING_MS
        {
            self.started_at = Some(placed_at);
        }
    }

    /// Ends the job, once another has taken its id.
    pub fn leave_all_devices(&mut self) {
        for held in self.devices.values_mut() {
            held.left = true;
        }
        self.changed = true;
    }

    /// Marks each device as left that was scraped without the job for long enough. `last_scrapes` is by device.
    pub fn note_vacated_devices(&mut self, last_scrapes: &BTreeMap<String, i64>) {
        for (key, held) in &mut self.devices {
            if !held.left
                && let Some(scraped_at) = last_scrapes.get(key)
                && scraped_at - held.totals.last_at > VACATED_MS
            {
                held.left = true;
                self.changed = true;
            }
        }
    }

    /// Takes in what the job's devices read while no job held them. `idle_readings` is by device.
    pub fn learn_backgrounds(&mut self, idle_readings: &BTreeMap<String, Vec<IdleReading>>) {
        for (key, held) in &mut self.devices {
            if let Some(readings) = idle_readings.get(key) {
                self.changed |= held.background.learn(readings, &held.totals);
            }
        }
    }
}
