//! Places needs on the fewest GPUs.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{
    Deadline, greedy,
    layouts::Layout,
    replicas::{Replica, minimal_sets, serves},
    solver::{Budget, Program, Terms, Var, value},
    supply::Supply,
};
use crate::{
    hardware::{PerProfile, ProfileId},
    model::Setting,
};

/// What an instance is for.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Purpose {
    pub workload: Option<String>,
    pub setting: Option<Setting>,
    pub reserved: bool,
}

/// What something needs of the GPUs.
#[derive(Debug, Clone)]
pub(crate) enum Need {
    /// So many instances, each of any of the profiles, which are smallest first.
    Instances {
        count: usize,
        profiles: Vec<ProfileId>,
        purpose: Purpose,
    },
    /// Replicas whose throughputs add up to a rate.
    Service {
        workload: String,
        rate: f64,
        replicas: Vec<Replica>,
    },
}

impl Need {
    pub(super) fn profiles(&self) -> Vec<ProfileId> {
        match self {
            Self::Instances { profiles, .. } => profiles.clone(),
            Self::Service { replicas, .. } => {
                replicas.iter().map(|replica| replica.profile).collect()
            }
        }
    }

    /// The instances that it takes on the best profile.
    pub(super) fn least_instances(&self) -> usize {
        match self {
            Self::Instances { count, .. } => *count,
            Self::Service { rate, replicas, .. } => replicas
                .iter()
                .map(|replica| replica.count_for(*rate))
                .min()
                .unwrap_or(1),
        }
    }
}

pub(super) struct Packing {
    /// By unit; None for one that is not needed.
    pub layouts: Vec<Option<Layout>>,
    /// What each profile's instances are for.
    pub purposes: PerProfile<Vec<Purpose>>,
    /// By need, the instances left out, or 1 for a service.
    pub unplaced: Vec<usize>,
    pub gpus: usize,
    /// No plan that places as much uses fewer GPUs. None if even the amount placed is not proved.
    pub least_gpus: Option<usize>,
}

/// Needs that take the same profiles share their variables.
struct Group {
    needs: Vec<usize>,
    /// For each profile that they may take, the number of its instances.
    taken: Vec<(ProfileId, Terms)>,
}

/// Returns the number of each of its replicas.
fn add_service(
    program: &mut Program,
    sets: Option<Vec<Vec<usize>>>,
    rate: f64,
    replicas: &[Replica],
    left_out: Var,
) -> Vec<Terms> {
    let Some(sets) = sets else {
        let counts = replicas
            .iter()
            .map(|replica| program.var(replica.count_for(rate)))
            .collect_vec();
        let served = replicas
            .iter()
            .zip(&counts)
            .map(|(replica, var)| (*var, replica.throughput / rate));
        program.at_least(served.chain([(left_out, 1.0)]), 1.0);
        return counts.into_iter().map(|var| vec![(var, 1.0)]).collect();
    };
    let chosen = sets.iter().map(|_| program.var(1)).collect_vec();
    program.at_least(chosen.iter().chain([&left_out]).map(|var| (*var, 1.0)), 1.0);
    let count = |replica: usize| {
        chosen
            .iter()
            .zip(&sets)
            .map(|(var, set)| (*var, set[replica] as f64))
            .filter(|term| term.1 > 0.0)
            .collect()
    };
    (0..replicas.len()).map(count).collect()
}

fn add_demand(
    program: &mut Program,
    supply: Supply,
    needs: &[Need],
    deadline: Deadline,
) -> (Vec<Group>, Terms) {
    let (mut groups, mut unplaced, mut alike) =
        (Vec::new(), Terms::new(), BTreeMap::<_, Vec<usize>>::new());
    for (at, need) in needs.iter().enumerate() {
        let Need::Service { rate, replicas, .. } = need else {
            alike.entry(need.profiles()).or_default().push(at);
            continue;
        };
        let left_out = program.var(1);
        let sets = (!deadline.is_past())
            .then(|| {
                minimal_sets(
                    supply.gpu,
                    *rate,
                    replicas,
                    !supply.units.iter().any(|unit| unit.has_one_profile),
                )
            })
            .flatten();
        let taken = need
            .profiles()
            .into_iter()
            .zip(add_service(program, sets, *rate, replicas, left_out))
            .collect();
        unplaced.push((left_out, need.least_instances() as f64));
        groups.push(Group {
            needs: vec![at],
            taken,
        });
    }
    for (profiles, members) in alike {
        let count: usize = members.iter().map(|at| needs[*at].least_instances()).sum();
        let taken = profiles
            .into_iter()
            .map(|profile| (profile, vec![(program.var(count), 1.0)]))
            .collect_vec();
        // Whatever else is left out, the reserve is not.
        let is_reserve =
            |need: &&Need| matches!(need, Need::Instances { purpose, .. } if purpose.reserved);
        let reserve: usize = members
            .iter()
            .map(|at| &needs[*at])
            .filter(is_reserve)
            .map(Need::least_instances)
            .sum();
        let left_out = (program.var(count - reserve.min(supply.gpus())), 1.0);
        program.at_least(
            taken.iter().map(|(_, terms)| terms[0]).chain([left_out]),
            count as f64,
        );
        unplaced.push(left_out);
        groups.push(Group {
            needs: members,
            taken,
        });
    }
    (groups, unplaced)
}

