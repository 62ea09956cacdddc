//! Which partitions a job may be sent to. With `EnforcePartLimits=NO`, Slurm would accept one that can never start.
//! It knows nothing of a job's speed.

use std::sync::LazyLock;

use regex::Regex;

use crate::{
    model::{
        Reason,
        site::{Node, NodeExclusion, Offer, Partition, SiteListing, SiteSpelling, UsualRequest},
    },
    schedulers::names::pattern,
};

/// Slurm's JSON does not say which partitions pre-empt, and scontrol never says it of a QOS. Their names often do.
static PREEMPTING: LazyLock<Regex> = LazyLock::new(|| {
    pattern("(?i)preempt|scaveng|backfill|requeue|killable|ckpt|standby|opportun|spot|(^|[-_])low")
});

pub(super) fn sounds_preempting(name: &str) -> bool {
    PREEMPTING.is_match(name)
}

/// Whether a partition's jobs can be pre-empted by those of another partition of the same node.
fn gives_way(partition: &Partition, node: &Node, listing: &SiteListing) -> bool {
    let mut others = node
        .partitions
        .iter()
        .filter_map(|name| listing.partitions.get(name));
    partition.preempts == Some(true) && others.any(|other| other.tier > partition.tier)
}

/// Whether any job may go to this partition of a node, and stay there. An unlisted partition is judged by its name.
fn is_open(name: &String, node: &Node, listing: &SiteListing, spelling: &SiteSpelling) -> bool {
    let is_named_by_operator = spelling.partitions.values().any(|named| named == name);
    if is_named_by_operator {
        return true;
    }
    if sounds_preempting(name) {
        return false;
    }
    match listing.partitions.get(name) {
        Some(partition) => partition.is_open_to_all() && !gives_way(partition, node, listing),
        None => true,
    }
}

/// A node's open partitions or, if it has none, all of them.
pub(super) fn reached_by(
    node: &Node,
    listing: &SiteListing,
    spelling: &SiteSpelling,
) -> Vec<String> {
    let open: Vec<_> = node
        .partitions
        .iter()
        .filter(|name| is_open(name, node, listing, spelling))
        .cloned()
        .collect();
    let mut names = if open.is_empty() {
        node.partitions.clone()
    } else {
        open
    };
    names.sort();
    names
}

/// Marks a node as kept for others if none of its partitions is open, and as out of service if all of them are.
pub(super) fn judge_node(node: &mut Node, listing: &SiteListing, spelling: &SiteSpelling) {
    let is_closed = !node
        .partitions
        .iter()
        .any(|name| is_open(name, node, listing, spelling));
    node.kept_for = if is_closed {
        Some(NodeExclusion::ClosedPartitions)
    } else {
        None
    };
    node.is_out |= node.partitions.iter().all(|name| {
        listing
            .partitions
            .get(name)
            .is_some_and(|partition| partition.is_out)
    });
}

/// Whether a job would newly be pre-empted there, or would pre-empt others.
/// A partition that does not say whether it pre-empts is taken to do so by its tier.
pub(super) fn changes_preemption(new: &Partition, own: &Partition) -> bool {
    let may_preempt = new.preempts != Some(false) || own.preempts != Some(false);
    (new.preempts == Some(true) && own.preempts == Some(false))
        || (may_preempt && new.tier != own.tier)
}

/// What a job with one GPU of this type is billed. Without weights, Slurm bills its CPUs.
/// A job whose CPUs are not known counts as one CPU, and unknown RAM as none.
pub(super) fn bill(partition: &Partition, job: &UsualRequest, gres_type: &str) -> f64 {
    let cpus = job.cpus.unwrap_or(1.0);
    if partition.billing.is_empty() {
        return cpus;
    }
    let weight = |tres: &str| partition.billing.get(tres).copied().unwrap_or(0.0);
    let of_gpu = weight("gres/gpu") + weight(&format!("gres/gpu:{}", gres_type.to_lowercase()));
    weight("cpu") * cpus + weight("mem") * job.host_memory_mib.unwrap_or(0.0) + of_gpu
}

/// A partition's limits, lowered to what the offer's largest node has.
pub(super) fn within(partition: &Partition, offer: &Offer) -> Partition {
    let least_known =
        |limit: Option<f64>, has: Option<f64>| limit.into_iter().chain(has).reduce(f64::min);
    Partition {
        max_cpus: least_known(partition.max_cpus, offer.cpus),
        max_memory_mib: least_known(partition.max_memory_mib, offer.host_memory_mib),
        ..partition.clone()
    }
}

/// Why a partition would not take a job of any size. A job that has run there has shown that it may enter.
pub(super) fn reason_to_refuse(
    partition: &Partition,
    job: &UsualRequest,
    has_run_there: bool,
) -> Option<Reason> {
    if partition.is_out {
        return Some(Reason::PartitionIsDown);
    }
    if partition.gives_whole_nodes {
        return Some(Reason::PartitionGivesWholeNodes);
    }
    // The records do not say which groups an owner is in, so a partition for some groups admits nobody new.
    let is_admitted =
        partition.accounts.admits(job.account.as_deref()) && partition.groups.allowed.is_empty();
    if !has_run_there && !is_admitted {
        return Some(Reason::PartitionIsRestricted);
    }
    None
}

/// The limit that a job asks for more than. An amount or a limit that is not known rules nothing out.
pub(super) fn exceeded_limit(partition: &Partition, job: &UsualRequest) -> Option<Reason> {
    if let Some(asked_s) = job.time_limit_s
        && let Some(most_s) = partition.max_time_s
        && asked_s > most_s
    {
        return Some(Reason::AsksTooMuchTime { asked_s, most_s });
    }
    if let Some(reason) = job.too_large_for(partition.max_cpus, most_ram_mib(partition)) {
        return Some(reason);
    }
    if let Some(default) = partition.default_cpus_per_gpu
        && let Some(most) = partition.max_cpus
        && default > most
    {
        return Some(Reason::DefaultCpusTooMany);
    }
    None
}

/// The most RAM that a job can have in a partition. Under MaxMemPerCPU, Slurm gives a job a CPU for each such amount,
/// so the limit on CPUs limits RAM too. None if neither limit is known.
fn most_ram_mib(partition: &Partition) -> Option<f64> {
    let by_cpus = match (partition.max_cpus, partition.max_memory_per_cpu_mib) {
        (Some(cpus), Some(mib_per_cpu)) => Some(cpus.floor() * mib_per_cpu),
        _ => None,
    };
    [partition.max_memory_mib, by_cpus]
        .into_iter()
        .flatten()
        .reduce(f64::min)
}
