//! What a site offers, and what a job must say to get an offer. It knows no one scheduler's rules.

use std::collections::{BTreeMap, BTreeSet};

use arcstr::ArcStr;

use super::{NodeExclusion, Partition, ResourceKind, SettlingFlag, Taint};
use crate::{
    hardware::{Gpu, ProfileId},
    model::Reason,
};

/// Devices of one GPU model and profile that a job asks for in one way.
#[derive(Debug, Clone, Default)]
pub(crate) struct Offer {
    pub resource_kind: ResourceKind,
    /// The GRES type (empty if untyped), the resource's name or the device class.
    pub ask: String,
    /// The model and the profile are None where the listing does not settle them.
    pub gpu: Option<String>,
    pub profile: Option<String>,
    pub place: Place,
    /// All the devices, and those of them that take jobs now.
    pub count: usize,
    pub healthy: usize,
    pub nodes: usize,
    /// The partitions or node pools that hold any of the devices, and those that hold all of them.
    pub partitions: BTreeSet<String>,
    pub partitions_of_all: BTreeSet<String>,
    /// The labels that all the offer's nodes have, and those that any has.
    pub labels: BTreeMap<String, String>,
    pub labels_of_any: BTreeSet<(String, String)>,
    pub taints: Vec<Taint>,
    /// The most that one of the offer's nodes has.
    pub cpus: Option<f64>,
    pub host_memory_mib: Option<f64>,
    pub memory_mib: Option<u32>,
    pub has_one_profile: bool,
    /// Whether the devices are made when a job asks for one, from GPUs that other offers draw on too.
    pub is_cut_on_demand: bool,
    pub kept_for: Option<NodeExclusion>,
    pub note: Option<String>,
    pub is_unsettled: bool,
    pub settled_by: Option<Box<SettlingFlag>>,
    pub names_no_model: bool,
}

/// Nodes that the same jobs can reach. Each GPU model numbers its own places.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Place {
    pub number: usize,
    /// The first place that shares nodes with this one. Jobs that ask for a whole GPU spread over all such places.
    pub first_shared: usize,
}

impl Place {
    /// Returns the number of the queue that this place's whole GPUs serve. Places that share nodes have the same one.
    pub fn whole_gpu_queue(self) -> usize {
        self.first_shared
    }

    /// Returns the number of the queue that one of this place's devices serves. Slices serve the place's own queue.
    pub fn queue_of_device(self, is_whole_gpu: bool) -> usize {
        if is_whole_gpu {
            self.whole_gpu_queue()
        } else {
            self.number
        }
    }
}

/// How a workload's jobs have lately been submitted. Each amount is the most that one job asked for.
#[derive(Debug, Clone, Default)]
pub(crate) struct UsualRequest {
    pub account: Option<ArcStr>,
    /// The partition and the QOS that the owner chose, and the node that the latest job got.
    pub partition: Option<ArcStr>,
    pub qos: Option<ArcStr>,
    pub node: Option<ArcStr>,
    pub time_limit_s: Option<f64>,
    /// The length of the longest of those jobs.
    pub longest_run_s: Option<f64>,
    pub cpus: Option<f64>,
    pub host_memory_mib: Option<f64>,
}

/// All that one workload's jobs must say to get one offer.
#[derive(Debug, Clone, Default)]
pub(crate) struct Route {
    pub resource_kind: ResourceKind,
    pub ask: String,
    pub partition: Option<String>,
    /// The partition that the jobs are submitted to today.
    pub from_partition: Option<String>,
    /// A QOS, where the partition does not take the job's own.
    pub qos: Option<String>,
    /// Each label that a node must have, with the values that will do.
    pub selector: Vec<(String, Vec<String>)>,
    pub tolerations: Vec<Taint>,
    /// What a policy checks each job against: the partition's limits within the nodes' size, and the nodes' labels.
    pub limits: Partition,
    pub labels: BTreeMap<String, String>,
    /// The quota of the workload's namespace for that resource.
    pub quota: Option<super::Quota>,
    /// Why the jobs would never start there.
    pub barred: Option<Reason>,
    /// Why the route is not sure enough for a policy to take it.
    pub doubt: Option<Reason>,
}

