//! The reasons for putting a workload on one size. It reads only the advice, and does not know why that size was named.

use crate::{
    hardware::{Gpu, ProfileId},
    model::{
        Reason,
        codes::{Basis, Memory, Verdict},
    },
    tuning::advice::{Advice, Candidate},
};

/// Fewer hits than this are not worth a warning.
const NOTABLE_HITS: f64 = 0.1;

/// Returns why the workload belongs on a profile, the deciding reason first. Empty if the advice has no candidate for
/// the profile.
pub(crate) fn deciding(advice: &Advice, gpu: &Gpu, profile: ProfileId) -> Vec<Reason> {
    let Some(slice) = advice.candidate(&gpu[profile].name) else {
        return Vec::new();
    };
    let is_current = slice.profile == advice.current_profile;
    let mut reasons = Vec::new();
    if is_smaller_than_current(advice, slice) && advice.reasons.took_more_since_proof {
        // A summary shows only the first reason, and a job that has really grown would be killed.
        reasons.extend(preallocation(advice, slice, profile));
    }
    // Where nothing fits, the named size's own obstacle matters more than the current one's.
    if !is_current
        && advice.verdict == Verdict::Grow
        && let Some(current) = advice.current()
        && !current.qualifies
    {
        reasons.push(current.reason);
    }
    if is_current {
        reasons.extend(why_no_smaller(advice, slice, profile));
        reasons.push(slice.reason);
    } else {
        reasons.push(slice.reason);
        reasons.extend(why_no_smaller(advice, slice, profile));
    }
    reasons
}

/// Returns what else to know about running the workload on a profile, the most important first. Empty if the advice has
/// no candidate for the profile.
pub(crate) fn caveats(advice: &Advice, gpu: &Gpu, profile: ProfileId) -> Vec<Reason> {
    let Some(slice) = advice.candidate(&gpu[profile].name) else {
        return Vec::new();
    };
    let mut reasons = Vec::new();
    if slice.qualifies {
        reasons.extend(bursts(slice, profile));
    }
    if advice.verdict == Verdict::Shrink {
        reasons.extend(advice.reasons.not_firm);
    }
    reasons.extend(lost_hits(advice, slice));
    reasons.extend(preallocation(advice, slice, profile));
    reasons.extend(costs_more(advice, slice));
    if is_advised(advice, slice)
        && let Some(cheapest) = &advice.cheapest_profile
    {
        reasons.extend(
            gpu.id(cheapest)
                .map(|profile| Reason::CheaperProfile { profile }),
        );
    }
    reasons.extend(weak_basis(advice, slice));
    reasons.extend(source_of_memory(gpu, slice, profile));
    reasons
}

/// Returns a caveat that says how much longer bursts of work take on `slice`. None if the workload has no estimate of
/// bursts, or the slice does not slow them.
pub(crate) fn bursts(slice: &Candidate, profile: ProfileId) -> Option<Reason> {
    let slowdown = slice.burst_slowdown()?;
    if slowdown <= 1.0 {
        return None;
    }
    Some(Reason::Bursts { profile, slowdown })
}

fn is_advised(advice: &Advice, slice: &Candidate) -> bool {
    advice.profile.as_ref() == Some(&slice.profile)
}

/// Whether `slice` is a smaller share of the GPU than the current profile. False if the current profile is no
/// candidate.
fn is_smaller_than_current(advice: &Advice, slice: &Candidate) -> bool {
    advice
        .current()
        .is_some_and(|current| slice.share < current.share)
}

