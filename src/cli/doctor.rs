//! `migtune doctor`: what this node offers, what is missing, and how to fix it.
//!
//! The command judges one snapshot. It changes nothing on the node, and knows nothing of histories or advice.

use std::{io::ErrorKind, path::Path};

use clap::Args;
use itertools::Itertools;

use super::{
    flags::node::NodeFlags,
    inputs::CatalogFlag,
    output::{self, cell},
};
use crate::{
    error::Result,
    hardware::Catalog,
    model::{
        counter::Counter,
        display,
        snapshot::{Board, Instance, MIB, Snapshot, instances},
    },
    telemetry::{dcgm_exporter, nvml::DENIED},
};

#[derive(Args)]
pub(super) struct DoctorArguments {
    #[command(flatten)]
    catalog: CatalogFlag,
    #[command(flatten)]
    node: NodeFlags,
}

const USE_DCGM: &str =
    "systemctl start nvidia-dcgm    # or add: --dcgm-exporter http://localhost:9400";

/// What to do about a source's fault. Any source that is not named here maps devices to jobs.
fn fix_for_source(source: &str, fault: &str) -> &'static str {
    match source {
        "nvml" if fault.contains(DENIED) => {
            "run as root; make a container privileged, and mount /dev/nvidia-caps, as the chart's exporter.migMonitor does"
        }
        "nvml" if fault.contains("cannot start") => {
            "install NVIDIA's driver; in a container, set NVIDIA_VISIBLE_DEVICES=all and NVIDIA_DRIVER_CAPABILITIES=utility; \
             or add --nvml-library PATH or --dcgm-exporter URL"
        }
        "nvml" => "nvidia-smi -q; dmesg | grep Xid    # a lost GPU needs a reset or a reboot",
        "dcgm" if fault.contains("restart it") => "systemctl restart nvidia-dcgm",
        "dcgm" => USE_DCGM,
        dcgm_exporter::SOURCE => {
            "give --dcgm-exporter the address of this node's dcgm-exporter, usually http://localhost:9400"
        }
        "kubelet" => "run as root, and mount the folder /var/lib/kubelet/pod-resources",
        _ => "check that --job-mapping-dir and --proc-root can be read",
    }
}

/// Something that is missing on this node, and what to do about it.
struct NodeProblem {
    problem: String,
    fix: String,
}

/// A problem that any GPU may have.
struct GpuCheck<'a> {
    applies_to: &'a dyn Fn(&Board) -> bool,
    problem: &'static str,
    /// `{gpus}` stands for the indexes of the GPUs that have the problem.
    fix: &'static str,
}

impl GpuCheck<'_> {
    /// One problem that names every GPU which has it. None if no GPU has.
    fn run_on(&self, boards: &[Board]) -> Option<NodeProblem> {
        let affected = boards.iter().filter(|board| (self.applies_to)(board));
        let indexes = affected.map(|board| board.index).join(",");
        if indexes.is_empty() {
            return None;
        }
        Some(NodeProblem {
            problem: format!("GPU {indexes}: {}", self.problem),
            fix: self.fix.replace("{gpus}", &indexes),
        })
    }
}

fn lacks_sm_activity(board: &Board) -> bool {
    board
        .instances
        .iter()
        .any(|instance| instance.activity[Counter::Sm].is_none())
}

fn lacks_memory_reading(board: &Board) -> bool {
    board
        .instances
        .iter()
        .any(|instance| instance.memory_used.is_none())
}

fn has_doubtful_activity(board: &Board) -> bool {
    board.instances.iter().any(|instance| instance.doubtful)
}

fn has_memory_without_a_job(board: &Board) -> bool {
    board
        .instances
        .iter()
        .any(|instance| instance.holds_memory() && instance.jobs.is_empty())
}

/// Whether permission is denied to read any process's environment. A process that has ended meanwhile does not count.
fn has_unreadable_process(board: &Board, proc_root: &Path) -> bool {
    let mut processes = board
        .instances
        .iter()
        .flat_map(|instance| &instance.processes);
    processes.any(|process| {
        let environment = proc_root.join(format!("{}/environ", process.pid));
        std::fs::File::open(environment).is_err_and(|e| e.kind() == ErrorKind::PermissionDenied)
    })
}

