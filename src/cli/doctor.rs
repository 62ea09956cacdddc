//! `migtune doctor`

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
        snapshot::{Board, Instance, MIB, Snapshot},
    },
    telemetry::{dcgm_exporter, nvml::DENIED},
};

#[derive(Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    catalog: CatalogFlag,
    #[command(flatten)]
    node: NodeFlags,
}

const USE_DCGM: &str =
    "systemctl start nvidia-dcgm    # or add: --dcgm-exporter http://localhost:9400";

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

/// What is missing, each with its fix.
fn findings(snapshot: &Snapshot, catalog: &Catalog, flags: &NodeFlags) -> Vec<(String, String)> {
    let mut found = Vec::new();
    for source in &snapshot.sources {
        found.extend(source.fault.as_ref().map(|fault| {
            (
                format!("{}: {fault}", source.name),
                fix_for_source(source.name, fault).into(),
            )
        }));
    }
    let mut check = |applies: &dyn Fn(&Board) -> bool, problem: &str, fix: &str| {
        let indexes = snapshot
            .boards
            .iter()
            .filter(|board| applies(board))
            .map(|board| board.index)
            .join(",");
        if !indexes.is_empty() {
            found.push((
                format!("GPU {indexes}: {problem}"),
                fix.replace("{gpus}", &indexes),
            ));
        }
    };
    let any = |board: &Board, test: &dyn Fn(&Instance) -> bool| board.instances.iter().any(test);
    let lacks_sm = |instance: &Instance| instance.activity[Counter::Sm].is_none();
    check(
        &|b| b.mig_enabled && b.instances.is_empty(),
        "MIG is on with no instance, so nothing can run",
        "nvidia-smi mig -i {gpus} -cgi 0 -C",
    );
    check(
        &|b| b.mig_enabled && catalog.get(&b.model).is_none(),
        "the catalog does not have this model",
        "add --catalog FILE (docs/hardware.md)",
    );
    if flags.dcgm_exporter.is_some() {
        let line = "add to dcgm-exporter's list of counters (-f FILE):  DCGM_FI_PROF_SM_ACTIVE, gauge, SM activity";
        check(
            &|b| any(b, &lacks_sm),
            "dcgm-exporter does not publish SM activity, so advice will be more cautious",
            line,
        );
    } else {
        check(
            &|b| any(b, &lacks_sm),
            "no SM activity, which needs GPM (Hopper and later) or DCGM",
            USE_DCGM,
        );
    }
    check(
        &|b| any(b, &|i| i.memory_used.is_none()),
        "no memory reading, so no job there can be shrunk",
        "give migtune NVML (--nvml-library PATH), and try --no-gpm",
    );
    check(
        &|b| any(b, &|i| i.doubtful),
        "activity may read too low (mixed sizes on an A100 or A30, or a dead profiler), and will not shrink a job",
        "cut the GPU into instances of one size; if all read 0, restart DCGM",
    );
    check(
        &|b| any(b, &|i| i.holds_memory() && i.jobs.is_empty()),
        "memory is in use, but no job is visible",
        "share the host's PIDs: `hostPID: true` in Kubernetes, `--pid=host` in Docker",
    );
    let unreadable = |pid: u32| {
        std::fs::File::open(flags.proc_root.join(format!("{pid}/environ")))
            .is_err_and(|e| e.kind() == std::io::ErrorKind::PermissionDenied)
    };
    check(
        &|b| {
            any(b, &|i| {
                i.processes.iter().any(|process| unreadable(process.pid))
            })
        },
        "jobs' names and targets cannot be read",
        "AmbientCapabilities=CAP_SYS_PTRACE CAP_DAC_READ_SEARCH    # in the systemd unit, or run as root",
    );
    if !snapshot.unmatched_devices.is_empty() {
        let problem = format!(
            "a scheduler names devices that this node lacks: {}",
            snapshot.unmatched_devices.iter().join(", ").escape_debug()
        );
        found.push((
            problem,
            "restart the device plugin, or remove stale mapping files".into(),
        ));
    }
    found
}

pub(super) async fn run(arguments: Arguments) -> Result<()> {
    let catalog = arguments.catalog.load()?;
    let mut sampler = arguments.node.sampler(&catalog)?;
    sampler.health.quiet = true;
    let mut snapshot = sampler.sample().await;
    if snapshot
        .sources
        .iter()
        .any(|source| source.name == "dcgm" && source.fault.is_some())
    {
        // A new watch has no values until its first interval has passed.
        tokio::time::sleep(arguments.node.interval).await;
        snapshot = sampler.sample().await;
    }
    let rows = snapshot
        .boards
        .iter()
        .flat_map(|board| {
            board
                .instances
                .iter()
                .map(move |instance| (board, instance))
        })
        .map(|(board, i)| {
            let mebibytes = |bytes| cell(bytes, |bytes: f64| format!("{:.0}", bytes / MIB));
            [
                format!("{} {}", board.index, board.model),
                cell(i.id, |id| id.to_string()),
                i.profile.clone(),
                format!(
                    "{} / {}",
                    mebibytes(i.memory_used),
                    mebibytes(i.memory_total)
                ),
                cell(i.activity[Counter::Sm], output::percent),
                cell(i.activity[Counter::Engine], output::percent),
                cell(i.activity_source, |source| source.name().into()),
                i.jobs
                    .iter()
                    .map(|job| {
                        format!(
                            "{} ({} {})",
                            job.name.workload, job.name.scheduler, job.name.id
                        )
                    })
                    .join(", "),
            ]
        });
    let table = output::table(
        [
            "GPU",
            "INSTANCE",
            "PROFILE",
            "MEMORY (MiB)",
            "SM",
            "ENGINE",
            "SOURCE",
            "JOBS",
        ],
        rows,
    );
    let sources = snapshot
        .sources
        .iter()
        .map(|s| {
            format!(
                "{} {}",
                s.name,
                if s.fault.is_none() { "ok" } else { "FAILING" }
            )
        })
        .join(", ");
    let findings = findings(&snapshot, &catalog, &arguments.node);
    output::print(|out| {
        writeln!(
            out,
            "Node {}: {}. Sources: {sources}.\n",
            snapshot.node,
            display::show_count(snapshot.boards.len(), "GPU")
        )?;
        if !snapshot.boards.is_empty() {
            writeln!(out, "{table}\n")?;
        }
        if findings.is_empty() {
            writeln!(out, "Nothing is missing.")?;
        }
        findings
            .iter()
            .try_for_each(|(problem, fix)| writeln!(out, "Problem: {problem}\n    Fix: {fix}"))
    })
}
