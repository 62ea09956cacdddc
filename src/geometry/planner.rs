//! Solves each GPU model's demand in turn, and writes the result into one plan.

use std::time::Instant;

use itertools::Itertools;

use super::{
    Batch, Demand, MAX_COUNT, Need, Purpose, Rules,
    layouts::Layout,
    packing::{self, Packing},
    queue,
    solver::Budget,
    supply::{Supply, Unit},
    units,
};
use crate::{
    error::{Error, Result},
    hardware::{Catalog, FULL, Gpu, ProfileId},
    model::{
        fleet::{self, Node},
        plan::{
            Assignment, MigStrategy, Plan, PlannedGpu, PlannedInstance, PlannedNode, QueueFinish, QueuedJobs, Today,
            Unplaced,
        },
    },
};

/// With no `fleet`, it uses as few new GPUs as it can.
pub(crate) fn plan(
    catalog: &Catalog,
    demands: Vec<(Gpu, Demand)>,
    fleet: Option<&[Node]>,
    rules: &Rules,
) -> Result<Plan> {
    let nodes = fleet.unwrap_or_default().iter().map(|node| as_it_is(catalog, node)).collect::<Result<_>>()?;
    let mut planner = Planner { plan: Plan { nodes, gap: Some(0.0), ..Plan::default() }, rules, fleet };
    let (deadline, models) = (Instant::now() + rules.time_limit, demands.len());
    for (done, (gpu, demand)) in demands.into_iter().enumerate() {
        let share_of_time = deadline.saturating_duration_since(Instant::now()) / (models - done) as u32;
        planner.add(
            &gpu,
            demand,
            Budget { deadline: Instant::now() + share_of_time, relaxations: usize::MAX, must_answer: true },
        )?;
    }
    let mut plan = planner.plan;
    let count = |test: fn(&PlannedGpu) -> bool| plan.gpus().filter(|gpu| test(gpu)).count();
    (plan.gpus_used, plan.gpus_reserved, plan.gpus_changed) =
        (count(|gpu| gpu.used), count(|gpu| gpu.reserved), count(|gpu| gpu.changed));
    plan.optimal = plan.gap == Some(0.0);
    plan.drain = plan
        .nodes
        .iter()
        .filter(|node| fleet.is_some() && node.gpus.iter().any(|gpu| gpu.changed))
        .map(|node| node.name.clone())
        .collect();
    let has_one_profile = |node: &PlannedNode| {
        node.gpus.iter().all(|gpu| !gpu.profiles().is_empty())
            && node.gpus.iter().flat_map(PlannedGpu::profiles).all_equal()
    };
    plan.mig_strategy = if plan.gpus().all(|gpu| !gpu.mig_enabled) {
        MigStrategy::None
    } else if plan.nodes.iter().all(has_one_profile) {
        MigStrategy::Single
    } else {
        MigStrategy::Mixed
    };
    Ok(plan)
}

fn spare_instances(gpu: &Gpu, layout: &Layout) -> Vec<PlannedInstance> {
    let instances = layout.0.iter().filter(|(profile, _)| *profile != gpu.whole());
    instances
        .map(|&(profile, start)| PlannedInstance {
            profile: gpu[profile].name.to_string(),
            start,
            assignment: Assignment::default(),
            spare: true,
        })
        .collect()
}

fn as_it_is(catalog: &Catalog, node: &Node) -> Result<PlannedNode> {
    let gpus = node.gpus.iter().map(|own| {
        let instances = match catalog.get(&own.model) {
            Some(gpu) if own.mig_enabled => {
                units::today(gpu, own).map(|layout| spare_instances(gpu, &layout)).ok_or_else(|| {
                    let names = own.instances.iter().map(|(name, _)| name).join(", ");
                    Error::Input(format!("node {:?}, GPU {}: {} cannot hold {names}", node.name, own.index, own.model))
                })?
            }
            _ => Vec::new(),
        };
        let (index, model, mig_enabled, assignment) =
            (own.index, own.model.clone(), own.mig_enabled, Assignment::default());
        Ok(PlannedGpu {
            index,
            model,
            mig_enabled,
            used: false,
            reserved: false,
            changed: false,
            assignment,
            instances,
            today: None,
        })
    });
    Ok(PlannedNode {
        name: node.name.clone(),
        cpus: node.cpus,
        memory_mib: node.memory_mib,
        gpus: gpus.collect::<Result<_>>()?,
    })
}

