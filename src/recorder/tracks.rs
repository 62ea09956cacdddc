//! Turns a window's series into the samples of each job on each device. It must not know of earlier windows.

use serde::{Deserialize, Serialize};

use super::{
    sample::{ExporterSums, JobSample},
    window::{DeviceInWindow, DeviceSeries, DeviceSlot, JobSeries, SeriesWindow},
};
use crate::{
    hardware::ProfileName,
    model::{
        Sharing,
        counter::{Activity, Counter},
        power::possible_watts,
        workload::JobName,
    },
    prometheus::dcgm::{DcgmField, DeviceState},
};

/// A device as its series describe it. This does not change while a job holds the device.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct HeldDevice {
    pub gpu_uuid: String,
    pub product: String,
    pub profile: String,
    pub node: Option<String>,
    /// The name of what read the activity.
    pub source: Option<String>,
}

impl HeldDevice {
    pub fn of(device: DeviceInWindow) -> Self {
        Self {
            gpu_uuid: device.uuid.into(),
            product: device.gpu.product.clone().unwrap_or_default(),
            profile: device.slot.profile.clone(),
            node: device.gpu.node.clone(),
            source: device.series.source.clone(),
        }
    }
}

/// What all the samples of one job on one device have in common.
pub(super) struct JobTrack {
    pub cluster: Option<String>,
    pub name: JobName,
    pub device_key: String,
    pub device: HeldDevice,
    pub started_at: Option<i64>,
    /// Whether the exporter says that it came too late to see the job's start.
    pub start_unseen: bool,
    pub target_s: Option<f64>,
    /// How the job shares the device, if it turns out to have sharers.
    pub sharing: Sharing,
}

impl JobTrack {
    fn new(device: DeviceInWindow, job: &JobSeries) -> Self {
        Self {
            cluster: device.gpu.cluster.clone(),
            name: job.name.clone(),
            device_key: device.key(),
            device: HeldDevice::of(device),
            started_at: job.start.first_value().map(millis),
            start_unseen: job.from_own_exporter && job.start.is_empty(),
            target_s: job.target.last_value(),
            sharing: if job.by_mps {
                Sharing::Mps
            } else {
                Sharing::TimeSlicing
            },
        }
    }
}

fn millis(seconds: f64) -> i64 {
    (seconds * 1000.0).round() as i64
}

/// Returns each track with its samples, which are made only as they are read.
pub(super) fn in_window(
    window: &SeriesWindow,
) -> impl Iterator<Item = (JobTrack, impl Iterator<Item = JobSample>)> {
    let window_reads_memory = window.reads_memory();
    // Under MIG, jobstats repeats a job's id on the parent GPU, which has no readings of its own.
    let real_devices = window
        .devices()
        .filter(|device| device.is_instance() || !device.series.present.is_empty());
    real_devices.flat_map(move |device| {
        let jobs = device.series.jobs.values();
        jobs.filter(|job| !job.present.is_empty()).map(move |job| {
            let reader = TrackReader::new(device, job, window_reads_memory);
            let samples = job.present.times().map(move |at| reader.sample_at(at));
            (JobTrack::new(device, job), samples)
        })
    })
}

/// Reads one job's samples on one device, with what else was on its GPU during the window.
struct TrackReader<'a> {
    device: DeviceInWindow<'a>,
    job: &'a JobSeries,
    /// Whether the device is a whole GPU, and some whole GPU in the window shows memory in use.
    others_read_memory: bool,
    instances_of_other_sizes: Vec<&'a DeviceSeries>,
    jobs_on_same_device: Vec<&'a JobSeries>,
    jobs_on_other_devices: Vec<&'a JobSeries>,
}

impl<'a> TrackReader<'a> {
    fn new(device: DeviceInWindow<'a>, job: &'a JobSeries, window_reads_memory: bool) -> Self {
        let slices = |slot: &DeviceSlot| ProfileName::parse(&slot.profile).map(|name| name.slices);
        let mut reader = Self {
            device,
            job,
            others_read_memory: window_reads_memory && !device.is_instance(),
            instances_of_other_sizes: Vec::new(),
            jobs_on_same_device: Vec::new(),
            jobs_on_other_devices: Vec::new(),
        };
        for (slot, series) in &device.gpu.devices {
            if slot.instance.is_some() && slices(slot) != slices(device.slot) {
                reader.instances_of_other_sizes.push(series);
            }
            let other_jobs = series.jobs.values().map(Box::as_ref).filter(|other| {
                other.name.id != job.name.id && other.present.overlaps(&job.present)
            });
            if slot == device.slot {
                reader.jobs_on_same_device.extend(other_jobs);
            } else {
                reader.jobs_on_other_devices.extend(other_jobs);
            }
        }
        reader
    }

