//! Turns a demand, a queue or a history into a plan.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use itertools::Itertools;

use super::{Advisor, Analysis, PlanQuery, Query, Selector};
use crate::{
    decision::{self, DecisionContext, SizedWorkload, WorkloadOnSite},
    error::{Error, Result},
    geometry::{
        self, Decisions, Demand, Effort, Need, Purpose, Rules,
        changes::{self, Planned},
        demands::{self, Aim, ByModel},
        fleet::{self, Fleet},
    },
    hardware::{Clues, Gpu},
    model::{
        Kind, Period, Site,
        display::{show_count, show_time},
        period::DAY_MS,
        plan::{Goal, MigStrategy, Plan},
        prices::Prices,
        site::{self, Node, NodeGpu, ResourceKind, SiteSource},
    },
    usage::{self, DecidedWorkload},
};

/// The part of the time limit that goes to searching. The rest is for the last replays, and for writing the plan.
const SEARCHING: f64 = 0.7;
const LONGEST_LIMIT: Duration = Duration::from_secs(30 * 86_400);

/// A plan has time to replay so many jobs for each second of its limit. From benches/under_load.py.
const JOBS_PER_SECOND: f64 = 50_000.0;

impl PlanQuery {
    fn time_limit(&self) -> Duration {
        self.time_limit
            .unwrap_or(Duration::from_secs(10))
            .min(LONGEST_LIMIT)
    }

    fn most_jobs(&self) -> usize {
        (JOBS_PER_SECOND * self.time_limit().as_secs_f64().max(1.0)) as usize
    }
}

/// What to plan for.
pub(crate) enum Wanted<'a> {
    /// So many instances of each profile.
    Counts(Vec<(String, usize)>),
    /// So many jobs of each workload in the runs.
    Queue(Vec<(String, usize)>, &'a Analysis),
    /// The jobs in the runs, as they came.
    History(&'a Analysis),
}

fn positive_mean(all: &[DecidedWorkload], read: fn(&SizedWorkload) -> (f64, usize)) -> Option<f64> {
    let each = all.iter().map(|decided| read(&decided.sized));
    let (sum, count) = each.fold((0.0, 0), |(sum, count), (more, runs)| {
        (sum + more, count + runs)
    });
    Some(sum / count as f64).filter(|mean| *mean > 0.0)
}

fn rules<'a>(
    how: &'a PlanQuery,
    all: &[DecidedWorkload],
    fleet: &'a Fleet,
    prices: &'a Prices,
    effort: &'a Effort,
    decisions: &'a Decisions<'a>,
) -> Rules<'a> {
    Rules {
        single: how.strategy == Some(MigStrategy::Single),
        profiles: how.query.profiles.clone(),
        reserve: how.reserve.unwrap_or(0),
        cpus_each: positive_mean(all, |sized| sized.demand.cpus).or(Some(1.0)),
        memory_mib_each: positive_mean(all, |sized| sized.demand.host_memory_mib),

        has_wide_jobs: all
            .iter()
            .flat_map(|decided| decided.sized.demand.jobs_in(how.query.period))
            .any(|job| job.is_wide),
        deadline: effort.deadline(),
        proposal: how.proposal.as_deref(),
        left_alone: &fleet.left_alone,
        decisions,
        prices,
    }
}

type Nodes<'a> = Cow<'a, [Node]>;

/// What is known of the fleet.
struct AtHand<'a> {
    site: &'a Site,
    nodes: Option<Nodes<'a>>,
    /// Why some of the site's nodes are not among them.
    notes: &'a [String],
}

impl AtHand<'_> {
    /// The models of the nodes that may be cut. Where no node may be, the site's models.
    fn models(&self) -> Vec<&str> {
        let nodes = self.nodes.as_deref().unwrap_or_default();
        if nodes.is_empty() {
            let devices = self.site.nodes().iter().flat_map(|node| &node.devices);
            return devices
                .filter_map(|devices| devices.gpu.as_deref())
                .unique()
                .collect();
        }
        nodes
            .iter()
            .flat_map(|node| &node.gpus)
            .map(|gpu| gpu.model.as_str())
            .unique()
            .collect()
    }
}

