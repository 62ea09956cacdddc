//! The rules that keep a workload from every smaller profile at once. They know nothing of any one profile.

use super::targets::Targets;
use crate::{
    model::{
        Reason,
        codes::{Metric, Origin},
        limit::Limit,
    },
    tuning::{
        SizingOptions,
        evidence::{Evidence, change::MATCHING},
        forecast::speed::SpeedForecast,
        memory::llm::LlmGate,
    },
};

/// Returns why a workload must not move to any smaller profile, or None if nothing holds it back. The first that
/// applies is given: it is an LLM server that is busy or too little known, its pods use GPUs and may be one distributed
/// job, it has just timed out, runs that could not be used may have needed more, or a run is taking unusually long.
pub(super) fn reason_against(
    evidence: &Evidence,
    speed: &SpeedForecast,
    targets: &Targets,
    llm: Option<&LlmGate>,
    options: &SizingOptions,
) -> Option<Reason> {
    if let Some(reason) = llm.and_then(|server| server.against_shrinking) {
        return Some(reason);
    }
    if evidence.traits.runs_together && !evidence.traits.leaves_gpu_unused {
        return Some(Reason::RunsTogether);
    }
    if evidence.just_timed_out() {
        return Some(Reason::LatestRunTimedOut);
    }
    if evidence.traits.unread.is_some() {
        return evidence.traits.unread;
    }
    // With --work, the durations are not those of the recorded runs.
    if options.work.is_some() {
        return None;
    }
    running_long(evidence, speed, targets)
}

/// Returns a reason if a run that is still going has lasted over [`MATCHING`] times the usual duration, and the
/// workload has a deadline or a time limit. None otherwise, or if the usual duration is unknown.
fn running_long(evidence: &Evidence, speed: &SpeedForecast, targets: &Targets) -> Option<Reason> {
    if !targets.limits.iter().any(is_about_time) {
        return None;
    }
    let durations = speed.of(Metric::DurationS)?;
    let usual_s = durations.estimates[evidence.current_size()].median.exp();
    let seconds = evidence.still_going_for()?;
    if seconds > MATCHING * usual_s {
        Some(Reason::RunningLong { seconds })
    } else {
        None
    }
}

fn is_about_time(limit: &Limit) -> bool {
    limit.metric == Metric::DurationS || limit.origin == Origin::TimeLimit
}
