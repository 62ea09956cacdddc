//! Finds the pod of a process. The kubelet names a pod but not its UID, and a cgroup holds only the UID.
//!
//! It reads neither /proc nor the kubelet, and is given what they said.

use itertools::Itertools;

use super::{KUBERNETES, pod_names::pod_name};
use crate::model::{snapshot::JobOnInstance, workload::JobName};

/// Returns the pod's UID in a cgroup path. systemd's driver writes its dashes as underscores. None outside a pod.
pub(crate) fn pod_uid(cgroup: &[&str]) -> Option<String> {
    cgroup
        .iter()
        .filter_map(|part| part.trim_end_matches(".slice").rsplit_once("pod"))
        .map(|(_, after_pod)| after_pod.replace('_', "-"))
        .find(|text| is_uid(text))
}

fn is_uid(text: &str) -> bool {
    (32..=36).contains(&text.len())
        && text
            .bytes()
            .all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
}

/// Whether a job is a pod that only its cgroup has named.
pub(crate) fn is_known_by_uid(job: &JobName) -> bool {
    job.scheduler == KUBERNETES && pod_name(&job.id).is_none()
}

/// Which of the pods that hold an instance a process belongs to.
pub(crate) enum PodMatch {
    /// The pod's position among the jobs.
    Found(usize),
    /// The process is one of these pods', and nothing says which.
    Unclear,
    /// The process is not a pod's, or the kubelet names none here.
    NoPod,
}

/// Which of the jobs that hold an instance is the pod of a process. A pod's host name is its own name.
pub(crate) fn find_pod(
    holders: &[JobOnInstance],
    process: &JobName,
    hostname: Option<&str>,
) -> PodMatch {
    let pods = holders
        .iter()
        .positions(|job| job.name.scheduler == KUBERNETES)
        .collect_vec();
    if process.scheduler != KUBERNETES || pods.is_empty() {
        return PodMatch::NoPod;
    }
    if let [only] = pods[..] {
        return PodMatch::Found(only);
    }
    pods.into_iter()
        .find(|position| pod_name(&holders[*position].name.id) == hostname)
        .map_or(PodMatch::Unclear, PodMatch::Found)
}
