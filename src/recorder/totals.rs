//! Sums up one job's samples on one device, in constant space. It must not know which job or which device that is.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    gaps::IdleGaps,
    sample::{ExporterSums, JobSample},
};
use crate::model::{
    Outcome, Run,
    counter::{Activity, Counter, PerCounter, possible_ratio},
    doubt::{self, RunSigns},
    run::{DeviceReading, ENOUGH_ALONE, IDLE, LIGHT, STILL_RUNNING_MS},
    snapshot::MIB,
    steps::HeldSteps,
};

/// The length of the means whose 95th percentile sizes a service.
const PERIOD_S: f64 = 300.0;
/// A sample of a running job weighs at least this much, so that the first one counts too.
const LEAST_HELD_S: f64 = 1e-3;

/// A mean in which each value weighs as much as the time that it stands for.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
struct TimeMean {
    sum: f64,
    seconds: f64,
}

impl TimeMean {
    /// An unknown value adds no time either.
    fn add(&mut self, value: impl Into<Option<f64>>, seconds: f64) {
        if let Some(value) = value.into() {
            self.sum += value * seconds;
            self.seconds += seconds;
        }
    }

    fn get(&self) -> Option<f64> {
        (self.seconds > 0.0).then(|| self.sum / self.seconds)
    }
}

/// A counter's mean over the `seconds` up to a sample.
#[derive(Clone, Copy)]
struct CounterReading {
    mean: f64,
    seconds: f64,
}

/// The sums of all samples of one job on one device. Memory is in bytes.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct HoldTotals {
    pub first_at: i64,
    /// When the job was last on the device.
    pub last_at: i64,
    /// The time of the last sample taken in, which can be after the job's end.
    read_until: i64,
    pub samples: u64,
    /// From the last sample that had any.
    #[serde(rename = "totals")]
    exporter_sums: Option<ExporterSums>,
    /// The activity over the whole job.
    whole: PerCounter<TimeMean>,
    /// The activity while no other job was on the device.
    #[serde(default)]
    alone: PerCounter<TimeMean>,
    /// Whether the last sample's activity included another job's.
    #[serde(default)]
    had_sharers: bool,
    /// The activity in the period that is under way.
    period: PerCounter<TimeMean>,
    /// How many busy periods had each mean, in thousandths.
    busy_periods: PerCounter<BTreeMap<u16, u32>>,
    idle: TimeMean,
    #[serde(default)]
    gaps: IdleGaps,
    /// The length of the latest periods in a row in which the activity was light.
    #[serde(default)]
    pub light_s: f64,
    doubtful: TimeMean,
    mixed_sizes: TimeMean,
    neighbours: TimeMean,
    sharers: TimeMean,
    /// The job's part of the device over time: a half while one other job shares it.
    #[serde(default)]
    pub own_part: HeldSteps,
    power: TimeMean,
    #[serde(default)]
    power_limit: TimeMean,
    pub peak_memory: f64,
    /// The least that the device held during the job. No more of the peak than this can be something else's.
    #[serde(default)]
    pub least_device_memory: f64,
    #[serde(default)]
    memory_was_read: bool,
    pub memory_total: Option<f64>,
}

/// Returns the 95th percentile of means that are counted by their thousandths, or None if there are none.
fn percentile_95(periods: &BTreeMap<u16, u32>) -> Option<f64> {
    let all: u32 = periods.values().sum();
    let mut passed = 0;
    for (thousandths, count) in periods {
        passed += count;
        if f64::from(passed) >= 0.95 * f64::from(all) {
            return Some(f64::from(*thousandths) / 1000.0);
        }
    }
    None
}

/// Whether the engine's activity, or else the SMs', is above idle. Unknown activity shows no work.
fn shows_work(means: &PerCounter<TimeMean>) -> bool {
    let busy = means[Counter::Engine].get().or(means[Counter::Sm].get());
    busy.is_some_and(|busy| busy >= IDLE)
}

fn rounded_means(means: &PerCounter<TimeMean>) -> Activity {
    Activity::new(|counter| means[counter].get().map(|mean| (mean * 1e6).round() / 1e6))
}

/// Whether a gap between two samples is too long for the later one to speak for it.
fn is_outage(gap_ms: i64) -> bool {
    gap_ms > STILL_RUNNING_MS
}

