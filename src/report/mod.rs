//! What users are shown of the Actions: the released JSON types, the policy, and every sentence. It decides nothing, and
//! nothing reads its words back.

pub(crate) mod action;
pub(crate) mod how;
pub(crate) mod job;
pub(crate) mod job_answer;
pub(crate) mod lead;
pub(crate) mod note;
pub(crate) mod plan;
pub(crate) mod policy;
pub(crate) mod policy_status;
pub(crate) mod reasons;
mod recommendation;
pub(crate) mod requests;
pub(crate) mod site;
pub(crate) mod sizes;
pub(crate) mod spreadsheet;
#[cfg(test)]
mod tests;
pub(crate) mod usage;
pub(crate) mod words;

pub use reasons::ShownReason;
pub use recommendation::{Recommendation, Report, Savings};
pub use sizes::ShownCandidate;
