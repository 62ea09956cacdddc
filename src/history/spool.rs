//! Keeps runs on disk until a long import can add them all at once.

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
pub(crate) struct Spool(Option<BufWriter<File>>);

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::io("temporary file", cause)
}

fn values(run: &Run) -> Vec<Value<&str>> {
    COLUMNS.iter().map(|column| (column.get)(run)).collect()
}

fn run(values: Vec<Value>) -> Run {
    let mut run = Run::default();
    COLUMNS
        .iter()
        .zip(values)
        .for_each(|(column, value)| (column.set)(&mut run, value));
    run
}

impl Spool {
    /// It makes its file when the first batch comes.
    pub fn new() -> Self {
        Self(None)
    }

    pub fn push(&mut self, runs: &[Run]) -> Result<()> {
        let file = match &mut self.0 {
            Some(file) => file,
            None => self
                .0
                .insert(BufWriter::new(tempfile::tempfile().map_err(failed)?)),
        };
        serde_json::to_writer(&mut *file, &runs.iter().map(values).collect_vec())
            .map_err(failed)?;
        file.write_all(b"\n").map_err(failed)
    }

    pub fn into_batches(self) -> Result<impl Iterator<Item = Result<Vec<Run>>>> {
        let mut file = self
            .0
            .map(BufWriter::into_inner)
            .transpose()
            .map_err(failed)?;
        file.as_mut()
            .map(File::rewind)
            .transpose()
            .map_err(failed)?;
        let batch = |line: std::io::Result<String>| {
            let rows: Vec<Vec<Value>> =
                serde_json::from_str(&line.map_err(failed)?).map_err(failed)?;
            Ok(rows.into_iter().map(run).collect())
        };
        Ok(file
            .into_iter()
            .flat_map(|file| BufReader::new(file).lines())
            .map(batch))
    }
}
