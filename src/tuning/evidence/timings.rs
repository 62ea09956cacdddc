//! A workload's measurements of one metric, by size. It knows nothing of counters or of memory.
//!
//! Every metric is turned into *log time*: the logarithm of a duration or a latency, or the negated logarithm of a
//! throughput. So more is always slower, and a difference is a factor.

use crate::{
    hardware::{PerSize, Size},
    model::{Outcome, Run, codes::Metric},
    tuning::{
        lists::Sorted,
        noise::{REPEAT_SCALE, error_quantile},
    },
};

/// A run of unknown outcome that is shorter than this part of its peers is taken for a crash.
pub(crate) const CRASHED_EARLY: f64 = 0.5;
/// A run that timed out needed more than it had. This factor makes "more" strict.
const JUST_OVER: f64 = 1.001;

/// A size, and the median log time that was measured there.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct MeasuredPoint {
    pub size: Size,
    pub log_time: f64,
}

/// A run, and its duration, throughput or latency.
#[derive(Clone, Copy)]
pub(crate) struct TimedRun<'a> {
    pub run: &'a Run,
    pub figure: f64,
}

impl<'a> TimedRun<'a> {
    /// Pairs a run with its `figure` in this metric. The duration of a run that timed out is raised slightly, since the
    /// job needed more. None if the figure says nothing of speed: it is not positive, the run crashed, or it is the
    /// duration of a run that is still going.
    fn new(run: &'a Run, metric: Metric, figure: f64) -> Option<Self> {
        if figure <= 0.0 {
            return None;
        }
        let figure = match (run.outcome, metric) {
            (Outcome::Failed | Outcome::Oom, _) => return None,
            (Outcome::Running, Metric::DurationS) => return None,
            (Outcome::Timeout, Metric::DurationS) => figure * JUST_OVER,
            _ => figure,
        };
        Some(Self { run, figure })
    }

    fn timed_out(&self) -> bool {
        self.run.outcome == Outcome::Timeout
    }
}

/// Returns the runs without those that probably did not cover the whole job: timeouts shorter than the typical
/// duration, and runs of unknown outcome shorter than [`CRASHED_EARLY`] of it. The typical duration is the median of
/// the runs that did not time out. Empty if every run timed out.
fn whole_durations(mut runs: Vec<TimedRun>) -> Vec<TimedRun> {
    if runs.iter().all(|timed| timed.run.outcome == Outcome::Ok) {
        return runs;
    }
    let ended = runs.iter().filter(|timed| !timed.timed_out());
    let Some(durations) = Sorted::new(ended.map(|timed| timed.figure)) else {
        return Vec::new();
    };
    let typical = durations.above(0.5);
    runs.retain(|timed| match timed.run.outcome {
        Outcome::Unknown => timed.figure >= CRASHED_EARLY * typical,
        Outcome::Timeout => timed.figure >= typical,
        _ => true,
    });
    runs
}

/// Returns the log of the longest duration if every run timed out, since the job needs more than that. None if any run
/// did not, if there are no runs, or if the metric is not duration.
fn floor_from_timeouts(metric: Metric, runs: &[TimedRun]) -> Option<f64> {
    if metric != Metric::DurationS || !runs.iter().all(TimedRun::timed_out) {
        return None;
    }
    runs.iter().map(|timed| timed.figure.ln()).reduce(f64::max)
}

/// What the runs on one size measured, in one metric.
#[derive(Clone)]
pub(crate) struct SizeMeasurement<'a> {
    pub runs: Vec<TimedRun<'a>>,
    /// In log time.
    pub median: f64,
    /// The figure at the 80th percentile, divided by that at the 20th.
    pub spread: f64,
    /// The scale of run-to-run noise, in log time.
    pub noise_scale: f64,
    /// False where the median was carried over from another metric or from outdated runs. `runs` is then empty.
    pub is_direct: bool,
}

