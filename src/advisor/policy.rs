//! Answers a question for a policy. It must not know any scheduler's language, which is up to `schedulers`.

use super::{
    Advisor, Analysis, PolicyQuery, WorkloadFilter, WorkloadSelector, query::policy::PolicyFormat,
};
use crate::{
    error::{Error, Result},
    model::{
        Site,
        pause::{Pause, PauseScope},
        policy::{Policy, PolicyInstallation, PolicyPart, StuckPodSight},
    },
    report::policy::{PolicyWriter, why_stuck_pods_are_unseen},
    schedulers::Scheduler,
    usage::DecidedWorkload,
};

/// A policy, and its text in the format that was asked for.
pub(crate) struct WrittenPolicy {
    pub policy: Policy,
    pub text: String,
}

/// What a policy depends on besides the Actions: what migtune can see now, and what the operator has paused.
pub(crate) struct PolicyConditions {
    /// Why a job's failure would not be seen now, so that nothing may be applied. None if it would be.
    pub why_blind: Option<String>,
    pub stuck_pods: StuckPodSight,
    pub pauses: Vec<Pause>,
}

/// Returns the first of `pauses` that covers a workload. Its account is that of its latest job.
pub(crate) fn pause_of(pauses: &[Pause]) -> impl Fn(&DecidedWorkload) -> Option<Pause> {
    let selectors: Vec<_> = pauses
        .iter()
        .map(|pause| (pause, WorkloadSelector::new(Some(&pause.name))))
        .collect();
    move |decided| {
        let sized = &decided.sized;
        let account = sized.jobs.usual_request.account.as_deref();
        let (pause, _) = selectors
            .iter()
            .find(|(pause, selector)| match pause.scope {
                PauseScope::All => true,
                PauseScope::User => sized.namespace() == pause.name,
                PauseScope::Account => {
                    account.is_some_and(|name| name.eq_ignore_ascii_case(&pause.name))
                }
                PauseScope::Workload => selector.matches(&sized.advice.workload),
            })?;
        Some(Pause::clone(pause))
    }
}

/// Writes the policy that has a scheduler pass on, or apply, the Actions of `analysis`. Fails if the mode is not valid,
/// the scheduler has no policy, or the query's workload or GPU model matches nothing.
pub(crate) fn write_policy(
    advisor: &Advisor,
    analysis: &Analysis,
    asked: &PolicyQuery,
    conditions: PolicyConditions,
) -> Result<WrittenPolicy> {
    asked.check_mode()?;
    let scheduler = asked.scheduler();
    let analysis = assuming_scheduler(advisor, analysis, scheduler);
    let Some(language) = scheduler.policy() else {
        return Err(Error::Usage("that scheduler has no policy".into()));
    };
    let filter = WorkloadFilter::new(&advisor.catalog, &asked.query)?;
    filter.check_matches_any(&analysis.decided_workloads)?;

    let stuck_pods = match scheduler {
        Scheduler::Kubernetes => conditions.stuck_pods,
        Scheduler::Slurm | Scheduler::Htcondor => StuckPodSight::NotAsked,
    };
    let pause_of = pause_of(&conditions.pauses);
    let writer = PolicyWriter {
        scheduler,
        language,
        mode: asked.mode,
        has_trials: asked.trials,
        valid_s: asked.valid_for,
        site: &analysis.site,
        now: chrono::Utc::now().timestamp_millis(),
        blind: conditions
            .why_blind
            .or(why_stuck_pods_are_unseen(stuck_pods)),
        stuck_pods,
        pauses: &conditions.pauses,
        pause_of: &pause_of,
    };
    let workloads = analysis.workloads_within(asked.query.period);
    let policy = writer.policy(&workloads, |decided| filter.shows_decided(decided));

    let in_schedulers_language = |part| {
        let installation = PolicyInstallation {
            namespace: &asked.namespace,
            admission_api: &asked.admission_api,
            part,
        };
        language.write(&policy, &analysis.site, &installation)
    };
    let text = match asked.output {
        PolicyFormat::Whole => in_schedulers_language(PolicyPart::Whole),
        PolicyFormat::Resource => in_schedulers_language(PolicyPart::CustomResource),
        PolicyFormat::Json => {
            serde_json::to_string(&policy).map_err(|e| Error::io("JSON", e))? + "\n"
        }
    };
    Ok(WrittenPolicy { policy, text })
}

/// Returns a copy of `analysis` in which a workload is taken to run under `scheduler` if neither its runs nor the site
/// name one. The Actions are decided again only if that changes some workload's scheduler.
fn assuming_scheduler(advisor: &Advisor, analysis: &Analysis, scheduler: Scheduler) -> Analysis {
    let site = &*analysis.site;
    let assumed = Site {
        scheduler: Some(site.scheduler.unwrap_or(scheduler.name())),
        ..site.clone()
    };
    // Deciding again is slow, so the site stays as it is unless the assumption matters to some workload.
    let assumption_matters = analysis
        .decided_workloads
        .iter()
        .any(|decided| decided.sized.scheduler(site) != decided.sized.scheduler(&assumed));
    if assumption_matters {
        analysis.decided_on(advisor, &assumed)
    } else {
        analysis.decided_on(advisor, site)
    }
}