impl From<Purpose> for Assignment {
    fn from(Purpose { workload, setting, .. }: Purpose) -> Self {
        Self {
            workload,
            batch_size: setting.and_then(|s| s.batch_size),
            clients: setting.map(|s| s.clients),
            sharing: setting.and_then(|s| s.sharing),
        }
    }
}

struct Planner<'a> {
    plan: Plan,
    rules: &'a Rules,
    fleet: Option<&'a [Node]>,
}

impl Planner<'_> {
    fn widen_gap(&mut self, found: f64, least: Option<f64>) {
        let gap = least.map(|least| if found > least { 1.0 - least / found } else { 0.0 });
        self.plan.gap = self.plan.gap.zip(gap).map(|(a, b)| a.max(b));
    }

    fn add(&mut self, gpu: &Gpu, demand: Demand, budget: Budget) -> Result<()> {
        let rules = self.rules;
        let fillers = gpu.ids().filter(|id| gpu[*id].is_plain() && gpu.is_among(*id, &rules.profiles)).collect_vec();
        let at_hand = self.fleet.map(|nodes| units::units(gpu, nodes, rules));
        let supply = Supply {
            gpu,
            units: at_hand.as_deref().unwrap_or_default(),
            fillers: &fillers,
            one_profile_each: rules.single,
        };
        let mut needs = match demand {
            Demand::Needs(needs) => needs,
            Demand::Queue(batches) => self.schedule(supply, &batches, budget)?,
        };
        let purpose = Purpose { reserved: true, ..Purpose::default() };
        needs.insert(0, Need::Instances { count: rules.reserve, profiles: vec![gpu.whole()], purpose });
        needs.retain(|need| need.least_instances() > 0);
        let instances = needs.iter().map(Need::least_instances).fold(0, usize::saturating_add);
        if instances > MAX_COUNT {
            return Err(Error::Usage(format!("the demand is for {instances} instances; the limit is {MAX_COUNT}")));
        }
        if let Some(profile) =
            needs.iter().flat_map(Need::profiles).map(|at| &gpu[at]).find(|p| !p.is_full() && p.starts.is_empty())
        {
            return Err(Error::Input(format!(
                "the placements of {} on {} are not known; add them with --catalog",
                profile.name, gpu.name
            )));
        }

        let new_units = || units::unlimited(instances, rules.gpus_per_node, rules.single);
        let units = at_hand.clone().unwrap_or_else(new_units);
        let packing = packing::pack(Supply { units: &units, ..supply }, &needs, budget);
        let mut least_gpus = packing.least_gpus;
        if units.iter().any(|unit| unit.max_instances < gpu.compute_slices as usize) {
            // An uneven spread of CPUs might do better, but never better than having enough of them.
            let fed = units.iter().map(|unit| Unit { max_instances: usize::MAX, ..unit.clone() }).collect_vec();
            let free = packing::pack(Supply { units: &fed, ..supply }, &needs, budget);
            least_gpus = if free.unplaced == packing.unplaced { free.least_gpus } else { None };
            if least_gpus != Some(packing.gpus) {
                self.plan.notes.push(format!(
                    "CPUs or RAM limit the instances on {}. Each node's are spread evenly over its GPUs",
                    gpu.name
                ));
            }
        }
        self.widen_gap(packing.gpus as f64, least_gpus.map(|least| least as f64));
        self.note_unplaced(supply, &needs, &packing, &new_units, budget);
        self.apply(gpu, &units, packing);
        Ok(())
    }

    fn schedule(&mut self, supply: Supply, batches: &[Batch], budget: Budget) -> Result<Vec<Need>> {
        let gpu = supply.gpu;
        // The reserve is best taken from GPUs that are whole already.
        let by_use =
            supply.units.iter().sorted_by_key(|unit| !unit.today.as_ref().is_some_and(|today| today.is_whole(gpu)));
        let mut reserved = 0;
        let units = by_use.skip_while(|unit| {
            reserved += unit.gpus.len();
            reserved - unit.gpus.len() < self.rules.reserve
        });
        let units = units.cloned().collect_vec();
        let supply = Supply { units: &units, ..supply };
        let schedule = queue::schedule(supply, batches, budget).ok_or_else(|| {
            Error::Input(format!(
                "the {} GPUs at hand cannot offer every workload in the queue a profile; give more",
                gpu.name
            ))
        })?;
        let whole = |batch: &Batch| (batch.count, batch.whole_gpu_seconds);
        let on_whole_gpus = queue::finish(supply.gpus(), batches.iter().map(whole));
        self.widen_gap(schedule.finish_s, Some(schedule.least_finish_s * (1.0 + queue::PRECISION)));
        let queue = self.plan.queue.get_or_insert_with(QueueFinish::default);
        queue.jobs += batches.iter().map(|batch| batch.count).sum::<usize>();
        (queue.finish_s, queue.finish_on_whole_gpus_s) =
            (queue.finish_s.max(schedule.finish_s), queue.finish_on_whole_gpus_s.max(on_whole_gpus));
        queue.split.extend(schedule.jobs.into_iter().map(|(batch, profile, jobs)| QueuedJobs {
            workload: batches[batch].workload.clone(),
            gpu: gpu.name.to_string(),
            profile: gpu[profile].name.to_string(),
            jobs,
        }));
        Ok(schedule.needs)
    }

    fn note_unplaced(
        &mut self,
        supply: Supply,
        needs: &[Need],
        packing: &Packing,
        new_units: &dyn Fn() -> Vec<Unit>,
        budget: Budget,
    ) {
        let gpu = supply.gpu;
        for (need, &count) in needs.iter().zip(&packing.unplaced).filter(|(_, count)| **count > 0) {
            let (workload, left) = match need {
                Need::Instances { purpose, profiles, .. } => {
                    (purpose.workload.clone(), profiles.first().map(|profile| (*profile, count)))
                }
                Need::Service { workload, rate, replicas } => {
                    let sets = replicas.iter().map(|replica| (replica.profile, replica.count_for(*rate)));
                    let share = |(profile, count): &(ProfileId, usize)| gpu[*profile].share * *count as f64;
                    (Some(workload.clone()), sets.min_by(|a, b| share(a).total_cmp(&share(b))))
                }
            };
            let (profile, count) =
                (left.map(|(at, _)| gpu[at].name.to_string()), left.map_or(count, |(_, count)| count));
            self.plan.unplaced.push(Unplaced { gpu: gpu.name.to_string(), workload, profile, count });
        }
        if self.fleet.is_some() && packing.unplaced.iter().any(|count| *count > 0) {
            // New GPUs are taken to come with nodes like those of today's that have the most CPUs and RAM.
            let max_instances = supply.units.iter().map(|unit| unit.max_instances).max().unwrap_or(usize::MAX).max(1);
            let units = new_units().into_iter().map(|unit| Unit { max_instances, ..unit }).collect_vec();

            let all = packing::pack(Supply { units: &units, ..supply }, needs, budget);
            let helps = all.unplaced.iter().sum::<usize>() < packing.unplaced.iter().sum();
            self.plan.more_gpus_needed += all.gpus.saturating_sub(supply.gpus()).max(helps.into());
        }
    }

    fn apply(&mut self, gpu: &Gpu, units: &[Unit], Packing { layouts, mut purposes, .. }: Packing) {
        let cut = units.iter().zip(&layouts).filter_map(|(unit, layout)| Some((unit, layout.as_ref()?)));
        let cut = cut.flat_map(|(unit, layout)| unit.gpus.iter().map(move |place| (*place, layout))).collect_vec();
        let first_node = if self.fleet.is_some() { 0 } else { self.plan.nodes.len() };
        if self.fleet.is_none() {
            let nodes =
                fleet::uniform(&gpu.name, cut.len(), self.rules.gpus_per_node).into_iter().zip(first_node + 1..);
            let nodes = nodes.map(|(node, number)| Node { name: format!("node-{number}"), ..node });
            self.plan.nodes.extend(nodes.filter_map(|node| as_it_is(&Catalog::default(), &node).ok()));
        }
        gpu.ids().for_each(|profile| purposes[profile].reverse());
        for ((node, position), layout) in cut {
            let own = &mut self.plan.nodes[first_node + node].gpus[position];
            let profiles = layout.0.iter().map(|(profile, _)| gpu[*profile].name.as_str());
            if !profiles.sorted().eq(own.profiles().into_iter().sorted()) {
                let instances = std::mem::replace(&mut own.instances, spare_instances(gpu, layout));
                own.today = Some(Today { mig_enabled: own.mig_enabled, instances });
                (own.changed, own.mig_enabled) = (true, !layout.is_whole(gpu));
            }
            let mut take = |name: &str| purposes[gpu.id(name)?].pop();
            if let Some(purpose) = (!own.mig_enabled).then(|| take(FULL)).flatten() {
                (own.reserved, own.used, own.assignment) = (purpose.reserved, !purpose.reserved, purpose.into());
            }
            for instance in &mut own.instances {
                if let Some(purpose) = take(&instance.profile) {
                    (instance.spare, instance.assignment, own.used) = (false, purpose.into(), true);
                }
            }
        }
    }
}
