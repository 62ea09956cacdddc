//! Finds the smallest NVIDIA MIG profile that meets each job's time target.
//!
//! ```
//! let runs = "workload,gpu,profile,duration_s,sm_active,memory_used_mib\n\
//!             embed,A100-40GB,full,3600,0.05,3000\n";
//! let mut query = migtune::Query::default();
//! query.max_duration_s = Some(7200.0);
//!
//! let report = migtune::recommend(runs.as_bytes(), &query)?;
//! assert_eq!(report.recommendations[0].profile.as_deref(), Some("1g.5gb"));
//! # Ok::<(), migtune::Error>(())
//! ```

#![deny(unsafe_code)]
#![warn(missing_docs)]

mod advisor;
mod cli;
mod daemon;
mod error;
mod exporter;
mod formats;
mod geometry;
mod hardware;
mod history;
mod model;
mod pages;
mod prometheus;
mod recorder;
mod schedulers;
mod server;
mod telemetry;
mod text;
mod tuning;

pub use advisor::{Query, Report};
pub use cli::main;
pub use error::Error;
pub use tuning::report::{Basis, Candidate, Memory, Metric, Reason, Recommendation, Verdict};

/// Advises on a table of runs, in any format that `migtune recommend` reads.
pub fn recommend(runs: impl std::io::Read, query: &Query) -> Result<Report, Error> {
    let advisor = advisor::Advisor::default();
    let runs = formats::read("runs", runs, advisor.context(query.gpu.as_deref()))?;
    advisor.recommend(&history::combined(vec![runs]), query)
}
