//! Which of the site's offers a workload's jobs can get, and the lines with which they ask.

use itertools::Itertools;

use super::SizedWorkload;
use crate::{
    hardware::ProfileId,
    model::{
        Site,
        request::{Ask, Request},
        site::{Offer, Quota, ResourceKind, Route},
    },
    schedulers::Scheduler,
};

/// Besides where its jobs run today, a workload is offered at most so many places for one profile, nearest first.
/// On a site of hundreds of partitions, asking about each would take longer than all the rest of an answer.
const MOST_PLACES: usize = 8;

/// One way to an offer.
struct Opening {
    profile: ProfileId,
    queue: u32,
    /// None for most, which keeps the openings of a large site small.
    conditions: Option<Box<Conditions>>,
}

#[derive(Default, PartialEq)]
struct Conditions {
    barred: Option<&'static str>,
    doubt: Option<&'static str>,
    quota: Option<Quota>,
}

impl Opening {
    fn new(profile: ProfileId, offer: &Offer, conditions: Conditions) -> Self {
        let has_conditions = conditions != Conditions::default();
        Self {
            profile,
            queue: offer.queue() as u32,
            conditions: has_conditions.then(|| Box::new(conditions)),
        }
    }

    fn barred(&self) -> Option<&'static str> {
        self.conditions.as_ref()?.barred
    }

    fn doubt(&self) -> Option<&'static str> {
        self.conditions.as_ref()?.doubt
    }
}

/// Each profile's healthy offers, best first.
pub(super) struct Access(Box<[Opening]>);

/// The route to one offer.
struct Approach<'a> {
    offer: &'a Offer,
    route: Route,
    /// Whether the workload's jobs have run in the offer's place, or are submitted to the offer's partition.
    is_home: bool,
    /// Whether the owner's request leads there today.
    is_own: bool,
}

impl Approach<'_> {
    fn is_sure(&self) -> bool {
        self.route.barred.is_none() && self.route.doubt.is_none()
    }

    /// Lower is better.
    fn rank(&self) -> impl Ord + use<> {
        let route = &self.route;
        let changes_partition = route.partition != route.from_partition;
        (
            !self.is_own,
            route.barred.is_some(),
            route.doubt.is_some(),
            !self.is_home,
            changes_partition,
            self.offer.kept_for.is_some(),
        )
    }
}

impl SizedWorkload {
    /// Runs that name no scheduler are taken for the site's, or else for Slurm's.
    pub fn scheduler(&self, site: &Site) -> Scheduler {
        self.advice
            .request_style
            .scheduler
            .or(site.scheduler.and_then(Scheduler::named))
            .unwrap_or(Scheduler::Slurm)
    }

    pub(super) fn namespace(&self) -> &str {
        self.advice.workload.split('/').next().unwrap_or("")
    }

    /// The profile that its owner's script asks for.
    fn requested(&self) -> Option<ProfileId> {
        if self.standing.is_placed_by_policy {
            Some(self.gpu.whole())
        } else {
            self.current
        }
    }

