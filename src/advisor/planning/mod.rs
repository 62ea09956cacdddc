//! Turns counts of instances, a queue or a history into a plan.
//!
//! This module gathers the demand and the fleet, and says what the plan leaves out. It must not know how layouts are
//! searched for, which is up to `geometry`.

mod cautions;
mod counts;
mod gpus_at_hand;
mod kept_nodes;
mod mismatch;
mod movers;
mod objections;
mod runs;
mod starting_site;

use std::{collections::BTreeMap, time::Instant};

use gpus_at_hand::GpusAtHand;
use itertools::Itertools;

use super::{Advisor, Analysis, PlanQuery, Query, WorkloadSelector};
use crate::{
    decision::DecisionContext,
    decision::PerDeviceTotal,
    error::Result,
    geometry::{
        self, DecisionCache, Demand, PlanEffort, PlanRules,
        changes::{self, PlannedWorkload},
        fleet::{Fleet, KeptNodes},
    },
    hardware::Gpu,
    model::{
        Period, Site,
        plan::{CountedMoves, JobsToFinish, LeftAsIs, MigStrategy, Plan},
        site::NodeExclusion,
    },
    report,
    usage::DecidedWorkload,
};

/// The part of the time limit that goes to searching. The rest is for the last replays, and for writing the plan.
const PART_FOR_SEARCHING: f64 = 0.7;

/// A plan leaves alone at most so many nodes because they serve a request, since each takes a new search.
const MOST_SEARCHES_AGAIN: usize = 4;

/// What to plan for.
pub(crate) enum PlanSubject<'a> {
    /// Profiles by name, each with the number of instances that are wanted.
    Counts(Vec<(String, usize)>),
    /// Workloads of the Analysis by name, each with the number of jobs to finish.
    Queue(Vec<JobsToFinish>, &'a Analysis),
    /// The jobs of the Analysis, as they came.
    History(&'a Analysis),
}

impl PlanSubject<'_> {
    /// The Analysis whose workloads are planned for. None for counts of instances.
    fn analysis(&self) -> Option<&Analysis> {
        match self {
            Self::Counts(_) => None,
            Self::Queue(_, analysis) | Self::History(analysis) => Some(analysis),
        }
    }
}

/// Plans how to cut the GPUs of `site` for counts of instances, a queue or a history. If no GPUs are known or given,
/// the plan says how few would do. At the time limit, the best plan so far is returned and marked as such. Fails if the
/// question or the fleet is not valid, or there is nothing to plan for.
pub(crate) fn plan(
    advisor: &Advisor,
    subject: PlanSubject,
    site: &Site,
    how: &PlanQuery,
) -> Result<Plan> {
    let search_until = Instant::now() + how.time_limit().mul_f64(PART_FOR_SEARCHING);
    let is_from_history = matches!(subject, PlanSubject::History(_));
    let changes_to_mixed =
        is_from_history && how.strategy.is_none() && starting_site::is_single_and_uncut(site);
    let strategy = if changes_to_mixed {
        Some(MigStrategy::Mixed)
    } else {
        how.strategy
    };
    let start = starting_site::of(site, subject.analysis(), strategy, how)?;
    let before = analysis_before_plan(advisor, &subject, &start, how)?;
    let decisions = DecisionCache::new(
        before
            .decided_workloads
            .iter()
            .map(|decided| (&*decided.sized, decided.action)),
        DecisionContext {
            site: &before.site,
            names: &advisor.dialect.names,
            replayed: before.replayed,
        },
    );
    let question = PlanQuestion {
        advisor,
        before: &before,
        decisions: &decisions,
        subject: &subject,
        listed_site: site,
        how,
        search_until,
    };

    let has_policy = is_from_history && movers::can_have_policy(question.before);
    let mut plan = match how.moves {
        Some(CountedMoves::Policy) | None if has_policy => {
            question.plan_with_policy_and_show_owners()?
        }
        Some(moves) => question.plan_counting_on(moves)?,
        None => question.plan_counting_on(CountedMoves::All)?,
    };
    plan.lacks_policy = !has_policy;
    if changes_to_mixed && plan.gpus_changed > 0 {
        plan.cautions.push(cautions::CHANGE_TO_MIXED.into());
    }
    if is_from_history {
        plan.verdict = report::plan::verdict(&plan);
    }
    Ok(plan)
}

