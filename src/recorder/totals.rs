//! Sums up one job's samples on one device, in constant space.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::gaps::Gaps;
use crate::model::{
    Outcome, Run,
    counter::{Activity, Counter, PerCounter, possible_ratio},
    doubt::{self, RunSigns},
    run::{ENOUGH_ALONE, IDLE, STILL_RUNNING_MS},
    snapshot::MIB,
    steps::Steps,
};

/// The length of the means whose 95th percentile sizes a service.
const PERIOD_S: f64 = 300.0;

/// One job on one device at one moment. Memory is in bytes.
#[derive(Debug, Clone, Default)]
pub(crate) struct Sample {
    pub at: i64,
    pub ended_at: Option<i64>,
    /// When the device was last scraped, with or without this job.
    pub scraped_before: Option<i64>,
    pub activity: Activity,
    /// Whether that is the job's alone, even if others are on the device.
    pub is_own: bool,
    /// The exporter's own sums for the job: the seconds observed, and each counter over them.
    pub totals: Option<(f64, Activity)>,
    pub memory_used: Option<f64>,
    /// All that is in use on the device, if `memory_used` includes all of that.
    pub device_memory: Option<f64>,
    pub memory_total: Option<f64>,
    pub power: Option<f64>,
    pub power_limit: Option<f64>,
    pub doubtful: bool,
    pub mixed_sizes: bool,
    /// Other jobs on the GPU, and those of them on the same instance.
    pub neighbours: u32,
    pub sharers: u32,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
struct Mean {
    sum: f64,
    seconds: f64,
}

impl Mean {
    fn add(&mut self, value: impl Into<Option<f64>>, seconds: f64) {
        if let Some(value) = value.into() {
            (self.sum, self.seconds) = (self.sum + value * seconds, self.seconds + seconds);
        }
    }

