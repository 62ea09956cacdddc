//! Sorts series, migtune's own or dcgm-exporter's, into the samples of each job on each device.

use std::collections::BTreeMap;

use foldhash::HashMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{
    column::{Column, FRESH_MS},
    totals::Sample,
};
use crate::{
    hardware::{FULL, ProfileName, UNKNOWN},
    model::{
        Sharing, doubt,
        snapshot::{BoardReading, Counter, HIGHEST_ACTIVITY, PerCounter},
        workload::{JobName, NamedBy, SLURM},
    },
    prometheus::{
        Series,
        dcgm::{self, Meaning},
        names,
    },
    telemetry::dcgm_exporter,
    text::bounded,
};

/// The names of all series that the recorder reads.
pub(crate) fn series_names() -> Vec<String> {
    let of_use = |meaning| !matches!(meaning, Meaning::Board(reading) if reading != BoardReading::Power);
    let theirs = dcgm::FIELDS
        .iter()
        .filter(|(_, meaning, _)| of_use(*meaning))
        .flat_map(|(name, ..)| [name.to_string(), name.to_lowercase()]);
    let of_device = [names::GPU_INFO, names::POWER, names::INSTANCE_INFO, names::MEMORY_TOTAL, names::DOUBTFUL];
    let of_job =
        [names::JOB_INFO, names::JOB_START, names::JOB_END, names::JOB_PEAK, names::JOB_TARGET, names::JOB_OBSERVED];
    let own =
        of_device.into_iter().chain(of_job).chain(names::ACTIVITY.0).chain(names::JOB_BUSY.map(|(_, family)| family));
    own.map(|family| family.name.to_string()).chain(theirs).unique().collect()
}

/// What does not change while a job holds a device.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Place {
    pub gpu_uuid: String,
    pub product: String,
    pub profile: String,
    pub node: Option<String>,
    pub source: Option<String>,
}

#[derive(Default)]
struct Holding {
    name: JobName,
    by_mps: bool,
    /// Whether migtune's exporter reported it, which gives a start wherever it knows one.
    own: bool,
    /// When it held the device.
    present: Column,
    start: Column,
    end: Column,
    peak: Column,
    target: Column,
    observed: Column,
    busy: PerCounter<Column>,
}

#[derive(Default)]
struct Device {
    source: Option<String>,
    present: Column,
    activity: PerCounter<Column>,
    /// What dcgm-exporter read beside migtune's own exporter.
    lent: PerCounter<Column>,
    utilization: Column,
    used: Column,
    free: Column,
    reserved: Column,
    total: Column,
    doubtful: Column,
    /// By scheduler's job id. Boxed, because a map takes room for eleven at once.
    holdings: BTreeMap<String, Box<Holding>>,
}

