//! Reads runs from a file or a request body, in whichever format it has.

use std::{io::Read, path::Path};

use super::zeros;
use crate::{
    error::{Error, Result},
    formats::{
        Context,
        json::{self, Record},
        nvidia_smi_log, perf_analyzer, runs_csv,
        table::Source,
    },
    history::Runs,
    model::Run,
    schedulers::Scheduler,
};

/// Reads a file, or standard input for `-`.
pub(crate) fn read_file(path: &Path, context: Context) -> Result<Runs> {
    if path == Path::new("-") {
        return read("standard input", std::io::stdin(), context);
    }
    let file = std::fs::File::open(path).map_err(|e| Error::io(path.display(), e))?;
    read(&path.display().to_string(), file, context)
}

/// Reads all of `input` or nothing. `name` stands for it in messages.
pub(crate) fn read(name: &str, input: impl Read, context: Context) -> Result<Runs> {
    let (mut runs, mut has_open_zeros) = (Runs::default(), false);
    parse(name, Source::new(name, input)?, context, |run| {
        has_open_zeros |= zeros::is_open(run);
        runs.push(run);
    })?;
    if !has_open_zeros {
        return Ok(runs);
    }
    let mut runs = runs.into_vec();
    zeros::settle(&mut runs);
    Ok(Runs::from_iter(runs))
}

/// Gives `keep` each run in turn.
fn parse(name: &str, source: Source, context: Context, keep: impl FnMut(&Run)) -> Result<()> {
    if source.head().trim_start().starts_with(['[', '{']) {
        let by_scheduler = |record: &Record| Scheduler::adapters().find_map(|each| each.runs_in_json(record, context));
        return json::read(name, &source.text()?, context, by_scheduler, keep);
    }
    if source.has_column(perf_analyzer::KEY_COLUMN) {
        return perf_analyzer::read(name, source, context).map(|runs| runs.iter().for_each(keep));
    }
    if source.has_column("workload") {
        return runs_csv::read(source, context, keep);
    }
    if nvidia_smi_log::wrote(&source) {
        return nvidia_smi_log::read(source, context).map(|runs| runs.iter().for_each(keep));
    }
    match Scheduler::adapters().find_map(|each| each.table_reader(&source)) {
        Some(read) => read(source, context).map(|runs| runs.iter().for_each(keep)),
        None => runs_csv::read(source, context, keep),
    }
}
