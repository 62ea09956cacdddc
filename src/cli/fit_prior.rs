//! `migtune fit-prior`: reads the files, and prints what is fitted to them. It knows nothing of how a fit is made.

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

// The flags of `migtune fit-prior`. A doc comment here would become a part of its help.
#[derive(Args)]
pub(super) struct FitPriorArguments {
    /// Runs, one file for each lab. Every file counts equally
    #[arg(value_name = "FILE", required_unless_present = "one_run")]
    files: Vec<PathBuf>,
    /// Fit the built-in rules for one run instead, to a table like data/h200/workloads.csv
    #[arg(long, value_name = "TABLE", conflicts_with = "files")]
    one_run: Option<PathBuf>,
    #[command(flatten)]
    catalog: CatalogFlag,
}

pub(super) fn run(arguments: &FitPriorArguments) -> Result<()> {
    let advisor = arguments.catalog.advisor()?;
    match &arguments.one_run {
        Some(table) => print_rules_for_one_run(table, &advisor),
        None => print_prior(&arguments.files, &advisor),
    }
}

fn print_rules_for_one_run(table: &Path, advisor: &Advisor) -> Result<()> {
    let in_table = |cause: String| Error::Input(format!("{}: {cause}", table.display()));
    let text = text::read(table)?;
    let rows: Vec<_> = csv::Reader::from_reader(text.as_bytes())
        .deserialize()
        .try_collect()
        .map_err(|cause: csv::Error| in_table(cause.to_string()))?;
    let rules = refit_need::fit(&advisor.gpu("H200"), &rows).map_err(in_table)?;
    output::print(|out| write!(out, "{rules}"))
}

/// Each of the `files` holds one lab's runs.
fn print_prior(files: &[PathBuf], advisor: &Advisor) -> Result<()> {
    let mut labs = Vec::new();
    let mut credits = Vec::new();
    for file in files {
        let curves = curves_of(input::read_file(file, advisor.context(None))?, advisor);
        if !curves.is_empty() {
            let lab = file.file_stem().unwrap_or_default();
            credits.push(format!("{lab:?} ({})", curves.len()));
        }
        labs.push(curves);
    }
    let prior = refit::fit(&labs).map_err(Error::Input)?;
    output::print(|out| {
        write!(
            out,
            "# Made by `migtune fit-prior`. docs/model.md explains it and credits the data.\n# Curves: {}\n{}",
            credits.join(", "),
            prior.to_toml()
        )
    })
}

/// One curve for each name, GPU model and setting that was measured on enough sizes. A model that the catalog lacks is
/// left out.
fn curves_of(runs: Runs, advisor: &Advisor) -> Vec<MeasuredCurve<'_>> {
    let mut curves = Vec::new();
    for named in runs.by_name() {
        let runs = named.runs().collect_vec();
        for model in runs.iter().map(|run| &run.gpu).sorted().dedup() {
            let Some(gpu) = advisor.catalog.get(model) else {
                continue;
            };
            let on_model = runs.iter().filter(|run| run.gpu == *model).collect_vec();
            for of_setting in by_setting(&on_model).values() {
                curves.extend(MeasuredCurve::new(gpu, of_setting));
            }
        }
    }
    curves
}
