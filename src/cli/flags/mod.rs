//! Groups of flags that several subcommands share.
//!
//! Each group turns into the plain settings of the module that it is for, and does not know which subcommand has it.

pub(crate) mod benchmark;
pub(crate) mod dialect;
pub(crate) mod hosts;
pub(crate) mod node;
mod overrides;
pub(crate) mod prometheus;
pub(super) mod server;
pub(crate) mod site;
pub(crate) mod tls;
