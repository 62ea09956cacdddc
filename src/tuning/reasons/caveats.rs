//! What in a workload's runs weakens its advice, whichever profile is chosen. Nothing here changes the advice.

use itertools::Itertools;

use crate::{
    model::{Outcome, Reason, doubt, reason::CountersUsed},
    tuning::{
        assessment::Assessment,
        evidence::{
            Evidence,
            load::{is_partly_observed, preferring_own_activity},
            need::NeedReadings,
            work::{usual_work, with_work},
        },
    },
};

/// Returns everything in a workload's runs that weakens its advice, the most important first.
pub(super) fn of(assessment: &Assessment) -> Vec<Reason> {
    let evidence = assessment.evidence;
    let mut caveats = Vec::new();
    if let Some(limit) = assessment.targets.unmeasurable.first() {
        caveats.push(Reason::TargetUnmeasurable { limit: *limit });
    }
    if assessment.speed.runs_disagree {
        caveats.push(Reason::RunsDisagree);
    }
    caveats.extend(assumed_work(assessment));
    if evidence.traits.odd_runs > 0 {
        caveats.push(Reason::OddRuns {
            runs: evidence.traits.odd_runs,
        });
    }
    if evidence.traits.takes_several_attempts {
        caveats.push(Reason::SeveralAttempts);
    }
    caveats.extend(shared_device(evidence));
    if let Some(size) = assessment.memory.out_of_memory {
        caveats.push(Reason::OutOfMemory {
            profile: evidence.gpu.first_profile_of(size),
        });
    }
    if evidence.has_changed() {
        caveats.push(Reason::RunsChanged);
    }
    caveats.extend(flawed_runs(evidence));
    if has_only_unknown_endings(evidence) {
        caveats.push(Reason::OutcomeUnknown);
    }
    if !evidence.gpu.has_sm_counts() {
        caveats.push(Reason::FiguresMissing);
    }
    caveats
}

/// Returns a caveat that names the amount of work that the estimated durations are for. None if `--work` gave that
/// amount, if durations are not scaled by work, or if no two runs differ in their work.
fn assumed_work(assessment: &Assessment) -> Option<Reason> {
    if !assessment.speed.per_work || assessment.options.work.is_some() {
        return None;
    }
    let runs = with_work(assessment.evidence);
    if runs.iter().map(|run| run.work.get()).all_equal() {
        return None;
    }
    Some(Reason::WorkAssumed {
        work: usual_work(&runs)?,
    })
}

/// Returns a caveat if the activity that the workload is sized by includes other jobs', or else if the workload shares
/// its device today. None if neither holds.
fn shared_device(evidence: &Evidence) -> Option<Reason> {
    let runs = preferring_own_activity(&evidence.all().collect_vec());
    let reads_others = runs
        .iter()
        .any(|run| !run.has_own_activity() && NeedReadings::of(evidence.gpu, run).is_some());
    if reads_others {
        Some(Reason::OthersActivity)
    } else if evidence.traits.shared_part.is_some() {
        Some(Reason::SharedDevice)
    } else {
        None
    }
}

/// Returns a caveat with a count for each kind of flawed run that the workload has: with doubtful counters, observed
/// only in part, and timed out. Crashed runs are not counted.
fn flawed_runs(evidence: &Evidence) -> Vec<Reason> {
    let working = || evidence.all().filter(|run| run.outcome.may_have_worked());
    let doubtful = working()
        .filter(|run| doubt::of_stored_run(evidence.gpu, run))
        .count();
    let partly_observed = working().filter(|run| is_partly_observed(run)).count();
    let timed_out = evidence
        .all()
        .filter(|run| run.outcome == Outcome::Timeout)
        .count();

    let mut reasons = Vec::new();
    if doubtful > 0 {
        reasons.push(Reason::CountersDoubtful { runs: doubtful });
    }
    if partly_observed > 0 {
        reasons.push(Reason::PartlyObserved {
            runs: partly_observed,
        });
    }
    if timed_out > 0 {
        reasons.push(Reason::SomeRunsTimedOut { runs: timed_out });
    }
    reasons
}

/// Whether some run ended in an unknown way, and none is known to have completed.
fn has_only_unknown_endings(evidence: &Evidence) -> bool {
    let has = |outcome| evidence.all().any(|run| run.outcome == outcome);
    has(Outcome::Unknown) && !has(Outcome::Ok)
}

/// Returns the commonest combination of counters (SM or engine activity, with or without power) among the workload's
/// runs. None if no run has either activity.
pub(super) fn commonest_counters(evidence: &Evidence) -> Option<CountersUsed> {
    let used = evidence
        .all()
        .filter_map(|run| NeedReadings::of(evidence.gpu, run))
        .map(|readings| match readings {
            NeedReadings::SmAndPower { .. } => CountersUsed::SmAndPower,
            NeedReadings::EngineAndPower { .. } => CountersUsed::EngineAndPower,
            NeedReadings::Sm(_) => CountersUsed::Sm,
            NeedReadings::Engine(_) => CountersUsed::Engine,
        });
    let (_, commonest) = used.sorted_unstable().dedup_with_count().max()?;
    Some(commonest)
}
