//! Tells whether the runs of two names behave alike. This module knows nothing of the names themselves.

use arcstr::ArcStr;
use itertools::Itertools;

use crate::model::{Outcome, Run};

/// How far two readings may differ and still count as alike. The figures are judgements.
struct LikenessTolerance {
    factor: f64,
    /// Below this, all readings count as equal.
    little: f64,
}

const MEMORY_MIB: LikenessTolerance = LikenessTolerance {
    factor: 1.5,
    little: 1024.0,
};
const ACTIVITY: LikenessTolerance = LikenessTolerance {
    factor: 2.0,
    little: 0.05,
};
const LENGTH_S: LikenessTolerance = LikenessTolerance {
    factor: 3.0,
    little: 60.0,
};

/// A job that is still running may spend this long on loading its data.
const WARM_UP_S: f64 = 600.0;

impl LikenessTolerance {
    /// None if either reading is unknown.
    fn allows(&self, a: Option<f64>, b: Option<f64>) -> Option<bool> {
        let (Some(a), Some(b)) = (a, b) else {
            return None;
        };
        let higher = a.max(b).max(self.little);
        let lower = a.min(b).max(self.little);
        Some(higher <= self.factor * lower)
    }
}

/// The median readings of a name's runs, on the profile that it last worked on.
pub(super) struct TypicalReadings {
    devices: u32,
    profile: ArcStr,
    memory_mib: Option<f64>,
    activity: Option<f64>,
    length_s: Option<f64>,
}

/// The upper median. None if there are no values.
fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let sorted = values.sorted_by(f64::total_cmp).collect_vec();
    sorted.get(sorted.len() / 2).copied()
}

/// False for a crash, and for a running job that is not known to be past its warm-up.
fn shows_its_work(run: &Run) -> bool {
    if run.outcome == Outcome::Running {
        return run
            .duration_s
            .get()
            .is_some_and(|seconds| seconds >= WARM_UP_S);
    }
    run.outcome.may_have_worked()
}

/// Orders runs by their start, with undated runs first. The rest settles ties, so that the order of arrival has no say.
fn recency(run: &Run) -> impl Ord {
    (
        run.started_at.unwrap_or(i64::MIN),
        run.job_id.as_deref().unwrap_or(""),
        &run.profile,
        run.devices(),
    )
}

impl TypicalReadings {
    /// None if no run shows its work.
    pub fn of(runs: &[Run]) -> Option<Self> {
        let worked = runs.iter().filter(|run| shows_its_work(run));
        let latest = worked.clone().max_by_key(|run| recency(run))?;
        let on_profile = worked.filter(|run| run.profile == latest.profile);
        let ended = on_profile
            .clone()
            .filter(|run| run.outcome != Outcome::Running);
        Some(Self {
            devices: latest.devices(),
            profile: latest.profile.clone(),
            memory_mib: median(
                on_profile
                    .clone()
                    .filter_map(|run| run.memory_used_mib.get()),
            ),
            activity: median(on_profile.filter_map(Run::mean_activity)),
            length_s: median(ended.filter_map(|run| run.duration_s.get())),
        })
    }

    /// Memory and activity must both be alike, as far as they can be compared. If neither can, the lengths must be
    /// alike.
    pub fn is_like(&self, other: &Self) -> bool {
        if self.devices != other.devices {
            return false;
        }
        let memory = MEMORY_MIB.allows(self.memory_mib, other.memory_mib);
        // The same work keeps a smaller profile busier.
        let activity = if self.profile == other.profile {
            ACTIVITY.allows(self.activity, other.activity)
        } else {
            None
        };
        match (memory, activity) {
            (Some(memory), Some(activity)) => memory && activity,
            (Some(is_alike), None) | (None, Some(is_alike)) => is_alike,
            (None, None) => self.is_as_long_as(other) == Some(true),
        }
    }

    /// None if either length is unknown.
    pub fn is_as_long_as(&self, other: &Self) -> Option<bool> {
        LENGTH_S.allows(self.length_s, other.length_s)
    }
}
