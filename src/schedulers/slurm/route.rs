//! The type, partition, features and QOS with which a job gets an offer. It does not choose among offers.

use itertools::Itertools;

use super::{
    SLURM, partition_rules,
    partitions::{
        bill, changes_preemption, exceeded_limit, reason_to_refuse, sounds_preempting, within,
    },
    types::{SpellingSource, set_by_operator, spelt},
};
use crate::{
    hardware::FULL,
    model::{
        Reason,
        request::{Ask, Request},
        site::{ChosenLabels, Offer, Partition, ResourceKind, Route},
    },
};

/// The partition that a workload's owner chose: as recorded, else the likely one of the node that the workload ran on,
/// else the default. None if the node leaves it open.
fn own_partition<'a>(ask: &Ask<'a>) -> Option<&'a str> {
    if let Some(recorded) = ask.job.partition.as_deref() {
        return recorded.split(',').next();
    }
    let listed = &ask.site.listing.partitions;
    let default = listed
        .iter()
        .find(|(_, partition)| partition.is_default)
        .map(|(name, _)| name.as_str());
    match ask.job.node.as_deref().and_then(|name| ask.site.node(name)) {
        Some(node) => likely_partition(&node.partitions, default),
        None => default,
    }
}

/// Of a node's partitions, the default one, or else the only one that a job would choose. None if several remain.
fn likely_partition<'a>(names: &'a [String], default: Option<&'a str>) -> Option<&'a str> {
    if names.iter().any(|name| Some(name.as_str()) == default) {
        return default;
    }
    if let [only] = names {
        return Some(only);
    }
    let ordinary = names.iter().filter(|name| !sounds_preempting(name));
    ordinary.exactly_one().ok().map(String::as_str)
}

/// What a job would lose by leaving its own partition for this one. Without both listings, only the name is judged.
fn drawback(ask: &Ask, name: &str, own: Option<&str>, gres_type: &str) -> Option<Reason> {
    if sounds_preempting(name) {
        return Some(Reason::PartitionPreempts);
    }
    let listed = &ask.site.listing.partitions;
    let new = listed.get(name)?;
    let own = listed.get(own?)?;
    if changes_preemption(new, own) {
        return Some(Reason::PartitionPreempts);
    }
    let whole_type = spelt(ask.site, &ask.gpu.name, FULL).gres_type;
    let bill_today = bill(own, ask.job, gres_type).max(bill(own, ask.job, &whole_type));
    if bill(new, ask.job, gres_type) > bill_today {
        return Some(Reason::PartitionBillsMore);
    }
    None
}

/// Whether a feature can stand in `--constraint` as it is.
fn is_plain_feature(name: &str) -> bool {
    name.bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"._-=".contains(&byte))
}

/// The features that keep a job off the partition's other devices of the same type. One that names the model is preferred.
fn features(ask: &Ask, offer: &Offer, partition: &str, gres_type: &str) -> ChosenLabels {
    let rivals = ask
        .site
        .offers_in(partition)
        .filter(|other| gres_type.is_empty() || other.ask == gres_type)
        .filter(|other| !other.is_like(offer))
        .collect();
    let family = super::types::guessed_type(&ask.gpu.name, FULL);
    let model_first = offer
        .labels
        .keys()
        .map(String::as_str)
        .filter(|name| is_plain_feature(name))
        .sorted_by_key(|name| !name.to_lowercase().contains(&family));
    offer.labels_against(rivals, model_first)
}

/// The QOS that a partition needs in place of the job's: None if the job's own will do, and an error if none can be chosen.
fn other_qos(partition: &Partition, ask: &Ask, is_named: bool) -> Result<Option<String>, Reason> {
    if partition.qos.admits(ask.job.qos.as_deref()) {
        return Ok(None);
    }
    match &partition.qos.allowed[..] {
        [only] if is_named || !sounds_preempting(only) => Ok(Some(only.clone())),
        _ => Err(Reason::PartitionRefusesQos),
    }
}

/// The route to an offer through one partition. `is_named` says that the operator chose it with `--partition`.
fn through(ask: &Ask, offer: &Offer, name: &str, gres_type: &str, is_named: bool) -> Route {
    let own = own_partition(ask);
    let is_own = own == Some(name);
    let is_chosen = is_own || is_named;
    let has_run_there = is_own && (ask.job.partition.is_some() || ask.job.node.is_some());
    let listed = ask.site.listing.partitions.get(name);
    let limits = within(listed.unwrap_or(&Partition::default()), offer);
    let qos = if has_run_there {
        Ok(None)
    } else {
        other_qos(&limits, ask, is_named)
    };
    let features = features(ask, offer, name, gres_type);

    // An exceeded limit comes last, so that an owner is told to ask for less only where that would be enough.
    let barred = if let Some(reason) = reason_to_refuse(&limits, ask.job, has_run_there) {
        Some(reason)
    } else if !is_chosen && let Some(reason) = drawback(ask, name, own, gres_type) {
        Some(reason)
    } else if let Err(reason) = qos {
        Some(reason)
    } else {
        exceeded_limit(&limits, ask.job)
    };
    let qos = qos.unwrap_or(None);
    let doubt = if !features.are_enough {
        Some(Reason::TypeMayGiveOtherDevice)
    } else if listed.is_none() && !is_chosen {
        Some(Reason::PartitionLimitsUnknown)
    } else if qos.is_some() && !is_named {
        Some(Reason::PartitionNeedsOwnQos)
    } else if !is_chosen && let Some(new) = listed {
        let own_listed = own.and_then(|own| ask.site.listing.partitions.get(own));
        partition_rules::unjudged_difference(own_listed, new)
    } else {
        None
    };
    Route {
        resource_kind: ResourceKind::Gres,
        ask: gres_type.into(),
        partition: Some(name.into()),
        from_partition: own.map(String::from),
        barred,
        doubt,
        qos,
        selector: features
            .labels
            .into_iter()
            .map(|(name, _)| (name, Vec::new()))
            .collect(),
        limits,
        labels: offer.labels.clone(),
        ..Route::default()
    }
}

