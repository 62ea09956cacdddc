//! The words about migtune in a job's AdminComment, which its owner cannot set, and in its Comment.
//!
//! The Lua module and the renewal write them. This module knows no table that they are printed in.

use crate::{formats::units, model::policy::PolicyMark};

/// Stands before a policy's mark, and in a Comment before the owner's wish.
pub(crate) const MARK: &str = "migtune=";
/// Stands before the job's own target, in seconds.
pub(crate) const TARGET: &str = "migtune-target=";
/// Left by a renewal on a job that could not start on its slice. No renewal sends that job to a slice again.
pub(crate) const STAYS: &str = "migtune-stays";
pub(crate) const OPT_OUT: &str = "migtune=off";

/// What follows `prefix` in each word of a comment that has it.
fn values<'a>(comment: &'a str, prefix: &'a str) -> impl Iterator<Item = &'a str> {
    comment
        .split([' ', '\t', '\n', ';', ','])
        .filter_map(move |word| Some(word.split_once(prefix)?.1))
}

pub(crate) fn mark(admin_comment: &str) -> Option<PolicyMark<'_>> {
    values(admin_comment, MARK).find_map(PolicyMark::parse)
}

pub(crate) fn opts_out(comment: &str) -> bool {
    values(&comment.to_lowercase(), MARK).any(|wish| wish == "off")
}

/// Returns the job's own target in seconds: that in its Comment, or else the one that was noted at submission. None if
/// it has none that can be read.
pub(crate) fn target_s(admin_comment: &str, comment: &str) -> Option<f64> {
    values(&comment.to_lowercase(), MARK)
        .chain(values(admin_comment, TARGET))
        .find_map(|text| units::time_span(text).ok())
}
