//! What a plan means for the workloads: whose requests must change, and in what order.

use std::collections::HashMap;

use itertools::Itertools;

use super::rollout::{self, Asker};
use crate::{
    decision::{Action, SizedWorkload, Why},
    hardware::{Gpu, PerProfile, ProfileId},
    model::{
        Site,
        action::{ActionKind, Mover},
        hours::HoursHeld,
        plan::{Plan, PlannedGpu, RequestChange},
    },
    tuning::tidy,
};

/// A workload once the plan has been applied.
pub(crate) struct Planned<'a> {
    pub sized: &'a SizedWorkload,
    /// On the site after the plan.
    pub action: &'a Action,
    /// Within the plan's period.
    pub hours: HoursHeld,
}

/// What a plan has for one GPU model.
struct OnModel<'a> {
    plan: &'a Plan,
    gpu: &'a Gpu,
    offered: PerProfile<usize>,
    /// The profiles of the instances, and of the queue's jobs, that name a workload.
    assigned: HashMap<&'a str, Vec<ProfileId>>,
}

impl<'a> OnModel<'a> {
    fn new(plan: &'a Plan, gpu: &'a Gpu) -> Self {
        let cards = || plan.gpus().filter(|card| card.model == gpu.name);
        let counts = cards()
            .filter(|card| card.used)
            .flat_map(PlannedGpu::profiles)
            .counts();
        let slices = cards()
            .flat_map(|card| &card.instances)
            .map(|slice| (&slice.assignment, gpu.id(&slice.profile)));
        let named = slices.chain(cards().map(|card| (&card.assignment, Some(gpu.whole()))));
        let queued = plan
            .queue
            .iter()
            .flat_map(|queue| &queue.split)
            .filter(|part| part.gpu == gpu.name);
        let assigned = named
            .filter_map(|(assignment, profile)| assignment.workload.as_deref().zip(profile))
            .chain(queued.filter_map(|part| Some((part.workload.as_str(), gpu.id(&part.profile)?))))
            .into_group_map();
        let offered = PerProfile::new(gpu, |profile| {
            counts.get(gpu[profile].name.as_str()).copied().unwrap_or(0)
        });
        Self {
            plan,
            gpu,
            offered,
            assigned,
        }
    }

    fn is_assigned(&self, sized: &SizedWorkload) -> bool {
        self.assigned.contains_key(sized.advice.workload.as_str())
    }

    fn has_current_profile(site: &Site, sized: &SizedWorkload) -> bool {
        site.count(&sized.advice.gpu, &sized.advice.current_profile) > 0
    }

    /// Whether the plan bears on a workload: more of its jobs are expected, or the plan takes its profile away.
    fn bears_on(&self, workload: &Planned) -> bool {
        let Planned { sized, action, .. } = workload;
        let loses_its_profile = self.plan.today_known
            && Self::has_current_profile(&self.plan.site_before, sized)
            && !Self::has_current_profile(&self.plan.site_after, sized);
        self.is_assigned(sized)
            || loses_its_profile
            || (action.is_recurring && sized.demand.is_dated && self.plan.queue.is_none())
    }

    /// The profile that a workload is to ask for, and then the others that would do. Empty if it goes on as it does.
    fn profiles_of(&self, workload: &Planned) -> Vec<ProfileId> {
        let Planned { sized, action, .. } = workload;
        if let Some(assigned) = self.assigned.get(sized.advice.workload.as_str()) {
            return assigned.iter().copied().sorted().dedup().collect();
        }
        let is_counted_on = action
            .counted_on
            .is_some_and(|mover| self.plan.moves.count_on(mover));
        let must_move = !Self::has_current_profile(&self.plan.site_after, sized);
        match action.ask {
            Some(ask) if is_counted_on || must_move => {
                let others = action
                    .choices
                    .iter()
                    .filter(|profile| *profile != ask && self.offered[*profile] > 0);
                [ask].into_iter().chain(others).collect()
            }
            _ => Vec::new(),
        }
    }