/// Returns a counter's reading from the growth of the exporter's sums since `before`. Without sums, the sample's own
/// value stands for `held_s`. None if the reading is missing or impossible, or if the sums cover no new time.
fn read_counter(
    counter: Counter,
    sample: &JobSample,
    before: &ExporterSums,
    held_s: f64,
) -> Option<CounterReading> {
    if let Some(now) = &sample.exporter_sums
        && let Some(busy_s) = now.busy_s[counter]
    {
        let seconds = now.observed_s - before.observed_s;
        if seconds <= 0.0 {
            return None;
        }
        let growth = busy_s - before.busy_s[counter].unwrap_or(0.0);
        let mean = possible_ratio(growth / seconds)?;
        return Some(CounterReading { mean, seconds });
    }
    Some(CounterReading {
        mean: possible_ratio(sample.activity[counter]?)?,
        seconds: held_s,
    })
}

impl HoldTotals {
    /// Takes in a sample and returns true. Returns false if this sample or a later one was taken in before.
    pub fn add(&mut self, sample: &JobSample) -> bool {
        if self.samples == 0 {
            self.first_at = sample.at;
            self.last_at = sample.at;
            self.least_device_memory = sample.device_memory.unwrap_or(0.0);
        } else if sample.at <= self.read_until {
            return false;
        }
        let held_s = self.seconds_held_until(sample);
        if sample.ended_at.is_none() {
            self.own_part
                .push(self.last_at, 1.0 / f64::from(1 + sample.sharers));
        }
        self.read_until = sample.at;
        self.last_at = sample.ended_at.unwrap_or(sample.at);
        self.samples += 1;

        self.add_activity(sample, held_s);
        self.doubtful.add(f64::from(sample.doubtful), held_s);
        self.mixed_sizes.add(f64::from(sample.mixed_sizes), held_s);
        self.neighbours.add(f64::from(sample.neighbours), held_s);
        self.sharers.add(f64::from(sample.sharers), held_s);
        self.power.add(sample.power, held_s);
        self.power_limit.add(sample.power_limit, held_s);
        self.add_memory(sample);
        true
    }

    /// Returns the time that a new sample stands for.
    fn seconds_held_until(&self, sample: &JobSample) -> f64 {
        // What the device shows after a job's end belongs to the next job.
        if sample.ended_at.is_some() {
            return 0.0;
        }
        let gap_ms = sample.at - self.last_at;
        if is_outage(gap_ms) {
            return LEAST_HELD_S;
        }
        (gap_ms as f64 / 1000.0).max(LEAST_HELD_S)
    }

    /// Returns the sums from which a sample's have grown. Sums that went down were reset by a restart of the exporter,
    /// so they have grown from 0, as the first ones have.
    fn sums_before(&self, sample: &JobSample) -> ExporterSums {
        match (self.exporter_sums, &sample.exporter_sums) {
            (Some(before), Some(now)) if now.observed_s >= before.observed_s => before,
            _ => ExporterSums::default(),
        }
    }

    fn add_activity(&mut self, sample: &JobSample, held_s: f64) {
        let before = self.sums_before(sample);
        let readings = PerCounter::new(|counter| read_counter(counter, sample, &before, held_s));
        if sample.exporter_sums.is_some() {
            self.exporter_sums = sample.exporter_sums;
        }
        // A reading covers the time since the last sample, so the job must have been alone at both.
        let has_sharers = sample.sharers > 0 && !sample.is_own_activity;
        let was_alone = !self.had_sharers && !has_sharers;
        self.had_sharers = has_sharers;

        for counter in Counter::ALL {
            let Some(CounterReading { mean, seconds }) = readings[counter] else {
                continue;
            };
            self.whole[counter].add(mean, seconds);
            if was_alone {
                self.alone[counter].add(mean, seconds);
            }
            // A long stretch from before recording began would hide the busy periods in it.
            if !is_outage((seconds * 1000.0) as i64) {
                self.period[counter].add(mean, seconds);
            }
        }
        if let Some(busy) = readings[Counter::Engine].or(readings[Counter::Sm]) {
            let codes_video = readings[Counter::Decoder].is_some_and(|video| video.mean >= IDLE);
            let is_idle = busy.mean < IDLE && !codes_video && !sample.doubtful;
            self.idle.add(f64::from(is_idle), busy.seconds);
            self.gaps.add(is_idle, busy.seconds);
        }
        if self.period.values().any(|mean| mean.seconds >= PERIOD_S) {
            self.count_light_time();
            self.end_period();
        }
    }

