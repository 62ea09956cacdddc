//! Finds runs that the sizing cannot use, and that may have needed more than those which it can.

use crate::{
    hardware::UNKNOWN,
    model::{Run, display::show_count},
};

/// A bound covers nine runs in ten, so it cannot leave out more than this part of them.
const MOST_LEFT_OUT: f64 = 0.1;
/// Peaks that differ by less than this are one need.
const SAME_PEAK: f64 = 1.05;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Unread {
    /// A run of unknown size took this many MiB, which is more than any other took.
    HigherPeak(f64),
    /// This many runs lost their utilisation, because it was impossibly high.
    Activity(usize),
}

fn highest_peak<'a>(runs: impl Iterator<Item = &'a &'a Run>) -> Option<f64> {
    runs.filter_map(|run| run.memory_used_mib.get())
        .reduce(f64::max)
}

fn has_lost_its_activity(run: &Run) -> bool {
    run.counters_doubtful == Some(true)
        && run.gr_engine_active.get().or(run.sm_active.get()).is_none()
}

impl Unread {
    pub(super) fn among(runs: &[&Run]) -> Option<Self> {
        if let Some(peak) = highest_peak(runs.iter().filter(|run| run.profile == UNKNOWN)) {
            let of_others = highest_peak(runs.iter().filter(|run| run.profile != UNKNOWN));
            if of_others.is_some_and(|other| peak > SAME_PEAK * other) {
                return Some(Self::HigherPeak(peak));
            }
        }
        let count = runs.iter().filter(|run| has_lost_its_activity(run)).count();
        (count as f64 > MOST_LEFT_OUT * runs.len() as f64).then_some(Self::Activity(count))
    }
}

impl std::fmt::Display for Unread {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::HigherPeak(mib) => {
                write!(
                    f,
                    "a run of unknown size took {mib:.0} MiB (check --gpu-type and --nodes)"
                )
            }
            Self::Activity(count) => write!(f, "{} read over 100% busy", show_count(*count, "run")),
        }
    }
}
