//! Sorts a stretch of series, migtune's own or dcgm-exporter's, by GPU, device and job.

use std::collections::BTreeMap;

use foldhash::HashMap;
use itertools::Itertools;

use super::timeline::{FRESH_MS, Timeline};
use crate::{
    formats::SourceContext,
    hardware::{FULL, ProfileName, UNKNOWN},
    model::{
        Kind, Sharing,
        counter::{Counter, CounterSource, PerCounter},
        snapshot::BoardReading,
        workload::{JobName, NamedBy},
    },
    prometheus::{
        Series,
        dcgm::{self, DeviceLabels, DeviceState, Meaning},
        names, others,
    },
    schedulers::{Scheduler, slurm},
    text::bounded,
};

/// The names of all series that the recorder reads.
pub(super) fn series_names() -> Vec<String> {
    let of_use = |meaning| match meaning {
        Meaning::Board(reading) => {
            matches!(reading, BoardReading::Power | BoardReading::PowerLimit)
        }
        Meaning::OwnMemory | Meaning::OwnUtilization => false,
        _ => true,
    };
    let theirs = dcgm::FIELDS
        .iter()
        .filter(|(_, meaning, _)| of_use(*meaning));
    let theirs = theirs.flat_map(|(name, ..)| dcgm::spellings(name));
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
    let counters = Counter::ALL
        .map(names::activity)
        .into_iter()
        .chain(names::JOB_BUSY.map(|(_, family)| family));
    let own = of_device.into_iter().chain(of_job).chain(counters);
    own.map(|family| family.name.to_string())
        .chain(theirs)
        .chain(others::series_names().map(String::from))
        .unique()
        .collect()
}

/// The series of one job on one device.
#[derive(Default)]
pub(super) struct JobSeries {
    pub name: JobName,
    pub by_mps: bool,
    /// Whether migtune's exporter reported it, which gives a start wherever it knows one.
    pub own: bool,
    /// When it held the device.
    pub present: Timeline,
    pub start: Timeline,
    pub end: Timeline,
    pub peak: Timeline,
    /// The memory in use by the series that name it. Older dcgm-exporters repeat the device's.
    pub memory: Timeline,
    /// Its own part of the engine's time, where an exporter tells it apart.
    pub utilization: Timeline,
    pub target: Timeline,
    pub observed: Timeline,
    pub busy: PerCounter<Timeline>,
}

#[derive(Default)]
pub(super) struct DeviceSeries {
    pub source: Option<String>,
    pub present: Timeline,
    fields: BTreeMap<Meaning, Timeline>,
    /// What dcgm-exporter read beside migtune's own exporter.
    lent: PerCounter<Timeline>,
    pub doubtful: Timeline,
    /// By scheduler's job id. Boxed, because a map takes room for eleven at once.
    pub jobs: BTreeMap<String, Box<JobSeries>>,
}

/// Which of a GPU's devices. A whole GPU has no instance id.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Slot {
    pub instance: Option<u32>,
    pub profile: String,
}

#[derive(Default)]
pub(super) struct GpuSeries {
    pub product: Option<String>,
    pub node: Option<String>,
    pub cluster: Option<String>,
    pub power: Timeline,
    pub power_limit: Timeline,
    pub devices: BTreeMap<Slot, DeviceSeries>,
}

/// A stretch of time on any number of GPUs, by UUID.
#[derive(Default)]
pub(super) struct Window(pub BTreeMap<String, GpuSeries>);

impl Slot {
    fn of(labels: &DeviceLabels) -> Self {
        let is_instance = labels.instance.is_some() || labels.uuid.starts_with("MIG-");
        let in_product = || Some(ProfileName::parse(labels.product?)?.to_string());
        let profile = labels.profile.map(String::from).or_else(in_product);
        Self {
            instance: labels.instance,
            profile: profile.unwrap_or_else(|| if is_instance { UNKNOWN } else { FULL }.into()),
        }
    }

