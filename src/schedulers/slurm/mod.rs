//! Slurm.

pub(crate) mod gres;
pub(crate) mod mapping;
pub(crate) mod process;
pub(crate) mod sacct;
