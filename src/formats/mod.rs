//! Reads runs from files and request bodies, one format to a file.

mod benchmarks;
pub(crate) mod cells;
pub(crate) mod document;
mod json;
pub(crate) mod mig_parted;
mod naming;
pub(crate) mod nodes;
mod numbers;
pub(crate) mod nvidia_smi;
mod perf_analyzer;
pub(crate) mod queue;
mod runs_csv;
pub(crate) mod shell;
pub(crate) mod table;
pub(crate) mod units;
mod vllm;

use std::{io::Read, path::Path, sync::LazyLock};

use crate::{
    error::{Error, Result},
    hardware::Catalog,
    model::Run,
    schedulers::slurm::sacct,
};
use table::Source;

pub(crate) use benchmarks::BenchmarkFlags;
pub(crate) use naming::Naming;
pub(crate) use runs_csv::{spreadsheet_text, write as write_csv};

/// What a file may leave unsaid.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub catalog: &'a Catalog,
    /// The model of rows that name none, or an ambiguous one.
    pub gpu: Option<&'a str>,
    /// Slurm's GRES types, and the models that they mean.
    pub gpu_types: &'a [(String, String)],
    /// The cluster of recorded runs and of schedulers' records.
    pub cluster: Option<&'a str>,
    pub benchmark: &'a BenchmarkFlags,
}

impl<'a> Context<'a> {
    pub fn new(catalog: &'a Catalog, gpu: Option<&'a str>) -> Self {
        static UNSAID: LazyLock<BenchmarkFlags> = LazyLock::new(BenchmarkFlags::default);
        Self { catalog, gpu, gpu_types: &[], cluster: None, benchmark: &UNSAID }
    }
}

/// Reads a file, or standard input for `-`.
pub(crate) fn read_file(path: &Path, context: Context) -> Result<Vec<Run>> {
    if path == Path::new("-") {
        return read("standard input", std::io::stdin(), context);
    }
    let file = std::fs::File::open(path).map_err(|e| Error::io(path.display(), e))?;
    read(&path.display().to_string(), file, context)
}

/// Reads all of `input` or nothing. `name` stands for it in messages.
pub(crate) fn read(name: &str, input: impl Read, context: Context) -> Result<Vec<Run>> {
    let source = Source::new(name, input)?;
    if source.head().trim_start().starts_with(['[', '{']) {
        json::read(name, &source.text()?, context)
    } else if source.has_column("workload") {
        runs_csv::read(source, context)
    } else if source.has_column(perf_analyzer::KEY_COLUMN) {
        perf_analyzer::read(name, source, context)
    } else if source.has_column("alloctres") {
        sacct::read(source, context)
    } else if ["gres/gpu", "JobID"].iter().any(|sign| source.head().contains(sign)) {
        Err(sacct::unusable(name))
    } else {
        runs_csv::read(source, context)
    }
}
