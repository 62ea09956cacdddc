//! Places needs on the fewest GPUs. It knows nothing of time or of queues: every need is there at once.

use std::{collections::BTreeMap, iter::repeat_n};

use itertools::Itertools;

use super::{
    Deadline, InstanceNeed, InstancePurpose, greedy,
    layouts::Layout,
    needs::wanted_profiles,
    replicas::{ReplicaChoice, minimal_sets, serves},
    solver::{IntegerProgram, SolverBudget, Terms, Var, value},
    supply::GpuSupply,
    supply_variables::SupplyVariables,
};
use crate::hardware::{PerProfile, ProfileId};

/// The layouts that hold some needs, and what is left out.
pub(super) struct Packing {
    /// By unit, with None for one that is not needed.
    pub layouts: Vec<Option<Layout>>,
    /// What each profile's instances are for.
    pub purposes: PerProfile<Vec<InstancePurpose>>,
    /// By need, the instances left out, or 1 for a service that is left out.
    pub unplaced: Vec<usize>,
    pub gpus: usize,
    /// No plan that places as much uses fewer GPUs. None if it is not even proved that no plan places more.
    pub least_gpus: Option<usize>,
}

/// Orders packings of the same needs. Lower is better, and the first field decides.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PackingRank {
    instances_left_out: usize,
    gpus: usize,
}

impl Packing {
    /// Returns the packing that uses no GPU and leaves out every need.
    fn empty(supply: GpuSupply, needs: &[InstanceNeed]) -> Self {
        let all_of = |need: &InstanceNeed| match need {
            InstanceNeed::Instances { count, .. } => *count,
            InstanceNeed::Service { .. } => 1,
        };
        Self {
            layouts: vec![None; supply.units.len()],
            purposes: PerProfile::new(supply.gpu, |_| Vec::new()),
            unplaced: needs.iter().map(all_of).collect(),
            gpus: 0,
            least_gpus: None,
        }
    }

    pub fn places_all(&self) -> bool {
        self.unplaced.iter().all(|count| *count == 0)
    }

    /// Returns the key by which packings of `needs` are compared: the instances left out, and then the GPUs used. A
    /// service that is left out counts as the fewest instances that would serve it.
    pub fn rank(&self, needs: &[InstanceNeed]) -> PackingRank {
        let mut instances_left_out = 0;
        for (need, &unplaced) in needs.iter().zip(&self.unplaced) {
            instances_left_out += match need {
                InstanceNeed::Instances { .. } => unplaced,
                InstanceNeed::Service { .. } => unplaced * need.least_instances(),
            };
        }
        PackingRank {
            instances_left_out,
            gpus: self.gpus,
        }
    }

    /// Hands the instances that a solution gives a group of needs to those needs, in their order. Records each
    /// instance's purpose, and lowers the need's count in `unplaced`. A service gets its replicas only if together they
    /// serve its whole rate.
    fn assign(&mut self, group: &NeedGroup, needs: &[InstanceNeed], solution: &[f64]) {
        // One entry for each instance: an index into the profiles, or the replicas, of the group's needs.
        let mut instances = group
            .taken
            .iter()
            .enumerate()
            .flat_map(|(option, count)| repeat_n(option, value(count, solution) as usize));
        for &index in &group.needs {
            match &needs[index] {
                InstanceNeed::Instances { count, purpose, .. } => {
                    for option in instances.by_ref().take(*count) {
                        self.purposes[group.profiles[option]].push(purpose.clone());
                        self.unplaced[index] -= 1;
                    }
                }
                InstanceNeed::Service {
                    workload,
                    rate,
                    replicas,
                } => {
                    let chosen = instances
                        .by_ref()
                        .map(|option| &replicas[option])
                        .collect_vec();
                    let throughput = chosen.iter().map(|replica| replica.throughput).sum();
                    // A service gets enough replicas for its rate, or none.
                    if serves(throughput, *rate) {
                        for replica in chosen {
                            let purpose = InstancePurpose::of_replica(workload, replica);
                            self.purposes[replica.profile].push(purpose);
                        }
                        self.unplaced[index] = 0;
                    }
                }
            }
        }
    }
}

/// One service, or all the needs for instances that can take the same profiles. They share their variables.
struct NeedGroup {
    /// Indices into the list of needs.
    needs: Vec<usize>,
    profiles: Vec<ProfileId>,
    /// For each of `profiles`, how many instances the group takes.
    taken: Vec<Terms>,
}

/// The variables that say which instances the needs take.
struct DemandVariables {
    groups: Vec<NeedGroup>,
    /// How many instances are left out.
    unplaced: Terms,
}

