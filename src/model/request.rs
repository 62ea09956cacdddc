//! What a job asks its scheduler for. This module knows no scheduler's syntax: `schedulers` writes the lines.

use serde::Serialize;

use super::site::{Offer, Site, UsualRequest};
use crate::hardware::{Gpu, Profile};

/// So many instances of one profile, for one workload's jobs.
#[derive(Clone, Copy)]
pub(crate) struct Ask<'a> {
    pub gpu: &'a Gpu,
    pub profile: &'a Profile,
    pub count: u32,
    /// Whether the job stays where it runs today, so that the lines need not lead it there.
    pub is_only_a_new_count: bool,
    /// Whether the job runs on several nodes today, so that a count for each node would not do.
    pub spans_nodes: bool,
    /// Whether the request must name its GPU model too, because the fleet has others.
    pub names_model: bool,
    pub namespace: &'a str,
    pub job: &'a UsualRequest,
    pub site: &'a Site,
    /// None where the site has no such offer, or is not known.
    pub offer: Option<&'a Offer>,
}

/// What to paste, for one tool.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
#[non_exhaustive]
pub struct Request {
    /// What reads it, such as `slurm` or `kubernetes`.
    pub tool: String,
    /// The line or lines.
    pub text: String,
    /// What to know before pasting it.
    pub note: String,
}

impl Request {
    pub(crate) fn new(tool: &str, text: String, note: &str) -> Self {
        Self {
            tool: tool.into(),
            text,
            note: note.into(),
        }
    }
}
