//! What kube-state-metrics adds to a pod: its controller, its labels, its start and how it ended.

use super::{Recorder, job::OpenJob};
use crate::{
    model::{
        Outcome,
        run::STILL_RUNNING_MS,
        workload::{KUBERNETES, NamedBy, controller_name},
    },
    prometheus::Series,
};

pub(crate) const OWNER: &str = "kube_pod_owner";
pub(crate) const STARTED: &str = "kube_pod_start_time";
pub(crate) const LABELS: &str = "kube_pod_labels";
pub(crate) const TERMINATED: &str = "kube_pod_container_status_terminated_reason";

impl Recorder {
    /// The names of the pods that are open.
    pub fn pods(&self) -> impl Iterator<Item = &str> {
        self.open
            .values()
            .filter(|job| job.name.scheduler == KUBERNETES)
            .filter_map(|job| Some(job.name.id.split_once('/')?.1))
    }

    /// Takes in one series of `metric`, which is one of those above.
    pub fn learn(&mut self, metric: &str, series: &Series, group_by: Option<&str>) -> Option<()> {
        let id = format!(
            "{}/{}",
            series.label(&["exported_namespace", "namespace"])?,
            series.label(&["exported_pod", "pod"])?
        );
        let keys = [series.label(&["cluster"]), None].map(|cluster| super::job_key(cluster, KUBERNETES, &id));
        let job: &mut OpenJob = self.open.get_mut(keys.iter().find(|key| self.open.contains_key(*key))?)?;
        let before = (job.name.clone(), job.serves, job.outcome);
        match metric {
            OWNER => {
                let kind = series.label(&["owner_kind"]).filter(|kind| !["<none>", "Node"].contains(kind))?;
                job.name =
                    job.name.clone().named(controller_name(kind, series.label(&["owner_name"])?), NamedBy::Controller);
                job.serves = ["ReplicaSet", "StatefulSet", "DaemonSet"].contains(&kind);
            }
            STARTED => {
                // A small lead is the pull of its image. A large one means that its GPU was not watched from the start.
                let started_at = (series.samples.last()?.1 * 1000.0) as i64;
                if job.started_at.is_none() && started_at > 0 && job.first_at()? - started_at > STILL_RUNNING_MS {
                    (job.started_at, job.changed) = (Some(started_at), true);
                }
            }
            LABELS => {
                let label = format!(
                    "label_{}",
                    group_by?.trim_start_matches("label_").replace(|c: char| !c.is_ascii_alphanumeric(), "_")
                );
                job.name = job.name.clone().named(series.label(&[&label])?, NamedBy::Label);
            }
            _ => {
                // OOMKilled is about the host's memory, and says nothing of the GPU's.
                let outcome = match series.label(&["reason"])? {
                    "Completed" => Outcome::Ok,
                    "DeadlineExceeded" => Outcome::Timeout,
                    _ => Outcome::Failed,
                };
                job.outcome = job.outcome.max(Some(outcome));
            }
        }
        job.changed |= before != (job.name.clone(), job.serves, job.outcome);
        Some(())
    }
}
