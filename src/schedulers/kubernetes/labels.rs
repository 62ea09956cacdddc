//! Which pod a series of dcgm-exporter is about.

use super::pod_names::pod_job;
use crate::{
    model::workload::JobName,
    prometheus::{Series, dcgm::is_exporters_pod},
};

/// The labels of a pod and of its namespace. Where Prometheus adds the exporter's own, it moves the job's to `exported_`.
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

pub(super) fn job(series: &Series) -> Option<JobName> {
    if series
        .label(&["exported_container", "container"])
        .is_some_and(|name| HOSTING.contains(&name))
    {
        return None;
    }
    LABELS.into_iter().find_map(|(label, namespaces)| {
        let pod = series
            .label(&[label])
            .filter(|pod| !is_exporters_pod(series, pod))?;
        Some(pod_job(series.label(namespaces).unwrap_or("default"), pod))
    })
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
