//! The type, partition, features and QOS with which a job gets an offer.

use itertools::Itertools;

use super::{
    SLURM,
    partitions::{bill, changes_preemption, refusal, sounds_preempting, within},
    types::{Basis, named, spelt},
};
use crate::{
    hardware::FULL,
    model::{
        request::{Ask, Request},
        site::{Offer, Partition, ResourceKind, Route},
    },
};

const MAY_STRAY: &str = "the same request could get another GPU model or size; tell their nodes apart by a feature, or give \
                         --gres or --partition with MODEL:PROFILE";
const NO_LIMITS: &str =
    "the listing lacks that partition's limits; add `scontrol -a show partitions`";
const OTHER_QOS: &str =
    "that partition needs its own QOS, which the job's account may lack; name it with --partition";

/// The partition that its owner chose: as recorded, or else one that holds the node it ran on.
fn own_partition<'a>(ask: &Ask<'a>) -> Option<&'a str> {
    let listed = &ask.site.listing.partitions;
    let default = listed
        .iter()
        .find(|(_, partition)| partition.is_default)
        .map(|(name, _)| name);
    let of_node = ask
        .job
        .node
        .as_deref()
        .and_then(|name| ask.site.node(name))
        .map(|node| &node.partitions);
    let only = |names: &'a Vec<String>| {
        let likely = names
            .iter()
            .filter(|name| names.len() == 1 || !sounds_preempting(name));
        default
            .filter(|default| names.contains(default))
            .or(likely.exactly_one().ok())
    };
    let recorded = ask
        .job
        .partition
        .as_deref()
        .and_then(|names| names.split(',').next());
    recorded.or(of_node.map_or(default, only).map(String::as_str))
}

/// Why the job is not to be moved from its own partition to this one, unless the operator says so.
fn drawback(ask: &Ask, name: &str, own: Option<&str>, kind: &str) -> Option<&'static str> {
    let listed = |name: &str| ask.site.listing.partitions.get(name);
    let both = listed(name).zip(own.and_then(listed));
    let whole_type = || spelt(ask.site, &ask.gpu.name, FULL).0;
    let bills_more = |(new, own): (&Partition, &Partition)| {
        bill(new, ask.job, kind) > bill(own, ask.job, kind).max(bill(own, ask.job, &whole_type()))
    };
    if sounds_preempting(name) || both.is_some_and(|(new, own)| changes_preemption(new, own)) {
        Some("its partition pre-empts, and --partition does not name it")
    } else {
        both.is_some_and(bills_more)
            .then_some("its partition bills more, and --partition does not name it")
    }
}

/// The features that keep a job off the partition's other devices of the same type, and whether they are enough.
fn features(
    ask: &Ask,
    offer: &Offer,
    partition: &str,
    kind: &str,
) -> (Vec<(String, Vec<String>)>, bool) {
    let is_rival = |other: &&Offer| (kind.is_empty() || other.ask == kind) && !other.is_like(offer);
    let is_plain = |name: &&str| {
        name.bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"._-=".contains(&byte))
    };
    let family = super::types::plain(&ask.gpu.name, FULL);
    let names = offer.labels.keys().map(String::as_str).filter(is_plain);
    let model_first = names.sorted_by_key(|name| !name.to_lowercase().contains(&family));
    let (chosen, is_enough) = offer.labels_against(
        ask.site.offers_in(partition).filter(is_rival).collect(),
        model_first,
    );
    (
        chosen
            .into_iter()
            .map(|(name, _)| (name, Vec::new()))
            .collect(),
        is_enough,
    )
}

/// The QOS that a partition needs in place of the job's, or why none can be chosen.
fn qos(limits: &Partition, ask: &Ask, is_named: bool) -> Result<Option<String>, &'static str> {
    match &limits.qos.allowed[..] {
        _ if limits.qos.admits(ask.job.qos.as_deref()) => Ok(None),
        [only] if is_named || !sounds_preempting(only) => Ok(Some(only.clone())),
        _ => Err("its partition does not take this job's QOS"),
    }
}

fn through(ask: &Ask, offer: &Offer, name: &str, kind: &str, is_named: bool) -> Route {
    let (own, listed) = (own_partition(ask), ask.site.listing.partitions.get(name));
    let (is_own, limits) = (
        own == Some(name),
        within(listed.unwrap_or(&Partition::default()), offer),
    );
    let has_run_there = is_own && (ask.job.partition.is_some() || ask.job.node.is_some());
    let qos = if has_run_there {
        Ok(None)
    } else {
        qos(&limits, ask, is_named)
    };
    let drawback = if is_own || is_named {
        None
    } else {
        drawback(ask, name, own, kind)
    };
    let (selector, stays) = features(ask, offer, name, kind);
    let doubts = [
        (!stays, MAY_STRAY),
        (listed.is_none() && !is_own && !is_named, NO_LIMITS),
        (matches!(qos, Ok(Some(_))) && !is_named, OTHER_QOS),
    ];
    Route {
        resource_kind: ResourceKind::Gres,
        ask: kind.into(),
        partition: Some(name.into()),
        from_partition: own.map(String::from),
        barred: refusal(&limits, ask.job, has_run_there)
            .or(drawback)
            .or(qos.clone().err()),
        doubt: doubts
            .into_iter()
            .find(|(holds, _)| *holds)
            .map(|(_, why)| why),
        qos: qos.ok().flatten(),
        selector,
        limits,
        labels: offer.labels.clone(),
        ..Route::default()
    }
}

