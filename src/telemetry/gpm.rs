//! Activity from GPM, on Hopper and later. A reading is the difference between two samples.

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

/// The last sample of each instance, by the UUIDs of its members: an id is reused when the GPU is cut again.
#[derive(Default)]
pub(super) struct Gpm<'nvml> {
    kept: HashMap<Vec<String>, (Instant, GpmSample<'nvml>)>,
    taken: HashMap<Vec<String>, (Instant, GpmSample<'nvml>)>,
}

/// Through the parent's handle: one report has memory reads failing after GPM calls on an instance's own.
fn sample<'nvml>(
    parent: &Device<'nvml>,
    instance: &Instance,
) -> Result<(Instant, GpmSample<'nvml>), NvmlError> {
    let sample = instance
        .id
        .map_or_else(|| parent.gpm_sample(), |id| parent.gpm_mig_sample(id))?;
    Ok((Instant::now(), sample))
}

impl<'nvml> Gpm<'nvml> {
    /// Takes a first sample where none was kept. Doing so for all instances before any `read` makes one wait do.
    pub fn prepare(
        &mut self,
        parent: &Device<'nvml>,
        instance: &Instance,
    ) -> Result<(), NvmlError> {
        if !self.kept.contains_key(&instance.uuids) {
            self.kept
                .insert(instance.uuids.clone(), sample(parent, instance)?);
        }
        Ok(())
    }

    pub fn read(
        &mut self,
        parent: &Device<'nvml>,
        instance: &Instance,
    ) -> Result<Option<Activity>, NvmlError> {
        let Some((since, first)) = self.kept.remove(&instance.uuids) else {
            return Ok(None);
        };
        std::thread::sleep(LEAST_GAP.saturating_sub(since.elapsed()));
        let second = sample(parent, instance)?;
        let percentages = nvml_raw::gpm_metrics(
            parent.nvml(),
            [&first, &second.1],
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
