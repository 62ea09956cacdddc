//! What the results of serving benchmarks share. None says which GPU it ran on.

use super::cells::{Fault, RunBuilder};
use crate::{
    error::Result,
    model::{Run, run::COLUMNS},
};

/// What a benchmark's file does not say.
#[derive(Debug, Clone, Default)]
pub(crate) struct BenchmarkSetup {
    pub profile: Option<String>,
    /// The workload that it measured.
    pub name: Option<String>,
    /// Which statistic of latency to use, such as `p95`.
    pub latency: Option<String>,
    /// Whether latency is the time to the first token.
    pub first_token: bool,
    pub request_batch_size: Option<u16>,
}

/// One load level. Requests in flight are what a server batches, so they stand for the batch size.
pub(crate) struct Level<'a> {
    pub(crate) workload: &'a str,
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

impl BenchmarkSetup {
    pub(crate) fn statistic(&self) -> &str {
        self.latency.as_deref().unwrap_or("p95")
    }

    pub(crate) fn run(&self, level: &Level, builder: &mut RunBuilder) -> Result<Run, Fault> {
        let own_profile = level
            .cells
            .iter()
            .find(|(name, _)| *name == "profile")
            .map(|(_, text)| *text);
        let profile = own_profile.or(self.profile.as_deref()).ok_or((
            "profile",
            "a benchmark does not say what it ran on; give --profile and --gpu to `recommend` or `import`".into(),
        ))?;
        let items = level
            .items
            .or(self.request_batch_size.map(f64::from))
            .filter(|size| *size > 1.0);
        let [in_flight, rate, items] = [level.in_flight, level.rate, items]
            .map(|number| number.map(|number| number.to_string()).unwrap_or_default());
        let [throughput, latency] =
            [level.throughput, level.latency_ms].map(|number| number.to_string());
        let workload = self.name.as_deref().unwrap_or(level.workload);
        let cells = [
            ("workload", workload),
            ("profile", profile),
            ("batch_size", &in_flight),
            ("request_rate", &rate),
            ("request_batch_size", &items),
            ("throughput", &throughput),
            ("latency_ms", &latency),
        ];
        let mut run = Run::default();
        for (column, text) in cells
            .into_iter()
            .chain(level.cells.iter().copied())
            .filter_map(|(name, text)| {
                Some((COLUMNS.iter().find(|column| column.name == name)?, text))
            })
        {
            builder.set(&mut run, column, text)?;
        }
        builder.finish(&mut run).map(|()| run)
    }
}
