//! Finds the pods that only host another scheduler's jobs, as those of slurmd do. Such pods are no workloads.
//!
//! It must not know any reading: who was on a device, and when, is all that counts.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::window::{DeviceSeries, JobSeries, SeriesWindow};
use crate::{
    model::{period::DAY_MS, workload::JobName},
    schedulers::{Scheduler, kubernetes::KUBERNETES},
};

/// A workload is taken for a host until this long before the latest hosting by any.
const REMEMBERED_MS: i64 = 90 * DAY_MS;

/// The workloads whose pods have hosted another scheduler's jobs.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct HostingPods {
    /// When one of a workload's pods last hosted a job, by the workload's name without a replica's number.
    last_hosted_at: BTreeMap<String, i64>,
}

impl HostingPods {
    /// Notes the pods that had another scheduler's job on their device.
    pub fn learn(&mut self, window: &SeriesWindow) {
        for device in window.devices() {
            self.learn_from_device(device.series);
        }
        let latest = self.last_hosted_at.values().copied().max().unwrap_or(0);
        self.last_hosted_at
            .retain(|_, at| latest - *at <= REMEMBERED_MS);
    }

    fn learn_from_device(&mut self, device: &DeviceSeries) {
        let jobs = || device.jobs.values();
        let batch_jobs = jobs().filter(|job| is_batch_job(&job.name)).collect_vec();
        for pod in jobs().filter(|job| job.name.scheduler == KUBERNETES) {
            if batch_jobs.iter().any(|job| were_seen_together(pod, job)) {
                let workload = without_replica_number(&pod.name.workload);
                let last_seen_at = pod.present.last_time().unwrap_or(0);
                self.last_hosted_at.insert(workload.into(), last_seen_at);
            }
        }
    }

    /// Whether a job is a pod that has hosted jobs, or a sibling of one.
    pub fn contains(&self, job: &JobName) -> bool {
        job.scheduler == KUBERNETES
            && self
                .last_hosted_at
                .contains_key(without_replica_number(&job.workload))
    }

    pub fn is_empty(&self) -> bool {
        self.last_hosted_at.is_empty()
    }
}

/// Whether a job is of a known scheduler other than Kubernetes.
fn is_batch_job(job: &JobName) -> bool {
    Scheduler::named(&job.scheduler).is_some_and(|scheduler| scheduler != Scheduler::Kubernetes)
}

fn were_seen_together(pod: &JobSeries, job: &JobSeries) -> bool {
    job.present
        .times()
        .any(|at| pod.present.exactly_at(at).is_some())
}

/// Turns `compute-3` into `compute`, so that one pod speaks for its siblings.
fn without_replica_number(workload: &str) -> &str {
    match workload.rsplit_once('-') {
        Some((stem, number)) if number.parse::<u32>().is_ok() => stem,
        _ => workload,
    }
}
