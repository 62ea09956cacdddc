//! Which partitions a job may be sent to. With `EnforcePartLimits=NO`, Slurm would accept one that can never start.

use std::sync::LazyLock;

use regex::Regex;

use crate::{
    model::site::{Listing, Node, Offer, Partition, Spelling, UsualRequest},
    schedulers::names::pattern,
};

/// Slurm's JSON does not say which partitions pre-empt, and scontrol never says it of a QOS. Their names often do.
static PREEMPTING: LazyLock<Regex> = LazyLock::new(|| {
    pattern("(?i)preempt|scaveng|backfill|requeue|killable|ckpt|standby|opportun|spot|(^|[-_])low")
});

pub(super) fn sounds_preempting(name: &str) -> bool {
    PREEMPTING.is_match(name)
}

/// Whether any job may go to this partition of a node, and stay there.
fn is_open(name: &String, node: &Node, listing: &Listing, spelling: &Spelling) -> bool {
    let listed = |name: &String| listing.partitions.get(name);
    let gives_way = |partition: &Partition| {
        partition.preempts == Some(true)
            && node
                .partitions
                .iter()
                .filter_map(listed)
                .any(|other| other.tier > partition.tier)
    };
    let is_for_all =
        listed(name).is_none_or(|partition| partition.is_open_to_all() && !gives_way(partition));
    spelling.partitions.values().any(|named| named == name)
        || (is_for_all && !sounds_preempting(name))
}

/// Its open partitions or, if it has none, all of them.
pub(super) fn reached_by(node: &Node, listing: &Listing, spelling: &Spelling) -> Vec<String> {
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

pub(super) fn judge_node(node: &mut Node, listing: &Listing, spelling: &Spelling) {
    let is_closed = !node
        .partitions
        .iter()
        .any(|name| is_open(name, node, listing, spelling));
    node.kept_for =
        is_closed.then_some("kept for some accounts or groups, or for jobs that can be pre-empted");
    node.is_out |= node.partitions.iter().all(|name| {
        listing
            .partitions
            .get(name)
            .is_some_and(|partition| partition.is_out)
    });
}

/// Whether a job would newly be pre-empted there, or would pre-empt others.
pub(super) fn changes_preemption(new: &Partition, own: &Partition) -> bool {
    let may_preempt = new.preempts != Some(false) || own.preempts != Some(false);
    (new.preempts == Some(true) && own.preempts == Some(false))
        || (may_preempt && new.tier != own.tier)
}

/// What a job with one GPU of this type is billed. Without weights, Slurm bills its CPUs.
pub(super) fn bill(partition: &Partition, job: &UsualRequest, kind: &str) -> f64 {
    let (weight, cpus) = (
        |tres: &str| partition.billing.get(tres).copied().unwrap_or(0.0),
        job.cpus.unwrap_or(1.0),
    );
    if partition.billing.is_empty() {
        return cpus;
    }
    let of_gpu = weight("gres/gpu") + weight(&format!("gres/gpu:{}", kind.to_lowercase()));
    weight("cpu") * cpus + weight("mem") * job.host_memory_mib.unwrap_or(0.0) + of_gpu
}

/// A partition's limits, lowered to what the offer's largest node has.
pub(super) fn within(partition: &Partition, offer: &Offer) -> Partition {
    let least =
        |limit: Option<f64>, has: Option<f64>| limit.into_iter().chain(has).reduce(f64::min);
    Partition {
        max_cpus: least(partition.max_cpus, offer.cpus),
        max_memory_mib: least(partition.max_memory_mib, offer.host_memory_mib),
        ..partition.clone()
    }
}

/// The limit that would keep a job from starting. One that has run in a partition has shown that it may.
pub(super) fn refusal(
    limits: &Partition,
    job: &UsualRequest,
    is_own: bool,
) -> Option<&'static str> {
    let exceeds = |asked: Option<f64>, limit: Option<f64>| limit.is_some() && asked > limit;
    let cpus_for_memory = job
        .host_memory_mib
        .zip(limits.max_memory_per_cpu_mib)
        .map(|(mib, each)| (mib / each).ceil());
    let cpus = [job.cpus, cpus_for_memory, limits.default_cpus_per_gpu]
        .into_iter()
        .flatten()
        .reduce(f64::max);
    let may_enter = is_own
        || (limits.accounts.admits(job.account.as_deref()) && limits.groups.allowed.is_empty());
    let rules = [
        (limits.is_out, "its partition takes no jobs now"),
        (
            limits.gives_whole_nodes,
            "a job takes a whole node in its partition, or must take several",
        ),
        (
            !may_enter,
            "its partition is only for some accounts or groups",
        ),
        (
            exceeds(job.time_limit_s, limits.max_time_s),
            "its partition's time limit is shorter than this job's",
        ),
        (
            exceeds(cpus, limits.max_cpus),
            "this job asks for more CPUs than it could have there",
        ),
        (
            exceeds(job.host_memory_mib, limits.max_memory_mib),
            "this job asks for more RAM than it could have there",
        ),
    ];
    rules
        .into_iter()
        .find(|(holds, _)| *holds)
        .map(|(_, why)| why)
}
