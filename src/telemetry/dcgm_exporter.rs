//! GPUs, activity and jobs from a scrape of dcgm-exporter. It must not know of NVML, which the node may lack.

use std::{collections::BTreeMap, time::Duration};

use itertools::Itertools;
use url::Url;

use crate::{
    error::{Error, Result},
    hardware::{FULL, UNKNOWN},
    model::{
        counter::{Counter, CounterSource},
        snapshot::{Board, BoardReading, Instance, JobOnInstance},
    },
    prometheus::{
        Series,
        dcgm::{self, DcgmField, DeviceState},
        exposition,
        http::{FetchFailure, bounded_body, client_for, http_url, redacted},
    },
    schedulers::Scheduler,
};

pub(crate) const SOURCE: &str = CounterSource::DcgmExporter.name();
/// Thirty times the page of eight GPUs with seven instances each.
const MAX_PAGE: usize = 16 << 20;

/// A client for one dcgm-exporter's page.
pub(crate) struct DcgmExporter {
    http: reqwest::Client,
    url: Url,
}

impl DcgmExporter {
    pub fn new(url: &str, patience: Duration) -> Result<Self> {
        let mut url = http_url("--dcgm-exporter", url)?;
        if url.path() == "/" {
            url.set_path("/metrics");
        }
        let http = client_for(&url)
            .timeout(patience)
            .no_proxy()
            .build()
            .map_err(|e| Error::io(SOURCE, e))?;
        Ok(Self { http, url })
    }

    /// Scrapes the page. The error names the URL, without its secrets.
    pub async fn read(&self) -> Result<Vec<Board>, String> {
        self.scrape()
            .await
            .map_err(|cause| format!("{}: {cause}", redacted(&self.url)))
    }

    async fn scrape(&self) -> Result<Vec<Board>, String> {
        let page = self.fetch_page().await.map_err(|e| e.to_string())?;
        let text = crate::text::decoded(&page[..]).map_err(|e| e.to_string())?;
        boards(&exposition::parse(&text, 0)?)
    }

    async fn fetch_page(&self) -> Result<Vec<u8>, FetchFailure> {
        let reply = self.http.get(self.url.clone()).send().await?;
        bounded_body(reply.error_for_status()?, MAX_PAGE).await
    }
}

fn boards(scrape: &[Series]) -> Result<Vec<Board>, String> {
    let is_dcgm = |series: &&Series| {
        series
            .name()
            .get(..8)
            .is_some_and(|start| start.eq_ignore_ascii_case("DCGM_FI_"))
    };
    let by_gpu = scrape
        .iter()
        .filter(is_dcgm)
        .filter_map(|series| Some((dcgm::device(series)?.uuid, series)))
        .into_group_map();
    if by_gpu.is_empty() {
        return Err("it has no DCGM_FI_ series with a UUID label; is this dcgm-exporter?".into());
    }
    Ok(by_gpu
        .into_iter()
        .map(|(uuid, series)| board(uuid, &series))
        .sorted_by_key(|board| (board.index, board.uuid.clone()))
        .collect())
}

/// Returns the highest value of a field in any of the series, or None if all are missing or blank.
fn highest(series: &[&Series], wanted: DcgmField) -> Option<f64> {
    series
        .iter()
        .filter_map(|series| dcgm::decode(series))
        .filter(|(field, _)| *field == wanted)
        .flat_map(|(_, samples)| samples)
        .map(|(_, value)| value)
        .reduce(f64::max)
}

