//! What kube-state-metrics adds to a pod: its controller, its labels, its images, its start and how it ended.
//!
//! It only says which metrics to look up, and what each means. The recorder asks Prometheus.

use super::pod_names::pod_name;
use crate::{
    formats::{SourceContext, units},
    model::{
        Outcome,
        policy::{OPTED_OUT, PolicyMark},
        workload::{JobFacts, NamedBy},
    },
    prometheus::Series,
    schedulers::{
        known::combine_known,
        kubernetes::pod_names::{CONVENTIONS, owned_by, pod_job},
        traits::JobMetricLookup,
    },
    text::bounded,
};

/// Returns the lookup of a metric whose series name a pod and its namespace.
const fn of_pod(
    metric: &'static str,
    learn: fn(&mut JobFacts, &Series, SourceContext),
) -> JobMetricLookup {
    JobMetricLookup {
        metric,
        owner_labels: &["exported_namespace", "namespace"],
        labels: &["exported_pod", "pod"],
        subject: pod_of,
        learn,
    }
}

/// The order matters: a later lookup may need the name or the controller that an earlier one found.
pub(crate) const LOOKUPS: &[JobMetricLookup] = &[
    JobMetricLookup {
        owner_labels: &[],
        labels: &["uid"],
        subject: uid_of,
        ..of_pod("kube_pod_info", learn_name)
    },
    of_pod("kube_pod_owner", learn_owner),
    JobMetricLookup {
        labels: &["job_name"],
        subject: |job| controller(job, "Job"),
        ..of_pod("kube_job_owner", learn_top_owner)
    },
    JobMetricLookup {
        labels: &["replicaset"],
        subject: |job| controller(job, "ReplicaSet"),
        ..of_pod("kube_replicaset_owner", learn_top_owner)
    },
    of_pod("kube_pod_created", learn_creation),
    of_pod("kube_pod_start_time", learn_start),
    of_pod("kube_pod_container_status_terminated_reason", learn_outcome),
    of_pod("kube_pod_completion_time", learn_end),
    JobMetricLookup {
        labels: &["job_name"],
        subject: |job| controller(job, "Job"),
        ..of_pod("kube_job_spec_active_deadline_seconds", learn_limit)
    },
    of_pod("kube_pod_status_reason", learn_reason),
    of_pod("kube_pod_status_disruption_reason", learn_disruption),
    JobMetricLookup {
        labels: &["job_name"],
        subject: |job| controller(job, "Job"),
        ..of_pod("kube_job_status_failed", learn_deadline)
    },
    of_pod("kube_pod_labels", learn_labels),
    of_pod("kube_pod_annotations", learn_target),
    of_pod("kube_pod_container_info", learn_image),
    JobMetricLookup {
        labels: &["exported_namespace", "namespace"],
        subject: namespace_of,
        ..of_pod("kube_namespace_labels", learn_team)
    },
];

fn pod_of(job: &JobFacts) -> Option<&str> {
    pod_name(&job.name.id)
}

/// None for a pod that is known only by its UID.
fn namespace_of(job: &JobFacts) -> Option<&str> {
    pod_of(job)?;
    Some(&job.name.owner)
}

/// Returns the UID of a pod whose name is not known. That happens for an init container, whose GPU the kubelet does not
/// list.
fn uid_of(job: &JobFacts) -> Option<&str> {
    match pod_of(job) {
        Some(_) => None,
        None => Some(&job.name.id),
    }
}

fn latest_value(series: &Series) -> Option<f64> {
    let &(_, value) = series.samples.last()?;
    Some(value)
}

/// Returns the latest value of a series of epoch seconds, in epoch milliseconds.
pub(super) fn latest_time(series: &Series) -> Option<i64> {
    Some((latest_value(series)? * 1000.0) as i64)
}

/// Records an outcome, unless the job already has one that says more.
fn add_outcome(job: &mut JobFacts, outcome: Outcome) {
    job.outcome = combine_known(job.outcome, Some(outcome), Ord::max);
}

