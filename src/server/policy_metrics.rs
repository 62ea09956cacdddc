//! The policy's status, as metrics. This module must not work out any part of that status itself.

use crate::{
    model::policy::Mode,
    prometheus::page::{MetricFamily, MetricSamples, labels},
    report::policy_status::PolicyStatus,
};

const IN_FORCE: MetricFamily = MetricFamily::gauge(
    "migtune_policy_in_force",
    "1 if the policy that was last installed rewrites requests, and has not expired",
);
const RENEWED: MetricFamily = MetricFamily::gauge(
    "migtune_policy_renewed_timestamp_seconds",
    "When a renewal last reported a policy as installed. Absent once the policy is turned off",
);
const WARNINGS: MetricFamily =
    MetricFamily::gauge("migtune_policy_warnings", "The warnings of that policy");
const JOBS: MetricFamily = MetricFamily::gauge(
    "migtune_policy_jobs",
    "Jobs that the policy moved, and those of the last day that are stuck",
);
const WAIT: MetricFamily = MetricFamily::gauge(
    "migtune_offer_mean_wait_seconds",
    "The real mean wait, before the policy's first job and since",
);
const HELD: MetricFamily = MetricFamily::gauge(
    "migtune_offer_held_instances",
    "The instances held on average, before the policy's first job and since",
);
const INSTANCES: MetricFamily = MetricFamily::gauge(
    "migtune_offer_instances",
    "The healthy instances that the site has",
);

pub(super) fn status(status: &PolicyStatus) -> MetricSamples {
    let mut page = MetricSamples::default();
    let no_labels = labels(&[], &[]);
    page.add(IN_FORCE, &no_labels, f64::from(status.is_in_force));
    let installed = status
        .renewals
        .iter()
        .filter(|renewal| renewal.mode != Mode::Off);
    // Of two schedulers, the one that has waited longer counts.
    if let Some(oldest) = installed.clone().map(|renewal| renewal.renewed_at).min() {
        let warnings = installed.flat_map(|renewal| &renewal.warnings);
        page.add(RENEWED, &no_labels, oldest as f64 / 1000.0);
        page.add(WARNINGS, &no_labels, warnings.count() as f64);
    }
    for (state, count) in [("moved", status.jobs_moved), ("stuck", status.jobs_stuck)] {
        page.add(JOBS, &labels(&[], &[("state", state)]), count as f64);
    }
    for queue in &status.queues {
        let named = labels(
            &[],
            &[("gpu_model", &queue.gpu), ("profile", &queue.profile)],
        );
        page.add(INSTANCES, &named, queue.instances as f64);
        for (period, stretch) in [("before", queue.before), ("since", queue.since)] {
            let in_period = labels(&named, &[("period", period)]);
            page.add(WAIT, &in_period, stretch.mean_wait_s());
            page.add(HELD, &in_period, stretch.held);
        }
    }
    page
}
