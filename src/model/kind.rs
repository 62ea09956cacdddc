//! What sort of job a workload is. This module knows none of the names or labels by which a kind is recognised.

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

/// What sort of job a workload is. It decides what a run's length means, and the default target.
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
    utoipa::ToSchema,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Kind {
    /// A job that ends when its work is done, so its length is its speed.
    #[default]
    Batch,
    /// A notebook or a shell, which ends when its owner, or its time limit, ends it.
    Session,
    /// A job that runs until it is replaced.
    Service,
    /// Several GPUs or pods that work together.
    Distributed,
    /// A scheduler's or a driver's own pod.
    System,
}

impl Kind {
    const ALL: [Self; 5] = [
        Self::Batch,
        Self::Session,
        Self::Service,
        Self::Distributed,
        Self::System,
    ];

    /// The name that the kind has in JSON.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Reads a kind's name in any letter case. The error is worded to follow the text that was given.
    pub(crate) fn named(name: &str) -> Result<Self, String> {
        let found = Self::ALL
            .into_iter()
            .find(|kind| kind.name().eq_ignore_ascii_case(name.trim()));
        found.ok_or_else(|| {
            "is not a kind; write batch, session, service, distributed or system".into()
        })
    }

    /// Whether such a job holds its device for as long as it is wanted, however fast the device is.
    pub(crate) fn is_open_ended(self) -> bool {
        matches!(self, Self::Session | Self::Service)
    }

    /// Whether a job of which nothing else is known behaves as a notebook does.
    pub(crate) fn looks_like_session(seconds: f64, idle_part: f64) -> bool {
        seconds >= 3600.0 && idle_part >= 0.75
    }
}
