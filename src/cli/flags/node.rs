//! The flags that say where this node's sources are. This module does not know how a source is read.

use std::{ffi::OsString, path::PathBuf, time::Duration};

use clap::Args;

use crate::{
    error::Result,
    exporter::{NodeSettings, Sampler, sampling::Sampling},
    formats::units,
    hardware::Catalog,
    telemetry::{dcgm::DcgmSettings, nvml::NvmlSettings},
};

#[derive(Args, Clone)]
#[command(next_help_heading = "This node")]
pub(crate) struct NodeFlags {
    /// How often to read the GPUs
    #[arg(long, value_name = "DURATION", env = "MIGTUNE_INTERVAL", default_value = "5s", value_parser = units::interval)]
    pub interval: Duration,
    /// The NVML library [default: libnvidia-ml.so.1]
    #[arg(long, value_name = "PATH", env = "MIGTUNE_NVML_LIBRARY")]
    pub nvml_library: Option<OsString>,
    /// Keep NVML open between cycles. It counts XID errors and is cheaper without persistence mode, but it blocks GPU resets
    #[arg(long, env = "MIGTUNE_KEEP_NVML_OPEN")]
    keep_nvml_open: bool,
    /// Do not read activity through GPM
    #[arg(long, env = "MIGTUNE_NO_GPM")]
    no_gpm: bool,
    /// Do not read activity from nv-hostengine. While it is read, users' profilers such as Nsight cannot start
    #[arg(long, env = "MIGTUNE_NO_DCGM", conflicts_with_all = ["dcgm_host", "dcgm_library"])]
    no_dcgm: bool,
    /// Read activity from this dcgm-exporter. It also works with no NVML at all
    #[arg(
        long,
        value_name = "URL",
        env = "MIGTUNE_DCGM_EXPORTER",
        hide_env_values = true
    )]
    pub dcgm_exporter: Option<String>,
    /// nv-hostengine's host, host:port or socket [default: this host, if libdcgm is installed]
    #[arg(
        long,
        value_name = "ADDR",
        env = "MIGTUNE_DCGM_HOST",
        conflicts_with = "dcgm_exporter"
    )]
    dcgm_host: Option<String>,
    /// The DCGM library [default: libdcgm.so.4 or .3]
    #[arg(
        long,
        value_name = "PATH",
        env = "MIGTUNE_DCGM_LIBRARY",
        conflicts_with = "dcgm_exporter"
    )]
    dcgm_library: Option<OsString>,
    /// The kubelet's pod-resources socket [default: the usual one, if it exists]
    #[arg(long, value_name = "PATH", env = "MIGTUNE_KUBELET_SOCKET")]
    kubelet_socket: Option<PathBuf>,
    /// A folder in which a Slurm prolog notes each device's job, in dcgm-exporter's or jobstats' format
    #[arg(
        long,
        value_name = "DIR",
        env = "MIGTUNE_JOB_MAPPING_DIR",
        value_delimiter = ','
    )]
    job_mapping_dir: Vec<PathBuf>,
    /// Where the host's processes are listed
    #[arg(
        long,
        value_name = "DIR",
        env = "MIGTUNE_PROC_ROOT",
        default_value = "/proc"
    )]
    pub proc_root: PathBuf,
    /// This node's name [default: its host name]
    #[arg(long, value_name = "NAME", env = "MIGTUNE_NODE_NAME")]
    node_name: Option<String>,
}

impl NodeFlags {
    pub fn sampler(&self, catalog: &Catalog) -> Result<Sampler> {
        let flags = self.clone();
        let settings = NodeSettings {
            name: flags.node_name,
            nvml: NvmlSettings {
                library: flags.nvml_library,
                gpm: !flags.no_gpm,
                keep_open: flags.keep_nvml_open,
            },
            dcgm: DcgmSettings {
                library: flags.dcgm_library,
                address: flags.dcgm_host,
                interval: flags.interval,
            },
            dcgm_exporter: flags.dcgm_exporter,
            uses_dcgm: !flags.no_dcgm,
            kubelet_socket: flags.kubelet_socket,
            job_mapping_dirs: flags.job_mapping_dir,
            proc_root: flags.proc_root,
        };
        Sampler::new(settings, catalog.clone())
    }
}

/// For the commands that publish the node's metrics.
#[derive(Args)]
pub(crate) struct SamplingFlags {
    #[command(flatten)]
    pub node: NodeFlags,
    /// Also publish the DCGM_FI_ series that NVIDIA's Grafana dashboard reads
    #[arg(long, env = "MIGTUNE_DCGM_NAMES")]
    dcgm_names: bool,
}

impl SamplingFlags {
    pub fn sampling(&self) -> Sampling {
        Sampling {
            interval: self.node.interval,
            dcgm_names: self.dcgm_names,
        }
    }
}
