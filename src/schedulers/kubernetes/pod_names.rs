//! Gives a pod a name that tomorrow's run of it shares.

use std::sync::LazyLock;

use regex::Regex;

use super::KUBERNETES;
use crate::{
    model::workload::{JobName, NamedBy},
    schedulers::names::{pattern, stable, without},
};

/// Kubernetes draws generated suffixes from these characters, which leave out vowels so as to spell no word.
const GENERATED: &str = "[bcdfghjklmnpqrstvwxz2456789]";

static REPLICA: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("-{GENERATED}{{7,10}}-{GENERATED}{{5}}$")));
static RANDOM: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("(-+[0-9]+)?-{GENERATED}{{5}}$")));
static RANK: LazyLock<Regex> = LazyLock::new(|| pattern("-(master|chief|worker|launcher)-[0-9]{1,4}$"));
static ORDINAL: LazyLock<Regex> = LazyLock::new(|| pattern("-[0-9]{1,3}$"));

pub(crate) fn pod_job(namespace: &str, pod: &str) -> JobName {
    let name = [&RANK, &REPLICA, &RANDOM, &ORDINAL].into_iter().find_map(|suffix| without(pod, suffix)).unwrap_or(pod);
    JobName::new(KUBERNETES, &format!("{namespace}/{pod}"), namespace).named(stable(name), NamedBy::Job)
}

/// A pod's job id is `namespace/name`.
pub(super) fn pod_name(job_id: &str) -> Option<&str> {
    Some(job_id.split_once('/')?.1)
}

/// The name of a pod's controller, without what Kubernetes generated for it.
pub(super) fn controller_name<'a>(kind: &str, name: &'a str) -> &'a str {
    match name.rsplit_once('-') {
        Some((deployment, _hash)) if kind == "ReplicaSet" => deployment,
        _ => stable(without(name, &RANDOM).unwrap_or(name)),
    }
}

/// What the pods of one distributed job have in common, as Kubeflow names them: `ml/bert` of `ml/bert-worker-2`.
pub(super) fn without_rank(pod: &str) -> Option<&str> {
    without(pod, &RANK)
}

/// Whether a pod's name is that of a Deployment's or a StatefulSet's, which serve until they are replaced.
pub(super) fn is_service_pod(pod: &str) -> bool {
    let from_cron_job = without(pod, &RANDOM).is_some_and(|rest| pod[rest.len()..].len() > "-x7k2p".len());
    (REPLICA.is_match(pod) && !from_cron_job) || (ORDINAL.is_match(pod) && !RANK.is_match(pod))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn generated_suffixes_go_and_meaningful_ones_stay() {
        for (pod, workload, serves) in [
            ("train-28391-x7k2p", "train", false),
            ("nightly-29456789-bq4zt", "nightly", false),
            ("run-ssd--1-c78bl", "run-ssd", false),
            ("triton-server-f7cb5d77-95xcf", "triton-server", true),
            ("notebook-0", "notebook", true),
            ("ddp-worker-3", "ddp", false),
            ("llama-train", "llama-train", false),
            ("resnet50-x7k2p", "resnet50", false),
        ] {
            assert_eq!((pod_job("ml", pod).workload, is_service_pod(pod)), (format!("ml/{workload}"), serves), "{pod}");
        }
    }
}
