//! The hours, as metrics.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::{
    model::{period::HOUR, prices::Prices},
    prometheus::page::{Family, Metrics, labels},
    usage::{self, By, DecidedWorkload, Hours, UnderPolicy, Usage},
};

const HOURS: Family = Family::gauge(
    "migtune_usage_gpu_seconds",
    "GPU time in the history, by state. The states overlap",
);
const COST: Family = Family::gauge(
    "migtune_usage_cost",
    "The same at the prices given, in their currency",
);
const BY_OWNER: Family = Family::gauge(
    "migtune_owner_gpu_seconds",
    "GPU time of the owners who held most",
);
const BY_TEAM: Family = Family::gauge(
    "migtune_team_gpu_seconds",
    "GPU time of the teams that held most",
);
const PERIOD: Family = Family::gauge(
    "migtune_usage_period_timestamp_seconds",
    "The start and the end of the history",
);
const MOVES: Family = Family::gauge(
    "migtune_moves",
    "Workloads that moved to less, by whether their bound held",
);

const POLICY: Family = Family::gauge(
    "migtune_policy_workloads",
    "Workloads whose requests a policy has changed, by state",
);
const WITHDRAWN: Family = Family::gauge(
    "migtune_policy_withdrawn_info",
    "A workload that a failure took out of the policy",
);

/// Owners or teams with a label of their own. The rest are summed.
const MOST_NAMED: usize = 50;

fn states(hours: Hours) -> [(&'static str, Option<f64>); 4] {
    [
        ("held", Some(hours.held)),
        ("idle", hours.idle),
        ("savable", Some(hours.savable)),
        ("saved", Some(hours.saved)),
    ]
}

fn add(page: &mut Metrics, family: Family, of: &[(&'static str, &str)], hours: Hours) {
    let named = labels(&[], of);
    states(hours)
        .into_iter()
        .for_each(|(state, value)| page.add(family, &labels(&named, &[("state", state)]), value));
}

fn add_largest(page: &mut Metrics, family: Family, all: &[DecidedWorkload], by: By) {
    let mut sums = BTreeMap::<&str, Hours>::new();
    all.iter()
        .flat_map(|decided| decided.hours_by(by))
        .for_each(|(name, hours)| sums.entry(name).or_default().add(hours));
    let mut named = BTreeMap::<&str, Hours>::new();
    for (rank, (name, hours)) in sums
        .into_iter()
        .sorted_by(|a, b| b.1.held.total_cmp(&a.1.held))
        .enumerate()
    {
        named
            .entry(if rank < MOST_NAMED { name } else { "(others)" })
            .or_default()
            .add(hours);
    }
    named
        .into_iter()
        .for_each(|(name, hours)| add(page, family, &[(by.name(), name)], hours.times(HOUR)));
}

fn add_policy(page: &mut Metrics, all: &[UnderPolicy]) {
    let count = |test: fn(&UnderPolicy) -> bool| all.iter().filter(|row| test(row)).count() as f64;
    for (state, count) in [
        ("applied", count(|row| row.runs_applied > 0)),
        ("tried", count(|row| row.runs_tried > 0)),
        ("withdrawn", count(|row| row.withdrawn.is_some())),
    ] {
        page.add(POLICY, &labels(&[], &[("state", state)]), count);
    }
    let withdrawn = all
        .iter()
        .filter_map(|row| Some((row, row.withdrawn.as_ref()?)));
    for (row, failure) in withdrawn
        .sorted_by(|a, b| b.1.at.cmp(&a.1.at))
        .take(MOST_NAMED)
    {
        let facts = [
            ("workload", &row.workload),
            ("gpu_model", &row.gpu),
            ("profile", &failure.profile),
            ("cause", &failure.cause),
        ];
        page.add(
            WITHDRAWN,
            &labels(&[], &facts.map(|(name, value)| (name, value.as_str()))),
            1.0,
        );
    }
}

pub(super) fn usage(all: &[DecidedWorkload], prices: &Prices) -> Metrics {
    let (mut page, mut sums) = (Metrics::default(), BTreeMap::<_, Hours>::new());
    for decided in all {
        decided.hours_by(By::Kind).for_each(|(kind, hours)| {
            sums.entry((decided.advice().gpu.as_str(), kind))
                .or_default()
                .add(hours)
        });
    }
    for ((model, kind), hours) in sums {
        let of = [("gpu_model", model), ("kind", kind)];
        add(&mut page, HOURS, &of, hours.times(HOUR));
        prices
            .of(model)
            .into_iter()
            .for_each(|price| add(&mut page, COST, &of, hours.times(price)));
    }
    add_largest(&mut page, BY_OWNER, all, By::Owner);
    add_largest(&mut page, BY_TEAM, all, By::Team);
    let period = usage::period_of(all);
    for (end, millis) in [("since", period.since), ("until", period.until)] {
        page.add(
            PERIOD,
            &labels(&[], &[("end", end)]),
            millis.map(|millis| millis as f64 / 1000.0),
        );
    }
    let Usage { moves, policy, .. } = Usage::of(all, By::Kind);
    add_policy(&mut page, &policy);
    for (bound, within) in [
        ("held", Some(true)),
        ("broken", Some(false)),
        ("unchecked", None),
    ] {
        page.add(
            MOVES,
            &labels(&[], &[("bound", bound)]),
            moves
                .iter()
                .filter(|moved| moved.within_bound == within)
                .count() as f64,
        );
    }
    page
}
