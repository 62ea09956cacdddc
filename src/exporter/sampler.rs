//! Reads every source once per cycle, and joins what they say.

use std::{
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use super::{
    health::Health,
    ledger::{Complete, Ledger},
};
use crate::{
    error::Result,
    hardware::{Catalog, Clues, ProfileName, UNKNOWN},
    model::{
        counter::{Activity, Counter, CounterSource},
        doubt,
        snapshot::{self, Board, Instance, MIB, Snapshot},
    },
    schedulers::{
        attribution::{Allocation, Attributed, Attributor},
        kubernetes::{kubelet, process::is_known_by_uid},
    },
    telemetry::{
        Partial,
        dcgm::{self, DcgmSettings},
        dcgm_exporter::{self, DcgmExporter},
        nvml::{self, NvmlSettings},
        worker::Worker,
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

pub(crate) struct Sampler {
    catalog: Catalog,
    pub node: String,
    nvml: Worker<(), nvml::Found>,
    lost_gpus: Vec<u32>,
    /// Watching DCGM's profiling fields keeps users' profilers from starting.
    uses_dcgm: bool,
    /// False while dcgm-exporter stands in for an NVML that has never been there.
    expects_nvml: bool,
    dcgm: Worker<dcgm::ByModel, dcgm::DcgmReadings>,
    dcgm_exporter: Option<DcgmExporter>,
    kubelet_socket: Option<PathBuf>,
    jobs: Worker<(Vec<Board>, Vec<Allocation>), Attributed>,
    ledger: Ledger,
    pub health: Health,
    over_range: u64,
}

/// Whether DCGM could tell more of an instance than NVML has.
fn lacks_activity(instance: &Instance) -> bool {
    instance.activity_source != Some(CounterSource::Gpm)
}

fn take_activity(instance: &mut Instance, mut activity: Activity, source: CounterSource) {
    instance.doubtful |= doubt::profiler_is_dead(
        activity[Counter::Engine],
        instance.activity[Counter::Engine],
    );
    for counter in [Counter::Engine, Counter::Decoder] {
        activity[counter] = activity[counter].or(instance.activity[counter]);
    }
    (instance.activity, instance.activity_source) = (activity, Some(source));
}

/// A Kubernetes Service answers with any node's page, unless it is told otherwise.
fn of_this_node(scraped: Vec<Board>, local: &[Board]) -> Result<Vec<Board>, String> {
    if local.is_empty()
        || scraped
            .iter()
            .any(|other| local.iter().any(|board| board.uuid == other.uuid))
    {
        return Ok(scraped);
    }
    Err("it shows another node's GPUs; behind a Service, set internalTrafficPolicy to Local".into())
}

/// Fills what NVML left open. A GPU that NVML did not show is taken whole.
fn add_scraped(boards: &mut Vec<Board>, scraped: Vec<Board>) {
    for other in scraped {
        let Some(board) = boards.iter_mut().find(|board| board.uuid == other.uuid) else {
            boards.push(other);
            continue;
        };
        for theirs in other.instances {
            // After repartitioning, its page can still show an old instance under an id that was used again.
            let slices = |i: &Instance| ProfileName::parse(&i.profile).map(|name| name.slices);
            let same = |instance: &&mut Instance| {
                instance.id == theirs.id
                    && (slices(instance) == slices(&theirs) || theirs.profile == UNKNOWN)
            };
            let Some(instance) = board.instances.iter_mut().find(same) else {
                continue;
            };
            if lacks_activity(instance) && theirs.activity.is_known() {
                take_activity(instance, theirs.activity, CounterSource::DcgmExporter);
            }
            (instance.memory_used, instance.memory_total) = (
                instance.memory_used.or(theirs.memory_used),
                instance.memory_total.or(theirs.memory_total),
            );
            instance.jobs = theirs.jobs;
        }
    }
}

impl Sampler {
    pub fn new(settings: NodeSettings, catalog: Catalog) -> Result<Self> {
        let node = settings
            .name
            .unwrap_or_else(|| rustix::system::uname().nodename().to_string_lossy().into());
        let expects_nvml = settings.dcgm_exporter.is_none() || settings.nvml.library.is_some();
        let mut attributor =
            Attributor::new(settings.proc_root, node.clone(), settings.job_mapping_dirs);
        Ok(Self {
            catalog,
            node,

            nvml: Worker::spawn(move |requests| nvml::serve(&settings.nvml, &requests)),
            lost_gpus: Vec::new(),
            uses_dcgm: settings.uses_dcgm,
            expects_nvml,
            dcgm: Worker::spawn(move |requests| dcgm::serve(&settings.dcgm, &requests)),
            dcgm_exporter: settings
                .dcgm_exporter
                .map(|url| DcgmExporter::new(&url, SOURCE_TIMEOUT))
                .transpose()?,
            kubelet_socket: settings.kubelet_socket,
            jobs: Worker::spawn(move |requests| {
                for request in requests {
                    request.answer(|(boards, held)| {
                        let (value, fault) = attributor.attribute(boards, held);
                        Partial { value, fault }
                    });
                }
            }),
            ledger: Ledger::default(),
            health: Health::default(),
            over_range: 0,
        })
    }

    async fn read_devices(&mut self) -> Vec<Board> {
        let started = Instant::now();
        let Partial {
            value: nvml::Found { mut boards, lost },
            fault,
        } = self.nvml.ask((), SOURCE_TIMEOUT).await;
        self.lost_gpus = lost;
        self.expects_nvml |= !boards.is_empty();
        if self.expects_nvml {
            self.health.note("nvml", started, fault);
        }

        let started = Instant::now();
        if let Some(exporter) = &self.dcgm_exporter {
            let Partial { value, fault } = exporter
                .read()
                .await
                .and_then(|scraped| of_this_node(scraped, &boards))
                .into();
            self.health.note(dcgm_exporter::SOURCE, started, fault);
            add_scraped(&mut boards, value);
            return boards;
        }
        let mut wanted = dcgm::ByModel::new();
        for (board, instance) in snapshot::instances(&boards)
            .filter(|(_, instance)| self.uses_dcgm && lacks_activity(instance))
        {
            wanted
                .entry(board.product.clone())
                .or_default()
                .push((board.uuid.clone(), instance.id));
        }
        let read = if wanted.is_empty() {
            Partial::default()
        } else {
            self.dcgm.ask(wanted, SOURCE_TIMEOUT).await
        };
        match read {
            Partial {
                value: None,
                fault: None,
            } => self.health.forget("dcgm"),
            Partial { value, fault } => {
                self.health.note("dcgm", started, fault);
                for ((uuid, id), activity) in value.unwrap_or_default() {
                    let instances = boards
                        .iter_mut()
                        .filter(|board| board.uuid == uuid)
                        .flat_map(|board| &mut board.instances);
                    instances
                        .filter(|instance| instance.id == id)
                        .for_each(|instance| {
                            take_activity(instance, activity, CounterSource::Dcgm)
                        });
                }
            }
        }
        boards
    }

    /// Puts the catalog's names in place. NVML's name for a profile stands, since it beats any table.
    fn name(&mut self, board: &mut Board) {
        let first = board.instances.first();
        let memory_mib = first
            .filter(|i| i.id.is_none())
            .and_then(|i| i.memory_total)
            .map(|bytes| bytes / MIB);
        let clues = Clues {
            pci_id: board.pci_id,
            memory_mib,
            model: None,
        };
        let by_profile = first
            .and_then(|i| self.catalog.resolve(&board.product, &i.profile, clues).ok())
            .map(|(model, _)| model);
        let model = by_profile.or_else(|| self.catalog.model(&board.product, clues).ok());
        board.model = model.map_or_else(|| board.product.clone(), |model| model.to_string());
        let gpu = self.catalog.get(&board.model);
        for instance in board
            .instances
            .iter_mut()
            .filter(|instance| instance.uuids.is_empty())
        {
            if let Some(profile) = gpu.and_then(|gpu| gpu.resolve_profile(&instance.profile).ok()) {
                instance.profile = profile.name.to_string();
            }
        }
        self.over_range += doubt::mark_instances(board, gpu);
    }

    async fn pods(&mut self) -> Option<Vec<Allocation>> {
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

    pub async fn sample(&mut self) -> Snapshot {
        let mut boards = self.read_devices().await;
        boards.iter_mut().for_each(|board| self.name(board));
        let pods = self.pods().await;
        if pods.is_some() && self.expects_nvml {
            // The kubelet is fresher than dcgm-exporter's copy of it, where NVML gives the UUIDs to match by.
            let matchable = boards
                .iter_mut()
                .flat_map(|board| &mut board.instances)
                .filter(|instance| !instance.uuids.is_empty());
            matchable.for_each(|instance| instance.jobs.clear());
        }
        let pods_hidden = pods.is_none() && self.kubelet_socket.is_some();

        let started = Instant::now();
        let pods = if self.expects_nvml {
            pods.unwrap_or_default()
        } else {
            Vec::new()
        };
        let Partial {
            value: mut attributed,
            fault,
        } = self.jobs.ask((boards.clone(), pods), SOURCE_TIMEOUT).await;
        self.health.note("jobs", started, fault);
        if pods_hidden {
            // Otherwise a pod would come back under its UID, as a second job, whenever the kubelet restarts.
            for instance in attributed
                .boards
                .iter_mut()
                .flat_map(|board| &mut board.instances)
            {
                instance.jobs.retain(|job| !is_known_by_uid(&job.name));
            }
        }
        let mut snapshot = Snapshot {
            at: chrono::Utc::now().timestamp_millis(),
            node: self.node.clone(),
            boards: if attributed.boards.is_empty() {
                boards
            } else {
                attributed.boards
            },
            ended: Vec::new(),
            lost_gpus: self.lost_gpus.clone(),
            sources: self.health.sources.clone(),
            over_range: self.over_range,
            unmatched_devices: attributed.unmatched,
        };
        let mut failing = snapshot
            .sources
            .iter()
            .filter(|source| source.fault.is_some() && source.name != "dcgm")
            .map(|source| source.name);
        let complete = match (failing.next(), failing.next()) {
            (None, _) => Complete::Wholly,
            (Some("nvml"), None) => Complete::OnSoundGpus,
            _ => Complete::No,
        };
        self.ledger.update(&mut snapshot, complete);
        snapshot
    }
}
