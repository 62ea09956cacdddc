//! The answer to a job's owner, in at most eight lines. It decides nothing: the advice is the workload's Action.

use serde::Serialize;

use super::{
    action,
    how::how,
    job::{JobAttempt, ShownJob},
    policy::{paused, why_no_slice},
    reasons::wording,
    requests,
    words::{Audience, word},
};
use crate::{
    hardware::FULL,
    model::{
        action::{ActionKind, ShownAction},
        pause::Pause,
        policy::{Mode, TRIED},
        renewal::Renewal,
        request::Request,
    },
    schedulers::Scheduler,
    tuning::advice::Surplus,
};

/// The lines that are left for the request, after one each for what was held and used, the policy and the advice.
const MOST_LINES_TO_PASTE: usize = 4;

/// What the history says of the policy today.
pub(crate) struct PolicyToday<'a> {
    /// The last renewal of each scheduler. None without a history, where nothing says whether there is a policy.
    pub renewals: Option<&'a [Renewal]>,
    /// The pause that covers the job's workload.
    pub pause: Option<Pause>,
}

/// The answer about one job.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub(crate) struct JobAnswer {
    /// Every attempt with this id, the latest first. The other fields are about that one.
    pub jobs: Vec<ShownJob>,
    /// What to do about the job's workload.
    #[serde(flatten)]
    pub action: ShownAction,
    /// The lines to paste next time. Empty if this job's request is to stay.
    pub requests: Vec<Request>,
    /// The whole answer for people, in at most eight lines. Its wording may change.
    pub lines: Vec<String>,
}

impl JobAnswer {
    /// `earlier` are the other attempts with the id of the `latest`.
    pub fn of(latest: &JobAttempt, earlier: &[JobAttempt], policy: &PolicyToday) -> Self {
        let job = ShownJob::of(latest);
        let mut held = job.held.clone();
        if !earlier.is_empty() {
            held += &format!(" This is the latest of {} with that id.", earlier.len() + 1);
        }
        let mut lines = vec![
            held,
            job.used.clone(),
            format!("Policy: {}.", what_the_policy_did(latest, policy)),
        ];
        let advice = advice_for_next_time(latest);
        let requests = match advice {
            Some(_) => requests::to_paste(latest.decided, false),
            None => Vec::new(),
        };
        let advice = advice.unwrap_or_else(|| "There is no change to suggest.".into());
        lines.push(format!("Next time, for {}: {advice}", latest.run.workload));
        lines.extend(lines_to_paste(&requests));
        Self {
            jobs: [job]
                .into_iter()
                .chain(earlier.iter().map(ShownJob::of))
                .collect(),
            action: action::shown(latest.decided),
            requests,
            lines,
        }
    }
}

/// The policy only ever rewrites a request for one whole GPU.
fn what_the_policy_did(attempt: &JobAttempt, policy: &PolicyToday) -> String {
    let run = &attempt.run;
    if !run.is_marked() {
        return format!("not rewritten, {}", why_not_rewritten(attempt, policy));
    }
    let mut text = format!("rewritten from a whole GPU to {}", run.profile);
    if run.policy.as_deref() == Some(TRIED) {
        text += ", as a trial";
    }
    text
}

/// The policy leaves no record on a job that it passes over. So beyond the job's own request, the reason is today's.
fn why_not_rewritten(attempt: &JobAttempt, policy: &PolicyToday) -> String {
    let JobAttempt { run, decided } = attempt;
    if run.has_opted_out() {
        return "because the job opted out".into();
    }
    if run.devices() > 1 {
        return "because the job asked for several GPUs".into();
    }
    if run.profile != FULL {
        return "as far as the job's record shows".into();
    }
    let scheduler = decided.sized.scheduler(&decided.site);
    if let Some(why) = why_no_job_is_rewritten(scheduler, policy) {
        return format!("and today {why}");
    }
    format!("and today {}", what_holds_for_workload(attempt))
}

/// None if the policy may be rewriting requests, as far as is known.
fn why_no_job_is_rewritten(scheduler: Scheduler, policy: &PolicyToday) -> Option<String> {
    if scheduler.policy().is_none() {
        return Some(format!("there is no policy for {}", scheduler.name()));
    }
    if let Some(pause) = &policy.pause {
        return Some(paused(pause));
    }
    let mut renewals = policy.renewals?.iter();
    let renewal = renewals.find(|renewal| renewal.scheduler == scheduler.name());
    match renewal.map(|renewal| renewal.mode) {
        None | Some(Mode::Off) => Some("no policy is installed".into()),
        Some(Mode::Advise) => Some("the policy only advises".into()),
        Some(Mode::OptIn | Mode::Apply) => None,
    }
}

fn what_holds_for_workload(JobAttempt { decided, .. }: &JobAttempt) -> String {
    let limit = decided.action.policy_limit;
    if let Some(why) = limit.why {
        let fact = word(why, &decided.sized, &decided.site).fact;
        return match limit.mode {
            Mode::OptIn => format!("such a job is moved only if it opts in: {fact}"),
            Mode::Off | Mode::Advise | Mode::Apply => format!("its workload is left alone: {fact}"),
        };
    }
    if let Some(slice) = decided.action.policy_slice {
        let slice = &decided.sized.gpu[slice].name;
        return format!("such a job would be moved to {slice}, if its request and the queue allow");
    }
    match why_no_slice(decided) {
        Some(why) => wording(why, decided).fact,
        None => "its workload needs a whole GPU".into(),
    }
}

/// None if the owner has nothing to change, as where the waste is only in the workload's other jobs.
fn advice_for_next_time(JobAttempt { run, decided }: &JobAttempt) -> Option<String> {
    let is_about_other_jobs = match decided.surplus() {
        Some(Surplus::Gpus(unused)) => run.devices() <= unused.needed,
        Some(Surplus::Replicas(_)) => false,
        None => decided.action.kind == ActionKind::Release && run.gap_part() == 0.0,
    };
    if is_about_other_jobs {
        return None;
    }
    how(decided, Audience::Owner)
}

/// The requests, indented, and each after its tool's name if there are several. Where they would not fit, one line says
/// where they are.
fn lines_to_paste(requests: &[Request]) -> Vec<String> {
    let mut lines = Vec::new();
    for request in requests {
        let indent = if requests.len() > 1 {
            format!("  For {}: ", request.tool)
        } else {
            "  ".into()
        };
        lines.extend(request.text.lines().map(|line| format!("{indent}{line}")));
    }
    if lines.len() > MOST_LINES_TO_PASTE {
        return vec!["  The request is too long for here. --output json has it.".into()];
    }
    lines
}
