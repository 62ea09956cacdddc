//! Who a job is, and what its scheduler says of it.

use serde::{Deserialize, Serialize};

use super::Outcome;
use crate::text::bounded;

/// Where a workload's name came from. A later one outranks an earlier one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum NamedBy {
    #[default]
    Id,
    Job,
    Controller,
    Label,
    User,
}

impl NamedBy {
    const ALL: [Self; 5] = [Self::Id, Self::Job, Self::Controller, Self::Label, Self::User];

    pub fn name(self) -> &'static str {
        match self {
            Self::Id => "id",
            Self::Job => "job",
            Self::Controller => "controller",
            Self::Label => "label",
            Self::User => "user",
        }
    }

    pub fn named(name: &str) -> Self {
        Self::ALL.into_iter().find(|by| by.name() == name).unwrap_or(Self::Job)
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
}

/// The name of a job of which only the id is known.
pub(crate) fn placeholder(job_id: &str) -> String {
    format!("job-{job_id}")
}

/// What is known of a job besides its readings.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct JobFacts {
    pub name: JobName,
    /// Whether it runs until it is replaced, so that its length says nothing.
    pub serves: bool,
    pub outcome: Option<Outcome>,
    /// When its scheduler says that it started, in epoch milliseconds.
    #[serde(default)]
    pub placed_at: Option<i64>,
}

impl JobName {
    /// A job with no name yet.
    pub fn new(scheduler: &str, id: &str, owner: &str) -> Self {
        let (id, owner) = (id[..id.floor_char_boundary(320)].replace(char::is_control, "_"), bounded(owner));
        Self {
            scheduler: scheduler.into(),
            workload: format!("{owner}/{}", placeholder(&id)),
            id,
            owner,
            named_by: NamedBy::Id,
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
        let name = JobName::new("lsf", "7", "ann").named(&format!("bob/x\n{}", "é".repeat(999)), NamedBy::User);
        assert!(name.workload.starts_with("ann/bob/x_é") && name.workload.len() <= 4 + crate::text::MAX_NAME);
        assert_eq!(name.clone().named("other", NamedBy::Job), name);
    }
}
