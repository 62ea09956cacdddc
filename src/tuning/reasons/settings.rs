//! The reasons that span several settings: replicas, and sharing.

use itertools::Itertools;

use crate::{
    model::display::{show_count, show_number},
    tuning::{
        advice::{Advice, Reason, Service, SharingAdvice},
        codes::Code,
    },
};

fn replicas(service: &Service, rate: f64) -> Reason {
    let Some(option) = service.cheapest() else {
        return Reason::new(
            Code::NoSettingFits,
            "no measured profile and setting meets the target",
        );
    };
    let replicas = show_count(option.replicas.unwrap_or(0) as usize, "replica");
    let setting = option.setting.to_string();
    let setting = if setting.is_empty() {
        setting
    } else {
        format!(" ({setting})")
    };
    let (rate, each) = (show_number(rate), show_number(option.throughput_bound));
    let message = format!(
        "{rate}/s takes {replicas} of {}{setting}, at {each}/s each at worst",
        option.profile
    );
    Reason::new(Code::Replicas, message)
}

/// A service with a rate is sized by the sum of its replicas, so all that compares one instance with another goes.
pub(crate) fn add_replicas(advice: &mut Advice) {
    let Some(
        service @ Service {
            rate: Some(rate), ..
        },
    ) = advice.service.as_deref()
    else {
        return;
    };
    let of_one_instance = [Code::CostsMore, Code::CheaperProfile, Code::Smallest].map(Code::name);
    advice
        .reasons
        .retain(|reason| !of_one_instance.contains(&reason.code));
    advice.reasons.insert(0, replicas(service, *rate));
    advice.cheapest_profile = None;
    advice
        .candidates
        .iter_mut()
        .for_each(|candidate| candidate.part_savable = None.into());
}

/// Sharing leads where it was asked for, unless the job should not hold a GPU at all.
pub(crate) fn add_sharing(advice: &mut Advice) {
    let Some(first) = advice.sharing.first() else {
        return;
    };
    let describe = |way: &SharingAdvice| {
        format!(
            "{} by {} ({})",
            way.copies,
            way.sharing.name(),
            if way.measured {
                "measured"
            } else {
                "a cautious estimate"
            }
        )
    };
    let ways = advice.sharing.iter().map(describe).join(", or ");
    let reason = Reason::new(
        Code::CanShare,
        format!("copies that can share {}: {ways}", first.profile),
    );
    if advice.sharing.iter().any(|way| way.allowed) && !advice.facts.leaves_gpu_unused {
        advice.reasons.insert(0, reason);
    } else {
        advice.reasons.push(reason);
    }
}
