//! Turns one load level of a serving benchmark into a run. No benchmark says which GPU it ran on, so flags supply that.
//! This module knows no benchmark's file format.

use super::{
    cells::{ColumnFault, RunBuilder},
    columns,
};
use crate::model::Run;

/// What the user's flags say of a benchmark, because its file does not.
#[derive(Debug, Clone, Default)]
pub(crate) struct BenchmarkSetup {
    pub profile: Option<String>,
    /// The workload that was measured.
    pub name: Option<String>,
    /// Which statistic of latency to use, such as `p95`.
    pub latency: Option<String>,
    /// Whether latency is the time to the first token.
    pub first_token: bool,
    pub request_batch_size: Option<u16>,
}

/// What a benchmark measured at one load.
pub(crate) struct LoadLevel<'a> {
    pub(crate) workload: &'a str,
    /// Requests in flight are what a server batches, so they stand for the batch size.
    pub(crate) in_flight: Option<f64>,
    /// Requests offered per second.
    pub(crate) rate: Option<f64>,
    pub(crate) throughput: f64,
    pub(crate) latency_ms: f64,
    /// The items in each request, in place of the flag's.
    pub(crate) items: Option<f64>,
    /// Further columns of the run, by name. They outrank the flags.
    pub(crate) cells: Vec<(&'a str, &'a str)>,
}

/// An unknown number is an empty cell.
fn cell_text(number: Option<f64>) -> String {
    match number {
        Some(number) => number.to_string(),
        None => String::new(),
    }
}

impl BenchmarkSetup {
    /// The statistic of latency to use.
    pub(crate) fn statistic(&self) -> &str {
        self.latency.as_deref().unwrap_or("p95")
    }

    /// The items in each request: the file's own figure, or else the flag's. None if neither gives one.
    pub(crate) fn items_per_request(&self, in_file: Option<f64>) -> Option<f64> {
        in_file.or(self.request_batch_size.map(f64::from))
    }

    /// The profile that the level names, or else the flag's.
    fn profile_of<'a>(&'a self, level: &'a LoadLevel) -> Result<&'a str, ColumnFault> {
        if let Some((_, profile)) = level.cells.iter().find(|(name, _)| *name == "profile") {
            return Ok(profile);
        }
        let cause = "a benchmark does not say what it ran on; give --profile and --gpu to `recommend` or `import`";
        self.profile
            .as_deref()
            .ok_or_else(|| ColumnFault::new("profile", cause))
    }

    /// The level goes through `builder` as text, so that it gets the same checks as a row of a table.
    pub(crate) fn run(
        &self,
        level: &LoadLevel,
        builder: &mut RunBuilder,
    ) -> Result<Run, ColumnFault> {
        let several_items = self
            .items_per_request(level.items)
            .filter(|items| *items > 1.0);
        let cells = [
            ("workload", self.name.as_deref().unwrap_or(level.workload)),
            ("profile", self.profile_of(level)?),
            ("batch_size", &cell_text(level.in_flight)),
            ("request_rate", &cell_text(level.rate)),
            ("request_batch_size", &cell_text(several_items)),
            ("throughput", &level.throughput.to_string()),
            ("latency_ms", &level.latency_ms.to_string()),
        ];
        let mut run = Run::default();
        for (name, text) in cells.iter().chain(&level.cells) {
            if let Some(column) = columns::named(name) {
                builder.set(&mut run, column, text)?;
            }
        }
        builder.finish(&mut run)?;
        Ok(run)
    }
}
