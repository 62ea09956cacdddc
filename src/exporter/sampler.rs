//! Reads every source once per cycle, and joins what they say.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use clap::Args;

use super::{health::Health, ledger::Ledger};
use crate::{
    error::Result,
    formats::units,
    hardware::{Catalog, Clues, ProfileName, UNKNOWN},
    model::{
        doubt,
        snapshot::{Activity, Board, Counter, Instance, MIB, Snapshot},
        workload::KUBERNETES,
    },
    schedulers::{
        attribution::{Allocation, Attributed, Attributor},
        kubernetes::kubelet,
    },
    telemetry::{
        Partial, dcgm,
        dcgm_exporter::{self, DcgmExporter},
        nvml,
        worker::Worker,
    },
};

#[derive(Args, Clone)]
#[command(next_help_heading = "This node")]
pub(crate) struct NodeFlags {
    /// How often to read the GPUs
    #[arg(long, value_name = "DURATION", env = "MIGTUNE_INTERVAL", default_value = "5s", value_parser = units::interval)]
    pub interval: Duration,
    /// How long a source may take before it counts as down
    #[arg(long, value_name = "DURATION", env = "MIGTUNE_SOURCE_TIMEOUT", default_value = "10s", value_parser = units::interval)]
    source_timeout: Duration,
    /// The NVML library [default: libnvidia-ml.so.1]
    #[arg(long, value_name = "PATH", env = "MIGTUNE_NVML_LIBRARY")]
    pub nvml_library: Option<OsString>,
    /// Keep NVML open between cycles. Cheaper without persistence mode, but it blocks GPU resets
    #[arg(long, env = "MIGTUNE_KEEP_NVML_OPEN")]
    keep_nvml_open: bool,
    /// Do not read activity through GPM
    #[arg(long, env = "MIGTUNE_NO_GPM")]
    no_gpm: bool,
    /// Read activity from this dcgm-exporter. It also works with no NVML at all
    #[arg(long, value_name = "URL", env = "MIGTUNE_DCGM_EXPORTER", hide_env_values = true)]
    pub dcgm_exporter: Option<String>,
    /// nv-hostengine's host, host:port or socket [default: this host, if libdcgm is installed]
    #[arg(long, value_name = "ADDR", env = "MIGTUNE_DCGM_HOST", conflicts_with = "dcgm_exporter")]
    dcgm_host: Option<String>,
    /// The DCGM library [default: libdcgm.so.4 or .3]
    #[arg(long, value_name = "PATH", env = "MIGTUNE_DCGM_LIBRARY", conflicts_with = "dcgm_exporter")]
    dcgm_library: Option<OsString>,
    /// The kubelet's pod-resources socket [default: the usual one, if it exists]
    #[arg(long, value_name = "PATH", env = "MIGTUNE_KUBELET_SOCKET")]
    kubelet_socket: Option<PathBuf>,
    /// A folder in which a Slurm prolog notes each device's job, in dcgm-exporter's or jobstats' format
    #[arg(long, value_name = "DIR", env = "MIGTUNE_JOB_MAPPING_DIR", value_delimiter = ',')]
    job_mapping_dir: Vec<PathBuf>,
    /// Where the host's processes are listed
    #[arg(long, value_name = "DIR", env = "MIGTUNE_PROC_ROOT", default_value = "/proc")]
    pub proc_root: PathBuf,
    /// This node's name [default: its host name]
    #[arg(long, value_name = "NAME", env = "MIGTUNE_NODE_NAME")]
    node_name: Option<String>,
}

pub(crate) struct Sampler {
    catalog: Catalog,
    pub node: String,
    patience: Duration,
    nvml: Worker<(), Vec<Board>>,
    /// False while dcgm-exporter stands in for an NVML that has never been there.
    expects_nvml: bool,
    dcgm: Worker<Vec<dcgm::Wanted>, dcgm::Readings>,
    dcgm_exporter: Option<DcgmExporter>,
    kubelet_socket: Option<PathBuf>,
    jobs: Worker<(Vec<Board>, Vec<Allocation>), Attributed>,
    ledger: Ledger,
    pub health: Health,
    over_range: u64,
}

