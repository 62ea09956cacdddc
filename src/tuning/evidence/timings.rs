//! A workload's measurements of one metric, by size, and whether they can be one job's.

use itertools::Itertools;

use super::{
    Evidence,
    work::{usual_work, with_work},
};
use crate::{
    model::{Outcome, Run},
    tuning::{
        forecast::{counters::Activity, curve::Point},
        noise::{REPEAT_SCALE, Sample, deviate, tidy},
        report::Metric,
    },
};

/// Repeats further apart than this are different jobs. Published repeats of host-bound jobs differ by up to 40%.
const REPEATS_AGREE: f64 = 1.5;
/// The most by which a published curve is faster on a smaller size is 1.6.
const FASTER_WHEN_SMALLER: f64 = 1.75;
/// The same limit where outcomes are unknown, since a crash looks just like it.
const FASTER_WHEN_UNKNOWN: f64 = 1.15;
/// MIGER's busy SM-seconds stay well within this factor across sizes.
const SM_SECONDS_AGREE: f64 = 2.0;
/// A run of unknown outcome that is shorter than this part of its peers is taken for a crash.
pub(crate) const CRASHED_EARLY: f64 = 0.5;
/// A run that timed out needed more than it had. This makes "more" strict.
const JUST_OVER: f64 = 1.001;

/// The runs on one size.
#[derive(Clone)]
pub(crate) struct Measured<'a> {
    /// Each run with its log time. A throughput's is negated, so that more is always slower.
    pub runs: Vec<(&'a Run, f64)>,
    pub median: f64,
    /// The scale of run-to-run noise.
    pub scale: f64,
    /// False where the figure was carried over from another metric or from outdated runs.
    pub direct: bool,
}

#[derive(Clone)]
pub(crate) struct Series<'a> {
    pub metric: Metric,
    /// Whether durations were scaled by `work`.
    pub per_work: bool,
    pub sizes: Vec<Option<Measured<'a>>>,
    /// By size, a log time that the job is known to exceed.
    pub floors: Vec<f64>,
}

impl Metric {
    pub(crate) fn to_log(self, value: f64) -> f64 {
        if self == Self::Throughput { -value.ln() } else { value.ln() }
    }

    pub(crate) fn of_log(self, log_time: f64) -> f64 {
        tidy(if self == Self::Throughput { -log_time } else { log_time }.exp())
    }
}

