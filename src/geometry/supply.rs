//! One model's GPUs as variables. GPUs that are alike share theirs, so a larger fleet makes no larger program.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{
    layouts::{self, Layout},
    solver::{Budget, Program, Terms, Var, scaled, value},
};
use crate::{
    hardware::{Gpu, PerProfile, ProfileId},
    model::site::Place,
};

/// Relaxations spent on each tie-break. They are counted, not timed, so that the plan does not depend on the machine.
const TIE_BREAK_RELAXATIONS: usize = 400;

/// GPUs that are cut alike: one, a node's under Kubernetes' `single` strategy, or a pool's where the cloud cuts them.
#[derive(Debug, Clone)]
pub(super) struct Unit {
    /// Each GPU's node, and its position there.
    pub gpus: Vec<(usize, usize)>,
    /// None if its GPUs differ, or are cut in a way that the plan may not keep.
    pub today: Option<Layout>,
    pub busy: bool,
    /// The most instances that each GPU's part of the node's CPUs and RAM is enough for.
    pub max_instances: usize,
    /// Whether all its instances must have one profile.
    pub has_one_profile: bool,
    pub place: Place,
}

#[derive(Clone, Copy)]
pub(super) struct Supply<'a> {
    pub gpu: &'a Gpu,
    pub units: &'a [Unit],
    /// Profiles that may fill what is left of a cut GPU.
    pub fillers: &'a [ProfileId],
    /// False for GPUs that are made up, of which those that are not needed will never exist.
    pub is_real: bool,
}

/// Units of one size that have CPUs and RAM for equally many instances.
struct Pool {
    members: Vec<usize>,
    /// How many are cut anew in each way.
    recut: Vec<(Layout, Var)>,
    /// How many of those that are alike today are used as they are.
    kept: Vec<(Vec<usize>, Var)>,
}

pub(super) struct Offer<'a> {
    supply: Supply<'a>,
    pools: Vec<Pool>,
    /// The instances on the GPUs in use.
    capacity: PerProfile<Terms>,
    pub gpus_used: Terms,
    /// In order: GPUs changed, busy units changed, and A100s with mixed sizes.
    tie_breaks: [Terms; 3],
}

impl<'a> Supply<'a> {
    /// A node with several profiles would offer nothing under the `single` strategy, needed or not.
    pub fn must_change(&self, unit: &Unit) -> bool {
        unit.has_one_profile && unit.today.is_none()
    }

    pub fn gpus(&self) -> usize {
        self.units.iter().map(|unit| unit.gpus.len()).sum()
    }

    /// The most GPUs that one node has.
    pub fn largest_node(&self) -> usize {
        self.units
            .iter()
            .flat_map(|unit| &unit.gpus)
            .counts_by(|(node, _)| *node)
            .into_values()
            .max()
            .unwrap_or(1)
    }

    pub fn cuts(
        &self,
        wanted: &[ProfileId],
        &Unit {
            max_instances,
            has_one_profile,
            ..
        }: &Unit,
    ) -> Vec<Layout> {
        let mut cuts = match has_one_profile {
            true => wanted
                .iter()
                .flat_map(|&profile| layouts::choices(self.gpu, &[profile], &[], max_instances))
                .collect(),
            false => layouts::choices(self.gpu, wanted, self.fillers, max_instances),
        };
        cuts.extend(
            wanted
                .iter()
                .any(|profile| self.gpu[*profile].is_full())
                .then(|| Layout::whole(self.gpu)),
        );
        cuts
    }

    /// Adds the variables for offering the `wanted` profiles.
    pub fn offer(self, program: &mut Program, wanted: &[ProfileId]) -> Offer<'a> {
        let capacity = PerProfile::new(self.gpu, |_| Terms::new());
        let mut offer = Offer {
            supply: self,
            pools: Vec::new(),
            capacity,
            gpus_used: Terms::new(),
            tie_breaks: Default::default(),
        };
        let mut pools: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        self.units.iter().enumerate().for_each(|(at, unit)| {
            pools
                .entry((unit.gpus.len(), unit.max_instances, unit.has_one_profile))
                .or_default()
                .push(at)
        });
        for ((size, max_instances, _), members) in pools {
            let mut alike: BTreeMap<_, Vec<usize>> = BTreeMap::new();
            for (at, unit) in members.iter().map(|at| (*at, &self.units[*at])) {
                if let Some(today) = unit.today.as_ref().filter(|today| {
                    (today.0.len() <= max_instances || today.is_whole(self.gpu))
                        && wanted.iter().any(|p| today.count(*p) > 0)
                }) {
                    alike
                        .entry((today.profiles(), unit.busy))
                        .or_default()
                        .push(at);
                }
            }
            let pool = Pool {
                kept: alike
                    .into_values()
                    .map(|alike| (program.var(alike.len()), alike))
                    .map(|(var, alike)| (alike, var))
                    .collect(),
                recut: self
                    .cuts(wanted, &self.units[members[0]])
                    .into_iter()
                    .map(|layout| (layout, program.var(members.len())))
                    .collect(),
                members,
            };
            offer.add(program, pool, size as f64);
        }
        offer
    }
}