/// Whether DCGM could tell more of an instance than NVML has.
fn lacks_activity(instance: &Instance) -> bool {
    instance.activity_source != Some("gpm")
}

fn take_activity(instance: &mut Instance, mut activity: Activity, source: &'static str) {
    instance.doubtful |= doubt::profiler_is_dead(activity[Counter::Engine], instance.activity[Counter::Engine]);
    for counter in [Counter::Engine, Counter::Decoder] {
        activity[counter] = activity[counter].or(instance.activity[counter]);
    }
    (instance.activity, instance.activity_source) = (activity, Some(source));
}

/// A Kubernetes Service answers with any node's page, unless it is told otherwise.
fn of_this_node(scraped: Vec<Board>, own: &[Board]) -> Result<Vec<Board>, String> {
    if own.is_empty() || scraped.iter().any(|other| own.iter().any(|board| board.uuid == other.uuid)) {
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
            let same = |own: &&mut Instance| {
                own.id == theirs.id && (slices(own) == slices(&theirs) || theirs.profile == UNKNOWN)
            };
            let Some(own) = board.instances.iter_mut().find(same) else { continue };
            if lacks_activity(own) && theirs.activity.is_known() {
                take_activity(own, theirs.activity, dcgm_exporter::SOURCE);
            }
            (own.memory_used, own.memory_total) =
                (own.memory_used.or(theirs.memory_used), own.memory_total.or(theirs.memory_total));
            own.jobs = theirs.jobs;
        }
    }
}

impl Sampler {
    pub fn new(flags: &NodeFlags, catalog: Catalog) -> Result<Self> {
        let flags = flags.clone();
        let node = flags.node_name.unwrap_or_else(|| rustix::system::uname().nodename().to_string_lossy().into());
        let expects_nvml = flags.dcgm_exporter.is_none() || flags.nvml_library.is_some();
        let library = flags.nvml_library.unwrap_or_else(|| "libnvidia-ml.so.1".into());
        let for_nvml = nvml::Settings { library, gpm: !flags.no_gpm, keep_open: flags.keep_nvml_open };
        let for_dcgm =
            dcgm::Settings { library: flags.dcgm_library, address: flags.dcgm_host, interval: flags.interval };
        let mut attributor = Attributor::new(flags.proc_root, node.clone(), flags.job_mapping_dir);
        Ok(Self {
            catalog,
            node,
            patience: flags.source_timeout,
            nvml: Worker::spawn(move |requests| nvml::serve(&for_nvml, &requests)),
            expects_nvml,
            dcgm: Worker::spawn(move |requests| dcgm::serve(&for_dcgm, &requests)),
            dcgm_exporter: flags.dcgm_exporter.map(|url| DcgmExporter::new(&url, flags.source_timeout)).transpose()?,
            kubelet_socket: flags.kubelet_socket,
            jobs: Worker::spawn(move |requests| {
                requests.iter().for_each(|request| request.answer(|(boards, held)| attributor.attribute(boards, held)));
            }),
            ledger: Ledger::default(),
            health: Health::default(),
            over_range: 0,
        })
    }

    async fn read_devices(&mut self) -> Vec<Board> {
        let started = Instant::now();
        let Partial { value: mut boards, fault } = self.nvml.ask((), self.patience).await;
        self.expects_nvml |= !boards.is_empty();
        if self.expects_nvml {
            self.health.note("nvml", started, fault);
        }

        let started = Instant::now();
        if let Some(exporter) = &self.dcgm_exporter {
            let Partial { value, fault } =
                exporter.read().await.and_then(|scraped| of_this_node(scraped, &boards)).into();
            self.health.note(dcgm_exporter::SOURCE, started, fault);
            add_scraped(&mut boards, value);
            return boards;
        }
        let instances = boards.iter().flat_map(|board| board.instances.iter().map(move |instance| (board, instance)));
        let wanted: Vec<_> =
            instances.filter(|(_, i)| lacks_activity(i)).map(|(board, i)| (board.uuid.clone(), i.id)).collect();
        let read = if wanted.is_empty() { Partial::default() } else { self.dcgm.ask(wanted, self.patience).await };
        match read {
            Partial { value: None, fault: None } => self.health.forget("dcgm"),
            Partial { value, fault } => {
                self.health.note("dcgm", started, fault);
                for ((uuid, id), activity) in value.unwrap_or_default() {
                    let instances =
                        boards.iter_mut().filter(|board| board.uuid == uuid).flat_map(|board| &mut board.instances);
                    instances
                        .filter(|instance| instance.id == id)
                        .for_each(|instance| take_activity(instance, activity, "dcgm"));
                }
            }
        }
        boards
    }