fn learn_name(job: &mut JobFacts, series: &Series, _: SourceContext) {
    if let Some(namespace) = series.label(&["exported_namespace", "namespace"])
        && let Some(pod) = series.label(&["exported_pod", "pod"])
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

/// Returns the kind and the name of an object's controller. None for a further owner that does not control it.
fn owner(series: &Series) -> Option<(&str, &str)> {
    if series.label(&["owner_is_controller"]) == Some("false") {
        return None;
    }
    let kind = series.label(&["owner_kind"])?;
    let name = series.label(&["owner_name"])?;
    Some((kind, name))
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
    job.submitted_at = latest_time(series);
}

fn learn_start(job: &mut JobFacts, series: &Series, _: SourceContext) {
    job.placed_at = latest_time(series);
}

fn learn_end(job: &mut JobFacts, series: &Series, _: SourceContext) {
    job.ended_at = combine_known(job.ended_at, latest_time(series), Ord::max);
}

/// Keeps the tighter of the job's time limit and this one. A limit that is unknown or impossible is left out.
fn limit_to(job: &mut JobFacts, seconds: Option<f64>) {
    let seconds = seconds.filter(|seconds| (1.0..1e12).contains(seconds));
    job.time_limit_s = combine_known(job.time_limit_s, seconds, f64::min);
}

fn learn_limit(job: &mut JobFacts, series: &Series, _: SourceContext) {
    limit_to(job, latest_value(series));
}

/// Any other reason is a failure. That includes OOMKilled, which is about the host's memory and not the GPU's.
fn learn_outcome(job: &mut JobFacts, series: &Series, _: SourceContext) {
    let outcome = match series.label(&["reason"]) {
        None => return,
        Some("Completed") => Outcome::Ok,
        Some("DeadlineExceeded") => Outcome::Timeout,
        Some(_) => Outcome::Failed,
    };
    add_outcome(job, outcome);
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
    add_outcome(job, Outcome::Failed);
}

/// A drain shows only in this metric. A pod that had completed is not disrupted by one, and `Other` may be a drain that
/// was called off.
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
        add_outcome(job, Outcome::Timeout);
    }
}

/// Returns the value of the label that the operator chose, if one was chosen and the series has it.
fn chosen_label<'a>(series: &'a Series, label: Option<&str>) -> Option<&'a str> {
    series.pod_label(label?)
}

/// Takes the team from the namespace's labels, unless the pod's own have named one.
fn learn_team(job: &mut JobFacts, series: &Series, context: SourceContext) {
    if job.name.team.is_none() {
        job.name.team = chosen_label(series, context.team_label).map(bounded);
    }
}

/// A target that cannot be read is left out.
fn learn_target(job: &mut JobFacts, series: &Series, _: SourceContext) {
    if let Some(text) = series.label(&["annotation_migtune_target"]) {
        job.target_s = units::time_span(text).ok();
    }
}

/// `image_spec` is the image as the pod names it, and so as a policy sees it. `image` is the runtime's name for it.
fn learn_image(job: &mut JobFacts, series: &Series, _: SourceContext) {
    if let Some(image) = series.label(&["image_spec", "image"]) {
        job.images.insert(bounded(image));
    }
}

fn learn_labels(job: &mut JobFacts, series: &Series, context: SourceContext) {
    job.policy = series
        .pod_label(super::policy::MARK_LABEL)
        .and_then(PolicyMark::parse)
        .map(|mark| mark.how.into());
    if series.pod_label("migtune/policy") == Some(OPTED_OUT) {
        job.policy.get_or_insert(OPTED_OUT.into());
    }
    if let Some(text) = series.pod_label("migtune/target") {
        job.target_s = units::time_span(text).ok();
    }
    let kueues_limit = series.pod_label("kueue.x-k8s.io/max-exec-time-seconds");
    limit_to(job, kueues_limit.and_then(|text| text.parse().ok()));
    let by_tools = CONVENTIONS.label(job.name.clone(), |label| {
        series.pod_label(label).map(String::from)
    });
    let team = chosen_label(series, context.team_label);
    let workload = chosen_label(series, context.group_by).unwrap_or("");
    job.name = by_tools.in_team(team).named(workload, NamedBy::Label);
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
