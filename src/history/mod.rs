//! Where runs come from and where they are kept.

mod backfill;
mod combine;
pub(crate) mod formats;
mod merge;
mod recorder;
mod spool;
mod store;

pub(crate) use backfill::Backfill;
pub(crate) use combine::combined;
pub(crate) use merge::identity;
pub(crate) use recorder::{Recorder, Sample, Usage, fleet::fleet};
pub(crate) use spool::Spool;
pub(crate) use store::{Added, Cursor, Store, WorkloadSummary};
