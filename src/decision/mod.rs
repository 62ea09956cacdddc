//! Turns Advice, the Site and a workload's standing into one Action for each workload. It knows nothing of I/O, the
//! clock or wording.
//!
//! A [`SizedWorkload`] is what one workload's runs say. `on_site` finds what each may ask of the site, `room` settles
//! those wishes against each other, and `action` names the result.

mod access;
mod action;
pub(crate) mod closed_slices;
mod jobs;
mod on_site;
mod policy_limit;
mod resize;
pub(crate) mod room;
pub(crate) mod routes;
pub(crate) mod running;
mod sized;
pub(crate) mod standing;
#[cfg(test)]
pub(crate) mod testing;
mod trials;
mod waste;

pub(crate) use action::Action;
use itertools::Itertools;
pub(crate) use jobs::{PerDeviceTotal, WorkloadJobs};
pub(crate) use on_site::{WorkloadOnSite, workloads_on_site};
use room::{ReplayedJobs, RequestSearch};
pub(crate) use sized::SizedWorkload;

use crate::{
    formats::conventions::SiteNames,
    hardware::ProfileSet,
    model::{Period, Site},
};

/// What all workloads are decided against.
#[derive(Clone, Copy)]
pub(crate) struct DecisionContext<'a> {
    pub site: &'a Site,
    pub names: &'a SiteNames,
    /// The time whose jobs are replayed. It ends where the history does.
    pub replayed: Period,
}

/// Returns one Action for each workload, in the same order. `sized_workloads` must be sorted by workload name, so that
/// one workload's entries for different GPU models are next to each other.
pub(crate) fn decide(sized_workloads: &[&SizedWorkload], context: DecisionContext) -> Vec<Action> {
    let mut all = workloads_on_site(sized_workloads, context);
    for on_one_model in on_site::replayed_by_model(&mut all, context.site) {
        find_room_on_one_model(on_one_model, context);
    }
    all.into_iter()
        .map(|on_site| Action::of(&on_site, context.site))
        .collect()
}

/// Replays the jobs of one GPU model on the site. Records in each workload the profile on which it found room, its
/// trial if it gets one, and the profiles that are never free for it.
///
/// `workloads` must not be empty, must all be on one GPU model, and must each have `needs`.
fn find_room_on_one_model(mut workloads: Vec<&mut WorkloadOnSite>, context: DecisionContext) {
    let gpu = workloads[0].sized.gpu.clone();
    let read_only = workloads.iter().map(|on_site| &**on_site).collect_vec();
    let mut jobs = ReplayedJobs::of(&read_only, context.replayed);
    jobs.leave_out_wider_than(room::gpus_by_node(context.site, &gpu).sum());

    let request_search = RequestSearch::new(&jobs, &gpu);
    let set_aside = room::held_by_undated_services(&gpu, &read_only);
    let pools = room::pools_of(context.site, &request_search, &set_aside);
    let settled = request_search.settle(&pools);
    let full_queues = request_search.guesser.never_free(&settled.by_all, &pools);
    drop(request_search);

    let mut never_free = Vec::<ProfileSet>::with_capacity(jobs.workloads.len());
    for needs in &jobs.workloads {
        let profiles = gpu
            .ids()
            .filter(|profile| full_queues.contains(&pools.queue(needs, *profile)));
        never_free.push(profiles.collect());
    }
    let trials = trials::choose_trials(&read_only, jobs, &pools, &settled.by_policy);
    for (index, on_site) in workloads.iter_mut().enumerate() {
        on_site.settled = Some(settled.by_all[index]);
        on_site.trial = trials[index];
        on_site.never_free = never_free[index];
    }
}
