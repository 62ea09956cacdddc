//! Solves each GPU model's demand in turn, and writes the result into one plan.

use itertools::Itertools;

use super::{
    Batch, Demand, GPUS_PER_NODE, MAX_COUNT, Need, Purpose, Rules,
    from_history::Replays,
    layouts::Layout,
    nodes,
    packing::{self, Packing},
    queue,
    solver::Budget,
    supply::{Supply, Unit},
    units,
};
use crate::{
    error::{Error, Result},
    hardware::{Catalog, Gpu, ProfileId},
    model::{
        plan::{MigStrategy, Plan, PlannedGpu, PlannedNode, QueueFinish, QueuedJobs, Unplaced},
        site::{self, Node},
    },
};

/// With no `fleet`, it uses as few new GPUs as it can.
pub(crate) fn plan(
    catalog: &Catalog,
    demands: Vec<(Gpu, Demand)>,
    fleet: Option<&[Node]>,
    rules: &Rules,
) -> Result<Plan> {
    let nodes = fleet
        .unwrap_or_default()
        .iter()
        .map(|node| nodes::as_it_is(catalog, node))
        .collect();
    let plan = Plan {
        nodes,
        gap: Some(0.0),
        ..Plan::default()
    };
    let mut planner = Planner {
        plan,
        rules,
        fleet,
        replays: Replays::default(),
    };
    let models = demands.len();
    for (done, (gpu, demand)) in demands.into_iter().enumerate() {
        let deadline = rules.deadline.first_of(models - done);
        planner.add(
            &gpu,
            demand,
            Budget {
                deadline,
                relaxations: usize::MAX,
                must_answer: true,
            },
        )?;
    }
    let mut plan = planner.plan;
    let count = |test: fn(&PlannedGpu) -> bool| plan.gpus().filter(|gpu| test(gpu)).count();
    (plan.gpus_used, plan.gpus_reserved, plan.gpus_changed) = (
        count(|gpu| gpu.used),
        count(|gpu| gpu.reserved),
        count(|gpu| gpu.changed),
    );
    let site = rules.decisions.context.site;
    plan.site_before = site.before(&plan.nodes, rules.single);
    plan.site_after = site.after(&plan.nodes, rules.single);
    plan.optimal = plan.gap == Some(0.0);
    plan.mig_strategy = strategy(
        &plan,
        rules.single || fleet.is_some_and(|nodes| nodes.iter().all(|node| node.has_one_profile)),
    );
    plan.replay = planner.replays.comparison(
        plan.gpus_used,
        plan.gpus_changed > 0 && rules.proposal.is_none(),
    );
    Ok(plan)
}

/// `single` only if it was asked for or is in use, and every node suits it.
fn strategy(plan: &Plan, is_single: bool) -> MigStrategy {
    if plan.gpus().all(|gpu| !gpu.mig_enabled) {
        MigStrategy::None
    } else if is_single && plan.nodes.iter().all(PlannedNode::has_one_profile) {
        MigStrategy::Single
    } else {
        MigStrategy::Mixed
    }
}

pub(super) struct Planner<'a> {
    pub plan: Plan,
    pub rules: &'a Rules<'a>,
    pub fleet: Option<&'a [Node]>,
    pub replays: Replays,
}

