//! What kube-state-metrics adds to a pod: its controller, its labels, its start and how it ended.

use super::pod_names::pod_name;
use crate::{
    formats::SourceContext,
    model::{
        Outcome,
        policy::Mark,
        workload::{JobFacts, NamedBy},
    },
    prometheus::Series,
    schedulers::{
        kubernetes::pod_names::{CONVENTIONS, owned_by, pod_job},
        traits::Lookup,
    },
    text::bounded,
};

const fn of_pod(metric: &'static str, learn: fn(&mut JobFacts, &Series, SourceContext)) -> Lookup {
    Lookup {
        metric,
        owner_labels: &["exported_namespace", "namespace"],
        labels: &["exported_pod", "pod"],
        subject: pod_of,
        learn,
    }
}

pub(crate) const LOOKUPS: &[Lookup] = &[
    Lookup {
        owner_labels: &[],
        labels: &["uid"],
        subject: uid_of,
        ..of_pod("kube_pod_info", learn_name)
    },
    of_pod("kube_pod_owner", learn_owner),
    Lookup {
        labels: &["job_name"],
        subject: |job| controller(job, "Job"),
        ..of_pod("kube_job_owner", learn_top_owner)
    },
    Lookup {
        labels: &["replicaset"],
        subject: |job| controller(job, "ReplicaSet"),
        ..of_pod("kube_replicaset_owner", learn_top_owner)
    },
    of_pod("kube_pod_created", learn_creation),
    of_pod("kube_pod_start_time", learn_start),
    of_pod("kube_pod_container_status_terminated_reason", learn_outcome),
    of_pod("kube_pod_completion_time", learn_end),
    Lookup {
        labels: &["job_name"],
        subject: |job| controller(job, "Job"),
        ..of_pod("kube_job_spec_active_deadline_seconds", learn_limit)
    },
    of_pod("kube_pod_status_reason", learn_reason),
    of_pod("kube_pod_status_disruption_reason", learn_disruption),
    Lookup {
        labels: &["job_name"],
        subject: |job| controller(job, "Job"),
        ..of_pod("kube_job_status_failed", learn_deadline)
    },
    of_pod("kube_pod_labels", learn_labels),
    Lookup {
        labels: &["exported_namespace", "namespace"],
        subject: |job| pod_of(job).and(Some(&job.name.owner)),
        ..of_pod("kube_namespace_labels", learn_team)
    },
];

fn pod_of(job: &JobFacts) -> Option<&str> {
    pod_name(&job.name.id)
}

/// The kubelet does not list an init container's GPU, so the exporter knows only its pod's UID.
fn uid_of(job: &JobFacts) -> Option<&str> {
    pod_of(job).is_none().then_some(&job.name.id)
}

fn learn_name(job: &mut JobFacts, series: &Series, _: SourceContext) {
    if let Some((namespace, pod)) = series
        .label(&["exported_namespace", "namespace"])
        .zip(series.label(&["exported_pod", "pod"]))
    {
        job.name = pod_job(namespace, pod);
    }
}

/// The name of the pod's controller, if that is of this kind.
fn controller<'a>(job: &'a JobFacts, wanted: &str) -> Option<&'a str> {
    job.controller
        .as_ref()
        .filter(|(kind, _)| kind == wanted)
        .map(|(_, name)| name.as_str())
}

/// An object may have further owners that do not control it.
fn owner(series: &Series) -> Option<(&str, &str)> {
    if series.label(&["owner_is_controller"]) == Some("false") {
        return None;
    }
    series
        .label(&["owner_kind"])
        .zip(series.label(&["owner_name"]))
}

fn learn_owner(job: &mut JobFacts, series: &Series, _: SourceContext) {
    let Some((kind, name)) = owner(series) else {
        return;
    };
    job.name = owned_by(job.name.clone(), kind, name, NamedBy::Controller);
    job.controller = Some((bounded(kind), bounded(name)));
}

fn learn_top_owner(job: &mut JobFacts, series: &Series, _: SourceContext) {
    let Some((kind, name)) = owner(series) else {
        return;
    };
    job.name = owned_by(job.name.clone(), kind, name, NamedBy::TopController);
}

fn learn_creation(job: &mut JobFacts, series: &Series, _: SourceContext) {
    job.submitted_at = series
        .samples
        .last()
        .map(|(_, seconds)| (seconds * 1000.0) as i64);
}

fn learn_start(job: &mut JobFacts, series: &Series, _: SourceContext) {
    job.placed_at = series
        .samples
        .last()
        .map(|(_, seconds)| (seconds * 1000.0) as i64);
}

fn learn_end(job: &mut JobFacts, series: &Series, _: SourceContext) {
    job.ended_at = job.ended_at.max(
        series
            .samples
            .last()
            .map(|(_, seconds)| (seconds * 1000.0) as i64),
    );
}

