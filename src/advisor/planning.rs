//! Turns a demand, a queue or a history into a plan.

use std::{collections::BTreeMap, time::Duration};

use itertools::Itertools;

use super::{
    Advisor, Query, Selection,
    plan_query::{PlanQuery, Strategy},
    proof,
    workloads::Planned,
};
use crate::{
    Verdict,
    error::{Error, Result},
    geometry::{self, Demand, MAX_COUNT, Need, Purpose, Rules, arrivals},
    hardware::{Clues, Gpu},
    model::{
        Run,
        display::{show_count, show_number},
        fleet::{self, Node},
        plan::Plan,
    },
    tuning::{Options, PUBLISHED_SLOWDOWN},
};

/// What to plan for.
pub(crate) enum Wanted<'a> {
    /// So many instances of each profile.
    Counts(Vec<(String, usize)>),
    /// So many jobs of each workload in the runs.
    Queue(Vec<(String, usize)>, &'a [Run]),
    /// The jobs in the runs, as they came.
    History(&'a [Run]),
}

/// Each GPU model, with the workloads on it.
pub(super) type ByModel<'a> = Vec<(Gpu, Vec<Planned<'a>>)>;

fn rules(query: &Query, how: &PlanQuery, runs: &[Run]) -> Rules {
    let mean = |read: fn(&Run) -> Option<f64>| {
        let each = runs
            .iter()
            .filter_map(|run| Some(read(run)? / f64::from(run.devices())))
            .sorted_by(f64::total_cmp)
            .collect_vec();
        Some(each.iter().sum::<f64>() / each.len() as f64).filter(|mean| *mean > 0.0)
    };
    Rules {
        single: how.strategy == Some(Strategy::Single),
        profiles: query.profiles.clone(),
        reserve: how.reserve.unwrap_or(0),
        cpus_each: how.cpus_per_slice.or(mean(|run| run.cpus.get())).or(Some(1.0)),
        memory_mib_each: how.memory_per_slice.or(mean(|run| run.host_memory_mib.get())),
        gpus_per_node: how.gpus_per_node.unwrap_or(8),
        has_wide_jobs: runs.iter().any(Run::spans_gpus),
        time_limit: how.time_limit.unwrap_or(Duration::from_secs(10)),
    }
}

/// The GPUs at hand: those listed, or those of `--gpus`.
fn at_hand(listed: Option<Vec<Node>>, how: &PlanQuery, rules: &Rules, models: &[&Gpu]) -> Result<Option<Vec<Node>>> {
    match (how.gpus, models) {
        (None, _) => Ok(listed),
        (Some(count), [gpu]) => Ok(Some(fleet::uniform(&gpu.name, count, rules.gpus_per_node))),
        _ => Err(Error::Usage(format!(
            "the demand is for {}; choose one with --gpu, or list the fleet with --nodes",
            models.iter().map(|gpu| &gpu.name).join(" and ")
        ))),
    }
}

