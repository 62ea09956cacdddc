//! Who a job is, and what its scheduler says of it.
//!
//! This module ranks the sources of a name, and knows no scheduler's labels or naming patterns.

use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr};

use super::Outcome;
use crate::{model::Kind, text::bounded};

/// Where a workload's name came from. A later variant outranks an earlier one.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    EnumString,
    IntoStaticStr,
)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum NamedBy {
    #[default]
    Id,
    Job,
    Controller,
    /// The controller of the job's controller, such as a CronJob.
    TopController,
    /// A label that a tool puts on its jobs.
    Tool,
    /// One of the site's own patterns.
    Site,
    Label,
    User,
}

impl NamedBy {
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// The source that has this name. An unknown one ranks as the job's own name does.
    pub fn named(name: &str) -> Self {
        name.parse().unwrap_or(Self::Job)
    }
}

/// Who a job is.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct JobName {
    pub scheduler: String,
    pub id: String,
    /// The namespace or user. The workload's name begins with the owner, which a job cannot choose.
    pub owner: String,
    pub workload: String,
    pub named_by: NamedBy,
    /// The name that the job has in its scheduler.
    #[serde(default)]
    pub given: String,
    #[serde(default)]
    pub role: JobRole,
    /// Who pays, where a label says.
    #[serde(default)]
    pub team: Option<String>,
}

/// A job's kind, and the larger job that it may belong to.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct JobRole {
    pub kind: Option<Kind>,
    /// The id that pods share if they may be parts, or attempts, of the same job.
    pub parent: Option<String>,
    /// The source of `kind` and `parent`, which decides whether another source may overrule them.
    pub known_by: NamedBy,
}

/// What one naming convention says of a job.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct ConventionMatch {
    pub name: Option<String>,
    pub kind: Option<Kind>,
    pub parent: Option<String>,
}

/// The name of a job of which only the id is known.
pub(crate) fn placeholder(job_id: &str) -> String {
    format!("job-{job_id}")
}

/// What is known of a job besides its readings.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct JobFacts {
    pub name: JobName,
    /// The kind and the name of the job's owning object, such as a Deployment.
    #[serde(default)]
    pub controller: Option<(String, String)>,
    pub outcome: Option<Outcome>,
    /// When the scheduler says that the job started, in epoch milliseconds.
    #[serde(default)]
    pub placed_at: Option<i64>,
    #[serde(default)]
    pub submitted_at: Option<i64>,
    /// When the scheduler says that the job ended, in epoch milliseconds.
    #[serde(default)]
    pub ended_at: Option<i64>,
    #[serde(default)]
    pub time_limit_s: Option<f64>,
    /// How a policy chose the job's slice, if one did.
    #[serde(default)]
    pub policy: Option<String>,
    /// Whether the cluster ended the job, as by pre-emption.
    #[serde(default)]
    pub is_disrupted: bool,
    /// The target that the job's owner gave its scheduler.
    #[serde(default)]
    pub target_s: Option<f64>,
    /// The image of each of the job's containers.
    #[serde(default)]
    pub images: std::collections::BTreeSet<String>,
}

impl JobName {
    /// A job with no name yet.
    pub fn new(scheduler: &str, id: &str, owner: &str) -> Self {
        /// A Kubernetes namespace and pod name take at most 317 bytes.
        const MAX_ID: usize = 320;
        let id = id[..id.floor_char_boundary(MAX_ID)].replace(char::is_control, "_");
        let owner = bounded(owner);
        Self {
            scheduler: scheduler.into(),
            workload: format!("{owner}/{}", placeholder(&id)),
            id,
            owner,
            named_by: NamedBy::Id,
            given: String::new(),
            role: JobRole::default(),
            team: None,
        }
    }

    /// Takes the name and the role that a convention gives, unless a source of higher rank has given others.
    pub fn with(self, naming: ConventionMatch, by: NamedBy) -> Self {
        let role = JobRole {
            kind: naming.kind,
            parent: naming.parent.as_deref().map(bounded),
            known_by: by,
        };
        self.named(naming.name.as_deref().unwrap_or(""), by)
            .in_role(role)
    }

    /// Takes `role`, unless it says nothing or its source ranks lower. A system pod stays one whatever owns it: only
    /// the site's patterns, a label or a user can say otherwise.
    pub fn in_role(mut self, role: JobRole) -> Self {
        let says_something = role.kind.is_some() || role.parent.is_some();
        let stays_system = self.role.kind == Some(Kind::System) && role.known_by < NamedBy::Site;
        if says_something && role.known_by >= self.role.known_by && !stays_system {
            self.role = role;
        }
        self
    }

    /// Takes `team`. None leaves the team as it is.
    pub fn in_team(mut self, team: Option<&str>) -> Self {
        if let Some(team) = team {
            self.team = Some(bounded(team));
        }
        self
    }

    /// The value for a run's `name_from`: `name` if the workload's name is that of a job or a controller, and so may
    /// have a generated part. None if a person or a tool chose the name, or if only the id is known.
    pub fn name_from(&self) -> Option<&'static str> {
        match self.named_by {
            NamedBy::Job | NamedBy::Controller | NamedBy::TopController => Some("name"),
            NamedBy::Id | NamedBy::Tool | NamedBy::Site | NamedBy::Label | NamedBy::User => None,
        }
    }

    /// The value for a run's `given_name`. None if the job has no name, or if its workload or its id repeats that name.
    pub fn given_name(&self) -> Option<&str> {
        let repeats_it = |text: &str| is_named_without_owner(text, &self.given);
        if self.given.is_empty() || repeats_it(&self.workload) || repeats_it(&self.id) {
            return None;
        }
        Some(&self.given)
    }

    /// Takes whatever `other`, another sighting of the same job, knows from a better source.
    pub fn learn_from(&mut self, other: &Self) {
        if self.team.is_none() {
            self.team.clone_from(&other.team);
        }
        if other.named_by > self.named_by {
            self.owner.clone_from(&other.owner);
            self.workload.clone_from(&other.workload);
            self.named_by = other.named_by;
        }
        if other.role.known_by > self.role.known_by {
            self.role = other.role.clone();
        }
    }

    /// Takes `name` for the workload, unless it is empty or the present name has a source of higher rank.
    pub fn named(mut self, name: &str, by: NamedBy) -> Self {
        let name = bounded(name);
        if by >= self.named_by && !name.is_empty() {
            self.workload = format!("{}/{name}", self.owner);
            self.named_by = by;
        }
        self
    }
}

/// Whether `full_name` is `name` after a user's or a namespace's prefix.
pub(crate) fn is_named_without_owner(full_name: &str, name: &str) -> bool {
    full_name
        .split_once('/')
        .is_some_and(|(_, rest)| rest == name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_cannot_choose_its_prefix_or_an_unbounded_name() {
        let name = JobName::new("lsf", "7", "ann")
            .named(&format!("bob/x\n{}", "é".repeat(999)), NamedBy::User);
        assert!(name.workload.starts_with("ann/bob/x_é"));
        assert!(name.workload.len() <= "ann/".len() + crate::text::MAX_NAME);
        assert_eq!(name.clone().named("other", NamedBy::Job), name);
    }
}
