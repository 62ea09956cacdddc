//! Writes the admission policies, which never change, and the ConfigMap of advice that they read.
//!
//! The entries arrive decided. Nothing here knows why a workload gets its slice.

use std::{collections::BTreeMap, sync::LazyLock};

use itertools::Itertools;
use regex::Regex;
use serde_json::json;

use super::{
    nodes::PRODUCT,
    pod_names::{pod_job, pod_name},
    state_metrics::latest_time,
};
use crate::{
    formats::{SourceContext, conventions::SiteNames},
    model::{
        Kind, Reason, Run,
        policy::{
            APPLIED, Mode, Policy, PolicyEntry, PolicyInstallation, PolicyMark, PolicyPart,
            PolicySlice, TRIAL_ONE_IN, TRIED,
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
/// The space for entries. A ConfigMap holds 1 MiB, and the rest of that is for the offers.
pub(super) const MOST_BYTES: usize = 800_000;
/// What an entry with a slice and a trial takes besides its name, where its site is listed.
const BYTES_BESIDE_NAME: usize = 330;

/// The pattern of what a Deployment adds to its own name for a ReplicaSet.
fn replica_set_suffix() -> String {
    format!("-{GENERATED}{{6,10}}$")
}

/// The pattern of what `generateName` adds to a Job's name.
fn generated_job_suffix() -> String {
    format!("-{GENERATED}{{5}}$")
}

static OWNER_SUFFIXES: LazyLock<[Regex; 2]> =
    LazyLock::new(|| [replica_set_suffix(), generated_job_suffix()].map(|suffix| pattern(&suffix)));
/// What a ReplicaSet, a Job or a StatefulSet adds to its own name for a pod.
static POD_SUFFIX: LazyLock<Regex> = LazyLock::new(|| pattern("-([a-z0-9]{5}|[0-9]+)$"));
static KEY: LazyLock<Regex> = LazyLock::new(|| pattern("^[-a-z0-9]+/[-.a-z0-9]+$"));

/// Returns the name of the controller that a pod's own name implies. None if it has no controller's suffix.
fn owner_of(pod: &str) -> Option<&str> {
    without(pod, &POD_SUFFIX)
}

/// Whether the admission policy would get from the owner of the workload's latest pod to the workload's name. Where
/// that pod's name is unknown, it is enough that the workload can be a ConfigMap's key.
pub(super) fn is_named_at_submission(workload: &str, job_id: Option<&str>, _: &SiteNames) -> bool {
    let can_be_key = KEY.is_match(workload) && workload.len() <= 250;
    if !can_be_key {
        return false;
    }
    let Some((_, name)) = workload.split_once('/') else {
        return false;
    };
    let Some(pod) = job_id.and_then(pod_name) else {
        return true;
    };
    let Some(owner) = owner_of(pod) else {
        return false;
    };
    OWNER_SUFFIXES
        .iter()
        .filter_map(|suffix| without(owner, suffix))
        .chain([owner])
        .any(|stem| stable(stem) == name)
}

fn slices(entry: &PolicyEntry) -> impl Iterator<Item = &PolicySlice> {
    entry.slice.iter().chain(&entry.trial)
}

/// Returns the product labels that keep a pod on its model, with commas. None if the entry has no slice, or if its slices
/// need other labels or differ in them.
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

/// Writes three fields: a slice's resource, its bound in seconds, and its mark. `how` is the mark's first word.
fn slice_fields(slice: Option<&PolicySlice>, how: &str, gpu: &str) -> String {
    let Some(slice) = slice else {
        return "|0|".into();
    };
    let mark = PolicyMark::text(how, gpu, &slice.profile);
    format!("{}|{}|{mark}", slice.ask, slice.bound_s)
}

/// Writes the nine fields that `entry` in policy_variables.yaml reads.
fn entry_fields(entry: &PolicyEntry) -> String {
    let mode = entry.mode.name();
    let message = &entry.message;
    let products = products(entry).unwrap_or_default();
    let slice = slice_fields(entry.slice.as_ref(), APPLIED, &entry.gpu);
    let trial = slice_fields(entry.trial.as_ref(), TRIED, &entry.gpu);
    format!("{mode}|{message}|{products}|{slice}|{trial}")
}

/// One key of the advice, and its value.
struct AdviceRecord {
    key: String,
    value: String,
}

/// Joins items with commas. An item that has a separator in it could not be split off again, and is left out.
fn comma_list(items: impl Iterator<Item = String>) -> String {
    items.filter(|item| !item.contains(['|', ','])).join(",")
}

/// Returns an offer's record: its selector, tolerations, labels, millicores and MiB. An unknown limit is written as 0.
/// The key is a hash of the value, so entries with the same offer share one record.
fn offer_record(route: &Route) -> AdviceRecord {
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
        .chain(["kubernetes.io/os=linux".into()])
        .unique();
    let millicores = (route.limits.max_cpus.unwrap_or(0.0) * 1000.0) as u64;
    let mib = route.limits.max_memory_mib.unwrap_or(0.0) as u64;
    let value = format!(
        "{}|{}|{}|{millicores}|{mib}",
        comma_list(selector),
        comma_list(taints),
        comma_list(labels)
    );
    let hash = xxhash_rust::xxh3::xxh3_64(value.as_bytes()) >> 16;
    AdviceRecord {
        key: format!("offer.{hash:012x}"),
        value,
    }
}

/// Says which owners of pods are this workload's: `service`, `job`, or `generated` for Jobs whose names have a random
/// end. A batch workload whose latest pod's owner is unknown counts as `generated`.
fn kind_of_owners(entry: &PolicyEntry) -> &'static str {
    if entry.kind != Kind::Batch {
        return "service";
    }
    let pod = entry.job_id.as_deref().and_then(pod_name);
    if let Some(owner) = pod.and_then(owner_of)
        && let Some((_, name)) = entry.workload.split_once('/')
        && stable(owner) == name
    {
        return "job";
    }
    "generated"
}

/// The records that one entry puts in the advice.
struct EntryRecords {
    /// The record that names the entry's offers, and the entry itself.
    own: [AdviceRecord; 2],
    /// The offers of its slice and of its trial, which other entries may share.
    offers: Vec<AdviceRecord>,
}

fn records(entry: &PolicyEntry) -> EntryRecords {
    let slice_offer = entry.slice.as_ref().map(|slice| offer_record(&slice.route));
    let trial_offer = entry.trial.as_ref().map(|trial| offer_record(&trial.route));
    let slice_key = slice_offer.as_ref().map_or("", |offer| &offer.key);
    let trial_key = trial_offer.as_ref().map_or("", |offer| &offer.key);
    let key = entry.workload.replacen('/', "_", 1);
    let places = AdviceRecord {
        key: format!("at.{key}"),
        value: format!("{slice_key}|{trial_key}|{}", kind_of_owners(entry)),
    };
    let itself = AdviceRecord {
        key,
        value: entry_fields(entry),
    };
    EntryRecords {
        own: [places, itself],
        offers: slice_offer.into_iter().chain(trial_offer).collect(),
    }
}

/// A mark that is no valid label would have the pod refused.
fn can_be_marked(entry: &PolicyEntry) -> bool {
    static LABEL: LazyLock<Regex> = LazyLock::new(|| pattern("^[-_.A-Za-z0-9]{1,62}[a-z]$"));
    slices(entry)
        .all(|slice| LABEL.is_match(&PolicyMark::text(APPLIED, &entry.gpu, &slice.profile)))
}

/// Estimates an entry's size before it is decided. The workload's name is in the keys of two records.
pub(super) fn expected_bytes(workload: &str) -> usize {
    2 * workload.len() + BYTES_BESIDE_NAME
}

/// Returns an entry's size without its offers, or why no policy can hold it.
pub(super) fn bytes_of(entry: &PolicyEntry) -> Result<usize, Reason> {
    if !can_be_marked(entry) {
        return Err(Reason::NameCannotBeALabel);
    }
    Ok(records(entry)
        .own
        .iter()
        .map(|record| record.key.len() + record.value.len())
        .sum())
}

/// The type of the Kubernetes object that holds the advice.
struct AdviceObjectType {
    api: &'static str,
    kind: &'static str,
}

impl AdviceObjectType {
    fn of(part: PolicyPart) -> Self {
        if part == PolicyPart::CustomResource {
            Self {
                api: "migtune.x-k8s.io/v1",
                kind: "Advice",
            }
        } else {
            Self {
                api: "v1",
                kind: "ConfigMap",
            }
        }
    }
}

fn advice(policy: &Policy, namespace: &str, part: PolicyPart) -> String {
    let mut data = BTreeMap::new();
    for EntryRecords { own, offers } in policy.entries.iter().map(records) {
        for record in own.into_iter().chain(offers) {
            data.insert(record.key, record.value);
        }
    }
    let AdviceObjectType { api, kind } = AdviceObjectType::of(part);
    let mut metadata = json!({"name": "migtune-policy", "namespace": namespace});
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
    &PolicyInstallation {
        namespace,
        admission_api,
        part,
    }: &PolicyInstallation,
) -> String {
    let AdviceObjectType { api, kind } = AdviceObjectType::of(part);
    template
        .replace("@VARIABLES@\n", include_str!("policy_variables.yaml"))
        .replace("@HOLDER@", &format!("{{apiVersion: {api}, kind: {kind}}}"))
        .replace("@REPLICA_SET@", &replica_set_suffix())
        .replace("@JOB@", &generated_job_suffix())
        .replace("@STAMP@", &stamps_as_regex())
        .replace("@DRAWN@", &format!("[0-{}]$", 16 / TRIAL_ONE_IN - 1))
        .replace("@API@", admission_api)
        .replace("@NAMESPACE@", namespace)
}

const ADVISE: &str = include_str!("policy_advise.yaml");
const APPLY: &str = include_str!("policy_apply.yaml");

pub(super) fn write(policy: &Policy, installation: &PolicyInstallation) -> String {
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

/// Returns the query for each marked pod that, in the last `seconds`, was unschedulable for a quarter of an hour or was
/// in a crash loop. Its values are the pods' times of creation.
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

/// Returns the run of a pod that [`never_started_query`] found. None if the series lacks the pod or a valid mark.
pub(crate) fn never_started(series: &Series, context: SourceContext) -> Option<Run> {
    let namespace = series.label(&["namespace"])?;
    let pod = series.label(&["pod"])?;
    let job = context.names.apply(pod_job(namespace, pod));
    let created_at = latest_time(series)?;
    let mark = PolicyMark::parse(series.pod_label(MARK_LABEL)?)?;
    Some(Run {
        cluster: context
            .cluster
            .or(series.label(&["cluster"]))
            .map(Into::into),
        ..mark.never_started(job, created_at, context.catalog)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `UPDATE_GOLDEN=1` writes the chart's copies anew.
    #[test]
    fn the_chart_has_the_same_admission_policies() {
        let installation = PolicyInstallation {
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
