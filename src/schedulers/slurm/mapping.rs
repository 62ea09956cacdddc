//! Reads the folders in which a Slurm prolog notes each device's job: dcgm-exporter's, and jobstats' /run/gpustat.

use std::{fs::File, path::Path};

use super::SLURM;
use crate::{
    model::workload::JobName,
    schedulers::{
        attribution::Allocation,
        process::{read_bounded, user_name},
    },
};

/// MPS allows no more clients on a device.
const MAX_JOBS_PER_FILE: usize = 64;

/// A file is named for its device, and has a line for each job: its id and, from jobstats, its user's.
pub(crate) fn read(dir: &Path) -> std::io::Result<Vec<Allocation>> {
    let mut allocations = Vec::new();
    for entry in dir
        .read_dir()?
        .flatten()
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()))
    {
        // An epilog may have removed it just now.
        let text = File::open(entry.path())
            .and_then(read_bounded)
            .unwrap_or_default();
        for mut words in text
            .lines()
            .map(str::split_whitespace)
            .take(MAX_JOBS_PER_FILE)
        {
            let Some(id) = words.next().filter(|id| *id != "0") else {
                continue;
            };
            let owner = words
                .next()
                .and_then(|uid| uid.parse().ok())
                .map_or_else(|| SLURM.into(), user_name);
            allocations.push(Allocation {
                device: entry.file_name().to_string_lossy().into(),
                job: JobName::new(SLURM, id, &owner),
            });
        }
    }
    Ok(allocations)
}
