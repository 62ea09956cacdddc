//! Builds the Analysis from runs and a site, and answers questions from it. The command line, the server and the
//! library all get their answers here.
//!
//! This module must not know which of them is asking: it reads no request and prints nothing.

mod analysis;
mod backtest;
mod filter;
mod future_dates;
mod history_facts;
mod job;
mod planning;
mod policy;
mod pruning;
pub(crate) mod query;
mod search;
mod selection;
mod sizing;
mod targets_file;

use std::sync::Arc;

pub(crate) use analysis::Analysis;
pub(crate) use filter::{WorkloadFilter, WorkloadSelector, matching};
pub(crate) use future_dates::last_seen_at;
pub(crate) use job::{JobQuery, explain_job};
pub(crate) use planning::{PlanSubject, plan};
pub(crate) use policy::{PolicyConditions, pause_of, write_policy};
pub(crate) use pruning::{PruneCutoff, Pruner};
pub use query::Query;
pub(crate) use query::{plan::PlanQuery, policy::PolicyQuery};
pub(crate) use search::{SearchResult, search};
pub(crate) use selection::Selection;
pub(crate) use targets_file::TargetsFile;

use crate::{
    error::Result,
    formats::{Dialect, SourceContext, targets::TargetRules},
    hardware::{Catalog, Gpu},
    history::{self, Runs, Workload},
    model::{Site, prices::Prices},
    tuning::{Prior, SizingOptions, backtest::Backtest},
    usage::DecidedWorkload,
};

/// The operator's settings, which stay the same from one question to the next.
pub(crate) struct Advisor {
    pub catalog: Catalog,
    pub prior: Prior,
    pub targets: TargetsFile,
    pub dialect: Dialect,
    /// The part that is added to a memory peak before the peak is compared with a profile.
    pub headroom: f64,
    /// Whether every bound on a slice allows for the published cost of busy neighbours.
    pub neighbour_allowance: bool,
    pub prices: Prices,
}

impl Default for Advisor {
    fn default() -> Self {
        Self {
            catalog: Catalog::embedded(),
            prior: Prior::embedded(),
            targets: TargetsFile::default(),
            dialect: Dialect::default(),
            headroom: SizingOptions::default().headroom,
            neighbour_allowance: false,
            prices: Prices::default(),
        }
    }
}

impl Advisor {
    /// What a reader of runs or listings needs to know. `gpu` is the model of rows that name none.
    pub fn context<'a>(&'a self, gpu: Option<&'a str>) -> SourceContext<'a> {
        self.dialect.context(&self.catalog, gpu)
    }

    /// A GPU model by its catalog name. A model that the catalog lacks is taken to have no MIG.
    pub fn gpu(&self, name: &str) -> Gpu {
        match self.catalog.get(name) {
            Some(gpu) => gpu.clone(),
            None => Gpu::without_mig(name.into()),
        }
    }

    /// Sizes every workload, and decides its Action on `site`. `workloads` must be sorted by name. Fails if `query` is
    /// not valid.
    ///
    /// `earlier` only saves time: a workload that has not changed since that Analysis is not sized again.
    pub fn analyse(
        &self,
        workloads: Arc<[Workload]>,
        site: &Site,
        query: &Query,
        earlier: Option<&Analysis>,
    ) -> Result<Analysis> {
        Analysis::new(self, workloads, site, query, earlier)
    }

    /// Returns the workloads that `query` asks about, each with the hours of the query's period. Fails if the query
    /// names a workload or a GPU model that matches none.
    pub fn shown(&self, analysis: &Analysis, query: &Query) -> Result<Vec<DecidedWorkload>> {
        let filter = WorkloadFilter::new(&self.catalog, query)?;
        filter.check_matches_any(&analysis.decided_workloads)?;
        Ok(filter.apply(&analysis.decided_workloads))
    }

    /// Goes from one source's runs to the workloads that `query` asks about, with nothing known of the site.
    pub fn advise(&self, runs: Runs, query: &Query) -> Result<Vec<DecidedWorkload>> {
        let workloads = history::group(&history::combined(vec![runs]));
        let analysis = self.analyse(workloads, &Site::default(), query, None)?;
        self.shown(&analysis, query)
    }

    /// Checks the predictions for the workloads that `query` asks about against their real runs.
    pub fn backtest(&self, workloads: Arc<[Workload]>, query: &Query) -> Result<Backtest> {
        backtest::run(self, workloads, query)
    }
}

/// Returns the name by which the targets file knows a workload, or None if no entry matches.
///
/// A workload's runs may be stored under several names, and a target for any of them holds for the whole workload.
fn listed_as<'a>(targets: &TargetRules, workload: &'a Workload) -> Option<&'a str> {
    let names = [&workload.name].into_iter().chain(workload.names());
    targets.first_listed(names.map(|name| name.as_str()))
}