/// The GPUs at hand: those listed, or those of `--gpus`.
fn at_hand<'a>(
    listed: Option<Nodes<'a>>,
    how: &PlanQuery,
    models: &[&Gpu],
) -> Result<Option<Nodes<'a>>> {
    match (how.gpus, models) {
        (None, _) => Ok(listed),
        (Some(count), [gpu]) => Ok(Some(
            site::uniform(&gpu.name, count, geometry::GPUS_PER_NODE).into(),
        )),
        _ => Err(Error::Usage(format!(
            "the demand is for {}; choose one with --gpu, or list the fleet with --nodes",
            models.iter().map(|gpu| &gpu.name).join(" and ")
        ))),
    }
}

/// Says what is known of the fleet, and what of it the plan leaves alone.
fn describe_fleet(plan: &mut Plan, site: &Site, notes: &[String]) {
    plan.today_known = site.is_known();
    plan.site = site.age();
    plan.notes.extend(
        site.is_known()
            .then(|| plan.site.origin())
            .into_iter()
            .chain(notes.iter().cloned()),
    );
    plan.schedulers.extend(site.scheduler.map(String::from));
    fleet::mark_inferred(plan, site);
    plan.cautions
        .extend(crate::schedulers::slurm::gres::untyped_caution(plan));
    let unplannable = plan.gpus().filter(|gpu| gpu.is_unplannable).count();
    if unplannable > 0 {
        let gpus = show_count(unplannable, "GPU");
        plan.notes.push(format!(
            "The catalog cannot account for the instances on {gpus}, so the plan leaves them as they are"
        ));
    }
}

/// Without a fleet, a proposal is set against its own nodes with MIG off.
fn fleet_of_proposal<'a>(proposal: &[Node], listed: Option<Nodes<'a>>) -> Result<Nodes<'a>> {
    let whole = |card: &NodeGpu| NodeGpu {
        mig_enabled: false,
        instances: Vec::new(),
        ..card.clone()
    };
    let uncut = |node: &Node| Node {
        gpus: node.gpus.iter().map(whole).collect(),
        ..node.clone()
    };
    let fleet = listed.unwrap_or_else(|| proposal.iter().map(uncut).collect());
    let gpus = |nodes: &[Node]| -> BTreeSet<_> {
        nodes
            .iter()
            .flat_map(|node| {
                node.gpus
                    .iter()
                    .map(|card| (node.name.clone(), card.index, card.model.clone()))
            })
            .collect()
    };
    match gpus(proposal).difference(&gpus(&fleet)).next() {
        Some((node, index, model)) => Err(Error::Input(format!(
            "the proposal has {model} as GPU {index} of node {node:?}, and the fleet does not"
        ))),
        None => Ok(fleet),
    }
}

/// The site to plan on. `--gpus` makes up its own nodes, and `--strategy` overrules the nodes' labels.
fn as_asked(site: &Site, how: &PlanQuery) -> Site {
    if how.gpus.is_some() {
        return site.with_nodes(Vec::new());
    }
    let Some(strategy) = how.strategy else {
        return site.clone();
    };
    let under_strategy = |node: &Node| {
        let has_one_profile = node.is_cut_by_cloud || strategy == MigStrategy::Single;
        if matches!(
            node.resource_kind,
            ResourceKind::Resource | ResourceKind::Unlisted
        ) && has_one_profile != node.has_one_profile
        {
            site.respelt(
                Node {
                    has_one_profile,
                    ..node.clone()
                },
                node,
            )
        } else {
            node.clone()
        }
    };
    site.with_nodes(site.nodes().iter().map(under_strategy).collect())
}

