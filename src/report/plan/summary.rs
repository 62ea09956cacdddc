//! A plan's verdict, its size and its warnings. This module does not know how a layout is drawn.

use crate::model::{
    action::Mover,
    display::{show_count, show_wait},
    plan::{
        CountedMoves, Harm, LeftAsIs, Objection, OwnersGain, Plan, PlanGoal, PlannedGpu,
        ReplayComparison, Unplaced,
    },
};

/// Says whether to apply a plan from a history, and who must act for it to work. None if there were no jobs to replay
/// on GPUs that may be cut.
pub(crate) fn verdict(plan: &Plan) -> Option<String> {
    if plan.gpus_planned() == 0 {
        return Some(
            "Do not change the GPUs' layouts: the plan may cut none of them, for the reasons below."
                .into(),
        );
    }
    plan.replay.as_ref()?;
    let subject = if plan.is_proposal {
        "your proposal"
    } else {
        "this plan"
    };
    let mut verdict = match plan.objections.first() {
        Some(mismatch @ Objection::ReplayMismatch(_)) if !plan.is_proposal => {
            format!("Do not change the GPUs' layouts: {}.", grounds(mismatch))
        }
        Some(objection) if objection.can_be_met() => {
            format!("Do not apply {subject} yet: {}.", grounds(objection))
        }
        Some(objection) => format!("Do not apply {subject}: {}.", grounds(objection)),
        None if plan.gpus_changed > 0 => format!("Apply {subject}{}.", condition(plan)),
        None => without_a_cut(plan),
    };
    if plan.lacks_policy && plan.moves == CountedMoves::All {
        verdict += " No policy can move these jobs, so the plan counts on their owners.";
    }
    Some(verdict)
}

/// An objection, as the words that follow "Do not apply this plan:".
fn grounds(objection: &Objection) -> String {
    let words = match objection {
        Objection::BreaksRequest { workload, .. } => {
            return format!("the jobs of {workload:?} could never start");
        }
        Objection::ReplayMismatch(_) => "the replay does not match what really happened",
        Objection::Harm(Harm::JobsNeverStart) => "some jobs could never start",
        Objection::Harm(Harm::FewerOnTarget) => "fewer jobs would meet their targets",
        Objection::Harm(Harm::LongerWaits) => "the longest waits would grow",
        Objection::Harm(Harm::LongerWaitsWhileNodesAreAway) => {
            "jobs would wait longer until the nodes that are down come back"
        }
        Objection::GainsTooLittle => "it gains too little to be worth draining nodes",
        Objection::SlicesNamedAsWhole => {
            "its slices would be called nvidia.com/gpu, so first make every GPU pod select its nodes"
        }
        Objection::NodesAssumed => "it assumes your nodes. Give their listing with --nodes",
    };
    words.into()
}

/// What must be so for the plan to work, as the words that follow "Apply this plan". Empty if nothing must.
fn condition(plan: &Plan) -> String {
    let needs_policy =
        plan.moves == CountedMoves::Policy || plan.movers.contains_key(&Mover::Policy);
    let needs_owners = plan.moves == CountedMoves::All && plan.owners_to_act > 0;
    let owners_edit = format!(
        "{} will edit their scripts",
        show_count(plan.owners_to_act, "owner")
    );
    let mut conditions = Vec::new();
    if needs_policy {
        conditions.push("the policy is on in `apply` mode");
    }
    if needs_owners {
        conditions.push(&owners_edit);
    }
    if plan.needs_typed_requests {
        conditions.push("every job names a GPU type");
    }
    if conditions.is_empty() {
        return String::new();
    }
    format!(" only if {}", conditions.join(", and "))
}

