//! A workload's measurements of one metric, by size.

use super::{
    Evidence,
    work::{usual_work, with_work},
};
use crate::{
    hardware::{PerSize, Size},
    model::{Outcome, Run},
    tuning::{
        codes::Metric,
        lists::{Sorted, gathered},
        noise::{REPEAT_SCALE, deviate, tidy},
    },
};

/// A run of unknown outcome that is shorter than this part of its peers is taken for a crash.
pub(crate) const CRASHED_EARLY: f64 = 0.5;
/// A run that timed out needed more than it had. This makes "more" strict.
const JUST_OVER: f64 = 1.001;

/// A size, and the log time measured there.
pub(crate) type Point = (Size, f64);

/// The runs on one size.
#[derive(Clone)]
pub(crate) struct Measured<'a> {
    /// Each run with its figure.
    pub runs: Vec<(&'a Run, f64)>,
    /// In log time. A throughput's is negated, so that more is always slower.
    pub median: f64,
    /// How many times the figure at the 80th percentile is that at the 20th.
    pub spread: f64,
    /// The scale of run-to-run noise.
    pub scale: f64,
    /// False where the figure was carried over from another metric or from outdated runs.
    pub direct: bool,
}

#[derive(Clone)]
pub(crate) struct Timings<'a> {
    pub metric: Metric,
    /// Whether durations were scaled by `work`.
    pub per_work: bool,
    pub sizes: PerSize<Option<Measured<'a>>>,
    /// A log time that the job is known to exceed.
    pub floors: PerSize<Option<f64>>,
}

impl Metric {
    pub(crate) fn to_log(self, value: f64) -> f64 {
        if self == Self::Throughput {
            -value.ln()
        } else {
            value.ln()
        }
    }

    pub(crate) fn of_log(self, log_time: f64) -> f64 {
        tidy(
            if self == Self::Throughput {
                -log_time
            } else {
                log_time
            }
            .exp(),
        )
    }
}

/// Drops the durations that are probably not of the whole job: early ends of unknown outcome, and early timeouts.
fn whole_durations(mut runs: Vec<(&Run, f64)>) -> Vec<(&Run, f64)> {
    if runs.iter().all(|(run, _)| run.outcome == Outcome::Ok) {
        return runs;
    }
    let ended = runs
        .iter()
        .filter(|(run, _)| run.outcome != Outcome::Timeout);
    let Some(ended) = Sorted::new(ended.map(|(_, seconds)| *seconds)) else {
        return Vec::new();
    };
    let typical = ended.above(0.5);
    runs.retain(|(run, seconds)| match run.outcome {
        Outcome::Unknown => *seconds >= CRASHED_EARLY * typical,
        Outcome::Timeout => *seconds >= typical,
        _ => true,
    });
    runs
}

impl<'a> Measured<'a> {
    fn new(metric: Metric, runs: Vec<(&'a Run, f64)>) -> Option<Self> {
        let runs = if metric == Metric::DurationS {
            whole_durations(runs)
        } else {
            runs
        };
        let values = Sorted::new(runs.iter().map(|run| run.1))?;
        let slow = if metric == Metric::Throughput {
            values.below(0.9)
        } else {
            values.above(0.9)
        };
        let median = metric.to_log(values.median());

        let scale = ((metric.to_log(slow) - median) / deviate(0.9)).max(REPEAT_SCALE);
        Some(Self {
            runs,
            median,
            spread: values.above(0.8) / values.below(0.8),
            scale,
            direct: true,
        })
    }

    pub fn is_unverified(&self) -> bool {
        self.runs
            .iter()
            .all(|(run, _)| run.outcome == Outcome::Unknown)
    }
}

/// What a run's reading says of speed, given how the run ended.
fn usable(run: &Run, metric: Metric, value: f64) -> Option<f64> {
    match (run.outcome, metric) {
        _ if value <= 0.0 => None,
        (Outcome::Failed | Outcome::Oom, _) | (Outcome::Running, Metric::DurationS) => None,
        (Outcome::Timeout, Metric::DurationS) => Some(value * JUST_OVER),
        _ => Some(value),
    }
}

/// The log of the longest duration, if every run timed out.
fn floor(metric: Metric, values: &[(&Run, f64)]) -> Option<f64> {
    if metric != Metric::DurationS
        || values
            .iter()
            .any(|(run, _)| run.outcome != Outcome::Timeout)
    {
        return None;
    }
    values
        .iter()
        .map(|(_, seconds)| seconds.ln())
        .reduce(f64::max)
}

/// How long a real run had gone on when its time limit ended it.
fn cut_off_after(run: &Run) -> Option<f64> {
    if run.outcome == Outcome::Timeout && !run.is_trial() {
        run.duration_s.get().or(run.time_limit_s.get())
    } else {
        None
    }
}

/// The duration of a run that does not say how much work it did.
fn plain_duration(run: &Run) -> Option<f64> {
    if run.work.get().is_none() {
        run.duration_s.get().or(cut_off_after(run))
    } else {
        cut_off_after(run)
    }
}

/// The amount of work that durations are scaled to.
struct WorkScale {
    /// What `--work` gave.
    asked: Option<f64>,
    units: f64,
    /// Whether only shortened trials have `work`. They do not say how long the real job is.
    trials_only: bool,
}

impl WorkScale {
    fn new(evidence: &Evidence, asked: Option<f64>) -> Self {
        let sized = with_work(evidence);
        let trials_only = asked.is_none() && sized.iter().all(|run| run.is_trial());
        Self {
            asked,
            units: asked.or(usual_work(&sized)).unwrap_or(1.0),
            trials_only,
        }
    }