/// All that a plan is asked for, apart from whose moves it counts on.
struct PlanQuestion<'a> {
    advisor: &'a Advisor,
    subject: &'a PlanSubject<'a>,
    /// The workloads and their Actions on the site that the plan starts from.
    before: &'a Analysis,
    /// Shared by every search, since they ask about many of the same sites.
    decisions: &'a DecisionCache<'a>,
    /// The site as it is, before any flag has changed it.
    listed_site: &'a Site,
    how: &'a PlanQuery,
    search_until: Instant,
}

impl PlanQuestion<'_> {
    /// Returns the plan that counts only on the policy, with what owners' edits would add. That takes a second plan,
    /// which is made only if there is as much time left as the first took.
    fn plan_with_policy_and_show_owners(&self) -> Result<Plan> {
        let started = Instant::now();
        let mut plan = self.plan_counting_on(CountedMoves::Policy)?;
        if plan.replay.is_none() || plan.is_replay_in_doubt() {
            return Ok(plan);
        }
        if Instant::now() + started.elapsed() > self.search_until {
            plan.notes.push(movers::NO_TIME_FOR_OWNERS.into());
        } else if let Ok(with_owners) = self.plan_counting_on(CountedMoves::All) {
            movers::add_owners_gain(&mut plan, with_owners);
        }
        Ok(plan)
    }

    /// Makes a plan, which has no verdict in words yet. The search does not see that only some nodes serve a request. So
    /// if its plan breaks one, it searches again with one of those nodes left alone.
    fn plan_counting_on(&self, moves: CountedMoves) -> Result<Plan> {
        let site = &self.before.site;
        let mut kept =
            kept_nodes::for_flags_and_jobs(site, self.how, &self.before.decided_workloads);
        let mut plan = self.plan_without(&kept, moves)?;
        if self.how.strategy == Some(MigStrategy::Single) {
            // That strategy forces a change on each node with several profiles.
            return Ok(plan);
        }
        for _ in 0..MOST_SEARCHES_AGAIN {
            let Some(node) = kept_nodes::needed_by_a_request(&plan, site) else {
                break;
            };
            kept.insert(node, NodeExclusion::NeededAsItIs);
            plan = self.plan_without(&kept, moves)?;
        }
        Ok(plan)
    }

    /// Makes one plan that cuts none of the `kept` nodes.
    fn plan_without(&self, kept: &KeptNodes, moves: CountedMoves) -> Result<Plan> {
        let Self {
            advisor,
            before,
            how,
            ..
        } = *self;
        let effort = PlanEffort::new(self.search_until, &how.cancelled);
        let workloads = &before.decided_workloads;
        let mut fleet = Fleet::of(&before.site, &advisor.catalog, kept);
        fleet.place_slices_in_their_partitions(&before.site, |model| advisor.gpu(model));
        let rules = PlanRules {
            single: how.strategy == Some(MigStrategy::Single),
            profiles: how.query.profiles.clone(),
            reserve: how.reserve.unwrap_or(0),
            cpus_each: Some(mean_cpus(workloads)),
            memory_mib_each: mean_host_memory_mib(workloads),
            has_wide_jobs: has_wide_jobs(workloads, how.query.period),
            deadline: effort.deadline(),
            proposal: how.proposal.as_deref(),
            left_alone: &fleet.left_alone,
            decisions: self.decisions,
            prices: &advisor.prices,
        };
        let setup = PlanSetup {
            advisor,
            how,
            moves,
            listed_site: self.listed_site,
            gpus: GpusAtHand::new(&advisor.catalog, &before.site, &fleet, how)?,
            rules,
        };

        let mut plan = match self.subject {
            PlanSubject::Counts(counts) => {
                let asked_model = how.query.gpu.as_deref();
                let demands = counts::demands(advisor, counts, asked_model, &setup.gpus.models())?;
                setup.solve(demands, workloads, |_| LeftAsIs::OtherModel)?
            }
            PlanSubject::Queue(queue, _) => runs::plan(&setup, before, Some(queue))?,
            PlanSubject::History(_) => runs::plan(&setup, before, None)?,
        };
        plan.hit_time_limit = effort.was_cut_short();
        Ok(plan)
    }
}

/// All that a plan is made with, apart from its demand.
struct PlanSetup<'a> {
    advisor: &'a Advisor,
    how: &'a PlanQuery,
    moves: CountedMoves,
    listed_site: &'a Site,
    gpus: GpusAtHand<'a>,
    rules: PlanRules<'a>,
}

