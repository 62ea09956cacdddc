//! A question for a plan.

use std::{
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use clap::Args;

use super::Query;
use crate::{
    formats::units,
    geometry::MAX_COUNT,
    model::{
        plan::{Goal, MigStrategy, Moves},
        site::Node,
    },
};

#[derive(Debug, Clone, Default, Args)]
pub(crate) struct PlanQuery {
    #[command(flatten)]
    pub query: Query,
    /// Whose moves to count on: all, for which owners must edit their scripts, or only the policy's [default: all]
    #[arg(long, value_name = "WHOSE", value_parser = moves, help_heading = "Planning")]
    pub moves: Option<Moves>,
    /// The GPUs at hand, all with MIG off. Without it, or a fleet, the plan says how few would do
    #[arg(long, value_name = "N", value_parser = count, help_heading = "Planning")]
    pub gpus: Option<usize>,
    /// From a history: waits, for the least waiting, or gpus, for the fewest that keep today's waits [default: waits, if any job waits]
    #[arg(long, value_name = "NAME", value_parser = goal, help_heading = "Planning")]
    pub goal: Option<Goal>,
    /// Kubernetes' MIG strategy: mixed, or single for one profile on each node [default: mixed]
    #[arg(long, value_name = "NAME", value_parser = strategy, help_heading = "Planning")]
    pub strategy: Option<MigStrategy>,
    /// GPUs of each model to leave whole and free
    #[arg(long, value_name = "N", value_parser = count, help_heading = "Planning")]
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

fn either<T>(text: &str, choices: [(&str, T); 2]) -> Result<T, String> {
    let wrong = format!("must be {} or {}", choices[0].0, choices[1].0);
    choices
        .into_iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(text))
        .map(|(_, choice)| choice)
        .ok_or(wrong)
}

fn moves(text: &str) -> Result<Moves, String> {
    either(text, [("all", Moves::All), ("policy", Moves::Policy)])
}

fn goal(text: &str) -> Result<Goal, String> {
    either(text, [("waits", Goal::Waits), ("gpus", Goal::Gpus)])
}

fn strategy(text: &str) -> Result<MigStrategy, String> {
    either(
        text,
        [
            ("mixed", MigStrategy::Mixed),
            ("single", MigStrategy::Single),
        ],
    )
}

pub(crate) fn count(text: &str) -> Result<usize, String> {
    let count = text.trim().parse().ok().filter(|count| *count <= MAX_COUNT);
    count.ok_or_else(|| format!("must be a whole number up to {MAX_COUNT}"))
}
