//! Which of the site's offers a workload's jobs can get, and the lines with which they ask.

use itertools::Itertools;

use super::Case;
use crate::{
    hardware::{PerProfile, ProfileId},
    model::{
        Site,
        request::{Ask, Request},
        site::{Offer, Quota, Route, Way},
    },
    schedulers::Scheduler,
};

/// One way to an offer.
pub(super) struct Opening {
    pub queue: usize,
    pub barred: Option<&'static str>,
    pub doubt: Option<&'static str>,
    pub quota: Option<Quota>,
}

/// Each profile's healthy offers, best first.
pub(super) struct Access(PerProfile<Vec<Opening>>);

impl Case {
    /// Runs that name no scheduler are taken for the site's, or else for Slurm's.
    pub fn scheduler(&self, site: &Site) -> Scheduler {
        self.advice
            .asking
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
            self.current()
        }
    }

    fn ask_on<'a>(
        &'a self,
        site: &'a Site,
        profile: ProfileId,
        offer: Option<&'a Offer>,
    ) -> Ask<'a> {
        let (asking, namespace) = (self.advice.asking, self.namespace());
        let (gpu, job) = (&*self.gpu, &self.demand.habits);
        Ask {
            gpu,
            profile: &gpu[profile],
            count: asking.count,
            names_model: asking.names_model,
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
            .and_then(|slice| slice.seconds_needed);
        let is_over_limit = seconds_needed
            .zip(route.limits.max_time_s)
            .is_some_and(|(needed, limit)| needed > limit);
        let is_cut_off = is_over_limit && Some(profile) != self.current();
        Route {
            barred: route
                .barred
                .or(is_cut_off.then_some("its partition's time limit could end this job")),
            ..route
        }
    }

    /// Whether its jobs have run in an offer's place, or are submitted to the offer's partition.
    fn is_at_home(&self, site: &Site, offer: &Offer) -> bool {
        let habits = &self.demand.habits;
        let ran_at = habits
            .node
            .as_deref()
            .and_then(|node| site.place_of(node, &self.gpu.name));
        let mut submitted_to = habits.partition.iter().flat_map(|names| names.split(','));
        ran_at == Some(offer.place) || submitted_to.any(|name| offer.partitions.contains(name))
    }

    /// Every healthy offer of a profile, best first, with whether its owner's request leads there today.
    fn routes<'a>(&'a self, site: &'a Site, profile: ProfileId) -> Vec<(&'a Offer, Route, bool)> {
        let offers = site
            .offers_of(&self.gpu.name)
            .filter(|offer| offer.has(&self.gpu[profile].name) && offer.healthy > 0);
        let is_requested = self.requested() == Some(profile);
        let each = offers.map(|offer| {
            (
                offer,
                self.route_to(site, profile, Some(offer)),
                self.is_at_home(site, offer),
            )
        });
        let rank = |(offer, route, is_home): &(&Offer, Route, bool)| {
            let stays = route.partition == route.from_partition;
            let is_first = is_requested && *is_home;
            (
                !is_first,
                route.barred.is_some(),
                route.doubt.is_some(),
                !is_home,
                !stays,
                offer.kept_for.is_some(),
            )
        };
        each.sorted_by_cached_key(rank)
            .map(|(offer, route, is_home)| (offer, route, is_home && is_requested))
            .collect()
    }

    /// A request for a profile's best offer. One whose devices are all out of service is better than a guess.
    pub fn ask<'a>(&'a self, site: &'a Site, profile: ProfileId) -> Ask<'a> {
        let best = self.routes(site, profile).first().map(|(offer, ..)| *offer);
        let any = || {
            site.offers_of(&self.gpu.name)
                .find(|offer| offer.has(&self.gpu[profile].name))
        };
        self.ask_on(site, profile, best.or_else(any))
    }

    pub fn route(&self, site: &Site, profile: ProfileId) -> Route {
        self.route_to(site, profile, self.ask(site, profile).offer)
    }

    /// All that its owner must write to run on a profile: the scheduler's line, and an LLM server's flags.
    pub fn requests(&self, site: &Site, profile: ProfileId) -> Vec<Request> {
        let mut requests = self.advice.asking.requests(&self.ask(site, profile));
        requests.extend(
            self.candidate(profile)
                .and_then(|slice| slice.engine_flags.as_deref())
                .cloned(),
        );
        requests
    }
}

impl Access {
    pub fn of(case: &Case, site: &Site) -> Self {
        let openings = |profile| {
            let mut routes = case.routes(site, profile);
            // Slurm never starts a job outside the partition that its script names.
            if routes
                .iter()
                .any(|(offer, _, is_own)| *is_own && offer.way == Way::Gres)
            {
                routes.retain(|(.., is_own)| *is_own);
            }
            let has_run = case.requested() == Some(profile);
            let opening = |(offer, route, _): (&Offer, Route, bool)| Opening {
                queue: offer.queue(),
                barred: route.barred.filter(|_| !has_run),
                doubt: route.doubt,
                quota: route.quota,
            };
            routes.into_iter().map(opening).collect()
        };
        Self(PerProfile::new(&case.gpu, openings))
    }

    fn open(&self, profile: ProfileId) -> impl Iterator<Item = &Opening> {
        self.0[profile]
            .iter()
            .filter(|opening| opening.barred.is_none())
    }

    pub fn is_open(&self, profile: ProfileId) -> bool {
        self.open(profile).next().is_some()
    }

    pub fn is_open_to_policy(&self, profile: ProfileId) -> bool {
        self.open(profile).any(|opening| opening.doubt.is_none())
    }

    /// Why a profile that the site has is not open to it.
    pub fn barred(&self, profile: ProfileId) -> Option<&'static str> {
        self.0[profile].first()?.barred
    }

    /// Why the policy may not send it to a profile that is open to it.
    pub fn doubt(&self, profile: ProfileId) -> Option<&'static str> {
        self.open(profile).next()?.doubt
    }

    pub fn quota(&self, profile: ProfileId) -> Option<Quota> {
        self.open(profile).next()?.quota
    }

    pub fn queues(&self, profile: ProfileId, must_be_sure: bool) -> Vec<usize> {
        let usable = self
            .open(profile)
            .filter(|opening| !must_be_sure || opening.doubt.is_none());
        usable.map(|opening| opening.queue).dedup().collect()
    }
}
