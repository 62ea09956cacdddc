//! Finds, in kube-state-metrics' series, the pods that are stuck on a slice, and tells whether such a pod would show.
//!
//! It only writes the queries and reads their results. The recorder asks Prometheus.

use super::{pod_names::pod_job, policy::MARK_LABEL, state_metrics::latest_time};
use crate::{
    formats::SourceContext,
    hardware::UNKNOWN,
    model::{
        Run,
        policy::{PolicyMark, STUCK_WITHOUT_MARK, StuckPodSight},
    },
    prometheus::Series,
};

/// The labels that name a pod. A scrape that does not honour kube-state-metrics' own labels renames them.
const POD: &str = "cluster, namespace, pod, exported_namespace, exported_pod";
/// kube-state-metrics gives a pod's label only if that is in its allowlist.
const MARKED: &str = r#"kube_pod_labels{label_migtune_applied!=""}"#;

/// Whether kube-state-metrics' default series tell a pod that asks for this resource from one that wants a whole GPU.
pub(crate) fn shows_by_resource(resource: &str) -> bool {
    resource.starts_with("nvidia.com/mig-")
}

/// Returns the query whose result [`sight`] reads. The chart's renewal has the mark's label, so that one pod always does.
pub(crate) fn sight_query() -> String {
    let is_there = |series: &str| format!("count(last_over_time({series}[15m]))");
    let created = is_there("kube_pod_created");
    let named = |name: &str, series: &str| {
        let found = is_there(series);
        format!(r#"label_replace({found} and {created}, "by", "{name}", "", "")"#)
    };
    let by_mark = named("mark", MARKED);
    let by_limit = named("resource", "kube_pod_container_resource_limits");
    let by_request = named("resource", "kube_pod_container_resource_requests");
    format!("{by_mark} or {by_limit} or {by_request}")
}

pub(crate) fn sight(found: &[Series]) -> StuckPodSight {
    let has = |name| {
        found
            .iter()
            .any(|series| series.label(&["by"]) == Some(name))
    };
    if has("mark") {
        StuckPodSight::ByMark
    } else if has("resource") {
        StuckPodSight::ByResource
    } else {
        StuckPodSight::Blind
    }
}

/// Returns the query for each marked pod that, in the last `seconds`, was unschedulable for a quarter of an hour or was
/// in a crash loop. While no mark shows, it takes each such pod that asks for a slice. The values are the pods' times of
/// creation.
pub(crate) fn query(seconds: u64) -> String {
    let stuck = "((kube_pod_status_unschedulable == 1 and kube_pod_status_unschedulable offset 15m == 1) or \
                 max_over_time(kube_pod_container_status_waiting_reason{reason=\"CrashLoopBackOff\"}[5m]) == 1)";
    let of_slice = r#"{resource=~"nvidia_com_mig_.+"}"#;
    let on_slice = format!(
        "group by ({POD}) (kube_pod_container_resource_limits{of_slice} or kube_pod_container_resource_requests{of_slice})"
    );
    let maybe_moved = format!(
        "(group by ({POD}, label_migtune_applied) ({MARKED}) or ({on_slice} unless on (cluster) {MARKED}))"
    );
    let created = format!("max by ({POD}) (kube_pod_created)");
    format!(
        "max_over_time(({maybe_moved} * on ({POD}) group_left {created} and on ({POD}) {stuck})[{}s:5m])",
        seconds + 300
    )
}

/// Returns the run of a pod that [`query`] found. None if the series lacks the pod, or has a mark that is not valid.
pub(crate) fn run_of(series: &Series, context: SourceContext) -> Option<Run> {
    let namespace = series.label(&["exported_namespace", "namespace"])?;
    let pod = series.label(&["exported_pod", "pod"])?;
    let job = context.names.apply(pod_job(namespace, pod));
    let created_at = latest_time(series)?;
    let run = match series.pod_label(MARK_LABEL) {
        Some(mark) => PolicyMark::parse(mark)?.never_started(job, created_at, context.catalog),
        None => Run {
            gpu: UNKNOWN.into(),
            profile: UNKNOWN.into(),
            policy: Some(STUCK_WITHOUT_MARK.into()),
            ..Run::unstarted(job, created_at)
        },
    };
    let cluster = context.cluster.or(series.label(&["cluster"]));
    Some(Run {
        cluster: cluster.map(Into::into),
        ..run
    })
}
