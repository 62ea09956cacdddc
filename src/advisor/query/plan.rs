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
    /// The size of nodes that are not listed [default: 8]
    #[arg(long, value_name = "N", value_parser = per_node, help_heading = "Planning")]
    pub gpus_per_node: Option<usize>,
    /// Kubernetes' MIG strategy: mixed, or single for one profile on each node [default: mixed]
    #[arg(long, value_name = "NAME", value_parser = strategy, help_heading = "Planning")]
    pub strategy: Option<MigStrategy>,
    /// GPUs of each model to leave whole and free
    #[arg(long, value_name = "N", value_parser = count, help_heading = "Planning")]
    pub reserve: Option<usize>,
    /// From a history: the part of its busy time, in percent, that the search's first guess and an assumed fleet have room for [default: 95]
    #[arg(long, value_name = "P", value_parser = percentile, help_heading = "Planning")]
    pub percentile: Option<f64>,
    /// What a whole GPU costs per hour, to put money on the replay
    #[arg(long, value_name = "PRICE", value_parser = units::positive, help_heading = "Planning")]
    pub gpu_hour_price: Option<f64>,
    /// The CPUs that each slice's job takes [default: the history's mean, or 1]
    #[arg(long, value_name = "N", value_parser = units::positive, help_heading = "Planning")]
    pub cpus_per_slice: Option<f64>,
    /// The RAM that each slice's job takes [default: the history's mean]
    #[arg(long, value_name = "SIZE", value_parser = units::mebibytes, help_heading = "Planning")]
    pub memory_per_slice: Option<f64>,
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

fn per_node(text: &str) -> Result<usize, String> {
    count(text)
        .ok()
        .filter(|count| (1..=72).contains(count))
        .ok_or_else(|| "must be from 1 to 72".into())
}

fn percentile(text: &str) -> Result<f64, String> {
    let percent = units::positive(text.trim_end_matches('%')).ok();
    percent
        .filter(|percent| (50.0..=100.0).contains(percent))
        .ok_or_else(|| "must be from 50 to 100".into())
}