    fn ask_on<'a>(
        &'a self,
        site: &'a Site,
        profile: ProfileId,
        offer: Option<&'a Offer>,
    ) -> Ask<'a> {
        let (request_style, namespace) = (self.advice.request_style, self.namespace());
        let (gpu, job) = (&*self.gpu, &self.demand.usual_request);
        Ask {
            gpu,
            profile: &gpu[profile],
            count: request_style.count,
            names_model: request_style.names_model,
            namespace,
            job,
            site,
            offer,
        }
    }

    fn route_to(&self, site: &Site, profile: ProfileId, offer: Option<&Offer>) -> Route {
        let route = self
            .scheduler(site)
            .requesting()
            .route(&self.ask_on(site, profile, offer));
        let seconds_needed = self
            .candidate(profile)
            .and_then(|slice| slice.seconds_needed.get());
        let is_over_limit = seconds_needed
            .zip(route.limits.max_time_s)
            .is_some_and(|(needed, limit)| needed > limit);
        let is_cut_off = is_over_limit && Some(profile) != self.current;
        Route {
            barred: route
                .barred
                .or(is_cut_off.then_some("its partition's time limit could end this job")),
            ..route
        }
    }

    /// A profile's healthy offers, each with whether it is at home. Those at home come first, and those kept for others last.
    fn nearest_first<'a>(&self, site: &'a Site, profile: ProfileId) -> Vec<(&'a Offer, bool)> {
        let usual_request = &self.demand.usual_request;
        let ran_at = usual_request
            .node
            .as_deref()
            .and_then(|node| site.place_of(node, &self.gpu.name));
        let submitted_to = usual_request
            .partition
            .iter()
            .flat_map(|names| names.split(','));
        let places_submitted_to = submitted_to
            .flat_map(|name| site.offers_in(name))
            .filter(|offer| offer.gpu.as_deref() == Some(&self.gpu.name));
        let in_own_partitions = places_submitted_to
            .filter(|offer| offer.has(&self.gpu[profile].name))
            .map(|offer| offer.place)
            .collect_vec();
        let is_home =
            |offer: &Offer| ran_at == Some(offer.place) || in_own_partitions.contains(&offer.place);

        let healthy = site
            .offers_with(&self.gpu.name, &self.gpu[profile].name)
            .filter(|offer| offer.healthy > 0);
        let mut offers = healthy.map(|offer| (offer, is_home(offer))).collect_vec();
        offers.sort_by_key(|(offer, is_home)| (!is_home, offer.kept_for.is_some()));
        offers
    }

    /// The ways to a profile's healthy offers, best first. Once `enough` are sure, it passes over those that cannot be better.
    fn approaches<'a>(
        &'a self,
        site: &'a Site,
        profile: ProfileId,
        enough: usize,
    ) -> Vec<Approach<'a>> {
        let is_requested = self.requested() == Some(profile);
        let mut found: Vec<Approach> = Vec::new();
        let mut sure = 0;
        for (offer, is_home) in self.nearest_first(site, profile) {
            if sure >= enough && !is_home {
                // Jobs that name no partition are in the default one, which only a route tells.
                let is_in_default = self.demand.usual_request.partition.is_none()
                    && found[0]
                        .route
                        .from_partition
                        .as_ref()
                        .is_some_and(|name| offer.partitions.contains(name));
                if !is_in_default {
                    continue;
                }
            }
            let route = self.route_to(site, profile, Some(offer));
            let approach = Approach {
                offer,
                route,
                is_home,
                is_own: is_home && is_requested,
            };
            sure += usize::from(approach.is_sure());
            found.push(approach);
        }
        found.sort_by_key(Approach::rank);
        found
    }

    /// A request for a profile's best offer. One whose devices are all out of service is better than a guess.
    pub fn ask<'a>(&'a self, site: &'a Site, profile: ProfileId) -> Ask<'a> {
        let best = self
            .approaches(site, profile, 1)
            .first()
            .map(|approach| approach.offer);
        let any = || {
            site.offers_with(&self.gpu.name, &self.gpu[profile].name)
                .next()
        };
        self.ask_on(site, profile, best.or_else(any))
    }

    pub fn route(&self, site: &Site, profile: ProfileId) -> Route {
        self.route_to(site, profile, self.ask(site, profile).offer)
    }

    /// All that its owner must write to run on a profile: the scheduler's line, and an LLM server's flags.
    pub fn requests(&self, site: &Site, profile: ProfileId) -> Vec<Request> {
        let mut requests = self.advice.request_style.requests(&self.ask(site, profile));
        requests.extend(
            self.candidate(profile)
                .and_then(|slice| slice.engine_flags())
                .cloned(),
        );
        requests
    }
}

impl Access {
    pub fn of(sized: &SizedWorkload, site: &Site) -> Self {
        let mut openings = Vec::new();
        for profile in sized.gpu.ids() {
            let mut approaches = sized.approaches(site, profile, MOST_PLACES);
            // Slurm never starts a job outside the partition that its script names.
            if approaches.iter().any(|approach| {
                approach.is_own && approach.offer.resource_kind == ResourceKind::Gres
            }) {
                approaches.retain(|approach| approach.is_own);
            }
            let has_run = sized.requested() == Some(profile);
            for Approach { offer, route, .. } in approaches {
                let conditions = Conditions {
                    barred: if has_run { None } else { route.barred },
                    doubt: route.doubt,
                    quota: route.quota,
                };
                openings.push(Opening::new(profile, offer, conditions));
            }
        }
        Self(openings.into())
    }

    fn all(&self, profile: ProfileId) -> impl Iterator<Item = &Opening> {
        self.0
            .iter()
            .filter(move |opening| opening.profile == profile)
    }

    fn open(&self, profile: ProfileId) -> impl Iterator<Item = &Opening> {
        self.all(profile)
            .filter(|opening| opening.barred().is_none())
    }

    pub fn is_open(&self, profile: ProfileId) -> bool {
        self.open(profile).next().is_some()
    }

    pub fn is_open_to_policy(&self, profile: ProfileId) -> bool {
        self.open(profile).any(|opening| opening.doubt().is_none())
    }

    /// Why a profile that the site has is not open to it.
    pub fn barred(&self, profile: ProfileId) -> Option<&'static str> {
        self.all(profile).next()?.barred()
    }

    /// Why the policy may not send it to a profile that is open to it.
    pub fn doubt(&self, profile: ProfileId) -> Option<&'static str> {
        self.open(profile).next()?.doubt()
    }

    pub fn quota(&self, profile: ProfileId) -> Option<Quota> {
        self.open(profile).next()?.conditions.as_ref()?.quota
    }

    /// The open queues of every profile. Where a profile `must_be_sure`, those in doubt are left out.
    pub fn queues(&self, must_be_sure: impl Fn(ProfileId) -> bool) -> Box<[(ProfileId, u32)]> {
        let is_usable = |opening: &&Opening| {
            opening.barred().is_none()
                && (opening.doubt().is_none() || !must_be_sure(opening.profile))
        };
        self.0
            .iter()
            .filter(is_usable)
            .map(|opening| (opening.profile, opening.queue))
            .dedup()
            .collect()
    }
}
