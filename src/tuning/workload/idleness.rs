//! Whether a workload holds a GPU that nobody uses.

use crate::model::{Run, period::HOUR};

/// A job that is still running, has held its device this long, and was idle for this part, should give it back.
const RELEASE_AFTER_S: f64 = 4.0 * HOUR;
const RELEASE_IDLE_PART: f64 = 0.95;

fn is_abandoned(run: &Run) -> bool {
    run.observed_s.get().or(run.duration_s.get()) >= Some(RELEASE_AFTER_S) && run.idle_part() >= Some(RELEASE_IDLE_PART)
}

/// The seconds of the longest live job, if all have been left alone. A job that has ended has released its GPU.
pub(crate) fn abandoned_for_s(recorded: &[&Run], ends_at: Option<i64>) -> Option<f64> {
    let mut live = recorded.iter().filter(|run| run.is_live_at(ends_at));
    let longest = live.clone().filter_map(|run| run.duration_s.get()).reduce(f64::max)?;
    live.all(|run| is_abandoned(run)).then_some(longest)
}