fn gpu_problems(boards: &[Board], catalog: &Catalog, flags: &NodeFlags) -> Vec<NodeProblem> {
    let sm_activity = if flags.dcgm_exporter.is_some() {
        GpuCheck {
            applies_to: &lacks_sm_activity,
            problem: "dcgm-exporter does not publish SM activity, so advice will be more cautious",
            fix: "add to dcgm-exporter's list of counters (-f FILE):  DCGM_FI_PROF_SM_ACTIVE, gauge, SM activity",
        }
    } else {
        GpuCheck {
            applies_to: &lacks_sm_activity,
            problem: "no SM activity, which needs GPM (Hopper and later) or DCGM",
            fix: USE_DCGM,
        }
    };
    let checks = [
        GpuCheck {
            applies_to: &|board| board.mig_enabled && board.instances.is_empty(),
            problem: "MIG is on with no instance, so nothing can run",
            fix: "nvidia-smi mig -i {gpus} -cgi 0 -C",
        },
        GpuCheck {
            applies_to: &|board| board.mig_enabled && catalog.get(&board.model).is_none(),
            problem: "the catalog does not have this model",
            fix: "add --catalog FILE (docs/hardware.md)",
        },
        sm_activity,
        GpuCheck {
            applies_to: &lacks_memory_reading,
            problem: "no memory reading, so no job there can be shrunk",
            fix: "give migtune NVML (--nvml-library PATH), and try --no-gpm",
        },
        GpuCheck {
            applies_to: &has_doubtful_activity,
            problem: "activity may read too low (mixed sizes on an A100 or A30, or a dead profiler), and will not shrink a job",
            fix: "cut the GPU into instances of one size; if all read 0, restart DCGM",
        },
        GpuCheck {
            applies_to: &has_memory_without_a_job,
            problem: "memory is in use, but no job is visible",
            fix: "share the host's PIDs: `hostPID: true` in Kubernetes, `--pid=host` in Docker",
        },
        GpuCheck {
            applies_to: &|board| has_unreadable_process(board, &flags.proc_root),
            problem: "jobs' names and targets cannot be read",
            fix: "AmbientCapabilities=CAP_SYS_PTRACE CAP_DAC_READ_SEARCH    # in the systemd unit, or run as root",
        },
    ];
    checks
        .iter()
        .filter_map(|check| check.run_on(boards))
        .collect()
}

/// The problems of the sources, then of the GPUs, and then of the scheduler.
fn problems(snapshot: &Snapshot, catalog: &Catalog, flags: &NodeFlags) -> Vec<NodeProblem> {
    let mut problems = Vec::new();
    for source in &snapshot.sources {
        if let Some(fault) = &source.fault {
            problems.push(NodeProblem {
                problem: format!("{}: {fault}", source.name),
                fix: fix_for_source(source.name, fault).into(),
            });
        }
    }
    problems.extend(gpu_problems(&snapshot.boards, catalog, flags));
    if !snapshot.unmatched_devices.is_empty() {
        let devices = snapshot.unmatched_devices.join(", ");
        problems.push(NodeProblem {
            problem: format!(
                "a scheduler names devices that this node lacks: {}",
                devices.escape_debug()
            ),
            fix: "restart the device plugin, or remove stale mapping files".into(),
        });
    }
    problems
}

fn instance_row(board: &Board, instance: &Instance) -> [String; 8] {
    let mebibytes = |bytes| cell(bytes, |bytes: f64| format!("{:.0}", bytes / MIB));
    let names = instance.jobs.iter().map(|job| &job.name);
    let jobs = names
        .map(|name| format!("{} ({} {})", name.workload, name.scheduler, name.id))
        .join(", ");
    [
        format!("{} {}", board.index, board.model),
        cell(instance.id, |id| id.to_string()),
        instance.profile.clone(),
        format!(
            "{} / {}",
            mebibytes(instance.memory_used),
            mebibytes(instance.memory_total)
        ),
        cell(instance.activity[Counter::Sm], output::percent),
        cell(instance.activity[Counter::Engine], output::percent),
        cell(instance.activity_source, |source| source.name().into()),
        jobs,
    ]
}

fn instance_table(boards: &[Board]) -> String {
    let header = [
        "GPU",
        "INSTANCE",
        "PROFILE",
        "MEMORY (MiB)",
        "SM",
        "ENGINE",
        "SOURCE",
        "JOBS",
    ];
    let rows = instances(boards).map(|(board, instance)| instance_row(board, instance));
    output::table(header, rows)
}

/// `nvml ok, dcgm FAILING`
fn sources_in_words(snapshot: &Snapshot) -> String {
    let mut sources = snapshot.sources.iter().map(|source| match source.fault {
        None => format!("{} ok", source.name),
        Some(_) => format!("{} FAILING", source.name),
    });
    sources.join(", ")
}

pub(super) async fn run(arguments: DoctorArguments) -> Result<()> {
    let catalog = arguments.catalog.load()?;
    let mut sampler = arguments.node.sampler(&catalog)?;
    sampler.health.quiet = true;
    let mut snapshot = sampler.sample().await;
    let has_dcgm_failed = snapshot
        .sources
        .iter()
        .any(|source| source.name == "dcgm" && source.fault.is_some());
    if has_dcgm_failed {
        // A new watch has no values until its first interval has passed.
        tokio::time::sleep(arguments.node.interval).await;
        snapshot = sampler.sample().await;
    }
    let problems = problems(&snapshot, &catalog, &arguments.node);
    output::print(|out| {
        let gpus = display::show_count(snapshot.boards.len(), "GPU");
        let sources = sources_in_words(&snapshot);
        writeln!(out, "Node {}: {gpus}. Sources: {sources}.\n", snapshot.node)?;
        if !snapshot.boards.is_empty() {
            writeln!(out, "{}\n", instance_table(&snapshot.boards))?;
        }
        if problems.is_empty() {
            writeln!(out, "Nothing is missing.")?;
        }
        for NodeProblem { problem, fix } in &problems {
            writeln!(out, "Problem: {problem}\n    Fix: {fix}")?;
        }
        Ok(())
    })
}
