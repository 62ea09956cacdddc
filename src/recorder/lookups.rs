//! Adds to the open pods what kube-state-metrics says of them.

use itertools::Itertools;

use super::Recorder;
use crate::{
    formats::SourceContext,
    prometheus::Series,
    schedulers::{kubernetes::KUBERNETES, traits::Lookup},
};

/// The owner and the subject that a series is about.
fn topic<'a>(lookup: &Lookup, series: &'a Series) -> Option<(&'a str, &'a str)> {
    let owner = if lookup.owner_labels.is_empty() {
        ""
    } else {
        series.label(lookup.owner_labels)?
    };
    Some((owner, series.label(lookup.labels)?))
}

impl Recorder {
    /// What to ask `lookup` about, for the open pods.
    pub fn subjects(&self, lookup: &Lookup) -> Vec<&str> {
        let jobs = self
            .open
            .values()
            .filter(|job| job.facts.name.scheduler == KUBERNETES);
        jobs.filter_map(|job| (lookup.subject)(&job.facts))
            .sorted()
            .dedup()
            .collect()
    }

    /// Takes in the series that `lookup` found.
    pub fn learn(&mut self, lookup: &Lookup, found: &[Series], context: SourceContext) {
        let by_topic = found
            .iter()
            .filter_map(|series| Some((topic(lookup, series)?, series)))
            .into_group_map();
        for job in self
            .open
            .values_mut()
            .filter(|job| job.facts.name.scheduler == KUBERNETES)
        {
            let before = job.facts.clone();
            let Some(subject) = (lookup.subject)(&before) else {
                continue;
            };
            let owner = if lookup.owner_labels.is_empty() {
                ""
            } else {
                &before.name.owner
            };
            for series in by_topic.get(&(owner, subject)).into_iter().flatten() {
                if job.cluster.is_none() || job.cluster.as_deref() == series.label(&["cluster"]) {
                    (lookup.learn)(&mut job.facts, series, context);
                }
            }
            job.take_start_from_scheduler();
            job.changed |= job.facts != before;
        }
    }
}
