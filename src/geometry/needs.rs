//! What is needed of a GPU model: instances, or replicas that serve a rate. It knows nothing of layouts or of nodes.

use itertools::Itertools;

use super::ReplicaChoice;
use crate::{
    hardware::ProfileId,
    model::{Setting, plan::Assignment},
};

/// What an instance is for. The default is for any job that asks for its profile.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct InstancePurpose {
    pub workload: Option<String>,
    /// How a service's replica is to be run on it.
    pub setting: Option<Setting>,
    /// Whether it is a whole GPU that is to be left free.
    pub reserved: bool,
}

impl InstancePurpose {
    pub(super) fn of_replica(workload: &str, replica: &ReplicaChoice) -> Self {
        Self {
            workload: Some(workload.to_string()),
            setting: Some(replica.setting),
            reserved: false,
        }
    }
}

impl From<InstancePurpose> for Assignment {
    fn from(purpose: InstancePurpose) -> Self {
        Self {
            workload: purpose.workload,
            batch_size: purpose.setting.and_then(|setting| setting.batch_size),
            clients: purpose.setting.map(|setting| setting.clients),
            sharing: purpose.setting.and_then(|setting| setting.sharing),
        }
    }
}

/// What something needs of the GPUs.
#[derive(Debug, Clone)]
pub(crate) enum InstanceNeed {
    /// So many instances, each of any of the profiles, which are smallest first.
    Instances {
        count: usize,
        profiles: Vec<ProfileId>,
        purpose: InstancePurpose,
    },
    /// Replicas whose throughputs add up to a rate.
    Service {
        workload: String,
        rate: f64,
        replicas: Vec<ReplicaChoice>,
    },
}

impl InstanceNeed {
    /// Returns a need for `count` instances of one profile, for no workload in particular.
    pub(super) fn of_profile(profile: ProfileId, count: usize) -> Self {
        Self::Instances {
            count,
            profiles: vec![profile],
            purpose: InstancePurpose::default(),
        }
    }

    pub(super) fn is_service(&self) -> bool {
        matches!(self, Self::Service { .. })
    }

    pub(super) fn is_reserve(&self) -> bool {
        matches!(self, Self::Instances { purpose, .. } if purpose.reserved)
    }

    /// Returns the profiles that can meet the need. A service has one for each of its replicas, in their order.
    pub(super) fn profiles(&self) -> Vec<ProfileId> {
        match self {
            Self::Instances { profiles, .. } => profiles.clone(),
            Self::Service { replicas, .. } => {
                replicas.iter().map(|replica| replica.profile).collect()
            }
        }
    }

    /// Returns the fewest instances that meet the need. A service with no replica to choose from counts as one.
    pub(super) fn least_instances(&self) -> usize {
        match self {
            Self::Instances { count, .. } => *count,
            Self::Service { rate, replicas, .. } => replicas
                .iter()
                .map(|replica| replica.count_for(*rate))
                .min()
                .unwrap_or(1),
        }
    }
}

/// Returns the fewest instances that meet all the needs.
pub(super) fn least_instances(needs: &[InstanceNeed]) -> usize {
    needs
        .iter()
        .map(InstanceNeed::least_instances)
        .fold(0, usize::saturating_add)
}

/// Returns each profile that any of the needs can take, once and smallest first.
pub(super) fn wanted_profiles(needs: &[InstanceNeed]) -> Vec<ProfileId> {
    needs
        .iter()
        .flat_map(InstanceNeed::profiles)
        .sorted()
        .dedup()
        .collect()
}