impl Advisor {
    pub fn plan(&self, wanted: Wanted, listed: Option<Vec<Node>>, query: &Query, how: &PlanQuery) -> Result<Plan> {
        let (runs, queue) = match wanted {
            Wanted::Counts(counts) => {
                let (demands, rules) = (self.counted(&counts, listed.as_deref(), query)?, rules(query, how, &[]));
                let fleet = at_hand(listed, how, &rules, &demands.iter().map(|(gpu, _)| gpu).collect_vec())?;
                return geometry::plan(&self.catalog, demands, fleet.as_deref(), &rules);
            }
            Wanted::Queue(queue, runs) => (runs, Some(queue)),
            Wanted::History(runs) => (runs, None),
        };
        let (selection, rules, mut notes) = (self.select(runs, query)?, rules(query, how, runs), Vec::new());
        let mut by_model = self.planned(&selection, &mut notes);
        if let Some(nodes) = &listed {
            let is_there = |gpu: &Gpu| nodes.iter().flat_map(|node| &node.gpus).any(|own| own.model == gpu.name);
            let absent = by_model.extract_if(.., |(gpu, _)| !is_there(gpu));
            notes.extend(absent.map(|(gpu, workloads)| {
                format!(
                    "The fleet has no {}, so its {} are left out",
                    gpu.name,
                    show_count(workloads.len(), "workload")
                )
            }));
        }
        let part = how.percentile.unwrap_or(95.0) / 100.0;
        let demands = match &queue {
            Some(queue) => queued(&mut by_model, queue, &mut notes)?,
            None => concurrent(&mut by_model, part, &mut notes),
        };
        if demands.is_empty() {
            return Err(Error::NotFound(["there is nothing to plan for".into()].into_iter().chain(notes).join(". ")));
        }
        let fleet = at_hand(listed, how, &rules, &demands.iter().map(|(gpu, _)| gpu).collect_vec())?;
        if queue.is_some() && fleet.is_none() {
            return Err(Error::Usage("a queue needs the GPUs at hand; give --gpus or --nodes".into()));
        }
        let mut plan = geometry::plan(&self.catalog, demands, fleet.as_deref(), &rules)?;
        plan.notes.extend(notes);
        plan.request_changes = proof::request_changes(&plan, &by_model);
        plan.cautions = proof::wide_jobs_at_risk(&plan, &by_model);
        plan.replay = queue
            .is_none()
            .then(|| proof::replay(&plan, &by_model, fleet.is_some(), part, how.gpu_hour_price))
            .flatten();
        Ok(plan)
    }

    fn counted(&self, counts: &[(String, usize)], fleet: Option<&[Node]>, query: &Query) -> Result<Vec<(Gpu, Demand)>> {
        let models = fleet
            .iter()
            .copied()
            .flatten()
            .flat_map(|node| &node.gpus)
            .map(|gpu| gpu.model.as_str())
            .unique()
            .collect_vec();
        let mut needs: BTreeMap<_, Vec<Need>> = BTreeMap::new();
        for (name, count) in counts {
            let on = |model| {
                self.catalog
                    .resolve("", name, Clues { model, ..Clues::default() })
                    .map_err(|e| Error::Usage(format!("the demand for {name:?}: {e}")))
            };
            let to_choose_from = if query.gpu.is_none() { &models[..] } else { &[] };
            let possible = to_choose_from.iter().filter_map(|model| on(Some(model)).ok()).unique().collect_vec();
            let (model, profile) = match &possible[..] {
                [] => on(query.gpu.as_deref().or(models.first().copied()))?,
                [only] => only.clone(),
                [(first, _), ..] => {
                    return Err(Error::Usage(format!(
                        "several of the fleet's models have {name}; write {first}:{name}, or give --gpu"
                    )));
                }
            };
            let gpu = self
                .catalog
                .get(&model)
                .ok_or_else(|| Error::Usage(format!("the catalog has no {model:?}; see --catalog")))?;
            let profiles =
                vec![gpu.id(&profile).ok_or_else(|| Error::Usage(format!("{model} has no profile {name:?}")))?];
            needs.entry(model).or_default().push(Need::Instances {
                count: *count,
                profiles,
                purpose: Purpose::default(),
            });
        }
        Ok(needs.into_iter().map(|(model, needs)| (self.gpu(&model), Demand::Needs(needs))).collect())
    }

    fn planned<'a>(&self, selection: &'a Selection, notes: &mut Vec<String>) -> ByModel<'a> {
        let options = Options { among_neighbours: true, ..selection.options.clone() };
        let advice = self.advise_all(selection, &options);
        let allowed_for = advice.iter().filter(|advice| advice.allows_for_neighbours).count();
        if allowed_for > 0 {
            let (workloads, percent) = (show_count(allowed_for, "workload"), 100.0 * (PUBLISHED_SLOWDOWN - 1.0));
            notes.push(format!("The plan allows for busy neighbours slowing {workloads} by up to {percent:.0}%, as published; `--confidence 0.5` does not"));
        }
        let mut by_model: BTreeMap<&str, Vec<Planned>> = BTreeMap::new();
        for (advice, runs) in advice.into_iter().zip(&selection.groups) {
            let model = runs[0].gpu.as_str();
            match Planned::new(&selection.tuners[model].gpu, advice, runs) {
                Some(planned) => by_model.entry(model).or_default().push(planned),
                None => notes.push(format!("{:?} is left out, since it has no one known profile", runs[0].workload)),
            }
        }
        by_model.into_iter().map(|(model, workloads)| (self.gpu(model), workloads)).collect()
    }
}

