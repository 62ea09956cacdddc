//! A question for a plan, and the parsers of its flags. It must not know the fleet or the demand.

use std::{
    collections::BTreeSet,
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use clap::Args;

use super::Query;
use crate::{
    formats::{
        node_names::{self, NodeNames},
        units,
    },
    geometry::MAX_COUNT,
    model::{
        plan::{CountedMoves, MigStrategy, PlanGoal},
        site::Node,
    },
};

const DEFAULT_TIME_LIMIT: Duration = Duration::from_secs(10);
/// A longer limit is cut to this, so that adding it to the clock cannot overflow.
const LONGEST_TIME_LIMIT: Duration = Duration::from_secs(30 * 86_400);

/// A plan has time to replay so many jobs for each second of its limit. From benches/under_load.py.
const JOBS_PER_SECOND: f64 = 50_000.0;

/// How to plan: what to aim for, with which GPUs, and for how long.
#[derive(Debug, Clone, Default, Args)]
pub(crate) struct PlanQuery {
    #[command(flatten)]
    pub query: Query,
    /// Whose moves to count on: policy, or all, for which owners must edit their scripts [default: policy, where one can run]
    #[arg(long, value_name = "WHOSE", value_parser = parse_moves, help_heading = "Planning")]
    pub moves: Option<CountedMoves>,
    /// The only nodes that may be drained and cut, such as gpu01,gpu[04-07]
    #[arg(long, value_name = "NODES", value_parser = node_names::parse, conflicts_with = "gpus", help_heading = "Planning")]
    pub only: Vec<NodeNames>,
    /// The GPUs at hand, all with MIG off. Without it, or a fleet, the plan says how few would do
    #[arg(long, value_name = "N", value_parser = parse_count, help_heading = "Planning")]
    pub gpus: Option<usize>,
    /// From a history: waits, for the least waiting, or gpus, for the fewest that keep today's waits [default: waits, if any job waits]
    #[arg(long, value_name = "NAME", value_parser = parse_goal, help_heading = "Planning")]
    pub goal: Option<PlanGoal>,
    /// Kubernetes' MIG strategy: mixed, or single for one profile on each node [default: the nodes' own, or mixed if they have no slices yet]
    #[arg(long, value_name = "NAME", value_parser = parse_strategy, help_heading = "Planning")]
    pub strategy: Option<MigStrategy>,
    /// GPUs of each model to leave whole and free
    #[arg(long, value_name = "N", value_parser = parse_count, help_heading = "Planning")]
    pub reserve: Option<usize>,
    /// A last resort: after this long, give the best plan found so far, and say so [default: 10s]
    #[arg(long, value_name = "DURATION", value_parser = units::interval, help_heading = "Planning")]
    pub time_limit: Option<Duration>,
    /// The operator's own layouts, to be replayed.
    #[arg(skip)]
    pub proposal: Option<Vec<Node>>,
    /// Set when nobody waits for the plan any more.
    #[arg(skip)]
    pub cancelled: Arc<AtomicBool>,
}

impl PlanQuery {
    /// How long the plan may take: the limit that was given, or else the default.
    pub(in crate::advisor) fn time_limit(&self) -> Duration {
        match self.time_limit {
            Some(given) => given.min(LONGEST_TIME_LIMIT),
            None => DEFAULT_TIME_LIMIT,
        }
    }

    /// The nodes that `--only` names. Empty if any node may be cut.
    pub(in crate::advisor) fn only_nodes(&self) -> BTreeSet<&str> {
        let names = self.only.iter().flat_map(|NodeNames(names)| names);
        names.map(String::as_str).collect()
    }

    /// How many jobs there is time to replay. A limit under a second counts as a second.
    pub(in crate::advisor) fn most_jobs_to_replay(&self) -> usize {
        let seconds = self.time_limit().as_secs_f64().max(1.0);
        (JOBS_PER_SECOND * seconds) as usize
    }
}

fn parse_moves(text: &str) -> Result<CountedMoves, String> {
    match text.to_ascii_lowercase().as_str() {
        "all" => Ok(CountedMoves::All),
        "policy" => Ok(CountedMoves::Policy),
        _ => Err("must be all or policy".into()),
    }
}

fn parse_goal(text: &str) -> Result<PlanGoal, String> {
    match text.to_ascii_lowercase().as_str() {
        "waits" => Ok(PlanGoal::Waits),
        "gpus" => Ok(PlanGoal::Gpus),
        _ => Err("must be waits or gpus".into()),
    }
}

fn parse_strategy(text: &str) -> Result<MigStrategy, String> {
    match text.to_ascii_lowercase().as_str() {
        "mixed" => Ok(MigStrategy::Mixed),
        "single" => Ok(MigStrategy::Single),
        _ => Err("must be mixed or single".into()),
    }
}

/// Parses a number of GPUs or instances, up to the most that a plan can hold.
pub(crate) fn parse_count(text: &str) -> Result<usize, String> {
    match text.trim().parse() {
        Ok(count) if count <= MAX_COUNT => Ok(count),
        _ => Err(format!("must be a whole number up to {MAX_COUNT}")),
    }
}
