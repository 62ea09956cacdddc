//! Plans for workloads that have run: for a queue of their jobs, or for their jobs as they came.
//!
//! This module must not choose a workload's size. It takes what each can ask for from `decision`.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{GpusAtHand, PlanSetup, cautions, mismatch, objections};
use crate::{
    advisor::{Analysis, WorkloadFilter},
    decision::{self, DecisionContext, WorkloadOnSite},
    error::{Error, Result},
    geometry::{
        Demand,
        demands::{self, HistoryOptions, WorkloadsByModel},
    },
    hardware::Gpu,
    model::plan::JobsToFinish,
    model::{
        Kind, Period, Site,
        display::{show_count, show_time},
        plan::{CountedMoves, LeftAsIs, Plan, PlanGoal},
    },
    usage::{self, DecidedWorkload},
};

const LEFT_ALONE_IN_REPLAY: &str = "The replay also gives jobs the nodes that are left alone, \
    which its count of GPUs leaves out. Those that are down count as back in service";

/// Plans for the workloads of `before`: for the numbers of jobs in `queue` or, if that is None, for their jobs as they
/// came. Adds notes and cautions on what the plan leaves out.
///
/// Fails if the query matches no workload, there is nothing to plan for, a queue has no GPUs to run on, or a proposal
/// has no dated jobs to replay.
pub(super) fn plan(
    setup: &PlanSetup,
    before: &Analysis,
    queue: Option<&[JobsToFinish]>,
) -> Result<Plan> {
    let PlanSetup {
        advisor, how, gpus, ..
    } = setup;
    let workloads = before.workloads_within(how.query.period);
    let filter = WorkloadFilter::new(&advisor.catalog, &how.query)?;
    let shown = advisor.shown(before, &how.query)?;

    let mut notes = Vec::new();
    // The search guesses with what each workload could ask for if every profile existed.
    let any_recut = gpus.site_with_every_profile(advisor, &workloads);
    let on_site = workloads_on(&any_recut, setup, &filter);
    let has_jobs_on_site = on_site
        .iter()
        .any(|on_site| before.site.has_model(&on_site.sized.gpu.name));
    // Jobs that cannot be replayed may need any GPU that the replay does without.
    let mut goal = how.goal;
    if before.site.is_known()
        && on_site
            .iter()
            .any(|on_site| takes_unknown_room(on_site, before.replayed))
    {
        goal.get_or_insert(PlanGoal::Waits);
    }
    let mut by_model = plannable_by_model(on_site, gpus, &before.site, &mut notes);

    let replayed = period_to_replay(before.replayed, how.query.period);
    let aim = HistoryOptions {
        most_jobs: demands::most_jobs_of_each(&by_model, replayed, how.most_jobs_to_replay()),
        goal,
        moves: setup.moves,
        replayed,
    };
    let mut demands = match queue {
        Some(queue) => demands::of_queue(&mut by_model, queue, &mut notes)?,
        None => demands::of_history(&mut by_model, aim, &mut notes),
    };
    if setup.moves == CountedMoves::Policy && has_jobs_to_replay(&demands) {
        // The policy moves no workload whose runs have no dates, so such runs alone are no ground for a cut.
        demands.retain(|(_, demand)| matches!(demand, Demand::History(_)));
    }
    if queue.is_none() {
        let planned = demands
            .iter()
            .map(|(gpu, _)| gpu.name.as_str())
            .collect_vec();
        notes.extend(old_models_note(&shown, &planned, &before.site, replayed));
    }
    // A site that has the jobs' GPUs, and may cut none of them, still gets a verdict.
    if demands.is_empty() && (queue.is_some() || !has_jobs_on_site) {
        return Err(nothing_to_plan_error(&notes, gpus));
    }
    if queue.is_some() && !gpus.are_known() {
        return Err(Error::Usage(
            "a queue needs the GPUs at hand; give --gpus or --nodes".into(),
        ));
    }
    if how.proposal.is_some() && !has_jobs_to_replay(&demands) {
        return Err(Error::Usage(
            "--proposal is replayed, so it needs runs with a start and a duration".into(),
        ));
    }

    let why_no_demand = |model: &str| {
        if queue.is_some() || !filter.shows_model(model) {
            return LeftAsIs::OtherModel;
        }
        why_not_replayed(model, &workloads, replayed)
    };
    let mut plan = setup.solve(demands, &workloads, why_no_demand)?;
    if plan.replay.is_some() && !plan.left_alone.is_empty() {
        notes.push(LEFT_ALONE_IN_REPLAY.into());
    }
    if gpus.are_known() && how.goal.is_none() && plan.goal == Some(PlanGoal::Gpus) {
        notes.push(
            "No job waits today, so the plan looks for the fewest GPUs; `--goal waits` does not"
                .into(),
        );
    }
    plan.notes.extend(notes);

    let cut_short_at = match queue {
        Some(_) => None,
        None => start_of_shortened_replay(&by_model, aim),
    };
    describe_period(&mut plan, &workloads, replayed, cut_short_at);
    add_schedulers(&mut plan, &workloads);
    objections::add(&mut plan, setup.listed_site, &workloads);
    let on_mismatch = mismatch::cautions(&plan, &workloads, replayed);
    plan.cautions.splice(0..0, on_mismatch);
    plan.request_changes
        .retain(|change| filter.shows(&change.workload, &change.gpu));
    plan.actions = usage::listed(&shown);
    Ok(plan)
}

