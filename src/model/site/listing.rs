//! A site's nodes, partitions and quotas as they were listed. This module knows no format, and nothing of offers.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Node, Partition};
use crate::model::period::earlier_known;

/// What a scheduler, telemetry or the operator says of the nodes.
#[derive(Debug, Clone, Default)]
pub(crate) struct SiteListing {
    pub nodes: Vec<Node>,
    pub partitions: BTreeMap<String, Partition>,
    /// By namespace and resource.
    pub quotas: BTreeMap<(String, String), Quota>,
    pub source: Option<SiteSource>,
    /// Whether the listing came from a renewal that moves pending jobs to whichever size is free.
    pub moves_pending_jobs: bool,
    /// Epoch milliseconds.
    pub seen_at: Option<i64>,
}

/// How much of one resource a Kubernetes namespace may hold, and how much it holds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Hash)]
pub(crate) struct Quota {
    pub hard: usize,
    pub used: usize,
}

/// A listing as the history keeps it: the text that was given, unread.
pub(crate) struct StoredListing {
    pub text: String,
    /// In epoch milliseconds.
    pub stored_at: i64,
}

/// Where a listing came from.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "kebab-case")]
#[schema(as = Source)]
pub(crate) enum SiteSource {
    Slurm,
    Kubectl,
    KubeStateMetrics,
    Telemetry,
    /// migtune's own list of nodes.
    File,
}

impl SiteListing {
    pub fn of(nodes: Vec<Node>, source: SiteSource, seen_at: Option<i64>) -> Self {
        Self {
            nodes,
            source: Some(source),
            seen_at,
            ..Self::default()
        }
    }

    /// Appends `other`'s nodes, even those that this listing has too. `other`'s partitions and quotas replace any of
    /// the same name. The result keeps the first known source, and is as old as its oldest dated part.
    pub fn add(&mut self, other: Self) {
        self.nodes.extend(other.nodes);
        self.partitions.extend(other.partitions);
        self.quotas.extend(other.quotas);
        self.source = self.source.or(other.source);
        self.moves_pending_jobs |= other.moves_pending_jobs;
        self.seen_at = earlier_known(self.seen_at, other.seen_at);
    }
}
