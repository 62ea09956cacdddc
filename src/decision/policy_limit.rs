//! How far the policy may go with a workload. It does not know which slice has room.
//! docs/policy.md has those of these rules that an operator relies on.

use std::sync::LazyLock;

use regex::Regex;

use super::{DecisionContext, SizedWorkload, access::OfferAccess};
use crate::{
    model::{
        Kind, Reason,
        codes::{Metric, Verdict},
        period::RECENT_MS,
        policy::Mode,
    },
    schedulers::names::pattern,
};

/// Names that unrelated jobs share.
static GENERIC: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)^(wrap|(ba|z)?sh|sbatch|stdin|python3?|singularity|apptainer|(my_?)?job|run|script|submit|main|test|slurm|batch)[0-9]?(\.[a-z]+)?$",
    )
});

/// The furthest mode in which the policy may treat one workload on one GPU model.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct PolicyLimit {
    pub mode: Mode,
    /// Why the policy goes no further. None if it may apply.
    pub why: Option<Reason>,
}

impl PolicyLimit {
    /// Lowers the limit to `mode`. A limit that is that low already keeps its own reason.
    pub(super) fn lower_to(&mut self, mode: Mode, why: Reason) {
        if mode < self.mode {
            self.mode = mode;
            self.why = Some(why);
        }
    }

    /// Whether this limit is for the GPU model on which the workload held most hours. A policy has one entry for each
    /// workload name, so it leaves out the workload's other models.
    pub fn is_on_main_model(&self) -> bool {
        self.why != Some(Reason::MostlyOnOtherModel)
    }
}

/// Returns how far the policy may go with a workload, and why no further: say nothing, only advise, move the jobs that
/// opt in, or move all. The strictest rule that holds decides. `on_each_model` has the same workload on every GPU model
/// that it ran on, `sized` among them.
pub(super) fn of(
    sized: &SizedWorkload,
    on_each_model: &[&SizedWorkload],
    access: &OfferAccess,
    context: DecisionContext,
) -> PolicyLimit {
    if let Some(why) = reason_to_leave_out(sized, on_each_model, context) {
        return PolicyLimit {
            mode: Mode::Off,
            why: Some(why),
        };
    }
    if let Some(why) = reason_only_to_advise(sized, access, context) {
        return PolicyLimit {
            mode: Mode::Advise,
            why: Some(why),
        };
    }
    if let Some(why) = reason_to_ask_first(sized) {
        return PolicyLimit {
            mode: Mode::OptIn,
            why: Some(why),
        };
    }
    PolicyLimit {
        mode: Mode::Apply,
        why: None,
    }
}

/// Returns the first reason why the policy is to say nothing to the workload's jobs, or None if there is none.
/// `on_each_model` has the same workload on every GPU model, since a failure on any of them counts. A workload without
/// dates is not taken to have stopped running.
fn reason_to_leave_out(
    sized: &SizedWorkload,
    on_each_model: &[&SizedWorkload],
    context: DecisionContext,
) -> Option<Reason> {
    let advice = &sized.advice;
    if !is_main_model(sized, on_each_model) {
        Some(Reason::MostlyOnOtherModel)
    } else if on_each_model
        .iter()
        .any(|each| each.standing.watched.is_some())
    {
        Some(Reason::Withdrawn)
    } else if sized.wish == Some(Mode::Off) {
        Some(Reason::OptedOut)
    } else if matches!(advice.verdict, Verdict::Unsizable | Verdict::NoFit) {
        Some(Reason::NoProfileAdvised)
    } else if advice.facts.is_llm_server {
        Some(Reason::IsLlmServer)
    } else if advice.request_style.count > 1 || advice.must_ask_for_fewer_gpus_first() {
        Some(Reason::TakesSeveralInstances)
    } else if advice.service.is_some() {
        Some(Reason::SizedWithSetting)
    } else if !has_had_whole_gpu(sized) {
        Some(Reason::OnlyRanOnSlices)
    } else if has_stopped_running(sized, context) {
        Some(Reason::NotRunForAMonth)
    } else if !is_named_at_submission(sized, context) {
        Some(Reason::NoNameAtSubmission)
    } else {
        None
    }
}

