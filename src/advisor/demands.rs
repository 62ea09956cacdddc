//! Turns workloads into what is asked of each GPU model.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{PlanQuery, planning::ByModel, workloads::Planned};
use crate::{
    error::{Error, Result},
    geometry::{
        Demand, MAX_COUNT,
        history::{Arrival, History},
    },
    hardware::Gpu,
    model::display::show_count,
    tuning::{Options, codes::Verdict},
};

/// A workload that ran on several models is queued on the one with most of its runs.
pub(super) fn queued(
    by_model: &mut ByModel,
    queue: &[(String, usize)],
    notes: &mut Vec<String>,
) -> Result<Vec<(Gpu, Demand)>> {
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

/// Jobs that share a device stand for one job for each device's worth of them.
fn as_whole_devices(mut jobs: Vec<(Arrival, f64)>) -> Vec<Arrival> {
    jobs.sort_by_key(|(job, _)| (job.submitted_at, job.started_at, job.workload, job.seconds.to_bits(), job.devices));
    let mut paid_for = 0.0;
    jobs.retain(|(_, part)| {
        let is_covered = *part < 1.0 && paid_for + 1e-3 >= *part;
        paid_for += f64::from(!is_covered) - part;
        !is_covered
    });
    jobs.into_iter().map(|(job, _)| job).collect()
}

fn of_model(gpu: &Gpu, workloads: &mut [Planned], options: &Options, how: &PlanQuery) -> Option<Demand> {
    let (mut standing, mut needs, mut jobs) = (Vec::new(), Vec::new(), Vec::new());
    for workload in workloads {
        if let Some(need) =
            workload.service_need(gpu).or_else(|| workload.is_undated().then(|| workload.standing_need()))
        {
            standing.push(need);
            continue;
        }
        workload.fix_unless_it_may_move(gpu);
        jobs.extend(workload.arrivals(gpu, needs.len(), options));
        needs.push(workload.job_needs.clone());
    }
    if jobs.is_empty() {
        return (!standing.is_empty()).then_some(Demand::Needs(standing));
    }
    let part = how.percentile.unwrap_or(95.0) / 100.0;
    Some(Demand::History(History { workloads: needs, jobs: as_whole_devices(jobs), standing, goal: how.goal, part }))
}

/// Services get their rate, undated workloads an instance each, and dated jobs are replayed.
pub(super) fn as_they_came(
    by_model: &mut ByModel,
    options: &Options,
    how: &PlanQuery,
    notes: &mut Vec<String>,
) -> Vec<(Gpu, Demand)> {
    let has_rate = |gpu: &Gpu, workload: &Planned| workload.service_need(gpu).is_some();
    let has_services = by_model.iter().any(|(gpu, workloads)| workloads.iter().any(|own| has_rate(gpu, own)));
    let (mut demands, mut undated) = (Vec::new(), 0);
    for (gpu, workloads) in by_model {
        if workloads.extract_if(.., |own| !gpu[own.job_needs.current].can_be_placed()).count() > 0 {
            notes.push(format!("The placements on {} are not known, so its slices are left as they are", gpu.name));
        }
        let is_undated = |workload: &Planned| !has_rate(gpu, workload) && workload.is_undated();
        undated += workloads.iter().filter(|workload| is_undated(workload)).count();
        // Beside services, undated runs are benchmarks of something that nobody asked to serve.
        workloads.retain(|workload| !(has_services && is_undated(workload)));
        demands.extend(of_model(gpu, workloads, options, how).map(|demand| (gpu.clone(), demand)));
    }
    if undated > 0 {
        let fate = if has_services { "and no target with a rate, and are left out" } else { "and get one slice each" };
        notes.push(format!("Runs of {} have no start time or no duration, {fate}", show_count(undated, "workload")));
    }
    demands
}
