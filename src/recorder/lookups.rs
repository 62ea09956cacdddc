//! Adds to the open pods what kube-state-metrics says of them. It must not know what any one metric means: a
//! [`JobMetricLookup`] does.

use itertools::Itertools;

use super::job::OpenJob;
use crate::{formats::SourceContext, prometheus::Series, schedulers::traits::JobMetricLookup};

/// What a series of kube-state-metrics is about.
#[derive(PartialEq, Eq, Hash)]
struct LookupTopic<'a> {
    /// None for a lookup whose subjects are in no namespace.
    owner: Option<&'a str>,
    subject: &'a str,
}

/// Returns None for a series that lacks one of the lookup's labels.
fn topic_of_series<'a>(lookup: &JobMetricLookup, series: &'a Series) -> Option<LookupTopic<'a>> {
    let owner = if lookup.owner_labels.is_empty() {
        None
    } else {
        Some(series.label(lookup.owner_labels)?)
    };
    let subject = series.label(lookup.labels)?;
    Some(LookupTopic { owner, subject })
}

/// Returns the names that `lookup` must be asked about, to cover the pods among `jobs`.
pub(super) fn subjects<'a>(
    jobs: impl Iterator<Item = &'a OpenJob>,
    lookup: &JobMetricLookup,
) -> Vec<&'a str> {
    jobs.filter(|job| job.is_pod())
        .filter_map(|pod| (lookup.subject)(&pod.facts))
        .sorted()
        .dedup()
        .collect()
}

/// Gives each pod among `jobs` the series that `lookup` found about it.
pub(super) fn add_to_pods<'a>(
    jobs: impl Iterator<Item = &'a mut OpenJob>,
    lookup: &JobMetricLookup,
    found: &[Series],
    context: SourceContext,
) {
    let by_topic = found
        .iter()
        .filter_map(|series| Some((topic_of_series(lookup, series)?, series)))
        .into_group_map();
    for pod in jobs.filter(|job| job.is_pod()) {
        let before = pod.facts.clone();
        let Some(subject) = (lookup.subject)(&before) else {
            continue;
        };
        let owner = if lookup.owner_labels.is_empty() {
            None
        } else {
            Some(before.name.owner.as_str())
        };
        let topic = LookupTopic { owner, subject };
        for series in by_topic.get(&topic).into_iter().flatten() {
            if pod.matches_cluster_of(series) {
                (lookup.learn)(&mut pod.facts, series, context);
            }
        }
        pod.take_start_from_scheduler();
        pod.changed |= pod.facts != before;
    }
}