    /// Adds the period that is under way to the light time, or starts that anew.
    fn count_light_time(&mut self) {
        let video = self.period[Counter::Decoder].get().unwrap_or(0.0);
        let means = [self.period[Counter::Sm], self.period[Counter::Engine]];
        match means
            .iter()
            .find_map(|mean| Some((mean.get()?, mean.seconds)))
        {
            Some((busy, seconds)) if busy < LIGHT && video < LIGHT => self.light_s += seconds,
            _ => self.light_s = 0.0,
        }
    }

    fn add_memory(&mut self, sample: &JobSample) {
        // One sample without the device's memory is enough for all of the peak to count as the job's.
        let device_memory = sample.device_memory.unwrap_or(0.0);
        self.least_device_memory = self.least_device_memory.min(device_memory);
        if let Some(bytes) = sample.memory_used {
            self.memory_was_read = true;
            self.peak_memory = self.peak_memory.max(bytes);
        }
        if let Some(bytes) = sample.memory_total
            && bytes > 0.0
        {
            self.memory_total = Some(bytes);
        }
    }

    /// Counts the period that is under way among the busy ones, unless it was idle, and starts the next.
    fn end_period(&mut self) {
        let period = std::mem::take(&mut self.period);
        if !shows_work(&period) {
            return;
        }
        for counter in Counter::ALL {
            if let Some(mean) = period[counter].get() {
                // Rounds up, but not for the error of floating point alone.
                let thousandths = (mean * 1000.0 - 1e-6).ceil() as u16;
                *self.busy_periods[counter].entry(thousandths).or_default() += 1;
            }
        }
    }

    /// Returns the time for which the job was watched, without the outages of monitoring.
    pub fn observed_s(&self) -> f64 {
        if self.idle.seconds > 0.0 {
            self.idle.seconds
        } else {
            // No activity was read, but every sample adds its time to this mean.
            self.doubtful.seconds
        }
    }

    /// Returns the seconds since the job last worked.
    pub fn idle_lately_s(&self) -> f64 {
        self.gaps.idle_s
    }

    /// Returns the part of the time in which the job was idle, or 0 if no activity was read.
    pub fn idle_part(&self) -> f64 {
        self.idle.get().unwrap_or(0.0)
    }

    /// Returns the mean activity of the SMs, or else of the engine, or 0 if neither was read.
    pub fn mean_load(&self) -> f64 {
        let activity = rounded_means(&self.whole);
        activity[Counter::Sm]
            .or(activity[Counter::Engine])
            .unwrap_or(0.0)
    }

    /// Returns the seconds in which the job was alone on the device, if they can speak for the rest of the job.
    /// Returns 0 if they are too few, or if the job only sat idle in them.
    fn telling_seconds_alone(&self) -> f64 {
        let seconds = self
            .alone
            .values()
            .map(|mean| mean.seconds)
            .fold(0.0, f64::max);
        if shows_work(&self.alone) && seconds >= ENOUGH_ALONE * self.observed_s() {
            seconds.ceil()
        } else {
            0.0
        }
    }

    /// Returns the 95th percentile of the busy five-minute periods or, if there were none, the mean.
    fn high_activity(&self) -> Activity {
        let mean = rounded_means(&self.whole);
        let mut closed = self.clone();
        closed.end_period();
        Activity::new(|counter| percentile_95(&closed.busy_periods[counter]).or(mean[counter]))
    }

    /// Returns the activity that two five-minute periods reached, of the engine or else of the SMs. A single period may
    /// be the loading of a model. None if there were not two busy periods.
    fn peak_activity(&self) -> Option<f64> {
        [Counter::Engine, Counter::Sm]
            .into_iter()
            .find_map(|counter| {
                let highest_first = self.busy_periods[counter].iter().rev();
                let mut periods = highest_first.flat_map(|(thousandths, count)| {
                    std::iter::repeat_n(*thousandths, *count as usize)
                });
                Some(f64::from(periods.nth(1)?) / 1000.0)
            })
    }

