//! All that is particular to a scheduler, one to a folder.

pub(crate) mod attribution;
pub(crate) mod cgroup;
pub(crate) mod device_ids;
pub(crate) mod htcondor;
pub(crate) mod kubernetes;
pub(crate) mod process;
pub(crate) mod requests;
pub(crate) mod slurm;
