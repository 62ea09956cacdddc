//! Sorts series, migtune's own or dcgm-exporter's, into a [`SeriesWindow`]. It must not know of earlier windows.
//!
//! A series that lacks a label which it needs is passed over.

use std::ops::Range;

use foldhash::HashMap;
use itertools::Itertools;

use super::{
    timeline::{FRESH_MS, Timeline},
    window::{DeviceSeries, DeviceSlot, GpuSeries, JobSeries, SeriesWindow},
};
use crate::{
    formats::SourceContext,
    hardware::{FULL, ProfileName, UNKNOWN},
    model::{
        Kind, Sharing,
        counter::{Counter, CounterSource},
        snapshot::BoardReading,
        workload::{JobName, NamedBy},
    },
    prometheus::{
        Series,
        dcgm::{self, DcgmField, DeviceLabels},
        names, others,
    },
    schedulers::{Scheduler, slurm},
    text::bounded,
};

/// Returns the names of all series that the recorder reads.
pub(super) fn series_names() -> Vec<String> {
    let of_device = [
        names::GPU_INFO,
        names::POWER,
        names::POWER_LIMIT,
        names::INSTANCE_INFO,
        names::MEMORY_USED,
        names::MEMORY_TOTAL,
        names::DOUBTFUL,
    ];
    let of_job = [
        names::JOB_INFO,
        names::JOB_START,
        names::JOB_END,
        names::JOB_PEAK,
        names::JOB_TARGET,
        names::JOB_OBSERVED,
    ];
    let own = of_device
        .into_iter()
        .chain(of_job)
        .chain(Counter::ALL.map(names::activity))
        .chain(names::JOB_BUSY.map(|(_, family)| family))
        .map(|family| family.name.to_string());
    let of_dcgm = dcgm::FIELDS
        .iter()
        .filter(|(_, field, _)| is_asked_for(*field))
        .flat_map(|(name, ..)| dcgm::spellings(name));
    own.chain(of_dcgm)
        .chain(others::series_names().map(String::from))
        .unique()
        .collect()
}

fn is_asked_for(field: DcgmField) -> bool {
    match field {
        DcgmField::Board(reading) => {
            matches!(reading, BoardReading::Power | BoardReading::PowerLimit)
        }
        // No server has these two. They are what other exporters' series are respelt as.
        DcgmField::OwnMemory | DcgmField::OwnUtilization => false,
        _ => true,
    }
}

/// While a GPU has migtune's own series, dcgm-exporter's only add the counters that migtune's lack.
pub(super) fn window_of(series: &[Series], context: SourceContext) -> SeriesWindow {
    let (own, of_dcgm): (Vec<_>, Vec<_>) = series
        .iter()
        .partition(|series| series.name().starts_with("migtune_"));
    let covered_by_own = times_covered(&own);
    let mut window = SeriesWindow::default();
    for series in own {
        add_own(&mut window, series, context);
    }
    for series in of_dcgm {
        match dcgm::device(series).and_then(|device| covered_by_own.get(device.uuid)) {
            Some(covered) => add_dcgm_beside_own(&mut window, series, covered, context),
            None => add_dcgm(&mut window, series, context),
        }
    }
    window
}

/// Returns, by GPU, the times that migtune's own series speak for: from their first sample to their last, and a margin.
fn times_covered<'a>(own: &[&'a Series]) -> HashMap<&'a str, Range<i64>> {
    let mut by_gpu: HashMap<&str, Range<i64>> = HashMap::default();
    for series in own {
        if let Some(uuid) = series.label(&["gpu_uuid"])
            && let Some(first) = series.first_time()
            && let Some(last) = series.last_time()
        {
            let times = first - FRESH_MS..last + FRESH_MS;
            let covered = by_gpu.entry(uuid).or_insert(times.clone());
            covered.start = covered.start.min(times.start);
            covered.end = covered.end.max(times.end);
        }
    }
    by_gpu
}

fn keep_first(kept: &mut Option<String>, value: Option<&str>) {
    if kept.is_none() {
        *kept = value.map(bounded);
    }
}

/// Returns the window's entry for a GPU, which is made if need be.
fn gpu_entry<'a>(window: &'a mut SeriesWindow, uuid: &str, series: &Series) -> &'a mut GpuSeries {
    let gpu = window.gpus.entry(bounded(uuid)).or_default();
    keep_first(&mut gpu.cluster, series.label(&["cluster"]));
    keep_first(
        &mut gpu.index,
        series.label(&["gpu_index", "gpu", "minor_number"]),
    );
    gpu
}

