//! Activity from GPM, on Hopper and later. A reading is the difference between two samples. It must not know of the
//! other sources of activity.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use nvml_wrapper::{Device, GpmSample, error::NvmlError};

use super::nvml_raw;
use crate::model::{
    counter::{Activity, Counter},
    snapshot::Instance,
};

/// NVML needs two samples to be more than 100 ms apart.
const LEAST_GAP: Duration = Duration::from_millis(110);

/// GPM's id for a counter. A GPU has several video decoders, and this is the first.
fn metric_id(counter: Counter) -> u32 {
    match counter {
        Counter::Engine => 1,
        Counter::Sm => 2,
        Counter::Occupancy => 3,
        Counter::Tensor => 5,
        Counter::Dram => 10,
        Counter::Decoder => 30,
    }
}

/// A sample of one instance's counters, and when it was taken.
struct TimedGpmSample<'nvml> {
    sample: GpmSample<'nvml>,
    at: Instant,
}

impl<'nvml> TimedGpmSample<'nvml> {
    /// Samples through the parent's handle: one report has memory reads failing after GPM calls on an instance's own.
    fn take(parent: &Device<'nvml>, instance: &Instance) -> Result<Self, NvmlError> {
        let sample = match instance.id {
            Some(id) => parent.gpm_mig_sample(id)?,
            None => parent.gpm_sample()?,
        };
        Ok(Self {
            sample,
            at: Instant::now(),
        })
    }
}

/// The last sample of each instance, by the UUIDs of its members, since an id is reused when the GPU is cut again.
#[derive(Default)]
pub(super) struct Gpm<'nvml> {
    /// The samples that this cycle's readings start from.
    kept: HashMap<Vec<String>, TimedGpmSample<'nvml>>,
    /// The samples that the next cycle's readings will start from.
    taken: HashMap<Vec<String>, TimedGpmSample<'nvml>>,
}

impl<'nvml> Gpm<'nvml> {
    /// Takes a first sample where none was kept. Preparing all instances before any `read` lets them share one wait.
    pub fn prepare(
        &mut self,
        parent: &Device<'nvml>,
        instance: &Instance,
    ) -> Result<(), NvmlError> {
        if !self.kept.contains_key(&instance.uuids) {
            let first = TimedGpmSample::take(parent, instance)?;
            self.kept.insert(instance.uuids.clone(), first);
        }
        Ok(())
    }

    /// Returns the activity since the instance's last sample, or None if there was no such sample.
    pub fn read(
        &mut self,
        parent: &Device<'nvml>,
        instance: &Instance,
    ) -> Result<Option<Activity>, NvmlError> {
        let Some(first) = self.kept.remove(&instance.uuids) else {
            return Ok(None);
        };
        std::thread::sleep(LEAST_GAP.saturating_sub(first.at.elapsed()));
        let second = TimedGpmSample::take(parent, instance)?;
        let percentages = nvml_raw::gpm_metrics(
            parent.nvml(),
            [&first.sample, &second.sample],
            Counter::ALL.map(metric_id),
        )?;
        self.taken.insert(instance.uuids.clone(), second);
        let mut activity = Activity::default();
        for (counter, percent) in Counter::ALL.into_iter().zip(percentages) {
            activity[counter] = percent.map(|percent| percent / 100.0);
        }
        Ok(Some(activity))
    }

    /// Forgets the instances that this cycle did not see.
    pub fn end_cycle(&mut self) {
        self.kept = std::mem::take(&mut self.taken);
    }
}
