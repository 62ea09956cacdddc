//! Admission policies that never change, and the ConfigMap of advice that they read.

use std::{collections::BTreeMap, sync::LazyLock};

use itertools::Itertools;
use regex::Regex;
use serde_json::json;

use super::{
    nodes::PRODUCT,
    pod_names::{pod_job, pod_name},
};
use crate::{
    formats::{SourceContext, conventions::SiteNames},
    model::{
        Kind, Run,
        policy::{
            APPLIED, Installation, Mark, Mode, Policy, PolicyEntry, PolicyPart, Slice,
            TRIAL_ONE_IN, TRIED,
        },
        site::Route,
    },
    prometheus::Series,
    schedulers::{
        conventions::GENERATED,
        names::{pattern, stable, stamps_as_regex, without},
    },
};

pub(super) const MARK_LABEL: &str = "migtune/applied";
/// A ConfigMap holds 1 MiB, and the rest is for the offers.
pub(super) const MOST_BYTES: usize = 800_000;
/// What an entry with a slice and a trial takes besides its name, where its site is listed.
const BYTES_BESIDE_NAME: usize = 330;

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
    let Some((_, name)) = workload
        .split_once('/')
        .filter(|_| KEY.is_match(workload) && workload.len() <= 250)
    else {
        return false;
    };
    let Some(pod) = job_id.and_then(pod_name) else {
        return true;
    };
    let Some(owner) = without(pod, &POD_SUFFIX) else {
        return false;
    };
    OWNER_SUFFIXES
        .iter()
        .filter_map(|suffix| without(owner, suffix))
        .chain([owner])
        .any(|stem| stable(stem) == name)
}

fn slices(entry: &PolicyEntry) -> impl Iterator<Item = &Slice> {
    entry.slice.iter().chain(&entry.trial)
}

/// The products that keep a pod on its model. None if its slices need more than that.
fn products(entry: &PolicyEntry) -> Option<String> {
    match slices(entry)
        .map(|slice| &slice.route.selector[..])
        .all_equal_value()
        .ok()?
    {
        [] => Some(String::new()),
        [(key, products)] if key == PRODUCT => Some(products.join(",")),
        _ => None,
    }
}

/// The nine fields that `entry` in policy_variables.yaml reads.
fn value(entry: &PolicyEntry) -> String {
    let fields = |slice: &Option<Slice>, how| match slice {
        Some(slice) => format!(
            "{}|{}|{}",
            slice.ask,
            slice.bound_s,
            Mark::text(how, &entry.gpu, &slice.profile)
        ),
        None => "|0|".into(),
    };
    let (slice, trial, products) = (
        fields(&entry.slice, APPLIED),
        fields(&entry.trial, TRIED),
        products(entry),
    );
    format!(
        "{}|{}|{}|{slice}|{trial}",
        entry.mode.name(),
        entry.message,
        products.unwrap_or_default()
    )
}

/// An offer's key in the advice, and its selector, tolerations, labels, millicores and MiB.
fn offer(route: &Route) -> (String, String) {
    let is_plain = |text: &String| !text.contains(['|', ',']);
    let selector = route
        .selector
        .iter()
        .filter(|(_, values)| values.len() == 1)
        .map(|(key, values)| format!("{key}={}", values[0]));
    let taints = route
        .tolerations
        .iter()
        .map(|taint| format!("{}={}={}", taint.key, taint.value, taint.effect));
    let labels = route
        .labels
        .iter()
        .map(|(key, value)| format!("{key}={value}"))
        .chain(["kubernetes.io/os=linux".into()]);
    let lists = [
        selector.collect_vec(),
        taints.collect(),
        labels.unique().collect(),
    ];
    let [selector, taints, labels] = lists.map(|list| list.into_iter().filter(is_plain).join(","));
    let [millicores, mib] = [
        route.limits.max_cpus.map(|cpus| cpus * 1000.0),
        route.limits.max_memory_mib,
    ]
    .map(|most| most.unwrap_or(0.0) as u64);
    let text = format!("{selector}|{taints}|{labels}|{millicores}|{mib}");
    (
        format!(
            "offer.{:012x}",
            xxhash_rust::xxh3::xxh3_64(text.as_bytes()) >> 16
        ),
        text,
    )
}

/// Which owners of pods are this workload's: `service`, `job`, or `generated` for Jobs whose names have a random end.
fn owners(entry: &PolicyEntry) -> &'static str {
    let owner = entry
        .job_id
        .as_deref()
        .and_then(pod_name)
        .and_then(|pod| without(pod, &POD_SUFFIX));
    let name = entry.workload.split_once('/').map(|(_, name)| name);
    match entry.kind {
        Kind::Batch if owner.is_some_and(|owner| Some(stable(owner)) == name) => "job",
        Kind::Batch => "generated",
        _ => "service",
    }
}

/// An entry, the record of where its slice and its trial are, and those offers.
fn records(entry: &PolicyEntry) -> Vec<(String, String)> {
    let (key, offers) = (
        entry.workload.replacen('/', "_", 1),
        [&entry.slice, &entry.trial].map(|slice| slice.as_ref().map(|slice| offer(&slice.route))),
    );
    let places = offers
        .iter()
        .map(|offer| offer.as_ref().map_or("", |(key, _)| key))
        .chain([owners(entry)])
        .join("|");
    [(format!("at.{key}"), places), (key, value(entry))]
        .into_iter()
        .chain(offers.into_iter().flatten())
        .collect()
}

