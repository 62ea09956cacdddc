//! The hours, as metrics. This module only sums what `usage` has counted, and must not read any run.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::{
    model::{period::HOUR, prices::Prices},
    prometheus::page::{MetricFamily, MetricSamples, labels},
    usage::{self, By, DecidedWorkload, Hours, UnderPolicy, Usage},
};

const HOURS: MetricFamily = MetricFamily::gauge(
    "migtune_usage_gpu_seconds",
    "GPU time in the history, by state. The states overlap",
);
const COST: MetricFamily = MetricFamily::gauge(
    "migtune_usage_cost",
    "The same at the prices given, in their currency",
);
const BY_OWNER: MetricFamily = MetricFamily::gauge(
    "migtune_owner_gpu_seconds",
    "GPU time of the owners who held most",
);
const BY_TEAM: MetricFamily = MetricFamily::gauge(
    "migtune_team_gpu_seconds",
    "GPU time of the teams that held most",
);
const PERIOD: MetricFamily = MetricFamily::gauge(
    "migtune_usage_period_timestamp_seconds",
    "The start and the end of the history",
);
const MOVES: MetricFamily = MetricFamily::gauge(
    "migtune_moves",
    "Workloads that moved to less, by whether their bound held",
);

const POLICY: MetricFamily = MetricFamily::gauge(
    "migtune_policy_workloads",
    "Workloads whose requests a policy has changed, by state",
);
const WITHDRAWN: MetricFamily = MetricFamily::gauge(
    "migtune_policy_withdrawn_info",
    "A workload that a failure took out of the policy",
);

/// The most owners, teams or withdrawn workloads that get a series of their own.
const MOST_NAMED: usize = 50;

/// Adds a series for each state of `hours`. Idle time that is unknown gets none.
fn add_states(
    page: &mut MetricSamples,
    family: MetricFamily,
    of: &[(&'static str, &str)],
    hours: Hours,
) {
    let named = labels(&[], of);
    for (state, value) in [
        ("held", Some(hours.held)),
        ("idle", hours.idle),
        ("savable", Some(hours.savable)),
        ("saved", Some(hours.saved)),
    ] {
        page.add(family, &labels(&named, &[("state", state)]), value);
    }
}

/// Adds the time of each kind of workload on each GPU model, and its cost where the model has a price.
fn add_by_model_and_kind(page: &mut MetricSamples, all: &[DecidedWorkload], prices: &Prices) {
    let mut sums = BTreeMap::<_, Hours>::new();
    for decided in all {
        let model = decided.advice().gpu.as_str();
        for (kind, hours) in decided.hours_by(By::Kind) {
            sums.entry((model, kind)).or_default().add(hours);
        }
    }
    for ((model, kind), hours) in sums {
        let of = [("gpu_model", model), ("kind", kind)];
        add_states(page, HOURS, &of, hours.times(HOUR));
        if let Some(price) = prices.of(model) {
            add_states(page, COST, &of, hours.times(price));
        }
    }
}

/// Adds the time of the owners or teams that held most. The rest are summed as `(others)`.
fn add_largest(page: &mut MetricSamples, family: MetricFamily, all: &[DecidedWorkload], by: By) {
    let mut sums = BTreeMap::<&str, Hours>::new();
    for (name, hours) in all.iter().flat_map(|decided| decided.hours_by(by)) {
        sums.entry(name).or_default().add(hours);
    }
    let largest_first = sums
        .into_iter()
        .sorted_by(|(_, a), (_, b)| b.held.total_cmp(&a.held));
    let mut by_label = BTreeMap::<&str, Hours>::new();
    for (rank, (name, hours)) in largest_first.enumerate() {
        let label = if rank < MOST_NAMED { name } else { "(others)" };
        by_label.entry(label).or_default().add(hours);
    }
    for (label, hours) in by_label {
        add_states(page, family, &[(by.name(), label)], hours.times(HOUR));
    }
}

/// Adds how many workloads a policy has changed, and names those that were withdrawn last.
fn add_policy(page: &mut MetricSamples, all: &[UnderPolicy]) {
    let count = |test: fn(&UnderPolicy) -> bool| all.iter().filter(|row| test(row)).count() as f64;
    for (state, count) in [
        ("applied", count(|row| row.runs_applied > 0)),
        ("tried", count(|row| row.runs_tried > 0)),
        ("withdrawn", count(|row| row.withdrawn.is_some())),
    ] {
        page.add(POLICY, &labels(&[], &[("state", state)]), count);
    }
    let latest_first = all
        .iter()
        .filter_map(|row| Some((row, row.withdrawn.as_ref()?)))
        .sorted_by(|(_, a), (_, b)| b.at.cmp(&a.at));
    for (row, failure) in latest_first.take(MOST_NAMED) {
        let facts = [
            ("workload", row.workload.as_str()),
            ("gpu_model", &row.gpu),
            ("profile", &failure.profile),
            ("cause", &failure.cause),
        ];
        page.add(WITHDRAWN, &labels(&[], &facts), 1.0);
    }
}

pub(super) fn usage(all: &[DecidedWorkload], prices: &Prices) -> MetricSamples {
    let mut page = MetricSamples::default();
    add_by_model_and_kind(&mut page, all, prices);
    add_largest(&mut page, BY_OWNER, all, By::Owner);
    add_largest(&mut page, BY_TEAM, all, By::Team);

    let period = usage::period_of(all);
    for (end, millis) in [("since", period.since), ("until", period.until)] {
        let seconds = millis.map(|millis| millis as f64 / 1000.0);
        page.add(PERIOD, &labels(&[], &[("end", end)]), seconds);
    }

    let Usage { moves, policy, .. } = Usage::of(all, By::Kind);
    add_policy(&mut page, &policy);
    for (bound, within_bound) in [
        ("held", Some(true)),
        ("broken", Some(false)),
        ("unchecked", None),
    ] {
        let count = moves
            .iter()
            .filter(|moved| moved.within_bound == within_bound)
            .count();
        page.add(MOVES, &labels(&[], &[("bound", bound)]), count as f64);
    }
    page
}
