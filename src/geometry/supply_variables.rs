//! One model's GPUs as variables of an integer program. GPUs that are alike share theirs, so a larger fleet makes no
//! larger program. It does not know what the instances are wanted for.

use std::{collections::BTreeMap, iter::repeat_n};

use itertools::Itertools;

use super::{
    layouts::Layout,
    solver::{IntegerProgram, SolverBudget, Terms, Var, scaled, value},
    supply::{CutUnit, GpuSupply},
};
use crate::hardware::{Gpu, PerProfile, ProfileId};

/// Relaxations spent on each tie-break. They are counted, not timed, so that the plan does not depend on the machine.
const TIE_BREAK_RELAXATIONS: usize = 400;

/// Counts the units that are cut anew to one layout.
struct RecutUnits {
    layout: Layout,
    count: Var,
}

/// Counts how many of some units, which have the same profiles today, are used as they are.
struct KeptUnits<'a> {
    /// Indices into the supply's units.
    candidates: Vec<usize>,
    layout: &'a Layout,
    are_busy: bool,
    count: Var,
}

/// Units of one size and with the same limits, so that any of them can take any of the same layouts.
struct AlikeUnits<'a> {
    /// Indices into the supply's units.
    members: Vec<usize>,
    gpus_each: f64,
    kept: Vec<KeptUnits<'a>>,
    recut: Vec<RecutUnits>,
}

/// A unit's layout today, if it can be used as it is: it has a wanted profile, and CPUs and RAM for its instances.
fn layout_worth_keeping<'a>(
    gpu: &Gpu,
    unit: &'a CutUnit,
    wanted: &[ProfileId],
) -> Option<&'a Layout> {
    let today = unit.today.as_ref()?;
    let has_cpus_and_ram = today.instances.len() <= unit.max_instances || today.is_whole(gpu);
    let is_wanted = wanted.iter().any(|profile| today.count(*profile) > 0);
    if has_cpus_and_ram && is_wanted {
        Some(today)
    } else {
        None
    }
}

impl<'a> AlikeUnits<'a> {
    /// Adds a variable for each layout that the `members` can keep, and for each that they can be cut to.
    fn new(
        program: &mut IntegerProgram,
        supply: GpuSupply<'a>,
        members: Vec<usize>,
        wanted: &[ProfileId],
    ) -> Self {
        let mut same_today = BTreeMap::new();
        for &index in &members {
            let unit = &supply.units[index];
            if let Some(layout) = layout_worth_keeping(supply.gpu, unit, wanted) {
                let key = (layout.profiles(), unit.busy);
                let (_, candidates) = same_today.entry(key).or_insert((layout, Vec::new()));
                candidates.push(index);
            }
        }
        let mut kept = Vec::new();
        for ((_, are_busy), (layout, candidates)) in same_today {
            let count = program.var(candidates.len());
            kept.push(KeptUnits {
                candidates,
                layout,
                are_busy,
                count,
            });
        }
        let any_member = &supply.units[members[0]];
        let mut recut = Vec::new();
        for layout in supply.layouts_for(any_member, wanted) {
            let count = program.var(members.len());
            recut.push(RecutUnits { layout, count });
        }
        Self {
            members,
            gpus_each: any_member.gpus.len() as f64,
            kept,
            recut,
        }
    }

    /// Each layout that a member can have, with the variable that counts the members that have it.
    fn layouts(&self) -> impl Iterator<Item = (&Layout, Var)> {
        let recut = self.recut.iter().map(|recut| (&recut.layout, recut.count));
        recut.chain(self.kept.iter().map(|kept| (kept.layout, kept.count)))
    }

    /// Adds a variable for how many busy members are recut, because the idle ones are too few. None if none is busy.
    fn count_busy_recut(&self, program: &mut IntegerProgram, units: &[CutUnit]) -> Option<Var> {
        let idle = self
            .members
            .iter()
            .filter(|index| !units[**index].busy)
            .count();
        if idle == self.members.len() {
            return None;
        }
        let busy_recut = program.var(self.members.len());
        let mut idle_taken: Terms = self.recut.iter().map(|recut| (recut.count, 1.0)).collect();
        for kept in self.kept.iter().filter(|kept| !kept.are_busy) {
            idle_taken.push((kept.count, 1.0));
        }
        idle_taken.push((busy_recut, -1.0));
        program.at_most(idle_taken, idle as f64);
        Some(busy_recut)
    }

    /// Writes each member's layout in a solution into `by_unit`. The last members are kept and the first idle ones
    /// are cut, so that few nodes are drained.
    fn write_layouts(&self, solution: &[f64], units: &[CutUnit], by_unit: &mut [Option<Layout>]) {
        for kept in &self.kept {
            let count = solution[kept.count] as usize;
            for &index in kept.candidates.iter().rev().take(count) {
                by_unit[index].clone_from(&units[index].today);
            }
        }
        let mut to_cut = self.members.clone();
        to_cut.retain(|index| by_unit[*index].is_none());
        to_cut.sort_by_key(|index| units[*index].busy);
        let new_layouts = self
            .recut
            .iter()
            .flat_map(|recut| repeat_n(&recut.layout, solution[recut.count] as usize));
        for (index, layout) in to_cut.into_iter().zip(new_layouts) {
            by_unit[index] = Some(layout.clone());
        }
    }
}

