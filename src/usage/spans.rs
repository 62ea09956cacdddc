//! One small row for each run of a workload. The hours of any period are one pass over these rows.

use arcstr::ArcStr;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::{Hours, moves::RunOnLess};
use crate::{
    hardware::Gpu,
    model::{
        Period, Run,
        hours::HoursHeld,
        period::{DAY_MS, HOUR},
        policy,
        run::Reading,
    },
    tuning::{Advice, AdvisedRuns, tidy},
};

/// The days of a longer run are counted back from its end.
const MOST_DAYS: i64 = 1000;

/// Who held a run's devices, and where.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Holder {
    pub owner: Option<ArcStr>,
    pub team: Option<ArcStr>,
    pub node: Option<ArcStr>,
}

/// A stretch of time in which a run held the same part of a GPU. Most runs are one span.
#[derive(Clone, Copy)]
struct Span {
    is_dated: bool,
    /// Epoch milliseconds, if the span is dated.
    start: i64,
    seconds: f64,
    gpus: f64,
    /// A place in [`Spans::holders`].
    holder: u32,
    /// Whether the advice is about this run.
    is_advised: bool,
    idle_part: Reading,
    gap_part: f64,
    saved_part: Reading,
    activity: Reading,
}

impl Span {
    fn end(&self) -> i64 {
        self.start + (self.seconds * 1000.0).round() as i64
    }

    /// The start and the end of the part of a dated span that lies in a period. They are equal if no part does.
    fn within(&self, period: Period) -> (i64, i64) {
        let start = self.start.max(period.since.unwrap_or(i64::MIN));
        let end = self.end().min(period.until.unwrap_or(i64::MAX));
        (start, end.max(start))
    }

    /// A span with no date lies only in a period without limits.
    fn seconds_in(&self, period: Period) -> f64 {
        if !period.has_limits() {
            self.seconds
        } else if self.is_dated {
            let (start, end) = self.within(period);
            (end - start) as f64 / 1000.0
        } else {
            0.0
        }
    }

    /// What so many of the span's seconds count for.
    fn hours(&self, seconds: f64) -> Hours {
        let held = self.gpus * seconds / HOUR;
        let activity = self.activity.get();
        Hours {
            held,
            advised: if self.is_advised { held } else { 0.0 },
            idle: self.idle_part.get().map(|part| part * held),
            in_gaps: self.gap_part * held,
            savable: 0.0,
            saved: self.saved_part.get().unwrap_or(0.0) * held,
            read: if activity.is_some() { held } else { 0.0 },
            busy: activity.unwrap_or(0.0) * held,
        }
    }
}

/// All that is needed to count one workload's hours on one GPU model.
pub(crate) struct Spans {
    /// In the order of their starts, so that the order of the runs changes no sum.
    rows: Box<[Span]>,
    holders: Box<[Holder]>,
    /// How many runs have no row, because their length or their share of a GPU is not known.
    runs_without_row: usize,
    /// When each run lasted that a policy moved, and each that it sent to a trial.
    applied: Box<[Period]>,
    tried: Box<[Period]>,
    pub(super) on_less: Box<[RunOnLess]>,
    /// From the first to the last moment of the runs.
    pub(super) extent: Period,
    /// With `--work`: the GPU-hours of one run of that size, which stand in for those of the recorded runs.
    hours_of_work: Option<f64>,
}

/// Adds the rows of one run. Returns false if the run's hours are not known.
fn add_rows(rows: &mut Vec<Span>, run: &Run, gpu: &Gpu, holder: u32, ledger: &AdvisedRuns) -> bool {
    let Some((gpus, seconds)) = run.gpus(gpu).zip(run.duration_s.get()) else {
        return false;
    };
    let undated = Span {
        is_dated: false,
        start: 0,
        seconds,
        gpus: gpus * run.own_part(),
        holder,
        is_advised: ledger.is_advised(run),
        idle_part: run.idle_part().into(),
        gap_part: run.gap_part(),
        saved_part: ledger.past.saved_part(run).into(),
        activity: run.mean_activity().into(),
    };
    let dated = |(start, end, own_part): (i64, i64, f64)| Span {
        is_dated: true,
        start,
        seconds: (end - start) as f64 / 1000.0,
        gpus: gpus * own_part,
        ..undated
    };
    match (run.counted_from().zip(run.ended_at()), run.steps()) {
        (Some((start, end)), Some(steps)) => rows.extend(steps.pieces(start, end).map(dated)),
        (Some((start, end)), None) => rows.push(dated((start, end, run.own_part()))),
        (None, _) => rows.push(undated),
    }
    true
}