    fn sample_at(&self, at: i64) -> JobSample {
        let state = self.device.state_at(at);
        let sharers = count_present(&self.jobs_on_same_device, at);
        let own_activity = self.own_activity(&state.activity, sharers, at);
        let mut sample = JobSample {
            at,
            ended_at: self.job.end.exactly_at(at).map(millis),
            scraped_before: self.device.series.present.time_before(at),
            activity: own_activity.unwrap_or(state.activity),
            is_own_activity: own_activity.is_some(),
            exporter_sums: self.exporter_sums(at),
            neighbours: sharers + count_present(&self.jobs_on_other_devices, at),
            sharers,
            ..JobSample::default()
        };
        self.add_memory(&mut sample, &state);
        self.add_power(&mut sample);
        self.add_doubts(&mut sample, &state);
        sample
    }

    /// Returns the job's own share of the engine's time, or None if the device's reading is the one to go by.
    fn own_activity(&self, of_device: &Activity, sharers: u32, at: i64) -> Option<Activity> {
        let own = self.job.utilization.at(at)?;
        let of_others: f64 = self
            .jobs_on_same_device
            .iter()
            .filter_map(|other| other.utilization.at(at))
            .sum();
        // Where every job reads 0, only the device's reading says whether that is true.
        let is_told_apart = sharers > 0 && of_others + own > 0.0;
        if of_device.is_known() && !is_told_apart {
            return None;
        }
        let mut activity = Activity::default();
        activity[Counter::Engine] = Some(own);
        Some(activity)
    }

    fn exporter_sums(&self, at: i64) -> Option<ExporterSums> {
        Some(ExporterSums {
            observed_s: self.job.observed.at(at)?,
            busy_s: Activity::new(|counter| self.job.busy[counter].at(at)),
        })
    }

    /// Sets the memory in use: the job's peak if that is known, else its own use, else the device's.
    fn add_memory(&self, sample: &mut JobSample, state: &DeviceState) {
        let of_job = [self.job.peak.at(sample.at), self.job.memory.at(sample.at)]
            .into_iter()
            .flatten()
            .find(|bytes| state.could_hold(*bytes));
        sample.memory_total = state.memory_total;
        let Some(used) = of_job.or(state.memory_used) else {
            return;
        };
        sample.device_memory = state.memory_used.filter(|of_device| used >= *of_device);
        if used != 0.0 || self.believes_zero_memory(state) {
            sample.memory_used = Some(used);
        }
    }

    /// Some exporters read 0 for all memory, above all under MIG. A real 0 has a total beside it, or others that are not 0.
    fn believes_zero_memory(&self, state: &DeviceState) -> bool {
        match state.memory_total {
            Some(bytes) => bytes > 0.0,
            None => self.others_read_memory,
        }
    }

    /// A slice has no power of its own, and no limit.
    fn add_power(&self, sample: &mut JobSample) {
        if self.device.is_instance() {
            return;
        }
        let DeviceInWindow { gpu, series, .. } = self.device;
        let enforced_limit = gpu.power_limit.at(sample.at);
        let requested_limit = series.value(DcgmField::RequestedPowerLimit, sample.at);
        sample.power = gpu.power.at(sample.at).and_then(possible_watts);
        sample.power_limit = enforced_limit.or(requested_limit).and_then(possible_watts);
    }

    /// The sample's power must be set already, since a high draw beside low activity is a doubt.
    fn add_doubts(&self, sample: &mut JobSample, state: &DeviceState) {
        sample.doubtful = self.device.is_doubtful(sample.at, state, sample.power);
        // The flag of migtune's own exporter covers mixed sizes too.
        if self.device.series.doubtful.at(sample.at).is_some() {
            return;
        }
        sample.mixed_sizes = self
            .instances_of_other_sizes
            .iter()
            .any(|other| other.present.covers(sample.at));
    }
}

/// Counts the jobs that are on their device at one moment, without those that the exporter shows as ended.
fn count_present(jobs: &[&JobSeries], at: i64) -> u32 {
    jobs.iter()
        .filter(|job| job.present.covers(at) && job.end.exactly_at(at).is_none())
        .count() as u32
}
