//! HTCondor.

pub(crate) mod history;
pub(crate) mod process;
