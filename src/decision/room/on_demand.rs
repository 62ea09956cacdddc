//! Divides GPUs whose slices are cut on demand between their profiles. A listing has every slice that such a GPU could
//! become, and the replay needs instances that can all exist at once. This module knows only mean loads, and no job.

use super::SHARE_ROUNDING;
use crate::{
    hardware::{Gpu, PerProfile},
    model::site::Offer,
};

/// Returns one GPU model's `offers`, with each that is cut on demand reduced to the instances that have room.
///
/// `loads` has the mean number of instances that jobs would hold of each profile. The jobs on whole GPUs get their part
/// of the GPUs first, and then those on each slice, smallest first. What is left unused is open to every profile.
pub(super) fn with_room_divided(
    gpu: &Gpu,
    mut offers: Vec<Offer>,
    loads: &PerProfile<f64>,
) -> Vec<Offer> {
    let on_demand = healthy_instances(gpu, &offers, true);
    let fixed = healthy_instances(gpu, &offers, false);
    let gpus = gpus_behind(gpu, &on_demand) as f64;

    let mut unused = gpus;
    let mut taken = PerProfile::new(gpu, |_| 0.0);
    let slices = gpu.ids().filter(|profile| *profile != gpu.whole());
    for profile in [gpu.whole()].into_iter().chain(slices) {
        if on_demand[profile] > 0 {
            let beyond_fixed = (loads[profile] - fixed[profile] as f64).max(0.0);
            taken[profile] = (beyond_fixed * gpu[profile].share).min(unused);
            unused -= taken[profile];
        }
    }

    for offer in &mut offers {
        if offer.is_cut_on_demand
            && let Some(profile) = offer.profile_on(gpu)
            && on_demand[profile] > 0
        {
            let with_room = (taken[profile] + unused) / gpu[profile].share;
            let part = (with_room / on_demand[profile] as f64).min(1.0);
            // A part of an instance is one that is there for part of the time.
            offer.healthy = (part * offer.healthy as f64 - SHARE_ROUNDING).ceil() as usize;
        }
    }
    offers
}

/// Returns how many GPUs could become all these instances of any one profile.
pub(super) fn gpus_behind(gpu: &Gpu, instances: &PerProfile<usize>) -> usize {
    let most_shares = instances
        .iter()
        .map(|(profile, count)| gpu[profile].share * *count as f64)
        .fold(0.0, f64::max);
    (most_shares - SHARE_ROUNDING).ceil() as usize
}

/// Counts the healthy instances of each profile, among the offers that are cut on demand or among those that are not.
fn healthy_instances(gpu: &Gpu, offers: &[Offer], is_cut_on_demand: bool) -> PerProfile<usize> {
    let mut counts = PerProfile::new(gpu, |_| 0);
    for offer in offers {
        if offer.is_cut_on_demand == is_cut_on_demand
            && let Some(profile) = offer.profile_on(gpu)
        {
            counts[profile] += offer.healthy;
        }
    }
    counts
}
