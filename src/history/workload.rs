//! A workload: the runs of one name, or of several names that are one family. This module does not know why the names
//! belong together, or anything of advice.

use std::sync::Arc;

use arcstr::ArcStr;
use itertools::Itertools;
use serde::Serialize;

use super::{NamedRuns, grouping::rename, named::ProfileSummary};
use crate::model::{Run, display::show_time, workload::is_named_without_owner};

/// The runs that are sized together. A clone shares them, and copies none.
#[derive(Clone)]
pub(crate) struct Workload {
    pub name: ArcStr,
    /// The runs of each of the workload's names, ordered by name.
    pub members: Arc<[Arc<NamedRuns>]>,
}

/// What the history holds of one workload on one GPU model.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub(crate) struct WorkloadSummary {
    /// The workload's name.
    pub workload: String,
    /// The GPU model, as the catalog names it.
    pub gpu: String,
    /// How many runs the history holds.
    pub runs: usize,
    /// The profiles that those runs had.
    pub profiles: Vec<String>,
    /// When the latest run started, in RFC 3339. Null if no run has a date.
    pub last_started_at: Option<String>,
}

impl Workload {
    /// The names under which the workload's runs are stored.
    pub fn names(&self) -> impl Iterator<Item = &ArcStr> {
        self.members.iter().map(|member| &member.name)
    }

    /// One summary for each name, GPU model and profile.
    pub fn on_profiles(&self) -> impl Iterator<Item = &ProfileSummary> {
        self.members.iter().flat_map(|member| &member.on_profiles)
    }

    /// The GPU models that the workload ran on, in order.
    pub fn models(&self) -> impl Iterator<Item = &ArcStr> {
        self.on_profiles()
            .filter(|summary| summary.has_model)
            .map(|summary| &summary.gpu)
            .sorted()
            .dedup()
    }

    /// Whether both have the very same runs, and not just equal ones.
    pub fn shares_runs_with(&self, other: &Self) -> bool {
        self.members
            .iter()
            .map(Arc::as_ptr)
            .eq(other.members.iter().map(Arc::as_ptr))
    }

    /// One name's runs, under the workload's name.
    fn runs_of<'a>(&'a self, member: &'a NamedRuns) -> impl Iterator<Item = Run> {
        member.runs().map(|mut run| {
            if member.name != self.name {
                rename(&mut run, &self.name);
            }
            run
        })
    }

    /// Unpacks every run. Each has the workload's name, and keeps its own in `name_from`.
    pub fn runs(&self) -> Vec<Run> {
        let count = self.members.iter().map(|member| member.count()).sum();
        let mut runs = Vec::with_capacity(count);
        runs.extend(self.members.iter().flat_map(|member| self.runs_of(member)));
        runs
    }

    /// The runs of the job with this id. A pod is found with or without its namespace.
    pub fn runs_of_job(&self, id: &str) -> impl Iterator<Item = Run> {
        let members = self
            .members
            .iter()
            .filter(|member| member.has_job_id_ending_in(id));
        let runs = members.flat_map(|member| self.runs_of(member));
        runs.filter(move |run| has_job_id(run, id))
    }

    /// The runs of the tasks of the Slurm array with this id, but for a task whose own id that is.
    pub fn other_tasks_of_array(&self, id: &str) -> impl Iterator<Item = Run> {
        let prefix = format!("{id}_");
        let members = self
            .members
            .iter()
            .filter(|member| member.has_alias_starting_with(&prefix))
            .collect_vec();
        let runs = members.into_iter().flat_map(|member| self.runs_of(member));
        runs.filter(move |run| {
            run.job_alias
                .as_ref()
                .is_some_and(|alias| alias.starts_with(&prefix))
                && !has_job_id(run, id)
        })
    }

    /// Whether the workload's name passes, or the name that any of its jobs or pods had.
    pub fn has_any_name(&self, passes: impl Fn(&[u8]) -> bool) -> bool {
        let is_found_in = |member: &Arc<NamedRuns>| {
            passes(member.name.as_bytes())
                || member.has_given_name(&passes)
                || member.has_pod(&passes)
        };
        passes(self.name.as_bytes()) || self.members.iter().any(is_found_in)
    }

    /// The runs of the jobs whose owner gave them this name. A job that is named like its workload is not among them.
    pub fn runs_named(&self, name: &str) -> impl Iterator<Item = Run> {
        let has_own_name = move |member: &NamedRuns| {
            member.name != self.name && is_named_without_owner(&member.name, name)
        };
        let members = self.members.iter().filter(move |member| {
            has_own_name(member) || member.has_given_name(|given| given == name.as_bytes())
        });
        members.flat_map(move |member| {
            let all_have_it = has_own_name(member);
            self.runs_of(member)
                .filter(move |run| all_have_it || run.given_name.as_deref() == Some(name))
        })
    }

    /// One summary for each GPU model.
    pub fn summaries(&self) -> impl Iterator<Item = WorkloadSummary> {
        self.models().map(|model| self.summary_on(model))
    }

    fn summary_on(&self, model: &ArcStr) -> WorkloadSummary {
        let on_model = self
            .on_profiles()
            .filter(|summary| summary.gpu == *model)
            .collect_vec();
        let profiles = on_model.iter().map(|summary| summary.profile.to_string());
        let last_starts = on_model
            .iter()
            .filter_map(|summary| summary.last_started_at);
        WorkloadSummary {
            workload: self.name.to_string(),
            gpu: model.to_string(),
            runs: on_model.iter().map(|summary| summary.runs).sum(),
            profiles: profiles.sorted().dedup().collect(),
            last_started_at: last_starts.max().map(show_time),
        }
    }
}

/// Whether `id` is the run's job id or its alias, or is the name of its pod without the namespace.
fn has_job_id(run: &Run, id: &str) -> bool {
    let Some(own_id) = run.job_id.as_deref() else {
        return false;
    };
    own_id == id || run.job_alias.as_deref() == Some(id) || is_named_without_owner(own_id, id)
}