impl PlanSetup<'_> {
    /// Finds layouts for the demand on each GPU model, and lists what each of `workloads` should ask for under them.
    /// `why_no_demand` says why the GPUs of any other model are left as they are.
    ///
    /// `workloads` must be all those of the Analysis before the plan, in its order.
    fn solve(
        &self,
        demands: Vec<(Gpu, Demand)>,
        workloads: &[DecidedWorkload],
        why_no_demand: impl Fn(&str) -> LeftAsIs,
    ) -> Result<Plan> {
        let models = demands.iter().map(|(gpu, _)| gpu).collect_vec();
        let nodes = self.gpus.nodes_to_cut(&models)?;
        let mut left_as_is = BTreeMap::new();
        for model in self.gpus.models() {
            if !models.iter().any(|gpu| gpu.name == model) {
                left_as_is.insert(model, why_no_demand(model));
            }
        }
        let mut plan = geometry::plan(
            &self.advisor.catalog,
            demands,
            nodes.as_deref(),
            &self.rules,
        )?;
        for gpu in plan.nodes.iter_mut().flat_map(|node| &mut node.gpus) {
            gpu.left_as_is = gpu
                .left_as_is
                .or(left_as_is.get(gpu.model.as_str()).copied());
        }
        self.gpus.describe_in(&mut plan);
        plan.moves = self.moves;

        let actions_after = self.rules.decisions.on(&plan.site_after);
        let planned = workloads
            .iter()
            .zip(actions_after.iter())
            .map(|(decided, action)| PlannedWorkload {
                sized: &decided.sized,
                action,
                todays_action: &decided.action,
                hours: decided.hours,
            })
            .collect_vec();
        changes::add_changes(&mut plan, &planned, self.rules.left_alone);
        plan.owners_to_act = movers::owners_to_act(&plan, workloads);
        report::plan::word_changes(&mut plan, workloads);
        Ok(plan)
    }
}

/// Returns the workloads and their Actions on the site that the plan starts from. If that site is not known, only the
/// workloads that `--workload` picks are kept. A plan for counts of instances has no workloads.
fn analysis_before_plan(
    advisor: &Advisor,
    subject: &PlanSubject,
    site: &Site,
    how: &PlanQuery,
) -> Result<Analysis> {
    let analysis = match subject.analysis() {
        Some(analysis) => analysis.decided_on(advisor, site),
        None => {
            let no_workloads = Default::default();
            advisor.analyse(no_workloads, site, &Query::default(), None)?
        }
    };
    // On a known site, every workload's jobs take room. With no site, `--workload` chooses whose GPUs to plan.
    if analysis.site.is_known() {
        return Ok(analysis);
    }
    let selector = WorkloadSelector::new(how.query.workload.as_deref());
    Ok(analysis.narrowed_to(&selector))
}

/// The CPUs that a job takes for each of its devices, on average. If no run says, a job takes one.
fn mean_cpus(workloads: &[DecidedWorkload]) -> f64 {
    let totals = workloads.iter().map(|decided| decided.sized.jobs.cpus);
    mean_of_totals(totals).unwrap_or(1.0)
}

/// The RAM that a job takes for each of its devices, on average. None if no run says.
fn mean_host_memory_mib(workloads: &[DecidedWorkload]) -> Option<f64> {
    let totals = workloads
        .iter()
        .map(|decided| decided.sized.jobs.host_memory_mib);
    mean_of_totals(totals)
}

/// The mean over all runs, from each workload's sum and number of runs. None if there is no run, or the mean is 0.
fn mean_of_totals(totals: impl Iterator<Item = PerDeviceTotal>) -> Option<f64> {
    let mut sum = 0.0;
    let mut runs = 0;
    for total in totals {
        sum += total.sum;
        runs += total.runs;
    }
    if runs == 0 {
        return None;
    }
    let mean = sum / runs as f64;
    if mean > 0.0 { Some(mean) } else { None }
}

/// Whether any job within `period` took several whole GPUs. Only jobs with a start and a length are looked at.
fn has_wide_jobs(workloads: &[DecidedWorkload], period: Period) -> bool {
    workloads
        .iter()
        .flat_map(|decided| decided.sized.jobs.jobs_in(period))
        .any(|job| job.is_wide)
}
