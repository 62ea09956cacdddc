//! The resource, selectors and tolerations with which a pod gets an offer.

use itertools::Itertools;

use super::{
    nodes::{AKS_POOL, GKE_MODEL, GKE_PROFILE, POOLS, PRODUCT, WHOLE, resource},
    resource_slices::PRODUCT_NAME,
};
use crate::{
    hardware::Gpu,
    model::{
        request::Ask,
        site::{Offer, Partition, ResourceKind, Route},
    },
};

const MAY_STRAY: &str = "no label keeps a pod off the other devices of that name; run GPU Feature Discovery, and put its \
                         labels in kube-state-metrics' --metric-labels-allowlist";
const IS_A_CLAIM: &str = "its devices are asked for by a claim, which no policy can rewrite";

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

/// Without a listing, the labels are those that the catalog's product names would give.
fn unlisted(ask: &Ask) -> Route {
    let profile = &ask.profile.name;
    let is_single = ask.offer.is_some_and(|offer| offer.has_one_profile);
    let is_on_others = ask
        .site
        .offers
        .iter()
        .any(|offer| offer.has(profile) && offer.gpu.as_deref() != Some(&ask.gpu.name));
    let suffix = if is_single && !ask.profile.is_full() {
        format!("-MIG-{}", profile.replace('+', "."))
    } else {
        String::new()
    };
    let labelled = (
        PRODUCT.to_string(),
        products(ask.gpu)
            .into_iter()
            .map(|product| product + &suffix)
            .collect(),
    );
    let names_model = is_single || is_on_others || (ask.names_model && !ask.site.is_known());
    Route {
        ask: if is_single {
            WHOLE.into()
        } else {
            resource(profile)
        },
        selector: names_model.then_some(labelled).into_iter().collect(),
        ..Route::default()
    }
}

/// The labels that name an offer whose resource does not, whether or not anything else has that resource today.
fn always_needed(offer: &Offer, is_whole: bool) -> Vec<&'static str> {
    let has = |key: &str| offer.labels.contains_key(key);
    let names_slice = offer
        .labels
        .get(PRODUCT)
        .is_some_and(|product| product.contains("-MIG-"));
    match offer.resource_kind {
        ResourceKind::Claim => vec![PRODUCT_NAME],
        _ if !offer.has_one_profile || is_whole => Vec::new(),
        _ if has(GKE_PROFILE) => vec![GKE_MODEL, GKE_PROFILE],
        _ if names_slice => vec![PRODUCT],
        _ => [AKS_POOL]
            .into_iter()
            .chain(POOLS)
            .filter(|key| has(key))
            .take(1)
            .collect(),
    }
}

/// The selector, and whether it keeps a pod off all other devices that it could otherwise get.
fn selector(ask: &Ask, offer: &Offer) -> (Vec<(String, String)>, bool) {
    let needed = always_needed(offer, ask.profile.is_full()).into_iter();
    let mut chosen = needed
        .filter_map(|key| Some((key.to_string(), offer.labels.get(key)?.clone())))
        .collect_vec();
    let is_rival = |other: &&Offer| {
        let is_reached = other
            .taints
            .iter()
            .all(|taint| offer.taints.contains(taint));
        let is_other =
            !other.is_like(offer) || (other.kept_for.is_some() && offer.kept_for.is_none());
        other.resource_kind == ResourceKind::Resource
            && other.ask == offer.ask
            && is_other
            && is_reached
            && chosen
                .iter()
                .all(|label| other.labels_of_any.contains(label))
    };
    let rivals = ask.site.offers.iter().filter(is_rival).collect();
    let of_slice = format!("{}.product", offer.ask);
    let keys = [PRODUCT, &of_slice, GKE_MODEL]
        .into_iter()
        .chain(POOLS)
        .chain(["node.kubernetes.io/instance-type"]);
    let (more, is_enough) = offer.labels_against(rivals, keys);
    chosen.extend(more);
    let is_named = !chosen.is_empty() || ask.profile.is_full() || !offer.has_one_profile;
    (chosen, is_enough && is_named)
}

fn listed(ask: &Ask, offer: &Offer) -> Route {
    let (labels, stays) = selector(ask, offer);
    let ran_at = ask
        .job
        .node
        .as_deref()
        .and_then(|node| ask.site.place_of(node, &ask.gpu.name));
    let quota = ask
        .site
        .listing
        .quotas
        .get(&(ask.namespace.into(), offer.ask.clone()));
    let refusals = [
        (
            offer.kept_for.is_some() && ran_at != Some(offer.place),
            "its nodes are tainted, shared, or ones that the cloud can take away",
        ),
        (
            !ask.job.fit_on(offer),
            "this pod asks for more CPUs or RAM than its nodes have",
        ),
        (
            quota.is_some_and(|quota| quota.hard < ask.count as usize),
            "the namespace has no quota for it",
        ),
    ];
    Route {
        resource_kind: offer.resource_kind,
        ask: offer.ask.clone(),
        selector: labels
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
        quota: quota.copied(),
        barred: refusals
            .into_iter()
            .find(|(holds, _)| *holds)
            .map(|(_, why)| why),
        doubt: if offer.resource_kind == ResourceKind::Claim {
            Some(IS_A_CLAIM)
        } else {
            (!stays).then_some(MAY_STRAY)
        },
        ..Route::default()
    }
}

pub(super) fn route(ask: &Ask) -> Route {
    let offer = ask.offer.filter(|offer| {
        matches!(
            offer.resource_kind,
            ResourceKind::Resource | ResourceKind::Claim
        )
    });
    offer.map_or_else(|| unlisted(ask), |offer| listed(ask, offer))
}
