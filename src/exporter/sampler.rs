//! Reads every source once per cycle, and makes one snapshot of what they say. It must not know the names of metrics.

use std::{
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use itertools::Itertools;

use super::{
    health::SourceHealth,
    joining,
    ledger::{JobCoverage, JobLedger},
};
use crate::{
    error::Result,
    hardware::Catalog,
    model::{
        doubt,
        snapshot::{Board, Instance, Snapshot, SourceStatus},
    },
    schedulers::{
        attribution::{Allocation, AttributedBoards, Attributor},
        kubernetes::{kubelet, process::is_known_by_uid},
    },
    telemetry::{
        PartialRead,
        dcgm::{self, DcgmReadings, DcgmSettings, DevicesByProduct},
        dcgm_exporter::{self, DcgmExporter},
        nvml::{self, NvmlGpus, NvmlSettings},
        worker::{Worker, WorkerQuestions},
    },
};

/// A source that takes longer than this counts as down.
const SOURCE_TIMEOUT: Duration = Duration::from_secs(10);

/// Where a node's sources are.
pub(crate) struct NodeSettings {
    /// None for the host name.
    pub name: Option<String>,
    pub nvml: NvmlSettings,
    pub dcgm: DcgmSettings,
    pub uses_dcgm: bool,
    pub dcgm_exporter: Option<String>,
    pub kubelet_socket: Option<PathBuf>,
    pub job_mapping_dirs: Vec<PathBuf>,
    pub proc_root: PathBuf,
}

/// The devices whose jobs are to be found, and the devices that the kubelet has given to pods.
struct AttributionQuestion {
    boards: Vec<Board>,
    pods: Vec<Allocation>,
}

/// One node's sources, and what is kept of them from cycle to cycle.
pub(crate) struct Sampler {
    catalog: Catalog,
    pub node: String,
    nvml: Worker<(), NvmlGpus>,
    /// False while dcgm-exporter stands in for an NVML that has never been there.
    expects_nvml: bool,
    /// DCGM can be turned off, because watching its profiling fields keeps users' profilers from starting.
    uses_dcgm: bool,
    dcgm: Worker<DevicesByProduct, DcgmReadings>,
    dcgm_exporter: Option<DcgmExporter>,
    kubelet_socket: Option<PathBuf>,
    jobs: Worker<AttributionQuestion, AttributedBoards>,
    ledger: JobLedger,
    pub health: SourceHealth,
    /// The activity readings above 1 since the start.
    over_range: u64,
}

impl Sampler {
    pub fn new(settings: NodeSettings, catalog: Catalog) -> Result<Self> {
        let node = settings
            .name
            .unwrap_or_else(|| rustix::system::uname().nodename().to_string_lossy().into());
        let expects_nvml = settings.dcgm_exporter.is_none() || settings.nvml.library.is_some();
        let attributor =
            Attributor::new(settings.proc_root, node.clone(), settings.job_mapping_dirs);
        let dcgm_exporter = match settings.dcgm_exporter {
            Some(url) => Some(DcgmExporter::new(&url, SOURCE_TIMEOUT)?),
            None => None,
        };
        Ok(Self {
            catalog,
            node,
            nvml: Worker::spawn(move |questions| nvml::serve(&settings.nvml, &questions)),
            expects_nvml,
            uses_dcgm: settings.uses_dcgm,
            dcgm: Worker::spawn(move |questions| dcgm::serve(&settings.dcgm, &questions)),
            dcgm_exporter,
            kubelet_socket: settings.kubelet_socket,
            jobs: Worker::spawn(move |questions| serve_attribution(attributor, questions)),
            ledger: JobLedger::default(),
            health: SourceHealth::default(),
            over_range: 0,
        })
    }

    pub async fn sample(&mut self) -> Snapshot {
        let NvmlGpus { mut boards, lost } = self.read_nvml().await;
        if self.dcgm_exporter.is_some() {
            self.add_from_dcgm_exporter(&mut boards).await;
        } else if self.uses_dcgm {
            self.add_from_dcgm(&mut boards).await;
        }
        for board in &mut boards {
            joining::name_by_catalog(board, &self.catalog);
            self.over_range += doubt::mark_instances(board, self.catalog.get(&board.model));
        }
        let attributed = self.find_jobs(boards).await;
        let mut snapshot = Snapshot {
            at: chrono::Utc::now().timestamp_millis(),
            node: self.node.clone(),
            boards: attributed.boards,
            ended: Vec::new(),
            lost_gpus: lost,
            sources: self.health.sources.clone(),
            over_range: self.over_range,
            unmatched_devices: attributed.unmatched,
        };
        let coverage = job_coverage(&snapshot.sources);
        self.ledger.update(&mut snapshot, coverage);
        snapshot
    }

    async fn read_nvml(&mut self) -> NvmlGpus {
        let started = Instant::now();
        let read = self.nvml.ask((), SOURCE_TIMEOUT).await;
        self.expects_nvml |= !read.value.boards.is_empty();
        if self.expects_nvml {
            self.health.note("nvml", started, read.fault);
        }
        read.value
    }

    async fn add_from_dcgm_exporter(&mut self, boards: &mut Vec<Board>) {
        let Some(exporter) = &self.dcgm_exporter else {
            return;
        };
        let started = Instant::now();
        let scraped = exporter.read().await;
        let read = PartialRead::from(scraped.and_then(|gpus| joining::of_this_node(gpus, boards)));
        self.health.note(dcgm_exporter::SOURCE, started, read.fault);
        joining::add_scraped(boards, read.value);
    }

    /// DCGM counts as a source only while some device needs it, and there is a libdcgm or one was asked for.
    async fn add_from_dcgm(&mut self, boards: &mut [Board]) {
        let started = Instant::now();
        let wanted = joining::wanted_from_dcgm(boards);
        if wanted.is_empty() {
            self.health.forget("dcgm");
            return;
        }
        let read = self.dcgm.ask(wanted, SOURCE_TIMEOUT).await;
        if read.value.is_none() && read.fault.is_none() {
            self.health.forget("dcgm");
            return;
        }
        self.health.note("dcgm", started, read.fault);
        for reading in read.value.unwrap_or_default() {
            joining::add_dcgm_reading(boards, &reading);
        }
    }

    /// Returns the devices that pods hold, or None if there is no kubelet or it failed.
    async fn read_kubelet(&mut self) -> Option<Vec<Allocation>> {
        let usual = Path::new(kubelet::USUAL_SOCKET);
        if self.kubelet_socket.is_none() && usual.exists() {
            self.kubelet_socket = Some(usual.into());
        }
        let started = Instant::now();
        let found = kubelet::allocations(self.kubelet_socket.as_ref()?, SOURCE_TIMEOUT).await;
        self.health
            .note("kubelet", started, found.as_ref().err().cloned());
        found.ok()
    }

    /// Returns the boards with their jobs. If the search for jobs fails, the boards come back without the new ones.
    async fn find_jobs(&mut self, mut boards: Vec<Board>) -> AttributedBoards {
        let from_kubelet = self.read_kubelet().await;
        let kubelet_is_down = from_kubelet.is_none() && self.kubelet_socket.is_some();
        let mut pods = Vec::new();
        // The kubelet is fresher than dcgm-exporter's copy of it, but only NVML gives the UUIDs to match its pods by.
        if self.expects_nvml
            && let Some(allocations) = from_kubelet
        {
            pods = allocations;
            for instance in instances_mut(&mut boards) {
                if !instance.uuids.is_empty() {
                    instance.jobs.clear();
                }
            }
        }

        let started = Instant::now();
        let question = AttributionQuestion {
            boards: boards.clone(),
            pods,
        };
        let read = self.jobs.ask(question, SOURCE_TIMEOUT).await;
        self.health.note("jobs", started, read.fault);
        let mut attributed = read.value;
        if attributed.boards.is_empty() {
            attributed.boards = boards;
        } else if kubelet_is_down {
            // Otherwise a pod would come back under its UID, as a second job, whenever the kubelet restarts.
            for instance in instances_mut(&mut attributed.boards) {
                instance.jobs.retain(|job| !is_known_by_uid(&job.name));
            }
        }
        attributed
    }
}

fn instances_mut(boards: &mut [Board]) -> impl Iterator<Item = &mut Instance> {
    boards.iter_mut().flat_map(|board| &mut board.instances)
}

fn serve_attribution(
    mut attributor: Attributor,
    questions: WorkerQuestions<AttributionQuestion, AttributedBoards>,
) {
    for question in questions {
        question.answer(|AttributionQuestion { boards, pods }| {
            let round = attributor.attribute(boards, pods);
            PartialRead {
                value: round.attributed,
                fault: round.mapping_fault,
            }
        });
    }
}

/// Any source that fails may hide jobs, apart from DCGM, which reads only activity.
fn job_coverage(sources: &[SourceStatus]) -> JobCoverage {
    let failing = sources
        .iter()
        .filter(|source| source.fault.is_some() && source.name != "dcgm")
        .map(|source| source.name)
        .collect_vec();
    match failing[..] {
        [] => JobCoverage::AllGpus,
        ["nvml"] => JobCoverage::SoundGpus,
        _ => JobCoverage::Nowhere,
    }
}