/// Returns the device's entry for a job, which is made if need be. The job keeps the best name that any series gives.
fn job_entry<'a>(
    device: &'a mut DeviceSeries,
    name: JobName,
    series: &Series,
    context: SourceContext,
) -> &'a mut JobSeries {
    let group = context
        .group_by
        .and_then(|label| series.pod_label(label))
        // A scrape's own labels, such as `app`, describe the exporter.
        .filter(|value| !dcgm::is_exporters_name(value));
    let team = context.team_label.and_then(|label| series.pod_label(label));
    let name = context
        .names
        .apply(name)
        .named(group.unwrap_or(""), NamedBy::Label)
        .in_team(team);
    let job = device.jobs.entry(name.id.clone()).or_default();
    if name.named_by >= job.name.named_by {
        job.name = name;
    }
    job
}

fn add_own(window: &mut SeriesWindow, series: &Series, context: SourceContext) {
    let Some(uuid) = series.label(&["gpu_uuid"]) else {
        return;
    };
    let metric = series.name();
    let gpu = gpu_entry(window, uuid, series);
    if metric == names::GPU_INFO.name {
        keep_first(&mut gpu.product, series.label(&["gpu_model"]));
        keep_first(&mut gpu.node, series.label(&["exported_node", "node"]));
    } else if metric == names::POWER.name {
        gpu.power.add(series.samples.iter().copied());
    } else if metric == names::POWER_LIMIT.name {
        gpu.power_limit.add(series.samples.iter().copied());
    }
    if let Some(instance) = series.label(&["gpu_instance"])
        && let Some(profile) = series.label(&["profile"])
    {
        let slot = DeviceSlot {
            instance: instance.parse().ok(),
            profile: profile.into(),
        };
        add_own_to_device(gpu.devices.entry(slot).or_default(), series, context);
    }
}

fn add_own_to_device(device: &mut DeviceSeries, series: &Series, context: SourceContext) {
    let metric = series.name();
    let timeline = match series.label(&["job_id"]) {
        Some(id) if metric == names::JOB_INFO.name => {
            let Some(name) = job_in_info(id, series) else {
                return;
            };
            let job = job_entry(device, name, series, context);
            job.from_own_exporter = true;
            job.by_mps |= series.label(&["sharing"]) == Some(Sharing::Mps.name());
            Some(&mut job.present)
        }
        Some(id) => job_timeline(device.jobs.entry(id.into()).or_default(), metric),
        None => {
            keep_first(&mut device.source, series.label(&["activity_source"]));
            device_timeline(device, metric)
        }
    };
    if let Some(timeline) = timeline {
        timeline.add(series.samples.iter().copied());
    }
}

/// Returns the job that a series of `migtune_job_info` describes, or None if its labels are incomplete.
fn job_in_info(id: &str, series: &Series) -> Option<JobName> {
    let scheduler = bounded(series.label(&["scheduler"])?);
    let owner = bounded(series.label(&["owner"])?);
    let name = series
        .label(&["workload"])?
        .strip_prefix(&owner)?
        .strip_prefix('/')?;
    let named_by = NamedBy::named(series.label(&["named_by"]).unwrap_or(""));
    let unnamed = JobName {
        given: name.into(),
        ..JobName::new(&scheduler, id, &owner)
    };
    let mut job = unnamed.named(name, named_by);
    if named_by != NamedBy::Id
        && let Some(scheduler) = Scheduler::named(&scheduler)
    {
        let by_conventions = scheduler.naming().job_named(id, &owner, name);
        job.given = by_conventions.given;
        job.role = by_conventions.role;
    }
    if let Some(kind) = series.label(&["kind"])
        && let Ok(kind) = Kind::named(kind)
    {
        job.role.kind = Some(kind);
    }
    Some(job)
}

/// Returns where one of migtune's metrics of a job goes, or None if the recorder has no use for the metric.
fn job_timeline<'a>(job: &'a mut JobSeries, metric: &str) -> Option<&'a mut Timeline> {
    for (counter, family) in names::JOB_BUSY {
        if family.name == metric {
            return Some(&mut job.busy[counter]);
        }
    }
    let timelines = [
        (names::JOB_START, &mut job.start),
        (names::JOB_END, &mut job.end),
        (names::JOB_PEAK, &mut job.peak),
        (names::JOB_TARGET, &mut job.target),
        (names::JOB_OBSERVED, &mut job.observed),
    ];
    timelines
        .into_iter()
        .find(|(family, _)| family.name == metric)
        .map(|(_, timeline)| timeline)
}

/// Returns where one of migtune's metrics of a device goes, or None if the recorder has no use for the metric.
fn device_timeline<'a>(device: &'a mut DeviceSeries, metric: &str) -> Option<&'a mut Timeline> {
    if metric == names::INSTANCE_INFO.name {
        return Some(&mut device.present);
    }
    if metric == names::DOUBTFUL.name {
        return Some(&mut device.doubtful);
    }
    let field = if metric == names::MEMORY_USED.name {
        DcgmField::MemoryUsed
    } else if metric == names::MEMORY_TOTAL.name {
        DcgmField::MemoryTotal
    } else {
        let counter = Counter::ALL
            .into_iter()
            .find(|counter| names::activity(*counter).name == metric)?;
        DcgmField::Activity(counter)
    };
    Some(device.fields.entry(field).or_default())
}

