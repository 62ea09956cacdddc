//! The pods that a policy sent to a slice and that are stuck there, where deleting them does no harm.

use std::collections::BTreeMap;

use chrono::{DateTime, TimeDelta, Utc};
use serde_json::Value;

use super::policy::MARK_LABEL;

const LONGEST_WAIT: TimeDelta = TimeDelta::minutes(15);

fn each<'a>(object: &'a Value, pointer: &str) -> impl Iterator<Item = &'a Value> {
    object
        .pointer(pointer)
        .and_then(Value::as_array)
        .into_iter()
        .flatten()
}

/// Nothing would make a bare pod again, and a Job would count the deletion as a failure.
fn is_made_again(pod: &Value) -> bool {
    let mut owners = each(pod, "/metadata/ownerReferences");
    owners.any(|owner| {
        owner["controller"] == true
            && (owner["kind"] == "ReplicaSet" || owner["kind"] == "StatefulSet")
    })
}

fn is_stuck(pod: &Value, now: DateTime<Utc>) -> bool {
    let has_waited = |condition: &Value| {
        let since = condition["lastTransitionTime"]
            .as_str()
            .and_then(|time| time.parse::<DateTime<Utc>>().ok());
        condition["reason"] == "Unschedulable"
            && since.is_some_and(|since| now - since >= LONGEST_WAIT)
    };
    let is_looping =
        |container: &Value| container["state"]["waiting"]["reason"] == "CrashLoopBackOff";
    each(pod, "/status/conditions").any(has_waited)
        || each(pod, "/status/containerStatuses").any(is_looping)
}

/// Whether the advice would no longer give the pod's successor the same slice.
fn is_withdrawn(pod: &Value, advice: &BTreeMap<String, String>) -> bool {
    let (key, mark) = (
        &pod["metadata"]["annotations"]["migtune/entry"],
        &pod["metadata"]["labels"][MARK_LABEL],
    );
    let Some((key, mark)) = key.as_str().zip(mark.as_str()) else {
        return false;
    };
    advice.get(key).is_none_or(|entry| {
        entry.starts_with("advise|") || !entry.split('|').any(|field| field == mark)
    })
}

/// Each one's path in the API. `pods` is a list of them, and `advice` is the object that is in force.
pub(crate) fn to_delete(pods: &Value, advice: &Value, now: DateTime<Utc>) -> Vec<String> {
    let advice = serde_json::from_value(advice["data"].clone()).unwrap_or_default();
    let stuck = each(pods, "/items")
        .filter(|pod| is_made_again(pod) && is_stuck(pod, now) && is_withdrawn(pod, &advice));
    let path = |pod: &Value| {
        Some(format!(
            "namespaces/{}/pods/{}",
            pod["metadata"]["namespace"].as_str()?,
            pod["metadata"]["name"].as_str()?
        ))
    };
    stuck.filter_map(path).collect()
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
            |mode| json!({"data": {"ml_web": format!("{mode}|m||r|0|{MARK}||0|")}}),
        );
        to_delete(&pods, &advice, now) == ["namespaces/ml/pods/web-0"]
    }

    #[test]
    fn a_stuck_pod_goes_only_once_it_is_withdrawn_and_if_its_controller_makes_another() {
        assert!(deletes("ReplicaSet", 20, None) && deletes("StatefulSet", 20, Some("advise")));
        assert!(!deletes("ReplicaSet", 20, Some("opt-in")) && !deletes("ReplicaSet", 5, None));
        assert!(!deletes("Job", 20, None) && !deletes("", 20, None));
    }
}