/// What the history is too thin to show.
fn cautions(plan: &Plan, period: Period) -> Vec<String> {
    let Some(replay) = &plan.replay else {
        return Vec::new();
    };
    let span_ms = period
        .until
        .zip(period.since)
        .map(|(until, since)| until - since);
    let is_short = span_ms.is_some_and(|span| span < DAY_MS);
    let rules = [
        (
            !replay.waits_known,
            "No run has a submission time, so the waits are unknown. Each job is replayed from when it started",
        ),
        (
            is_short,
            "The history covers under a day, which is too little to show a site's load",
        ),
    ];
    rules
        .into_iter()
        .filter(|(holds, _)| *holds)
        .map(|(_, text)| text.into())
        .collect()
}

/// For a plan that was asked about one `model` only.
fn other_models_caution(plan: &Plan, all: &[DecidedWorkload], model: &str) -> Option<String> {
    let with_runs: BTreeSet<_> = all
        .iter()
        .map(|decided| decided.advice().gpu.as_str())
        .collect();
    let others = plan
        .gpus()
        .map(|gpu| gpu.model.as_str())
        .filter(|other| *other != model && with_runs.contains(other));
    let others = others.unique().join(" and ");
    (!others.is_empty()).then(|| {
        format!("The jobs on {others} were left out, so those GPUs may be needed after all")
    })
}

impl Advisor {
    pub fn plan(&self, wanted: Wanted, site: &Site, how: &PlanQuery) -> Result<Plan> {
        let effort = Effort::new(
            Instant::now() + how.time_limit().mul_f64(SEARCHING),
            &how.cancelled,
        );
        let before = match wanted {
            Wanted::Queue(_, analysis) | Wanted::History(analysis) => {
                self.decided_on(analysis, &as_asked(site, how))
            }
            Wanted::Counts(_) => self.analyse(
                Default::default(),
                &as_asked(site, how),
                &Query::default(),
                None,
            )?,
        };
        // With no site, `--workload` chooses whose GPUs to plan. On a site, the others' jobs take room too.
        let before = if before.site.is_known() {
            before
        } else {
            before.only(&Selector::new(how.query.workload.as_deref()))
        };
        let (site, all) = (&*before.site, &before.decided_workloads);
        let context = DecisionContext {
            site,
            names: &self.dialect.names,
            replayed: before.replayed,
        };
        let decisions = Decisions::new(
            all.iter().map(|decided| (&*decided.sized, decided.action)),
            context,
        );
        let listed = Fleet::of(site, &self.catalog);
        let (rules, fleet) = (
            rules(how, all, &listed, &self.prices, &effort, &decisions),
            self.checked(site, &listed, how)?,
        );
        let mut plan = match &wanted {
            Wanted::Counts(counts) => {
                let demands = self.counted(counts, &fleet.models(), &how.query)?;
                self.solve(demands, all, fleet, how, &rules)?
            }
            Wanted::Queue(queue, _) => self.plan_runs(&before, Some(queue), fleet, how, &rules)?,
            Wanted::History(_) => self.plan_runs(&before, None, fleet, how, &rules)?,
        };
        plan.hit_time_limit = effort.was_cut_short();
        Ok(plan)
    }

