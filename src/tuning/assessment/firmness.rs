//! Whether enough has been seen to act on the advice without a try. It does not change which profile is advised.

use itertools::Itertools;

use super::{Assessment, choice::ChosenProfile};
use crate::{
    hardware::ProfileId,
    model::{Outcome, Reason, Run, codes::Verdict, period::HOUR},
    tuning::{
        evidence::{Evidence, current::preferring},
        lists::Sorted,
    },
};

/// On real recurring jobs, most peaks that later outgrew their slice came from less time than this.
const ENOUGH_S: f64 = HOUR;
/// Where a few peaks vary widely, the workload is probably still being tried out.
const ENOUGH_IF_UNSETTLED_S: f64 = 4.0 * HOUR;

/// Returns why the advice is only something to try, or None if it is firm.
///
/// Advice for an LLM server is firm only if the server has worked on the chosen size. Other advice is firm if the
/// workload declares its memory, has completed a whole job on the chosen size, or is not told to shrink and has a run
/// that ended on its current size. Failing those, the workload must have been watched for long enough, and must not be
/// sized only by the moments in which it had a shared device to itself.
pub(crate) fn reason_not_firm(assessment: &Assessment, chosen: ChosenProfile) -> Option<Reason> {
    let evidence = assessment.evidence;
    let runs_there = runs_on(evidence, chosen.profile);
    if assessment.llm.is_some() {
        if runs_there.iter().any(|run| run.outcome.may_have_worked()) {
            return None;
        }
        return Some(Reason::ServerNotRunThere);
    }
    if runs_there.iter().any(|run| is_a_whole_job(run)) {
        return None;
    }
    // Advice to stay or to grow rests only on how the runs on the current size ended.
    if chosen.verdict != Verdict::Shrink && has_ended_on_current_size(evidence) {
        return None;
    }
    reason_to_doubt_untried_sizes(assessment)
}

/// Returns why too little is known to send the workload to a size on which it has not completed a job. None if the
/// workload declares its memory, or has been watched for long enough.
pub(crate) fn reason_to_doubt_untried_sizes(assessment: &Assessment) -> Option<Reason> {
    if assessment.declares_memory {
        return None;
    }
    if assessment.evidence.rests_on_time_alone() {
        return Some(Reason::SeenOnlyWhileSharing);
    }
    seen_too_briefly(assessment)
}

/// Whether the workload has completed a whole job on a profile's size.
pub(super) fn has_completed_on(evidence: &Evidence, profile: ProfileId) -> bool {
    let runs = runs_on(evidence, Some(profile));
    runs.iter().any(|run| is_a_whole_job(run))
}

/// The runs on a profile's size, or none without a profile.
fn runs_on<'a>(evidence: &'a Evidence, profile: Option<ProfileId>) -> &'a [&'a Run] {
    match profile {
        Some(profile) => &evidence.runs[evidence.gpu.size_of(profile)],
        None => &[],
    }
}

/// Whether a run completed the real job. False for a trial that states its `work`, since that may have done only a
/// part.
fn is_a_whole_job(run: &Run) -> bool {
    let may_be_a_part = run.is_trial_or_unstarted() && run.work.get().is_some();
    run.outcome == Outcome::Ok && !may_be_a_part
}

fn has_ended_on_current_size(evidence: &Evidence) -> bool {
    let runs = &evidence.runs[evidence.current_size()];
    runs.iter().any(|run| run.outcome != Outcome::Running)
}

/// Returns a reason if the workload was watched for less than [`ENOUGH_S`] in all, or less than
/// [`ENOUGH_IF_UNSETTLED_S`] if its few memory peaks vary widely. An unknown time counts as too brief.
fn seen_too_briefly(assessment: &Assessment) -> Option<Reason> {
    let has_unsettled_peaks = assessment.memory.has_unsettled_peaks;
    let enough_s = if has_unsettled_peaks {
        ENOUGH_IF_UNSETTLED_S
    } else {
        ENOUGH_S
    };
    let seconds = seconds_watched(assessment.evidence);
    if seconds.is_some_and(|seconds| seconds >= enough_s) {
        return None;
    }
    Some(Reason::SeenTooBriefly {
        seconds,
        has_unsettled_peaks,
    })
}

/// Returns the total time for which the runs with a memory peak were observed, or all runs if none has a peak. Crashes
/// are left out, and a run without an observed time counts with its duration. None if no run has either.
fn seconds_watched(evidence: &Evidence) -> Option<f64> {
    let working = evidence
        .all()
        .filter(|run| run.outcome.may_have_worked())
        .collect_vec();
    let watched = preferring(&working, |run| run.memory_used_mib.get().is_some());
    let lengths = watched.iter().filter_map(|run| run.watched_s());
    Some(Sorted::new(lengths)?.sum())
}
