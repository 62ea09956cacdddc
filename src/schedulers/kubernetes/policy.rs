//! Admission policies that never change, and the ConfigMap of advice that they read.

use std::{collections::BTreeMap, sync::LazyLock};

use regex::Regex;
use serde_json::json;

use super::{
    pod_names::{pod_job, pod_name},
    requests::resource,
};
use crate::{
    formats::{Context, conventions::SiteNames},
    model::{
        Run,
        policy::{APPLIED, Entry, Installation, Mark, Mode, Policy, Slice, TRIAL_ONE_IN, TRIED},
    },
    prometheus::Series,
    schedulers::{
        conventions::GENERATED,
        names::{pattern, stable, stamps_as_regex, without},
    },
};

pub(super) const MARK_LABEL: &str = "migtune/applied";
/// A ConfigMap holds 1 MiB.
const MOST_BYTES: usize = 900_000;

fn of_replica_set() -> String {
    format!("-{GENERATED}{{6,10}}$")
}

fn of_job() -> String {
    format!("-{GENERATED}{{5}}$")
}

static OWNER_SUFFIXES: LazyLock<[Regex; 2]> =
    LazyLock::new(|| [of_replica_set(), of_job()].map(|suffix| pattern(&suffix)));
/// What a ReplicaSet, a Job or a StatefulSet adds to its own name for a pod.
static POD_SUFFIX: LazyLock<Regex> = LazyLock::new(|| pattern("-([a-z0-9]{5}|[0-9]+)$"));
static KEY: LazyLock<Regex> = LazyLock::new(|| pattern("^[-a-z0-9]+/[-.a-z0-9]+$"));

/// Its latest pod's owner must give its name by the steps that the admission policy takes.
pub(super) fn is_named_at_submission(workload: &str, job_id: Option<&str>, _: &SiteNames) -> bool {
    let Some((_, name)) = workload.split_once('/').filter(|_| KEY.is_match(workload) && workload.len() <= 253) else {
        return false;
    };
    let Some(pod) = job_id.and_then(pod_name) else { return true };
    let Some(owner) = without(pod, &POD_SUFFIX) else { return false };
    OWNER_SUFFIXES.iter().filter_map(|suffix| without(owner, suffix)).chain([owner]).any(|stem| stable(stem) == name)
}

fn value(entry: &Entry) -> String {
    let fields = |slice: &Option<Slice>, how| match slice {
        Some(slice) => {
            format!("{}|{}|{}", resource(&slice.profile), slice.bound_s, Mark::text(how, &entry.gpu, &slice.profile))
        }
        None => "|0|".into(),
    };
    let names_model = entry.slice.iter().chain(&entry.trial).any(|slice| slice.is_ambiguous);
    let products = if names_model { entry.products.join(",") } else { String::new() };
    format!(
        "{}|{}|{products}|{}|{}",
        entry.mode.name(),
        entry.message,
        fields(&entry.slice, APPLIED),
        fields(&entry.trial, TRIED)
    )
}

/// A mark that is no valid label would have the pod refused.
fn can_be_marked(entry: &Entry) -> bool {
    static LABEL: LazyLock<Regex> = LazyLock::new(|| pattern("^[-_.A-Za-z0-9]{1,62}[a-z]$"));
    entry.slice.iter().chain(&entry.trial).all(|slice| LABEL.is_match(&Mark::text(APPLIED, &entry.gpu, &slice.profile)))
}

pub(super) fn make_space(entry: &Entry, bytes: &mut usize) -> Result<(), &'static str> {
    if !can_be_marked(entry) {
        return Err("the name of its GPU model or its slice cannot stand in a label");
    }
    *bytes += entry.workload.len() + value(entry).len();
    if *bytes > MOST_BYTES { Err("the ConfigMap is full of workloads that save more") } else { Ok(()) }
}

fn config_map(policy: &Policy, namespace: &str) -> String {
    let each = policy.entries.iter().map(|entry| (entry.workload.replacen('/', "_", 1), value(entry)));
    let metadata = json!({"name": "migtune-policy", "namespace": namespace});
    let data: BTreeMap<_, _> = each.collect();
    format!("{:#}\n", json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}))
}

pub(super) fn write(policy: &Policy, &Installation { namespace, admission_api, is_renewal }: &Installation) -> String {
    if is_renewal {
        return config_map(policy, namespace);
    }
    let apply = if policy.mode == Mode::Apply { concat!("---\n", include_str!("policy_apply.yaml")) } else { "" };
    let policies = format!("{}{apply}", include_str!("policy_advise.yaml"))
        .replace("@VARIABLES@\n", include_str!("policy_variables.yaml"))
        .replace("@REPLICA_SET@", &of_replica_set())
        .replace("@JOB@", &of_job())
        .replace("@STAMP@", &stamps_as_regex())
        .replace("@DRAWN@", &format!("[0-{}]$", 16 / TRIAL_ONE_IN - 1))
        .replace("@API@", admission_api)
        .replace("@NAMESPACE@", namespace);
    format!(
        "# kubectl apply --server-side -f THIS_FILE\n# kubectl label namespace NAME migtune/policy=enabled\n{policies}---\n{}",
        config_map(policy, namespace)
    )
}

/// The creation time of each marked pod that was unschedulable for a quarter of an hour.
pub(super) fn never_started_query(seconds: u64) -> String {
    let stuck = "(kube_pod_status_unschedulable == 1 and kube_pod_status_unschedulable offset 15m == 1)";
    let marked = "max by (namespace, pod, label_migtune_applied) (kube_pod_labels{label_migtune_applied!=\"\"})";
    let created = "max by (namespace, pod) (kube_pod_created)";
    format!(
        "max_over_time(({marked} * on (namespace, pod) group_left {created} and on (namespace, pod) {stuck})[{}s:5m])",
        seconds + 300
    )
}

pub(super) fn never_started(series: &Series, context: Context) -> Option<Run> {
    let job = context.names.apply(pod_job(series.label(&["namespace"])?, series.label(&["pod"])?));
    let created_at = (series.samples.last()?.1 * 1000.0) as i64;
    let run = Mark::parse(series.pod_label(MARK_LABEL)?)?.never_started(job, created_at, context.catalog);
    Some(Run { cluster: context.cluster.or(series.label(&["cluster"])).map(Into::into), ..run })
}
