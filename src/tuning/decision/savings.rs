//! GPU time held, wasted and to be gained.

use super::Assessment;
use crate::{
    hardware::ProfileId,
    model::{Outcome, Run},
    tuning::{Sorted, codes::Metric, evidence::current::deployed, noise::tidy, report::Savings},
};

pub(crate) const HOUR: f64 = 3600.0;

fn total(values: impl Iterator<Item = f64>) -> Option<f64> {
    // Summed in order, so that the order of rows cannot change the last digit.
    Sorted::new(values).map(|sorted| sorted.values().iter().sum())
}

impl Assessment<'_> {
    /// The runs on the current size that savings are counted over.
    pub fn held(&self) -> Vec<&Run> {
        deployed(&self.evidence.runs[self.evidence.current_size()])
    }

    /// Whether it holds its slice for as long as it is wanted, however fast it is.
    pub fn only_serves(&self) -> bool {
        self.held().iter().all(|run| run.outcome == Outcome::Running)
    }

    /// What moving to `advised` would have saved. With `--work`, over one run of that size.
    pub fn savings(&self, advised: Option<ProfileId>) -> Savings {
        let (current, held) = (self.evidence.current, self.held());
        let share = self.profile(current).share;
        let hours = |run: &Run, seconds: Option<f64>| Some(seconds? * share * f64::from(run.devices()) / HOUR);
        let sum = |serving: bool| {
            total(
                held.iter()
                    .filter(|run| (run.outcome == Outcome::Running) == serving)
                    .filter_map(|run| hours(run, run.duration_s.get())),
            )
        };
        let (batch, serving) = match self.options.work.and(self.estimate(Metric::DurationS, current)) {
            Some(one_run) => (Some(one_run.median.exp() * share / HOUR), None),
            None => (sum(false), sum(true)),
        };
        let now = batch.or(serving).map(|_| batch.unwrap_or(0.0) + serving.unwrap_or(0.0));
        let part_saved = advised.map(|advised| {
            // A service holds its slice no longer for being slower.
            let (by_work, by_share) =
                (1.0 - self.cost(advised) / self.cost(current), 1.0 - self.profile(advised).share / share);
            match now.filter(|now| *now > 0.0) {
                Some(now) => (batch.unwrap_or(0.0) * by_work + serving.unwrap_or(0.0) * by_share) / now,
                None if self.only_serves() => by_share,
                None => by_work,
            }
        });
        Savings {
            gpu_hours_now: now.map(tidy),
            gpu_hours_saved: now.zip(part_saved).map(|(now, part)| tidy(now * part)),
            part_saved: part_saved.map(tidy),
            gpu_hours_idle: total(held.iter().filter_map(|run| hours(run, run.idle_s.get()))).map(tidy),
        }
    }
}