fn hours_of_work(gpu: &Gpu, advice: &Advice) -> Option<f64> {
    Some(advice.facts.seconds_of_work? * gpu.profile(&advice.current_profile)?.share / HOUR)
}

impl Spans {
    /// `now` tells which runs have a wrong date.
    pub fn of(gpu: &Gpu, advice: &Advice, runs: &[&Run], now: i64) -> Self {
        let ledger = AdvisedRuns::new(gpu, advice, runs);
        let mut rows = Vec::with_capacity(runs.len());
        let mut holders = IndexSet::<Holder, RandomState>::default();
        let mut runs_without_row = 0;
        for run in runs {
            let (holder, _) = holders.insert_full(Holder {
                owner: run.owner.clone(),
                team: run.team.clone(),
                node: run.node.clone(),
            });
            if !add_rows(&mut rows, run, gpu, holder as u32, &ledger) {
                runs_without_row += 1;
            }
        }
        rows.sort_unstable_by_key(|span| (span.start, span.seconds.to_bits(), span.gpus.to_bits()));
        let marked = |mark: &str| {
            let runs = runs
                .iter()
                .filter(|run| run.policy.as_deref() == Some(mark));
            runs.map(|run| Period::lasted_by(run)).collect()
        };
        Self {
            rows: rows.into(),
            holders: holders.into_iter().collect(),
            runs_without_row,
            applied: marked(policy::APPLIED),
            tried: marked(policy::TRIED),
            on_less: runs
                .iter()
                .filter_map(|run| RunOnLess::of(run, advice, &ledger))
                .collect(),
            extent: Period::around(runs.iter().copied(), now),
            hours_of_work: hours_of_work(gpu, advice),
        }
    }

    pub fn total(&self, period: Period) -> HoursHeld {
        let mut sum = Hours::default();
        for span in &self.rows {
            sum.add(span.hours(span.seconds_in(period)));
        }
        let known_if =
            |test: fn(&Span) -> bool, hours: f64| self.rows.iter().any(test).then(|| tidy(hours));
        let recorded = HoursHeld {
            all: known_if(|_| true, sum.held),
            now: known_if(|span| span.is_advised, sum.advised),
            idle: sum.idle.map(tidy),
            in_gaps: tidy(sum.in_gaps),
            saved: known_if(|span| span.saved_part.get().is_some(), sum.saved),
        };
        match self.hours_of_work.map(tidy) {
            Some(hours) => HoursHeld {
                all: Some(hours),
                now: Some(hours),
                idle: None,
                ..recorded
            },
            None => recorded,
        }
    }

    /// The holders that have any hours in a period, with those hours.
    pub(super) fn by_holder(&self, period: Period) -> impl Iterator<Item = (&Holder, Hours)> {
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

    /// Gives `count` each span's hours on each UTC day of a period. Days are counted from 1970.
    pub(super) fn by_day(&self, period: Period, mut count: impl FnMut(i64, Hours)) {
        for span in self.rows.iter().filter(|span| span.is_dated) {
            let (start, end) = span.within(period);
            if start == end {
                continue;
            }
            let last_day = (end - 1).div_euclid(DAY_MS);
            for day in start.div_euclid(DAY_MS).max(last_day - MOST_DAYS)..=last_day {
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

    pub(super) fn runs_applied(&self, period: Period) -> usize {
        self.applied
            .iter()
            .filter(|run| period.includes(**run))
            .count()
    }

    pub(super) fn runs_tried(&self, period: Period) -> usize {
        self.tried
            .iter()
            .filter(|run| period.includes(**run))
            .count()
    }
}
