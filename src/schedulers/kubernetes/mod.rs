//! Kubernetes: its pods, its listing of nodes and quotas, and what is written for it.
//!
//! This file only connects those to the traits. Nothing in the folder talks to the API server.

mod advice;
mod described_node;
pub(crate) mod gpu_operator;
pub(crate) mod kubelet;
pub(crate) mod labels;
pub(crate) mod listing;
pub(crate) mod node_metrics;
pub(crate) mod nodes;
pub(crate) mod pod_names;
pub(crate) mod policy;
pub(crate) mod process;
mod queues;
pub(crate) mod requests;
mod resource_slices;
mod route;
pub(crate) mod state_metrics;
pub(crate) mod stuck;
pub(crate) mod stuck_series;

use super::{
    cgroup::Cgroups,
    process::ProcessInfo,
    traits::{JobNaming, LayoutFormat, ListedNodes, PolicyLanguage, RequestWriter},
};
use crate::{
    formats::conventions::SiteNames,
    hardware::Profile,
    model::{
        Reason, Run, Site,
        policy::{Policy, PolicyEntry, PolicyInstallation},
        request::{Ask, Request},
        site::{Node, Route, SiteListing, SiteSpelling},
        workload::JobName,
    },
    prometheus::Series,
    schedulers::conventions::Conventions,
};

pub(crate) const KUBERNETES: &str = "kubernetes";

pub(super) const LAYOUT_FORMATS: &[LayoutFormat] = &[
    LayoutFormat {
        name: "gpu-operator",
        write: gpu_operator::write,
    },
    LayoutFormat {
        name: "kueue",
        write: |plan| Ok(queues::kueue(plan)),
    },
    LayoutFormat {
        name: "jupyterhub",
        write: |plan| Ok(queues::jupyterhub(plan)),
    },
];

/// Kubernetes's implementation of the traits.
pub(super) struct Kubernetes;

/// Whether a run is a DaemonSet's pod, of which nobody chooses the number.
pub(crate) fn runs_on_every_node(run: &Run) -> bool {
    run.name_from.as_deref() == Some("DaemonSet")
}

impl JobNaming for Kubernetes {
    fn job_of_process(&self, _: &ProcessInfo, cgroups: &Cgroups, _: &str) -> Option<JobName> {
        // A cgroup does not tell the pod's namespace, so the scheduler stands in as its owner.
        let uid = cgroups.find(process::pod_uid)?;
        Some(JobName::new(KUBERNETES, &uid, KUBERNETES))
    }

    fn job_in_labels(&self, series: &Series) -> Option<JobName> {
        labels::job(series)
    }

    fn job_named(&self, id: &str, owner: &str, name: &str) -> JobName {
        self.conventions().name(
            JobName::new(KUBERNETES, id, owner),
            pod_names::pod_name(id).unwrap_or(name),
        )
    }

    fn conventions(&self) -> &'static Conventions {
        &pod_names::CONVENTIONS
    }
}

impl RequestWriter for Kubernetes {
    fn request(&self, ask: &Ask) -> Request {
        requests::request(ask)
    }

    fn route(&self, ask: &Ask) -> Route {
        route::route(ask)
    }

    fn time_limit_setting(&self) -> &'static str {
        "activeDeadlineSeconds"
    }
}

impl ListedNodes for Kubernetes {
    /// A node is judged when it is read, since nothing else in the listing bears on it.
    fn judge_node(&self, _: &mut Node, _: &SiteListing, _: &SiteSpelling) {}

    fn reached_by(&self, node: &Node, _: &SiteListing, _: &SiteSpelling) -> Vec<String> {
        nodes::reached_by(node)
    }

    fn spell_devices(&self, cut: &mut Node, _: &Node, _: &Site) {
        nodes::spell_devices(cut);
    }

    fn can_offer(&self, node: &Node, profile: &Profile) -> bool {
        nodes::can_offer(node, profile)
    }
}

impl PolicyLanguage for Kubernetes {
    fn is_named_at_submission(
        &self,
        workload: &str,
        job_id: Option<&str>,
        names: &SiteNames,
    ) -> bool {
        policy::is_named_at_submission(workload, job_id, names)
    }

    fn most_space(&self) -> usize {
        advice::MOST_BYTES
    }

    fn expected_space(&self, workload: &str) -> usize {
        advice::expected_bytes(workload)
    }

    fn space_of(&self, entry: &PolicyEntry) -> Result<usize, Reason> {
        advice::bytes_of(entry)
    }

    fn write(&self, policy: &Policy, _: &Site, installation: &PolicyInstallation) -> String {
        policy::write(policy, installation)
    }
}