    fn get(&self) -> Option<f64> {
        (self.seconds > 0.0).then(|| self.sum / self.seconds)
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Totals {
    pub first_at: i64,
    /// When the job was last on the device.
    pub last_at: i64,
    /// The time of the last sample taken in, which can be after the job's end.
    read_until: i64,
    pub samples: u64,
    totals: Option<(f64, Activity)>,
    whole: PerCounter<Mean>,
    /// While no other job was on the device.
    #[serde(default)]
    alone: PerCounter<Mean>,
    /// Whether another job was there at the last sample.
    #[serde(default)]
    had_sharers: bool,
    period: PerCounter<Mean>,
    /// How many busy periods had each mean, in thousandths.
    busy_periods: PerCounter<BTreeMap<u16, u32>>,
    idle: Mean,
    #[serde(default)]
    gaps: Gaps,
    doubtful: Mean,
    mixed_sizes: Mean,
    neighbours: Mean,
    sharers: Mean,
    /// Its part of the device, among those that share it.
    #[serde(default)]
    pub own_part: Steps,
    power: Mean,
    #[serde(default)]
    power_limit: Mean,
    pub peak_memory: f64,
    /// The most of that peak which can be something else's: the least that the device held meanwhile.
    #[serde(default)]
    pub least_device_memory: f64,
    #[serde(default)]
    memory_was_read: bool,
    pub memory_total: Option<f64>,
}

/// Of means that are counted by their thousandths.
fn percentile_95(periods: &BTreeMap<u16, u32>) -> Option<f64> {
    let (mut passed, all) = (0, periods.values().sum::<u32>());
    for (thousandths, count) in periods {
        passed += count;
        if f64::from(passed) >= 0.95 * f64::from(all) {
            return Some(f64::from(*thousandths) / 1000.0);
        }
    }
    None
}

fn busy_part(read: impl Fn(Counter) -> Option<f64>) -> Option<f64> {
    read(Counter::Engine).or(read(Counter::Sm))
}

fn rounded_means(sums: &PerCounter<Mean>) -> Activity {
    Activity::new(|counter| sums[counter].get().map(|mean| (mean * 1e6).round() / 1e6))
}

/// Whether a gap between two samples is too long for the later one to speak for it.
fn is_outage(gap_ms: i64) -> bool {
    gap_ms > STILL_RUNNING_MS
}

impl Totals {
    /// Takes in a sample, unless it has had this one or a later one. Returns whether it did.
    pub fn add(&mut self, sample: &Sample) -> bool {
        if self.samples == 0 {
            (self.first_at, self.last_at) = (sample.at, sample.at);
            self.least_device_memory = sample.device_memory.unwrap_or(0.0);
        } else if sample.at <= self.read_until {
            return false;
        }
        let elapsed = if is_outage(sample.at - self.last_at) {
            0.0
        } else {
            (sample.at - self.last_at).max(0) as f64 / 1000.0
        };
        if sample.ended_at.is_none() {
            self.own_part
                .push(self.last_at, 1.0 / f64::from(1 + sample.sharers));
        }
        // What the device shows after a job's end belongs to the next job.
        let held = if sample.ended_at.is_some() {
            0.0
        } else {
            elapsed.max(1e-3)
        };
        (self.read_until, self.last_at, self.samples) = (
            sample.at,
            sample.ended_at.unwrap_or(sample.at),
            self.samples + 1,
        );

        // Totals that went down were reset by a restart of the exporter.
        let before = self
            .totals
            .filter(|before| sample.totals.is_some_and(|now| now.0 >= before.0))
            .unwrap_or_default();
        let reading = |counter: Counter| {
            let summed = sample.totals.and_then(|(seconds, sums)| {
                Some((
                    sums[counter]? - before.1[counter].unwrap_or(0.0),
                    seconds - before.0,
                ))
            });
            match summed {
                Some((_, seconds)) if seconds <= 0.0 => None,
                Some((sum, seconds)) => Some((possible_ratio(sum / seconds)?, seconds)),
                None => Some((possible_ratio(sample.activity[counter]?)?, held)),
            }
        };
        let is_mixed = sample.sharers > 0 && !sample.is_own;
        let was_alone = !std::mem::replace(&mut self.had_sharers, is_mixed) && !is_mixed;
        for counter in Counter::ALL {
            let Some((value, seconds)) = reading(counter) else {
                continue;
            };
            self.whole[counter].add(value, seconds);
            self.alone[counter].add(was_alone.then_some(value), seconds);
            // A long stretch from before recording began would hide its busy periods.
            if !is_outage((seconds * 1000.0) as i64) {
                self.period[counter].add(value, seconds);
            }
        }
        if let Some((busy, seconds)) = reading(Counter::Engine).or(reading(Counter::Sm)) {
            let is_idle = busy < IDLE && !sample.doubtful;
            self.idle.add(f64::from(is_idle), seconds);
            self.gaps.add(is_idle, seconds);
        }
        self.totals = sample.totals.or(self.totals);
        if self.period.values().any(|mean| mean.seconds >= PERIOD_S) {
            self.end_period();
        }
        self.doubtful.add(f64::from(sample.doubtful), held);
        self.mixed_sizes.add(f64::from(sample.mixed_sizes), held);
        self.neighbours.add(f64::from(sample.neighbours), held);
        self.sharers.add(f64::from(sample.sharers), held);

        self.power.add(sample.power, held);
        self.power_limit.add(sample.power_limit, held);
        self.least_device_memory = self
            .least_device_memory
            .min(sample.device_memory.unwrap_or(0.0));
        self.memory_was_read |= sample.memory_used.is_some();
        self.peak_memory = self.peak_memory.max(sample.memory_used.unwrap_or(0.0));
        self.memory_total = sample
            .memory_total
            .filter(|bytes| *bytes > 0.0)
            .or(self.memory_total);
        true
    }

    fn end_period(&mut self) {
        let period = std::mem::take(&mut self.period);
        if busy_part(|counter| period[counter].get()) >= Some(IDLE) {
            for (counter, mean) in Counter::ALL
                .into_iter()
                .filter_map(|counter| Some((counter, period[counter].get()?)))
            {
                *self.busy_periods[counter]
                    .entry((mean * 1000.0 - 1e-6).ceil() as u16)
                    .or_default() += 1;
            }
        }
    }

    /// The time for which it was watched, without the outages of monitoring.
    pub fn observed_s(&self) -> f64 {
        if self.idle.seconds > 0.0 {
            self.idle.seconds
        } else {
            self.doubtful.seconds
        }
    }

    /// For how long it has done no work.
    pub fn idle_lately_s(&self) -> f64 {
        self.gaps.idle_s
    }

    pub fn idle_part(&self) -> f64 {
        self.idle.get().unwrap_or(0.0)
    }

    fn mean_activity(&self) -> Activity {
        rounded_means(&self.whole)
    }

    /// The seconds in which it was alone, if they can speak for the rest. Not if it only sat idle in them.
    fn telling_time_alone(&self) -> Option<f64> {
        let seconds = self
            .alone
            .values()
            .map(|mean| mean.seconds)
            .fold(0.0, f64::max);
        let worked = busy_part(|counter| self.alone[counter].get()) >= Some(IDLE);
        (worked && seconds >= ENOUGH_ALONE * self.observed_s()).then_some(seconds.ceil())
    }

    pub fn mean_load(&self) -> f64 {
        let activity = self.mean_activity();
        activity[Counter::Sm]
            .or(activity[Counter::Engine])
            .unwrap_or(0.0)
    }

    /// The 95th percentile of its busy five-minute periods or, if it had none, the mean.
    fn high_activity(&self) -> Activity {
        let (mut closed, mean) = (self.clone(), self.mean_activity());
        closed.end_period();
        Activity::new(|counter| percentile_95(&closed.busy_periods[counter]).or(mean[counter]))
    }

    /// The peak in MiB, less the `background` bytes. A job that did any work cannot have had none, so that is unknown.
    pub fn peak_mib(&self, background: f64) -> Option<f64> {
        if self
            .memory_total
            .is_some_and(|total| self.peak_memory > total)
        {
            return None;
        }
        let own = self.peak_memory - background;
        let had_none = self.memory_was_read && self.idle.get() == Some(1.0);
        (own > 0.0 || had_none).then(|| (own / MIB).round())
    }

    pub fn fill_memory(&self, run: &mut Run, background: f64) {
        run.memory_used_mib = self.peak_mib(background).into();
        run.background_memory_mib = (background > 0.0)
            .then(|| (background / MIB).round())
            .into();
        run.memory_total_mib = self.memory_total.map(|bytes| (bytes / MIB).round()).into();
    }

    /// A run that is `running` gets its high activity. Any other gets its mean, of its time alone where it had company.
    fn activity_of(&self, run: &mut Run) -> Activity {
        let is_running = run.outcome == Outcome::Running;
        if self.sharers.get() > Some(0.0) {
            run.alone_s = self
                .telling_time_alone()
                .filter(|_| !is_running)
                .unwrap_or(0.0)
                .into();
        }
        if is_running {
            self.high_activity()
        } else if run.alone_s.get() > Some(0.0) {
            rounded_means(&self.alone)
        } else {
            self.mean_activity()
        }
    }

    /// Sets what was measured.
    pub fn fill(&self, run: &mut Run, may_read_low: bool) {
        let activity = self.activity_of(run);
        for counter in Counter::ALL {
            *counter.column(run) = activity[counter].into();
        }
        let signs = RunSigns {
            doubtful_part: self.doubtful.get().unwrap_or(0.0),
            mixed_sizes_part: self.mixed_sizes.get().unwrap_or(0.0),
            mean: Activity::new(|counter| self.whole[counter].get()),
        };
        run.counters_doubtful = activity
            .is_known()
            .then(|| doubt::of_recorded_run(&signs, may_read_low));
        run.idle_s = self.idle.get().map(|_| self.idle.sum.round()).into();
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
