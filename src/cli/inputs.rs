//! The flags that several subcommands share: where runs come from, and how they are judged.

use std::path::PathBuf;

use clap::Args;

use crate::{
    advisor::{self, Advisor, Query},
    error::{Error, Result},
    hardware::Catalog,
    history::{self, Store, formats},
    model::{Run, TargetRules, units},
    tuning::Prior,
};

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

    pub fn advisor(&self) -> Result<Advisor> {
        Ok(Advisor { catalog: self.load()?, ..Advisor::default() })
    }
}

#[derive(Args)]
pub(super) struct AdvisorFlags {
    /// Targets by workload (YAML)
    #[arg(long, value_name = "FILE", env = "MIGTUNE_TARGETS")]
    targets: Option<PathBuf>,
    /// Added to a memory peak before it is compared with a profile
    #[arg(long, value_name = "PART", env = "MIGTUNE_HEADROOM", default_value = "10%", value_parser = units::part)]
    headroom: f64,
    /// Curve shapes from `migtune fit-prior`, in place of the built-in ones
    #[arg(long, value_name = "FILE", env = "MIGTUNE_PRIOR")]
    prior: Option<PathBuf>,
    #[command(flatten)]
    catalog: CatalogFlag,
}

impl AdvisorFlags {
    pub fn advisor(&self) -> Result<Advisor> {
        Ok(Advisor {
            rules: self.targets.as_deref().map(TargetRules::load).transpose()?.unwrap_or_default(),
            prior: Prior::load(self.prior.as_deref())?,
            headroom: self.headroom,
            ..self.catalog.advisor()?
        })
    }
}

#[derive(Args)]
pub(super) struct HistoryFlag {
    /// A SQLite file, or a postgres:// URL
    #[arg(long, value_name = "DB", env = "MIGTUNE_HISTORY", hide_env_values = true)]
    pub history: String,
}

#[derive(Args)]
pub(super) struct Sources {
    /// Runs as CSV, JSON or JSON Lines; `-` is standard input
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// A SQLite file, or a postgres:// URL
    #[arg(long, value_name = "DB", env = "MIGTUNE_HISTORY", hide_env_values = true)]
    history: Option<String>,
}

impl Sources {
    pub async fn runs(&self, advisor: &Advisor, query: &Query) -> Result<Vec<Run>> {
        if self.files.is_empty() && self.history.is_none() {
            return Err(Error::Usage("there are no runs to judge; give a file or --history".into()));
        }
        let context = advisor.context(query.gpu.as_deref());
        let mut sources =
            self.files.iter().map(|file| formats::read_file(file, context)).collect::<Result<Vec<_>>>()?;
        if let Some(location) = &self.history {
            let store = Store::open(location, false).await?;
            let stored = advisor::stored_runs(&store, query.workload.as_deref()).await;
            store.close().await;
            sources.push(stored?);
        }
        Ok(history::combined(sources))
    }
}

/// Epoch milliseconds, from an age or a time.
pub(super) fn moment(text: &str) -> Result<i64, String> {
    units::moment(text, chrono::Utc::now().timestamp_millis())
}
