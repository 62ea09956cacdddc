//! Keeps runs on disk until a long import can add them all at once. This module knows nothing of the store.

use std::{
    fs::File,
    io::{BufRead, BufReader, BufWriter, Seek, Write},
};

use itertools::Itertools;

use crate::{
    error::{Error, Result},
    model::{
        Run,
        run::{COLUMNS, Value},
    },
};

/// A temporary file with one line of JSON for each batch. A run is the list of its columns' values.
pub(crate) struct Spool {
    /// None until the first batch comes.
    file: Option<BufWriter<File>>,
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::io("temporary file", cause)
}

fn values_of(run: &Run) -> Vec<Value<&str>> {
    COLUMNS.iter().map(|column| (column.get)(run)).collect()
}

fn run_from(values: Vec<Value>) -> Run {
    let mut run = Run::default();
    for (column, value) in COLUMNS.iter().zip(values) {
        (column.set)(&mut run, value);
    }
    run
}

fn read_batch(line: std::io::Result<String>) -> Result<Vec<Run>> {
    let line = line.map_err(failed)?;
    let rows: Vec<Vec<Value>> = serde_json::from_str(&line).map_err(failed)?;
    Ok(rows.into_iter().map(run_from).collect())
}

impl Spool {
    pub fn new() -> Self {
        Self { file: None }
    }

    /// Adds one batch.
    pub fn push(&mut self, runs: &[Run]) -> Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            None => {
                let created = tempfile::tempfile().map_err(failed)?;
                self.file.insert(BufWriter::new(created))
            }
        };
        let rows = runs.iter().map(values_of).collect_vec();
        serde_json::to_writer(&mut *file, &rows).map_err(failed)?;
        file.write_all(b"\n").map_err(failed)
    }

    /// Reads the batches back one at a time, in the order in which they came.
    pub fn into_batches(self) -> Result<impl Iterator<Item = Result<Vec<Run>>>> {
        let mut lines = None;
        if let Some(writer) = self.file {
            let mut file = writer.into_inner().map_err(failed)?;
            file.rewind().map_err(failed)?;
            lines = Some(BufReader::new(file).lines());
        }
        Ok(lines.into_iter().flatten().map(read_batch))
    }
}
