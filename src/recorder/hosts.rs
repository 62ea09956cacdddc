//! Pods that only host another scheduler's jobs, as those of slurmd do. They are no workloads.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::window::{JobSeries, Window};
use crate::{
    model::period::DAY_MS,
    schedulers::{Scheduler, kubernetes::KUBERNETES},
};

const REMEMBERED_MS: i64 = 90 * DAY_MS;

/// Their workloads, each with when one of its pods last hosted a job.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Hosts(BTreeMap<String, i64>);

fn hosts(pod: &JobSeries, job: &JobSeries) -> bool {
    let is_batch = Scheduler::named(&job.name.scheduler)
        .is_some_and(|scheduler| scheduler != Scheduler::Kubernetes);
    pod.name.scheduler == KUBERNETES
        && is_batch
        && job
            .present
            .0
            .iter()
            .any(|(at, _)| pod.present.exactly_at(*at).is_some())
}

impl Hosts {
    /// Learns which pods had another scheduler's job on their device, and takes all their like out of `window`.
    pub fn take_out(&mut self, window: &mut Window) {
        for jobs in window.devices().map(|device| &device.series.jobs) {
            let pods = jobs.values().filter(|pod| pod.name.scheduler == KUBERNETES);
            let others: Vec<_> = jobs
                .values()
                .filter(|job| job.name.scheduler != KUBERNETES)
                .collect();
            for pod in pods.filter(|pod| others.iter().any(|job| hosts(pod, job))) {
                self.0.insert(
                    stem(&pod.name.workload).into(),
                    pod.present.0.last().map_or(0, |(at, _)| *at),
                );
            }
        }
        let latest = self.0.values().copied().max().unwrap_or(0);
        self.0.retain(|_, at| latest - *at <= REMEMBERED_MS);
        for device in window
            .0
            .values_mut()
            .flat_map(|gpu| gpu.devices.values_mut())
        {
            device.jobs.retain(|_, job| !self.has(&job.name));
        }
    }

    pub fn has(&self, job: &crate::model::workload::JobName) -> bool {
        job.scheduler == KUBERNETES && self.0.contains_key(stem(&job.workload))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// Without a replica's number, so that one pod speaks for its siblings.
fn stem(workload: &str) -> &str {
    workload
        .rsplit_once('-')
        .filter(|(_, end)| end.parse::<u32>().is_ok())
        .map_or(workload, |(stem, _)| stem)
}
