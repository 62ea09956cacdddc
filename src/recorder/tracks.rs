//! Turns a window's series into the samples of each job on each device.

use serde::{Deserialize, Serialize};

use super::{
    Sample,
    window::{DeviceInWindow, DeviceSeries, JobSeries, Slot, Window},
};
use crate::{
    hardware::ProfileName,
    model::{
        Sharing,
        counter::{Activity, Counter},
        doubt,
        power::possible_watts,
        workload::JobName,
    },
    prometheus::dcgm::Meaning,
};

/// What does not change while a job holds a device.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Place {
    pub gpu_uuid: String,
    pub product: String,
    pub profile: String,
    pub node: Option<String>,
    pub source: Option<String>,
}

/// One job on one device.
pub(super) struct Track {
    pub cluster: Option<String>,
    pub name: JobName,
    pub device: String,
    pub place: Place,
    pub started_at: Option<i64>,
    /// Whether its exporter says that it came too late to see the start.
    pub start_unseen: bool,
    pub target_s: Option<f64>,
    pub sharing: Sharing,
}

impl Window {
    /// Each track with its samples, which are made as they are read.
    pub fn tracks(&self) -> impl Iterator<Item = (Track, impl Iterator<Item = Sample>)> {
        // Under MIG, jobstats repeats a job's id on the parent GPU, which has no readings of its own.
        let real = self
            .devices()
            .filter(|device| device.slot.instance.is_some() || !device.series.present.0.is_empty());
        let reads_memory = self.reads_memory();
        real.flat_map(move |device| {
            let jobs = device
                .series
                .jobs
                .values()
                .filter(|job| !job.present.0.is_empty());
            jobs.map(move |job| (Track::new(device, job), samples(device, job, reads_memory)))
        })
    }
}

impl Track {
    fn new(device: DeviceInWindow, job: &JobSeries) -> Self {
        let place = Place {
            gpu_uuid: device.uuid.into(),
            product: device.gpu.product.clone().unwrap_or_default(),
            profile: device.slot.profile.clone(),
            node: device.gpu.node.clone(),
            source: device.series.source.clone(),
        };
        Self {
            cluster: device.gpu.cluster.clone(),
            name: job.name.clone(),
            device: device.slot.key(device.uuid),
            place,
            started_at: job.start.0.first().map(|(_, seconds)| millis(*seconds)),
            start_unseen: job.own && job.start.0.is_empty(),
            target_s: job.target.last(),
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

/// What else was on a job's GPU during the window.
struct Company<'a> {
    other_sizes: Vec<&'a DeviceSeries>,
    on_same_device: Vec<&'a JobSeries>,
    on_other_devices: Vec<&'a JobSeries>,
}

impl<'a> Company<'a> {
    fn new(device: DeviceInWindow<'a>, job: &JobSeries) -> Self {
        let slices = |slot: &Slot| ProfileName::parse(&slot.profile).map(|name| name.slices);
        let mut company = Self {
            other_sizes: Vec::new(),
            on_same_device: Vec::new(),
            on_other_devices: Vec::new(),
        };
        for (slot, series) in &device.gpu.devices {
            if slot.instance.is_some() && slices(slot) != slices(device.slot) {
                company.other_sizes.push(series);
            }
            let others = series.jobs.values().map(Box::as_ref);
            let others = others.filter(|other| {
                other.name.id != job.name.id && other.present.overlaps(&job.present)
            });
            if slot == device.slot {
                company.on_same_device.extend(others)
            } else {
                company.on_other_devices.extend(others)
            }
        }
        company
    }
}

fn count_present(jobs: &[&JobSeries], at: i64) -> u32 {
    jobs.iter()
        .filter(|job| job.present.covers(at) && job.end.exactly_at(at).is_none())
        .count() as u32
}

/// Some exporters read 0 for all memory, above all under MIG. A real 0 has a total beside it, or others that are not 0.
fn without_false_zero(mut sample: Sample, others_read_memory: bool) -> Sample {
    if sample.memory_used == Some(0.0)
        && !sample
            .memory_total
            .map_or(others_read_memory, |bytes| bytes > 0.0)
    {
        sample.memory_used = None;
    }
    sample
}

fn samples<'a>(
    device: DeviceInWindow<'a>,
    job: &'a JobSeries,
    reads_memory: bool,
) -> impl Iterator<Item = Sample> {
    let (company, vouched) = (
        Company::new(device, job),
        reads_memory && device.slot.instance.is_none(),
    );
    job.present
        .0
        .iter()
        .map(move |(at, _)| without_false_zero(sample(device, job, &company, *at), vouched))
}

/// Its own share of the engine's time. Where every tenant reads 0, the device's reading says whether that is true.
fn own_activity(
    job: &JobSeries,
    company: &Company,
    of_device: &Activity,
    at: i64,
) -> Option<Activity> {
    let own = job.utilization.at(at)?;
    let others = company
        .on_same_device
        .iter()
        .filter_map(|other| other.utilization.at(at));
    let is_told_apart =
        count_present(&company.on_same_device, at) > 0 && others.sum::<f64>() + own > 0.0;
    (is_told_apart || !of_device.is_known())
        .then(|| Activity::new(|counter| (counter == Counter::Engine).then_some(own)))
}

/// The watts that a whole GPU draws, and its limit. A slice has neither of its own.
fn board_power(device: DeviceInWindow, at: i64) -> (Option<f64>, Option<f64>) {
    if device.slot.instance.is_some() {
        return (None, None);
    }
    let limit = device
        .gpu
        .power_limit
        .at(at)
        .or(device.series.value(Meaning::RequestedPowerLimit, at));
    (
        device.gpu.power.at(at).and_then(possible_watts),
        limit.and_then(possible_watts),
    )
}

fn sample(device: DeviceInWindow, job: &JobSeries, company: &Company, at: i64) -> Sample {
    let state = device.state_at(at);
    let (power, power_limit) = board_power(device, at);
    let own_memory = [job.peak.at(at), job.memory.at(at)]
        .into_iter()
        .flatten()
        .find(|bytes| state.could_hold(*bytes));
    let memory_used = own_memory.or(state.memory_used);
    // migtune's own exporter has judged its readings already, with the whole GPU in view.
    let judged = device.series.doubtful.at(at).map(|flag| flag > 0.0);
    let sharers = count_present(&company.on_same_device, at);
    let own = own_activity(job, company, &state.activity, at);
    Sample {
        at,
        ended_at: job.end.exactly_at(at).map(millis),
        scraped_before: device.series.present.time_before(at),
        activity: own.unwrap_or(state.activity),
        is_own: own.is_some(),
        totals: job
            .observed
            .at(at)
            .map(|seconds| (seconds, Activity::new(|counter| job.busy[counter].at(at)))),
        memory_used,
        device_memory: state
            .memory_used
            .filter(|bytes| memory_used.is_some_and(|own| own >= *bytes)),
        memory_total: state.memory_total,
        power,
        power_limit,
        doubtful: judged
            .unwrap_or_else(|| state.profiler_is_dead || doubt::of_sample(&state.activity, power)),
        mixed_sizes: judged.is_none()
            && company
                .other_sizes
                .iter()
                .any(|other| other.present.covers(at)),
        neighbours: sharers + count_present(&company.on_other_devices, at),
        sharers,
    }
}
