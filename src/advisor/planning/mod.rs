//! Turns counts of instances, a queue or a history into a plan.
//!
//! This module gathers the demand and the fleet, and says what the plan leaves out. It must not know how layouts are
//! searched for, which is up to `geometry`.

mod cautions;
mod counts;
mod gpus_at_hand;
mod runs;

use std::time::Instant;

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
        fleet::Fleet,
    },
    hardware::Gpu,
    model::plan::JobsToFinish,
    model::{
        Period, Site,
        plan::{MigStrategy, Plan},
        site::{Node, ResourceKind},
    },
    report::plan::word_changes,
    schedulers::site::{respelt, with_nodes},
    usage::DecidedWorkload,
};

/// The part of the time limit that goes to searching. The rest is for the last replays, and for writing the plan.
const PART_FOR_SEARCHING: f64 = 0.7;

/// What to plan for.
pub(crate) enum PlanSubject<'a> {
    /// Profiles by name, each with the number of instances that are wanted.
    Counts(Vec<(String, usize)>),
    /// Workloads of the Analysis by name, each with the number of jobs to finish.
    Queue(Vec<JobsToFinish>, &'a Analysis),
    /// The jobs of the Analysis, as they came.
    History(&'a Analysis),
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
    let effort = PlanEffort::new(search_until, &how.cancelled);

    let before = analysis_before_plan(advisor, &subject, site, how)?;
    let workloads = &before.decided_workloads;
    let decisions = DecisionCache::new(
        workloads
            .iter()
            .map(|decided| (&*decided.sized, decided.action)),
        DecisionContext {
            site: &before.site,
            names: &advisor.dialect.names,
            replayed: before.replayed,
        },
    );
    let fleet = Fleet::of(&before.site, &advisor.catalog);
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
        decisions: &decisions,
        prices: &advisor.prices,
    };
    let setup = PlanSetup {
        advisor,
        how,
        gpus: GpusAtHand::new(&advisor.catalog, &before.site, &fleet, how)?,
        rules,
    };

    let mut plan = match &subject {
        PlanSubject::Counts(counts) => {
            let asked_model = how.query.gpu.as_deref();
            let demands = counts::demands(advisor, counts, asked_model, &setup.gpus.models())?;
            setup.solve(demands, workloads)?
        }
        PlanSubject::Queue(queue, _) => runs::plan(&setup, &before, Some(queue))?,
        PlanSubject::History(_) => runs::plan(&setup, &before, None)?,
    };
    plan.hit_time_limit = effort.was_cut_short();
    Ok(plan)
}

/// All that a plan is made with, apart from its demand.
struct PlanSetup<'a> {
    advisor: &'a Advisor,
    how: &'a PlanQuery,
    gpus: GpusAtHand<'a>,
    rules: PlanRules<'a>,
}

impl PlanSetup<'_> {
    /// Finds layouts for the demand on each GPU model, and lists what each of `workloads` should ask for under them.
    ///
    /// `workloads` must be all those of the Analysis before the plan, in its order.
    fn solve(&self, demands: Vec<(Gpu, Demand)>, workloads: &[DecidedWorkload]) -> Result<Plan> {
        let models = demands.iter().map(|(gpu, _)| gpu).collect_vec();
        let nodes = self.gpus.nodes_to_cut(&models)?;
        let mut plan = geometry::plan(
            &self.advisor.catalog,
            demands,
            nodes.as_deref(),
            &self.rules,
        )?;
        self.gpus.describe_in(&mut plan);
        plan.moves = self.how.moves.unwrap_or_default();

        let actions_after = self.rules.decisions.on(&plan.site_after);
        let planned = workloads
            .iter()
            .zip(actions_after.iter())
            .map(|(decided, action)| PlannedWorkload {
                sized: &decided.sized,
                action,
                hours: decided.hours,
            })
            .collect_vec();
        changes::add_changes(&mut plan, &planned);
        word_changes(&mut plan, workloads);
        Ok(plan)
    }
}

/// Returns the workloads and their Actions on the site that the plan starts from, after `--gpus` and `--strategy` have
/// changed that site. If that site is not known, only the workloads that `--workload` picks are kept. A plan for counts
/// of instances has no workloads.
fn analysis_before_plan(
    advisor: &Advisor,
    subject: &PlanSubject,
    site: &Site,
    how: &PlanQuery,
) -> Result<Analysis> {
    let site = site_as_asked(site, how);
    let analysis = match subject {
        PlanSubject::Queue(_, analysis) | PlanSubject::History(analysis) => {
            analysis.decided_on(advisor, &site)
        }
        PlanSubject::Counts(_) => {
            let no_workloads = Default::default();
            advisor.analyse(no_workloads, &site, &Query::default(), None)?
        }
    };
    // On a known site, every workload's jobs take room. With no site, `--workload` chooses whose GPUs to plan.
    if analysis.site.is_known() {
        return Ok(analysis);
    }
    let selector = WorkloadSelector::new(how.query.workload.as_deref());
    Ok(analysis.narrowed_to(&selector))
}

/// Returns the site to plan on. With `--gpus` it has no nodes, since made-up ones take their place. Otherwise
/// `--strategy`, if given, overrules the nodes' labels.
fn site_as_asked(site: &Site, how: &PlanQuery) -> Site {
    if how.gpus.is_some() {
        return with_nodes(site, Vec::new());
    }
    let Some(strategy) = how.strategy else {
        return site.clone();
    };
    let nodes = site
        .nodes()
        .iter()
        .map(|node| under_strategy(site, node, strategy));
    with_nodes(site, nodes.collect())
}

/// Returns a node of `site` as it would be under a Kubernetes MIG strategy, which decides whether all its GPUs must
/// have one profile, and how its resources are named.
///
/// A node is unchanged unless it offers Kubernetes' extended resources, or no scheduler has listed it. A node whose
/// GPUs the cloud provider cuts has one profile under any strategy.
fn under_strategy(site: &Site, node: &Node, strategy: MigStrategy) -> Node {
    let follows_strategy = matches!(
        node.resource_kind,
        ResourceKind::Resource | ResourceKind::Unlisted
    );
    let has_one_profile = node.is_cut_by_cloud || strategy == MigStrategy::Single;
    if !follows_strategy || has_one_profile == node.has_one_profile {
        return node.clone();
    }
    let changed = Node {
        has_one_profile,
        ..node.clone()
    };
    respelt(site, changed, node)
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
