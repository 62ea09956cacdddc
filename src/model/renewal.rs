//! What a renewal reports once it has installed a policy. This module does not know how a policy is installed.

use serde::Serialize;

use super::policy::Mode;

/// The header of `/policy`'s reply. Its value is the query with which to `POST /renewals` once the policy is installed.
pub(crate) const REPORT_HEADER: &str = "migtune-renewal";

/// The policy that one scheduler was last given.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub(crate) struct Renewal {
    /// `slurm` or `kubernetes`.
    pub scheduler: String,
    /// `off` once the policy has been removed.
    pub mode: Mode,
    /// Epoch milliseconds.
    pub renewed_at: i64,
    /// Epoch milliseconds.
    pub expires_at: i64,
    /// The workloads whose requests the policy may rewrite.
    pub applying: u32,
    /// What the policy warned of, and what went wrong in the renewal.
    pub warnings: Vec<String>,
    /// Up to when renewals have sent the scheduler's jobs, in epoch milliseconds. 0 if none has sent any.
    pub jobs_sent_until: i64,
}

impl Renewal {
    /// Whether the policy has stopped applying at `now` for want of a renewal. False if it was turned off.
    pub fn has_expired(&self, now: i64) -> bool {
        self.mode != Mode::Off && now >= self.expires_at
    }

    /// Whether the policy may rewrite any request at `now`.
    pub fn is_in_force(&self, now: i64) -> bool {
        self.mode == Mode::Apply && self.applying > 0 && now < self.expires_at
    }
}