    fn duration(&self, run: &Run) -> Option<f64> {
        if let (Some(seconds), Some(done)) = (run.duration_s.get(), run.work.get()) {
            return Some(seconds * self.units / done);
        }
        match self.asked {
            Some(work) => run
                .throughput
                .get()
                .filter(|rate| *rate > 0.0)
                .map(|rate| work / rate),
            None if self.trials_only => None,
            // A killed job seldom reports its work, and is a lower limit on the whole job either way.
            None => cut_off_after(run),
        }
    }
}

impl<'a> Timings<'a> {
    fn new(
        by_size: &PerSize<Vec<&'a Run>>,
        metric: Metric,
        read: impl Fn(&Run) -> Option<f64>,
    ) -> Self {
        let values = |runs: &[&'a Run]| {
            gathered(
                runs.iter()
                    .filter_map(|run| Some((*run, usable(run, metric, read(run)?)?))),
            )
        };
        let mut values = by_size.map(|_, runs| values(runs));
        let floors = values.map(|_, values| floor(metric, values));
        let sizes = by_size.map(|size, _| Measured::new(metric, std::mem::take(&mut values[size])));
        Self {
            metric,
            per_work: false,
            sizes,
            floors,
        }
    }

    /// Of the two kinds of duration, the one that stands for the real job comes first.
    fn of_each_metric(runs: &PerSize<Vec<&'a Run>>, work: &WorkScale) -> [Self; 4] {
        let scaled = Self {
            per_work: true,
            ..Self::new(runs, Metric::DurationS, |run| work.duration(run))
        };
        let plain = Self::new(runs, Metric::DurationS, plain_duration);
        let throughput = Self::new(runs, Metric::Throughput, |run| run.throughput.get());
        let latency = Self::new(runs, Metric::LatencyMs, |run| run.latency_ms.get());
        if work.trials_only || (work.asked.is_none() && plain.outlasts(&scaled)) {
            [plain, scaled, throughput, latency]
        } else {
            [scaled, plain, throughput, latency]
        }
    }

    /// All that the runs hold. Durations come first, scaled to `work` or else to the usual work.
    pub fn all(evidence: &Evidence<'a>, work: Option<f64>) -> Vec<Self> {
        let work = WorkScale::new(evidence, work);
        let mut all = Self::of_each_metric(&evidence.runs, &work);
        if evidence.has_changed() {
            for (now, before) in all
                .iter_mut()
                .zip(Self::of_each_metric(&evidence.outdated, &work))
            {
                now.fill_from(&before);
            }
        }
        all.iter_mut()
            .for_each(|timings| timings.set_aside_possible_crashes(evidence));
        all.into_iter()
            .filter(|timings| timings.count() > 0 || timings.floors.values().any(Option::is_some))
            .collect()
    }

    /// The first of those measured on most sizes.
    pub fn best<'s>(all: impl DoubleEndedIterator<Item = &'s Self>) -> Option<&'s Self> {
        all.rev()
            .max_by_key(|timings| timings.count())
            .filter(|timings| timings.count() > 0)
    }

    pub fn measured(&self) -> impl DoubleEndedIterator<Item = (Size, &Measured<'a>)> + Clone {
        self.sizes
            .iter()
            .filter_map(|(size, measured)| Some((size, measured.as_ref()?)))
    }

    pub fn count(&self) -> usize {
        self.measured().count()
    }

    pub fn points(&self) -> Vec<Point> {
        self.measured()
            .map(|(size, measured)| (size, measured.median))
            .collect()
    }

    /// Takes the sizes that only `other` has, in the ratio that the two show on their largest common size.
    pub fn fill_from(&mut self, other: &Self) {
        let common = self
            .measured()
            .rev()
            .find_map(|(size, ours)| Some((ours, other.sizes[size].as_ref()?)));
        let Some((offset, scale)) =
            common.map(|(ours, theirs)| (ours.median - theirs.median, ours.scale))
        else {
            return;
        };
        for (size, theirs) in other.measured() {
            let (median, scale) = (theirs.median + offset, scale.max(theirs.scale));
            self.sizes[size].get_or_insert(Measured {
                runs: Vec::new(),
                median,
                spread: 1.0,
                scale,
                direct: false,
            });
        }
    }
}
