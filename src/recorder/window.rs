//! The readings of a stretch of time, by GPU, device and job. It must not know the names of metrics or of labels.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::timeline::Timeline;
use crate::{
    model::{
        counter::{CounterSource, PerCounter},
        doubt,
        workload::JobName,
    },
    prometheus::dcgm::{DcgmField, DeviceState},
};

/// The series of one job on one device.
#[derive(Default)]
pub(super) struct JobSeries {
    pub name: JobName,
    pub by_mps: bool,
    /// Whether migtune's exporter reported the job. That exporter gives a start wherever it knows one.
    pub from_own_exporter: bool,
    /// The moments at which the job held the device.
    pub present: Timeline,
    /// The job's start and end, in epoch seconds.
    pub start: Timeline,
    pub end: Timeline,
    /// The job's peak memory, as migtune's exporter keeps it.
    pub peak: Timeline,
    /// The memory in use, by the series that name the job. Older dcgm-exporters repeat the device's.
    pub memory: Timeline,
    /// The job's own part of the engine's time, where an exporter tells it apart.
    pub utilization: Timeline,
    pub target: Timeline,
    /// The seconds for which migtune's exporter has read the job's activity, and each counter summed over them.
    pub observed: Timeline,
    pub busy: PerCounter<Timeline>,
}

/// The series of one device: a GPU instance, or a whole GPU.
#[derive(Default)]
pub(super) struct DeviceSeries {
    /// The name of what read the activity.
    pub source: Option<String>,
    /// The moments at which the device was scraped.
    pub present: Timeline,
    pub fields: BTreeMap<DcgmField, Timeline>,
    /// The activity that dcgm-exporter read while migtune's own exporter also reported the device.
    pub activity_from_dcgm: PerCounter<Timeline>,
    pub doubtful: Timeline,
    /// By scheduler's job id. Boxed, because a map takes room for eleven at once.
    pub jobs: BTreeMap<String, Box<JobSeries>>,
}

impl DeviceSeries {
    /// Returns a field's value at one moment. dcgm-exporter fills in a counter that migtune's own exporter lacks.
    pub fn value(&self, field: DcgmField, at: i64) -> Option<f64> {
        let own = self.fields.get(&field).and_then(|timeline| timeline.at(at));
        match field {
            DcgmField::Activity(counter) => own.or_else(|| self.activity_from_dcgm[counter].at(at)),
            _ => own,
        }
    }
}

/// Which of a GPU's devices a series is about.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct DeviceSlot {
    /// None for a whole GPU.
    pub instance: Option<u32>,
    pub profile: String,
}

impl DeviceSlot {
    /// Returns the name under which the recorder stores this device of the GPU `uuid`.
    pub fn key(&self, uuid: &str) -> String {
        let instance = self.instance.map_or(-1, i64::from);
        format!("{uuid}/{instance}/{}", self.profile_without_memory())
    }

    pub fn is_same_device(&self, other: &Self) -> bool {
        self.instance == other.instance
            && self.profile_without_memory() == other.profile_without_memory()
    }

    /// Exporters round a profile's gigabytes differently.
    fn profile_without_memory(&self) -> &str {
        self.profile.split('.').next().unwrap_or("")
    }
}

/// The series of one physical GPU.
#[derive(Default)]
pub(super) struct GpuSeries {
    pub product: Option<String>,
    /// The GPU's number on its node.
    pub index: Option<String>,
    pub node: Option<String>,
    pub cluster: Option<String>,
    pub power: Timeline,
    pub power_limit: Timeline,
    pub devices: BTreeMap<DeviceSlot, DeviceSeries>,
}

/// A stretch of time on any number of GPUs.
#[derive(Default)]
pub(super) struct SeriesWindow {
    /// By UUID.
    pub gpus: BTreeMap<String, GpuSeries>,
}

impl SeriesWindow {
    pub fn devices(&self) -> impl Iterator<Item = DeviceInWindow<'_>> {
        self.gpus.iter().flat_map(|(uuid, gpu)| {
            gpu.devices
                .iter()
                .map(move |(slot, series)| DeviceInWindow {
                    uuid,
                    gpu,
                    slot,
                    series,
                })
        })
    }

    pub fn retain_jobs(&mut self, keep: impl Fn(&JobName) -> bool) {
        for gpu in self.gpus.values_mut() {
            for device in gpu.devices.values_mut() {
                device.jobs.retain(|_, job| keep(&job.name));
            }
        }
    }

    /// Whether any whole GPU shows memory in use, so that a 0 on another is no missing reading.
    pub fn reads_memory(&self) -> bool {
        self.devices()
            .filter(|device| !device.is_instance())
            .filter_map(|device| device.series.fields.get(&DcgmField::MemoryUsed))
            .flat_map(Timeline::values)
            .any(|bytes| bytes > 0.0)
    }

    /// Returns how the series name each device that has a job.
    pub fn namings_with_jobs(&self) -> impl Iterator<Item = DeviceNaming> {
        let held = self
            .devices()
            .filter(|device| !device.series.jobs.is_empty());
        held.map(|device| device.naming())
    }

    /// Returns when each device was last scraped, by its key.
    pub fn last_scrapes(&self) -> BTreeMap<String, i64> {
        self.devices()
            .filter_map(|device| Some((device.key(), device.series.present.last_time()?)))
            .collect()
    }
}

/// How series name a device. Two exporters that name it in different ways seem to show two devices.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum DeviceNaming {
    GpuByUuid,
    GpuByNumber,
    InstanceByUuid,
    InstanceByNumber,
}

/// One device, with the GPU that it is on.
#[derive(Clone, Copy)]
pub(super) struct DeviceInWindow<'a> {
    pub uuid: &'a str,
    pub gpu: &'a GpuSeries,
    pub slot: &'a DeviceSlot,
    pub series: &'a DeviceSeries,
}

impl DeviceInWindow<'_> {
    pub fn key(&self) -> String {
        self.slot.key(self.uuid)
    }

    pub fn is_instance(&self) -> bool {
        self.slot.instance.is_some()
    }

    pub fn naming(&self) -> DeviceNaming {
        if self.uuid.starts_with("MIG-") {
            DeviceNaming::InstanceByUuid
        } else if self.is_instance() {
            DeviceNaming::InstanceByNumber
        } else if self.series.source.as_deref() == Some(CounterSource::SlurmJobExporter.name()) {
            DeviceNaming::GpuByNumber
        } else {
            DeviceNaming::GpuByUuid
        }
    }

    pub fn state_at(&self, at: i64) -> DeviceState {
        DeviceState::new(self.is_instance(), |field| self.series.value(field, at))
    }

    /// Whether the device's activity at one moment is doubtful. migtune's own exporter has judged that already, with
    /// the whole GPU in view.
    pub fn is_doubtful(&self, at: i64, state: &DeviceState, whole_gpu_watts: Option<f64>) -> bool {
        match self.series.doubtful.at(at) {
            Some(flag) => flag > 0.0,
            None => state.profiler_is_dead || doubt::of_sample(&state.activity, whole_gpu_watts),
        }
    }
}
