//! How far the policy may go with a workload. docs/policy.md has those of these rules that an operator relies on.

use std::sync::LazyLock;

use regex::Regex;

use super::{DecisionContext, RECENT_MS, SizedWorkload, access::Access};
use crate::{
    hardware::ProfileId,
    model::{Kind, policy::Mode},
    schedulers::names::pattern,
    tuning::{
        Advice,
        advice::Candidate,
        codes::{Metric, Verdict},
    },
};

/// Names that unrelated jobs share.
static GENERIC: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)^(wrap|(ba|z)?sh|sbatch|stdin|python3?|singularity|apptainer|(my_?)?job|run|script|submit|main|test|slurm|batch)[0-9]?(\.[a-z]+)?$",
    )
});

const UNSEEN_ENDINGS: &str = "nothing says how its runs end, so a crash would not be seen; that needs sacct, or \
                              kube-state-metrics and a ttlSecondsAfterFinished longer than a scrape";

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct PolicyLimit {
    pub mode: Mode,
    /// Why it goes no further. Empty if it may apply.
    pub why: &'static str,
    /// False on each GPU model but the one on which the workload held most. The policy has one entry for a name.
    pub is_main_model: bool,
}

impl PolicyLimit {
    /// A reach that goes no further than `mode` already keeps its own reason.
    pub(super) fn lower_to(&mut self, mode: Mode, why: &'static str) {
        if mode < self.mode {
            self.mode = mode;
            self.why = why;
        }
    }
}

const HAS_NO_NAME: &str = "its name cannot be told at submission";

type Rule = Option<&'static str>;

