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

    fn barred(&self) -> Option<Reason> {
        self.conditions.as_ref()?.barred
    }

    fn doubt(&self) -> Option<Reason> {
        self.conditions.as_ref()?.doubt
    }
}

/// One workload's access to each profile's healthy offers, best first.
pub(super) struct OfferAccess {
    queues: Box<[QueueAccess]>,
}

impl OfferAccess {
    pub fn of(sized: &SizedWorkload, site: &Site) -> Self {
        let mut queues = Vec::new();
        for profile in sized.gpu.ids() {
            let mut offers = routes::ranked(sized, site, profile, MOST_PLACES);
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

    fn all(&self, profile: ProfileId) -> impl Iterator<Item = &QueueAccess> {
        self.queues
            .iter()
            .filter(move |access| access.profile == profile)
    }

    fn open(&self, profile: ProfileId) -> impl Iterator<Item = &QueueAccess> {
        self.all(profile).filter(|access| access.barred().is_none())
    }

    /// Whether the workload's jobs could start on some offer of a profile. False if the site has none.
    pub fn is_open(&self, profile: ProfileId) -> bool {
        self.open(profile).next().is_some()
    }

    /// Whether some open offer of a profile also has a route that is not in doubt.
    pub fn is_open_to_policy(&self, profile: ProfileId) -> bool {
        self.open(profile).any(|access| access.doubt().is_none())
    }

    /// Why a profile's best offer is not open to the workload. None if it is open, or the site has none.
    pub fn barred(&self, profile: ProfileId) -> Option<Reason> {
        self.all(profile).next()?.barred()
    }

    /// Why the policy may not take the route to a profile's best open offer. None if it may, or none is open.
    pub fn doubt(&self, profile: ProfileId) -> Option<Reason> {
        self.open(profile).next()?.doubt()
    }

    /// The namespace's quota on a profile's best open offer. None if it has none, or no offer is open.
    pub fn quota(&self, profile: ProfileId) -> Option<Quota> {
        self.open(profile).next()?.conditions.as_ref()?.quota
    }

    /// The open queues of every profile. Where a profile `must_be_sure`, the queues in doubt are left out.
    pub fn queues(&self, must_be_sure: impl Fn(ProfileId) -> bool) -> Box<[(ProfileId, u32)]> {
        self.queues
            .iter()
            .filter(|access| access.barred().is_none())
            .filter(|access| access.doubt().is_none() || !must_be_sure(access.profile))
            .map(|access| (access.profile, access.queue))
            .dedup()
            .collect()
    }
}