#[derive(Default)]
struct Board {
    product: Option<String>,
    node: Option<String>,
    cluster: Option<String>,
    power: Column,
    /// By instance id and profile.
    devices: BTreeMap<(Option<u32>, String), Device>,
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

/// A stretch of time on any number of GPUs.
#[derive(Default)]
pub(super) struct Window(BTreeMap<String, Board>);

/// Without the gigabytes, which exporters round differently.
fn device_key(uuid: &str, (id, profile): &(Option<u32>, String)) -> String {
    format!("{uuid}/{}/{}", id.map_or(-1, i64::from), profile.split('.').next().unwrap_or(""))
}

fn times(series: &Series) -> impl Iterator<Item = (i64, f64)> {
    series.samples.iter().map(|(at, _)| (*at, 1.0))
}

fn keep(slot: &mut Option<String>, value: Option<&str>) {
    if slot.is_none() {
        *slot = value.map(bounded);
    }
}

impl Device {
    fn holding(&mut self, name: JobName, series: &Series, group_by: Option<&str>) -> &mut Holding {
        let label = group_by.and_then(|label| series.label(&[&format!("exported_{label}"), label]));
        let name = name.named(label.unwrap_or(""), NamedBy::Label);
        let holding = self.holdings.entry(name.id.clone()).or_default();
        if name.named_by >= holding.name.named_by {
            holding.name = name;
        }
        holding
    }
}

impl Window {
    /// While a GPU has migtune's own series, dcgm-exporter's only add the counters that those lack.
    pub fn new(series: &[Series], group_by: Option<&str>) -> Self {
        let (own, others): (Vec<_>, Vec<_>) = series.iter().partition(|series| series.name().starts_with("migtune_"));
        let (mut window, mut covered) = (Self::default(), HashMap::<&str, (i64, i64)>::default());
        for series in own {
            window.add_own(series, group_by);
            if let (Some(uuid), Some(first), Some(last)) =
                (series.label(&["gpu_uuid"]), series.samples.first(), series.samples.last())
            {
                let span = covered.entry(uuid).or_insert((first.0, last.0));
                *span = (span.0.min(first.0), span.1.max(last.0));
            }
        }
        for series in others {
            let Some(&(first, last)) = dcgm::device(series).and_then(|device| covered.get(device.uuid)) else {
                window.add_dcgm(series, group_by);
                continue;
            };
            let is_covered = |(at, _): &(i64, f64)| (first - FRESH_MS..last + FRESH_MS).contains(at);
            if series.samples.iter().all(is_covered) {
                window.lend_activity(series);
            } else {
                let (within, outside) = series.samples.iter().copied().partition(is_covered);
                window.lend_activity(&Series { labels: series.labels.clone(), samples: within });
                window.add_dcgm(&Series { labels: series.labels.clone(), samples: outside }, group_by);
            }
        }
        window
    }

    fn lend_activity(&mut self, series: &Series) -> Option<()> {
        let (labels, (Meaning::Activity(counter), samples)) = (dcgm::device(series)?, dcgm::decode(series)?) else {
            return None;
        };
        let wanted = device_key("", &(labels.instance, labels.profile.unwrap_or(FULL).into()));
        let (_, device) =
            self.0.get_mut(labels.uuid)?.devices.iter_mut().find(|(key, _)| device_key("", key) == wanted)?;
        device.lent[counter].add(samples);
        keep(&mut device.source, Some(dcgm_exporter::SOURCE));
        Some(())
    }

    fn board(&mut self, uuid: &str, series: &Series) -> &mut Board {
        let board = self.0.entry(bounded(uuid)).or_default();
        keep(&mut board.cluster, series.label(&["cluster"]));
        board
    }

    fn add_own(&mut self, series: &Series, group_by: Option<&str>) -> Option<()> {
        let (name, samples) = (series.name(), series.samples.iter().copied());
        let board = self.board(series.label(&["gpu_uuid"])?, series);
        if name == names::GPU_INFO.name {
            keep(&mut board.product, series.label(&["gpu_model"]));
            keep(&mut board.node, series.label(&["exported_node", "node"]));
        } else if name == names::POWER.name {
            board.power.add(series.samples.iter().copied());
        }
        let key = (series.label(&["gpu_instance"])?.parse().ok(), series.label(&["profile"])?.to_string());
        let device = board.devices.entry(key).or_default();
        let Some(id) = series.label(&["job_id"]) else {
            keep(&mut device.source, series.label(&["activity_source"]));
            let of_device = [
                (names::INSTANCE_INFO, &mut device.present),
                (names::MEMORY_TOTAL, &mut device.total),
                (names::DOUBTFUL, &mut device.doubtful),
            ];
            let mut columns = of_device.into_iter().chain(names::ACTIVITY.0.into_iter().zip(&mut device.activity.0));
            return columns.find(|(family, _)| family.name == name).map(|(_, column)| column.add(samples));
        };
        if name == names::JOB_INFO.name {
            let job = JobName::new(&bounded(series.label(&["scheduler"])?), id, series.label(&["owner"])?);
            let own_name = series.label(&["workload"])?.strip_prefix(&job.owner)?.strip_prefix('/')?;
            let job = job.named(own_name, NamedBy::named(series.label(&["named_by"]).unwrap_or("")));
            let holding = device.holding(job, series, group_by);
            holding.own = true;
            holding.by_mps |= series.label(&["sharing"]) == Some("mps");
            holding.present.add(samples);
            return Some(());
        }
        let Holding { start, end, peak, target, observed, busy, .. } =
            &mut **device.holdings.entry(id.into()).or_default();
        let of_job = [
            (names::JOB_START, start),
            (names::JOB_END, end),
            (names::JOB_PEAK, peak),
            (names::JOB_TARGET, target),
            (names::JOB_OBSERVED, observed),
        ];
        match names::JOB_BUSY.iter().find(|(_, family)| family.name == name) {
            Some((counter, _)) => busy[*counter].add(samples),
            None => of_job.into_iter().find(|(family, _)| family.name == name)?.1.add(samples),
        }
        Some(())
    }

