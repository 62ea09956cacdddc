//! Turns samples into runs. It does no I/O, and reads no clock.
//!
//! The local sampler's metrics and Prometheus's copy of them go through the same code, so both give the same runs.

pub(crate) mod backfill;
mod background;
pub(crate) mod fleet;
mod gaps;
mod hosts;
mod job;
mod llm;
pub(crate) mod lookups;
#[cfg(test)]
mod properties;
pub(crate) mod stored;
#[cfg(test)]
mod tests;
pub(crate) mod timeline;
pub(crate) mod totals;
pub(crate) mod tracks;
pub(crate) mod window;

use std::collections::BTreeMap;

use background::IdleReadings;
use hosts::Hosts;
use itertools::Itertools;
use job::{OpenJob, VACATED_MS};
use serde::{Deserialize, Serialize};
pub(crate) use totals::{Sample, Totals};
use window::Window;

use crate::{
    formats::SourceContext,
    model::{
        Run,
        run::{STILL_RUNNING_MS, TRIAL},
        workload::{NamedBy, Role},
    },
    prometheus::Series,
    schedulers::kubernetes::{KUBERNETES, pod_names},
};

/// The jobs seen lately. It is stored with the cursor, so that a restart splits none of them.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Recorder {
    /// The first moment read.
    since: i64,
    open: BTreeMap<String, OpenJob>,
    #[serde(default, skip_serializing_if = "Hosts::is_empty")]
    hosts: Hosts,
    #[serde(default, skip_serializing_if = "IdleReadings::is_empty")]
    devices: IdleReadings,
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

    pub fn has_seen_nothing(&self) -> bool {
        self.open.is_empty() && self.devices.is_empty()
    }

    /// Says that nothing from before `first` could have been read.
    pub fn begins_at(&mut self, first: i64) {
        self.since = self.since.max(first);
    }

    /// Takes in the next stretch of time. Samples that it has had before are passed over.
    pub fn observe(&mut self, series: &[Series], context: SourceContext) {
        let mut window = Window::new(series, context);
        self.hosts.take_out(&mut window);
        self.open.retain(|_, job| !self.hosts.has(&job.facts.name));
        let mut samples_by_job: BTreeMap<String, Vec<_>> = BTreeMap::new();

        for (track, samples) in window
            .tracks()
            .filter(|(track, _)| track.name.scheduler != TRIAL)
        {
            samples_by_job
                .entry(job_key(
                    track.cluster.as_deref(),
                    &track.name.scheduler,
                    &track.name.id,
                ))
                .or_default()
                .push((track, samples));
        }
        for (key, mut tracks) in samples_by_job {
            let (job, mut ended) = (self.open.entry(key.clone()).or_default(), Vec::new());
            let in_order = tracks
                .iter_mut()
                .map(|(track, samples)| std::iter::repeat(&*track).zip(samples))
                .kmerge_by(|a, b| a.1.at < b.1.at);
            let mut last_at = job.last_at();
            for (track, sample) in in_order {
                if let Some(last) = last_at
                    && sample.at - last > STILL_RUNNING_MS
                    && !job.went_on_unseen(track, &sample, last)
                {
                    ended.push(std::mem::take(job));
                    job.follows_namesake = true;
                }
                last_at = last_at.max(Some(sample.at));
                job.add(track, &sample);
            }
            // Each keeps a key of its own until the next harvest, so that the lookups still reach it.
            self.open.extend(
                ended
                    .into_iter()
                    .map(|job| (format!("{key}\n{:?}", job.last_at()), job.replaced())),
            );
        }
        let last_scrapes = window.last_scrapes();
        for job in self.open.values_mut() {
            for (device, held) in job.devices.iter_mut().filter(|(_, held)| !held.left) {
                held.left = last_scrapes
                    .get(device)
                    .is_some_and(|scraped| scraped - held.totals.last_at > VACATED_MS);
                job.changed |= held.left;
            }
        }
        self.learn_backgrounds(&window);
        self.name_replicas();
    }

    fn learn_backgrounds(&mut self, window: &Window) {
        let by_device = self.devices.read(window);
        for job in self.open.values_mut() {
            for (device, held) in &mut job.devices {
                let Some(readings) = by_device.get(device) else {
                    continue;
                };
                job.changed |= held.background.learn(readings, &held.totals);
            }
        }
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

    /// Gives `web-1` the workload and the kind of `web-0`, where nothing but their names is known.
    fn name_replicas(&mut self) {
        let first_of = |job: &OpenJob| {
            let name = &job.facts.name;
            if name.scheduler != KUBERNETES {
                return None;
            }
            let id = pod_names::first_replica(&name.id)?;
            let first = &self
                .open
                .get(&job_key(job.cluster.as_deref(), &name.scheduler, &id))?
                .facts
                .name;
            (first.named_by == NamedBy::Job).then(|| first.clone())
        };
        let unknown = self.open.iter().filter(|(_, job)| {
            job.facts.name.named_by == NamedBy::Job && job.facts.name.role == Role::default()
        });
        for (key, first) in unknown
            .filter_map(|(key, job)| Some((key.clone(), first_of(job)?)))
            .collect_vec()
        {
            self.open.entry(key).and_modify(|job| {
                (job.facts.name.workload, job.facts.name.role, job.changed) =
                    (first.workload, first.role, true);
            });
        }
    }

    /// The runs of jobs that are over by `now` and, `with_open`, of the others that changed.
    pub fn harvest(&mut self, now: i64, with_open: bool, context: SourceContext) -> Vec<Run> {
        let mut runs = Vec::new();
        self.open.retain(|_, job| {
            let unseen_ms = job.last_at().map_or(i64::MAX, |last| now - last);
            let over = unseen_ms > STILL_RUNNING_MS;
            let just_over = !std::mem::replace(&mut job.over, over) && over;
            if just_over || (job.changed && (over || with_open)) {
                job.changed = false;
                runs.extend(job.run(over, self.since, context));
            }
            !over || job.may_outlast(unseen_ms)
        });
        runs
    }
}