/// The best route to a listed offer. The job's own partition is tried first, and then those that hold all of the offer.
fn listed(ask: &Ask, offer: &Offer) -> Route {
    let spelling = &ask.site.spelling;
    let model = &ask.gpu.name;
    let profile = &ask.profile.name;
    let gres_type = set_by_operator(&spelling.gres, model, profile).unwrap_or(&offer.ask);
    if let Some(name) = set_by_operator(&spelling.partitions, model, profile) {
        let mut route = through(ask, offer, name, gres_type, true);
        if !offer.partitions.contains(name) {
            route.barred = Some(Reason::NotInNamedPartition);
        }
        return route;
    }
    let own = own_partition(ask).filter(|name| offer.partitions.contains(*name));
    let others = if offer.partitions_of_all.is_empty() {
        &offer.partitions
    } else {
        &offer.partitions_of_all
    };
    let best = own
        .into_iter()
        .chain(others.iter().map(String::as_str))
        .map(|name| through(ask, offer, name, gres_type, false))
        .min_by_key(|route| (route.barred.is_some(), route.doubt.is_some()));
    best.unwrap_or_else(|| Route {
        ask: gres_type.clone(),
        barred: Some(Reason::NodesInNoPartition),
        ..Route::default()
    })
}

/// Without Slurm's listing, only the operator's word can keep a job on its GPU model.
fn unlisted(ask: &Ask) -> Route {
    let site = ask.site;
    let model = &ask.gpu.name;
    let profile = &ask.profile.name;
    let gres_type = spelt(site, model, profile).gres_type;
    let other_model_has_type = site
        .offers
        .iter()
        .filter(|offer| offer.has(profile))
        .filter_map(|offer| offer.gpu.as_deref())
        .any(|other| other != model && spelt(site, other, profile).gres_type == gres_type);
    let has_own_partition = site
        .spelling
        .partitions
        .contains_key(&format!("{model}:{profile}"));
    let mut route = Route {
        ask: gres_type,
        partition: set_by_operator(&site.spelling.partitions, model, profile).cloned(),
        ..Route::default()
    };
    if other_model_has_type && !has_own_partition {
        route.doubt = Some(Reason::TypeMayGiveOtherDevice);
    }
    route
}

pub(super) fn route(ask: &Ask) -> Route {
    match ask.offer {
        Some(offer) if offer.resource_kind == ResourceKind::Gres => listed(ask, offer),
        _ => unlisted(ask),
    }
}

/// One option, with its value quoted if a shell or sbatch would split it.
fn option(name: &str, value: &str) -> String {
    if value.contains(|letter: char| "&|;#'\" ".contains(letter)) {
        format!("--{name}={value:?}")
    } else {
        format!("--{name}={value}")
    }
}

/// The options that ask for the GPUs. `--gres` counts for each node, so a job that `spans_nodes` needs others.
fn gpu_flags(route: &Route, count: u32, spans_nodes: bool) -> Vec<String> {
    let typed_count = if route.ask.is_empty() {
        count.to_string()
    } else {
        format!("{}:{count}", route.ask)
    };
    let on_each_node = option("gres", &format!("gpu:{typed_count}"));
    match (spans_nodes, count) {
        (false, _) => vec![on_each_node],
        (true, 1) => vec![on_each_node, option("nodes", "1")],
        (true, _) => vec![option("gpus", &typed_count)],
    }
}

/// The options of sbatch, salloc and srun for a job with one device.
pub(super) fn flags_for_one(route: &Route) -> Vec<String> {
    [gpu_flags(route, 1, false), place_flags(route)].concat()
}

/// The options that say where a job is to run.
fn place_flags(route: &Route) -> Vec<String> {
    let mut flags = Vec::new();
    if let Some(partition) = &route.partition {
        flags.push(option("partition", partition));
    }
    let features = route.selector.iter().map(|(feature, _)| feature).join("&");
    if !features.is_empty() {
        flags.push(option("constraint", &features));
    }
    if let Some(qos) = &route.qos {
        flags.push(option("qos", qos));
    }
    flags
}

/// Where the GRES type in a request comes from.
fn source_of_type(ask: &Ask, route: &Route) -> &'static str {
    if route.resource_kind == ResourceKind::Gres {
        return "from the site's listing";
    }
    match spelt(ask.site, &ask.gpu.name, &ask.profile.name).source {
        SpellingSource::Site => "spelt as the site's other types are",
        SpellingSource::History => {
            "spelt as in the history; with --nodes it is checked, and gets its partition"
        }
        SpellingSource::Guess => {
            "the type is a guess; `sinfo -o %G` shows your site's, and --nodes reads it"
        }
    }
}

/// The lines for a batch script.
pub(super) fn request(ask: &Ask) -> Request {
    let route = route(ask);
    let mut note = source_of_type(ask, &route).to_string();
    if ask.names_model && !ask.site.is_known() && route.ask == ask.profile.name {
        note += "; another GPU model may have a type of this name";
    }
    let mut flags = gpu_flags(&route, ask.count, ask.spans_nodes);
    if !ask.is_only_a_new_count {
        flags.extend(place_flags(&route));
    }
    let lines = flags
        .iter()
        .map(|flag| format!("#SBATCH {flag}"))
        .join("\n");
    Request::new(SLURM, lines, &note)
}
