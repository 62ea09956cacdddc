//! Who a job is, and what its scheduler says of it.

use serde::{Deserialize, Serialize};

use super::Outcome;
use crate::{model::Kind, text::bounded};

/// Where a workload's name came from. A later one outranks an earlier one.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub(crate) enum NamedBy {
    #[default]
    Id,
    Job,
    Controller,
    /// The controller of its controller, such as a CronJob.
    TopController,
    /// A label that a tool puts on its jobs.
    Tool,
    /// One of the site's own patterns.
    Site,
    Label,
    User,
}

impl NamedBy {
    const ALL: [Self; 8] = [
        Self::Id,
        Self::Job,
        Self::Controller,
        Self::TopController,
        Self::Tool,
        Self::Site,
        Self::Label,
        Self::User,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Id => "id",
            Self::Job => "job",
            Self::Controller => "controller",
            Self::TopController => "top-controller",
            Self::Tool => "tool",
            Self::Site => "site",
            Self::Label => "label",
            Self::User => "user",
        }
    }

    pub fn named(name: &str) -> Self {
        Self::ALL
            .into_iter()
            .find(|by| by.name() == name)
            .unwrap_or(Self::Job)
    }
}

/// Who a job is.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct JobName {
    pub scheduler: String,
    pub id: String,
    /// The namespace or user. It prefixes the workload, and the job cannot choose it.
    pub owner: String,
    pub workload: String,
    pub named_by: NamedBy,
    /// The name that it has in its scheduler.
    #[serde(default)]
    pub given: String,
    #[serde(default)]
    pub role: Role,
    /// Who pays, where a label says.
    #[serde(default)]
    pub team: Option<String>,
}

/// What sort of job it is.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Role {
    pub kind: Option<Kind>,
    /// What it shares with the pods that may be parts, or attempts, of the same job.
    pub parent: Option<String>,
    pub known_by: NamedBy,
}

/// What one naming convention says of a job.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Naming {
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
    /// The kind and the name of what its scheduler says owns it.
    #[serde(default)]
    pub controller: Option<(String, String)>,
    pub outcome: Option<Outcome>,
    /// When its scheduler says that it started, in epoch milliseconds.
    #[serde(default)]
    pub placed_at: Option<i64>,
    #[serde(default)]
    pub submitted_at: Option<i64>,
    /// When its scheduler says that it ended, and how long it may run.
    #[serde(default)]
    pub ended_at: Option<i64>,
    #[serde(default)]
    pub time_limit_s: Option<f64>,
    /// How a policy chose its slice, if one did.
    #[serde(default)]
    pub policy: Option<String>,
    /// Whether the cluster ended it.
    #[serde(default)]
    pub is_disrupted: bool,
}

impl JobName {
    /// A job with no name yet.
    pub fn new(scheduler: &str, id: &str, owner: &str) -> Self {
        let (id, owner) = (
            id[..id.floor_char_boundary(320)].replace(char::is_control, "_"),
            bounded(owner),
        );
        Self {
            scheduler: scheduler.into(),
            workload: format!("{owner}/{}", placeholder(&id)),
            id,
            owner,
            named_by: NamedBy::Id,
            given: String::new(),
            role: Role::default(),
            team: None,
        }
    }

    /// With what a convention says, where nothing of higher rank has said otherwise.
    pub fn with(self, naming: Naming, by: NamedBy) -> Self {
        let parent = naming.parent.as_deref().map(bounded);
        self.named(naming.name.as_deref().unwrap_or(""), by)
            .in_role(Role {
                kind: naming.kind,
                parent,
                known_by: by,
            })
    }

    /// A scheduler's own pod stays one, whatever owns it.
    pub fn in_role(mut self, role: Role) -> Self {
        let says_something = role.kind.is_some() || role.parent.is_some();
        let stays_system = self.role.kind == Some(Kind::System) && role.known_by < NamedBy::Site;
        if says_something && role.known_by >= self.role.known_by && !stays_system {
            self.role = role;
        }
        self
    }

    pub fn in_team(self, team: Option<&str>) -> Self {
        Self {
            team: team.map(bounded).or(self.team),
            ..self
        }
    }

    /// For a run's `name_from`. None where a person or a tool's label chose the name, which then has no generated part.
    pub fn name_from(&self) -> Option<&'static str> {
        (NamedBy::Job..=NamedBy::TopController)
            .contains(&self.named_by)
            .then_some("name")
    }

    /// Takes from another sighting of the same job what that knows better.
    pub fn learn_from(&mut self, other: &Self) {
        if self.team.is_none() {
            self.team.clone_from(&other.team);
        }
        if other.named_by > self.named_by {
            (self.owner, self.workload, self.named_by) =
                (other.owner.clone(), other.workload.clone(), other.named_by);
        }
        if other.role.known_by > self.role.known_by {
            self.role = other.role.clone();
        }
    }

    /// With `name`, unless that is empty or it has one of higher rank.
    pub fn named(mut self, name: &str, by: NamedBy) -> Self {
        let name = bounded(name);
        if by >= self.named_by && !name.is_empty() {
            (self.workload, self.named_by) = (format!("{}/{name}", self.owner), by);
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_cannot_choose_its_prefix_or_an_unbounded_name() {
        let name = JobName::new("lsf", "7", "ann")
            .named(&format!("bob/x\n{}", "é".repeat(999)), NamedBy::User);
        assert!(
            name.workload.starts_with("ann/bob/x_é")
                && name.workload.len() <= 4 + crate::text::MAX_NAME
        );
        assert_eq!(name.clone().named("other", NamedBy::Job), name);
    }
}
