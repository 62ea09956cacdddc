//! What a plan means for the workloads: whose requests must change, and in what order.

use std::collections::HashMap;

use itertools::Itertools;

use super::{planning::ByModel, workloads::Planned};
use crate::{
    geometry::rollout::{self, Asker},
    hardware::{Gpu, PerProfile, ProfileId},
    model::{
        display::show_count,
        plan::{Plan, PlannedGpu, RequestChange},
    },
    tuning::{PUBLISHED_SLOWDOWN, codes::Code},
};

/// What a plan has for one GPU model.
struct OnModel<'a> {
    plan: &'a Plan,
    gpu: &'a Gpu,
    offered: PerProfile<usize>,
    /// The profiles of the instances, and of the queue's jobs, that name a workload.
    assigned: HashMap<&'a String, Vec<ProfileId>>,
}

impl<'a> OnModel<'a> {
    fn new(plan: &'a Plan, gpu: &'a Gpu) -> Self {
        let own = || plan.gpus().filter(|own| own.model == gpu.name);
        let counts = own().filter(|own| own.used).flat_map(PlannedGpu::profiles).counts();
        let slices = own().flat_map(|own| &own.instances).map(|slice| (&slice.assignment, gpu.id(&slice.profile)));
        let named = slices.chain(own().map(|own| (&own.assignment, Some(gpu.whole()))));
        let queued = plan.queue.iter().flat_map(|queue| &queue.split).filter(|part| part.gpu == gpu.name);
        let assigned = named
            .filter_map(|(assignment, profile)| assignment.workload.as_ref().zip(profile))
            .chain(queued.filter_map(|part| Some((&part.workload, gpu.id(&part.profile)?))))
            .into_group_map();
        let offered = PerProfile::new(gpu, |profile| counts.get(gpu[profile].name.as_str()).copied().unwrap_or(0));
        Self { plan, gpu, offered, assigned }
    }

    /// The profile that a workload is to ask for, and then the others that would do. Empty if it stays as it is.
    fn profiles_of(&self, workload: &Planned) -> Vec<ProfileId> {
        let name = &workload.advice.workload;
        if let Some(own) = self.assigned.get(name) {
            return own.iter().copied().sorted().dedup().collect();
        }
        let Some(&ask) = self.plan.asks.get(&(self.gpu.name.to_string(), name.clone())) else { return Vec::new() };
        let others = workload.job_needs.acceptable.iter().copied().filter(|id| *id != ask && self.offered[*id] > 0);
        [ask].into_iter().chain(others).collect()
    }

    fn why_not_as_advised(&self, workload: &Planned, ask: ProfileId) -> Option<String> {
        let advised = workload.advice.profile.as_deref().filter(|advised| *advised != self.gpu[ask].name)?;
        Some(match self.gpu.id(advised).map(|advised| self.offered[advised]) {
            _ if workload.job_needs.is_fixed => format!("the plan has no {}", workload.advice.current_profile),
            _ if self.assigned.contains_key(&workload.advice.workload) => {
                format!("this fits the GPUs better than {advised}")
            }
            Some(1..) => format!("{advised} would do, but its queue would be longer"),
            _ => format!("{advised} would do, but the plan has none: a few sizes share the GPUs better than many"),
        })
    }

    fn change(&self, workload: &Planned) -> Option<RequestChange> {
        let (profiles, advice) = (self.profiles_of(workload), &workload.advice);
        let ask = profiles.first().copied().filter(|ask| *ask != workload.job_needs.current)?;
        Some(RequestChange {
            workload: advice.workload.clone(),
            gpu: advice.gpu.clone(),
            from: advice.current_profile.clone(),
            to: profiles.iter().map(|profile| self.gpu[*profile].name.to_string()).collect(),
            gpu_hours: advice.savings.gpu_hours_held.unwrap_or(0.0),
            why: self.why_not_as_advised(workload, ask),
            requests: advice.asking.requests(self.gpu, &self.gpu[ask]),
        })
    }

    fn asker(&self, workload: &Planned, change: Option<&RequestChange>) -> Asker {
        let advice = &workload.advice;
        Asker {
            workload: advice.workload.clone(),
            gpu: advice.gpu.clone(),
            from: advice.current_profile.clone(),
            to: change.map_or(&advice.current_profile, |change| &change.to[0]).clone(),
            fallbacks: workload.job_needs.acceptable.iter().map(|id| self.gpu[*id].name.to_string()).collect(),
            gpu_hours: advice.savings.gpu_hours_held.unwrap_or(0.0),
        }
    }

    /// Whether it is to run on a slice with less margin than busy neighbours can cost.
    fn has_thin_margin(&self, workload: &Planned) -> bool {
        let (advice, profiles) = (&workload.advice, self.assigned.get(&workload.advice.workload));
        let served = advice.service.as_ref().zip(profiles).and_then(|(service, profiles)| {
            let of = |id: &ProfileId| service.options.iter().find(|option| option.profile == self.gpu[*id].name);
            Some(profiles.iter().filter_map(of).map(|option| option.throughput_bound).sum::<f64>() / service.rate?)
        });
        let is_as_advised =
            self.profiles_of(workload).first().map(|id| self.gpu[*id].name.as_str()) == advice.profile.as_deref();
        let is_short = served.is_some_and(|part| part < PUBLISHED_SLOWDOWN) && !advice.allows_for_neighbours;
        is_short || (is_as_advised && advice.has(Code::ThinMargin))
    }
}

/// Lists the requests that must change, the rollout and the nodes to drain.
pub(super) fn add_changes(plan: &mut Plan, by_model: &ByModel) {
    let (mut changes, mut askers, mut thin) = (Vec::new(), Vec::new(), Vec::new());
    for (gpu, workloads) in by_model {
        let on_model = OnModel::new(plan, gpu);
        for workload in
            workloads.iter().filter(|own| own.is_recurring || on_model.assigned.contains_key(&own.advice.workload))
        {
            let change = on_model.change(workload).filter(|_| !plan.says_keep() || plan.gpus_changed > 0);
            askers.push(on_model.asker(workload, change.as_ref()));
            thin.extend(on_model.has_thin_margin(workload).then_some(&workload.advice.workload));
            changes.extend(change);
        }
    }
    if let Some(first) = thin.first() {
        let (workloads, percent) = (show_count(thin.len(), "workload"), 100.0 * (PUBLISHED_SLOWDOWN - 1.0));
        plan.cautions.push(format!(
            "For {workloads}, such as {first:?}, a target has less margin than the {percent:.0}% that busy neighbours can \
             cost; --neighbour-allowance plans for that"
        ));
    }
    changes.sort_by(|a, b| b.gpu_hours.total_cmp(&a.gpu_hours));
    plan.request_changes = changes;
    if !plan.says_keep() {
        plan.rollout = rollout::waves(&plan.nodes, &askers);
    }
    if plan.today_known {
        plan.drain = plan.rollout.iter().flat_map(|wave| wave.nodes.clone()).collect();
    }
}
