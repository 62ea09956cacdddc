//! The flags that name what schedulers' records and series do not. This module does not know those records' formats.

use std::path::PathBuf;

use clap::Args;

use crate::{
    error::Result,
    formats::{Dialect, conventions::SiteNames},
    text::bounded,
};

/// What the sources of runs leave unsaid.
#[derive(Args, Clone)]
pub(crate) struct DialectFlags {
    /// What one of Slurm's GRES types means here, such as a100=A100-80GB or small=A100-80GB:1g.10gb. Separate several with commas
    #[arg(long, value_name = "TYPE=MODEL", env = "MIGTUNE_GPU_TYPE", value_delimiter = ',', value_parser = gpu_type)]
    gpu_type: Vec<(String, String)>,
    /// The cluster of recorded runs and schedulers' records. Rows merge only within one cluster
    #[arg(long, value_name = "NAME", env = "MIGTUNE_CLUSTER", value_parser = |name: &str| Ok::<_, String>(bounded(name)))]
    cluster: Option<String>,
    /// The label of a series or a pod that names its workload
    #[arg(long, value_name = "LABEL", env = "MIGTUNE_GROUP_BY")]
    group_by: Option<String>,
    /// The label of a series, a pod or a namespace that names the team which pays
    #[arg(long, value_name = "LABEL", env = "MIGTUNE_TEAM_LABEL")]
    team_label: Option<String>,
    /// The site's own patterns for turning jobs' names into workloads and kinds (YAML)
    #[arg(long, value_name = "FILE", env = "MIGTUNE_NAMES")]
    names: Option<PathBuf>,
}

/// Reads `TYPE=MODEL`.
fn gpu_type(text: &str) -> Result<(String, String), String> {
    let (gres_type, model) = text.split_once('=').ok_or("must be TYPE=MODEL")?;
    Ok((gres_type.trim().into(), model.trim().into()))
}

impl DialectFlags {
    pub fn dialect(&self) -> Result<Dialect> {
        let names = match &self.names {
            Some(file) => SiteNames::load(file)?,
            None => SiteNames::default(),
        };
        Ok(Dialect {
            gpu_types: self.gpu_type.clone(),
            cluster: self.cluster.clone(),
            group_by: self.group_by.clone(),
            team_label: self.team_label.clone(),
            names,
        })
    }
}
