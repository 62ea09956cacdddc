//! The recorder's state as a history keeps it: JSON with a version. It must not know which store holds it.
//!
//! A new field with `#[serde(default)]`, or a new counter, needs no new version. Any other change adds a step to
//! [`UPGRADES`], and a state of the old version to the tests.

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::Recorder;

/// The first upgrade turns version 1 into version 2, and so on.
const UPGRADES: [fn(&mut Value); 2] = [name_the_counters, give_services_their_kind];
const VERSION: usize = UPGRADES.len() + 1;

/// The stored form: the recorder's fields, and the version beside them.
#[derive(Serialize)]
struct VersionedRecorder<'a> {
    version: usize,
    #[serde(flatten)]
    recorder: &'a Recorder,
}

pub(super) fn encode(recorder: &Recorder) -> serde_json::Result<String> {
    serde_json::to_string(&VersionedRecorder {
        version: VERSION,
        recorder,
    })
}

pub(super) fn decode(text: &str) -> Result<Recorder, String> {
    let mut state: Value = serde_json::from_str(text).map_err(|e| e.to_string())?;
    // The first version did not name itself.
    let version = state["version"].as_u64().unwrap_or(1).max(1) as usize;
    if version > VERSION {
        return Err(format!(
            "it has version {version}, from a newer migtune; this one reads up to {VERSION}"
        ));
    }
    for upgrade in &UPGRADES[version - 1..] {
        upgrade(&mut state);
    }
    serde_json::from_value(state).map_err(|e| e.to_string())
}

/// Returns the values of the object that is `parent`'s field `name`. There are none if that is no object.
fn members<'a>(parent: &'a mut Value, name: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    parent
        .get_mut(name)
        .and_then(Value::as_object_mut)
        .into_iter()
        .flat_map(Map::values_mut)
}

/// Version 1 kept each device's counters in lists of six.
fn name_the_counters(state: &mut Value) {
    const NAMES: [&str; 6] = ["sm", "engine", "dram", "occupancy", "tensor", "decoder"];
    for device in members(state, "open").flat_map(|job| members(job, "devices")) {
        for path in [
            "/usage/whole",
            "/usage/period",
            "/usage/busy_periods",
            "/usage/totals/1",
        ] {
            if let Some(list) = device.pointer_mut(path) {
                *list = NAMES
                    .into_iter()
                    .enumerate()
                    .map(|(at, name)| (name, json!(list[at])))
                    .collect();
            }
        }
    }
}

/// Version 2 knew of a job only whether it served.
fn give_services_their_kind(state: &mut Value) {
    for job in members(state, "open").filter(|job| job["serves"] == true) {
        job["name"]["role"] = json!({"kind": "service", "parent": null, "known_by": "Job"});
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Kind;

    const FIRST: &str = include_str!("../../tests/golden/format-1/recorder.json");

    /// Reads a stored recorder of any version, and stores it again.
    fn upgraded(text: &str) -> String {
        encode(&decode(text).unwrap()).unwrap()
    }

    #[test]
    fn the_exporters_totals_survive_the_upgrade() {
        let first = FIRST.replace(
            r#""totals":null"#,
            r#""totals":[60.0,[6.0,12.0,null,null,null,null]]"#,
        );
        let stored = upgraded(&first);
        assert!(
            stored.contains(r#""totals":[60.0,{"sm":6.0,"engine":12.0,"dram":null,"#),
            "{stored}"
        );
    }

    #[test]
    fn a_counter_that_the_state_lacks_starts_out_empty() {
        let stored = upgraded(FIRST);
        let fewer = stored.replace(r#","decoder":{"sum":0.0,"seconds":0.0}"#, "");
        assert_ne!(fewer, stored);
        assert_eq!(upgraded(&fewer), stored);
    }

    #[test]
    fn a_service_stays_one() {
        let recorder = decode(&FIRST.replace(r#""serves":false"#, r#""serves":true"#)).unwrap();
        let jobs = recorder.open.values();
        let kinds: Vec<_> = jobs.map(|job| job.facts.name.role.kind).collect();
        assert_eq!(kinds, [Some(Kind::Service)]);
    }

    #[test]
    fn a_newer_state_is_refused() {
        assert!(
            Recorder::from_stored(r#"{"version": 99}"#)
                .unwrap_err()
                .contains("from a newer migtune")
        );
    }
}
