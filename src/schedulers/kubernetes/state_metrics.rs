//! What kube-state-metrics adds to a pod: its controller, its labels, its start and how it ended.

use super::pod_names::{controller_name, pod_name};
use crate::{
    formats::Context,
    model::{
        Outcome,
        workload::{JobFacts, NamedBy},
    },
    prometheus::Series,
    schedulers::adapter::Lookup,
};

const fn of_pod(metric: &'static str, learn: fn(&mut JobFacts, &Series, Context)) -> Lookup {
    Lookup {
        metric,
        owner_labels: &["exported_namespace", "namespace"],
        labels: &["exported_pod", "pod"],
        subject: pod_of,
        learn,
    }
}

pub(super) const LOOKUPS: &[Lookup] = &[
    of_pod("kube_pod_owner", learn_owner),
    of_pod("kube_pod_start_time", learn_start),
    of_pod("kube_pod_container_status_terminated_reason", learn_outcome),
    of_pod("kube_pod_labels", learn_labels),
];

fn pod_of(job: &JobFacts) -> Option<&str> {
    pod_name(&job.name.id)
}

fn learn_owner(job: &mut JobFacts, series: &Series, _: Context) {
    let (Some(kind), Some(name)) = (series.label(&["owner_kind"]), series.label(&["owner_name"])) else { return };
    if !["<none>", "Node"].contains(&kind) {
        job.name = job.name.clone().named(controller_name(kind, name), NamedBy::Controller);
        job.serves = ["ReplicaSet", "StatefulSet", "DaemonSet"].contains(&kind);
    }
}

fn learn_start(job: &mut JobFacts, series: &Series, _: Context) {
    job.placed_at = series.samples.last().map(|(_, seconds)| (seconds * 1000.0) as i64);
}

/// OOMKilled is about the host's memory, and says nothing of the GPU's.
fn learn_outcome(job: &mut JobFacts, series: &Series, _: Context) {
    let outcome = series.label(&["reason"]).map(|reason| match reason {
        "Completed" => Outcome::Ok,
        "DeadlineExceeded" => Outcome::Timeout,
        _ => Outcome::Failed,
    });
    job.outcome = job.outcome.max(outcome);
}

fn learn_labels(job: &mut JobFacts, series: &Series, context: Context) {
    let Some(group_by) = context.group_by else { return };
    let label = group_by.trim_start_matches("label_").replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    job.name = job.name.clone().named(series.label(&[&format!("label_{label}")]).unwrap_or(""), NamedBy::Label);
}