/// The variables that say how a supply is cut, and the sums over them that a plan cares about.
pub(super) struct SupplyVariables<'a> {
    supply: GpuSupply<'a>,
    groups: Vec<AlikeUnits<'a>>,
    /// The instances on the GPUs in use.
    instances: PerProfile<Terms>,
    pub gpus_used: Terms,
    gpus_changed: Terms,
    busy_units_changed: Terms,
    /// Ampere GPUs with instances of several sizes, on which the counters cannot be trusted.
    mixed_ampere_gpus: Terms,
}

impl<'a> SupplyVariables<'a> {
    /// Adds to `program` the variables for offering the `wanted` profiles.
    pub fn new(program: &mut IntegerProgram, supply: GpuSupply<'a>, wanted: &[ProfileId]) -> Self {
        let mut alike: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for (index, unit) in supply.units.iter().enumerate() {
            let key = (unit.gpus.len(), unit.max_instances, unit.has_one_profile);
            alike.entry(key).or_default().push(index);
        }
        let mut variables = Self {
            supply,
            groups: Vec::new(),
            instances: PerProfile::new(supply.gpu, |_| Terms::new()),
            gpus_used: Terms::new(),
            gpus_changed: Terms::new(),
            busy_units_changed: Terms::new(),
            mixed_ampere_gpus: Terms::new(),
        };
        for members in alike.into_values() {
            let group = AlikeUnits::new(program, supply, members, wanted);
            variables.add_group(program, group);
        }
        variables
    }

    /// Allows each of a group's units one layout at most, and adds the group to each sum.
    fn add_group(&mut self, program: &mut IntegerProgram, group: AlikeUnits<'a>) {
        let gpu = self.supply.gpu;
        let units_used = group.layouts().map(|(_, units)| (units, 1.0));
        program.at_most(units_used, group.members.len() as f64);
        for (layout, units) in group.layouts() {
            self.gpus_used.push((units, group.gpus_each));
            if gpu.ampere && !layout.is_uniform(gpu) {
                self.mixed_ampere_gpus.push((units, group.gpus_each));
            }
            for (per_gpu, profile) in layout.profiles().into_iter().dedup_with_count() {
                self.instances[profile].push((units, group.gpus_each * per_gpu as f64));
            }
        }
        for recut in &group.recut {
            self.gpus_changed.push((recut.count, group.gpus_each));
        }
        if let Some(busy_recut) = group.count_busy_recut(program, self.supply.units) {
            self.busy_units_changed.push((busy_recut, 1.0));
        }
        self.groups.push(group);
    }

    /// Holds the instances `taken` of each profile within those that the GPUs have.
    pub fn limit_instances(&self, program: &mut IntegerProgram, taken: &PerProfile<Terms>) {
        for (taken, offered) in taken.values().zip(self.instances.values()) {
            if !taken.is_empty() {
                program.at_most(taken.iter().copied().chain(scaled(offered, -1.0)), 0.0);
            }
        }
    }

    /// Among solutions with no more GPUs than `solution`, finds one that changes fewest, then spares busy ones, then
    /// keeps Ampere GPUs uniform, and then takes the smallest instances.
    pub fn break_ties(
        &self,
        program: &mut IntegerProgram,
        mut solution: Vec<f64>,
        taken: &PerProfile<Terms>,
        budget: SolverBudget,
    ) -> Vec<f64> {
        let budget = budget.with_relaxations(TIE_BREAK_RELAXATIONS);
        let size_taken = size_of_instances(self.supply.gpu, taken);
        let objectives = [
            &self.gpus_changed,
            &self.busy_units_changed,
            &self.mixed_ampere_gpus,
            &size_taken,
        ];
        let mut last_objective = &self.gpus_used;
        for objective in objectives.into_iter().filter(|terms| !terms.is_empty()) {
            // What was gained on the last objective may not be given up for this one.
            program.at_most(last_objective.clone(), value(last_objective, &solution));
            if let Some(best) = program
                .minimise(objective, Some(solution.clone()), budget)
                .best
            {
                solution = best;
            }
            last_objective = objective;
        }
        solution
    }

    /// Each unit's layout in a solution, with None for a unit that is not needed.
    pub fn layouts(&self, solution: &[f64]) -> Vec<Option<Layout>> {
        let units = self.supply.units;
        let mut by_unit = vec![None; units.len()];
        for group in &self.groups {
            group.write_layouts(solution, units, &mut by_unit);
        }
        by_unit
    }
}

/// The instances' shares of a GPU, added up. They are scaled to whole numbers, which the solver needs in an objective.
fn size_of_instances(gpu: &Gpu, instances: &PerProfile<Terms>) -> Terms {
    let parts_of_a_gpu = f64::from(gpu.compute_slices * gpu.memory_slices);
    instances
        .iter()
        .flat_map(|(profile, count)| scaled(count, (gpu[profile].share * parts_of_a_gpu).round()))
        .collect()
}
