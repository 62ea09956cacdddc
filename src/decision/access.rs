//! Which of the site's queues a workload's jobs can join, for every profile. It does not know how long they would wait.

use itertools::Itertools;

use super::{
    SizedWorkload,
    routes::{self, RoutedOffer},
};
use crate::{
    hardware::ProfileId,
    model::{
        Reason, Site,
        site::{Quota, ResourceKind},
    },
};

/// Besides where its jobs run today, a workload is offered at most so many places for one profile, nearest first.
/// On a site of hundreds of partitions, asking about each would take longer than all the rest of an answer.
const MOST_PLACES: usize = 8;

/// The queue of one offer, as one workload finds it.
struct QueueAccess {
    profile: ProfileId,
    queue: u32,
    /// None for most, which keeps a large site's lists small.
    conditions: Option<Box<QueueConditions>>,
}

/// What a [`crate::model::site::Route`] says against joining a queue.
#[derive(Default, PartialEq)]
struct QueueConditions {
    barred: Option<Reason>,
    doubt: Option<Reason>,
    quota: Option<Quota>,
}

impl QueueAccess {
    /// Records one offer's queue, with any bar, doubt or quota on the way to it. A bar is ignored if the workload's
    /// script asks for this profile today.
    fn new(profile: ProfileId, routed: &RoutedOffer, is_requested_profile: bool) -> Self {
        let conditions = QueueConditions {
            // Jobs that ask for the profile today have shown that they start there.
            barred: if is_requested_profile {
                None
            } else {
                routed.route.barred
            },
            doubt: routed.route.doubt,
            quota: routed.route.quota,
        };
        Self {
            profile,
            queue: routed.offer.queue() as u32,
            conditions: if conditions == QueueConditions::default() {
                None
            } else {
                Some(Box::new(conditions))
            },
        }
    }

    /// Returns why the workload's jobs would never start in this queue, or None if nothing is known against it.
    fn why_barred(&self) -> Option<Reason> {
        self.conditions.as_ref()?.barred
    }

    /// Returns why the policy cannot be sure that the jobs would start in this queue, or None if it can.
    fn why_in_doubt(&self) -> Option<Reason> {
        self.conditions.as_ref()?.doubt
    }
}

/// One workload's access to each profile's healthy offers, best first.
pub(super) struct OfferAccess {
    queues: Box<[QueueAccess]>,
}

impl OfferAccess {
    /// Finds the queues that a workload's jobs could join on the site, for each profile and best first. If its Slurm
    /// script already leads to an offer of a profile, the other offers of that profile are left out. A site that is not
    /// known has no queues.
    pub fn of(sized: &SizedWorkload, site: &Site) -> Self {
        let mut queues = Vec::new();
        for profile in sized.gpu.ids() {
            let mut offers = routes::routes_best_first(sized, site, profile, MOST_PLACES);
            // Slurm never starts a job outside the partition that its script names.
            let is_held_by_script = offers.iter().any(|routed| {
                routed.is_requested && routed.offer.resource_kind == ResourceKind::Gres
            });
            if is_held_by_script {
                offers.retain(|routed| routed.is_requested);
            }
            let is_requested_profile = sized.requested_profile() == Some(profile);
            for routed in &offers {
                queues.push(QueueAccess::new(profile, routed, is_requested_profile));
            }
        }
        Self {
            queues: queues.into(),
        }
    }

    /// Returns the queues of one profile, best first, including those that are barred to the workload.
    fn queues_of(&self, profile: ProfileId) -> impl Iterator<Item = &QueueAccess> {
        self.queues
            .iter()
            .filter(move |access| access.profile == profile)
    }

    /// Returns the queues of one profile in which the workload's jobs could start, best first.
    fn open_queues_of(&self, profile: ProfileId) -> impl Iterator<Item = &QueueAccess> {
        self.queues_of(profile)
            .filter(|access| access.why_barred().is_none())
    }

    /// Whether the workload's jobs could start on some offer of a profile. False if the site has none.
    pub fn is_open(&self, profile: ProfileId) -> bool {
        self.open_queues_of(profile).next().is_some()
    }

    /// Whether the workload's jobs are sure to start on some offer of a profile, as they must be if the policy is to
    /// send them there. False if the site has no such offer.
    pub fn is_open_to_policy(&self, profile: ProfileId) -> bool {
        self.open_queues_of(profile)
            .any(|access| access.why_in_doubt().is_none())
    }

    /// Why a profile's best offer is not open to the workload. None if it is open, or the site has none.
    pub fn why_barred(&self, profile: ProfileId) -> Option<Reason> {
        self.queues_of(profile).next()?.why_barred()
    }

    /// Why the policy may not take the route to a profile's best open offer. None if it may, or none is open.
    pub fn why_in_doubt(&self, profile: ProfileId) -> Option<Reason> {
        self.open_queues_of(profile).next()?.why_in_doubt()
    }

    /// The namespace's quota on a profile's best open offer. None if it has none, or no offer is open.
    pub fn quota(&self, profile: ProfileId) -> Option<Quota> {
        let best = self.open_queues_of(profile).next()?;
        best.conditions.as_ref()?.quota
    }

    /// Returns each queue that is not barred to the workload, as its profile and its number. For a profile for which
    /// `needs_sure_queue` is true, a queue that the jobs are not sure to reach is left out too.
    pub fn queues(&self, needs_sure_queue: impl Fn(ProfileId) -> bool) -> Box<[(ProfileId, u32)]> {
        self.queues
            .iter()
            .filter(|access| access.why_barred().is_none())
            .filter(|access| access.why_in_doubt().is_none() || !needs_sure_queue(access.profile))
            .map(|access| (access.profile, access.queue))
            .dedup()
            .collect()
    }
}
