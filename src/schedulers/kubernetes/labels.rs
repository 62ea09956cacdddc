//! Tells from its labels which pod a series of dcgm-exporter is about. It never looks at the samples.

use super::pod_names::pod_job;
use crate::{
    model::workload::JobName,
    prometheus::{Series, dcgm::is_exporters_pod},
};

/// Each label that may name a pod, with those that may name its namespace, in the order in which they are tried. Where
/// Prometheus adds the exporter's own pod, it moves the job's to `exported_`.
const LABELS: [(&str, &[&str]); 5] = [
    (
        "exported_exported_pod",
        &[
            "exported_exported_namespace",
            "exported_namespace",
            "namespace",
        ],
    ),
    ("exported_pod", &["exported_namespace", "namespace"]),
    (
        "exported_pod_name",
        &[
            "exported_pod_namespace",
            "pod_namespace",
            "exported_namespace",
            "namespace",
        ],
    ),
    (
        "pod_name",
        &["pod_namespace", "exported_namespace", "namespace"],
    ),
    ("pod", &["exported_namespace", "namespace"]),
];

/// Containers that hold GPUs only for Slurm's or HTCondor's jobs.
const HOSTING: [&str; 4] = ["slurmd", "startd", "condor-execute", "htcondor-execute"];

/// None for a series of no pod, of the exporter's own, or of a pod that only hosts another scheduler's jobs.
pub(super) fn job(series: &Series) -> Option<JobName> {
    if series
        .label(&["exported_container", "container"])
        .is_some_and(|name| HOSTING.contains(&name))
    {
        return None;
    }
    for (pod_label, namespace_labels) in LABELS {
        if let Some(pod) = series.label(&[pod_label])
            && !is_exporters_pod(series, pod)
        {
            let namespace = series.label(namespace_labels).unwrap_or("default");
            return Some(pod_job(namespace, pod));
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use crate::{prometheus::exposition::parse, schedulers::Scheduler};

    #[test]
    fn the_exporters_own_pod_is_no_job() {
        let id = |labels: &str| {
            Scheduler::job_in_labels(&parse(&format!("m{{{labels}}} 1"), 0).unwrap()[0])
                .map(|job| job.id)
        };
        let own = r#"pod="nvidia-dcgm-exporter-6klfl",namespace="gpu""#;
        assert_eq!(id(own), None);
        for scraped in [
            r#"pod="telemetry-x7k2p",Hostname="telemetry-x7k2p""#,
            r#"pod="telemetry-x7k2p",service="telemetry""#,
            r#"pod_name="dcgm-exporter-x7k2p""#,
            r#"pod="prometheus-0-gpu-exporter",exported_pod="dcgm-exporter-x7k2p""#,
        ] {
            assert_eq!(id(scraped), None, "{scraped}");
        }
        assert_eq!(
            id(r#"pod_name="dcgm-exporter-x7k2p",pod="a",namespace="ml""#).unwrap(),
            "ml/a"
        );
        assert_eq!(
            id(r#"pod="dcgmproftester",namespace="ml""#).unwrap(),
            "ml/dcgmproftester"
        );
        assert_eq!(
            id(&format!(
                r#"{own},exported_pod="a",exported_namespace="ml""#
            ))
            .unwrap(),
            "ml/a"
        );
        assert_eq!(id(&format!(r#"{own},hpc_job="12""#)).unwrap(), "12");
        assert_eq!(id(r#"pod="a",namespace="ml""#).unwrap(), "ml/a");
    }
}