impl DemandVariables {
    /// Adds to `program` the variables and limits by which each need is either met or counted as left out. Each service
    /// has its own variables, and needs for instances of the same profiles share theirs.
    fn new(
        program: &mut IntegerProgram,
        supply: GpuSupply,
        needs: &[InstanceNeed],
        deadline: Deadline,
    ) -> Self {
        let mut variables = Self {
            groups: Vec::new(),
            unplaced: Terms::new(),
        };
        let mut by_profiles = BTreeMap::<Vec<ProfileId>, Vec<usize>>::new();
        for (index, need) in needs.iter().enumerate() {
            let profiles = need.profiles();
            let InstanceNeed::Service { rate, replicas, .. } = need else {
                by_profiles.entry(profiles).or_default().push(index);
                continue;
            };
            let left_out_var = program.var_up_to(1);
            let taken = match replica_sets(supply, *rate, replicas, deadline) {
                Some(sets) => require_one_replica_set(program, &sets, replicas.len(), left_out_var),
                None => require_enough_throughput(program, *rate, replicas, left_out_var),
            };
            variables
                .unplaced
                .push((left_out_var, need.least_instances() as f64));
            variables.groups.push(NeedGroup {
                needs: vec![index],
                profiles,
                taken,
            });
        }
        for (profiles, members) in by_profiles {
            variables.add_instances(program, supply, needs, profiles, members);
        }
        variables
    }

    /// Adds variables for how many instances of each of `profiles` some needs take and how many they leave out, and
    /// requires these to add up to what is needed. `members` must be indices of `needs` that ask for instances of any
    /// of `profiles`.
    fn add_instances(
        &mut self,
        program: &mut IntegerProgram,
        supply: GpuSupply,
        needs: &[InstanceNeed],
        profiles: Vec<ProfileId>,
        members: Vec<usize>,
    ) {
        let mut count = 0;
        let mut reserve = 0;
        for need in members.iter().map(|index| &needs[*index]) {
            count += need.least_instances();
            if need.is_reserve() {
                reserve += need.least_instances();
            }
        }
        let taken: Terms = profiles
            .iter()
            .map(|_| (program.var_up_to(count), 1.0))
            .collect();
        // Whatever else is left out, the reserve is not, as far as there are GPUs for it.
        let left_out_var = program.var_up_to(count - reserve.min(supply.gpus()));
        program.at_least(
            taken.iter().copied().chain([(left_out_var, 1.0)]),
            count as f64,
        );
        self.unplaced.push((left_out_var, 1.0));
        self.groups.push(NeedGroup {
            needs: members,
            profiles,
            taken: taken.into_iter().map(|term| vec![term]).collect(),
        });
    }

    /// Returns, for each profile, the sum of variables that counts the instances which all the needs take.
    fn taken_by_profile(&self, supply: GpuSupply) -> PerProfile<Terms> {
        let mut taken = PerProfile::new(supply.gpu, |_| Terms::new());
        for group in &self.groups {
            for (profile, count) in group.profiles.iter().zip(&group.taken) {
                taken[*profile].extend(count);
            }
        }
        taken
    }
}

/// Lists the combinations of replicas that just serve `rate`, each as a count for each of `replicas`. Returns None if
/// they are too many, or if the deadline is past.
fn replica_sets(
    supply: GpuSupply,
    rate: f64,
    replicas: &[ReplicaChoice],
    deadline: Deadline,
) -> Option<Vec<Vec<usize>>> {
    if deadline.is_past() {
        return None;
    }
    // Where all of a unit's instances have one profile, a smaller one cannot take the place of a larger.
    let may_shrink = !supply.units.iter().any(|unit| unit.has_one_profile);
    minimal_sets(supply.gpu, rate, replicas, may_shrink)
}

/// Requires a service to choose one of `sets`, unless the 0-or-1 variable `left_out_var` is 1. A set says how many
/// replicas of each kind the service runs, and gets a 0-or-1 variable of its own. Returns, for each kind, the sum of
/// variables that counts the replicas taken.
fn require_one_replica_set(
    program: &mut IntegerProgram,
    sets: &[Vec<usize>],
    replica_kinds: usize,
    left_out_var: Var,
) -> Vec<Terms> {
    let mut taken = vec![Terms::new(); replica_kinds];
    let mut outcomes = Terms::new();
    for set in sets {
        let is_chosen_var = program.var_up_to(1);
        outcomes.push((is_chosen_var, 1.0));
        for (replica, &count) in set.iter().enumerate() {
            if count > 0 {
                taken[replica].push((is_chosen_var, count as f64));
            }
        }
    }
    outcomes.push((left_out_var, 1.0));
    program.at_least(outcomes, 1.0);
    taken
}

