//! Where runs come from and where they are kept: reading inputs, merging rows into runs, grouping names into workloads,
//! and the store. Nothing here knows of targets, advice or decisions.

mod combine;
mod grouping;
mod identity;
mod impossible;
pub(crate) mod input;
mod join;
mod merge;
mod named;
mod packed;
mod repeats;
mod runs;
mod spool;
mod store;
mod workload;
mod zeros;

pub(crate) use combine::combined;
pub(crate) use grouping::{group, stay_together};
pub(crate) use identity::identity;
pub(crate) use merge::merged;
pub(crate) use named::NamedRuns;
pub(crate) use runs::Runs;
pub(crate) use spool::Spool;
pub(crate) use store::{HistoryContents, ImportCounts, RecorderCursor, Store};
pub(crate) use workload::{Workload, WorkloadSummary};