impl Planner<'_> {
    fn widen_gap(&mut self, found: f64, least: Option<f64>) {
        let gap = least.map(|least| {
            if found > least {
                1.0 - least / found
            } else {
                0.0
            }
        });
        self.plan.gap = self.plan.gap.zip(gap).map(|(a, b)| a.max(b));
    }

    /// Puts the reserve before `needs`, and refuses what cannot be planned.
    pub(super) fn with_reserve(&self, gpu: &Gpu, mut needs: Vec<Need>) -> Result<Vec<Need>> {
        let purpose = Purpose {
            reserved: true,
            ..Purpose::default()
        };
        needs.insert(
            0,
            Need::Instances {
                count: self.rules.reserve,
                profiles: vec![gpu.whole()],
                purpose,
            },
        );
        needs.retain(|need| need.least_instances() > 0);
        let instances = least_instances(&needs);
        if instances > MAX_COUNT {
            return Err(Error::Usage(format!(
                "the demand is for {instances} instances; the limit is {MAX_COUNT}"
            )));
        }
        match needs
            .iter()
            .flat_map(Need::profiles)
            .find(|profile| !gpu[*profile].can_be_placed())
        {
            Some(profile) => Err(Error::Input(format!(
                "the placements of {} on {} are not known; add them with --catalog",
                gpu[profile].name, gpu.name
            ))),
            None => Ok(needs),
        }
    }

    fn add(&mut self, gpu: &Gpu, demand: Demand, budget: Budget) -> Result<()> {
        let rules = self.rules;
        let fillers = gpu
            .ids()
            .filter(|id| gpu[*id].is_plain() && gpu.is_among(*id, &rules.profiles))
            .collect_vec();
        let at_hand = self.fleet.map(|nodes| units::units(gpu, nodes, rules));
        let units = at_hand.as_deref().unwrap_or_default();
        let supply = Supply {
            gpu,
            units,
            fillers: &fillers,
            is_real: self.fleet.is_some(),
        };
        let needs = match demand {
            Demand::Needs(needs) => needs,
            Demand::Queue(batches) => self.schedule(supply, &batches, budget)?,
            Demand::History(past) => return self.add_history(supply, past, budget),
        };
        self.place(supply, &self.with_reserve(gpu, needs)?, budget);
        Ok(())
    }

    fn place(&mut self, supply: Supply, needs: &[Need], budget: Budget) {
        let (gpu, rules, instances) = (supply.gpu, self.rules, least_instances(needs));
        let new_units = || units::unlimited(instances, GPUS_PER_NODE, rules.single);
        let units = if self.fleet.is_some() {
            supply.units.to_vec()
        } else {
            new_units()
        };
        // The rest of the time is for finding out what is missing.
        let first = Budget {
            deadline: budget
                .deadline
                .first_of(1 + usize::from(self.fleet.is_some())),
            ..budget
        };
        let packing = packing::pack(
            Supply {
                units: &units,
                ..supply
            },
            needs,
            first,
        );
        let mut least_gpus = packing.least_gpus;
        if units
            .iter()
            .any(|unit| unit.max_instances < gpu.compute_slices as usize)
        {
            // An uneven spread of CPUs might do better, but never better than having enough of them.
            let fed = units
                .iter()
                .map(|unit| Unit {
                    max_instances: usize::MAX,
                    ..unit.clone()
                })
                .collect_vec();
            let free = packing::pack(
                Supply {
                    units: &fed,
                    ..supply
                },
                needs,
                budget,
            );
            least_gpus = if free.unplaced == packing.unplaced {
                free.least_gpus
            } else {
                None
            };
            if least_gpus != Some(packing.gpus) {
                self.plan.notes.push(format!(
                    "CPUs or RAM limit the instances on {}. Each node's are spread evenly over its GPUs",
                    gpu.name
                ));
            }
        }
        self.widen_gap(packing.gpus as f64, least_gpus.map(|least| least as f64));
        self.note_unplaced(gpu, needs, &packing);
        if self.fleet.is_some() && packing.unplaced.iter().any(|count| *count > 0) {
            self.note_missing_gpus(supply, needs, packing.unplaced.iter().sum(), budget);
        }
        self.apply(
            Supply {
                units: &units,
                ..supply
            },
            packing,
        );
    }

    fn schedule(&mut self, supply: Supply, batches: &[Batch], budget: Budget) -> Result<Vec<Need>> {
        let gpu = supply.gpu;
        // The reserve is best taken from GPUs that are whole already.
        let by_use = supply
            .units
            .iter()
            .sorted_by_key(|unit| !unit.today.as_ref().is_some_and(|today| today.is_whole(gpu)));
        let mut reserved = 0;
        let units = by_use.skip_while(|unit| {
            reserved += unit.gpus.len();
            reserved - unit.gpus.len() < self.rules.reserve
        });
        let units = units.cloned().collect_vec();
        let supply = Supply {
            units: &units,
            ..supply
        };
        let schedule = queue::schedule(supply, batches, budget).ok_or_else(|| {
            Error::Input(format!(
                "the {} GPUs at hand cannot offer every workload in the queue a profile; give more",
                gpu.name
            ))
        })?;
        let whole = |batch: &Batch| (batch.count, batch.whole_gpu_seconds);
        let on_whole_gpus = queue::finish(supply.gpus(), batches.iter().map(whole));
        self.widen_gap(
            schedule.finish_s,
            Some(schedule.least_finish_s * (1.0 + queue::PRECISION)),
        );
        let queue = self.plan.queue.get_or_insert_with(QueueFinish::default);
        queue.jobs += batches.iter().map(|batch| batch.count).sum::<usize>();
        (queue.finish_s, queue.finish_on_whole_gpus_s) = (
            queue.finish_s.max(schedule.finish_s),
            queue.finish_on_whole_gpus_s.max(on_whole_gpus),
        );
        queue.split.extend(
            schedule
                .jobs
                .into_iter()
                .map(|(batch, profile, jobs)| QueuedJobs {
                    workload: batches[batch].workload.clone(),
                    gpu: gpu.name.to_string(),
                    profile: gpu[profile].name.to_string(),
                    jobs,
                }),
        );
        Ok(schedule.needs)
    }

    pub(super) fn note_unplaced(&mut self, gpu: &Gpu, needs: &[Need], packing: &Packing) {
        for (need, &count) in needs
            .iter()
            .zip(&packing.unplaced)
            .filter(|(_, count)| **count > 0)
        {
            let (workload, left) = match need {
                Need::Instances {
                    purpose, profiles, ..
                } => (
                    purpose.workload.clone(),
                    profiles.first().map(|profile| (*profile, count)),
                ),
                Need::Service {
                    workload,
                    rate,
                    replicas,
                } => {
                    let sets = replicas
                        .iter()
                        .map(|replica| (replica.profile, replica.count_for(*rate)));
                    let share =
                        |(profile, count): &(ProfileId, usize)| gpu[*profile].share * *count as f64;
                    (
                        Some(workload.clone()),
                        sets.min_by(|a, b| share(a).total_cmp(&share(b))),
                    )
                }
            };
            let (profile, count) = (
                left.map(|(at, _)| gpu[at].name.to_string()),
                left.map_or(count, |(_, count)| count),
            );
            self.plan.unplaced.push(Unplaced {
                gpu: gpu.name.to_string(),
                workload,
                profile,
                count,
            });
        }
    }

    /// New GPUs are taken to come with nodes like those of today's that have the most CPUs and RAM.
    pub(super) fn note_missing_gpus(
        &mut self,
        supply: Supply,
        needs: &[Need],
        unplaced: usize,
        budget: Budget,
    ) {
        let max_instances = supply
            .units
            .iter()
            .map(|unit| unit.max_instances)
            .max()
            .unwrap_or(usize::MAX)
            .max(1);
        let units = units::unlimited(least_instances(needs), GPUS_PER_NODE, self.rules.single);
        let units = units
            .into_iter()
            .map(|unit| Unit {
                max_instances,
                ..unit
            })
            .collect_vec();
        let all = packing::pack(
            Supply {
                units: &units,
                ..supply
            },
            needs,
            budget,
        );
        let helps = all.unplaced.iter().sum::<usize>() < unplaced;
        self.plan.more_gpus_needed += all.gpus.saturating_sub(supply.gpus()).max(helps.into());
    }

    /// Adds made-up nodes to the plan. Returns the place of the first.
    pub(super) fn add_nodes(&mut self, new: &[Node]) -> usize {
        let first = self.plan.nodes.len();
        let named = new.iter().zip(first + 1..).map(|(node, number)| Node {
            name: format!("node-{number}"),
            ..node.clone()
        });
        self.plan
            .nodes
            .extend(named.map(|node| nodes::as_it_is(&Catalog::default(), &node)));
        first
    }

    fn apply(
        &mut self,
        supply: Supply,
        Packing {
            mut layouts,
            purposes,
            gpus,
            ..
        }: Packing,
    ) {
        let (gpu, units, mut first) = (supply.gpu, supply.units, 0);
        if self.fleet.is_none() {
            first = self.add_nodes(&site::uniform(&gpu.name, gpus, GPUS_PER_NODE));
        } else {
            let unsuited = units
                .iter()
                .zip(&mut layouts)
                .filter(|(unit, layout)| supply.must_change(unit) && layout.is_none());
            unsuited.for_each(|(_, layout)| *layout = Some(Layout::whole(gpu)));
        }
        nodes::apply(
            &mut self.plan.nodes[first..],
            gpu,
            units,
            &layouts,
            purposes,
        );
    }
}

pub(super) fn least_instances(needs: &[Need]) -> usize {
    needs
        .iter()
        .map(Need::least_instances)
        .fold(0, usize::saturating_add)
}