fn limit_to(job: &mut JobFacts, seconds: Option<f64>) {
    let seconds = seconds.filter(|seconds| (1.0..1e12).contains(seconds));
    job.time_limit_s = job.time_limit_s.into_iter().chain(seconds).reduce(f64::min);
}

fn learn_limit(job: &mut JobFacts, series: &Series, _: SourceContext) {
    limit_to(job, series.samples.last().map(|(_, seconds)| *seconds));
}

/// OOMKilled is about the host's memory, and says nothing of the GPU's.
fn learn_outcome(job: &mut JobFacts, series: &Series, _: SourceContext) {
    let outcome = series.label(&["reason"]).map(|reason| match reason {
        "Completed" => Outcome::Ok,
        "DeadlineExceeded" => Outcome::Timeout,
        _ => Outcome::Failed,
    });
    job.outcome = job.outcome.max(outcome);
}

/// The reasons for a pod's end that are the cluster's doing. `Other` is not among them: it includes a pod's own deadline.
const DISRUPTIONS: [&str; 10] = [
    "Evicted",
    "NodeAffinity",
    "NodeLost",
    "Shutdown",
    "UnexpectedAdmissionError",
    "PreemptionByScheduler",
    "TerminationByKubelet",
    "DeletionByTaintManager",
    "DeletionByPodGC",
    "EvictionByEvictionAPI",
];

/// A reason that is not known is the pod's own failure.
fn learn_reason(job: &mut JobFacts, series: &Series, _: SourceContext) {
    let reason = series.label(&["reason"]).unwrap_or("");
    if reason == "SchedulingGated" {
        return;
    }
    job.is_disrupted |= DISRUPTIONS.contains(&reason);
    job.outcome = job.outcome.max(Some(Outcome::Failed));
}

/// A drain shows only in this metric. It can also reach a pod that has completed. `Other` may be a drain called off.
fn learn_disruption(job: &mut JobFacts, series: &Series, context: SourceContext) {
    let is_known = series
        .label(&["reason"])
        .is_some_and(|reason| DISRUPTIONS.contains(&reason));
    if is_known && job.outcome != Some(Outcome::Ok) {
        learn_reason(job, series, context);
    }
}

/// At its deadline a Job deletes its pods, which then seem to have crashed, or to have ended in no known way.
fn learn_deadline(job: &mut JobFacts, series: &Series, _: SourceContext) {
    // Some releases of kube-state-metrics spell it DeadLineExceeded.
    if series
        .label(&["reason"])
        .is_some_and(|reason| reason.eq_ignore_ascii_case("DeadlineExceeded"))
    {
        job.outcome = job.outcome.max(Some(Outcome::Timeout));
    }
}

/// A pod's own label outranks its namespace's.
fn learn_team(job: &mut JobFacts, series: &Series, context: SourceContext) {
    let of_namespace = || {
        context
            .team_label
            .and_then(|label| series.pod_label(label))
            .map(bounded)
    };
    job.name.team = job.name.team.take().or_else(of_namespace);
}

fn learn_labels(job: &mut JobFacts, series: &Series, context: SourceContext) {
    job.policy = series
        .pod_label(super::policy::MARK_LABEL)
        .and_then(Mark::parse)
        .map(|mark| mark.how.into());
    limit_to(
        job,
        series
            .pod_label("kueue.x-k8s.io/max-exec-time-seconds")
            .and_then(|text| text.parse().ok()),
    );
    let by_tools = CONVENTIONS.label(job.name.clone(), |label| {
        series.pod_label(label).map(String::from)
    });
    job.name = by_tools
        .in_team(context.team_label.and_then(|label| series.pod_label(label)))
        .named(
            context
                .group_by
                .and_then(|label| series.pod_label(label))
                .unwrap_or(""),
            NamedBy::Label,
        );
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{hardware::Catalog, prometheus::exposition::parse};

    #[test]
    fn only_a_listed_reason_is_a_disruption() {
        let learnt = |reason: &str| {
            let mut job = JobFacts::default();
            let series = parse(&format!("m{{reason=\"{reason}\"}} 1"), 0).unwrap();
            learn_reason(
                &mut job,
                &series[0],
                SourceContext::new(&Catalog::embedded(), None),
            );
            (job.outcome, job.is_disrupted)
        };
        assert_eq!(
            ["Evicted", "Shutdown"].map(learnt),
            [(Some(Outcome::Failed), true); 2]
        );
        assert_eq!(
            ["Other", "EvictedSomehow"].map(learnt),
            [(Some(Outcome::Failed), false); 2]
        );
        assert_eq!(learnt("SchedulingGated"), (None, false));
    }
}