    /// A name for the device, without the gigabytes, which exporters round differently.
    pub fn key(&self, uuid: &str) -> String {
        format!(
            "{uuid}/{}/{}",
            self.instance.map_or(-1, i64::from),
            self.profile.split('.').next().unwrap_or("")
        )
    }
}

fn times(series: &Series) -> impl Iterator<Item = (i64, f64)> {
    series.samples.iter().map(|(at, _)| (*at, 1.0))
}

fn keep_first(slot: &mut Option<String>, value: Option<&str>) {
    if slot.is_none() {
        *slot = value.map(bounded);
    }
}

/// The job that `migtune_job_info` describes.
fn job_in_info(id: &str, series: &Series) -> Option<JobName> {
    let (scheduler, owner) = (
        bounded(series.label(&["scheduler"])?),
        bounded(series.label(&["owner"])?),
    );
    let name = series
        .label(&["workload"])?
        .strip_prefix(&owner)?
        .strip_prefix('/')?;
    let named_by = NamedBy::named(series.label(&["named_by"]).unwrap_or(""));
    let mut job = JobName {
        given: name.into(),
        ..JobName::new(&scheduler, id, &owner)
    }
    .named(name, named_by);
    if let Some(known) = Scheduler::named(&scheduler).filter(|_| named_by != NamedBy::Id) {
        let by_conventions = known.naming().job_named(id, &owner, name);
        (job.given, job.role) = (by_conventions.given, by_conventions.role);
    }
    job.role.kind = series
        .label(&["kind"])
        .and_then(|kind| Kind::named(kind).ok())
        .or(job.role.kind);
    Some(job)
}

impl JobSeries {
    /// Where one of migtune's own metrics goes.
    fn timeline(&mut self, metric: &str) -> Option<&mut Timeline> {
        if let Some((counter, _)) = names::JOB_BUSY
            .iter()
            .find(|(_, family)| family.name == metric)
        {
            return Some(&mut self.busy[*counter]);
        }
        let each = [
            (names::JOB_START, &mut self.start),
            (names::JOB_END, &mut self.end),
            (names::JOB_PEAK, &mut self.peak),
            (names::JOB_TARGET, &mut self.target),
            (names::JOB_OBSERVED, &mut self.observed),
        ];
        each.into_iter()
            .find(|(family, _)| family.name == metric)
            .map(|(_, timeline)| timeline)
    }
}

impl DeviceSeries {
    pub fn value(&self, meaning: Meaning, at: i64) -> Option<f64> {
        let own = self
            .fields
            .get(&meaning)
            .and_then(|timeline| timeline.at(at));
        match meaning {
            Meaning::Activity(counter) => own.or_else(|| self.lent[counter].at(at)),
            _ => own,
        }
    }

    /// Where one of migtune's own metrics goes.
    fn timeline(&mut self, metric: &str) -> Option<&mut Timeline> {
        if metric == names::INSTANCE_INFO.name {
            Some(&mut self.present)
        } else if metric == names::DOUBTFUL.name {
            Some(&mut self.doubtful)
        } else if metric == names::MEMORY_USED.name {
            Some(self.fields.entry(Meaning::MemoryUsed).or_default())
        } else if metric == names::MEMORY_TOTAL.name {
            Some(self.fields.entry(Meaning::MemoryTotal).or_default())
        } else {
            let counter = Counter::ALL
                .into_iter()
                .find(|counter| names::activity(*counter).name == metric)?;
            Some(self.fields.entry(Meaning::Activity(counter)).or_default())
        }
    }

    fn job(&mut self, name: JobName, series: &Series, context: SourceContext) -> &mut JobSeries {
        let label = context.group_by.and_then(|label| series.pod_label(label));
        // A scrape's own labels, such as `app`, describe the exporter.
        let label = label.filter(|value| !dcgm::is_exporters_name(value));
        let name = context
            .names
            .apply(name)
            .named(label.unwrap_or(""), NamedBy::Label);
        let name = name.in_team(context.team_label.and_then(|label| series.pod_label(label)));
        let job = self.jobs.entry(name.id.clone()).or_default();
        if name.named_by >= job.name.named_by {
            job.name = name;
        }
        job
    }