/// Returns the first reason why the policy may tell the workload's jobs of a slice, but not send them there. None if
/// there is none. An unknown site and undated runs are such reasons. So is a batch job's unknown length, unless the job
/// never uses its GPU, because then no slice can slow it down.
fn reason_only_to_advise(
    sized: &SizedWorkload,
    access: &OfferAccess,
    context: DecisionContext,
) -> Option<Reason> {
    let advice = &sized.advice;
    let lacks_length = advice.kind == Kind::Batch && advice.metric != Metric::DurationS;
    if !context.site.is_known() {
        Some(Reason::SiteUnknown)
    } else if sized.jobs.is_from_unsupported_launcher {
        Some(Reason::StartedByOtherScheduler)
    } else if sized.wish == Some(Mode::Advise) {
        Some(Reason::OnlyToBeAdvised)
    } else if was_stuck_lately(sized, context) {
        Some(Reason::PodWasStuck)
    } else if !advice.firm {
        Some(Reason::AdviceNotFirm)
    } else if advice.facts.has_unchecked_target {
        Some(Reason::HasUncheckedTarget)
    } else if sized.jobs.last_run_at.is_none() {
        Some(Reason::RunsUndated)
    } else if advice.facts.shares_device {
        Some(Reason::NotCountedOnWhileSharing)
    } else if lacks_length && !advice.facts.leaves_gpu_unused {
        Some(Reason::LengthUnknown)
    } else if !sized.jobs.is_expected_back_at(context.replayed.until) {
        Some(Reason::NotCountedOnAfterPause)
    } else if let Some(doubt) = doubt_of_every_slice(sized, access) {
        Some(doubt)
    } else if sized.has_recent_runs_under_another_name {
        Some(Reason::NoNameAtSubmission)
    } else {
        None
    }
}

/// Returns why the policy may move only those of the workload's jobs that opt in: a failure might go unseen, or
/// unrelated jobs may share the name. None if neither holds, or the targets file opts in for all of the jobs.
fn reason_to_ask_first(sized: &SizedWorkload) -> Option<Reason> {
    if sized.wish == Some(Mode::Apply) {
        None
    } else if sized.advice.kind.is_open_ended() {
        Some(Reason::FailureMayNotShow)
    } else if sized.standing.has_unseen_endings {
        Some(Reason::EndingsUnseen)
    } else if has_generic_name(&sized.advice.workload) {
        Some(Reason::NameIsGeneric)
    } else {
        None
    }
}

/// Whether the part of a name after its owner is one that unrelated jobs share. False for a name without an owner.
fn has_generic_name(workload: &str) -> bool {
    match workload.split_once('/') {
        Some((_, name)) => GENERIC.is_match(name),
        None => false,
    }
}

/// Whether `sized` is on the GPU model on which the workload held most hours. Unknown hours count as 0, and a tie goes
/// to the first in `on_each_model`.
fn is_main_model(sized: &SizedWorkload, on_each_model: &[&SizedWorkload]) -> bool {
    let held = |each: &SizedWorkload| each.held.all.unwrap_or(0.0);
    let main = on_each_model
        .iter()
        .min_by(|a, b| held(b).total_cmp(&held(a)));
    main.is_some_and(|main| main.advice.gpu == sized.advice.gpu)
}

/// Whether the largest profile that the workload ran on fills a GPU. False if that profile is not known.
fn has_had_whole_gpu(sized: &SizedWorkload) -> bool {
    let largest = sized
        .advice
        .reference_profile
        .as_deref()
        .and_then(|name| sized.gpu.profile(name));
    largest.is_some_and(|profile| profile.share >= 1.0)
}

/// Whether the workload's last run was over 30 days before the end of the replayed period. False if either date is
/// unknown.
fn has_stopped_running(sized: &SizedWorkload, context: DecisionContext) -> bool {
    match (context.replayed.until, sized.jobs.last_run_at) {
        (Some(history_ends_at), Some(last_run_at)) => history_ends_at - last_run_at > RECENT_MS,
        _ => false,
    }
}