/// Adds a series of a GPU that migtune's own exporter also reported, during the times `covered`.
fn add_dcgm_beside_own(
    window: &mut SeriesWindow,
    series: &Series,
    covered: &Range<i64>,
    context: SourceContext,
) {
    let is_covered = |(at, _): &(i64, f64)| covered.contains(at);
    if series.samples.iter().all(is_covered) {
        add_dcgm_activity(window, series);
        return;
    }
    let (within, outside) = series.samples.iter().copied().partition(is_covered);
    add_dcgm_activity(window, &series.with_samples(within));
    add_dcgm(window, &series.with_samples(outside), context);
}

/// Adds only a series of activity, and only to a device that the window has already.
fn add_dcgm_activity(window: &mut SeriesWindow, series: &Series) {
    let Some(labels) = dcgm::device(series) else {
        return;
    };
    let Some((DcgmField::Activity(counter), samples)) = dcgm::decode(series) else {
        return;
    };
    let Some(gpu) = window.gpus.get_mut(labels.uuid) else {
        return;
    };
    let wanted = DeviceSlot {
        instance: labels.instance,
        profile: labels.profile.unwrap_or(FULL).into(),
    };
    let mut devices = gpu.devices.iter_mut();
    if let Some((_, device)) = devices.find(|(slot, _)| slot.is_same_device(&wanted)) {
        device.activity_from_dcgm[counter].add(samples);
        keep_first(&mut device.source, Some(CounterSource::DcgmExporter.name()));
    }
}

fn add_dcgm(window: &mut SeriesWindow, series: &Series, context: SourceContext) {
    let Some(labels) = dcgm::device(series) else {
        return;
    };
    let Some((field, samples)) = dcgm::decode(series) else {
        return;
    };
    let gpu = gpu_entry(window, labels.uuid, series);
    keep_first(&mut gpu.product, labels.product);
    keep_first(&mut gpu.node, labels.node);
    let slot = DeviceSlot {
        instance: labels.instance,
        profile: profile_in(&labels),
    };
    let device = gpu.devices.entry(slot).or_default();
    let source = series
        .label(&[others::SOURCE_LABEL])
        .unwrap_or(CounterSource::DcgmExporter.name());
    keep_first(&mut device.source, Some(source));
    add_jobs_in_labels(device, series, field, context);
    match field {
        DcgmField::JobId => add_jobs_in_values(device, samples, series, context),
        DcgmField::Board(BoardReading::Power) => gpu.power.add(samples),
        DcgmField::Board(BoardReading::PowerLimit) => gpu.power_limit.add(samples),
        DcgmField::Board(_) | DcgmField::OwnMemory | DcgmField::OwnUtilization => {}
        _ => device.fields.entry(field).or_default().add(samples),
    }
    if field != DcgmField::JobId {
        device.present.add(presence(series));
    }
}

/// Returns the profile that a device's labels give, by a label of its own or else in the name of the product.
fn profile_in(labels: &DeviceLabels) -> String {
    if let Some(profile) = labels.profile {
        return profile.into();
    }
    if let Some(profile) = labels.product.and_then(ProfileName::parse) {
        return profile.to_string();
    }
    let is_instance = labels.instance.is_some() || labels.uuid.starts_with("MIG-");
    if is_instance { UNKNOWN } else { FULL }.into()
}

/// Returns a 1 for each moment at which a series was scraped, even with a blank.
fn presence(series: &Series) -> impl Iterator<Item = (i64, f64)> {
    series.samples.iter().map(|(at, _)| (*at, 1.0))
}

/// A series may name a job of each scheduler, as when Slurm runs in a pod.
fn add_jobs_in_labels(
    device: &mut DeviceSeries,
    series: &Series,
    field: DcgmField,
    context: SourceContext,
) {
    for scheduler in Scheduler::ALL {
        let Some(name) = scheduler.naming().job_in_labels(series) else {
            continue;
        };
        let job = job_entry(device, name, series, context);
        job.present.add(presence(series));
        let timeline = match field {
            DcgmField::MemoryUsed | DcgmField::OwnMemory => &mut job.memory,
            DcgmField::OwnUtilization => &mut job.utilization,
            _ => continue,
        };
        if let Some((_, samples)) = dcgm::decode(series) {
            timeline.add(samples);
        }
    }
}

/// jobstats gives the id of the job that holds a device as a value, and 0 while there is none.
fn add_jobs_in_values(
    device: &mut DeviceSeries,
    ids: impl Iterator<Item = (i64, f64)>,
    series: &Series,
    context: SourceContext,
) {
    let by_job = ids
        .filter(|(_, id)| *id > 0.0)
        .chunk_by(|(_, id)| (*id as u64).to_string());
    for (id, held) in &by_job {
        let name = match device.jobs.get(&id) {
            Some(job) => job.name.clone(),
            None => slurm::job_by_id(&id),
        };
        job_entry(device, name, series, context).present.add(held);
    }
}
