//! Turns a workload's runs and target into advice. It knows nothing of the site, a period, the clock or wording. No I/O.
//!
//! The folders are the steps, in the order `workload`, `evidence`, `forecast`, `memory`, `assessment`, `reasons`.

pub(crate) mod advice;
mod advised_runs;
pub(crate) mod assessment;
pub(crate) mod backtest;
mod evidence;
mod follow_up;
mod forecast;
mod lists;
mod memory;
mod noise;
mod open_questions;
#[cfg(test)]
mod properties;
pub(crate) mod reasons;
#[cfg(test)]
mod tests;
mod tuner;
mod workload;

use std::collections::BTreeMap;

pub(crate) use advice::Advice;
pub(crate) use advised_runs::AdvisedRuns;
pub(crate) use evidence::anchors::anchors;
pub(crate) use forecast::{
    prior::Prior,
    refit::{self, MeasuredCurve},
    refit_need,
    track_record::TrackRecord,
};
pub(crate) use lists::Sorted;
pub(crate) use tuner::Tuner;

use crate::model::{Run, Setting, Sharing, Target};

/// How the question was asked.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct SizingOptions {
    pub target: Target,
    /// Whether `target` was given together with a workload, and so outranks all others.
    pub target_is_specific: bool,
    /// The size of the real job, in the runs' `work` units.
    pub work: Option<f64>,
    pub confidence: f64,
    /// The part added to a memory peak.
    pub headroom: f64,
    /// The only profiles to advise, besides the current one. Empty allows all.
    pub profiles: Vec<String>,
    /// The ways in which advised settings may share an instance.
    pub allow_sharing: Vec<Sharing>,
    /// Whether to allow for the published cost of busy neighbours.
    pub among_neighbours: bool,
    /// The largest size that the workload must leave, because it keeps failing there.
    pub fails_up_to: Option<crate::hardware::Size>,
    /// Whether the fleet has several GPU models.
    pub is_mixed_fleet: bool,
    /// How far bounds from counters are widened, by the site's [`TrackRecord`] on this GPU model.
    pub widening: f64,
}

impl Default for SizingOptions {
    fn default() -> Self {
        Self {
            target: Target::default(),
            target_is_specific: false,
            work: None,
            confidence: 0.9,
            headroom: 0.1,
            profiles: Vec::new(),
            allow_sharing: Vec::new(),
            among_neighbours: false,
            fails_up_to: None,
            is_mixed_fleet: false,
            widening: 0.0,
        }
    }
}

/// Groups runs by their batch size and sharing, since each setting has its own curve.
pub(crate) fn by_setting<'a>(runs: &[&'a Run]) -> BTreeMap<Setting, Vec<&'a Run>> {
    let mut groups: BTreeMap<_, Vec<&Run>> = BTreeMap::new();
    for alike in runs.chunk_by(|a, b| a.setting() == b.setting()) {
        groups.entry(alike[0].setting()).or_default().extend(alike);
    }
    groups
}