    fn why_not_as_advised(&self, workload: &Planned, ask: ProfileId) -> Option<String> {
        let Planned { sized, action, .. } = workload;
        let advice = &sized.advice;
        if matches!(
            action.kind,
            ActionKind::Release | ActionKind::DropGpu | ActionKind::FewerGpus
        ) {
            return Some(format!(
                "its Action is {}, which frees more; this is for as long as it runs as it does",
                action.kind.name()
            ));
        }
        let advised = advice
            .profile
            .as_deref()
            .filter(|advised| *advised != self.gpu[ask].name)?;
        Some(
            match self.gpu.id(advised).map(|advised| self.offered[advised]) {
                _ if self.is_assigned(sized) => format!("this fits the GPUs better than {advised}"),
                _ if action.counted_on.is_none() => {
                    format!("the plan has no {}", advice.current_profile)
                }
                _ if sized.standing.watched.is_some() => "a job has failed on a slice".into(),
                Some(1..) => match action.why {
                    Some(Why::Barred(_, why)) => format!("{advised} would do, but {why}"),
                    _ => format!("{advised} would do, but its queue would be longer"),
                },
                _ => format!(
                    "{advised} would do, but the plan has none: a few sizes share the GPUs better than many"
                ),
            },
        )
    }

    fn change(&self, workload: &Planned) -> Option<RequestChange> {
        let Planned {
            sized,
            action,
            hours,
        } = workload;
        let profiles = self.profiles_of(workload);
        let ask = profiles
            .first()
            .copied()
            .filter(|ask| Some(*ask) != sized.current)?;
        Some(RequestChange {
            workload: sized.advice.workload.to_string(),
            gpu: sized.advice.gpu.to_string(),
            from: sized.advice.current_profile.to_string(),
            to: profiles
                .iter()
                .map(|profile| self.gpu[*profile].name.to_string())
                .collect(),
            moved_by: if action.ask == Some(ask) {
                action.mover.unwrap_or(Mover::Owner)
            } else {
                Mover::Owner
            },
            gpu_hours: hours.all.unwrap_or(0.0),
            savable_gpu_hours: hours
                .now
                .zip(sized.part_savable_on(ask))
                .map(|(now, part)| tidy(now * part)),
            why: self.why_not_as_advised(workload, ask),
            requests: sized.requests(&self.plan.site_after, ask),
        })
    }

    fn asker(&self, workload: &Planned, change: Option<&RequestChange>) -> Asker {
        let advice = &workload.sized.advice;
        Asker {
            workload: advice.workload.to_string(),
            gpu: advice.gpu.to_string(),
            from: advice.current_profile.to_string(),
            to: change
                .map_or(advice.current_profile.as_str(), |change| &change.to[0])
                .to_string(),
            fallbacks: workload
                .action
                .choices
                .iter()
                .map(|profile| self.gpu[profile].name.to_string())
                .collect(),
            gpu_hours: workload.hours.all.unwrap_or(0.0),
        }
    }
}

/// Lists the requests that must change, and the rollout.
pub(crate) fn add_changes(plan: &mut Plan, workloads: &[Planned]) {
    let mut changes = Vec::new();
    let mut askers = Vec::new();
    let mut models = HashMap::new();
    // Made-up nodes that stay whole are no ground for changing a request.
    let may_change_requests = plan.today_known || plan.gpus_changed > 0;
    for workload in workloads
        .iter()
        .filter(|workload| workload.sized.replayed_profile().is_some())
    {
        let gpu = &workload.sized.gpu;
        let on_model = models
            .entry(&gpu.name)
            .or_insert_with(|| OnModel::new(plan, gpu));
        if on_model.bears_on(workload) {
            let change = if may_change_requests {
                on_model.change(workload)
            } else {
                None
            };
            askers.push(on_model.asker(workload, change.as_ref()));
            changes.extend(change);
        }
    }
    changes.sort_by(|a, b| b.gpu_hours.total_cmp(&a.gpu_hours));
    plan.movers = changes
        .iter()
        .map(|change| change.moved_by)
        .counts()
        .into_iter()
        .collect();
    plan.request_changes = changes;
    if !plan.says_keep() {
        plan.rollout = rollout::waves(&plan.nodes, &askers);
    }
}
