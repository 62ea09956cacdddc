//! Kubernetes.

pub(crate) mod gpu_operator;
pub(crate) mod kubelet;
pub(crate) mod labels;
pub(crate) mod listing;
pub(crate) mod node_metrics;
mod nodes;
pub(crate) mod pod_names;
mod policy;
pub(crate) mod process;
mod queues;
pub(crate) mod requests;
mod resource_slices;
mod route;
pub(crate) mod state_metrics;
pub(crate) mod stuck;

use super::{
    adapter::{Adapter, LayoutFormat, Lookup, NeverStartedReader},
    cgroup::Cgroups,
    process::ProcessInfo,
};
use crate::{
    formats::conventions::SiteNames,
    hardware::Profile,
    model::{
        Site,
        policy::{Entry, Installation, Policy},
        request::{Ask, Request},
        site::{Listing, Node, Route, Spelling},
        workload::JobName,
    },
    prometheus::Series,
    schedulers::conventions::Conventions,
};

pub(crate) const KUBERNETES: &str = "kubernetes";

pub(super) struct Kubernetes;

impl Adapter for Kubernetes {
    fn time_limit_setting(&self) -> &'static str {
        "activeDeadlineSeconds"
    }

    fn name(&self) -> &'static str {
        KUBERNETES
    }

    fn job_of_process(&self, _: &ProcessInfo, cgroups: &Cgroups, _: &str) -> Option<JobName> {
        Some(JobName::new(
            KUBERNETES,
            &cgroups.find(process::pod_uid)?,
            KUBERNETES,
        ))
    }

    fn request(&self, ask: &Ask) -> Request {
        requests::request(ask)
    }

    fn route(&self, ask: &Ask) -> Route {
        route::route(ask)
    }

    fn reached_by(&self, node: &Node, _: &Listing, _: &Spelling) -> Vec<String> {
        nodes::reached_by(node)
    }

    fn spell_devices(&self, cut: &mut Node, _: &Node, _: &Site) {
        nodes::spell_devices(cut);
    }

    fn can_offer(&self, node: &Node, profile: &Profile) -> bool {
        nodes::can_offer(node, profile)
    }

    fn job_in_labels(&self, series: &Series) -> Option<JobName> {
        labels::job(series)
    }

    fn conventions(&self) -> &'static Conventions {
        &pod_names::CONVENTIONS
    }

    fn job_named(&self, id: &str, owner: &str, name: &str) -> JobName {
        self.conventions().name(
            JobName::new(KUBERNETES, id, owner),
            pod_names::pod_name(id).unwrap_or(name),
        )
    }

    fn first_replica(&self, job: &JobName) -> Option<String> {
        pod_names::first_replica(&job.id)
    }

    fn has_unique_ids(&self) -> bool {
        false
    }

    fn retries(&self, parent_id: &str) -> bool {
        parent_id.starts_with("Job/")
    }

    fn lookups(&self) -> &'static [Lookup] {
        state_metrics::LOOKUPS
    }

    fn layout_formats(&self) -> &'static [LayoutFormat] {
        &[
            LayoutFormat {
                name: "gpu-operator",
                write: |plan| Ok(gpu_operator::write(plan)),
            },
            LayoutFormat {
                name: "kueue",
                write: |plan| Ok(queues::kueue(plan)),
            },
            LayoutFormat {
                name: "jupyterhub",
                write: |plan| Ok(queues::jupyterhub(plan)),
            },
        ]
    }

    fn is_named_at_submission(
        &self,
        workload: &str,
        job_id: Option<&str>,
        names: &SiteNames,
    ) -> bool {
        policy::is_named_at_submission(workload, job_id, names)
    }

    fn make_space_in_policy(&self, entry: &Entry, bytes: &mut usize) -> Result<(), &'static str> {
        policy::make_space(entry, bytes)
    }

    fn policy(&self, policy: &Policy, _: &Site, installation: &Installation) -> Option<String> {
        Some(policy::write(policy, installation))
    }

    fn never_started(&self, seconds: u64) -> Option<(String, NeverStartedReader)> {
        Some((policy::never_started_query(seconds), policy::never_started))
    }
}
