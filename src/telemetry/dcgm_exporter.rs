//! GPUs, activity and jobs from a scrape of dcgm-exporter. It needs no NVML.

use std::time::Duration;

use itertools::Itertools;
use url::Url;

use crate::{
    error::{Error, Result},
    hardware::{FULL, UNKNOWN},
    model::{
        counter::{Counter, CounterSource},
        snapshot::{Board, BoardReading, Instance, Job},
        workload::JobName,
    },
    prometheus::{
        Series,
        dcgm::{self, DeviceState, Meaning},
        exposition,
        http::{Failure, bounded_body, client_for, http_url, redacted},
    },
    schedulers::Scheduler,
};

pub(crate) const SOURCE: &str = CounterSource::DcgmExporter.name();
/// Thirty times the page of eight GPUs with seven instances each.
const MAX_PAGE: usize = 16 << 20;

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

    pub async fn read(&self) -> Result<Vec<Board>, String> {
        let fetch = async {
            bounded_body(
                self.http
                    .get(self.url.clone())
                    .send()
                    .await?
                    .error_for_status()?,
                MAX_PAGE,
            )
            .await
        };
        let page = fetch.await.map_err(|e: Failure| e.to_string());
        let text = page.and_then(|page| crate::text::decoded(&page[..]).map_err(|e| e.to_string()));
        let boards = text.and_then(|text| boards(&exposition::parse(&text, 0)?));
        boards.map_err(|cause| format!("{}: {cause}", redacted(&self.url)))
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

fn value(series: &[&Series], wanted: Meaning) -> Option<f64> {
    let decoded = series
        .iter()
        .filter_map(|series| dcgm::decode(series))
        .filter(|(meaning, _)| *meaning == wanted);
    decoded
        .flat_map(|(_, samples)| samples)
        .map(|(_, value)| value)
        .reduce(f64::max)
}

pub(crate) fn board(uuid: &str, series: &[&Series]) -> Board {
    let label = |names: &[&str]| {
        series
            .iter()
            .find_map(|series| series.label(names))
            .unwrap_or("")
    };
    let mut by_instance = series
        .iter()
        .copied()
        .into_group_map_by(|series| dcgm::device(series).and_then(|device| device.instance));
    // With MIG on and no instance there are no MIG labels. A full list of fields without memory gives it away.
    let lacks = |meaning| value(series, meaning).is_none();
    let emptied = !lacks(Meaning::Board(BoardReading::Power))
        && !lacks(Meaning::Activity(Counter::Engine))
        && lacks(Meaning::MemoryUsed)
        && lacks(Meaning::Utilization);
    let mig_enabled = emptied || by_instance.keys().any(Option::is_some);
    if mig_enabled {
        by_instance.remove(&None);
    }
    let readings = dcgm::FIELDS.iter().filter_map(|(_, meaning, _)| {
        let Meaning::Board(reading) = meaning else {
            return None;
        };
        // Under MIG, some versions report 0 for every reading of the board.
        let is_traffic = matches!(
            reading,
            BoardReading::PcieTransmit | BoardReading::PcieReceive
        );
        Some((
            *reading,
            value(series, *meaning).filter(|value| *value > 0.0 || is_traffic)?,
        ))
    });
    Board {
        uuid: uuid.into(),
        index: label(&["gpu"]).parse().unwrap_or(0),
        // Its `device` label is made from the index, and is not the minor number.
        minor: None,
        product: label(&["modelName"]).into(),
        driver: label(&["DCGM_FI_DRIVER_VERSION", "DCGM_FI_SYSTEM_DRIVER_VERSION"]).into(),
        mig_enabled,
        readings: readings.collect(),
        instances: by_instance
            .into_iter()
            .map(|(id, series)| instance(uuid, id, &series))
            .sorted_by_key(|i| i.id)
            .collect(),
        ..Board::default()
    }
}

fn instance(uuid: &str, id: Option<u32>, series: &[&Series]) -> Instance {
    let profile = series
        .iter()
        .find_map(|series| dcgm::device(series)?.profile);
    let state = DeviceState::new(id.is_some(), |meaning| value(series, meaning));
    // Some versions report 0 for all memory under MIG.
    let memory_is_read = state.memory_total != Some(0.0);
    let by_job = series
        .iter()
        .filter_map(|series| Some((Scheduler::job_in_labels(series)?, *series)))
        .into_group_map();
    // Newer versions give each pod its own memory, and older ones repeat the device's.
    let job = |(name, of_job): (JobName, Vec<&Series>)| {
        let memory = if memory_is_read {
            value(&of_job, Meaning::MemoryUsed)
        } else {
            None
        };
        Job {
            name,
            memory: memory.filter(|bytes| state.could_hold(*bytes)),
            ..Job::default()
        }
    };
    Instance {
        id,
        profile: if id.is_some() {
            profile.unwrap_or(UNKNOWN)
        } else {
            FULL
        }
        .into(),
        uuids: if id.is_some() {
            Vec::new()
        } else {
            vec![uuid.into()]
        },
        memory_used: if memory_is_read {
            state.memory_used
        } else {
            None
        },
        memory_total: if memory_is_read {
            state.memory_total
        } else {
            None
        },
        activity: state.activity,
        activity_source: state
            .activity
            .values()
            .any(Option::is_some)
            .then_some(CounterSource::DcgmExporter),
        doubtful: state.profiler_is_dead,
        jobs: by_job
            .into_iter()
            .map(job)
            .sorted_by(|a, b| a.name.id.cmp(&b.name.id))
            .collect(),
        ..Instance::default()
    }
}
