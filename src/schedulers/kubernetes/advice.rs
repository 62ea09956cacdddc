//! The advice that the admission policies read, as keys and values of text. policy_variables.yaml takes them apart.
//!
//! The entries arrive decided. Nothing here knows why a workload gets its slice.

use std::{collections::BTreeMap, sync::LazyLock};

use itertools::Itertools;
use regex::Regex;

use super::{nodes::PRODUCT, pod_names::pod_name, policy::owner_of};
use crate::{
    model::{
        Kind, Reason,
        display::{show_duration, show_time},
        policy::{APPLIED, Policy, PolicyEntry, PolicyMark, PolicySlice},
    },
    schedulers::names::{pattern, stable},
};

/// The space for entries. A ConfigMap holds 1 MiB, and the rest of that is for the offers.
pub(super) const MOST_BYTES: usize = 800_000;
/// What an entry with four slices and one image takes besides its name.
const BYTES_BESIDE_NAME: usize = 450;

fn slices(entry: &PolicyEntry) -> impl Iterator<Item = &PolicySlice> {
    entry.slice.iter().chain(&entry.trial).chain(&entry.choices)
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

/// Returns a slice's offer as a record of nine fields: the resource, the mark, the profile, and the selector, products,
/// tolerations, labels, millicores and MiB of the nodes. An unknown limit is written as 0. The key is a hash of the
/// value, so entries with the same offer share one record.
fn offer_record(slice: &PolicySlice, gpu: &str) -> AdviceRecord {
    let route = &slice.route;
    let selector = route
        .selector
        .iter()
        .filter(|(_, values)| values.len() == 1)
        .map(|(key, values)| format!("{key}={}", values[0]));
    // A node selector takes one value, so a choice of products becomes an affinity.
    let products = match &route.selector[..] {
        [(key, products)] if key == PRODUCT && products.len() > 1 => products.join(","),
        _ => String::new(),
    };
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
    let fields = [
        slice.ask.clone(),
        PolicyMark::text("", gpu, &slice.profile),
        slice.profile.clone(),
        comma_list(selector),
        products,
        comma_list(taints),
        comma_list(labels),
        millicores.to_string(),
        mib.to_string(),
    ];
    let value = fields.join("|");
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

/// Writes each slice as its offer's key, its bound in seconds, its expected time in words and its instances.
fn slice_list<'a>(slices: impl IntoIterator<Item = &'a PolicySlice>, gpu: &str) -> String {
    let fields = |slice: &PolicySlice| {
        let offer = offer_record(slice, gpu).key;
        let expected = show_duration(slice.length.expected_s);
        format!(
            "{offer},{},{expected},{}",
            slice.length.bound_s, slice.instances
        )
    };
    slices.into_iter().map(fields).join(";")
}

/// Returns an entry as a record of eight fields. `*` stands for any image.
fn entry_record(entry: &PolicyEntry) -> AdviceRecord {
    let images = if entry.takes_any_image {
        "*".into()
    } else {
        comma_list(entry.images.iter().cloned())
    };
    let fields = [
        entry.mode.name().into(),
        entry.message.clone(),
        kind_of_owners(entry).into(),
        images,
        slice_list(&entry.slice, &entry.gpu),
        slice_list(&entry.trial, &entry.gpu),
        slice_list(&entry.choices, &entry.gpu),
        entry
            .why_for_submitter
            .as_deref()
            .unwrap_or("")
            .replace('|', " "),
    ];
    AdviceRecord {
        key: entry.workload.replacen('/', "_", 1),
        value: fields.join("|"),
    }
}

/// A mark that is no valid label would have the pod refused.
fn can_be_marked(entry: &PolicyEntry) -> bool {
    static LABEL: LazyLock<Regex> = LazyLock::new(|| pattern("^[-_.A-Za-z0-9]{1,62}[a-z]$"));
    slices(entry)
        .all(|slice| LABEL.is_match(&PolicyMark::text(APPLIED, &entry.gpu, &slice.profile)))
}

/// Estimates an entry's size before it is decided.
pub(super) fn expected_bytes(workload: &str) -> usize {
    workload.len() + BYTES_BESIDE_NAME
}

/// Returns an entry's size without its offers, or why no policy can hold it.
pub(super) fn bytes_of(entry: &PolicyEntry) -> Result<usize, Reason> {
    if !can_be_marked(entry) {
        return Err(Reason::NameCannotBeALabel);
    }
    let record = entry_record(entry);
    Ok(record.key.len() + record.value.len())
}

/// Returns all keys and values of the advice. Only a workload's key has an underscore.
pub(super) fn data(policy: &Policy) -> BTreeMap<String, String> {
    let expires = show_time(policy.expires_at.saturating_mul(1000));
    let mut data = BTreeMap::from([("expires".into(), expires)]);
    for entry in policy.entries_and_standby() {
        let offers = slices(entry).map(|slice| offer_record(slice, &entry.gpu));
        for record in offers.chain([entry_record(entry)]) {
            data.insert(record.key, record.value);
        }
    }
    data
}

/// Whether the advice would give the slice of `mark` to another pod of the workload under `key`.
pub(super) fn would_mark_again(
    data: &BTreeMap<String, String>,
    key: &str,
    mark: &str,
    has_own_target: bool,
) -> bool {
    let Some(entry) = data.get(key) else {
        return false;
    };
    let [mode, _, _, _, usual, trial, choices, _] = entry.split('|').collect_vec()[..] else {
        return false;
    };
    let lists = if has_own_target {
        vec![choices]
    } else {
        vec![usual, trial]
    };
    let mut offers = lists
        .into_iter()
        .flat_map(|list| list.split([';', ',']))
        .filter_map(|field| data.get(field));
    mode != "advise"
        && offers.any(|offer| {
            offer
                .split('|')
                .nth(1)
                .is_some_and(|end| mark.ends_with(end))
        })
}