    fn add_dcgm(&mut self, series: &Series, group_by: Option<&str>) -> Option<()> {
        let (labels, (meaning, samples)) = (dcgm::device(series)?, dcgm::decode(series)?);
        let board = self.board(labels.uuid, series);
        keep(&mut board.product, labels.product);
        keep(&mut board.node, labels.node);
        let is_instance = labels.instance.is_some() || labels.uuid.starts_with("MIG-");
        let in_product = || labels.product.and_then(ProfileName::parse).map(|name| name.to_string());
        let profile = labels
            .profile
            .map(String::from)
            .or_else(in_product)
            .unwrap_or_else(|| if is_instance { UNKNOWN } else { FULL }.into());
        let device = board.devices.entry((labels.instance, profile)).or_default();
        keep(&mut device.source, Some(dcgm_exporter::SOURCE));
        if let Some(job) = dcgm::job(series) {
            device.holding(job, series, group_by).present.add(times(series));
        }
        match meaning {
            Meaning::JobId => {
                for (id, held) in &samples.filter(|(_, id)| *id > 0.0).chunk_by(|(_, id)| *id as u64) {
                    let named = device.holdings.get(&id.to_string()).map(|holding| holding.name.clone());
                    device
                        .holding(named.unwrap_or_else(|| JobName::new(SLURM, &id.to_string(), SLURM)), series, group_by)
                        .present
                        .add(held);
                }
                return Some(());
            }
            Meaning::Activity(counter) => device.activity[counter].add(samples),
            Meaning::Utilization => device.utilization.add(samples),
            Meaning::MemoryUsed => device.used.add(samples),
            Meaning::MemoryFree => device.free.add(samples),
            Meaning::MemoryReserved => device.reserved.add(samples),
            Meaning::MemoryTotal => device.total.add(samples),
            Meaning::Board(BoardReading::Power) => board.power.add(samples),
            Meaning::Board(_) => {}
        }
        device.present.add(times(series));
        Some(())
    }

    /// When each device was last scraped.
    pub fn last_scrapes(&self) -> BTreeMap<String, i64> {
        let devices =
            self.0.iter().flat_map(|(uuid, board)| board.devices.iter().map(move |(key, device)| (uuid, key, device)));
        devices.filter_map(|(uuid, key, device)| Some((device_key(uuid, key), device.present.0.last()?.0))).collect()
    }

