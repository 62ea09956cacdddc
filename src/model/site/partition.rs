//! A Slurm partition's limits, and who may use it. This module does not read Slurm's listing, or choose among
//! partitions.

use std::collections::BTreeMap;

use serde::Serialize;

/// A limit that is null is not set.
#[derive(Debug, Clone, Default, Serialize, utoipa::ToSchema)]
pub(crate) struct Partition {
    /// Whether a job that names no partition goes there.
    pub is_default: bool,
    /// Whether it is down, drained or inactive, or takes only root's jobs or those of a reservation.
    pub is_out: bool,
    /// Whether a job takes a whole node there, or must take several.
    pub gives_whole_nodes: bool,
    /// The longest time limit that a job may have.
    pub max_time_s: Option<f64>,
    /// The most CPUs that jobs may have on one node.
    pub max_cpus: Option<f64>,
    /// The most RAM that a job may have on one node.
    pub max_memory_mib: Option<f64>,
    /// The most RAM for each CPU.
    pub max_memory_per_cpu_mib: Option<f64>,
    /// The CPUs that a job gets for each GPU, unless it asks for a number.
    pub default_cpus_per_gpu: Option<f64>,
    /// Which accounts may use it.
    pub accounts: AccessList,
    /// Which Unix groups may use it.
    pub groups: AccessList,
    /// Which QOS a job may have there.
    pub qos: AccessList,
    /// Whether its jobs can be pre-empted. Null where the listing does not say.
    pub preempts: Option<bool>,
    /// Its PriorityTier.
    pub tier: u32,
    /// By TRES. Memory's is for each MiB.
    pub billing: BTreeMap<String, f64>,
    /// Its limits and defaults as slurm.conf has them, such as `MaxTime=1-00:00:00`.
    #[serde(skip)]
    pub settings: Vec<String>,
    /// Each setting that is in force, and that no field above stands for. By its key in the listing.
    #[serde(skip)]
    pub other_rules: BTreeMap<String, String>,
}

/// An empty list of those that are allowed allows all.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, utoipa::ToSchema)]
#[schema(as = Names)]
pub(crate) struct AccessList {
    /// The only names that may use the partition. Empty allows all.
    pub allowed: Vec<String>,
    /// The names that may not use the partition.
    pub denied: Vec<String>,
}

impl AccessList {
    /// Whether the name may use the partition. An unknown name is on neither list, so it passes unless only some are
    /// allowed.
    pub fn admits(&self, name: Option<&str>) -> bool {
        let is_in = |list: &[String]| {
            name.is_some_and(|name| list.iter().any(|listed| listed.eq_ignore_ascii_case(name)))
        };
        if self.allowed.is_empty() {
            !is_in(&self.denied)
        } else {
            is_in(&self.allowed)
        }
    }
}

impl Partition {
    /// Whether the partition is not kept for certain accounts or groups. It may still deny some.
    pub fn is_open_to_all(&self) -> bool {
        self.accounts.allowed.is_empty() && self.groups.allowed.is_empty()
    }
}