impl Route {
    /// Whether a job that says all this could be given one of an offer's devices. True for any offer that no scheduler
    /// has listed, since nothing is then known against it.
    pub fn leads_to(&self, offer: &Offer) -> bool {
        if offer.resource_kind == ResourceKind::Unlisted {
            return true;
        }
        let has_name = self.ask.is_empty() || self.ask == offer.ask;
        let is_in_partition = self
            .partition
            .as_ref()
            .is_none_or(|name| offer.partitions.contains(name));
        let is_tolerated = offer
            .taints
            .iter()
            .all(|taint| self.tolerations.contains(taint));
        let has_labels = self
            .selector
            .iter()
            .all(|(key, values)| offer.has_node_labelled(key, values));
        has_name && is_in_partition && is_tolerated && has_labels
    }
}

impl Offer {
    /// Whether any of the offer's nodes has this label, with one of `values`. If `values` is empty, any value will do.
    fn has_node_labelled(&self, key: &str, values: &[String]) -> bool {
        self.labels_of_any
            .iter()
            .any(|(name, value)| name == key && (values.is_empty() || values.contains(value)))
    }

    /// Returns the number of the queue that the offer serves. Devices of unknown size count as slices.
    pub fn queue(&self) -> usize {
        self.place.queue_of_device(self.has(crate::hardware::FULL))
    }

    /// The offer's profile among those of `gpu`. None if it is unknown, or the catalog lacks it.
    pub fn profile_on(&self, gpu: &Gpu) -> Option<ProfileId> {
        gpu.id(self.profile.as_deref()?)
    }

    pub fn has(&self, profile: &str) -> bool {
        self.profile.as_deref() == Some(profile)
    }

    /// What the listing leaves open about the offer, and the flag that settles that.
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

    /// Whether both offers give a job the same GPU model and profile.
    pub fn is_like(&self, other: &Self) -> bool {
        self.gpu == other.gpu && self.profile == other.profile
    }

    /// Chooses from the labels named by `keys` each one that keeps a job off some of the `rivals`.
    pub fn labels_against<'a>(
        &self,
        mut rivals: Vec<&Self>,
        keys: impl Iterator<Item = &'a str>,
    ) -> ChosenLabels {
        let mut labels = Vec::new();
        for key in keys {
            let Some(value) = self.labels.get(key) else {
                continue;
            };
            let label = (key.to_string(), value.clone());
            let rivals_before = rivals.len();
            rivals.retain(|rival| rival.labels_of_any.contains(&label));
            if rivals.len() < rivals_before {
                labels.push(label);
            }
        }
        ChosenLabels {
            labels,
            are_enough: rivals.is_empty(),
        }
    }
}

/// The labels, or Slurm's features, that steer a job to one offer.
pub(crate) struct ChosenLabels {
    pub labels: Vec<(String, String)>,
    /// Whether the labels keep the job off every other device that the same request could get.
    pub are_enough: bool,
}

impl UsualRequest {
    /// Why the jobs would not fit within these limits. An amount or a limit that is not known rules nothing out.
    pub fn too_large_for(&self, most_cpus: Option<f64>, most_mib: Option<f64>) -> Option<Reason> {
        if let Some(asked) = self.cpus
            && let Some(most) = most_cpus
            && asked > most
        {
            return Some(Reason::AsksTooManyCpus { asked, most });
        }
        if let Some(asked_mib) = self.host_memory_mib
            && let Some(most_mib) = most_mib
            && asked_mib > most_mib
        {
            return Some(Reason::AsksTooMuchRam {
                asked_mib,
                most_mib,
            });
        }
        None
    }
}
