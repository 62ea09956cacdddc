//! The pods that a policy sent to a slice and that are stuck there, where deleting them does no harm.
//!
//! It is given the pods and the advice as JSON, and deletes nothing itself.

use std::collections::BTreeMap;

use chrono::{DateTime, TimeDelta, Utc};
use serde_json::Value;

use super::{advice::would_mark_again, policy::MARK_LABEL};

const LONGEST_WAIT: TimeDelta = TimeDelta::minutes(15);

fn items_at<'a>(object: &'a Value, pointer: &str) -> impl Iterator<Item = &'a Value> {
    object
        .pointer(pointer)
        .and_then(Value::as_array)
        .into_iter()
        .flatten()
}

/// Whether a controller would replace a deleted pod. Nothing replaces a bare pod, and a Job would count a failure.
fn is_made_again(pod: &Value) -> bool {
    let mut owners = items_at(pod, "/metadata/ownerReferences");
    owners.any(|owner| {
        owner["controller"] == true
            && (owner["kind"] == "ReplicaSet" || owner["kind"] == "StatefulSet")
    })
}

/// False for a condition whose time cannot be read.
fn is_long_unschedulable(condition: &Value, now: DateTime<Utc>) -> bool {
    let since = condition["lastTransitionTime"]
        .as_str()
        .and_then(|time| time.parse::<DateTime<Utc>>().ok());
    condition["reason"] == "Unschedulable" && since.is_some_and(|since| now - since >= LONGEST_WAIT)
}

fn is_in_crash_loop(container: &Value) -> bool {
    container["state"]["waiting"]["reason"] == "CrashLoopBackOff"
}

fn is_stuck(pod: &Value, now: DateTime<Utc>) -> bool {
    items_at(pod, "/status/conditions").any(|condition| is_long_unschedulable(condition, now))
        || items_at(pod, "/status/containerStatuses").any(is_in_crash_loop)
}

/// Whether the advice would no longer give the pod's successor the same slice. False for a pod that no policy marked.
fn is_withdrawn(pod: &Value, advice: &BTreeMap<String, String>) -> bool {
    let Some(key) = pod["metadata"]["annotations"]["migtune/entry"].as_str() else {
        return false;
    };
    let Some(mark) = pod["metadata"]["labels"][MARK_LABEL].as_str() else {
        return false;
    };
    let has_own_target = pod["metadata"]["annotations"]["migtune/target"].is_string();
    !would_mark_again(advice, key, mark, has_own_target)
}

fn api_path(pod: &Value) -> Option<String> {
    let namespace = pod["metadata"]["namespace"].as_str()?;
    let name = pod["metadata"]["name"].as_str()?;
    Some(format!("namespaces/{namespace}/pods/{name}"))
}

/// Returns the API path of each pod to delete. `pods` is a PodList, and `advice` is the object that is in force.
pub(crate) fn to_delete(pods: &Value, advice: &Value, now: DateTime<Utc>) -> Vec<String> {
    let advice = serde_json::from_value(advice["data"].clone()).unwrap_or_default();
    items_at(pods, "/items")
        .filter(|pod| is_made_again(pod) && is_stuck(pod, now) && is_withdrawn(pod, &advice))
        .filter_map(api_path)
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const MARK: &str = "apply_A30_1g.6gb";

    fn deletes(owner: &str, minutes: i64, entry: Option<&str>) -> bool {
        let now = Utc::now();
        let waiting = json!({"reason": "Unschedulable", "lastTransitionTime": (now - TimeDelta::minutes(minutes)).to_rfc3339()});
        let metadata = json!({
            "namespace": "ml", "name": "web-0", "labels": {MARK_LABEL: MARK}, "annotations": {"migtune/entry": "ml_web"},
            "ownerReferences": [{"kind": owner, "controller": true}],
        });
        let pods = json!({"items": [{"metadata": metadata, "status": {"conditions": [waiting]}}]});
        let advice = entry.map_or(
            json!({}),
            |mode| json!({"data": {"ml_web": format!("{mode}|m|service|*|offer.a,0,0s,1|||"), "offer.a": "r|_A30_1g.6gb"}}),
        );
        to_delete(&pods, &advice, now) == ["namespaces/ml/pods/web-0"]
    }

    #[test]
    fn a_stuck_pod_goes_only_once_it_is_withdrawn_and_if_its_controller_makes_another() {
        assert!(deletes("ReplicaSet", 20, None));
        assert!(deletes("StatefulSet", 20, Some("advise")));
        assert!(!deletes("ReplicaSet", 20, Some("opt-in")));
        assert!(!deletes("ReplicaSet", 5, None));
        assert!(!deletes("Job", 20, None));
        assert!(!deletes("", 20, None));
    }
}
