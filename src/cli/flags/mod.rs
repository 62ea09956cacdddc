//! Groups of flags that several subcommands share. Each turns into the plain settings of the module that it is for.

pub(crate) mod benchmark;
pub(crate) mod dialect;
pub(crate) mod hosts;
pub(crate) mod node;
mod overrides;
pub(crate) mod prometheus;
pub(crate) mod site;
pub(crate) mod tls;