/// A mark that is no valid label would have the pod refused.
fn can_be_marked(entry: &PolicyEntry) -> bool {
    static LABEL: LazyLock<Regex> = LazyLock::new(|| pattern("^[-_.A-Za-z0-9]{1,62}[a-z]$"));
    slices(entry).all(|slice| LABEL.is_match(&Mark::text(APPLIED, &entry.gpu, &slice.profile)))
}

/// The name is the key of two records.
pub(super) fn expected_bytes(workload: &str) -> usize {
    2 * workload.len() + BYTES_BESIDE_NAME
}

pub(super) fn bytes_of(entry: &PolicyEntry) -> Result<usize, &'static str> {
    if !can_be_marked(entry) {
        return Err("the name of its GPU model or its slice cannot stand in a label");
    }
    Ok(records(entry)
        .iter()
        .take(2)
        .map(|(key, value)| key.len() + value.len())
        .sum())
}

/// The API version and the kind of the object that holds the advice.
fn holder(part: PolicyPart) -> (&'static str, &'static str) {
    if part == PolicyPart::CustomResource {
        ("migtune.x-k8s.io/v1", "Advice")
    } else {
        ("v1", "ConfigMap")
    }
}

fn advice(policy: &Policy, namespace: &str, part: PolicyPart) -> String {
    let data: BTreeMap<_, _> = policy.entries.iter().flat_map(records).collect();
    let ((api, kind), mut metadata) = (
        holder(part),
        json!({"name": "migtune-policy", "namespace": namespace}),
    );
    if !policy.warnings.is_empty() {
        metadata["annotations"] = json!({"migtune/warnings": policy.warnings.join("\n")});
    }
    format!(
        "{:#}\n",
        json!({"apiVersion": api, "kind": kind, "metadata": metadata, "data": data})
    )
}

fn admission_policies(
    template: &str,
    &Installation {
        namespace,
        admission_api,
        part,
    }: &Installation,
) -> String {
    let (api, kind) = holder(part);
    template
        .replace("@VARIABLES@\n", include_str!("policy_variables.yaml"))
        .replace("@HOLDER@", &format!("{{apiVersion: {api}, kind: {kind}}}"))
        .replace("@REPLICA_SET@", &of_replica_set())
        .replace("@JOB@", &of_job())
        .replace("@STAMP@", &stamps_as_regex())
        .replace("@DRAWN@", &format!("[0-{}]$", 16 / TRIAL_ONE_IN - 1))
        .replace("@API@", admission_api)
        .replace("@NAMESPACE@", namespace)
}

const ADVISE: &str = include_str!("policy_advise.yaml");
const APPLY: &str = include_str!("policy_apply.yaml");

pub(super) fn write(policy: &Policy, installation: &Installation) -> String {
    let advice = advice(policy, installation.namespace, installation.part);
    if installation.part != PolicyPart::Whole {
        return advice;
    }
    let templates = if policy.mode == Mode::Apply {
        &[ADVISE, APPLY][..]
    } else {
        &[ADVISE]
    };
    let policies = admission_policies(&templates.join("---\n"), installation);
    format!(
        "# kubectl apply --server-side --force-conflicts -f THIS_FILE\n# kubectl label namespace NAME migtune/policy=enabled\n\
         {policies}---\n{advice}"
    )
}

/// The creation time of each marked pod that was unschedulable for a quarter of an hour, or was in a crash loop.
pub(crate) fn never_started_query(seconds: u64) -> String {
    let stuck = "((kube_pod_status_unschedulable == 1 and kube_pod_status_unschedulable offset 15m == 1) or \
                 max_over_time(kube_pod_container_status_waiting_reason{reason=\"CrashLoopBackOff\"}[5m]) == 1)";
    let marked = "max by (namespace, pod, label_migtune_applied) (kube_pod_labels{label_migtune_applied!=\"\"})";
    let created = "max by (namespace, pod) (kube_pod_created)";
    format!(
        "max_over_time(({marked} * on (namespace, pod) group_left {created} and on (namespace, pod) {stuck})[{}s:5m])",
        seconds + 300
    )
}

pub(crate) fn never_started(series: &Series, context: SourceContext) -> Option<Run> {
    let job = context.names.apply(pod_job(
        series.label(&["namespace"])?,
        series.label(&["pod"])?,
    ));
    let created_at = (series.samples.last()?.1 * 1000.0) as i64;
    let run =
        Mark::parse(series.pod_label(MARK_LABEL)?)?.never_started(job, created_at, context.catalog);
    Some(Run {
        cluster: context
            .cluster
            .or(series.label(&["cluster"]))
            .map(Into::into),
        ..run
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `UPDATE_GOLDEN=1` writes them anew.
    #[test]
    fn the_chart_has_the_same_admission_policies() {
        let installation = Installation {
            namespace: "@NAMESPACE@",
            admission_api: "@API@",
            part: PolicyPart::CustomResource,
        };
        for (name, template) in [("advise", ADVISE), ("apply", APPLY)] {
            let path = format!(
                "{}/deploy/helm/migtune/files/policy-{name}.yaml",
                env!("CARGO_MANIFEST_DIR")
            );
            let heading =
                "# Generated from src/schedulers/kubernetes by `UPDATE_GOLDEN=1 cargo test`.";
            let wanted = format!("{heading}\n{}", admission_policies(template, &installation));
            if std::env::var_os("UPDATE_GOLDEN").is_some() {
                std::fs::write(&path, &wanted).unwrap();
            }
            assert_eq!(std::fs::read_to_string(path).unwrap(), wanted);
        }
    }
}