impl Offer<'_> {
    fn add(&mut self, program: &mut Program, pool: Pool, size: f64) {
        let Supply { gpu, units, .. } = self.supply;
        let kept = pool
            .kept
            .iter()
            .filter_map(|(alike, var)| Some((units[alike[0]].today.as_ref()?, *var)));
        let all = pool
            .recut
            .iter()
            .map(|(layout, var)| (layout, *var))
            .chain(kept)
            .collect_vec();
        program.at_most(
            all.iter().map(|(_, var)| (*var, 1.0)),
            pool.members.len() as f64,
        );
        let [changed, busy_changed, mixed] = &mut self.tie_breaks;
        for (layout, var) in all {
            self.gpus_used.push((var, size));
            mixed.extend((gpu.ampere && !layout.is_uniform(gpu)).then_some((var, size)));
            for (count, profile) in layout.profiles().into_iter().dedup_with_count() {
                self.capacity[profile].push((var, size * count as f64));
            }
        }
        changed.extend(pool.recut.iter().map(|(_, var)| (*var, size)));
        let idle = pool.members.iter().filter(|at| !units[**at].busy).count();
        if idle < pool.members.len() {
            let (beyond_idle, kept_idle) = (
                program.var(pool.members.len()),
                pool.kept.iter().filter(|(alike, _)| !units[alike[0]].busy),
            );
            let taken = pool
                .recut
                .iter()
                .map(|(_, var)| *var)
                .chain(kept_idle.map(|(_, var)| *var));
            program.at_most(
                taken.map(|var| (var, 1.0)).chain([(beyond_idle, -1.0)]),
                idle as f64,
            );
            busy_changed.push((beyond_idle, 1.0));
        }
        self.pools.push(pool);
    }

    /// Holds the instances taken of each profile within what the GPUs offer.
    pub fn limit(&self, program: &mut Program, taken: &PerProfile<Terms>) {
        for (taken, capacity) in taken
            .values()
            .zip(self.capacity.values())
            .filter(|(taken, _)| !taken.is_empty())
        {
            program.at_most(taken.iter().copied().chain(scaled(capacity, -1.0)), 0.0);
        }
    }

    /// Among solutions with no more GPUs, finds one that changes fewest, spares busy ones, keeps A100s uniform, and
    /// takes the smallest instances.
    pub fn polish(
        &self,
        program: &mut Program,
        mut solution: Vec<f64>,
        taken: &PerProfile<Terms>,
        budget: Budget,
    ) -> Vec<f64> {
        let gpu = self.supply.gpu;
        let parts = f64::from(gpu.compute_slices * gpu.memory_slices);
        let size: Terms = taken
            .iter()
            .flat_map(|(profile, taken)| scaled(taken, (gpu[profile].share * parts).round()))
            .collect();
        let mut settled = &self.gpus_used;
        for objective in self
            .tie_breaks
            .iter()
            .chain([&size])
            .filter(|objective| !objective.is_empty())
        {
            program.at_most(settled.clone(), value(settled, &solution));
            let found = program.minimise(
                objective,
                Some(solution.clone()),
                Budget {
                    relaxations: TIE_BREAK_RELAXATIONS,
                    ..budget
                },
            );
            (solution, settled) = (found.best.unwrap_or(solution), objective);
        }
        solution
    }

    /// The layout of each unit that is in use. Units are cut in the order of their nodes, so that few nodes are drained.
    pub fn layouts(&self, solution: &[f64]) -> Vec<Option<Layout>> {
        let units = self.supply.units;
        let mut layouts = vec![None; units.len()];
        for pool in &self.pools {
            for at in pool
                .kept
                .iter()
                .flat_map(|(alike, var)| alike.iter().rev().take(solution[*var] as usize))
            {
                layouts[*at].clone_from(&units[*at].today);
            }
            let free = pool
                .members
                .iter()
                .filter(|at| layouts[**at].is_none())
                .sorted_by_key(|at| units[**at].busy)
                .collect_vec();
            let cuts = pool
                .recut
                .iter()
                .flat_map(|(layout, var)| std::iter::repeat_n(layout, solution[*var] as usize));
            free.into_iter()
                .zip(cuts)
                .for_each(|(at, layout)| layouts[*at] = Some(layout.clone()));
        }
        layouts
    }
}
