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

/// The most important come first.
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
            profile: evidence.gpu.first_of(size),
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

/// For runs that differ in their work, where `--work` does not say which amount the durations are for.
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

/// Counts the runs whose counters are in doubt, that were seen only in part, and that timed out.
fn flawed_runs(evidence: &Evidence) -> Vec<Reason> {
    let working = || evidence.all().filter(|run| run.outcome.did_work());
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

/// The readings that most of the workload's runs have. None if no run has any.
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
