//! One small row for each run of a workload. The hours of any period are one pass over these rows.
//! It knows nothing of Actions or prices, and so nothing of what could be saved.

use std::ops::Range;

use arcstr::ArcStr;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use ordered_float::OrderedFloat;

use super::{Hours, moves::RunOnLess};
use crate::{
    hardware::Gpu,
    model::{
        Period, Run,
        hours::HoursHeld,
        period::{DAY_MS, HOUR},
        policy,
        rounding::tidy,
        run::Reading,
    },
    tuning::{
        Advice, AdvisedRuns,
        advice::{Surplus, WorkloadFacts},
    },
};

/// A span counts on its last day, and on at most this many days before that.
const MOST_DAYS: i64 = 1000;

/// Who held a run's devices, and where.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct DeviceHolder {
    pub owner: Option<ArcStr>,
    pub team: Option<ArcStr>,
    pub node: Option<ArcStr>,
}

/// A stretch of time in which a run held the same part of a GPU. Most runs are one span.
#[derive(Clone, Copy)]
struct Span {
    /// Not an `Option` around `start`, which would make every row larger.
    is_dated: bool,
    /// Epoch milliseconds, if the span is dated.
    start: i64,
    seconds: f64,
    /// The GPUs that the run held, with a slice or a shared device counted as its part of one.
    gpus: f64,
    /// A place in [`Spans::holders`].
    holder: u32,
    /// Whether the advice is about this run.
    is_advised: bool,
    /// The remaining fields are multiples of the hours held.
    idle_part: Reading,
    gap_part: f64,
    surplus_part: f64,
    saved_part: Reading,
    activity: Reading,
}

impl Span {
    fn end(&self) -> i64 {
        self.start + (self.seconds * 1000.0).round() as i64
    }

    /// The epoch milliseconds of a dated span that lie in a period. The range is empty if none do.
    fn within(&self, period: Period) -> Range<i64> {
        let start = self.start.max(period.since.unwrap_or(i64::MIN));
        let end = self.end().min(period.until.unwrap_or(i64::MAX));
        start..end.max(start)
    }

    /// How many of the span's seconds lie in a period. A span with no date lies only in a period without limits.
    fn seconds_in(&self, period: Period) -> f64 {
        if !period.has_limits() {
            return self.seconds;
        }
        if !self.is_dated {
            return 0.0;
        }
        let within = self.within(period);
        (within.end - within.start) as f64 / 1000.0
    }

    /// The GPU-hours that so many of the span's seconds come to. Nothing is `savable` until an Action says so.
    fn hours(&self, seconds: f64) -> Hours {
        let held = self.gpus * seconds / HOUR;
        let mut hours = Hours {
            held,
            idle: self.idle_part.get().map(|part| part * held),
            in_gaps: self.gap_part * held,
            surplus: self.surplus_part * held,
            ..Hours::default()
        };
        if self.is_advised {
            hours.advised = held;
        }
        if let Some(saved_part) = self.saved_part.get() {
            hours.saved = saved_part * held;
        }
        if let Some(activity) = self.activity.get() {
            hours.read = held;
            hours.busy = activity * held;
        }
        hours
    }
}

/// All that is needed to count one workload's hours on one GPU model.
pub(crate) struct Spans {
    /// In the order of their starts, so that the order of the runs changes no sum.
    rows: Box<[Span]>,
    pub(super) holders: Box<[DeviceHolder]>,
    /// How many runs have no row, because their length or their share of a GPU is not known.
    runs_without_row: usize,
    /// When each run lasted that a policy moved.
    applied: Box<[Period]>,
    /// When each run lasted that a policy sent to a trial.
    tried: Box<[Period]>,
    pub(super) on_less: Box<[RunOnLess]>,
    /// From the first to the last moment of the runs.
    pub(super) extent: Period,
    /// With `--work`: the GPU-hours of one run of that size, which stand in for those of the recorded runs.
    hours_of_work: Option<f64>,
}

