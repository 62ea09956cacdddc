//! Turns series into runs, and keeps the jobs that are still open between one stretch of time and the next.
//!
//! It must not know where the series came from: the local sampler's metrics and Prometheus's copy of them go through
//! the same code, so both give the same runs. Only `backfill` does I/O, and nothing here reads the clock.

pub(crate) mod backfill;
mod background;
mod device_names;
#[cfg(test)]
mod device_tests;
pub(crate) mod fleet;
mod gaps;
mod holds;
mod hosts;
mod job;
mod job_run;
mod latest;
mod live;
mod llm;
mod llm_totals;
mod lookups;
#[cfg(test)]
mod properties;
mod sample;
mod sorting;
mod stored;
#[cfg(test)]
mod tests;
mod timeline;
mod totals;
mod tracks;
mod window;

use std::collections::{BTreeMap, BTreeSet};

use background::IdleDevices;
use hosts::HostingPods;
use itertools::Itertools;
use job::OpenJob;
use latest::LatestScrapes;
pub(crate) use sample::JobSample;
use serde::{Deserialize, Serialize};
pub(crate) use totals::HoldTotals;
use tracks::JobTrack;
use window::{DeviceNaming, SeriesWindow};

use crate::{
    formats::SourceContext,
    model::{
        Run,
        live::LiveFleet,
        run::{STILL_RUNNING_MS, TRIAL},
        workload::{JobName, JobRole, NamedBy},
    },
    prometheus::Series,
    schedulers::{
        kubernetes::{KUBERNETES, pod_names},
        traits::JobMetricLookup,
    },
};

/// The jobs seen lately. The recorder is stored with the cursor, so that a restart splits no job in two.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Recorder {
    /// The first moment read.
    since: i64,
    /// By [`job_key`].
    open: BTreeMap<String, OpenJob>,
    #[serde(default, skip_serializing_if = "HostingPods::is_empty")]
    hosts: HostingPods,
    #[serde(default, skip_serializing_if = "IdleDevices::is_empty")]
    devices: IdleDevices,
    /// The ways of naming a device under which a job has been seen. Work without a job on a device that is named in
    /// another way only shows that its exporter names no jobs.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    namings_with_jobs: BTreeSet<DeviceNaming>,
    #[serde(skip)]
    latest: LatestScrapes,
}

fn job_key(cluster: Option<&str>, scheduler: &str, id: &str) -> String {
    format!("{}\n{scheduler}\n{id}", cluster.unwrap_or(""))
}

impl Recorder {
    pub fn new(since: i64) -> Self {
        Self {
            since,
            ..Self::default()
        }
    }

    /// Returns the recorder as the JSON that a history keeps.
    pub fn to_stored(&self) -> serde_json::Result<String> {
        stored::encode(self)
    }

    /// Reads the JSON that this release or an earlier one stored.
    pub fn from_stored(text: &str) -> Result<Self, String> {
        stored::decode(text)
    }

    pub fn has_seen_nothing(&self) -> bool {
        self.open.is_empty() && self.devices.is_empty()
    }

    pub fn has_open_job(&self) -> bool {
        !self.open.is_empty()
    }

    /// Whether `--group-by` has named any of the open jobs.
    pub fn has_labelled_job(&self) -> bool {
        self.open
            .values()
            .any(|job| job.facts.name.named_by == NamedBy::Label)
    }

    /// Notes that nothing from before `first` could have been read.
    pub fn begins_at(&mut self, first: i64) {
        self.since = self.since.max(first);
    }

    /// Takes in the next stretch of time. Samples that were taken in before are passed over.
    pub fn observe(&mut self, series: &[Series], context: SourceContext) {
        let mut window = sorting::window_of(series, context);
        self.hosts.learn(&window);
        window.retain_jobs(|name| !self.hosts.contains(name));
        self.open
            .retain(|_, job| !self.hosts.contains(&job.facts.name));

        self.add_window(&window);
        self.latest.read(&window);
        self.namings_with_jobs.extend(window.namings_with_jobs());
        let last_scrapes = window.last_scrapes();
        let idle_readings = self.devices.read(&window);
        for job in self.open.values_mut() {
            job.note_vacated_devices(&last_scrapes);
            job.learn_backgrounds(&idle_readings);
        }
        self.name_replicas();
    }

