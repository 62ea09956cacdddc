//! The resource, selectors and tolerations with which a pod gets an offer. It does not choose among offers.

use itertools::Itertools;

use super::{
    nodes::{AKS_POOL, GKE_MODEL, GKE_PROFILE, POOLS, PRODUCT, WHOLE, resource},
    resource_slices::PRODUCT_NAME,
};
use crate::{
    hardware::Gpu,
    model::{
        Reason,
        request::Ask,
        site::{ChosenLabels, Offer, Partition, Quota, ResourceKind, Route},
    },
};

/// GPU Feature Discovery labels each node with its product's name.
fn products(gpu: &Gpu) -> Vec<String> {
    let products: Vec<_> = gpu
        .product_names
        .iter()
        .map(|name| name.replace(' ', "-"))
        .collect();
    if products.is_empty() {
        vec![format!("NVIDIA-{}", gpu.name)]
    } else {
        products
    }
}

/// The values of the product label that a node with this profile may have. Under the single strategy they name the slice.
fn product_labels(ask: &Ask, is_single: bool) -> Vec<String> {
    let suffix = if is_single && !ask.profile.is_full() {
        format!("-MIG-{}", ask.profile.name.replace('+', "."))
    } else {
        String::new()
    };
    products(ask.gpu)
        .into_iter()
        .map(|product| product + &suffix)
        .collect()
}

/// Without a listing, the labels are those that the catalog's product names would give.
fn unlisted(ask: &Ask) -> Route {
    let profile = &ask.profile.name;
    let is_single = ask.offer.is_some_and(|offer| offer.has_one_profile);
    let is_on_other_models = ask
        .site
        .offers
        .iter()
        .any(|offer| offer.has(profile) && offer.gpu.as_deref() != Some(&ask.gpu.name));
    let mut route = Route {
        ask: if is_single {
            WHOLE.into()
        } else {
            resource(profile)
        },
        limits: Partition {
            max_cpus: ask.offer.and_then(|offer| offer.cpus),
            max_memory_mib: ask.offer.and_then(|offer| offer.host_memory_mib),
            ..Partition::default()
        },
        ..Route::default()
    };
    if is_single || is_on_other_models || (ask.names_model && !ask.site.is_known()) {
        route
            .selector
            .push((PRODUCT.to_string(), product_labels(ask, is_single)));
    }
    route
}

/// The keys of the labels that name an offer whose resource does not, whether or not anything else has that resource today.
fn always_needed(offer: &Offer, is_whole: bool) -> Vec<&'static str> {
    if offer.resource_kind == ResourceKind::Claim {
        return vec![PRODUCT_NAME];
    }
    if !offer.has_one_profile || is_whole {
        return Vec::new();
    }
    if offer.labels.contains_key(GKE_PROFILE) {
        return vec![GKE_MODEL, GKE_PROFILE];
    }
    if offer
        .labels
        .get(PRODUCT)
        .is_some_and(|product| product.contains("-MIG-"))
    {
        return vec![PRODUCT];
    }
    let pool = [AKS_POOL]
        .into_iter()
        .chain(POOLS)
        .find(|key| offer.labels.contains_key(*key));
    Vec::from_iter(pool)
}

/// Whether a pod that is meant for `offer`, and selects these labels, could land on the unwanted devices of `other`.
fn is_rival(other: &Offer, offer: &Offer, labels: &[(String, String)]) -> bool {
    let is_unwanted =
        !other.is_like(offer) || (other.kept_for.is_some() && offer.kept_for.is_none());
    let has_same_resource = other.resource_kind == ResourceKind::Resource && other.ask == offer.ask;
    has_same_resource
        && is_unwanted
        && other
            .taints
            .iter()
            .all(|taint| offer.taints.contains(taint))
        && labels
            .iter()
            .all(|label| other.labels_of_any.contains(label))
}

/// The labels that a pod must select to get an offer.
fn selector(ask: &Ask, offer: &Offer) -> ChosenLabels {
    let mut labels = always_needed(offer, ask.profile.is_full())
        .into_iter()
        .filter_map(|key| Some((key.to_string(), offer.labels.get(key)?.clone())))
        .collect_vec();
    let rivals = ask
        .site
        .offers
        .iter()
        .filter(|other| is_rival(other, offer, &labels))
        .collect();
    let of_slice = format!("{}.product", offer.ask);
    let keys = [PRODUCT, &of_slice, GKE_MODEL]
        .into_iter()
        .chain(POOLS)
        .chain(["node.kubernetes.io/instance-type"]);
    let against_rivals = offer.labels_against(rivals, keys);
    labels.extend(against_rivals.labels);
    // Under the single strategy, a slice's resource is that of a whole GPU, so only a label can name the slice.
    let is_named = !labels.is_empty() || ask.profile.is_full() || !offer.has_one_profile;
    ChosenLabels {
        labels,
        are_enough: against_rivals.are_enough && is_named,
    }
}

/// Why a workload's pods would never start on an offer. Nodes that are kept for others are open to one that ran there.
fn reason_to_refuse(ask: &Ask, offer: &Offer, quota: Option<Quota>) -> Option<Reason> {
    let ran_at = ask
        .job
        .node
        .as_deref()
        .and_then(|node| ask.site.place_of(node, &ask.gpu.name));
    if offer.kept_for.is_some() && ran_at != Some(offer.place) {
        return Some(Reason::NodesKeptForOthers);
    }
    if quota.is_some_and(|quota| quota.hard < ask.count as usize) {
        return Some(Reason::NoQuota);
    }
    ask.job.too_large_for(offer.cpus, offer.host_memory_mib)
}

fn listed(ask: &Ask, offer: &Offer) -> Route {
    let selector = selector(ask, offer);
    let quotas = &ask.site.listing.quotas;
    let quota = quotas
        .get(&(ask.namespace.into(), offer.ask.clone()))
        .copied();
    let doubt = if offer.resource_kind == ResourceKind::Claim {
        Some(Reason::AskedForByClaim)
    } else if !selector.are_enough {
        Some(Reason::ResourceMayGiveOtherDevice)
    } else {
        None
    };
    Route {
        resource_kind: offer.resource_kind,
        ask: offer.ask.clone(),
        selector: selector
            .labels
            .into_iter()
            .map(|(key, value)| (key, vec![value]))
            .collect(),
        tolerations: offer.taints.clone(),
        limits: Partition {
            max_cpus: offer.cpus,
            max_memory_mib: offer.host_memory_mib,
            ..Partition::default()
        },
        labels: offer.labels.clone(),
        quota,
        barred: reason_to_refuse(ask, offer, quota),
        doubt,
        ..Route::default()
    }
}

pub(super) fn route(ask: &Ask) -> Route {
    match ask.offer {
        Some(offer)
            if matches!(
                offer.resource_kind,
                ResourceKind::Resource | ResourceKind::Claim
            ) =>
        {
            listed(ask, offer)
        }
        _ => unlisted(ask),
    }
}
