//! The flags that several subcommands share: how runs are judged, and where they are kept.
//!
//! These flags must not know which subcommand they are given to.

use std::path::PathBuf;

use clap::Args;

use crate::{
    advisor::{Advisor, TargetsFile},
    error::Result,
    formats::{prices, units},
    hardware::Catalog,
    model::prices::Prices,
    tuning::Prior,
};

/// The GPU models that migtune knows.
#[derive(Args)]
pub(super) struct CatalogFlag {
    /// GPUs to add to the built-in catalog, or to put in place of those of the same name (TOML)
    #[arg(long, value_name = "FILE", env = "MIGTUNE_CATALOG")]
    catalog: Option<PathBuf>,
}

impl CatalogFlag {
    pub fn load(&self) -> Result<Catalog> {
        Catalog::load(self.catalog.as_deref())
    }

    /// An advisor with this catalog, and every other setting at its default.
    pub fn advisor(&self) -> Result<Advisor> {
        Ok(Advisor {
            catalog: self.load()?,
            ..Advisor::default()
        })
    }
}

/// The operator's settings for judging runs.
#[derive(Args)]
pub(super) struct AdvisorFlags {
    /// Targets by workload (YAML)
    #[arg(long, value_name = "FILE", env = "MIGTUNE_TARGETS")]
    targets: Option<PathBuf>,
    /// What a whole GPU of each model costs per hour (YAML), to put money on hours
    #[arg(long, value_name = "FILE", env = "MIGTUNE_PRICES")]
    prices: Option<PathBuf>,
    /// Added to a memory peak before it is compared with a profile
    #[arg(long, value_name = "PART", env = "MIGTUNE_HEADROOM", default_value = "10%", value_parser = units::part)]
    headroom: f64,
    /// Allow 13% for busy neighbours in slowdown targets too. Every other limit on a slice allows for them anyway
    #[arg(long, env = "MIGTUNE_NEIGHBOUR_ALLOWANCE")]
    neighbour_allowance: bool,
    /// Curve shapes from `migtune fit-prior`, in place of the built-in ones
    #[arg(long, value_name = "FILE", env = "MIGTUNE_PRIOR")]
    prior: Option<PathBuf>,
    #[command(flatten)]
    catalog: CatalogFlag,
}

impl AdvisorFlags {
    pub fn advisor(&self) -> Result<Advisor> {
        let defaults = self.catalog.advisor()?;
        let prices = match &self.prices {
            Some(file) => prices::load(file, &defaults.catalog)?,
            None => Prices::default(),
        };
        let targets = match &self.targets {
            Some(file) => TargetsFile::load(file)?,
            None => TargetsFile::default(),
        };
        Ok(Advisor {
            prices,
            targets,
            prior: Prior::load(self.prior.as_deref())?,
            headroom: self.headroom,
            neighbour_allowance: self.neighbour_allowance,
            ..defaults
        })
    }
}

/// The history, for a subcommand that cannot do without one.
#[derive(Args)]
pub(super) struct HistoryFlag {
    /// A SQLite file, or a postgres:// URL
    #[arg(
        long,
        value_name = "DB",
        env = "MIGTUNE_HISTORY",
        hide_env_values = true
    )]
    pub history: String,
}
