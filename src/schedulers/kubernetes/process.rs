//! Finds the pod of a process. The kubelet names a pod but not its UID, and a cgroup holds only the UID.

use itertools::Itertools;

use super::{KUBERNETES, pod_names::pod_name};
use crate::model::{snapshot::Job, workload::JobName};

pub(crate) fn pod_uid(cgroup: &[&str]) -> Option<String> {
    let mut uids = cgroup.iter().filter_map(|part| {
        Some(
            part.trim_end_matches(".slice")
                .rsplit_once("pod")?
                .1
                .replace('_', "-"),
        )
    });
    uids.find(|uid| {
        (32..=36).contains(&uid.len()) && uid.bytes().all(|b| b.is_ascii_hexdigit() || b == b'-')
    })
}

/// Whether it is a pod that only its cgroup has named.
pub(crate) fn is_known_by_uid(job: &JobName) -> bool {
    job.scheduler == KUBERNETES && pod_name(&job.id).is_none()
}

pub(crate) enum PodMatch {
    /// With its place among the jobs.
    Found(usize),
    /// The process is one of these pods', and nothing says which.
    Unclear,
    /// The process is not a pod's, or the kubelet names none here.
    NoPod,
}

/// Which of the jobs that hold an instance is the pod of a process. A pod's host name is its own name.
pub(crate) fn find_pod(holders: &[Job], process: &JobName, hostname: Option<&str>) -> PodMatch {
    let pods = holders
        .iter()
        .positions(|job| job.name.scheduler == KUBERNETES)
        .collect_vec();
    if process.scheduler != KUBERNETES || pods.is_empty() {
        return PodMatch::NoPod;
    }
    let found = pods
        .iter()
        .find(|at| pods.len() == 1 || pod_name(&holders[**at].name.id) == hostname);
    found.map_or(PodMatch::Unclear, |at| PodMatch::Found(*at))
}
