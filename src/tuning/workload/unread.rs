//! Finds runs that the sizing cannot use, and that may have needed more than those which it can.
//! It does not decide what follows from them.

use crate::{
    hardware::UNKNOWN,
    model::{Reason, Run},
};

/// A bound covers nine runs in ten, so it cannot leave out more than this part of them.
const MOST_LEFT_OUT: f64 = 0.1;
/// Peaks that differ by less than this factor are one need.
const SAME_PEAK: f64 = 1.05;

/// Returns the highest memory peak among the runs that pass `keep`. None if none of them has a peak.
fn highest_peak(runs: &[&Run], keep: impl Fn(&Run) -> bool) -> Option<f64> {
    runs.iter()
        .filter(|run| keep(run))
        .filter_map(|run| run.memory_used_mib.get())
        .reduce(f64::max)
}

/// Returns the highest memory peak among the runs whose profile is unknown, if it is clearly above that of the other
/// runs. None otherwise, or if either group has no peak.
fn higher_peak_of_unknown_size(runs: &[&Run]) -> Option<f64> {
    let of_unknown_size = highest_peak(runs, |run| run.profile == UNKNOWN)?;
    let of_known_size = highest_peak(runs, |run| run.profile != UNKNOWN)?;
    (of_unknown_size > SAME_PEAK * of_known_size).then_some(of_unknown_size)
}

/// Whether a run's counters are marked as doubtful, and it is left with neither engine nor SM activity.
fn has_lost_its_activity(run: &Run) -> bool {
    run.counters_doubtful == Some(true)
        && run.gr_engine_active.get().is_none()
        && run.sm_active.get().is_none()
}

/// Returns why runs that the sizing cannot use may have needed more than the others: a run of unknown profile had a
/// higher memory peak, or more than [`MOST_LEFT_OUT`] of the runs lost their activity to doubtful counters. None if
/// neither holds.
pub(super) fn reason_among(runs: &[&Run]) -> Option<Reason> {
    if let Some(peak_mib) = higher_peak_of_unknown_size(runs) {
        return Some(Reason::HigherPeakOnUnknownSize { peak_mib });
    }
    let lost = runs.iter().filter(|run| has_lost_its_activity(run)).count();
    if lost as f64 > MOST_LEFT_OUT * runs.len() as f64 {
        return Some(Reason::ImpossibleActivity { runs: lost });
    }
    None
}
