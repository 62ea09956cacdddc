//! Gives a pod a name that tomorrow's run of it shares. It knows no tool: those are in `conventions.toml`.

use std::sync::LazyLock;

use super::KUBERNETES;
use crate::{
    model::workload::{JobName, NamedBy},
    schedulers::conventions::{Conventions, MatchedText},
};

pub(super) static CONVENTIONS: LazyLock<Conventions> =
    LazyLock::new(|| Conventions::parse(include_str!("conventions.toml")));

/// Names a pod's job from the pod's name alone.
pub(crate) fn pod_job(namespace: &str, pod: &str) -> JobName {
    CONVENTIONS.name(
        JobName::new(KUBERNETES, &format!("{namespace}/{pod}"), namespace),
        pod,
    )
}

/// Returns the name in a pod's job id, which is `namespace/name`. None for a pod that is known only by its UID.
pub(super) fn pod_name(job_id: &str) -> Option<&str> {
    let (_namespace, name) = job_id.split_once('/')?;
    Some(name)
}

/// Applies the conventions for one of a pod's owners, such as its Job. `by` is the rank of a name from that owner.
pub(super) fn owned_by(pod: JobName, kind: &str, owner: &str, by: NamedBy) -> JobName {
    let rest = pod_name(&pod.id)
        .and_then(|name| name.strip_prefix(owner))
        .unwrap_or("");
    let naming = CONVENTIONS.find(MatchedText::Owner, &format!("{kind}/{owner}:{rest}"));
    pod.with(naming.unwrap_or_default(), by)
}

/// Returns `ml/web-0` for `ml/web-3`. Unless that first replica exists, the number may be part of the name, as in
/// `resnet-50`. None for an id that does not end in a number from 1 to 255.
pub(crate) fn first_replica(job_id: &str) -> Option<String> {
    let (stem, number) = job_id.rsplit_once('-')?;
    match number.parse::<u8>() {
        Ok(1..) => Some(format!("{stem}-0")),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Kind;

    #[test]
    fn a_pod_has_the_same_workload_with_and_without_its_owners() {
        for (pod, owners) in [
            (
                "nightly-29456789-bq4zt",
                "Job/nightly-29456789 CronJob/nightly",
            ),
            (
                "web-f7cb5d77-95xcf",
                "ReplicaSet/web-f7cb5d77 Deployment/web",
            ),
            ("ddp-node-0-1-x7k2p", "Job/ddp-node-0 JobSet/ddp"),
            ("etl-x7k2p-embed-2308801111", "Workflow/etl-x7k2p"),
            ("build-run-x7k2p-train-pod", "TaskRun/build-run-x7k2p-train"),
            (
                "tune-raycluster-bq4zt-gpu-worker-w4r7q",
                "RayCluster/tune-raycluster-bq4zt",
            ),
            ("bert-worker-1", "PyTorchJob/bert"),
            (
                "ann-vscode-7d9f8b6c5-x7k2p",
                "ReplicaSet/ann-vscode-7d9f8b6c5 Deployment/ann-vscode",
            ),
        ] {
            let alone = pod_job("ml", pod);
            let chain = owners.split(' ').filter_map(|owner| owner.split_once('/'));
            let mut owned = alone.clone();
            for ((kind, owner), by) in chain.zip([NamedBy::Controller, NamedBy::TopController]) {
                owned = owned_by(owned, kind, owner, by);
            }
            assert_eq!(owned.workload, alone.workload, "{pod}");
            assert_eq!(owned.role.kind, alone.role.kind, "{pod}");
        }
    }

    #[test]
    fn an_owner_outranks_a_name_but_a_reservation_stays_one() {
        let kind = |namespace, pod, owner| {
            owned_by(
                pod_job(namespace, pod),
                "StatefulSet",
                owner,
                NamedBy::Controller,
            )
            .role
            .kind
        };
        assert_eq!(
            kind("ml", "celery-worker-0", "celery-worker"),
            Some(Kind::Service)
        );
        assert_eq!(
            kind("runai-reservation", "hold-0", "hold"),
            Some(Kind::System)
        );
    }
}