    fn add_job_info(&mut self, id: &str, series: &Series, context: SourceContext) -> Option<()> {
        let job = self.job(job_in_info(id, series)?, series, context);
        job.own = true;
        job.by_mps |= series.label(&["sharing"]) == Some(Sharing::Mps.name());
        job.present.add(series.samples.iter().copied());
        Some(())
    }

    /// jobstats gives the id of the job that holds a device as a value.
    fn add_job_ids(
        &mut self,
        ids: impl Iterator<Item = (i64, f64)>,
        series: &Series,
        context: SourceContext,
    ) {
        for (id, held) in &ids
            .filter(|(_, id)| *id > 0.0)
            .chunk_by(|(_, id)| (*id as u64).to_string())
        {
            let name = self
                .jobs
                .get(&id)
                .map_or_else(|| slurm::job_by_id(&id), |job| job.name.clone());
            self.job(name, series, context).present.add(held);
        }
    }
}

/// For each GPU, the first and the last time of any of these series.
fn spans<'a>(own: &[&'a Series]) -> HashMap<&'a str, (i64, i64)> {
    let mut spans = HashMap::default();
    for series in own {
        if let (Some(uuid), Some(first), Some(last)) = (
            series.label(&["gpu_uuid"]),
            series.samples.first(),
            series.samples.last(),
        ) {
            let span: &mut (i64, i64) = spans.entry(uuid).or_insert((first.0, last.0));
            *span = (span.0.min(first.0), span.1.max(last.0));
        }
    }
    spans
}

impl Window {
    /// While a GPU has migtune's own series, dcgm-exporter's only add the counters that those lack.
    pub fn new(series: &[Series], context: SourceContext) -> Self {
        let (own, theirs): (Vec<_>, Vec<_>) = series
            .iter()
            .partition(|series| series.name().starts_with("migtune_"));
        let (mut window, covered) = (Self::default(), spans(&own));
        for series in own {
            window.add_own(series, context);
        }
        for series in theirs {
            let Some(&(first, last)) =
                dcgm::device(series).and_then(|device| covered.get(device.uuid))
            else {
                window.add_dcgm(series, context);
                continue;
            };
            let is_covered =
                |(at, _): &(i64, f64)| (first - FRESH_MS..last + FRESH_MS).contains(at);
            if series.samples.iter().all(is_covered) {
                window.lend_activity(series);
            } else {
                let (within, outside) = series.samples.iter().copied().partition(is_covered);
                window.lend_activity(&Series {
                    labels: series.labels.clone(),
                    samples: within,
                });
                window.add_dcgm(
                    &Series {
                        labels: series.labels.clone(),
                        samples: outside,
                    },
                    context,
                );
            }
        }
        window
    }

    fn lend_activity(&mut self, series: &Series) -> Option<()> {
        let (labels, (Meaning::Activity(counter), samples)) =
            (dcgm::device(series)?, dcgm::decode(series)?)
        else {
            return None;
        };
        let wanted = Slot {
            instance: labels.instance,
            profile: labels.profile.unwrap_or(FULL).into(),
        }
        .key("");
        let (_, device) = self
            .0
            .get_mut(labels.uuid)?
            .devices
            .iter_mut()
            .find(|(slot, _)| slot.key("") == wanted)?;
        device.lent[counter].add(samples);
        keep_first(&mut device.source, Some(CounterSource::DcgmExporter.name()));
        Some(())
    }

    fn gpu(&mut self, uuid: &str, series: &Series) -> &mut GpuSeries {
        let gpu = self.0.entry(bounded(uuid)).or_default();
        keep_first(&mut gpu.cluster, series.label(&["cluster"]));
        gpu
    }

