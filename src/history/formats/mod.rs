//! Reads runs from files and request bodies, one format to a file.

mod cells;
mod json;
mod numbers;
mod runs_csv;
pub(crate) mod table;

use std::{io::Read, path::Path};

use crate::{
    error::{Error, Result},
    hardware::Catalog,
    model::Run,
};
pub(crate) use runs_csv::{spreadsheet_text, write as write_csv};
use table::Source;

/// What a file may leave unsaid.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub catalog: &'a Catalog,
    /// The model of rows that name none, or an ambiguous one.
    pub gpu: Option<&'a str>,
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
    } else {
        runs_csv::read(source, context)
    }
}