impl<'a> Measured<'a> {
    fn new(metric: Metric, mut runs: Vec<(&'a Run, f64)>) -> Option<Self> {
        if metric == Metric::DurationS && runs.iter().any(|(run, _)| run.outcome != Outcome::Ok) {
            let ended = runs.iter().filter(|(run, _)| run.outcome != Outcome::Timeout);
            let typical = Sample::new(ended.map(|run| run.1))?.above(0.5);
            runs.retain(|(run, seconds)| match run.outcome {
                Outcome::Unknown => *seconds >= CRASHED_EARLY * typical,
                Outcome::Timeout => *seconds >= typical,
                _ => true,
            });
        }
        let sample = Sample::new(runs.iter().map(|run| run.1))?;
        let slow = if metric == Metric::Throughput { sample.below(0.9) } else { sample.above(0.9) };
        let median = metric.to_log(sample.median());
        runs.iter_mut().for_each(|run| run.1 = metric.to_log(run.1));
        Some(Self {
            runs,
            median,
            scale: ((metric.to_log(slow) - median) / deviate(0.9)).max(REPEAT_SCALE),
            direct: true,
        })
    }

    fn is_unverified(&self) -> bool {
        self.runs.iter().all(|(run, _)| run.outcome == Outcome::Unknown)
    }
}

impl<'a> Series<'a> {
    fn new(by_size: &[Vec<&'a Run>], metric: Metric, per_work: bool, read: impl Fn(&Run) -> Option<f64>) -> Self {
        let mut floors = vec![f64::MIN; by_size.len()];
        let sizes = by_size.iter().zip(&mut floors).map(|(runs, floor)| {
            let values = runs.iter().filter_map(|run| {
                let value = read(run).filter(|value| *value > 0.0)?;
                match (run.outcome, metric) {
                    (Outcome::Failed | Outcome::Oom, _) | (Outcome::Running, Metric::DurationS) => None,
                    (Outcome::Timeout, Metric::DurationS) => Some((*run, value * JUST_OVER)),
                    _ => Some((*run, value)),
                }
            });
            let values = values.collect_vec();
            if metric == Metric::DurationS && values.iter().all(|(run, _)| run.outcome == Outcome::Timeout) {
                *floor = values.iter().map(|run| run.1.ln()).fold(*floor, f64::max);
            }
            Measured::new(metric, values)
        });
        let sizes = sizes.collect();
        Self { metric, per_work, sizes, floors }
    }

    /// Every series that the runs hold. Durations come first, scaled to `work` or else to the usual work.
    pub fn all(evidence: &Evidence<'a>, work: Option<f64>) -> Vec<Self> {
        let sized = with_work(evidence);
        let scale_to = work.or(usual_work(&sized)).unwrap_or(1.0);
        // Shortened trials do not say how long the real job is.
        let shortened_only = work.is_none() && sized.iter().all(|run| run.is_trial());
        // A killed job seldom reports its work, and is a lower limit on the whole job either way.
        let cut_off = |run: &Run| {
            run.duration_s
                .get()
                .or(run.time_limit_s.get())
                .filter(|_| run.outcome == Outcome::Timeout && !run.is_trial())
        };
        let from = |runs: &[Vec<&'a Run>]| {
            let per_work = Self::new(runs, Metric::DurationS, true, |run| {
                let by_rate =
                    || work.zip(run.throughput.get().filter(|rate| *rate > 0.0)).map(|(work, rate)| work / rate);
                run.duration_s
                    .get()
                    .zip(run.work.get())
                    .map(|(seconds, done)| seconds * scale_to / done)
                    .or_else(by_rate)
                    .or(cut_off(run).filter(|_| work.is_none() && !shortened_only))
            });
            let whole = Self::new(runs, Metric::DurationS, false, |run| {
                run.duration_s.get().filter(|_| run.work.get().is_none()).or(cut_off(run))
            });
            let throughput = Self::new(runs, Metric::Throughput, false, |run| run.throughput.get());
            let latency = Self::new(runs, Metric::LatencyMs, false, |run| run.latency_ms.get());
            if shortened_only || (work.is_none() && whole.outlasts(&per_work)) {
                [whole, per_work, throughput, latency]
            } else {
                [per_work, whole, throughput, latency]
            }
        };
        let mut all = from(&evidence.runs);
        if evidence.has_changed() {
            all.iter_mut().zip(from(&evidence.outdated)).for_each(|(now, before)| now.fill_from(&before));
        }
        all.iter_mut().for_each(|series| series.set_aside_possible_crashes(evidence));
        all.into_iter()
            .filter(|series| series.count() > 0 || series.floors.iter().any(|floor| *floor > f64::MIN))
            .collect()
    }

    /// Whether it is slower than `other` on a size that is no smaller, so that `other` is of a smaller job.
    fn outlasts(&self, other: &Self) -> bool {
        self.measured().any(|(size, own)| {
            other.measured().any(|(at, theirs)| at <= size && own.median > theirs.median + REPEATS_AGREE.ln())
        })
    }

    /// The first of those measured on most sizes.
    pub fn best(all: &[Self]) -> Option<&Self> {
        all.iter().rev().max_by_key(|series| series.count()).filter(|series| series.count() > 0)
    }

    pub fn measured(&self) -> impl DoubleEndedIterator<Item = (usize, &Measured<'a>)> + Clone {
        self.sizes.iter().enumerate().filter_map(|(size, measured)| Some((size, measured.as_ref()?)))
    }

    pub fn count(&self) -> usize {
        self.measured().count()
    }

    pub fn points(&self) -> Vec<Point> {
        self.measured().map(|(size, measured)| (size, measured.median)).collect()
    }

    /// Takes the sizes that only `other` has, in the ratio that the two show on their largest common size.
    pub fn fill_from(&mut self, other: &Self) {
        let common = self.measured().rev().find_map(|(size, own)| Some((own, other.sizes[size].as_ref()?)));
        let Some((offset, scale)) = common.map(|(own, theirs)| (own.median - theirs.median, own.scale)) else { return };
        for (size, theirs) in other.measured() {
            let scale = scale.max(theirs.scale);
            self.sizes[size].get_or_insert(Measured {
                runs: Vec::new(),
                median: theirs.median + offset,
                scale,
                direct: false,
            });
        }
    }

    /// One run of unknown outcome on a smaller size may have died early. Unless SM counters can vouch for it, it
    /// only shows that the job takes at least that long.
    fn set_aside_possible_crashes(&mut self, evidence: &Evidence) {
        let Some((largest, _)) = self.measured().next_back().filter(|_| self.metric == Metric::DurationS) else {
            return;
        };
        let checkable = self.sm_seconds(evidence, largest).is_some();
        for size in 0..largest {
            let vouched = checkable && self.sm_seconds(evidence, size).is_some();
            if let Some(lone) = self.sizes[size].take_if(|m| m.runs.len() == 1 && m.is_unverified() && !vouched) {
                self.floors[size] = lone.median;
            }
        }
    }

    /// The log of the typical run's busy SM-seconds, which the same work keeps about constant on any size.
    fn sm_seconds(&self, evidence: &Evidence, size: usize) -> Option<f64> {
        let sms = evidence.gpu.profiles[size].resources.sms;
        let each = self.sizes[size]
            .as_ref()?
            .runs
            .iter()
            .filter_map(|(run, time)| Some(time + (Activity::of(evidence.gpu, run).sm? * sms).ln()));
        Sample::new(each).map(|sample| sample.median())
    }

    /// False where one name seems to hide different jobs. Durations without `work` are all that can be fooled so.
    pub fn agrees(&self, evidence: &Evidence) -> bool {
        if self.metric != Metric::DurationS || self.per_work {
            return true;
        }
        let repeats_agree = self.measured().all(|(_, measured)| {
            Sample::new(measured.runs.iter().map(|run| run.1))
                .is_none_or(|s| s.above(0.8) - s.below(0.8) <= REPEATS_AGREE.ln())
        });
        let sizes = self.measured().map(|(size, measured)| (measured, self.sm_seconds(evidence, size))).collect_vec();
        repeats_agree
            && sizes.iter().array_combinations().all(|[(smaller, its_work), (larger, other_work)]| {
                let faster = if smaller.is_unverified() { FASTER_WHEN_UNKNOWN } else { FASTER_WHEN_SMALLER };
                larger.median - smaller.median <= faster.ln()
                    && its_work.zip(*other_work).is_none_or(|(a, b)| (a - b).abs() <= SM_SECONDS_AGREE.ln())
            })
    }
}
