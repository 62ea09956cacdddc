//! What a plan means for the workloads: whose requests must change, and in what order. It never changes a layout.

use std::collections::HashMap;

use itertools::Itertools;

use super::rollout::{self, RolloutRequest};
use crate::{
    decision::{Action, SizedWorkload},
    hardware::{Gpu, PerProfile, ProfileId},
    model::{
        Reason, Site,
        action::Mover,
        hours::HoursHeld,
        plan::{Plan, PlannedGpu, RequestChange},
        rounding::tidy,
    },
};

/// A workload once the plan has been applied.
pub(crate) struct PlannedWorkload<'a> {
    pub sized: &'a SizedWorkload,
    /// The workload's Action on the site after the plan.
    pub action: &'a Action,
    /// The workload's hours within the plan's period.
    pub hours: HoursHeld,
}

impl PlannedWorkload<'_> {
    /// The GPU-hours that the workload held. Hours that are not known count as 0, so that it is listed and moved last.
    fn gpu_hours(&self) -> f64 {
        self.hours.all.unwrap_or(0.0)
    }

    /// The GPU-hours that asking for `ask` would save. None if the hours or the saving are not known.
    fn savable_gpu_hours(&self, ask: ProfileId) -> Option<f64> {
        Some(tidy(self.hours.now? * self.sized.part_savable_on(ask)?))
    }

    /// Who makes the move to `ask`: the owner, unless the Action asks for that profile and names another mover.
    fn mover_to(&self, ask: ProfileId) -> Mover {
        if self.action.ask == Some(ask)
            && let Some(mover) = self.action.mover
        {
            return mover;
        }
        Mover::Owner
    }
}

/// Whether a site has any instance of the profile that a workload runs on today.
fn has_current_profile(site: &Site, sized: &SizedWorkload) -> bool {
    site.count(&sized.advice.gpu, &sized.advice.current_profile) > 0
}

/// By workload, the profile of each instance, whole GPU and part of the queue that a plan gives it on one GPU model.
/// A profile that the catalog lacks is passed over.
fn assigned_profiles<'a>(plan: &'a Plan, gpu: &Gpu) -> HashMap<&'a str, Vec<ProfileId>> {
    let mut assigned = HashMap::<&str, Vec<ProfileId>>::new();
    let mut add = |workload: Option<&'a str>, profile: Option<ProfileId>| {
        if let (Some(workload), Some(profile)) = (workload, profile) {
            assigned.entry(workload).or_default().push(profile);
        }
    };
    for card in plan.gpus().filter(|card| card.model == gpu.name) {
        add(card.assignment.workload.as_deref(), Some(gpu.whole()));
        for instance in &card.instances {
            add(
                instance.assignment.workload.as_deref(),
                gpu.id(&instance.profile),
            );
        }
    }
    if let Some(queue) = &plan.queue {
        for jobs in queue.split.iter().filter(|jobs| jobs.gpu == gpu.name) {
            add(Some(&jobs.workload), gpu.id(&jobs.profile));
        }
    }
    assigned
}

/// What a plan has for one GPU model.
struct ModelInPlan<'a> {
    plan: &'a Plan,
    gpu: &'a Gpu,
    /// The instances on the GPUs in use.
    offered: PerProfile<usize>,
    /// As [`assigned_profiles`] gives them.
    assigned: HashMap<&'a str, Vec<ProfileId>>,
}

impl<'a> ModelInPlan<'a> {
    fn new(plan: &'a Plan, gpu: &'a Gpu) -> Self {
        let by_name = plan
            .gpus()
            .filter(|card| card.model == gpu.name && card.used)
            .flat_map(PlannedGpu::profiles)
            .counts();
        let offered = PerProfile::new(gpu, |profile| {
            by_name
                .get(gpu[profile].name.as_str())
                .copied()
                .unwrap_or(0)
        });
        Self {
            plan,
            gpu,
            offered,
            assigned: assigned_profiles(plan, gpu),
        }
    }

    /// Whether the plan gives a workload instances, or jobs of its queue, by name.
    fn is_assigned(&self, sized: &SizedWorkload) -> bool {
        self.assigned.contains_key(sized.advice.workload.as_str())
    }

    /// Whether the plan bears on a workload: it names the workload, takes its profile away, or was made for a history
    /// in which more of its jobs are expected. No profile is taken away if today's layouts are not known.
    fn bears_on(&self, workload: &PlannedWorkload) -> bool {
        let PlannedWorkload { sized, action, .. } = workload;
        let loses_its_profile = self.plan.today_known
            && has_current_profile(&self.plan.site_before, sized)
            && !has_current_profile(&self.plan.site_after, sized);
        let is_expected_back =
            action.is_recurring && sized.jobs.is_dated && self.plan.queue.is_none();
        self.is_assigned(sized) || loses_its_profile || is_expected_back
    }

