//! What has been seen of one job, and the run that it makes.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{
    totals::{Sample, Usage},
    tracks::{Place, Track},
};
use crate::{
    formats::Context,
    hardware::{Clues, FULL, MIXED, UNKNOWN},
    model::{
        Outcome, Run, Sharing,
        snapshot::{Counter, MIB},
        workload::{JobName, KUBERNETES, is_service_pod},
    },
};

/// A device scraped this long without a job has lost it: two scrapes at Prometheus's default interval, and a margin.
pub(super) const VACATED_MS: i64 = 150_000;
/// A job whose device is not scraped at all may still be there. If it is seen again within this time, it goes on.
const LONGEST_OUTAGE_MS: i64 = 12 * 3_600_000;
/// A job first seen this soon after the first moment read may have begun before it.
const CUT_OFF_MS: i64 = 60_000;
/// A job that lasts this long and is mostly idle is a notebook, whatever started it.
const NOTEBOOK_AFTER_S: f64 = 3600.0;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Held {
    place: Place,
    pub usage: Usage,
    /// Whether the job is known to have left it.
    pub left: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct OpenJob {
    pub name: JobName,
    cluster: Option<String>,
    pub started_at: Option<i64>,
    target_s: Option<f64>,
    sharing: Option<Sharing>,
    /// Whether it runs until it is replaced, so that its length says nothing.
    pub serves: bool,
    /// What its scheduler says.
    pub outcome: Option<Outcome>,
    /// Boxed, because a map takes room for eleven at once, and most jobs hold one.
    pub devices: BTreeMap<String, Box<Held>>,
    /// Whether its exporter came too late to see its start.
    start_unseen: bool,
    /// The length of the outages of monitoring that it outlasted.
    pub unseen_ms: i64,
    /// Whether it was given out as over. It is kept only in case an outage hides it.
    pub over: bool,
    /// Since it was last given out.
    pub changed: bool,
}

impl OpenJob {
    pub fn last_at(&self) -> Option<i64> {
        self.devices.values().map(|held| held.usage.last_at).max()
    }

    pub fn first_at(&self) -> Option<i64> {
        self.devices.values().map(|held| held.usage.first_at).min()
    }

    /// Whether nothing has shown that it ended.
    pub fn may_outlast(&self, unseen_ms: i64) -> bool {
        unseen_ms <= LONGEST_OUTAGE_MS && self.outcome.is_none() && self.devices.values().any(|held| !held.left)
    }

    /// Whether a sample that comes long after the `last` is of the same job, on a device that nobody scraped between.
    pub fn went_on_unseen(&self, track: &Track, sample: &Sample, last: i64) -> bool {
        self.may_outlast(sample.at - last)
            && self.devices.get(&track.device).is_some_and(|held| !held.left)
            && sample.scraped_before <= Some(last + VACATED_MS)
            && track.started_at <= Some(last)
    }

    pub fn add(&mut self, track: &Track, sample: &Sample) {
        if self.devices.is_empty() {
            self.serves = track.name.scheduler == KUBERNETES
                && track.name.id.split_once('/').is_some_and(|(_, pod)| is_service_pod(pod));
            (self.name, self.cluster, self.start_unseen) =
                (track.name.clone(), track.cluster.clone(), track.start_unseen);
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
    pub fn run(&self, over: bool, since: i64, context: Context) -> Option<Run> {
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
        let cut_off = self.started_at.is_none() && (self.start_unseen || first_at - since < CUT_OFF_MS);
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
            observed_s: ((last_at - first_at - self.unseen_ms).max(0) as f64 / 1000.0)
                .max(busiest.usage.observed_s().round())
                .into(),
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
