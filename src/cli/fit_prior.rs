//! `migtune fit-prior`

use std::path::{Path, PathBuf};

use clap::Args;
use itertools::Itertools;

use super::{inputs::CatalogFlag, output};
use crate::{
    advisor::Advisor,
    error::{Error, Result},
    history::{Runs, input},
    text,
    tuning::{MeasuredCurve, by_setting, refit, refit_need},
};

#[derive(Args)]
pub(super) struct Arguments {
    /// Runs, one file for each lab. Every file counts equally
    #[arg(value_name = "FILE", required_unless_present = "one_run")]
    files: Vec<PathBuf>,
    /// Fit the built-in rules for one run instead, to a table like data/h200/workloads.csv
    #[arg(long, value_name = "TABLE", conflicts_with = "files")]
    one_run: Option<PathBuf>,
    #[command(flatten)]
    catalog: CatalogFlag,
}

fn fit_one_run(table: &Path, advisor: &Advisor) -> Result<()> {
    let wrong = |cause: String| Error::Input(format!("{}: {cause}", table.display()));
    let text = text::read(table)?;
    let rows: csv::Result<Vec<_>> = csv::Reader::from_reader(text.as_bytes())
        .deserialize()
        .collect();
    let rules = refit_need::fit(
        &advisor.gpu("H200"),
        &rows.map_err(|cause| wrong(cause.to_string()))?,
    )
    .map_err(wrong)?;
    output::print(|out| write!(out, "{rules}"))
}

/// One for each name, GPU model and setting that was measured on enough sizes.
fn curves_of(runs: Runs, advisor: &Advisor) -> Vec<MeasuredCurve<'_>> {
    let mut curves = Vec::new();
    for named in runs.by_name() {
        let runs = named.runs().collect_vec();
        for model in runs.iter().map(|run| &run.gpu).sorted().dedup() {
            let Some(gpu) = advisor.catalog.get(model) else {
                continue;
            };
            let settings = by_setting(&runs.iter().filter(|run| run.gpu == *model).collect_vec());
            curves.extend(
                settings
                    .values()
                    .filter_map(|runs| MeasuredCurve::new(gpu, runs)),
            );
        }
    }
    curves
}

pub(super) fn run(arguments: &Arguments) -> Result<()> {
    let advisor = arguments.catalog.advisor()?;
    if let Some(table) = &arguments.one_run {
        return fit_one_run(table, &advisor);
    }
    let files = arguments
        .files
        .iter()
        .map(|file| input::read_file(file, advisor.context(None)))
        .collect::<Result<Vec<_>>>()?;
    let labs = files
        .into_iter()
        .map(|runs| curves_of(runs, &advisor))
        .collect_vec();
    let prior = refit::fit(&labs).map_err(Error::Input)?;
    let named = arguments
        .files
        .iter()
        .zip(&labs)
        .filter(|(_, curves)| !curves.is_empty());
    let sources = named
        .map(|(file, curves)| {
            format!(
                "{:?} ({})",
                file.file_stem().unwrap_or_default(),
                curves.len()
            )
        })
        .join(", ");
    output::print(|out| {
        write!(
            out,
            "# Made by `migtune fit-prior`. docs/model.md explains it and credits the data.\n# Curves: {sources}\n{}",
            prior.to_toml()
        )
    })
}
