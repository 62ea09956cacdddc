//! A quick answer for services: each takes its cheapest replicas, and only their numbers are packed exactly.
//! It proves nothing about the fewest GPUs.

use itertools::Itertools;

use super::{
    InstanceNeed, InstancePurpose, ReplicaChoice,
    packing::{Packing, solve},
    solver::SolverBudget,
    supply::GpuSupply,
};
use crate::hardware::{Gpu, Profile};

/// A measure of how much of a GPU one instance uses up.
type ProfileCost = fn(&Profile) -> f64;

/// What a profile uses up depends on what fits beside it, so several measures are tried.
const PROFILE_COSTS: [ProfileCost; 3] = [
    |profile| profile.share,
    |profile| f64::from(profile.compute_slices),
    |profile| 1.0 / f64::from(profile.max),
];

/// Copies of one replica, and one more replica for what is left of a rate.
struct ReplicaMix<'a> {
    main: &'a ReplicaChoice,
    copies: usize,
    last: &'a ReplicaChoice,
    cost: f64,
}

impl<'a> ReplicaMix<'a> {
    /// Returns the cheapest way to serve `rate` with copies of one replica and one last replica, which may be of
    /// another kind. Returns None if `replicas` is empty.
    fn cheapest(
        gpu: &Gpu,
        rate: f64,
        replicas: &'a [ReplicaChoice],
        cost_of: ProfileCost,
    ) -> Option<Self> {
        let mix = |(main, last): (&'a ReplicaChoice, &'a ReplicaChoice)| {
            let copies = main.count_for((rate - last.throughput).max(0.0));
            let cost = copies as f64 * cost_of(&gpu[main.profile]) + cost_of(&gpu[last.profile]);
            Self {
                main,
                copies,
                last,
                cost,
            }
        };
        let pairs = replicas.iter().cartesian_product(replicas);
        pairs.map(mix).min_by(|a, b| a.cost.total_cmp(&b.cost))
    }

    /// Returns the mix as needs for instances of `workload`: one for the copies of the main replica, if there are any,
    /// and one for the last replica.
    fn instances(&self, workload: &str) -> Vec<InstanceNeed> {
        let need = |replica: &ReplicaChoice, count: usize| InstanceNeed::Instances {
            count,
            profiles: vec![replica.profile],
            purpose: InstancePurpose::of_replica(workload, replica),
        };
        let mut needs = Vec::new();
        if self.copies > 0 {
            needs.push(need(self.main, self.copies));
        }
        needs.push(need(self.last, 1));
        needs
    }
}

/// A service whose replicas have been chosen.
struct ChosenService {
    /// The service's index among the needs.
    need: usize,
    instances: Vec<InstanceNeed>,
    cost_per_instance: f64,
}

/// Chooses the cheapest replicas for each service among the needs. Returns the services sorted by their cost, divided
/// by the fewest instances that could serve them, lowest first. A service with no replica to choose from is left out.
fn choose_replicas(gpu: &Gpu, needs: &[InstanceNeed], cost_of: ProfileCost) -> Vec<ChosenService> {
    let mut services = Vec::new();
    for (index, need) in needs.iter().enumerate() {
        if let InstanceNeed::Service {
            workload,
            rate,
            replicas,
        } = need
            && let Some(mix) = ReplicaMix::cheapest(gpu, *rate, replicas, cost_of)
        {
            services.push(ChosenService {
                need: index,
                instances: mix.instances(workload),
                cost_per_instance: mix.cost / need.least_instances() as f64,
            });
        }
    }
    services.sort_by(|a, b| a.cost_per_instance.total_cmp(&b.cost_per_instance));
    services
}

/// Packs the chosen replicas of `services` together with the `needs` that are no services. Every other service counts
/// as left out. Returns None if something does not fit, unless `services` is empty, in which case it packs as much as
/// fits.
fn pack_with_services(
    supply: GpuSupply,
    needs: &[InstanceNeed],
    services: &[ChosenService],
    budget: SolverBudget,
) -> Option<Packing> {
    let plain = needs
        .iter()
        .positions(|need| !need.is_service())
        .collect_vec();
    let mut instances = plain
        .iter()
        .map(|index| needs[*index].clone())
        .collect_vec();
    for service in services {
        instances.extend_from_slice(&service.instances);
    }
    let packing = solve(supply, &instances, budget);
    if !services.is_empty() && !packing.places_all() {
        return None;
    }
    // The packing counts by `instances`, and the caller by `needs`.
    let mut unplaced = vec![1; needs.len()];
    for (&index, &count) in plain.iter().zip(&packing.unplaced) {
        unplaced[index] = count;
    }
    for service in services {
        unplaced[service.need] = 0;
    }
    Some(Packing {
        unplaced,
        least_gpus: None,
        ..packing
    })
}

/// Packs the `needs` that are no services, with as many of the first `services` as fit. That number is found by
/// bisection and then packed once more. Returns None if that last packing fails, as it may when the budget runs out.
fn pack_most_services(
    supply: GpuSupply,
    needs: &[InstanceNeed],
    services: &[ChosenService],
    budget: SolverBudget,
) -> Option<Packing> {
    let pack_first = |count: usize| pack_with_services(supply, needs, &services[..count], budget);
    if let Some(all) = pack_first(services.len()) {
        return Some(all);
    }
    let counts = (0..services.len()).collect_vec();
    let too_many = counts.partition_point(|count| pack_first(*count).is_some());
    pack_first(too_many.saturating_sub(1))
}

/// Packs the needs once for each measure of what a profile costs, with each service on its cheapest replicas, and
/// returns the best packing. Once the deadline is past, only one more measure is tried. Returns None if no measure gave
/// a packing.
pub(super) fn pack(
    supply: GpuSupply,
    needs: &[InstanceNeed],
    budget: SolverBudget,
) -> Option<Packing> {
    // The solver's first solution is enough, since there are only a few numbers to pack.
    let until_first_solution = SolverBudget::until(budget.deadline).with_relaxations(0);
    let mut packings = Vec::new();
    for cost_of in PROFILE_COSTS {
        let is_last_try = budget.deadline.is_past();
        let services = choose_replicas(supply.gpu, needs, cost_of);
        packings.extend(pack_most_services(
            supply,
            needs,
            &services,
            until_first_solution,
        ));
        if is_last_try {
            break;
        }
    }
    packings
        .into_iter()
        .min_by_key(|packing| packing.rank(needs))
}
