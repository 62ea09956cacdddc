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

fn highest_peak(runs: &[&Run], keep: impl Fn(&Run) -> bool) -> Option<f64> {
    runs.iter()
        .filter(|run| keep(run))
        .filter_map(|run| run.memory_used_mib.get())
        .reduce(f64::max)
}

/// The highest peak among the runs of unknown size, if it is clearly above that of the other runs.
/// None if either sort has no peak.
fn higher_peak_of_unknown_size(runs: &[&Run]) -> Option<f64> {
    let of_unknown_size = highest_peak(runs, |run| run.profile == UNKNOWN)?;
    let of_known_size = highest_peak(runs, |run| run.profile != UNKNOWN)?;
    (of_unknown_size > SAME_PEAK * of_known_size).then_some(of_unknown_size)
}

fn has_lost_its_activity(run: &Run) -> bool {
    run.counters_doubtful == Some(true)
        && run.gr_engine_active.get().is_none()
        && run.sm_active.get().is_none()
}

/// Why the runs that could not be used may have needed more than the others. None if nothing that was left out matters.
pub(super) fn among(runs: &[&Run]) -> Option<Reason> {
    if let Some(peak_mib) = higher_peak_of_unknown_size(runs) {
        return Some(Reason::HigherPeakOnUnknownSize { peak_mib });
    }
    let lost = runs.iter().filter(|run| has_lost_its_activity(run)).count();
    if lost as f64 > MOST_LEFT_OUT * runs.len() as f64 {
        return Some(Reason::ImpossibleActivity { runs: lost });
    }
    None
}
