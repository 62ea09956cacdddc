//! Gives a job a name that tomorrow's run of it shares.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::text::bounded;

pub(crate) const KUBERNETES: &str = "kubernetes";
pub(crate) const SLURM: &str = "slurm";
pub(crate) const HTCONDOR: &str = "htcondor";

/// Where a workload's name came from. A later one outranks an earlier one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum NamedBy {
    #[default]
    Id,
    Job,
    Controller,
    Label,
    User,
}

impl NamedBy {
    const ALL: [Self; 5] = [Self::Id, Self::Job, Self::Controller, Self::Label, Self::User];

    pub fn name(self) -> &'static str {
        ["id", "job", "controller", "label", "user"][self as usize]
    }

    pub fn named(name: &str) -> Self {
        Self::ALL.into_iter().find(|by| by.name() == name).unwrap_or(Self::Job)
    }
}

/// Who a job is.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct JobName {
    pub scheduler: String,
    pub id: String,
    /// The namespace or user. It prefixes the workload, and the job cannot choose it.
    pub owner: String,
    pub workload: String,
    pub named_by: NamedBy,
}

/// The name of a job of which only the id is known.
pub(crate) fn placeholder(job_id: &str) -> String {
    format!("job-{job_id}")
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("valid pattern")
}

/// Kubernetes draws generated suffixes from these characters, which leave out vowels so as to spell no word.
const GENERATED: &str = "[bcdfghjklmnpqrstvwxz2456789]";
static REPLICA: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("-{GENERATED}{{7,10}}-{GENERATED}{{5}}$")));
static RANDOM: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("(-+[0-9]+)?-{GENERATED}{{5}}$")));
static RANK: LazyLock<Regex> = LazyLock::new(|| pattern("-(master|chief|worker|launcher)-[0-9]{1,4}$"));
static ORDINAL: LazyLock<Regex> = LazyLock::new(|| pattern("-[0-9]{1,3}$"));
/// A date, a time, a long number, a UUID or a hash. A short number, as in `resnet-50` or `seq-2048`, is kept.
static STAMP: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        "[-_.]+([0-9]{4}-[0-9]{2}-[0-9]{2}([-_T][0-9:_-]+)?|[0-9]{5,}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{10,})$",
    )
});

fn without<'a>(name: &'a str, suffix: &Regex) -> Option<&'a str> {
    suffix.find(name).map(|found| &name[..found.start()]).filter(|rest| !rest.is_empty())
}

/// A job's name without the dates and counters that change from run to run.
pub(crate) fn stable(mut name: &str) -> &str {
    while let Some(rest) = without(name, &STAMP) {
        name = rest;
    }
    name
}

/// The name of a pod's controller, without what Kubernetes generated for it.
pub(crate) fn controller_name<'a>(kind: &str, name: &'a str) -> &'a str {
    match name.rsplit_once('-') {
        Some((deployment, _hash)) if kind == "ReplicaSet" => deployment,
        _ => stable(without(name, &RANDOM).unwrap_or(name)),
    }
}

/// What the pods of one distributed job have in common, as Kubeflow names them: `ml/bert` of `ml/bert-worker-2`.
pub(crate) fn distributed_job(pod: &str) -> Option<&str> {
    without(pod, &RANK)
}

/// Whether a pod's name is that of a Deployment's or a StatefulSet's, which serve until they are replaced.
pub(crate) fn is_service_pod(pod: &str) -> bool {
    let from_cron_job = without(pod, &RANDOM).is_some_and(|rest| pod[rest.len()..].len() > "-x7k2p".len());

    (REPLICA.is_match(pod) && !from_cron_job) || (ORDINAL.is_match(pod) && !RANK.is_match(pod))
}

impl JobName {
    /// A job with no name yet.
    pub fn new(scheduler: &str, id: &str, owner: &str) -> Self {
        let (id, owner) = (id[..id.floor_char_boundary(320)].replace(char::is_control, "_"), bounded(owner));
        Self {
            scheduler: scheduler.into(),
            workload: format!("{owner}/{}", placeholder(&id)),
            id,
            owner,
            named_by: NamedBy::Id,
        }
    }

    pub fn pod(namespace: &str, pod: &str) -> Self {
        let name =
            [&RANK, &REPLICA, &RANDOM, &ORDINAL].into_iter().find_map(|suffix| without(pod, suffix)).unwrap_or(pod);
        Self::new(KUBERNETES, &format!("{namespace}/{pod}"), namespace).named(stable(name), NamedBy::Job)
    }

    /// With `name`, unless that is empty or it has one of higher rank.
    pub fn named(mut self, name: &str, by: NamedBy) -> Self {
        let name = bounded(name);
        if by >= self.named_by && !name.is_empty() {
            (self.workload, self.named_by) = (format!("{}/{name}", self.owner), by);
        }
        self
    }
}

/// The job that an HTCondor ad describes. `attribute` looks one up, whatever its case.
pub(crate) fn htcondor_job(attribute: impl Fn(&str) -> Option<String>, owner: &str) -> Option<JobName> {
    let number = |name| attribute(name)?.parse::<u64>().ok();
    let id = format!("{}.{}", number("ClusterId")?, number("ProcId")?);
    // DAGMan appends `+` and its own id to a batch's name.
    let batch = attribute("JobBatchName").and_then(|name| name.split('+').next().map(String::from));
    let name = batch.or_else(|| attribute("Cmd")?.rsplit('/').next().map(String::from)).unwrap_or_default();
    Some(JobName::new(HTCONDOR, &id, owner).named(stable(&name), NamedBy::Job))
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
            assert_eq!(
                (JobName::pod("ml", pod).workload, is_service_pod(pod)),
                (format!("ml/{workload}"), serves),
                "{pod}"
            );
        }
        assert_eq!(
            ["fit_2026-03-01_1200", "fit-20260301-123456", "resnet-50", "123456"].map(stable),
            ["fit", "fit", "resnet-50", "123456"]
        );
    }

    #[test]
    fn a_job_cannot_choose_its_prefix_or_an_unbounded_name() {
        let name = JobName::new(SLURM, "7", "ann").named(&format!("bob/x\n{}", "é".repeat(999)), NamedBy::User);
        assert!(name.workload.starts_with("ann/bob/x_é") && name.workload.len() <= 4 + crate::text::MAX_NAME);
        assert_eq!(name.clone().named("other", NamedBy::Job), name);
    }
}