/// Returns what speaks against the next size below `slice`, or that `slice` is the smallest there is.
///
/// Returns None if that next size qualifies, or if a service with a rate is on the smallest size. Also returns None if
/// `slice` is not the advised size or the workload is at risk, since the site or the risk is then the reason.
fn why_no_smaller(advice: &Advice, slice: &Candidate, profile: ProfileId) -> Option<Reason> {
    if !is_advised(advice, slice) || advice.is_at_risk() {
        return None;
    }
    let smaller = || {
        advice
            .candidates
            .iter()
            .rev()
            .filter(|other| other.share < slice.share)
    };
    let Some(nearest) = smaller().next() else {
        // Replicas are chosen by their sum, so the size of one says nothing.
        if advice.has_rate() {
            return None;
        }
        return Some(Reason::Smallest { profile });
    };
    // A size that `--profiles` allows says more than one that it leaves out.
    let next = smaller()
        .find(|other| !matches!(other.reason, Reason::NotOffered { .. }))
        .unwrap_or(nearest);
    if next.qualifies {
        return None;
    }
    Some(next.reason)
}

/// Returns a caveat if `slice` is judged to have enough memory although it has less than the job's peak, because that
/// peak may be only what an allocator reserved. None otherwise, or if the peak or the slice's memory is unknown.
fn preallocation(advice: &Advice, slice: &Candidate, profile: ProfileId) -> Option<Reason> {
    let peak_mib = advice.peak_memory_mib?;
    let usable_mib = slice.usable_memory_mib.get()?;
    if !advice.reasons.fills_memory || peak_mib <= usable_mib || slice.memory != Memory::Fits {
        return None;
    }
    Some(Reason::PeakTakenForPreallocation {
        profile,
        usable_mib,
        peak_mib,
    })
}

/// Returns a caveat if an LLM server's cache would be smaller on `slice`, and at least [`NOTABLE_HITS`] of its prompt
/// tokens come from that cache. The measured use of a cache leaves out the prefixes that it keeps for later requests.
/// None otherwise, or if the hit rate or either cache size is unknown.
fn lost_hits(advice: &Advice, slice: &Candidate) -> Option<Reason> {
    let hit_part = advice.reasons.prefix_hits.get()?;
    let cache_today = advice.current()?.llm()?.cache_tokens?;
    let cache_kept = slice.llm()?.cache_tokens? / cache_today;
    if hit_part >= NOTABLE_HITS && cache_kept < 1.0 {
        Some(Reason::PrefixHits {
            hit_part,
            cache_kept,
        })
    } else {
        None
    }
}

/// Returns a caveat if `slice` is smaller than the current profile, but so slow that the job uses more GPU time there.
/// None otherwise, or if the saving is unknown.
fn costs_more(advice: &Advice, slice: &Candidate) -> Option<Reason> {
    let part_savable = slice.part_savable.get()?;
    if part_savable >= 0.0 || !is_smaller_than_current(advice, slice) {
        return None;
    }
    Some(Reason::CostsMore {
        extra_part: -part_savable,
    })
}

/// Returns a caveat if the speed on `slice` is estimated only from activity counters, or by assuming linear scaling.
/// None if it rests on timed runs, or if the workload runs there and has never had a larger size to compare with.
fn weak_basis(advice: &Advice, slice: &Candidate) -> Option<Reason> {
    if slice.profile == advice.current_profile
        && advice.reference_profile.as_ref() == Some(&slice.profile)
    {
        return None;
    }
    match slice.basis {
        Basis::Counters => Some(Reason::FromCounters {
            counters: advice.reasons.counters,
            widening: advice.reasons.widening,
        }),
        Basis::Assumed => Some(Reason::AssumedLinear),
        Basis::Measured | Basis::Curve => None,
    }
}

/// Returns a caveat if the memory of `slice` is only guessed from the profile's name, or comes from the site's listing.
/// None if the catalog or a run gives it, or if not even the name does.
fn source_of_memory(gpu: &Gpu, slice: &Candidate, profile: ProfileId) -> Option<Reason> {
    let Some(usable_mib) = slice.usable_memory_mib.get() else {
        let usable_mib = gpu[profile].cautious_memory_mib()?;
        return Some(Reason::MemoryFromName {
            profile,
            usable_mib,
        });
    };
    if gpu[profile].has_memory_from_site {
        return Some(Reason::MemoryFromListing {
            profile,
            usable_mib,
        });
    }
    None
}