    /// Each track with its samples, which are made as they are read.
    pub fn tracks(&self) -> impl Iterator<Item = (Track, impl Iterator<Item = Sample>)> {
        let devices =
            self.0.iter().flat_map(|(uuid, board)| board.devices.iter().map(move |device| (uuid, board, device)));
        devices.flat_map(|(uuid, board, (key, device))| {
            // Under MIG, jobstats repeats a job's id on the parent GPU, which has no readings of its own.
            let is_real = key.0.is_some() || !device.present.0.is_empty();
            device.holdings.values().filter(move |holding| is_real && !holding.present.0.is_empty()).map(
                move |holding| {
                    let track = Track {
                        cluster: board.cluster.clone(),
                        name: holding.name.clone(),
                        device: device_key(uuid, key),
                        place: Place {
                            gpu_uuid: uuid.clone(),
                            product: board.product.clone().unwrap_or_default(),
                            profile: key.1.clone(),
                            node: board.node.clone(),
                            source: device.source.clone(),
                        },
                        started_at: holding.start.0.first().map(|(_, seconds)| (seconds * 1000.0).round() as i64),
                        start_unseen: holding.own && holding.start.0.is_empty(),
                        target_s: holding.target.last(),
                        sharing: if holding.by_mps { Sharing::Mps } else { Sharing::TimeSlicing },
                    };
                    (track, board.samples(key, device, holding))
                },
            )
        })
    }
}

impl Holding {
    fn ended_at(&self, time: i64) -> Option<f64> {
        self.end.0.binary_search_by_key(&time, |sample| sample.0).ok().map(|at| self.end.0[at].1)
    }
}

impl Board {
    fn samples<'a>(
        &'a self,
        key: &'a (Option<u32>, String),
        device: &'a Device,
        holding: &'a Holding,
    ) -> impl Iterator<Item = Sample> {
        let slices = |profile: &str| ProfileName::parse(profile).map(|name| name.slices);
        let other_sizes = self
            .devices
            .iter()
            .filter(|((id, profile), _)| id.is_some() && slices(profile) != slices(&key.1))
            .collect_vec();
        let overlaps =
            |other: &Column| other.0.first() <= holding.present.0.last() && other.0.last() >= holding.present.0.first();
        let others = self
            .devices
            .iter()
            .flat_map(|(place, device)| device.holdings.values().map(move |other| (place == key, other)));
        let others =
            others.filter(|(_, other)| other.name.id != holding.name.id && overlaps(&other.present)).collect_vec();
        let sample = move |&(at, _): &(i64, f64)| {
            let mut activity = PerCounter(
                Counter::ALL.map(|counter| device.activity[counter].at(at).or_else(|| device.lent[counter].at(at))),
            );
            let (utilization, power) =
                (device.utilization.at(at).filter(|_| key.0.is_none()), self.power.at(at).filter(|watts| *watts > 0.0));
            let dead = doubt::profiler_is_dead(activity[Counter::Engine], utilization)
                || (key.0.is_none()
                    && activity[Counter::Engine] == Some(0.0)
                    && doubt::draws_working_power(power, None));
            activity[Counter::Engine] = activity[Counter::Engine].or(utilization);
            let used = device.used.at(at);
            let by_parts = || Some(used? + device.free.at(at)? + device.reserved.at(at).unwrap_or(0.0));
            let there = || others.iter().filter(|(_, other)| other.present.covers(at) && other.ended_at(at).is_none());
            Sample {
                at,
                ended_at: holding.ended_at(at).map(|seconds| (seconds * 1000.0).round() as i64),
                activity,
                totals: holding
                    .observed
                    .at(at)
                    .map(|seconds| (seconds, PerCounter(Counter::ALL.map(|counter| holding.busy[counter].at(at))))),
                memory_used: holding.peak.at(at).or(used),
                memory_total: device.total.at(at).or_else(by_parts),
                power: power.filter(|_| key.0.is_none()),
                doubtful: device
                    .doubtful
                    .at(at)
                    .map_or(dead || activity.0.iter().any(|value| *value > Some(HIGHEST_ACTIVITY)), |flag| flag > 0.0),
                scraped_before: device.present.time_before(at),
                mixed_sizes: device.doubtful.at(at).is_none()
                    && other_sizes.iter().any(|(_, other)| other.present.covers(at)),
                neighbours: there().count() as u32,
                sharers: there().filter(|(same_device, _)| *same_device).count() as u32,
            }
        };
        holding.present.0.iter().map(sample)
    }
}
