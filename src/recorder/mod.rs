//! Turns samples into runs. It does no I/O, and reads no clock.
//!
//! The local sampler's metrics and Prometheus's copy of them go through the same code, so both give the same runs.

pub(crate) mod backfill;
pub(crate) mod fleet;
mod job;
pub(crate) mod lookups;
pub(crate) mod stored;
#[cfg(test)]
mod tests;
pub(crate) mod timeline;
pub(crate) mod totals;
pub(crate) mod tracks;
pub(crate) mod window;

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::{
    formats::Context,
    model::{
        Run,
        run::{STILL_RUNNING_MS, TRIAL},
    },
    prometheus::Series,
};
use job::{OpenJob, VACATED_MS};
use window::Window;

pub(crate) use totals::{Sample, Totals};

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

    /// Says that nothing from before `first` could have been read.
    pub fn begins_at(&mut self, first: i64) {
        self.since = self.since.max(first);
    }

    /// Takes in the next stretch of time. Samples that it has had before are passed over.
    /// Returns the runs of jobs whose id came back after a long gap.
    pub fn observe(&mut self, series: &[Series], context: Context) -> Vec<Run> {
        let window = Window::new(series, context);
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
                if let Some(last) = last_at.filter(|last| sample.at - last > STILL_RUNNING_MS) {
                    if job.went_on_unseen(track, &sample, last) {
                        job.unseen_ms += sample.at - last;
                    } else {
                        finished.extend(std::mem::take(job).run(true, self.since, context));
                    }
                }
                last_at = last_at.max(Some(sample.at));
                job.add(track, &sample);
            }
        }
        let last_scrapes = window.last_scrapes();
        for job in self.open.values_mut() {
            for (device, held) in job.devices.iter_mut().filter(|(_, held)| !held.left) {
                held.left = last_scrapes.get(device).is_some_and(|scraped| scraped - held.totals.last_at > VACATED_MS);
                job.changed |= held.left;
            }
        }
        finished
    }

    /// The runs of jobs that are over by `now` and, `with_open`, of the others that changed.
    pub fn harvest(&mut self, now: i64, with_open: bool, context: Context) -> Vec<Run> {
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
