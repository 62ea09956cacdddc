//! Builds the Analysis from runs and a site, and answers questions from it. All that the command line and the server call.

mod analysis;
mod extent;
mod filter;
mod planning;
mod pruning;
pub(crate) mod query;
mod sizing;

use std::sync::Arc;

pub(crate) use analysis::Analysis;
use extent::Extent;
pub(crate) use extent::last_seen_at;
pub(crate) use filter::{Selector, matching};
use itertools::Itertools;
pub(crate) use planning::Wanted;
pub(crate) use pruning::Cutoff;
pub use query::Query;
pub(crate) use query::{plan::PlanQuery, policy::PolicyQuery};

use crate::{
    error::Result,
    formats::{Dialect, SourceContext, targets::TargetRules},
    hardware::{Catalog, Gpu},
    history::{self, Runs, Workload},
    model::{Site, prices::Prices},
    tuning::{self, Prior, SizingOptions, TrackRecord, Tuner, backtest::Backtest},
    usage::DecidedWorkload,
};

/// What stays the same from one question to the next.
pub(crate) struct Advisor {
    pub catalog: Catalog,
    pub prior: Prior,
    pub rules: TargetRules,
    pub dialect: Dialect,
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
            rules: TargetRules::default(),
            dialect: Dialect::default(),
            headroom: SizingOptions::default().headroom,
            neighbour_allowance: false,
            prices: Prices::default(),
        }
    }
}

impl Advisor {
    pub fn context<'a>(&'a self, gpu: Option<&'a str>) -> SourceContext<'a> {
        self.dialect.context(&self.catalog, gpu)
    }

    /// A model by its catalog name. One that the catalog lacks has no MIG.
    pub fn gpu(&self, name: &str) -> Gpu {
        self.catalog
            .get(name)
            .cloned()
            .unwrap_or_else(|| Gpu::without_mig(name.into()))
    }

    /// The name by which the targets file knows a workload. A target for one of a family's names holds for the family.
    fn listed_as<'a>(&self, workload: &'a Workload) -> Option<&'a str> {
        let names = [&workload.name].into_iter().chain(workload.names());
        self.rules.first_listed(names.map(|name| name.as_str()))
    }

    /// What is shown of one source's runs, on a site that is not known.
    pub fn advise(&self, runs: Runs, query: &Query) -> Result<Vec<DecidedWorkload>> {
        let workloads = history::group(&history::combined(vec![runs]));
        self.shown(
            &self.analyse(workloads, &Site::default(), query, None)?,
            query,
        )
    }

    pub fn backtest(&self, workloads: Arc<[Workload]>, query: &Query) -> Result<Backtest> {
        let extent = Extent::of(&workloads);
        let options = self.options(query, &extent)?;
        let filter = self.filter(query)?;
        let analysis = self.analyse(workloads, &Site::default(), query, None)?;
        let mut backtest = Backtest::default();
        backtest.track_records = TrackRecord::by_model(
            filter
                .apply(&analysis.decided_workloads)
                .iter()
                .map(DecidedWorkload::advice),
        );
        for model in extent.models() {
            let tuner = Tuner::new(self.gpu_on(&analysis.site, &extent, model), &self.prior);
            let on_model = analysis
                .workloads
                .iter()
                .filter(|workload| workload.models().contains(model));
            for workload in on_model.filter(|workload| filter.shows(&workload.name, model)) {
                let runs = workload.runs();
                let runs = runs.iter().filter(|run| run.gpu == *model).collect_vec();
                for of_setting in tuning::by_setting(&runs).values() {
                    backtest.add(&tuner, of_setting, &options);
                }
                backtest.add_sharing(&tuner, &runs);
            }
        }
        Ok(backtest)
    }
}
