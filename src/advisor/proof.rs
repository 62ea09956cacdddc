//! What a plan means for the workloads: whose requests must change, and whether the history would have gone better.

use itertools::Itertools;

use super::{planning::ByModel, workloads::Planned};
use crate::{
    geometry::arrivals::{self, Arrival, JobNeeds, Replay},
    hardware::{FULL, Gpu, PerProfile},
    model::plan::{Comparison, Plan, PlanAdvice, PlannedGpu, PlannedNode, RequestChange},
};

/// A replay must gain this much in GPU-hours, or in waiting, to be worth a drain.
const WORTHWHILE: f64 = 0.95;

/// The jobs that come and go. A service with a rate has its own instances.
pub(super) fn arrivals<'a>(gpu: &'a Gpu, workloads: &'a [Planned]) -> Vec<Arrival<'a>> {
    let coming = workloads.iter().filter(|workload| workload.service_need(gpu).is_none());
    let mut jobs = coming.flat_map(|workload| workload.arrivals(gpu)).collect_vec();
    // One that runs, and does not say for how long, lasts as long as the history does.
    let end = jobs.iter().map(Arrival::ended_at).max().unwrap_or(0);
    for job in jobs.iter_mut().filter(|job| job.is_running && job.seconds == 0.0) {
        job.seconds = (end - job.started_at) as f64 / 1000.0 + 1.0;
    }
    jobs
}

/// Instances by profile, with `profiles` saying which a GPU has.
fn count(plan: &Plan, gpu: &Gpu, profiles: impl Fn(&PlannedGpu) -> Vec<&str>) -> PerProfile<usize> {
    let counts = plan.gpus().filter(|own| own.model == gpu.name && !own.reserved).flat_map(profiles).counts();
    PerProfile::new(gpu, |profile| counts.get(gpu[profile].name.as_str()).copied().unwrap_or(0))
}

pub(super) fn request_changes(plan: &Plan, by_model: &ByModel) -> Vec<RequestChange> {
    let mut changes = Vec::new();
    for (gpu, workloads) in by_model {
        let offered = count(plan, gpu, |own| if own.used { own.profiles() } else { Vec::new() });
        let instances = plan.gpus().filter(|own| own.model == gpu.name).flat_map(|own| &own.instances);
        let queued = plan.queue.iter().flat_map(|queue| &queue.split).filter(|part| part.gpu == gpu.name);
        let assigned = instances
            .filter_map(|instance| Some((instance.assignment.workload.as_ref()?, gpu.id(&instance.profile)?)))
            .chain(queued.filter_map(|part| Some((&part.workload, gpu.id(&part.profile)?))))
            .into_group_map();
        for Planned { advice, job_needs, .. } in workloads {
            let profiles = match assigned.get(&advice.workload) {
                Some(own) => own.iter().copied().sorted().dedup().collect_vec(),
                None if advice.service.as_ref().is_some_and(|service| service.rate.is_some()) => Vec::new(),
                None => job_needs.acceptable.iter().copied().filter(|profile| offered[*profile] > 0).collect(),
            };
            if profiles.first().is_some_and(|smallest| *smallest != job_needs.current) {
                let to = profiles.into_iter().map(|profile| gpu[profile].name.to_string()).collect();
                changes.push(RequestChange {
                    workload: advice.workload.clone(),
                    gpu: advice.gpu.clone(),
                    from: advice.current_profile.clone(),
                    to,
                });
            }
        }
    }
    changes
}

/// Jobs on several whole GPUs that one node could hold today, and none can in the plan.
pub(super) fn wide_jobs_at_risk(plan: &Plan, by_model: &ByModel) -> Vec<String> {
    let most_whole = |gpu: &Gpu, profiles: fn(&PlannedGpu) -> Vec<&str>| {
        let whole = |node: &PlannedNode| {
            node.gpus.iter().filter(|own| own.model == gpu.name && profiles(own) == [FULL]).count()
        };
        plan.nodes.iter().map(whole).max().unwrap_or(0)
    };
    let mut cautions = Vec::new();
    for (gpu, workloads) in by_model {
        let lost = most_whole(gpu, PlannedGpu::profiles) + 1..=most_whole(gpu, PlannedGpu::todays_profiles);
        for workload in workloads {
            let widths = workload.runs.iter().filter(|run| run.spans_gpus()).map(|run| run.devices() as usize);
            cautions.extend(widths.filter(|width| lost.contains(width)).max().map(|width| {
                format!("{:?} takes {width} whole GPUs, and no node keeps as many; unless it spans nodes, leave one out of the fleet", workload.advice.workload)
            }));
        }
    }
    cautions
}

fn free_of_services(gpu: &PlannedGpu) -> Vec<&str> {
    match gpu.mig_enabled {
        true => gpu
            .instances
            .iter()
            .filter(|instance| instance.assignment.workload.is_none())
            .map(|instance| instance.profile.as_str())
            .collect(),
        false => gpu.assignment.workload.is_none().then_some(FULL).into_iter().collect(),
    }
}

/// None if no run is dated. Without a fleet, today is as many whole GPUs as the same percentile asks for.
pub(super) fn replay(
    plan: &Plan,
    by_model: &ByModel,
    has_fleet: bool,
    part: f64,
    price: Option<f64>,
) -> Option<Comparison> {
    let ([mut today, mut proposal, mut unheeded], mut gpus_today) = (<[Replay; 3]>::default(), 0);
    for (gpu, workloads) in by_model {
        let (jobs, whole) = (arrivals(gpu, workloads), gpu.whole());
        let (mut before, after) = (count(plan, gpu, PlannedGpu::todays_profiles), count(plan, gpu, free_of_services));
        if !has_fleet {
            before[whole] = arrivals::whole_gpus_at_once(gpu, &jobs, part);
            gpus_today += before[whole];
        }
        // A job whose profile today's layout lacks must be running on a whole GPU.
        today.run(gpu, &jobs, &before, |job_needs: &JobNeeds| {
            vec![if before[job_needs.current] > 0 { job_needs.current } else { whole }]
        });
        proposal.run(gpu, &jobs, &after, |job_needs| job_needs.acceptable.clone());
        unheeded.run(gpu, &jobs, &after, |job_needs| vec![job_needs.current]);
    }
    let gpus = plan.gpus().count();
    let (today, proposal) =
        (today.outcome(if has_fleet { gpus } else { gpus_today }, price), proposal.outcome(gpus, price));
    let no_worse = proposal.jobs_on_target >= today.jobs_on_target && proposal.jobs_stranded <= today.jobs_stranded;
    let gains = proposal.gpu_hours < WORTHWHILE * today.gpu_hours
        || proposal.mean_wait_s < WORTHWHILE * today.mean_wait_s
        || proposal.jobs_on_target > today.jobs_on_target;
    let advice = if no_worse && gains { PlanAdvice::Apply } else { PlanAdvice::Keep };
    (today.jobs > 0).then(|| Comparison {
        advice,
        today,
        proposal,
        proposal_with_old_requests: unheeded.outcome(gpus, price),
    })
}