    /// Puts the catalog's names in place. NVML's name for a profile stands, since it beats any table.
    fn name(&mut self, board: &mut Board) {
        let first = board.instances.first();
        let memory_mib = first.filter(|i| i.id.is_none()).and_then(|i| i.memory_total).map(|bytes| bytes / MIB);
        let clues = Clues { pci_id: board.pci_id, memory_mib, model: None };
        let by_profile =
            first.and_then(|i| self.catalog.resolve(&board.product, &i.profile, clues).ok()).map(|(model, _)| model);
        let model = by_profile.or_else(|| self.catalog.model(&board.product, clues).ok());
        board.model = model.map_or_else(|| board.product.clone(), |model| model.to_string());
        let gpu = self.catalog.get(&board.model);
        for instance in board.instances.iter_mut().filter(|instance| instance.uuids.is_empty()) {
            if let Some(profile) = gpu.and_then(|gpu| gpu.resolve_profile(&instance.profile).ok()) {
                instance.profile = profile.name.to_string();
            }
        }
        self.over_range += doubt::judge(board, gpu.is_none_or(|gpu| gpu.ampere));
    }

    async fn pods(&mut self) -> Option<Vec<Allocation>> {
        let usual = Path::new(kubelet::USUAL_SOCKET);
        if self.kubelet_socket.is_none() && usual.exists() {
            self.kubelet_socket = Some(usual.into());
        }
        let started = Instant::now();
        let found = kubelet::allocations(self.kubelet_socket.as_ref()?, self.patience).await;
        self.health.note("kubelet", started, found.as_ref().err().cloned());
        found.ok()
    }

    pub async fn sample(&mut self) -> Snapshot {
        let mut boards = self.read_devices().await;
        boards.iter_mut().for_each(|board| self.name(board));
        let pods = self.pods().await;
        if pods.is_some() && self.expects_nvml {
            // The kubelet is fresher than dcgm-exporter's copy of it, where NVML gives the UUIDs to match by.
            let matchable =
                boards.iter_mut().flat_map(|board| &mut board.instances).filter(|instance| !instance.uuids.is_empty());
            matchable.for_each(|instance| instance.jobs.clear());
        }
        let pods_hidden = pods.is_none() && self.kubelet_socket.is_some();

        let started = Instant::now();
        let pods = pods.filter(|_| self.expects_nvml).unwrap_or_default();
        let Partial { value: mut attributed, fault } = self.jobs.ask((boards.clone(), pods), self.patience).await;
        self.health.note("jobs", started, fault);
        for instance in attributed.boards.iter_mut().flat_map(|board| &mut board.instances).filter(|_| pods_hidden) {
            // Otherwise a pod would come back under its UID, as a second job, whenever the kubelet restarts.
            instance.jobs.retain(|job| job.name.scheduler != KUBERNETES || job.name.id.contains('/'));
        }
        let mut snapshot = Snapshot {
            at: chrono::Utc::now().timestamp_millis(),
            node: self.node.clone(),
            boards: if attributed.boards.is_empty() { boards } else { attributed.boards },
            ended: Vec::new(),
            sources: self.health.sources.clone(),
            over_range: self.over_range,
            unmatched_devices: attributed.unmatched,
        };
        let complete = snapshot.sources.iter().all(|source| source.fault.is_none() || source.name == "dcgm");
        self.ledger.update(&mut snapshot, complete);
        snapshot
    }
}