/// Whether a workload ran within the time `replayed` on devices whose size is not known.
fn takes_unknown_room(on_site: &WorkloadOnSite, replayed: Period) -> bool {
    let sized = on_site.sized;
    on_site.needs.is_none()
        && sized.advice.kind != Kind::System
        && !sized.jobs.ended_before(replayed)
}

/// Says why a GPU model has no jobs in the replay of the time `replayed`.
fn why_not_replayed(model: &str, workloads: &[DecidedWorkload], replayed: Period) -> LeftAsIs {
    let on_model = workloads
        .iter()
        .filter(|decided| decided.advice().gpu == model)
        .collect_vec();
    if on_model.is_empty() {
        LeftAsIs::NoRuns
    } else if on_model
        .iter()
        .all(|decided| decided.sized.jobs.ended_before(replayed))
    {
        LeftAsIs::OnlyOldRuns
    } else {
        LeftAsIs::NotReplayed
    }
}

/// Names the GPU models that a plan leaves out because all their jobs are older than the replay. None if there are none,
/// and for a known site, whose plan says that of each GPU.
fn old_models_note(
    workloads: &[DecidedWorkload],
    planned: &[&str],
    site: &Site,
    replayed: Period,
) -> Option<String> {
    if site.is_known() {
        return None;
    }
    let models = workloads
        .iter()
        .map(|decided| decided.advice().gpu.as_str());
    let old = models
        .unique()
        .filter(|model| {
            !planned.contains(model)
                && why_not_replayed(model, workloads, replayed) == LeftAsIs::OnlyOldRuns
        })
        .sorted()
        .join(", ");
    if old.is_empty() {
        return None;
    }
    let since = show_time(replayed.since?);
    Some(format!(
        "No job has run on {old} since {since}, where the replay begins. An earlier --since includes older jobs"
    ))
}

/// What each workload could ask for on `site`, for the GPU models that `filter` shows.
fn workloads_on<'a>(
    site: &Site,
    setup: &PlanSetup<'a>,
    filter: &WorkloadFilter,
) -> Vec<WorkloadOnSite<'a>> {
    let decisions = setup.rules.decisions;
    let context = DecisionContext {
        site,
        ..decisions.context
    };
    let mut workloads = decision::workloads_on_site(&decisions.sized_workloads, context);
    workloads.retain(|on_site| filter.shows_model(&on_site.sized.gpu.name));
    workloads
}

