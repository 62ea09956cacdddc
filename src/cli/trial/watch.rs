//! Reads one device while a trial's command runs on it, and puts the readings into the run. This module does not know
//! the command, or why the device was chosen.

use std::{convert::Infallible, time::Duration};

use super::devices::TrialDevice;
use crate::{
    daemon::ticks,
    exporter::Sampler,
    model::{
        Run,
        counter::{Activity, CounterSource},
        snapshot::{Board, Instance},
    },
    recorder::{HoldTotals, JobSample},
};

/// A trial is short and its memory peak decides, so its device is read at least this often.
const LONGEST_INTERVAL: Duration = Duration::from_secs(1);
/// dcgm-exporter's page changes every 30 s, and then shows the mean of the 30 s before.
const DCGM_EXPORTER_LAG_MS: i64 = 60_000;
/// On an H200, GPM's counters of SMs and DRAM show work this much later.
const GPM_LAG_S: f64 = 0.1;

/// What has been read of a trial's device since the command started.
pub(super) struct DeviceWatch {
    /// When the command started, in epoch milliseconds.
    started_at: i64,
    /// The node's `--interval`, at which DCGM renews its readings.
    interval: Duration,
    totals: HoldTotals,
    /// The latest source of activity. None if no reading had one.
    source: Option<CounterSource>,
}

impl DeviceWatch {
    pub fn new(started_at: i64, interval: Duration) -> Self {
        Self {
            started_at,
            interval,
            totals: HoldTotals::default(),
            source: None,
        }
    }

    /// Reads the device until this future is dropped.
    pub async fn keep_reading(
        &mut self,
        sampler: &mut Sampler,
        device: &TrialDevice,
    ) -> Infallible {
        let mut ticks = ticks(self.interval.min(LONGEST_INTERVAL));
        // The first tick comes at once, before the command has done anything.
        ticks.tick().await;
        loop {
            ticks.tick().await;
            let snapshot = sampler.sample().await;
            if let Some((board, instance)) = device.find(&snapshot) {
                self.add(snapshot.at, board, instance);
            }
        }
    }

    fn add(&mut self, at: i64, board: &Board, instance: &Instance) {
        self.source = instance.activity_source.or(self.source);
        let is_partly_before_start = at - self.started_at < self.lag_ms(instance.activity_source);
        let activity = if is_partly_before_start {
            Activity::default()
        } else {
            instance.activity
        };
        self.totals.add(&JobSample {
            at,
            activity,
            memory_used: memory_of_command(instance),
            memory_total: instance.memory_total,
            doubtful: instance.doubtful,
            neighbours: neighbours_in_use(board, instance),
            ..JobSample::default()
        });
    }

    /// How far back in time a source's reading of activity may reach.
    fn lag_ms(&self, source: Option<CounterSource>) -> i64 {
        match source {
            Some(CounterSource::DcgmExporter) => DCGM_EXPORTER_LAG_MS,
            Some(CounterSource::Dcgm) => self.interval.as_millis() as i64,
            _ => 0,
        }
    }

    /// Puts the readings into a run that took so many `seconds`.
    pub fn fill(&self, run: &mut Run, seconds: f64) {
        run.counter_source = self.source.map(|source| source.name().into());
        self.totals.fill(run, false);
        if self.source == Some(CounterSource::Gpm) {
            make_up_for_gpm_lag(run, seconds);
        }
    }
}

/// The most memory that the command was seen to hold since the last reading. None if it was seen to hold none.
fn memory_of_command(instance: &Instance) -> Option<f64> {
    // Until the command has made its CUDA context, `memory_used` is the idle instance's.
    if !instance.holds_memory() {
        return instance.memory_peak;
    }
    let readings = [instance.memory_used, instance.memory_peak];
    readings.into_iter().flatten().reduce(f64::max)
}

/// Counts the board's other instances that hold memory or have a job.
fn neighbours_in_use(board: &Board, instance: &Instance) -> u32 {
    let others = board
        .instances
        .iter()
        .filter(|other| other.id != instance.id);
    let in_use = others.filter(|other| other.holds_memory() || !other.jobs.is_empty());
    in_use.count() as u32
}

/// Raises the readings that missed the run's last moments. Engine activity does not lag and nothing is active for longer
/// than the engine, so no reading is raised above that.
fn make_up_for_gpm_lag(run: &mut Run, seconds: f64) {
    let factor = 1.0 + GPM_LAG_S / seconds;
    let ceiling = run.gr_engine_active.get().unwrap_or(1.0);
    for reading in [
        &mut run.sm_active,
        &mut run.sm_occupancy,
        &mut run.tensor_active,
        &mut run.dram_active,
    ] {
        if let Some(as_read) = reading.get() {
            *reading = (as_read * factor).min(ceiling).max(as_read).into();
        }
    }
}
