//! Why one profile will do, or will not. It looks at one profile at a time, and does not know which is chosen.

use crate::{
    hardware::ProfileId,
    model::{
        Kind, Reason,
        codes::{Basis, Memory},
        reason::SpeedCheck,
    },
    tuning::{advice::is_named_like_vllm, assessment::Assessment},
};

/// Returns the one reason that best says why a profile will do, or will not. A rule that excludes the profile comes
/// first, then too little memory, then a missed target, and then an unknown need for memory.
pub(crate) fn reason_for(assessment: &Assessment, profile: ProfileId) -> Reason {
    if let Some(reason) = assessment.reason_to_rule_out(profile) {
        return reason;
    }
    if assessment.passes_memory_gate(profile) {
        return speed_reason(assessment, profile);
    }
    let is_too_small = assessment.memory.verdicts[profile] == Memory::TooSmall;
    if is_too_small || assessment.meets_target(profile) {
        memory_reason(assessment, profile)
    } else {
        speed_reason(assessment, profile)
    }
}

/// Returns how a profile's speed compares with the workload's tightest limit: it meets the limit, is only assumed, is
/// expected to meet it but with a bound that does not, or is too slow. An LLM server's missed limit on token times
/// comes first. If the limit has no estimate, the reason is that every run timed out.
fn speed_reason(assessment: &Assessment, profile: ProfileId) -> Reason {
    if let Some(reason) = assessment.missed_token_limit(profile) {
        return reason;
    }
    // A limit is kept without a figure only for a job that never ran to its end.
    let Some((speed, basis)) = check_speed(assessment, profile) else {
        return Reason::EveryRunTimedOut;
    };
    if assessment.meets_target(profile) {
        Reason::MeetsTarget { profile, speed }
    } else if basis == Basis::Assumed {
        Reason::SpeedUnknown { profile, speed }
    } else if speed.limit.excess(speed.expected()) <= 1.0 {
        Reason::TooCloseToTarget { profile, speed }
    } else {
        Reason::TooSlow { profile, speed }
    }
}

/// Returns a profile's expected and worst figures beside its tightest limit, and what the estimate rests on. None if
/// there is no limit, or that limit's metric has no estimate.
fn check_speed(assessment: &Assessment, profile: ProfileId) -> Option<(SpeedCheck, Basis)> {
    let limit = assessment.tightest_limit(profile)?;
    let estimate = assessment.estimate(limit.metric, profile)?;
    let worst = assessment.bound_against(limit, profile)?;
    let speed = SpeedCheck::new(
        *limit,
        limit.metric.of_log(estimate.median),
        limit.metric.of_log(worst),
    );
    Some((speed, estimate.basis))
}

/// Returns why a profile is not known to have enough memory, by the first that applies: a run ran out with no less, an
/// LLM server's cache will not do, the profile is too small, the peak may be preallocated, the profile's memory is
/// unknown, or the peak is unknown. The profile must have failed the memory gate.
fn memory_reason(assessment: &Assessment, profile: ProfileId) -> Reason {
    let gpu = assessment.evidence.gpu;
    let memory = &assessment.memory;
    if let Some(size) = memory.out_of_memory
        && gpu[size].memory_slices >= gpu[profile].memory_slices
    {
        return Reason::OutOfMemory {
            profile: gpu.first_profile_of(size),
        };
    }
    if let Some(reason) = assessment
        .llm
        .as_ref()
        .and_then(|server| server.cache_reason(profile))
    {
        return reason;
    }
    if memory.verdicts[profile] == Memory::TooSmall
        && let Some(usable_mib) = memory.usable_mib[profile]
    {
        return too_small_reason(assessment, profile, usable_mib);
    }
    if memory.peak_may_be_preallocated
        && let Some(peak_mib) = memory.peak_mib
    {
        return filled_memory_reason(assessment, peak_mib);
    }
    if memory.usable_mib[profile].is_none() && memory.need_mib.is_some() {
        return Reason::UsableMemoryUnknown { profile };
    }
    Reason::PeakUnknown { profile }
}

/// Returns which need the `usable_mib` of a profile that is too small falls short of: the declared memory if that is
/// more, and otherwise the peak with headroom. Without a peak, the reason is that the peak is unknown.
fn too_small_reason(assessment: &Assessment, profile: ProfileId, usable_mib: f64) -> Reason {
    let memory = &assessment.memory;
    if let Some(declared_mib) = memory.declared_mib
        && declared_mib > usable_mib
    {
        return Reason::MemoryBelowDeclared {
            profile,
            usable_mib,
            declared_mib,
        };
    }
    match memory.peak_mib {
        Some(peak_mib) => Reason::MemoryBelowPeak {
            profile,
            usable_mib,
            peak_mib,
            headroom: memory.headroom,
        },
        None => Reason::PeakUnknown { profile },
    }
}

/// Returns the reason for a workload whose peak filled its memory, and so may be only what it reserved and not what it
/// needs. A service, or a workload named like vLLM, gets the wording for servers.
fn filled_memory_reason(assessment: &Assessment, peak_mib: f64) -> Reason {
    let evidence = assessment.evidence;
    let any_run = evidence.all().next();
    let may_be_a_server = evidence.traits.kind == Kind::Service
        || any_run.is_some_and(|run| is_named_like_vllm(&run.workload));
    if may_be_a_server {
        return Reason::MemoryFilledByServer { peak_mib };
    }
    let given_mib = assessment.memory.usable_mib[evidence.current];
    Reason::MemoryFilled {
        peak_mib,
        given_mib,
    }
}
