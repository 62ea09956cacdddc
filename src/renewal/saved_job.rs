//! Reads a batch job's script and environment, which slurmctld keeps under its StateSaveLocation.
//!
//! No command prints a pending job's environment. This module does not know what the policy looks for in it.

use std::{collections::BTreeMap, path::Path};

use crate::error::{Error, Result};

/// The module reads only variables that begin like these. The others may hold a user's secrets.
const WANTED: [&str; 2] = ["MIGTUNE_", "SLURM_GPUS"];

pub(super) struct SavedJob {
    pub script: String,
    pub environment: BTreeMap<String, String>,
}

/// `id` is that of the array, for one of its tasks.
pub(super) fn read(state_folder: &Path, id: u32) -> Result<SavedJob> {
    let folder = state_folder.join(format!("hash.{}/job.{id}", id % 10));
    let bytes = |name| {
        let path = folder.join(name);
        std::fs::read(&path).map_err(|e| Error::io(path.display(), e))
    };
    // The file has a count in four bytes, and then each variable with a NUL after it.
    let variables = bytes("environment")?;
    let variables = String::from_utf8_lossy(variables.get(4..).unwrap_or_default());
    let environment = variables
        .split('\0')
        .filter(|variable| WANTED.iter().any(|start| variable.starts_with(start)))
        .filter_map(|variable| variable.split_once('='))
        .map(|(name, value)| (name.into(), value.into()));
    Ok(SavedJob {
        environment: environment.collect(),
        script: String::from_utf8_lossy(&bytes("script")?).into_owned(),
    })
}
