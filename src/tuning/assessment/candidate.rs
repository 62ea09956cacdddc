//! Copies what an assessment says of one profile into the advice. It judges nothing itself.

use super::{Assessment, choice, engine_flags::engine_flags, firmness, savings};
use crate::{
    hardware::ProfileId,
    model::codes::Metric,
    tuning::{
        advice::{Candidate, OpenEnded},
        reasons,
    },
};

/// Copies what the assessment says of one profile into a [`Candidate`], turning log times into the metric's own unit.
pub(crate) fn of(assessment: &Assessment, profile: ProfileId) -> Candidate {
    let metric = assessment.metric();
    let shown = assessment.shown_estimate(profile);
    let slowdown = assessment.slowdown(profile);
    Candidate {
        profile: assessment.profile(profile).name.clone(),
        estimate: metric.of_log(shown.median),
        bound: metric.of_log(shown.bound),
        bound_for_target: metric.of_log(bound_for_target(assessment, profile)),
        basis: shown.basis,
        memory: assessment.memory.verdicts[profile],
        meets_target: assessment.meets_target(profile),
        qualifies: assessment.qualifies(profile),
        passes_gates: assessment.passes_gates(profile),
        has_completed_a_job: firmness::has_completed_on(assessment.evidence, profile),
        likely_meets_target: assessment.likely_meets_target(profile),
        is_a_hopeful_trial: choice::is_a_hopeful_trial(assessment, profile),
        share: assessment.share(profile),
        usable_memory_mib: assessment.memory.usable_mib[profile].into(),
        slowdown: Metric::Slowdown.of_log(slowdown.median),
        slowdown_bound: Metric::Slowdown.of_log(slowdown.bound),
        reason: reasons::profile::reason_for(assessment, profile),
        part_savable: savings::part_savable(assessment, profile).into(),
        seconds_needed: seconds_needed(assessment, profile).into(),
        open_ended: open_ended(assessment, profile).map(Box::new),
    }
}

/// Returns a profile's bound in log time, in the metric that the advice is shown in. If that metric has a hard limit,
/// the bound also allows for busy jobs on the GPU's other slices.
fn bound_for_target(assessment: &Assessment, profile: ProfileId) -> f64 {
    let metric = assessment.metric();
    let limit = assessment
        .targets
        .limits
        .iter()
        .find(|limit| limit.metric == metric);
    match limit.and_then(|limit| assessment.bound_against(limit, profile)) {
        Some(bound) => bound,
        None => assessment.shown_estimate(profile).bound,
    }
}

/// Returns the shortest time limit under which a job may be sent to a profile: the bound on its duration, allowing for
/// busy jobs on the GPU's other slices. None if the workload is not sized by its duration.
fn seconds_needed(assessment: &Assessment, profile: ProfileId) -> Option<f64> {
    if assessment.metric() != Metric::DurationS {
        return None;
    }
    let bound =
        assessment.shown_estimate(profile).bound + assessment.cost_of_new_neighbours(profile);
    Some(Metric::DurationS.of_log(bound))
}

/// Returns the figures that only a session or a service has on a profile: the slowdown of its bursts, an LLM server's
/// cache and token times, and its engine's flags. None if the workload has none of the three.
fn open_ended(assessment: &Assessment, profile: ProfileId) -> Option<OpenEnded> {
    let burst_slowdown = assessment.burst_slowdown(profile);
    let llm = assessment.llm.as_ref().map(|server| server.on[profile]);
    let engine_flags = engine_flags(assessment, profile);
    if burst_slowdown.is_none() && llm.is_none() && engine_flags.is_none() {
        return None;
    }
    Some(OpenEnded {
        burst_slowdown,
        llm,
        engine_flags,
    })
}
