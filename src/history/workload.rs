//! A workload: the runs of one name, or of several names that are one family.

use std::sync::Arc;

use arcstr::ArcStr;
use itertools::Itertools;
use serde::Serialize;

use super::{NamedRuns, grouping::rename, named::OnProfile};
use crate::model::{Run, display::show_time};

/// A clone shares the runs.
#[derive(Clone)]
pub(crate) struct Workload {
    pub name: ArcStr,
    /// Ordered by name.
    pub members: Arc<[Arc<NamedRuns>]>,
}

/// What the history holds of one workload on one GPU model.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub(crate) struct WorkloadSummary {
    pub workload: String,
    pub gpu: String,
    pub runs: usize,
    pub profiles: Vec<String>,
    pub last_started_at: Option<String>,
}

impl Workload {
    /// The names under which its runs are stored.
    pub fn names(&self) -> impl Iterator<Item = &ArcStr> {
        self.members.iter().map(|member| &member.name)
    }

    pub fn on_profiles(&self) -> impl Iterator<Item = &OnProfile> {
        self.members.iter().flat_map(|member| &member.on_profiles)
    }

    /// The GPU models that it ran on, in order.
    pub fn models(&self) -> impl Iterator<Item = &ArcStr> {
        self.on_profiles().map(|on| &on.gpu).sorted().dedup()
    }

    /// Whether both have the very same runs, and not just equal ones.
    pub fn shares_runs_with(&self, other: &Self) -> bool {
        self.members
            .iter()
            .map(Arc::as_ptr)
            .eq(other.members.iter().map(Arc::as_ptr))
    }

    fn runs_of<'a>(&'a self, member: &'a NamedRuns) -> impl Iterator<Item = Run> {
        member.runs().map(|mut run| {
            if member.name != self.name {
                rename(&mut run, &self.name);
            }
            run
        })
    }

    /// Each run has the workload's name, and keeps its own in `name_from`.
    pub fn runs(&self) -> Vec<Run> {
        let mut runs = Vec::with_capacity(self.on_profiles().map(|on| on.runs).sum());
        runs.extend(self.members.iter().flat_map(|member| self.runs_of(member)));
        runs
    }

    /// The runs of the job with this id. A pod is found with or without its namespace.
    pub fn runs_of_job(&self, id: &str) -> impl Iterator<Item = Run> {
        let is_its_id =
            move |own: &str| own == id || own.split_once('/').is_some_and(|(_, pod)| pod == id);
        let members = self
            .members
            .iter()
            .filter(|member| member.has_job_id_ending_in(id));
        let runs = members.flat_map(|member| self.runs_of(member));
        runs.filter(move |run| run.job_id.as_deref().is_some_and(is_its_id))
    }

    /// One for each GPU model.
    pub fn summaries(&self) -> impl Iterator<Item = WorkloadSummary> {
        self.models().map(|model| {
            let on_model = || self.on_profiles().filter(|on| on.gpu == *model);
            WorkloadSummary {
                workload: self.name.to_string(),
                gpu: model.to_string(),
                runs: on_model().map(|on| on.runs).sum(),
                profiles: on_model()
                    .map(|on| on.profile.to_string())
                    .sorted()
                    .dedup()
                    .collect(),
                last_started_at: on_model()
                    .filter_map(|on| on.last_started_at)
                    .max()
                    .map(show_time),
            }
        })
    }
}
