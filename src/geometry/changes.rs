//! What a plan means for the workloads: whose requests must change, and in what order. It never changes a layout.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::{
    asked_for::keep_slices_asked_for,
    rollout::{self, RolloutRequest},
};
use crate::{
    decision::{Action, SizedWorkload, routes},
    hardware::{Gpu, PerProfile, ProfileId},
    model::{
        Reason,
        action::Mover,
        hours::HoursHeld,
        plan::{LeftAsIs, Move, Plan, PlannedGpu, RequestChange},
        rounding::tidy,
        site::Offer,
    },
};

/// A workload once the plan has been applied.
pub(crate) struct PlannedWorkload<'a> {
    pub sized: &'a SizedWorkload,
    /// The workload's Action on the site after the plan.
    pub action: &'a Action,
    /// Its Action on the site as it is.
    pub todays_action: &'a Action,
    /// The workload's hours within the plan's period.
    pub hours: HoursHeld,
}

impl PlannedWorkload<'_> {
    /// Returns the GPU-hours that the workload held. Unknown hours count as 0, so that such a workload is listed and
    /// moved last.
    fn gpu_hours(&self) -> f64 {
        self.hours.all.unwrap_or(0.0)
    }

    /// Returns the GPU-hours that the workload would save by asking for the profile `ask`. Returns None if its hours
    /// are not known, or if no saving is estimated for that profile.
    fn savable_gpu_hours(&self, ask: ProfileId) -> Option<f64> {
        Some(tidy(self.hours.now? * self.sized.part_savable_on(ask)?))
    }

    /// Returns who changes the workload's request to the profile `ask`. That is the Action's mover if the Action asks
    /// for the same profile and names a mover, and otherwise the owner.
    fn mover_to(&self, ask: ProfileId) -> Mover {
        if self.action.ask == Some(ask)
            && let Some(mover) = self.action.mover
        {
            return mover;
        }
        Mover::Owner
    }
}

/// Whether the line by which a workload gets a profile today would stop working under the plan. That can be told only
/// if today's layouts are known.
fn takes_away(plan: &Plan, sized: &SizedWorkload, profile: ProfileId) -> bool {
    plan.today_known
        && plan.gpus_changed > 0
        && routes::stops_working(sized, profile, &plan.site_before, &plan.site_after)
}

/// Whether the plan takes away the profile that a workload runs on today.
fn takes_current_profile_away(plan: &Plan, sized: &SizedWorkload) -> bool {
    sized
        .current
        .is_some_and(|current| takes_away(plan, sized, current))
}

/// Whether a workload can go on asking for today's profile under the plan. An instance that is away for maintenance
/// counts.
fn keeps_current_profile(plan: &Plan, sized: &SizedWorkload) -> bool {
    let advice = &sized.advice;
    let mut offers = plan
        .site_after
        .offers_with(&advice.gpu, &advice.current_profile);
    offers.next().is_some() && !takes_current_profile_away(plan, sized)
}

/// Returns the profiles that a plan assigns to each workload by name on one GPU model, with one entry for each
/// instance, each whole GPU and each row of the queue's split. Anything that names no workload, or a profile that the
/// catalog lacks, is left out.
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
    /// By workload, the profiles that the plan assigns to it by name.
    assigned: HashMap<&'a str, Vec<ProfileId>>,
}

impl<'a> ModelInPlan<'a> {
    /// Counts the instances of each profile on the plan's used GPUs of one model, and notes which profiles the plan
    /// assigns to each workload.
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

    /// Whether the plan names this workload for any instance, whole GPU or queued job.
    fn is_assigned(&self, sized: &SizedWorkload) -> bool {
        self.assigned.contains_key(sized.advice.workload.as_str())
    }

    /// Whether the plan affects a workload. It does if it names the workload, or takes its profile away. A plan that
    /// is not for a queue also affects each recurring workload with dated jobs.
    fn affects(&self, workload: &PlannedWorkload) -> bool {
        let PlannedWorkload { sized, action, .. } = workload;
        let is_expected_back =
            action.is_recurring && sized.jobs.has_replayable_runs && self.plan.queue.is_none();
        self.is_assigned(sized) || is_expected_back || takes_current_profile_away(self.plan, sized)
    }