    fn add_window(&mut self, window: &SeriesWindow) {
        let mut tracks_by_job: BTreeMap<String, Vec<_>> = BTreeMap::new();
        for (track, samples) in tracks::in_window(window) {
            // A trial records its own run.
            if track.name.scheduler == TRIAL {
                continue;
            }
            let name = &track.name;
            let key = job_key(track.cluster.as_deref(), &name.scheduler, &name.id);
            tracks_by_job.entry(key).or_default().push((track, samples));
        }
        for (key, mut tracks) in tracks_by_job {
            let in_order = tracks
                .iter_mut()
                .map(|(track, samples)| std::iter::repeat(&*track).zip(samples))
                .kmerge_by(|(_, one), (_, other)| one.at < other.at);
            self.add_samples(&key, in_order);
        }
    }

    /// Adds the samples of one job id, oldest first. An id that comes back after a long absence starts another job.
    fn add_samples<'a>(
        &mut self,
        key: &str,
        samples: impl Iterator<Item = (&'a JobTrack, JobSample)>,
    ) {
        let job = self.open.entry(key.into()).or_default();
        let mut replaced = Vec::new();
        let mut last_at = job.last_at();
        for (track, sample) in samples {
            if let Some(last) = last_at
                && sample.at - last > STILL_RUNNING_MS
                && !job.went_on_unseen(track, &sample, last)
            {
                replaced.push(std::mem::take(job));
                job.follows_namesake = true;
            }
            last_at = Some(last_at.map_or(sample.at, |last| last.max(sample.at)));
            job.add(track, &sample);
        }
        for mut job in replaced {
            job.leave_all_devices();
            // A replaced job keeps a key of its own until the next harvest, so that the lookups still reach it.
            self.open.insert(format!("{key}\n{:?}", job.last_at()), job);
        }
    }

    /// Gives `web-1` the workload and the kind of `web-0`, where nothing but their names is known.
    fn name_replicas(&mut self) {
        let mut replicas = Vec::new();
        for (key, job) in &self.open {
            let name = &job.facts.name;
            if name.named_by == NamedBy::Job
                && name.role == JobRole::default()
                && let Some(first) = self.first_replica(job)
            {
                replicas.push((key.clone(), first.clone()));
            }
        }
        for (key, first) in replicas {
            if let Some(job) = self.open.get_mut(&key) {
                job.facts.name.workload = first.workload;
                job.facts.name.role = first.role;
                job.changed = true;
            }
        }
    }

    /// Returns the name of `web-0` for the pod `web-1`. None unless `web-0` is open, and known by its name alone.
    fn first_replica(&self, job: &OpenJob) -> Option<&JobName> {
        if !job.is_pod() {
            return None;
        }
        let id = pod_names::first_replica(&job.facts.name.id)?;
        let key = job_key(job.cluster.as_deref(), KUBERNETES, &id);
        let first = &self.open.get(&key)?.facts.name;
        (first.named_by == NamedBy::Job).then_some(first)
    }

    /// Returns the names that `lookup` must be asked about, to cover the open pods.
    pub fn subjects(&self, lookup: &JobMetricLookup) -> Vec<&str> {
        lookups::subjects(self.open.values(), lookup)
    }

    /// Takes in the series that `lookup` found.
    pub fn learn(&mut self, lookup: &JobMetricLookup, found: &[Series], context: SourceContext) {
        lookups::add_to_pods(self.open.values_mut(), lookup, found, context);
    }

    /// Takes in the series of LLM servers. `pods` are kube-state-metrics' series of the pods at [`llm::bare_hosts`].
    pub fn learn_of_llm_servers(&mut self, series: &[Series], pods: &[Series]) {
        llm::add_to_jobs(&mut self.open, series, pods);
    }

    /// Returns what the devices and the running jobs are doing at `now`, which is the last moment that was read.
    pub fn live_fleet(&self, now: i64, context: SourceContext) -> LiveFleet {
        live::fleet(self, now, context)
    }

    /// Returns the runs of the jobs that are over by `now`, and forgets the jobs that cannot come back.
    /// `with_open` adds the runs of the other jobs that have changed since the last harvest.
    pub fn harvest(&mut self, now: i64, with_open: bool, context: SourceContext) -> Vec<Run> {
        let mut runs = Vec::new();
        self.open.retain(|_, job| {
            // A job with no sample at all is over.
            let unseen_ms = job.last_at().map_or(i64::MAX, |last| now - last);
            let is_over = unseen_ms > STILL_RUNNING_MS;
            let has_just_ended = is_over && !job.over;
            job.over = is_over;
            if has_just_ended || (job.changed && (is_over || with_open)) {
                job.changed = false;
                runs.extend(job_run::run_of(job, self.since, context));
            }
            !is_over || job.may_outlast(unseen_ms)
        });
        runs
    }
}
