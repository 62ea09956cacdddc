//! Where runs come from and where they are kept.

mod combine;
mod families;
mod impossible;
pub(crate) mod input;
mod merge;
mod packed;
mod repeats;
mod runs;
mod spool;
mod store;
mod zeros;

pub(crate) use combine::combined;
pub(crate) use merge::{identity, merged};
pub(crate) use runs::{Group, Runs};
pub(crate) use spool::Spool;
pub(crate) use store::{Added, Cursor, Extent, Store, WorkloadSummary};
