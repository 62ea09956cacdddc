//! The most power that a site's boards were seen to draw. It stands in for a cap that no source reports.

use std::collections::BTreeMap;

use super::{Outcome, Run};
use crate::hardware::FULL;

/// A job that is at least this busy may reach its board's limit. It is a judgement. Migration 5 has it too.
const BUSY: f64 = 0.8;

/// A board's draw or limit, unless no board could have it. Migration 5 has the highest too.
pub(crate) fn possible_watts(watts: f64) -> Option<f64> {
    (watts > 0.0 && watts < 5000.0).then_some(watts)
}

/// For each GPU model, the highest mean watts of a busy job that had one whole GPU.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct HighestDraws(BTreeMap<String, f64>);

impl HighestDraws {
    pub fn note(&mut self, run: &Run) {
        let Some(watts) = run.power_w.get().and_then(possible_watts) else {
            return;
        };
        let is_busy = [run.sm_active, run.gr_engine_active]
            .iter()
            .filter_map(|reading| reading.get())
            .any(|part| part >= BUSY);
        // The mean of a job that is still running may yet fall.
        if is_busy && run.profile == FULL && run.devices() == 1 && run.outcome != Outcome::Running {
            self.raise(&run.gpu, watts);
        }
    }

    pub fn raise(&mut self, model: &str, watts: f64) {
        if self.of(model).is_none_or(|highest| highest < watts) {
            self.0.insert(model.into(), watts);
        }
    }

    pub fn of(&self, model: &str) -> Option<f64> {
        self.0.get(model).copied()
    }

    pub fn each(&self) -> impl Iterator<Item = (&str, f64)> {
        self.0.iter().map(|(model, watts)| (model.as_str(), *watts))
    }
}
