//! What a plan means for the workloads: whose requests must change, and in what order.

use std::{cell::LazyCell, collections::HashMap};

use itertools::Itertools;

use super::{
    demands::ByModel,
    rollout::{self, Asker},
};
use crate::{
    decision::Claim,
    hardware::{Gpu, PerProfile, ProfileId},
    model::{
        Site,
        action::Mover,
        plan::{Plan, PlannedGpu, RequestChange},
    },
    tuning::{Advice, tidy},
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
            .filter_map(|(assignment, profile)| assignment.workload.as_ref().zip(profile))
            .chain(queued.filter_map(|part| Some((&part.workload, gpu.id(&part.profile)?))))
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

    /// The profile that a workload is to ask for, and then the others that would do. Empty if it is not planned.
    fn profiles_of(&self, claim: &Claim) -> Vec<ProfileId> {
        let name = &claim.case.advice.workload;
        if let Some(assigned) = self.assigned.get(name) {
            return assigned.iter().copied().sorted().dedup().collect();
        }
        let Some(&ask) = self
            .plan
            .asks
            .get(&(self.gpu.name.to_string(), name.clone()))
        else {
            return Vec::new();
        };
        let others =
            acceptable(claim).filter(|profile| *profile != ask && self.offered[*profile] > 0);
        [ask].into_iter().chain(others).collect()
    }

    fn why_not_as_advised(&self, claim: &Claim, ask: ProfileId) -> Option<String> {
        let advice = &claim.case.advice;
        let freed = claim
            .case
            .held
            .now
            .zip(claim.case.part_savable_on(ask))
            .map_or(0.0, |(hours, part)| hours * part);
        if let Some((action, _)) = claim.case.waste(freed) {
            return Some(format!(
                "its Action is {}, which frees more; this is for as long as it runs as it does",
                action.name()
            ));
        }
        let advised = advice
            .profile
            .as_deref()
            .filter(|advised| *advised != self.gpu[ask].name)?;
        Some(
            match self.gpu.id(advised).map(|advised| self.offered[advised]) {
                _ if self.assigned.contains_key(&advice.workload) => {
                    format!("this fits the GPUs better than {advised}")
                }
                _ if claim.mover().is_none() => {
                    format!("the plan has no {}", advice.current_profile)
                }
                _ if claim.case.standing.watched.is_some() => "a job has failed on a slice".into(),
                Some(1..) => format!("{advised} would do, but its queue would be longer"),
                _ => format!(
                    "{advised} would do, but the plan has none: a few sizes share the GPUs better than many"
                ),
            },
        )
    }

    fn change(&self, claim: &Claim, site_after: &Site) -> Option<RequestChange> {
        let (profiles, advice) = (self.profiles_of(claim), &claim.case.advice);
        let ask = profiles
            .first()
            .copied()
            .filter(|ask| Some(*ask) != claim.case.current())?;
        let part_savable = claim.case.part_savable_on(ask);
        Some(RequestChange {
            workload: advice.workload.clone(),
            gpu: advice.gpu.clone(),
            from: advice.current_profile.clone(),
            to: profiles
                .iter()
                .map(|profile| self.gpu[*profile].name.to_string())
                .collect(),
            moved_by: claim
                .mover()
                .filter(|_| !self.assigned.contains_key(&advice.workload))
                .unwrap_or(Mover::Owner),
            gpu_hours: claim.case.held.all.unwrap_or(0.0),
            savable_gpu_hours: claim
                .case
                .held
                .now
                .zip(part_savable)
                .map(|(now, part)| tidy(now * part)),
            why: self.why_not_as_advised(claim, ask),
            requests: claim.case.requests(site_after, ask),
        })
    }

    fn asker(&self, claim: &Claim, change: Option<&RequestChange>) -> Asker {
        let advice = &claim.case.advice;
        Asker {
            workload: advice.workload.clone(),
            gpu: advice.gpu.clone(),
            from: advice.current_profile.clone(),
            to: change
                .map_or(&advice.current_profile, |change| &change.to[0])
                .clone(),
            fallbacks: acceptable(claim)
                .map(|profile| self.gpu[profile].name.to_string())
                .collect(),
            gpu_hours: claim.case.held.all.unwrap_or(0.0),
        }
    }
}

fn acceptable<'a>(claim: &'a Claim) -> impl Iterator<Item = ProfileId> + 'a {
    claim
        .needs
        .iter()
        .flat_map(|needs| &needs.acceptable)
        .copied()
}

/// Lists the requests that must change, the rollout and the nodes to drain.
pub(crate) fn add_changes(plan: &mut Plan, by_model: &ByModel) {
    let mut changes = Vec::new();
    let mut askers = Vec::new();
    let site_after = LazyCell::new(|| plan.site_after());
    for claims in by_model.iter().filter(|claims| !claims.is_empty()) {
        let on_model = OnModel::new(plan, &claims[0].case.gpu);
        let loses_its_profile = |advice: &Advice| {
            let count = |site: &Site| site.count(&advice.gpu, &advice.current_profile);
            plan.today_known && count(&plan.site_before) > 0 && count(&site_after) == 0
        };
        let is_planned = |claim: &&Claim| {
            let advice = &claim.case.advice;
            claim.is_recurring
                || on_model.assigned.contains_key(&advice.workload)
                || loses_its_profile(advice)
        };
        for claim in claims.iter().filter(is_planned) {
            let change = on_model
                .change(claim, &site_after)
                .filter(|_| plan.today_known || plan.gpus_changed > 0);
            askers.push(on_model.asker(claim, change.as_ref()));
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