    fn add_own(&mut self, series: &Series, context: SourceContext) -> Option<()> {
        let (metric, samples) = (series.name(), series.samples.iter().copied());
        let gpu = self.gpu(series.label(&["gpu_uuid"])?, series);
        if metric == names::GPU_INFO.name {
            keep_first(&mut gpu.product, series.label(&["gpu_model"]));
            keep_first(&mut gpu.node, series.label(&["exported_node", "node"]));
        } else if metric == names::POWER.name {
            gpu.power.add(samples.clone());
        } else if metric == names::POWER_LIMIT.name {
            gpu.power_limit.add(samples.clone());
        }
        let slot = Slot {
            instance: series.label(&["gpu_instance"])?.parse().ok(),
            profile: series.label(&["profile"])?.into(),
        };
        let device = gpu.devices.entry(slot).or_default();
        match series.label(&["job_id"]) {
            Some(id) if metric == names::JOB_INFO.name => {
                device.add_job_info(id, series, context)?
            }
            Some(id) => device
                .jobs
                .entry(id.into())
                .or_default()
                .timeline(metric)?
                .add(samples),
            None => {
                keep_first(&mut device.source, series.label(&["activity_source"]));
                device.timeline(metric)?.add(samples);
            }
        }
        Some(())
    }

    fn add_dcgm(&mut self, series: &Series, context: SourceContext) -> Option<()> {
        let (labels, (meaning, samples)) = (dcgm::device(series)?, dcgm::decode(series)?);
        let gpu = self.gpu(labels.uuid, series);
        keep_first(&mut gpu.product, labels.product);
        keep_first(&mut gpu.node, labels.node);
        let device = gpu.devices.entry(Slot::of(&labels)).or_default();
        keep_first(
            &mut device.source,
            series
                .label(&[others::SOURCE_LABEL])
                .or(Some(CounterSource::DcgmExporter.name())),
        );
        for name in Scheduler::ALL
            .iter()
            .filter_map(|scheduler| scheduler.naming().job_in_labels(series))
        {
            let job = device.job(name, series, context);
            job.present.add(times(series));
            match meaning {
                Meaning::MemoryUsed | Meaning::OwnMemory => job.memory.add(dcgm::decode(series)?.1),
                Meaning::OwnUtilization => job.utilization.add(dcgm::decode(series)?.1),
                _ => {}
            }
        }
        match meaning {
            Meaning::JobId => device.add_job_ids(samples, series, context),
            Meaning::Board(BoardReading::Power) => gpu.power.add(samples),
            Meaning::Board(BoardReading::PowerLimit) => gpu.power_limit.add(samples),
            Meaning::Board(_) | Meaning::OwnMemory | Meaning::OwnUtilization => {}
            _ => device.fields.entry(meaning).or_default().add(samples),
        }
        if meaning != Meaning::JobId {
            device.present.add(times(series));
        }
        Some(())
    }

    pub fn devices(&self) -> impl Iterator<Item = DeviceInWindow<'_>> {
        self.0.iter().flat_map(|(uuid, gpu)| {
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

    /// Whether any whole GPU shows memory in use, so that a 0 on another is no missing reading.
    pub fn reads_memory(&self) -> bool {
        let whole = self
            .devices()
            .filter(|device| device.slot.instance.is_none());
        let used = whole.filter_map(|device| device.series.fields.get(&Meaning::MemoryUsed));
        used.flat_map(|timeline| &timeline.0)
            .any(|(_, bytes)| *bytes > 0.0)
    }

    /// When each device was last scraped.
    pub fn last_scrapes(&self) -> BTreeMap<String, i64> {
        self.devices()
            .filter_map(|device| {
                Some((
                    device.slot.key(device.uuid),
                    device.series.present.0.last()?.0,
                ))
            })
            .collect()
    }
}

/// One device, with the GPU that it is on.
#[derive(Clone, Copy)]
pub(super) struct DeviceInWindow<'a> {
    pub uuid: &'a str,
    pub gpu: &'a GpuSeries,
    pub slot: &'a Slot,
    pub series: &'a DeviceSeries,
}

impl DeviceInWindow<'_> {
    pub fn state_at(&self, at: i64) -> DeviceState {
        DeviceState::new(self.slot.instance.is_some(), |meaning| {
            self.series.value(meaning, at)
        })
    }
}
