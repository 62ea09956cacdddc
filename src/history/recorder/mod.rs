//! Turns samples into runs. It does no I/O, and reads no clock.
//!
//! The local sampler's metrics and Prometheus's copy of them go through the same code, so both give the same runs.

pub(super) mod fleet;
pub(super) mod pods;
#[cfg(test)]
mod tests;
pub(super) mod tracks;
mod usage;

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::formats::Context;
use crate::{
    hardware::{Clues, FULL, MIXED, UNKNOWN},
    model::{
        Outcome, Run, Sharing,
        run::{STILL_RUNNING_MS, TRIAL},
        snapshot::{Counter, MIB},
        workload::{JobName, KUBERNETES, is_service_pod},
    },
    prometheus::Series,
};
use tracks::{Place, Window};
pub(crate) use usage::{Sample, Usage};

/// A device scraped this long without a job has lost it: two scrapes at Prometheus's default interval, and a margin.
const VACATED_MS: i64 = 150_000;
/// A job first seen this soon after the first moment read may have begun before it.
const CUT_OFF_MS: i64 = 60_000;
/// A job that lasts this long and is mostly idle is a notebook, whatever started it.
const NOTEBOOK_AFTER_S: f64 = 3600.0;

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Held {
    place: Place,
    usage: Usage,
    /// Whether the job is known to have left it.
    left: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct OpenJob {
    name: JobName,
    cluster: Option<String>,
    started_at: Option<i64>,
    target_s: Option<f64>,
    sharing: Option<Sharing>,
    /// Whether it runs until it is replaced, so that its length says nothing.
    serves: bool,
    /// What its scheduler says.
    outcome: Option<Outcome>,
    /// Boxed, because a map takes room for eleven at once, and most jobs hold one.
    devices: BTreeMap<String, Box<Held>>,
    /// Since it was last given out.
    changed: bool,
}

/// The jobs seen lately. It is stored with the cursor, so that a restart splits none of them.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Recorder {
    /// The first moment read.
    since: i64,
    open: BTreeMap<String, OpenJob>,
}

fn job_key(cluster: Option<&str>, scheduler: &str, id: &str) -> String {
    format!("{}\n{scheduler}\n{id}", cluster.unwrap_or(""))
}

impl Recorder {
    pub fn new(since: i64) -> Self {
        Self { since, open: BTreeMap::new() }
    }

    /// Takes in the next stretch of time. Samples that it has had before are passed over.
    /// Returns the runs of jobs whose id came back after a long gap.
    pub fn observe(&mut self, series: &[Series], group_by: Option<&str>, context: Context) -> Vec<Run> {
        let window = Window::new(series, group_by);
        let mut samples_by_job: BTreeMap<String, Vec<_>> = BTreeMap::new();
        let mut finished = Vec::new();
        for (track, samples) in window.tracks().filter(|(track, _)| track.name.scheduler != TRIAL) {
            samples_by_job
                .entry(job_key(track.cluster.as_deref(), &track.name.scheduler, &track.name.id))
                .or_default()
                .push((track, samples));
        }
        for (key, mut tracks) in samples_by_job {
            let job = self.open.entry(key).or_default();
            let in_order = tracks
                .iter_mut()
                .map(|(track, samples)| std::iter::repeat(&*track).zip(samples))
                .kmerge_by(|a, b| a.1.at < b.1.at);
            let mut last_at = job.last_at();
            for (track, sample) in in_order {
                if last_at.is_some_and(|last| sample.at - last > STILL_RUNNING_MS) {
                    finished.extend(std::mem::take(job).run(true, self.since, context));
                }
                last_at = last_at.max(Some(sample.at));
                job.add(track, &sample);
            }
        }
        let last_scrapes = window.last_scrapes();
        for job in self.open.values_mut() {
            for (device, held) in job.devices.iter_mut().filter(|(_, held)| !held.left) {
                held.left = last_scrapes.get(device).is_some_and(|scraped| scraped - held.usage.last_at > VACATED_MS);
                job.changed |= held.left;
            }
        }
        finished
    }

    /// The runs of jobs that are over by `now`, which are then forgotten, and `with_open`, of those that changed.
    pub fn harvest(&mut self, now: i64, with_open: bool, context: Context) -> Vec<Run> {
        let mut runs = Vec::new();
        self.open.retain(|_, job| {
            let over = job.last_at().is_none_or(|last| now - last > STILL_RUNNING_MS);
            if over || (with_open && std::mem::take(&mut job.changed)) {
                runs.extend(job.run(over, self.since, context));
            }
            !over
        });
        runs
    }
}

impl OpenJob {
    fn last_at(&self) -> Option<i64> {
        self.devices.values().map(|held| held.usage.last_at).max()
    }