/// Whether a pod that the policy may have moved was stuck on a slice in the replayed period, or since.
fn was_stuck_lately(sized: &SizedWorkload, context: DecisionContext) -> bool {
    match (sized.last_stuck_without_mark_at, context.replayed.since) {
        (Some(stuck_at), Some(since)) => stuck_at >= since,
        (Some(_), None) => true,
        (None, _) => false,
    }
}

/// Whether a policy, which sees a job only as it is submitted, would know the workload's jobs by the workload's name.
/// False if the workload's scheduler has no policy.
fn is_named_at_submission(sized: &SizedWorkload, context: DecisionContext) -> bool {
    let Some(policy) = sized.scheduler(context.site).policy() else {
        return false;
    };
    let job_id = sized.jobs.latest_job_id.as_deref();
    policy.is_named_at_submission(&sized.advice.workload, job_id, context.names)
}

/// Returns why the policy cannot be sure of reaching any slice that meets the workload's targets: the doubt about the
/// smallest one. Only slices on which the jobs could start are looked at. None if one of them is sure, or there is
/// none.
fn doubt_of_every_slice(sized: &SizedWorkload, access: &OfferAccess) -> Option<Reason> {
    let mut doubt_of_smallest = None;
    for profile in sized.gpu.ids() {
        let will_do = sized
            .candidate(profile)
            .is_some_and(|slice| slice.qualifies && slice.share < 1.0);
        if will_do && access.is_open(profile) {
            let doubt = access.why_in_doubt(profile)?;
            doubt_of_smallest.get_or_insert(doubt);
        }
    }
    doubt_of_smallest
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decision::testing::*;

    fn limit_of(job: Job, layouts: &str) -> (Mode, Option<Reason>) {
        let limit = decided_workloads(&[job.on(1..=3)], layouts)[0]
            .action
            .policy_limit;
        (limit.mode, limit.why)
    }

    #[test]
    fn each_rule_stops_the_policy_where_the_manual_says() {
        assert_eq!(limit_of(LIGHT, "full, 1g.5gb"), (Mode::Apply, None));
        assert_eq!(
            limit_of(LIGHT, ""),
            (Mode::Advise, Some(Reason::SiteUnknown))
        );
        for (job, mode, why) in [
            (
                Job {
                    kind: "session",
                    ..LIGHT
                },
                Mode::OptIn,
                Reason::FailureMayNotShow,
            ),
            (
                Job {
                    workload: "u/run.sh",
                    ..LIGHT
                },
                Mode::OptIn,
                Reason::NameIsGeneric,
            ),
            (
                Job {
                    hours: 0.1,
                    ..LIGHT
                },
                Mode::Advise,
                Reason::AdviceNotFirm,
            ),
            (
                Job {
                    workload: "nameless",
                    ..LIGHT
                },
                Mode::Off,
                Reason::NoNameAtSubmission,
            ),
            (
                Job { gpus: 4, ..LIGHT },
                Mode::Off,
                Reason::NoProfileAdvised,
            ),
            (
                Job { gpus: 2, ..SENT },
                Mode::Off,
                Reason::TakesSeveralInstances,
            ),
            (SENT, Mode::Off, Reason::OnlyRanOnSlices),
        ] {
            assert_eq!(limit_of(job, "full, 1g.5gb"), (mode, Some(why)));
        }
    }

    #[test]
    fn a_workload_that_ended_a_month_before_the_others_is_left_out() {
        let all = decided_workloads(
            &[
                LIGHT.on(1..=3),
                Job {
                    workload: "u/late",
                    ..LIGHT
                }
                .on([40]),
            ],
            "full, 1g.5gb",
        );
        assert_eq!(
            (
                all[0].action.policy_limit.mode,
                all[1].action.policy_limit.mode
            ),
            (Mode::Off, Mode::Apply)
        );
    }
}
