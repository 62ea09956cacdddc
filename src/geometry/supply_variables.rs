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

/// A layout, and the solver's variable for how many units are cut anew to it.
struct RecutUnits {
    layout: Layout,
    count_var: Var,
}

/// Units that have the same profiles today, and the solver's variable for how many of them are used as they are.
struct KeptUnits<'a> {
    /// Indices into the supply's units.
    candidates: Vec<usize>,
    layout: &'a Layout,
    are_busy: bool,
    count_var: Var,
}

/// Units of one size and with the same limits, so that any of them can take any of the same layouts.
struct AlikeUnits<'a> {
    /// Indices into the supply's units.
    members: Vec<usize>,
    gpus_each: f64,
    kept: Vec<KeptUnits<'a>>,
    recut: Vec<RecutUnits>,
}

/// Returns the layout that `unit`'s GPUs have today if it can be used as it is: it has a `wanted` profile, and either
/// is the whole GPU or has no more instances than the node's CPUs and RAM allow. Returns None otherwise, or if they
/// have no layout today.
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
    /// Adds solver variables that count how many of the `members` keep each of today's useful layouts, busy and idle
    /// ones apart, and how many are cut to each new layout. `members` must be indices of at least one of the supply's
    /// units (GPUs or nodes), all of one size and with the same limits.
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
            let count_var = program.var_up_to(candidates.len());
            kept.push(KeptUnits {
                candidates,
                layout,
                are_busy,
                count_var,
            });
        }
        let any_member = &supply.units[members[0]];
        let mut recut = Vec::new();
        for layout in supply.layouts_for(any_member, wanted) {
            let count_var = program.var_up_to(members.len());
            recut.push(RecutUnits { layout, count_var });
        }
        Self {
            members,
            gpus_each: any_member.gpus.len() as f64,
            kept,
            recut,
        }
    }

    /// Yields each layout that these GPUs or nodes can have, with the solver's variable for how many of them have it.
    fn layouts_with_vars(&self) -> impl Iterator<Item = (&Layout, Var)> {
        let recut = self
            .recut
            .iter()
            .map(|recut| (&recut.layout, recut.count_var));
        recut.chain(self.kept.iter().map(|kept| (kept.layout, kept.count_var)))
    }

    /// Adds and returns a solver variable for how many busy members (GPUs or nodes that run a job) must be recut. A new
    /// limit makes it at least the members that are recut plus the idle ones that are kept, minus all idle ones.
    /// Returns None, and adds nothing, if no member is busy.
    fn add_busy_recut_var(&self, program: &mut IntegerProgram, units: &[CutUnit]) -> Option<Var> {
        let idle_count = self
            .members
            .iter()
            .filter(|index| !units[**index].busy)
            .count();
        if idle_count == self.members.len() {
            return None;
        }
        let busy_recut_var = program.var_up_to(self.members.len());
        let mut idle_taken: Terms = self
            .recut
            .iter()
            .map(|recut| (recut.count_var, 1.0))
            .collect();
        for kept in self.kept.iter().filter(|kept| !kept.are_busy) {
            idle_taken.push((kept.count_var, 1.0));
        }
        idle_taken.push((busy_recut_var, -1.0));
        program.at_most(idle_taken, idle_count as f64);
        Some(busy_recut_var)
    }

    /// Turns the solver's counts into a layout for each member (a GPU or a node), and writes it at the member's index
    /// in `layout_by_unit`. To drain few nodes, the last members that can keep today's layout do so, and the new
    /// layouts go to the first of the others, idle ones first.
    ///
    /// `solution` must hold a whole number for each variable. The members' entries must be None at first, and a member
    /// that is not needed keeps its None.
    fn write_layouts(
        &self,
        solution: &[f64],
        units: &[CutUnit],
        layout_by_unit: &mut [Option<Layout>],
    ) {
        for kept in &self.kept {
            let kept_count = solution[kept.count_var] as usize;
            for &index in kept.candidates.iter().rev().take(kept_count) {
                layout_by_unit[index].clone_from(&units[index].today);
            }
        }
        let mut to_cut = self.members.clone();
        to_cut.retain(|index| layout_by_unit[*index].is_none());
        to_cut.sort_by_key(|index| units[*index].busy);
        let new_layouts = self
            .recut
            .iter()
            .flat_map(|recut| repeat_n(&recut.layout, solution[recut.count_var] as usize));
        for (index, layout) in to_cut.into_iter().zip(new_layouts) {
            layout_by_unit[index] = Some(layout.clone());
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
    /// Adds to `program` the variables and limits that say how the supply is cut to offer the `wanted` profiles. Units
    /// (GPUs or nodes) of one size and with the same limits share their variables.
    pub fn new(program: &mut IntegerProgram, supply: GpuSupply<'a>, wanted: &[ProfileId]) -> Self {
        let mut alike: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for (index, unit) in supply.units.iter().enumerate() {
            let key = (unit.gpus.len(), unit.max_instances, unit.has_one_profile);
            alike.entry(key).or_default().push(index);
        }
        let mut variables = Self {
            supply,
            groups: Vec::new(),
            // `add_group` fills in each of these sums.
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

    /// Adds a limit so that a group of interchangeable units (GPUs or nodes) gets no more layouts than it has members.
    /// Then adds the group's variables to the sums that count GPUs used, mixed Ampere GPUs, instances of each profile,
    /// GPUs changed and busy units changed.
    fn add_group(&mut self, program: &mut IntegerProgram, group: AlikeUnits<'a>) {
        let gpu = self.supply.gpu;
        let units_used = group
            .layouts_with_vars()
            .map(|(_, count_var)| (count_var, 1.0));
        program.at_most(units_used, group.members.len() as f64);
        for (layout, count_var) in group.layouts_with_vars() {
            self.gpus_used.push((count_var, group.gpus_each));
            if gpu.ampere && !layout.is_uniform(gpu) {
                self.mixed_ampere_gpus.push((count_var, group.gpus_each));
            }
            for (per_gpu, profile) in layout.profiles().into_iter().dedup_with_count() {
                self.instances[profile].push((count_var, group.gpus_each * per_gpu as f64));
            }
        }
        for recut in &group.recut {
            self.gpus_changed.push((recut.count_var, group.gpus_each));
        }
        if let Some(busy_recut_var) = group.add_busy_recut_var(program, self.supply.units) {
            self.busy_units_changed.push((busy_recut_var, 1.0));
        }
        self.groups.push(group);
    }

    /// Adds a limit for each profile, so that no more instances are `taken` than the GPUs offer. A profile of which
    /// nothing can be taken needs no limit.
    pub fn limit_instances(&self, program: &mut IntegerProgram, taken: &PerProfile<Terms>) {
        for (taken, offered) in taken.values().zip(self.instances.values()) {
            if !taken.is_empty() {
                program.at_most(taken.iter().copied().chain(scaled(offered, -1.0)), 0.0);
            }
        }
    }

    /// Returns the best solution found that uses no more GPUs than `solution`. In order of importance, it changes the
    /// fewest GPUs, recuts the fewest busy ones, mixes sizes on the fewest Ampere GPUs, and takes the smallest
    /// instances. Each step adds a limit to `program` that holds what was gained before, and keeps the solution so far
    /// if it finds no better.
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

    /// Returns the layout that a solution gives each of the supply's units (GPUs or nodes), with None for one that is
    /// not needed.
    pub fn layouts(&self, solution: &[f64]) -> Vec<Option<Layout>> {
        let units = self.supply.units;
        let mut layout_by_unit = vec![None; units.len()];
        for group in &self.groups {
            group.write_layouts(solution, units, &mut layout_by_unit);
        }
        layout_by_unit
    }
}

/// Returns the sum, over the solver's variables, of the instances' shares of a GPU. The shares are scaled to whole
/// numbers, which the solver needs in an objective.
fn size_of_instances(gpu: &Gpu, instances: &PerProfile<Terms>) -> Terms {
    let parts_of_a_gpu = f64::from(gpu.compute_slices * gpu.memory_slices);
    instances
        .iter()
        .flat_map(|(profile, count)| scaled(count, (gpu[profile].share * parts_of_a_gpu).round()))
        .collect()
}