    fn add(&mut self, track: &tracks::Track, sample: &Sample) {
        if self.devices.is_empty() {
            self.serves = track.name.scheduler == KUBERNETES
                && track.name.id.split_once('/').is_some_and(|(_, pod)| is_service_pod(pod));
            (self.name, self.cluster) = (track.name.clone(), track.cluster.clone());
        } else if track.name.named_by > self.name.named_by {
            self.name = track.name.clone();
        }
        if !self.devices.contains_key(&track.device) {
            self.devices.insert(
                track.device.clone(),
                Box::new(Held { place: track.place.clone(), usage: Usage::default(), left: false }),
            );
        }
        let Some(held) = self.devices.get_mut(&track.device) else { return };
        if held.usage.add(sample) {
            (held.left, self.changed) = (sample.ended_at.is_some(), true);
            if held.place.source.is_none() {
                held.place.source.clone_from(&track.place.source);
            }
            self.started_at = self.started_at.into_iter().chain(track.started_at).min();
            self.target_s = track.target_s.filter(|seconds| *seconds > 0.0).or(self.target_s);
            self.sharing = self.sharing.into_iter().chain([track.sharing]).min();
        }
    }

    /// None for a job seen only once: exporters leave such a sample behind when a device changes hands.
    fn run(&self, over: bool, since: i64, context: Context) -> Option<Run> {
        let devices = self
            .devices
            .values()
            .map(Box::as_ref)
            .filter(|held| held.usage.samples > 1 || held.usage.observed_s() > 1.0)
            .collect_vec();
        let busy = |held: &Held| {
            let activity = held.usage.activity(false);
            activity[Counter::Sm].or(activity[Counter::Engine]).unwrap_or(0.0)
        };
        let busiest = *devices.iter().max_by(|a, b| busy(a).total_cmp(&busy(b)))?;
        let together = devices.iter().filter(|held| {
            held.usage.first_at <= busiest.usage.last_at && held.usage.last_at >= busiest.usage.first_at
                || std::ptr::eq(**held, busiest)
        });
        let together = together.collect_vec();
        let (first_at, last_at) = (
            devices.iter().map(|held| held.usage.first_at).min()?,
            devices.iter().map(|held| held.usage.last_at).max()?,
        );
        let started_at = self.started_at.unwrap_or(first_at).min(last_at);
        let duration_s = (last_at - started_at) as f64 / 1000.0;

        let is_notebook = duration_s >= NOTEBOOK_AFTER_S && busiest.usage.idle_part() >= 0.5 && self.outcome.is_none();
        let cut_off = self.started_at.is_none() && first_at - since < CUT_OFF_MS;
        let outcome = match self.outcome.unwrap_or(Outcome::Unknown) {
            _ if self.serves || is_notebook || duration_s == 0.0 || !(over || devices.iter().all(|held| held.left)) => {
                Outcome::Running
            }
            Outcome::Ok | Outcome::Unknown if cut_off => Outcome::Running,
            outcome => outcome,
        };
        let (gpu, profile) = resolve(busiest, context);
        let reads_low = profile != FULL
            && context.catalog.get(&gpu).is_none_or(|gpu| gpu.ampere)
            && busiest.place.source.as_deref() != Some("gpm");
        let mut run = Run {
            workload: self.name.workload.as_str().into(),
            gpu,
            profile: if together.iter().map(|held| &held.place.profile).all_equal() { profile } else { MIXED.into() },
            duration_s: duration_s.into(),
            observed_s: ((last_at - first_at).max(0) as f64 / 1000.0).max(busiest.usage.observed_s().round()).into(),
            counter_source: Some(busiest.place.source.as_deref().unwrap_or("nvml").into()),
            outcome,
            target_s: self.target_s.into(),
            cluster: context.cluster.or(self.cluster.as_deref()).map(Into::into),
            scheduler: Some(self.name.scheduler.as_str().into()),
            job_id: Some(self.name.id.as_str().into()),
            owner: Some(self.name.owner.as_str()).filter(|owner| *owner != self.name.scheduler).map(Into::into),
            started_at: Some(started_at),
            node: busiest.place.node.as_deref().map(Into::into),
            gpu_uuid: Some(busiest.place.gpu_uuid.as_str().into()),
            gpu_count: Some(together.len() as u32).filter(|count| *count > 1),
            ..Run::default()
        };
        busiest.usage.fill(&mut run, outcome == Outcome::Running, reads_low);
        run.sharing = self.sharing.filter(|_| run.clients.is_some());
        if let Some(fullest) = devices
            .iter()
            .filter(|held| held.usage.peak_mib() > run.memory_used_mib.get())
            .max_by_key(|held| held.usage.peak_mib().map(f64::to_bits))
        {
            (run.memory_used_mib, run.memory_total_mib) =
                (fullest.usage.peak_mib().into(), fullest.usage.memory_total.map(|bytes| (bytes / MIB).round()).into());
        }
        Some(run)
    }
}

/// A name that does not resolve is recorded as unknown, so that the run is not lost.
fn resolve(held: &Held, context: Context) -> (arcstr::ArcStr, arcstr::ArcStr) {
    let Place { product, profile, .. } = &held.place;
    let clues =
        Clues { model: context.gpu, memory_mib: held.usage.memory_total.map(|bytes| bytes / MIB), pci_id: None };
    let attempts = [(product.as_str(), profile.as_str()), (product, UNKNOWN), (UNKNOWN, profile)];
    let found = attempts.into_iter().find_map(|(gpu, profile)| context.catalog.resolve(gpu, profile, clues).ok());
    found.unwrap_or((UNKNOWN.into(), UNKNOWN.into()))
}
