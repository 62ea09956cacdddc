//! Kubernetes.

pub(crate) mod gpu_operator;
pub(crate) mod kubelet;
pub(crate) mod labels;
pub(crate) mod pod_names;
pub(crate) mod process;
pub(crate) mod requests;
pub(crate) mod state_metrics;

use super::{
    adapter::{Adapter, LayoutFormat, Lookup},
    cgroup::Cgroups,
    process::ProcessInfo,
};
use crate::{
    model::{
        request::{Ask, Request},
        workload::JobName,
    },
    prometheus::Series,
};

const KUBERNETES: &str = "kubernetes";

pub(super) struct Kubernetes;

impl Adapter for Kubernetes {
    fn name(&self) -> &'static str {
        KUBERNETES
    }

    fn job_of_process(&self, _: &ProcessInfo, cgroups: &Cgroups, _: &str) -> Option<JobName> {
        Some(JobName::new(KUBERNETES, &cgroups.find(process::pod_uid)?, KUBERNETES))
    }

    fn request(&self, ask: &Ask) -> Request {
        requests::limits(ask)
    }

    fn job_in_labels(&self, series: &Series) -> Option<JobName> {
        labels::job(series)
    }

    fn serves(&self, job_id: &str) -> bool {
        pod_names::pod_name(job_id).is_some_and(pod_names::is_service_pod)
    }

    fn distributed_job<'a>(&self, job_id: &'a str) -> Option<&'a str> {
        pod_names::without_rank(job_id)
    }

    fn lookups(&self) -> &'static [Lookup] {
        state_metrics::LOOKUPS
    }

    fn layout_format(&self) -> Option<LayoutFormat> {
        Some(LayoutFormat { name: "gpu-operator", write: |plan| Ok(gpu_operator::write(plan)) })
    }
}
