//! How a run ended. This module knows no scheduler's states: their readers map them to these.

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

/// How a run ended, ordered by how much each says: a later variant wins a merge.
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
    IntoStaticStr,
)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Outcome {
    /// The run has not ended, or it ends only when it is stopped.
    Running,
    /// The run ended, and nothing says how.
    Unknown,
    /// The run completed.
    #[default]
    Ok,
    /// The run crashed, or was cancelled.
    Failed,
    /// The run reached its time limit.
    Timeout,
    /// The run ran out of GPU memory.
    Oom,
}

impl Outcome {
    pub(crate) const ALL: [Self; 6] = [
        Self::Ok,
        Self::Oom,
        Self::Timeout,
        Self::Failed,
        Self::Running,
        Self::Unknown,
    ];

    /// The word for the outcome in files and in the store.
    pub(crate) fn name(self) -> &'static str {
        self.into()
    }

    /// False for a crash, which says nothing of speed or of how busy the job keeps a GPU. True for an unknown outcome.
    pub(crate) fn may_have_worked(self) -> bool {
        !matches!(self, Self::Failed | Self::Oom)
    }
}