/// The verdict on a plan that changes no GPU.
fn without_a_cut(plan: &Plan) -> String {
    let not_needed = plan.gpus_not_needed();
    if plan.is_proposal {
        "Your proposal changes no GPU.".into()
    } else if !plan.today_known {
        "No GPU needs to be cut.".into()
    } else if not_needed == 0 {
        "Do not change the GPUs' layouts.".into()
    } else if plan.movers.is_empty() {
        format!("No GPU needs to be cut, and you can free {not_needed}.")
    } else {
        format!(
            "No GPU needs to be cut. You can free {not_needed}{}.",
            condition(plan)
        )
    }
}

/// The plan's size, how good it is known to be, and how much of the site it does not count.
pub(crate) fn headline(plan: &Plan) -> String {
    let mut sentences = Vec::new();
    if plan.gpus_planned() > 0 || plan.verdict.is_none() {
        sentences.push(size(plan));
    }
    let mut left_out = Vec::new();
    let gpus = plan.gpus().count() - plan.gpus_planned();
    if gpus > 0 {
        left_out.push(show_count(gpus, "GPU"));
    }
    let nodes: usize = plan.left_alone.iter().map(|alike| alike.nodes.len()).sum();
    if nodes > 0 {
        left_out.push(show_count(nodes, "node"));
    }
    if !left_out.is_empty() {
        sentences.push(format!(
            "Not counted, and left alone: {}.",
            left_out.join(" and ")
        ));
    }
    sentences.join(" ")
}

fn size(plan: &Plan) -> String {
    let mut reserve = String::new();
    if plan.gpus_reserved > 0 {
        reserve = format!(", and {} in reserve", plan.gpus_reserved);
    }
    let mut quality = String::new();
    if let Some(words) = optimality(plan) {
        quality = format!(" ({words})");
    }
    let subject = if plan.is_proposal {
        "Your proposal"
    } else {
        "The plan"
    };
    format!(
        "{subject} uses {} of {}{reserve}{quality}, and changes {}.",
        plan.gpus_used,
        show_count(plan.gpus_planned(), "GPU"),
        plan.gpus_changed
    )
}

/// How close to the best possible plan this one is known to be. None if no better one was looked for.
fn optimality(plan: &Plan) -> Option<String> {
    if plan.is_proposal || plan.is_replay_in_doubt() {
        return None;
    }
    if plan.optimal {
        return Some("proved optimal".into());
    }
    if let Some(gap) = plan.gap {
        let percent = 100.0 * gap;
        return Some(format!(
            "not proved optimal: the best plan could be {percent:.1}% better"
        ));
    }
    if plan
        .replay
        .as_ref()
        .is_some_and(|replay| !replay.waits_known)
    {
        return Some("the best found in a replay".into());
    }
    let words = match plan.goal {
        Some(PlanGoal::Waits) => "the least waiting that was found",
        Some(PlanGoal::Gpus) => "the fewest found that keep today's waits",
        None => "not proved optimal",
    };
    Some(words.into())
}

/// What a plan does with one GPU, in a few words.
pub(crate) fn gpu_state(gpu: &PlannedGpu) -> &'static str {
    if let Some(why) = gpu.left_as_is {
        return match why {
            LeftAsIs::UnknownLayout => "left as it is: the catalog lacks its slices",
            LeftAsIs::OtherModel => "left as it is: the plan is for other models",
            LeftAsIs::NoRuns => "left as it is: no job has run on this model",
            LeftAsIs::OnlyOldRuns => "left as it is: its model's jobs are older than the replay",
            LeftAsIs::NotReplayed => "left as it is: its model's jobs cannot be replayed",
        };
    }
    if gpu.reserved && gpu.changed {
        "changed, reserve"
    } else if gpu.reserved {
        "reserve"
    } else if gpu.changed {
        "changed"
    } else if gpu.not_needed {
        "not needed"
    } else {
        "as it is"
    }
}

