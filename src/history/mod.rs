//! Where runs come from and where they are kept.

mod combine;
pub(crate) mod input;
mod merge;
mod spool;
mod store;
pub(crate) mod zeros;

pub(crate) use combine::combined;
pub(crate) use merge::identity;

pub(crate) use spool::Spool;
pub(crate) use store::{Added, Cursor, Store, WorkloadSummary};
