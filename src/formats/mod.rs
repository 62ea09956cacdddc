//! Bytes to values and back, one format to a file. Nothing here knows of the history or of advice, and schedulers' own
//! formats are in `schedulers`.

mod benchmarks;
mod cell_values;
pub(crate) mod cells;
pub(crate) mod columns;
pub(crate) mod conventions;
pub(crate) mod document;
pub(crate) mod json;
mod llm_benchmarks;
pub(crate) mod mig_parted;
mod model_config;
pub(crate) mod node_names;
pub(crate) mod nodes;
mod numbers;
pub(crate) mod nvidia_smi;
pub(crate) mod nvidia_smi_log;
pub(crate) mod perf_analyzer;
pub(crate) mod prices;
pub(crate) mod queue;
pub(crate) mod rollout;
pub(crate) mod runs_csv;
pub(crate) mod shell;
pub(crate) mod table;
pub(crate) mod targets;
pub(crate) mod units;

use std::sync::LazyLock;

pub(crate) use benchmarks::BenchmarkSetup;
pub(crate) use runs_csv::{spreadsheet_text, write as write_csv};

use crate::{formats::conventions::SiteNames, hardware::Catalog, model::Site};

/// What a reader needs to know that its file may leave unsaid.
#[derive(Clone, Copy)]
pub(crate) struct SourceContext<'a> {
    pub catalog: &'a Catalog,
    /// The model of rows that name none, or an ambiguous one.
    pub gpu: Option<&'a str>,
    /// Slurm's GRES types, and the models that they mean.
    pub gpu_types: &'a [(String, String)],
    /// The cluster of recorded runs and of schedulers' records.
    pub cluster: Option<&'a str>,
    /// The label of a series or a pod that names its workload.
    pub group_by: Option<&'a str>,
    /// The label of a series, a pod or a namespace that says who pays.
    pub team_label: Option<&'a str>,
    /// The site's own rules for the names of jobs.
    pub names: &'a SiteNames,
    pub benchmark: &'a BenchmarkSetup,
    /// The site's nodes, which tell a job's GPU model from the node that it ran on.
    pub site: Option<&'a Site>,
}

impl<'a> SourceContext<'a> {
    pub fn new(catalog: &'a Catalog, gpu: Option<&'a str>) -> Self {
        static UNSAID: LazyLock<BenchmarkSetup> = LazyLock::new(BenchmarkSetup::default);
        Self {
            catalog,
            gpu,
            gpu_types: &[],
            cluster: None,
            group_by: None,
            team_label: None,
            names: SiteNames::NONE,
            benchmark: &UNSAID,
            site: None,
        }
    }
}

/// How to read a site's records and series. Each field is an owned copy of the one in [`SourceContext`].
#[derive(Clone, Default)]
pub(crate) struct Dialect {
    pub gpu_types: Vec<(String, String)>,
    pub cluster: Option<String>,
    pub group_by: Option<String>,
    pub team_label: Option<String>,
    pub names: SiteNames,
}

impl Dialect {
    pub fn context<'a>(&'a self, catalog: &'a Catalog, gpu: Option<&'a str>) -> SourceContext<'a> {
        SourceContext {
            gpu_types: &self.gpu_types,
            cluster: self.cluster.as_deref(),
            group_by: self.group_by.as_deref(),
            team_label: self.team_label.as_deref(),
            names: &self.names,
            ..SourceContext::new(catalog, gpu)
        }
    }
}
