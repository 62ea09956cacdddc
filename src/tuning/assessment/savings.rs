//! GPU time held, wasted and to be gained, within the period.

use super::Assessment;
use crate::{
    hardware::{Gpu, ProfileId},
    model::{Period, Run, period::HOUR},
    tuning::{
        Sorted,
        advice::{Advice, HoursHeld},
        codes::{Metric, Verdict},
        ledger::{PastMoves, advised_runs},
        noise::tidy,
    },
};

fn total(values: impl Iterator<Item = f64>) -> Option<f64> {
    Sorted::new(values).map(|sorted| tidy(sorted.sum()))
}

pub(crate) fn held(gpu: &Gpu, runs: &[&Run], period: Period) -> HoursHeld {
    let held = total(runs.iter().filter_map(|run| period.gpu_hours(gpu, run)));
    let idle = total(
        runs.iter()
            .filter_map(|run| Some(run.idle_part()? * period.gpu_hours(gpu, run)?)),
    );
    HoursHeld {
        all: held,
        now: held,
        idle,
        saved: None,
    }
}

/// Weighted by the hours that each run held. If none has any, as in a benchmark, all count alike.
pub(crate) fn activity(gpu: &Gpu, runs: &[&Run], period: Period) -> Option<f64> {
    let read = runs.iter().filter_map(|run| {
        Some((
            run.mean_activity()?,
            period.gpu_hours(gpu, run).unwrap_or(0.0) + 1e-9,
        ))
    });
    let read: Vec<_> = read.collect();
    let sum =
        |of: fn(&(f64, f64)) -> f64| Sorted::new(read.iter().map(of)).map(|sorted| sorted.sum());
    Some(tidy(
        sum(|(busy, hours)| busy * hours)? / sum(|(_, hours)| *hours)?,
    ))
}

/// What the moves that a workload has made have freed. None if it has made none.
pub(crate) fn already_saved(
    gpu: &Gpu,
    advice: &Advice,
    recorded: &[&Run],
    period: Period,
) -> Option<f64> {
    if recorded
        .iter()
        .all(|run| run.profile == advice.current_profile)
    {
        return None;
    }
    let past = PastMoves::new(advice, recorded);
    total(
        recorded
            .iter()
            .filter_map(|run| Some(past.saved_part(run)? * period.gpu_hours(gpu, run)?)),
    )
}

impl Assessment<'_> {
    /// The part of its GPU time that a move to `advised` would free.
    pub fn part_savable(&self, advised: ProfileId) -> f64 {
        if self.verdict(advised) == Verdict::Keep {
            return 0.0;
        }
        let stretch = (self.shown(advised).median - self.shown(self.evidence.current).median).exp();
        let stretch = if self.evidence.traits.has_fixed_length() {
            1.0
        } else {
            stretch
        };
        tidy(1.0 - self.share(advised) * stretch / self.held_share())
    }

    /// With `--work`, those of one run of that size. `of_all` are the hours of all its runs.
    pub fn hours(&self, recorded: &[&Run], of_all: HoursHeld) -> HoursHeld {
        let (gpu, current) = (self.evidence.gpu, self.evidence.current);
        let advised = advised_runs(
            gpu,
            self.evidence.current_size(),
            self.evidence.setting,
            recorded,
        );
        let here = total(
            advised
                .iter()
                .filter_map(|run| self.options.period.gpu_hours(gpu, run)),
        );
        let one_run = self
            .options
            .work
            .and(self.estimate(Metric::DurationS, current));
        let one_run =
            one_run.map(|one_run| tidy(one_run.median.exp() * self.share(current) / HOUR));
        HoursHeld {
            all: one_run.or(of_all.all),
            now: one_run.or(here),
            idle: of_all.idle.filter(|_| one_run.is_none()),
            saved: None,
        }
    }
}