/// Returns the GPU that these series of one scrape are all about.
pub(crate) fn board(uuid: &str, series: &[&Series]) -> Board {
    let label = |names: &[&str]| {
        series
            .iter()
            .find_map(|series| series.label(names))
            .unwrap_or("")
    };
    let mut by_instance = BTreeMap::<Option<u32>, Vec<&Series>>::new();
    for series in series {
        let id = dcgm::device(series).and_then(|device| device.instance);
        by_instance.entry(id).or_default().push(series);
    }
    let mig_enabled = by_instance.keys().any(Option::is_some) || has_mig_on_and_no_instance(series);
    if mig_enabled {
        // A series without an instance's id is about the parent GPU.
        by_instance.remove(&None);
    }
    Board {
        uuid: uuid.into(),
        index: label(&["gpu"]).parse().unwrap_or(0),
        // dcgm-exporter's `device` label is made from the index, and is not the minor number.
        minor: None,
        product: label(&["modelName"]).into(),
        driver: label(&["DCGM_FI_DRIVER_VERSION", "DCGM_FI_SYSTEM_DRIVER_VERSION"]).into(),
        mig_enabled,
        readings: board_readings(series),
        instances: by_instance
            .into_iter()
            .map(|(id, series)| instance(uuid, id, &series))
            .collect(),
        ..Board::default()
    }
}

/// Such a GPU has no MIG labels. A full list of fields without memory and utilisation gives it away.
fn has_mig_on_and_no_instance(series: &[&Series]) -> bool {
    let has = |field| highest(series, field).is_some();
    has(DcgmField::Board(BoardReading::Power))
        && has(DcgmField::Activity(Counter::Engine))
        && !has(DcgmField::MemoryUsed)
        && !has(DcgmField::Utilization)
}

fn board_readings(series: &[&Series]) -> BTreeMap<BoardReading, f64> {
    let mut readings = BTreeMap::new();
    for &(_, field, _) in dcgm::FIELDS {
        let DcgmField::Board(reading) = field else {
            continue;
        };
        // Under MIG, some versions report 0 for every reading of the board. Only traffic can truly be 0.
        let can_be_zero = matches!(
            reading,
            BoardReading::PcieTransmit | BoardReading::PcieReceive
        );
        if let Some(value) = highest(series, field)
            && (value > 0.0 || can_be_zero)
        {
            readings.insert(reading, value);
        }
    }
    readings
}

/// `id` is None for a whole GPU.
fn instance(uuid: &str, id: Option<u32>, series: &[&Series]) -> Instance {
    let state = DeviceState::new(id.is_some(), |field| highest(series, field));
    let mut instance = Instance {
        id,
        activity: state.activity,
        doubtful: state.profiler_is_dead,
        jobs: jobs(series, &state),
        ..Instance::default()
    };
    if id.is_some() {
        let profile = series
            .iter()
            .find_map(|series| dcgm::device(series)?.profile);
        instance.profile = profile.unwrap_or(UNKNOWN).into();
    } else {
        instance.profile = FULL.into();
        instance.uuids = vec![uuid.into()];
    }
    if reads_memory(&state) {
        instance.memory_used = state.memory_used;
        instance.memory_total = state.memory_total;
    }
    if state.activity.values().any(Option::is_some) {
        instance.activity_source = Some(CounterSource::DcgmExporter);
    }
    instance
}

/// Some versions report 0 for all memory under MIG, the total too.
fn reads_memory(state: &DeviceState) -> bool {
    state.memory_total != Some(0.0)
}

/// Returns the jobs that one device's series name, by id.
fn jobs(series: &[&Series], state: &DeviceState) -> Vec<JobOnInstance> {
    let by_job = series
        .iter()
        .filter_map(|series| Some((Scheduler::job_in_labels(series)?, *series)))
        .into_group_map();
    let mut jobs = Vec::new();
    for (name, of_job) in by_job {
        let mut job = JobOnInstance {
            name,
            ..JobOnInstance::default()
        };
        if reads_memory(state) {
            // Newer versions give each pod its own memory, and older ones repeat the device's.
            job.memory =
                highest(&of_job, DcgmField::MemoryUsed).filter(|bytes| state.could_hold(*bytes));
        }
        jobs.push(job);
    }
    jobs.sort_by(|one, other| one.name.id.cmp(&other.name.id));
    jobs
}
