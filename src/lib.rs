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
//!
//! [`recommend_runs`] takes typed runs instead, and [`plan`] cuts GPUs for a demand.

#![deny(unsafe_code)]
#![warn(missing_docs)]

mod advisor;
mod cli;
mod daemon;
mod decision;
mod error;
mod exporter;
mod formats;
mod geometry;
mod hardware;
mod history;
mod library;
mod model;
mod pages;
mod prometheus;
mod recorder;
mod renewal;
mod report;
mod schedulers;
mod server;
mod telemetry;
mod text;
mod tuning;
mod usage;

pub use advisor::Query;
pub use cli::main;
pub use error::Error;
pub use library::{RunRecord, plan, recommend, recommend_runs};
pub use model::{
    codes::{Basis, Memory, Metric, Origin, Verdict},
    kind::Kind,
    limit::Limit,
    plan::{Plan, PlannedGpu, PlannedInstance, PlannedNode},
    request::Request,
    run::Outcome,
};
pub use report::{
    Recommendation, Report, Savings, ShownCandidate as Candidate, ShownReason as Reason,
};