/// The workloads that can be planned for, grouped by GPU model.
///
/// System workloads are left out silently. A workload is left out with a line in `notes` if its profile is unknown, if
/// the fleet lacks its model, or if `site` cuts that model on demand.
fn plannable_by_model<'a>(
    workloads: Vec<WorkloadOnSite<'a>>,
    gpus: &GpusAtHand,
    site: &Site,
    notes: &mut Vec<String>,
) -> WorkloadsByModel<'a> {
    let mut by_model = BTreeMap::<&str, Vec<WorkloadOnSite>>::new();
    let mut without_profile = Vec::new();
    for on_site in workloads {
        let advice = &on_site.sized.advice;
        if advice.kind == Kind::System {
            continue;
        }
        if on_site.needs.is_some() {
            by_model.entry(&advice.gpu).or_default().push(on_site);
        } else {
            without_profile.push(&advice.workload);
        }
    }
    if let Some(example) = without_profile.first() {
        let count = show_count(without_profile.len(), "workload");
        notes.push(format!(
            "The plan leaves out {count} with no one known profile, such as {example:?}"
        ));
    }

    let mut plannable = Vec::new();
    for (model, on_model) in by_model {
        let count = show_count(on_model.len(), "workload");
        if site.offers_of(model).any(|offer| offer.is_cut_on_demand) {
            notes.push(format!(
                "Slices that are cut on demand need no recut. {model} has some, so the plan leaves out that model and its {count}"
            ));
        } else if gpus.lack_model(model) {
            notes.push(format!(
                "The fleet has no {model} that may be cut, so the plan leaves out its {count}"
            ));
        } else {
            plannable.push(on_model);
        }
    }
    plannable
}

/// Returns the time whose jobs the plan replays. It starts where the `asked` period does or, if that has no start,
/// where the period that decided the Actions does. It always ends where the latter does.
fn period_to_replay(of_actions: Period, asked: Period) -> Period {
    Period {
        since: asked.since.or(of_actions.since),
        until: of_actions.until,
    }
}

/// The error for a plan with no demand. It gives every note on what was left out, since those are the causes.
fn nothing_to_plan_error(notes: &[String], gpus: &GpusAtHand) -> Error {
    let mut sentences = vec!["there is nothing to plan for".to_string()];
    sentences.extend_from_slice(notes);
    sentences.extend(gpus.notes());
    Error::NotFound(sentences.join(". "))
}

fn has_jobs_to_replay(demands: &[(Gpu, Demand)]) -> bool {
    demands
        .iter()
        .any(|(_, demand)| matches!(demand, Demand::History(_)))
}

/// Returns the moment from which the jobs of every GPU model are replayed, where the time limit forces older ones to be
/// left out. None if there is time to replay all jobs.
fn start_of_shortened_replay(by_model: &WorkloadsByModel, aim: HistoryOptions) -> Option<i64> {
    by_model
        .iter()
        .filter_map(|on_model| aim.only_since(on_model))
        .max()
}

/// Gives `plan` the period whose jobs it rests on, and a caution for each way in which that period falls short.
/// `cut_short_at` is where a replay that the time limit shortened begins, or None if it was not shortened.
///
/// The period starts at the latest known of the first run, the start of `replayed`, and `cut_short_at`. If no run has a
/// date, it has no start.
fn describe_period(
    plan: &mut Plan,
    workloads: &[DecidedWorkload],
    replayed: Period,
    cut_short_at: Option<i64>,
) {
    let mut period = usage::period_of(workloads);
    if let Some(first_run_at) = period.since {
        let other_starts = [replayed.since, cut_short_at].into_iter().flatten();
        period.since = Some(other_starts.fold(first_run_at, i64::max));
    }
    plan.period = period.named();
    plan.cautions
        .extend(cut_short_at.map(cautions::replay_cut_short));
    plan.cautions.extend(cautions::thin_history(plan, period));
}

/// Adds to `plan` each scheduler that a workload is known to run under.
fn add_schedulers(plan: &mut Plan, workloads: &[DecidedWorkload]) {
    let schedulers = workloads
        .iter()
        .filter_map(|decided| decided.advice().request_style.scheduler);
    plan.schedulers
        .extend(schedulers.map(|scheduler| scheduler.name().into()));
}
