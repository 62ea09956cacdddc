//! Turns Advice, the Site and a workload's standing into one Action for each workload. No I/O and no clock.
//!
//! A [`Case`] is what one workload's runs say. A [`Claim`] is what it may ask of the site. `room` settles the claims
//! against each other, and `action` names the result.

mod access;
mod action;
mod claim;
mod demand;
pub(crate) mod limits;
mod reach;
pub(crate) mod room;
pub(crate) mod standing;
#[cfg(test)]
pub(crate) mod testing;
mod trials;

use std::sync::Arc;

pub(crate) use action::{Action, Why};
use arcstr::ArcStr;
pub(crate) use claim::{Claim, claims};
pub(crate) use demand::{Demand, RECENT_MS};
use itertools::Itertools;

use room::{History, Room};
use standing::Standing;

use crate::{
    formats::conventions::SiteNames,
    hardware::{Gpu, ProfileId, ProfileSet},
    model::{Period, Site, hours::HoursHeld, policy::Mode},
    tuning::Advice,
};

/// All that is known of one workload on one GPU model, whatever the site offers.
pub(crate) struct Case {
    pub gpu: Arc<Gpu>,
    pub advice: Advice,
    /// The advice's current profile. None if the catalog lacks it.
    pub current: Option<ProfileId>,
    pub standing: Standing,
    pub demand: Demand,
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
pub(crate) struct Scene<'a> {
    pub site: &'a Site,
    pub names: &'a SiteNames,
    /// The time whose jobs are replayed. It ends where the history does.
    pub replayed: Period,
}

/// One Action for each case. `cases` are ordered by workload.
pub(crate) fn decide(cases: &[&Case], scene: Scene) -> Vec<Action> {
    let mut claims = claims(cases, scene);
    for claims in claim::by_model(&mut claims, scene.site) {
        settle(claims, scene);
    }
    claims
        .into_iter()
        .map(|claim| Action::of(&claim, scene.site))
        .collect()
}

/// Gives each claim on one GPU model the profile that has room for it.
fn settle(mut claims: Vec<&mut Claim>, scene: Scene) {
    let (gpu, read) = (
        claims[0].case.gpu.clone(),
        claims.iter().map(|claim| &**claim).collect_vec(),
    );
    let mut history = History::of(&read, scene.replayed);
    history.leave_out_wider_than(room::gpus_by_node(scene.site, &gpu).sum());
    let pools = room::pools_of(scene.site, &gpu, &history, &read);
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
    for (at, (claim, never_free)) in claims.iter_mut().zip(full).enumerate() {
        claim.settled = Some(settled.by_all[at]);
        claim.trial = trials[at];
        claim.never_free = never_free;
    }
}