impl<'a> SizeMeasurement<'a> {
    /// Sums up the runs on one size: their median in log time, their spread, and their noise, which is never below the
    /// usual noise between repeats. Durations that probably did not cover the whole job are dropped first. None if no
    /// run is left.
    fn new(metric: Metric, mut runs: Vec<TimedRun<'a>>) -> Option<Self> {
        if metric == Metric::DurationS {
            runs = whole_durations(runs);
        }
        let figures = Sorted::new(runs.iter().map(|timed| timed.figure))?;
        let slow_figure = if metric == Metric::Throughput {
            figures.below(0.9)
        } else {
            figures.above(0.9)
        };
        let median = metric.to_log(figures.median());
        let seen_noise = (metric.to_log(slow_figure) - median) / error_quantile(0.9);
        Some(Self {
            runs,
            median,
            spread: figures.above(0.8) / figures.below(0.8),
            noise_scale: seen_noise.max(REPEAT_SCALE),
            is_direct: true,
        })
    }

    /// Whether no run here has a known outcome, so that all may have crashed. Also true for a measurement that was
    /// filled in, and has no runs.
    pub fn is_unverified(&self) -> bool {
        self.runs
            .iter()
            .all(|timed| timed.run.outcome == Outcome::Unknown)
    }
}

/// One metric's measurements on every size.
#[derive(Clone)]
pub(crate) struct Timings<'a> {
    pub metric: Metric,
    /// Whether durations were scaled by `work`.
    pub per_work: bool,
    /// None for a size that was not measured.
    pub sizes: PerSize<Option<SizeMeasurement<'a>>>,
    /// A log time that the job is known to exceed, on a size where no run is known to have finished.
    pub floors: PerSize<Option<f64>>,
}

impl<'a> Timings<'a> {
    /// Sums up one metric on each size, from the figure that `read` gives for each run. A run without a figure is left
    /// out. A size without usable runs is None, and gets a floor (a time that the job exceeds) if all its runs timed
    /// out. A caller that has scaled the durations by work must set `per_work` itself.
    pub(super) fn new(
        runs: &PerSize<Vec<&'a Run>>,
        metric: Metric,
        read: impl Fn(&Run) -> Option<f64>,
    ) -> Self {
        let timed = |run: &&'a Run| TimedRun::new(run, metric, read(run)?);
        let mut timed_runs = runs.map(|_, runs| Vec::from_iter(runs.iter().filter_map(timed)));
        let floors = timed_runs.map(|_, runs| floor_from_timeouts(metric, runs));
        let sizes = runs.map(|size, _| {
            let on_size = std::mem::take(&mut timed_runs[size]);
            SizeMeasurement::new(metric, on_size)
        });
        Self {
            metric,
            per_work: false,
            sizes,
            floors,
        }
    }

    /// The timings that were measured on most sizes, and the first in a tie. None if none was measured on any.
    pub fn on_most_sizes<'s>(all: impl DoubleEndedIterator<Item = &'s Self>) -> Option<&'s Self> {
        all.filter(|timings| timings.has_measurements())
            .rev()
            .max_by_key(|timings| timings.measured().count())
    }

    /// The sizes that were measured, smallest first.
    pub fn measured(
        &self,
    ) -> impl DoubleEndedIterator<Item = (Size, &SizeMeasurement<'a>)> + Clone {
        self.sizes
            .iter()
            .filter_map(|(size, measured)| Some((size, measured.as_ref()?)))
    }

    pub fn has_measurements(&self) -> bool {
        self.sizes.values().any(Option::is_some)
    }

    /// Returns each measured size with its median log time, smallest first.
    pub fn points(&self) -> Vec<MeasuredPoint> {
        self.measured()
            .map(|(size, measured)| MeasuredPoint {
                size,
                log_time: measured.median,
            })
            .collect()
    }

    /// Fills in the sizes that `other` measured and these timings did not. Their log times are shifted by the
    /// difference between the two on the largest size that both measured. If there is no such size, nothing is filled
    /// in.
    pub fn fill_from(&mut self, other: &Self) {
        let on_largest_common = self
            .measured()
            .rev()
            .find_map(|(size, ours)| Some((ours, other.sizes[size].as_ref()?)));
        let Some((ours, theirs)) = on_largest_common else {
            return;
        };
        let offset = ours.median - theirs.median;
        let our_noise = ours.noise_scale;
        for (size, theirs) in other.measured() {
            self.sizes[size].get_or_insert(SizeMeasurement {
                runs: Vec::new(),
                median: theirs.median + offset,
                spread: 1.0,
                noise_scale: our_noise.max(theirs.noise_scale),
                is_direct: false,
            });
        }
    }
}