/// The part of a run's hours that releasing its workload would free. A run records only its busiest device's long idle
/// stretches. Its other devices may have worked meanwhile, so `idle_part`, which is of all devices, is the limit.
fn gap_part(run: &Run, idle_part: Option<f64>, facts: &WorkloadFacts) -> f64 {
    let (Some(idleness), Some(idle_part)) = (facts.idleness, idle_part) else {
        return 0.0;
    };
    run.gap_part().min(idle_part) * idleness.part_in_common
}

/// The part of a run's hours that its workload does not need. A run that does not tell its devices apart has none.
fn surplus_part(run: &Run, facts: &WorkloadFacts) -> f64 {
    match facts.surplus {
        Some(Surplus::Gpus(unused)) => {
            let Some(used) = run.devices_used() else {
                return 0.0;
            };
            let spare = run.devices().saturating_sub(used.max(unused.needed));
            f64::from(spare) / f64::from(run.devices())
        }
        Some(Surplus::Replicas(spare)) => spare.spare_part,
        None => 0.0,
    }
}

/// Adds the rows of one run. Returns false if it has none, because its length or its share of a GPU is not known.
fn add_rows(
    rows: &mut Vec<Span>,
    run: &Run,
    gpu: &Gpu,
    holder: u32,
    facts: &WorkloadFacts,
    advised: &AdvisedRuns,
) -> bool {
    let (Some(gpus), Some(seconds)) = (run.gpus(gpu), run.duration_s.get()) else {
        return false;
    };
    let all_devices = run.use_of_all_devices();
    let undated = Span {
        is_dated: false,
        start: 0,
        seconds,
        gpus: gpus * run.own_part(),
        holder,
        is_advised: advised.is_advised(run),
        idle_part: all_devices.idle_part.into(),
        gap_part: gap_part(run, all_devices.idle_part, facts),
        surplus_part: surplus_part(run, facts),
        saved_part: advised.saved_part(run).into(),
        activity: all_devices.activity.into(),
    };
    let (Some(start), Some(end)) = (run.counted_from(), run.ended_at()) else {
        rows.push(undated);
        return true;
    };
    let dated = |start: i64, end: i64, own_part: f64| Span {
        is_dated: true,
        start,
        seconds: (end - start) as f64 / 1000.0,
        gpus: gpus * own_part,
        ..undated
    };
    match run.steps() {
        Some(steps) => {
            for piece in steps.pieces(start, end) {
                rows.push(dated(piece.from, piece.until, piece.part));
            }
        }
        None => rows.push(dated(start, end, run.own_part())),
    }
    true
}

/// The GPU-hours of one run of the size that `--work` gave, on the current profile. None without `--work`.
fn hours_of_work(gpu: &Gpu, advice: &Advice) -> Option<f64> {
    let seconds = advice.facts.seconds_of_work?;
    let share = gpu.profile(&advice.current_profile)?.share;
    Some(seconds * share / HOUR)
}

/// When each of the runs lasted on which a policy left this mark.
fn periods_marked(runs: &[&Run], mark: &str) -> Box<[Period]> {
    runs.iter()
        .filter(|run| run.policy.as_deref() == Some(mark))
        .map(|run| Period::lasted_by(run))
        .collect()
}

fn count_within(period: Period, runs: &[Period]) -> usize {
    runs.iter().filter(|run| period.includes(**run)).count()
}

