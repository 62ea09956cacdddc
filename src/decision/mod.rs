//! Turns Advice, the Site and a workload's standing into one Action for each workload. No I/O and no clock.
//!
//! A [`SizedWorkload`] is what one workload's runs say. A [`WorkloadOnSite`] is what it may ask of the site. `room` settles the claims
//! against each other, and `action` names the result.

mod access;
mod action;
mod demand;
pub(crate) mod limits;
mod on_site;
mod policy_limit;
pub(crate) mod room;
pub(crate) mod standing;
#[cfg(test)]
pub(crate) mod testing;
mod trials;

use std::sync::Arc;

pub(crate) use action::{Action, Why};
use arcstr::ArcStr;
pub(crate) use demand::{RECENT_MS, WorkloadJobs};
use itertools::Itertools;
pub(crate) use on_site::{WorkloadOnSite, workloads_on_site};

use room::{ReplayedJobs, Room};
use standing::Standing;

use crate::{
    formats::conventions::SiteNames,
    hardware::{Gpu, ProfileId, ProfileSet},
    model::{Period, Site, hours::HoursHeld, policy::Mode},
    tuning::Advice,
};

/// All that is known of one workload on one GPU model, whatever the site offers.
pub(crate) struct SizedWorkload {
    pub gpu: Arc<Gpu>,
    pub advice: Advice,
    /// The advice's current profile. None if the catalog lacks it.
    pub current: Option<ProfileId>,
    pub standing: Standing,
    pub demand: WorkloadJobs,
    /// Whether any recent job got its name only from its siblings, which a policy cannot see.
    pub is_named_by_evidence: bool,
    /// The name by which the targets file knows it.
    pub listed_as: Option<ArcStr>,
    /// How far the targets file lets the policy go with it.
    pub wish: Option<Mode>,
    /// Over the whole history, so that no period changes an Action.
    pub held: HoursHeld,
}

/// What all cases are decided against.
#[derive(Clone, Copy)]
pub(crate) struct DecisionContext<'a> {
    pub site: &'a Site,
    pub names: &'a SiteNames,
    /// The time whose jobs are replayed. It ends where the history does.
    pub replayed: Period,
}

/// One Action for each case. `sized_workloads` are ordered by workload.
pub(crate) fn decide(sized_workloads: &[&SizedWorkload], context: DecisionContext) -> Vec<Action> {
    let mut workloads_on_site = workloads_on_site(sized_workloads, context);
    for workloads_on_site in on_site::by_model(&mut workloads_on_site, context.site) {
        settle(workloads_on_site, context);
    }
    workloads_on_site
        .into_iter()
        .map(|on_site| Action::of(&on_site, context.site))
        .collect()
}

/// Gives each claim on one GPU model the profile that has room for it.
fn settle(mut workloads_on_site: Vec<&mut WorkloadOnSite>, context: DecisionContext) {
    let (gpu, read) = (
        workloads_on_site[0].sized.gpu.clone(),
        workloads_on_site
            .iter()
            .map(|on_site| &**on_site)
            .collect_vec(),
    );
    let mut history = ReplayedJobs::of(&read, context.replayed);
    history.leave_out_wider_than(room::gpus_by_node(context.site, &gpu).sum());
    let pools = room::pools_of(context.site, &gpu, &history, &read);
    let room = Room::new(&history, &gpu);
    let settled = room.settle(&pools);
    let never_free = room.asks.never_free(&settled.by_all, &pools);
    drop(room);
    let full: Vec<ProfileSet> = history
        .workloads
        .iter()
        .map(|needs| {
            gpu.ids()
                .filter(|profile| never_free.contains(&pools.queue(needs, *profile)))
                .collect()
        })
        .collect();
    let trials = trials::with_room(&read, history, &pools, &settled.by_policy);
    for (at, (on_site, never_free)) in workloads_on_site.iter_mut().zip(full).enumerate() {
        on_site.settled = Some(settled.by_all[at]);
        on_site.trial = trials[at];
        on_site.never_free = never_free;
    }
}
