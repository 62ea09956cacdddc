//! Keeps runs on disk until a long import can add them all at once.

use std::{
    fs::File,
    io::{Read, Seek, SeekFrom},
    ops::Range,
};

use crate::{
    error::{Error, Result},
    formats::{self, Context},
    model::Run,
};

#[derive(Default)]
pub(crate) struct Spool {
    file: Option<File>,
    batches: Vec<Range<u64>>,
}

fn failed(cause: std::io::Error) -> Error {
    Error::io("temporary file", cause)
}

impl Spool {
    pub fn push(&mut self, runs: &[Run]) -> Result<()> {
        let file = self.file.take().map_or_else(tempfile::tempfile, Ok).map_err(failed)?;
        let file = self.file.insert(file);
        formats::write_csv(&*file, runs).map_err(failed)?;
        self.batches.push(self.batches.last().map_or(0, |last| last.end)..file.stream_position().map_err(failed)?);
        Ok(())
    }

    pub fn batches(&self, context: Context<'_>) -> impl Iterator<Item = Result<Vec<Run>>> {
        self.file.iter().flat_map(|file| self.batches.iter().map(move |batch| (file, batch))).map(
            move |(mut file, batch)| {
                file.seek(SeekFrom::Start(batch.start)).map_err(failed)?;
                formats::read("recorded runs", file.take(batch.end - batch.start), context)
            },
        )
    }
}