    /// Returns the profiles that a workload should ask for under the plan, best first. If the plan assigns it profiles
    /// by name, these are returned, smallest first. Otherwise its Action's profile comes first, and then the Action's
    /// other choices that the plan offers.
    ///
    /// The list is empty, which means no change, if the Action asks for no profile, or if today's profile will still
    /// exist and the plan does not rely on the workload's move.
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
        if !is_counted_on && keeps_current_profile(self.plan, sized) {
            return Vec::new();
        }
        let others = action
            .choices
            .iter()
            .filter(|profile| *profile != ask && self.offered[*profile] > 0);
        [ask].into_iter().chain(others).collect()
    }

    /// Returns why the plan has a workload ask for the profile `ask` and not for the advised one. If its Action is to
    /// give GPUs up, that is always the reason. Otherwise returns None if `ask` is the advised profile, or if no
    /// profile is advised.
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

    /// Returns how a workload's request must change, or None if it has no profile to ask for or already asks for the
    /// best one. A workload whose current profile is not known counts as changing.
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
            // `report::plan` fills these two in: `reason` in words, and the text to give the scheduler.
            why: None,
            requests: Vec::new(),
        })
    }

    /// Returns the profile that a workload asks for before the rollout and after it, and those that it may use
    /// meanwhile. If `change` is None, it asks for today's profile afterwards too.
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
        let moved_by = match change {
            Some(change) => change.moved_by,
            None => workload.action.counted_on.unwrap_or(Mover::Owner),
        };
        let mut fallbacks = Vec::new();
        if self.plan.moves.count_on(moved_by) {
            fallbacks = self.names_of(workload.action.choices.iter());
        }
        RolloutRequest {
            workload: advice.workload.to_string(),
            gpu: advice.gpu.to_string(),
            from,
            to,
            fallbacks,
            moved_by,
            gpu_hours: workload.gpu_hours(),
        }
    }

    /// If today's Action sends a workload to a size that the plan takes away, returns the move from that size to the
    /// one that the workload is to ask for under the plan. Otherwise returns None.
    fn redirection(
        &self,
        workload: &PlannedWorkload,
        change: Option<&RequestChange>,
    ) -> Option<Move> {
        let sized = workload.sized;
        let advised_today = workload.todays_action.ask?;
        if !takes_away(self.plan, sized, advised_today) {
            return None;
        }
        let to = match change {
            Some(change) => change.to[0].clone(),
            None => sized.advice.current_profile.to_string(),
        };
        Some(Move {
            workload: sized.advice.workload.to_string(),
            gpu: sized.advice.gpu.to_string(),
            from: self.gpu[advised_today].name.to_string(),
            to,
            // Only an owner can undo an edit that was made on today's advice.
            moved_by: Mover::Owner,
        })
    }

    fn names_of(&self, profiles: impl Iterator<Item = ProfileId>) -> Vec<String> {
        profiles
            .map(|profile| self.gpu[profile].name.to_string())
            .collect()
    }
}

/// Adds to a plan the requests that must change, with most GPU-hours first, and how many of them each mover changes.
/// If the plan changes a GPU, it also adds the waves in which to roll it out. `left_alone` has the offers of the
/// nodes that the plan lacks.
///
/// A workload is skipped if the plan does not affect it, or if it has no profile to be replayed on: it is a scheduler's
/// own pod, or its profile is not known.
pub(crate) fn add_changes(plan: &mut Plan, workloads: &[PlannedWorkload], left_alone: &[Offer]) {
    let mut changes = Vec::new();
    let mut requests = Vec::new();
    let mut redirections = Vec::new();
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
        let mut change = None;
        if model.affects(workload) {
            if may_change_requests {
                change = model.request_change(workload);
            }
            requests.push(model.rollout_request(workload, change.as_ref()));
        }
        redirections.extend(model.redirection(workload, change.as_ref()));
        changes.extend(change);
    }
    changes.sort_by(|a, b| b.gpu_hours.total_cmp(&a.gpu_hours));
    // A plan that is for one model does not wait for the moves on another.
    let other_models: HashSet<_> = plan
        .gpus()
        .filter(|card| card.left_as_is == Some(LeftAsIs::OtherModel))
        .map(|card| &card.model)
        .collect();
    changes.retain(|change| !other_models.contains(&change.gpu));
    let by_mover = changes.iter().counts_by(|change| change.moved_by);
    plan.movers = by_mover.into_iter().collect();
    plan.request_changes = changes;
    keep_slices_asked_for(plan, workloads, left_alone);
    if plan.gpus_changed > 0 {
        plan.rollout = rollout::waves(&plan.nodes, left_alone, &requests);
    }
    if let Some(first) = plan.rollout.first_mut() {
        first.redirect_first = redirections;
    }
}