    /// Returns the peak in MiB, less the `background` bytes, or None if it cannot be true. A peak is never more than the
    /// device has, and is 0 only for a job that did no work.
    pub fn peak_mib(&self, background: f64) -> Option<f64> {
        if self
            .memory_total
            .is_some_and(|total| self.peak_memory > total)
        {
            return None;
        }
        let own = self.peak_memory - background;
        let may_have_had_none = self.memory_was_read && self.idle.get() == Some(1.0);
        (own > 0.0 || may_have_had_none).then(|| (own / MIB).round())
    }

    /// Sets a run's memory. `background` is the bytes of the peak that were not the job's own.
    pub fn fill_memory(&self, run: &mut Run, background: f64) {
        let background_mib = (background > 0.0).then(|| (background / MIB).round());
        run.memory_used_mib = self.peak_mib(background).into();
        run.background_memory_mib = background_mib.into();
        run.memory_total_mib = self.memory_total.map(|bytes| (bytes / MIB).round()).into();
    }

    /// Sets `alone_s` for a job that had sharers. A run that is `running` is never sized on its time alone.
    fn fill_time_alone(&self, run: &mut Run) {
        let had_sharers = self.sharers.get().is_some_and(|mean| mean > 0.0);
        if !had_sharers {
            return;
        }
        let seconds = if run.outcome == Outcome::Running {
            0.0
        } else {
            self.telling_seconds_alone()
        };
        run.alone_s = seconds.into();
    }

    /// A run that is `running` gets its high activity. Any other gets its mean: over its time alone, if it has one.
    fn activity_for(&self, run: &Run) -> Activity {
        if run.outcome == Outcome::Running {
            self.high_activity()
        } else if run.alone_s.get().is_some_and(|seconds| seconds > 0.0) {
            rounded_means(&self.alone)
        } else {
            rounded_means(&self.whole)
        }
    }

    /// Whether the activity over the whole job may be too low.
    fn is_doubtful(&self, may_read_low: bool) -> bool {
        let signs = RunSigns {
            doubtful_part: self.doubtful.get().unwrap_or(0.0),
            mixed_sizes_part: self.mixed_sizes.get().unwrap_or(0.0),
            mean: Activity::new(|counter| self.whole[counter].get()),
        };
        doubt::of_recorded_run(&signs, may_read_low)
    }

    /// Returns what the device did over the whole job, without its memory. Doubtful activity is left out.
    pub fn activity_of_device(&self, may_read_low: bool) -> DeviceReading {
        if self.is_doubtful(may_read_low) {
            return DeviceReading::default();
        }
        let activity = rounded_means(&self.whole);
        DeviceReading {
            busy: activity[Counter::Sm].or(activity[Counter::Engine]),
            idle_part: self.idle.get().map(DeviceReading::rounded_idle_part),
            peak_mib: None,
        }
    }

    /// Sets all that was measured. The run's outcome must be set already.
    pub fn fill(&self, run: &mut Run, may_read_low: bool) {
        self.fill_time_alone(run);
        let activity = self.activity_for(run);
        for counter in Counter::ALL {
            *counter.column(run) = activity[counter].into();
        }
        run.counters_doubtful = if activity.is_known() {
            Some(self.is_doubtful(may_read_low))
        } else {
            None
        };
        if run.outcome == Outcome::Running && activity.is_known() {
            run.mean_active = self.mean_load().into();
            run.peak_active = self.peak_activity().into();
        }
        let idle_s = (self.idle.seconds > 0.0).then(|| self.idle.sum.round());
        run.idle_s = idle_s.into();
        self.gaps.fill(run, self.idle.seconds);
        self.fill_memory(run, 0.0);
        run.power_w = self.power.get().map(f64::round).into();
        run.power_limit_w = self.power_limit.get().map(f64::round).into();
        run.co_running = self.neighbours.get().map(|mean| mean.round() as u32);
        run.clients = self
            .sharers
            .get()
            .map(|mean| 1 + mean.round() as u32)
            .filter(|clients| *clients > 1);
    }
}
