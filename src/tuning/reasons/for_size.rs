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

/// Why the workload belongs on a size, the deciding reason first. Empty if the size is no candidate.
pub(crate) fn deciding(advice: &Advice, gpu: &Gpu, profile: ProfileId) -> Vec<Reason> {
    let Some(slice) = advice.candidate(&gpu[profile].name) else {
        return Vec::new();
    };
    let is_current = slice.profile == advice.current_profile;
    let mut reasons = Vec::new();
    if is_smaller(advice, slice) && advice.reasons.took_more_since_proof {
        // A summary shows only the first reason, and a job that has really grown would be killed.
        reasons.extend(preallocation(advice, slice, profile));
    }
    if !is_current
        && let Some(current) = advice.current()
        && !current.qualifies
        && advice.is_at_risk()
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

/// What else to know of running on a size, the most important first.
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

/// None where a size has no bursts, or does not slow them.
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

fn is_smaller(advice: &Advice, slice: &Candidate) -> bool {
    advice
        .current()
        .is_some_and(|current| slice.share < current.share)
}

/// What speaks against the next smaller size. None unless `slice` is the advised one and the workload is not at risk:
/// for any other size, the site or the risk is the reason.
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

/// For a size that a run has proved, although it has less memory than the job once took.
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

/// For an LLM server whose cache would shrink. The cache's use leaves out the prefixes that it keeps for later requests.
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

/// For a smaller size that is so slow that it uses more GPU time.
fn costs_more(advice: &Advice, slice: &Candidate) -> Option<Reason> {
    let part_savable = slice.part_savable.get()?;
    if part_savable >= 0.0 || !is_smaller(advice, slice) {
        return None;
    }
    Some(Reason::CostsMore {
        extra_part: -part_savable,
    })
}

/// For an estimate that rests on no run of another size.
fn weak_basis(advice: &Advice, slice: &Candidate) -> Option<Reason> {
    match slice.basis {
        Basis::Counters => Some(Reason::FromCounters {
            counters: advice.reasons.counters,
            widening: advice.reasons.widening,
        }),
        Basis::Assumed => Some(Reason::AssumedLinear),
        Basis::Measured | Basis::Curve => None,
    }
}

/// Where a size's memory comes from, if neither the catalog nor a run gives it.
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
