//! A quick answer for services: each takes its cheapest replicas, and only their numbers are packed exactly.

use itertools::Itertools;

use super::{
    Need, Purpose, Replica,
    packing::{Packing, solve},
    solver::Budget,
    supply::Supply,
};
use crate::hardware::Profile;

type Price = fn(&Profile) -> f64;

/// What a profile costs depends on what fits beside it, so several prices are tried.
const PRICES: [Price; 3] = [
    |profile| profile.share,
    |profile| f64::from(profile.compute_slices),
    |profile| 1.0 / f64::from(profile.max),
];

/// Copies of one replica and one more for what is left of the rate, with the price of them all.
fn cheapest<'a>(
    supply: Supply,
    rate: f64,
    replicas: &'a [Replica],
    price: Price,
) -> Option<(f64, [(&'a Replica, usize); 2])> {
    let price = |replica: &Replica| price(&supply.gpu[replica.profile]);
    let sets = replicas
        .iter()
        .cartesian_product(replicas)
        .map(|(main, last)| {
            let copies = main.count_for((rate - last.throughput).max(0.0));
            (
                copies as f64 * price(main) + price(last),
                [(main, copies), (last, 1)],
            )
        });
    sets.min_by(|a, b| a.0.total_cmp(&b.0))
}

/// A service's place among the needs, and the instances chosen for it.
type Chosen = (usize, Vec<Need>);

/// Those that place most for their price come first.
fn chosen(supply: Supply, needs: &[Need], price: Price) -> Vec<Chosen> {
    let choose = |(at, need): (usize, &Need)| {
        let Need::Service {
            workload,
            rate,
            replicas,
        } = need
        else {
            return None;
        };
        let (cost, set) = cheapest(supply, *rate, replicas, price)?;
        let instances = set
            .into_iter()
            .filter(|(_, count)| *count > 0)
            .map(|(replica, count)| {
                let purpose = Purpose {
                    workload: Some(workload.clone()),
                    setting: Some(replica.setting),
                    reserved: false,
                };
                Need::Instances {
                    count,
                    profiles: vec![replica.profile],
                    purpose,
                }
            });
        Some((
            cost / need.least_instances() as f64,
            (at, instances.collect()),
        ))
    };
    needs
        .iter()
        .enumerate()
        .filter_map(choose)
        .sorted_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, chosen)| chosen)
        .collect()
}

/// None unless all of `services` are placed.
fn with_services(
    supply: Supply,
    needs: &[Need],
    services: &[Chosen],
    budget: Budget,
) -> Option<Packing> {
    let plain = needs
        .iter()
        .positions(|need| matches!(need, Need::Instances { .. }))
        .collect_vec();
    let instances = services.iter().flat_map(|(_, instances)| instances);
    let all = plain
        .iter()
        .map(|at| &needs[*at])
        .chain(instances)
        .cloned()
        .collect_vec();
    let packing = solve(supply, &all, budget);
    if !services.is_empty() && packing.unplaced.iter().any(|count| *count > 0) {
        return None;
    }
    let mut unplaced = vec![1; needs.len()];
    plain
        .iter()
        .zip(&packing.unplaced)
        .for_each(|(at, count)| unplaced[*at] = *count);
    services.iter().for_each(|(at, _)| unplaced[*at] = 0);
    Some(Packing {
        unplaced,
        least_gpus: None,
        ..packing
    })
}

/// As many of the first services as fit, found by halving.
fn most_that_fit(
    supply: Supply,
    needs: &[Need],
    services: &[Chosen],
    budget: Budget,
) -> Option<Packing> {
    let first = |count: usize| with_services(supply, needs, &services[..count], budget);
    first(services.len()).or_else(|| {
        let too_many = (0..services.len())
            .collect_vec()
            .partition_point(|count| first(*count).is_some());
        first(too_many.saturating_sub(1))
    })
}

pub(super) fn pack(supply: Supply, needs: &[Need], budget: Budget) -> Option<Packing> {
    // A first dive for each is enough, since there are only a few numbers to pack.
    let quick = Budget {
        relaxations: 0,
        must_answer: true,
        ..budget
    };
    let prices = PRICES
        .into_iter()
        .take_while_inclusive(|_| !budget.deadline.is_past());
    let each = prices
        .filter_map(|price| most_that_fit(supply, needs, &chosen(supply, needs, price), quick));
    each.min_by_key(|packing| packing.rank(needs))
}
