//! What a site offers, and the way from a job to it.

use std::collections::{BTreeMap, BTreeSet};

use arcstr::ArcStr;

use super::{Partition, ResourceKind, Taint};

/// Devices of one GPU model and profile that a job asks for in one way.
#[derive(Debug, Clone, Default)]
pub(crate) struct Offer {
    pub resource_kind: ResourceKind,
    pub ask: String,
    pub gpu: Option<String>,
    pub profile: Option<String>,
    pub place: Place,
    pub count: usize,
    pub healthy: usize,
    pub nodes: usize,
    /// The partitions or node pools that hold any of it, and those that hold all of it.
    pub partitions: BTreeSet<String>,
    pub partitions_of_all: BTreeSet<String>,
    /// The labels that all its nodes have, and those that any has.
    pub labels: BTreeMap<String, String>,
    pub labels_of_any: BTreeSet<(String, String)>,
    pub taints: Vec<Taint>,
    /// The most that one of its nodes has.
    pub cpus: Option<f64>,
    pub host_memory_mib: Option<f64>,
    pub memory_mib: Option<u32>,
    pub has_one_profile: bool,
    pub kept_for: Option<&'static str>,
    pub note: Option<String>,
    pub is_unsettled: bool,
    pub names_no_model: bool,
}

/// Nodes that the same jobs can reach. Each GPU model numbers its own places.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Place {
    pub number: usize,
    /// The first place that it overlaps. Jobs that ask for a whole GPU spread over all such places.
    pub first_shared: usize,
}

impl Place {
    /// Which of a profile's queues it serves.
    pub fn queue(self, is_whole: bool) -> usize {
        if is_whole {
            self.first_shared
        } else {
            self.number
        }
    }
}

/// How a workload's jobs have lately been submitted. Each amount is the most that one job asked for.
#[derive(Debug, Clone, Default)]
pub(crate) struct UsualRequest {
    pub account: Option<ArcStr>,
    /// The partition and the QOS that its owner chose, and the node that this gave it.
    pub partition: Option<ArcStr>,
    pub qos: Option<ArcStr>,
    pub node: Option<ArcStr>,
    pub time_limit_s: Option<f64>,
    pub cpus: Option<f64>,
    pub host_memory_mib: Option<f64>,
}

/// All that one workload's jobs must say to get one offer.
#[derive(Debug, Clone, Default)]
pub(crate) struct Route {
    pub resource_kind: ResourceKind,
    pub ask: String,
    pub partition: Option<String>,
    /// The partition that its jobs are submitted to today.
    pub from_partition: Option<String>,
    /// A QOS, where the partition does not take the job's own.
    pub qos: Option<String>,
    /// Each label that a node must have, with the values that will do.
    pub selector: Vec<(String, Vec<String>)>,
    pub tolerations: Vec<Taint>,
    /// What a policy checks each job against: the partition's limits within the nodes' size, and the nodes' labels.
    pub limits: Partition,
    pub labels: BTreeMap<String, String>,
    /// Its namespace's, for that resource.
    pub quota: Option<super::Quota>,
    /// Why its jobs would never start there.
    pub barred: Option<&'static str>,
    /// What is not sure about it, so that no policy may take it.
    pub doubt: Option<&'static str>,
}

impl Offer {
    pub fn queue(&self) -> usize {
        self.place.queue(self.has(crate::hardware::FULL))
    }

    pub fn has(&self, profile: &str) -> bool {
        self.profile.as_deref() == Some(profile)
    }

    /// What the listing leaves open about it, and the flag that settles that.
    pub fn open_question(&self) -> Option<String> {
        if !self.is_unsettled {
            return None;
        }
        let name = if self.ask.is_empty() {
            "untyped GPUs"
        } else {
            &self.ask
        };
        Some(format!("{name}: {}", self.note.as_ref()?))
    }

    pub fn is_like(&self, other: &Self) -> bool {
        (&self.gpu, &self.profile) == (&other.gpu, &other.profile)
    }

    /// Of `keys`, the labels that keep a job off all `rivals`. Also returns whether they are enough.
    pub fn labels_against<'a>(
        &self,
        mut rivals: Vec<&Self>,
        keys: impl Iterator<Item = &'a str>,
    ) -> (Vec<(String, String)>, bool) {
        let mut chosen = Vec::new();
        for label in keys.filter_map(|key| Some((key.to_string(), self.labels.get(key)?.clone()))) {
            let before = rivals.len();
            rivals.retain(|rival| rival.labels_of_any.contains(&label));
            chosen.extend((rivals.len() < before).then_some(label));
        }
        (chosen, rivals.is_empty())
    }
}

impl UsualRequest {
    pub fn fit_on(&self, offer: &Offer) -> bool {
        let is_within = |asked: Option<f64>, has: Option<f64>| has.is_none() || asked <= has;
        is_within(self.cpus, offer.cpus) && is_within(self.host_memory_mib, offer.host_memory_mib)
    }
}