/// Adds a variable for how many copies a service runs of each of `replicas`. Requires their throughputs to add up to at
/// least `rate`, unless the 0-or-1 variable `left_out_var` is 1. Returns each replica's variable, as a sum of one term.
fn require_enough_throughput(
    program: &mut IntegerProgram,
    rate: f64,
    replicas: &[ReplicaChoice],
    left_out_var: Var,
) -> Vec<Terms> {
    let mut taken = Vec::new();
    let mut fraction_served = Terms::new();
    for replica in replicas {
        let count_var = program.var_up_to(replica.count_for(rate));
        taken.push(vec![(count_var, 1.0)]);
        fraction_served.push((count_var, replica.throughput / rate));
    }
    fraction_served.push((left_out_var, 1.0));
    program.at_least(fraction_served, 1.0);
    taken
}

/// Places as many of the needed instances as it can, on as few GPUs as it can. Services can take the solver long, so
/// with any service a greedy packing is made first. That one is returned if the deadline is then past, or if the solver
/// does worse. Without a greedy packing, the solver's is returned.
pub(super) fn pack(supply: GpuSupply, needs: &[InstanceNeed], budget: SolverBudget) -> Packing {
    if !needs.iter().any(InstanceNeed::is_service) {
        return solve(supply, needs, budget);
    }
    let Some(greedy) = greedy::pack(supply, needs, budget) else {
        return solve(supply, needs, budget);
    };
    if budget.deadline.is_past() {
        return greedy;
    }
    let exact = solve(supply, needs, budget.allowed_to_give_up());
    let exact_rank = exact.rank(needs);
    let greedy_rank = greedy.rank(needs);
    if exact_rank <= greedy_rank {
        return exact;
    }
    // The solver's bound holds only for packings that place as much as its own.
    let least_gpus = if exact_rank.instances_left_out == greedy_rank.instances_left_out {
        exact.least_gpus
    } else {
        None
    };
    Packing {
        least_gpus,
        ..greedy
    }
}

/// Packs the needs with the solver alone. If it finds no solution within the budget, nothing is placed.
pub(super) fn solve(supply: GpuSupply, needs: &[InstanceNeed], budget: SolverBudget) -> Packing {
    let mut program = IntegerProgram::default();
    let gpus = SupplyVariables::new(&mut program, supply, &wanted_profiles(needs));
    let demand = DemandVariables::new(&mut program, supply, needs, budget.deadline);
    let taken = demand.taken_by_profile(supply);
    gpus.limit_instances(&mut program, &taken);

    let mut packing = Packing::empty(supply, needs);
    let Some(found) =
        place_most_on_fewest_gpus(&mut program, &demand.unplaced, &gpus.gpus_used, budget)
    else {
        return packing;
    };
    let solution = gpus.break_ties(&mut program, found.solution, &taken, budget);
    packing.layouts = gpus.layouts(&solution);
    packing.gpus = value(&gpus.gpus_used, &solution) as usize;
    packing.least_gpus = found.least_gpus;
    for group in &demand.groups {
        packing.assign(group, needs, &solution);
    }
    packing
}

/// A solution of a packing's program, and what is proved about it.
struct PackingSolution {
    solution: Vec<f64>,
    /// No solution that places as much uses fewer GPUs. None if it is not proved that none places more.
    least_gpus: Option<usize>,
}

/// Finds the solution that leaves the fewest instances `unplaced`, and among those has the fewest `gpus_used`. Adds to
/// `program` a limit against leaving out more. Returns None if no solution was found within the budget.
fn place_most_on_fewest_gpus(
    program: &mut IntegerProgram,
    unplaced: &Terms,
    gpus_used: &Terms,
    budget: SolverBudget,
) -> Option<PackingSolution> {
    // Most demands fit, and looking for the fewest GPUs at once finds that out soonest.
    let mut placing_all = program.clone();
    placing_all.at_most(unplaced.clone(), 0.0);
    let outcome = placing_all.minimise(gpus_used, None, budget);
    if let Some(solution) = outcome.best {
        *program = placing_all;
        let least_gpus = Some(outcome.bound as usize);
        return Some(PackingSolution {
            solution,
            least_gpus,
        });
    }

    let most_placed = program.minimise(unplaced, None, budget);
    // Where that found nothing either, there is one more try at placing everything.
    let left_out = match &most_placed.best {
        Some(best) => value(unplaced, best),
        None => 0.0,
    };
    let is_proved_most = most_placed.best.is_some() && left_out <= most_placed.bound;
    program.at_most(unplaced.clone(), left_out);
    let outcome = program.minimise(gpus_used, most_placed.best, budget);
    Some(PackingSolution {
        solution: outcome.best?,
        least_gpus: is_proved_most.then_some(outcome.bound as usize),
    })
}
