//! Ranks the site's offers of one profile for one workload, and writes the request for the best. It ignores the waits.

use itertools::Itertools;

use super::SizedWorkload;
use crate::{
    hardware::ProfileId,
    model::{
        Reason, Site,
        request::{Ask, Request},
        site::{Offer, Route},
    },
};

/// One offer, and the route by which a workload's jobs would get it.
pub(super) struct RoutedOffer<'a> {
    pub offer: &'a Offer,
    pub route: Route,
    /// Whether the workload's jobs have run in the offer's place, or are submitted to the offer's partition.
    is_home: bool,
    /// Whether the owner's request leads to this offer today.
    pub is_requested: bool,
}

impl RoutedOffer<'_> {
    /// Whether the workload's jobs are sure to start on this offer, so that a policy could send them there.
    fn is_sure(&self) -> bool {
        self.route.barred.is_none() && self.route.doubt.is_none()
    }

    /// Returns a key that sorts the best offer first. Each entry is true for one drawback, and the worst comes first:
    /// the script does not lead here today, the route is barred, it is in doubt, the workload neither ran nor is
    /// submitted here, the partition would change, and the nodes are reserved for others.
    fn drawbacks(&self) -> [bool; 6] {
        let changes_partition = self.route.partition != self.route.from_partition;
        [
            !self.is_requested,
            self.route.barred.is_some(),
            self.route.doubt.is_some(),
            !self.is_home,
            changes_partition,
            self.offer.kept_for.is_some(),
        ]
    }
}

/// Gathers what a scheduler needs to know to send a workload's jobs to a profile. `offer` is None where the site has no
/// such devices.
fn ask_on<'a>(
    sized: &'a SizedWorkload,
    site: &'a Site,
    profile: ProfileId,
    offer: Option<&'a Offer>,
) -> Ask<'a> {
    let style = sized.advice.request_style;
    Ask {
        gpu: &sized.gpu,
        profile: &sized.gpu[profile],
        count: style.count,
        is_only_a_new_count: false,
        spans_nodes: false,
        names_model: style.names_model,
        namespace: sized.namespace(),
        job: &sized.jobs.usual_request,
        site,
        offer,
    }
}

/// Returns how the scheduler would get the workload's jobs to an offer of a profile, and what bars the way. The route
/// is also barred if a run there is known to be able to outlast the partition's time limit. With no `offer`, the route is the
/// scheduler's guess.
fn route_to(
    sized: &SizedWorkload,
    site: &Site,
    profile: ProfileId,
    offer: Option<&Offer>,
) -> Route {
    let ask = ask_on(sized, site, profile, offer);
    let mut route = sized.scheduler(site).requesting().route(&ask);
    let needed_s = match route.barred {
        // An owner who is told to lower the time limit must not lose even their longest job by it.
        Some(Reason::AsksTooMuchTime { .. }) => seconds_of_longest_job(sized, profile),
        Some(reason) if !reason.is_asking_too_much() => return route,
        _ => seconds_needed(sized, profile),
    };
    // A workload that is on the profile already takes no new risk there.
    if let Some(needed_s) = needed_s
        && let Some(most_s) = route.limits.max_time_s
        && needed_s > most_s
        && sized.current != Some(profile)
    {
        route.barred = Some(Reason::RunTooLongForPartition { needed_s, most_s });
    }
    route
}

/// Returns the bound on a run's length on a profile. None unless the workload is sized by its length.
fn seconds_needed(sized: &SizedWorkload, profile: ProfileId) -> Option<f64> {
    sized.candidate(profile)?.seconds_needed.get()
}

/// Returns how long the workload's longest recent job could take on a profile, and no less than the bound on a usual
/// one. A job whose slowdown is unknown, or whose length does not follow its speed, is taken to last as long as it did.
/// None if neither that job's length nor the bound is known.
fn seconds_of_longest_job(sized: &SizedWorkload, profile: ProfileId) -> Option<f64> {
    let mut slowdown = 1.0;
    if !sized.advice.has_fixed_length()
        && let Some(there) = sized.candidate(profile)
        && let Some(today) = sized.advice.current()
    {
        slowdown = (there.slowdown_bound / today.slowdown).max(1.0);
    }
    let longest_s = sized
        .jobs
        .usual_request
        .longest_run_s
        .map(|seconds| seconds * slowdown);
    [longest_s, seconds_needed(sized, profile)]
        .into_iter()
        .flatten()
        .reduce(f64::max)
}

/// Returns the offers of a profile that have a healthy device, each with whether it is the workload's home: the place
/// where it last ran, or one in a partition that it is submitted to. Homes come first. Among the homes and among the
/// rest, offers that are reserved for others come last. If neither the node nor the partition is known, no offer is a
/// home.
fn offers_nearest_first<'a>(
    sized: &SizedWorkload,
    site: &'a Site,
    profile: ProfileId,
) -> Vec<(&'a Offer, bool)> {
    let model = &sized.gpu.name;
    let profile = &sized.gpu[profile].name;
    let usual = &sized.jobs.usual_request;
    let ran_at = usual
        .node
        .as_deref()
        .and_then(|node| site.place_of(node, model));
    let places_submitted_to = usual
        .partition
        .iter()
        .flat_map(|names| names.split(','))
        .flat_map(|name| site.offers_in(name))
        .filter(|offer| offer.gpu.as_deref() == Some(model) && offer.has(profile))
        .map(|offer| offer.place)
        .collect_vec();
    let is_home =
        |offer: &Offer| ran_at == Some(offer.place) || places_submitted_to.contains(&offer.place);

    let mut offers = site
        .offers_with(model, profile)
        .filter(|offer| offer.healthy > 0)
        .map(|offer| (offer, is_home(offer)))
        .collect_vec();
    offers.sort_by_key(|(offer, is_home)| (!is_home, offer.kept_for.is_some()));
    offers
}