    fn checked<'a>(
        &self,
        site: &'a Site,
        listed: &'a Fleet,
        how: &PlanQuery,
    ) -> Result<AtHand<'a>> {
        let mut nodes = site.is_known().then(|| Nodes::from(&listed.nodes));
        if site.listing.source == Some(SiteSource::File) {
            geometry::check(&self.catalog, &listed.nodes)?;
        }
        if let Some(proposal) = &how.proposal {
            geometry::check(&self.catalog, proposal)?;
            nodes = Some(fleet_of_proposal(proposal, nodes)?);
        }
        Ok(AtHand {
            site,
            nodes,
            notes: &listed.notes,
        })
    }

    fn solve(
        &self,
        demands: Vec<(Gpu, Demand)>,
        all: &[DecidedWorkload],
        fleet: AtHand,
        how: &PlanQuery,
        rules: &Rules,
    ) -> Result<Plan> {
        let nodes = at_hand(
            fleet.nodes,
            how,
            &demands.iter().map(|(gpu, _)| gpu).collect_vec(),
        )?;
        let mut plan = geometry::plan(&self.catalog, demands, nodes.as_deref(), rules)?;
        describe_fleet(&mut plan, fleet.site, fleet.notes);
        plan.moves = how.moves.unwrap_or_default();
        let after = rules.decisions.on(&plan.site_after);
        let planned = all
            .iter()
            .zip(after.iter())
            .map(|(decided, action)| Planned {
                sized: &decided.sized,
                action,
                hours: decided.hours,
            });
        changes::add_changes(&mut plan, &planned.collect_vec());
        Ok(plan)
    }

    /// A site that is not known is taken to have the models of the runs.
    fn with_every_profile(&self, fleet: &AtHand, all: &[DecidedWorkload]) -> Site {
        let models = all.iter().map(|decided| &decided.advice().gpu).unique();
        let nodes = match &fleet.nodes {
            Some(nodes) => nodes,
            None => &models
                .flat_map(|model| site::uniform(model, 1, 1))
                .collect(),
        };
        fleet::with_every_profile(fleet.site, nodes, |model| self.gpu(model))
    }

    fn plan_runs(
        &self,
        before: &Analysis,
        queue: Option<&[(String, usize)]>,
        fleet: AtHand,
        how: &PlanQuery,
        rules: &Rules,
    ) -> Result<Plan> {
        let all = &before
            .decided_workloads
            .iter()
            .map(|decided| decided.within(how.query.period))
            .collect_vec();
        let (filter, shown) = (self.filter(&how.query)?, self.shown(before, &how.query)?);
        let (recut, replayed) = (self.with_every_profile(&fleet, all), {
            let decided = before.replayed;
            Period {
                since: how.query.period.since.or(decided.since),
                ..decided
            }
        });
        // The search guesses with what each workload could ask for if every profile existed.
        let mut workloads_on_site = decision::workloads_on_site(
            &rules.decisions.sized_workloads,
            DecisionContext {
                site: &recut,
                ..rules.decisions.context
            },
        );
        workloads_on_site.retain(|on_site| {
            filter
                .model
                .as_ref()
                .is_none_or(|model| *model == on_site.sized.gpu.name)
        });
        let (has_fleet, mut notes) = (fleet.nodes.is_some() || how.gpus.is_some(), Vec::new());
        let mut by_model = by_model(workloads_on_site, fleet.nodes.as_deref(), &mut notes);
        let aim = Aim {
            most_jobs: demands::most_jobs_of_each(&by_model, replayed, how.most_jobs()),
            goal: how.goal,
            moves: how.moves.unwrap_or_default(),

            replayed,
        };
        let demands = match queue {
            Some(queue) => demands::queued(&mut by_model, queue, &mut notes)?,
            None => demands::as_they_came(&mut by_model, aim, &mut notes),
        };
        if demands.is_empty() {
            let causes = notes.iter().chain(fleet.notes).map(String::as_str);
            return Err(Error::NotFound(
                ["there is nothing to plan for"]
                    .into_iter()
                    .chain(causes)
                    .join(". "),
            ));
        }
        if queue.is_some() && !has_fleet {
            return Err(Error::Usage(
                "a queue needs the GPUs at hand; give --gpus or --nodes".into(),
            ));
        }
        if how.proposal.is_some()
            && !demands
                .iter()
                .any(|(_, demand)| matches!(demand, Demand::History(_)))
        {
            return Err(Error::Usage(
                "--proposal is replayed, so it needs runs with a start and a duration".into(),
            ));
        }
        let mut plan = self.solve(demands, all, fleet, how, rules)?;
        if has_fleet && how.goal.is_none() && plan.goal == Some(Goal::Gpus) {
            notes.push("No job waits today, so the plan looks for the fewest GPUs; `--goal waits` does not".into());
        }
        plan.notes.extend(notes);
        let only_since = by_model
            .iter()
            .filter_map(|workloads_on_site| aim.only_since(workloads_on_site))
            .max()
            .filter(|_| queue.is_none());
        let period = usage::period_of(all);
        let period = Period {
            since: period
                .since
                .and(period.since.max(replayed.since).max(only_since)),
            ..period
        };
        plan.period = period.named();
        plan.cautions.extend(only_since.map(|since| {
            let since = show_time(since);
            format!("There was time to replay only the jobs from {since} on. A longer --time-limit replays more")
        }));
        plan.cautions.extend(cautions(&plan, period));
        plan.cautions.extend(
            filter
                .model
                .as_deref()
                .and_then(|model| other_models_caution(&plan, all, model)),
        );
        let schedulers = all
            .iter()
            .filter_map(|decided| decided.advice().request_style.scheduler);
        plan.schedulers
            .extend(schedulers.map(|scheduler| scheduler.name().into()));
        plan.request_changes
            .retain(|change| filter.shows(&change.workload, &change.gpu));
        plan.actions = usage::listed(&shown);
        Ok(plan)
    }

    fn counted(
        &self,
        counts: &[(String, usize)],
        models: &[&str],
        query: &Query,
    ) -> Result<Vec<(Gpu, Demand)>> {
        let mut needs: BTreeMap<_, Vec<Need>> = BTreeMap::new();
        for (name, count) in counts {
            let on = |model| {
                self.catalog
                    .resolve(
                        "",
                        name,
                        Clues {
                            model,
                            ..Clues::default()
                        },
                    )
                    .map_err(|e| Error::Usage(format!("the demand for {name:?}: {e}")))
            };
            let to_choose_from = if query.gpu.is_none() { models } else { &[] };
            let possible = to_choose_from
                .iter()
                .filter_map(|model| on(Some(model)).ok())
                .unique()
                .collect_vec();
            let (model, profile) = match &possible[..] {
                [] => on(query.gpu.as_deref().or(models.first().copied()))?,
                [only] => only.clone(),
                [(first, _), ..] => {
                    return Err(Error::Usage(format!(
                        "several of the fleet's models have {name}; write {first}:{name}, or give --gpu"
                    )));
                }
            };
            let gpu = self.catalog.get(&model).ok_or_else(|| {
                Error::Usage(format!("the catalog has no {model:?}; see --catalog"))
            })?;
            let profiles = vec![
                gpu.id(&profile)
                    .ok_or_else(|| Error::Usage(format!("{model} has no profile {name:?}")))?,
            ];
            needs.entry(model).or_default().push(Need::Instances {
                count: *count,
                profiles,
                purpose: Purpose::default(),
            });
        }
        Ok(needs
            .into_iter()
            .map(|(model, needs)| (self.gpu(&model), Demand::Needs(needs)))
            .collect())
    }
}