/// What to know before applying the plan. Each sentence lacks its full stop.
pub(crate) fn warnings(plan: &Plan) -> Vec<String> {
    let mut warnings = plan.cautions.clone();
    warnings.extend(plan.site.omissions());
    if !plan.today_known {
        warnings.push(
            "Today's layout is assumed to be MIG off, and the nodes' names are placeholders".into(),
        );
    }
    warnings.extend(plan.unplaced.iter().map(unplaced));
    if plan.more_gpus_needed > 0 {
        let more = show_count(plan.more_gpus_needed, "more GPU");
        warnings.push(format!("Placing it all takes {more}"));
    }
    if plan.hit_time_limit {
        warnings
            .push("The time limit ended the search, so a longer one may find a better plan".into());
    }
    if !plan.is_replay_in_doubt() {
        warnings.extend(who_must_move(plan));
    }
    if let Some(replay) = &plan.replay
        && let Some(gain) = &replay.with_owners
    {
        warnings.push(what_owners_would_add(gain, replay));
    }
    warnings
}

fn unplaced(unplaced: &Unplaced) -> String {
    let Unplaced {
        gpu,
        workload,
        profile,
        count,
    } = unplaced;
    let whose = match workload {
        Some(name) => format!(" for {name:?}"),
        None => String::new(),
    };
    match profile {
        Some(profile) => format!("Unplaced: {count} x {profile} on {gpu}{whose}"),
        None => format!("Unplaced: no measured setting on {gpu} meets the target{whose}"),
    }
}

/// Who must change requests, and what the waits are if the owners do not.
fn who_must_move(plan: &Plan) -> Vec<String> {
    let mut sentences = Vec::new();
    if let Some(&count) = plan.movers.get(&Mover::Policy) {
        let workloads = show_count(count, "workload");
        sentences.push(format!(
            "It counts on `migtune policy --mode apply` to move {workloads}"
        ));
    }
    if let Some(&count) = plan.movers.get(&Mover::Owner) {
        let owners = show_count(plan.owners_to_act, "owner");
        let workloads = show_count(count, "workload");
        sentences.push(format!(
            "It needs {owners} to edit the scripts of {workloads}"
        ));
        if let Some(replay) = &plan.replay {
            sentences.extend(if_no_owner_acts(replay));
        }
    }
    sentences
}

/// Says what the plan comes to if no owner edits a script. None if that makes no difference.
fn if_no_owner_acts(replay: &ReplayComparison) -> Option<String> {
    let without = &replay.proposal_with_policy_only;
    if without.jobs_stranded > 0 {
        let jobs = show_count(without.jobs_stranded, "job");
        return Some(format!("If no owner does, {jobs} can never start"));
    }
    if without.mean_wait_s <= replay.proposal.mean_wait_s {
        return None;
    }
    if !replay.waits_known {
        return Some("If no owner does, jobs wait longer".into());
    }
    Some(format!(
        "The mean wait is {} today, {} if all do, and {} if none does",
        show_wait(replay.today.mean_wait_s),
        show_wait(replay.proposal.mean_wait_s),
        show_wait(without.mean_wait_s)
    ))
}

fn what_owners_would_add(gain: &OwnersGain, replay: &ReplayComparison) -> String {
    let new = &gain.proposal;
    let old = &replay.proposal;
    let result = if new.gpus < old.gpus {
        format!(
            "{} would do in place of {}",
            show_count(new.gpus, "GPU"),
            old.gpus
        )
    } else if new.jobs_on_target > old.jobs_on_target {
        let jobs = show_count(new.jobs_on_target - old.jobs_on_target, "more job");
        format!("{jobs} would be on target")
    } else if replay.waits_known {
        let new_wait = show_wait(new.mean_wait_s);
        let old_wait = show_wait(old.mean_wait_s);
        format!("the mean wait would be {new_wait} in place of {old_wait}")
    } else {
        "jobs would wait less".into()
    };
    let owners = show_count(gain.owners, "owner");
    format!("If {owners} edited their scripts, {result}. `--moves all` shows that plan")
}