fn first_that_holds<const N: usize>(rules: [(bool, &'static str); N]) -> Rule {
    rules
        .into_iter()
        .find(|(holds, _)| *holds)
        .map(|(_, why)| why)
}

/// Whether a job takes less GPU time on a slice than on a whole GPU, which is what a policy's jobs ask for.
pub(super) fn is_a_gain(advice: &Advice, slice: &Candidate) -> bool {
    slice.share < 1.0 && advice.cost_against_whole(slice) < 1.0
}

/// Whether a policy would find the workload's jobs under the workload's name. False where there can be no policy.
fn is_named_at_submission(sized: &SizedWorkload, context: DecisionContext) -> bool {
    let job_id = sized.demand.latest_job_id.as_deref();
    let policy = sized.scheduler(context.site).policy();
    policy.is_some_and(|policy| {
        policy.is_named_at_submission(&sized.advice.workload, job_id, context.names)
    })
}

fn reason_to_leave_out(
    sized: &SizedWorkload,
    on_each_model: &[&SizedWorkload],
    context: DecisionContext,
) -> Rule {
    let advice = &sized.advice;
    let reference = advice
        .reference_profile
        .as_deref()
        .and_then(|profile| sized.gpu.profile(profile));
    let has_had_whole_gpu = reference.is_some_and(|profile| profile.share >= 1.0);
    let pause_ms = context
        .replayed
        .until
        .zip(sized.demand.last_run_at)
        .map(|(end, last)| end - last);
    first_that_holds([
        (
            on_each_model
                .iter()
                .any(|sized| sized.standing.watched.is_some()),
            "it is withdrawn",
        ),
        (
            sized.wish == Some(Mode::Off),
            "the targets file opts it out",
        ),
        (
            matches!(advice.verdict, Verdict::Unsizable | Verdict::NoFit),
            "no profile can be advised for it",
        ),
        (
            advice.facts.is_llm_server,
            "it is an LLM server, whose flags must change with its slice",
        ),
        (advice.request_style.count > 1, "it takes several instances"),
        (
            advice.service.is_some(),
            "it is sized together with its batch size or its replicas",
        ),
        (
            !has_had_whole_gpu,
            "it has only run on slices, so nothing shows that a whole GPU is too much",
        ),
        (pause_ms > Some(RECENT_MS), "it has not run for 30 days"),
    ])
    .or_else(|| (!is_named_at_submission(sized, context)).then_some(HAS_NO_NAME))
}

/// Where slices that would do are open to it, and the policy may take none of them.
fn doubt_of_every_slice(sized: &SizedWorkload, access: &Access) -> Rule {
    let will_do = |id: &ProfileId| {
        sized
            .candidate(*id)
            .is_some_and(|slice| slice.qualifies && slice.share < 1.0)
    };
    let open = sized
        .gpu
        .ids()
        .filter(|id| will_do(id) && access.is_open(*id));
    open.map(|id| access.doubt(id)).min()?
}

fn reason_only_to_advise(sized: &SizedWorkload, access: &Access, context: DecisionContext) -> Rule {
    let (advice, site) = (&sized.advice, context.site);
    let lacks_length = advice.kind == Kind::Batch && advice.metric != Metric::DurationS;
    first_that_holds([
        (!site.is_known(), "the fleet is not known"),
        (
            sized.demand.is_started_otherwise,
            "neither Slurm nor Kubernetes starts it",
        ),
        (
            sized.wish == Some(Mode::Advise),
            "the targets file says only to advise it",
        ),
        (!advice.firm, "its advice is not firm"),
        (
            advice.facts.has_unchecked_target,
            "one of its targets cannot be checked",
        ),
        (sized.demand.last_run_at.is_none(), "its runs have no dates"),
        (advice.facts.shares_device, "it shares its device"),
        (
            lacks_length && !advice.facts.leaves_gpu_unused,
            "its length is not known",
        ),
        (
            !sized.is_likely_to_run_again(context.replayed.until),
            "it has not run lately, so no room is kept for it",
        ),
    ])
    .or_else(|| doubt_of_every_slice(sized, access))
    .or(sized.is_named_by_evidence.then_some(HAS_NO_NAME))
}

fn reason_to_ask_first(sized: &SizedWorkload) -> Rule {
    let name = sized
        .advice
        .workload
        .split_once('/')
        .map_or("", |(_, name)| name);
    first_that_holds([
        (
            sized.advice.kind.is_open_ended(),
            "a session's or a service's failure may never show",
        ),
        (sized.standing.has_unseen_endings, UNSEEN_ENDINGS),
        (GENERIC.is_match(name), "unrelated jobs may share its name"),
    ])
    .filter(|_| sized.wish != Some(Mode::Apply))
}

fn is_main_model(sized: &SizedWorkload, on_each_model: &[&SizedWorkload]) -> bool {
    let held = |sized: &SizedWorkload| sized.held.all.unwrap_or(0.0);
    let main = on_each_model
        .iter()
        .min_by(|a, b| held(b).total_cmp(&held(a)));
    main.is_some_and(|main| main.advice.gpu == sized.advice.gpu)
}

/// `on_each_model` are the workload's cases, `sized` among them.
pub(super) fn of(
    sized: &SizedWorkload,
    on_each_model: &[&SizedWorkload],
    access: &Access,
    context: DecisionContext,
) -> PolicyLimit {
    let is_main_model = is_main_model(sized, on_each_model);
    let elsewhere = (!is_main_model).then_some("it held more on another GPU model");
    let (mode, why) = (elsewhere
        .or(reason_to_leave_out(sized, on_each_model, context))
        .map(|why| (Mode::Off, why)))
    .or_else(|| Some((Mode::Advise, reason_only_to_advise(sized, access, context)?)))
    .or_else(|| Some((Mode::OptIn, reason_to_ask_first(sized)?)))
    .unwrap_or((Mode::Apply, ""));
    PolicyLimit {
        mode,
        why,
        is_main_model,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decision::testing::*;

    fn policy_limit(job: Job, layouts: &str) -> (Mode, &'static str) {
        let policy_limit = decided_workloads(&[job.on(1..=3)], layouts)[0]
            .action
            .policy_limit;
        (policy_limit.mode, policy_limit.why)
    }

    #[test]
    fn each_rule_stops_the_policy_where_the_manual_says() {
        for (job, mode, why) in [
            (LIGHT, Mode::Apply, ""),
            (
                Job {
                    kind: "session",
                    ..LIGHT
                },
                Mode::OptIn,
                "may never show",
            ),
            (
                Job {
                    workload: "u/run.sh",
                    ..LIGHT
                },
                Mode::OptIn,
                "may share its name",
            ),
            (
                Job {
                    hours: 0.1,
                    ..LIGHT
                },
                Mode::Advise,
                "not firm",
            ),
            (
                Job {
                    workload: "nameless",
                    ..LIGHT
                },
                Mode::Off,
                "cannot be told",
            ),
            (Job { gpus: 4, ..LIGHT }, Mode::Off, "no profile"),
            (Job { gpus: 2, ..SENT }, Mode::Off, "several instances"),
            (SENT, Mode::Off, "only run on slices"),
        ] {
            let found = policy_limit(job, "full, 1g.5gb");
            assert!(found.0 == mode && found.1.contains(why), "{why}: {found:?}");
        }
        assert_eq!(
            policy_limit(LIGHT, ""),
            (Mode::Advise, "the fleet is not known")
        );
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
