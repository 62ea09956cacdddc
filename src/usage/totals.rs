//! Adds up the hours of any number of workloads. It changes no Action.

use std::{cmp::Ordering, collections::BTreeMap};

use itertools::Itertools;

use super::{
    By, CompletedMove, DecidedWorkload, Usage, UsageFigures, UsageGroup, hours::PricedHours,
};
use crate::model::{
    Period,
    action::{ActionKind, ListedAction},
    display::show_time,
    period::{DAY_MS, HOUR},
};

/// The shortest period that holds every workload's hours.
pub(crate) fn period_of(all: &[DecidedWorkload]) -> Period {
    all.iter()
        .map(|decided| decided.period.closed_by(decided.spans.extent))
        .fold(Period::default(), Period::joined)
}

/// Every Action but `keep`, with the largest gain first.
pub(crate) fn to_do(all: &[DecidedWorkload]) -> Vec<&DecidedWorkload> {
    let to_do = all
        .iter()
        .filter(|decided| decided.action.kind != ActionKind::Keep);
    to_do
        .sorted_by(|a, b| b.savable().total_cmp(&a.savable()))
        .collect()
}

pub(crate) fn listed(all: &[DecidedWorkload]) -> Vec<ListedAction> {
    to_do(all)
        .into_iter()
        .map(DecidedWorkload::listed)
        .collect()
}

/// Warnings of prices that match no GPU model, and of models without a price.
pub(crate) fn price_mismatches(all: &[DecidedWorkload]) -> Vec<String> {
    let models = all
        .iter()
        .map(|decided| decided.advice().gpu.as_str())
        .unique()
        .sorted()
        .collect_vec();
    all.first()
        .map(|decided| decided.prices.mismatches(&models))
        .unwrap_or_default()
}

fn by_day(all: &[DecidedWorkload]) -> Vec<UsageGroup> {
    let mut days = BTreeMap::<i64, PricedHours>::new();
    for decided in all {
        let price = decided.price();
        decided.spans.by_day(decided.period, |day, hours| {
            days.entry(day)
                .or_default()
                .add(hours.under(&decided.action), price);
        });
    }
    let group = |(day, sum): (i64, PricedHours)| UsageGroup {
        name: show_time(day * DAY_MS).split('T').take(1).collect(),
        figures: sum.figures(Some(24.0)),
    };
    days.into_iter().map(group).collect()
}

/// Those who can free most today come first, and then those who held most.
fn by_gain_today(a: &UsageFigures, b: &UsageFigures) -> Ordering {
    let gain = |figures: &UsageFigures| figures.savable_today_gpu_hours.max(0.0);
    let by_hours_held = b.held_gpu_hours.total_cmp(&a.held_gpu_hours);
    gain(b).total_cmp(&gain(a)).then(by_hours_held)
}

/// A period's length in hours. None if either end is open.
fn length_h(period: Period) -> Option<f64> {
    Some((period.until? - period.since?) as f64 / 1000.0 / HOUR)
}

/// The hours of the groups whose names pass `is_counted`, all together.
pub(crate) fn total_of_groups(
    all: &[DecidedWorkload],
    by: By,
    is_counted: impl Fn(&str) -> bool,
) -> UsageFigures {
    let mut total = PricedHours::default();
    for decided in all {
        for (name, hours) in decided.hours_by(by) {
            if is_counted(name) {
                total.add(hours, decided.price());
            }
        }
    }
    total.figures(length_h(period_of(all)))
}

impl Usage {
    /// Adds the hours up by `by`. The `actions` and the `site` are left for `report` to fill.
    pub fn of(all: &[DecidedWorkload], by: By) -> Self {
        let period = period_of(all);
        let length_h = length_h(period);
        let mut total = PricedHours::default();
        let mut groups = BTreeMap::<&str, PricedHours>::new();
        for decided in all {
            let price = decided.price();
            for (name, hours) in decided.hours_by(by) {
                total.add(hours, price);
                groups.entry(name).or_default().add(hours, price);
            }
        }
        let groups = groups.into_iter().map(|(name, sum)| UsageGroup {
            name: name.into(),
            figures: sum.figures(length_h),
        });
        let moves = all.iter().filter_map(CompletedMove::of);
        let moves = moves
            .sorted_by(|a, b| b.saved_gpu_hours.total_cmp(&a.saved_gpu_hours))
            .collect_vec();
        Self {
            period: period.named(),
            site: Default::default(),
            by,
            total: total.figures(length_h),
            currency: all
                .first()
                .and_then(|decided| decided.prices.currency.clone()),
            warnings: price_mismatches(all),
            actions: Vec::new(),
            groups: groups
                .sorted_by(|a, b| by_gain_today(&a.figures, &b.figures))
                .collect(),
            days: by_day(all),
            bounds_checked: moves
                .iter()
                .filter(|moved| moved.within_bound.is_some())
                .count(),
            bounds_held: moves
                .iter()
                .filter(|moved| moved.within_bound == Some(true))
                .count(),
            moves,
            policy: all
                .iter()
                .filter_map(DecidedWorkload::under_policy)
                .sorted_by_key(|row| row.withdrawn.is_none())
                .collect(),
            runs_uncounted: all
                .iter()
                .map(|decided| decided.spans.uncounted(decided.period))
                .sum(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{decision::testing::*, model::prices::Prices};

    fn mixed() -> Vec<DecidedWorkload> {
        let long = Job {
            workload: "v/long",
            hours: 5.0,
            ..LIGHT
        };
        let busy = Job {
            workload: "v/busy",
            busy: 0.95,
            ..LIGHT
        };
        decided_workloads(&[LIGHT.on(1..=2), long.on(1..=2), busy.on(1..=2)], "")
    }

    #[test]
    fn the_actions_come_largest_first_and_add_up_to_what_is_savable() {
        let usage = Usage {
            actions: listed(&mixed()),
            ..Usage::of(&mixed(), By::Owner)
        };
        assert_eq!(
            usage.actions.iter().map(|row| &row.workload).collect_vec(),
            ["v/long", "u/fit"]
        );
        let sum: f64 = usage
            .actions
            .iter()
            .filter_map(|row| row.action.gpu_hours)
            .sum();
        assert!((sum - usage.total.savable_gpu_hours).abs() < 1e-5);
    }

    #[test]
    fn a_cost_is_known_only_where_every_model_has_a_price() {
        let cost = |of_others| {
            let prices = std::sync::Arc::new(Prices {
                of_others,
                ..Prices::default()
            });
            let all = mixed()
                .into_iter()
                .map(|decided| DecidedWorkload {
                    prices: prices.clone(),
                    ..decided
                })
                .collect_vec();
            Usage::of(&all, By::Owner).total.held_cost
        };
        assert_eq!([cost(Some(2.0)), cost(None)], [Some(28.0), None]);
    }
}
