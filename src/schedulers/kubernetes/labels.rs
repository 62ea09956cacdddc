//! Which pod a series of dcgm-exporter is about.

use super::pod_names::pod_job;
use crate::{model::workload::JobName, prometheus::Series};

fn is_exporter(pod: &str) -> bool {
    ["dcgm", "gpu-exporter", "migtune"].iter().any(|word| pod.contains(word))
}

/// Prometheus labels every series with the exporter's own pod, and moves the job's to `exported_pod`.
pub(super) fn job(series: &Series) -> Option<JobName> {
    let namespace = series.label(&["exported_namespace", "namespace"]).unwrap_or("default");
    if let Some(pod) = series.label(&["exported_pod"]) {
        return Some(pod_job(namespace, pod));
    }
    if let Some(pod) = series.label(&["pod_name"]) {
        return Some(pod_job(series.label(&["pod_namespace"]).unwrap_or(namespace), pod));
    }
    series.label(&["pod"]).filter(|pod| !is_exporter(pod)).map(|pod| pod_job(namespace, pod))
}

#[cfg(test)]
mod tests {
    use crate::{prometheus::exposition::parse, schedulers::Scheduler};

    #[test]
    fn the_exporters_own_pod_is_no_job() {
        let id = |labels: &str| {
            Scheduler::job_in_labels(&parse(&format!("m{{{labels}}} 1"), 0).unwrap()[0]).map(|job| job.id)
        };
        let own = r#"pod="nvidia-dcgm-exporter-6klfl",namespace="gpu""#;
        assert_eq!(id(own), None);
        assert_eq!(id(&format!(r#"{own},exported_pod="a",exported_namespace="ml""#)).unwrap(), "ml/a");
        assert_eq!(id(&format!(r#"{own},hpc_job="12""#)).unwrap(), "12");
        assert_eq!(id(r#"pod="a",namespace="ml""#).unwrap(), "ml/a");
    }
}