impl Spans {
    /// `now` tells which runs have a wrong date.
    pub fn of(gpu: &Gpu, advice: &Advice, runs: &[&Run], now: i64) -> Self {
        let advised = AdvisedRuns::new(gpu, advice, runs);
        let mut rows = Vec::with_capacity(runs.len());
        let mut holders = IndexSet::<DeviceHolder, RandomState>::default();
        let mut runs_without_row = 0;
        for run in runs {
            let (holder, _) = holders.insert_full(DeviceHolder {
                owner: run.owner.clone(),
                team: run.team.clone(),
                node: run.node.clone(),
            });
            if !add_rows(&mut rows, run, gpu, holder as u32, &advice.facts, &advised) {
                runs_without_row += 1;
            }
        }
        rows.sort_unstable_by_key(|span| {
            (
                span.start,
                OrderedFloat(span.seconds),
                OrderedFloat(span.gpus),
            )
        });
        let on_less = runs
            .iter()
            .filter(|run| advised.saved_part(run).is_some())
            .map(|run| RunOnLess::new(run, advice.kind));
        Self {
            rows: rows.into(),
            holders: holders.into_iter().collect(),
            runs_without_row,
            applied: periods_marked(runs, policy::APPLIED),
            tried: periods_marked(runs, policy::TRIED),
            on_less: on_less.collect(),
            extent: Period::around(runs.iter().copied(), now),
            hours_of_work: hours_of_work(gpu, advice),
        }
    }

    /// The workload's hours in a period. A sort of hours is None if no row, in any period, can tell it.
    pub fn total(&self, period: Period) -> HoursHeld {
        let mut sum = Hours::default();
        for span in &self.rows {
            sum.add(span.hours(span.seconds_in(period)));
        }
        let mut total = HoursHeld {
            idle: sum.idle.map(tidy),
            in_gaps: tidy(sum.in_gaps),
            surplus: tidy(sum.surplus),
            ..HoursHeld::default()
        };
        if !self.rows.is_empty() {
            total.all = Some(tidy(sum.held));
        }
        if self.rows.iter().any(|span| span.is_advised) {
            total.now = Some(tidy(sum.advised));
        }
        if self.rows.iter().any(|span| span.saved_part.get().is_some()) {
            total.saved = Some(tidy(sum.saved));
        }
        if let Some(hours) = self.hours_of_work {
            total.all = Some(tidy(hours));
            total.now = Some(tidy(hours));
            total.idle = None;
        }
        total
    }

    /// The holders that have any hours in a period, with those hours.
    pub(super) fn by_holder(&self, period: Period) -> impl Iterator<Item = (&DeviceHolder, Hours)> {
        let mut sums = vec![Hours::default(); self.holders.len()];
        for span in &self.rows {
            let seconds = span.seconds_in(period);
            if seconds > 0.0 {
                sums[span.holder as usize].add(span.hours(seconds));
            }
        }
        self.holders
            .iter()
            .zip(sums)
            .filter(|(_, hours)| hours.held > 0.0)
    }

    /// Gives `count` each dated span's hours on each UTC day of a period. Days are counted from 1970.
    pub(super) fn by_day(&self, period: Period, mut count: impl FnMut(i64, Hours)) {
        for span in self.rows.iter().filter(|span| span.is_dated) {
            let Range { start, end } = span.within(period);
            if start == end {
                continue;
            }
            let last_day = (end - 1).div_euclid(DAY_MS);
            let first_day = start.div_euclid(DAY_MS).max(last_day - MOST_DAYS);
            for day in first_day..=last_day {
                let millis = end.min((day + 1) * DAY_MS) - start.max(day * DAY_MS);
                count(day, span.hours(millis as f64 / 1000.0));
            }
        }
    }

    /// How many runs count for nothing, for want of a length, a profile or, in a period with limits, a date.
    pub(super) fn uncounted(&self, period: Period) -> usize {
        if !period.has_limits() {
            return self.runs_without_row;
        }
        self.runs_without_row + self.rows.iter().filter(|span| !span.is_dated).count()
    }

    /// How many runs in a period a policy moved.
    pub(super) fn runs_applied(&self, period: Period) -> usize {
        count_within(period, &self.applied)
    }

    /// How many runs in a period a policy sent to a trial.
    pub(super) fn runs_tried(&self, period: Period) -> usize {
        count_within(period, &self.tried)
    }
}
