//! Where runs come from and where they are kept.

mod combine;
pub(crate) mod formats;
mod merge;
mod store;

pub(crate) use combine::combined;
pub(crate) use merge::identity;
pub(crate) use store::{Added, Store, WorkloadSummary};
