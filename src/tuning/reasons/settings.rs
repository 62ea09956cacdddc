//! The reasons that span several settings: replicas, and sharing.

use itertools::Itertools;

use crate::{
    model::display::{show_count, show_number},
    tuning::{
        PUBLISHED_SLOWDOWN,
        advice::{Advice, Reason, Service, SharingAdvice},
        codes::Code,
    },
};

fn replicas(service: &Service, rate: f64) -> Reason {
    let Some(option) = service.cheapest() else {
        return Reason::new(Code::NoSettingFits, "no measured profile and setting meets the target");
    };
    let replicas = show_count(option.replicas.unwrap_or(0) as usize, "replica");
    let setting = option.setting.to_string();
    let setting = if setting.is_empty() { setting } else { format!(" ({setting})") };
    Reason::new(Code::Replicas, format!("{}/s takes {replicas} of {}{setting}", show_number(rate), option.profile))
}

pub(super) fn thin_margin(limit: &str) -> Reason {
    let percent = 100.0 * (PUBLISHED_SLOWDOWN - 1.0);
    Reason::new(
        Code::ThinMargin,
        format!("busy neighbours can cost {percent:.0}%, which is more than its margin to {limit}"),
    )
}

/// Whether the replicas serve the rate with less to spare than busy neighbours can cost.
fn barely_serves(service: &Service, rate: f64) -> bool {
    let option = service.cheapest().filter(|option| option.instances_per_gpu > 1);
    option
        .is_some_and(|option| option.replicas.unwrap_or(0) as f64 * option.throughput_bound < PUBLISHED_SLOWDOWN * rate)
}

/// A service with a rate is sized by the sum of its replicas, so all that compares one instance with another goes.
pub(crate) fn add_replicas(advice: &mut Advice) {
    let Some(service @ Service { rate: Some(rate), .. }) = &advice.service else { return };
    let of_one_instance = [Code::CostsMore, Code::CheaperProfile, Code::Smallest].map(Code::name);
    advice.reasons.retain(|reason| !of_one_instance.contains(&reason.code));
    advice.reasons.insert(0, replicas(service, *rate));
    let is_thin = advice.advised().is_some_and(|advised| advised.has_thin_margin);
    if barely_serves(service, *rate) && !advice.facts.allows_for_neighbours && !is_thin {
        advice.reasons.push(thin_margin(&format!("{}/s", show_number(*rate))));
    }
    advice.cheapest_profile = None;
    advice.candidates.iter_mut().for_each(|candidate| candidate.part_savable = None);
}

/// Sharing leads where it was asked for, unless the job should not hold a GPU at all.
pub(crate) fn add_sharing(advice: &mut Advice) {
    let Some(first) = advice.sharing.first() else { return };
    let describe = |way: &SharingAdvice| {
        format!(
            "{} by {} ({})",
            way.copies,
            way.sharing.name(),
            if way.measured { "measured" } else { "a cautious estimate" }
        )
    };
    let ways = advice.sharing.iter().map(describe).join(", or ");
    let reason = Reason::new(Code::CanShare, format!("copies that can share {}: {ways}", first.profile));
    if advice.sharing.iter().any(|way| way.allowed) && !advice.facts.leaves_gpu_unused {
        advice.reasons.insert(0, reason);
    } else {
        advice.reasons.push(reason);
    }
}