/// Its own partition comes first, and then those that hold all of the offer.
fn listed(ask: &Ask, offer: &Offer) -> Route {
    let (spelling, model, profile) = (&ask.site.spelling, &ask.gpu.name, &ask.profile.name);
    let kind = named(&spelling.gres, model, profile).unwrap_or(&offer.ask);
    if let Some(name) = named(&spelling.partitions, model, profile) {
        let elsewhere = (!offer.partitions.contains(name))
            .then_some("it is not in the partition that --partition names");
        let route = through(ask, offer, name, kind, true);
        return Route {
            barred: elsewhere.or(route.barred),
            ..route
        };
    }
    let own = own_partition(ask).filter(|name| offer.partitions.contains(*name));
    let others = if offer.partitions_of_all.is_empty() {
        &offer.partitions
    } else {
        &offer.partitions_of_all
    };
    let names = own.into_iter().chain(others.iter().map(String::as_str));
    let routes = names.map(|name| through(ask, offer, name, kind, false));
    let best = routes.min_by_key(|route| (route.barred.is_some(), route.doubt.is_some()));
    best.unwrap_or_else(|| Route {
        ask: kind.clone(),
        barred: Some("its nodes are in no partition"),
        ..Route::default()
    })
}

/// Without Slurm's listing, only the operator's word can keep a job on its GPU model.
fn unlisted(ask: &Ask) -> Route {
    let (site, model, profile) = (ask.site, &ask.gpu.name, &ask.profile.name);
    let kind = spelt(site, model, profile).0;
    let others = site
        .offers
        .iter()
        .filter(|offer| offer.has(profile))
        .filter_map(|offer| offer.gpu.as_deref());
    let is_shared = others
        .filter(|other| other != model)
        .any(|other| spelt(site, other, profile).0 == kind);
    let has_own_partition = site
        .spelling
        .partitions
        .contains_key(&format!("{model}:{profile}"));
    Route {
        ask: kind,
        partition: named(&site.spelling.partitions, model, profile).cloned(),
        doubt: (is_shared && !has_own_partition).then_some(MAY_STRAY),
        ..Route::default()
    }
}

pub(super) fn route(ask: &Ask) -> Route {
    ask.offer
        .filter(|offer| offer.resource_kind == ResourceKind::Gres)
        .map_or_else(|| unlisted(ask), |offer| listed(ask, offer))
}

/// The options of sbatch, salloc and srun.
pub(super) fn flags(route: &Route, count: u32) -> Vec<String> {
    let kind = if route.ask.is_empty() {
        String::new()
    } else {
        format!("{}:", route.ask)
    };
    let features = route.selector.iter().map(|(feature, _)| feature).join("&");
    let options = [
        ("gres", Some(format!("gpu:{kind}{count}"))),
        ("partition", route.partition.clone()),
        (
            "constraint",
            Some(features).filter(|features| !features.is_empty()),
        ),
        ("qos", route.qos.clone()),
    ];
    let quoted = |value: String| {
        if value.contains(|c: char| "&|;#'\" ".contains(c)) {
            format!("{value:?}")
        } else {
            value
        }
    };
    options
        .into_iter()
        .filter_map(|(name, value)| Some(format!("--{name}={}", quoted(value?))))
        .collect()
}

pub(super) fn request(ask: &Ask) -> Request {
    let route = route(ask);
    let source = match spelt(ask.site, &ask.gpu.name, &ask.profile.name).1 {
        _ if route.resource_kind == ResourceKind::Gres => "from the site's listing",
        Basis::Site => "spelt as the site's other types are",
        Basis::History => {
            "spelt as in the history; with --nodes it is checked, and gets its partition"
        }
        Basis::Guess => {
            "the type is a guess; `sinfo -o %G` shows your site's, and --nodes reads it"
        }
    };
    let on_any_model = (ask.names_model && !ask.site.is_known() && route.ask == ask.profile.name)
        .then_some("another GPU model may have a type of this name");
    let note = [Some(source), route.barred, route.doubt, on_any_model]
        .into_iter()
        .flatten()
        .join("; ");
    Request::new(
        SLURM,
        flags(&route, ask.count)
            .iter()
            .map(|flag| format!("#SBATCH {flag}"))
            .join("\n"),
        &note,
    )
}