    /// The profile that a workload is to ask for, and then the others that would do. Empty if it goes on as it does,
    /// because its Action asks for nothing, or because it can stay and the plan does not count on its move.
    fn profiles_to_ask_for(&self, workload: &PlannedWorkload) -> Vec<ProfileId> {
        let PlannedWorkload { sized, action, .. } = workload;
        if let Some(assigned) = self.assigned.get(sized.advice.workload.as_str()) {
            return assigned.iter().copied().sorted().dedup().collect();
        }
        let Some(ask) = action.ask else {
            return Vec::new();
        };
        let is_counted_on = action
            .counted_on
            .is_some_and(|mover| self.plan.moves.count_on(mover));
        if !is_counted_on && has_current_profile(&self.plan.site_after, sized) {
            return Vec::new();
        }
        let others = action
            .choices
            .iter()
            .filter(|profile| *profile != ask && self.offered[*profile] > 0);
        [ask].into_iter().chain(others).collect()
    }

    /// Why the plan has a workload ask for `ask`, although it is advised something else.
    /// None if `ask` is the advised profile, or if no profile is advised.
    fn why_not_as_advised(&self, workload: &PlannedWorkload, ask: ProfileId) -> Option<Reason> {
        let PlannedWorkload { sized, action, .. } = workload;
        if action.kind.gives_gpus_up() {
            return Some(Reason::WasteFreesMore {
                action: action.kind,
            });
        }
        let advised = sized.advised()?;
        if advised == ask {
            None
        } else if self.is_assigned(sized) {
            Some(Reason::FitsGpusBetter { than: advised })
        } else if action.counted_on.is_none() {
            Some(Reason::PlanLacksCurrentProfile)
        } else if sized.standing.watched.is_some() {
            Some(Reason::FailedOnSlice)
        } else if self.offered[advised] == 0 {
            Some(Reason::PlanLacksProfile { profile: advised })
        } else if action.why.is_some_and(|why| why.closes_an_offer()) {
            action.why
        } else {
            Some(Reason::NoRoom { profile: advised })
        }
    }

    /// How a workload's request must change. None if it goes on asking for what it does today.
    fn request_change(&self, workload: &PlannedWorkload) -> Option<RequestChange> {
        let sized = workload.sized;
        let profiles = self.profiles_to_ask_for(workload);
        let ask = *profiles.first()?;
        if sized.current == Some(ask) {
            return None;
        }
        Some(RequestChange {
            workload: sized.advice.workload.to_string(),
            gpu: sized.advice.gpu.to_string(),
            from: sized.advice.current_profile.to_string(),
            to: self.names_of(profiles.into_iter()),
            moved_by: workload.mover_to(ask),
            gpu_hours: workload.gpu_hours(),
            savable_gpu_hours: workload.savable_gpu_hours(ask),
            ask,
            reason: self.why_not_as_advised(workload, ask),
            why: None,
            requests: Vec::new(),
        })
    }

    /// What a workload asks for before and after the rollout. Without a change, the two are the same.
    fn rollout_request(
        &self,
        workload: &PlannedWorkload,
        change: Option<&RequestChange>,
    ) -> RolloutRequest {
        let advice = &workload.sized.advice;
        let from = advice.current_profile.to_string();
        let to = match change {
            Some(change) => change.to[0].clone(),
            None => from.clone(),
        };
        RolloutRequest {
            workload: advice.workload.to_string(),
            gpu: advice.gpu.to_string(),
            from,
            to,
            fallbacks: self.names_of(workload.action.choices.iter()),
            gpu_hours: workload.gpu_hours(),
        }
    }

    fn names_of(&self, profiles: impl Iterator<Item = ProfileId>) -> Vec<String> {
        profiles
            .map(|profile| self.gpu[profile].name.to_string())
            .collect()
    }
}

/// Adds to a plan the requests that must change, heaviest first, and the waves in which to roll it out.
/// A workload that takes no part in the replay is passed over.
pub(crate) fn add_changes(plan: &mut Plan, workloads: &[PlannedWorkload]) {
    let mut changes = Vec::new();
    let mut requests = Vec::new();
    let mut models = HashMap::new();
    // Made-up nodes that stay whole are no ground for changing a request.
    let may_change_requests = plan.today_known || plan.gpus_changed > 0;
    for workload in workloads {
        if workload.sized.replayed_profile().is_none() {
            continue;
        }
        let gpu = &workload.sized.gpu;
        let model = models
            .entry(&gpu.name)
            .or_insert_with(|| ModelInPlan::new(plan, gpu));
        if !model.bears_on(workload) {
            continue;
        }
        let change = if may_change_requests {
            model.request_change(workload)
        } else {
            None
        };
        requests.push(model.rollout_request(workload, change.as_ref()));
        changes.extend(change);
    }
    changes.sort_by(|a, b| b.gpu_hours.total_cmp(&a.gpu_hours));
    let by_mover = changes.iter().counts_by(|change| change.moved_by);
    plan.movers = by_mover.into_iter().collect();
    plan.request_changes = changes;
    if !plan.says_keep() {
        plan.rollout = rollout::waves(&plan.nodes, &requests);
    }
}