/// Places as many instances as can be, on as few GPUs as can be. Services can take long, so they start from a greedy answer.
pub(super) fn pack(supply: Supply, needs: &[Need], budget: Budget) -> Packing {
    let has_services = needs
        .iter()
        .any(|need| matches!(need, Need::Service { .. }));
    let Some(greedy) = has_services
        .then(|| greedy::pack(supply, needs, budget))
        .flatten()
    else {
        return solve(supply, needs, budget);
    };
    if budget.deadline.is_past() {
        return greedy;
    }
    let exact = solve(
        supply,
        needs,
        Budget {
            must_answer: false,
            ..budget
        },
    );
    if exact.rank(needs) <= greedy.rank(needs) {
        return exact;
    }
    let places_as_much = exact.rank(needs).0 == greedy.rank(needs).0;
    Packing {
        least_gpus: exact.least_gpus.filter(|_| places_as_much),
        ..greedy
    }
}

pub(super) fn solve(supply: Supply, needs: &[Need], budget: Budget) -> Packing {
    let mut program = Program::default();
    let offer = supply.offer(
        &mut program,
        &needs
            .iter()
            .flat_map(Need::profiles)
            .sorted()
            .dedup()
            .collect_vec(),
    );
    let (groups, unplaced) = add_demand(&mut program, supply, needs, budget.deadline);
    let mut taken = PerProfile::new(supply.gpu, |_| Terms::new());
    groups
        .iter()
        .flat_map(|group| &group.taken)
        .for_each(|(profile, terms)| taken[*profile].extend(terms));
    offer.limit(&mut program, &taken);

    // Most demands fit, and looking for the fewest GPUs at once finds that out soonest.
    let mut whole = program.clone();
    whole.at_most(unplaced.clone(), 0.0);
    let mut found = whole.minimise(&offer.gpus_used, None, budget);
    let mut most_placed = true;
    if found.best.is_some() {
        program = whole;
    } else {
        let fewest = program.minimise(&unplaced, None, budget);
        let left_out = fewest
            .best
            .as_ref()
            .map_or(0.0, |best| value(&unplaced, best));
        most_placed = fewest.best.is_some() && left_out <= fewest.bound;
        program.at_most(unplaced, left_out);
        found = program.minimise(&offer.gpus_used, fewest.best, budget);
    }
    let mut packing = Packing {
        layouts: vec![None; supply.units.len()],
        purposes: PerProfile::new(supply.gpu, |_| Vec::new()),
        unplaced: needs
            .iter()
            .map(|need| {
                if let Need::Instances { count, .. } = need {
                    *count
                } else {
                    1
                }
            })
            .collect(),
        gpus: 0,
        least_gpus: None,
    };
    if let Some(solution) = found.best {
        let solution = offer.polish(&mut program, solution, &taken, budget);
        (packing.layouts, packing.gpus) = (
            offer.layouts(&solution),
            value(&offer.gpus_used, &solution) as usize,
        );
        packing.least_gpus = most_placed.then_some(found.bound as usize);
        groups
            .iter()
            .for_each(|group| packing.assign(group, needs, &solution));
    }
    packing
}

impl Packing {
    /// Lower is better: the instances left out, and then the GPUs.
    pub fn rank(&self, needs: &[Need]) -> (usize, usize) {
        let left_out = |(need, count): (&Need, &usize)| match need {
            Need::Instances { .. } => *count,
            Need::Service { .. } => count * need.least_instances(),
        };
        (
            needs.iter().zip(&self.unplaced).map(left_out).sum(),
            self.gpus,
        )
    }

    fn assign(&mut self, group: &Group, needs: &[Need], solution: &[f64]) {
        let mut instances =
            group
                .taken
                .iter()
                .enumerate()
                .flat_map(|(choice, (profile, terms))| {
                    std::iter::repeat_n((choice, *profile), value(terms, solution) as usize)
                });
        for &at in &group.needs {
            match &needs[at] {
                Need::Instances { count, purpose, .. } => {
                    for (_, profile) in instances.by_ref().take(*count) {
                        self.purposes[profile].push(purpose.clone());
                        self.unplaced[at] -= 1;
                    }
                }
                Need::Service {
                    workload,
                    rate,
                    replicas,
                } => {
                    let chosen = instances
                        .by_ref()
                        .map(|(choice, _)| &replicas[choice])
                        .collect_vec();
                    if serves(chosen.iter().map(|replica| replica.throughput).sum(), *rate) {
                        let purpose = |replica: &Replica| Purpose {
                            workload: Some(workload.clone()),
                            setting: Some(replica.setting),
                            reserved: false,
                        };
                        chosen.into_iter().for_each(|replica| {
                            self.purposes[replica.profile].push(purpose(replica))
                        });
                        self.unplaced[at] = 0;
                    }
                }
            }
        }
    }
}
