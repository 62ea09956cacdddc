//! Step 2: estimates a workload's speed on every size, with bounds. It knows nothing of targets or of memory.

pub(crate) mod counters;
pub(crate) mod curve;
mod estimate;
mod forecaster;
mod limits;
mod mixture;
pub(crate) mod neighbours;
mod open_ended;
pub(crate) mod prior;
pub(crate) mod refit;
pub(crate) mod refit_need;
mod slowdowns;
pub(crate) mod speed;
pub(crate) mod track_record;

pub(crate) use estimate::{Estimate, Forecast};
pub(crate) use forecaster::Forecaster;