/// A workload that ran on several models is queued on the one with most of its runs.
fn queued(by_model: &mut ByModel, queue: &[(String, usize)], notes: &mut Vec<String>) -> Result<Vec<(Gpu, Demand)>> {
    let jobs = queue.iter().fold(0, |sum: usize, (_, count)| sum.saturating_add(*count));
    if jobs > MAX_COUNT {
        return Err(Error::Usage(format!("the queue has {jobs} jobs; the limit is {MAX_COUNT}")));
    }
    let mut batches: BTreeMap<usize, Vec<_>> = BTreeMap::new();
    let counts = queue.iter().map(|(name, count)| (name, *count)).into_grouping_map().sum();
    for (name, count) in counts.into_iter().filter(|(_, count)| *count > 0).sorted() {
        let known = by_model.iter().enumerate().filter_map(|(at, (gpu, workloads))| {
            let workload = workloads.iter().find(|workload| workload.advice.workload == *name)?;
            Some((workload.runs.len(), at, workload.batch(gpu, count)?))
        });
        let (_, at, batch) = known.max_by_key(|found| found.0).ok_or_else(|| {
            Error::Input(format!("the queue's {name:?} has no runs with a duration on one device of the GPUs at hand"))
        })?;
        batches.entry(at).or_default().push(batch);
    }
    for (at, (_, workloads)) in by_model.iter_mut().enumerate() {
        workloads.retain(|workload| {
            batches.get(&at).into_iter().flatten().any(|batch| batch.workload == workload.advice.workload)
        });
        for advice in workloads.iter().map(|workload| &workload.advice).filter(|a| a.verdict == Verdict::NoFit) {
            let why = advice.reasons.first().map_or("", |reason| &reason.message);
            notes.push(format!("{:?} is planned on its closest profile, but none qualifies: {why}", advice.workload));
        }
    }
    Ok(batches.into_iter().map(|(at, batches)| (by_model[at].0.clone(), Demand::Queue(batches))).collect())
}

/// Services get their rate, dated jobs enough instances for those that overlap, and undated ones an instance each.
fn concurrent(by_model: &mut ByModel, part: f64, notes: &mut Vec<String>) -> Vec<(Gpu, Demand)> {
    let has_services =
        by_model.iter().any(|(gpu, workloads)| workloads.iter().any(|workload| workload.service_need(gpu).is_some()));
    let (mut demands, mut undated, mut dated) = (Vec::new(), 0, false);
    for (gpu, workloads) in by_model {
        let is_undated =
            |workload: &Planned| workload.service_need(gpu).is_none() && workload.arrivals(gpu).next().is_none();
        undated += workloads.iter().filter(|workload| is_undated(workload)).count();
        // Beside services, undated runs are benchmarks of something that nobody asked to serve.
        workloads.retain(|workload| !(has_services && is_undated(workload)));
        let jobs = proof::arrivals(gpu, workloads);
        dated |= !jobs.is_empty();
        let mut needs = arrivals::concurrent_needs(&jobs, part);
        needs.extend(workloads.iter().filter_map(|workload| {
            workload.service_need(gpu).or_else(|| is_undated(workload).then(|| workload.standing_need()))
        }));
        demands.extend((!needs.is_empty()).then(|| (gpu.clone(), Demand::Needs(needs))));
    }
    if dated {
        notes.push(format!(
            "There are enough slices for the jobs that ran at once for {}% of the busy time (--percentile)",
            show_number(100.0 * part)
        ));
    }
    if undated > 0 {
        let fate = if has_services { "and no target with a rate, and are left out" } else { "and get one slice each" };
        notes.push(format!("Runs of {} have no start time or no duration, {fate}", show_count(undated, "workload")));
    }
    demands
}
