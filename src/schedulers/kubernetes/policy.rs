//! Writes the admission policies, which never change, and the object that holds their advice.
//!
//! Nothing here knows what the advice says.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::json;

use super::{advice, pod_names::pod_name};
use crate::{
    formats::conventions::SiteNames,
    model::policy::{Mode, Policy, PolicyInstallation, PolicyPart, TRIAL_ONE_IN},
    schedulers::{
        conventions::GENERATED,
        names::{pattern, stable, stamps_as_regex, without},
    },
};

pub(super) const MARK_LABEL: &str = "migtune/applied";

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
pub(super) fn owner_of(pod: &str) -> Option<&str> {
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

fn advice_object(policy: &Policy, namespace: &str, part: PolicyPart) -> String {
    let data = advice::data(policy);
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
        .replace("@JOB_LIMITS@\n", include_str!("policy_job_limits.yaml"))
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
    let advice = advice_object(policy, installation.namespace, installation.part);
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