/// Whether the workload's jobs name no partition, and the offer is in the default one to which they therefore go. The
/// default is read from the first route in `found`. False if there is no route yet, or it names no default.
fn is_in_default_partition(sized: &SizedWorkload, offer: &Offer, found: &[RoutedOffer]) -> bool {
    if sized.jobs.usual_request.partition.is_some() {
        return false;
    }
    let default = found
        .first()
        .and_then(|first| first.route.from_partition.as_ref());
    default.is_some_and(|name| offer.partitions.contains(name))
}

/// Returns the routes to a profile's healthy offers, best first, or nothing if the site has none. To save time, once
/// `enough` routes are sure to work, it skips offers where the workload neither ran nor is submitted.
pub(super) fn routes_best_first<'a>(
    sized: &'a SizedWorkload,
    site: &'a Site,
    profile: ProfileId,
    enough: usize,
) -> Vec<RoutedOffer<'a>> {
    let is_requested_profile = sized.requested_profile() == Some(profile);
    let mut found = Vec::new();
    let mut sure = 0;
    for (offer, is_home) in offers_nearest_first(sized, site, profile) {
        if sure >= enough && !is_home && !is_in_default_partition(sized, offer, &found) {
            continue;
        }
        let routed = RoutedOffer {
            offer,
            route: route_to(sized, site, profile, Some(offer)),
            is_home,
            is_requested: is_home && is_requested_profile,
        };
        if routed.is_sure() {
            sure += 1;
        }
        found.push(routed);
    }
    found.sort_by_key(RoutedOffer::drawbacks);
    found
}

/// Returns what to ask a scheduler for, to get a profile's best offer. If no offer has a healthy device, the first that
/// is out of service is used. If the site has none at all, the result has no offer.
pub(crate) fn best_ask<'a>(
    sized: &'a SizedWorkload,
    site: &'a Site,
    profile: ProfileId,
) -> Ask<'a> {
    let offer = match routes_best_first(sized, site, profile, 1).first() {
        Some(best) => Some(best.offer),
        None => site
            .offers_with(&sized.gpu.name, &sized.gpu[profile].name)
            .next(),
    };
    ask_on(sized, site, profile, offer)
}

/// The route to a profile's best offer, or the scheduler's guess where the site has none.
pub(crate) fn best_route(sized: &SizedWorkload, site: &Site, profile: ProfileId) -> Route {
    match routes_best_first(sized, site, profile, 1)
        .into_iter()
        .next()
    {
        Some(best) => best.route,
        None => route_to(sized, site, profile, best_ask(sized, site, profile).offer),
    }
}

/// Whether the line by which a workload's jobs get a profile on the site `before` would get them no device that is in
/// service `after`. False if they cannot get the profile before.
pub(crate) fn stops_working(
    sized: &SizedWorkload,
    profile: ProfileId,
    before: &Site,
    after: &Site,
) -> bool {
    let Some(routed) = routes_best_first(sized, before, profile, 1)
        .into_iter()
        .next()
    else {
        return false;
    };
    let job = &sized.jobs.usual_request;
    let has_room = |offer: &Offer| {
        job.too_large_for(offer.cpus, offer.host_memory_mib)
            .is_none()
    };
    let would_serve = |offer: &Offer| {
        let is_newly_too_small = has_room(routed.offer) && !has_room(offer);
        offer.healthy > 0 && routed.route.leads_to(offer) && !is_newly_too_small
    };
    let model = &sized.gpu.name;
    let name = &sized.gpu[profile].name;
    before.offers_with(model, name).any(would_serve)
        && !after.offers_with(model, name).any(would_serve)
}

/// Returns the first of `nodes` on which a workload's jobs can get a profile by their line today, and that has the CPUs
/// and RAM for them. None if there is no such node.
pub(crate) fn node_that_serves<'a>(
    sized: &SizedWorkload,
    profile: ProfileId,
    site: &Site,
    mut nodes: impl Iterator<Item = &'a str>,
) -> Option<&'a str> {
    let route = best_route(sized, site, profile);
    let job = &sized.jobs.usual_request;
    let leads_there = |offer: &Offer| {
        offer.gpu.as_deref() == Some(&sized.gpu.name)
            && offer.has(&sized.gpu[profile].name)
            && route.leads_to(offer)
    };
    nodes.find(|name| {
        site.node(name)
            .is_some_and(|node| job.too_large_for(node.cpus, node.memory_mib).is_none())
            && site.offers_on(name).any(leads_there)
    })
}

/// All that an owner must write to run on a profile: the scheduler's line, and an LLM server's flags.
pub(crate) fn requests(sized: &SizedWorkload, site: &Site, profile: ProfileId) -> Vec<Request> {
    let mut requests = sized
        .advice
        .request_style
        .requests(&best_ask(sized, site, profile));
    if let Some(flags) = sized
        .candidate(profile)
        .and_then(|slice| slice.engine_flags())
    {
        requests.push(flags.clone());
    }
    requests
}