/// The claims that can be planned for. `notes` are told of the others.
fn by_model<'a>(
    workloads_on_site: Vec<WorkloadOnSite<'a>>,
    fleet: Option<&[Node]>,
    notes: &mut Vec<String>,
) -> ByModel<'a> {
    let workloads_on_site = workloads_on_site
        .into_iter()
        .filter(|on_site| on_site.sized.advice.kind != Kind::System);
    let (known, unknown): (Vec<_>, Vec<_>) =
        workloads_on_site.partition(|on_site| on_site.needs.is_some());
    if let Some(first) = unknown
        .first()
        .map(|on_site| &on_site.sized.advice.workload)
    {
        let workloads = show_count(unknown.len(), "workload");
        notes.push(format!(
            "The plan leaves out {workloads} with no one known profile, such as {first:?}"
        ));
    }
    let mut by_model = BTreeMap::<&str, Vec<WorkloadOnSite>>::new();
    known.into_iter().for_each(|on_site| {
        by_model
            .entry(&on_site.sized.advice.gpu)
            .or_default()
            .push(on_site)
    });
    let lacks = |model: &str| {
        fleet.is_some_and(|nodes| {
            nodes
                .iter()
                .flat_map(|node| &node.gpus)
                .all(|card| card.model != model)
        })
    };
    for (model, workloads_on_site) in by_model.extract_if(.., |model, _| lacks(model)) {
        notes.push(format!(
            "The fleet has no {model} that may be cut, so its {} are left out",
            show_count(workloads_on_site.len(), "workload")
        ));
    }
    by_model.into_values().collect()
}
