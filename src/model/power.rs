//! Which runs show how much power a board can draw. The highest such draw stands in for a cap that no source reports.
//!
//! This module judges one reading at a time, and knows no GPU model's rating.

use super::{Outcome, Run};
use crate::hardware::FULL;

/// A job that is at least this busy may reach its board's limit. The figure is a judgement.
const BUSY: f64 = 0.8;

/// Returns a board's draw or limit, or None if no board could have it.
pub(crate) fn possible_watts(watts: f64) -> Option<f64> {
    (watts > 0.0 && watts < 5000.0).then_some(watts)
}

/// The mean watts of a busy job that had one whole GPU. None for any other run, or if its power or activity is unknown.
pub(crate) fn busy_draw(run: &Run) -> Option<f64> {
    let watts = possible_watts(run.power_w.get()?)?;
    let is_busy = [run.sm_active, run.gr_engine_active]
        .iter()
        .filter_map(|reading| reading.get())
        .any(|part| part >= BUSY);
    // The mean of a job that is still running may yet fall.
    let is_whole_job = run.profile == FULL && run.devices() == 1 && run.outcome != Outcome::Running;
    (is_busy && is_whole_job).then_some(watts)
}
