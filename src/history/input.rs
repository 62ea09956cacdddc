//! Reads runs from a file or a request body, in whichever format it has. This module chooses the reader, and knows
//! neither the formats' details nor what the history already holds.

use std::{io::Read, path::Path};

use super::{grouping, impossible, zeros};
use crate::{
    error::{Error, Result},
    formats::{
        SourceContext,
        json::{self, JsonObject},
        nvidia_smi_log, perf_analyzer, runs_csv,
        table::{PeekableInput, has_column},
    },
    history::Runs,
    model::Run,
    schedulers::{ACCOUNTING, traits::TableReader},
};

/// Reads a file, or standard input for `-`.
pub(crate) fn read_file(path: &Path, context: SourceContext) -> Result<Runs> {
    if path == Path::new("-") {
        return read("standard input", std::io::stdin(), context);
    }
    let file = std::fs::File::open(path).map_err(|e| Error::io(path.display(), e))?;
    read(&path.display().to_string(), file, context)
}

/// The kinds of table that hold runs.
enum TableFormat {
    Runs,
    PerfAnalyzer,
    NvidiaSmiLog,
    Accounting(TableReader),
}

impl TableFormat {
    /// None if no format has a header of these columns.
    fn with_header(columns: &[String]) -> Option<Self> {
        if has_column(columns, perf_analyzer::KEY_COLUMN) {
            Some(Self::PerfAnalyzer)
        } else if has_column(columns, "workload") {
            Some(Self::Runs)
        } else if nvidia_smi_log::key_column(columns).is_some() {
            Some(Self::NvidiaSmiLog)
        } else {
            ACCOUNTING
                .iter()
                .find_map(|scheduler| scheduler.table_reader(columns))
                .map(Self::Accounting)
        }
    }

    /// With no known header, the runs table's reader says what is missing, unless a scheduler can say more.
    fn of(source: &PeekableInput) -> Result<Self> {
        if let Some(format) = source.by_header(Self::with_header) {
            return Ok(format);
        }
        let explanation = ACCOUNTING
            .iter()
            .find_map(|scheduler| scheduler.explain_headless_table(source.head()));
        match explanation {
            Some(cause) => Err(Error::Input(format!("{} {cause}", source.name))),
            None => Ok(Self::Runs),
        }
    }
}

/// An export has a run under its workload's name, and migtune keeps the run under its own.
fn add_under_own_name(runs: &mut Runs, run: &Run) {
    if grouping::is_renamed(run) {
        let mut own = run.clone();
        grouping::restore_own_name(&mut own);
        runs.push(&own);
    } else {
        runs.push(run);
    }
}

/// Reads all of `input` or nothing. `name` stands for it in messages.
///
/// A user's own table is taken at its word. A scheduler's records may hold false zeros and impossible readings.
pub(crate) fn read(name: &str, input: impl Read, context: SourceContext) -> Result<Runs> {
    let source = PeekableInput::new(name, input)?;
    let mut runs = Runs::default();
    let mut accounted = Vec::new();
    let is_json = source.head().trim_start().starts_with(['[', '{']);
    if is_json {
        let by_scheduler = |record: &JsonObject| {
            ACCOUNTING
                .iter()
                .find_map(|scheduler| scheduler.runs_in_json(record, context))
        };
        accounted = json::read(name, &source.text()?, context, by_scheduler, |run| {
            add_under_own_name(&mut runs, run)
        })?;
    } else {
        match TableFormat::of(&source)? {
            TableFormat::Runs => {
                runs_csv::read(source, context, |run| add_under_own_name(&mut runs, run))?
            }
            TableFormat::PerfAnalyzer => runs.extend(perf_analyzer::read(name, source, context)?),
            TableFormat::NvidiaSmiLog => runs.extend(nvidia_smi_log::read(source, context)?),
            TableFormat::Accounting(read) => accounted = read(source, context)?,
        }
    }
    impossible::forget_readings(name, &mut accounted, context.catalog);
    zeros::settle(&mut accounted);
    runs.extend(accounted);
    Ok(runs)
}
