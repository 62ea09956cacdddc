//! How to plan, as flags and query parameters both put it.

use std::time::Duration;

use clap::{Args, ValueEnum};

use crate::{
    error::{Error, Result},
    formats::units,
    geometry::MAX_COUNT,
};

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Strategy {
    Mixed,
    Single,
}

#[derive(Debug, Clone, Default, Args)]
#[command(next_help_heading = "Planning")]
pub(crate) struct PlanQuery {
    /// The GPUs at hand, all with MIG off. Without it, or a fleet, the plan says how few would do
    #[arg(long, value_name = "N", value_parser = count)]
    pub gpus: Option<usize>,
    /// The size of nodes that are not listed [default: 8]
    #[arg(long, value_name = "N", value_parser = per_node)]
    pub gpus_per_node: Option<usize>,
    /// Kubernetes' MIG strategy. `single` allows one profile on each node [default: mixed]
    #[arg(long, value_name = "NAME")]
    pub strategy: Option<Strategy>,
    /// GPUs of each model to leave whole and free
    #[arg(long, value_name = "N", value_parser = count)]
    pub reserve: Option<usize>,
    /// From a history: the part of its busy time, in percent, for which every job finds a slice [default: 95]
    #[arg(long, value_name = "P", value_parser = percentile)]
    pub percentile: Option<f64>,
    /// What a whole GPU costs per hour, to put money on the replay
    #[arg(long, value_name = "PRICE", value_parser = units::positive)]
    pub gpu_hour_price: Option<f64>,
    /// The CPUs that each slice's job takes [default: the history's mean, or 1]
    #[arg(long, value_name = "N", value_parser = units::positive)]
    pub cpus_per_slice: Option<f64>,
    /// The RAM that each slice's job takes [default: the history's mean]
    #[arg(long, value_name = "SIZE", value_parser = units::mebibytes)]
    pub memory_per_slice: Option<f64>,
    /// After this long, give the best plan found and its gap [default: 10s]
    #[arg(long, value_name = "DURATION", value_parser = units::interval)]
    pub time_limit: Option<Duration>,
}

pub(crate) fn count(text: &str) -> Result<usize, String> {
    text.trim()
        .parse()
        .ok()
        .filter(|count| *count <= MAX_COUNT)
        .ok_or_else(|| format!("must be a whole number up to {MAX_COUNT}"))
}

fn per_node(text: &str) -> Result<usize, String> {
    count(text).ok().filter(|count| (1..=72).contains(count)).ok_or_else(|| "must be from 1 to 72".into())
}

fn percentile(text: &str) -> Result<f64, String> {
    units::positive(text.trim_end_matches('%'))
        .ok()
        .filter(|p| (50.0..=100.0).contains(p))
        .ok_or_else(|| "must be from 50 to 100".into())
}

impl PlanQuery {
    /// Sets one query parameter from its text. Returns false if it has no such parameter.
    pub fn set(&mut self, name: &str, text: &str) -> Result<bool> {
        let wrong = |cause| Error::Usage(format!("{name} {text:?} {cause}"));
        match name {
            "gpus" => self.gpus = Some(count(text).map_err(wrong)?),
            "gpus_per_node" => self.gpus_per_node = Some(per_node(text).map_err(wrong)?),
            "strategy" => {
                self.strategy =
                    Some(Strategy::from_str(text, true).map_err(|_| wrong("must be mixed or single".into()))?)
            }
            "reserve" => self.reserve = Some(count(text).map_err(wrong)?),
            "percentile" => self.percentile = Some(percentile(text).map_err(wrong)?),
            "gpu_hour_price" => self.gpu_hour_price = Some(units::positive(text).map_err(wrong)?),
            "cpus_per_slice" => self.cpus_per_slice = Some(units::positive(text).map_err(wrong)?),
            "memory_per_slice" => self.memory_per_slice = Some(units::mebibytes(text).map_err(wrong)?),
            "time_limit" => self.time_limit = Some(units::interval(text).map_err(wrong)?),
            _ => return Ok(false),
        }
        Ok(true)
    }
}
