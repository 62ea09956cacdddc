//! The rules of a partition that migtune cannot hold a job against. A policy changes a job's partition only where these
//! are the same in both. It knows nothing of any one job.

use crate::model::{Reason, site::Partition};

/// The key under which a renewal adds, to a partition's record, a hash of the associations that name the partition.
pub(crate) const ASSOCIATIONS: &str = "Associations";

/// Each job is held against these, by `partitions` and by the Lua module.
const CHECKED: [&str; 18] = [
    "AllowAccounts",
    "AllowGroups",
    "AllowQos",
    "DenyQos",
    "Default",
    "DefaultTime",
    "MaxTime",
    "MinNodes",
    "MaxNodes",
    "MaxCPUsPerNode",
    "MaxMemPerCPU",
    "MaxMemPerNode",
    "PreemptMode",
    "PriorityTier",
    "ReqResv",
    "RootOnly",
    "State",
    "TRESBillingWeights",
];

/// These neither refuse a job that asks for one node, nor change what it gets.
const HARMLESS: [&str; 16] = [
    "PartitionName",
    "Nodes",
    "NodeSets",
    "TotalCPUs",
    "TotalNodes",
    "TRES",
    "Alternate",
    "GraceTime",
    "Hidden",
    "LLN",
    "PriorityJobFactor",
    "Topology",
    "PowerDownOnIdle",
    "ResumeTimeout",
    "SuspendTime",
    "SuspendTimeout",
];

/// The other keys that Slurm prints up to 26.05, so that a message can name them.
const NAMED: [&str; 16] = [
    "AllocNodes",
    ASSOCIATIONS,
    "CpuBind",
    "DefMemPerCPU",
    "DefMemPerNode",
    "DenyAccounts",
    "DisableRootJobs",
    "Exclusive",
    "ExclusiveTopo",
    "ExclusiveUser",
    "JobDefaults",
    "MaxCPUsPerSocket",
    "OverSubscribe",
    "OverTimeLimit",
    "QoS",
    "SelectTypeParameters",
];

/// Whether a setting is in force, and is neither checked nor known to be harmless.
pub(super) fn is_other_rule(key: &str, value: &str) -> bool {
    let is_off = ["NO", "0"].contains(&value);
    !is_off && !CHECKED.contains(&key) && !HARMLESS.contains(&key)
}

/// Returns the first rule by which `new` differs from a job's `own` partition in a way that migtune cannot judge. A
/// partition that is not listed is taken to have no rules. Even leaving a rule behind counts: the job would escape it, and
/// might not start once its request is given back.
pub(super) fn unjudged_difference(own: Option<&Partition>, new: &Partition) -> Option<Reason> {
    let own_keys = own.into_iter().flat_map(|own| own.other_rules.keys());
    let differing = new.other_rules.keys().chain(own_keys).find(|key| {
        let own_value = own.and_then(|own| own.other_rules.get(*key));
        own_value != new.other_rules.get(*key)
    })?;
    let key = NAMED.into_iter().find(|named| named == differing);
    Some(Reason::PartitionHasOtherRule { key })
}
